"""Ranking systems from pairwise outcomes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from evalkit.core.errors import InputError
from evalkit.core.frames import Table
from evalkit.display import clip, html_card, html_table, plot_estimates, text_table
from evalkit.stats.estimate import Estimate
from evalkit.stats.inputs import Array, cluster_codes, factorize
from evalkit.stats.intervals import Sample, quantile

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_SYSTEMS = 1_000
_WORDS = {"a": 1.0, "b": 0.0, "tie": 0.5}


@dataclass(frozen=True, repr=False)
class Ranking:
    """Systems from best to worst.

    Attributes:
        metric: "win_rate" or "strength".
        estimates: Each system's `Estimate`; `n` counts its comparisons and `missing` those that failed.
        ranks: One more than the number of systems that are clearly better, so systems too close to call share a rank.
    """

    metric: str
    estimates: dict[Any, Estimate]
    ranks: dict[Any, int]

    def to_frame(self) -> pd.DataFrame:
        """A row for each system: system, rank, value, low, high, n and missing."""
        import pandas as pd

        return pd.DataFrame({"system": k, "rank": self.ranks[k], **v.to_dict()} for k, v in self.estimates.items())

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Draw each system's estimate and interval."""
        even = 0.5 if self.metric == "win_rate" else 0
        return plot_estimates(self.estimates, label=self.metric.replace("_", " "), reference=even, ax=ax)

    def _rows(self) -> list[dict[str, Any]]:
        return [
            {"rank": self.ranks[name], "system": name, self.metric: value, "n": value.n, "failed": value.missing}
            for name, value in self.estimates.items()
        ]

    def __repr__(self) -> str:
        return text_table(self._rows())

    def _repr_html_(self) -> str:
        return html_card(html_table(self._rows()), title="Ranking", note="Systems too close to call share a rank")


def win_rates(
    frame: Any, *, a: str = "system_a", b: str = "system_b", winner: str = "winner", clusters: str | None = None
) -> Ranking:
    """Each system's share of its comparisons won, a tie counting half, with a 95% interval.

    A system is clearly better than another if their intervals do not overlap. Win rates depend on whom each system
    met; where that is uneven, use `bradley_terry`.

    Args:
        frame: A row for each comparison.
        a: The column that names one system.
        b: The column that names the other.
        winner: The column of outcomes: the winner's name, "A", "B" or "tie", or a's score from 0 to 1. A null is a
            failed comparison. Where systems are themselves called "A" and "B", or 0 and 1, and the two readings
            differ, only a column of `pairwise`, beside its others, is accepted.
        clusters: A column whose equal values mark comparisons on the same question.
    """
    names, first, second, scores, sample = _read(frame, a, b, winner, clusters)
    estimates = []
    for code in range(len(names)):
        rows = (first == code) | (second == code)
        own = np.where(first[rows] == code, scores[rows], 1 - scores[rows])
        estimates.append(sample[rows].share(own))
    lows, highs = np.array([e.low for e in estimates]), np.array([e.high for e in estimates])
    return _ranking("win_rate", names, estimates, lows[:, None] > highs)


def bradley_terry(
    frame: Any, *, a: str = "system_a", b: str = "system_b", winner: str = "winner", clusters: str | None = None
) -> Ranking:
    """Each system's Bradley-Terry strength, with a 95% interval. The arguments are those of `win_rates`.

    Strengths are log odds and average 0: a system one point ahead wins 73% of the time. A tie is half a win for each.
    Every system also gets one tie with an average opponent, which keeps an unbeaten one finite. A system is clearly
    better than another if the interval of their difference excludes 0.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components
    from scipy.special import expit

    names, first, second, scores, sample = _read(frame, a, b, winner, clusters)
    known, size = ~np.isnan(scores), len(names)
    played, failed = (np.bincount(np.r_[first[rows], second[rows]], minlength=size) for rows in (known, ~known))
    scores, sample, games = scores[known], sample[known], np.arange(known.sum())
    signs = np.repeat([1.0, -1.0], len(games))
    design = csr_array((signs, (np.r_[games, games], np.r_[first[known], second[known]])), (len(games), size))
    parts, part = connected_components(design.T @ design)
    if parts != 1:
        apart = f"{names[0]!r} and {names[(part != part[0]).argmax()]!r}" if names else "any systems"
        raise InputError(f"No chain of judged comparisons links {apart}, so they cannot be ranked. Compare them too.")
    strengths = np.zeros(size)
    for _ in range(200):
        chance, prior = expit(design @ strengths), expit(strengths)
        information = (design.T @ design.multiply((chance * (1 - chance))[:, None])).toarray()
        inverse = np.linalg.inv(information + np.diag(prior * (1 - prior)))
        step = inverse @ (design.T @ (scores - chance) + 0.5 - prior)
        strengths += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            break
    units = games if sample.clusters is None else sample.clusters
    pulls = csr_array((scores - chance, (units, games))) @ design
    centre = np.eye(size) - 1 / size
    # The sandwich allows for clusters but is zero when no outcome surprises; the model's own variance is the floor.
    decisive = (((2 * scores - 1) ** 2).sum() + 1) / (len(games) + 1)
    covariances = [centre @ c @ centre for c in (inverse @ (pulls.T @ pulls).toarray() @ inverse, decisive * inverse)]
    reach = quantile(sample.confidence, max(sample.units - 1, 1))
    margins = reach * np.sqrt(np.maximum(*(c.diagonal() for c in covariances)))
    gaps = reach * np.sqrt(np.maximum(*(c.diagonal()[:, None] + c.diagonal() - 2 * c for c in covariances)).clip(0))
    strengths -= strengths.mean()
    estimates = [
        Estimate(value, value - margin, value + margin, n, missing)
        for value, margin, n, missing in zip(strengths, margins, played, failed, strict=True)
    ]
    return _ranking("strength", names, estimates, strengths[:, None] - strengths > gaps)


def _ranking(metric: str, names: list[Any], estimates: list[Estimate], beats: Array) -> Ranking:
    order = np.argsort(-np.array(estimates), kind="stable")
    ranks = {names[code]: 1 + int(beats[:, code].sum()) if estimates[code].n else len(names) for code in order}
    return Ranking(metric, {names[code]: estimates[code] for code in order}, ranks)


def _read(
    frame: Any, a: str, b: str, winner: str, clusters: str | None
) -> tuple[list[Any], Array, Array, Array, Sample]:
    """The systems, each row's two systems by position, the first one's score, and the rows' clusters."""
    table = Table(frame)
    ones, others = table.column(a), table.column(b)
    codes, names = factorize(ones + others, "A column of systems")
    first, second = np.split(codes, 2)
    if (codes < 0).any() or (first == second).any():
        raise InputError(f"Each row must name two different systems in {a!r} and {b!r}. Drop the rows that do not.")
    if len(names) > MOST_SYSTEMS:
        raise InputError(f"{a!r} and {b!r} name {len(names):,} systems; the limit is {MOST_SYSTEMS:,}. Pass names.")
    scores = _scores(table, winner, ones, others)
    sample = Sample(np.ones(len(table)), None if clusters is None else cluster_codes(table.column(clusters)))
    return names, first, second, np.array(scores), sample


def _scores(table: Table, winner: str, ones: list[Any], others: list[Any]) -> list[float | None]:
    """The first system's score in each row. The whole column is read either by position or by name."""
    outcomes = table.column(winner)
    by_position = [_by_position(outcome) for outcome in outcomes]
    by_name = [_by_name(*row) for row in zip(outcomes, ones, others, strict=True)]
    if None in by_position:
        if None not in by_name:
            return by_name
        raise InputError(
            f"Cannot read {clip(repr(outcomes[by_position.index(None)]), 60)} in {winner!r}. Every outcome must name "
            'one of its row\'s systems, or every one must be "A", "B" or a\'s score from 0 to 1; "tie" and null go '
            "with either."
        )
    from_pairwise = f"{str(winner).rpartition('_')[0]}_swapped" in table.columns
    if not from_pairwise and None not in by_name and by_name != by_position:
        raise InputError(
            f"The outcomes in {winner!r} could be systems' names or their positions in the row, and the winners "
            'would differ. Give the systems names other than "A", "B", 0 and 1.'
        )
    return by_position


def _by_name(outcome: Any, one: Any, other: Any) -> float | None:
    if outcome in (one, other):
        return float(outcome == one)
    return _by_position(outcome) if outcome is None or str(outcome).strip().casefold() == "tie" else None


def _by_position(outcome: Any) -> float | None:
    if outcome is None:
        return math.nan
    score = _WORDS.get(outcome.strip().casefold()) if isinstance(outcome, str) else outcome
    return float(score) if isinstance(score, int | float) and 0 <= score <= 1 else None
