"""Settings that are each in range, but cannot hold together."""

from collections.abc import Iterator
from operator import attrgetter

from mbrl.config.parts import chosen_parts, declared, has_own_step
from mbrl.config.references import FROM_PYTHON
from mbrl.config.settings import Config


def contradictions(config: Config) -> Iterator[str]:
    model, schedule = config.model, config.schedule
    checks = [check for part in chosen_parts(config) for check in part.checks]
    for check in checks + declared(config, "check_settings"):
        yield from check(config) or ()

    for key, ramp in (("cyber.horizon", config.cyber.horizon), ("vg.horizon", config.vg.horizon)):
        if not all(1 <= end <= 10_000 for end in ramp[:2]):
            yield f"{key} must be from 1 to 10,000."
    shares = ("schedule.guided_resets", "schedule.stored_starts", "schedule.real_share")
    for key in (*shares, "options.epsilon", "real.noise_correlation"):
        if max(attrgetter(key)(config)[:2]) > 1:
            yield f"{key} must be at most 1."
    for name, neutral in (("noise_scale", 1), ("margin", 0)):
        if set(getattr(model, name)[:2]) != {neutral} and has_own_step(config, f"model.{name}"):
            yield (
                f"model.{name} widens the built-in ensemble's steps, and those of "
                f"{model.kind.removeprefix(FROM_PYTHON)} are used as they come: "
                f"set it to {neutral}."
            )
    if min(*schedule.real_share[:2], *schedule.real_share_levels) < 1e-4:
        yield "schedule.real_share and its levels must be at least 0.0001."
    if config.vg.invert and config.agent.squash != "clip":
        yield "vg.invert is for unsquashed actions: set agent.squash to clip."
    if config.a2c.shared_trunk and config.agent.critic_gated:
        yield "a2c.shared_trunk needs a critic like the policy: set agent.critic_gated to false."
    if config.real.capacity < config.real.steps:
        yield "real.capacity must hold at least one round of real.steps."

    if not model.enabled:
        needs_model = {
            "vg.updates": config.vg.updates > 0,
            "real.explore": config.real.explore > 0,
            "plan.enabled": config.plan.enabled,
            "offline.rounds": config.offline.rounds > 0,
            "model.kind": model.kind != "ensemble",
        }
        for name in (name for name, used in needs_model.items() if used):
            yield f"{name} needs a model, and {config.method} has none: use a dyna method."
    if config.plan.elites >= config.plan.candidates:
        yield "plan.elites must be fewer than plan.candidates."
    if config.offline.rounds and not config.data:
        yield "offline.rounds needs --data to learn from."
    if not config.clock_steps:
        yield "Bad value 0 for steps: it needs --data and --offline.rounds, to learn offline."
    if not config.has_agent:
        if config.vg.updates or config.real.explore or schedule.kind not in ("fixed", "no-cyber"):
            yield f"{config.method} has no agent for vg.updates, real.explore or a schedule."
    elif not (config.real.learn or (model.enabled and (config.cyber.learn or config.vg.updates))):
        yield "Nothing would learn: turn on real.learn, cyber.learn or vg.updates."
