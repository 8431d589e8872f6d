import json
import math
import pickle
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import evalkit as ek


def test_an_estimate_is_a_float_that_keeps_its_interval():
    estimate = ek.stats.paired_difference([1, 1, 0, None], [0, 1, 0, 1])
    assert estimate == pytest.approx(1 / 3)
    assert (f"{estimate:.1f}", json.dumps(round(estimate, 1)), estimate.n, estimate.missing) == ("0.3", "0.3", 3, 1)
    assert pickle.loads(pickle.dumps(estimate)).to_dict() == estimate.to_dict()
    with pytest.raises(AttributeError):
        estimate.low = 0


def test_importing_loads_nothing_heavy():
    code = "import sys, evalkit.stats; print(*{'pandas', 'polars', 'scipy', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


@given(st.integers(0, 40), st.integers(1, 40), st.booleans())
def test_passes_get_wilsons_interval(some, others, flip):
    passes, fails = (others, some) if flip else (some, others)
    estimate = ek.stats.mean([True] * passes + [False] * fails)
    assert (estimate.low, estimate.high) == pytest.approx(
        stats.binomtest(passes, passes + fails).proportion_ci(method="wilson")
    )


@pytest.mark.parametrize("column", [list, iter, pl.Series, pd.Series, lambda v: pd.Series(v, dtype="Float64")])
def test_numbers_get_students_interval_and_nulls_are_counted(column):
    estimate = ek.stats.mean(column([3.0, None, 4.5, 5.0, 4.0]))
    assert (estimate.low, estimate.high) == pytest.approx(stats.ttest_1samp([3, 4.5, 5, 4], 0).confidence_interval())
    assert (estimate.n, estimate.missing) == (4, 1)


def test_identical_repetitions_add_no_certainty():
    values = np.random.default_rng(0).normal(size=30)
    once, repeated = ek.stats.mean(values), ek.stats.mean(values.repeat(5), clusters=np.arange(30).repeat(5))
    assert repeated.low == pytest.approx(once.low)
    assert ek.stats.mean([1] * 60, clusters=list(range(12)) * 5).low == pytest.approx(0.7575, abs=1e-4)


def test_weights_count_by_ratio():
    assert (
        ek.stats.mean([1, 0, 0], weights=[2, 1, 1]).to_dict()
        == ek.stats.mean([1, 0, 0], weights=[20, 10, 10]).to_dict()
    )
    assert ek.stats.mean([1, 0, 0], weights=[2, 1, 1]) == 0.5


def test_too_little_data_is_never_certainty():
    assert math.isnan(ek.stats.mean([2.5]).low)
    assert ek.stats.mean([0.5] * 4).low < 0.5
    assert ek.stats.paired_difference([3] * 4, [3] * 4).high > 0
    with pytest.warns(ek.EvalkitWarning, match="undefined"):
        assert math.isnan(ek.stats.mean([None]))


@pytest.mark.parametrize("values", [["pass"], [math.inf], "01", [[1, 2]], pd.DataFrame({"a": [1]}), None])
def test_what_is_not_a_column_of_numbers_is_refused(values):
    with pytest.raises(ek.InputError):
        ek.stats.mean(values)


@given(st.integers(0, 30), st.integers(1, 30), st.integers(0, 50))
def test_binary_differences_get_mcnemars_exact_test(won, lost, same):
    result = ek.stats.paired_difference([1] * won + [0] * (lost + same), [0] * won + [1] * lost + [0] * same)
    assert result.p_value == pytest.approx(stats.binomtest(won, won + lost).pvalue)
    assert -1 <= result.low <= result.value <= result.high <= 1
    assert (result.p_value < 0.05) == (not result.low <= 0 <= result.high)


@pytest.mark.parametrize("size", [1, 5, 12, 18])
@pytest.mark.parametrize("draw", [lambda rng, n: rng.lognormal(0, 2, n), lambda rng, n: 1 / rng.integers(1, 8, n)])
def test_the_p_value_of_few_differences_is_that_of_listing_every_sign(size, draw):
    rng, signs = np.random.default_rng(size), 1 - 2 * (np.arange(2**size)[:, None] >> np.arange(size) & 1)
    for _ in range(5):
        gaps = draw(rng, size) * rng.choice([-1, 1], size, p=[0.3, 0.7])
        expected = (np.abs(signs @ gaps) >= abs(gaps.sum()) - 1e-9).mean()
        assert ek.stats.paired_difference(gaps, np.zeros(size)).p_value == pytest.approx(expected)


@pytest.mark.parametrize(("each", "error"), [(10, 1e-9), (100, 1e-9), (200, 0.002)])
def test_the_p_value_of_many_differences_allows_for_one_huge_one(each, error):
    won, lost = (
        [1e6] + [2 / 7] * (each * 3 // 5) + [3 / 7] * each,
        [2 / 7] * (each * 2 // 5) + [3 / 7] * (each * 4 // 5),
    )
    gaps = np.r_[won, np.negative(lost)]
    twos = np.arange(each + 1)  # the huge one must keep its sign, and the rest are two binomials
    threes = (2 * (each * 2 // 5) + 3 * (each * 4 // 5) - 2 * twos) // 3
    expected = stats.binom.pmf(twos, each, 0.5) @ stats.binom.cdf(threes, each + each * 4 // 5, 0.5)
    assert ek.stats.paired_difference(gaps, 0 * gaps).p_value == pytest.approx(expected, abs=error)


def test_graded_differences_match_a_permutation_test():
    a, b = np.random.default_rng(1).integers(1, 6, (2, 10))
    expected = stats.permutation_test((a - b,), np.mean, permutation_type="samples").pvalue
    assert ek.stats.paired_difference(a, b).p_value == pytest.approx(expected)


@pytest.mark.parametrize(("questions", "binary"), [(8, True), (8, False), (40, True), (400, False)])
def test_equal_systems_seldom_differ_when_rows_share_questions(questions, binary):
    rng, claims = np.random.default_rng(0), 0
    for _ in range(400):
        chances = rng.beta(0.5, 0.5, (2, questions)).repeat(4, axis=1)
        a, b = rng.random(chances.shape) < chances if binary else chances**3
        claims += ek.stats.paired_difference(a, b, clusters=np.arange(questions).repeat(4)).p_value < 0.05
    assert claims / 400 <= 0.07  # 5%, and two standard errors of this simulation


def test_pandas_scores_pair_by_index():
    a = pd.Series([1.0, 2.0, 4.0], index=list("xyz"))
    assert ek.stats.paired_difference(a, a[::-1]).p_value == 1
    with pytest.raises(ek.InputError, match="pair"):
        ek.stats.paired_difference(a, a.reset_index(drop=True))


def test_the_rows_needed_give_the_power_asked_for():
    rng = np.random.default_rng(0)

    def draw(rows):
        gaps = rng.choice([1, -1, 0], rows, p=[0.2, 0.1, 0.7])
        return gaps > 0, gaps < 0

    rows = ek.stats.rows_needed(0.1, *draw(5000))
    assert 0.76 < np.mean([ek.stats.paired_difference(*draw(rows)).p_value < 0.05 for _ in range(500)]) < 0.87


def test_holm_keeps_order_and_skips_nulls():
    assert ek.stats.holm([0.04, None, 0.01, 0.9]) == pytest.approx([0.08, math.nan, 0.03, 0.9], nan_ok=True)


@pytest.mark.parametrize("column", [pd.Series, pl.Series, list])
def test_durations_are_refused_and_not_averaged_in_some_unit(column):
    with pytest.raises(ek.InputError, match="numbers"):
        ek.stats.mean(column([timedelta(seconds=1), None]))
