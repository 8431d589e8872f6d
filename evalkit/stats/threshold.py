"""Turning scores into labels, with the result measured on rows that did not choose the threshold."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from evalkit.core.errors import InputError, choices
from evalkit.display import clip, html_card
from evalkit.stats.agreement_result import Agreement
from evalkit.stats.inputs import NOT_A_SCORE, Array, aligned, cluster_codes, is_confidence, numbers, warn
from evalkit.stats.judging import agreement
from evalkit.stats.labels import Classes

_FOLDS = 5
_METRICS = ("balanced_accuracy", "f1", "accuracy")


@dataclass(frozen=True, repr=False)
class Threshold:
    """A cut through scores.

    Attributes:
        value: The threshold, chosen on all rows.
        above: Whether the positive class lies at or above it, as opposed to at or below.
        positive: That class.
        held_out: The `Agreement` of thresholds chosen in the same way with rows that they never saw.
    """

    value: float
    above: bool
    positive: Any
    held_out: Agreement

    def _rule(self) -> str:
        return f"{clip(self.positive, 40)} where score {'>=' if self.above else '<='} {self.value:.6g}"

    def __repr__(self) -> str:
        return f"Threshold: {self._rule()}. On held-out rows:\n\n{self.held_out!r}"

    def _repr_html_(self) -> str:
        return html_card(title=f"Threshold: {self._rule()}", note="On held-out rows:") + self.held_out._repr_html_()


def choose_threshold(
    truth: Any,
    scores: Any,
    *,
    positive: Any,
    metric: Literal["balanced_accuracy", "f1", "accuracy"] = "balanced_accuracy",
    clusters: Any = None,
    seed: int = 0,
) -> Threshold:
    """Choose the threshold that maximises a metric, and measure it by five-fold cross-validation.

    Args:
        truth: The true labels, null where unlabelled.
        scores: The judge's scores, null where it failed. Which end means `positive` is learned with the threshold.
        positive: The class to find. All others are the negative class.
        metric: What to maximise.
        clusters: A key for each row. Rows that share one are held out together.
        seed: Decides the folds.

    Examples:
        >>> choose_threshold([0] * 10 + [1] * 10, [0.25] * 10 + [0.75] * 10, positive=1).value
        0.5
    """
    if metric not in _METRICS:
        raise InputError(f"Cannot choose a threshold by {metric!r}. {choices(metric, _METRICS)}")
    truth, scores, clusters = aligned(truth=truth, scores=scores, clusters=clusters)
    classes = Classes({"truth": truth})
    if is_confidence(scores) and not classes.boolean:  # against whether the judge was right, it is a fair score
        warn(NOT_A_SCORE)
    code, codes, scores = classes.find(positive), classes.codes[0], numbers(scores, "scores")
    actual, usable = codes == code, (codes >= 0) & ~np.isnan(scores)
    units = np.arange(len(codes)) if clusters is None else np.asarray(cluster_codes(clusters))
    # Dealing out the shuffled clusters in order of their share of positives gives every fold some of each class.
    sizes = np.bincount(units, usable)
    shares = np.where(sizes > 0, np.bincount(units, actual & usable) / sizes.clip(1), -1)
    folds = (np.lexsort((np.random.default_rng(seed).random(len(sizes)), shares)).argsort() % _FOLDS)[units]
    predicted = np.zeros(len(codes), dtype=bool)
    for fold in range(_FOLDS):
        train = usable & (folds != fold)
        cut, above = _best(actual[train], scores[train], metric)
        predicted[folds == fold] = (scores >= cut if above else scores <= cut)[folds == fold]
    name = classes.labels[code]
    names = np.array([classes.labels[1 - code] if len(classes.labels) == 2 else f"not {name}", name, None], object)
    held_out = agreement(
        names[np.where(codes < 0, 2, actual)],
        names[np.where(np.isnan(scores), 2, predicted)],
        positive=name,
        labels=list(names[:2]),
        clusters=clusters,
    )
    return Threshold(*_best(actual[usable], scores[usable], metric), name, held_out)


def _best(actual: Array, scores: Array, metric: str) -> tuple[float, bool]:
    """The best cut, midway between two scores, and whether the positives lie above it."""
    positives, negatives = actual.sum(), (~actual).sum()
    if not positives or not negatives:
        raise InputError(
            "Too few labelled and scored rows to hold some out: each class needs two or more, in different clusters."
        )
    levels, level = np.unique(scores, return_inverse=True)
    # The rows on the positive side of each level: first at or above it, going up, then at or below it, going down.
    counts = (np.bincount(level, side) for side in (actual, ~actual))
    found, false = (np.array([count[::-1].cumsum()[::-1], count.cumsum()[::-1]]) for count in counts)
    quality = {
        "balanced_accuracy": found * negatives - false * positives,
        "f1": found / (found + false + positives),
        "accuracy": found - false,
    }[metric]
    below, best = divmod(int(quality.argmax()), len(levels))
    levels = levels[::-1] if below else levels
    return float(levels[best] + levels[max(best - 1, 0)]) / 2, not below
