"""The pager and the filter, which most widgets share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets as w
import numpy as np

from evalkit.core.cells import counted, encodable
from evalkit.display import clip, html_text
from evalkit.stats.inputs import Array, factorize
from evalkit.widgets.base import bar, button, muted, show, watched

_MOST_VALUES = 200  # in a filter's list


class Pager(w.VBox):  # type: ignore[misc]
    """Items a few at a time. Only those on the page are rendered, or sent to the browser.

    Args:
        render: The HTML of an item.
        action: The text of a button on each item, and what it does with that item.
        size: The items on a page.
        noun: What they are.
    """

    def __init__(
        self,
        render: Callable[[int], str],
        action: tuple[str, Callable[[int], object]] | None = None,
        size: int = 5,
        noun: str = "row",
    ) -> None:
        self.items: Array = np.arange(0)
        self._render, self._start, self._size, self._noun = render, 0, size, noun
        self._summary, self._place = w.HTML(_dom_classes=["ek-grow"]), w.HTML()
        self._back = button("Previous", lambda: self.turn_to(self._start - size))
        self._forward = button("Next", lambda: self.turn_to(self._start + size))
        self._cards = [w.HTML() for _ in range(size)]
        self._slots = [
            w.VBox([card, self._button(slot, *action)], _dom_classes=["ek-slot"]) if action else card
            for slot, card in enumerate(self._cards)
        ]
        top = bar(self._summary, self._place, self._back, self._forward)
        super().__init__([top, *self._slots], _dom_classes=["ek-stack"])

    def fill(self, items: Array, caption: str) -> None:
        """Show these items under a caption of plain text."""
        self.items = items
        self._summary.value = f"<b>{html_text(caption)}</b>" + (
            muted(f" · {counted(len(items), self._noun)}") if len(items) else ""
        )
        self.turn_to(0)

    def to_html(self) -> str:
        return f'<div style="margin: 8px 0">{self._summary.value}</div>' + "".join(card.value for card in self._cards)

    def turn_to(self, place: int) -> None:
        """Render the page that holds this place among the items."""
        self._start = max(0, min(place, len(self.items) - 1)) // self._size * self._size
        page = self.items[self._start : self._start + self._size].tolist()
        for slot, card in enumerate(self._cards):
            card.value = self._render(page[slot]) if slot < len(page) else ""
            show(self._slots[slot], slot < len(page))
        self._place.value = muted(f"{self._start + 1:,}–{self._start + len(page):,}")
        self._back.disabled, self._forward.disabled = not self._start, self._start + self._size >= len(self.items)
        for control in (self._place, self._back, self._forward):
            show(control, len(self.items) > self._size)

    def _button(self, slot: int, text: str, action: Callable[[int], object]) -> w.Button:
        def act() -> None:
            if self._start + slot < len(self.items):
                action(int(self.items[self._start + slot]))

        return button(text, act)


class Filter(w.HBox):  # type: ignore[misc]
    """Keeps the rows that have one value in one column. A column's values are counted only when it is picked.

    Attributes:
        mask: Whether each row is kept.
    """

    def __init__(
        self, names: Sequence[Any], column: Callable[[Any], Any], length: int, changed: Callable[[], object]
    ) -> None:
        self._names, self._read, self._changed, self._length = list(names), column, changed, length
        self.mask, self._codes = np.ones(length, dtype=bool), np.zeros(length, dtype=int)
        self._column = watched(w.Dropdown(description="Filter", options=numbered("no filter", names)), self._list)
        self._value = watched(w.Dropdown(options=[("all", -2)], _dom_classes=["ek-hidden"]), self._keep)
        super().__init__([self._column, self._value], _dom_classes=["ek-bar"])

    def pick(self, name: Any) -> None:
        self._column.value = self._names.index(name)

    @property
    def caption(self) -> str:
        """The filter in words, to append to a sentence. Empty if it keeps every row."""
        if self._value.value in (None, -2):
            return ""
        return f" where {self._column.label} is {self._value.label.rpartition(' (')[0]}"

    def _list(self) -> None:
        options = [("all", -2)]
        if self._column.value >= 0:
            self._codes, values = factorize(hashable(self._read(self._names[self._column.value])), "A filter")
            sizes = np.bincount(self._codes + 1, minlength=1)
            commonest = [code for code in np.argsort(-sizes, kind="stable")[:_MOST_VALUES].tolist() if sizes[code]]
            options += [(f"{clip(values[at - 1] if at else 'null', 40)} ({sizes[at]:,})", at - 1) for at in commonest]
        self._value.value = -2
        self._value.options = options
        show(self._value, self._column.value >= 0)

    def _keep(self) -> None:
        everything = self._value.value in (None, -2)
        self.mask = np.ones(self._length, dtype=bool) if everything else self._codes == self._value.value
        self._changed()


def numbered(none: str, names: Sequence[Any]) -> list[tuple[str, int]]:
    """A dropdown's options: one for no choice, which is -1, then each name with its position."""
    return [(none, -1), *((clip(name, 40), position) for position, name in enumerate(names))]


def hashable(series: Any) -> Any:
    """A pandas column in which lists, dicts and arrays have become text, so that it can be counted and sorted."""
    from pandas.api.types import infer_dtype

    mixed = series.dtype == object and infer_dtype(series) in ("mixed", "mixed-integer", "unknown-array")
    return series.map(lambda value: encodable(str(value)), na_action="ignore") if mixed else series
