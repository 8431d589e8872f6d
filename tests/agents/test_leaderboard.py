import numpy as np
import pandas as pd
import pytest

import evalkit as ek
from evalkit.agents import leaderboard
from tests.helpers import column


def rows(model, scores, dataset="d", **more):
    return [{"model": model, "dataset": dataset, "task_id": at, "score": one, **more} for at, one in enumerate(scores)]


def test_datasets_count_alike_whatever_their_size(make_frame):
    data = pd.DataFrame(rows("m", [1] * 90, "big", cost_usd=1.0) + rows("m", [0] * 10, "small", cost_usd=3.0))
    board = leaderboard(make_frame(data.to_dict("list")))
    (best,) = board.table.to_dict("records")
    assert (best["score"], best["cost_usd"], best["n"]) == pytest.approx((0.5, 2.0, 100))
    assert best["low"] < 0.5 < best["high"]
    assert board.by_dataset["score"].tolist() == [1, 0]
    assert board.filter(datasets="big").scores["m"] == 1


def test_models_that_cannot_be_told_apart_share_a_rank():
    data = rows("a", [1] * 41 + [0] * 9) + rows("b", [0] * 10 + [1] * 40) + rows("c", [1] * 10 + [0] * 40)
    assert leaderboard(data).table["rank"].tolist() == [1, 1, 3]


def test_shared_tasks_separate_models_that_overlapping_intervals_do_not():
    data = pd.DataFrame(rows("a", [1] * 58 + [0] * 42) + rows("b", [1] * 50 + [0] * 50))
    assert leaderboard(data).table["rank"].tolist() == [1, 2]
    assert leaderboard(data.drop(columns="task_id")).table["rank"].tolist() == [1, 1]


def test_repetitions_do_not_narrow_the_interval():
    once = rows("a", [1, 0] * 15)
    assert leaderboard(once * 5).scores["a"].low <= leaderboard(once).scores["a"].low + 0.005


def test_intervals_cover_and_equal_models_are_seldom_split():
    random, covered, split = np.random.default_rng(0), 0, 0
    for _ in range(50):
        data = [
            row
            for model in "abc"
            for dataset, share, size in (("easy", 0.9, 15), ("hard", 0.3, 60))
            for row in rows(model, random.random(size) < share, dataset)
        ]
        board = leaderboard(data)
        covered += sum(score.low <= 0.6 <= score.high for score in board.scores.values())
        split += board.table["rank"].max() > 1
    assert covered >= 0.92 * 150
    assert split <= 5


def test_intervals_cover_on_many_small_datasets_near_the_ceiling():
    random = np.random.default_rng(0)
    data = [row for model in range(40) for at in range(20) for row in rows(model, random.random(10) < 0.93, at)]
    assert sum(score.low <= 0.93 <= score.high for score in leaderboard(data).scores.values()) >= 36


def test_a_model_that_skipped_the_hard_dataset_is_not_ranked():
    board = leaderboard(rows("a", [1, 0], "easy") + rows("a", [0, 0], "hard") + rows("b", [1, 1], "easy"))
    assert board.models == ["a", "b"]
    assert board.table["rank"].isna().tolist() == [False, True]
    assert "has no rank" in repr(board)


def test_only_the_agents_failures_count_against_it():
    errors = [None, "task_error: boom", "timeout: slow", "simulator_error: down", "unparsable: a judge's"]
    data = [row | {"error": error} for row, error in zip(rows("a", [1, None, None, None, None]), errors, strict=True)]
    (best,) = leaderboard(data).table.to_dict("records")
    assert (best["score"], best["failed"], best["unjudged"]) == (pytest.approx(1 / 3), 2, 2)


def test_a_conversation_that_a_simulator_cut_short_does_not_make_the_agent_cheap():
    data = rows("a", [1], cost_usd=4.0, turns=8) + rows("a", [None], cost_usd=0.1, turns=1, error="simulator_error: x")
    assert leaderboard(data).table[["cost_usd", "turns", "unjudged"]].values.tolist() == [[4, 8, 1]]


@pytest.mark.parametrize(
    "rest",
    [
        rows("b", [1, 0], "y"),
        rows("b", [1], "y") + rows("b", [0], "y", cost_usd=0.02),
        [],
    ],
)
def test_a_cost_that_is_partly_unknown_is_not_a_low_one(rest):
    known = rows("a", [1, 0], "x", cost_usd=1) + rows("a", [1, 0], "y", cost_usd=3, seconds=1)
    known += rows("a", [None], "y", error="task_error: before any call")
    board = leaderboard(known + rows("b", [1, 0], "x", cost_usd=0.02) + rest)
    table = board.table.set_index("model").sort_index()
    assert table[["cost_usd", "seconds", "pareto"]].fillna(-1).values.tolist() == [[2, -1, True], [-1, -1, False]]
    assert board.filter(datasets="x").table.query("pareto")["model"].tolist() == ["b"]


def test_a_list_of_frames_is_read_as_one():
    frames = [pd.DataFrame(rows("a", [1, 1], "x")), pd.DataFrame(rows("a", [0], "y"))]
    assert leaderboard(frames).scores == {"a": 0.5}
    assert leaderboard({"b": frames}).scores == {"b": 0.5}
    with pytest.raises(ek.InputError, match="or a dict such as"):
        leaderboard([frame.drop(columns="model") for frame in frames])


def test_experiments_are_ranked_by_name():
    data, checks = [{"x": x} for x in range(12)], {"right": lambda x, output: output == x}
    good = ek.run_experiment(data, lambda x: x, checks, name="good", progress=False)
    ek.run_experiment(data, lambda x: x // (x % 4 == 0), checks, name="fragile", progress=False)
    table = leaderboard([good, "fragile"]).table
    assert table[["rank", "model", "score", "failed"]].values.tolist() == [[1, "good", 1, 0], [2, "fragile", 0.25, 9]]
    assert leaderboard({"renamed": good}, score="right").models == ["renamed"]


def test_a_replayed_agent_is_neither_free_nor_instant():
    data = rows("priced", [1], cost_usd=0.0, seconds=0.0, cached=True, price_usd=0.2)
    data += rows("unpriced", [0], cost_usd=0.0, seconds=0.0, cached=True)
    table = leaderboard(data).table
    assert table["cost_usd"].fillna(-1).tolist() == [0.2, -1]
    assert table["seconds"].isna().all()


def test_the_pareto_front_and_a_page_in_which_names_stay_text(tmp_path):
    name = "<script>alert(1)</script> Łódź $x$"
    data = rows(name, [1, 1], cost_usd=2) + rows("cheap", [1, 0], cost_usd=1) + rows("poor", [0, 0], cost_usd=3)
    board = leaderboard(data)
    assert board.table["pareto"].tolist() == [True, True, False]
    board.to_html(tmp_path / "board.html", title="</title><script>")
    page = (tmp_path / "board.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "Łódź" in page
    assert "data:image/png" in page
    assert leaderboard(rows("a", [1, 0])).plot().axes[0].get_yticklabels()[0].get_text() == "a"


@pytest.mark.data
def test_bfcls_leaderboard_rows(data_dir):
    board = leaderboard(ek.load_benchmark("bfcl"), score="success", dataset="category")
    cells = board.by_dataset.query("model == 'gpt-4o-2024-08-06-FC'")["score"]
    assert (100 * cells).round(2).tolist() == [91.5, 90.5, 93.0, 84.5, 87.92]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([], {}, "no rows"),
        ([{"model": "a", "x_score": 1, "y_score": 0}], {}, "'x_score', 'y_score'"),
        (rows("a", [1]), {"score": "scor"}, "Did you mean 'score'"),
        (rows(None, [1]), {}, "'model' is null"),
        (rows("a", ["pass"]), {}, "must hold numbers"),
    ],
)
def test_bad_input_is_refused(data, options, message):
    with pytest.raises(ek.InputError, match=message):
        leaderboard(data, **options)


def test_an_error_in_ones_own_words_is_the_agents_failure(make_frame):
    errors = [None, "Timeout after 60s", "KeyError: 'id'", " ", "provider_error: down", "verifier_error: no reward"]
    frame = make_frame({"model": ["a"] * 6, "score": [1.0, *[None] * 5], "error": errors})
    (best,) = leaderboard(frame).table.to_dict("records")
    assert (best["score"], best["failed"], best["unjudged"]) == (pytest.approx(1 / 3), 2, 3)


def test_an_error_may_be_an_object_or_a_list():
    errors = [[], {"type": "timeout"}, ["KeyError"], None]
    rows = [{"model": "a", "score": None if at else 1.0, "error": error} for at, error in enumerate(errors)]
    (best,) = leaderboard(rows).table.to_dict("records")
    assert (best["score"], best["failed"], best["unjudged"]) == (pytest.approx(1 / 3), 2, 1)


def test_true_and_false_may_be_a_spreadsheets_text(make_frame):
    frame = make_frame({"model": ["a"] * 5, "task": [1, 1, 2, 2, 2], "ok": ["TRUE", "true", "FALSE", "True", ""]})
    assert leaderboard(frame, score="ok").table[["score", "unjudged"]].values.tolist() == [[0.75, 1]]
    assert ek.agents.pass_hat_k(frame, task="task", success="ok", k=2) == 0.5


def test_two_agents_trials_of_a_task_are_not_pooled():
    trials = [{"Agent": name, "task": task, "ok": name == "a"} for name in "ab" for task in (1, 2)]
    with pytest.raises(ek.InputError, match="several agents for one task"):
        ek.agents.pass_hat_k(trials, task="task", success="ok", k=2)
    assert ek.agents.pass_hat_k([trials[0], trials[3]], task="task", success="ok", k=1) == 0.5


def test_an_app_cannot_rise_by_hedging_or_by_giving_nothing():
    data = [{"number": number, "reference": number} for number in range(8)]
    apps = {"hedges": "998 or 999", "silent": None, "wrong": "999"}
    experiments = [
        ek.run_experiment(
            data, lambda number, odd=odd: odd if number % 2 else number, ek.checks.numeric_match(), name=name
        )
        for name, odd in apps.items()
    ]
    assert leaderboard(experiments).table["score"].tolist() == [0.5] * 3
    assert leaderboard({one.name: one.results for one in experiments}).table["score"].tolist() == [0.5] * 3


@pytest.mark.parametrize("rest", [[], [{"score": None, "error": "not_run: the run stopped"}] * 150])
def test_a_model_gains_nothing_by_running_only_the_easy_tasks(rest):
    partial = rows("b", [1] * 45 + [0] * 5) + [
        {"model": "b", "dataset": "d", "task_id": 50 + at} | row for at, row in enumerate(rest)
    ]
    board = leaderboard(rows("a", [1] * 50 + [0] * 150) + partial)
    assert board.table[["model", "score", "n"]].values.tolist() == [["a", 1, 50], ["b", 0.9, 50]]
    assert "leaves out 150 of 200" in repr(board)
    assert board.filter(models="a").scores == {"a": 0.25}


def test_nor_by_a_judges_failures_on_the_hard_ones():
    board = leaderboard(rows("a", [1] * 50 + [0] * 150) + rows("b", [1] * 45 + [0] * 5 + [None] * 150))
    assert board.table["rank"].tolist() == [1, 1]


def test_models_that_share_no_task_are_ranked_with_a_caution():
    data = pd.DataFrame(rows("a", [1] * 30) + rows("b", [0] * 30)).assign(task_id=range(60))
    named, unnamed = leaderboard(data), leaderboard(data.drop(columns="task_id"))
    assert named.table["rank"].tolist() == unnamed.table["rank"].tolist() == [1, 2]
    assert ["No task was run by every model" in repr(board) for board in (named, unnamed)] == [True, False]


def experiment(name, data, task):
    return ek.run_experiment(data, task, {"ok": lambda output: output}, name=name, progress=False)


def test_splits_of_a_dataset_are_not_ranked_against_each_other():
    ek.datasets.save_dataset([{"n": n, "split": "easy" if n < 20 else "hard"} for n in range(40)], "sums")
    easy, hard, whole = (
        experiment(split or "whole", ek.datasets.load_dataset("sums", split=split), lambda n: n < 20)
        for split in ("easy", "hard", None)
    )
    board = leaderboard([easy, hard])
    assert (board.datasets, board.table["rank"].isna().all()) == (["sums/easy", "sums/hard"], True)
    assert leaderboard([easy, whole]).scores == {"easy": 1, "whole": 1}


def test_a_column_names_the_models_of_one_experiment_and_its_tasks_pair():
    data = [{"llm": name, "n": n} for name in ("big", "small") for n in range(100)]
    sweep = experiment("sweep", data, lambda llm, n: n < (58 if llm == "big" else 50))
    assert leaderboard(sweep, model="llm").table[["rank", "model"]].values.tolist() == [[1, "big"], [2, "small"]]
    assert leaderboard(sweep).models == ["sweep"]


def test_recorded_outputs_are_not_ranked_only_where_they_agree():
    recorded = [
        experiment(name, [{"n": n, "output": n < right} for n in range(20)], lambda output: output)
        for name, right in (("new", 15), ("old", 5))
    ]
    assert leaderboard(recorded).scores == {"new": 0.75, "old": 0.25}


@pytest.mark.parametrize("index", [["example_id"], ["model", "dataset", "example_id"]])
def test_keys_may_be_in_the_index(index):
    data = pd.DataFrame(rows("a", [1, 0] * 5) * 10).rename(columns={"task_id": "example_id"})
    pd.testing.assert_frame_equal(leaderboard(data.set_index(index)).by_dataset, leaderboard(data).by_dataset)


def test_a_judges_cost_and_time_are_not_the_agents(sim, make_frame):
    template, judge = ek.Template("Fine? {output}", ["yes", "no"]), sim.model(price=(1, 2))
    judged = ek.llm_classify(make_frame({"output": ["Hi"]}), template, model=judge, progress=False)
    (best,) = leaderboard({"a": judged}).table.to_dict("records")
    assert np.isnan([best["cost_usd"], best["seconds"]]).all()
    assert best["judge_cost_usd"] == column(judged, "cost_usd")[0] > 0


def test_a_score_for_which_lower_is_better_is_not_ranked_upside_down():
    checks = [
        ek.evaluator(lambda n: n, name="toxic", higher_is_better=False),
        ek.evaluator(lambda n: n, name="toxic_free"),
    ]
    data = pd.DataFrame({"n": [1]})
    made = ek.run_experiment(data, lambda n: n, checks, name="app", progress=False)
    for results in (made, made.results.head(1), ek.evaluate(data, checks, progress=False)):
        assert leaderboard({"a": results}, score="toxic_free").scores == {"a": 1}
        with pytest.raises(ek.InputError, match="lower is better"):
            leaderboard({"a": results}, score="toxic")
    for name in ("score", "toxic_turned"):
        results[name] = 1 - results["toxic_score"]
        assert leaderboard({"a": results}, score=name).scores == {"a": 0}
