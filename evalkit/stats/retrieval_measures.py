"""The retrieval metrics, as trec_eval defines them, from the ranks of the relevant documents."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from evalkit.core.errors import InputError, choices
from evalkit.stats.inputs import Array

_NAME = re.compile(r"(mrr|map|ndcg|precision|recall|hit)(?:@([1-9]\d*))?")
_FORMS = ("mrr", "map", "ndcg", "mrr@10", "map@100", "ndcg@10", "precision@5", "recall@100", "hit@3")


def parse(metric: Any) -> tuple[str, float]:
    """A metric's name and its cutoff, which is infinite if it has none."""
    match = _NAME.fullmatch(str(metric).strip().lower())
    if not match or match[0] in ("precision", "recall", "hit"):
        raise InputError(f"{metric!r} is not a retrieval metric. {choices(metric, _FORMS)} Any cutoff from 1 will do.")
    return match[1], int(match[2]) if match[2] else math.inf


class Hits:
    """The documents that have a positive or unknown (NaN) grade, for queries numbered from 0 to `size - 1`.

    `query`, `rank` (from 1) and `grade` describe those retrieved; `all_query` and `all_grade` all of them.
    """

    def __init__(self, size: int, query: Array, rank: Array, grade: Array, all_query: Array, all_grade: Array) -> None:
        order = np.argsort(query.astype(np.int64) << 32 | rank, kind="stable")
        self._size, self._query, self._rank, self._grade = size, query[order], rank[order], grade[order]
        self._all_query, self._all_grade = all_query, all_grade

    def measure(self, metric: str, min_relevance: float | None = None) -> Array:
        """Each query's value, NaN where an unknown grade could change it."""
        name, k = parse(metric)
        shown = self._rank <= k
        query, rank, grade = self._query[shown], self._rank[shown], self._grade[shown]
        level = math.ulp(0) if name == "ndcg" else self._level(min_relevance)
        hit, unknown = grade >= level, np.isnan(grade)
        hits, unknowns = self._sum(query[hit]), self._sum(query[unknown])
        if name == "precision":
            return np.where(unknowns > 0, np.nan, hits / k)
        if name == "hit":
            return np.where(hits > 0, 1, np.where(unknowns > 0, np.nan, 0))
        if name == "mrr":
            query, value = query[hit | unknown], np.where(hit, 1 / rank, np.nan)[hit | unknown]
            return self._sum(query, np.where(_order(query) == 1, value, 0))
        relevant = self._all_grade >= level
        best_query, best_grade = self._all_query[relevant], self._all_grade[relevant]
        if name == "ndcg":
            levels = np.unique(-best_grade)
            keys = np.sort(best_query.astype(np.int64) << 32 | levels.searchsorted(-best_grade))
            best_query, best_grade = keys >> 32, -levels[keys & 0xFFFFFFFF]
            ideal = _order(best_query)
            got = self._sum(query[hit], grade[hit] / np.log2(rank[hit] + 1))
            best = self._sum(best_query, (ideal <= k) * best_grade / np.log2(ideal + 1))
        else:
            got = hits if name == "recall" else self._sum(query[hit], _order(query[hit]) / rank[hit])
            best = self._sum(best_query)
        # An unknown grade at any rank changes what there was to find, which matters unless nothing was found.
        in_doubt = (self._sum(self._all_query[np.isnan(self._all_grade)]) > 0) & (hits + unknowns > 0)
        return np.where(in_doubt, np.nan, got / np.where(best > 0, best, 1))

    def _sum(self, query: Array, values: Array | None = None) -> Array:
        return np.bincount(query, values, self._size).astype(float)

    def _level(self, min_relevance: float | None) -> float:
        if min_relevance is None and ((self._all_grade > 0) & (self._all_grade < 1)).any():
            raise InputError(
                "Some grades lie between 0 and 1, so it is unclear which documents count as relevant. "
                "Say from which grade they do, such as min_relevance=0.5."
            )
        if min_relevance is not None and not min_relevance > 0:
            raise InputError(f"min_relevance must be above 0, such as 1, not {min_relevance!r}.")
        return min_relevance or 1


def _order(query: Array) -> Array:
    """Each row's number, from 1, among the rows of its query, which are sorted."""
    counts = np.bincount(query)
    return np.asarray(np.arange(1, len(query) + 1) - (counts.cumsum() - counts)[query])
