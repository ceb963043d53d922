"""A model with a state of its own: a recurrent network works out Pendulum's hidden velocity.

mbrl train examples.my_world_model:pendulum --model.kind examples.my_world_model:Recurrent
"""

import gymnasium as gym
import torch
from torch import nn

from mbrl.dynamics import Dynamics, Step

SEEN, MEMORY = 2, 8
CHANGE, REWARD = 0.2, 5.0  # the sizes of a step and a reward, so that the networks work near 1


def pendulum():
    space = gym.spaces.Box(-1, 1, (SEEN,))
    return gym.wrappers.TransformObservation(gym.make("Pendulum-v1"), lambda x: x[:SEEN], space)


class Recurrent(Dynamics):
    state_size, burn_in = SEEN + MEMORY, 8

    def __init__(self, spaces, config, generator):
        super().__init__(spaces, config, generator)
        self.cell = nn.GRUCell(SEEN * 2 + 1, MEMORY)
        layers = [nn.Linear(self.state_size + 1, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU()]
        self.head = nn.Sequential(*layers, nn.Linear(64, SEEN + 1))
        self.optimizer = torch.optim.Adam(self.parameters(), 5e-3)

    def observe(self, state, action, observation):
        if state is None:
            return nn.functional.pad(observation, (0, MEMORY))
        inputs = torch.cat([observation, (observation - self.decode(state)) / CHANGE, action], -1)
        return torch.cat([observation, self.cell(inputs, state[:, SEEN:])], -1)

    def decode(self, state):
        return state[:, :SEEN]

    def step(self, state, action, generator, member=None):
        outputs = self.head(torch.cat([state, action], -1))
        observation = nn.functional.normalize(self.decode(state) + CHANGE * outputs[:, :SEEN])
        never = torch.zeros(len(state), dtype=torch.bool, device=state.device)
        return Step(self.observe(state, action, observation), REWARD * outputs[:, SEEN], never)

    def fit(self, fresh, replay):
        for _ in range(self.settings.updates):
            rows = replay.sequences(64, 1 + self.burn_in, self.generator)
            states = [self.observe(None, None, rows.observation[0])]
            for action, observation in zip(rows.task_action, rows.observation[1:], strict=False):
                states.append(self.observe(states[-1], action, observation))
            # A sequence's first row has no past to tell its velocity by.
            state, action = torch.cat(states[1:]), rows.task_action[1:].flatten(0, 1)
            following, reward, _ = self.step(state, action, None)
            error = (self.decode(following) - rows.next_observation[1:].flatten(0, 1)) / CHANGE
            miss = (reward - rows.reward[1:].flatten()) / REWARD
            loss = error.square().mean() + miss.square().mean()
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
        return {"loss": loss.item()}
