"""What one trace asked, retrieved, called and answered."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

from evalkit.core.messages import Json
from evalkit.store.traces import SpanRecord
from evalkit.tracing.conversation import last_text, read_messages
from evalkit.tracing.formats.fields import EPOCH, INCOMPLETE, MICROSECOND
from evalkit.tracing.frame import Tree
from evalkit.tracing.masking import is_hidden
from evalkit.tracing.steps import continued, model_calls, retold, tool_calls, wrapping
from evalkit.tracing.usage import OWN_WORK
from evalkit.tracing.values import first, from_text, is_opaque, to_text

_QUESTIONS = ("input", "question", "query", "query_str", "user_input", "prompt", "message", "text")
_ANSWERS = ("answer", "output", "response", "result", "final_output", "reply", "text")
# These say what happened, so no argument takes their place.
OURS = (
    *("trace_id", "start_time", "arguments", "output", "tool_calls", "messages"),
    *("error", "seconds", "tokens", "cost_usd"),
)
_SPEAKERS = ("chain", "agent", "llm", "other")


def trace_row(tree: Tree) -> Json:
    """One trace as plain values."""
    everything = [span for _, span in tree]
    root = max((span for depth, span in tree if not depth), key=lambda span: (span.end_ns or 0) - (span.start_ns or 0))
    spans = list(_without(tree, ("guardrail", "evaluator"))) or everything
    calls = model_calls(spans)
    start = min((span.start_ns for span in everything if span.start_ns), default=None)
    end = max((span.end_ns for span in everything if span.end_ns), default=None)
    question = _question(root, spans)
    answer = None if root.error else _answer(root, spans)
    tools = [span for span in spans if span.kind == "tool"]
    called = tool_calls(calls, tools)
    arguments = from_text(root.input) if root.output_format and not root.messages else None
    if history := read_messages(first(arguments, "messages")):
        names = {call["name"] for call in called}
        messages = continued(history, calls, [span for span in tools if span.name in names], answer)
    else:
        messages = calls[-1][1] if calls else retold(question, tools, answer)
    row: Json = {
        "trace_id": root.trace_id,
        "name": root.name,
        "start_time": start and EPOCH + start // 1000 * MICROSECOND,
        "input": question,
        "reference": _chunks(spans),
        "output": answer,
        "tool_calls": called,
        "messages": messages,
        "error": root.error,
        "seconds": (end - start) / 1e9 if start and end else None,
        **_spent(tree),
        "session_id": next((span.session_id for span in everything if span.session_id), None),
        "project": root.project,
        "metadata": from_text(root.metadata) or {},
    }
    row |= dict.fromkeys(_unknown(root, spans, messages))
    row |= {name: None for name in ("reference", "output") if is_opaque(row[name])}
    row = with_arguments(row, arguments if isinstance(arguments, dict) else {})
    # A judge that read the note in place of the text would give a score all the same.
    judged = {"input", "reference", "output", *(row["arguments"].keys() - OURS)}
    return row | {name: None for name in judged if is_hidden(row[name])}


def _unknown(root: SpanRecord, spans: list[SpanRecord], messages: list[Json]) -> Iterator[str]:
    """The columns that would mislead, because an SDK dropped or hid what they are made of."""
    if is_hidden([message["content"] for message in messages if message.get("content")]):
        yield "messages"
    for span in spans:
        if f'"{INCOMPLETE}"' not in (span.metadata or ""):
            continue
        if span.kind in ("retriever", "reranker", "other") and span.documents is None:
            yield "reference"
        if span.kind in ("llm", "other") and not (span.messages and span.input and _has_reply(span)):
            yield from ("messages", "tool_calls", *(["output"] if root.output is None else []))


def _has_reply(span: SpanRecord) -> bool:
    return bool(from_text(span.messages)[-1]["role"] == "assistant")


def with_arguments(row: Json, arguments: Json) -> Json:
    """The row with its root's arguments, together and each as a column."""
    return row | {"arguments": arguments} | {name: value for name, value in arguments.items() if name not in OURS}


def _without(tree: Tree, kinds: tuple[str, ...]) -> Iterator[SpanRecord]:
    """The spans that are neither of these kinds nor beneath one."""
    skipping_below = None
    for depth, span in tree:
        if skipping_below is None or depth <= skipping_below:
            skipping_below = depth if span.kind in kinds else None
            if skipping_below is None:
                yield span


def _spent(tree: Tree) -> Json:
    """A total is unknown if a model call that succeeded lacks its part."""
    spans = [span for _, span in tree]
    counted = [span for span in spans if span.tokens is not None]
    covered = wrapping(spans, counted) | {span.span_id for span in counted}
    for span in spans:  # a call may be counted on the span around it instead
        if span.parent_id in covered and span.kind == "llm":
            covered.add(span.span_id)
    if any(span.kind == "llm" and not span.error and span.span_id not in covered for span in spans):
        return {"tokens": None, "cost_usd": None}
    costs = [span.cost_usd for span in spans if span.cost_usd is not None]
    priced = _priced_above(spans)
    return {
        "tokens": sum(span.tokens or 0 for span in counted) if counted else None,
        "cost_usd": sum(costs) if costs and all(span.span_id in priced for span in counted) else None,
    }


def _priced_above(spans: list[SpanRecord]) -> set[str]:
    """The spans whose cost is given, by themselves or by a span around them."""
    priced: dict[str | None, bool] = {}  # and whether that cost is one model call's alone
    for span in spans:
        if span.parent_id in priced and not (priced[span.parent_id] and span.kind in OWN_WORK):
            priced[span.span_id] = priced[span.parent_id]
        elif span.cost_usd is not None:
            priced[span.span_id] = span.kind == "llm"
    return set(filter(None, priced))


def _question(root: SpanRecord, spans: list[SpanRecord]) -> str | None:
    speakers = (span for span in spans if span.kind in _SPEAKERS)
    asking = next((span for span in (root, *speakers) if span.input not in (None, "{}")), None)
    if asking is None:
        return None
    return asking.input if asking.messages else _gist(asking.input, "user", _QUESTIONS)


def _answer(root: SpanRecord, spans: list[SpanRecord]) -> Any:
    if root.output is not None and root.output_format == "text":
        return root.output
    if root.output is not None and root.output_format == "json":
        with suppress(ValueError):  # masked or cut
            value = orjson.loads(root.output)
            if isinstance(value, list) and any(map(_is_chunk, value)):
                return "".join(map(_streamed_text, value)) or None
            return last_text(read_messages(value), "assistant") if first(value, "choices") else value
    # Where the root has no output, the step that ended last answered. A last call with no words leaves no answer.
    helpers = not root.output_format  # a framework's steps hand the answer up; a `traceable` helper's result is its own
    ended = [span for span in spans if span.messages or (helpers and span.kind in _SPEAKERS and span.output)]
    answering = root if root.output is not None else max(ended, key=lambda span: span.end_ns or 0, default=root)
    return answering.output if answering.messages else _gist(answering.output, "assistant", _ANSWERS)


def _is_chunk(item: Any) -> bool:
    return first(item, "object", "type") in ("chat.completion.chunk", "response.output_text.delta")


def _streamed_text(event: Any) -> str:
    """The words in an event of an OpenAI stream that a generator handed on."""
    choice = next((choice for choice in first(event, "choices") or () if not first(choice, "index")), None)
    text = first(first(choice, "delta"), "content", "refusal") or (_is_chunk(event) and first(event, "delta"))
    return text if isinstance(text, str) else ""


def _gist(text: Any, role: str, keys: tuple[str, ...]) -> str | None:
    """The words inside a framework's input or output. A structure with no evident text stays whole, as JSON."""
    value = from_text(text)
    if isinstance(value, str) or value is None:
        return value
    if said := last_text(read_messages(value), role):
        return said
    if (inner := first(value, *keys)) is None and isinstance(value, dict) and len(value) == 1 and role == "user":
        (inner,) = value.values()
    return to_text(text) if inner is None else inner if isinstance(inner, str) else _gist(inner, role, keys)


def _chunks(spans: list[SpanRecord]) -> list[str] | None:
    sources = [span for span in spans if span.documents is not None]
    sources = [span for span in sources if span.kind == "reranker"] or sources
    ids = {span.span_id for span in sources}
    outermost = [span for span in sources if span.parent_id not in ids]
    return list({text: None for span in outermost for text in from_text(span.documents)}) if sources else None
