"""Parquet."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from evalkit.core.frames import Table
from evalkit.datasets.files.cells import typed_column
from evalkit.store.values import decode, encode

_ENCODED = {b"evalkit": b"values-1"}  # marks a column of text in the form of `store.values`


def read_parquet(path: Path) -> dict[str, list[Any] | pa.ChunkedArray]:
    table = pq.read_table(path)
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        # pandas stores evenly spaced ids as a note of their range. It outlives a filter by another program.
        if isinstance(index, dict) and index["name"] is not None and str(index["name"]) not in table.column_names:
            ids = range(index["start"], index["stop"], index["step"])
            if len(ids) == len(table):
                table = table.append_column(str(index["name"]), pa.array(ids, pa.int64()))
    return {
        field.name: list(map(decode, column.to_pylist())) if field.metadata == _ENCODED else column
        for field, column in zip(table.schema, table.columns, strict=True)
        if not field.name.startswith("__index_level_")
    }


def write_parquet(table: Table, path: Path) -> None:
    fields, arrays = [], []
    for name in table.columns:
        array = _array(table, name)
        metadata = _ENCODED if array is None else None
        arrays.append(pa.array(map(encode, table.column(name)), pa.string()) if array is None else array)
        fields.append(pa.field(str(name), arrays[-1].type, metadata=metadata))
    pq.write_table(pa.table(arrays, schema=pa.schema(fields)), path)


def _array(table: Table, name: Any) -> Any:
    """A column in one of Parquet's types, or `None` if none holds its values unchanged."""
    if (array := typed_column(table, name)) is not None:
        return array
    values = table.column(name)
    with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
        array = pa.array(values)
        if "struct<>" not in str(array.type) and _is_same(array.to_pylist(), values):
            return array
    return None


def _is_same(stored: list[Any], values: list[Any]) -> bool:
    try:
        return stored == values
    except ValueError:  # arrays inside lists or dicts
        return encode(stored) == encode(values)
