"""Read and write a table, in the format that the file's extension names."""

from __future__ import annotations

import codecs
import gzip
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from evalkit.core.cells import plain
from evalkit.core.errors import InputError, choices
from evalkit.core.frames import table_of
from evalkit.datasets.columns import series_of
from evalkit.datasets.files.delimited import read_delimited, write_delimited
from evalkit.datasets.files.records import read_json, write_json
from evalkit.datasets.files.suffixes import SEPARATORS
from evalkit.datasets.files.trec import parse_trec
from evalkit.datasets.versions import Dataset

MAX_BYTES = 2**30  # of text or of a workbook, unpacked

_WRITABLE = [*SEPARATORS, ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx"]


def read_table(
    path: str | os.PathLike[str],
    *,
    text: str | Sequence[str] | bool = (),
    header: int | None = None,
    separator: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    """Read a CSV, TSV, JSON, JSON Lines, Parquet or Excel file as a pandas frame. Text formats may end in `.gz`.

    The separator is found, and empty rows and a title above the header are skipped. In a CSV or TSV file, a column
    becomes numbers only if every cell is plainly one. All else stays as typed: "007", "None", "N/A", "true", a date,
    "3.10" as an answer or a version. Only an empty cell is null. Other formats keep their own types.

    Args:
        path: The file.
        text: Columns to read as text even if they hold only numbers, or `True` for all.
        header: The row of the column names, counted from 1, where that cannot be told.
        separator: The character between cells, where that cannot be told.
        sheet: The sheet to read, if several hold data.
        encoding: Of a text file. The default is UTF-8, with or without a byte-order mark.

    Raises:
        InputError: The file is missing, broken or ambiguous. The message names the row and the remedy.
    """
    file, text = Path(path).expanduser(), [text] if isinstance(text, str) else text
    suffix = _suffix(file.name.lower().removesuffix(".gz"), [*_WRITABLE, ".xlsm"])
    if separator is not None and len(separator) != 1:
        raise InputError(f"separator must be one character, not {separator!r}.")
    columns: dict[str, Any]
    with _explained("read", file):
        if suffix == ".parquet":
            from evalkit.datasets.files.parquet import read_parquet

            file.stat()  # pyarrow's own error gives no reason
            columns = read_parquet(file)
        elif suffix in (".xlsx", ".xlsm"):
            from evalkit.datasets.files.excel import read_excel, unpacked_size

            _check_size(unpacked_size(file))
            columns = read_excel(file, sheet, header)
        elif suffix in SEPARATORS:
            columns = read_delimited(_read_utf8(file, encoding), SEPARATORS[suffix], separator, header, text)
        else:
            columns = read_json(read_text(file, encoding), one_row_a_line=suffix != ".json")
        for name in list(columns) if text is True else text or ():
            if name not in columns:
                raise InputError(f"There is no column {name!r} to read as text. {choices(name, columns)}")
            if suffix not in SEPARATORS:
                cells = columns[name] if isinstance(columns[name], list) else _series(columns[name])
                columns[name] = [None if plain(cell) is None else str(cell) for cell in cells]
    return pd.DataFrame({name: _series(cells) for name, cells in columns.items()}, copy=False)


def _series(column: list[Any] | pa.Array | pa.ChunkedArray) -> pd.Series[Any]:
    if isinstance(column, list):
        return series_of(column)
    # pandas would turn lists into arrays, and whole numbers beside a null into floats.
    if pa.types.is_nested(column.type) or column.type == pa.uint64():
        return series_of(column.to_pylist())
    if pa.types.is_integer(column.type):
        column = column.cast(pa.int64())
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    is_nullable = column.null_count and column.type in nullable
    series: pd.Series[Any] = column.to_pandas(types_mapper=nullable.get if is_nullable else None)
    return series.copy()  # Arrow's memory is read-only


def read_trec(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read TREC qrels (`query_id`, `doc_id`, `relevance`) or a run (`score`), ready for `retrieval_metrics`."""
    file = Path(path).expanduser()
    with _explained("read", file):
        return parse_trec(read_text(file, "utf-8-sig"))


def write_table(data: Any, path: str | os.PathLike[str]) -> None:
    """Write a frame, a list of dicts or a dataset as CSV, TSV, JSON, JSON Lines, Parquet or Excel.

    Text is UTF-8, and never runs as a formula: in CSV and TSV, a cell that begins with `=`, `+`, `-` or `@` gets an
    apostrophe in front, which `read_table` takes off again; a negative number needs none. A named pandas index is
    written as columns. Only Parquet keeps every type. A failed write leaves an earlier file of that name as it was.
    """
    file = Path(path).expanduser().resolve()
    suffix = _suffix(Path(path).name.lower(), _WRITABLE)
    table = table_of(data.to_pandas() if isinstance(data, Dataset) else data)
    with _explained("write", file):
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder, file.name)
            if suffix == ".parquet":
                from evalkit.datasets.files.parquet import write_parquet

                write_parquet(table, draft)
            elif suffix == ".xlsx":
                from evalkit.datasets.files.excel import write_excel

                write_excel(table, draft)
            elif suffix in SEPARATORS:
                write_delimited(table, draft, SEPARATORS[suffix])
            else:
                write_json(table, draft, one_row_a_line=suffix != ".json")
            if file.exists():
                shutil.copymode(file, draft)
            draft.replace(file)


def _suffix(name: str, known: list[str]) -> str:
    if Path(name).suffix not in known:
        raise InputError(f"The name {name!r} does not end in a known format. Use one of {', '.join(known)}.")
    return Path(name).suffix


def read_text(file: Path, encoding: str) -> str:
    """The text of a file, gzipped or not, up to `MAX_BYTES`."""
    return _read_bytes(file).decode(encoding)


def _read_utf8(file: Path, encoding: str) -> bytes:
    """As `read_text`, in UTF-8. A file that should be so already is checked as it is parsed."""
    if encoding == "utf-8-sig":
        return _read_bytes(file).removeprefix(codecs.BOM_UTF8)
    return read_text(file, encoding).encode()


def _read_bytes(file: Path) -> bytes:
    with gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb") as stream:
        _check_size(file.stat().st_size)
        content = stream.read(MAX_BYTES + 1)
    _check_size(len(content))
    return content


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"It holds over {MAX_BYTES / 2**30:g} GiB. Split it, or convert it to Parquet.")


@contextmanager
def _explained(verb: str, file: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20].decode(errors="replace")
        raise InputError(
            f"Cannot read {file}: {near!r} is not {error.encoding}. "
            'Save it as UTF-8, or pass its encoding, such as encoding="cp1252" or "utf-16".'
        ) from error
    except InputError as error:
        raise InputError(f"Cannot {verb} {file}. {error}") from error
    except OSError as error:
        raise InputError(f"Cannot {verb} {file}: {error.strerror or error}. Check the path and the file.") from error
    except (ValueError, LookupError, EOFError, SyntaxError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot {verb} {file}: {error}. Check that it is whole, and what its name says.") from error
