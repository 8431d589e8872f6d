"""One judge's confusion matrix: a grid of buttons, with its statistics and its threshold."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as w
import numpy as np
import pandas as pd

from evalkit.display import clip, html_table, html_text, html_value
from evalkit.stats import Agreement, agreement
from evalkit.stats.inputs import Array
from evalkit.widgets.base import button, flag, muted, name_html, quiet, watched
from evalkit.widgets.threshold import Ranking

_MOST_SHOWN = 12  # classes in the grid; rarer ones share the last row and column
_BLUE, _ORANGE, _GREY = "0, 132, 208", "230, 110, 0", "128, 128, 128"


class Axis:
    """The classes along both sides of the grid. Failed rows have a place after them.

    Attributes:
        codes: The classes that have a place of their own.
        names: The text of each place.
        places: The place of each class, and last of code -1.
    """

    def __init__(self, labels: list[Any], truth: Array) -> None:
        self.labels, self.codes = labels, list(range(len(labels)))
        if len(labels) > _MOST_SHOWN:
            sizes = np.bincount(truth[truth >= 0], minlength=len(labels))
            self.codes = sorted(np.argsort(-sizes, kind="stable")[: _MOST_SHOWN - 1].tolist())
        self.names = [clip(labels[code], 40) for code in self.codes] + ["(other)"] * (len(labels) > _MOST_SHOWN)
        self.places = np.full(len(labels) + 1, len(self.codes))
        self.places[self.codes], self.places[-1] = range(len(self.codes)), len(self.names)


class Panel(w.VBox):  # type: ignore[misc]
    """It calls `picked` with a cell's row and column when that is clicked, and `moved` when its threshold moves.

    Attributes:
        given: The code of the judge's own label for each row.
        codes: The same at the threshold now set.
        agreement: Its statistics over the rows last measured.
    """

    agreement: Agreement

    def __init__(
        self,
        name: str,
        axis: Axis,
        given: Array,
        ranking: Ranking | None,
        picked: Callable[[Panel, int, int], object],
        moved: Callable[[Panel], object],
    ) -> None:
        self.name, self.given, self.codes, self._axis = name, given, given, axis
        size = len(axis.names)
        self._cells = {
            (row, column): button("", partial(picked, self, row, column), "ek-cell")
            for row in range(size)
            for column in range(size + 1)
        }
        self._tiles = w.HTML()
        self._recalls, self._precisions = [w.HTML() for _ in axis.names], [w.HTML() for _ in axis.names]
        self.slider: Any = None
        children = [self._tiles, self._grid()]
        if ranking:
            self.codes = ranking.codes(ranking.start)
            children.append(self._threshold(ranking, moved))
        super().__init__(children, _dom_classes=["ek-stack"])

    def measure(self, truth: Array, kept: Array, positive: Any, clusters: Array | None) -> None:
        """Count again, over the kept rows."""
        labels = self._axis.labels
        classes = pd.Index(labels, dtype=object)
        sides = [pd.Series(pd.Categorical.from_codes(codes[kept], classes)) for codes in (truth, self.codes)]
        with quiet():
            keys = None if clusters is None else pd.Series(clusters[kept])
            self.agreement = agreement(*sides, labels=labels, positive=positive, clusters=keys)
        result = self.agreement
        tiles = {"accuracy": result.accuracy, "balanced accuracy": result.balanced_accuracy, "kappa": result.kappa}
        tiles["majority baseline"] = result.baseline
        self._tiles.value = f'<div class="ek-title">{html_text(self.name, 80)}</div>{_tiles(tiles)}'
        for place, statistics in enumerate(self._per_class()):
            self._recalls[place].value = f'<div class="ek-stat">{html_value(statistics["recall"])}</div>'
            self._precisions[place].value = f'<div class="ek-stat">{html_value(statistics["precision"])}</div>'

    def draw(self, shares: bool) -> None:
        names, counts = [*self._axis.names, "failed"], self._counts()
        for (row, column), cell in self._cells.items():
            number, share = counts[row, column], counts[row, column] / max(counts[row].sum(), 1)
            unclear = column == len(names) - 1 or row == column == len(self._axis.codes)
            hue = _GREY if unclear else _BLUE if row == column else _ORANGE
            with cell.hold_sync():
                cell.description = ("<1%" if 0 < share < 0.005 else f"{share:.0%}") if shares else f"{number:,}"
                cell.tooltip = f"truth {names[row]}, judged {names[column]}: {number:,} ({share:.1%} of the row)"
                cell.disabled = not number
            cell.style.button_color = f"rgba({hue}, {0.14 + 0.5 * share:.2f})" if number else f"rgba({_GREY}, 0.12)"

    def mark(self, chosen: tuple[int, int] | None) -> None:
        for place, cell in self._cells.items():
            flag(cell, "ek-on", place == chosen)

    def to_html(self) -> str:
        """The grid as a plain table."""
        counts = self._counts()
        # Trailing spaces keep a class apart from a heading of its name, and from a class that is clipped alike.
        names = [name + " " * (place + 1) for place, name in enumerate(self._axis.names)]
        rows = [
            {"truth ↓  judged →": name, **dict(zip([*names, "failed"], numbers, strict=True))}
            for name, numbers in zip(names, counts.tolist(), strict=True)
        ]
        for row, statistics in zip(rows, self._per_class(), strict=False):
            row |= {key: statistics[key] for key in ("precision", "recall")}
        marks = {
            (row, names[column]): "good" if row == column else "bad"
            for row, column in np.argwhere(counts[:, :-1]).tolist()
            if not row == column == len(self._axis.codes)
        }
        return f"<div>{self._tiles.value}{html_table(rows, marks=marks)}</div>"

    def _counts(self) -> Array:
        places, size = self._axis.places, len(self._axis.names)
        counts = np.zeros((size, size + 1), dtype=int)
        np.add.at(counts, (places[:-1, None], places[None, :]), self.agreement.counts.astype(int))
        return counts

    def _per_class(self) -> list[Any]:
        return [self.agreement.per_class[self.agreement.labels[code]] for code in self._axis.codes]

    def _grid(self) -> w.GridBox:
        def text(value: str, kind: str, quiet: bool = False) -> w.HTML:
            return w.HTML(f'<div class="ek-{kind}">{muted(value) if quiet else name_html(value)}</div>')

        names = self._axis.names
        children = [text("truth ↓  judged →", "side", True), *(text(name, "head") for name in names)]
        children += [text("failed", "head", True), text("recall", "head", True)]
        for row, name in enumerate(names):
            children += [
                text(name, "side"),
                *(self._cells[row, at] for at in range(len(names) + 1)),
                self._recalls[row],
            ]
        children += [text("precision", "side", True), *self._precisions]
        dense = len(names) > 6
        width = f"minmax({min(94, 640 // max(len(names), 1))}px, min-content)"  # a long word widens its column
        layout = w.Layout(grid_template_columns=f"minmax(112px, min-content) repeat({len(names)}, {width}) 50px 88px")
        return w.GridBox(children, layout=layout, _dom_classes=["ek-grid", "ek-dense"] if dense else ["ek-grid"])

    def _threshold(self, ranking: Ranking, moved: Callable[[Panel], object]) -> w.HBox:
        low, high = float(np.nanmin(ranking.values)), float(np.nanmax(ranking.values))
        low, high = (0.0, 1.0) if low >= 0 and high <= 1 else (low, high)
        step = 10.0 ** np.floor(np.log10(high - low or 1) - 2)
        slider = self.slider = w.FloatSlider(
            ranking.start, min=low, max=high, step=step, readout_format=".3g", layout=w.Layout(width="200px")
        )

        def move() -> None:
            self.codes = ranking.codes(slider.value)
            moved(self)

        caption = muted(f"Say “{self._axis.names[ranking.high]}” at {ranking.measure} ≥")
        reset = button("Reset", lambda: setattr(slider, "value", ranking.start))
        return w.HBox([w.HTML(caption), watched(slider, move), reset], _dom_classes=["ek-bar"])


def _tiles(values: dict[str, Any]) -> str:
    """A few headline numbers in a line, each over its interval."""
    tiles = (
        f'<div><div class="ek-name">{name}</div><b>{html_value(value)}</b></div>' for name, value in values.items()
    )
    return f'<div class="ek-tiles">{"".join(tiles)}</div>'
