"""Values in the shapes that file formats can hold."""

from __future__ import annotations

import base64
import json
import math
from contextlib import suppress
from datetime import date, time
from typing import Any

import pyarrow as pa

from evalkit.core.cells import encodable
from evalkit.core.frames import Table
from evalkit.store.values import decode, encode


def typed_column(table: Table, name: Any) -> pa.Array | pa.ChunkedArray | None:
    """A column in its frame's type, or in that of all its values if they are alike and plain. Otherwise `None`."""
    table.need(name)
    with suppress(OverflowError, TypeError, UnicodeEncodeError, pa.ArrowException):
        if table.kind != "list" and "object" not in str((column := table.native[name]).dtype).lower():
            return pa.array(column) if table.kind == "pandas" else column.to_arrow()
        values = table.column(name)
        if set(map(type, values)) - {type(None)} in ({str}, {int}, {float}, {bool}):
            return pa.array(values)
    return None


def jsonable(value: Any) -> Any:
    """A value as plain JSON: dates in ISO 8601, bytes in base64, NaN as null, and infinity as text."""
    if type(value) is str:
        return encodable(value)
    return _converted(value if value is None or type(value) in (int, bool, float) else decode(encode(value)))


def flat(value: Any) -> Any:
    """A value for one cell of a sheet. Lists and dicts become JSON text."""
    value = jsonable(value)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def _converted(value: Any) -> Any:
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float) and not math.isinf(value):
        return None if math.isnan(value) else value
    if isinstance(value, dict):
        return {str(_converted(key)): _converted(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_converted(item) for item in value]
    if isinstance(value, date | time):
        return value.isoformat()
    return base64.b64encode(value).decode() if isinstance(value, bytes) else encodable(str(value))
