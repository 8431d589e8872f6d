"""The data beside its verdicts: one row as a card, one column as a series, or some rows as a frame."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from evalkit.core.frames import Table
from evalkit.display import clip, format_value
from evalkit.stats.inputs import Array
from evalkit.widgets.base import error_html, muted
from evalkit.widgets.cells import LIMIT, card, cell_html, chip, fields_html, folded
from evalkit.widgets.snapshot import cell
from evalkit.widgets.verdicts import USAGE, Verdicts

TEXTS = ("input", "reference", "output", "output_a", "output_b", "claim", "conversation", "messages")
_SAMPLE = 30  # rows that decide whether a column is text
_SHORT = 32  # characters of a fact
_MOST_FIELDS, _MOST_FACTS = 12, 12


class Rows:
    """What a widget shows of each row.

    Args:
        show: The columns to show in full. By default those that a judge read, and those that hold text or lists.
        hide: Columns that the widget shows in its own way.

    Attributes:
        fields: The columns shown in full. The rest are short facts in the card's first line.
        sources: The table and column behind each name that can be filtered or sorted by.
    """

    def __init__(
        self, data: Table, judges: Sequence[Verdicts], show: Sequence[Any] | None = None, hide: Sequence[Any] = ()
    ) -> None:
        self.data, self.judges, self._show, self._hide = data, judges, show, hide
        for name in data.columns:
            data.need(name)
        own = [judge for judge in judges if judge.table is data]
        stems = [f"{judge.name}_" for judge in own]
        hidden = {*hide, *(source for judge in own for source in judge.sources.values())}
        hidden |= {stem + name for stem in stems for name in USAGE}
        rest = [name for name in data.columns if name not in hidden]
        read = read_columns(data, judges)
        if show is None:
            show = [*read, *(name for name in rest if name not in read and self._is_text(name))][:_MOST_FIELDS]
        self.fields = named_columns(data, show)
        self._facts = [name for name in rest if name not in self.fields][:_MOST_FACTS]
        self.sources: dict[Any, tuple[Table, Any]] = {name: (data, name) for name in data.columns}
        for judge in judges:
            for field, source in judge.sources.items() if judge.table is not data else ():
                name = f"{judge.name}_{field}"
                while name in self.sources:
                    name += "_"
                self.sources[name] = (judge.table, source)

    def __len__(self) -> int:
        return len(self.data)

    def judged_by(self, judges: Sequence[Verdicts]) -> Rows:
        return Rows(self.data, judges, self._show, self._hide)

    def series(self, name: Any) -> pd.Series[Any]:
        """One of `sources`, indexed by position."""
        table, source = self.sources[name]
        if table.kind == "list":
            return pd.Series(table.column(source), dtype=object)
        column = table.native[source]
        return column.reset_index(drop=True) if table.kind == "pandas" else column.to_pandas()  # type: ignore[no-any-return]

    def frame(self, positions: Array) -> Any:
        """These rows with each judge's columns as `{judge}_label` and so on, as the kind of frame that came in."""
        rows = positions.tolist()
        taken = self.data.take(rows)
        added = {}
        for name, (table, source) in self.sources.items():
            if table is not self.data:
                part = Table(table.take(rows))
                same = table.kind == self.data.kind != "list"
                added[name] = part.native[source] if same else part.column(source)
        if self.data.kind == "pandas":
            return taken.assign(**{name: getattr(values, "array", values) for name, values in added.items()})
        if self.data.kind == "polars":
            import polars as pl

            return taken.with_columns(pl.Series(name, values, strict=False) for name, values in added.items())
        return [{**row, **{name: values[at] for name, values in added.items()}} for at, row in enumerate(taken)]

    def card(self, position: int, chips: Sequence[str] | None = None, limit: int = LIMIT) -> str:
        """One row with its verdicts, their explanations and their prompts. `chips` replace the verdicts' own."""
        verdicts = [(judge, judge.at(position)) for judge in self.judges]
        if chips is None:
            chips = [verdict_chip(judge.name, verdict) for judge, verdict in verdicts]
        values = {name: format_value(cell(self.data, name, position)) for name in self._facts}
        long = [name for name, value in values.items() if len(value) > _SHORT and self._show is None]
        facts = (f"{clip(name, _SHORT)} {clip(value, _SHORT)}" for name, value in values.items() if name not in long)
        name = position if self.data.index is None else self.data.index[position]
        head = [*chips, muted(" · ".join([f"row {clip(name, 40)}", *facts]))]
        fields = [(name, self._field(name, position, verdicts, limit)) for name in (*self.fields, *long)]
        prompts = []
        for judge, verdict in verdicts:
            own = f"{judge.name}: " if len(self.judges) > 1 else ""
            fields += [(own + name, html) for name, html in reasons(verdict)]
            if messages := judge.prompt(self.data, position):
                prompts.append(folded(f"{own}prompt" if own else "Prompt", cell_html(messages, 2 * limit)))
        return card(head, fields_html(fields), *prompts)

    def _field(self, name: Any, position: int, verdicts: list[tuple[Verdicts, dict[str, Any]]], limit: int) -> str:
        value = cell(self.data, name, position)
        marked, tags = [], []
        for judge, verdict in verdicts:
            if judge.columns.get("output", "output") == name or not judge.variables:
                marked += verdict["unsupported"] if isinstance(verdict["unsupported"], list) else []
            labels = verdict["labels"]
            if isinstance(labels, list) and isinstance(value, list) and len(labels) == len(value):
                tags.append([chip("", label or "failed") + " " for label in labels])
        return cell_html(value, limit, marked=marked, tags=["".join(some) for some in zip(*tags, strict=True)])

    def _is_text(self, name: Any) -> bool:
        return name in TEXTS or any(
            isinstance(value, list | Mapping)
            or (isinstance(value, str) and (len(value) > _SHORT or value.count(" ") > 1))
            for value in self.data.column(name, 0, _SAMPLE)
        )


def read_columns(data: Table, judges: Sequence[Verdicts]) -> list[Any]:
    """The columns that the judges are known to have read."""
    sources = (
        judge.columns.get(name, name) for judge in judges for name in (*judge.variables, *(judge.optional or ()))
    )
    return list(dict.fromkeys(source for source in sources if source in data.columns))


def named_columns(data: Table, show: Sequence[Any]) -> list[Any]:
    names = [show] if isinstance(show, str) else list(show)
    for name in names:
        data.need(name, "show")
    return names


def verdict_chip(name: str, verdict: Mapping[str, Any], right: bool | None = None) -> str:
    """A judge's label with its confidence, or else its score."""
    label, score, confidence = verdict["label"], verdict["score"], verdict["confidence"]
    if label is None:
        return chip(name, "failed" if score is None else score)
    if isinstance(confidence, float):
        label = f"{label} · {confidence:.0%}"
    elif isinstance(score, float) and not score.is_integer():
        label = f"{label} · score {format_value(score)}"
    return chip(name, label, right)


def reasons(verdict: Mapping[str, Any]) -> list[tuple[str, str]]:
    """A verdict's explanation and error, each with its name."""
    found = [(name, cell_html(verdict[name])) for name in ("explanation", "explanations") if _said(verdict[name])]
    if verdict["error"]:
        found.append(("error", error_html(verdict["error"])))
    return found


def _said(value: Any) -> bool:
    return any(value) if isinstance(value, list) else bool(value)
