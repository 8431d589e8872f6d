"""A trace's model calls and tool calls, each once, and the conversation that they make."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from evalkit.core.messages import Json
from evalkit.store.traces import SpanRecord
from evalkit.tracing.conversation import last_text, read_messages
from evalkit.tracing.values import from_text, to_json, to_text

ModelCalls = list[tuple[SpanRecord, list[Json]]]


def model_calls(spans: list[SpanRecord]) -> ModelCalls:
    """Each call once, with its messages, in the order of ending."""
    talking = [span for span in spans if span.messages and span.kind != "agent"]
    outer = wrapping(spans, talking)
    calls = [span for span in talking if span.span_id not in outer] or [span for span in spans if span.messages]
    return [(span, from_text(span.messages)) for span in sorted(calls, key=lambda span: span.end_ns or 0)]


def wrapping(spans: list[SpanRecord], inner: Iterable[SpanRecord]) -> set[str]:
    """The ids of the model-call spans that only enclose one of `inner`, as frameworks' layers do."""
    calls = {span.span_id: span for span in spans if span.kind in ("llm", "embedding")}
    outer: set[str] = set()
    for span in inner:
        while span.parent_id in calls and span.parent_id not in outer:
            outer.add(span.parent_id)
            span = calls[span.parent_id]
    return outer


def tool_calls(calls: ModelCalls, tools: list[SpanRecord]) -> list[Json]:
    """What the models asked for, then the tool spans that answer no such request, all in the order of time."""
    asked = [
        (span.end_ns or 0, {"name": call["function"]["name"], "arguments": _arguments(call["function"]["arguments"])})
        for span, messages in calls
        for call in messages[-1].get("tool_calls", ())
    ]
    names = {span.span_id: span.name for span in tools}
    made = [span for span in tools if names.get(span.parent_id or "") != span.name]
    unanswered = Counter(call["name"] for _, call in asked)
    unasked = []
    for span in made:
        unanswered[span.name] -= 1
        if unanswered[span.name] < 0:
            unasked.append(span)
    spare = [call for _, call in asked if unanswered[call["name"]] > 0]
    for span in unasked:
        arguments = _arguments(span.input)
        # The function behind a tool may have another name than the model knows it by.
        waiting = (call for call in spare if unanswered[call["name"]] > 0)
        alias = next((call["name"] for call in waiting if call["arguments"] == arguments), None)
        if alias is None:
            asked.append((span.start_ns or 0, {"name": span.name, "arguments": arguments}))
        else:
            unanswered[alias] -= 1
    return [call for _, call in sorted(asked, key=lambda timed: timed[0])]


def _arguments(text: str | None) -> Any:
    """An object where the text spells one, in JSON or, as LangChain writes it, in Python. Otherwise the text."""
    value = from_text(text or "{}")
    if isinstance(value, str) and value.startswith("{'"):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return from_text(to_json(ast.literal_eval(value)))
    return value


def continued(history: list[Json], calls: ModelCalls, tools: list[SpanRecord], answer: Any) -> list[Json]:
    """The conversation that the root was given, then the trace's tool calls and its answer."""
    returned = read_messages(answer)
    returned = returned[len(history) :] if returned[: len(history)] == history else returned
    if returned and returned[-1]["role"] == "assistant":  # it answers in messages, not in words
        answer = last_text(returned, "assistant")
    said = calls[-1][1] if calls and not any(map(_is_step, returned)) else returned
    steps = [message for message in said if _is_step(message) and message not in history]
    shown = {call["function"]["name"] for message in steps for call in message.get("tool_calls", ())}
    unshown = [span for span in tools if span.name not in shown]
    early = [span for span in unshown if calls and (span.start_ns or 0) < (calls[0][0].start_ns or 0)]
    return history + retold(None, early, None) + steps + retold(None, unshown[len(early) :], answer)


def _is_step(message: Json) -> bool:
    return message["role"] == "tool" or "tool_calls" in message


def retold(question: str | None, tools: list[SpanRecord], answer: Any) -> list[Json]:
    """The conversation of a trace in which no model call kept its messages."""
    messages: list[Json] = [] if question is None else [{"role": "user", "content": question}]
    for span in tools:
        function = {"name": span.name, "arguments": to_text(_arguments(span.input))}
        call = {"id": span.span_id, "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "content": span.error or span.output, "tool_call_id": span.span_id})
    return messages if answer is None else [*messages, {"role": "assistant", "content": to_text(answer)}]
