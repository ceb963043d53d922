"""Runs the named benchmarks, or all. Use an idle machine."""

import sys
import warnings

from experiments.benchmarks import limits, peers, scaling
from mbrl.errors import unknown
from mbrl.runs.process import torch_settings
from mbrl.runs.provenance import cpu_name

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        *(scaling.memory, scaling.growth, scaling.threads, limits.arithmetic, limits.collecting),
        *(peers.sac, peers.model_free, peers.cyber, peers.threshold),
    )
}

names = sys.argv[1:] or list(BENCHMARKS)
for name in set(names) - set(BENCHMARKS):
    sys.exit(str(unknown("benchmark", name, BENCHMARKS)))
warnings.filterwarnings("ignore", "You have specified a mini-batch size")
print(cpu_name())
with torch_settings(1):
    for name in names:
        for line in BENCHMARKS[name]():
            print(line, flush=True)
