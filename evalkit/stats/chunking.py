"""A sweep over chunk size, overlap, k and reranker for the user's own retriever."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from evalkit.core.cells import plain
from evalkit.core.errors import InputError, check_count, choices
from evalkit.core.frames import Table, is_pandas
from evalkit.display import clip, html_card, html_table, pareto_front, plot_pareto, text_table
from evalkit.stats.inputs import Array, numbers, warn
from evalkit.stats.intervals import mean
from evalkit.stats.retrieval import read_table
from evalkit.stats.retrieval_measures import Hits

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Retriever = Callable[[list[str], list[str], int], Any]
Reranker = Callable[[str, list[str]], Any]

_SETTINGS = ("chunk_size", "overlap", "reranker", "k")
_METRICS = ("recall", "ndcg", "mrr", "hit", "precision")
# Chinese and Japanese are written without spaces, so each of their characters counts as a word.
_WORD = r"(?:[^\s\u3040-\u30ff\u4e00-\u9fff]++|\S)"


@dataclass(frozen=True, repr=False, eq=False)
class Sweep:
    """What each setting retrieved.

    Attributes:
        rows: For each setting, its chunk_size, overlap, reranker and k, its mean context_tokens, and an `Estimate`
            of each metric.
        per_query: The same for each query, as a pandas frame indexed by query id, for `paired_difference`.
    """

    rows: list[dict[str, Any]]
    per_query: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """A row for each setting, with `{metric}_low` and `{metric}_high` beside each metric."""
        import pandas as pd

        ends = (("", "value"), ("_low", "low"), ("_high", "high"))
        return pd.DataFrame(
            row | {name + suffix: getattr(row[name], end) for name in _METRICS for suffix, end in ends}
            for row in self.rows
        )

    def plot(self, metric: str = "recall", *, ax: Axes | None = None) -> Figure:
        """Draw a metric against the context tokens that a query costs, with the Pareto front."""
        if metric not in _METRICS:
            raise InputError(f"A sweep has no metric {metric!r}. {choices(metric, _METRICS)}")
        names = [
            f"{row['chunk_size']} words, overlap {row['overlap']}, k={row['k']}"
            + ("" if row["reranker"] == "none" else f", {row['reranker']}")
            for row in self.rows
        ]
        costs, scores = ([row[name] for row in self.rows] for name in ("context_tokens", metric))
        return plot_pareto(names, costs, scores, cost_label="context tokens a query", score_label=f"{metric}@k", ax=ax)

    def __repr__(self) -> str:
        return text_table(self.rows)

    def _repr_html_(self) -> str:
        front = pareto_front(*([row[name] for row in self.rows] for name in ("context_tokens", "recall")))
        table = html_table(self.rows, marks={(row, "recall"): "good" for row, best in enumerate(front) if best})
        note = f"{self.rows[0]['recall'].n:,} queries, 95% intervals. Tinted: no cheaper setting recalls as much."
        return html_card(table, title="Sweep", note=note)


def sweep(
    documents: Any,
    queries: Any,
    qrels: Any,
    retriever: Retriever,
    *,
    chunk_sizes: int | Sequence[int] = (64, 128, 256),
    overlaps: int | Sequence[int] = (0,),
    ks: int | Sequence[int] = (1, 3, 5, 10),
    rerankers: Mapping[str, Reranker] | None = None,
    candidates: int = 30,
    count_tokens: Callable[[str], float] = lambda text: len(text) / 4,
) -> Sweep:
    """Measure a retriever at every chunk size, overlap, k and reranker.

    A chunk is as relevant as its document. Precision counts every relevant chunk. The other metrics credit a document
    once, at its first chunk, so that cutting it smaller earns nothing and all sizes are compared on one scale.

    Args:
        documents: A dict or pandas series from id to text, or a frame with `doc_id` and `text` (or `reference`).
        queries: The same, or a frame with `query_id` and `text` (or `input`). Only judged ones are run.
        qrels: A frame with `query_id`, `doc_id` and `relevance`, or dicts as for `retrieval_metrics`.
        retriever: `retriever(chunks, queries, k)` indexes the chunks' texts and returns, for each query's text, the
            positions of up to k chunks, best first. It is called once for each size and overlap.
        chunk_sizes: In words. Like `overlaps` and `ks`, one number or several.
        overlaps: Words that neighbouring chunks share. One that is not below a size is skipped for that size.
        ks: How many chunks go into the context.
        rerankers: Names and functions: `reranker(query, chunks)` returns a score for each chunk, higher for better.
            The retriever's own order is always measured too, as "none".
        candidates: How many chunks a reranker sees, if that is more than the largest k.
        count_tokens: The tokens in a chunk. The default is an estimate, of four characters a token.
    """
    import pandas as pd

    from evalkit.stats.runs import read_qrels

    sizes, shared, ks = _tried("chunk_sizes", chunk_sizes, 1), _tried("overlaps", overlaps, 0), _tried("ks", ks, 1)
    cuts = [(size, overlap) for size, overlap in product(sizes, shared) if overlap < size]
    if not cuts or not ks:
        raise InputError("A sweep needs a k of 1 or more, and a chunk size above an overlap of 0 or more words.")
    check_count("candidates", candidates, 0)
    if rerankers and not isinstance(rerankers, Mapping):
        raise InputError('rerankers must be functions by name, such as rerankers={"mine": rerank}.')
    texts, questions = _texts(documents, "doc_id", "reference"), _texts(queries, "query_id", "input")
    ids, judged = read_qrels(read_table(qrels, "relevance"))
    grades: dict[Any, dict[str, float]] = {query: {} for query in ids if str(query) in questions}
    for code, doc, grade in judged.iter_rows():
        grades.get(ids[code], {})[str(doc)] = grade
    if not any(doc in texts for known in grades.values() for doc in known):
        raise InputError("The qrels judge none of these documents for any of these queries. Spell the ids alike.")
    if len(grades) < len(questions):
        warn(f"{len(questions) - len(grades):,} of {len(questions):,} queries have no judgements and are left out.")
    asked = [questions[str(query)] for query in grades]
    depth = max(*ks, candidates if rerankers else 1)
    rows, frames = [], []
    for size, overlap in cuts:
        pieces = [(doc, chunk) for doc, text in texts.items() for chunk in split_text(text, size, overlap)]
        chunks = [chunk for _, chunk in pieces]
        retrieved = _retrieve(retriever, chunks, asked, min(depth, len(chunks)))
        tokens = {position: count_tokens(chunks[position]) for position in set().union(*retrieved)}
        for name, reranker in {"none": None, **(rerankers or {})}.items():
            ranked = [_rerank(reranker, query, found, chunks) for query, found in zip(asked, retrieved, strict=True)]
            docs = [[pieces[position][0] for position in found] for found in ranked]
            once, every = (_hits(docs, list(grades.values()), repeats) for repeats in (False, True))
            for k in ks:
                setting = dict(zip(_SETTINGS, (size, overlap, name, k), strict=True))
                cost = np.array([sum(tokens[position] for position in found[:k]) for found in ranked])
                values = {m: (every if m == "precision" else once).measure(f"{m}@{k}") for m in _METRICS}
                rows.append(setting | {"context_tokens": float(cost.mean())} | {m: mean(v) for m, v in values.items()})
                frames.append(pd.DataFrame(setting | {"context_tokens": cost} | values, index=list(grades)))
    return Sweep(rows, pd.concat(frames).rename_axis("query_id"))


def split_text(text: str, size: int, overlap: int = 0) -> list[str]:
    """Cut text as `sweep` does, into chunks of `size` words of which neighbours share `overlap`.

    Examples:
        >>> split_text("a b c d e", 3, 1)
        ['a b c', 'c d e']
    """
    if not all(isinstance(words, Integral) for words in (size, overlap)) or not 0 <= overlap < size < 10**9:
        raise InputError(f"size and overlap count words, with 0 <= overlap < size < 10**9, not {size} and {overlap}.")
    # A match takes the words up to the next chunk, and looks ahead over those that the two share.
    pattern = rf"{_WORD}(?:\s*+{_WORD}){{0,{size - overlap - 1}}}+(?=((?:\s*+{_WORD}){{0,{overlap}}}+))"
    chunks, end = [], len(text.rstrip())
    for match in re.finditer(pattern, text):
        chunks.append(match[0] + match[1])
        if match.end(1) == end:
            break
    return chunks


def _tried(option: str, given: int | Iterable[int], least: int) -> list[int]:
    values: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for value in values:
        check_count(f"Each of {option}", value, least)
    return values


def _texts(source: Any, key: str, alias: str) -> dict[str, str]:
    from evalkit.stats.runs import id_text

    pairs: Iterable[tuple[Any, Any]]
    if isinstance(source, Mapping) or (is_pandas(source) and source.ndim == 1):
        pairs = source.items()
    else:
        table = Table(source)
        column = alias if alias in table.columns and "text" not in table.columns else "text"
        pairs = zip(table.column(key), table.column(column), strict=True)
    texts: dict[str, str] = {}
    for name, text in pairs:
        if not isinstance(text, str) or texts.setdefault(id_text(name), text) != text:
            has = "several" if isinstance(text, str) else clip(repr(text), 60)
            raise InputError(f"Each {key} needs one text, but {name!r} has {has}. Give it a string, or drop it.")
    return texts


def _retrieve(retriever: Retriever, chunks: list[str], queries: list[str], depth: int) -> list[list[int]]:
    reply = retriever(chunks, queries, depth)
    lists = [plain(found) for found in reply] if isinstance(reply, Iterable) else []
    if len(lists) != len(queries) or not all(
        isinstance(found, list) and all(isinstance(p, int | np.integer) and -1 <= p < len(chunks) for p in found)
        for found in lists
    ):
        raise InputError(
            f"The retriever must return a list for each of the {len(queries):,} queries, holding positions in chunks "
            f"(0 to {len(chunks) - 1:,}), best first: neither texts nor scores."
        )
    return [[int(p) for p in dict.fromkeys(found) if p >= 0][:depth] for found in lists]  # FAISS pads with -1


def _rerank(reranker: Reranker | None, query: str, found: list[int], chunks: list[str]) -> list[int]:
    if reranker is None or not found:
        return found
    scores = numbers(reranker(query, [chunks[position] for position in found]), "A reranker's reply", finite=False)
    if len(scores) != len(found) or np.isnan(scores).any():
        raise InputError(f"A reranker must return a score for each of the {len(found)} chunks that it is given.")
    return [found[position] for position in np.argsort(-scores, kind="stable")]


def _hits(docs: list[list[str]], grades: list[dict[str, float]], repeats: bool) -> Hits:
    """Hits from each query's chunks' documents. Without `repeats`, a later chunk of a document only fills a rank."""
    found = [
        (query, rank, grades[query][doc])
        for query, ranked in enumerate(docs)
        for rank, doc in enumerate(ranked, 1)
        if _counts(grades[query].get(doc, 0)) and (repeats or ranked.index(doc) == rank - 1)
    ]
    every = [(query, grade) for query, known in enumerate(grades) for grade in known.values() if _counts(grade)]
    hit: Array = np.array(found).reshape(-1, 3).T
    judged: Array = np.array(every).reshape(-1, 2).T
    return Hits(len(docs), hit[0].astype(int), hit[1].astype(int), hit[2], judged[0].astype(int), judged[1])


def _counts(grade: float) -> bool:
    return grade > 0 or math.isnan(grade)
