"""The contents of an earlier format's checkpoint.pt or policy.pt."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import torch

from mbrl.config import Config
from mbrl.config.derived import derived_discount
from mbrl.config.files import flatten, from_toml, to_toml
from mbrl.config.references import FROM_PYTHON
from mbrl.config.resolve import validate
from mbrl.data import Scaler
from mbrl.data.episodes import RealBuffer
from mbrl.data.packing import pack, unpack
from mbrl.dynamics.cyber import changes
from mbrl.store.migration.format_3 import from_format_3
from mbrl.store.migration.settings import completed
from mbrl.tasks.forms import Form, vector_form
from mbrl.tasks.termination import rule_name

State = dict[str, Any]
NO_TIME_LIMIT = 10**9


def migrated(
    contents: State, config: Config | None, read_checkpoint: Callable[[], State | None]
) -> State:
    """A checkpoint needs its run's settings, and a planner's policy.pt its run's checkpoint."""
    if contents["format"] == 1:
        contents = _from_format_1(contents, config)
    if contents["format"] == 2:
        contents = _from_format_2(contents)
    return from_format_3(contents, read_checkpoint) if contents["format"] == 3 else contents


def _part(state: Any) -> State:
    return {"parts": [state]}


def _from_format_2(contents: State) -> State:
    policy = _policy(contents["policy"], contents.get("task"), contents.get("real_steps"))
    if "controller" not in contents:
        return {"format": 3, "policy": policy}
    world, config = dict(contents["controller"]), validate(flatten(from_toml(policy["config"])))
    [trainer] = world.pop("trainer")["parts"]
    [(kind, held)] = trainer.get("heads", _part(trainer)).items()
    trainers = held if kind == "parts" else [each["parts"][0] for each in held.values()]
    sources = [each["source"]["parts"][0] for each in trainers]
    limit, buffer = contents["task"]["time_limit"], RealBuffer(config.real.capacity)
    buffer.load_state_dict(world["real_buffer"]["parts"][0])
    longest = -(-limit // config.task.action_repeat) if limit else NO_TIME_LIMIT
    facts = {
        "initial_observations": torch.cat([unpack(s["initial_states"]["data"]) for s in sources]),
        "resets": sum(unpack(source["task"]["parts"][0]["progress"])[2] for source in sources),
        "longest_episode": longest,
        "unfitted_rows": 0,
    }
    world |= {name: {"data": pack(value)} for name, value in facts.items()}
    if "parts" in world.get("env", {}) and len(buffer):
        env = _weights(world["env"]["parts"][0])
        world["env"] = _part(env | {"state_scaler": _scaler(buffer.data.observation)})
    scheduler = {"schedule": _part(contents["schedule"]), "latest": {"data": contents["plans"]}}
    kept = ("real_steps", "stopped", "callbacks", "log", "totals")
    return {key: contents[key] for key in kept} | {
        "format": 3,
        "policy": policy | {"discount": policy["discount"] or derived_discount(config, longest)},
        "best": None,
        "world": _weights(world),
        "heads": [_head(_weights(each), config) for each in trainers],
        "leader": contents["schedule"].get("leader", {"data": 0})["data"],
        "scheduler": scheduler,
    }


def _policy(saved: State, task: State | None, real_steps: int | None) -> State:
    spaces = dict(saved["spaces"])
    size, first, shape, dtype, low, high = map(
        spaces.pop, ("action_size", "first_action", "action_shape", "action_dtype", "low", "high")
    )
    discrete = "Discrete", ((), "int64", (first,), (first + size - 1,))
    spaces["action_form"] = ("Box", (shape, dtype, low, high)) if low else discrete
    observed = spaces.pop("observation_size") - spaces["timed"]
    keys = spaces.pop("observation_keys")
    spaces |= {"observation_form": _keyed(keys, observed), "has_shapes": not keys}
    config = validate(completed(flatten(from_toml(saved["config"]))))
    planner = {key: value for key, value in saved.get("planner", {}).items() if value is not None}
    return {
        "spaces": spaces,
        "config": to_toml(config),
        "kind": saved["kind"],
        "weights": saved["weights"],
        "task": task,
        "precision": "float32",
        "discount": None,
        "real_steps": config.steps if real_steps is None else real_steps,
    } | dict(_weights(planner))


def _keyed(paths: Sequence[tuple[str, ...]], size: int) -> Form:
    """The sizes of a Dict's parts were not recorded, so the first has them all."""
    if not any(paths):
        return vector_form(size)
    keys = enumerate(dict.fromkeys(path[0] for path in paths))
    inner = ((n, key, [path[1:] for path in paths if path[0] == key]) for n, key in keys)
    return "Dict", tuple((key, _keyed(below, size * (n == 0))) for n, key, below in inner)


def _head(trainer: State, config: Config) -> State:
    """The weights in format 2 are averages, which training now goes on from."""
    head = trainer | {"real": trainer["source"]}
    if "parts" in trainer.get("learner", {}):
        cyber = {"generator": trainer["generator"], "survival": trainer["survival"]}
        head["cyber"] = _part(cyber | {"steps": trainer["cyber_steps"]})
        if max(config.agent.averaging[:2]) > 1:
            [agent] = trainer["learner"]["parts"][0]["agent"]["parts"]
            head["averaged_policy"] = _part(_under(agent, "policy."))
    return head


def _weights(state: Any) -> Any:
    """With what agents and ensembles have gained, wherever a class of anyone's holds one."""
    if isinstance(state, list):
        return [_weights(item) for item in state]
    if not isinstance(state, dict):
        return state
    new = {key: _weights(item) for key, item in state.items()}
    for key in (key for key in state if str(key).endswith("reward_scaler.std")):
        scaler = key.removesuffix("std")
        new[f"{scaler}unit"] = state[key].hypot(state[f"{scaler}mean"])
        new[f"{scaler}mean_counts"] = torch.tensor(True)
    if "input_scaler.std" in state and "seen" in state:
        new |= {f"average.{key}": weight for key, weight in _under(state, "net.").items()}
        new.pop("mixing", None)
    if "temperature" in state and "critic_optimizer" in state:  # a value gradient
        new["bonus"] = _part({"temperature": state["temperature"]})
    return new


def _under(weights: State, prefix: str) -> State:
    return {key.removeprefix(prefix): w for key, w in weights.items() if key.startswith(prefix)}


def _from_format_1(contents: State, config: Config | None) -> State:
    policy = dict(contents["policy"])
    policy["config"] = to_toml(config or validate(completed(flatten(policy["settings"]))))
    if config is None or "controller" not in contents:
        return {"format": 2, "policy": policy}
    old = dict(contents["controller"])
    sources, fitter = old.pop("sources")["parts"], old.pop("fitter")
    heads = zip(old.pop("heads")["parts"], sources, strict=True)
    old["trainer"] = _part({"heads": {"parts": [_trainer(*head) for head in heads]}})
    buffer = _with_episodes(old["real_buffer"]["parts"][0], sources)
    old["real_buffer"] = _part(buffer.state_dict())
    if "parts" in fitter:
        scaler = {"scaler": _scaler(changes(buffer.data))} if len(buffer) else {}
        old["env"] = _part({"model": _part({"fitter": fitter})} | scaler)
    task = _task_facts(config, policy["spaces"]["observation_size"], fitter)
    is_known = bool(task["termination_rule"]) or ":" in config.task.termination
    policy["spaces"] = policy["spaces"] | {"known_termination": is_known}
    later = {"stopped": False, "callbacks": {}, "plans": pack([]), "task": task}
    return contents | later | {"format": 2, "controller": old, "policy": policy}


def _task_facts(config: Config, observation_size: int, fitter: State) -> State:
    """Format 1 did not record them. A learned termination shows as one more output."""
    task, model, rule = config.task, config.model, None
    name = task.id.rpartition(":")[2]
    if "parts" in fitter and not task.termination:
        [weights] = fitter["parts"][0]["ensemble"]["parts"]
        targets = (observation_size + 1) * (1 + model.probabilistic)
        if weights[f"net.bias{len(model.hidden)}"].shape[-1] == targets:
            rule = rule_name(name, task.args)
    spec = None if task.id.startswith(FROM_PYTHON) else gym.registry.get(name)
    limit = task.args.get("max_episode_steps", spec and spec.max_episode_steps)
    return {"termination_rule": rule, "time_limit": limit}


def _trainer(head: State, source: State) -> State:
    """Format 1 saved the agent with each of its users, and had None for absent parts."""
    trainer = {name: value for name, value in head.items() if name not in ("agent", "env")}
    for value_gradient in trainer["value_gradient"].get("parts", []):
        del value_gradient["agent"]
    [learner] = trainer["learner"]["parts"]
    learner.pop("own_rewards", None)
    return trainer | {"source": _part(source)}


def _with_episodes(state: State, sources: list[State]) -> RealBuffer:
    """A row goes on with the episode whose last next observation it starts from."""
    capacity = len(state["columns"]["reward"]) if state["columns"] else 1
    buffer = RealBuffer(capacity)
    buffer.load_state_dict(state | {"episode": buffer.episode, "episodes": 0, "going_on": {}})
    if not len(buffer):
        return buffer
    rows, episode = buffer.newest(len(buffer)), []
    waiting: dict[bytes, int] = {}
    ends = [*(rows.ended[:-1].nonzero()[:, 0] + 1).tolist(), rows.rows]
    for first, end in zip([0, *ends], ends, strict=False):
        number = waiting.pop(rows.observation[first].numpy().tobytes(), buffer.episodes)
        buffer.episodes += number == buffer.episodes
        episode += [number] * (end - first)
        if not rows.terminated[end - 1]:
            waiting[rows.next_observation[end - 1].numpy().tobytes()] = number
    buffer.episode = torch.tensor(episode)
    for stream, source in enumerate(sources):
        observation = unpack(source["task"]["parts"][0]["progress"])[0]
        if observation is not None and observation.tobytes() in waiting:
            buffer.going_on[stream] = waiting[observation.tobytes()]
    return buffer


def _scaler(rows: torch.Tensor) -> State:
    scaler = Scaler(rows.shape[1])
    scaler.update(rows)
    return _part(scaler.state_dict())
