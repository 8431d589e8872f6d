"""How well a judge's labels agree with the true ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evalkit.core.errors import InputError
from evalkit.stats.agreement_result import Agreement
from evalkit.stats.confusion import Confusion, auroc
from evalkit.stats.estimate import Estimate
from evalkit.stats.inputs import (
    NOT_A_SCORE,
    Array,
    aligned,
    cluster_codes,
    factorize,
    is_confidence,
    numbers,
    row_weights,
    warn,
)
from evalkit.stats.intervals import Sample
from evalkit.stats.labels import Classes, listed

MOST_GROUPS = 1_000


def agreement(
    truth: Any,
    predicted: Any,
    *,
    positive: Any = None,
    scores: Any = None,
    labels: Sequence[Any] | None = None,
    weights: Any = None,
    clusters: Any = None,
    groups: Any = None,
    confidence: float = 0.95,
) -> Agreement:
    """Compare a judge's labels with the true ones.

    Labels match by meaning where that is certain: 1, 1.0 and "1"; True, "true", "yes" and 1. Labels that cannot match,
    or that differ only in letter case, raise `InputError`. An undefined statistic is NaN, with a warning.

    Args:
        truth: The true labels. A row with none is counted in `unlabelled`.
        predicted: The judge's labels. A row with none is counted in `failed`, and is neither right nor wrong.
        positive: The class that precision, recall and F1 describe. Without it they describe True or 1 where the labels
            are booleans or 0 and 1, and otherwise are macro averages, in which each class counts alike.
        scores: A number for each row, for AUROC; higher means `positive`. Scores that are lower on every row that
            the judge itself called positive than on any other are read the other way round.
        labels: All the classes, in the order to show them, such as the judge's rails.
        weights: How much each row counts, such as the inverse of its chance of being sampled.
        clusters: A key for each row. Rows that share one (answers to one question) are not independent.
        groups: A key for each row. The result's `groups` then has an `Agreement` for each.
        confidence: The intervals' coverage.

    Examples:
        >>> result = agreement(["bad", "bad", "ok", "ok", "ok"], ["bad", "ok", "ok", "ok", None], positive="bad")
        >>> print(result.recall, result.failed)
        0.500 [0.095, 0.905] 1
    """
    truth, predicted, scores, weights, clusters, groups = aligned(
        truth=truth, predicted=predicted, scores=scores, weights=weights, clusters=clusters, groups=groups
    )
    classes = Classes({"truth": truth, "predicted": predicted}, labels)
    if labels is None:
        classes.check_overlap()
    else:
        classes.check_booleans()
    if positive is None and classes.boolean:
        positive = True if isinstance(classes.labels[0], bool) else 1
    code = None if positive is None else classes.find(positive)
    true, given = classes.codes
    if is_confidence(scores) and len(np.unique(given[given >= 0])) > 1:
        raise InputError(NOT_A_SCORE)
    sample = Sample(row_weights(weights, len(true)), cluster_codes(clusters), confidence)
    ranked = None if scores is None else _oriented(numbers(scores, "scores"), given, code, len(classes.labels))

    def measure(rows: Array) -> Agreement:
        ranking = None if ranked is None else (ranked[0][rows], ranked[1])
        return _measure(true[rows], given[rows], ranking, sample[rows], classes.labels, code)

    result = measure(np.arange(len(true)))
    _warn_of_undefined(result)
    if groups is None:
        return result
    codes, names = factorize(groups, "groups")
    if len(names) > MOST_GROUPS:
        raise InputError(
            f"groups has {len(names):,} different values, and the limit is {MOST_GROUPS:,}. "
            "For rows that merely belong together, such as answers to one question, pass clusters= instead."
        )
    members = {name: np.flatnonzero(codes == number) for number, name in [*enumerate(names), (-1, None)]}
    return replace(result, groups={name: measure(rows) for name, rows in members.items() if len(rows)})


def _oriented(scores: Array, predicted: Array, positive: int | None, size: int) -> tuple[Array, int]:
    """The scores and the class that high ones point to. Only the judge's own labels decide, never the truth."""
    if positive is None and size > 2:
        raise InputError("With more than two classes, AUROC needs positive= to say which one the scores point to.")
    code = 1 if positive is None else positive
    known = ~np.isnan(scores) & (predicted >= 0)
    inside, outside = scores[known & (predicted == code)], scores[known & (predicted != code)]
    if not len(inside) or not len(outside):
        if positive is None and len(inside) + len(outside):
            raise InputError("The judge gave one label only, so AUROC needs positive= to say where high scores point.")
        return scores, code
    backwards = inside.max() < outside.min()
    if positive is None:  # by rank, which no outlier can turn round
        backwards = auroc(predicted[known] == code, scores[known], Sample(np.ones(known.sum())), 0) < 0.5
    return -scores if backwards else scores, code


def _measure(
    truth: Array,
    predicted: Array,
    ranking: tuple[Array, int] | None,
    sample: Sample,
    labels: list[Any],
    positive: int | None,
) -> Agreement:
    size = len(labels)
    labelled = truth >= 0
    missing = int((~labelled | (predicted < 0)).sum())
    used = labelled & (predicted >= 0) & (sample.weights > 0)
    confusion = Confusion(truth[used], predicted[used], size, sample[used], missing)
    per_class = [confusion.of_class(code) for code in range(size)]
    overall = confusion.overall()
    macro = {"precision": overall["macro_precision"], "recall": overall["balanced_accuracy"], "f1": overall["macro_f1"]}
    headline = macro if positive is None else per_class[positive]
    cells = truth * (size + 1) + np.where(predicted < 0, size, predicted)
    weights = None if (sample.weights == 1).all() else sample.weights[labelled]
    area: Estimate | None = None
    if ranking is not None:
        scored = labelled & ~np.isnan(ranking[0])
        area = auroc(truth[scored] == ranking[1], ranking[0][scored], sample[scored], int((~scored).sum()))
    return Agreement(
        precision=headline["precision"],
        recall=headline["recall"],
        f1=headline["f1"],
        macro_f1=overall["macro_f1"],
        balanced_accuracy=overall["balanced_accuracy"],
        kappa=overall["kappa"],
        accuracy=confusion.accuracy(),
        baseline=confusion.baseline(),
        auroc=area,
        labels=tuple(labels),
        positive=None if positive is None else labels[positive],
        per_class=dict(zip(labels, per_class, strict=True)),
        counts=np.bincount(cells[labelled], weights, size * (size + 1)).reshape(size, size + 1),
        n=int(used.sum()),
        failed=int((labelled & (predicted < 0)).sum()),
        unlabelled=int((~labelled).sum()),
        confidence=sample.confidence,
    )


def _warn_of_undefined(result: Agreement) -> None:
    if not result.n:
        warn(f"Agreement is undefined: {result.failed:,} rows failed and {result.unlabelled:,} have no true label.")
        return
    unused = [label for label, of in result.per_class.items() if math.isnan(of["precision"])]
    reasons = {
        "precision": f"the judge never gave {listed(unused if result.positive is None else [result.positive])}",
        "recall": "no row truly has that class",
        "kappa": "every label is the same",
        "auroc": "it needs scored rows of both classes",
    }
    undefined = [f"{name} ({why})" for name, why in reasons.items() if math.isnan(getattr(result, name) or 0)]
    if undefined:
        warn(f"Undefined, and so NaN: {'; '.join(undefined)}.")
