"""Find the table among rows of cells: under a title, beside empty columns, between empty rows."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from statistics import median_high
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.core.errors import EvalkitWarning, InputError

SAMPLE = 100  # rows that settle the layout
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
_USUAL_NAME = re.compile(
    r"(\w+_)?(id|input|output|question|query|prompt|answer|response|reference|expected|context|text|label|score)",
    re.IGNORECASE,
)

Line = tuple[int, Sequence[Any]]  # a row's number in the file, and its cells


def is_filled(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def width(cells: Sequence[Any]) -> int:
    """The number of cells up to the last that holds something."""
    return next((count for count in range(len(cells), 0, -1) if is_filled(cells[count - 1])), 0)


def filled(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if width(line[1]))


def find_header(lines: Sequence[Line]) -> int:
    """The header's position in `lines`, of which none is empty.

    It is the first line, unless that is a title: a lone cell or a sentence above a wider table, or one of a few
    short lines that an empty row sets apart from it, or that give a date or a number above the usual column names.
    """
    widths = [width(cells) for _, cells in lines[:SAMPLE]]
    for at in range(1, min(len(lines), 20)):
        if all(is_note(cells) for _, cells in lines[:at]) and is_header(lines[at][1]):
            return at
        is_wider = widths[at] > max(widths[:at]) and widths[at] >= median_high(widths)
        counts = [sum(map(is_filled, cells)) for _, cells in lines[: at + 1]] if is_wider else []
        is_wider = is_wider and counts[at] > max(counts[:at])
        is_apart = lines[at][0] > lines[at - 1][0] + 1
        is_title = at == 1 and is_sentence(lines[0][1], lines[1][1])
        is_named = is_wider and is_header(lines[at][1]) and not are_names(lines[0][1])
        if (is_wider and (is_apart or is_title or is_named or max(counts[:at]) == 1)) or (is_apart and is_title):
            return at
    return 0


def is_note(cells: Sequence[Any]) -> bool:
    """A comment, or Excel's hint of the separator."""
    return width(cells) == 1 and str(cells[0]).strip().lower().startswith(("#", "sep="))


def is_header(cells: Sequence[Any]) -> bool:
    """Whether these are words, and one is what data for evaluation usually calls a column."""
    return bool(usual_names(cells))


def usual_names(cells: Sequence[Any]) -> set[str]:
    return {cell for cell in cells if cell and _USUAL_NAME.fullmatch(cell.strip())} if are_names(cells) else set()


def is_sentence(cells: Sequence[Any], below: Sequence[Any]) -> bool:
    """A title that its commas have cut up has a space after each, unlike the names below it."""
    pieces = [cell for cell in cells[1:] if is_filled(cell)]
    return bool(pieces) and all(map(is_spaced, pieces)) and not any(map(is_spaced, below)) and are_names(below)


def are_names(cells: Sequence[Any]) -> bool:
    return all(isinstance(cell, str) and cell.strip()[0].isalpha() for cell in cells if is_filled(cell))


def is_spaced(cell: Any) -> bool:
    return isinstance(cell, str) and cell.startswith(" ")


def header_of(lines: Iterable[Line], header: int | None) -> Line:
    """The row of the column names. `header` is its number, or `None` to find it."""
    if header is not None:
        if found := next((line for line in filled(lines) if line[0] == header), None):
            return found
        raise InputError(f"header={header!r} names no row with anything in it. Rows count from 1.")
    top = list(islice(filled(lines), SAMPLE))
    if not top:
        raise InputError("It is empty. Export it again.")
    top = top[find_header(top) :]
    if len(top) > 2 and (other := top[1] if _may_be_above_header(*top[:3]) else _wider_names(top)):
        raise InputError(
            f"The column names may be in row {top[0][0]} or in row {other[0]}. Pass that number as header=."
        )
    return top[0]


def _may_be_above_header(first: Line, second: Line, third: Line) -> bool:
    """Whether the first line could be headings that span several columns, or a title no wider than the table."""
    names, below = ([cell for cell in cells if is_filled(cell)] for _, cells in (first, second))
    if not are_names(below):
        return False
    if len(below) > 1:
        is_dated = len(usual_names(below)) > len(below) / 2 and any(str(name)[0].isdigit() for name in names)
        return len(names) <= len(below) - 2 or is_dated or is_sentence(first[1], second[1])
    is_apart = second[0] > first[0] + 1 and third[0] == second[0] + 1
    return is_apart and len(names) == 1 and " " in str(names[0]).strip() and below[0].isidentifier()


def _wider_names(lines: Sequence[Line]) -> Line | None:
    """The line that could be the header, if the first has no name for the last column that most rows fill."""
    first, usual = lines[0][1], median_high(width(cells) for _, cells in lines)
    if is_header(first) or not width(first) < usual <= len(first):
        return None
    line = next(line for line in lines if width(line[1]) >= usual)
    return line if are_names(line[1]) else None


def _is_total(last: Sequence[Any], before: Sequence[Any]) -> bool:
    """The word "Total", then only numbers, with gaps where the row before has something."""
    word, *rest = (str(cell).strip() for cell in last if is_filled(cell))
    is_numbers = bool(rest) and all(re.fullmatch(r"-?[\d., ]+", cell) for cell in rest)
    return bool(_TOTAL.fullmatch(word)) and is_numbers and len(rest) + 1 < sum(map(is_filled, before))


def text_table(lines: Iterable[Line], header: Line, remedy: str = "") -> pa.Table:
    """Rows of text, padded or cut to the header's width. An empty cell is null."""
    size, rows = len(header[1]), []
    for number, cells in lines:
        if len(cells) > size and number > header[0] and width(cells) > size:
            raise InputError(
                f"Row {number} has {width(cells)} cells, but the header in row {header[0]} has {size}. "
                f"{remedy}If another row is the header, pass its number as header=."
            )
        rows.append(cells if len(cells) == size else [*cells[:size], *[""] * (size - len(cells))])
    texts = pa.array([cell or None for cells in rows for cell in cells], pa.large_string())
    return pa.table({str(at): texts.take(np.arange(at, len(texts), size)) for at in range(size)})


def locate(header: Line, below: pa.Table, numbers: Sequence[int], *, is_export: bool) -> tuple[Any, dict[str, int]]:
    """The positions of the data's rows in the `text_table` below the header, and of each named column.

    Empty rows, a repeated header, a last row of totals and empty columns with no name are left out. In an export of
    ours, an empty row is a row of nulls, and stays.
    """
    is_empty = _rows_where(below, lambda at, cells: _are_blank(cells))
    is_data, last = ~is_empty | is_export, np.flatnonzero(~is_empty)[:-3:-1].tolist()
    if len(last) == 2 and _is_total(*([column[row].as_py() for column in below.columns] for row in last)):
        warnings.warn(f"Row {numbers[last[0]]} holds totals, so it was left out.", EvalkitWarning, stacklevel=4)
        is_data[last[0]] = False
    if width(names := header[1]) > 1:
        is_data &= ~_rows_where(below, lambda at, cells: pc.equal(cells, names[at]).fill_null(not names[at]))
    named = [
        (name.strip() or f"column_{at + 1}", at)
        for at, name in enumerate(names)
        if name.strip() or not _are_blank(below[at]).to_numpy()[is_data].all()
    ]
    name, count = Counter(name for name, _ in named).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"The header in row {header[0]} has {count} columns named {name!r}. Rename them, "
            "or if another row is the header, pass its number as header=."
        )
    return np.flatnonzero(is_data), dict(named)


def _are_blank(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_is_space(cells).fill_null(True)


def _rows_where(table: pa.Table, test: Callable[[int, pa.ChunkedArray], pa.ChunkedArray]) -> Any:
    """Which rows pass in every column. The first column usually rules out all but a few."""
    passed = np.ones(len(table), dtype=bool)
    for at, cells in enumerate(table.columns):
        if not passed.any():
            break
        passed[passed] = test(at, cells.filter(passed) if at else cells).to_numpy()
    return passed
