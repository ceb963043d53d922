"""Up to format 3, each member of the ensemble had one more output, for a learned termination."""

import logging
from collections.abc import Callable
from typing import Any

import torch

from mbrl.data import Batch
from mbrl.dynamics.termination import TerminationModel
from mbrl.tasks import Spaces

log = logging.getLogger("mbrl")
UPDATES = 250
State = dict[str, Any]


def from_format_3(contents: State, read_checkpoint: Callable[[], State | None]) -> State:
    """That output is dropped, and today's termination model is fitted to the run's transitions."""
    spaces, models = Spaces(**contents["policy"]["spaces"]), _ensemble_models(contents)
    if models and not spaces.known_termination:
        termination = _fitted(spaces, contents if "world" in contents else read_checkpoint())
        for model in models:
            [fitter] = model["fitter"]["parts"]
            fitter["ensemble"] = {"parts": [_without_logit(fitter["ensemble"]["parts"][0])]}
            fitter.pop("optimizer", None)
            model["termination"] = {"parts": [termination.state_dict()]}
    for model in models:
        model.pop("terminates", None)
    return contents | {"format": 4}


def _ensemble_models(state: Any) -> list[State]:
    """Each once, wherever a class of anyone's holds it."""
    if isinstance(state, dict) and "fitter" in state:
        return [state]
    items = state.values() if isinstance(state, dict) else state if isinstance(state, list) else ()
    return list({id(model): model for item in items for model in _ensemble_models(item)}.values())


def _fitted(spaces: Spaces, checkpoint: State | None) -> TerminationModel:
    termination = TerminationModel(spaces, generator := torch.Generator().manual_seed(0))
    if checkpoint is None:
        log.warning("Without its run's checkpoint.pt beside it, this planner foresees no end.")
    elif (buffer := checkpoint["world"]["real_buffer"]["parts"][0])["columns"]:
        rows = Batch(**buffer["columns"]).select(slice(buffer["added"]))
        termination.observe(rows)
        termination.fit(rows, UPDATES, generator)
    return termination


def _without_logit(weights: State) -> State:
    """It is the last output of each network's last weight and bias, in either layout."""
    targets, kept = len(weights["output_scaler.mean"]), {}
    networks: dict[tuple[str, str], list[str]] = {}
    for key in (key for key in weights if not key.startswith("chance.")):
        kept[key], (name, _, rest) = weights[key], key.partition(".")
        if name in ("net", "average", "elite_net"):
            member = rest.partition(".")[0] * ("." in rest)  # a user's networks lie in a list
            networks.setdefault((name, member), []).append(key)
    for key in (key for keys in networks.values() for key in keys[-2:]):
        is_ours = key.count(".") == 1  # [members, inputs, outputs], where torch has them first
        for axis in (-1,) if is_ours else (0, -1):
            if (size := kept[key].shape[axis]) in (targets + 1, 2 * targets + 1):
                kept[key] = kept[key].narrow(axis, 0, size - 1).clone()
                break
    return kept
