"""retrieval_metrics against pytrec_eval, both from the same frames: python -m benchmarks.retrieval_speed [queries]"""

import sys
import time

import numpy as np
import polars as pl
import pytrec_eval

import evalkit as ek

METRICS = {
    "mrr": "recip_rank",
    "map": "map",
    "precision@5": "P_5",
    "recall@100": "recall_100",
    "ndcg@10": "ndcg_cut_10",
}
OBJECTS = {"query_id": object, "doc_id": object}


def frames(queries, depth=1000, judged=50):
    """A run in rank order, and qrels of which half were retrieved."""
    rng = np.random.default_rng(0)
    query = np.repeat(np.arange(queries), depth)
    docs = (rng.integers(0, 10**6, (queries, 1)) + np.arange(depth) * 997).ravel()
    scores = -np.sort(-rng.random((queries, depth), dtype=np.float32)).ravel().astype(float)
    picked = rng.choice(len(docs), queries * judged, replace=False)
    run = pl.DataFrame({"query_id": query, "doc_id": docs, "score": scores})
    shift, grades = rng.integers(0, 2, len(picked)), rng.integers(0, 4, len(picked))
    qrels = pl.DataFrame({"query_id": query[picked], "doc_id": docs[picked] + shift, "relevance": grades})
    ids = pl.format("q{}", "query_id").alias("query_id"), pl.format("doc{}", "doc_id").alias("doc_id")
    return run.with_columns(ids), qrels.with_columns(ids)


def peer(run, qrels):
    def nested(frame, value):
        result = {}
        for query, doc, number in zip(*(frame[name].to_list() for name in ("query_id", "doc_id", value)), strict=True):
            result.setdefault(query, {})[doc] = number
        return result

    evaluator = pytrec_eval.RelevanceEvaluator(nested(qrels, "relevance"), set(METRICS.values()))
    return evaluator.evaluate(nested(run, "score"))


def timed(repeats, function, *arguments):
    """The best wall and CPU seconds, and the result."""
    times = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        result = function(*arguments)
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return np.min(times, axis=0), result


def main():
    run, qrels = frames(int(sys.argv[1]) if sys.argv[1:] else 3000)
    shuffled, tied = run.sample(fraction=1, shuffle=True, seed=0), run.with_columns(pl.col("score").round(2))
    cases = {
        "polars, rank order": lambda: (run, qrels),
        "pandas, rank order": lambda: (run.to_pandas(), qrels.to_pandas()),
        "pandas, shuffled": lambda: (shuffled.to_pandas(), qrels.to_pandas()),
        "pandas, tied scores": lambda: (tied.to_pandas(), qrels.to_pandas()),
        "pandas, object ids": lambda: [frame.to_pandas().astype(OBJECTS) for frame in (run, qrels)],
        "object ids, shuffled": lambda: [frame.to_pandas().astype(OBJECTS) for frame in (shuffled, qrels)],
        "object ids, tied": lambda: [frame.to_pandas().astype(OBJECTS) for frame in (tied, qrels)],
    }
    for name, make in cases.items():
        data = make()
        ours, result = timed(2, ek.retrieval_metrics, *data, list(METRICS))
        theirs, expected = timed(2, peer, *data)
        for metric, measure in METRICS.items():
            np.testing.assert_allclose(result[metric], [expected[q][measure] for q in result["query_id"]], atol=1e-9)
        wall, cpu = theirs / ours
        print(f"{name:20} {ours[0]:.2f} s against {theirs[0]:.2f} s: {wall:.1f} times as fast ({cpu:.1f} by CPU time)")


if __name__ == "__main__":
    main()
