"""A report as files: the page, and each section's figure or table beside it."""

import base64
import re
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from mbrl.analysis import tables
from mbrl.analysis.paper import PaperTable
from mbrl.errors import InputError

TITLE = "<title>dyna-mbrl report</title>"
KINDS = {"figures": ("png", "pdf"), "tables": ("csv", "md", "tex")}


class Item(NamedTuple):
    name: str
    title: str
    caption: str
    content: pd.DataFrame | PaperTable | Figure | None


def write_page(
    out: Path, items: list[Item], curves: pd.DataFrame, inputs: Iterable[str], view: object
) -> None:
    """In place of any earlier report there, and of nothing else."""
    items = [x for x in items if x.content is not None and not getattr(x.content, "empty", False)]
    page = out / "report.html"
    try:
        text = page.read_text(encoding="utf-8", errors="replace") if page.exists() else ""
        earlier = _files(out, re.findall(r'<section id="(\w+)"', text)) if TITLE in text else set()
        read = {Path(source).resolve() for source in inputs}
        for file in sorted(earlier | _files(out, [item.name for item in items])):
            if file.resolve() in read or (file.exists() and file not in earlier):
                raise InputError(f"The report would overwrite {file}. Choose another --out.")
        for folder in KINDS:
            (out / folder).mkdir(parents=True, exist_ok=True)
        for file in earlier:
            file.unlink(missing_ok=True)
        # Should the writing be cut short, the page already claims its files.
        page.write_text(_render([item._asdict() for item in items], view), encoding="utf-8")
        tables.to_csv(curves, out / "curves.csv")
        page.write_text(_render(list(_written(items, out)), view), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from error


def _files(out: Path, names: list[str]) -> set[Path]:
    own = {out / where / f"{name}.{k}" for name in names for where in KINDS for k in KINDS[where]}
    return own | {out / "report.html", out / "curves.csv"}


def _render(sections: list[dict[str, Any]], view: object) -> str:
    template = files("mbrl.analysis").joinpath("report.html.jinja").read_text(encoding="utf-8")
    return str(jinja2.Template(template, autoescape=True).render(sections=sections, view=view))


def _written(items: list[Item], out: Path) -> Iterator[dict[str, Any]]:
    """Writes each item's files, and gives its section of the page."""
    for item in items:
        content, section = item.content, item._asdict()
        if isinstance(content, Figure):
            image = out / "figures" / f"{item.name}.png"
            content.savefig(image)
            content.savefig(image.with_suffix(".pdf"))
            encoded = base64.b64encode(image.read_bytes()).decode()
            yield section | {"image": encoded, "width": round(96 * content.get_figwidth())}
            continue
        file = out / "tables" / f"{item.name}.csv"
        if isinstance(content, PaperTable):
            cells = content.data.rename_axis(index="task", columns="method").stack()
            tables.to_csv(cells.reset_index(name="return"), file)
            markdown, latex = content.to_markdown(), content.to_latex()
            yield section | {"html": content.set_uuid(item.name).to_html()}
        else:
            tables.to_csv(content, file)
            text = tables.readable(content)
            markdown, latex = tables.to_markdown(text), tables.to_latex(text)
            yield section | {"header": list(text.columns), "rows": text.to_numpy().tolist()}
        file.with_suffix(".md").write_text(markdown, encoding="utf-8")
        file.with_suffix(".tex").write_text(latex, encoding="utf-8")
