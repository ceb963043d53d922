"""A callback: log a measurement of your own, and stop once the task is solved.

python examples/my_callback.py
"""

from typing import Any

import mbrl


def watch(training: Any, row: dict[str, float]) -> bool:
    states = training.real_buffer.data.observation
    row["mine/mean_value"] = training.agent.value(states).mean().item()
    return row.get("eval/return", 0) >= 1000


if __name__ == "__main__":
    run = mbrl.train("InvertedPendulum-v5", steps=10_000, callbacks=[watch], label="watched")
    print(run.status, "after", run.metrics[-1]["real_steps"], "real steps")
