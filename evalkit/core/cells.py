"""One cell of a frame: whether it is missing, and how it reads as text."""

from __future__ import annotations

import copy
import json
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

from evalkit.core.errors import RowFailure
from evalkit.core.float32 import as_written

SCALARS = frozenset({str, int, float, bool, type(None)})
READ_LISTS_BACK = "A CSV or Excel file holds lists as text: read the column back with .map(ast.literal_eval)"
_WRITTEN_LIST = re.compile(r"""\s*\[\s*['"].*['"]\s*\]\s*""", re.DOTALL)
_ONLY_AN_ADDRESS = re.compile(r"<[^\n]* at 0x[0-9a-fA-F]+>")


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


def is_texts(value: object) -> bool:
    """Whether this is a list of texts, of which some may be missing."""
    return isinstance(value, list) and all(isinstance(item, str) or is_missing(item) for item in value)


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


def copied(value: Any) -> Any:
    """Fresh lists, dicts, sets and arrays, so that a user's function that changes them changes nobody else's."""
    if type(value) is dict:
        return {key: item if type(item) in SCALARS else copied(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(value if SCALARS.issuperset(map(type, value)) else map(copied, value))
    return copy.copy(value) if isinstance(value, dict | list | set) or hasattr(value, "__array__") else value


def readable(value: Any, variable: str) -> Any:
    """A cell for a prompt, with every set as a sorted list, so that it reads the same in each process.

    Raises:
        RowFailure: It holds an object that prints as its address, which no judge can read.
    """
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [item if type(item) is str else readable(item, variable) for item in value]
    if isinstance(value, Mapping):
        return {key: item if type(item) is str else readable(item, variable) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(readable(list(value), variable), key=lambda item: (item if is_number(item) else 0, repr(item)))
    converted = _jsonable(value)
    if isinstance(converted, str) and _ONLY_AN_ADDRESS.fullmatch(converted):
        raise RowFailure(
            "missing_input",
            f"{variable!r} holds a {type(value).__name__} object, which prints as no text. "
            "Take its text out with a function in columns=, or give its class a __str__",
        )
    return readable(converted, variable) if isinstance(converted, list) else value


def as_text(value: Any) -> str:
    """A cell as a judge reads it: text verbatim, a list of texts as numbered passages, other structures as JSON."""
    value = plain(_records(value))
    if is_texts(value):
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
    converted = plain(as_written(_records(value)))
    return str(value) if converted is value else converted


def _records(value: Any) -> Any:
    """A frame as all of its rows, because it prints only a few. Anything else is returned as it is."""
    if type(value) is str or not hasattr(type(value), "columns"):
        return value
    from evalkit.core.frames import Table, is_pandas

    if is_pandas(value):
        if any(value.index.names) or value.index.dtype.kind not in "iu":  # more than row numbers
            value = value.reset_index(allow_duplicates=True)
        names: list[str] = []
        for name in map(str, value.columns):
            while name in names:  # as a SQL join gives them
                name += "_"
            names.append(name)
        value = value.set_axis(names, axis=1)
    elif not (type(value).__module__.startswith("polars.") and hasattr(value, "to_dicts")):
        return value.to_pylist() if hasattr(value, "to_pylist") else value
    return list(Table(value).rows(written=True))
