import numpy as np
import pandas as pd
import pytest

import evalkit as ek
from benchmarks.rate_coverage import CASES, RARE, clustered_coverage, coverage, made_up, questions, verdicts


def population():
    rng = np.random.default_rng(0)
    human = rng.random(3000) < 0.3
    judged = (rng.random(3000) < np.where(human, 0.55, 0.03)).astype(float)
    judged[human & (rng.random(3000) < 0.2)] = np.nan  # failures that are far from random
    return judged, human.astype(float)


def test_a_biased_judge_that_fails_on_positives_is_corrected():
    covered, width, bias = coverage(*population(), labels=100, draws=400)
    assert covered >= 0.93
    assert width < 0.9
    assert abs(bias) < 0.005


@pytest.mark.parametrize("case", RARE)
def test_a_rare_labels_rate_is_nearly_unbiased_however_good_the_judge(case):
    covered, _, bias = coverage(*made_up(*case), labels=50, draws=600)
    assert covered >= 0.93
    assert abs(bias) < 0.004


@pytest.mark.parametrize("checked", [0, 1, 2])
@pytest.mark.parametrize(("positive", "expected"), [(1, 0.02), (0, 0.98)])
def test_a_judge_that_people_never_contradict_keeps_its_rate(checked, positive, expected):
    human = [1] * checked + [None] * (100 - checked) + [0] * 49 + [None] * 4851
    assert ek.estimate_rate([1] * 100 + [0] * 4900, human, positive=positive) == pytest.approx(expected)


def test_many_rare_grades_do_not_pull_the_rate_down():
    grades = np.r_[np.arange(300) % 10 + 1, np.zeros(700)]
    rate = ek.estimate_rate(grades, np.where(np.arange(1000) % 21, np.nan, grades), positive=range(1, 11))
    assert rate == pytest.approx(0.3)
    assert rate.low < 0.29 < 0.31 < rate.high


def test_clustered_labels_with_no_positive_give_an_interval_from_zero():
    judged, human = [1] * 4 + [0] * 196, [0] + [None] * 3 + [0] * 40 + [None] * 156
    rate = ek.estimate_rate(judged, human, positive=1, clusters=np.arange(200) % 20)
    assert (rate.value, rate.low) == (0, 0)
    assert 0.08 < rate.high < 0.2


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
    covered, width, bias = coverage(*verdicts(*case), labels, draws=400)
    assert abs(bias) < 0.01
    assert covered >= 0.93
    assert width <= 1


@pytest.mark.data
@pytest.mark.parametrize("design", [(100, None), (100, 20)])
@pytest.mark.parametrize("case", [CASES[0], CASES[-1]])
def test_clustered_intervals_cover_the_rate_of_new_questions(case, design):
    (clustered, plain), _ = clustered_coverage(*verdicts(*case), questions(case[0]), *design, draws=300)
    assert clustered >= 0.93
    assert clustered > plain
