"""OpenTelemetry spans: in OTLP's JSON envelope, or one object a span as the SDK, Phoenix and others write them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from evalkit.core.messages import Json
from evalkit.store.traces import SpanRecord
from evalkit.tracing.formats.attributes import fill, flatten
from evalkit.tracing.formats.fields import needed_id, read_id, read_time
from evalkit.tracing.usage import count
from evalkit.tracing.values import first, from_text, to_text

ENVELOPES = ("resourceSpans", "resource_spans", "batches")
SPAN_IDS = ("spanId", "span_id", "context.span_id")
_VALUE = re.compile(r"(?:string|bool|int|double|array|kvlist|bytes)(?:Value|_value)")
_CONTENT_EVENTS = ("gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion")
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_MESSAGE_EVENTS["gen_ai.choice"] = "assistant"


def read_envelope(envelope: Json) -> Iterator[SpanRecord]:
    for batch in first(envelope, *ENVELOPES) or ():
        project = _project(batch.get("resource"))
        for scope in first(batch, "scopeSpans", "scope_spans", "instrumentationLibrarySpans") or ():
            for span in scope.get("spans") or ():
                yield read_span(span, project)


def read_span(span: Json, project: str | None = None) -> SpanRecord:
    context = span.get("context")
    record = SpanRecord(
        trace_id=needed_id(
            first(span, "traceId", "trace_id", "context.trace_id") or first(context, "trace_id"), "trace id"
        ),
        span_id=needed_id(first(span, *SPAN_IDS) or first(context, "span_id"), "span id"),
        parent_id=read_id(first(span, "parentSpanId", "parent_span_id", "parent_id")),
        name=to_text(span.get("name")) or "",
        kind="other",
        start_ns=read_time(first(span, "startTimeUnixNano", "start_time_unix_nano", "start_time")),
        end_ns=read_time(first(span, "endTimeUnixNano", "end_time_unix_nano", "end_time")),
        error=_error(span),
        project=project or _project(span.get("resource")),
    )
    attributes = _event_content(span) | _attributes(span)
    attributes |= {
        key.removeprefix("attributes."): value for key, value in span.items() if key.startswith("attributes.")
    }
    if span.get("span_kind"):
        attributes.setdefault("openinference.span.kind", span["span_kind"])
    dropped = first(span, "droppedAttributesCount", "dropped_attributes_count", "dropped_attributes")
    fill(record, flatten(attributes), incomplete=bool(count(dropped)))
    return record


def _event_content(span: Json) -> Json:
    """GenAI's conventions have also put messages in a span's events: all in one, or one each."""
    content: Json = {}
    for event in first(span, "events", "span_events") or ():
        name, details = first(event, "name", "event_name"), _attributes(event)
        if name in _CONTENT_EVENTS:
            content |= details
        elif name in _MESSAGE_EVENTS:
            body = first(details, "content", "message")
            parts = from_text(body)
            message = parts if first(parts, "role") else {"content": parts if isinstance(parts, list) else body}
            side = "output" if name == "gen_ai.choice" else "input"
            content.setdefault(f"gen_ai.{side}.messages", []).append({"role": _MESSAGE_EVENTS[name]} | message)
    return content


def _attributes(holder: Any) -> Json:
    attributes = from_text(first(holder, "attributes")) or {}
    return _pairs(attributes) if isinstance(attributes, list) else dict(attributes)


def _pairs(pairs: list[Json]) -> Json:
    return {pair.get("key", ""): _value(pair.get("value")) for pair in pairs}


def _value(typed: Any) -> Any:
    """OTLP's `{"intValue": "3"}` and its kin, as a plain value. A field of a later version is passed over."""
    for kind, value in (typed or {}).items():
        if value is None or not _VALUE.fullmatch(kind):
            continue
        if kind.startswith("array"):
            return [_value(item) for item in value.get("values") or ()]
        if kind.startswith("kvlist"):
            return _pairs(value.get("values") or [])
        return int(value) if kind.startswith("int") else value
    return None


def _project(resource: Any) -> str | None:
    return to_text(first(_attributes(resource), "openinference.project.name", "service.name"))


def _error(span: Json) -> str | None:
    status = span.get("status")
    code = str(first(status, "code", "status_code") or first(span, "status_code", "status")).upper()
    if code != "2" and not code.endswith("ERROR"):
        return None
    if message := first(status, "message", "description") or span.get("status_message"):
        return to_text(message)
    for event in first(span, "events", "span_events") or ():
        details = _attributes(event)
        if words := [str(details[key]) for key in ("exception.type", "exception.message") if details.get(key)]:
            return ": ".join(words)
    return "error"
