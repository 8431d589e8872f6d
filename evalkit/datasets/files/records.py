"""JSON and JSON Lines."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from evalkit.core.errors import InputError
from evalkit.core.frames import Table
from evalkit.datasets.files.cells import jsonable
from evalkit.datasets.files.grid import is_header
from evalkit.store.values import TAG, encode

_MOST_CELLS = 200_000_000
_NEXT = re.compile(r"\S")
_FIELD = re.compile(r"[a-z_]{3,}")
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


def read_json(content: str, *, one_row_a_line: bool) -> dict[str, Sequence[Any]]:
    values = list(json_documents(content))
    if not values:
        raise InputError("It is empty. Export it again.")
    if len(values) == 1 and (isinstance(values[0], list) or not one_row_a_line):
        values = _rows(values[0])
    for number, row in enumerate(values, 1):
        if not isinstance(row, dict):
            raise InputError(f'Row {number} is {str(row)[:60]}, but a row is an object such as {{"input": "..."}}.')
    names = {name: None for row in values for name in row}
    if len(names) * len(values) > _MOST_CELLS:
        raise InputError(f"Its {len(values):,} rows have {len(names):,} distinct keys. Give the rows the same keys.")
    return {name: [row.get(name) for row in values] for name in names}


def json_documents(content: str) -> Iterator[Any]:
    """Each value in turn, so that one loop reads JSON, JSON Lines, and indented objects one after another."""
    decoder, position = json.JSONDecoder(), 0
    while found := _NEXT.search(content, position):
        try:
            value, position = decoder.raw_decode(content, found.start())
        except json.JSONDecodeError as error:
            near = content[max(error.pos - 20, 0) : error.pos + 20]
            raise InputError(
                f"Line {error.lineno} is not valid JSON at column {error.colno}: {error.msg}, near {near!r}. "
                "JSON has double quotes, and no comments or trailing commas."
            ) from error
        except RecursionError:
            raise InputError("The JSON is nested hundreds of levels deep. Flatten it.") from None
        yield value


def _rows(document: Any) -> list[Any]:
    """The rows of a whole file, in the layouts that pandas and most APIs write."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    if {"columns", "data"} <= document.keys() <= {"columns", "index", "data"}:
        rows = [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
        return _indexed(document.get("index", range(len(rows))), rows)
    lists = [name for name, value in document.items() if isinstance(value, list) and value and type(value[0]) is dict]
    are_columns = all(isinstance(value, list) and len(value) == len(values[0]) for value in values)
    if are_columns and len(lists) < len(values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if values and all(isinstance(value, dict) for value in values):
        if all(value.keys() == values[0].keys() for value in values) and _is_by_column(document):
            index = list(map(int, values[0]) if all(map(_WHOLE.fullmatch, values[0])) else values[0])
            return _indexed(index, [{name: column[key] for name, column in document.items()} for key in values[0]])
        return _indexed(list(document), values)
    if len(lists) > 1:
        raise InputError(f"The keys {lists} each hold rows. Save one as a file, or pass that list to pd.DataFrame.")
    if lists:
        return list(document[lists[0]])
    return [document]


def _indexed(index: Sequence[Any], rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The rows with their index as the column "key", unless it only counts them."""
    if list(index) == list(range(len(rows))):
        return rows
    name = "key"
    while any(name in row for row in rows):
        name = f"_{name}"
    return [{name: key} | row for key, row in zip(index, rows, strict=True)]


def _is_by_column(document: dict[str, dict[str, Any]]) -> bool:
    """Whether the outer keys name the columns, as pandas writes by default, or the inner keys do."""
    inner = next(iter(document.values()))
    if all(key.removeprefix("-").isdigit() for key in inner):
        return True
    if all(map(str.isdigit, document)):
        return False
    by_column = _have_one_type(column.values() for column in document.values())
    if by_column != _have_one_type([row[name] for row in document.values()] for name in inner):
        return by_column
    usual_outer, usual_inner = _usual_share(document), _usual_share(inner)
    if usual_outer > 0.5 and not usual_inner:
        return True
    are_fields = len(inner) > 1 and all(map(_FIELD.fullmatch, inner))
    are_ids = not any(name.replace("_", "").isalpha() for name in document)
    if usual_inner > usual_outer or (not usual_outer and (are_fields or are_ids or is_header(list(inner)))):
        return False
    raise InputError(
        f"Its columns may be {list(document)[:3]} or {list(inner)[:3]}. Save it as a list of rows, or use "
        'pd.read_json, with orient="columns" for the first and orient="index" for the second.'
    )


def _have_one_type(columns: Iterable[Iterable[Any]]) -> bool:
    kinds = ({float if kind is int else kind for kind in map(type, cells)} - {type(None)} for cells in columns)
    return all(len(each) <= 1 for each in kinds)


def _usual_share(names: Collection[str]) -> float:
    """The share that are usual names of columns. Those like "empty_input" may name cases, so alone they count for 0."""
    usual = [name for name in names if is_header([name])]
    return len(usual) / len(names) if any("_" not in name for name in usual) else 0


def write_json(table: Table, path: Path, *, one_row_a_line: bool) -> None:
    lines = map(_line, table.rows())
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines((f"{line}\n" for line in lines) if one_row_a_line else ["[\n", ",\n".join(lines), "\n]\n"])


def _line(row: dict[Any, Any]) -> str:
    text = encode(row)
    return json.dumps(jsonable(row), ensure_ascii=False, separators=(",", ":")) if TAG in text else text
