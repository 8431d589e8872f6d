"""A row of cell values as JSON text and back, without pickle. Every store that holds users' values uses this.

What JSON cannot say is written as `{"$": kind, "v": content}`. Stored rows must open in every later release, so
add kinds, but never change one.

| goes in | comes back |
|---|---|
| text, any int, any float, bool, None, bytes, list, tuple, set, dict with any keys | the same |
| datetime, `pd.Timestamp`, date, time, timedelta, Decimal, UUID | the same |
| `pd.NA`, `NaT` | None |
| numpy scalar, array, series | the Python value, a list |
| pydantic model, dataclass, named tuple, other mapping | a dict |
| pandas or polars frame | a list of dicts |
| enum member | its value |
| anything else | its `str()`, without memory addresses |
"""

from __future__ import annotations

import base64
import dataclasses
import math
import re
import sys
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import orjson

from evalkit.core.cells import is_missing
from evalkit.core.errors import InputError
from evalkit.core.frames import Table

MAX_DEPTH = 80  # a level takes up to three of JSON's, and orjson writes 254
TAG = '{"$":'  # encoded text without this is plain JSON
_PLAIN = frozenset({str, int, float, bool, type(None)})


def encode(value: Any) -> str:
    """A row, or any one value, as JSON text for a TEXT column.

    Raises:
        InputError: The value contains itself, or is nested more than `MAX_DEPTH` deep.

    Examples:
        >>> encode({"answer": "Porto", "on": date(2025, 3, 1)})
        '{"answer":"Porto","on":{"$":"date","v":"2025-03-01"}}'
    """
    if type(value) is dict and "$" not in value and _PLAIN.issuperset(map(type, value.values())):
        with suppress(TypeError):  # orjson itself finds huge ints, lone surrogates and keys that are not text
            text = orjson.dumps(value).decode()
            # It writes NaN and infinity as null.
            if ":null" not in text or all(math.isfinite(cell) for cell in value.values() if type(cell) is float):
                return text
    return orjson.dumps(_tagged(value, 0)).decode()


def decode(text: str) -> Any:
    """The value that `encode` was given."""
    value = orjson.loads(text)
    return _untagged(value) if TAG in text else value


def _tagged(value: Any, depth: int) -> Any:
    kind = type(value)
    if kind is str:
        return value if _is_unicode(value) else _tag("text", _base64(value.encode(errors="surrogatepass")))
    if value is None or kind is bool:
        return value
    if kind is int:
        return value if -(2**63) <= value < 2**64 else _tag("int", hex(value))
    if kind is float:
        return value if math.isfinite(value) else _tag("float", str(value))
    if depth >= MAX_DEPTH:
        raise InputError(f"A value contains itself or is nested over {MAX_DEPTH} deep. Store a flatter one.")
    depth += 1
    if kind is dict:
        if "$" not in value and all(type(key) is str and _is_unicode(key) for key in value):
            return {key: _tagged(item, depth) for key, item in value.items()}
        return _tag("dict", [[_tagged(_hashable(key), depth), _tagged(item, depth)] for key, item in value.items()])
    if kind is list:
        return [_tagged(item, depth) for item in value]
    if kind is tuple:
        return _tag("tuple", [_tagged(item, depth) for item in value])
    if kind is set or kind is frozenset:
        return _tag(kind.__name__, sorted((_tagged(_hashable(item), depth) for item in value), key=orjson.dumps))
    return _tagged_scalar(value) or _tagged(_simplified(value), depth)


def _tagged_scalar(value: Any) -> dict[str, Any] | None:
    if is_missing(value):  # NaT is a datetime
        return None
    if isinstance(value, datetime):
        zone = value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else None
        return _tag("timestamp" if hasattr(value, "nanosecond") else "datetime", [value.isoformat(), zone])
    if isinstance(value, date | time):
        return _tag("date" if isinstance(value, date) else "time", value.isoformat())
    if isinstance(value, timedelta):
        return _tag("timedelta", [value.days, value.seconds, value.microseconds])
    if isinstance(value, Decimal | UUID):
        return _tag("decimal" if isinstance(value, Decimal) else "uuid", str(value))
    if isinstance(value, bytes | bytearray):
        return _tag("bytes", _base64(value))
    return None


def _simplified(value: Any) -> Any:
    """One step from a library's or a user's type towards plain Python."""
    library = type(value).__module__.partition(".")[0]
    if library == "numpy" and hasattr(value, "tolist"):
        if value.dtype.kind in "mM" and not value.ndim:  # `tolist` would give nanoseconds as a bare int
            import pandas as pd

            return pd.Series([value[()]]).iloc[0]
        return list(value) if value.dtype.kind in "mM" else value.tolist()
    if library in ("pandas", "polars"):
        if type(value).__name__ == "DataFrame":
            return list(Table(value).rows())
        if hasattr(value, "to_list"):
            return value.to_list()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if is_missing(value):
        return None
    pydantic = sys.modules.get("pydantic")
    if pydantic and isinstance(value, pydantic.BaseModel):
        return value.model_dump(warnings=False)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    for kinds, convert in [(Mapping, dict), ((list, tuple, deque), list), (int, int), (float, float)]:
        if isinstance(value, kinds):  # type: ignore[arg-type]
            return convert(value)
    return re.sub(r" at 0x[0-9a-fA-F]+", "", str(value))


def _hashable(key: Any) -> Any:
    """A dict's key or a set's member. One that would come back as a dict, such as a frozen dataclass, is its text."""
    if isinstance(key, tuple):
        return tuple(map(_hashable, key))
    return key if isinstance(key, frozenset) or not isinstance(_simplified(key), dict | list) else str(key)


def _untagged(value: Any) -> Any:
    if type(value) is list:
        return [_untagged(item) for item in value]
    if type(value) is not dict:
        return value
    if "$" in value:
        return _READERS[value["$"]](_untagged(value["v"]))
    return {key: _untagged(item) for key, item in value.items()}


def _tag(kind: str, content: Any) -> dict[str, Any]:
    return {"$": kind, "v": content}


def _base64(content: bytes | bytearray) -> str:
    return base64.b64encode(content).decode()


def _is_unicode(text: str) -> bool:
    """False for text with a lone surrogate, which UTF-8 cannot hold."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def _datetime(content: list[Any], parse: Callable[[str], datetime] = datetime.fromisoformat) -> datetime:
    moment, zone = parse(content[0]), content[1]
    return moment.astimezone(ZoneInfo(zone)) if zone else moment


def _timestamp(content: list[Any]) -> datetime:
    import pandas as pd

    return _datetime(content, pd.Timestamp)


_READERS: dict[str, Callable[[Any], Any]] = {
    "text": lambda content: base64.b64decode(content).decode(errors="surrogatepass"),
    "int": lambda content: int(content, 16),
    "float": float,
    "dict": dict,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "datetime": _datetime,
    "timestamp": _timestamp,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": lambda content: timedelta(*content),
    "decimal": Decimal,
    "uuid": UUID,
    "bytes": base64.b64decode,
}
