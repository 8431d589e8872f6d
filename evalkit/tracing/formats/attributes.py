"""The attributes of an OpenTelemetry span, under OpenInference's names or any generation of GenAI's."""

from __future__ import annotations

from typing import Any

from evalkit.core.messages import Json, Tokens
from evalkit.store.traces import SpanRecord
from evalkit.tracing.conversation import has_text, read_documents, read_messages
from evalkit.tracing.formats.fields import INCOMPLETE, priced_at, read_kind, set_messages, set_usage
from evalkit.tracing.usage import count
from evalkit.tracing.values import first, from_text, to_json, to_text

_NAMES = {
    "kind": ("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind", "llm.request.type"),
    "input": (
        *("input.value", "gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args"),
        *("gen_ai.retrieval.query.text", "traceloop.entity.input"),
    ),
    "output": (
        *("output.value", "gen_ai.tool.call.result", "gcp.vertex.agent.tool_response"),
        *("traceloop.entity.output", "final_result"),
    ),
    "system": ("gen_ai.system_instructions",),
    "asked": ("llm.input_messages", "gen_ai.input.messages", "gen_ai.prompt", "gcp.vertex.agent.llm_request"),
    "said": ("llm.output_messages", "gen_ai.output.messages", "gen_ai.completion", "gcp.vertex.agent.llm_response"),
    "documents": ("reranker.output_documents", "retrieval.documents", "gen_ai.retrieval.documents"),
    "model": (
        *("llm.model_name", "gen_ai.response.model", "gen_ai.request.model"),
        *("embedding.model_name", "reranker.model_name"),
    ),
    "input_tokens": ("llm.token_count.prompt", "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
    "output_tokens": ("llm.token_count.completion", "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    "cache_read": ("llm.token_count.prompt_details.cache_read", "gen_ai.usage.cache_read.input_tokens"),
    "cache_write": ("llm.token_count.prompt_details.cache_write", "gen_ai.usage.cache_creation.input_tokens"),
    "cost": ("llm.cost.total", "gen_ai.usage.cost", "operation.cost"),
    "session": ("session.id", "gen_ai.conversation.id"),
    "tool": ("tool.name", "gen_ai.tool.name"),
    "metadata": ("metadata",),
}
_FIELD_OF = {name: (field, rank) for field, names in _NAMES.items() for rank, name in enumerate(names)}
_LISTS = (*_NAMES["asked"], *_NAMES["said"], *_NAMES["documents"])
_FLATTENED = tuple(f"{name}." for name in _LISTS)
_TOTALS = ("llm.token_count.total", "gen_ai.usage.total_tokens", "llm.usage.total_tokens")
_WRAPPERS = ("message", "message_content", "tool_call", "document")  # OpenInference's prefixes inside a list's item
_IGNORED = ("embedding.embeddings", "reranker.input_documents", "input.mime_type", "output.mime_type")


def fill(record: SpanRecord, attributes: Json, incomplete: bool = False) -> None:
    """Set a record's fields from a span's attributes. Those that have no field go to its metadata.

    If it is `incomplete`, its SDK dropped some. Any list with an attribute for each item may have lost items, at either
    end, so none is read.
    """
    found, rest = _sorted(attributes, incomplete)
    record.kind = read_kind(found.get("kind"))
    record.input, record.output = to_text(found.get("input")), to_text(found.get("output"))
    record.session_id = to_text(found.get("session"))
    asked, said = _messages(found.get("asked"), "user"), _messages(found.get("said"), "assistant")
    system = found.get("system") or first(first(from_text(found.get("asked")), "config"), "system_instruction")
    if system and not (asked and asked[0]["role"] == "system"):
        asked[:0] = read_messages({"role": "system", "content": from_text(system)})
    if "kind" not in found and "model" in found and (asked or "input_tokens" in found):
        record.kind = "llm"
    if record.kind == "llm":
        asked, said = asked or read_messages(record.input), said or read_messages(record.output)
    if record.kind != "tool":
        set_messages(record, asked, said)
    if record.kind == "tool" and found.get("tool"):
        record.name = str(found["tool"])
    if isinstance(documents := from_text(found.get("documents")), list):
        texts = read_documents(list(filter(has_text, documents)))
        record.documents = to_json(texts) if texts or not documents else None
    provider = first(attributes, "gen_ai.provider.name", "llm.provider", "gen_ai.system", "llm.system")
    _fill_usage(record, found, count(first(attributes, *_TOTALS)), priced_at(provider, rest.get("server.address")))
    given = from_text(found.get("metadata"))
    if rest := rest | (given if isinstance(given, dict) else {"metadata": given} if given else {}):
        record.metadata = to_json(rest)


def _fill_usage(record: SpanRecord, found: Json, total: int | None, url: str | None) -> None:
    """A count that is missing, and that the total does not tell, is unknown. So then is the list price."""
    given, produced = count(found.get("input_tokens")), count(found.get("output_tokens"))
    if produced is None and record.kind in ("embedding", "reranker") and (given, total) != (None, None):
        produced = 0
    if total is not None and given is not None and produced is None:
        produced = max(total - given, 0)
    elif total is not None and given is None and produced is not None:
        given = max(total - produced, 0)
    cached = (count(found.get(name)) or 0 for name in ("cache_read", "cache_write"))
    tokens = None if given is None or produced is None else Tokens(given, produced, *cached)
    set_usage(record, found.get("model"), tokens, found.get("cost"), url)
    record.input_tokens, record.output_tokens, record.tokens = given, produced, None if tokens else total


def _sorted(attributes: Json, incomplete: bool) -> tuple[Json, Json]:
    """Each field's value under the best name that it has here, and the attributes that are no field."""
    named: Json = {}
    flattened: dict[str, Json] = {}
    rest: Json = {}
    for key, value in attributes.items():
        if value is None or key.startswith(_IGNORED):
            continue
        if key in _FIELD_OF:
            named[key] = _nested(value) if key in _LISTS and isinstance(value, list) else value
            continue
        name = next(name for name in _FLATTENED if key.startswith(name)) if key.startswith(_FLATTENED) else ""
        if name and key[len(name) :][:1].isdecimal():
            flattened.setdefault(name[:-1], {})[key[len(name) :]] = value
        else:
            rest[key] = value
    # Not every export counts what was dropped. Python's SDK drops the oldest, and a list begins at 0 or 1.
    beheaded = (not any(key.partition(".")[0] in ("0", "1") for key in items) for items in flattened.values())
    if flattened and (incomplete or any(beheaded)):
        rest[INCOMPLETE] = True
    else:
        named |= {name: _nested(items) for name, items in flattened.items()}
    worst_first = sorted(named, key=_FIELD_OF.__getitem__, reverse=True)
    return {_FIELD_OF[name][0]: named[name] for name in worst_first}, rest


def _nested(value: Any) -> Any:
    """Dotted keys as nested objects, and numbered keys as lists in numerical order."""
    if isinstance(value, list):
        return [_nested(item) for item in value]
    if not isinstance(value, dict):
        return value
    groups: Json = {}
    for key, item in value.items():
        head, _, tail = key.partition(".")
        if item is None:
            continue
        if not tail:
            groups[head] = item
        elif isinstance(group := groups.setdefault(head, {}), dict):
            group[tail] = item
    if groups and all(map(str.isdecimal, groups)):
        return [_nested(groups[number]) for number in sorted(groups, key=int)]
    inner = next((groups.pop(name) for name in _WRAPPERS if isinstance(groups.get(name), dict)), None)
    if inner is not None:
        return _nested(groups | inner)
    return {key: item if key in ("arguments", "metadata") else _nested(item) for key, item in groups.items()}


def _messages(value: Any, role: str) -> list[Json]:
    value = from_text(value)
    if isinstance(value, list):  # older GenAI completions leave the role out
        value = [{"role": role} | item if isinstance(item, dict) else item for item in value]
    return read_messages({"role": role, "content": value} if isinstance(value, str) else value)


def flatten(attributes: Json, prefix: str = "") -> Json:
    """Attributes that were saved as nested objects, under their dotted names."""
    flat: Json = {}
    for key, value in attributes.items():
        if isinstance(value, dict) and prefix + key not in _FIELD_OF:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat
