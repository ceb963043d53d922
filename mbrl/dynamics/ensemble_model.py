"""The built-in model: the ensemble and its fitting, behind the door of `Dynamics`."""

import math

from torch import Generator, Tensor, nn

from mbrl.config import Config
from mbrl.data import Batch, Buffer, Metrics
from mbrl.data.seeds import make_generator
from mbrl.dynamics.base import Dynamics, Step
from mbrl.dynamics.ensemble import Ensemble, member_network
from mbrl.dynamics.fitting import Fitter
from mbrl.tasks import Spaces


class EnsembleModel(Dynamics):
    """To change only the network or only the loss, override `make_network` or `loss`."""

    differentiable = True
    has_members = True  # also with one, whose disagreement is 0

    def __init__(self, spaces: Spaces, config: Config, generator: Generator) -> None:
        super().__init__(spaces, config, generator)
        self.members = config.model.elites
        is_batched = type(self).make_network is EnsembleModel.make_network
        updates = math.ceil(config.model.updates * config.effort)
        widest = config.model.width_per_input * (spaces.observation_size + spaces.action_size)
        hidden = tuple(min(width, widest or width) for width in config.model.hidden)
        settings = config.model.model_copy(update={"updates": updates, "hidden": hidden})
        self.settings = settings
        ensemble = Ensemble(
            *(spaces.observation_size, spaces.action_size, settings, generator),
            learn_termination=not spaces.known_termination,
            make_network=None if is_batched else self.make_network,
        )
        fitting = make_generator(config.seed, "fit", self.device)
        self.fitter = Fitter(ensemble, config.real.recent, fitting)

    @property
    def ensemble(self) -> Ensemble:
        return self.fitter.ensemble

    def make_network(self, inputs: int, outputs: int) -> nn.Module:
        """One member's network, [rows, inputs] → [rows, outputs], on scaled values."""
        sizes = [inputs, *self.settings.hidden, outputs]
        return member_network(sizes, self.settings, self.generator)

    def loss(self, replay: Buffer, slots: Tensor) -> Tensor:
        """Of one gradient step, on each member's own rows: `replay.data` at [members, batch]."""
        return self.fitter.loss(replay, slots)

    def next_slots(self, replay: Buffer, slots: Tensor) -> tuple[Tensor, Tensor]:
        """The slots one step later, and where those go on with the episode and are not held out."""
        following = (slots + 1) % len(replay)
        return following, ~replay.data.ended[slots] & ~self.fitter.is_held_out(following)

    def fit(self, fresh: Batch, replay: Buffer) -> Metrics:
        self.ensemble.observe(fresh)
        return self.fitter.fit(replay, self.loss)

    def step(
        self, state: Tensor, action: Tensor, generator: Generator, member: int | None = None
    ) -> Step:
        return self.fitter.ensemble.step(state, action, generator, member)

    def mean(self, state: Tensor, action: Tensor, member: int | None = None) -> Step:
        mean, _, logit = self.ensemble.predict(state, action)
        chosen = slice(None) if member is None else slice(member, member + 1)
        outcome = self.ensemble.outcome(state, mean[chosen].mean(0))
        logit = outcome[:, -1].new_zeros(len(state)) if logit is None else logit[chosen].mean(0)
        return Step(outcome[:, :-1], outcome[:, -1], logit > 0)

    def member_means(self, state: Tensor, action: Tensor) -> Tensor:
        return self.ensemble.outcome(state, self.ensemble.predict(state, action).mean)
