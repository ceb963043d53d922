"""Settings that are each in range, but cannot hold together."""

from collections.abc import Iterator
from operator import attrgetter

from mbrl.config.settings import Config
from mbrl.errors import unknown

LEARNERS = (
    *("ppo", "trpo", "ppo-kl", "a2c", "qprop"),
    *("ddpg", "td3", "sac", "hppo", "option-critic"),
)
SCHEDULES = ("fixed", "no-cyber", "random", "dqn", "reinforce", "multi-head", "adaptive")


def contradictions(config: Config) -> Iterator[str]:
    learner, model, schedule = config.learner, config.model, config.schedule
    for key, kind, kinds in (
        ("learner.kind", learner.kind, LEARNERS),
        ("schedule.kind", schedule.kind, SCHEDULES),
    ):
        if kind not in kinds and ":" not in kind:
            yield str(unknown(key, kind, kinds))

    if model.elites > model.members:
        yield f"model.elites ({model.elites}) cannot exceed model.members ({model.members})."
    for key, ramp in (("cyber.horizon", config.cyber.horizon), ("vg.horizon", config.vg.horizon)):
        if not all(1 <= end <= 10_000 for end in ramp[:2]):
            yield f"{key} must be from 1 to 10,000."
    shares = ("schedule.guided_resets", "schedule.stored_starts", "schedule.real_share")
    for key in (*shares, "options.epsilon", "real.noise_correlation"):
        if max(attrgetter(key)(config)[:2]) > 1:
            yield f"{key} must be at most 1."
    if not all(0 < end <= 1 for end in config.foresight[:2]):
        yield "foresight must be above 0 and at most 1."
    if min(*schedule.real_share[:2], *schedule.real_share_levels) < 1e-4:
        yield "schedule.real_share and its levels must be at least 0.0001."
    if learner.kind in ("trpo", "ppo-kl", "qprop") and min(learner.max_kl[:2]) == 0:
        yield f"{learner.kind} needs learner.max_kl above 0."
    if config.vg.invert and config.agent.squash != "clip":
        yield "vg.invert is for unsquashed actions: set agent.squash to clip."
    if learner.kind == "sac" and config.agent.squash != "tanh":
        yield "sac needs agent.squash to be tanh."
    if config.real.capacity < config.real.steps:
        yield "real.capacity must hold at least one round of real.steps."
    if schedule.kind == "multi-head" and config.real.steps < 3:
        yield "The multi-head schedule needs real.steps of at least 3, one for each head."

    if not model.enabled:
        needs_model = {
            "vg.updates": config.vg.updates > 0,
            "real.explore": config.real.explore > 0,
            f"The {schedule.kind} schedule": schedule.kind in SCHEDULES[2:],
        }
        for name in (name for name, used in needs_model.items() if used):
            yield f"{name} needs a model, and {config.method} has none: use a dyna method."
    if not (config.real.learn or (model.enabled and (config.cyber.learn or config.vg.updates))):
        yield "Nothing would learn: turn on real.learn, cyber.learn or vg.updates."
