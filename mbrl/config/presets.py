"""The groups of settings that the parts' and the methods' defaults are made of."""

import math
from typing import Any

Settings = dict[str, Any]  # keyed like the flags: "model.members"

# The presets' ramps count decisions, so that a longer budget continues the same curve.
RAMP = 50_000

MODEL: Settings = {
    "model.enabled": True,
    "model.width_per_input": 16,  # a small task's model would only be slower for being wide
    "vg.learning_rate": [1.5e-3, 2e-4, RAMP],
    "vg.target_entropy": [0.2, -0.6, RAMP],
}
DYNA: Settings = MODEL | {
    "real.steps": 250,
    "real.warmup": 500,
    # A young policy that falls on its back would otherwise learn, for good, to crawl there.
    "real.episode_steps": [40, 150, RAMP],
}
DYNA_ON_POLICY: Settings = DYNA | {
    "discount": 0.995,
    "cyber.horizon": 40,
    "real.noise_correlation": [0, 0.75, 10_000],  # it topples a beginner, but moves an arm
    "agent.activation": "hardswish",
    "agent.optimizer": "soap",
    "agent.initial_std": 0.6,
    "agent.min_std": [0.4, 0.1, RAMP],
    "agent.scaler_rate": 0.1,
    "agent.critic_prior": True,
    "learner.learning_rate": [2e-3, 1e-4, RAMP],
    "learner.critic_learning_rate": 3e-3,
    "learner.epochs": 2,
    "learner.minibatch": 1000,
    "learner.max_kl": 0.1,
    "schedule.real_share": 0.00625,  # eight cyber batches a round
    "schedule.real_share_levels": [0.00625, 1],
}
VALUE_GRADIENT: Settings = DYNA_ON_POLICY | {
    "agent.squash": "tanh",
    "agent.overreach": 0.1,  # or the entropy bonus keeps even the mean action off a bound
    "agent.state_std": True,
    "agent.initial_std": 1.0,
    "agent.min_std": 0,  # the entropy bonus does this job
    "agent.hidden": [128, 128],
    "agent.policy_norm": True,
    "agent.critic_gated": True,
    "agent.momentum": 0.5,  # the policy moves so fast that an older gradient is stale
    # Each round's policy exploits that round's model errors. Their average does so less, but over
    # many rounds it mixes gaits, and falls.
    "agent.averaging": [1, 4, 40_000],
    "discount": 0.999,
    "episodes_ahead": 0.5,
    "model.hidden": [112, 112, 112],
    "model.gated": True,
    "model.linear": True,
    "model.width_per_input": 9,  # a gated layer does twice the work of a plain one
    # A gait that has grown fast must keep a margin for what the model gets wrong.
    "model.margin": [0, 1.25, 10_000],
    "model.members": 3,  # few large members predict better than many small ones at equal cost
    "model.updates": 75,
    "model.batch": 256,
    "model.averaging": 50,
    "model.weight_decay": 0.5,  # strong while there are few rows to overfit
    "cyber.horizon": 30,
    "cyber.by_merit": True,
    "offpolicy.target_rate": 0.02,
    "cyber.curiosity": 10,
    "cyber.disagreement_bonus": [1, 0.1, 45_000],
    "learner.learning_rate": [1e-3, 1e-4, RAMP],
    "learner.epochs": 1,
    "learner.minibatch": 500,
    "learner.trace_decay": 0.85,
    "vg.rollouts": 128,
    "vg.learning_rate": [2e-3, 1e-4, RAMP],
    "vg.temperature": 1.0,
    "vg.target_entropy": [0.25, -0.75, RAMP],
    # The model needs much noise to tell many actions apart. With few, as much would hide the goal.
    "vg.entropy_offset": 2.0,
}
LATENT: Settings = {
    "model.kind": "latent",
    "model.width_per_input": 0,
    "model.margin": 0,
    "model.weight_decay": 0.1,
    "cyber.by_merit": False,  # in a state that the model chose, a linear fit is no yardstick
    "real.episode_steps": 0,  # from images, short episodes keep a pole down and a walker lying
    "vg.entropy_offset": 0,
}
TRPO: Settings = {
    "learner.max_kl": 0.01,
    "learner.minibatch": 128,
    "learner.critic_learning_rate": 1e-3,
}
DYNA_TRPO: Settings = DYNA_ON_POLICY | {"learner.max_kl": 0.02}
ONE_STEP: Settings = {  # for learners that take one gradient step per batch
    "real.steps": 32,
    "learner.learning_rate": [1e-3, 1e-4, RAMP],
    "learner.trace_decay": 1,
    "learner.standardize": False,
    "learner.entropy": 0.01,
}
DYNA_ONE_STEP: Settings = DYNA_ON_POLICY | {
    "cyber.batch": 1000,
    "cyber.horizon": 20,
    "schedule.real_share": 0.0125,
    "schedule.real_share_levels": [0.0125, 1],
    "learner.trace_decay": 0.95,
    "learner.standardize": True,
    "learner.entropy": 0.003,
    "a2c.overshoot": 0.1,
    # Without these, values grow without bound past the ends of rollouts, and lure the policy there.
    "agent.critic_norm": True,
    "discount": 0.99,
}
OFF_POLICY: Settings = {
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
DETERMINISTIC: Settings = OFF_POLICY | {"offpolicy.noise": [0.2, 0.1, RAMP]}
DYNA_OFF_POLICY: Settings = MODEL | {
    "real.steps": 250,
    "schedule.real_share": 0.025,
    "schedule.real_share_levels": [0.025, 1],
    "cyber.batch": 2500,
    "cyber.horizon": 5,
    "cyber.capacity": 50_000,
}

PPO_KL: Settings = {
    "discount": 0.995,
    "task.time_feature": True,
    "agent.initial_std": math.exp(-0.5),
    "learner.trace_decay": 0.98,
    "learner.max_kl": 0.003,
    "learner.minibatch": 256,
    "learner.critic_learning_rate": 1e-3,
}
PETS: Settings = {
    "model.enabled": True,
    "model.updates": 50,
    "model.batch": 256,
    "real.steps": 100,
    "real.warmup": 200,
    "real.random_warmup": True,
    "schedule.kind": "no-cyber",
    "eval.episodes": 3,  # each step of one is a whole search
    "plan.enabled": True,
    "plan.guided": False,
    "plan.horizon": 15,
    "plan.candidates": 100,
    "plan.elites": 10,
    "plan.iterations": 3,
    "plan.particles": 1,
    "plan.initial_std": 0.5,
    "plan.noise_exponent": 1,
}
MBPO: Settings = {
    "real.steps": 250,
    "real.warmup": 5000,
    "agent.hidden": [256, 256],
    "learner.learning_rate": 3e-4,
    "learner.critic_learning_rate": 3e-4,
    "offpolicy.minibatch": 256,
    "offpolicy.target_rate": 0.005,
    "model.updates": 50,
    "model.batch": 256,
    "model.width_per_input": 0,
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
}
