"""Random generators, and state in a form that `torch.load(weights_only=True)` accepts."""

import zlib
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

_SCALARS = (type(None), bool, int, float, str)


def derive_seed(seed: int, name: str) -> int:
    """A seed for one named part, independent of other parts and of neighbouring seeds."""
    return int(np.random.SeedSequence([seed, zlib.crc32(name.encode())]).generate_state(1)[0])


def make_generator(seed: int, name: str, device: torch.device | str = "cpu") -> Generator:
    return Generator(device).manual_seed(derive_seed(seed, name))


def pack(value: Any) -> Any:
    """Plain data (numbers, text, arrays, generators, containers); else raises TypeError."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Tensor):
        return {"tensor": value.detach()}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        kind = "array" if isinstance(value, np.ndarray) else "number"
        return {kind: torch.from_numpy(np.array(value))}
    if isinstance(value, np.random.Generator):
        return {"generator": pack(value.bit_generator.state)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": pack(value.get_state(legacy=False))}
    if type(value) in (list, tuple):
        return {type(value).__name__: [pack(item) for item in value]}
    if type(value) is dict:
        return {"dict": [(pack(key), pack(item)) for key, item in value.items()]}
    raise TypeError(f"{type(value).__name__} is not plain data")


def unpack(packed: Any, device: torch.device | str = "cpu") -> Any:
    if not isinstance(packed, dict):
        return packed
    [(kind, content)] = packed.items()
    if kind == "tensor":
        return content.to(device, copy=True)
    if kind in ("array", "number"):
        array = content.numpy().copy()
        return array if kind == "array" else array[()]
    if kind == "generator":
        state = unpack(content)
        bits = getattr(np.random, state["bit_generator"])()
        bits.state = state
        return np.random.Generator(bits)
    if kind == "random_state":
        random = np.random.RandomState()
        random.set_state(unpack(content))
        return random
    if kind == "dict":
        return {unpack(key): unpack(item, device) for key, item in content}
    items = [unpack(item, device) for item in content]
    return items if kind == "list" else tuple(items)


class Stateful:
    """Saves every attribute that has state, so that no part has to list its own.

    That is: whatever has a `state_dict`, lists or dicts of such things, random generators,
    tensors and plain data. Other attributes, such as settings, are left as they were built.
    """

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {}
        for name, value in vars(self).items():
            if parts := _parts(value):
                state[name] = {"parts": [part.state_dict() for part in parts]}
            elif isinstance(value, Generator):
                state[name] = {"random": value.get_state()}
            else:
                try:
                    state[name] = {"data": pack(value)}
                except TypeError:
                    continue
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, saved in state.items():
            value = getattr(self, name, None)
            if "parts" in saved:
                for part, part_state in zip(_parts(value), saved["parts"], strict=True):
                    part.load_state_dict(part_state)
            elif isinstance(value, Generator):
                _restore_generator(value, saved["random"])
            elif isinstance(value, Tensor) and value.requires_grad:
                value.detach().copy_(unpack(saved["data"]))  # an optimiser holds this very tensor
            else:
                setattr(self, name, unpack(saved["data"], getattr(self, "device", "cpu")))


def _parts(value: Any) -> list[Any]:
    value = list(value.values()) if type(value) is dict else value
    candidates = value if type(value) in (list, tuple) else [value]
    return [part for part in candidates if hasattr(part, "state_dict")]


def _restore_generator(generator: Generator, state: Tensor) -> None:
    if state.shape == generator.get_state().shape:
        generator.set_state(state)
    else:  # saved on another kind of device, whose generator has another algorithm
        generator.manual_seed(zlib.crc32(state.numpy().tobytes()))
