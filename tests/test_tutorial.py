import re
import shutil
from pathlib import Path

from mbrl.cli import main
from tests.helpers import ROOT, TINY, flags


def blocks(language):
    page = (ROOT / "docs/tutorial.md").read_text()
    return "".join(re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL))


def test_the_tutorial_ends_in_its_figure_and_table():
    shutil.copy(ROOT / "examples/my_task.py", ".")
    study = blocks("toml").replace("seeds = 3", "seeds = 1").replace("steps = 2000", "steps = 100")
    Path("puck.toml").write_text(study + "model.first_updates = 5\n")
    for line in blocks("sh").splitlines():
        words = line.split()[1:]
        assert main(words + (flags(TINY) if words[0] == "train" else [])) == 0
    exec(blocks("python"), {})
    assert Path("report/report.html").exists() and Path("return.pdf").stat().st_size > 5000
    assert all(word in Path("table.tex").read_text() for word in ("Puck", "dyna", "ppo", "toprule"))
