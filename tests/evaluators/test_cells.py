"""What reaches an evaluator from the user's frame."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import evalkit as ek
from evalkit.datasets import example_ids
from tests.helpers import column

PRICES = np.float32([19.99, 0.1])


def seen(data, **options):
    return column(ek.evaluate(data, {"seen": lambda x: repr(x)}, **options), "seen_label")


@pytest.mark.parametrize(
    "data",
    [
        *(pd.DataFrame({"x": [*PRICES, None]}).astype(kind) for kind in ["float32", "Float32", "float32[pyarrow]"]),
        pd.DataFrame({"x": pd.Series([*PRICES, None], dtype="float32").astype("category")}),
        pl.DataFrame({"x": pl.Series([19.99, 0.1, None], dtype=pl.Float32)}),
        [{"x": price} for price in [*PRICES, np.float32("nan")]],
    ],
)
def test_a_float32_is_the_decimal_that_it_stands_for(data):
    assert seen(data) == ["19.99", "0.1", None]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (pd.DataFrame({"x": [PRICES]}), [19.99, 0.1]),
        ([{"x": list(PRICES)}], [19.99, 0.1]),
        (pl.DataFrame({"x": [[19.99, None]]}, schema={"x": pl.List(pl.Float32)}), [19.99, None]),
        (pd.DataFrame({"x": pd.Series([[19.99]], dtype=pd.ArrowDtype(pa.list_(pa.float32())))}), [19.99]),
        (
            pl.DataFrame({"x": [{"a": 0.1, "b": 1 / 3}]}, schema={"x": pl.Struct({"a": pl.Float32, "b": pl.Float64})}),
            {"a": 0.1, "b": 1 / 3},
        ),
        (pd.DataFrame({"x": [float(PRICES[0])]}), 19.989999771118164),
        (pd.DataFrame({"x": np.float32([np.inf])}), np.inf),
    ],
)
def test_a_float32_is_found_in_any_cell_and_a_double_is_left_alone(data, expected):
    assert seen(data) == [repr(expected)]


def test_a_float32_reaches_a_prompt_as_written_and_an_id_as_stored():
    model = ek.ScriptedModel("Cheap.")
    ek.llm_generate([{"x": {"price": PRICES[0]}}], "{x}", model=model)
    assert '"price": 19.99\n' in model.requests[0].messages[-1]["content"]
    assert example_ids(pd.DataFrame({"x": PRICES})) == example_ids(pd.DataFrame({"x": PRICES.astype(float)}))


@pytest.mark.parametrize("kind", [list, pd.DataFrame])
def test_a_function_that_changes_a_cell_changes_only_its_own_copy(kind):
    data = kind([{"x": [{"tags": {"a"}}]}])
    evaluators = {
        "outer": lambda x: len(x.pop()),
        "inner": ek.vote(lambda row: row["x"][0]["tags"].pop(), 3),
        "mapped": lambda y: len(y),
    }
    judged = ek.evaluate(data, evaluators, columns={"y": lambda row: row["x"].pop()})
    assert [column(judged, name) for name in ("outer_score", "inner_confidence", "mapped_score")] == [[1]] * 3
    assert column(data, "x") == [[{"tags": {"a"}}]]


@pytest.mark.parametrize("key", ["ouput", "Output", "outputs", "outptu"])
def test_a_misspelt_variable_is_refused(key):
    with pytest.raises(ek.InputError, match=f"{key!r}.*Did you mean 'output'"):
        ek.evaluate([{"output": "old", "new": "x", "reference": "x"}], ek.checks.exact_match(), columns={key: "new"})


def test_one_mapping_may_serve_other_calls_too():
    columns = dict.fromkeys(["input", "output_a", "context"], "new")
    (row,) = ek.evaluate([{"output": "old", "new": "x"}], {"seen": lambda output: output}, columns=columns)
    assert row["seen_label"] == "old"


class Document:
    pass


def sent(cell):
    return ek.Template("{x}").render({"x": cell})


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_a_frame_in_a_cell_is_sent_whole(kind):
    rows = [{"n": number, "note": "a long remark " * 9 if number else None} for number in range(100)]
    assert json.loads(sent(kind(rows))) == rows
    assert json.loads(sent({"results": [kind(rows)]})) == {"results": [rows]}


@pytest.mark.parametrize(
    ("frame", "row"),
    [
        (pd.DataFrame([[1, 2]], columns=["id", "id"], index=[7]), {"id": 1, "id_": 2}),
        (pd.DataFrame({"year": [1998], "n": PRICES[:1]}).set_index("year"), {"year": 1998, "n": 19.99}),
        (pd.DataFrame({"n": [2]}, index=["mean"]), {"index": "mean", "n": 2}),
    ],
)
def test_a_frame_in_a_cell_keeps_its_index_and_repeated_columns(frame, row):
    assert json.loads(sent(frame)) == [row]


def test_a_set_is_sent_sorted():
    assert sent(set("fedcba")) == sent(list("abcdef"))
    assert sent({"ids": [frozenset({100, 9, 8, 1})]}) == sent({"ids": [[1, 8, 9, 100]]})
    assert example_ids([{"example_id": {8, 1}}]) == ["{8, 1}"]


@pytest.mark.parametrize(
    "cell", [Document(), [Document()], {"found": np.array([Document()])}, pd.DataFrame({"a": [Document()]}), iter("a")]
)
@pytest.mark.parametrize(
    ("judge", "variable"), [(ek.templates.HALLUCINATION, "reference"), (ek.faithfulness(), "output")]
)
def test_an_object_that_prints_as_its_address_is_not_judged(cell, judge, variable):
    model, row = ek.ScriptedModel("factual"), {"input": "Why?", "reference": "So.", "output": "So.", "mine": cell}
    (judged,) = ek.evaluate([row], {"it": judge}, model=model, columns={variable: "mine"})
    assert judged["it_error"].startswith(f"missing_input: {variable!r} (the column 'mine') holds a ")
    assert (judged["it_label"], model.requests) == (None, [])


def test_an_object_with_a_text_of_its_own_is_sent_as_that():
    quoting = "<Document object at 0x7f3a>"
    assert (sent(quoting), sent(ValueError(f"got {quoting}"))) == (quoting, f"got {quoting}")


def test_a_widget_shows_a_cell_that_no_judge_can_read():
    rows = [{"output": Document()}, {"output": pd.DataFrame({"city": ["Lisbon"]})}]
    judged = ek.llm_classify(rows, ek.templates.TOXICITY, model=ek.ScriptedModel("toxic"))
    html = ek.widgets.browser(rows, judged).to_html()
    assert "Document object at" in html
    assert "Lisbon" in html
