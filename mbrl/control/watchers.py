"""The built-in callbacks that measure a round. What they add reaches the schedule too."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch

from mbrl.control.trainer import Trainer
from mbrl.data import Metrics
from mbrl.data.batch import prefixed
from mbrl.data.returns import td_errors
from mbrl.dynamics.checks import one_step_errors, predicted_and_real_return
from mbrl.learners.tracking import track

if TYPE_CHECKING:
    from mbrl.control.controller import Controller

Watcher = Callable[["Controller", Metrics], None]


@torch.no_grad()
def check_fresh_rows(training: "Controller", row: Metrics) -> None:
    """What the new real batch says of the model and the critic, before they learn from it."""
    if training.rounds == 0:
        return
    agent, config, real = training.agent, training.config, training.fresh
    if (env := training.env) is not None:
        row |= prefixed("model", one_step_errors(env, real))
    if agent is None:
        return
    if env is not None:
        returns = predicted_and_real_return(env, agent.policy.decide, real, training.generator)
        row |= prefixed("model", returns)
    if config.real.explore:
        value, next_value = agent.value(real.observation), agent.value(real.next_observation)
        advantage = td_errors(real, value, next_value, agent.discount)
        row["real/explored_share"] = (~real.on_policy).float().mean()
        row["real/explored_advantage"] = advantage[~real.on_policy].mean()
        row["real/ordinary_advantage"] = advantage[real.on_policy].mean()
    if config.agent.critic_dropout:
        variance = agent.value_uncertainty(real.spread().observation, training.generator)
        row["real/value_uncertainty"] = variance.mean()


def track_value_gradient(training: "Controller", row: Metrics) -> None:
    leader = training.trainer.leader
    assert isinstance(leader, Trainer) and leader.value_gradient is not None
    starts = training.fresh.spread(training.config.vg.rollouts).observation
    found = track(leader.value_gradient, starts, training.round_progress, leader.tracking_generator)
    row |= prefixed("vg", found) | row  # where updates were applied, `grad_norm` is theirs
