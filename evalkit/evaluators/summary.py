"""Result columns as a small table of means, intervals, failures and cost."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from evalkit.core.errors import InputError, choices
from evalkit.core.frames import Table
from evalkit.display import html_card, html_table, plot_estimates, text_table
from evalkit.evaluators.blame import app_failed, is_experiment, worst_score
from evalkit.evaluators.columns import numeric, series, with_repeats_joined
from evalkit.evaluators.pairwise import SHARES, settled
from evalkit.stats import Estimate
from evalkit.stats.inputs import Array, aligned, cluster_codes, factorize, warn
from evalkit.stats.intervals import Sample

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LABELS = 20  # that get a line each; beyond that they are free text
_MOST_SHOWN = 200


@dataclass(frozen=True, repr=False)
class Summary:
    """A table that shows in a notebook. `summary[name]` or `summary[name, group]` is one line of it, as a dict.

    Attributes:
        rows: Every line. A statistic is an `Estimate`.
        keys: The columns that tell lines apart.
        headline: The column that `plot` draws.
    """

    rows: list[dict[str, Any]]
    keys: tuple[str, ...]
    headline: str

    def __getitem__(self, key: Any) -> dict[str, Any]:
        lines = {tuple(row[name] for name in self.keys): row for row in self.rows}
        if (line := lines.get(key if isinstance(key, tuple) else (key,))) is None:
            known = [one[0] if len(one) == 1 else one for one in lines]
            raise InputError(f"The summary has no line {key!r}. {choices(key, known)}")
        return line

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)

    def to_pandas(self) -> pd.DataFrame:
        """Plain numbers, with each estimate's interval in `{column}_low` and `{column}_high`."""
        import pandas as pd

        return pd.DataFrame([dict(cell for item in row.items() for cell in _flat(*item)) for row in self.rows])

    def plot(self, ax: Axes | None = None) -> Figure:
        """Each line's estimate on its interval."""
        lines = [row for row in self.rows if row[self.headline] is not None]
        named = {" · ".join(str(row[key]) for key in self.keys): row[self.headline] for row in lines}
        return plot_estimates(named, label=self.headline.replace("_", " "), ax=ax)

    def __repr__(self) -> str:
        return "\n".join(filter(None, [text_table(self.rows[:_MOST_SHOWN]), self._cut()]))

    def _repr_html_(self) -> str:
        shown = self.rows[:_MOST_SHOWN]
        marks = {(number, "failed"): "bad" for number, row in enumerate(shown) if row["failed"]}
        note = f"95% intervals. Failed rows are left out of the estimates, unless the app itself failed. {self._cut()}"
        return html_card(html_table(shown, marks=marks), note=note.strip())

    def _cut(self) -> str:
        more = len(self.rows) - _MOST_SHOWN
        return f"{more:,} more lines are in .to_pandas()." if more > 0 else ""


def summarize(results: Any, *, by: Any = None, clusters: Any = None) -> Summary:
    """Each evaluator's mean score with its interval, its failures and its cost.

    Labels with no scores get a line each, with their share of the rows. A cost is null if any part of it is unknown.
    A failed row is left out of the mean, except that in an experiment's results the app's own failure counts as the
    worst score, as it does in the experiment. That needs the frame's `attrs`, which a join, a CSV file or polars drops.

    Args:
        results: What `llm_classify`, `evaluate` or `llm_generate` returned, alone or joined to other columns.
        by: Groups: a column such as `df["topic"]`, or the name of one in `results`. Nulls form a group.
        clusters: Likewise, a key shared by rows that are not independent, such as repeats of one question.
            By default `example_id`, if there is such a column.

    Returns:
        Lines with `evaluator`, `group` if asked for, `mean`, `scored`, `failed`, `errors` (the count of each code),
        and `tokens` and `cost_usd` where a model was asked.

    Examples:
        >>> import evalkit as ek
        >>> judged = ek.evaluate([{"output": "Hi"}, {"output": None}], {"short": lambda output: len(output) < 9})
        >>> ek.summarize(judged)
        evaluator                  mean  scored  failed  errors
        short      1.000 [0.207, 1.000]       1       1  1 missing_input
    """
    table = with_repeats_joined(Table(results))
    found = [name.removesuffix("error") for name in map(str, table.columns) if f"_{name}".endswith("_error")]
    prefixes = [prefix for prefix in found if {f"{prefix}score", f"{prefix}cached"} & set(table.columns)]
    if not prefixes and (table.columns or len(table)):
        raise InputError("These are not results: pass what llm_classify or evaluate returned, with its error columns.")
    clusters = "example_id" if clusters is None and "example_id" in table.columns else clusters
    by, clusters = (_column(table, one) if isinstance(one, str) else one for one in (by, clusters))
    anchor = series(table, f"{prefixes[0]}error") if prefixes else []
    _, by, clusters = aligned(results=anchor, by=by, clusters=clusters)
    sample, groups = Sample(np.ones(len(table)), cluster_codes(clusters)), _groups(by, len(table))
    rows = [line for prefix in prefixes for line in _lines(table, prefix, sample, groups)]
    return Summary(rows, ("evaluator",) if by is None else ("evaluator", "group"), "mean")


def summarize_pairwise(first: Any, swapped: Any, *, truth: Any = None, by: Any = None, clusters: Any = None) -> Summary:
    """The win rate, and how much the order mattered, from a judge's verdicts in both orders.

    A pair with a null in either order is counted in `failed` and left out. `by` and `clusters` are columns,
    as in `summarize`.

    Args:
        first: The `{name}_first` column of `pairwise`: "A", "B" or "tie".
        swapped: Its `{name}_swapped` column, where "A" still means `output_a`.
        truth: The true preference, to measure the judge.

    Returns:
        A line for each `group`, or one named "all", with `win_rate` (A's, where a tie counts half), `ties`,
        `consistency` (the same verdict in both orders), `position_bias` (above 0 favours the output shown first),
        `accuracy` (the mean over both orders, given `truth`), `scored` and `failed`.
    """
    first, swapped, truth, by, clusters = aligned(first=first, swapped=swapped, truth=truth, by=by, clusters=clusters)
    one, other = _shares(first, "first"), _shares(swapped, "swapped")
    share = settled(one, other)
    values = {"win_rate": share, "ties": share == 0.5, "consistency": one == other, "position_bias": one - other}
    if truth is not None:
        truth = _shares(truth, "truth")
        values["accuracy"] = np.where(np.isnan(truth), np.nan, (one == truth) / 2 + (other == truth) / 2)
    failed, sample = np.isnan(share), Sample(np.ones(len(share)), cluster_codes(clusters))
    values = {name: np.where(failed, np.nan, column) for name, column in values.items()}
    rows = [
        {"group": group.get("group", "all")}
        | {name: _bounded(name, sample[members], column[members]) for name, column in values.items()}
        | {"scored": int((~failed[members]).sum()), "failed": int(failed[members].sum())}
        for group, members in _groups(by, len(share))
    ]
    return Summary(rows, ("group",), "win_rate")


def _lines(
    table: Table, prefix: str, sample: Sample, groups: list[tuple[dict[str, Any], Array]]
) -> Iterator[dict[str, Any]]:
    errors, texts = factorize(series(table, f"{prefix}error"), "error")
    codes = [str(text).partition(":")[0] for text in texts]
    usage = {}
    if {f"{prefix}{name}" for name in ("model", "tokens", "cost_usd")} <= set(table.columns):
        asked = factorize(series(table, f"{prefix}model"), "model")[0] >= 0
        usage = {name: np.where(asked, numeric(table, prefix + name), 0) for name in ("tokens", "cost_usd")}
    for position, (name, values) in enumerate(_measures(table, prefix).items()):
        counted = values
        if values is not None and position == 0 and is_experiment(table):
            counted = _with_failures(table, name, values)
        for group, members in groups:
            own = errors[members]
            counts = Counter(codes[error] for error in own[own >= 0])
            estimate = None if counted is None else _mean(name, sample[members], counted[members])
            line = {"evaluator": name, **group, "mean": estimate}
            line["scored"] = len(members) - int(counts.total() if values is None else np.isnan(values[members]).sum())
            line["failed"] = counts.total()
            line["errors"] = ", ".join(f"{count:,} {code}" for code, count in counts.most_common())
            for column, amounts in usage.items() if position == 0 else ():
                total = float(amounts[members].sum())
                line[column] = None if np.isnan(total) else int(total) if column == "tokens" else total
            yield line


def _measures(table: Table, prefix: str) -> dict[str, Array | None]:
    """What to average for one evaluator, by the name of its line. Its own line comes first."""
    has_scores = {f"{prefix}score", f"{prefix}label"} <= set(table.columns)
    name = prefix.removesuffix("_") or ("judge" if has_scores else "generation")
    if not has_scores:
        return {name: numeric(table, f"{prefix}score") if prefix and f"{prefix}score" in table.columns else None}
    scores = numeric(table, f"{prefix}score")
    measures: dict[str, Array | None] = {name: scores}
    if np.isnan(scores).all():
        codes, labels = factorize(series(table, f"{prefix}label"), "label")
        measures[name] = None if labels else scores
        for label in sorted(labels, key=str) if len(labels) <= _MOST_LABELS else ():
            measures[f"{name} = {label}"] = np.where(codes < 0, np.nan, codes == labels.index(label))
    for detail in ("position_bias", "escalated"):
        if prefix + detail in table.columns:
            measures[prefix + detail] = numeric(table, prefix + detail)
    return measures


def _with_failures(table: Table, name: str, scores: Array) -> Array:
    """An experiment's scores, with the app's failures as the worst."""
    failed = app_failed(table, f"{name}_score", scores)
    higher = getattr(table.native, "attrs", {}).get("higher_is_better", {}).get(name)
    if higher is None:  # a guess could count each failure as the best score
        if failed.any():
            warn(
                f"This frame does not say which score of {name!r} is worst, so the app's failures are left out. "
                "To count them, pass experiment.results or some of its rows, and any other column as by=."
            )
        return scores
    return np.where(failed, worst_score(scores, higher), scores)


def _mean(name: str, sample: Sample, values: Array) -> Estimate:
    return _bounded(name, sample, values) if name.endswith("position_bias") else sample.mean(values)


def _bounded(name: str, sample: Sample, values: Array) -> Estimate:
    """The mean of shares, or of a bias from -1 to 1. Student's interval would be too narrow near either end."""
    if not name.endswith("position_bias"):
        return sample.share(values)
    share = sample.share((values + 1) / 2)
    return Estimate(2 * share.value - 1, 2 * share.low - 1, 2 * share.high - 1, share.n, share.missing)


def _column(table: Table, name: str) -> Any:
    table.need(name, "summarize", ' For a column of the input, pass the column itself, as in by=df["topic"].')
    return series(table, name)


def _groups(by: Any, length: int) -> list[tuple[dict[str, Any], Array]]:
    """Each group's key and row positions, in order of appearance, with the null group last."""
    if by is None:
        return [({}, np.arange(length))]
    codes, names = factorize(by, "by")
    codes = np.where(codes < 0, len(names), codes)
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)))
    return [({"group": name}, rows) for name, rows in zip([*names, None], members, strict=False) if len(rows)]


def _shares(labels: Any, name: str) -> Array:
    codes, distinct = factorize(labels, name)
    shares = [SHARES.get(str(label).strip().casefold()) for label in distinct]
    if None in shares:
        raise InputError(f'{name} must hold "A", "B", "tie" or null, but holds {distinct[shares.index(None)]!r}.')
    return np.asarray(np.array([*shares, np.nan])[codes])


def _flat(name: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, Estimate):
        return [(name, value.value), (f"{name}_low", value.low), (f"{name}_high", value.high)]
    return [(name, value)]
