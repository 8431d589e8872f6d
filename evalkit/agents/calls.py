"""Tool calls and conversations, read from the shapes in which SDKs, traces and files hold them."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from evalkit.agents.values import DEEPEST, as_plain, refuse_python_text
from evalkit.core.errors import InputError
from evalkit.core.messages import Json
from evalkit.display import clip
from evalkit.tracing.conversation import read_messages
from evalkit.tracing.values import first, from_text, to_text

_HOLDERS = frozenset(("role", "choices", "messages"))
_ARGUMENTS = ("arguments", "args", "kwargs", "input", "parameters")
_NOT_CALLS = ("text", "thinking", "reasoning", "message")  # what stands beside the calls in a reply's parts


class NotCalls(InputError):
    """Text stands where calls should, such as prose or broken JSON."""


@dataclass(slots=True)
class Call:
    """One call of a tool.

    Attributes:
        arguments: A dict; the raw text if it is no JSON object; or `None` if only a name was given.
        result: What the tool answered, where a conversation shows it.
        turn: How many messages the user had sent by then.
    """

    name: str
    arguments: Json | str | None
    result: str | None = None
    turn: int = 0

    def __str__(self) -> str:
        if isinstance(self.arguments, dict):
            listed = ", ".join(f"{key}={value!r}" for key, value in self.arguments.items())
        else:
            listed = self.arguments or "..."
        return f"{self.name}({clip(listed, 200)})"


def tool_calls(messages: Any) -> list[Json]:
    """The calls in a conversation, a reply or a list of calls, each as `{"name", "arguments"}`.

    Arguments that are not a JSON object stay as their text.

    Examples:
        >>> call = {"id": "1", "type": "function", "function": {"name": "book", "arguments": '{"seats": 2}'}}
        >>> tool_calls([{"role": "assistant", "tool_calls": [call]}])
        [{'name': 'book', 'arguments': {'seats': 2}}]
    """
    return [{"name": call.name, "arguments": call.arguments or {}} for call in read_calls(messages)]


def read_calls(value: Any) -> list[Call]:
    """The calls in a list of calls or of names, in messages, or in either as JSON text. `None` holds no call."""
    refuse_python_text(value)
    value = as_plain(_parsed(value) if isinstance(value, str) else value)
    if isinstance(value, str):
        raise NotCalls(f"Tool calls must be a list, or one written as JSON, not the text {clip(value, 80)!r}.")
    items = [] if value is None else value if isinstance(value, list) else [value]
    if any(map(_holds_messages, items)):
        if any(map(_is_call, items)):
            raise InputError("This list mixes calls with messages. Pass a list of calls, or a conversation.")
        return calls_in(read_messages(items))
    return [_call(item) for item in items if not (isinstance(item, dict) and item.get("type") in _NOT_CALLS)]


def read_conversation(value: Any) -> list[Json]:
    """OpenAI-style messages, from those of any SDK that tracing knows."""
    refuse_python_text(value)
    messages = read_messages(as_plain(value))
    if not messages:
        raise InputError(f'messages must be a list of {{"role", "content"}}, not {clip(repr(value), 80)}.')
    return messages


def calls_in(messages: list[Json]) -> list[Call]:
    """The calls of OpenAI-style messages. Ids may repeat, so a result belongs to a call of the latest message."""
    calls: list[Call] = []
    waiting: list[tuple[Any, Call]] = []
    turn = 0
    for message in messages:
        turn += message["role"] == "user"
        if message.get("tool_calls"):
            waiting = [(made.get("id"), _call(made, turn)) for made in message["tool_calls"]]
            calls += [call for _, call in waiting]
        elif message["role"] == "tool" and waiting:
            answered = next((at for at, (key, _) in enumerate(waiting) if key == message.get("tool_call_id")), 0)
            waiting.pop(answered)[1].result = message.get("content")
    return calls


async def answer_calls(messages: list[Json], answer: Callable[[Call], Awaitable[str]]) -> None:
    """Add the result of each call in the last message."""
    last = messages[-1]
    for entry, call in zip(last["tool_calls"], calls_in([last]), strict=True):
        entry["id"] = entry.get("id") or f"call_{len(messages)}"
        messages.append({"role": "tool", "tool_call_id": entry["id"], "content": await answer(call)})


def record_call(messages: list[Json], call: Call, result: str) -> None:
    """Add a call that an agent's own code made, and its result."""
    key, function = f"call_{len(messages)}", {"name": call.name, "arguments": to_text(call.arguments)}
    made = {"id": key, "type": "function", "function": function}
    messages.append({"role": "assistant", "content": None, "tool_calls": [made]})
    messages.append({"role": "tool", "tool_call_id": key, "content": result})


def read_arguments(arguments: Any) -> Json | str:
    """Arguments as a dict, or as text where they are no JSON object. Nothing is mended: the tool would not."""
    if isinstance(arguments, dict):
        return arguments
    if not isinstance(arguments, str):
        return {} if arguments is None else repr(arguments)
    parsed = _parsed(arguments.strip() or "{}")
    return parsed if isinstance(parsed, dict) else arguments


def _not_json(constant: str) -> None:
    raise ValueError(constant)


_DECODER = json.JSONDecoder(parse_constant=_not_json)  # orjson would round a long integer, and so confuse two ids


def _parsed(text: str) -> Any:
    """The text itself if it is no JSON, or is nested too deeply to compare."""
    try:
        parsed = _DECODER.decode(text)
        return as_plain(parsed) if len(text) > DEEPEST else parsed
    except (ValueError, RecursionError):
        return text


def _is_call(item: Any) -> bool:
    """A bare call. The Responses API's `function_call`, `mcp_call` and the like are items of a conversation."""
    kind = str(first(item, "type"))
    return (kind == "tool_call" or not kind.endswith("_call")) and first(item, "function", "arguments") is not None


def _holds_messages(item: Any) -> bool:
    if not isinstance(item, dict) or _is_call(item):
        return False
    return not _HOLDERS.isdisjoint(item) or item.get("type") in ("ai", "human")


def _call(item: Any, turn: int = 0) -> Call:
    if isinstance(item, str):
        return Call(item, None)
    function = first(item, "function") or item
    name, arguments = first(function, "name"), first(function, *_ARGUMENTS)
    # Arguments under an unknown key must not pass for none, or any two such calls would match.
    if not isinstance(name, str) or (
        arguments is None and any(isinstance(from_text(one), dict) and one for one in function.values())
    ):
        raise InputError(f'A tool call is {{"name": ..., "arguments": {{...}}}}, not {clip(repr(item), 120)}.')
    return Call(name, read_arguments(arguments), None, turn)
