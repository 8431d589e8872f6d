import math
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

import evalkit as ek
from benchmarks.experiments_claims import false_claims
from evalkit.cli import main
from tests.helpers import column

RIGHT = {"right": lambda output: output}


def run(name, outputs, evaluators=RIGHT, rows=None, **options):
    """An experiment whose task gives these outputs, and raises those that are exceptions."""

    def task(n):
        if isinstance(outputs[n], Exception):
            raise outputs[n]
        return outputs[n]

    rows = rows or [{"n": n} for n in range(len(outputs))]
    return ek.run_experiment(rows, task, evaluators, name=name, progress=False, **options)


def line(comparison, metric):
    return comparison.table.set_index("metric").loc[metric]


def test_a_gain_is_tested_and_its_regressions_are_still_listed():
    run("old", [1] * 18 + [0] * 12)
    run("new", [0] + [1] * 29, rows=[{"n": n} for n in reversed(range(30))])

    comparison = ek.compare("old", "new")
    right = line(comparison, "right")

    assert right[["baseline", "value", "difference"]].tolist() == pytest.approx([0.6, 29 / 30, 11 / 30])
    assert right["p_value"] == right["p_holm"] == pytest.approx(binomtest(1, 13).pvalue)
    assert right[["verdict", "improved", "regressed"]].tolist() == ["better", 12, 1]
    assert 0 < right["low"] < 11 / 30 < right["high"]
    assert comparison.regressions[["n", "baseline_output", "output"]].to_numpy().tolist() == [[0, 1, 0]]
    assert comparison.table["metric"].tolist() == ["right", "failed", "seconds", "cost_usd"]
    assert comparison.examples.query("metric == 'right'")["change"].value_counts()["same"] == 17
    assert len(comparison.outputs) == 60


def test_lower_can_be_better():
    words = {"words": ek.evaluator(lambda output: output, higher_is_better=False)}
    comparison = ek.compare(run("old", [5] * 10, words), run("new", [9] * 10, words))

    assert line(comparison, "words")[["verdict", "regressed"]].tolist() == ["worse", 10]


@pytest.mark.parametrize("evasion", [ValueError("too hard"), None])
def test_a_task_gains_nothing_by_failing_on_hard_rows(evasion):
    honest = run("honest", [1] * 20 + [1, 0] * 10)
    evasive = run("evasive", [1] * 20 + [evasion] * 20)

    right = line(ek.compare(honest, evasive), "right")

    assert right[["baseline", "value", "verdict", "n"]].tolist() == [0.75, 0.5, "worse", 40]
    assert evasive.metrics["right"].value == 0.5
    with pytest.raises(AssertionError, match="failed on 20 of 40"):
        ek.assert_experiment(evasive)
    with pytest.raises(AssertionError, match=r"right is 0\.500"):
        ek.assert_experiment(evasive, {"right": 0.7}, max_failed=1, max_unjudged=1)


@settings(max_examples=15)
@given(st.lists(st.tuples(st.floats(-50, 50), st.booleans()), min_size=1, max_size=8), st.booleans())
def test_raising_never_improves_a_score(rows, higher):
    size = {"size": ek.evaluator(lambda output: output, higher_is_better=higher)}
    honest = run("honest", [score for score, _ in rows], size)
    evasive = run("evasive", [KeyError() if fails else score for score, fails in rows], size)

    assert line(ek.compare(honest, evasive), "size")["improved"] == 0


def test_a_task_that_always_fails_loses_on_every_part():
    parts = {"check": lambda output: {"a": True, "b": True}}
    comparison = ek.compare(run("old", [1] * 10, parts), run("new", [KeyError()] * 10, parts))

    assert comparison.table.query("verdict == 'worse'")["metric"].tolist() == ["check_a", "check_b", "failed"]
    assert math.isnan(line(comparison, "seconds")["difference"])
    assert len(comparison.regressions) == 20


def test_a_judges_failure_is_left_out_on_both_sides_and_cannot_make_a_win():
    check = {"right": lambda output: output + 0}
    old = run("old", [0] * 10 + [1] * 30, check)
    new = run("new", [1] * 10 + ["garbage"] * 30, check)

    right = line(ek.compare(old, new), "right")

    assert right[["baseline", "value", "n", "unjudged", "verdict"]].tolist() == [0, 1, 10, 30, "unclear"]
    with pytest.raises(AssertionError, match="30 of 40 rows are unjudged in right"):
        ek.assert_experiment(new, {"right": 0.9})
    with pytest.raises(AssertionError, match="could not be compared on 30"):
        ek.assert_experiment(old, baseline=new)


def test_repetitions_are_not_more_evidence():
    old, new = [0, 0, 0, 1], [1, 1, 1, 1]
    comparison = ek.compare(run("old", old, repetitions=10), run("new", new, repetitions=12))

    assert line(comparison, "right")[["p_value", "verdict", "n"]].tolist() == [0.25, "unclear", 40]
    assert "first 10" in comparison.notes[0]


@pytest.mark.parametrize("kind", ["ids", "ids of unlike rows", "equal rows", "dataset"])
def test_repeats_in_the_data_count_as_repetitions_do(kind):
    rows = [{"n": n} | ({"example_id": f"q{n}"} if "ids" in kind else {}) for n in range(30)] * 5
    rows = [row | {"line": at} for at, row in enumerate(rows)] if "unlike" in kind else rows
    rows = ek.datasets.save_dataset(rows, "repeats") if kind == "dataset" else rows
    outputs = [0] * 2 + [1] * 28
    old, repeated = run("old", outputs, rows=rows), run("repeated", outputs, repetitions=5)

    assert line(ek.compare(old, run("new", [1] * 30, rows=rows)), "right")[["p_value", "n"]].tolist() == [0.5, 150]
    assert old.metrics["right"].low == pytest.approx(repeated.metrics["right"].low)
    assert ek.summarize(old.results).rows[0]["mean"].low == pytest.approx(repeated.metrics["right"].low)
    assert ek.agents.leaderboard({"old": old.results}).scores["old"].low == pytest.approx(repeated.metrics["right"].low)
    assert ek.agents.leaderboard(old).scores["old"].low == pytest.approx(repeated.metrics["right"].low)
    assert old.results["example_id"].is_unique
    assert "count 30 examples" in repr(old)


def test_ids_that_only_look_like_repeats_are_separate_examples():
    rows = [{"example_id": "q" + f"-{n + 1}" * bool(n), "n": n} for n in range(6)]

    assert line(ek.compare(run("old", [0] * 6, rows=rows), run("new", [1] * 6, rows=rows)), "right").p_value == 1 / 32


@settings(max_examples=15)
@given(st.lists(st.sampled_from("ab"), min_size=6, max_size=6), st.permutations(range(6)), st.integers(1, 6))
def test_rows_that_share_an_id_meet_their_equals_in_any_order(ids, order, kept):
    rows = [{"example_id": key, "n": n} for n, key in enumerate(ids)]
    old, new = run("old", range(6), rows=rows[:kept]), run("new", range(6), rows=[rows[at] for at in order])

    for comparison in (ek.compare(old, new), ek.compare(new, old)):
        assert line(comparison, "right")[["n", "improved", "regressed"]].tolist() == [kept, 0, 0]
        assert comparison.outputs.groupby("example_id")["n"].nunique().tolist() == [1] * 6


def test_edited_rows_that_share_an_id_pair_in_order():
    old, new = (
        run(name, range(3), rows=[{"example_id": "a", "n": n, "by": name} for n in range(3)]) for name in ("old", "new")
    )

    assert line(ek.compare(old, new), "right")[["n", "improved", "regressed"]].tolist() == [3, 0, 0]


def test_an_index_gives_the_ids_and_goes_on_with_an_experiment_that_lacks_them():
    frame = pd.DataFrame({"example_id": [7, 8], "other": [1, 2], "n": [0, 1]}).set_index(["example_id", "other"])
    old = run("old", [1, KeyError()], rows=frame.to_dict("records"))

    resumed = ek.run_experiment(frame[::-1], lambda n: n, RIGHT, name="old", resume=True, progress=False)
    new = ek.run_experiment(frame, lambda n: 1 - n, RIGHT, name="new", progress=False)

    assert column(new.results, "example_id") == ["7", "8"]
    assert (resumed.version, column(resumed.results, "output")) == (1, [1, 1])
    assert column(resumed.results, "example_id") == column(old.results, "example_id")
    assert column(ek.compare(resumed, new).regressions, "n") == [1]


def test_a_none_that_cannot_be_scored_has_failed_in_the_comparison_too():
    check = {"right": lambda output: output + 0}
    old, new = run("old", [1] * 20, check), run("new", [None] * 15 + [1] * 5, check)

    comparison = ek.compare(old, new)

    assert line(comparison, "failed")["value"] * 20 == new.summary()["failed"][0] == 15
    assert line(comparison, "seconds")["n"] == 5
    assert line(ek.compare(run("unchecked", [None] * 20, ()), new), "failed")["value"] == 0


@pytest.mark.parametrize(
    ("edited", "size", "passes"), [(99, 100, 0), (6, 300, 0), (5, 100, 1), (0, 300, 1), (0, 20, 1)]
)
def test_the_gate_fails_when_edits_leave_examples_unpaired(edited, size, passes):
    run("old", [1] * 100, rows=[{"n": n, "question": "Why"} for n in range(100)])
    rows = [{"n": n, "question": "Why" + "?" * (n < edited)} for n in range(size)]
    run("new", [n >= edited for n in range(size)], rows=rows)

    assert main(["compare", "old", "new"]) == 1 - passes
    if passes:
        ek.assert_experiment("new", baseline="old")
    else:
        with pytest.raises(AssertionError, match=rf"{edited}\.0% of the examples do not pair"):
            ek.assert_experiment("new", baseline="old")


def test_several_experiments_share_one_allowance_for_error():
    comparison = ek.compare(run("app", [0] * 6), run("app", [1] * 6), run("other", [0] * 6))

    assert list(comparison.experiments) == ["app@1", "app@2", "other"]
    assert comparison.table.loc[0, ["p_value", "p_holm", "verdict"]].tolist() == [1 / 32, 1 / 16, "unclear"]
    assert len(comparison.plot().axes[0].get_yticks()) == 2


def test_equal_systems_are_called_different_in_at_most_6_of_100_trials():
    assert false_claims(300, np.random.default_rng(0), examples=30, repetitions=(2, 2)) <= 0.06


def test_examples_are_matched_when_the_data_grew():
    old = run("old", [1] * 4)
    new = run("new", [1, 0, 1, 1, 1], rows=[{"n": n, "value": "added"} for n in range(5)])

    comparison = ek.compare(new, old)

    assert comparison.notes == ["new and old share 4 of their 5 and 4 examples."]
    assert comparison.outputs["example_id"].nunique() == 5
    assert column(ek.compare(old, new).regressions, "n") == [1]
    with pytest.raises(ek.InputError, match="no example in common"):
        ek.compare(old, run("else", [1] * 9, rows=[{"n": 8}]))


def test_changed_data_and_judges_are_pointed_out():
    def judged(name, topic):
        rows = [{"example_id": "a", "n": 0, "topic": topic}]
        return run(name, ["hi"], [ek.judge("Good?")], rows, model=ek.ScriptedModel("pass", name=name))

    notes = " ".join(ek.compare(judged("old", "x"), judged("new", "y")).notes)

    assert "data of 1 of the examples differs" in notes
    assert "another model, prompt or setting" in notes


def test_the_assertion_passes_chance_and_fails_a_real_regression():
    old = run("old", [1] * 30)
    ek.assert_experiment(run("slip", [0] * 3 + [1] * 27), {"right": 0.9}, baseline="old")

    with pytest.raises(AssertionError, match="right is worse in broken than in old"):
        ek.assert_experiment(run("broken", [0] * 9 + [1] * 21), baseline=old)
    with pytest.raises(AssertionError, match="no score in common"):
        ek.assert_experiment(run("unchecked", [0] * 30, ()), baseline=old)


def test_a_threshold_is_a_ceiling_where_lower_is_better():
    made = run("app", [4, 6], {"words": ek.evaluator(lambda output: output, higher_is_better=False)})

    ek.assert_experiment(made, {"words": 5})
    with pytest.raises(AssertionError, match="at most 4"):
        ek.assert_experiment(made, {"words": 4})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thresholds": {"rigth": 1}}, "Did you mean 'right'"),
        ({"thresholds": {"right": math.nan}}, "must be a number"),
        ({"thresholds": 0.9}, "must map"),
        ({"max_failed": 5}, "from 0 to 1"),
        ({"baseline": "app"}, "the experiment itself"),
    ],
)
def test_an_assertion_that_could_not_fail_is_refused(options, message):
    with pytest.raises(ek.InputError, match=message):
        ek.assert_experiment(run("app", [1]), **options)


def test_every_view_escapes_every_text():
    attack = "</title></td><blink onclick='x'>\"\x1b[2J"
    rows = [{"n": n, attack: attack} for n in range(3)]
    checks = {attack: lambda output: ek.Score(attack, float(output == "fine"), explanation=attack)}
    old = run(attack[:-4], ["fine"] * 3, checks, rows, metadata={attack: attack})
    new = run("new", [attack, ValueError(attack), "fine"], checks, rows)
    comparison, tags = ek.compare(old, new), set()

    class Tags(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)

    for page in (
        *(ek.experiments.html_report(*shown) for shown in ([old, new], [old], [new])),
        *(shown._repr_html_() for shown in (old, new, comparison)),
    ):
        assert "&lt;blink" in page
        Tags().feed(page)

    assert "table" in tags
    assert not tags & {"blink", "script", "link", "a"}
    assert "\x1b" not in repr(comparison) + repr(new)
