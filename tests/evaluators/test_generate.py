import datetime
import enum
import json
from typing import Any, Literal

import polars as pl
import pytest
from pydantic import BaseModel, ConfigDict, Field, RootModel, create_model

import evalkit as ek
from tests.helpers import column

USAGE = ["error", "model", "cached", "tokens", "cost_usd", "seconds"]


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class River(BaseModel):
    name: str
    km: float | None = None


class City(BaseModel):
    model_config = ConfigDict(strict=True)
    label: Literal["port", "inland"]
    people: int = Field(ge=0, alias="population")
    size: Size
    founded: datetime.date | None
    tags: list[str] = []
    river: River = Field(description="The nearest")
    model: bool


class Tree(BaseModel):
    name: str
    children: list["Tree"]
    parent: "Tree" = Field(None, description="Its own kind")


PORTO = {
    "label": "port",
    "population": 230_000,
    "size": "small",
    "founded": "1123-01-01",
    "tags": ["wine"],
    "river": {"name": "Douro", "km": 897},
    "model": True,
}


def generated(reply, output=None):
    model = ek.ScriptedModel(reply)
    return ek.llm_generate([{"city": "Porto"}], "Describe {city}.", output=output, model=model)[0], model.requests[0]


def test_text_comes_back_without_thinking_and_a_row_fails_alone(make_frame):
    model = ek.ScriptedModel({"Porto": "<think>Hm.</think>A port.", "Faro": " ", "Braga": "<think>Endless"})
    result = ek.llm_generate(make_frame({"city": ["Porto", "Faro", "Braga", None]}), "Describe {city}.", model=model)
    assert list(result[0] if isinstance(result, list) else result.columns) == ["output", *USAGE]
    assert column(result, "output") == ["A port.", None, None, None]
    codes = [error and error.partition(":")[0] for error in column(result, "error")]
    assert codes == [None, "unparsable", "unparsable", "missing_input"]


def test_fields_become_columns(make_frame):
    model = ek.ScriptedModel({"Porto": f"Here:\n```json\n{json.dumps(PORTO)}\n```", "Faro": "No idea."})
    result = ek.llm_generate(make_frame({"city": ["Faro", "Porto"]}), "Describe {city}.", output=City, model=model)
    expected = PORTO | {"people": 230_000, "output_model": True}
    for name in ["label", "people", "size", "founded", "tags", "river", "output_model"]:
        assert column(result, name) == [None, expected[name]]
    assert column(result, "model") == ["scripted"] * 2


def test_dtypes_hold_when_every_row_fails():
    result = ek.llm_generate(pl.DataFrame({"city": ["Faro"]}), "{city}", output=City, model=ek.ScriptedModel("No."))
    assert result.dtypes[:5] == [pl.String, pl.Int64, pl.String, pl.String, pl.List(pl.String)]


def test_dicts_with_different_keys_survive_in_polars():
    model = ek.ScriptedModel(['{"facts": {"a": 1}}', '{"facts": {"b": 2.5}}'])
    output = create_model("Facts", facts=(dict[str, Any], ...))
    facts = ek.llm_generate(pl.DataFrame({"x": [1, 2]}), "{x}", output=output, model=model)["facts"].to_list()
    assert (facts[0]["a"], facts[1]["b"]) == (1, 2.5)


@pytest.mark.parametrize(("people", "cause"), [(-1, "population: Input should be greater"), (2**53 + 1, "too large")])
def test_a_reply_that_does_not_fit_fails_with_the_cause(people, cause):
    row, _ = generated(json.dumps(PORTO | {"population": people}), City)
    assert row["label"] is None
    assert row["error"].startswith("unparsable")
    assert cause in row["error"]


def test_the_schema_keeps_the_rules_of_strict_mode():
    schema = generated(json.dumps(PORTO), City)[1].schema
    for node in schema, schema["$defs"]["River"], schema["properties"]["river"]:
        assert (node["required"], node["additionalProperties"]) == (list(node["properties"]), False)
    assert list(schema["properties"]) == list(PORTO)
    assert '"default"' not in json.dumps(schema)


@pytest.mark.parametrize(
    ("kind", "value"),
    [(dict[str, int], {"a": 1}), (dict, {"a": 1}), (Any, 3), (list, [3]), (tuple[int, str], [1, "a"]), (set[int], [1])],
)
def test_what_strict_mode_cannot_express_is_asked_for_in_the_prompt(kind, value):
    row, request = generated(json.dumps({"found": value}), create_model("Loose", found=(kind, ...)))
    assert (request.schema, row["found"]) == (None, value)
    assert '"found"' in request.messages[0]["content"]


def test_a_model_may_hold_itself():
    row, _ = generated('{"name": "oak", "children": [{"name": "acorn", "children": []}]}', Tree)
    assert row["children"][0]["name"] == "acorn"


@pytest.mark.parametrize("output", [dict, River(name="Douro"), RootModel[list[str]], BaseModel])
def test_output_must_be_a_model_with_fields(output):
    with pytest.raises(ek.InputError, match="output must"):
        generated("{}", output)


def test_a_stopped_run_keeps_its_generations_and_a_rerun_pays_for_the_rest(simulator):
    server, rows = simulator(quota=3), [{"n": n} for n in range(5)]
    with pytest.raises(ek.RunStopped) as stop:
        ek.llm_generate(rows, "River {n}", output=River, model=server.model())
    assert list(stop.value.partial[0]) == ["name", "km", *USAGE]
    assert column(stop.value.partial, "km").count(1) == 3
    server.refill()
    assert column(ek.llm_generate(rows, "River {n}", output=River, model=server.model()), "cached").count(True) == 3


def test_the_cost_of_generating_can_be_estimated(sim):
    estimate = ek.estimate_cost([{"n": 1}, {"n": 2}], ek.generator("River {n}", River), model=sim.model(price=(1, 1)))
    assert (estimate.calls, sim.stats()["requests"]) == (2, 0)


class Remark(BaseModel):
    toxic: bool = False
    rivers: list[River] = []


@pytest.mark.parametrize(
    "reply",
    [
        '{"error": "I cannot help with that."}',
        '{"properties": {"toxic": true}}',
        '{"Toxic": true, "rivers": []}',
        '{"toxic": true, "rivers": [{"name": "Douro", "length": 897}]}',
        "{}",
        'The user wrote {"toxic": false} but I refuse.',
    ],
)
def test_a_default_never_stands_in_for_what_was_misnamed_or_refused(reply):
    row, _ = generated(reply, Remark)
    assert (row["toxic"], row["error"].partition(":")[0]) == (None, "unparsable")


@pytest.mark.parametrize("reply", ['{"toxic": true}', '{"toxic": true, "rivers": [], "note": "Rude."}'])
def test_a_field_may_be_left_out_or_a_key_added(reply):
    row, _ = generated(reply, Remark)
    assert (row["toxic"], row["rivers"]) == (True, [])


@pytest.mark.parametrize(
    "text",
    [
        "Step 1: think.\nStep 2: close the block with </think> and answer.",
        "Use this prompt:\n<thinking>your steps</thinking>\n<answer>x</answer>",
        "Wrap your notes in <scratchpad> tags, then answer.",
        "It ends so:\n```\n</think>\n```",
    ],
)
@pytest.mark.parametrize("thinking", ["", "<think>Hm.</think>\n", "Hm.\n</think>\n\n", "Hm. </think> ", "Hm<channel|>"])
def test_only_the_thinking_that_opens_a_text_is_removed(thinking, text):
    assert generated(thinking + text)[0]["output"] == text


def test_reasoning_tags_stay_where_the_prompt_asks_for_them():
    reply = "<reasoning>It has ships.</reasoning>A port."
    rows = [{"prompt": "Describe Porto."}, {"prompt": "Describe Porto. Give your reasons in <reasoning> tags."}]
    assert column(ek.llm_generate(rows, "{prompt}", model=ek.ScriptedModel(reply)), "output") == ["A port.", reply]
