"""Which `module:name` references in a run folder may be imported.

Importing runs code, and a folder may come from anyone. So a reference is used only if this user
has trained with it before, or has asked to trust the folder.
"""

import logging
import re
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

from platformdirs import user_config_path

from mbrl.config.presets import Settings
from mbrl.config.references import Given, is_object
from mbrl.config.resolve import changed
from mbrl.config.settings import Config
from mbrl.errors import InputError

log = logging.getLogger("mbrl")
CODE_SETTINGS = (
    *("task.id", "task.wrappers", "task.reward", "task.termination", "options.rewards"),
    *("model.kind", "agent.policy", "learner.kind", "schedule.kind"),
)
_REFERENCE = re.compile(r"\s*[A-Za-z_][\w.]*:[A-Za-z_][\w./-]*\s*")


class Withheld(Given):
    """A reference that stays text: any attempt to use it raises the `refusal`."""

    refusal: str

    def __new__(cls, name: str, refusal: str) -> Self:
        withheld = str.__new__(cls, name)
        withheld.refusal = refusal
        return withheld

    def __getattr__(self, attribute: str) -> Any:
        if attribute == "value":
            raise InputError(self.refusal)
        raise AttributeError(attribute)


def names_in(settings: Settings) -> set[str]:
    """The references that a run with these settings could import."""
    names = set()
    for key, value in settings.items():
        for text in value if isinstance(value, list | tuple) else [value]:
            if not isinstance(text, str) or is_object(text):
                continue
            if key in (*CODE_SETTINGS, "method") and ":" in text:
                names.add(text.removeprefix("dyna-") if key == "method" else text)
            elif key.startswith("task.args.") and _REFERENCE.fullmatch(text):
                names.add(text.strip())  # a task may import what it is passed
    return {name for name in names if not is_object(name)}


def named_code(config: Config) -> set[str]:
    return names_in(_code_settings(config))


def remember(config: Config) -> None:
    """Records that this user has given these settings' references."""
    if new := named_code(config) - _known():
        try:
            _file().parent.mkdir(parents=True, exist_ok=True)
            with _file().open("a", encoding="utf-8") as file:
                file.write("".join(f"{name}\n" for name in sorted(new)))
        except OSError as error:
            log.warning("Cannot write %s (%s), so this run will need --trust.", _file(), error)


def require_trust(names: set[str], source: Path) -> None:
    """Refuses those that this user has not given before."""
    if unknown := names - _known():
        raise InputError(_distrust(source, unknown))


def trusted_only(config: Config, source: Path) -> Config:
    """The settings, with every reference withheld that this user has not given before."""
    unknown = named_code(config) - _known()
    return _withheld(config, unknown, _distrust(source, unknown))


def without_code(config: Config, source: Path) -> Config:
    """The settings, with every reference withheld."""
    names = named_code(config)
    refusal = f"{source} names {', '.join(sorted(names))}, and loading never imports code."
    return _withheld(config, names, refusal)


def _code_settings(config: Config) -> Settings:
    arguments = {f"task.args.{name}": value for name, value in config.task.args.items()}
    return {key: attrgetter(key)(config) for key in CODE_SETTINGS} | arguments


def _withheld(config: Config, names: set[str], refusal: str) -> Config:
    changes: Settings = {}
    for key, value in _code_settings(config).items():
        if not names & names_in({key: value}):
            continue
        if key == "task.wrappers":
            changes[key] = tuple(Withheld(each, refusal) for each in value)
        elif key in CODE_SETTINGS:
            changes[key] = Withheld(value, refusal)
        else:  # an argument of the task
            changes["task.id"] = Withheld(config.task.id, refusal)
    return changed(config, changes)


def _distrust(source: Path, names: set[str]) -> str:
    return (
        f"{source} names code that you have not given before: {', '.join(sorted(names))}. "
        "If you trust its author, give --trust (trust=True in Python), which imports and runs it."
    )


def _file() -> Path:
    return user_config_path("dyna-mbrl") / "trusted.txt"


def _known() -> set[str]:
    return set(_file().read_text(encoding="utf-8").splitlines()) if _file().exists() else set()
