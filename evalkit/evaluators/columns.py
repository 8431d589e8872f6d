"""The columns of a frame of results, as arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
import orjson

from evalkit.core.errors import InputError
from evalkit.core.frames import Table
from evalkit.stats.inputs import Array, factorize, numbers
from evalkit.stats.labels import Classes


def series(table: Table, name: str) -> Any:
    """A library's own series converts to an array far quicker than a list does."""
    table.need(name)
    return table.column(name) if table.kind == "list" else table.native[name]


def numeric(table: Table, name: str) -> Array:
    """A column as floats, with NaN for null. TRUE and FALSE may be text, as a spreadsheet gives them."""
    try:
        return numbers(series(table, name), name)
    except InputError:
        classes = Classes({name: series(table, name)})
        if not classes.boolean:
            raise
        return np.asarray(np.array([*map(classes.key, classes.labels), np.nan])[classes.codes[0]])


def keys(table: Table, name: str) -> tuple[Array, list[Any]]:
    """Each row's position among a column's distinct values, and those values. None may be null."""
    codes, distinct = factorize(series(table, name), name)
    if (codes < 0).any():
        raise InputError(f"{name!r} is null in {(codes < 0).sum():,} rows. Fill it in, or drop those rows.")
    return codes, distinct


def with_repeats_joined(table: Table) -> Table:
    """An experiment's results, in which rows that repeat an example have its `example_id`."""
    if "example_id" in table.columns and (noted := getattr(table.native, "attrs", {}).get("repeats")):
        repeats = orjson.loads(noted)
        return Table(table.native.assign(example_id=[repeats.get(key, key) for key in table.column("example_id")]))
    return table
