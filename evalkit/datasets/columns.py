"""Between frames and plain values, with no value changed on the way."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import pandas as pd

from evalkit.core.frames import Table


def present_cells(table: Table, names: Sequence[Any]) -> Iterator[dict[Any, Any]]:
    """Each row's cells in these columns, without those that are null."""
    if not names:
        return table.rows(names)
    rows = (row for chunk in table.chunks(names) for row in zip(*chunk, strict=True))
    return ({name: cell for name, cell in zip(names, row, strict=True) if cell is not None} for row in rows)


def frame_of(rows: Sequence[Mapping[Any, Any]], columns: Sequence[Any] | None = None) -> pd.DataFrame:
    """Rows as a frame. A key that a row lacks is null."""
    names = {name: None for row in rows for name in row} if columns is None else columns
    series = {name: series_of([row.get(name) for row in rows]) for name in names}
    return pd.DataFrame(series, index=pd.RangeIndex(len(rows)), copy=False)


def series_of(values: Sequence[Any]) -> pd.Series[Any]:
    """A column in a dtype that holds all its values: a null does not turn whole numbers into floats."""
    kinds = set(map(type, values))
    has_null = type(None) in kinds
    kinds.discard(type(None))
    with suppress(OverflowError, TypeError, UnicodeEncodeError):  # over 64 bits; a lone surrogate
        if kinds == {int}:
            return pd.Series(values, dtype="Int64" if has_null else "int64")
        if kinds == {bool}:
            return pd.Series(values, dtype="boolean" if has_null else "bool")
        if kinds == {int, float} and all(abs(value) <= 2**53 for value in values if type(value) is int):
            return pd.Series(values, dtype="float64")
        if kinds in ({str}, {float}, {datetime}, {pd.Timestamp}):
            return pd.Series(values)
    return pd.Series(values, dtype=object)
