"""The results browser."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import ipywidgets as w
import numpy as np

from evalkit.core.cells import counted, encodable
from evalkit.core.frames import Columns, Table
from evalkit.core.template import Template
from evalkit.stats.inputs import Array
from evalkit.widgets.base import View, bar, show, watched
from evalkit.widgets.controls import Filter, Pager, hashable, numbered
from evalkit.widgets.rows import Rows
from evalkit.widgets.snapshot import Snapshot
from evalkit.widgets.verdicts import read_verdicts

if TYPE_CHECKING:
    import polars as pl


def browser(
    data: Any,
    judged: Any = None,
    *,
    show: Sequence[str] | None = None,
    template: Template | str | None = None,
    columns: Columns | None = None,
) -> Browser:
    """Filter, sort, search and read rows with their verdicts.

    Args:
        data: A pandas or polars frame, or a list of dicts.
        judged: Verdicts, as for `confusion_matrix`. By default any evaluators' columns in `data`.
        show: The columns to show in full. By default those that a judge read, and any that hold text.
        template: As for `confusion_matrix`, with `columns`.
    """
    table = Snapshot(data)
    return Browser(Rows(table, read_verdicts(table, judged, template, columns), show))


class Browser(View):
    """The widget of `browser`."""

    def __init__(self, rows: Rows) -> None:
        super().__init__("Results")
        self._rows, self._names = rows, list(rows.sources)
        self._order, self._found = np.arange(len(rows)), np.ones(len(rows), dtype=bool)
        self._failed = np.zeros(len(rows), dtype=bool)
        for name, (table, source) in rows.sources.items():
            if any(table is judge.table and source == judge.sources.get("error") for judge in rows.judges):
                self._failed |= rows.series(name).notna().to_numpy()
        texts = (_searchable(table, source) for table, source in rows.sources.values())
        self._texts = [text for text in texts if text is not None]  # now, so that no key press waits for it
        self._search = watched(w.Text(placeholder="Search", layout=w.Layout(width="200px")), self._find)
        self._filter = Filter(self._names, rows.series, len(rows), self._list)
        self._sort = watched(w.Dropdown(description="Sort", options=numbered("as given", self._names)), self._arrange)
        self._direction = watched(w.Dropdown(options=[("ascending", True), ("descending", False)]), self._arrange)
        self._only_failed = watched(w.ToggleButton(description="Failed only"), self._list)
        show(self._only_failed, bool(self._failed.any()))
        self._pager = Pager(rows.card)
        self._lay_out(bar(self._search, self._filter, self._sort, self._direction, self._only_failed), self._pager)
        self._retitle()
        self._arrange()

    @property
    def selection(self) -> Any:
        """The rows that pass the search and the filter, in the order shown, with each judge's columns."""
        return self._rows.frame(self._pager.items)

    def _find(self) -> None:
        self._found = np.ones(len(self._rows), dtype=bool)
        if wanted := encodable(self._search.value.strip()):
            # Polars' regular expressions refuse an escape before anything but punctuation.
            pattern = "(?i)" + re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", wanted[:1_000])
            self._found = ~self._found
            for text in self._texts:
                self._found |= text.str.contains(pattern).fill_null(False).to_numpy()
        self._list()

    def _arrange(self) -> None:
        self._order = np.arange(len(self._rows))
        show(self._direction, self._sort.value >= 0)
        if self._sort.value >= 0:
            series = hashable(self._rows.series(self._names[self._sort.value]))
            self._order = series.sort_values(ascending=self._direction.value, kind="stable").index.to_numpy()
        self._list()

    def _list(self) -> None:
        kept: Array = self._found & self._filter.mask & (self._failed | (not self._only_failed.value))
        caption = "All rows" if kept.all() else "Matches" if kept.any() else "No row matches"
        self._pager.fill(self._order[kept[self._order]], caption + self._filter.caption)

    def _note(self) -> str:
        return counted(len(self._rows)) + (f" · {self._failed.sum():,} failed" if self._rows.judges else "")

    def _static(self) -> str:
        return self._pager.to_html()


def _searchable(table: Table, name: Any) -> pl.Series | None:
    """A column as polars text, which is the quickest to search. Numbers are not searched."""
    import polars as pl

    if table.kind != "list":
        column = table.native[name]
        if str(column.dtype) in ("String", "string", "str"):
            with suppress(UnicodeError):  # a lone surrogate
                return pl.Series(column)
        if column.dtype.is_numeric() if table.kind == "polars" else column.dtype.kind in "biuf":
            return None
    cells = table.column(name)
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {int, float, bool}:
        return None
    if kinds == {str}:
        with suppress(UnicodeError):
            return pl.Series(cells, dtype=pl.String)
    texts = ("\n".join(map(str, cell)) if isinstance(cell, list) else cell for cell in cells)
    return pl.Series([None if text is None else encodable(str(text)) for text in texts], dtype=pl.String)
