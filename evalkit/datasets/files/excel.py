"""Excel workbooks."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Sequence
from contextlib import closing
from datetime import date
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils.escape import unescape

from evalkit.core.cells import encodable
from evalkit.core.errors import InputError, choices
from evalkit.core.frames import Table
from evalkit.datasets.files.cells import flat
from evalkit.datasets.files.grid import Line, header_of, is_filled, locate, text_table, width

_MOST_ROWS, _MOST_CHARACTERS = 1_048_575, 32_767  # Excel's own limits
_CREATOR = "evalkit"  # marks our own files, until a spreadsheet saves them
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def unpacked_size(path: Path) -> int:
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def read_excel(path: Path, sheet: str | None, header: int | None) -> dict[str, Sequence[Any]]:
    with closing(openpyxl.load_workbook(path, read_only=True)) as book:
        if sheet is not None and sheet not in book.sheetnames:
            raise InputError(f"There is no sheet {sheet!r}. {choices(sheet, book.sheetnames)}")
        is_export = book.properties.creator == _CREATOR and not book.properties.lastModifiedBy
        shown = [each for each in book.worksheets if each.sheet_state == "visible"]
        sheets = {each.title: _rows(each) for each in (shown if sheet is None else [book[sheet]])}
    # A sheet of notes has one cell to a row, so it gives way to a sheet with a table.
    widths = {name: min(2, max(map(_count, rows), default=0)) for name, rows in sheets.items()}
    used = [name for name, width in widths.items() if width == max(widths.values())]
    if len(used) > 1 and widths[used[0]]:
        raise InputError(f"Several sheets hold data: {', '.join(map(repr, used))}. Choose one with sheet=.")
    name, rows = used[0], sheets[used[0]]
    if any(cell.data_type == "f" for row in rows for cell in row):
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            rows = [list(map(_computed, *pair)) for pair in zip(rows, _rows(book[name]), strict=True)]
    # Formatting alone can stretch a sheet to a million rows and 16,384 columns.
    filled = [(number, list(map(_value, row))) for number, row in enumerate(rows, 1) if is_export or _count(row)]
    size = max((width(cells) for _, cells in filled), default=0)
    lines: list[Line] = [(number, cells[:size] + [None] * (size - len(cells))) for number, cells in filled]
    first = header_of(lines, header)
    lines = [line for line in lines if line[0] > first[0]]
    below, numbers = text_table(map(_texts, lines), first), [number for number, _ in lines]
    kept, positions = locate(_texts(first), below, numbers, is_export=is_export)
    values = [lines[row][1] for row in kept.tolist()]
    return {name: [cells[at] for cells in values] for name, at in positions.items()}


def _texts(line: Line) -> Line:
    return line[0], ["" if cell is None else encodable(str(cell)) for cell in line[1]]


def _count(row: Sequence[Any]) -> int:
    return sum(is_filled(cell.value) for cell in row)


def _rows(sheet: Any) -> list[Sequence[Any]]:
    sheet.reset_dimensions()  # some programs record too small a range
    return list(sheet.iter_rows())


def _computed(written: Any, result: Any) -> Any:
    """A formula's result. One that no spreadsheet has run is text that began with "=", as pandas writes it."""
    return written if result.value is None and result.data_type == "n" else result


def _value(cell: Any) -> Any:
    if isinstance(cell.value, str):
        return unescape(cell.value) or None
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format):
        return f"{cell.value:0{len(cell.number_format)}}"  # 7, shown as 007
    return cell.value


def write_excel(table: Table, path: Path) -> None:
    if len(table) > _MOST_ROWS:
        raise InputError(f"A sheet holds {_MOST_ROWS:,} rows, not {len(table):,}. Write .parquet or .csv.")
    rows = [
        [_storable(str(name), name) for name in table.columns],
        *([_storable(value, name) for name, value in row.items()] for row in table.rows()),
    ]
    book = openpyxl.Workbook(write_only=True)
    book.properties.creator = _CREATOR
    sheet = book.create_sheet()
    for row in rows:
        cells = [WriteOnlyCell(sheet, value) for value in row]
        for cell in cells:
            if isinstance(cell.value, str):
                cell.data_type = "s"  # never a formula or an error code
        sheet.append(cells)
    book.save(path)


def _storable(value: Any, column: Any) -> Any:
    if isinstance(value, date) and getattr(value, "tzinfo", None) is None and value.year >= 1900:
        return value
    value = flat(value)
    if isinstance(value, int) and abs(value) >= 10**15:  # Excel keeps 15 digits
        return str(value)
    if isinstance(value, str):
        value = _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
        if len(value) > _MOST_CHARACTERS:
            raise InputError(
                f"A cell of {column!r} has {len(value):,} characters, and Excel holds {_MOST_CHARACTERS:,}. "
                "Shorten it, or write .parquet, .jsonl or .csv."
            )
    return value
