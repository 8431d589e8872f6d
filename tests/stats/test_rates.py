import numpy as np
import pandas as pd
import pytest

import evalkit as ek
from benchmarks.rate_coverage import CASES, clustered_coverage, coverage, questions, verdicts


def population():
    rng = np.random.default_rng(0)
    human = rng.random(3000) < 0.3
    judged = (rng.random(3000) < np.where(human, 0.55, 0.03)).astype(float)
    judged[human & (rng.random(3000) < 0.2)] = np.nan  # failures that are far from random
    return judged, human.astype(float)


def test_a_biased_judge_that_fails_on_positives_is_corrected():
    covered, width = coverage(*population(), labels=100, draws=400)
    assert covered >= 0.93
    assert width < 0.9


def test_labels_drawn_within_each_verdict_give_the_rate_of_all_rows():
    judged = [1] * 100 + [0] * 900
    rate = ek.estimate_rate(judged, [1] * 45 + [0] * 5 + [None] * 50 + [1] * 5 + [0] * 45 + [None] * 850, positive=1)
    assert (rate.value, rate.judge, rate.human) == pytest.approx((0.18, 0.1, 0.5))


def test_a_verdict_that_nobody_checked_widens_the_interval():
    with pytest.warns(ek.EvalkitWarning, match="90.0%"):
        rate = ek.estimate_rate([1] * 100 + [0] * 900, [1] * 50 + [None] * 950, positive=1)
    assert rate.low <= 0.1
    assert rate.high > 0.99


def test_with_every_row_labelled_the_judge_does_not_matter():
    rate = ek.estimate_rate(["1", "2", "3", None] * 5, [3, 3, 1, 2] * 5, positive=range(2, 4))
    assert (rate.value, rate.low, rate.missing) == pytest.approx((0.75, rate.human.low, 5))


def test_rows_that_repeat_one_question_are_worth_one_row():
    judged, human = [1, 1, 0, 0, 0] * 12, [1, 0, 0, 0, 1] * 6 + [None] * 30
    once = ek.estimate_rate(judged, human, positive=1)
    repeated = ek.estimate_rate(judged * 10, human * 10, positive=1, clusters=[*range(60)] * 10)
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high), abs=0.02)
    assert ek.estimate_rate(judged, human, positive=1, clusters=range(60)).low == once.low


def test_labels_on_one_question_prove_little():
    rate = ek.estimate_rate([1, 0] * 100, [1, 0] * 25 + [None] * 150, positive=1, clusters=np.arange(200) // 50)
    assert rate.high - rate.low > 0.8


def test_without_labels_there_is_nothing_to_correct_by():
    with pytest.raises(ek.InputError, match="no labels"):
        ek.estimate_rate(["a", "b"], [None, None], positive="a")


def test_columns_in_the_order_of_agreement_are_noticed():
    with pytest.warns(ek.EvalkitWarning, match="swapped"):
        ek.estimate_rate(["a", "b", None, None, None] * 20, ["a", "b"] * 50, positive="a")


def test_labels_for_some_rows_only_are_answered_with_the_remedy():
    judged = pd.Series(["a", "b"] * 5)
    with pytest.raises(ek.InputError, match="reindex"):
        ek.estimate_rate(judged, judged.iloc[[7, 2]], positive="a")


@pytest.mark.data
@pytest.mark.parametrize("labels", [50, 100, 300])
@pytest.mark.parametrize("case", [CASES[0], CASES[-1]])
def test_intervals_cover_on_real_judges_and_are_narrower(case, labels):
    covered, width = coverage(*verdicts(*case), labels, draws=400)
    assert covered >= 0.93
    assert width <= 1


@pytest.mark.data
@pytest.mark.parametrize("design", [(100, None), (100, 20)])
@pytest.mark.parametrize("case", [CASES[0], CASES[-1]])
def test_clustered_intervals_cover_the_rate_of_new_questions(case, design):
    (clustered, plain), _ = clustered_coverage(*verdicts(*case), questions(case[0]), *design, draws=300)
    assert clustered >= 0.93
    assert clustered > plain
