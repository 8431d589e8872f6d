import math
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalkit as ek

MEASURES = {
    "mrr": "recip_rank",
    "map": "map",
    "map@3": "map_cut_3",
    "precision@5": "P_5",
    "recall@3": "recall_3",
    "ndcg": "ndcg",
    "ndcg@3": "ndcg_cut_3",
    "hit@1": "success_1",
}
RUN = {"query_id": ["q", "q"], "doc_id": ["a", "b"], "score": [2.0, 1.0]}
QRELS = {"query_id": ["q"], "doc_id": ["b"], "relevance": [1]}


def records(frame):
    return (
        frame
        if isinstance(frame, list)
        else frame.to_dicts()
        if isinstance(frame, pl.DataFrame)
        else frame.to_dict("records")
    )


def entries(values, **size):
    return st.lists(st.tuples(st.integers(0, 2), st.integers(5, 16), values), **size)


def nested(rows):
    result = {}
    for query, doc, value in sorted(rows):  # so that the best of repeated documents stays
        result.setdefault(str(query), {})[str(doc)] = value
    return result


def columns(rows, value, spell):
    queries, docs, values = zip(*rows, strict=True) if rows else ((), (), ())
    return {"query_id": list(map(spell, queries)), "doc_id": list(map(spell, docs)), value: list(values)}


@pytest.mark.filterwarnings("ignore::evalkit.EvalkitWarning")
@given(
    run=entries(st.sampled_from([-math.inf, -2.5, -1.0, -0.0, 0.0, 0.5, 3.0]), min_size=12, max_size=40),
    qrels=entries(st.integers(0, 3), max_size=20),
    level=st.integers(1, 2),
    spell=st.sampled_from([(str, str), (int, int), (int, str), (float, str)]),
)
def test_every_query_equals_pytrec_eval(make_frame, run, qrels, level, spell):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    qrels = [*qrels, (run[0][0], 5, 1)]
    frames = make_frame(columns(run, "score", spell[0])), make_frame(columns(qrels, "relevance", spell[1]))
    result = ek.retrieval_metrics(*frames, MEASURES, min_relevance=level)
    expected = pytrec_eval.RelevanceEvaluator(nested(qrels), set(MEASURES.values()), level).evaluate(nested(run))
    assert type(result) is type(frames[0])
    assert {str(row["query_id"]) for row in records(result)} == set(nested(qrels))
    for row in records(result):
        theirs = expected.get(str(row["query_id"]), {})
        assert [row[name] for name in MEASURES] == pytest.approx([theirs.get(name, 0) for name in MEASURES.values()])


@pytest.mark.parametrize("stretches", [1, 2, None])
def test_a_run_large_enough_for_hashes_to_collide_equals_pytrec_eval(stretches):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    rng = np.random.default_rng(0)
    run, qrels = (
        list(zip(*(rng.integers(0, high, size).tolist() for high in (100, 20_000, top)), strict=True))
        for size, top in [(150_000, 500), (100_000, 3)]
    )
    if stretches:  # in which each query's rows lie, and otherwise they are scattered
        run = [
            row
            for start in range(stretches)
            for row in sorted(run[start::stretches], key=lambda row: (-row[0], -row[2]))
        ]
    frames = pd.DataFrame(columns(run, "score", lambda key: sys.intern(str(key))), dtype=object), nested(qrels)
    result = ek.retrieval_metrics(*frames, ["map", "ndcg"]).set_index("query_id")
    expected = pytrec_eval.RelevanceEvaluator(nested(qrels), {"map", "ndcg"}).evaluate(nested(run))
    pd.testing.assert_frame_equal(result.rename_axis(None), pd.DataFrame(expected).T, check_like=True, rtol=1e-12)


def test_nested_dicts_are_read_as_pytrec_eval_reads_them():
    result = ek.retrieval_metrics({"q": {"a": 2.0, "b": 1}, "r": {}}, {"q": {"b": 1}, "r": {"a": 1}}, "mrr")
    assert result["mrr"].to_dict() == {"q": 0.5, "r": 0}
    with pytest.raises(ek.InputError, match="nested"):
        ek.retrieval_metrics(RUN, QRELS, "mrr")


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_what_explode_leaves_of_an_empty_ranking_scores_zero(gap):
    run = pd.DataFrame({"query_id": ["r", "q"], "doc_id": ["b", gap], "score": [1, gap]}, dtype=object)
    assert ek.retrieval_metrics(run, {"q": {"b": 1}, "r": {"b": 1}}, "mrr")["mrr"].tolist() == [0, 1]


def test_scores_that_differ_only_in_double_precision_do_not_tie(make_frame):
    run = make_frame(RUN | {"score": [1 + 1e-12, 1.0]})
    assert records(ek.retrieval_metrics(run, make_frame(QRELS), "mrr"))[0]["mrr"] == 0.5


@pytest.mark.parametrize("dtype", ["category", object, "Int64", "float64", "int64[pyarrow]", "uint64", "string"])
def test_ids_match_whatever_their_pandas_type(dtype):
    run = pd.DataFrame(RUN | {"query_id": [1, 1], "doc_id": [7, 8]}).astype({"query_id": dtype, "doc_id": dtype})
    assert ek.retrieval_metrics(run, [{"query_id": "1", "doc_id": "8", "relevance": 1}], "mrr").loc["1", "mrr"] == 0.5


def test_an_empty_run_scores_zero(make_frame):
    run = make_frame({name: [] for name in RUN})
    assert records(ek.retrieval_metrics(run, make_frame(QRELS), "map")) == [{"query_id": "q", "map": 0}]


def test_unjudged_queries_are_counted(make_frame):
    with pytest.warns(ek.EvalkitWarning, match="1 of the run's queries"):
        ek.retrieval_metrics(make_frame(RUN | {"query_id": ["other", "q"]}), make_frame(QRELS), "map")


@pytest.mark.parametrize(
    ("change", "metric", "message"),
    [
        ({"query_id": ["Q", "Q"]}, "map", "No query"),
        ({"score": [1.0, None]}, "map", "no score"),
        ({"doc_id": [None, "b"]}, "map", "no doc_id"),
        ({}, "ncdg@10", "Did you mean 'ndcg@10'"),
        ({}, "hit@0", "not a retrieval"),
    ],
)
def test_bad_input_is_named(make_frame, change, metric, message):
    with pytest.raises(ek.InputError, match=message):
        ek.retrieval_metrics(make_frame(RUN | change), make_frame(QRELS), metric)


def test_a_failed_judging_is_unknown_only_where_it_matters(make_frame):
    frame = make_frame({"grades": [[0, 1, None], [None, 1, 0], [0, 0, None], [], None]})
    with pytest.warns(ek.EvalkitWarning, match="3 of 5"):
        result = ek.retrieval_metrics(frame, "grades", ["mrr@2", "precision@2", "hit@2", "ndcg@2"])
    values = [[None if pd.isna(value) else value for value in row.values()] for row in records(result)]
    assert values == [[0.5, 0.5, 1, None], [None, None, 1, None], [0] * 4, [0] * 4, [None] * 4]


def test_lists_keep_their_index_and_need_a_level_for_fractions():
    frame = pd.DataFrame({"grades": [np.array([0.2, 0.9]), (1, 0)]}, index=[7, 7])
    assert list(ek.retrieval_metrics(frame, "grades", "mrr", min_relevance=0.5)["mrr"].items()) == [(7, 0.5), (7, 1)]
    with pytest.raises(ek.InputError, match="min_relevance"):
        ek.retrieval_metrics(frame, "grades", "mrr")
    with pytest.raises(ek.InputError, match=r"json\.loads"):
        ek.retrieval_metrics([{"grades": "[1, 0]"}], "grades", "mrr")


@given(st.integers(0, 30), st.integers(1, 8), st.integers(0, 7))
def test_chunks_hold_every_word_and_no_chunk_repeats_another(length, size, overlap):
    words, overlap = [f"w{number}" for number in range(length)], overlap % size
    chunks = [chunk.split() for chunk in ek.stats.split_text(" ".join(words), size, overlap)]
    assert [word for number, chunk in enumerate(chunks) for word in chunk[overlap if number else 0 :]] == words
    assert all(overlap < len(chunk) <= size for chunk in chunks[1:])


def test_chunks_keep_their_inner_spacing_and_split_chinese_by_character():
    assert ek.stats.split_text(" one\n\ntwo 東京x \n", 3, 1) == ["one\n\ntwo 東", "東京x"]


def test_a_sweep_credits_a_document_once_and_counts_its_cost():
    arguments = pd.Series({"a": "x x x x", "b": "y y y y"}), {"q": "y"}, pd.DataFrame(QRELS)
    result = ek.stats.sweep(
        *arguments,
        lambda chunks, queries, k: [list(range(k)) for _ in queries],
        chunk_sizes=[2, 4],
        ks=[2],
        rerankers={"count": lambda query, chunks: [chunk.count(query) for chunk in chunks]},
        count_tokens=lambda text: len(text.split()),
    )
    assert result.to_frame()[
        ["chunk_size", "reranker", "context_tokens", "recall", "mrr", "precision"]
    ].values.tolist() == [
        [2, "none", 4, 0, 0, 0],
        [2, "count", 4, 1, 1, 1],
        [4, "none", 8, 1, 0.5, 0.5],
        [4, "count", 8, 1, 1, 0.5],
    ]
    assert result.plot("ndcg").axes[0].get_ylabel() == "ndcg@k"
    with pytest.raises(ek.InputError, match="positions"):
        ek.stats.sweep(*arguments, lambda chunks, queries, k: [chunks])


def test_a_plain_list_keeps_its_order_and_a_repeat_counts_once():
    run = {"q": ["a", "a", "z", "b"], "r": np.array(["d8", "d8"]), "s": []}
    result = ek.retrieval_metrics(run, {"q": ["z", "z"], "r": {"d8"}, "s": ("a",)}, ["mrr", "recall@2"])
    assert result[["mrr", "recall@2"]].to_numpy().tolist() == [[0.5, 1], [1, 1], [0, 0]]


@pytest.mark.parametrize("ranking", ["['a', 'b']", {"a", "b"}, [("a", 0.9)]])
def test_what_is_no_list_of_ids_is_no_ranking(ranking):
    with pytest.raises(ek.InputError, match="nested"):
        ek.retrieval_metrics({"q": ranking}, {"q": ["a"]}, "mrr")


def test_ids_that_a_csv_file_turned_into_text_are_refused(make_frame):
    run = make_frame({"query_id": ["q"], "doc_id": ["['a', 'b']"], "score": [1.0]})
    with pytest.raises(ek.InputError, match=r"doc_id holds lists written as text.*literal_eval"):
        ek.retrieval_metrics(run, {"q": ["b"]}, "mrr")
