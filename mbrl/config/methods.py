"""Methods: named presets of the settings."""

from typing import NamedTuple

from mbrl.config import presets
from mbrl.config.parts import LEARNERS, inherited
from mbrl.config.presets import Settings
from mbrl.errors import unknown


class Method(NamedTuple):
    summary: str
    settings: Settings


def _of_learner(kind: str, with_model: bool) -> Settings:
    part = inherited("learner.kind", kind)
    return {"learner.kind": kind} | part.defaults | (part.dyna_defaults if with_model else {})


FOR_IMAGES = "dyna-latent"  # the default method there
# Five cyber batches a round, each followed by eight value-gradient updates.
_DYNA = presets.VALUE_GRADIENT | {"schedule.real_share": 0.00991, "vg.updates": 8}

METHODS: dict[str, Method] = {
    "dyna": Method("PPO on real and cyber data, alternating with value-gradient updates", _DYNA),
    "dyna-trpo-vg": Method(
        "the same with TRPO", _DYNA | {"learner.kind": "trpo", "learner.max_kl": 0.02}
    ),
    "dyna-vg": Method(
        "value-gradient updates alone",
        presets.VALUE_GRADIENT
        | {"real.learn": False, "cyber.learn": False}
        | {"schedule.real_share": 0.0124, "vg.updates": 8},
    ),
    "dyna-latent": Method(
        "dyna on a learned state with memory, for hidden state and images", _DYNA | presets.LATENT
    ),
    "dyna-mpc": Method(
        "dyna whose real actions come from a short plan around the policy",
        _DYNA | {"plan.enabled": True, "real.learn": False, "eval.episodes": 3},
    ),
    "pets": Method("planning in the model, with no policy or critic", presets.PETS),
}
for _kind, _part in LEARNERS.items():
    METHODS[_kind] = Method(_part.summary, _of_learner(_kind, False))
    METHODS[f"dyna-{_kind}"] = Method(f"{_kind} on real and cyber data", _of_learner(_kind, True))
METHODS["mbpo"] = Method(
    "dyna-sac at the published sizes of MBPO", METHODS["dyna-sac"].settings | presets.MBPO
)


def method_settings(name: str, learner: str = "") -> Settings:
    """A method's preset. `module:Class` and `dyna-module:Class` name a learner of the user's.

    `learner` is the setting learner.kind, which may carry that class as an object.
    """
    if ":" in name:
        kind = name.removeprefix("dyna-")
        return _of_learner(learner if learner == kind else kind, with_model=kind != name)
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name].settings
