"""The `mbrl` command. Heavy imports wait until a command needs them."""

import argparse
import logging
import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from mbrl import __version__, commands
from mbrl.config.files import to_settings
from mbrl.config.resolve import FIELDS, chosen_settings, resolve
from mbrl.config.trust import names_in, require_trust
from mbrl.config.usage import unused
from mbrl.config.values import parse_literal, parse_number
from mbrl.errors import InputError, RunError, unknown
from mbrl.store.folder import is_a_runs_file, settings_in

EVERYDAY = (
    *("method", "steps", "seed", "label", "effort", "data", "init_from", "task.args"),
    *("device", "compile", "eval.every", "wandb.mode"),
)
_OWN_FLAGS = {  # of the commands that take settings
    "train": ("out", "config", "quiet", "help-all", "overwrite", "accept-edits", "trust"),
    "eval": ("episodes", "video", "plan", "best", "trust"),
}
_TRUST = {"action": "store_true", "help": "import and run the code that a run folder names"}
_ACCEPT_EDITS = {"action": "store_true", "help": "go on although your classes have changed"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def _count(text: str) -> int:
    value = parse_number(text)
    if not isinstance(value, int) or value < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return value


def _number(text: str) -> float:
    value = parse_number(text)
    if isinstance(value, str):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number")
    return float(value)


def _settings_help(task: str | None, settings: dict[str, Any], is_whole: bool) -> str:
    """The settings that the chosen method uses, with the values that it would have."""
    if task:
        from mbrl.tasks.registry import proper_id

        settings = settings | {"task.id": proper_id(task)}
    config = resolve(settings)
    values, idle = to_settings(config), unused(list(FIELDS), config)
    groups: dict[str, list[str]] = defaultdict(list)
    for key in (key for key in (FIELDS if is_whole else EVERYDAY) if key not in idle):
        value = values.get(key, "")
        shown = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        text = (FIELDS[key].description or "").strip()
        group = key.rpartition(".")[0] * is_whole
        groups[group].append(f"  --{key:<31} {text}{f' [{shown}]' if shown else ''}")
    first = f"settings of {config.method}, as --KEY VALUE (add a task or --method to see theirs)"
    last = "Rates, horizons and the like can be ramps: START,END or START,END,SHARE_OF_RUN."
    parts = ["\n".join([f"{group or first}:", *lines]) for group, lines in groups.items()]
    return "\n\n".join([*parts, last if is_whole else "--help-all shows the others."])


class _TrainHelp(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, _: Any, option: str | None = None) -> None:
        chosen = chosen_settings(self.const, namespace.config, settings_in)
        if namespace.config and is_a_runs_file(namespace.config) and not namespace.trust:
            require_trust(names_in(chosen), namespace.config)  # the help imports the classes
        parser.epilog = _settings_help(namespace.task, chosen, option == "--help-all")
        parser.print_help()
        parser.exit()


def _parser(settings: dict[str, Any]) -> tuple[argparse.ArgumentParser, list[str]]:
    parser = _Parser(prog="mbrl", description="Dyna-style model-based reinforcement learning.")
    parser.add_argument("--version", action="version", version=f"dyna-mbrl {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, function: Any, **options: Any) -> Any:
        text = function.__doc__
        sub = subparsers.add_parser(
            name, help=text, description=text, allow_abbrev=False, **options
        )
        sub.set_defaults(function=function)
        return sub.add_argument

    raw = argparse.RawDescriptionHelpFormatter
    add = command("train", commands.train, add_help=False, formatter_class=raw)
    showing = {"action": _TrainHelp, "nargs": 0, "const": settings, "default": argparse.SUPPRESS}
    add("-h", "--help", help="show this", **showing)
    add("--help-all", help="show every setting, in groups", **showing)
    add("task", nargs="?", metavar="TASK", help="a Gymnasium id, module:Id, or module:factory")
    add("--out", type=Path, metavar="DIR", help="the run folder [runs/<task>/<method>/seed-<S>]")
    add("--config", type=Path, metavar="FILE.toml", help="settings, keyed like the flags")
    add("--quiet", action="store_true", help="show no progress")
    add("--overwrite", action="store_true", help="remove the folder's run, and start anew")
    add("--accept-edits", **_ACCEPT_EDITS)
    add("--trust", **_TRUST)

    add = command("resume", commands.resume)
    add("folder", type=Path, metavar="DIR")
    add("--steps", type=_count, metavar="N", help="a new total of real steps")
    add("--device", choices=["cpu", "cuda", "auto"])
    add("--threads", type=_count, metavar="N")
    add("--accept-edits", **_ACCEPT_EDITS)
    add("--trust", **_TRUST)

    add = command(
        "eval",
        commands.evaluate,
        epilog="--task.args.NAME VALUE changes the task, and --seed N the episodes.",
    )
    add("folder", type=Path, metavar="DIR")
    add("--episodes", type=_count, metavar="N")
    add("--video", type=Path, metavar="FILE", help="record one episode as .mp4 or .gif")
    add("--plan", action="store_true", help="improve each action by planning in the run's model")
    add("--best", action="store_true", help="take the policy of the best evaluation")
    add("--trust", **_TRUST)

    add = command("export", commands.export)
    add("folder", type=Path, metavar="DIR")
    add(
        "--out",
        required=True,
        metavar="FILE",
        help=".npz or minari:ID for data, .onnx or .pt2 for the policy",
    )
    add("--best", action="store_true", help="take the policy of the best evaluation")
    add("--trust", **_TRUST)

    add = command("diagnose", commands.diagnose)
    add("folder", type=Path, metavar="DIR")
    add("--trust", **_TRUST)

    add = command("sweep", commands.sweep)
    add("file", type=Path, metavar="STUDY.toml")
    add("--out", type=Path, metavar="DIR", help="[runs/<study>]")
    add("--jobs", type=_count, metavar="N", help="runs at once [as many as the cores allow]")
    add("--launcher", choices=["local", "slurm"], default="local")
    add("--dry-run", action="store_true", help="validate and list the runs")
    add("--accept-edits", **_ACCEPT_EDITS)

    add = command("report", commands.report)
    add("paths", nargs="+", metavar="PATH", help="folders, logs, or wandb:ENTITY/PROJECT")
    add("--out", type=Path, default=Path("report"), metavar="DIR", help="[report]")
    add("--threshold", type=_number, metavar="RETURN", help="the return that counts as reached")
    add("--baseline", metavar="METHOD", help="the method to compare the others with")
    add("--band", choices=["ci", "sem", "range", "seeds"], default="ci", help="around a mean [ci]")
    add("--rename", action="append", default=[], metavar="OLD=NEW", help="a method or a task")
    add("--x", metavar="COLUMN", help="the column to take for the steps, as NAME or NAME*2+5000")
    add("--y", metavar="COLUMN", help="the column, tag or metric to take for the return")

    add = command("push", commands.push)
    add("folders", nargs="+", type=Path, metavar="DIR")
    add("--project", help="in place of the run's wandb.project")
    add("--entity", help="in place of the run's wandb.entity")

    command("methods", commands.methods)
    return parser, list(subparsers.choices)


def _split_settings(words: Sequence[str], own: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """Takes the `--KEY VALUE` pairs out of a command's `own` flags; the settings judge them."""
    others, settings, queue = [], {}, list(words)
    while queue:
        word = queue.pop(0)
        key, equals, value = word.removeprefix("--").partition("=")
        if not word.startswith("--") or key in (*own, "help"):
            others.append(word)
            continue
        if not equals:
            if queue and not queue[0].startswith("--"):
                value = queue.pop(0)
            else:
                value = "true" if key in FIELDS and FIELDS[key].annotation is bool else ""
        if not value and not equals and (key in FIELDS or ".args." in key):
            raise InputError(f"--{key} needs a value.")
        settings[key] = parse_literal(value) if ".args." in key else value
    return others, settings


def _run(words: Sequence[str]) -> int:
    extra = {}
    if words and words[0] in _OWN_FLAGS:
        words, extra["settings"] = _split_settings(words, _OWN_FLAGS[words[0]])
        words.sort(key=lambda word: word.startswith(("-h", "--help")))  # it needs the others read
    parser, names = _parser(extra.get("settings", {}))
    if not words:
        parser.print_help()
        return 0
    if not words[0].startswith("-") and words[0] not in names:
        raise unknown("command", words[0], names)
    arguments = vars(parser.parse_args(words))
    return int(arguments.pop("function")(**arguments, **extra) or 0)


def main(words: Sequence[str] | None = None) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy only ever acts on single rows
    logging.basicConfig(format="%(message)s")
    try:
        return _run(sys.argv[1:] if words is None else words)
    except InputError as error:
        status, message = 2, str(error)
    except RunError as error:
        status, message = 1, str(error)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return 0
    except OSError as error:
        status, message = 1, f"{error.filename or 'Cannot go on'}: {error.strerror or error}."
    except KeyboardInterrupt as stop:
        status = 128 + getattr(stop, "signal", 2)
        message = " ".join(["Interrupted.", *getattr(stop, "__notes__", [])])
    print(f"mbrl: {message}", file=sys.stderr)
    return status
