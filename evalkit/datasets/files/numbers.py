"""Which columns of a text file are numbers. In doubt a column stays text, since an answer must read as it was typed."""

from __future__ import annotations

import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from evalkit.core.errors import InputError

# No leading zero or plus sign, and no more digits than the type holds: those are codes and phone numbers.
_WHOLE = r"-?(0|[1-9][0-9]{0,17})"
_DECIMAL = r"-?((0|[1-9][0-9]{0,14})(\.[0-9]+([eE][-+]?[0-9]+)?|[eE][-+][0-9]+)?|\.[0-9]+|inf)"
_COMMA_DECIMAL = r"-?[0-9]+(([.\s]|\xc2\xa0|\xe2\x80[\x80-\x8a\xaf])[0-9]{3})*(,[0-9]+)?"  # with UTF-8's spaces
_GROUPED = r"-?[1-9][0-9]{0,2}[.,][0-9]{3}"  # thousands, or three decimals
_NUMBER_LIKE = re.compile(r"[-+.,0-9eEinf\s]*")


def read_numbers(columns: Mapping[str, pa.ChunkedArray], separator: str) -> dict[str, pa.Array]:
    """The columns in which every cell is plainly a number, converted."""
    likely = {name: cells for name, cells in columns.items() if _may_be_numbers(cells)}
    has_decimal_comma = separator != "," and any(_has_decimal_comma(_trimmed(cells)) for cells in likely.values())
    numbers = {}
    for name, typed in likely.items():
        cells = _trimmed(typed)
        dotted = pc.replace_substring(cells, ",", ".") if has_decimal_comma else cells
        joined = _joined(dotted)
        kind = pa.int64() if _are(joined, _WHOLE) else pa.float64() if _are(joined, _DECIMAL) else None
        if kind is None or cells.null_count == len(cells):
            continue
        # Spreadsheets separate by semicolons where the dot groups thousands.
        found = _holding(cells, ".") if has_decimal_comma or separator == ";" else cells[:0]
        if len(found) and _are(_joined(found), _GROUPED):
            raise InputError(
                f"In the column {name!r}, the dot in {found[0].as_py()!r} may mark decimals or thousands. "
                f"Pass text=[{name!r}] and convert it yourself, or save the file with commas between cells."
            )
        numbers[name] = dotted.cast(kind)
    return numbers


def _may_be_numbers(cells: pa.ChunkedArray) -> bool:
    """A quick look, which spares most columns of text the rest."""
    return all(_NUMBER_LIKE.fullmatch(cell or "") for cell in cells[:8].to_pylist())


def _trimmed(cells: pa.ChunkedArray) -> pa.Array:
    """With no space around a cell, and null where that leaves nothing."""
    trimmed = pc.utf8_trim_whitespace(cells.combine_chunks())
    lengths = pc.binary_length(trimmed)
    return trimmed if pc.min(lengths).as_py() else pc.if_else(pc.equal(lengths, 0), None, trimmed)


def _joined(cells: pa.Array) -> pa.Array:
    """The cells that are not null as one run of bytes, parted by one that UTF-8 never has: one search does for all."""
    values = cells.drop_null().view(pa.large_binary())
    return pc.binary_join(pa.LargeListArray.from_arrays([0, len(values)], values), pa.scalar(b"\xff", values.type))


def _are(joined: pa.Array, pattern: str) -> bool:
    return bool(pc.match_substring_regex(joined, rf"^({pattern}(\xff{pattern})*)?$")[0].as_py())


def _holding(cells: pa.Array, mark: str) -> pa.Array:
    return cells.filter(pc.match_substring(cells, mark))


def _has_decimal_comma(cells: pa.Array) -> bool:
    return not _are(_joined(_holding(cells, ",")), _GROUPED) and _are(_joined(cells), _COMMA_DECIMAL)
