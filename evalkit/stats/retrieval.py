"""Retrieval metrics for each query."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Mapping, Set
from itertools import chain
from typing import Any

import numpy as np

from evalkit.core.cells import plain
from evalkit.core.errors import InputError
from evalkit.core.frames import Table, is_pandas
from evalkit.core.output import frame_like
from evalkit.display import clip
from evalkit.stats.inputs import Array, numbers, warn
from evalkit.stats.retrieval_measures import Hits, parse


def retrieval_metrics(run: Any, qrels: Any, metrics: str | Iterable[str], *, min_relevance: float | None = None) -> Any:
    """Score each query's ranking as `trec_eval -c` does: one row a query, one column a metric.

    Documents rank by falling score, and ties by falling id, compared as text. A repeated document counts once, at its
    best score or grade. An unjudged one is irrelevant. A judged query that retrieved nothing scores 0, and a query
    with no judgements is left out, with a warning. A null grade is unknown: a metric that it could change is null.

    Args:
        run: A frame with `query_id`, `doc_id` and `score`. Or any frame with a list of grades in each row.
        qrels: A frame with `query_id`, `doc_id` and `relevance`. Or the name of the column of lists, each holding
            the grades of a query's chunks in the order retrieved; those chunks are then all that there is to find.
            Either may also be nested dicts, `{query_id: {doc_id: number}}`, which count as a pandas frame.
            In `{query_id: [doc_id, ...]}`, a run's list is in rank order, and the qrels' documents have grade 1.
        metrics: Such as "mrr", "map", "ndcg@10", "precision@5", "recall@100" and "hit@3".
        min_relevance: The lowest grade that counts as relevant: 1, unless some grades lie between 0 and 1, when it
            must be given. NDCG uses the grades themselves.

    Returns:
        The same kind of frame as `run`. From qrels it starts with `query_id`, which is also its pandas index, so that
        two runs' results pair by query. From lists it has the rows and the index of `run`.

    Examples:
        >>> retrieval_metrics([{"grades": [0, 1, None]}], "grades", ["mrr", "precision@2"])
        [{'mrr': 0.5, 'precision@2': 0.5}]
    """
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    for name in names:
        parse(name)
    table, ids = read_table(run, "score"), None
    if isinstance(qrels, str):
        hits, failed = _read_lists(table.column(qrels), qrels)
    else:
        from evalkit.stats.runs import read_run

        ids, hits = read_run(table, read_table(qrels, "relevance"))
        failed = np.zeros(len(ids), dtype=bool)
    columns = {name: np.where(failed, np.nan, hits.measure(name, min_relevance)) for name in names}
    if unknown := int(np.isnan(sum(columns.values())).sum()):
        warn(f"{unknown:,} of {len(failed):,} queries have a null metric, because a grade that it needs is unknown.")
    if ids is not None:
        table = Table(_frame_of(ids, table.kind))
    result = frame_like(table, {name: ("float", array("d", values.tobytes())) for name, values in columns.items()})
    if ids is None:
        return result
    if table.kind == "list":
        return [key | row for key, row in zip(table.native, result, strict=True)]
    return table.native.assign(**result) if table.kind == "pandas" else table.native.with_columns(*result)


def read_table(data: Any, value: str) -> Table:
    """A frame, or the nested dicts of pytrec_eval and BEIR."""
    if not isinstance(data, Mapping):
        return Table(data)
    import pandas as pd

    if {"query_id", "doc_id"} <= data.keys():
        raise InputError(f"A dict must be nested as {{query_id: {{doc_id: {value}}}}}. Put columns in a frame.")
    data = {query: _documents(docs, value) for query, docs in data.items()}
    columns = {
        "query_id": np.fromiter(data, object).repeat([len(docs) for docs in data.values()]),
        "doc_id": np.fromiter(chain.from_iterable(data.values()), object),
        value: np.fromiter(chain.from_iterable(docs.values() for docs in data.values()), object),
    }
    return Table(pd.DataFrame(columns, dtype=object))


def _documents(docs: Any, value: str) -> Mapping[Any, Any]:
    """One query's documents with their numbers. A plain list is a ranking, best first, or else all of grade 1."""
    if isinstance(docs, Mapping):
        return docs
    numeric = is_pandas(docs) and docs.ndim == 1 and docs.dtype.kind in "iufb"
    if numeric and (docs.index.dtype.kind not in "iu" or (docs.dropna().astype(float) % 1).any()):
        return dict(docs.items())  # numbers by document, since they cannot be the ids themselves
    docs = list(docs) if isinstance(docs, Set) and value == "relevance" else plain(docs)
    if not isinstance(docs, list) or any(isinstance(doc, list | tuple | Mapping) for doc in docs):
        raise InputError(
            f"A dict must be nested as {{query_id: {{doc_id: {value}}}}} or {{query_id: [doc_id, ...]}}, "
            f"but holds {clip(repr(docs), 60)}."
        )
    return {doc: -rank if value == "score" else 1 for rank, doc in enumerate(dict.fromkeys(docs))}


def _frame_of(ids: list[Any], kind: str) -> Any:
    if kind == "pandas":
        import pandas as pd

        return pd.DataFrame({"query_id": ids}, index=ids)
    if kind == "polars":
        import polars as pl

        return pl.DataFrame({"query_id": ids})
    return [{"query_id": query} for query in ids]


def _read_lists(cells: list[Any], name: str) -> tuple[Hits, Array]:
    """The hits in a column of lists of grades, and which rows have no list at all."""
    for cell in cells:
        if cell is not None and not isinstance(cell, list):
            raise InputError(
                f"Column {name!r} must hold a list of grades in each row, but holds {clip(repr(cell), 60)}. "
                "If lists were saved as text, read them back with .map(json.loads)."
            )
    lengths = np.array([len(cell or ()) for cell in cells], dtype=np.int64)
    grade = numbers(list(chain.from_iterable(filter(None, cells))), f"The lists in {name!r}")
    query = np.repeat(np.arange(len(cells)), lengths)
    rank = np.arange(1, len(grade) + 1) - (lengths.cumsum() - lengths)[query]
    query, rank, grade = (column[~(grade <= 0)] for column in (query, rank, grade))
    return Hits(len(cells), query, rank, grade, query, grade), np.array([cell is None for cell in cells], dtype=bool)
