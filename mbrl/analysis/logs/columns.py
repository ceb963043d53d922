"""Which of a log's columns or tags are its steps, its returns and its runs' names."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple, Self

from mbrl.errors import InputError

# In order of preference, without case or punctuation: real steps come before logging counters.
REAL_STEPS = "realsteps frame frames envframes totalframes".split()  # noqa: SIM905
COUNTERS = """envsteps envstep environmentsteps totalenvinteracts timetotaltimesteps totaltimesteps
    totalsteps globalstep timesteps timestep steps step""".split()  # noqa: SIM905
STEPS = [*REAL_STEPS, *COUNTERS]
EVALUATION = """evalreturn evalmeanreward evalepisodereward evalepisodescore evalepisodicreturn
    evalreward evalscore testreturn averagetestepret""".split()  # noqa: SIM905
PLAIN = "return returns meanreturn episodereturn episodereward reward meanreward score".split()  # noqa: SIM905
TRAINING = """chartsepisodicreturn episodicreturn rollouteprewmean averageepret episodescore
    trainepisodereward trainreturn""".split()  # noqa: SIM905
SUCCESS = """evalsuccess evalsuccessrate evalepisodesuccess success successrate meansuccess
    episodesuccess issuccess rolloutsuccessrate""".split()  # noqa: SIM905
RETURNS = [*EVALUATION, *PLAIN, *TRAINING, *SUCCESS, "value", "r"]
TASKS = "task env envid envname environment taskname game".split()  # noqa: SIM905
METHODS = """method algorithm algo alg agent methodname algorithmname algoname agentname approach
    model expname experiment baseline policy variant condition group label""".split()  # noqa: SIM905
OTHERS = {
    "task": TASKS,
    "method": METHODS,
    "seed": ["seed"],
    "status": ["status"],
    "cpu_seconds": ["cpuseconds"],
    "offline_rounds": ["offlinerounds"],
    "sd": ["sd", "sdreturn"],
    "seeds": ["seeds"],
}
_CLOCK = r"[-_T. ]{1,2}\d\d(?:[-_:.h]?\d\d){1,2}(?:[.,]\d{3,6})?"
_DATE = r"20\d\d[-._]?(?:0[1-9]|1[0-2])[-._]?[0-3]\d"
_TIMES = (  # a date with any time, TensorBoard's Jan05_12-30-11, and Unix seconds
    rf"{_DATE}(?:{_CLOCK}|\d{{4,6}})?|[A-Z][a-z]{{2}}\d\d{_CLOCK}|1[4-9]\d{{8}}"
)
_START_TIME = re.compile(rf"[-_. ]*(?<!\d)(?:{_TIMES})(?!\d)")


class NotACurve(InputError):
    """A file has no steps and returns. In a folder it is skipped."""


class Choice(NamedTuple):
    """The user's own columns, from --x and --y."""

    x: str | None = None
    y: str | None = None
    repeat: int = 1  # real steps = x · repeat + warm-up
    warm_up: int = 0

    @classmethod
    def of(cls, x: str | None, y: str | None) -> Self:
        """`x` may be NAME*REPEAT+WARMUP."""
        if not x or not (parts := re.fullmatch(r"(.+?)(?: *\* *([1-9]\d*))?(?: *\+ *(\d+))?", x)):
            return cls(x, y)
        return cls(parts[1], y, int(parts[2] or 1), int(parts[3] or 0))


def tidy(name: str) -> str:
    """Names that look the same are one: é in either form, and any or invisible spaces."""
    return " ".join(re.sub("[\u200b\u2060\ufeff]", "", unicodedata.normalize("NFC", name)).split())


def untimed(name: str) -> str:
    """Without a start time, which differs between the seeds of one method."""
    return _START_TIME.sub("", name).strip("-_. ")


def plain(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name)).lower()


def matching(names: Iterable[str], aliases: list[str], given: str | None = None) -> list[str]:
    """The names that are one of the aliases, the preferred first; or the one that was given."""
    names = list(names)
    if given in names:
        return [str(given)]
    by_plain = {plain(name): name for name in reversed(names)}
    if given:
        aliases = SUCCESS if plain(given) == "success" else [plain(given)]
    return [by_plain[alias] for alias in aliases if alias in by_plain]


def not_found(source: object, what: str, names: Iterable[object]) -> NotACurve:
    listed = [str(name)[:60] for name in names if str(name)]
    shown = ", ".join(listed[:30]) + ", ..." * (len(listed) > 30)
    return NotACurve(
        f"{source} has no {what}. It has: {shown or 'nothing'}. Name them with --x and --y."
    )
