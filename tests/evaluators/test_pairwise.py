import json

import pandas as pd
import pytest

import evalkit as ek
from tests.helpers import column

ROW = {"input": "Name a colour.", "output_a": "Red", "output_b": "Blue"}


def longer(output_a, output_b):
    return "tie" if len(output_a) == len(output_b) else "A" if len(output_a) > len(output_b) else "B"


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        (["A", "B"], ["A", 1, "A", "A", 0]),
        (["B", "A"], ["B", 0, "B", "B", 0]),
        (["A", "A"], ["tie", 0.5, "A", "B", 1]),
        (["B", "B"], ["tie", 0.5, "B", "A", -1]),
        (["A", "tie"], ["tie", 0.5, "A", "tie", 0.5]),
        (["tie", "tie"], ["tie", 0.5, "tie", "tie", 0]),
        (["?", "B"], [None, None, None, "A", None]),
    ],
)
def test_a_win_needs_both_orders(replies, expected):
    model = ek.ScriptedModel(replies)
    (row,) = ek.evaluate([ROW], ek.pairwise(), model=model)
    assert [row[f"preference_{name}"] for name in ("label", "score", "first", "swapped", "position_bias")] == expected
    assert (row["preference_error"] is None) == (expected[0] is not None)
    assert [request.fields["output_a"] for request in model.requests] == ["Red", "Blue"]


def test_a_question_or_a_function_can_judge():
    model = ek.ScriptedModel(["B", "A"])
    assert ek.pairwise("Which is calmer?").score(ROW, model=model).label == ek.pairwise(longer).score(ROW).label == "B"
    assert "Which is calmer?" in model.requests[0].messages[-1]["content"]


@pytest.mark.parametrize("judge", [ek.templates.TOXICITY, ek.Template("{output_a} or {output_b}?", ["left", "right"])])
def test_a_judge_that_cannot_compare_is_refused(judge):
    with pytest.raises(ek.InputError, match="pairwise needs"):
        ek.pairwise(judge)


def test_the_summary_reports_wins_bias_and_failures():
    first, swapped = ["A", "A", "B", "A", None], ["A", "A", "B", "B", "A"]
    line = ek.summarize_pairwise(first, swapped, truth=["A", "B", "B", "A", "A"])["all"]
    assert line == {
        "group": "all",
        "win_rate": 2.5 / 4,
        "ties": 1 / 4,
        "consistency": 3 / 4,
        "position_bias": 1 / 4,
        "accuracy": 2.5 / 4,
        "scored": 4,
        "failed": 1,
    }
    with pytest.raises(ek.InputError, match="'model_a'"):
        ek.summarize_pairwise(["model_a"], ["A"])


@pytest.mark.parametrize("flips", [0, 1])
def test_one_flipped_pair_is_no_proof_of_position_bias(flips):
    judged = ek.evaluate([ROW] * 30, ek.pairwise(), model=ek.ScriptedModel(["A", "A"] * flips + ["A", "B"] * 30))
    line = ek.summarize_pairwise(column(judged, "preference_first"), column(judged, "preference_swapped"))["all"]
    for bias in line["position_bias"], ek.summarize(judged)["preference_position_bias"]["mean"]:
        assert bias == pytest.approx(flips / 30)
        assert bias.low < 0 < bias.high


def test_three_systems_are_paired_judged_and_ranked(make_frame):
    data = make_frame({"input": list("pqrs"), "terse": ["a"] * 4, "wordy": ["aaa"] * 4, "plain": ["aa"] * 4})
    pairs = ek.pair_systems(data, ["terse", "wordy", "plain"])
    assert type(pairs) is type(data)
    assert column(pairs, "query_id") == [0, 1, 2, 3] * 3
    assert column(pairs, "input") == list("pqrs") * 3
    games = make_frame(
        {name: column(pairs, name) for name in ("system_a", "system_b")}
        | {"winner": column(ek.evaluate(pairs, ek.pairwise(longer)), "longer_label")}
    )
    assert list(ek.stats.bradley_terry(games).estimates) == ["wordy", "plain", "terse"]


@pytest.mark.data
def test_llmbars_published_figures_come_out_of_pairwise(data_dir):
    pairs = ek.load_benchmark("llmbar")
    # Each order's reply as the judge gave it. LLMBar counts no verdict as wrong and two as agreeing, as a tie is.
    as_shown = {"A": "B", "B": "A", "tie": "tie"}
    assert len(pairs.attrs["judges"]) == 15
    for judge in pairs.attrs["judges"]:
        replies = pairs[["subset"]].assign(
            output_a=pairs[f"{judge}_label"].fillna("tie"),
            output_b=pairs[f"{judge}_swapped"].fillna("tie").map(as_shown),
        )
        judged = ek.evaluate(replies, ek.pairwise(lambda output_a, output_b: output_a, name="p"), progress=False)
        for line in ek.summarize_pairwise(
            judged["p_first"], judged["p_swapped"], truth=pairs["label"], by=pairs["subset"]
        ):
            published = json.loads((data_dir / "llmbar" / line["group"] / f"{judge}.statistics.json").read_bytes())
            for ours, theirs in {"accuracy": "correct_average", "consistency": "equal"}.items():
                assert 100 * line[ours] == pytest.approx(float(published[theirs].split()[-1].rstrip("%")))


def test_a_system_with_no_outputs_and_a_numbered_column_are_paired():
    import polars as pl

    pairs = ek.pair_systems(pl.DataFrame({"old": ["Hi"], "down": [None], "new": ["Hello"]}), ["old", "down", "new"])
    assert pairs["output_b"].to_list() == [None, "Hello", "Hello"]
    pairs = ek.pair_systems(pd.DataFrame({0: [8, 9], "old": [*"ab"], "new": [*"cd"]}, index=[5, 5]), ["old", "new"])
    assert pairs[[0, "output_b"]].to_numpy().tolist() == [[8, "c"], [9, "d"]]


def test_a_win_rate_near_1_allows_for_losses_that_were_not_seen():
    # A system that loses 9% of its pairs loses none of 30 in 6% of trials.
    assert ek.summarize_pairwise(["A"] * 29 + ["B"], ["A"] * 30)["all"]["win_rate"].low < 0.91


@pytest.mark.parametrize(
    "index", [{"keys": "input"}, {"keys": ["query_id", "input"]}, {"keys": "input", "append": True, "drop": False}]
)
def test_pairs_keep_a_named_index_as_columns(index):
    data = pd.DataFrame({"query_id": [7, 9], "input": [*"pq"], "old": [*"ab"], "new": [*"cd"]})
    pairs, plain = ek.pair_systems(data.set_index(**index), ["old", "new"]), ek.pair_systems(data, ["old", "new"])
    assert pairs.to_dict("list") == plain.to_dict("list")
