"""One experiment against the baseline, metric by metric."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalkit.core.errors import InputError
from evalkit.experiments.experiment import Experiment
from evalkit.experiments.metrics import failed_rows, metric_names, metric_of
from evalkit.experiments.pairing import Pairs
from evalkit.stats import Difference, paired_difference
from evalkit.stats.inputs import Array


@dataclass(frozen=True)
class Contrast:
    """One metric's paired rows, with NaN on both sides where either lacks a value.

    Attributes:
        kind: "score", "failures", or "measure" for latency and cost, about which nothing is claimed.
        sign: 1 if higher is better, else -1.
        unjudged: Pairs lost to a judge or a simulator, or not run.
        at_risk: What the experiment would lose in all if each of its own unjudged rows had the worst score.
    """

    experiment: str
    metric: str
    kind: str
    pairs: Pairs
    baseline: Array
    values: Array
    sign: int = -1
    unjudged: int = 0
    at_risk: float = 0.0

    @cached_property
    def difference(self) -> Difference:
        if np.isnan(self.values).all():
            return Difference(math.nan, missing=len(self.values))
        found = paired_difference(self.values, self.baseline, clusters=self.pairs.clusters)
        # Two runs meet different loads and caches, which shift all their rows at once, so a test would mislead.
        return (
            Difference(found.value, found.low, found.high, found.n, found.missing) if self.kind == "measure" else found
        )

    @cached_property
    def by_example(self) -> tuple[Array, Array, Array]:
        """Each example's mean in the baseline and in the experiment, and its gain, which is below 0 if it regressed."""
        before, after = (mean_of(side.reshape(-1, self.pairs.repetitions)) for side in (self.baseline, self.values))
        return before, after, np.where(np.isclose(before, after, rtol=1e-9, atol=0), 0, self.sign * (after - before))

    @property
    def worst_rows(self) -> Array:
        """For each example, the pair in which the experiment did worst."""
        gains = np.nan_to_num(self.sign * (self.values - self.baseline), nan=math.inf)
        starts = np.arange(0, len(gains), self.pairs.repetitions)
        return np.asarray(starts + gains.reshape(-1, self.pairs.repetitions).argmin(axis=1))

    def verdict(self, p_value: float) -> str | None:
        if self.kind == "measure":
            return None
        gain = self.sign * self.difference.value * self.difference.n
        if p_value < 0.05 and gain < 0:
            return "worse"
        return "better" if p_value < 0.05 and gain > self.at_risk else "unclear"


def contrasts(baseline: Experiment, other: Experiment, label: str, pairs: Pairs) -> Iterator[Contrast]:
    """Every score that both have, then the share of failed rows, latency and cost."""
    names = metric_names(baseline) | metric_names(other)
    shared = baseline.record.evaluators.keys() & other.record.evaluators.keys()
    for name, evaluator in names.items():
        if evaluator not in shared:
            continue
        ours, theirs = metric_of(baseline, name, evaluator), metric_of(other, name, evaluator)
        if ours.higher_is_better != theirs.higher_is_better:
            raise InputError(f"Higher is better for {name!r} in only one experiment. Use score_experiment on one.")
        worst, ours, theirs = ours.worst(theirs), ours[pairs.ours], theirs[pairs.theirs]
        before, after = ours.counted(worst), theirs.counted(worst)
        at_risk = float(np.nansum(np.abs(before - worst)[theirs.unjudged]))
        sign, unjudged = 1 if ours.higher_is_better else -1, int((ours.unjudged | theirs.unjudged).sum())
        yield Contrast(label, name, "score", pairs, *_both(before, after), sign, unjudged, at_risk)

    frames = baseline.layout.frame.iloc[pairs.ours], other.layout.frame.iloc[pairs.theirs]
    failed = np.array([failed_rows(baseline, shared)[pairs.ours], failed_rows(other, shared)[pairs.theirs]])
    completed = np.array([frame["error"].isna() for frame in frames]) & ~failed
    before, after = _both(*np.where(completed | failed, failed, math.nan))
    own = {name: f"task_{name}" if name in names else name for name in ("failed", "seconds", "cost_usd")}
    yield Contrast(label, own["failed"], "failures", pairs, before, after, unjudged=int(np.isnan(after).sum()))
    for name in ("seconds", "cost_usd"):
        # Only rows that both completed: failing early is neither fast nor cheap.
        sides = (np.where(completed[0] & completed[1], frame[name].to_numpy(), math.nan) for frame in frames)
        yield Contrast(label, own[name], "measure", pairs, *_both(*sides))


def mean_of(values: Array) -> Array:
    """The mean along the last axis, leaving NaN out, and with no warning where nothing is left."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis=-1) / (~np.isnan(values)).sum(axis=-1))


def _both(before: Array, after: Array) -> tuple[Array, Array]:
    lacking = np.isnan(before) | np.isnan(after)
    return np.where(lacking, math.nan, before), np.where(lacking, math.nan, after)
