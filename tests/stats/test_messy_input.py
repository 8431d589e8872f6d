"""Input that once gave a plausible, wrong number."""

import uuid

import numpy as np
import pandas as pd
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
