"""Experiments against a baseline."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evalkit.display import html_card, html_table, plot_estimates, text_table
from evalkit.experiments.contrast import Contrast, contrasts, mean_of
from evalkit.experiments.experiment import Experiment, as_experiment
from evalkit.experiments.pairing import pair, pairing_keys
from evalkit.experiments.scores import differ
from evalkit.experiments.views import comparison_html, comparison_rows, regression_rows, trouble
from evalkit.stats import Difference, holm

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FEW = 5  # regressions in a repr


def compare(a: Experiment | str, b: Experiment | str, *more: Experiment | str) -> Comparison:
    """Compare `b`, and any more, with the baseline `a`, example by example.

    A row that the app failed counts as the worst score, so no task gains by raising on hard rows. A row that a judge
    could not score is left out on both sides. Repetitions of an example count as one piece of evidence.

    Args:
        a: An experiment, its name, or "name@2" for a version.

    Examples:
        >>> import evalkit as ek
        >>> rows, even = [{"n": n} for n in range(20)], {"even": lambda output: output % 2 == 0}
        >>> before = ek.run_experiment(rows, lambda n: n, even, name="before")
        >>> after = ek.run_experiment(rows, lambda n: 2 * n, even, name="after")
        >>> ek.compare(before, after).table.loc[0, ["metric", "difference", "verdict"]].to_dict()
        {'metric': 'even', 'difference': 0.5, 'verdict': 'better'}
    """
    return Comparison([as_experiment(one) for one in (a, b, *more)])


class Comparison:
    """What `compare` found. Differences are the experiment's value minus the baseline's.

    Attributes:
        experiments: Each by its label, the baseline first. A label is a name, with the version where that is needed.
        baseline: The baseline's label.
        differences: Each `Difference` by `(label, metric)`.
        table: One row for each experiment and metric. `baseline` and `value` are the means over the `n` paired rows,
            beside `difference`, `low`, `high` and `p_value`. `p_holm` allows for all the tests in the table, and
            decides the `verdict`: "better", "worse" or "unclear". `improved` and `regressed` count examples, and
            `unjudged` the pairs that were left out. The last metrics are the share of rows that `failed`, and the
            `seconds` and `cost_usd` of a row that both completed. Those two get no test and no verdict.
    """

    def __init__(self, experiments: list[Experiment]) -> None:
        self.experiments = _labelled(experiments)
        self._keys = dict(zip(self.experiments, pairing_keys(experiments), strict=True))
        (self.baseline, first), *others = self.experiments.items()
        self.contrasts: list[Contrast] = []
        self._notes: list[str] = []
        for label, other in others:
            pairs = pair(first, other, (self._keys[self.baseline], self._keys[label]), (self.baseline, label))
            self.contrasts += contrasts(first, other, label, pairs)
            self._notes += [*pairs.notes, *_unlike_evaluators(first, other, f"{self.baseline} and {label}")]
        self.differences: dict[tuple[str, str], Difference] = {
            (one.experiment, one.metric): one.difference for one in self.contrasts
        }
        adjusted = holm([one.difference.p_value if _is_tested(one) else math.nan for one in self.contrasts])
        self.table = pd.DataFrame(list(map(_line, self.contrasts, adjusted)))

    @cached_property
    def notes(self) -> list[str]:
        """What a reader should know: unequal data or judges, failed rows and unjudged ones."""
        return self._notes + [f"{label}: {note}" for label, one in self.experiments.items() for note in trouble(one)]

    @property
    def inputs(self) -> list[Any]:
        """The baseline's columns in `outputs` and `regressions` that hold the data."""
        return [_aside(name) for name in self.experiments[self.baseline].inputs]

    @cached_property
    def outputs(self) -> pd.DataFrame:
        """The experiments' results one below the other, with `experiment`. Paired rows have the same `example_id`."""
        frames = []
        for label, one in self.experiments.items():
            frame = one.layout.frame.rename(columns={name: _aside(name) for name in one.inputs})
            frame["example_id"] = np.repeat(self._keys[label], one.repetitions)
            frame.insert(0, "experiment", label)
            frames.append(frame)
        return pd.concat(frames, ignore_index=True)

    @cached_property
    def examples(self) -> pd.DataFrame:
        """One row for each experiment, metric and example: `baseline`, `value`, and the `change` between them."""
        frames = []
        for one in self.contrasts:
            before, after, gains = one.by_example
            changes = np.select([gains > 0, gains < 0, gains == 0], ["improved", "regressed", "same"], "")
            change = pd.Series(changes, dtype="string").mask((changes == "") | (one.kind == "measure"))
            about = {"experiment": one.experiment, "metric": one.metric, "example_id": one.pairs.keys}
            frames.append(pd.DataFrame(about | {"baseline": before, "value": after, "change": change}))
        return pd.concat(frames, ignore_index=True)

    @cached_property
    def regressions(self) -> pd.DataFrame:
        """The examples that got worse, whatever the mean did: for each metric, the largest drop first.

        Each has its inputs, `baseline` and `value`, and the `baseline_output`, `output` and `error` of its worst
        repetition. An example is listed under `failed` only if no score shows it.
        """
        first, frames = self.experiments[self.baseline], []
        listed: set[tuple[str, str]] = set()
        for one in self.contrasts:
            if one.kind == "measure":
                continue
            before, after, gains = one.by_example
            worse = np.argsort(gains, kind="stable")[: (gains < 0).sum()]
            if one.kind == "failures":
                worse = worse[[(one.experiment, one.pairs.keys[at]) not in listed for at in worse]]
            keys, rows = [one.pairs.keys[at] for at in worse], one.worst_rows[worse]
            listed.update((one.experiment, key) for key in keys)
            ours = first.layout.frame.iloc[one.pairs.ours[rows]]
            theirs = self.experiments[one.experiment].layout.frame.iloc[one.pairs.theirs[rows]]
            columns: dict[Any, Any] = {"experiment": one.experiment, "metric": one.metric, "example_id": keys}
            columns |= {"baseline": before[worse], "value": after[worse]}
            columns |= {_aside(name): ours[name].array for name in first.inputs}
            shown = {"baseline_output": ours["output"], "output": theirs["output"], "error": theirs["error"]}
            frames.append(pd.DataFrame(columns | {name: column.array for name, column in shown.items()}))
        return pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)

    def plot(self, ax: Axes | None = None) -> Figure:
        """Each score's difference from the baseline, with its interval."""
        several = len(self.experiments) > 2
        shown = {
            f"{one.experiment}: " * several + one.metric + " (lower is better)" * (one.sign < 0): one.difference
            for one in self.contrasts
            if _is_tested(one)
        }
        return plot_estimates(shown, label=f"difference from {self.baseline}", reference=0, ax=ax)

    @property
    def title(self) -> str:
        return f"{', '.join(list(self.experiments)[1:])} against {self.baseline}"

    def __repr__(self) -> str:
        parts = [self.title, text_table(comparison_rows(self)), *self.notes]
        if len(self.regressions):
            parts += ["", self._regressed(), text_table(regression_rows(self, _FEW, brief=True))]
        return "\n".join(parts)

    def _repr_html_(self) -> str:
        card = html_card(comparison_html(self), title=self.title, note=" ".join(self.notes))
        if len(self.regressions):
            card += html_card(html_table(regression_rows(self, _FEW)), note=self._regressed())
        return card

    def _regressed(self) -> str:
        count = len(self.regressions)
        return f"Regressions: {count:,}" + (f". The first {_FEW}:" if count > _FEW else "")


def _labelled(experiments: list[Experiment]) -> dict[str, Experiment]:
    names, labelled = [one.name for one in experiments], {}
    for one in experiments:
        label = one.name if names.count(one.name) == 1 else f"{one.name}@{one.version}"
        while label in labelled:
            label += " again"
        labelled[label] = one
    return labelled


def _is_tested(one: Contrast) -> bool:
    """Failures that never happened must not weaken the other tests."""
    return one.kind == "score" or (one.kind == "failures" and bool(np.nansum(one.baseline + one.values)))


def _line(one: Contrast, p_holm: float) -> dict[str, Any]:
    found, gains = one.difference, one.by_example[2]
    return {
        "experiment": one.experiment,
        "metric": one.metric,
        "baseline": float(mean_of(one.baseline)),
        "value": float(mean_of(one.values)),
        "difference": found.value,
        "low": found.low,
        "high": found.high,
        "p_value": found.p_value,
        "p_holm": p_holm,
        "verdict": one.verdict(p_holm),
        "n": found.n,
        "unjudged": one.unjudged,
        "improved": int((gains > 0).sum()),
        "regressed": int((gains < 0).sum()),
    }


def _unlike_evaluators(first: Experiment, other: Experiment, both: str) -> list[str]:
    ours, theirs = first.record.evaluators, other.record.evaluators
    notes = [
        f"Only one of {both} was scored by {name}." for name in ours | theirs if (name in ours) != (name in theirs)
    ]
    unlike = [name for name in ours if name in theirs and differ(ours[name], theirs[name], "asks", "fingerprint")]
    change = f"another model, prompt or setting in {both}, which may explain a change"
    return notes + [f"{name} has {change}." for name in unlike]


def _aside(name: Any) -> Any:
    """A column of the data, out of the way of the comparison's own."""
    return f"data_{name}" if name in ("experiment", "metric", "baseline", "value", "baseline_output") else name
