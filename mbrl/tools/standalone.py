"""A policy as a program that runs without this package: ONNX, or torch.export's."""

import io
import json
import logging
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from mbrl.agents import Policy
from mbrl.dynamics import Dynamics
from mbrl.errors import InputError, describe, import_extra
from mbrl.store.saved import SavedRun
from mbrl.tasks import Spaces, forms
from mbrl.tasks.history import with_history
from mbrl.tasks.spaces import TIME_STEP


class Standalone(nn.Module):
    """Observations to actions, in the task's units.

    One that depends on the past also takes and returns a state, which is 0 at an episode's start:
    the number of decisions, the policy's memory, any history or model's state, and the last action.
    """

    def __init__(self, policy: Policy, model: Dynamics | None, spaces: Spaces) -> None:
        super().__init__()
        self.policy, self.model, self.spaces = policy, model, spaces
        memory = policy.remember(torch.zeros(1, policy.spaces.observation_size), None, None)
        kept = [spaces.observation_size * (spaces.history > 1), model.state_size if model else 0]
        self.sizes = [1, memory.shape[1], *kept, spaces.action_size * any(kept)]
        self.has_state = spaces.timed or sum(self.sizes) > 1
        self.bounds = list(forms.entry_bounds(spaces.action_form))

    def forward(self, observation: Tensor, state: Tensor | None = None) -> Any:
        policy = self.policy
        seen = observation.flatten(1)[:, : self.spaces.observed_size]
        if state is None:
            return self._in_task_form(policy.decide(seen, None, None).task_action)
        count, memory, last, inner, action = state.split_with_sizes(self.sizes, 1)
        seen = torch.cat([seen, TIME_STEP * count], 1) if self.spaces.timed else seen
        if self.spaces.history > 1:
            initial = with_history(self.spaces, seen)
            seen = last = initial.where(count == 0, with_history(self.spaces, seen, last, action))
        if self.model is not None:
            initial = self.model.observe(None, None, seen)
            seen = inner = initial.where(count == 0, self.model.observe(inner, action, seen))
        first, later = (policy.decide(seen, past, None) for past in (None, memory))
        chosen = first.task_action.where(count == 0, later.task_action)
        memory = first.memory.where(count == 0, later.memory) if self.sizes[1] else memory
        kept = [count + 1, memory, last, inner, chosen if self.sizes[-1] else action]
        return self._in_task_form(chosen), torch.cat([each for each in kept if each.shape[1]], 1)

    def _in_task_form(self, flat: Tensor) -> Tensor:
        """The entries of a Dict or a Tuple lie side by side."""
        sizes = [1] * len(self.spaces.low) + [*self.spaces.choices]
        parts = flat.split_with_sizes(sizes, 1)
        continuous, chosen = (part[:, 0] for part in parts), iter(parts[len(self.spaces.low) :])
        entries = [
            next(continuous).clamp(low, high) if is_continuous else next(chosen).argmax(1) + low
            for low, high, is_continuous in self.bounds
        ]
        kind, content = self.spaces.action_form
        if kind in forms.BRANCHES:
            return torch.stack([entry.float() for entry in entries], 1)
        return torch.stack(entries, 1).reshape(flat.shape[0], *content[0])


def standalone_policy(saved: SavedRun, suffix: str) -> tuple[bytes, str]:
    """The file's contents, and what it takes and gives."""
    if saved.config.plan.enabled:
        raise InputError(f"{saved.config.method} acts by planning, which cannot be exported.")
    if suffix == ".onnx":
        import_extra("onnxscript", "onnx")
    model = saved.state_model
    module = Standalone(saved.policy(model), model, saved.spaces).requires_grad_(False)
    kind, content = saved.spaces.observation_form
    shape = content[0] if kind == "Box" and content[0] else (saved.spaces.observed_size,)
    rows, dropped = torch.export.Dim("rows"), saved.spaces.dropped
    width = {1: torch.export.Dim("size", min=shape[0])} if dropped else {}
    inputs = {"observation": torch.zeros(3, shape[0] + dropped, *shape[1:])}
    varying: list[dict[int, Any]] = [{0: rows} | width]
    if module.has_state:
        inputs["state"], varying = torch.zeros(3, sum(module.sizes)), [*varying, {0: rows}]
    contract = _contract(saved, inputs)
    try:
        program = torch.export.export(module, tuple(inputs.values()), dynamic_shapes=varying)
        write = _as_onnx if suffix == ".onnx" else _as_pt2
        return write(_without_paths(program), contract), contract["description"]
    except Exception as error:
        raise InputError(f"The policy cannot be exported: {describe(error)[:500]}") from error


def _contract(saved: SavedRun, inputs: dict[str, Tensor]) -> dict[str, str]:
    """What a caller must know, in words and as JSON."""
    spaces, repeat = saved.spaces, saved.config.task.action_repeat
    shapes = {name: ["rows", *tensor.shape[1:]] for name, tensor in inputs.items()}
    takes = " and ".join(f"{name} [{', '.join(map(str, shape))}]" for name, shape in shapes.items())
    gives = "action and next_state, and the state starts at 0" if "state" in inputs else "action"
    description = f"it maps {takes} to {gives}."
    layout = spaces.layout if spaces.has_shapes else {}
    if len(layout) > 1:
        parts = ", ".join(f"{name} ({size})" for name, size in layout.items())
        description += f" The observation's parts lie side by side in this order: {parts}."
    for image in spaces.images:
        low, high = image.bounds
        description += f" An image has the shape {image.shape}, and runs from {low:g} to {high:g}."
    if repeat > 1:
        description += f" Hold each action for {repeat} steps of the task."
    facts = {"action_repeat": repeat, "inputs": shapes, "observation_layout": [*layout.items()]}
    return {"description": description} | {name: json.dumps(fact) for name, fact in facts.items()}


def _without_paths(program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    """Each node records the stack that made it, with the author's absolute paths."""
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)
    return program


def _as_pt2(program: torch.export.ExportedProgram, contract: dict[str, str]) -> bytes:
    torch.export.save(program, file := io.BytesIO(), extra_files=contract)
    return file.getvalue()


def _as_onnx(program: torch.export.ExportedProgram, contract: dict[str, str]) -> bytes:
    inputs = list(json.loads(contract["inputs"]))
    outputs = ["action", "next_state"][: len(inputs)]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it would ask for torchvision
    with warnings.catch_warnings(action="ignore"):
        onnx = torch.onnx.export(program, input_names=inputs, output_names=outputs, verbose=False)
    assert onnx is not None
    for node in onnx.model.graph.all_nodes():  # the conversion traces anew
        node.metadata_props.clear()
    onnx.model.metadata_props.update(contract)
    return bytes(onnx.model_proto.SerializeToString())
