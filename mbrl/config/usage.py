"""Which settings a run makes use of."""

from mbrl.config.files import to_settings
from mbrl.config.parts import LEARNERS, SCHEDULES, chosen_parts, declared
from mbrl.config.settings import Config

_LEARNERS_OWN = tuple(key for part in LEARNERS.values() for key in part.reads)
_SCHEDULES_OWN = tuple(key for part in SCHEDULES.values() for key in part.reads)
_OF_ROLLOUTS = ("cyber.", "vg.", "schedule.stored_starts", "schedule.real_share")
_OF_APPLIED_GRADIENTS = (
    *("vg.learning_rate", "vg.critic_learning_rate", "vg.target_entropy"),
    *("vg.temperature", "vg.entropy_offset"),
)
_OF_REPLAYS = ("offpolicy.updates_per_step", "offpolicy.minibatch", "offpolicy.target_rate")
_OF_THE_ENSEMBLE = (
    *("model.elites", "model.probabilistic", "model.linear"),
    *("model.target", "model.scale_outputs", "model.holdout_every"),
)


def unused(keys: list[str], config: Config) -> list[str]:
    """Those of the keys whose value can make no difference to this run."""
    own = [key for keys in declared(config, "reads") + declared(config, "defaults") for key in keys]
    read = tuple(key for part in chosen_parts(config) for key in part.reads)
    read += _OF_REPLAYS * config.may_replay
    with_model = config.model.enabled
    idle: tuple[str, ...] = ()
    if not with_model:
        idle += ("effort", "model.", *_OF_ROLLOUTS)
    if config.model.kind == "latent":
        idle += _OF_THE_ENSEMBLE
    if not config.model.probabilistic:
        idle += ("model.noise_scale", "model.margin")
    if config.agent.squash != "tanh":
        idle += ("agent.overreach",)
    if not config.plan.enabled:
        idle += ("plan.",)
    if not config.offline.rounds:
        idle += ("offline.penalty",)
    if not config.has_agent:
        idle += (
            "agent.",
            "learner.",
            "ppo.",
            "episodes_ahead",
            "real.learn",
            *_OF_ROLLOUTS,
        )
    if not (config.may_replay and config.has_agent):
        idle += ("real.replay",)
    if not config.vg.updates:
        idle += _OF_APPLIED_GRADIENTS
    if not (config.real.learn or (with_model and config.cyber.learn)):
        idle += ("learner.", "ppo.", "trpo.", "qprop.", "a2c.window")
    settings = to_settings(config)
    for chooser in ("learner.kind", "schedule.kind", "model.kind", "agent.policy"):
        if ":" not in settings[chooser]:  # a built-in part has no `args`
            idle += (f"{chooser.partition('.')[0]}.args",)

    def is_unused(key: str) -> bool:
        if key in ("model.enabled", "learner.kind", "plan.enabled") or key.startswith(tuple(own)):
            return False
        is_optional = _matches(key, _LEARNERS_OWN + _SCHEDULES_OWN)
        return key.startswith(idle) or (is_optional and not _matches(key, read))

    return list(filter(is_unused, keys))


def _matches(key: str, patterns: tuple[str, ...]) -> bool:
    return key in patterns or f"{key.partition('.')[0]}." in patterns
