"""The one table of built-in parts: where each is, and its defaults, settings and checks.

It is data, so that `--help` needs no torch. A subclass inherits its parent's entry.
"""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple

from mbrl.config import presets
from mbrl.config.presets import Settings
from mbrl.config.references import import_object, import_subclass
from mbrl.config.settings import Config
from mbrl.errors import unknown

Check = Callable[[Config], Iterable[str]]  # gives what is wrong, as sentences


class Part(NamedTuple):
    location: str
    summary: str = ""
    reads: tuple[str, ...] = ()  # of the settings that only some parts use; "ppo." is a section
    defaults: Settings = {}  # noqa: RUF012
    dyna_defaults: Settings = {}  # noqa: RUF012  # laid over them where there is a model
    checks: tuple[Check, ...] = ()


class Configurable:
    """What a learner, model, policy or schedule of your own may add to what it inherits."""

    defaults: ClassVar[Settings] = {}
    """Settings, such as {"model.args.steps": 3}. Only a user's own choice overrides them."""
    reads: ClassVar[tuple[str, ...]] = ()
    """Further settings that it uses, so that they are not reported as ignored."""

    @classmethod
    def check_settings(cls, config: Config) -> Iterable[str]:
        """What is wrong with these settings, as sentences. Any refuses the run."""
        return ()


def _needs_kl_bound(config: Config) -> Iterator[str]:
    if min(config.learner.max_kl[:2]) == 0:
        yield f"{config.learner.kind} needs learner.max_kl above 0."


def _needs_tanh(config: Config) -> Iterator[str]:
    if config.agent.squash != "tanh":
        yield f"{config.learner.kind} needs agent.squash to be tanh."


def _needs_model(config: Config) -> Iterator[str]:
    if not config.model.enabled:
        yield (
            f"The {config.schedule.kind} schedule needs a model, and {config.method} has none: "
            "use a dyna method."
        )


def _needs_three_steps(config: Config) -> Iterator[str]:
    if config.real.steps < 3:
        yield "The multi-head schedule needs real.steps of at least 3, one for each head."


def _enough_members(config: Config) -> Iterator[str]:
    model = config.model
    if model.elites > model.members:
        yield f"model.elites ({model.elites}) cannot exceed model.members ({model.members})."


def _keys(section: str, names: str) -> tuple[str, ...]:
    return tuple(f"{section}.{name}" for name in names.split())


_GAUSSIAN = _keys("agent", "squash initial_std state_std")
_RATES = _keys("learner", "learning_rate critic_learning_rate max_grad_norm")
_ADVANTAGES = _GAUSSIAN + _keys("learner", "trace_decay standardize entropy")
_EPOCHS = _keys("learner", "epochs minibatch max_kl critic_learning_rate max_grad_norm")
_PPO = _ADVANTAGES + _EPOCHS + _RATES
_TRPO = (*_ADVANTAGES, *_EPOCHS, "trpo.")
_A2C = (*_ADVANTAGES, *_keys("learner", "learning_rate max_grad_norm"), "a2c.")
_REPLAY = _keys("offpolicy", "updates_per_step minibatch target_rate")
_DDPG = (*_RATES, *_REPLAY, "offpolicy.noise")

LEARNERS: dict[str, Part] = {
    "ppo": Part(
        "mbrl.learners.ppo:PPO",
        "proximal policy optimisation",
        (*_PPO, "ppo."),
        dyna_defaults=presets.DYNA_ON_POLICY | {"learner.entropy": 0.003, "ppo.overshoot": 0.1},
    ),
    "trpo": Part(
        "mbrl.learners.trpo:TRPO",
        "trust-region policy optimisation",
        _TRPO,
        presets.TRPO,
        presets.DYNA_TRPO,
        (_needs_kl_bound,),
    ),
    "ppo-kl": Part(
        "mbrl.learners.ppo_kl:AdaptiveKLPPO",
        "PPO with an adaptive KL penalty and a time feature",
        _PPO,
        presets.PPO_KL,
        presets.DYNA | {"learner.epochs": 3, "cyber.batch": 2000},
        (_needs_kl_bound,),
    ),
    "qprop": Part(
        "mbrl.learners.qprop:QProp",
        "TRPO with an off-policy critic as control variate",
        (*(key for key in _TRPO if key != "learner.standardize"), *_REPLAY, "qprop."),
        presets.TRPO | {"offpolicy.updates_per_step": 0.25, "offpolicy.target_rate": 0.02},
        presets.DYNA_TRPO | {"offpolicy.updates_per_step": 0.05},
        (_needs_kl_bound,),
    ),
    "a2c": Part(
        "mbrl.learners.a2c:A2C",
        "advantage actor-critic with n-step returns",
        _A2C,
        presets.ONE_STEP,
        presets.DYNA_ONE_STEP,
    ),
    "option-critic": Part(
        "mbrl.learners.option_critic:OptionCritic",
        "options that learn when to end",
        _A2C + _keys("options", "count epsilon deliberation_cost"),
        presets.ONE_STEP | {"options.epsilon": [0.3, 0.1, presets.RAMP]},
        presets.DYNA_ONE_STEP,
    ),
    "hppo": Part(
        "mbrl.learners.hppo:HierarchicalPPO",
        "hierarchical PPO: a manager picks a sub-policy",
        _PPO
        + _keys("ppo", "clip on_max_kl")
        + _keys("options", "count switching interval max_entropy rewards"),
        {"learner.entropy": 0.01, "learner.critic_learning_rate": 1e-3},
        presets.DYNA_ON_POLICY,
    ),
    "ddpg": Part(
        "mbrl.learners.ddpg:DDPG",
        "deep deterministic policy gradient",
        _DDPG,
        presets.DETERMINISTIC,
        presets.DYNA_OFF_POLICY,
    ),
    "td3": Part(
        "mbrl.learners.td3:TD3",
        "DDPG with twin critics and a delayed policy",
        _DDPG,
        presets.DETERMINISTIC,
        presets.DYNA_OFF_POLICY,
    ),
    "sac": Part(
        "mbrl.learners.sac:SAC",
        "soft actor-critic",
        (*_GAUSSIAN, *_RATES, *_REPLAY, "offpolicy.target_entropy"),
        presets.OFF_POLICY | {"agent.squash": "tanh", "agent.state_std": True},
        presets.DYNA_OFF_POLICY,
        (_needs_tanh,),
    ),
}

_RAMPS = _keys("schedule", "guided_resets stored_starts real_share")
_LEVELS = tuple(f"{key}_levels" for key in _RAMPS)


def _schedule(location: str, reads: tuple[str, ...], *checks: Check) -> Part:
    return Part(f"mbrl.control.schedules.{location}", reads=reads, checks=checks)


SCHEDULES: dict[str, Part] = {
    "fixed": _schedule("simple:Fixed", _RAMPS),
    "no-cyber": _schedule("simple:NoCyber", ()),
    "random": _schedule("simple:Random", _LEVELS, _needs_model),
    "dqn": _schedule("dqn:DQN", _LEVELS, _needs_model),
    "reinforce": _schedule("reinforce:Reinforce", _LEVELS, _needs_model),
    "multi-head": _schedule("multi_head:MultiHead", _LEVELS, _needs_model, _needs_three_steps),
    "adaptive": _schedule("adaptive:Adaptive", _RAMPS, _needs_model),
}
MODELS = {
    "ensemble": Part("mbrl.dynamics.ensemble_model:EnsembleModel", checks=(_enough_members,)),
    "latent": Part("mbrl.dynamics.latent:LatentModel"),
}


def _all_read(table: dict[str, Part]) -> tuple[str, ...]:
    return tuple(key for part in table.values() for key in part.reads)


# By the setting that chooses one: the built-in parts, and what a wholly new class starts from.
ROLES: dict[str, tuple[dict[str, Part], Part]] = {
    "learner.kind": (
        LEARNERS,
        Part("", reads=_all_read(LEARNERS), dyna_defaults=presets.DYNA_ON_POLICY),
    ),
    "schedule.kind": (SCHEDULES, Part("", reads=_all_read(SCHEDULES))),
    "model.kind": (MODELS, Part("")),
    "agent.policy": ({"": Part("")}, Part("")),
}


def own_classes(key: str, kind: str) -> list[Any]:
    """A user's class and its ancestors, the most basic first. None for a built-in part."""
    table, _ = ROLES[key]
    if kind in table:
        return []
    if ":" not in kind:
        raise unknown(key, kind, [*filter(None, table), "module:Class"])
    found = import_object(kind)
    return list(reversed(found.__mro__)) if isinstance(found, type) else []


def inherited(key: str, kind: str) -> Part:
    """The entry of a built-in part, or of a class's nearest built-in ancestor."""
    table, found = ROLES[key]
    by_location = {part.location: part for part in table.values()}
    for ancestor in own_classes(key, kind):
        found = by_location.get(f"{ancestor.__module__}:{ancestor.__qualname__}", found)
    return table.get(kind, found)


def declared(config: Config, name: str) -> list[Any]:
    """What the user's classes state under one of `Configurable`'s names, parents first."""
    classes = (each for key in ROLES for each in own_classes(key, attrgetter(key)(config)))
    return [getattr(each, name) for each in classes if name in vars(each)]


def has_own_step(config: Config, key: str = "model.margin") -> bool:
    """Whether the ensemble does not sample the steps, and what does would ignore this setting."""
    classes = own_classes("model.kind", config.model.kind)
    own = [each for each in classes if not each.__module__.startswith("mbrl.")]
    is_read = any(key in vars(each).get("reads", ()) for each in own)
    is_latent = inherited("model.kind", config.model.kind) is MODELS["latent"]
    return (is_latent or any("step" in vars(each) for each in own)) and not is_read


def chosen_parts(config: Config) -> list[Part]:
    return [inherited(key, attrgetter(key)(config)) for key in ROLES]


def find_class(key: str, kind: str, base: type) -> Any:
    table, _ = ROLES[key]
    return import_subclass(table[kind].location if kind in table else kind, base)
