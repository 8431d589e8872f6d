"""Reading what a server sent. A reply is paid for, so a flaw in one part of it must not cost the rest."""

from __future__ import annotations

import contextlib
import json
from typing import Any

import orjson

from evalkit.core.messages import Tokens


def read_json(body: bytes) -> Any:
    """The value, or `None` if it is no JSON. Servers also send `-Infinity`, and characters that a token cut in half."""
    with contextlib.suppress(ValueError):
        return orjson.loads(body)
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(body.decode("utf-8-sig", "replace"), parse_constant=lambda _: None)
        return orjson.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def read_usage(usage: Any, given: str = "prompt_tokens", produced: str = "completion_tokens") -> Tokens | None:
    """The counts in a `usage` object with these names, or `None`. A server that does not count may send zeros."""
    prompt = _count(usage, given)
    # Some servers count thinking in the total only, and it is billed as output.
    tokens = Tokens(prompt, max(_count(usage, produced), _count(usage, "total_tokens") - prompt))
    if not (prompt or (tokens.output and usage.get(given) == 0)):
        return None
    if details := usage.get(f"{given}_details"):
        tokens.cache_read, tokens.cache_write = _count(details, "cached_tokens"), _count(details, "cache_write_tokens")
    return tokens


def _count(counts: Any, name: str) -> int:
    """0 for what is missing or no count. Some servers and exports write numbers as text."""
    try:
        number = counts.get(name) or 0
        number = number if type(number) is int else float(number)
    except (AttributeError, TypeError, ValueError, OverflowError):
        return 0
    return int(number) if 0 <= number < 2**53 else 0
