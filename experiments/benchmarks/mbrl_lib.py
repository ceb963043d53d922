"""Prints mbrl-lib's cyber transitions per second. Here `mbrl` is that library, not ours.

It is spared the policy, which our side of the benchmark includes. Given a horizon and the numbers
of candidates, elites, iterations and particles, it prints its CEM's plans per second instead.
"""

import sys
import time

import gymnasium as gym
import numpy as np
import torch

from mbrl import models, planning

torch.set_num_threads(1)
STATES, ACTIONS, ROLLOUTS, HORIZON = 17, 6, 1000, 50

ensemble = models.GaussianMLP(
    STATES + ACTIONS,
    STATES + 1,
    "cpu",
    ensemble_size=7,
    propagation_method="random_model",
    activation_fn_cfg={"_target_": "torch.nn.SiLU"},
)
model = models.OneDTransitionRewardModel(ensemble, normalize=True, num_elites=5)
model.set_elite(list(range(5)))
task = gym.Env()
task.observation_space, task.action_space = (gym.spaces.Box(-1, 1, (n,)) for n in (STATES, ACTIONS))
env = models.ModelEnv(task, model, lambda action, state: torch.zeros(len(state), 1, dtype=bool))
state = env.reset(np.zeros((ROLLOUTS, STATES), np.float32))
actions = np.zeros((ROLLOUTS, ACTIONS), np.float32)
env.step(actions, state, sample=True)

start = time.process_time()
if sys.argv[1:]:
    horizon, candidates, elites, iterations, particles = map(int, sys.argv[1:])
    bound = np.ones((horizon, ACTIONS))
    search = planning.CEMOptimizer(
        iterations, elites / candidates, candidates, (-bound).tolist(), bound.tolist(), 0.1, "cpu"
    )
    search.optimize(
        lambda plans: env.evaluate_action_sequences(plans, np.zeros(STATES), particles),
        torch.zeros(horizon, ACTIONS),
    )
    print(1 / (time.process_time() - start))
else:
    for _ in range(HORIZON):
        *_, state = env.step(actions, state, sample=True)
    print(ROLLOUTS * HORIZON / (time.process_time() - start))
