"""An app's values as stored text, and back. Nothing here raises, or advances an iterator."""

from __future__ import annotations

import dataclasses
import re
from collections import deque
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from numbers import Number
from pathlib import PurePath
from typing import Any

import orjson

from evalkit.core.cells import encodable

_MOST_OF_A_REPR = 2_000
_MOST_OF_AN_ARRAY = 1_000
_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS
_OPAQUE = re.compile(r'"?<(?:[\w.<>]+ object at 0x\w+|\w+ \([\d, ]*\)|\d+ bytes)>"?')


def to_json(value: Any) -> str:
    """A snapshot of any value as JSON. An object with no JSON form is written as its repr."""
    try:
        return orjson.dumps(value, default=_simpler, option=_OPTIONS).decode()
    except TypeError:  # a lone surrogate, a huge integer, a tuple as a key or a cycle
        try:
            return orjson.dumps(_tamed(value, {})).decode()
        except Exception:  # a proxy, which may claim any class, or raise when asked for it
            return orjson.dumps(f"<{type(value).__name__}>").decode()


def is_opaque(value: Any) -> bool:
    """Whether this is, or is a list that has, what `to_json` writes for a value whose content it cannot see."""
    items = value if isinstance(value, list) else [value]
    return any(isinstance(item, str) and _OPAQUE.fullmatch(item) for item in items)


def is_text(value: Any) -> bool:
    """Unlike `isinstance`, this asks nothing of the value, which may be a lazy proxy or a mock."""
    return issubclass(type(value), str)


def is_stream(kind: type) -> bool:
    """Whether its values are iterators, sync or async. `hasattr` would ask a metaclass, and pydantic's is slow."""
    for names in map(vars, kind.__mro__[:-1]):  # noqa: SIM110 (`any` takes twice as long, on every span)
        if "__next__" in names or "__anext__" in names:
            return True
    return False


def to_text(value: Any) -> str | None:
    """Text as it is, `None` as null, and anything else as JSON."""
    if value is None:
        return None
    return str.__str__(value) if is_text(value) else to_json(value)


def from_text(value: Any) -> Any:
    """The object or list that a text spells in JSON, even when it was encoded twice. Otherwise the value itself."""
    if isinstance(value, str) and value[:20].lstrip().startswith(("{", "[", '"{', '"[')):
        try:
            parsed = orjson.loads(value)
        except ValueError:
            return value
        parsed = from_text(parsed) if isinstance(parsed, str) else parsed
        return value if isinstance(parsed, str) else parsed
    return value


def first(source: Any, *names: str) -> Any:
    """The first of these keys whose value is not null."""
    if isinstance(source, dict):
        for name in names:
            if (value := source.get(name)) is not None:
                return value
    return None


def describe(error: BaseException) -> str:
    """An exception as `Type: message`."""
    try:
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    except Exception:
        return type(error).__name__


def _simpler(value: Any) -> Any:
    try:
        kind = type(value)
        if hasattr(kind, "model_dump"):
            return value.model_dump(exclude_none=True, warnings=False)
        if hasattr(kind, "__dataclass_fields__"):
            # A field that its author kept out of the repr is usually a secret or something bulky.
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, set | frozenset | tuple | deque):
            return list(value)
        if isinstance(value, bytes | bytearray):
            return f"<{len(value)} bytes>"
        if kind.__module__ == "numpy" and value.size <= _MOST_OF_AN_ARRAY:
            return value.tolist()
        if hasattr(kind, "shape"):  # the repr of a frame or a tensor takes milliseconds
            return f"<{kind.__name__} {tuple(value.shape)}>"
        return (str(value) if isinstance(value, Number | PurePath | date) else repr(value))[:_MOST_OF_A_REPR]
    except Exception:
        return f"<{type(value).__name__}>"


def _tamed(value: Any, seen: dict[int, Any], depth: int = 0) -> Any:
    """Each container is written once: following every path through a graph of objects would take for ever."""
    if is_text(value):
        return encodable(str.__str__(value))
    if value is None or type(value) in (bool, float, orjson.Fragment):
        return value
    if isinstance(value, int):
        return int(value) if value.bit_length() < 64 else str(Decimal(value))
    if id(value) in seen or depth > 50:
        return "..."
    seen[id(value)] = value  # kept alive, so that its id is not used again
    if isinstance(value, dict):
        items = list(value.items())
        return {str(_tamed(key, {}, depth + 1)): _tamed(item, seen, depth + 1) for key, item in items}
    if isinstance(value, list):
        return [_tamed(item, seen, depth + 1) for item in value]
    return _tamed(_simpler(value), seen, depth + 1)
