"""From the steps that a log counts to the task's own."""

import re
from pathlib import Path

import yaml

from mbrl.analysis.logs.columns import REAL_STEPS, Choice, plain
from mbrl.analysis.logs.curves import Log
from mbrl.config.files import flatten, read_text
from mbrl.errors import InputError


def convert_steps(log: Log, choice: Choice) -> None:
    """As the user or the files say. Where neither does, a note says what was assumed."""
    repeat, warm_up = choice.repeat, choice.warm_up
    if not choice.x and plain(log.x) not in REAL_STEPS:
        config = Path(log.source).parent / ".hydra" / "config.yaml"
        if log.x == "env_step" and config.is_file():
            repeat, warm_up = _of_mbrl_lib(config)
        else:
            name = "steps" if " " in log.x else log.x
            log.notes.append(f"read as real steps; for decisions, give --x '{name}*REPEAT+WARMUP'")
    if (repeat, warm_up) != (1, 0):
        log.table = log.table.assign(real_steps=log.table["real_steps"] * repeat + warm_up)
        log.x += f"*{repeat}" * (repeat > 1) + f"+{warm_up}" * (warm_up > 0)


def _of_mbrl_lib(file: Path) -> tuple[int, int]:
    """Its `env_step` counts the decisions after any first random ones."""
    try:
        config = flatten(yaml.safe_load(read_text(file)))

        def number(key: str, default: int) -> int:
            value = config.get(key, default)
            link = re.fullmatch(r"\$\{(.+)\}", str(value))
            return int(config[link[1]] if link else value)

        repeat = number("overrides.env_cfg.frame_skip", 1)
        return repeat, repeat * number("algorithm.initial_exploration_steps", 0)
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{file} does not say what env_step counts ({error!r}): give --x."
        ) from None
