"""Methods: named presets of the settings."""

import math
from typing import Any, NamedTuple

from mbrl.errors import unknown

Settings = dict[str, Any]  # keyed like the flags: "model.members"


class Method(NamedTuple):
    summary: str
    settings: Settings


_DYNA: Settings = {
    "model.enabled": True,
    "real.steps": 250,
    "real.warmup": 1000,
    # A young policy that falls on its back would otherwise learn, for good, to crawl there.
    "real.episode_steps": [100, 1000],
}
_DYNA_ON_POLICY: Settings = _DYNA | {
    "discount": 0.995,
    "cyber.horizon": 40,
    "real.noise_correlation": [0, 0.7, 0.4],  # it topples a beginner, but gets a stander moving
    "agent.activation": "hardswish",
    "agent.optimizer": "soap",
    "agent.initial_std": 0.6,
    "agent.min_std": [0.4, 0.1],
    "agent.scaler_rate": 0.1,
    "agent.critic_prior": True,
    "learner.learning_rate": [2e-3, 1e-4],
    "learner.critic_learning_rate": 3e-3,
    "learner.epochs": 2,
    "learner.minibatch": 1000,
    "learner.max_kl": 0.1,
    "learner.trusted_rows": 5000,
    "schedule.real_share": 0.00625,  # eight cyber batches a round
    "schedule.real_share_levels": [0.00625, 1],
}
_VALUE_GRADIENT: Settings = _DYNA_ON_POLICY | {
    "agent.squash": "tanh",
    "agent.state_std": True,
    "agent.initial_std": 1.0,
    "agent.min_std": 0,  # the entropy bonus does this job
}
_TRPO: Settings = {
    "learner.max_kl": 0.01,
    "learner.minibatch": 128,
    "learner.critic_learning_rate": 1e-3,
}
_DYNA_TRPO: Settings = _DYNA_ON_POLICY | {"learner.max_kl": 0.02}
_ONE_STEP: Settings = {  # for learners that take one gradient step per batch
    "real.steps": 32,
    "learner.learning_rate": [1e-3, 0],
    "learner.trace_decay": 1,
    "learner.standardize": False,
    "learner.entropy": 0.01,
}
_DYNA_ONE_STEP: Settings = _DYNA | {"cyber.batch": 1000, "learner.trusted_rows": 1000}
_OFF_POLICY: Settings = {
    "real.steps": 100,
    "real.warmup": 1000,
    "real.random_warmup": True,
    "agent.hidden": [128, 128],
    "agent.activation": "relu",
    "agent.scaler_rate": 0.1,
    "learner.learning_rate": 1e-3,
    "learner.critic_learning_rate": 1e-3,
    "learner.max_grad_norm": 10,
    "offpolicy.minibatch": 128,
}
_DYNA_OFF_POLICY: Settings = {
    "model.enabled": True,
    "real.steps": 250,
    "schedule.real_share": 0.025,
    "schedule.real_share_levels": [0.025, 1],
    "cyber.batch": 2500,
    "cyber.horizon": 5,
    "cyber.capacity": 50_000,
}

METHODS: dict[str, Method] = {
    "dyna": Method(
        "PPO on real and cyber data, alternating with value-gradient updates",
        _VALUE_GRADIENT | {"schedule.real_share": 0.00827, "vg.updates": 2},
    ),
    "dyna-vg": Method(
        "value-gradient updates alone",
        _VALUE_GRADIENT
        | {
            "real.learn": False,
            "cyber.learn": False,
            "schedule.real_share": 0.0124,
            "vg.updates": 8,
        },
    ),
}


def _add(name: str, summary: str, alone: Settings, with_model: Settings) -> None:
    alone = {"learner.kind": name} | alone
    METHODS[name] = Method(summary, alone)
    METHODS[f"dyna-{name}"] = Method(f"{name} on real and cyber data", alone | with_model)


_add(
    "ppo",
    "proximal policy optimisation",
    {},
    _DYNA_ON_POLICY | {"learner.entropy": 0.003, "ppo.overshoot": 0.1},
)
_add("trpo", "trust-region policy optimisation", _TRPO, _DYNA_TRPO)
_add(
    "ppo-kl",
    "PPO with an adaptive KL penalty and a time feature",
    {
        "discount": 0.995,
        "task.time_feature": True,
        "agent.initial_std": math.exp(-0.5),
        "learner.trace_decay": 0.98,
        "learner.max_kl": 0.003,
        "learner.minibatch": 256,
        "learner.critic_learning_rate": 1e-3,
    },
    _DYNA | {"learner.epochs": 3, "learner.trusted_rows": 2000, "cyber.batch": 2000},
)
_add(
    "qprop",
    "TRPO with an off-policy critic as control variate",
    _TRPO | {"offpolicy.updates_per_step": 0.25, "offpolicy.target_rate": 0.02},
    _DYNA_TRPO | {"offpolicy.updates_per_step": 0.05},
)
_add("a2c", "advantage actor-critic with n-step returns", _ONE_STEP, _DYNA_ONE_STEP)
_add("option-critic", "options that learn when to end", _ONE_STEP, _DYNA_ONE_STEP)
_add(
    "hppo",
    "hierarchical PPO: a manager picks a sub-policy",
    {"learner.entropy": 0.01, "learner.critic_learning_rate": 1e-3},
    _DYNA_ON_POLICY,
)
_add("ddpg", "deep deterministic policy gradient", _OFF_POLICY, _DYNA_OFF_POLICY)
_add("td3", "DDPG with twin critics and a delayed policy", _OFF_POLICY, _DYNA_OFF_POLICY)
_add(
    "sac",
    "soft actor-critic",
    _OFF_POLICY | {"agent.squash": "tanh", "agent.state_std": True},
    _DYNA_OFF_POLICY,
)
METHODS["mbpo"] = Method(
    "dyna-sac at the published sizes of MBPO",
    METHODS["dyna-sac"].settings
    | {
        "real.steps": 250,
        "real.warmup": 5000,
        "agent.hidden": [256, 256],
        "learner.learning_rate": 3e-4,
        "learner.critic_learning_rate": 3e-4,
        "offpolicy.minibatch": 256,
        "offpolicy.target_rate": 0.005,
        "model.updates": 50,
        "model.batch": 256,
        "model.members": 7,
        "model.elites": 5,
        "model.hidden": [200, 200, 200, 200],
        "model.activation": "silu",
        "model.holdout_every": 5,
        "model.recent_share": 0,
        # 400 cyber steps per real step in 19 batches: 20 updates per real step, 5% on real data.
        "schedule.real_share": 1 / 401,
        "cyber.batch": 5264,
        "cyber.capacity": 400_000,
        "cyber.horizon": 1,
        "cyber.recent_share": 0,
    },
)


def method_settings(name: str) -> Settings:
    """A method's preset. `module:Class` and `dyna-module:Class` name a learner of the user's."""
    if ":" in name:
        kind = name.removeprefix("dyna-")
        return {"learner.kind": kind} | (_DYNA_ON_POLICY if kind != name else {})
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name].settings
