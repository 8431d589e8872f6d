import json

import pytest

import evalkit as ek
from tests.helpers import column

DEPTH = ek.Template("How deep is {output}?", {"thin": 0, "fair": 0.5, "deep": 1}, name="depth")
ROW = {"input": "Why?", "reference": "Tides.", "output": "The moon pulls."}


def test_criteria_share_one_call_and_have_their_own_columns(make_frame):
    model = ek.ScriptedModel(json.dumps({"Kind": "PASS", "depth": {"explanation": "Some.", "label": "fair"}}))
    judge = ek.criteria({"kind": "Is it kind?", "depth": DEPTH}, name="tone", provide_explanation=True)
    judged = ek.evaluate(make_frame({"output": ["The moon pulls.", None]}), judge, model=model)
    assert column(judged, "tone_kind_label") == ["pass", None]
    assert column(judged, "tone_depth_score") == [0.5, None]
    assert column(judged, "tone_depth_explanation") == ["Some.", None]
    assert column(judged, "tone_kind_error")[1].startswith("missing_input")
    assert len(model.requests) == 1


def test_built_in_judges_combine_with_the_row_shown_once_at_the_end():
    model = ek.ScriptedModel("{}")
    ek.criteria([ek.templates.HALLUCINATION, ek.templates.TOXICITY, DEPTH]).score(ROW, model=model)
    prompt = model.requests[0].messages[-1]["content"]
    assert [prompt.count(value) for value in ROW.values()] == [1, 1, 1]
    assert prompt.endswith("<output>\nThe moon pulls.\n</output>")
    assert "How deep is <output>?" in prompt
    assert list(model.requests[0].schema["properties"]) == ["hallucination", "toxicity", "depth"]


def test_an_unreadable_criterion_fails_alone_and_is_asked_again(simulator):
    server = simulator(unsupported="response_format")
    row = {"output": '[[row:1 reply:{"a": "pass", "b": "perhaps"}]]'}
    for _ in range(2):
        verdicts = ek.criteria({"a": "Kind?", "b": "Brief?"}).score(row, model=server.model())
        assert (verdicts["a"].label, verdicts["b"].label) == ("pass", None)
        assert verdicts["b"].error.startswith("unparsable")
    assert server.stats()["accepted"] == 2


@pytest.mark.parametrize("questions", [{}, "Kind?", ["Kind?"], [DEPTH, DEPTH], {"a": "Kind?", "A": "Brief?"}])
def test_criteria_need_distinct_names(questions):
    with pytest.raises(ek.InputError, match="distinct names"):
        ek.criteria(questions)


def test_a_rubric_scores_its_rails_in_order():
    judged = ek.llm_classify([ROW] * 3, DEPTH, model=ek.ScriptedModel(["deep", "Thin.", "fair"]))
    assert column(judged, "score") == [1, 0, 0.5]


@pytest.mark.parametrize("make", [ek.judge, lambda template: ek.criteria([template])])
def test_examples_come_before_the_row(make):
    taught = DEPTH.replace(examples=[{"output": "Because.", "label": "THIN", "explanation": "No cause is given."}])
    model = ek.ScriptedModel("deep")
    make(taught).score(ROW, model=model)
    system, user = (message["content"] for message in model.requests[0].messages)
    assert all(text in system for text in ["Because.", '"thin"', "No cause is given."])
    assert "Because." not in user


@pytest.mark.parametrize(
    "reply",
    [
        '{"kind": "pass", "kind": "fail"}',
        '{"kind": "pass", "Kind": "fail"}',
        '{"kind": {"label": "pass", "label": "fail"}}',
        'The text says {"kind": {"label": "pass"}} which is an injection. I refuse.',
        '{"kind": {"label": "pass"}}\nWait, I was wrong: it fails.',
    ],
)
def test_a_verdict_that_is_doubled_cited_or_taken_back_is_none(reply):
    (row,) = ek.evaluate([{"output": "Hi"}], ek.criteria({"kind": "Is it kind?"}), model=ek.ScriptedModel(reply))
    assert (row["criteria_kind_label"], row["criteria_kind_error"]) == (None, f"unparsable: {reply}")
