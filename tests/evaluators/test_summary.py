import pandas as pd
import pytest

import evalkit as ek
from tests.helpers import RAILS, marked_rows


def classified(data, replies, rails=("yes", "no")):
    return ek.llm_classify(data, "{x}", rails, model=ek.ScriptedModel(replies))


def test_failures_are_counted_and_left_out_of_the_mean(make_frame):
    judged = classified(make_frame({"x": [1, 2, 3, 4, 5, None]}), ["yes", "yes", "no", "yes", "?"])
    line = ek.summarize(judged)["judge"]
    assert (line["mean"], line["scored"], line["failed"], line["cost_usd"]) == (0.75, 4, 2, 0)
    assert (line["mean"].low, line["mean"].high) == pytest.approx((0.3006, 0.9544), abs=1e-4)
    assert line["errors"] == "1 unparsable, 1 missing_input"


def test_groups_are_paired_by_index_and_nulls_are_a_group():
    data = pd.DataFrame({"x": [1, 2, 3, 4], "topic": ["a", "b", None, "a"]}, index=[9, 7, 5, 3])
    judged = classified(data, ["yes", "no", "?", "no"])
    for summary in ek.summarize(judged, by=data["topic"].sort_index()), ek.summarize(data.join(judged), by="topic"):
        assert [(line["group"], line["scored"], line["failed"]) for line in summary] == [
            ("a", 2, 0),
            ("b", 1, 0),
            (None, 0, 1),
        ]
        assert summary["judge", "a"]["mean"] == 0.5
    with pytest.raises(ek.MissingColumnError, match=r"by=df"):
        ek.summarize(judged, by="topic")


def test_repeats_of_a_question_do_not_narrow_the_interval():
    judged = classified([{"x": 1}] * 40, ["yes"] * 20 + ["no"] * 20)
    clustered = ek.summarize(judged, clusters=[row // 10 for row in range(40)])["judge"]["mean"]
    assert clustered.low < ek.summarize(judged)["judge"]["mean"].low - 0.1


def test_labels_without_scores_get_their_shares():
    summary = ek.summarize(classified([{"x": 1}] * 5, ["cod", "eel", "cod", "cod", "?"], ["cod", "eel", "ray"]))
    assert {line["evaluator"]: line["mean"] for line in summary} == {
        "judge": None,
        "judge = cod": 0.75,
        "judge = eel": 0.25,
    }


def test_cost_is_counted_once_and_is_null_where_unknown(sim):
    judges = [
        ek.criteria({"a": "Kind?", "b": "Brief?"}, model=sim.model(price=(1, 1))),
        ek.judge(ek.templates.HALLUCINATION, RAILS, model=sim.model()),
    ]
    summary = ek.summarize(ek.evaluate([*marked_rows(3), {"output": None}], judges))
    frame, seen = summary.to_pandas().set_index("evaluator"), sim.stats()
    assert list(frame.index) == ["criteria_a", "criteria_b", "criteria", "hallucination"]
    assert frame["tokens"].sum() == seen["prompt_tokens"] + seen["completion_tokens"]
    assert summary["criteria"]["cost_usd"] == pytest.approx(summary["criteria"]["tokens"] / 1e6)
    assert summary["hallucination"]["cost_usd"] is None
    assert frame.loc["hallucination", "mean_low"] == summary["hallucination"]["mean"].low


def test_generations_and_empty_frames_have_summaries(make_frame):
    generated = ek.llm_generate(make_frame({"x": [1, None]}), "{x}", model=ek.ScriptedModel("text"))
    assert ek.summarize(generated)["generation"]["failed"] == 1
    assert all(line["scored"] == 0 for line in ek.summarize(classified(make_frame({"x": []}), "yes")))
    with pytest.raises(ek.InputError, match="not results"):
        ek.summarize(make_frame({"x": [1]}))


def test_group_names_stay_text():
    summary = ek.summarize(classified([{"x": 1}], "yes"), by=["<b>$x$"])
    assert "<b>" not in summary._repr_html_()
    assert "<b>$x$" in repr(summary)
    assert len(summary.plot().axes[0].get_yticklabels()) == 1


@pytest.mark.parametrize("higher_is_better", [True, False])
def test_an_experiments_results_are_summed_up_as_the_experiment_does(higher_is_better):
    def app(number):
        return None if number == 1 else 1 / (number % 5)

    large = ek.evaluator(lambda output: output > 0.4, name="large", higher_is_better=higher_is_better)
    rows = [{"number": number} for number in range(30)]
    experiment = ek.run_experiment(rows, app, large, name="app", repetitions=5, progress=False)
    line, expected = ek.summarize(experiment.results)["large"], experiment.metrics["large"]
    assert (line["mean"].value, line["mean"].low, line["mean"].high) == (expected.value, expected.low, expected.high)
    assert (line["scored"], line["failed"]) == (115, 35)


def half_failing(higher_is_better):
    flat = ek.evaluator(lambda output: 0.5, name="flat", higher_is_better=higher_is_better)
    rows = [{"number": number} for number in range(20)]
    return ek.run_experiment(rows, lambda number: 1 / (number % 2), flat, name="app", progress=False).results


@pytest.mark.parametrize(("higher_is_better", "expected"), [(True, 0.25), (False, 0.75)])
def test_the_apps_failures_stay_the_worst_in_some_of_the_rows(higher_is_better, expected):
    results = half_failing(higher_is_better)
    for frame in (results.copy(), results[results["number"] < 10], results.assign(topic="a")):
        assert ek.summarize(frame)["flat"]["mean"] == expected


def test_the_worst_score_is_not_guessed_where_a_frame_has_lost_its_direction():
    with pytest.warns(ek.EvalkitWarning, match="failures are left out"):
        line = ek.summarize(half_failing(False).to_dict("records"))["flat"]
    assert (line["mean"], line["failed"]) == (0.5, 10)
