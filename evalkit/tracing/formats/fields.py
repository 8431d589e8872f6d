"""What every export has, each in its own spelling: ids, times, kinds and usage."""

from __future__ import annotations

import base64
import re
from datetime import UTC, datetime, timedelta
from typing import Any

from evalkit.core.messages import Json, Tokens
from evalkit.store.traces import SpanRecord
from evalkit.tracing.conversation import as_reply, last_text
from evalkit.tracing.usage import Usage, amount
from evalkit.tracing.values import to_json, to_text

_HEX = re.compile(r"(?:0x)?([0-9a-f]{16}|[0-9a-f]{32})", re.IGNORECASE)
_BASE64 = re.compile(r"[\w+/-]{11}=|[\w+/-]{22}==", re.ASCII)
_MAKERS = re.compile(
    r"openai|azure|anthropic|google|gemini|gcp|vertex|aws|bedrock|mistral|deepseek|cohere|perplexity|voyage|\bx.?ai",
    re.IGNORECASE,
)
EPOCH, MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
INCOMPLETE = "attributes_were_dropped"  # in a span's metadata

_KINDS = {
    "llm": ("llm", "chat", "text_completion", "generate_content", "generation"),
    "embedding": ("embedding", "embeddings"),
    "retriever": ("retriever", "retrieval"),
    "reranker": ("reranker", "rerank"),
    "tool": ("tool", "execute_tool"),
    "agent": ("agent", "invoke_agent", "create_agent"),
    "chain": ("chain", "invoke_workflow", "workflow", "task", "span", "prompt", "parser"),
    "guardrail": ("guardrail",),
    "evaluator": ("evaluator",),
}
_KIND_OF = {word: kind for kind, words in _KINDS.items() for word in words}


def read_kind(word: Any) -> str:
    return _KIND_OF.get(str(word).strip().lower(), "other")


def read_id(value: Any) -> str | None:
    """An OpenTelemetry id in hex or base64 as lower-case hex. Any other id stays as it is. Empty is null."""
    text = "" if value is None else str(value).strip()
    if match := _HEX.fullmatch(text):
        return match[1].lower() if match[1].strip("0") else None
    if _BASE64.fullmatch(text):
        return base64.b64decode(text.replace("-", "+").replace("_", "/")).hex()
    return text or None


def needed_id(value: Any, name: str) -> str:
    if (text := read_id(value)) is None:
        raise ValueError(f"a span has no {name}")
    return text


def read_time(value: Any) -> int | None:
    """Nanoseconds since 1970, from ISO 8601 (UTC unless it says otherwise) or a count in any usual unit."""
    if value is None or value == "":
        return None
    if isinstance(value, str):
        value = value.strip()
        try:
            value = int(value) if value.isdecimal() else datetime.fromisoformat(value)
        except ValueError:
            raise ValueError(f"the time {value!r} is neither ISO 8601 nor a count since 1970") from None
    if isinstance(value, datetime):
        moment = value if value.tzinfo else value.replace(tzinfo=UTC)
        nanoseconds = (moment - EPOCH) // MICROSECOND * 1000 + getattr(value, "nanosecond", 0)
    else:
        # The units are a thousand times apart, so for any time after 1973 the size tells them apart.
        nanoseconds = int(
            value * (1 if value >= 1e17 else 10**3 if value >= 1e14 else 10**6 if value >= 1e11 else 10**9)
        )
    if abs(nanoseconds) >= 2**63:
        raise ValueError(f"the time {value} is out of range")
    return nanoseconds or None


def priced_at(provider: Any, address: Any = None) -> str | None:
    """The address to price a call by. A list price is the maker's: an open model that another serves may be free."""
    if address:
        return str(address) if "://" in str(address) else f"https://{address}"
    return None if not provider or _MAKERS.search(str(provider)) else "unlisted"


def set_usage(record: SpanRecord, model: Any, tokens: Tokens | None, cost: Any, url: str | None = None) -> None:
    """The cost is the one that the export gives, or else the model's list price."""
    record.model, record.cost_usd = to_text(model) or None, amount(cost)
    if tokens:
        record.input_tokens, record.output_tokens = tokens.input, tokens.output
        if record.cost_usd is None:
            record.cost_usd = Usage(record.model, tokens, url=url).cost_usd


def set_messages(record: SpanRecord, asked: list[Json], said: list[Json]) -> None:
    """A model call's input is what the user last said, and its output is the reply's text, as in `wrap_openai`."""
    said = as_reply(said) if record.kind == "llm" else said
    if asked or said:
        record.messages = to_json(asked + said)
    if asked:
        record.input = last_text(asked, "user")
    if said:
        record.output = last_text(said, "assistant")
