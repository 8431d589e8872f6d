"""Messages and documents in any library's shape, as OpenAI-style messages and plain texts.

The shapes are OpenAI's (chat and Responses), Anthropic's, Gemini's, Bedrock's, Vercel's, LangChain's,
OpenInference's and OpenTelemetry GenAI's. They differ mostly in their words for the same things, so one reader
knows all the words.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from evalkit.core.frames import Table
from evalkit.core.messages import Json
from evalkit.tracing.parts import listed_calls, read_part
from evalkit.tracing.values import first, from_text, to_json, to_text

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
_LANGCHAIN_TYPE = re.compile(r"(human|ai|system|tool|function)(?:Message(?:Chunk)?)?", re.IGNORECASE)
_HOLDERS = ("messages", "choices", "generations", "candidates", "contents", "message", "output", "input", "content")
_DOCUMENT_TEXTS = ("page_content", "content", "text", "chunk", "passage", "document", "node", "kwargs")
_MOST_DOCUMENTS = 1_000  # rows of a frame that a retriever returned


def read_messages(value: Any) -> list[Json]:
    """The messages in a request, a reply or a list. Empty if it holds none. Parts that are not text are named only."""
    messages: list[Json] = []
    for message in _found(from_text(value)):
        if message.pop("joins", False) and messages and messages[-1]["role"] == "assistant":
            messages[-1].setdefault("tool_calls", []).extend(message["tool_calls"])
        else:
            messages.append(message)
    return messages


def plain_message(message: Any) -> Json | None:
    """A copy of an OpenAI message that is only a role and a text, as most are. `None` for any other."""
    if type(message) is dict and type(text := message.get("content")) is str and text:
        role = message.get("role")
        if role in ("system", "user", "assistant") and len([*filter(None, message.values())]) == 2:
            return {"role": role, "content": text}
    return None


def as_reply(said: list[Json]) -> list[Json]:
    """A model's reply with all its calls in the last message, which is how they are told from the history's."""
    calls = [call for message in said for call in message.get("tool_calls", ())] if len(said) > 1 else []
    if calls and (not said[-1].get("tool_calls") or any(message["role"] == "tool" for message in said)):
        return [{"role": "assistant", "content": last_text(said, "assistant"), "tool_calls": calls}]
    return said


def last_text(messages: list[Json], role: str) -> str | None:
    """What this role last said in words."""
    return next((m["content"] for m in reversed(messages) if m["role"] == role and m["content"]), None)


def read_documents(value: Any) -> list[str]:
    """The texts of a retriever's result: strings, objects with a text, `(document, score)` pairs, or the two lists."""
    if isinstance(value, dict) and isinstance(held := first(value, "documents", "results", "chunks", "output"), list):
        by_query = "ids" in value and all(isinstance(item, list) for item in held)  # Chroma's
        value = [item for found in held for item in found] if by_query else held
    if isinstance(value, list) and len(value) == 2 and all(isinstance(item, list) for item in value):
        value = value[0] if all(isinstance(score, int | float) for score in value[1]) else value
    return [_document(item) for item in (value if isinstance(value, list) else [value]) if item is not None]


def retrieved(result: Any) -> str | None:
    """The texts of what a live retriever returned, as JSON. `None` if that is only ids or cannot be read."""
    try:
        value = from_text(to_text(_opened(result)))
    except Exception:  # the app's own objects may raise anything
        return None
    only_ids = isinstance(value, list) and value and all(map(_is_only_id, value))
    return None if only_ids else to_json(read_documents(value))


def _is_only_id(item: Any) -> bool:
    if isinstance(item, dict):
        return all(_is_only_id(part) for name, part in item.items() if name != "id" and not name.endswith("_id"))
    return all(map(_is_only_id, item)) if isinstance(item, list) else isinstance(item, int | float)


def _opened(value: Any, depth: int = 0) -> Any:
    """With the content of frames, series and plain objects, of which a snapshot keeps only the name."""
    kind: Any = type(value)
    if kind.__name__ in ("DataFrame", "Series") and len(value) <= _MOST_DOCUMENTS:
        return value.to_list() if kind.__name__ == "Series" else list(Table(value).rows())
    if kind in (list, tuple) and depth < 2:
        return [item if type(item) is str else _opened(item, depth + 1) for item in value]
    own = getattr(value, "__dict__", None) if kind.__repr__ is object.__repr__ else None
    return text if isinstance(text := first(own, *_DOCUMENT_TEXTS), str) else value


def has_text(document: Any) -> bool:
    """Whether a document is more than its id, score and metadata."""
    return not isinstance(document, dict) or first(document, *_DOCUMENT_TEXTS) is not None


def _document(item: Any) -> str:
    if isinstance(item, list) and len(item) == 2 and isinstance(item[1], int | float):
        return _document(item[0])
    text = first(item, *_DOCUMENT_TEXTS)
    return (to_text(item) or "") if text is None else _document(text)


def _found(value: Any) -> Iterator[Json]:
    if isinstance(value, list):
        for item in value:
            yield from _found(item)
    elif isinstance(value, dict):
        kind = value.get("type")
        if kind == "constructor" and isinstance(value.get("kwargs"), dict):
            yield from _found({"type": str((value.get("id") or [None])[-1])} | value["kwargs"])
        elif isinstance(value.get("role"), str):
            yield from _message(value, value["role"])
        elif speaker := _LANGCHAIN_TYPE.fullmatch(str(kind)):
            inner = value["data"] if isinstance(value.get("data"), dict) else value
            yield from _message(inner, speaker[1]) if "content" in inner else _items(value)
        else:
            yield from _items(value)


def _items(value: Json) -> list[Json]:
    """What an object with no role holds: messages, or as in the Responses API a call that stands beside the text."""
    calls, results = read_part(value)
    if "type" not in value or not (calls or results):
        held = list(_found(first(value, *_HOLDERS)))
        if held or not (calls or results):
            return held
    said = [{"role": "assistant", "content": None, "tool_calls": calls, "joins": True}] if calls else []
    return said + results


def _message(value: Json, role: str) -> Iterator[Json]:
    role = _ROLES.get(role.lower(), role.lower())
    listed = [] if role == "tool" else listed_calls(value)
    calls: list[Json] = []
    texts: list[str | None] = []
    silent = True

    def said() -> Json:
        message: Json = {"role": role, "content": "\n".join(filter(None, texts)) or None}
        if calls:
            message["tool_calls"] = calls
        if value.get("tool_call_id"):
            message["tool_call_id"] = to_text(value["tool_call_id"])
        return message

    content = first(value, "content", "contents", "parts", "refusal")
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            texts.append(to_text(part))
            continue
        made, results = read_part(part)
        if role == "tool" and (made or ("type" not in part and "tool_call_id" in value)):
            made, results = [], []  # a tool's own data, whatever its keys
        calls += [call for call in made if not _repeats(call, listed, part)]
        if results:
            if calls:  # they were run within the reply, which goes on
                yield said()
                calls, texts = [], []
            yield from results
            silent = False
        elif not made and part.get("type") not in ("reasoning", "thinking", "step-start") and not part.get("thought"):
            texts.append(_text(part, role))
    calls += listed
    if silent or calls or any(texts):
        yield said()


def _repeats(call: Json, listed: list[Json], part: Json) -> bool:
    """Whether a part of the content is one of the calls that are listed beside it."""
    key, name, is_bare = call["id"], call["function"]["name"], list(part) == ["type"]
    return any(is_bare or name == one["function"]["name"] or (key and key == one["id"]) for one in listed)


def _text(part: Json, role: str) -> str | None:
    kind, text = part.get("type"), first(part, "text", "content", "refusal")
    if text is not None and kind in (None, "text", "input_text", "output_text", "refusal"):
        return to_text(text)
    return to_text(part) if role == "tool" else f"[{kind or next(iter(part), 'empty')}]"
