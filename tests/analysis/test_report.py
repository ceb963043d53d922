import csv
import re
from pathlib import Path

import pytest

from mbrl.cli import main
from mbrl.store.folder import update_info
from tests.helpers import train_tiny


def test_the_report_holds_every_figure_and_table_and_runs_in_progress(capsys):
    train_tiny(out="runs/a", settings={"schedule.kind": "multi-head", "real.steps": 48})
    train_tiny(method="hppo", out="runs/b")
    going = train_tiny(method="hppo", out="runs/c", seed=1)
    going.log_file.write_bytes(going.log_file.read_bytes()[:-30])
    update_info(going, status="running")
    assert main(["report", "runs", "--baseline", "hppo", "--threshold", "-20"]) == 0
    assert "running: seed 1" in capsys.readouterr().out

    figures = "return return_by_time threshold data model_error predicted_return value_gradient"
    figures += " options schedule phases"
    tables = "sources summary paper efficiency samples_saved improvement"
    assert {file.name for file in Path("report").glob("*/*")} == {
        *(f"{name}.{kind}" for name in figures.split() for kind in ("png", "pdf")),
        *(f"{name}.{kind}" for name in tables.split() for kind in ("csv", "md", "tex")),
    }
    page = Path("report/report.html").read_text()
    assert re.findall(r'src="(\w+)', page) == ["data"] * 10


def test_names_stay_text():
    name = r"=1+1 <b>x</b> $\bad{$ 5% a_b|c"
    with Path("theirs.csv").open("w") as file:
        csv.writer(file).writerows([("method", "steps", "return"), (name, 1, 2), (name, 2, 3)])
    assert main(["report", "theirs.csv"]) == 0
    page, tables = Path("report/report.html").read_text(), Path("report/tables")
    assert "<b>" not in page and "&lt;b&gt;x" in page
    assert f"'{name}" in (tables / "summary.csv").read_text()
    assert r"\$\textbackslash{}bad\{\$ 5\% a\_b" in (tables / "summary.tex").read_text()
    assert r"a\_b\|c" in (tables / "summary.md").read_text()


def test_an_unknown_baseline_is_refused(capsys):
    Path("theirs.csv").write_text("steps,return\n1,2")
    assert main(["report", "theirs.csv", "--baseline", "their"]) == 2
    assert "Did you mean theirs" in capsys.readouterr().err


TABLE = "task,method,seed,step,return,notes\nT,a,0,1,2,keep\nT,b,0,1,3,keep\n"


@pytest.mark.parametrize("source", ["curves.csv", "other.csv"])
def test_a_report_overwrites_no_file_of_the_users(source, capsys):
    for name in ("curves.csv", "other.csv"):
        Path(name).write_text(TABLE)
    assert main(["report", source, "--out", "."]) == 2
    assert "would overwrite curves.csv" in capsys.readouterr().err
    assert Path("curves.csv").read_text() == TABLE and len(list(Path().iterdir())) == 2


def test_a_report_replaces_all_of_an_earlier_one_and_nothing_else():
    Path("mine.csv").write_text(TABLE)
    assert main(["report", ".", "--out", ".", "--baseline", "a"]) == 0
    Path("tables/notes.md").touch()
    assert Path("tables/improvement.md").exists() and main(["report", ".", "--out", "."]) == 0
    left = {file.stem for file in Path("tables").iterdir()}
    assert left == {"efficiency", "notes", "paper", "sources", "summary"}
    assert main(["report", "curves.csv", "--out", "."]) == 2
