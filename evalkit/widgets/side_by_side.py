"""Experiments' outputs, side by side."""

from __future__ import annotations

from typing import Any

import ipywidgets as w
import numpy as np
import pandas as pd

from evalkit.core.errors import InputError
from evalkit.core.frames import Table
from evalkit.display import clip, html_text
from evalkit.experiments.comparison import Comparison, compare
from evalkit.experiments.experiment import Experiment
from evalkit.experiments.views import comparison_html
from evalkit.widgets.base import View, bar, error_html, muted, watched
from evalkit.widgets.cells import card, cell_html, chip, columns_html, fields_html, folded
from evalkit.widgets.controls import Pager
from evalkit.widgets.rows import reasons
from evalkit.widgets.snapshot import cell
from evalkit.widgets.verdicts import read_verdicts

_CHANGES = ("Regressed", "Improved", "Same", "All")
_MOST_REPETITIONS, _MOST_INPUTS = 3, 12  # on a card


def comparison(a: Comparison | Experiment | str, *more: Experiment | str) -> SideBySide:
    """Read experiments' outputs side by side, starting with the examples that regressed most.

    Args:
        a: What `compare` returned; or the baseline, followed by more experiments or their names.
    """
    if isinstance(a, Comparison) == bool(more):
        raise InputError("Pass what compare returned, or else two or more experiments.")
    return SideBySide(a if isinstance(a, Comparison) else compare(a, *more))


class SideBySide(View):
    """The widget of `comparison`."""

    def __init__(self, result: Comparison) -> None:
        super().__init__(result.title)
        self._result, self._outputs = result, Table(result.outputs)
        self._judges = {judge.name: judge for judge in read_verdicts(self._outputs, None)}
        self._contrasts = [one for one in result.contrasts if one.kind != "measure"]
        prefix = len(result.experiments) > 2
        names = [clip(f"{one.experiment}: " * prefix + one.metric, 60) for one in self._contrasts]
        self._metric = watched(
            w.Dropdown(description="Metric", options=[(n, at) for at, n in enumerate(names)]), self._list
        )
        regressed = (self._contrast.by_example[2] < 0).any()
        self._change = watched(w.ToggleButtons(options=_CHANGES, value="Regressed" if regressed else "All"), self._list)
        self._table = comparison_html(result)
        self._pager = Pager(self._card, noun="example")
        self._lay_out(w.HTML(self._table), bar(self._metric, self._change), self._pager)
        self._retitle()
        self._list()

    @property
    def selection(self) -> pd.DataFrame:
        """The rows of `Comparison.outputs` for the examples that are listed."""
        keys = np.asarray(self._contrast.pairs.keys, dtype=object)[self._pager.items]
        return self._result.outputs[self._result.outputs["example_id"].isin(keys)]

    @property
    def _contrast(self) -> Any:
        return self._contrasts[self._metric.value]

    def _list(self) -> None:
        gains, change = self._contrast.by_example[2], self._change.value
        kept = {"Regressed": gains < 0, "Improved": gains > 0, "Same": gains == 0}.get(
            change, np.ones(len(gains), bool)
        )
        order = np.argsort(-gains if change == "Improved" else gains, kind="stable")
        self._pager.fill(order[kept[order]], f"{change} on {self._metric.label}" + ("" if kept.any() else ": none"))

    def _card(self, example: int) -> str:
        contrast, outputs = self._contrast, self._result.outputs
        key = contrast.pairs.keys[example]
        before, after, gain = (values[example] for values in contrast.by_example)
        rows = np.flatnonzero((outputs["example_id"] == key).to_numpy(bool))
        owners = outputs["experiment"].iloc[rows].to_numpy()
        inputs = [(name, cell_html(cell(self._outputs, name, rows[0]))) for name in self._result.inputs[:_MOST_INPUTS]]
        sides = []
        for label in self._result.experiments:
            head = f"<b>{html_text(label, 60)}</b>"
            if label == self._result.baseline:
                head += chip(contrast.metric, float(before)) + muted("baseline")
            elif label == contrast.experiment:
                head += chip(contrast.metric, float(after), None if not abs(gain) > 0 else bool(gain > 0))
            own = rows[owners == label].tolist()
            body = "".join(f'<div class="ek-part">{self._output(row)}</div>' for row in own[:_MOST_REPETITIONS])
            body += muted(f"{len(own) - _MOST_REPETITIONS} more repetitions") if own[_MOST_REPETITIONS:] else ""
            sides.append((head, self._output(own[0]) if len(own) == 1 else body or muted("not run")))
        return card([muted(f"example {clip(key, 40)}")], fields_html(inputs), columns_html(sides))

    def _output(self, row: int) -> str:
        if error := cell(self._outputs, "error", row):
            return error_html(error)
        judge = self._judges.get(self._contrast.metric)
        verdict = judge.at(row) if judge else None
        html = cell_html(cell(self._outputs, "output", row), marked=(verdict and verdict["unsupported"]) or ())
        return html + "".join(folded(name, body) for name, body in (reasons(verdict) if verdict else ()))

    def _note(self) -> str:
        return " ".join(["Paired differences with 95% intervals.", *self._result.notes])

    def _static(self) -> str:
        return self._table + self._pager.to_html()
