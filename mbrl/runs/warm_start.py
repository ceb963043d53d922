"""`--init_from`: starting from another run's model and agent."""

import logging
from typing import Any

from torch import Tensor

from mbrl.config.derived import derived
from mbrl.config.files import differences, to_settings
from mbrl.control import Controller
from mbrl.dynamics import EnsembleModel
from mbrl.errors import InputError
from mbrl.runs.setup import SHAPES
from mbrl.store.folder import Run
from mbrl.store.saved import SavedRun, load_cyber_env

log = logging.getLogger("mbrl")
CHANCE_KEYS = {"chance.mean", "chance.slope"}


def start_from(heads: list[Controller]) -> None:
    world, config = heads[0].world, heads[0].config
    saved = SavedRun(Run(config.init_from))
    refusal = f"Cannot start from {config.init_from}"
    shared = {
        "agent": saved.config.has_agent and config.has_agent,
        "model": saved.config.model.enabled and config.model.enabled,
    }
    if not any(shared.values()):
        raise InputError(f"{refusal}: it has neither a model nor an agent that this run could use.")
    keys = {key for key in (*SHAPES, "agent.policy", "model.kind") if shared[key.split(".")[0]]}
    keys |= {"task.action_repeat", "task.pixels"}
    changes = differences(
        to_settings(derived(saved.config, saved.spaces.sizes)), to_settings(config)
    ).items()
    named = [f"its {key} is {old!r}, not {new!r}" for key, (old, new) in changes if key in keys]
    if difference := saved.spaces.difference(world.spaces) or " and ".join(named):
        raise InputError(f"{refusal}: {difference}.")

    saved.real_buffer  # noqa: B018  # refuses a run that has learned nothing yet
    try:
        for head in heads if shared["agent"] else ():
            for agent in filter(None, (head.agent, head.averaged_agent)):
                agent.load_state_dict(saved.agent_state)
    except RuntimeError as error:
        kinds = f"{saved.config.learner.kind} is not one of {config.learner.kind}"
        raise InputError(f"{refusal}: an agent of {kinds}, with these settings.") from error
    if (env := world.env) is not None and shared["model"]:
        is_built_in = isinstance(env.model, EnsembleModel)
        load_cyber_env(env, _adapted(saved.env_state, env.state_dict(), is_built_in))
    elif env is not None:
        log.warning("%s has no model, so only its agent is taken over.", config.init_from)


def _adapted(saved: Any, new: Any, resizes: bool) -> Any:
    """The saved state with this run's random generators, and its own count of members.

    With `resizes`, the ensemble gains or loses its parts for termination, as this task needs.
    """
    if isinstance(saved, dict) and isinstance(new, dict):
        if list(saved) == ["random"]:
            return new
        kept = {key: new[key] for key in ("members",) if key in new}
        if "final_reward" in new and "final_reward" not in saved:
            kept |= {key: new[key] for key in ("final_reward", "terminates")}
        if resizes and (unshared := CHANCE_KEYS & (saved.keys() ^ new.keys())):
            saved = {key: item for key, item in saved.items() if key not in unshared}
            kept |= {key: new[key] for key in unshared & new.keys()}
        return {key: _adapted(item, new.get(key), resizes) for key, item in saved.items()} | kept
    if isinstance(saved, list) and isinstance(new, list) and len(saved) == len(new):
        return [_adapted(*pair, resizes) for pair in zip(saved, new, strict=True)]
    if (
        resizes
        and isinstance(saved, Tensor)
        and isinstance(new, Tensor)
        and saved.shape != new.shape
    ):
        common = tuple(slice(min(sizes)) for sizes in zip(saved.shape, new.shape, strict=True))
        new = new.clone()
        new[common] = saved[common]
        return new
    return saved
