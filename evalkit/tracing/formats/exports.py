"""Tells exports apart by their fields, whatever the file is called and however its objects are wrapped."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from evalkit.core.messages import Json
from evalkit.store.traces import SPAN_FIELDS, SpanRecord
from evalkit.tracing.formats import langfuse, langsmith, otel
from evalkit.tracing.formats.fields import read_time
from evalkit.tracing.frame import stored_cell
from evalkit.tracing.values import first

_WRAPPERS = ("data", "spans", "runs", "post", "patch", "child_runs", "traces", "trace", "result")


def read_objects(objects: Iterable[Any]) -> list[SpanRecord]:
    """The spans in parsed JSON documents or a table's rows. Raises `ValueError` for an object that is no span."""
    runs: list[Json] = []
    records = [record for value in objects for record in _read(value, runs)]
    return [*records, *langsmith.read_runs(runs)]


def _read(value: Any, runs: list[Json]) -> Iterator[SpanRecord]:
    if isinstance(value, list):
        for item in value:
            yield from _read(item, runs)
    elif not isinstance(value, dict):
        raise ValueError(f"it holds the value {str(value)[:40]!r} where a span should be")
    elif any(key in value for key in otel.ENVELOPES):
        yield from otel.read_envelope(value)
    elif "observations" in value or "observations" in (first(value, "trace") or ()):
        yield from langfuse.read_trace(value)
    elif "traceId" in value and "startTime" in value and "id" in value:
        yield langfuse.read_observation(value)
    elif "run_type" in value or "dotted_order" in value:
        runs.append(value)
        yield from _read(value.get("child_runs") or [], runs)
    elif "span_id" in value and "output_format" in value:
        yield read_row(value)
    elif first(value, *otel.SPAN_IDS) or first(value.get("context"), "span_id"):
        yield otel.read_span(value)
    elif held := [value[key] for key in _WRAPPERS if isinstance(value.get(key), list | dict)]:
        yield from _read(held, runs)
    elif any(item is not None for item in value.values()):
        raise ValueError(f"an object with the fields {list(value)[:12]} is no span that evalkit knows")


def read_row(row: Json) -> SpanRecord:
    """A row of evalkit's own frame, which may have been saved and read again."""
    fields: Json = {name: stored_cell(name, row.get(name)) for name in (*SPAN_FIELDS, "tokens")}
    fields["start_ns"], fields["end_ns"] = read_time(row.get("start_time")), read_time(row.get("end_time"))
    return SpanRecord(**fields, counted_once=True)
