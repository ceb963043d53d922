"""Reads a checkpoint of an earlier format as one of today's."""

from typing import Any

import torch

from mbrl.data import Scaler
from mbrl.data.episodes import RealBuffer
from mbrl.data.packing import pack, unpack


def migrated(contents: dict[str, Any]) -> dict[str, Any]:
    if contents["format"] > 1 or "controller" not in contents:
        return contents
    old = dict(contents["controller"])
    sources, fitter = old.pop("sources")["parts"], old.pop("fitter")
    heads = [
        _trainer(head, source)
        for head, source in zip(old.pop("heads")["parts"], sources, strict=True)
    ]
    leader = contents["schedule"].get("leader", {"data": 0})
    population = {"heads": {"parts": heads}, "leading": leader, "rounds": old["rounds"]}
    buffer = _with_episodes(old["real_buffer"]["parts"][0], sources)
    del old["mean_reward"]  # a score has taken its place
    old["trainer"] = _part(heads[0] if len(heads) == 1 else population)
    old["real_buffer"] = _part(buffer.state_dict())
    if "parts" in fitter:
        scaler = {"scaler": _part(_scaler(buffer))} if len(buffer) else {}
        old["env"] = _part({"model": _part({"fitter": fitter})} | scaler)
    return contents | {"controller": old, "stopped": False, "callbacks": {}, "plans": pack([])}


def _part(state: Any) -> dict[str, Any]:
    return {"parts": [state]}


def _trainer(head: dict[str, Any], source: dict[str, Any]) -> dict[str, Any]:
    """Format 1 saved the agent with each of its users, and had None for absent parts."""
    trainer = {name: value for name, value in head.items() if name not in ("agent", "env")}
    for value_gradient in trainer["value_gradient"].get("parts", []):
        del value_gradient["agent"]
    [learner] = trainer["learner"]["parts"]
    learner.pop("own_rewards", None)
    return trainer | {"source": _part(source)}


def _with_episodes(state: dict[str, Any], sources: list[dict[str, Any]]) -> RealBuffer:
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


def _scaler(buffer: RealBuffer) -> dict[str, Any]:
    rows = buffer.data
    scaler = Scaler(rows.observation.shape[1] + 1)
    scaler.update(torch.cat([rows.next_observation - rows.observation, rows.reward[:, None]], -1))
    return scaler.state_dict()
