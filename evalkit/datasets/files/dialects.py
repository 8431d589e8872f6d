"""How somebody else's CSV or TSV file sets its cells apart, as its first rows show."""

from __future__ import annotations

import codecs
import re
from collections.abc import Sequence
from itertools import chain, islice

from evalkit.core.errors import InputError
from evalkit.datasets.files.grid import (
    SAMPLE,
    Line,
    are_names,
    filled,
    find_header,
    is_header,
    is_note,
    is_sentence,
    is_spaced,
    usual_names,
)
from evalkit.datasets.files.splitting import Dialect

_SEPARATORS = ",\t;|"


def find_dialect(content: bytes, usual: str, separator: str | None, header: int | None) -> Dialect:
    """`usual` is the separator that the file's extension suggests. `separator` and `header` are the user's."""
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


def _sample(head: bytes, separator: str, header: int | None) -> tuple[list[Line], int]:
    """The first lines, and the position of the header among them."""
    lines = filled(Dialect(separator).lines(head, strict=False))
    sample = list(islice((line for line in lines if line[0] >= (header or 0)), SAMPLE))
    return sample, 0 if header else find_header(sample)


def _find_separator(head: bytes, usual: str, header: int | None) -> str:
    """The one that cuts the header, and most rows with it, into the same number of cells."""

    def fit(separator: str) -> float:
        return _fit(*_sample(head, separator, header)) if separator.encode() in head else 0

    return max(_SEPARATORS, key=lambda separator: (fit(separator), separator == usual))


def _fit(lines: Sequence[Line], at: int) -> float:
    """The share of lines that are as wide as the header, at `at`. It is 0 if the separator only cuts up text."""
    sizes = [len(cells) for _, cells in lines[at:]]
    if not sizes or sizes[0] == 1 or set(sizes[1:]) == {1}:
        return 0
    first, names, alike = lines[0][1], lines[at][1], sizes.count(sizes[0])
    is_title = sizes[1:2] == [1] and is_sentence(names, lines[at + 1][1])
    if _may_be_one_column(lines, at):
        is_chance = alike <= max(at, len(sizes) / 2) or any(map(is_spaced, names))
        is_text = is_chance or (is_header(first) and alike < len(sizes) and not is_header(names))
    else:
        is_text = at > 0 and len(sizes) == len(first) == 1 and not is_header(names)
    return 0 if is_title or is_text else alike / len(lines)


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
    is_apart = lines[at][0] > lines[at - 1][0] + 1
    is_even = len(alike) == len(rows) >= max(at - 1, 1)
    is_split = at == 1 and sum(len(cells) > 1 for cells in rows) > len(rows) / 2
    if is_header(title):
        return not (is_split and (is_apart or len(usual_names(names)) > 1))
    if is_apart:
        return False
    if any(map(is_spaced, names)):
        return True
    columns = zip(*alike, strict=True)
    has_numbers = any(any(cells) and all(re.fullmatch(r"(-?\d[\d.,]*)?", cell) for cell in cells) for cells in columns)
    is_table = (is_even or (is_split and len(title[0].split()) > 2)) and not any(map(str.isdigit, names))
    is_named = is_header(names) or (has_numbers and len(rows) >= at and are_names(names))
    return not (is_table or (is_named and all(len(cells) > 1 for cells in rows[-1:])))
