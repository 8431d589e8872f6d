"""Frames in: pandas, polars or a list of dicts, read as rows of plain Python values."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any, Literal

from evalkit.core.cells import SCALARS, copied, plain
from evalkit.core.errors import InputError, MissingColumnError, choices
from evalkit.core.float32 import as_written

Row = Mapping[str, Any]
Columns = Mapping[str, str | Callable[[Row], Any]]
Kind = Literal["pandas", "polars", "list"]

# As numpy, polars and Arrow name the type, also within a list or a struct. A field's name is followed by : or '.
_FLOAT32 = re.compile(r"\bfloat(?:32)?\b(?![:'])", re.IGNORECASE)
_CHUNK = 512  # rows turned into Python objects at a time


def is_pandas(value: Any) -> bool:
    """Whether this is a pandas frame or series, without importing pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


class Table:
    """A read-only view of the user's data.

    Attributes:
        native: The data as it was passed. A polars LazyFrame is collected.
        kind: "pandas", "polars" or "list".
        columns: The column names.
    """

    def __init__(self, data: Any) -> None:
        polars = sys.modules.get("polars")
        if polars is not None and isinstance(data, polars.LazyFrame):
            data = data.collect()
        self.native = data
        self.kind: Kind
        if is_pandas(data) and data.ndim == 2:
            self.kind, self.columns = "pandas", list(data.columns)
        elif polars is not None and isinstance(data, polars.DataFrame):
            self.kind, self.columns = "polars", list(data.columns)
        elif isinstance(data, list | tuple) and all(issubclass(kind, Mapping) for kind in set(map(type, data))):
            self.kind, self.columns = "list", list(dict.fromkeys(chain.from_iterable(data)))
        else:
            is_path = isinstance(data, str | os.PathLike)
            raise InputError(
                f"The data must be a pandas or polars DataFrame or a list of dicts, not this {type(data).__name__}. "
                + ("Read a file with read_table(path)." if is_path else "Put a single row in a list.")
            )

    def __len__(self) -> int:
        return len(self.native)

    @property
    def index(self) -> Any:
        """The pandas index, or `None`."""
        return self.native.index if self.kind == "pandas" else None

    def need(self, name: Any, wanted_by: str = "This call", remedy: str = "") -> None:
        """Raise unless exactly one column has this name. An empty list has every column."""
        count = self.columns.count(name)
        if count > 1:
            raise InputError(f"The data has {count} columns named {name!r}. Rename or drop all but one.")
        if not count and (self.kind != "list" or len(self)):
            raise MissingColumnError(f"{wanted_by} needs a column {name!r}. {choices(name, self.columns)}{remedy}")

    def column(self, name: Any, start: int = 0, stop: int | None = None) -> list[Any]:
        """A column's values, or a stretch of them. Every kind of missing value is `None`."""
        return self._reader(name)(slice(start, stop))

    def chunks(self, names: Sequence[Any], *, written: bool = False) -> Iterator[list[list[Any]]]:
        """The named columns, as `column` gives them, for a few rows at a time."""
        readers = [self._reader(name, written) for name in names] if len(self) else []
        for start in range(0, len(self), _CHUNK):
            yield [read(slice(start, start + _CHUNK)) for read in readers]

    def rows(self, names: Sequence[Any] | None = None, *, written: bool = False) -> Iterator[dict[str, Any]]:
        """Rows with the named columns, or all of them, converted a few at a time.

        With `written`, a float32 is the decimal that it stands for, as an evaluator should see it. Ids and stores keep
        its exact value.
        """
        names = self.columns if names is None else names
        if not names:
            return ({} for _ in range(len(self)))
        cells = chain.from_iterable(zip(*chunk, strict=True) for chunk in self.chunks(names, written=written))
        return map(dict, map(zip, repeat(names), cells))

    def _reader(self, name: Any, written: bool = False) -> Callable[[slice], list[Any]]:
        self.need(name)
        if self.kind == "list":
            return lambda rows: _plain([row.get(name) for row in self.native[rows]], written)
        series = self.native[name]
        categories = getattr(series.dtype, "categories", None) if self.kind == "pandas" else None
        if written and _FLOAT32.search(str((series if categories is None else categories).dtype)):
            exact = self._reader(name)
            return lambda rows: as_written(exact(rows), widened=True)
        if self.kind == "polars":
            if series.dtype.is_float():
                return lambda rows: _numbers(series[rows].to_numpy())
            return lambda rows: _plain(series[rows].to_list())
        if isinstance(series.dtype, sys.modules["numpy"].dtype) and series.dtype.kind in "biuf":
            numbers = series.to_numpy()
            return lambda rows: _numbers(numbers[rows])
        return lambda rows: _plain(series.iloc[rows].to_list(), written)

    def take(self, positions: Sequence[int]) -> Any:
        """The rows at these positions, as the same kind of frame."""
        if self.kind == "list":
            return [self.native[position] for position in positions]
        return (self.native.iloc if self.kind == "pandas" else self.native)[list(positions)]


def table_of(data: Any, levels: Container[Any] | None = None) -> Table:
    """The data with these levels of a pandas index as columns, or all that have names. A column keeps its name."""
    table = Table(data)
    names = data.index.names if table.kind == "pandas" else ()
    wanted = [name for name in names if name not in (None, *table.columns) and (levels is None or name in levels)]
    return Table(data.reset_index(wanted)) if wanted else table


def _plain(values: list[Any], written: bool = False) -> list[Any]:
    convert = _plain_as_written if written else plain
    return [value if type(value) in SCALARS and value == value else convert(value) for value in values]


def _plain_as_written(value: Any) -> Any:
    return plain(as_written(value))


def _numbers(array: Any) -> list[Any]:
    """A numpy array's values, with no look at each of them in Python."""
    values: list[Any] = array.tolist()
    for position in (array != array).nonzero()[0].tolist():
        values[position] = None
    return values


class Binding:
    """Where each of an evaluator's variables comes from: a column, or a function of the row.

    Building one checks the columns, so a mistake is found before the first call. With `optional=None`
    the evaluator takes whole rows.
    """

    def __init__(
        self,
        table: Table,
        required: Iterable[str],
        optional: Iterable[str] | None = (),
        columns: Columns | None = None,
        wanted_by: str = "The template",
    ) -> None:
        columns = columns or {}
        if not isinstance(columns, Mapping):
            raise InputError('columns must map variables to columns, such as columns={"output": "answer"}.')
        present = [*table.columns, *columns]
        extra = present if optional is None else [name for name in optional if name in present]
        self._sources = {name: columns.get(name, name) for name in (*required, *extra)}
        named = {name: source for name, source in self._sources.items() if not callable(source)}
        missing = ", ".join(f'"{name}": "..."' for name, source in named.items() if source not in table.columns)
        remedy = f" Say where to read what is missing: columns={{{missing}}}. No model calls were made."
        for source in named.values():
            table.need(source, wanted_by, remedy)
        self._table = table
        self.calls_user_code = any(map(callable, self._sources.values()))
        self.reads = table.columns if self.calls_user_code else list(dict.fromkeys(named.values()))
        self._same_names = all(name == source for name, source in self._sources.items())

    def rows(self) -> Iterator[dict[str, Any]]:
        """The table's rows, with only the columns that `fields` reads."""
        return self._table.rows(self.reads, written=True)

    def fields(self, row: dict[str, Any]) -> dict[str, Any]:
        """The evaluator's variables for one of `rows`. This runs the user's functions, which may raise."""
        if self._same_names:
            return row
        return {
            name: _plain_as_written(source(copied(row))) if callable(source) else row[source]
            for name, source in self._sources.items()
        }

    def with_column(self, error: str) -> str:
        """A row's error about a variable, with the user's own name for the column that it was read from."""
        for name, source in self._sources.items():
            if source != name and not callable(source) and error.startswith(opening := f"missing_input: {name!r} "):
                return f"{opening}(the column {source!r}) {error.removeprefix(opening)}"
        return error
