"""The true rate, from many judged rows and a few human labels."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from evalkit.core.errors import InputError
from evalkit.display import html_card, html_table
from evalkit.stats.estimate import Estimate
from evalkit.stats.inputs import Array, aligned, cluster_codes, warn
from evalkit.stats.intervals import Sample, quantile, wilson
from evalkit.stats.labels import Classes, listed


class Rate(Estimate):
    """A judge's rate, corrected by human labels. `n` counts all rows, and `missing` those that the judge failed on.

    Attributes:
        judge: The judge's own rate, whose interval knows nothing of the judge's mistakes.
        human: The rate among the labelled rows alone.
    """

    judge: Estimate
    human: Estimate

    def _repr_html_(self) -> str:
        parts = {"judge alone": self.judge, "human labels alone": self.human, "corrected": self}
        table = html_table([{"source": name, "rate": rate, "rows": rate.n} for name, rate in parts.items()])
        return html_card(table, title="Rate", note=f"The judge failed on {self.missing:,} of {self.n:,} rows")


def estimate_rate(judged: Any, human: Any, *, positive: Any, clusters: Any = None, confidence: float = 0.95) -> Rate:
    """Estimate how often people would give a label, from a judge's labels on all rows and theirs on some.

    Rows are split by the judge's verdict, with its failures as a stratum of their own. People's rate in each stratum
    is weighted by the stratum's size, allowing for the chance that a small one draws no label, so a rare label's rate
    is nearly unbiased too. The interval is Wilson's, for as many labels as that estimate is worth.

    Args:
        judged: The judge's label on every row, null where it failed.
        human: People's labels, null where unlabelled. The labelled rows must be drawn at random, either from all rows
            or within each of the judge's verdicts. Rows picked for looking doubtful bias the rate.
        positive: The label to count, or a list of them, such as `[2, 3]` for graded relevance.
        clusters: A key for each row, such as its question. The interval then holds the rate of new questions too, and
            the labelled rows may be those of some questions drawn at random.
        confidence: The interval's coverage.

    Examples:
        >>> judged = ["bad"] * 200 + ["ok"] * 800
        >>> human = ["bad"] * 20 + [None] * 180 + ["bad"] * 8 + ["ok"] * 72 + [None] * 720
        >>> rate = estimate_rate(judged, human, positive="bad")
        >>> print(rate.judge.value, rate.text(".2f"))
        0.2 0.28 [0.22, 0.34]
    """
    judged, human, clusters = aligned(judged=judged, human=human, clusters=clusters)
    classes = Classes({"human": human, "judged": judged})
    truth, verdicts = classes.codes
    labelled = truth >= 0
    if not labelled.any():
        raise InputError(
            "human has no labels, so the judge's mistakes cannot be corrected. Label 50 or more rows drawn at random, "
            "or use stats.mean(judged == positive) for the judge's own rate."
        )
    if labelled.sum() > 2 * (verdicts >= 0).sum():
        warn(
            f"judged has {(verdicts >= 0).sum():,} labels and human has {labelled.sum():,}. "
            "If they are swapped, this rate is wrong: the judge's labels come first."
        )
    classes.check_overlap()
    several = isinstance(positive, Iterable) and not isinstance(positive, str)
    wanted = [classes.find(label) for label in (positive if several else [positive])]
    _check_strays(classes, wanted)
    _check_yes_no(classes, wanted)
    sample = Sample(np.ones(len(truth)), cluster_codes(clusters), confidence)
    judge, alone = (sample.mean(np.where(codes < 0, np.nan, np.isin(codes, wanted))) for codes in (verdicts, truth))
    given = np.bincount(verdicts + 1) > 0
    strata, codes = (np.cumsum(given) - 1)[verdicts + 1], np.flatnonzero(given) - 1
    claims = np.where(codes < 0, alone.value, np.isin(codes, wanted))
    value, low, high = _stratified(sample, strata, claims, labelled, np.isin(truth, wanted))
    rate = Rate(value, low, high, len(truth), judge.missing)
    vars(rate).update(judge=judge, human=alone)
    return rate


def _check_strays(classes: Classes, wanted: list[int]) -> None:
    """A human label that the judge never gives counts as negative, which is wrong for a placeholder or a synonym."""
    human, judged = (np.bincount(codes[codes >= 0], minlength=len(classes.labels)) for codes in classes.codes)
    strays = [code for code in np.flatnonzero((human > 0) & (judged == 0)) if code not in wanted]
    if not strays or np.count_nonzero(judged) < 2:
        return
    count = human[strays].sum()
    message = (
        f"{count:,} of {human.sum():,} human labels are {listed([classes.labels[code] for code in strays])}, which the "
        "judge never gave, so they count as not positive. Make unlabelled rows null, and map the rest onto its labels."
    )
    if 2 * count > human.sum() or (not classes.numeric and not human[wanted].any()):
        raise InputError(message)
    warn(message)


def _check_yes_no(classes: Classes, wanted: list[int]) -> None:
    """People's 0 and 1 beside a judge's grades may mean no and yes, and would then give a rate of zero."""
    truth, verdicts = classes.codes
    used = np.unique(truth[truth >= 0])
    if {classes.key(classes.labels[code]) for code in used} != {0, 1} or np.isin(used, wanted).any():
        return
    if (called := np.isin(verdicts[truth >= 0], wanted).sum()) >= 5:
        raise InputError(
            f"human has only 0 and 1, even on {called:,} rows that the judge called positive, so they may mean no and "
            "yes rather than grades. Map both columns to True and False, and pass positive=True."
        )


def _stratified(sample: Sample, strata: Array, claims: Array, labelled: Array, hit: Array) -> tuple[float, ...]:
    """The rate and its interval.

    Args:
        sample: All the rows.
        strata: Each row's stratum.
        claims: Each stratum's rate if the judge is right.
        labelled: Whether each row has a human label.
        hit: Whether that label is positive.
    """
    from scipy.special import bdtr, bdtrc

    confidence = sample.confidence
    sizes, labels, hits = (np.bincount(strata, counted) for counted in (sample.weights, labelled, hit))
    shares, count, pooled = sizes / sizes.sum(), int(labels.sum()), hits.sum() / labels.sum()
    tails = np.minimum(bdtr(labels.astype(int), count, shares), bdtrc(labels.astype(int) - 1, count, shares))
    at_random = tails.min() > 0.001 / len(sizes)
    if at_random:
        # A stratum with no label keeps the judge's claim. Dividing the others' corrections by their chance of having
        # a label makes up for that, so the mean over draws is right however good the judge is.
        chance = 1 - np.minimum((1 - shares) ** count, (1 - count / sizes.sum()) ** sizes)
        rates, unseen = claims + (hits - labels * claims) / labels.clip(1) / chance, 0.0
        steadied = (hits + (sizes - labels) * (hits + pooled) / (labels + 1)) / sizes
    else:
        rates, unseen = np.where(labels > 0, hits / labels.clip(1), 0.5), float(shares[labels == 0].sum())
        steadied = rates
    if unseen:
        warn(
            f"No labelled row stands for {unseen:.1%} of the rows, and the interval allows for any rate there. "
            "Label some rows of each verdict, and of those that the judge failed on."
        )
    value = float(np.clip(sizes @ rates, hits.sum(), hits.sum() + sizes.sum() - count) / sizes.sum())
    # The value jumps with a small stratum's few labels, so an interval around it would miss too often. It is built
    # halfway to the rate with one pooled label added to each stratum, which is steady but alone is too biased.
    steady = float(sizes @ steadied / sizes.sum())
    centre = (value + steady) / 2
    # Half a label each way keeps a stratum whose few labels all agree from looking certain.
    smoothed = (hits + 0.5) / (labels + 1)
    within = shares**2 * smoothed * (1 - smoothed) / (labels - 1).clip(1) * (1 - labels / sizes)
    student = (quantile(confidence, max(count - len(sizes), 1)) / quantile(confidence)) ** 2
    variance = student * within[(labels > 0) | at_random].sum() + centre * (1 - centre) / sizes.sum()
    # The estimate is worth at least its labels, less what drawing them unevenly costs.
    even = 1 / (shares**2 / np.where(labels > 0, labels, math.inf)).sum()
    worth = max(centre * (1 - centre) / (variance or 1), count if at_random else min(even, count))
    if not sample.simple:
        stands_for = labelled * (shares / labels.clip(1))[strata]
        worth = min(worth, _clustered_worth(sample, steady, steadied[strata], stands_for, hit))
    low, high = wilson(centre, worth, confidence)
    return value, max(min(low - unseen / 2, value), 0), min(max(high + unseen / 2, value), 1)


def _clustered_worth(sample: Sample, value: float, expected: Array, stands_for: Array, hit: Array) -> float:
    """How many independent labels the estimate is worth, from how much each cluster moves it.

    A row moves it by its stratum's rate, and a labelled row also by how far its label is from that rate. The labels
    are the noisier part, so it is their clusters that give the degrees of freedom.
    """
    labels = Sample(stands_for, sample.clusters, sample.confidence)
    leverage = sample.totals(stands_for / stands_for.sum())
    moves = sample.totals((expected - value) / len(hit) + stands_for * (hit - expected))
    variance = ((moves / np.maximum(1 - leverage, 1e-12)) ** 2).sum()  # about the jackknife's
    if labels.units < 1.001 or variance < 1e-20:
        return labels.units
    student = (quantile(sample.confidence, max(labels.units - 1, 1)) / quantile(sample.confidence)) ** 2
    return float(value * (1 - value) / (student * variance))
