"""What an experiment's rows come to. A row that the app failed is never dropped: it counts as the worst score."""

from __future__ import annotations

import math
from collections.abc import Container
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evalkit.core.frames import Table
from evalkit.evaluators.blame import app_failed, task_failed, worst_score
from evalkit.experiments.repeats import clusters_of
from evalkit.stats import Estimate, mean
from evalkit.stats.inputs import Array

if TYPE_CHECKING:
    from evalkit.experiments.experiment import Experiment


@dataclass(frozen=True)
class Metric:
    """One score of one experiment, row by row. A null that is neither `failed` nor `unjudged` does not apply.

    Attributes:
        scores: NaN where there is none.
        failed: The task raised or timed out, or it returned `None` and the evaluator could not score that.
        unjudged: There is no score through no fault of the app: a judge or a simulator failed, or the row never ran.
    """

    scores: Array
    failed: Array
    unjudged: Array
    higher_is_better: bool

    def worst(self, *others: Metric) -> float:
        """What a failure counts as, alike in all these experiments."""
        return worst_score(np.concatenate([metric.scores for metric in (self, *others)]), self.higher_is_better)

    def counted(self, worst: float) -> Array:
        return np.where(self.failed, worst, self.scores)

    def __getitem__(self, rows: Array) -> Metric:
        return Metric(self.scores[rows], self.failed[rows], self.unjudged[rows], self.higher_is_better)


def metric_names(experiment: Experiment) -> dict[str, str]:
    """Each metric and its evaluator. One that gives labels and no numbers has no mean."""
    frame = experiment.layout.frame
    return {
        name: evaluator
        for name, evaluator in experiment.layout.metrics.items()
        if frame[f"{name}_score"].notna().any() or frame[f"{name}_label"].isna().all()
    }


def metric_of(experiment: Experiment, name: str, evaluator: str) -> Metric:
    """An evaluator's part has no columns if no row ever gave it, as when the task failed throughout."""
    frame = experiment.layout.frame
    scores = frame[f"{name}_score"].to_numpy() if f"{name}_score" in frame else np.full(len(frame), math.nan)
    scores = np.where(np.isfinite(scores), scores, math.nan)
    owner = name if f"{name}_error" in frame else evaluator
    lacking = np.isnan(scores) & frame[f"{owner}_error"].notna().to_numpy()
    failed = app_failed(Table(frame), f"{owner}_score", scores)
    return Metric(scores, failed, lacking & ~failed, experiment.record.evaluators[evaluator]["higher_is_better"])


def metrics_of(experiment: Experiment) -> dict[str, Metric]:
    return {name: metric_of(experiment, name, evaluator) for name, evaluator in metric_names(experiment).items()}


def failed_rows(experiment: Experiment, evaluators: Container[str]) -> Array:
    """The task raised or timed out, or it returned `None` and one of these evaluators could not score that."""
    failed = task_failed(Table(experiment.layout.frame))
    for name, evaluator in experiment.layout.metrics.items():
        if evaluator in evaluators:
            failed |= metric_of(experiment, name, evaluator).failed
    return failed


def average(values: Array, clusters: Array) -> Estimate:
    """`mean`, with no warning for an empty column: every view states the missing rows."""
    return Estimate(math.nan, missing=len(values)) if np.isnan(values).all() else mean(values, clusters=clusters)


def examples_of(experiment: Experiment) -> Array:
    """Each row's example, by number. Rows of the data that repeat an example have its number."""
    return np.repeat(clusters_of(experiment.record), experiment.repetitions)


def means(experiment: Experiment) -> dict[str, Estimate]:
    examples = examples_of(experiment)
    return {name: average(one.counted(one.worst()), examples) for name, one in metrics_of(experiment).items()}


def summary(experiment: Experiment) -> pd.DataFrame:
    rows = [
        (
            *(name, (estimate := experiment.metrics[name]).value, estimate.low, estimate.high),
            *(int(flags.sum()) for flags in (~np.isnan(one.scores), one.failed, one.unjudged)),
            one.higher_is_better,
        )
        for name, one in metrics_of(experiment).items()
    ]
    columns = ["metric", "value", "low", "high", "scored", "failed", "unjudged", "higher_is_better"]
    return pd.DataFrame(rows, columns=columns)


def costs(experiment: Experiment) -> dict[str, float | None]:
    frame, record = experiment.layout.frame, experiment.record
    completed, known = frame["error"].isna(), frame["cost_usd"].notna().any()
    totals = {"task": _total(frame["cost_usd"], completed | frame["tokens"].notna()) if known else None}
    for name in record.settings["details"]:
        if name.endswith("_cost_usd"):
            totals[name.removesuffix("_cost_usd")] = _total(frame[name], completed)
    judges = [name for name in record.evaluators if f"{name}_model" in frame and record.evaluators[name]["asks"]]
    spent: list[Any] = [_total(frame[f"{name}_cost_usd"], frame[f"{name}_model"].notna()) for name in judges]
    return totals | {"evaluators": None if None in spent else float(sum(spent))}


def _total(amounts: pd.Series[Any], expected: pd.Series[Any]) -> float | None:
    """The sum, unless a row that should have an amount has none."""
    return None if amounts[expected].isna().any() else float(amounts.sum())
