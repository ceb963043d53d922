"""Stable-Baselines3's DQN chooses each round's plan. Needs the `bench` extra.

python examples/dqn_trainer.py
"""

from typing import Any

from stable_baselines3 import DQN

from mbrl.control import TrainingProcessEnv


def main(settings: dict[str, Any], rounds: int) -> list[float]:
    """Trains the trainer for some rounds, then lets it run one training: its mean rewards."""
    env = TrainingProcessEnv("Pendulum-v1", "dyna-ddpg", settings, observe_more=True)
    trainer = DQN("MlpPolicy", env, buffer_size=1000, learning_starts=8, train_freq=1, seed=0)
    trainer.learn(rounds)

    (observation, _), finished, mean_rewards = env.reset(seed=1), False, []
    while not finished:
        action, _ = trainer.predict(observation, deterministic=True)
        observation, _, finished, _, info = env.step(action)
        mean_rewards.append(info["real/mean_reward"])
    return mean_rewards


if __name__ == "__main__":
    print("Mean real reward by round:", *(f"{r:.1f}" for r in main({"steps": 3000}, rounds=30)))
