import re
import sqlite3
import warnings
from contextlib import closing
from pathlib import Path

import ipywidgets as w
import numpy as np
import pandas as pd
import polars as pl
import pytest

import evalkit as ek
from tests.helpers import column
from tests.widgets.parts import click, find, text

RAILS = ["good", "bad"]


def rows(count):
    return pd.DataFrame({"output": [f"answer number {n}." for n in range(count)]})


def shown(queue):
    """The number of the row on screen."""
    return int(re.search(r"answer number (\d+)", text(queue))[1])


def label(queue, count, truth=lambda n: RAILS[n % 2]):
    seen = []
    for _ in range(count):
        seen.append(shown(queue))
        click(queue, truth(seen[-1]))
    return seen


def press(queue, keys):
    find(queue, w.Text)[-1].value += keys


def labelled(frame):
    return [n for n, value in enumerate(column(frame, "label")) if value is not None]


def test_labels_are_saved_at_once_and_a_new_queue_resumes(make_frame):
    data = make_frame(rows(20).to_dict("list"))
    queue = ek.widgets.labelling_queue(data, "quality", RAILS)
    find(queue, w.Text)[0].value = "Łódź 東京"
    seen = label(queue, 5)
    assert seen != sorted(seen)

    labels = ek.load_labels("quality", data)
    assert type(labels) is type(data)
    assert column(labels, "label") == [RAILS[n % 2] if n in seen else None for n in range(20)]
    assert column(labels, "note") == ["Łódź 東京" if n == seen[0] else None for n in range(20)]
    again = ek.widgets.labelling_queue(data, "quality")
    assert shown(again) == shown(queue)
    assert "5 of 20 rows" in text(again)
    click(again, "Undo")
    assert shown(again) == seen[-1]
    assert labelled(again.labels()) == sorted(seen[:-1])


def test_labels_follow_content_through_order_library_and_new_columns():
    data = rows(12).assign(example_id=range(12), chunks=[["a", "b"]] * 12, meta=[{"k": 1}] * 12, n=[1.0] * 11 + [None])
    seen = label(ek.widgets.labelling_queue(data, "quality", RAILS, show=["output", "chunks", "meta", "n"]), 4)
    other = pl.from_pandas(data.assign(extra="new")).with_columns(pl.col("n").cast(pl.Int64)).reverse()
    assert labelled(ek.load_labels("quality", other)) == sorted(11 - n for n in seen)
    assert labelled(ek.load_labels("quality", other.to_pandas())) == sorted(11 - n for n in seen)
    with pytest.warns(ek.EvalkitWarning, match="no row of the 4 labelled"):
        assert not labelled(ek.load_labels("quality", data.assign(output=data["output"] + " Reworded.")))


def test_the_verdict_is_hidden_until_the_choice_is_made():
    data = rows(3).assign(label="SECRET truth", old_explanation="SECRET reasons of an old judge")
    judged = pd.DataFrame({"label": ["bad"] * 3, "explanation": [f"SECRET about {n}" for n in range(3)]})
    queue = ek.widgets.labelling_queue(data, "quality", RAILS, judged=judged)
    assert "SECRET" not in text(queue) + queue.to_html()
    (first,) = label(queue, 1)
    assert re.findall("SECRET.{8}", text(queue)) == [f"SECRET about {first}"]
    click(queue, "Skip")
    assert "SECRET" not in text(queue)


def test_short_answers_are_shown_and_a_column_of_verdicts_is_not():
    data = [{"question": "Which city is the capital of Portugal?", "answer": "Porto", "guess": "SECRET"}]
    queue = ek.widgets.labelling_queue(data, "quality", RAILS, judged="guess")
    assert "Porto" in text(queue)
    assert "SECRET" not in text(queue)


def test_keys_label_skip_and_undo_once_each_even_when_they_arrive_together():
    queue = ek.widgets.labelling_queue(rows(9), "quality", RAILS)
    for keys in ("1", "22", "S", "1z", "a pasted sentence with 1 in it", "x"):
        press(queue, keys)
    box = find(queue, w.Text)[-1]
    box.value = box.value[:-1]
    box.value = "1" + box.value  # the caret was at the start
    log = ek.labels.read_log("quality")
    assert column(log, "label") == ["good", "bad", "bad", None, "good"]
    assert log["output"].str.startswith("answer number").all()


def test_a_grade_is_its_own_key():
    press(ek.widgets.labelling_queue(rows(3), "grade", [0, 1, 2, 3]), "013")
    assert column(ek.labels.read_log("grade"), "label") == ["0", "1", "3"]


def test_skipped_rows_come_round_again_and_the_queue_ends():
    queue = ek.widgets.labelling_queue(rows(2), "quality", RAILS)
    skipped = shown(queue)
    press(queue, "s11")
    assert "No row is left" in text(queue)
    assert labelled(queue.labels()) == [1 - skipped]
    assert label(ek.widgets.labelling_queue(rows(2), "quality"), 1) == [skipped]
    assert labelled(queue.labels()) == [0, 1]


def test_pairs_change_sides_and_are_stored_by_column():
    data = pd.DataFrame({"input": [f"answer number {n}" for n in range(12)], "old": "OLD", "new": "NEW"})
    queue = ek.widgets.labelling_queue(data, "which", pair=("old", "new"))
    sides = []
    for _ in range(12):
        sides.append("Left" if text(queue).index("NEW") < text(queue).index("OLD") else "Right")
        click(queue, sides[-1])
    assert set(sides) == {"Left", "Right"}
    assert set(queue.labels()["label"]) == {"B"}
    again = ek.widgets.labelling_queue(data, "which", labeller="second")
    assert find(again, w.Button, "Left is better")


def test_doubtful_labels_cannot_bias_a_rate():
    data = rows(200)
    bad = np.arange(200) < 40
    judged = pd.DataFrame({"label": "good", "confidence": np.where(bad, 0.55, 0.99)})
    truth = lambda n: RAILS[int(bad[n])]  # noqa: E731
    doubtful = ek.widgets.labelling_queue(data, "mixed", RAILS, judged=judged, order="doubtful")
    assert max(label(doubtful, 40, truth)) < 40
    with pytest.warns(ek.EvalkitWarning, match="40 labelled rows are left out"):
        assert not labelled(ek.load_labels("mixed", data))
    assert len(labelled(ek.load_labels("mixed", data, random_only=False))) == 40

    label(ek.widgets.labelling_queue(data, "mixed"), 40, truth)
    with pytest.warns(ek.EvalkitWarning, match="left out"):
        mixed = ek.load_labels("mixed", data)

    # The very sample that random labelling alone gives: the doubtful rows are neither too many nor too few.
    label(ek.widgets.labelling_queue(data, "pure", RAILS), len(labelled(mixed)), truth)
    assert mixed["label"].equals(ek.load_labels("pure", data)["label"])
    rate = ek.estimate_rate(judged["label"], mixed["label"], positive="bad")
    assert 0 < rate.low < 0.2 < rate.high < 0.5


def test_random_labels_within_a_picked_part_are_no_sample_of_the_whole():
    data = rows(300)
    label(ek.widgets.labelling_queue(data.iloc[:20], "quality", RAILS), 20)
    assert len(labelled(ek.load_labels("quality", data.iloc[:10]))) == 10
    with pytest.warns(ek.EvalkitWarning, match="not a random sample"):
        assert len(labelled(ek.load_labels("quality", data))) <= 1


def test_one_label_counts_for_one_of_many_identical_rows():
    data = pd.concat([rows(1)] * 50)
    label(ek.widgets.labelling_queue(data, "quality", RAILS), 3)
    assert len(labelled(ek.load_labels("quality", data))) == 3


def test_rows_where_judges_differ_are_the_most_doubtful():
    judged = {"one": ["good", "good", "bad", None], "other": ["good", "bad", "bad", "good"]}
    assert shown(ek.widgets.labelling_queue(rows(4), "quality", RAILS, judged=judged, order="doubtful")) == 1


def test_labellers_get_the_same_rows_and_their_agreement_is_measured():
    data = rows(30)
    seen = label(ek.widgets.labelling_queue(data, "quality", RAILS, labeller="first"), 10)
    second = ek.widgets.labelling_queue(data, "quality", labeller="second")
    assert label(second, 8, lambda n: RAILS[(n + (n in seen[:2])) % 2]) == seen[:8]

    pair = ek.labels.labeller_agreement("quality")["first", "second"]
    assert (pair.n, pair.accuracy) == (8, 0.75)
    assert f"kappa with first {pair.kappa}" in text(ek.widgets.labelling_queue(data, "quality", labeller="second"))
    labels = ek.load_labels("quality", data).iloc[seen]
    assert labels["label"].tolist() == [RAILS[n % 2] for n in seen]
    assert labels["disputed"].tolist() == [True] * 2 + [False] * 8
    assert labels["labellers"].tolist() == [2] * 8 + [1] * 2
    assert len(labelled(ek.load_labels("quality", data, labeller="second"))) == 8
    with pytest.raises(ek.InputError, match="Did you mean 'second'"):
        ek.load_labels("quality", data, labeller="secnd")


def test_a_label_that_cannot_be_saved_says_so_and_the_row_stays(home):
    queue = ek.widgets.labelling_queue(rows(3), "quality", RAILS)
    before = shown(queue)
    (home / "labels.sqlite").write_bytes(b"not a database" * 100)
    click(queue, "good")
    assert "Cannot use" in text(queue)
    assert shown(queue) == before


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("quality", {"rails": ["yes", "no"]}, "another name"),
        ("quality", {"show": ["n"]}, "another name"),
        ("quality", {"pair": ["output", "n"]}, "another name"),
        ("new", {}, "which labels"),
        ("", {"rails": RAILS}, "name must be"),
        ("quality", {"order": "doubtful"}, "needs judged="),
        ("quality", {"order": "worst"}, "order must be"),
        ("new", {"pair": ["output"]}, "two columns"),
    ],
)
def test_bad_input_is_named(name, options, message):
    data = rows(3).assign(n=1)
    label(ek.widgets.labelling_queue(data, "quality", RAILS), 1)
    with pytest.raises(ek.InputError, match=message):
        ek.widgets.labelling_queue(data, name, **options)
    with pytest.raises(ek.InputError, match="Did you mean 'quality'"):
        ek.load_labels("qualty", data)


def test_the_first_stored_format_still_opens(home):
    home.mkdir()
    with closing(sqlite3.connect(home / "labels.sqlite")) as connection:
        connection.executescript((Path(__file__).parents[1] / "formats" / "labels.v1.sql").read_text(encoding="utf-8"))
    data = [{"output": f"Łódź {n}", "chunks": ["a", "b"], "stars": n} for n in (0, 1, 1, 2)]
    with warnings.catch_warnings(action="error"):
        labels = ek.load_labels("sample", data)
    assert [(row["label"], row["note"]) for row in labels] == [
        (None, None),
        ("good", "A note."),
        ("good", None),
        ("bad", None),
    ]
    assert ek.labels.read_log("sample")["chunks"][0] == ["a", "b"]


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_changing_the_data_under_an_open_queue_moves_no_label(as_list):
    data = rows(10).to_dict("records") if as_list else rows(10)
    queue = ek.widgets.labelling_queue(data, "quality", RAILS)
    data.reverse() if as_list else data.sort_index(ascending=False, inplace=True)
    seen = label(queue, 4)
    assert column(queue.labels(), "label") == [RAILS[n % 2] if n in seen else None for n in range(9, -1, -1)]


def test_a_verdict_copied_into_the_data_stays_hidden(make_frame):
    judged = make_frame({"label": ["SECRET"] * 3, "explanation": ["SECRET reason"] * 3})
    copies = {"guess": ["SECRET"] * 3, "why": ["SECRET reason"] * 3, "Human Label": ["SECRET truth"] * 3}
    queue = ek.widgets.labelling_queue(make_frame(rows(3).to_dict("list") | copies), "quality", RAILS, judged=judged)
    assert "answer number" in text(queue)
    assert "SECRET" not in text(queue)


def test_labels_on_every_row_serve_a_rate_in_whatever_order_they_came():
    judged = pd.DataFrame({"label": "good", "confidence": np.linspace(0.5, 1, 6)})
    queue = ek.widgets.labelling_queue(rows(6), "quality", RAILS, judged=judged, order="doubtful")
    label(queue, 6)
    assert labelled(queue.labels()) == list(range(6))


def test_a_recorded_grade_agrees_with_the_same_grade():
    queue = ek.widgets.labelling_queue(rows(2), "grade", [0, 1, 2], judged=[2.0, 2.0])
    press(queue, "2")
    assert "✓" in text(queue)


def test_an_unexpected_error_is_shown_too(monkeypatch):
    queue = ek.widgets.labelling_queue(rows(2), "quality", RAILS)
    monkeypatch.setattr("evalkit.store.labels.encode", lambda _: 1 / 0)
    click(queue, "good")
    assert "ZeroDivisionError" in text(queue)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, ["SECRET"] * 3) for name in ("verdict", "HumanRating", "label_2", "output_score", "model_a")),
        *((name, ["good", "bad", "bad"]) for name in ("gold", "prediction", "GroundTruth", "y_pred")),
        ("judge_output", [f"SECRET: a long account of what is wrong with row {n}" for n in range(3)]),
        ("gpt4", ["Good.", "BAD", "unparsable"]),
        ("eval_output", ["good", "bad", "good"]),
        ("is_correct", [True, None, False]),
        ("hallucination", [1.0, 0.0, None]),
    ],
)
def test_nobody_elses_verdict_is_shown(make_frame, name, cells):
    queue = ek.widgets.labelling_queue(make_frame(rows(3).to_dict("list") | {name: cells}), "quality", RAILS)
    assert f"not shown: {name}" in repr(queue)
    assert text(queue).count(name) == 1


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("prediction", ["The capital of Portugal is the city of Lisbon.", "It is Porto."]),
        ("prediction", [f"City {n}" for n in range(12)]),
        ("gold_answer", ["Lisbon", "Lisbon"]),
        ("answer", ["bad", "good"]),
        ("model_answer", ["Yes", "No"]),
        ("topic", ["travel", "travel"]),
    ],
)
def test_what_is_to_be_labelled_is_shown_whatever_its_name(name, cells):
    queue = ek.widgets.labelling_queue(rows(len(cells)).assign(**{name: cells}), "quality", RAILS)
    assert cells[shown(queue)] in text(queue)


def columns_shown(data, rails=RAILS, **options):
    """The columns that a label is stored with."""
    press(ek.widgets.labelling_queue(data, "columns", rails, **options), "1")
    return list(ek.labels.read_log("columns").columns[:-6])


@pytest.mark.parametrize("name", ["prediction", "predicted_intent", "predicted_label", "expected", "gpt4", "class"])
@pytest.mark.parametrize("cells", [[7, 14], [0.5, 0.25], [0, 1], [True, False], ["Yes", "No"], ["billing", "refund"]])
def test_a_short_answer_is_shown_and_its_label_goes_with_it(name, cells):
    data = pd.DataFrame({"question": ["First?", "Second?"], "label": RAILS, name: cells})
    assert columns_shown(data) == ["question", name]
    with pytest.warns(ek.EvalkitWarning, match="no row of"):
        assert not labelled(ek.load_labels("columns", data.assign(**{name: "changed"})))


def test_a_flag_named_after_a_rail_is_hidden_beside_answers_that_are_flags():
    data = [{"question": "Is 7 prime?", "answer": "Yes", "is_correct": 1}]
    assert columns_shown(data, ["correct", "incorrect"]) == ["question", "answer"]


def test_what_follows_a_verdict_on_the_output_is_hidden_unless_it_may_be_needed(make_frame):
    names = [
        "label",
        "q",
        "output",
        "model",
        "topic",
        "old_label",
        "old_reference_reply",
        "severity",
        "expected",
        "context",
        "passage",
        "output_v2",
    ]
    data = make_frame({name: ["text"] for name in names})
    assert columns_shown(data) == ["q", "output", "topic", "expected", "context", "passage", "output_v2"]


def test_a_pair_is_shown_without_its_authors_or_winner():
    data = [
        {"q": "Hi", "model_a": "big", "model_b": "tiny", "winner": "model_a", "pick": "new", "old": "x", "new": "y"}
    ]
    assert columns_shown(data, None, pair=("old", "new")) == ["q", "old", "new"]


@pytest.mark.data
@pytest.mark.parametrize(
    ("name", "about"),
    [("nq301", ["query_id"]), ("ragtruth", ["task", "source_id", "system"]), ("faithbench", ["source_id", "system"])],
)
def test_a_benchmark_is_shown_without_its_annotations(data_dir, name, about):
    assert columns_shown(ek.load_benchmark(name).head(200)) == [*about, "input", "reference", "output"]


def test_labels_on_an_experiment_are_found_in_an_identical_rerun():
    def results():
        data, checks = [{"q": "one"}, {"q": "two"}], {"ok": lambda output: True}
        return ek.run_experiment(data, lambda q: q.upper(), checks, name="same", progress=False).results

    assert columns_shown(results()) == ["q", "output"]
    assert len(labelled(ek.load_labels("columns", results()))) == 1


@pytest.mark.parametrize(
    ("check", "read"),
    [
        (lambda expected, output=None, messages=None: True, ["expected", "output"]),
        (lambda expected, **row: True, ["topic", "output", "expected"]),
        (lambda expected, output=None: {"one": True, "other": False}, ["expected", "output"]),
    ],
)
def test_all_that_a_check_read_is_shown(check, read):
    data = pd.DataFrame({"topic": ["fares"], "output": ["It is 5."], "expected": ["5"]})
    assert columns_shown(data, judged=ek.evaluate(data, {"check": check}, progress=False)) == read


def test_a_verdict_is_shown_if_it_is_asked_for():
    data = rows(2).assign(verdict="SECRET")
    assert "SECRET" in text(ek.widgets.labelling_queue(data, "quality", RAILS, show=["output", "verdict"]))
