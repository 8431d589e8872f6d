"""One trace as a tree."""

from __future__ import annotations

from typing import Any

import ipywidgets as w
import numpy as np
import pandas as pd

from evalkit.core.cells import counted, plain
from evalkit.core.errors import InputError, choices
from evalkit.core.frames import Table
from evalkit.display import clip, format_value, html_text
from evalkit.tracing.frame import COLUMNS
from evalkit.tracing.values import from_text
from evalkit.widgets.base import View, bar, error_html, muted, watched
from evalkit.widgets.cells import card, cell_html, chip, fields_html, folded, track
from evalkit.widgets.controls import Pager

_LINES = 20  # spans on a page
_MOST_TRACES = 100  # in the list to pick from
_DEEPEST = 12  # levels that are indented
_LIMIT = 30_000  # characters of a field


def trace(spans: Any, trace_id: str | None = None) -> Trace:
    """Show one trace as a tree on a time line. Click a span to read its messages, documents and error.

    Args:
        spans: What `read_traces` returned.
        trace_id: The trace to show. By default the last, with a list of the hundred latest to pick from.
    """
    table = Table(spans)
    for name in COLUMNS:
        table.need(name, "widgets.trace", " Pass the frame from read_traces.")
    frame = spans if table.kind == "pandas" else pd.DataFrame(table.rows(), columns=COLUMNS)
    ids = frame["trace_id"].unique()
    if not len(ids):
        raise InputError("There are no spans to show. Check the path, project and since of read_traces.")
    if trace_id is not None and not (frame["trace_id"] == trace_id).any():
        raise InputError(f"There is no trace {trace_id!r}. {choices(trace_id, ids[-_MOST_TRACES:], most=3)}")
    return Trace(frame, [trace_id] if trace_id else list(ids[-_MOST_TRACES:])[::-1])


class Trace(View):
    """The widget of `trace`. It opens on the deepest span of the first failure, if there is one."""

    def __init__(self, frame: pd.DataFrame, ids: list[str]) -> None:
        super().__init__("Trace")
        self._frame = frame[frame["trace_id"].isin(ids)]
        roots = self._frame.drop_duplicates("trace_id").set_index("trace_id").loc[ids]
        failed = set(self._frame["trace_id"][self._frame["error"].notna()])
        options = [
            (f"{'✗ ' * (key in failed)}{clip(name, 30)} · {clip(plain(given) or key, 50)}", key)
            for key, name, given in zip(ids, roots["name"], roots["input"], strict=True)
        ]
        self._which = watched(w.Dropdown(description="Trace", options=options), self._load)
        self._pager, self._detail = Pager(self._line, ("Open", self._pick), _LINES, "span"), w.HTML()
        self._pager.add_class("ek-tree")
        self._lay_out(*([bar(self._which)] if len(ids) > 1 else []), self._pager, self._detail)
        self._load()

    @property
    def selection(self) -> pd.DataFrame:
        """The open span, as a frame of one row."""
        return pd.DataFrame(self._spans.iloc[[self._chosen]])

    def _load(self) -> None:
        spans = self._spans = self._frame[self._frame["trace_id"] == self._which.value]
        starts, ends = (pd.to_datetime(spans[name], utc=True) for name in ("start_time", "end_time"))
        times = np.array([(side - starts.min()).dt.total_seconds() for side in (starts, ends)], dtype=float)
        self._seconds = np.nan if np.isnan(times[1]).all() else np.nanmax(times[1])
        self._shares = np.clip(times / (self._seconds or 1), 0, 1)
        failed, depth = spans["error"].notna().to_numpy(), spans["depth"].to_numpy()
        self._chosen = int(failed.argmax())
        for below in range(self._chosen + 1, len(spans)) if failed.any() else ():
            if depth[below] <= depth[self._chosen]:
                break
            self._chosen = below if failed[below] else self._chosen
        self._pager.fill(np.arange(len(spans)), clip(spans["name"].iloc[0], 80))
        self._pick(self._chosen)
        self._retitle()

    def _span(self, position: int) -> dict[str, Any]:
        return {str(name): plain(value) for name, value in self._spans.iloc[position].items()}

    def _line(self, position: int) -> str:
        span, (start, end) = self._span(position), self._shares[:, position]
        indent = f'<span class="ek-indent" style="width: {16 * min(int(span["depth"]), _DEEPEST)}px"></span>'
        name = f"{indent}{'✗ ' * bool(span['error'])}<b>{html_text(clip(span['name'], 80))}</b> {muted(span['kind'])}"
        cells = [
            name,
            "" if np.isnan(start + end) else track(start, max(start, end)),
            "" if span["seconds"] is None else _duration(span["seconds"]),
            muted(counted(int(span["tokens"]), "token")) if span["tokens"] else "",
        ]
        kind = " ek-good" * (position == self._chosen) + " ek-failed" * bool(span["error"])
        return f'<div class="ek-span{kind}">{"".join(f"<div>{cell}</div>" for cell in cells)}</div>'

    def _pick(self, position: int) -> None:
        self._chosen, span = position, self._span(position)
        self._pager.turn_to(position)
        facts = ("kind", "model", "input_tokens", "output_tokens", "cost_usd")
        head = [f"<b>{html_text(span['name'], 200)}</b>"]
        head += [chip(name, span[name]) for name in facts if span[name] is not None]
        raw = [(name, cell_html(from_text(span[name]), _LIMIT)) for name in ("input", "output") if span[name]]
        read = [(name, cell_html(span[name], _LIMIT)) for name in ("messages", "documents") if span[name]]
        fields = [("error", error_html(span["error"]))] if span["error"] else []
        fields += read if span["messages"] else raw[:1] + read if read else raw
        rest = (raw if read else []) + [("span_id", html_text(span["span_id"]))]
        rest += [("metadata", cell_html(from_text(span["metadata"])))] if span["metadata"] else []
        self._detail.value = card(head, fields_html(fields), folded("As recorded", fields_html(rest)), tall=True)

    def _note(self) -> str:
        spans = self._spans
        parts = [clip(self._which.value, 64), *([] if np.isnan(self._seconds) else [_duration(self._seconds)])]
        parts += [counted(int(spans["tokens"].sum()), "token")] if spans["tokens"].notna().any() else []
        if spans["cost_usd"].notna().any():
            unpriced = (spans["tokens"].notna() & spans["cost_usd"].isna()).any()
            parts.append(f"{'at least ' * bool(unpriced)}${format_value(float(spans['cost_usd'].sum()))}")
        return " · ".join(parts)

    def _static(self) -> str:
        return f'{self._pager.to_html()}<div style="margin-top: 8px">{self._detail.value}</div>'


def _duration(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"
