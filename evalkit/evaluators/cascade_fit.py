"""Choosing a cascade's thresholds from labelled rows."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from evalkit.core.errors import InputError
from evalkit.stats import Estimate, mean
from evalkit.stats.inputs import Array, aligned, numbers, warn
from evalkit.stats.labels import Classes

_STEPS = 20  # thresholds tried for each label
_MARGIN = 1.28  # standard errors, for 90% on one side
_UNSEEN = 3  # disagreements allowed for where none was seen, so that a few clean rows prove little


class Thresholds(dict[str, float]):
    """The least confidence to accept for each label.

    Attributes:
        escalated: The share of the fitted rows that would go to the paid judge.
        loss: The accuracy lost on the fitted rows, against the paid judge alone. Expect a little more on new rows.
    """

    escalated: Estimate
    loss: Estimate

    def __repr__(self) -> str:
        least = {label: round(value, 4) for label, value in self.items()}
        return f"Thresholds({least}, escalated={self.escalated}, loss={self.loss})"


def fit_cascade(truth: Any, cheap: Any, confidence: Any, paid: Any, *, max_loss: float = 0.01) -> Thresholds:
    """Thresholds that spare the most paid calls while losing at most `max_loss` of accuracy.

    The loss on these rows must stay within `max_loss` by a margin of 1.28 standard errors, so fewer rows give more
    cautious thresholds. A lead of the cheap judge counts only as far as it exceeds that margin. Rows with no true
    label, or on which the paid judge failed, are left out.

    Args:
        truth: The true label of each row.
        cheap: The cheap judge's labels.
        confidence: Its confidence in each.
        paid: The paid judge's labels.
        max_loss: In points of accuracy, as a share: 0.01 is one point.
    """
    if not (isinstance(max_loss, Real) and 0 <= max_loss < 1):
        raise InputError(f"max_loss is a share of the rows, such as 0.01 for one point, not {max_loss!r}.")
    truth, cheap, confidence, paid = aligned(truth=truth, cheap=cheap, confidence=confidence, paid=paid)
    for judge, labels in {"cheap": cheap, "paid": paid}.items():
        Classes({"truth": truth, judge: labels}).check_overlap()
    classes = Classes({"cheap": cheap, "truth": truth, "paid": paid})
    usable = (classes.codes[1] >= 0) & (classes.codes[2] >= 0)
    cheap, truth, paid = (codes[usable] for codes in classes.codes)
    confidence = numbers(confidence, "confidence")[usable]
    known = (cheap >= 0) & ~np.isnan(confidence)
    if not known.any():
        raise InputError("No row has a true label, both judges' labels and a confidence. Use a cheap judge with one.")
    if not ((confidence[known] >= 0) & (confidence[known] <= 1)).all():
        raise InputError("confidence must hold probabilities from 0 to 1, as the cheap judge's confidence column does.")

    losses = (paid == truth).astype(int) - (cheap == truth)
    accepted, best = np.zeros(len(cheap), dtype=bool), np.zeros(len(cheap), dtype=bool)
    for band in _bands(np.where(known, cheap, -1), confidence, cheap != paid):
        accepted[band] = True
        lost, margin = losses[accepted].sum(), _MARGIN * np.sqrt(np.count_nonzero(losses[accepted]) + _UNSEEN)
        # A small lead of the cheap judge is mostly luck, and would be spent on the riskiest bands, which come last.
        lead = max(-lost - margin, 0)
        if max(lost, 0) - lead + margin <= max_loss * len(losses):
            best = accepted.copy()
    if not best.any():
        warn(f"On {len(losses):,} rows no threshold is safe, so every row escalates. Label more, or raise max_loss.")
    fitted = Thresholds(
        (str(classes.labels[code]), float(confidence[best & (cheap == code)].min())) for code in np.unique(cheap[best])
    )
    fitted.escalated, fitted.loss = mean(~best), mean(losses * best)
    return fitted


def _bands(labels: Array, confidence: Array, disputed: Array) -> list[Array]:
    """Rows in bands of one label and similar confidence, the safest first.

    They are ordered by how often the judges differ, which is far less noisy than how often that costs accuracy.
    """
    from scipy.optimize import isotonic_regression

    ranked: list[tuple[float, Array]] = []
    for label in np.unique(labels[labels >= 0]):
        rows = np.flatnonzero(labels == label)
        edges = np.quantile(confidence[rows], np.arange(1, _STEPS) / _STEPS)
        step = np.searchsorted(edges, confidence[rows], side="right")
        bands = [rows[step == number] for number in np.unique(step)[::-1]]
        risks = isotonic_regression([disputed[band].mean() for band in bands], weights=list(map(len, bands))).x
        ranked += zip(risks, bands, strict=True)
    return [band for _, band in sorted(ranked, key=lambda pair: pair[0])]
