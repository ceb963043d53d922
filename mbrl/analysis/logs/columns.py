"""Which of a log's columns or tags are its steps, its returns and its runs' names."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from mbrl.errors import InputError

# In order of preference, without case or punctuation: real steps come before logging counters.
STEPS = """realsteps envsteps envstep environmentsteps totalenvinteracts timetotaltimesteps
    totaltimesteps totalsteps globalstep timesteps timestep steps step""".split()  # noqa: SIM905
EVALUATION = """evalreturn evalmeanreward evalepisodereward evalepisodescore evalepisodicreturn
    evalreward evalscore testreturn averagetestepret""".split()  # noqa: SIM905
PLAIN = "return returns meanreturn episodereturn episodereward reward meanreward score".split()  # noqa: SIM905
TRAINING = """chartsepisodicreturn episodicreturn rollouteprewmean averageepret episodescore
    trainepisodereward trainreturn""".split()  # noqa: SIM905
RETURNS = [*EVALUATION, *PLAIN, *TRAINING, "value", "r"]
OTHERS = {
    "task": ["task", "env", "envid", "envname", "environment"],
    "method": ["method", "algorithm", "algo", "expname"],
    "seed": ["seed"],
    "status": ["status"],
    "cpu_seconds": ["cpuseconds"],
    "offline_rounds": ["offlinerounds"],
    "sd": ["sd", "sdreturn"],
    "seeds": ["seeds"],
}


class NotACurve(InputError):
    """A file has no steps and returns. In a folder it is skipped."""


class Choice(NamedTuple):
    """The user's own columns, from --x and --y."""

    x: str | None = None
    y: str | None = None


def plain(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name)).lower()


def matching(names: Iterable[str], aliases: list[str], given: str | None = None) -> list[str]:
    """The names that are one of the aliases, the preferred first; or the one that was given."""
    names = list(names)
    if given in names:
        return [str(given)]
    by_plain = {plain(name): name for name in reversed(names)}
    return [
        by_plain[alias] for alias in ([plain(given)] if given else aliases) if alias in by_plain
    ]


def not_found(source: object, what: str, names: Iterable[object]) -> NotACurve:
    listed = [str(name)[:60] for name in names if str(name)]
    shown = ", ".join(listed[:30]) + ", ..." * (len(listed) > 30)
    return NotACurve(
        f"{source} has no {what}. It has: {shown or 'nothing'}. Name them with --x and --y."
    )
