"""Update rules, one per file."""

from mbrl.config.parts import find_class
from mbrl.learners.a2c import A2C
from mbrl.learners.base import Learner
from mbrl.learners.ddpg import DDPG
from mbrl.learners.hppo import HierarchicalPPO
from mbrl.learners.option_critic import OptionCritic
from mbrl.learners.ppo import PPO
from mbrl.learners.ppo_kl import AdaptiveKLPPO
from mbrl.learners.qprop import QProp
from mbrl.learners.sac import SAC
from mbrl.learners.td3 import TD3
from mbrl.learners.trpo import TRPO
from mbrl.learners.value_gradient import ValueGradient

__all__ = [
    "A2C",
    "DDPG",
    "PPO",
    "SAC",
    "TD3",
    "TRPO",
    "AdaptiveKLPPO",
    "HierarchicalPPO",
    "Learner",
    "OptionCritic",
    "QProp",
    "ValueGradient",
]


def find_learner(kind: str) -> type[Learner]:
    found: type[Learner] = find_class("learner.kind", kind, Learner)
    return found
