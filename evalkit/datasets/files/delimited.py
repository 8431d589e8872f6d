"""CSV and TSV."""

from __future__ import annotations

import codecs
import re
from collections.abc import Collection, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from evalkit.core.errors import InputError
from evalkit.core.frames import Table
from evalkit.datasets.files.cells import flat, typed_column
from evalkit.datasets.files.grid import SAMPLE, Line, filled, find_header, header_of, is_sentence, is_spaced, locate
from evalkit.datasets.files.numbers import read_numbers
from evalkit.datasets.files.splitting import Dialect

if TYPE_CHECKING:
    import polars as pl

_SEPARATORS = ",\t;|"
_FORMULA = re.compile(r"^('*[=+\-@\t\r])")  # what a spreadsheet would run, and what would pass for that once escaped
_ESCAPED = re.compile(r"^'('*[=+\-@\t\r])")


def read_delimited(
    content: bytes, usual: str, separator: str | None, header: int | None, text: Collection[str]
) -> dict[str, pa.Array | pa.ChunkedArray]:
    """Typed columns from UTF-8. `usual` is the separator that the file's extension suggests."""
    head = codecs.getincrementaldecoder("utf-8")().decode(content[:1_000_000]).encode()  # whole characters
    separator = separator or _find_separator(head, usual)
    sample = _sample(head, separator)
    if header is None and _may_be_one_column(sample):
        raise InputError(
            f"{sample[0][1][0][:60]!r} may be a title or the name of the only column. "
            f"For a title, pass header={sample[find_header(sample)][0]}. "
            f"For one column, put quotes around the cells that hold {separator!r}, or pass another separator=."
        )
    dialect = _dialect(content, separator, sample)
    line = header_of(dialect.lines(content), header)
    table = dialect.cells(content, line)
    rows, positions = locate(line, table, range(line[0] + 1, line[0] + 1 + len(table)))
    table = table if len(rows) == len(table) else table.take(rows)
    columns = {name: table[at] for name, at in positions.items()}
    numbers = read_numbers({name: cells for name, cells in columns.items() if name not in text}, separator)
    columns |= numbers | {name: pa.nulls(len(rows)) for name, cells in columns.items() if cells.null_count == len(rows)}
    if not content.startswith(b'"'):  # as ours begin; other files keep their apostrophes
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
        return texts.str.replace(_FORMULA.pattern, "'$1") if texts.str.contains(_FORMULA.pattern).any() else texts
    if kind in (pa.float32(), pa.float64()):
        numbers = pl.Series(array).cast(pl.Float64).fill_nan(None)
        if not (numbers.abs() >= 1e15).any():  # polars may write 1e16, which is read as a code
            return numbers
    return pl.Series(list(map(_cell, table.column(name))), dtype=pl.String)


def _cell(value: Any) -> str | None:
    value = flat(value)
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return None if value is None else str(value)


def _unescaped(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if cells.type != pa.large_string() or not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.if_else(pc.match_substring_regex(cells, _ESCAPED.pattern), pc.utf8_slice_codeunits(cells, 1), cells)


def _sample(head: bytes, separator: str) -> list[Line]:
    return list(islice(filled(Dialect(separator).lines(head, strict=False)), SAMPLE))


def _find_separator(head: bytes, usual: str) -> str:
    """The one that cuts the header, and most rows with it, into the same number of cells."""

    def fit(separator: str) -> tuple[float, bool]:
        lines = _sample(head, separator) if separator.encode() in head else []
        rows = [cells for _, cells in lines[find_header(lines) :]]
        is_title = len(rows) > 1 and len(rows[1]) == 1 and is_sentence(rows[0], rows[1])
        if not rows or len(rows[0]) == 1 or is_title or _may_be_one_column(lines):
            return 0, separator == usual
        return sum(len(cells) == len(rows[0]) for cells in rows) / len(lines), separator == usual

    return max(_SEPARATORS, key=fit)


def _dialect(content: bytes, separator: str, sample: Sequence[Line]) -> Dialect:
    top = [cells for _, cells in sample[find_header(sample) :]]
    names = top[0][1:] if top else []
    if separator == "\t" and b'"' in content:
        return Dialect(separator, quoting=not (names and _is_unquoted(content)))
    # Typed as "a, b, c", in the header and below it.
    spaced = bool(names) and all(map(is_spaced, names)) and any(any(map(is_spaced, cells)) for cells in top[1:3])
    return Dialect(separator, spaced)


def _is_unquoted(content: bytes) -> bool:
    """Many TSV files use no quoting at all. Read with it, a stray quote would swallow the rows that follow."""
    if Dialect("\t").is_well_quoted(content, line_breaks=content.startswith(b'"')):
        return False
    lines = filled(Dialect("\t", quoting=False).lines(content))
    top = list(islice(lines, SAMPLE))
    top = top[find_header(top) :]
    return all(len(cells) == len(top[0][1]) for _, cells in chain(top, lines))


def _may_be_one_column(lines: Sequence[Line]) -> bool:
    """One column of sentences that hold the separator looks like a title over a table of their pieces."""
    at = find_header(lines)
    if not at or len(lines[0][1]) > 1 or lines[at][0] > lines[at - 1][0] + 1:
        return False
    names, title = lines[at][1], lines[0][1][0].strip()
    if title.lower().startswith(("sep=", "#")):
        return False
    is_ragged = any(len(cells) != len(names) for _, cells in lines[at : at + SAMPLE])
    is_data = any(is_spaced(name) or name.isdigit() for name in names)
    return is_data or (is_ragged and (at > 1 or len(title.split()) < 3))
