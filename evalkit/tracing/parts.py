"""Tool calls and their results in any library's shape, as OpenAI's.

They are told by the words in a part's type or key, so that a shape nobody foresaw is still seen to be a call.
One that cannot be read gets a null name, which no agent metric accepts: left out, it would pass for no call at all.
"""

from __future__ import annotations

import functools
import re
from typing import Any

from evalkit.core.messages import Json
from evalkit.tracing.values import first, to_text

_RESULT = re.compile(r"(call|tool|function).*(output|result|response|return|error)$")
_CALL = re.compile(r"(^|_|tool|function)calls?($|_chunk$|_delta$|_item$|_request$)|tool_?(use|invocation)s?$")
_WANTED = re.compile(r"expect|gold|reference|truth|target|ideal|correct|allowed|required|forbidden", re.I)
_RUN_BY_OPENAI = ("web_search", "file_search", "code_interpreter", "image_generation")
_BUILT_IN = (*_RUN_BY_OPENAI, "computer", "shell", "local_shell", "apply_patch", "tool_search")
_IDS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "id")


def read_part(part: Json) -> tuple[list[Json], list[Json]]:
    """The calls that a part makes, and the results that it holds. Both are empty for any other part."""
    kind = str(part.get("type"))
    if "toolCallId" in part and "state" in part:  # Vercel's UI parts are named after their tool
        part = {"name": part.get("toolName") or kind.removeprefix("tool-")} | part
    elif _meaning(kind) == "result":
        return [], [_result(part)]
    elif _meaning(kind) != "call" or _held(part, "call"):
        return list(map(_call, _held(part, "call"))), list(map(_result, _held(part, "result")))
    answered = first(part, "output", "error", "errorText") is not None or kind.removesuffix("_call") in _RUN_BY_OPENAI
    return [_call(part)], [_result(part)] if answered else []


def listed_calls(message: Json) -> list[Json]:
    """The calls beside a message's content. Libraries repeat them in older or rawer forms, which come second."""
    # A dataset's `expected_tool_calls` were not made.
    made = {key: item for key, item in message.items() if not _WANTED.search(str(key))}
    calls = _held(made, "call") or _held(message.get("additional_kwargs"), "call")
    if not calls and (name := message.get("function_call_name")):
        calls = [{"name": name, "arguments": message.get("function_call_arguments_json")}]
    return list(map(_call, calls))


@functools.lru_cache(maxsize=1024)
def _meaning(word: str) -> str | None:
    word = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", word).lower()
    return "result" if _RESULT.search(word) else "call" if _CALL.search(word) else None


def _held(holder: Any, meaning: str) -> list[Any]:
    """What an object holds under keys of this meaning."""
    items = holder.items() if isinstance(holder, dict) else ()
    found = {key: item for key, item in items if item and isinstance(item, dict | list) and _meaning(key) == meaning}
    if "tool_calls" in found:
        found.pop("function_call", None)
    return [one for item in found.values() for one in (item if isinstance(item, list) else [item])]


def _call(call: Any) -> Json:
    function = first(call, "function", "custom") or call
    name = first(function, "name", "toolName", "tool_name")
    arguments = first(function, "arguments", "args", "input", "parameters", "kwargs")
    if name is None and (tool := str(first(call, "type")).removesuffix("_call")) in _BUILT_IN:
        given = {key: call[key] for key in ("queries", "code", "actions") if call.get(key)}
        name, arguments = tool, arguments or first(call, "action", "operation") or given
    # Arguments under an unknown key must not pass for none.
    if name is None or (arguments is None and _has_object(function)):
        name, arguments = None, call if function is call else arguments or call
    return {
        "id": to_text(first(call, *_IDS)),
        "type": "function",
        "function": {"name": to_text(name), "arguments": to_text(arguments) or "{}"},
    }


def _has_object(call: Json) -> bool:
    return any(isinstance(item, dict) and item and "meta" not in str(key).lower() for key, item in call.items())


def _result(part: Any) -> Json:
    content = first(part, "response", "result", "output", "content", "results", "outputs", "error", "errorText")
    if first(content, "type") in ("text", "json") and "value" in content:  # Vercel's
        content = content["value"]
    if first(part, "type") == "image_generation_call":
        content = "[image]"
    return {"role": "tool", "content": to_text(content), "tool_call_id": to_text(first(part, *_IDS))}
