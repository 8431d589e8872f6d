"""LangSmith's runs, whole or split into a `post` and a `patch`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from evalkit.core.messages import Json
from evalkit.store.traces import SpanRecord
from evalkit.tracing.conversation import as_reply, read_documents, read_messages
from evalkit.tracing.formats.fields import needed_id, priced_at, read_id, read_kind, read_time, set_messages, set_usage
from evalkit.tracing.usage import read_tokens
from evalkit.tracing.values import first, from_text, to_json, to_text


def read_runs(parts: Iterable[Json]) -> Iterator[SpanRecord]:
    runs: dict[str, Json] = {}
    # A patch, which has no run_type, comes last in whatever order the lines were saved.
    for part in sorted(parts, key=lambda part: not part.get("run_type")):
        run = runs.setdefault(needed_id(part.get("id"), "id"), {})
        run |= {key: value for key, value in part.items() if value is not None}
    for run_id, run in runs.items():
        yield _read_run(run_id, run)


def _read_run(run_id: str, run: Json) -> SpanRecord:
    inputs, outputs, extra = (from_text(run.get(key)) for key in ("inputs", "outputs", "extra"))
    metadata = first(extra, "metadata") or {}
    # A dotted order is the path from the root, each step a time and a run's id.
    path = [step.partition("Z")[2] for step in str(run.get("dotted_order", "")).split(".")]
    record = SpanRecord(
        trace_id=read_id(run.get("trace_id")) or path[0] or run_id,
        span_id=run_id,
        parent_id=read_id(run.get("parent_run_id")) or (path[-2] if len(path) > 1 else None),
        name=to_text(run.get("name")) or "",
        kind=read_kind(run.get("run_type")),
        start_ns=read_time(run.get("start_time")),
        end_ns=read_time(run.get("end_time")),
        error=to_text(run.get("error")) or None,
        input=to_text(_unwrapped(inputs, "input")),
        output=to_text(_unwrapped(outputs, "output")),
        session_id=to_text(first(metadata, "session_id", "thread_id", "conversation_id")),
        project=to_text(run.get("session_name") or metadata.get("LANGSMITH_PROJECT")),
        metadata=to_json(metadata) if metadata else None,
        sums_all=bool(run.get("prompt_tokens") or run.get("total_cost")),
    )
    if record.kind == "retriever" and outputs:
        record.documents = to_json(read_documents(outputs))
    model, usages = None, [run if run.get("prompt_tokens") or run.get("completion_tokens") else None]
    if record.kind in ("llm", "embedding"):
        set_messages(record, read_messages(inputs), as_reply(read_messages(outputs))[:1])
        summary = first(outputs, "llm_output")
        model = first(summary, "model_name") or first(outputs, "model") or metadata.get("ls_model_name")
        usages[:0] = [first(outputs, "usage_metadata", "usage"), first(summary, "token_usage"), _streamed(outputs)]
        usages.append(metadata.get("usage_metadata"))
    tokens = next(filter(None, map(read_tokens, usages)), None)
    set_usage(record, model, tokens, run.get("total_cost"), priced_at(metadata.get("ls_provider")))
    return record


def _unwrapped(value: Any, key: str) -> Any:
    """LangSmith stores only objects, so it puts any other value under this key."""
    return value[key] if isinstance(value, dict) and list(value) == [key] else value


def _streamed(outputs: Any) -> Any:
    """A streamed call has its usage only on the generated message."""
    generation = first(outputs, "generations")
    while generation and isinstance(generation, list):
        generation = generation[0]
    message = first(generation, "message")
    return first(first(message, "kwargs") or message, "usage_metadata")
