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
from evalkit.datasets.files.grid import (
    SAMPLE,
    Line,
    are_names,
    filled,
    find_header,
    header_of,
    is_header,
    is_note,
    is_sentence,
    is_spaced,
    locate,
    usual_names,
    width,
)
from evalkit.datasets.files.numbers import SHORTEST, read_numbers
from evalkit.datasets.files.splitting import Dialect

if TYPE_CHECKING:
    import polars as pl

_SEPARATORS = ",\t;|"
_FORMULA = re.compile(r"^('*[=+\-@\t\r])")  # what a spreadsheet would run, and what would pass for that once escaped
_ESCAPED = re.compile(r"^'('*[=+\-@\t\r])")
_NEGATIVE = r"-[0-9.,]+([eE][-+]?[0-9]+)?"  # a number, which runs nothing


def read_delimited(
    content: bytes, usual: str, separator: str | None, header: int | None, text: Collection[str] | bool
) -> dict[str, pa.Array | pa.ChunkedArray]:
    """Typed columns from UTF-8. `usual` is the separator that the file's extension suggests."""
    is_export = separator in (None, usual) and header in (None, 1) and _is_export(content, usual)
    dialect = Dialect(usual, empty_lines=False) if is_export else _find_dialect(content, usual, separator, header)
    line = header_of(dialect.lines(content), 1 if is_export else header)
    table = dialect.cells(content, line)
    rows, positions = locate(line, table, range(line[0] + 1, line[0] + 1 + len(table)), is_export=is_export)
    table = table if len(rows) == len(table) else table.take(rows)
    columns = {name: table[at] for name, at in positions.items()}
    untyped = {name: cells for name, cells in columns.items() if text is not True and name not in (text or ())}
    numbers = read_numbers(untyped, dialect.separator, is_export=is_export)
    columns |= numbers | {name: pa.nulls(len(rows)) for name, cells in columns.items() if cells.null_count == len(rows)}
    if not is_export:  # other files keep their apostrophes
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


def _is_export(content: bytes, separator: str) -> bool:
    """Whether it begins as `write_delimited` writes: all text quoted and escaped, rows alike, "\\r\\n" after each."""
    text = rf'"(?:{_NEGATIVE}|(?![=+\-@\t\r])(?>(?:[^"]++|"")*))"'
    top = re.match(rf'{text}(?:{separator}(?!""[^"]){text})*\r\n'.encode(), content)
    names = next(Dialect(separator).lines(top[0]))[1] if top else []
    cell = rf"(?>(?:{text}|-?[0-9]+|{SHORTEST}|True|False)(?![^{separator}\r]))"
    rows = rf"(?>{cell}(?:{separator}{cell}){{{len(names) - 1}}}(?:(?:\r\n)+|\Z)|\Z){{{SAMPLE}}}"
    return bool(top and width(names) and re.compile(rows.encode()).match(content, top.end()))


def _sample(head: bytes, separator: str, header: int | None) -> tuple[list[Line], int]:
    """The first lines, and the position of the header among them."""
    lines = filled(Dialect(separator).lines(head, strict=False))
    sample = list(islice((line for line in lines if line[0] >= (header or 0)), SAMPLE))
    return sample, 0 if header else find_header(sample)


def _find_separator(head: bytes, usual: str, header: int | None) -> str:
    """The one that cuts the header, and most rows with it, into the same number of cells."""

    def fit(separator: str) -> tuple[float, bool]:
        lines, at = _sample(head, separator, header) if separator.encode() in head else ([], 0)
        sizes = [len(cells) for _, cells in lines[at:]]
        if not sizes or sizes[0] == 1 or set(sizes[1:]) == {1}:
            return 0, separator == usual
        alike = sizes.count(sizes[0])
        is_title = sizes[1:2] == [1] and is_sentence(lines[at][1], lines[at + 1][1])
        is_chance = alike <= max(at, len(sizes) / 2) or any(map(is_spaced, lines[at][1]))
        if _may_be_one_column(lines, at):
            is_text = is_chance or (is_header(lines[0][1]) and alike < len(sizes) and not is_header(lines[at][1]))
        else:
            is_text = at > 0 and len(sizes) == len(lines[0][1]) == 1 and not is_header(lines[at][1])
        return 0 if is_title or is_text else alike / len(lines), separator == usual

    return max(_SEPARATORS, key=fit)


def _find_dialect(content: bytes, usual: str, separator: str | None, header: int | None) -> Dialect:
    head = codecs.getincrementaldecoder("utf-8")().decode(content[:1_000_000]).encode()  # whole characters
    separator = separator or _find_separator(head, usual, header)
    sample, at = _sample(head, separator, header)
    if _may_be_one_column(sample, at):
        remedy = f"put quotes around the cells that hold {separator!r}, or pass another separator="
        raise InputError(
            f"{sample[0][1][0][:60]!r} may be a title or the name of the only column. "
            f"For a title, pass header={sample[at][0]}. "
            f"For one column, {remedy if separator == usual else f'pass header={sample[0][0]}'}."
        )
    top = [cells for _, cells in sample[at:]]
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


def _may_be_one_column(lines: Sequence[Line], at: int) -> bool:
    """One column of texts that hold the separator looks like a title over a table of their pieces.

    A title shows by a "#" or a comma, an empty row after it, or what is below: rows that split alike, the usual names,
    or names over numbers. One that is itself a usual name, such as "answer", needs more.
    """
    if not at or len(lines[0][1]) > 1 or all(is_note(cells) or ", " in cells[0] for _, cells in lines[:at]):
        return False
    title, (names, *rows) = lines[0][1], (cells for _, cells in lines[at:])
    alike = [cells for cells in rows if len(cells) == len(names)]
    is_apart, is_even = lines[at][0] > lines[at - 1][0] + 1, len(alike) == len(rows) >= max(at - 1, 1)
    is_split = at == 1 and sum(len(cells) > 1 for cells in rows) > len(rows) / 2
    if is_header(title):
        return not (is_split and (is_apart or len(usual_names(names)) > 1))
    if is_apart or any(map(is_spaced, names)):
        return not is_apart
    columns = zip(*alike, strict=True)
    has_numbers = any(any(cells) and all(re.fullmatch(r"(-?\d[\d.,]*)?", cell) for cell in cells) for cells in columns)
    is_table = (is_even or (is_split and len(title[0].split()) > 2)) and not any(map(str.isdigit, names))
    is_named = is_header(names) or (has_numbers and len(rows) >= at and are_names(names))
    return not (is_table or (is_named and all(len(cells) > 1 for cells in rows[-1:])))
