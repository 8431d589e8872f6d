"""One cell of a frame: whether it is missing, and how it reads as text."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

READ_LISTS_BACK = "A CSV or Excel file holds lists as text: read the column back with .map(ast.literal_eval)"
_WRITTEN_LIST = re.compile(r"""\s*\[\s*['"].*['"]\s*\]\s*""", re.DOTALL)


def is_missing(value: Any) -> bool:
    """Whether a cell is None, NaN, `pd.NA` or `pd.NaT`. Empty text and empty lists are values."""
    if isinstance(value, str):
        return False
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    return hasattr(value, "is_integer") and bool(value != value)


def is_number(value: object) -> bool:
    """Whether this is a finite number of any numeric type. A bool is not."""
    return isinstance(value, float | int | Real | Decimal) and not isinstance(value, bool) and math.isfinite(value)


def is_written_list(value: object) -> bool:
    """Whether this is a list of texts that was saved as text, such as `"['a', 'b']"`."""
    return isinstance(value, str) and _WRITTEN_LIST.fullmatch(value) is not None


def plain(value: Any) -> Any:
    """A cell as plain Python: `None` for every kind of missing, lists for arrays, tuples and series."""
    if type(value) is str:
        return value
    if is_missing(value):
        return None
    if isinstance(value, tuple):
        return list(value)
    convert = getattr(value, "to_list", None) or getattr(value, "tolist", None)
    return convert() if convert else value


def as_text(value: Any) -> str:
    """A cell as a judge reads it: text verbatim, a list of texts as numbered passages, other structures as JSON."""
    value = plain(value)
    if isinstance(value, list) and all(isinstance(item, str) or is_missing(item) for item in value):
        passages = (item for item in value if isinstance(item, str))
        value = "\n\n".join(f"[{number}] {passage}" for number, passage in enumerate(passages, 1)) or "[]"
    elif isinstance(value, list | Mapping):
        value = json.dumps(value, ensure_ascii=False, indent=2, default=_jsonable)
    elif isinstance(value, bytes):
        value = value.decode(errors="replace")
    return encodable(str(value))


def counted(number: int, noun: str = "row") -> str:
    """A number with its noun, for a message: "1 row", "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def encodable(text: str) -> str:
    """Replace lone surrogates, which no request, store or frame can hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _jsonable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    converted = plain(value)
    return str(value) if converted is value else converted
