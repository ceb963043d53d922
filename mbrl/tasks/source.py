"""Making a task, and its reward and termination functions, from the settings."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import torch

from mbrl.config.references import import_object
from mbrl.config.settings import TaskSettings
from mbrl.data.seeds import seeded_globals
from mbrl.errors import InputError, describe
from mbrl.tasks.history import without_history
from mbrl.tasks.registry import named_factory, proper_id
from mbrl.tasks.spaces import Spaces
from mbrl.tasks.task import Task
from mbrl.tasks.termination import TransitionFunction, can_terminate, rule_function, rule_of


@dataclass(frozen=True)
class TaskSource:
    settings: TaskSettings
    device: torch.device | str = "cpu"  # where given functions are called

    def make(self, seed: int, **extra: Any) -> Task:
        try:
            name, args = proper_id(self.settings.id), self.settings.args | extra
        except InputError as error:
            raise InputError(
                f"{error} If your own code registers this id, run that code and then call "
                "mbrl.evaluate or mbrl.resume in Python. Commands find it only as module:Id."
            ) from None
        factory = named_factory(name)
        wrappers = [import_object(wrapper) for wrapper in self.settings.wrappers]
        try:
            with seeded_globals(0, "making"):  # whatever it draws, every copy is the same task
                env = factory(**args) if factory else gym.make(name, **args)
                for wrap in wrappers:
                    env = wrap(env)
        except Exception as error:
            raise InputError(f"Could not make the task {name}: {describe(error)}") from error
        if hasattr(env, "num_envs") and not isinstance(env, gym.Env):
            raise InputError(
                f"{type(env).__name__} is a vector environment. Give one that is not, as from "
                "gym.make: a run makes its own copies, and `mbrl sweep` runs seeds side by side."
            )
        if not isinstance(env, gym.Env):
            maker = "wrapper" if wrappers else "factory"
            advice = " One for the old Gym API must be ported." * hasattr(env, "step")
            raise InputError(
                f"The {maker} returned {type(env).__name__}, not a gymnasium.Env.{advice}"
            )
        with seeded_globals(0, "making"):
            return Task(env, seed, self.settings)

    def reward_function(self, task: Task) -> TransitionFunction | None:
        return transition_function(self.settings.reward, "reward", task.spaces, self.device)

    def termination_function(self, task: Task) -> TransitionFunction | None:
        """The user's function, else a built-in rule that holds, else None: it must be learned."""
        if self.settings.termination in ("", "learned"):
            return rule_function(self.rule(task))
        return transition_function(
            self.settings.termination, "termination", task.spaces, self.device
        )

    def rule(self, task: Task) -> str | None:
        """The built-in rule in force, if any."""
        name = rule_of(task.env) if self.is_by_id and not self.settings.termination else None
        return None if task.camera and can_terminate(name) else name

    @property
    def is_by_id(self) -> bool:
        """Otherwise a factory or a wrapper may have changed anything."""
        return not (self.settings.wrappers or named_factory(self.settings.id))


def transition_function(
    reference: str,
    role: str,
    spaces: Spaces,
    device: torch.device | str = "cpu",
    columns: tuple[int, ...] = (),
) -> TransitionFunction | None:
    """A user's function, tried once so that a mistake in it shows before any work."""
    if not reference:
        return None
    if spaces.images:
        raise InputError(f"A given {role} function reads vectors, and this task shows images.")
    function: TransitionFunction = import_object(reference)
    state = torch.ones(3, spaces.plain_size, device=device, requires_grad=True)
    expected = f"The {role} function must map torch tensors [rows, size] to a tensor "
    expected += str(["rows", *columns]).replace("'", "")
    try:
        result = function(state, state.new_zeros(3, spaces.action_size), state)
    except Exception as error:
        raise InputError(f"{expected}, but it raised {describe(error)}") from error
    if not isinstance(result, torch.Tensor) or result.shape != (3, *columns):
        raise InputError(f"{expected}, but for 3 rows it gave {result!r}.")
    return lambda state, action, following: function(
        without_history(spaces, state), action, without_history(spaces, following)
    )
