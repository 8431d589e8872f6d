import numpy as np
import pandas as pd
import pytest

import evalkit as ek

PAIRS = {"system_a": ["x", "y", "x", "x"], "system_b": ["y", "x", "y", "y"]}


@pytest.mark.parametrize("winner", [["x", "x", "tie", None], ["A", "b", "Tie", None], [1.0, 0.0, 0.5, None]])
def test_a_tie_is_half_a_win_and_a_failure_is_neither(make_frame, winner):
    ranking = ek.stats.win_rates(make_frame(PAIRS | {"winner": winner}))
    best = ranking.estimates["x"]
    assert (best.value, best.n, best.missing) == pytest.approx((5 / 6, 3, 1))
    assert ranking.ranks == {"x": 1, "y": 1}


@pytest.mark.parametrize(("a", "b", "winner"), [("A", "B", "A"), ("C", "A", "C"), (2, 1, 2)])
def test_a_system_may_be_called_a_where_that_is_clear(a, b, winner):
    assert ek.stats.win_rates([{"system_a": a, "system_b": b, "winner": winner}]).estimates == {a: 1, b: 0}


@pytest.mark.parametrize(("a", "b", "winner"), [("B", "A", "A"), (0, 1, 1.0), ("B", "C", "B")])
def test_a_winner_that_is_one_systems_name_and_the_others_position_is_refused(a, b, winner):
    with pytest.raises(ek.InputError, match="names or their positions"):
        ek.stats.win_rates([{"system_a": a, "system_b": b, "winner": winner}])


@pytest.mark.parametrize("rank", [ek.stats.win_rates, ek.stats.bradley_terry])
@pytest.mark.parametrize("winner", ["preference_label", "preference_score", "preference_first"])
@pytest.mark.parametrize("systems", [["B", "A"], [0, 1], [1, 0], ["new", 0]])
def test_pairwise_ranks_the_better_system_first_whatever_its_name(systems, winner, rank):
    pairs = ek.pair_systems(pd.DataFrame({"input": [*"pq"], systems[0]: "good", systems[1]: "poor"}), systems)
    judge = ek.pairwise(lambda output_a, output_b: "A" if output_a == "good" else "B", name="preference")
    pairs = pd.concat([pairs, ek.evaluate(pairs, judge, progress=False)], axis=1)
    assert list(rank(pairs, winner=winner).estimates) == systems


def test_strengths_are_recovered_within_their_intervals():
    rng, true, covered = np.random.default_rng(0), np.array([-1, -0.5, 0.4, 1.1]), []
    for _ in range(80):
        a = rng.integers(0, 4, 150)
        b = (a + rng.integers(1, 4, 150)) % 4
        won = rng.random(150) < 1 / (1 + np.exp(true[b] - true[a]))
        rows = [
            {"system_a": f"s{i}", "system_b": f"s{j}", "winner": w, "q": q}
            for q, (i, j, w) in enumerate(zip(a, b, won, strict=True))
        ]
        found = ek.stats.bradley_terry(rows * 3, clusters="q").estimates
        covered += [found[f"s{code}"].low <= value <= found[f"s{code}"].high for code, value in enumerate(true)]
    assert 0.92 <= np.mean(covered) <= 0.99


def test_an_unbeaten_system_is_finite_and_first():
    ranking = ek.stats.bradley_terry([{"system_a": "x", "system_b": "y", "winner": "y"}] * 30)
    assert ranking.ranks == {"y": 1, "x": 2}
    assert 0 < ranking.estimates["y"].low < ranking.estimates["y"].high < 10


def test_systems_that_never_met_cannot_be_ranked():
    rows = [{"system_a": a, "system_b": b, "winner": "tie"} for a, b in ("wx", "yz")]
    with pytest.raises(ek.InputError, match="links 'w' and 'y'"):
        ek.stats.bradley_terry(rows)
