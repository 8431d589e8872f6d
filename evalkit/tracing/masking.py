"""What happens to a record before it is stored or exported: the user's mask, and the removal of keys."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from pydantic_core import SchemaValidator, core_schema

from evalkit.core.cells import encodable
from evalkit.core.keys import LONG_KEY, hidden, hide_environment, looks_like_a_key
from evalkit.store.traces import ScoreRecord, SpanRecord
from evalkit.tracing.values import from_text, to_json

Mask = Callable[[str, str], str | None]

MOST_CHARACTERS = 1_000_000  # of one text
MOST_OF_A_FIELD = 10_000_000  # of all the texts in a field, as JSON
_MASKED, _TOO_LARGE = "[masked]", "[too large to record: "
_REDACTED = "__REDACTED__"  # OpenInference's note
_SPAN_TEXTS = ("input", "output", "messages", "documents", "metadata", "error", "session_id")
_SCORE_TEXTS = ("explanation", "error")

# A key or a token is a credential only after one of these words: `answer_key` and `eos_token` are data.
_OF_A_KEY = (
    "api|auth|private|subscription|secret(?:[_-]?access)?"
    "|openai|azure|anthropic|claude|google|gemini|mistral|cohere|groq|deepseek|openrouter|hf|huggingface|github"
)
_SECRET_NAME = (
    rf"(?:(?:{_OF_A_KEY})[_-]?keys?|(?:{_OF_A_KEY}|access|refresh|session|bearer|bot)[_-]?token"
    r"|authorization|password|secret|headers\.cookie)"
)
_PREFIXED_KEY = r"(?:hf|ghp|gsk)_[a-zA-Z0-9]{30,}|AIza[a-zA-Z0-9_-]{35}"
_LOGIN = r"://[^ /:@]*:"  # before the password in an address
# Keys that are told by their form, or by their place in an address.
_SECRET_TEXT = re.compile(
    r"\b(Bearer )[\w.~+/=-]{16,}|(?<![\w-])sk-[\w-]{20,}"
    rf"|(?i:([?&](?:key|{_SECRET_NAME})=))[\w.~+/=%-]{{8,}}"
    rf"""|({_LOGIN})[^\s/'"?,]+(?=@)|\b(?:{_PREFIXED_KEY})"""
)
_IS = r"""\\*['"]?\s?[=:]"""
_LAST_WORD = "keys?|token|secret|password|authorization|cookie"  # of any secret name, and quicker to find
_ASSIGNED = re.compile(rf"""({_LAST_WORD}){_IS}\s?\\*(['"]?)(?:Basic |Token )?""", re.IGNORECASE)
_QUOTED, _WORD = re.compile(r"""[^'"]+"""), re.compile(r"[\w~+/-]+(?:\.[\w~+/-]+)*=*")
_PASSWORD = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])\S{6,}")
_REPR = re.compile(r"[\[(]*(?:[\w.]+\(|<[\w.]+[ :]|\{')")


def _finder(*patterns: str) -> Callable[[str], bool]:
    """Whether a text has all these, by pydantic's regex engine: `re` takes a hundred times as long over a prompt."""
    steps: list[Any] = [core_schema.str_schema(pattern=pattern) for pattern in patterns]
    return SchemaValidator(core_schema.chain_schema(steps)).isinstance_python


# Every text is searched. The engine skips ahead to a pattern's first letters only if they are few, so a short pattern
# goes before the full one, and the two searches are not joined.
_has_a_secret_name = _finder(rf"(?i:{_LAST_WORD}){_IS}", rf'(?i:{_SECRET_NAME}|[?&]key|"cookie){_IS}')
_has_a_keys_form = _finder(rf"Bearer |sk-[a-zA-Z0-9_-]{{20}}|{_LOGIN}[^ /]*@|{_PREFIXED_KEY}")
_is_secret_name = _finder(rf"(?i){_SECRET_NAME}$")
_span_texts, _score_texts = attrgetter(*_SPAN_TEXTS), attrgetter(*_SCORE_TEXTS)


def without_keys(value: Any, name: str = "") -> Any:
    """An error or a setting as it may be stored: providers and HTTP libraries quote keys in their errors."""
    if isinstance(value, dict):
        return {key: without_keys(item, f"{name}.{key}") for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(without_keys(item, name) for item in value)
    if not isinstance(value, str):
        return value
    hide_environment()
    return _walk(encodable(hidden(value)), f"error{name}", None)


def clean(record: SpanRecord | ScoreRecord, mask: Mask | None) -> None:
    """Mask a record's texts in place, remove keys, and cut what is too long. Call `hide_environment` first."""
    if record.error:
        record.error = without_keys(record.error)
    names, texts = (_SPAN_TEXTS, _span_texts) if isinstance(record, SpanRecord) else (_SCORE_TEXTS, _score_texts)
    whole = " ".join(filter(None, texts(record)))
    if not (mask or _needs_cleaning(whole)) and hidden(encodable(whole), LONG_KEY) == whole:
        return
    for name in names:
        if (text := getattr(record, name)) is None:
            continue
        if len(text) > MOST_OF_A_FIELD:
            note = f"{_TOO_LARGE}{len(text):,} characters]"
            setattr(record, name, None if name in ("messages", "documents", "metadata") else note)
            continue
        text = hidden(encodable(text), LONG_KEY)
        if mask or _needs_cleaning(text):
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


def _needs_cleaning(text: str) -> bool:
    return len(text) > MOST_CHARACTERS or _has_a_secret_name(text) or _has_a_keys_form(text)


def _without_quoted_keys(text: str, path: str) -> str:
    """In an error or a repr, any value of a secret name is a secret. In running text, only one that looks like it."""
    if not (_has_a_secret_name(text) or _has_a_keys_form(text)):
        return text
    text = _SECRET_TEXT.sub(r"\1\2\3[key]", text)
    strict = path.startswith("error") or _REPR.match(text)
    kept, done = [], 0
    for name in _ASSIGNED.finditer(text):
        if name.start() < done or not _is_secret_name(text[max(0, name.start() - 15) : name.end(1)]):
            continue
        value = name[2] and _QUOTED.match(text, name.end())
        if not (value and (strict or _PASSWORD.fullmatch(value[0]))):
            value = _WORD.match(text, name.end())
            if not (value and looks_like_a_key(value[0])):
                continue
        kept += [text[done : value.start()], "[key]"]
        done = value.end()
    return "".join([*kept, text[done:]])


def _walk(value: Any, path: str, mask: Mask | None) -> Any:
    if isinstance(value, dict):
        return {key: _walk(item, f"{path}.{key}", mask) for key, item in value.items()}
    if isinstance(value, list):
        return [_walk(item, path, mask) for item in value]
    if value is None or isinstance(value, bool):
        return value
    if _is_secret_name(path):
        return "[key]"
    text = str(value)
    if (nested := from_text(text)) is not text and path.count(".") < 100:  # JSON inside JSON: a tool call's arguments
        cleaned = _walk(nested, path, mask)
        return text if cleaned == nested else to_json(cleaned)
    masked = _without_quoted_keys(_masked(mask, path, text) if mask else text, path)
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
