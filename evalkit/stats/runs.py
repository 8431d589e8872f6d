"""Runs and qrels, read from frames of any kind and with ids of any type."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from evalkit.core.cells import READ_LISTS_BACK, is_missing, is_written_list, plain
from evalkit.core.errors import InputError
from evalkit.core.frames import Table
from evalkit.stats.inputs import Array, numbers, warn
from evalkit.stats.ranking import best_grades, blocks, ranked
from evalkit.stats.retrieval_measures import Hits

Cells = pl.Series | Array  # an array holds Python objects, which are slow to convert

_QUICK_TEXT = not pl.__version__.startswith("1.")  # polars 2 reads Python text faster than Arrow does, and 1 slower


def read_run(run: Table, qrels: Table) -> tuple[list[Any], Hits]:
    """The judged queries' ids, in the order of the qrels, and their hits in the run."""
    ids, judged = read_qrels(qrels)
    for name in ("query_id", "doc_id", "score"):
        run.need(name, "The run")
    if run.kind != "list" and not len(run):
        run = Table([])
    queries, docs = _query_codes(_cells(run, "query_id"), ids), _ids(_cells(run, "doc_id"), "doc_id")
    rows = pl.DataFrame({"query": queries, "doc": docs, "score": _numbers(run, "score")})
    if "rank" in run.columns:
        _warn_of_distances(run, rows)
    if docs.null_count() and rows.filter(docs.is_null())["score"].is_not_nan().any():
        raise InputError("The run has rows with a score and no doc_id. Fill in their ids, or drop them.")
    # A row with neither is what explode() leaves of a query that retrieved nothing.
    if docs.null_count() or (queries < 0).any():
        rows = rows.filter(pl.col("query") >= 0, pl.col("doc").is_not_null())
    if np.isnan(rows["score"].to_numpy()).any():
        raise InputError(
            f"The run has no score in {rows['score'].is_nan().sum():,} rows, so their rank is unknown. "
            "Score those documents, or drop them."
        )
    wanted = judged.filter((pl.col("grade") > 0) | pl.col("grade").is_nan())
    if rows["doc"].dtype != wanted["doc"].dtype:
        rows, wanted = (frame.with_columns(pl.col("doc").cast(pl.String)) for frame in (rows, wanted))
    found = ranked(rows, wanted, len(ids))
    if len(ids) >= 5 and len(rows) and len(wanted) and not len(found):
        warn(
            "The run has no relevant document for any query. Check that both spell doc_id alike: "
            f"the run has {rows['doc'][0]!r} and the qrels {wanted['doc'][0]!r}."
        )
    columns = [*(found[name] for name in ("query", "rank", "grade")), wanted["query"], wanted["grade"]]
    return ids.to_list(), Hits(len(ids), *(column.to_numpy() for column in columns))


def read_qrels(qrels: Table) -> tuple[pl.Series, pl.DataFrame]:
    """The distinct query ids, and a row for each judgement: query (a position among those ids), doc and grade."""
    for name in ("query_id", "doc_id", "relevance"):
        qrels.need(name, "The qrels")
    queries, docs = (_ids(_cells(qrels, name), name) for name in ("query_id", "doc_id"))
    if not len(queries):
        raise InputError("The qrels are empty, so no query can be scored. Pass a row for each relevant document.")
    if queries.null_count() or docs.null_count():
        raise InputError("The qrels have rows with no query_id or no doc_id. Fill them in, or drop them.")
    ids = queries.unique(maintain_order=True)
    judged = pl.DataFrame({"query": _query_codes(queries, ids), "doc": docs, "grade": _numbers(qrels, "relevance")})
    return ids, best_grades(judged, len(ids))


def _query_codes(queries: Cells, ids: pl.Series) -> Array:
    """Each row's position among the judged queries, or -1."""
    # A query's rows usually lie together, and then each stretch is converted and looked up once.
    changes = np.ones(len(queries), dtype=bool)
    if isinstance(queries, pl.Series):
        queries = _ids(queries, "query_id")
        changes[1:] = queries[1:].ne_missing(queries[:-1]).to_numpy()
    else:
        # read_csv and explode repeat one object, and addresses compare five times as fast as texts.
        addresses = np.frombuffer(np.ascontiguousarray(queries), dtype=np.intp)
        changes[1:] = addresses[1:] != addresses[:-1]
        with suppress(TypeError, ValueError):  # pd.NA and arrays are neither equal nor unequal
            np.not_equal(queries[1:], queries[:-1], out=changes[1:], where=changes[1:])
    starts = np.flatnonzero(changes)
    heads = _ids(queries if len(starts) == len(queries) else queries[starts], "query_id")
    if heads.dtype != ids.dtype:
        heads, ids = heads.cast(pl.String), ids.cast(pl.String)
    known = pl.DataFrame({"id": ids}).with_row_index("code")
    codes = heads.to_frame("id").join(known, on="id", how="left", maintain_order="left")["code"]
    if codes.null_count():
        strays = heads.filter(codes.is_null()).unique(maintain_order=True)
        if codes.null_count() == len(codes):
            raise InputError(
                f"No query of the run is in the qrels: the run has {strays[0]!r} and the qrels "
                f"{ids[0]!r}. Spell query_id alike in both."
            )
        warn(f"{len(strays):,} of the run's queries have no judgements and are left out, such as {strays[0]!r}.")
    return np.repeat(codes.cast(pl.Int32).fill_null(-1).to_numpy(), np.diff(starts, append=len(queries)))


def _ids(cells: Cells, name: str) -> pl.Series:
    """A column of ids, as integers if they all are and otherwise as text."""
    if len(cells) and is_written_list(cells[0]):
        raise InputError(f"{name} holds lists written as text. {READ_LISTS_BACK}, and then .explode() it.")
    if not isinstance(cells, pl.Series) and len(cells) and isinstance(cells[0], str):
        with suppress(TypeError):  # not all are text
            if _QUICK_TEXT:
                return pl.Series(cells, dtype=pl.String)
            # Views are how polars holds text, so it takes them over without a copy.
            parts = (pa.array(cells[block], pa.string_view(), from_pandas=True) for block in blocks(cells))
            return pl.concat(map(pl.Series, parts))
    try:
        ids = cells if isinstance(cells, pl.Series) else _series(cells)
    except (pa.ArrowException, OverflowError):  # ids of mixed types
        ids = pl.Series([None if is_missing(value) else id_text(value) for value in cells])
    if ids.dtype.is_nested():
        raise InputError(f"{name} holds lists. Give each document a row of its own, such as with .explode().")
    if ids.dtype == pl.Object:
        ids = pl.Series([None if value is None else str(value) for value in ids])
    whole = ids.dtype.is_float() and (ids.fill_nan(None) % 1 == 0).all()  # integers that pandas read beside a gap
    if whole and (ids.fill_nan(None).abs() > 2 ** (24 if ids.dtype == pl.Float32 else 53)).any():
        raise InputError(f"{name} holds floats too large to be exact. Read the ids as text, such as with dtype=str.")
    if whole or (ids.dtype.is_integer() and ids.dtype != pl.UInt64):
        return ids.cast(pl.Int64, strict=False)
    return ids.cast(pl.String)


def id_text(value: Any) -> str:
    """An id as it is compared. pandas turns integers beside a gap into floats."""
    value = plain(value)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _series(cells: Any) -> pl.Series:
    array = pa.array(cells, from_pandas=True)
    if str(array.type) == "extension<arrow.uuid>":  # polars would take their bytes
        return pl.Series([value and str(value) for value in array.to_pylist()], dtype=pl.String)
    return pl.Series(array)


def _warn_of_distances(run: Table, rows: pl.DataFrame) -> None:
    """trec_eval ignores ranks, but scores that rise with them are distances."""
    with suppress(InputError):  # a column named rank that holds something else
        top = rows.head(1_000).with_columns(rank=numbers(run.column("rank", 0, 1_000), "rank"))
        top = top.filter(pl.col("query") >= 0, pl.col("rank").is_not_nan(), pl.col("score").is_not_nan())
        steps = top.sort("query", "rank").select(pl.col("score").diff().over("query"))["score"]
        if (steps > 0).any() and not (steps < 0).any():
            warn("The run's score rises with its rank, but the highest score is taken as the best. Negate distances.")


def _numbers(table: Table, name: str) -> Array:
    column = [row.get(name) for row in table.native] if table.kind == "list" else table.native[name]
    return numbers(column, name, finite=name != "score")


def _cells(table: Table, name: str) -> Cells:
    if table.kind == "list":
        return np.fromiter((row.get(name) for row in table.native), object, len(table))
    column = table.native[name]
    if isinstance(column, pl.Series):
        return column
    if column.dtype == object or getattr(column.dtype, "storage", None) == "python":
        return np.asarray(column, dtype=object)
    try:
        return _series(column)
    except pa.ArrowException:  # categories of mixed types
        return np.asarray(column, dtype=object)
