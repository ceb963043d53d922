"""Runs the named benchmarks, or all. Use an idle machine."""

import sys
import warnings

import torch

from experiments.benchmarks import limits, loading, peers, rounds, scaling
from mbrl.errors import unknown
from mbrl.nets.precision import choose_precision, precision
from mbrl.process_state import cpu_name, process_settings

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        *(scaling.memory, scaling.growth, scaling.threads, limits.arithmetic, limits.collecting),
        *(rounds.rounds, limits.adam, loading.loading, peers.planning),
        *(peers.sac, peers.model_free, peers.cyber, peers.threshold),
    )
}

names = sys.argv[1:] or list(BENCHMARKS)
for name in set(names) - set(BENCHMARKS):
    sys.exit(str(unknown("benchmark", name, BENCHMARKS)))
warnings.filterwarnings("ignore", "You have specified a mini-batch size")
fastest = choose_precision("auto", torch.device("cpu"))
print(f"{cpu_name()}, {fastest}")
with process_settings(1), precision(fastest):
    for name in names:
        for line in BENCHMARKS[name]():
            print(line, flush=True)
