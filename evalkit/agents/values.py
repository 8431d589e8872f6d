"""JSON values, such as a call's arguments or an end state: when two are the same, and where they differ."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

from evalkit.core.cells import READ_LISTS_BACK, plain
from evalkit.core.errors import InputError
from evalkit.display import clip
from evalkit.tracing.values import from_text

DEEPEST = 100
_PYTHON_TEXT = re.compile(r"\s*(?:[\[{]\s*)+'.*[\]}]\s*", re.DOTALL)
_ABSENT = object()
_AS_THEY_ARE = frozenset((str, int, bool, type(None)))


def as_plain(value: Any, depth: int = 0) -> Any:
    """A copy made of dicts and lists, whatever arrays and SDK objects the value holds."""
    if type(value) in _AS_THEY_ARE:
        return value
    if depth > DEEPEST:
        raise InputError(f"A value is nested more than {DEEPEST} levels deep, or holds itself. Flatten it.")
    if type(value) not in (dict, list):
        if is_dataclass(value):
            value = {field.name: getattr(value, field.name) for field in fields(value)}
        value = value.model_dump() if hasattr(value, "model_dump") else plain(value)
    if isinstance(value, list):
        return [as_plain(item, depth + 1) for item in value]
    if isinstance(value, dict | Mapping):
        return {key: as_plain(item, depth + 1) for key, item in value.items()}
    return value


def read_cell(cell: Any) -> Any:
    """A cell that holds lists and dicts, or their JSON, as a plain value."""
    refuse_python_text(cell)
    return as_plain(from_text(cell))


def refuse_python_text(cell: Any) -> None:
    """Raise for a list or a dict as `to_csv` writes it, which would otherwise be read as one piece of text."""
    if isinstance(cell, str) and _PYTHON_TEXT.fullmatch(cell):
        raise InputError(f"{clip(cell, 60)} is a list or a dict written as text. {READ_LISTS_BACK}.")


def check_comparable(value: Any) -> None:
    """Raise if a plain value holds an object that equals only itself, so that no copy of it could ever match."""
    kind: Any = type(value)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            check_comparable(item)
    elif kind.__eq__ is object.__eq__ and not (value is None or isinstance(value, Enum) or callable(value)):
        raise InputError(
            f"expected_state holds a {kind.__name__}, which cannot be compared. "
            "Make it a dataclass or a dict, or pass an evaluator of your own."
        )


def without_nulls(value: Any) -> Any:
    """A plain value with the null fields of its dicts left out, at any depth."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def canonical(value: Any) -> Hashable:
    """A key that equal plain values share. 2 is 2.0, but neither "2" nor, for 1, True."""
    if type(value) is str or type(value) is int:
        return value
    if isinstance(value, dict):
        return frozenset([(key, canonical(item)) for key, item in value.items()])
    if isinstance(value, list):
        return (list, *map(canonical, value))
    if isinstance(value, set):
        return (set, frozenset(value))
    return (bool, value) if isinstance(value, bool) else value


def differences(actual: Any, expected: Any, path: str = "") -> Iterator[str]:
    """Each place where two plain values differ, in words."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        for key in expected | actual:
            inner = f"{path}.{key}" if path else str(key)
            yield from differences(actual.get(key, _ABSENT), expected.get(key, _ABSENT), inner)
    elif isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        for position, pair in enumerate(zip(actual, expected, strict=True)):
            yield from differences(pair[0], pair[1], f"{path}[{position}]")
    elif canonical(actual) != canonical(expected):
        yield f"{path or 'the value'} is {_shown(actual)}, expected {_shown(expected)}"


def _shown(value: Any) -> str:
    return "absent" if value is _ABSENT else "null" if value is None else clip(repr(value), 120)
