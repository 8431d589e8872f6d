"""Langfuse's traces and observations."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

from evalkit.core.messages import Json, Tokens
from evalkit.store.traces import SpanRecord
from evalkit.tracing.conversation import read_documents, read_messages
from evalkit.tracing.formats.fields import needed_id, read_id, read_kind, read_time, set_messages, set_usage
from evalkit.tracing.usage import amount, count
from evalkit.tracing.values import first, from_text, to_json, to_text


def read_trace(export: Json) -> Iterator[SpanRecord]:
    """A download from the app, `{trace, observations}`, or a trace from the API, with its observations inside."""
    trace = export.get("trace") or export
    observations = export.get("observations") or trace.get("observations") or ()
    records = [read_observation({"traceId": trace.get("id")} | item) for item in observations if isinstance(item, dict)]
    roots = [record for record in records if record.parent_id is None]
    asked, answered = _text(trace.get("input")), _text(trace.get("output"))
    if len(roots) == 1:
        roots[0].input, roots[0].output = roots[0].input or asked, roots[0].output or answered
    elif asked or answered or not records:
        # Older SDKs made the trace itself the root, without an observation for it.
        root = read_observation(
            trace | {"traceId": trace.get("id"), "startTime": trace.get("timestamp"), "type": "SPAN"}
        )
        root.end_ns = max((record.end_ns or 0 for record in records), default=0) or None
        for record in roots:
            record.parent_id = root.span_id
        records.append(root)
    for record in records:
        record.session_id = to_text(trace.get("sessionId"))
        yield record


def read_observation(observation: Json) -> SpanRecord:
    metadata = from_text(observation.get("metadata"))
    failed = str(observation.get("level")).upper() == "ERROR"
    record = SpanRecord(
        trace_id=needed_id(observation.get("traceId"), "traceId"),
        span_id=needed_id(observation.get("id"), "id"),
        parent_id=read_id(observation.get("parentObservationId")),
        name=to_text(observation.get("name")) or "",
        kind=read_kind(observation.get("type")),
        start_ns=read_time(observation.get("startTime")),
        end_ns=read_time(observation.get("endTime")),
        error=(to_text(observation.get("statusMessage")) or "error") if failed else None,
        input=_text(observation.get("input")),
        output=_text(observation.get("output")),
        project=to_text(observation.get("projectId")),
        metadata=to_json(metadata if isinstance(metadata, dict) else {"metadata": metadata}) if metadata else None,
    )
    output = from_text(record.output)
    if record.kind == "llm":
        said = read_messages({"role": "assistant", "content": output} if isinstance(output, str) else output)
        set_messages(record, read_messages(record.input), said)
    elif record.kind == "retriever" and output is not None:
        record.documents = to_json(read_documents(output))
    elif first(output, "type") == "tool" and "tool_call_id" in output:  # LangChain's tools were once plain spans
        record.kind = "tool"
    tokens = _tokens(observation)
    cost = first(from_text(observation.get("costDetails")), "total") or first(
        observation, "totalCost", "calculatedTotalCost"
    )
    set_usage(
        record, observation.get("model"), tokens, amount(cost) or None
    )  # Langfuse writes 0 for a price that it lacks
    return record


def _text(value: Any) -> str | None:
    """Values are saved as JSON text, and some were encoded twice."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            value = orjson.loads(value)
    return to_text(value)


def _tokens(observation: Json) -> Tokens | None:
    """Langfuse's usage kinds do not overlap: `input` leaves out what `input_cache_read` counts."""
    usage = from_text(observation.get("usageDetails") or observation.get("usage")) or {}

    def total(*words: str) -> int:
        return sum(count(number) or 0 for kind, number in usage.items() if all(word in kind for word in words))

    cache_read = total("input", "cache_read") + total("input", "cached")
    tokens = Tokens(total("input"), total("output"), cache_read, total("input", "cache_creation"))
    return tokens if tokens.input or tokens.output else None
