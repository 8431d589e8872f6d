"""Ids that follow an example through reordering, saving and a change of frame library."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from evalkit.core.cells import as_text
from evalkit.core.frames import Table, table_of
from evalkit.store.values import decode, encode

RESERVED = ("example_id", "split")


def example_ids(data: Any, columns: str | Sequence[Any] | None = None) -> list[str]:
    """One distinct id for each row.

    A row's id is its `example_id`, if it has one, and otherwise a digest of its values. The digest is the same for
    pandas, polars and a list of dicts. It ignores the order of rows and columns, `split`, null cells, and whether a
    whole number is an int or a float. Repeats get "-2", "-3" and so on, in order. A pandas index counts only if it
    is named `example_id` or is one of `columns`.

    Args:
        data: A pandas or polars frame, or a list of dicts.
        columns: The columns that make an example what it is, so that the others may change. By default, all.

    Examples:
        >>> first, second = example_ids([{"input": "Why?"}, {"input": "Why?"}])
        >>> second == first + "-2"
        True
    """
    columns = [columns] if isinstance(columns, str) else columns
    table = table_of(data, ["example_id"] if columns is None else ["example_id", *columns])
    return numbered(identities(table, columns))


def identities(table: Table, columns: Sequence[Any] | None) -> list[str]:
    """As `example_ids`, but with repeats left as they are."""
    own = own_ids(table)
    return own if all(own) else [given or made for given, made in zip(own, digests(table, columns), strict=True)]


def own_ids(table: Table) -> list[str]:
    """Each row's `example_id` as text, empty where it has none."""
    given = table.column("example_id") if "example_id" in table.columns else [None] * len(table)
    return ["" if value is None else as_text(_canonical(value)) for value in given]


def digests(table: Table, columns: Sequence[Any] | None) -> list[str]:
    """Each row's digest of these columns, or of all."""
    names = [name for name in table.columns if name not in RESERVED] if columns is None else columns
    for name in names:
        table.need(name, "An example's id")
    if not names:
        return [digest({})] * len(table)
    names = sorted(names, key=str)
    keys = list(map(str, names))
    rows = (row for chunk in table.chunks(names) for row in zip(*map(_canonical_column, chunk), strict=True))
    return [_hashed({key: cell for key, cell in zip(keys, row, strict=True) if cell is not None}) for row in rows]


def numbered(ids: Sequence[str]) -> list[str]:
    """Tell repeats apart, without taking an id that another row has."""
    taken = set(ids)
    counts: dict[str, int] = {}
    result = []
    for key in ids:
        count = counts.get(key, 0) + 1
        while count > 1 and f"{key}-{count}" in taken:
            count += 1
        counts[key] = count
        result.append(key if count == 1 else f"{key}-{count}")
    return result


def digest(row: Mapping[Any, Any]) -> str:
    """The id of one row, with its cells in the order of their names."""
    return _hashed(_present(row.items()))


def _hashed(cells: dict[str, Any]) -> str:
    # Stored experiments and datasets are paired by this digest, so it must never change.
    return hashlib.sha256(encode(cells).encode()).hexdigest()[:16]


def _canonical_column(cells: list[Any]) -> list[Any]:
    kinds = set(map(type, cells))
    if kinds <= {str, int, bool, type(None)} or (kinds == {float} and not any(map(float.is_integer, cells))):
        return cells
    return list(map(_canonical, cells))


def _present(items: Iterable[tuple[Any, Any]], decoded: bool = False) -> dict[str, Any]:
    return {str(name): cell for name, value in items if (cell := _canonical(value, decoded)) is not None}


def _canonical(value: Any, decoded: bool = False) -> Any:
    """A value without the differences that frame libraries introduce."""
    if type(value) is float:
        return None if value != value else int(value) if value.is_integer() else value
    if value is None or type(value) in (str, int, bool):
        return value
    if type(value) is list and all(type(item) is str for item in value):
        return value
    if not decoded:
        return _canonical(decode(encode(value)), True)
    if isinstance(value, dict):
        return _present(sorted(value.items(), key=lambda item: str(item[0])), True)
    if isinstance(value, list | tuple):
        return [_canonical(item, True) for item in value]
    if isinstance(value, datetime):
        return (value.astimezone(UTC) if value.tzinfo else value).isoformat()
    return value
