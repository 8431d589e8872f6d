"""Agreement among any number of labellers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from evalkit.core.errors import InputError
from evalkit.stats.estimate import Estimate
from evalkit.stats.inputs import Array, aligned, warn
from evalkit.stats.intervals import quantile
from evalkit.stats.labels import Classes


def krippendorff_alpha(
    *columns: Any,
    level: Literal["nominal", "ordinal"] = "nominal",
    labels: Sequence[Any] | None = None,
    confidence: float = 0.95,
) -> Estimate:
    """Krippendorff's alpha: 1 for perfect agreement and 0 for chance, with a Bayesian bootstrap interval over rows.

    Args:
        columns: Each labeller's labels for the same rows, null where they gave none. A row with fewer than two labels
            is counted in `missing`.
        level: With "ordinal", labels that lie further apart disagree more.
        labels: All the classes in order. Needed for ordinal labels that are not numbers.
        confidence: The interval's coverage.

    Examples:
        >>> round(krippendorff_alpha(["a", "a", "b", "b"], ["a", "b", "b", "b"]), 3)
        0.533
    """
    quantile(confidence)
    if len(columns) < 2 or level not in ("nominal", "ordinal"):
        raise InputError('Pass a column for each of two or more labellers, and level="nominal" or "ordinal".')
    named = {f"labeller {number}": column for number, column in enumerate(columns, 1)}
    classes = Classes(dict(zip(named, aligned(**named), strict=True)), labels)
    classes.check_booleans()
    if len(columns) == 2 and labels is None:
        classes.check_overlap()
    if level == "ordinal" and labels is None and not classes.numeric:
        raise InputError('Ordinal labels that are not numbers need their order, such as labels=["low", "mid", "high"].')
    codes = np.sort(np.column_stack(classes.codes))
    usable = codes[:, -2] >= 0
    n, missing = int(usable.sum()), int((~usable).sum())
    used = np.unique(codes[usable][codes[usable] >= 0])
    if len(used) < 2:
        warn("Alpha is undefined: it needs rows with two or more labels, and labels that are not all the same.")
        return Estimate(math.nan, n=n, missing=missing)
    # Rows with the same labels are interchangeable, so each such pattern is drawn once, by its count.
    rows = np.ascontiguousarray(codes[usable])
    _, first, counts = np.unique(rows.view(f"V{rows.strides[0]}").ravel(), return_index=True, return_counts=True)
    patterns = np.column_stack([(rows[first] == code).sum(1) for code in used])
    value = float(_alpha(patterns, counts[None], level)[0])
    # A trace of agreement and of disagreement in every class gives a perfect score an interval.
    one = np.eye(len(used))
    patterns = np.vstack([patterns, 2 * one, one + np.roll(one, 1, axis=1)])
    shape = np.concatenate([counts, np.full(2 * len(used), 1 / len(used))])
    draws = np.random.default_rng(0).standard_gamma(shape, (max(200, min(4_000, 4_000_000 // len(shape))), len(shape)))
    low, high = np.quantile(_alpha(patterns, draws, level), [(1 - confidence) / 2, (1 + confidence) / 2])
    return Estimate(value, min(low, value), max(high, value), n, missing)


def _alpha(patterns: Array, weights: Array, level: str) -> Array:
    """Alpha for each row of `weights`, which says how often each pattern (a count of labels by class) occurs."""
    given, totals = patterns.sum(1), weights @ patterns
    count = totals.sum(1)
    if level == "nominal":
        within = given**2 - (patterns**2).sum(1)
        between = count**2 - (totals**2).sum(1)
    else:
        ranks = totals.cumsum(1) - totals / 2  # the ordinal distance is the squared difference of mid-ranks
        within = given * (ranks**2 @ patterns.T) - (ranks @ patterns.T) ** 2
        between = count * (totals * ranks**2).sum(1) - (totals * ranks).sum(1) ** 2
    return np.asarray(1 - (count - 1) * (weights * within / (given - 1)).sum(1) / between)
