"""A search with Optuna, which prunes the trials that learn slowly.

python examples/optuna_search.py
"""

from typing import Any

import optuna

import mbrl

FIXED = {"steps": 4000, "eval.every": 1000}


def objective(trial: optuna.Trial, fixed: dict[str, Any]) -> float:
    def prune(training: Any, row: dict[str, float]) -> None:
        if "eval/return" in row and row["real_steps"]:
            trial.report(row["eval/return"], int(row["real_steps"]))
            if trial.should_prune():
                raise optuna.TrialPruned  # the run is saved as stopped, and Optuna is told

    settings = fixed | {
        "discount": trial.suggest_float("discount", 0.9, 0.995),
        "vg.updates": trial.suggest_int("vg.updates", 1, 8),
    }
    out = f"runs/search/{trial.number}"
    return mbrl.train("Pendulum-v1", out=out, settings=settings, callbacks=[prune]).final_return


def main(trials: int = 10, fixed: dict[str, Any] = FIXED) -> optuna.Study:
    sampler, pruner = optuna.samplers.TPESampler(seed=0), optuna.pruners.MedianPruner(1)
    study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
    study.optimize(lambda trial: objective(trial, fixed), trials)
    curves = mbrl.analysis.load_curves("runs/search", settings=["discount", "vg.updates"])
    print(curves.groupby("method").tail(1)[["discount", "vg.updates", "return", "status"]])
    return study


if __name__ == "__main__":
    main()
