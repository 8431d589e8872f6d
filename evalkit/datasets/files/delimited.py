"""CSV and TSV."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from evalkit.core.frames import Table
from evalkit.datasets.files.cells import flat, typed_column
from evalkit.datasets.files.dialects import find_dialect
from evalkit.datasets.files.grid import SAMPLE, header_of, locate, width
from evalkit.datasets.files.numbers import SHORTEST, read_numbers
from evalkit.datasets.files.splitting import Dialect

if TYPE_CHECKING:
    import polars as pl

_FORMULA = re.compile(r"^('*[=+\-@\t\r])")  # what a spreadsheet would run, and what would pass for that once escaped
_ESCAPED = re.compile(r"^'('*[=+\-@\t\r])")
_NEGATIVE = r"-[0-9.,]+([eE][-+]?[0-9]+)?"  # a number, which runs nothing


def read_delimited(
    content: bytes, usual: str, separator: str | None, header: int | None, text: Collection[str] | bool
) -> dict[str, pa.Array | pa.ChunkedArray]:
    """Typed columns from UTF-8. `usual` is the separator that the file's extension suggests."""
    is_escaped = separator in (None, usual) and header in (None, 1) and _is_escaped(content, usual, bare=True)
    # Many programs quote every cell. Only beside bare numbers do quotes say that a cell is text.
    is_export = is_escaped and not _is_escaped(content, usual, bare=False)
    dialect = Dialect(usual, empty_lines=False) if is_escaped else find_dialect(content, usual, separator, header)
    line = header_of(dialect.lines(content), 1 if is_escaped else header)
    table = dialect.cells(content, line)
    rows, positions = locate(line, table, range(line[0] + 1, line[0] + 1 + len(table)), is_export=is_export)
    table = table if len(rows) == len(table) else table.take(rows)
    columns = {name: table[at] for name, at in positions.items()}
    untyped = {name: cells for name, cells in columns.items() if text is not True and name not in (text or ())}
    numbers = read_numbers(untyped, dialect.separator, is_export=is_export)
    columns |= numbers | {name: pa.nulls(len(rows)) for name, cells in columns.items() if cells.null_count == len(rows)}
    if not is_escaped:  # other files keep their apostrophes
        return columns
    return {_ESCAPED.sub(r"\1", name): _unescaped(cells) for name, cells in columns.items()}


def write_delimited(table: Table, path: Path, separator: str) -> None:
    import polars as pl

    # With all text quoted, a spreadsheet set to another separator cannot cut a formula out of a cell.
    options: dict[str, Any] = {"quote_style": "non_numeric", "null_value": '""', "line_terminator": "\r\n"}
    header = [pl.Series([_cell(str(name))]) for name in table.columns]
    with path.open("wb") as file:
        for columns in (header, [_column(table, name) for name in table.columns]):
            frame = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
            frame.write_csv(file, include_header=False, separator=separator, **options)


def _column(table: Table, name: Any) -> pl.Series:
    """A column as numbers, or else as escaped text."""
    import polars as pl

    array = typed_column(table, name)
    kind = pa.null() if array is None else array.type
    if pa.types.is_integer(kind):
        return pl.Series(array)
    if kind in (pa.string(), pa.large_string()):
        texts = pl.Series(array)
        runs = texts.str.contains(_FORMULA.pattern) & ~texts.str.contains(f"^{_NEGATIVE}$")
        return texts.str.replace(_FORMULA.pattern, "'$1").zip_with(runs, texts) if runs.any() else texts
    if kind in (pa.float32(), pa.float64()):
        numbers = pl.Series(array).cast(pl.Float64).fill_nan(None)
        if not (numbers.abs() >= 1e15).any():  # polars may write 1e16, which is read as a code
            return numbers
    return pl.Series(list(map(_cell, table.column(name))), dtype=pl.String)


def _cell(value: Any) -> str | None:
    value = flat(value)
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) and not re.fullmatch(_NEGATIVE, value) else value
    return None if value is None else str(value)


def _unescaped(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if cells.type != pa.large_string() or not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.if_else(pc.match_substring_regex(cells, _ESCAPED.pattern), pc.utf8_slice_codeunits(cells, 1), cells)


def _is_escaped(content: bytes, separator: str, *, bare: bool) -> bool:
    """Whether it begins as `write_delimited` writes: all text quoted and escaped, rows alike, "\\r\\n" after each.

    `bare` allows numbers and booleans with no quotes.
    """
    text = rf'"(?:{_NEGATIVE}|(?![=+\-@\t\r])(?>(?:[^"]++|"")*))"'
    top = re.match(rf'{text}(?:{separator}(?!""[^"]){text})*\r\n'.encode(), content)
    names = next(Dialect(separator).lines(top[0]))[1] if top else []
    value = rf"{text}|-?[0-9]+|{SHORTEST}|True|False" if bare else text
    cell = rf"(?>(?:{value})(?![^{separator}\r]))"
    rows = rf"(?>{cell}(?:{separator}{cell}){{{len(names) - 1}}}(?:(?:\r\n)+|\Z)|\Z){{{SAMPLE}}}"
    return bool(top and width(names) and re.compile(rows.encode()).match(content, top.end()))
