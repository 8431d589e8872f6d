"""Where a run ranks each query's relevant documents, in trec_eval's order. Queries are numbered from 0."""

from __future__ import annotations

import numpy as np
import polars as pl

from evalkit.stats.inputs import Array

_SLOTS = 22  # bits of the hash that index the table of relevant documents
_MIX = np.uint64(0x9E3779B97F4A7C15)  # odd, so multiplying by it spreads bits and loses none


def best_grades(judged: pl.DataFrame, queries: int) -> pl.DataFrame:
    """Each query's documents once, at their best grade."""
    keys = _keys(judged, queries)
    suspect = _maybe_in(keys, _repeated(keys))
    best = judged.filter(suspect).group_by("query", "doc").agg(pl.col("grade").max())
    return pl.concat([judged.filter(~suspect), best])


def ranked(rows: pl.DataFrame, wanted: pl.DataFrame, queries: int) -> pl.DataFrame:
    """The wanted documents that were retrieved, with their ranks.

    Sorting or joining millions of strings is what makes this slow, so only integers are sorted. They single out
    the few rows that may be repeated, relevant or tied, and those are then settled on their exact ids and scores.
    """
    keys, (turns, cuts) = _keys(rows, queries), _layout(rows["query"].to_numpy())
    repeats = np.concatenate([_repeated(part) for part in np.split(keys, cuts)])
    notable = _find(keys, np.concatenate([repeats, _keys(wanted, queries)]))
    suspects = notable[_maybe_in(keys[notable], repeats)]
    best_first = rows[suspects].with_columns(row=suspects).sort("score", descending=True)
    surplus = best_first.filter(~pl.struct("query", "doc").is_first_distinct())["row"].to_numpy()
    found = _matched(rows[notable[~np.isin(notable, surplus)]], wanted)
    if len(surplus):
        rows = rows.filter(np.bincount(surplus, minlength=len(rows)) == 0)
    places, own = _places(rows, turns), _places(found, turns)
    ordered = places if (places[1:] >= places[:-1]).all() else np.sort(places)
    order = own.argsort()  # a search in order stays in the processor's cache
    found, own = found[order], own[order]
    first = ordered.searchsorted(own)
    found = found.with_columns(rank=first - ordered.searchsorted(turns)[found["query"].to_numpy()] + 1)
    shared = own[(first + 1 < len(ordered)) & (ordered.take(first + 1, mode="clip") == own)]
    if not len(shared):
        return found
    if ordered is places:
        shared = np.unique(shared)
        starts = places.searchsorted(shared)
        counts = places.searchsorted(shared, side="right") - starts
        at = np.repeat(starts, counts) + _counting(counts)
    else:
        at = np.flatnonzero(_maybe_in(places, shared))
    tied = rows[at].with_columns(place=places[at])
    tied = tied.sort("place", "score", pl.col("doc").cast(pl.String), descending=[False, True, True])
    tied = tied.select("query", "doc", ahead=_counting(tied["place"].rle().struct["len"].to_numpy().astype(np.int64)))
    tied = tied.filter(_maybe_in(_keys(tied, queries), _keys(found, queries)))
    found = found.join(tied, on=["query", "doc"], how="left")
    return found.with_columns(pl.col("rank") + pl.col("ahead").fill_null(0))


def _counting(counts: Array) -> Array:
    """0, 1, 2 and so on, up to each of the counts in turn."""
    return np.asarray(np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts))


def _matched(rows: pl.DataFrame, wanted: pl.DataFrame) -> pl.DataFrame:
    """The join on query and document, by way of one integer, which is twice as fast."""
    pairs = rows.join(wanted, on=pl.col("doc").hash() ^ pl.col("query").cast(pl.UInt64))
    return pairs.filter(query=pl.col("query_right"), doc=pl.col("doc_right")).drop("query_right", "doc_right")


def _keys(rows: pl.DataFrame, queries: int) -> Array:
    """Each row's query, then a hash of its document, so that a query's keys lie together in `_maybe_in`'s table.

    32 bits sort twice as fast as 64, and collide seldom enough.
    """
    query, doc, keys = rows["query"].to_numpy(), rows["doc"].hash().to_numpy(), np.empty(len(rows), dtype=np.uint32)
    room = np.uint32(0xFFFFFFFF // queries)
    for block in blocks(keys):
        keys[block] = query[block].view(np.uint32) * room + doc[block].astype(np.uint32) // np.uint32(queries)
    return keys


def _repeated(keys: Array) -> Array:
    ordered = np.sort(keys)
    return np.asarray(ordered[1:][ordered[1:] == ordered[:-1]])


def _find(keys: Array, wanted: Array) -> Array:
    """The positions of the keys that are wanted, and of very few others: the second look is at other slots."""
    found = np.flatnonzero(_maybe_in(keys, wanted))
    return found[_maybe_in(keys[found].astype(np.uint64), wanted.astype(np.uint64))]


def _maybe_in(keys: Array, wanted: Array) -> Array:
    """True for every key that is wanted, and for a few others."""

    def slots(some: Array) -> Array:
        if some.dtype == np.uint32:  # `_keys`, which are spread already
            return (some >> (32 - _SLOTS)).astype(np.int64)
        return (some * _MIX >> (64 - _SLOTS)).view(np.int64)

    table = np.zeros(1 << _SLOTS, dtype=bool)
    table[slots(wanted)] = True
    return np.concatenate([table.take(slots(keys[block])) for block in blocks(keys)])


def blocks(column: Array) -> list[slice]:
    """Stretches that fit the processor's cache, which are quicker to work on than a whole column."""
    return [slice(start, start + 30_000) for start in range(0, len(column) + 1, 30_000)]


def _layout(query: Array) -> tuple[Array, Array]:
    """How the queries lie in the run, which spares sorting.

    Returns:
        For each query a number that rises in the order of the run, and rows at which a cut would split no query.
    """
    ends = np.flatnonzero(np.append(query[1:] != query[:-1], True)[: len(query)])
    turns = np.zeros(query.max(initial=0) + 1, dtype=np.uint64)
    turns[query[ends]] = ends
    together = (turns[query[ends]] == ends).all()
    return turns << 32, ends[1:][np.diff(ends // 10_000) > 0] + 1 if together else ends[:0]


def _places(rows: pl.DataFrame, turns: Array) -> Array:
    """Integers that sort by query and then by falling score, rounded to single precision."""
    query, score, places = rows["query"].to_numpy(), rows["score"].to_numpy(), np.empty(len(rows), dtype=np.uint64)
    with np.errstate(over="ignore"):
        for block in blocks(places):
            bits = (score[block].astype(np.float32) + np.float32(0)).view(np.int32)  # -0.0 becomes 0.0
            turns.take(query[block], out=places[block], mode="clip")
            places[block] |= (bits ^ (~(bits >> 31) & 0x7FFFFFFF)).view(np.uint32)
    return places
