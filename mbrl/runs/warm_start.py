"""`--init_from`: starting from another run's model and agent."""

import logging
from typing import Any

from mbrl.config.derived import derived
from mbrl.config.files import differences, to_settings
from mbrl.control import Controller
from mbrl.errors import InputError
from mbrl.runs.setup import SHAPES
from mbrl.store.folder import Run
from mbrl.store.saved import SavedRun, load_cyber_env

log = logging.getLogger("mbrl")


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
        load_cyber_env(env, _adapted(saved.env_state, env.state_dict()))
    elif env is not None:
        log.warning("%s has no model, so only its agent is taken over.", config.init_from)


def _adapted(saved: Any, new: Any) -> Any:
    """The saved state with this run's random generators, and its own count of members."""
    if isinstance(saved, dict) and isinstance(new, dict):
        if list(saved) == ["random"]:
            return new
        kept = {key: new[key] for key in ("members",) if key in new}
        return {key: _adapted(item, new.get(key)) for key, item in saved.items()} | kept
    if isinstance(saved, list) and isinstance(new, list) and len(saved) == len(new):
        return list(map(_adapted, saved, new))
    return saved
