"""Evaluation: the deterministic policy, in its own environment, on fixed seeds."""

from collections.abc import Callable, Iterator

from mbrl.agents.trained import TrainedPolicy
from mbrl.config import Config
from mbrl.data.state import derive_seed
from mbrl.tasks.task import Task


def episodes(
    policy: TrainedPolicy,
    task: Task,
    config: Config,
    count: int | None = None,
    on_step: Callable[[], None] | None = None,
) -> Iterator[tuple[float, int]]:
    """Each episode's return and length."""
    spec, size = task.env.spec, task.spaces.observation_size - task.spaces.timed
    limit = (spec and spec.max_episode_steps) or config.eval.max_steps
    for episode in range(count or config.eval.episodes):
        task.reset(derive_seed(config.seed, f"evaluation {episode}"))
        policy.reset()
        total = 0.0
        while task.observation is not None and task.episode_steps < limit:
            total += task.step(policy(task.observation[:size]), limit - task.episode_steps)[1]
            if on_step is not None:
                on_step()
        yield total, task.episode_steps
