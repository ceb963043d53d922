"""The rules that derive a setting from the task. A value that someone gives turns its rule off."""

from collections.abc import Iterable
from typing import NamedTuple

from mbrl.config.presets import Settings
from mbrl.config.settings import Config

MIN_HORIZON, WARY_HORIZON, TIMED_REACH = 50, 150, 6
RULES = {  # the rule's own setting, and the one that it bounds
    "episodes_ahead": "discount",
    "model.width_per_input": "model.hidden",
    "vg.entropy_offset": "vg.target_entropy",
}


class Sizes(NamedTuple):
    inputs: int  # of a model: the flat observation and action
    action_entries: int  # a choice is one


def lifted_rules(given: Iterable[str]) -> Settings:
    return {rule: 0 for rule, key in RULES.items() if key in given}


def derived_discount(
    config: Config,
    longest_episode: int,
    limit: int | None = None,
    terminates: bool = False,
    has_clock: bool = False,
) -> float:
    """The longer the horizon, the more a fall costs, and the less an agent dares to run.

    Under a clock no value passes the episode's end, so the horizon may lie well beyond that.
    """
    if not config.episodes_ahead:
        return config.discount
    horizon = config.episodes_ahead * longest_episode
    if has_clock:
        horizon *= TIMED_REACH
    elif terminates:
        horizon = min(horizon, WARY_HORIZON)
    elif limit:  # the first episodes are cut, and under their horizon a body would dive for reward
        horizon = max(horizon, min(config.episodes_ahead * limit, WARY_HORIZON))
    return min(config.discount, 1 - 1 / max(MIN_HORIZON, horizon))


def derived(config: Config, sizes: Sizes) -> Config:
    """With the values that follow from the task's sizes, in place of their rules."""
    model, vg = config.model, config.vg
    if widest := model.width_per_input * sizes.inputs:
        hidden = tuple(min(width, widest) for width in model.hidden)
        model = model.model_copy(update={"hidden": hidden, "width_per_input": 0})
    if offset := vg.entropy_offset / sizes.action_entries:
        target = (*(end - offset for end in vg.target_entropy[:2]), *vg.target_entropy[2:])
        vg = vg.model_copy(update={"target_entropy": target, "entropy_offset": 0.0})
    return config.model_copy(update={"model": model, "vg": vg})
