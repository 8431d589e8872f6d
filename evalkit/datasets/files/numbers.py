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
SHORTEST = r"-?((0|[1-9][0-9]{0,14})(\.(0|0*([1-9][0-9]{0,15})?[1-9]))?(e[-+][0-9]+)?|inf)"  # as a float prints
_COMMA_DECIMAL = r"-?[0-9]+(([.\s]|\xc2\xa0|\xe2\x80[\x80-\x8a\xaf])[0-9]{3})*(,[0-9]+)?"  # with UTF-8's spaces
_GROUPED = r"-?[1-9][0-9]{0,2}[.,][0-9]{3}"  # thousands, or three decimals
_NUMBER_LIKE = re.compile(r"[-+.,0-9eEinf\s]*")
_NUMBERING = r"[1-9][0-9]*(\.(0|[1-9][0-9]*))?"  # as versions and sections are
# Names of columns. In an answer or a version, 3.10 is not 3.1. In a measure it is.
_SPELLED = re.compile(
    r"(.*[ _])?(answer|version|release|section)|(expected[ _])?output|expected|reference|response|python", re.IGNORECASE
)
_MEASURE = re.compile(
    r"(?<![a-z])(score|rating|price|cost|amount|total|usd|rate|mean|weight|latency|time|second)s?(?![a-z])",
    re.IGNORECASE,
)


def read_numbers(columns: Mapping[str, pa.ChunkedArray], separator: str, *, is_export: bool) -> dict[str, pa.Array]:
    """The columns in which every cell is plainly a number, converted."""
    likely = {name: cells for name, cells in columns.items() if _may_be_numbers(cells)}
    may_have_commas = separator != "," and not is_export
    with_commas = {name for name, cells in likely.items() if may_have_commas and _has_decimal_comma(_trimmed(cells))}
    numbers = {}
    for name, typed in likely.items():
        cells = _trimmed(typed)
        # Only between semicolons does one column's decimal comma settle another's "1,200".
        has_comma = name in with_commas or (with_commas and separator == ";")
        dotted = pc.replace_substring(cells, ",", ".") if has_comma else cells
        kind = _kind(joined := _joined(dotted), as_spelled=is_export or bool(_SPELLED.fullmatch(name)))
        if kind is None or cells.null_count == len(cells):
            continue
        if kind == pa.float64() and not _MEASURE.search(name) and _are(joined, _NUMBERING) and _collide(dotted):
            continue
        # Spreadsheets separate by semicolons where the dot groups thousands.
        found = _holding(cells, ".") if with_commas or separator == ";" else cells[:0]
        if len(found) and _are(_joined(found), _GROUPED):
            raise InputError(
                f"In the column {name!r}, the dot in {found[0].as_py()!r} may mark decimals or thousands. "
                f"Pass text=[{name!r}] and convert it yourself, or save the file with commas between cells."
            )
        numbers[name] = dotted.cast(kind)
    return numbers


def _kind(joined: pa.Array, *, as_spelled: bool) -> pa.DataType | None:
    """The type that holds these cells. `as_spelled` is for what may be answers, where 3.10 is not 3.1."""
    if _are(joined, _WHOLE):
        return pa.int64()
    is_decimal = _are(joined, SHORTEST) or (not as_spelled and _are(joined, _DECIMAL))
    return pa.float64() if is_decimal else None


def _collide(cells: pa.Array) -> bool:
    """Whether two spellings would become one number, as 3.1 and 3.10 would."""
    spellings = _holding(cells.unique(), ".")
    return len(pc.utf8_rtrim(spellings, "0").unique()) < len(spellings)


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
