"""Prints each run's final return beside that of its last policy, without `agent.averaging`.

python -m experiments.last_policy runs/record/*/dyna/*

The average takes no part in training, so this is the run with `--agent.averaging 1`.
"""

import sys
from contextlib import closing
from pathlib import Path
from statistics import fmean

from mbrl.agents.trained import greedy
from mbrl.runs.evaluation import episodes
from mbrl.store.saved import SavedRun

for folder in map(Path, sys.argv[1:]):
    saved = SavedRun(folder)
    [head], policy = saved.checkpoint["heads"], saved.policy()
    agent = head["learner"]["parts"][0]["agent"]["parts"][0]
    policy.load_state_dict({name: agent[f"policy.{name}"] for name in policy.state_dict()})
    with closing(saved.task()) as task:
        last = fmean(e.total for e in episodes(greedy(policy, saved.config), task, saved.config))
    print(f"{folder}: averaged {saved.run.final_return:,.0f}, last {last:,.0f}")
