"""Span records as one tidy frame: in tree order, with no token counted twice."""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import orjson

from evalkit.core.cells import READ_LISTS_BACK
from evalkit.core.errors import InputError
from evalkit.core.frames import Table
from evalkit.store.traces import SPAN_FIELDS, SpanRecord
from evalkit.tracing.usage import OWN_WORK
from evalkit.tracing.values import from_text, to_json, to_text

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (
    *("trace_id", "span_id", "parent_id", "depth", "name", "kind", "start_time", "end_time", "seconds", "error"),
    *("input", "output", "output_format", "messages", "documents", "model"),
    *("input_tokens", "output_tokens", "tokens", "cost_usd", "session_id", "project", "metadata"),
)
_AMOUNTS = ("input_tokens", "output_tokens", "tokens", "cost_usd")
_NUMBERS = {"input_tokens": "Int64", "output_tokens": "Int64", "tokens": "Int64", "cost_usd": "float64"}

Tree = list[tuple[int, SpanRecord]]  # (depth, span), each parent before its children


def trees(records: Iterable[SpanRecord]) -> Iterator[Tree]:
    """Each trace, oldest first. Of a repeated span the last copy counts. The records are changed in place."""
    traces: defaultdict[str, dict[str, SpanRecord]] = defaultdict(dict)
    for record in sorted(records, key=lambda record: record.start_ns or 0):
        traces[record.trace_id][record.span_id] = record
    for spans in traces.values():
        tree = _in_tree_order(spans)
        _count_once(tree)
        yield tree


def to_frame(records: Iterable[SpanRecord]) -> pd.DataFrame:
    """One row a span, with the `COLUMNS`."""
    import numpy as np
    import pandas as pd

    depths, spans = [], []
    for tree in trees(records):
        for depth, span in tree:
            depths.append(depth)
            spans.append(span)

    def values(name: str) -> list[Any]:
        return list(map(attrgetter(name), spans))

    columns: dict[str, Any] = {"depth": pd.Series(np.array(depths, dtype="int64"))}
    for name in ("start", "end"):
        columns[f"{name}_time"] = times(values(f"{name}_ns"))
    columns["seconds"] = (columns["end_time"] - columns["start_time"]) / pd.Timedelta(1, "s")
    for name in ("messages", "documents"):
        columns[name] = pd.Series([text and orjson.loads(text) for text in values(name)], dtype=object)
    for name, dtype in _NUMBERS.items():
        columns[name] = pd.Series(np.array(values(name), dtype="float64")).astype(dtype)  # type: ignore[call-overload]
    return pd.DataFrame(
        {name: columns[name] if name in columns else pd.Series(values(name), dtype="string") for name in COLUMNS},
        copy=False,
    )


def from_frame(table: Table) -> list[SpanRecord]:
    """The records of a frame that `to_frame` made, which may since have been filtered, converted or saved."""
    import pandas as pd

    def values(name: str) -> Iterable[Any]:
        if name.endswith("_ns"):
            column = name.replace("_ns", "_time")
            table.need(column)
            given: Any = table.column(column) if table.kind == "list" else table.native[column]
            moments = pd.to_datetime(given.to_numpy() if table.kind == "polars" else given, utc=True, format="ISO8601")
            numbers = pd.DatetimeIndex(moments).as_unit("ns").astype("int64").tolist()
            return [number if number > 0 else None for number in numbers]  # NaT is negative
        is_text = table.kind == "pandas" and table.columns.count(name) == 1 and table.native[name].dtype == "string"
        if is_text and name not in ("messages", "documents"):
            return table.native[name].to_numpy(dtype=object, na_value=None)  # type: ignore[no-any-return]
        return [None if cell is None else stored_cell(name, cell) for cell in table.column(name)]

    records = list(map(SpanRecord, *map(values, SPAN_FIELDS)))
    totals = values("tokens") if "tokens" in table.columns else [None] * len(records)
    for record, tokens in zip(records, totals, strict=True):
        record.tokens, record.counted_once = tokens, True
    return records


def stored_cell(name: str, cell: Any) -> Any:
    """A frame's cell as a record holds it, whatever a file or another library has made of it."""
    if cell is None or name in _NUMBERS:
        return cell
    if name not in ("messages", "documents"):
        return to_text(cell)  # a CSV file's "42" comes back as a number
    if isinstance(items := from_text(cell), str):
        raise InputError(f"{name} holds lists written as text. {READ_LISTS_BACK}, or save spans as Parquet.")
    if name == "messages":  # Parquet and polars give each message the fields of all the others, as nulls
        items = [{key: item for key, item in one.items() if item is not None or key == "content"} for one in items]
    return to_json(items)


def times(nanoseconds: Sequence[int | None]) -> pd.Series[Any]:
    """A column of UTC times."""
    import numpy as np
    import pandas as pd

    return pd.Series(pd.DatetimeIndex(np.array(nanoseconds, dtype="datetime64[ns]"), tz="UTC"))


@contextmanager
def paused_collector() -> Iterator[None]:
    """Records hold no cycles, yet the garbage collector would rescan them all, again and again, as they pile up."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _in_tree_order(spans: dict[str, SpanRecord]) -> Tree:
    children: defaultdict[str | None, list[SpanRecord]] = defaultdict(list)
    for span in spans.values():
        children[span.parent_id if span.parent_id in spans else None].append(span)
    tree: Tree = []
    seen: set[str] = set()
    # After the true roots come the spans that no root leads to, because their parents form a loop.
    for root in (*children[None], *spans.values()):
        if root.span_id in seen:
            continue
        if root.parent_id is not None:
            root.metadata = to_json({**(from_text(root.metadata) or {}), "missing_parent_id": root.parent_id})
            root.parent_id = None
        stack = [(0, root)]
        while stack:
            depth, span = node = stack.pop()
            if span.span_id not in seen:
                seen.add(span.span_id)
                tree.append(node)
                if span.span_id in children:
                    stack += [(depth + 1, child) for child in reversed(children[span.span_id])]
    return tree


def _count_once(tree: Tree) -> None:
    """Leave each span only what it reports beyond the spans beneath it, and null if that is nothing.

    Frameworks repeat a call's tokens on the spans around it, or sum them up the tree.
    """
    beneath: dict[str | None, dict[str, float]] = {}
    apart: dict[str | None, dict[str, float]] = {}  # the part of that which is in `OWN_WORK`
    for _, span in reversed(tree):
        totals = beneath.pop(span.span_id, None)
        if span.tokens is None and (span.input_tokens is not None or span.output_tokens is not None):
            span.tokens = (span.input_tokens or 0) + (span.output_tokens or 0)
        if span.counted_once or (totals is None and span.tokens is None and span.cost_usd is None):
            continue
        totals, counted = totals or {}, span.tokens is not None
        others = apart.pop(span.span_id, {})
        left_out = others if span.kind in ("llm", "embedding") and not span.sums_all else {}
        for name in _AMOUNTS:
            if (reported := getattr(span, name)) is None:
                continue
            reported += left_out.get(name, 0)
            if name in totals:
                own = reported - totals[name]
                # A span that only repeats tokens has no cost of its own, at whatever price it reckoned them.
                repeated = name == "cost_usd" and counted and span.tokens is None
                if own <= 1e-12 or repeated:
                    setattr(span, name, None)
                    continue
                setattr(span, name, own)
            totals[name] = reported
        for sums, amounts in ((beneath, totals), (apart, totals if span.kind in OWN_WORK else others)):
            above = sums.setdefault(span.parent_id, {})
            for name, total in amounts.items():
                above[name] = above.get(name, 0) + total
