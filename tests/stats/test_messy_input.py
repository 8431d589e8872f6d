"""Input that once gave a plausible, wrong number."""

import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import evalkit as ek
from tests.helpers import column

JUDGED = ["bad"] * 20 + ["ok"] * 80
HUMAN = ["bad"] * 4 + ["ok"] + [None] * 15 + ["bad"] + ["ok"] * 9 + [None] * 70


@pytest.mark.parametrize("null", ["nan", "<NA>"])
def test_a_null_that_became_text_is_still_unlabelled(null):
    human = [label or null for label in HUMAN]
    assert ek.estimate_rate(JUDGED, human, positive="bad") == ek.estimate_rate(JUDGED, HUMAN, positive="bad")
    assert ek.agreement(human, JUDGED).unlabelled == 85


@pytest.mark.parametrize(("bad", "ok", "gap"), [("bad", "ok", "-"), ("bad", "ok", "None"), (1, 0, -1)])
def test_a_placeholder_does_not_pass_for_a_negative_label(bad, ok, gap):
    judged, human = ([{"bad": bad, "ok": ok, None: gap}[label] for label in labels] for labels in (JUDGED, HUMAN))
    with pytest.raises(ek.InputError, match=f"85 of 100 human labels are {gap!r}"):
        ek.estimate_rate(judged, human, positive=bad)


def test_a_synonym_for_the_positive_label_is_not_a_rate_of_zero():
    with pytest.warns(match="never match"), pytest.raises(ek.InputError, match="'wrong'"):
        ek.estimate_rate(JUDGED, ["wrong" if label == "bad" else label for label in HUMAN], positive="bad")


def test_a_few_labels_that_the_judge_lacks_are_counted_aloud():
    with pytest.warns(match="1 of 16 human labels are 'unsure'"):
        rate = ek.estimate_rate(JUDGED, [*HUMAN[:-1], "unsure"], positive="bad")
    assert rate == ek.estimate_rate(JUDGED, [*HUMAN[:-1], "ok"], positive="bad")


def test_scores_that_reach_0_and_1_are_not_labels():
    with pytest.raises(ek.InputError, match="holds scores"):
        ek.agreement([1, 0, 1, 0], [1.0, 0.2, 0.9, 0.0])


def test_confidence_in_the_judges_own_label_is_not_a_score():
    label = pd.Series(["bad", "bad", "ok", "ok"] * 3)
    confidence = pd.Series([0.9, 0.6, 0.95, 0.7] * 3, name="confidence")
    with pytest.raises(ek.InputError, match=r"confidence\.where"):
        ek.agreement(label, label, positive="bad", scores=confidence)
    with pytest.warns(match=r"confidence\.where"):
        ek.stats.choose_threshold(label, confidence, positive="bad")
    chance = confidence.where(label == "bad", 1 - confidence)
    assert ek.agreement(label, label, positive="bad", scores=chance).auroc == 1
    assert ek.stats.choose_threshold(confidence > 0.8, confidence, positive=True).value == pytest.approx(0.8)


@pytest.mark.parametrize("answers", [[True, False], ["TRUE", "FALSE"]])
def test_true_does_not_pass_for_grade_1(answers):
    grades, human = ["3", "0", "2", "1"] * 10, answers * 20
    for call in (
        lambda: ek.estimate_rate(grades, human, positive=[2, 3]),
        lambda: ek.estimate_rate(human, grades, positive=True),
        lambda: ek.agreement(human, grades),
        lambda: ek.agreement(human, grades, labels=range(4)),
        lambda: ek.stats.krippendorff_alpha(human, grades, grades),
    ):
        with pytest.raises(ek.InputError, match=r"has booleans.*map\(\{'3': True"):
            call()


def test_peoples_0_and_1_beside_grades_are_not_a_rate_of_zero():
    with pytest.raises(ek.InputError, match="may mean no and yes"):
        ek.estimate_rate([3, 0, 2, 1] * 10, [1, 0] * 10 + [None] * 20, positive=[2, 3])
    assert ek.estimate_rate([3, 2] + [0, 1] * 20, [1, 1] + [0, 1] * 20, positive=[2, 3]) == 0


def test_versions_that_are_equal_as_numbers_stay_apart():
    result = ek.agreement(["3.1", "3.10", "3.2", "3.10"], ["3.10", "3.1", "3.2", "3.10"], positive="3.10")
    assert (set(result.labels), result.accuracy, result.recall) == ({"3.1", "3.10", "3.2"}, 0.5, 0.5)
    with pytest.raises(ek.InputError, match="not a class"):
        ek.agreement(["3.1", "3.2"], ["3.1", "3.2"], positive="3.10")
    assert ek.agreement([0.5, 1, 1], ["0.50", "1.0", "1"]).accuracy == 1


@pytest.mark.parametrize(
    "truth",
    [
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array([np.nan, 1, None, 0]))),
        np.ma.array([9, 1, 9, 0], mask=[1, 0, 1, 0]),
    ],
)
def test_arrows_nan_and_a_masked_value_are_missing(truth):
    result = ek.agreement(truth, ["1", "1", "0", "0"])
    assert (result.labels, result.unlabelled, result.accuracy, ek.stats.mean(truth)) == ((0, 1), 2, 1, 0.5)


@pytest.mark.parametrize("names", [["rep", "q"], [None, "q"], ["rep", "question"]])
def test_the_levels_of_an_index_are_matched_by_name(names):
    truth = pd.Series([*"aabb"], pd.MultiIndex.from_product([[0, 1], [0, 1]], names=["q", "rep"]))
    swapped = truth.swaplevel().rename_axis(names)
    assert ek.agreement(truth, swapped).accuracy == ek.agreement(truth, swapped.sort_index()).accuracy == 1


@pytest.mark.parametrize("sign", [1, -1])
def test_an_outlier_does_not_turn_scores_round(sign):
    truth, scores = ["bad"] * 50 + ["ok"] * 50, sign * np.r_[np.linspace(2, 3, 50), np.linspace(0, 1, 49), 500]
    cut = ek.stats.choose_threshold(truth, scores, positive="bad")
    assert (cut.value, cut.above, cut.held_out.balanced_accuracy) == (sign * 1.5, sign > 0, 0.99)
    assert ek.agreement(truth, truth, scores=scores).auroc == 0.98


IDS = [uuid.UUID(int=number) for number in (7, 255)]


@pytest.mark.parametrize(
    ("ranking", "relevant"),
    [
        (IDS, str(IDS[1])),
        ([str(one) for one in IDS], IDS[1]),
        (["a", 11.0], 11),
        (pd.Series({11: 0.4, 10: 0.9}), 11),
        (pd.Series({"b": 1, "a": 2}), "b"),
        (pd.Series([10, 11], index=[5, 3]), 11),
    ],
)
def test_the_second_document_is_found_however_it_is_held(ranking, relevant):
    assert column(ek.retrieval_metrics({"q": ranking}, {"q": [relevant]}, "mrr"), "mrr") == [0.5]


def test_ids_that_floats_have_rounded_are_refused():
    run = pd.DataFrame({"query_id": 1, "doc_id": [2**60, 2**60 + 1, np.nan], "score": [2, 1, np.nan]})
    with pytest.raises(ek.InputError, match="too large to be exact"):
        ek.retrieval_metrics(run, {1: [2**60 + 1]}, "mrr")


def test_distances_beside_ranks_are_pointed_out(make_frame, recwarn):
    def score(scores):
        run = make_frame({"query_id": [1, 1, 2], "doc_id": ["a", "b", "a"], "rank": [1, 2, 1], "score": scores})
        return column(ek.retrieval_metrics(run, {1: ["a"], 2: ["a"]}, "mrr"), "mrr")

    assert (score([-0.1, -0.6, -0.3]), len(recwarn)) == ([1, 1], 0)
    with pytest.warns(match="Negate distances"):
        score([0.1, 0.6, 0.3])


def test_a_sweep_takes_nested_qrels_and_ids_that_became_floats():
    documents = pd.DataFrame({"doc_id": [1.0, 2.0], "text": ["rice", "eggs"]})
    result = ek.stats.sweep(documents, {1: "eggs?"}, {1: {2: 1}}, lambda *_: [[0, 1]], chunk_sizes=[4], ks=[2])
    assert result.per_query["mrr"].tolist() == [0.5]
