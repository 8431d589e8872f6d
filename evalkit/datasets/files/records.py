"""JSON and JSON Lines."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from evalkit.core.errors import InputError
from evalkit.core.frames import Table
from evalkit.datasets.files.cells import jsonable
from evalkit.store.values import TAG, encode

_MOST_CELLS = 200_000_000
_NEXT = re.compile(r"\S")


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
        return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
    lists = [name for name, value in document.items() if isinstance(value, list) and value and type(value[0]) is dict]
    are_columns = all(isinstance(value, list) and len(value) == len(values[0]) for value in values)
    if are_columns and len(lists) < len(values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if values and all(isinstance(value, dict) for value in values):
        if all(value.keys() == values[0].keys() for value in values) and all(map(str.isdigit, values[0])):
            return [{name: column[index] for name, column in document.items()} for index in values[0]]
        return [{"key": key} | row for key, row in document.items()]
    if len(lists) > 1:
        raise InputError(f"The keys {lists} each hold rows. Save one as a file, or pass that list to pd.DataFrame.")
    if lists:
        return list(document[lists[0]])
    return [document]


def write_json(table: Table, path: Path, *, one_row_a_line: bool) -> None:
    lines = map(_line, table.rows())
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines((f"{line}\n" for line in lines) if one_row_a_line else ["[\n", ",\n".join(lines), "\n]\n"])


def _line(row: dict[Any, Any]) -> str:
    text = encode(row)
    return json.dumps(jsonable(row), ensure_ascii=False, separators=(",", ":")) if TAG in text else text
