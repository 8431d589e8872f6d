"""The keys that this process was given, so that none is stored where an error quotes it."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Mapping
from typing import Any

SHORTEST_KEY = 8  # characters; a shorter one is a placeholder, and would match ordinary words
LONG_KEY = 20  # a shorter one, such as "not-needed" or "lm-studio", may be an app's or a model's own words

_CREDENTIAL = re.compile(r"(?<!idempotency.)(?:key|token|secret|password|auth|authorization|cookie)$", re.IGNORECASE)
# A word or a placeholder such as YOUR_API_KEY_HERE has no run of eight with a digit, nor so many letters in a row.
_RANDOM = re.compile(r"[a-z\d]{7}\d|\d[a-z\d]{7}|[a-z]{24}", re.IGNORECASE)

_keys: set[str] = set()


def hide(key: str) -> None:
    """Remove this very key from errors, whatever its shape, unless it is short."""
    if len(key) >= SHORTEST_KEY:
        _keys.add(key)


def hide_credentials(headers: Mapping[str, Any]) -> None:
    """`hide` the headers or query parameters that are named like credentials."""
    for name, value in headers.items():
        if isinstance(value, str) and _names_a_credential(name):
            for word in value.split():
                hide(word)


def hide_environment() -> None:
    """`hide` the variables that are named like credentials and hold what looks like one."""
    for name in filter(_names_a_credential, os.environ):
        if looks_like_a_key(value := os.environ.get(name, "").strip()):
            hide(value)


def looks_like_a_key(text: str) -> bool:
    """Whether a value is long and random."""
    return len(text) >= 16 and _RANDOM.search(text) is not None


def hidden(text: str, shortest: int = 0) -> str:
    """The text with "[key]" for each key of at least this length that was passed to `hide`."""
    for key in sorted(_keys, key=len, reverse=True):
        if len(key) < shortest:
            break
        text = text.replace(key, "[key]")
    return text


@functools.lru_cache(maxsize=1024)
def _names_a_credential(name: str) -> bool:
    return _CREDENTIAL.search(name) is not None
