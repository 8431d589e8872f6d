"""What happens to a record before it is stored or exported: the user's mask, and the removal of keys."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from typing import Any

from pydantic_core import SchemaValidator, core_schema

from evalkit.core.cells import encodable
from evalkit.core.keys import hidden
from evalkit.store.traces import ScoreRecord, SpanRecord
from evalkit.tracing.values import from_text, to_json

Mask = Callable[[str, str], str | None]

MOST_CHARACTERS = 1_000_000  # of one text
MOST_OF_A_FIELD = 10_000_000  # of all the texts in a field, as JSON
_MASKED, _TOO_LARGE = "[masked]", "[too large to record: "
_REDACTED = "__REDACTED__"  # OpenInference's note
_SPAN_TEXTS = ("input", "output", "messages", "documents", "metadata", "error", "session_id")
_SCORE_TEXTS = ("explanation", "error")

_SECRET_NAME = r"(?:api[_-]?key|authorization|password|secret(?:_key|_access_key)?|(?:access|auth|api|refresh)_token)"
_OTHER_SECRET_NAME = r"(?:(?:private|subscription)[_-]key|(?:auth|session|hf|github|bot)[_-]token|headers\.cookie)"
_PREFIXED_KEY = r"(?:hf|ghp|gsk)_[a-zA-Z0-9]{30,}|AIza[a-zA-Z0-9_-]{35}"
_LOGIN = r"://[^ /:@]*:"  # before the password in an address
_SECRET_FIELD = re.compile(rf"(?:^|[._-])(?:{_SECRET_NAME}|{_OTHER_SECRET_NAME})$", re.IGNORECASE)
# Keys inside running text, such as a repr, a header or a provider's error message.
_SECRET_TEXT = re.compile(
    rf"""(?i:({_SECRET_NAME}['"]?\s?[=:]\s?['"]))[^'"]+|\b(Bearer )[\w.~+/=-]{{16,}}|(?<![\w-])sk-[\w-]{{20,}}"""
    rf"|(?i:([?&](?:key|{_SECRET_NAME})=))[\w.~+/=%-]{{8,}}"
    rf"""|({_LOGIN})[^\s/'"?,]+(?=@)|\b(?:{_PREFIXED_KEY})"""
)
_LONG_WORD = re.compile(r"[\w.~+/=-]{20,}")
# Every text is searched for these, so by pydantic's regex engine: `re` takes a hundred times as long over a prompt.
# Each pattern has few enough first letters for it to skip ahead to them. Joined into one, they take five times as long.
_ANY_SECRET = (
    rf"""(?i:{_SECRET_NAME})\\*['"]?\s?[=:]""",
    r"Bearer |(?i:[?&]key=)|sk-[a-zA-Z0-9_-]{20}",
    r"""(?i:[_-](?:key|token)|"cookie)\\*["]""",
    _LOGIN,
    _PREFIXED_KEY,
)
_may_hold_a_key = SchemaValidator(
    core_schema.union_schema([core_schema.str_schema(pattern=pattern) for pattern in _ANY_SECRET], mode="left_to_right")
).isinstance_python


def without_keys(value: Any) -> Any:
    """An error or a setting as it may be stored: providers and HTTP libraries quote keys in their errors."""
    if isinstance(value, dict):
        return {
            name: "[key]" if isinstance(item, str) and _SECRET_FIELD.search(str(name)) else without_keys(item)
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return type(value)(map(without_keys, value))
    if not isinstance(value, str):
        return value
    return _walk(encodable(hidden(value)), "", None)


def clean(record: SpanRecord | ScoreRecord, mask: Mask | None) -> None:
    """Mask a record's texts in place, remove keys, and cut what is too long to store."""
    record.error = without_keys(record.error)
    for name in _SPAN_TEXTS if isinstance(record, SpanRecord) else _SCORE_TEXTS:
        if (text := getattr(record, name)) is None:
            continue
        if len(text) > MOST_OF_A_FIELD:
            note = f"{_TOO_LARGE}{len(text):,} characters]"
            setattr(record, name, None if name in ("messages", "documents", "metadata") else note)
            continue
        text = _without_known_keys(encodable(text))
        if mask or len(text) > MOST_CHARACTERS or _may_hold_a_key(text):
            value = from_text(text)
            cleaned = _walk(value, name, mask)
            if cleaned != value:
                text = cleaned if isinstance(cleaned, str) else to_json(cleaned)
        setattr(record, name, text)


def is_hidden(value: Any) -> bool:
    """Whether nothing is left of a value but the notes that stand in for its texts."""
    if isinstance(value, dict | list):
        return bool(value) and all(map(is_hidden, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and (value in (_MASKED, _REDACTED) or value.startswith(_TOO_LARGE))


def _without_known_keys(text: str) -> str:
    """Only the long ones: a placeholder such as "not-needed" or "lm-studio" may be the app's own words."""
    if hidden(text) == text:
        return text
    return _LONG_WORD.sub(lambda word: left if len(left := hidden(word[0])) <= len(word[0]) - 15 else word[0], text)


def _walk(value: Any, path: str, mask: Mask | None) -> Any:
    if isinstance(value, dict):
        return {key: _walk(item, f"{path}.{key}", mask) for key, item in value.items()}
    if isinstance(value, list):
        return [_walk(item, path, mask) for item in value]
    if value is None or isinstance(value, bool):
        return value
    if _SECRET_FIELD.search(path):
        return "[key]"
    text = str(value)
    if (nested := from_text(text)) is not text and path.count(".") < 100:  # JSON inside JSON: a tool call's arguments
        cleaned = _walk(nested, path, mask)
        return text if cleaned == nested else to_json(cleaned)
    masked = _SECRET_TEXT.sub(r"\1\2\3\4[key]", _masked(mask, path, text) if mask else text)
    if len(masked) > MOST_CHARACTERS:
        return f"{masked[:MOST_CHARACTERS]}[cut: {len(masked) - MOST_CHARACTERS:,} more characters]"
    return value if masked == text else masked


def _masked(mask: Mask, path: str, text: str) -> str:
    try:
        masked = mask(path, text)
    except Exception as error:
        # Only the type: the message may quote the text that was to be hidden.
        logging.getLogger("evalkit").warning("The mask raised %s, so %s is hidden.", type(error).__name__, path)
        masked = None
    return _MASKED if masked is None else encodable(str(masked))
