"""Evaluation: the deterministic policy, in its own environment, on fixed seeds."""

from collections.abc import Callable, Iterator

from mbrl.agents.trained import TrainedPolicy
from mbrl.config import Config
from mbrl.data.seeds import derive_seed, seeded_globals
from mbrl.tasks.task import Task


def episodes(
    policy: TrainedPolicy,
    task: Task,
    config: Config,
    count: int | None = None,
    on_step: Callable[[], None] | None = None,
) -> Iterator[tuple[float, int]]:
    """Each episode's return and length."""
    size, limit = task.spaces.observed_size, task.time_limit or config.eval.max_steps
    policy.check_fits(task.spaces)
    for episode in range(count or config.eval.episodes):
        name, total = f"evaluation {episode}", 0.0
        with seeded_globals(config.seed, name):
            task.reset(derive_seed(config.seed, name))
            policy.reset()
            while task.observation is not None and task.episode_steps < limit:
                total += task.step(policy(task.observation[:size]), limit - task.episode_steps)[1]
                if on_step is not None:
                    on_step()
        yield total, task.episode_steps
