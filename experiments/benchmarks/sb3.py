"""Stable-Baselines3 and sb3-contrib, trained and evaluated the way our own runs are.

python experiments/benchmarks/sb3.py Hopper-v5 ppo --steps 100000 --seeds 100 101 102 > curves.csv
"""

import argparse
import csv
import sys
import time
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import mujoco
import torch
from sb3_contrib import TRPO
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize, sync_envs_normalization

ROUND = 2000  # real steps per update, as in our `ppo` and `trpo`


def make_env(task: str, method: str, training: bool = True) -> Any:
    env = DummyVecEnv([lambda: gym.make(task)])
    if method == "sac":
        return env
    return VecNormalize(env, training=training, norm_reward=training)


def make_model(task: str, method: str, seed: int) -> Any:
    """The peer at its defaults, but for the round and TRPO's ten conjugate-gradient steps."""
    mujoco.set_mju_user_warning(lambda message: None)
    common = {"policy": "MlpPolicy", "env": make_env(task, method), "seed": seed, "device": "cpu"}
    if method == "ppo":
        return PPO(n_steps=ROUND, **common)
    if method == "trpo":
        return TRPO(n_steps=ROUND, cg_max_steps=10, **common)
    return SAC(**common)


def curve(
    task: str, method: str, seed: int, steps: int, every: int, episodes: int = 10
) -> Iterator[tuple[int, float, float]]:
    """Real steps, deterministic return, and CPU seconds of training alone."""
    model, env = make_model(task, method, seed), make_env(task, method, training=False)
    cpu_seconds = 0.0
    while model.num_timesteps < steps:
        start = time.process_time()
        model.learn(every, reset_num_timesteps=False)
        cpu_seconds += time.process_time() - start
        if method != "sac":
            sync_envs_normalization(model.get_env(), env)
        env.seed(seed + 1000)
        mean_return, _ = evaluate_policy(model, env, episodes, warn=False)
        yield model.num_timesteps, float(mean_return), cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("method", choices=["ppo", "trpo", "sac"])
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--every", type=int, default=10_000)
    parser.add_argument("--seeds", type=int, nargs="+", required=True)
    args = parser.parse_args()
    torch.set_num_threads(1)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["task", "method", "seed", "real_steps", "return", "cpu_seconds"])
    for seed in args.seeds:
        for steps, value, seconds in curve(args.task, args.method, seed, args.steps, args.every):
            name = f"sb3-{args.method}"
            writer.writerow([args.task, name, seed, steps, round(value, 2), round(seconds, 1)])
            sys.stdout.flush()


if __name__ == "__main__":
    main()
