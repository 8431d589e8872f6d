"""Whether two systems, scored on the same rows, differ."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from evalkit.core.errors import InputError
from evalkit.stats.estimate import Difference
from evalkit.stats.inputs import Array, aligned, cluster_codes, numbers, warn
from evalkit.stats.intervals import Sample, is_binary, quantile, wilson
from evalkit.stats.sign_flip import sign_flip


def paired_difference(a: Any, b: Any, *, clusters: Any = None, confidence: float = 0.95) -> Difference:
    """The mean of `a - b` over the rows that both scored, with an interval and a p-value.

    The p-value is that of the sign-flip test, which keeps its false-positive rate at any sample size; for 0/1 scores
    it is McNemar's exact test. The interval excludes 0 exactly when `p_value < 1 - confidence`.

    Args:
        a: One system's scores, numbers or booleans. To compare two judges, pass whether each was right.
        b: The other's, on the same rows. A row where either is null is counted in `missing`.
        clusters: A key for each row. Rows that share one (repetitions, chunks of one question) move together.
        confidence: The interval's coverage.

    Examples:
        >>> paired_difference([1] * 8 + [0] * 12, [0] * 20).p_value
        0.0078125
    """
    a, b, clusters = aligned(a=a, b=b, clusters=clusters)
    a, b = numbers(a, "a"), numbers(b, "b")
    known = ~np.isnan(a - b)
    missing = int((~known).sum())
    sample = Sample(np.ones(len(a)), cluster_codes(clusters), confidence)[known]
    if not known.any():
        warn(f"The difference is undefined: none of the {missing:,} rows has both scores.")
        return Difference(math.nan, missing=missing)
    scores, gaps = np.concatenate([a[known], b[known]]), (a - b)[known]
    noise = 1e-12 * np.abs(scores).max()  # 0.1 + 0.2 is no better than 0.3
    gaps[np.abs(gaps) <= noise] = 0
    totals = sample.totals(gaps)
    value, p_value = float(gaps.mean()), sign_flip(totals[np.abs(totals) > noise])
    if is_binary(scores):
        low, high = _binary_interval(gaps, sample)
    else:
        margin = sample.margin((gaps - value) / len(gaps))
        if margin <= noise:
            margin = (np.ptp(scores) or abs(scores[0])) * wilson(0, sample.units, confidence)[1]
        low, high = value - margin, value + margin
    # The interval is approximate and the test is exact, so where they disagree about zero the test decides.
    if p_value >= 1 - confidence:
        low, high = min(low, 0), max(high, 0)
    elif low <= 0 <= high:
        bound = value * (1 + quantile(confidence) / NormalDist().inv_cdf(max(p_value, 1e-300) / 2))
        low, high = (bound, high) if value > 0 else (low, bound)
    return Difference(value, low, high, len(gaps), missing, p_value)


def _binary_interval(gaps: Array, sample: Sample) -> tuple[float, float]:
    """Combine the Wilson intervals of the shares won and lost (Zou and Donner, 2008)."""
    wins, losses = (gaps > 0).astype(float), (gaps < 0).astype(float)
    won, lost = sample.mean(wins), sample.mean(losses)
    x, y = sample.totals(wins - won.value), sample.totals(losses - lost.value)
    correlation = (x * y).sum() / (math.sqrt((x**2).sum() * (y**2).sum()) or 1)

    def reach(one: float, other: float) -> float:
        return math.sqrt(max(one**2 + other**2 - 2 * correlation * one * other, 0))

    value = won - lost
    return max(value - reach(won - won.low, lost.high - lost), -1), min(
        value + reach(won.high - won, lost - lost.low), 1
    )


def rows_needed(
    difference: float,
    a: Any = None,
    b: Any = None,
    *,
    clusters: Any = None,
    power: float = 0.8,
    confidence: float = 0.95,
) -> int:
    """How many rows `paired_difference` needs to detect a true difference of this size.

    Args:
        difference: The smallest difference in the mean that matters, such as 0.05 for five points of a pass rate.
        a: One system's scores in a pilot, which shows how noisy the difference is. Without a pilot, scores are taken
            to be 0 or 1 and to differ on half the rows, as those of unrelated systems do at worst.
        b: The other's.
        clusters: The pilot's clusters. The answer is then in rows, for clusters like these.
        power: The chance of detecting the difference.
        confidence: One minus the false-positive rate.

    Examples:
        >>> rows_needed(0.05)
        1590
    """
    size = abs(difference)
    if not size > 0 or not 0.5 <= power < 1 or (a is None) != (b is None) or (a is None and size > 1):
        raise InputError(
            "rows_needed takes a difference other than 0, a power from 0.5 to below 1, and both a and b or neither. "
            "Without them the difference is one of pass rates: 0.05 for five points."
        )
    variance, rows_each, step = max(0.5, size), 1.0, 1.0
    if a is not None:
        a, b, clusters = aligned(a=a, b=b, clusters=clusters)
        a, b = numbers(a, "a"), numbers(b, "b")
        known = ~np.isnan(a - b)
        gaps, sample = (a - b)[known], Sample(np.ones(len(a)), cluster_codes(clusters))[known]
        totals = sample.totals(gaps - gaps.sum() / max(len(gaps), 1))
        if len(totals) < 2 or not totals.any():
            raise InputError("The pilot shows no spread in a - b. Score more rows, or leave out a and b.")
        rows_each, step = len(gaps) / len(totals), float(is_binary(np.concatenate([a[known], b[known]])))
        # 0/1 scores that differ by some amount must disagree on at least that share of rows.
        variance = max(totals.var(ddof=1) * len(totals) / len(gaps) + rows_each * size**2, step * size)
    reach = quantile(confidence) + NormalDist().inv_cdf(power)
    fewest = math.ceil(1 - math.log2(1 - confidence)) * rows_each  # below which no signs are unlikely enough
    return math.ceil(max(reach**2 * variance / size**2 + step / size, fewest))


def holm(p_values: Any) -> list[float]:
    """Holm's (1979) adjusted p-values, in the same order, for several comparisons made at once.

    Claiming those below 0.05 makes any false claim at most 5% of the time. A null gives NaN and is not counted.

    Examples:
        >>> holm([0.01, 0.04, 0.03])
        [0.03, 0.06, 0.06]
    """
    values = numbers(aligned(p_values=p_values)[0], "p_values")
    if ((values < 0) | (values > 1)).any():
        raise InputError("p_values must lie from 0 to 1. Pass each difference's .p_value.")
    order = np.argsort(values)[: (~np.isnan(values)).sum()]
    adjusted = np.full(len(values), math.nan)
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return [float(value) for value in adjusted]
