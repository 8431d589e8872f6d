"""What reaches an evaluator from the user's frame."""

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
