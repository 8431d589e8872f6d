"""Cutting delimited text into cells, a few megabytes at a time.

The csv module says what a file means. Arrow does the work wherever it gives the same cells: it cannot pad a short row,
skip a space before a quote or take a separator outside ASCII, and it forgives a stray quote.
"""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from evalkit.core.errors import InputError
from evalkit.datasets.files.grid import Line, text_table

PIECE = 2**23  # bytes


@dataclass(frozen=True)
class Dialect:
    """How cells are set apart. `spaced` is typed as "a, b, c", and without `quoting` a quote is a character.

    Without `empty_lines`, a line with no character at all is not a row.
    """

    separator: str
    spaced: bool = False
    quoting: bool = True
    empty_lines: bool = True

    def lines(self, content: bytes, *, strict: bool = True, first: int = 1) -> Iterator[Line]:
        """Every row with its number, read only as far as it is asked for."""
        csv.field_size_limit(2**31 - 1)  # a document in a cell outgrows the default of 131,072 characters
        rows = csv.reader(
            io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=""),
            delimiter=self.separator,
            skipinitialspace=self.spaced,
            quoting=csv.QUOTE_MINIMAL if self.quoting else csv.QUOTE_NONE,
            strict=strict,
        )
        number = first - 1
        try:
            for number, cells in enumerate(rows if self.empty_lines else filter(None, rows), first):
                yield number, cells
        except csv.Error as error:
            raise InputError(
                f"Row {number + 1} has a stray or unclosed quote ({error}). "
                'Put quotes around the whole cell, and write each quote inside it twice: "say ""hi""".'
            ) from error

    def cells(self, content: bytes, header: Line) -> pa.Table:
        """The rows below the header, empty ones too, as `text_table` gives them."""
        remedy = f"Put quotes around a cell that holds {self.separator!r}, or pass another separator=. "
        tables, count = [text_table([], header)], 0
        for piece, is_standard in self._pieces(content):
            if is_standard and (table := self._by_arrow(piece, tables[0].schema)):
                tables.append(table)
                count += len(table)
                continue
            lines = self.lines(bytes(piece), first=count + 1)
            while batch := list(islice(lines, 1 + PIECE // 64 // len(header[1]))):
                tables.append(text_table(batch, header, remedy))
                count += len(batch)
        return pa.concat_tables(tables).slice(header[0])

    def is_well_quoted(self, content: bytes, *, line_breaks: bool) -> bool:
        """Whether every cell that opens with a quote closes with one, and without `line_breaks` on the same line."""
        quotes = self._quotes(b'[^"]' if line_breaks else rb'[^"\r\n]')
        return bool(re.fullmatch(_run_of(b'[^"]*+' + quotes) + b'[^"]*+', content))

    def _quotes(self, within: bytes = b'[^"]') -> bytes:
        """A pattern for a whole quoted cell of these characters, or for a quote within a cell that has none around."""
        other = rb"[^%b\r\n]" % re.escape(self.separator.encode())  # than what ends a cell
        inside = within + b"*+" + _run_of(b'""' + within + b"*+")
        return b'(?:(?<!%b)"%b"(?!%b)|(?<=%b)")' % (other, inside, other, other)

    def _pieces(self, content: bytes) -> Iterator[tuple[memoryview, bool]]:
        """Runs of whole rows, and whether each is standard CSV."""
        start, quotes = 0, self._quotes() if self.quoting else b'"'
        # A quote at the very end of the stretch is left for later, since another may follow it.
        cells = re.compile(_run_of(rb'[^"]*+%b(?!\Z)' % quotes) + b'[^"]*+')
        rest_of_row = re.compile(_run_of(rb'[^"\r\n]++|' + quotes) + rb"(?:\r\n?|\n|\Z)")
        while self.separator.isascii() and not self.spaced and start < len(content):
            # The first are small, since a title makes its piece a slow one.
            whole = cells.match(content, start, start + min(PIECE, 2**16 + 8 * start))
            if not (row := whole and rest_of_row.match(content, whole.end())):
                break
            yield memoryview(content)[start : row.end()], not content.startswith(codecs.BOM_UTF8, start)
            start = row.end()
        yield memoryview(content)[start:], False

    def _by_arrow(self, piece: memoryview, schema: pa.Schema) -> pa.Table | None:
        # As one block, since Arrow drops the line feed of a quoted "\r\n" that lies across two.
        reading = pyarrow.csv.ReadOptions(column_names=schema.names, block_size=len(piece) + 1, use_threads=False)
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            quote_char=self.quoting and '"',
            newlines_in_values=True,
            ignore_empty_lines=not self.empty_lines,
        )
        converting = pyarrow.csv.ConvertOptions(column_types=schema, null_values=[""], strings_can_be_null=True)
        try:
            return pyarrow.csv.read_csv(pa.BufferReader(piece), reading, parsing, converting)
        except pa.ArrowInvalid:  # rows of another width, or bytes that are not UTF-8
            return None


def _run_of(pattern: bytes) -> bytes:
    """As many as there are, with no going back. Before Python 3.11.5, `*+` goes wrong without the empty choice."""
    return b"(?:%b|)*+" % pattern
