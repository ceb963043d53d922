"""The built-in ensemble with another loss: it also predicts from its own predictions.

mbrl train HalfCheetah-v5 --model.kind examples.my_loss:MultiStep --model.args.steps 3
"""

from torch import Tensor

from mbrl.data import Buffer
from mbrl.dynamics import EnsembleModel


class MultiStep(EnsembleModel):
    def loss(self, replay: Buffer, slots: Tensor) -> Tensor:
        loss, data, ensemble = super().loss(replay, slots), replay.data, self.ensemble
        state = ensemble.expected_next_state(data.observation[slots], data.task_action[slots])
        usable = slots >= 0
        for _ in range(self.settings.args.get("steps", 2) - 1):
            slots, goes_on = self.next_slots(replay, slots)
            usable = usable & goes_on
            state = ensemble.expected_next_state(state, data.task_action[slots])
            error = (state - data.next_observation[slots]) / ensemble.output_scaler.std[:-1]
            loss = loss + 0.1 * (error.square().mean(-1) * usable).mean()
        return loss
