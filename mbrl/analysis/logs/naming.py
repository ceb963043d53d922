"""A log's task, method and seed, from its folders, where the file does not give them."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from mbrl.analysis.logs.columns import untimed
from mbrl.analysis.logs.curves import Log
from mbrl.analysis.logs.formats import OF_A_RUN

UNNAMED = "unnamed task"
_DOMAINS = """acrobot|ball.in.cup|cartpole|cheetah|cup|dog|finger|fish|hopper|humanoid|manipulator
    |pendulum|point.?mass|quadruped|reacher|swimmer|walker"""
_TASK = re.compile(rf".*-v\d+|(dmc|atari|gym|mw|myo)[-_].+|(?:{_DOMAINS})(2d|[-_][a-z]+)*", re.X)
_SEED = re.compile(r"(?i)(?:(.*?)[-_. ])??(?:(?:seed|s|run|trial)[-_= ]?)?(\d{1,5})")
_MARKED_SEED = re.compile(r"(?i)(?:(.*?)[-_. ])??(?:seed[-_= ]?|s|run[-_]?|trial[-_]?)(\d{1,10})")
_TIME = re.compile(r"\d{4}[-._]?\d\d[-._]?\d\d[-_.T\d:]*|\d{6,}")
_EMPTY = re.compile(r"(?i)(results?|logs?|runs|curves?|data|default|exp|tb|tensorboard|eval|train)")
_METHOD = re.compile(
    r"(?i)(?:.*[-_ ])?(a2c|bro|ddpg|dqn|dreamer.*|drq.*|dyna|mbpo|pets|planet|ppo|sac|td3"
    r"|td.?mpc2?|tqc|trpo|vpg)(?:[-_ ].*)?"
)


@dataclass
class _Path:
    """What a path says. `words` are the parts that are neither a task, a seed nor a time."""

    names: dict[str, str | int] = field(default_factory=dict)
    words: list[str] = field(default_factory=list)

    def read(self, part: str, is_folder: bool = True) -> None:
        if len(cleanrl := part.split("__")) == 4 and cleanrl[2].isdecimal():
            self.names |= {"task": cleanrl[0], "method": cleanrl[1], "seed": int(cleanrl[2])}
            return
        if _TIME.fullmatch(part) or part == self.names.get("task"):
            return
        part = part if _MARKED_SEED.fullmatch(part) else untimed(part)
        if seeded := _MARKED_SEED.fullmatch(part) or _numbered(part, is_folder):
            part, self.names["seed"] = seeded[1] or "", int(seeded[2])
        if _TASK.fullmatch(part) and not _METHOD.fullmatch(part):
            self.names["task"] = part
        elif part and not _EMPTY.fullmatch(part) and part not in self.words:
            self.words.append(part)


def _numbered(part: str, is_folder: bool) -> re.Match[str] | None:
    """A bare number, or the zoo's Task-v1_2 and PPO_2. In horizon_5 the number is no seed."""
    match = _SEED.fullmatch(part)
    if not match or not match[1]:
        return match
    is_zoo = re.search(r"-v\d+$", match[1]) or (is_folder and _METHOD.fullmatch(match[1]))
    return match if is_zoo and part[len(match[1])] == "_" and "_" not in match[1][-4:] else None


def task_key(name: str) -> str:
    """Equal for programs' spellings of one task: dm_control/cup-catch-v0 and dmc_cup_catch."""
    key = re.sub(r"^(gym|dm-?control|dmc)-", "", re.sub(r"[-_/ ]+", "-", name.lower()))
    return (
        re.sub(r"^(.+-.+)-v0$", r"\1", key).replace("ball-in-cup", "cup").replace("point-", "point")
    )


def name_logs(logs: list[Log], root: Path) -> None:
    """Fills in each log's `names`, for the files below one folder."""
    paths = [_read_path(Path(log.source), root) for log in logs]
    levels: dict[int, list[set[str]]] = defaultdict(list)
    for path in paths:
        seen = levels[len(path.words)] = levels[len(path.words)] or [set() for _ in path.words]
        for words, word in zip(seen, path.words, strict=True):
            words.add(word)
    roles = {depth: _roles(seen) for depth, seen in levels.items()}

    for log, path in zip(logs, paths, strict=True):
        names = path.names | log.names
        of_method, of_task = roles[len(path.words)]
        if "task" in names or "task" in log.table:
            of_method, of_task = sorted(of_method + of_task), []
        method, task = ("/".join(path.words[i] for i in each) for each in (of_method, of_task))
        log.names = {"task": task or UNNAMED, "method": method or _nearest_word(log)} | names


def _read_path(file: Path, root: Path) -> _Path:
    path = _Path()
    folders = file.parent.relative_to(root).parts
    # mbrl-lib writes TASK/DATE/TIME/results.csv, and its pets_halfcheetah is no method.
    *_, task, date, time = ("", "", *file.resolve().parent.parts)
    if file.name == "results.csv" and _TIME.fullmatch(date) and _TIME.fullmatch(time):
        path.names["task"] = task
    for folder in (root.resolve().name, *folders):
        path.read(folder)
        if folder == root.resolve().name and not _METHOD.fullmatch(folder):
            path.words.clear()  # the folder that was named may give a task or a seed, but no more
    if not OF_A_RUN.fullmatch(file.name):
        path.read(file.stem.removesuffix(".monitor"), is_folder=False)
    return path


def _roles(levels: list[set[str]]) -> tuple[list[int], list[int]]:
    """The levels that name the method, and those that name the task.

    A level with a well-known algorithm is the method's. Otherwise it is method/task.
    """
    known = [index for index, words in enumerate(levels) if any(map(_METHOD.fullmatch, words))]
    varying = [index for index, words in enumerate(levels) if len(words) > 1]
    of_method = known or varying[:-1] or varying or list(range(len(levels)))[-1:]
    return of_method, [index for index in varying if index not in of_method]


def _nearest_word(log: Log) -> str:
    """For a file such as progress.csv, the name of the nearest folder that has one."""
    file, above = Path(log.source).resolve(), _Path()
    if not OF_A_RUN.fullmatch(file.name) and _EMPTY.fullmatch(file.stem):
        return file.stem
    for folder in list(file.parents)[:3]:
        above.read(folder.name)
    return above.words[0] if above.words else file.parent.name
