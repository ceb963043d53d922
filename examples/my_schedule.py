"""A schedule of your own: train in the model only while it predicts well.

mbrl train InvertedPendulum-v5 --schedule.kind examples.my_schedule:WhileAccurate
"""

from mbrl.control import Outcome, Plan, Schedule


class WhileAccurate(Schedule):
    error = 1.0

    def plan(self, progress: float) -> list[Plan]:
        is_accurate = self.error < self.config.schedule.args.get("max_error", 0.1)
        return [Plan(real_share=0.01 if is_accurate else 1)]

    def observe(self, outcome: Outcome) -> dict[str, float]:
        self.error = outcome.metrics.get("model/fresh_error", self.error)
        return {"error": self.error}
