"""Scripted judges test the procedure. They say nothing of how much a real judge gains."""

import hashlib
import json

import ipywidgets as w
import pandas as pd
import pytest

import evalkit as ek
from tests.helpers import column
from tests.widgets.parts import click, find, pick, text

TEMPLATE = ek.Template("Is the reply polite?\n\n<reply>\n{output}\n</reply>", ["polite", "rude"], name="tone")
RULE = "Sarcasm is rude."


def replies(count):
    kinds = [("kind", "polite"), ("curt", "rude"), ("sarcastic", "rude")]
    return {
        "output": [f"A {kinds[n % 3][0]} reply, #{n}#" for n in range(count)],
        "label": [kinds[n % 3][1] for n in range(count)],
    }


def literal_judge():
    """It misses sarcasm until it is told, and calls everything rude if told to be harsh."""

    def reply(request):
        prompt, output = request.messages[-1]["content"], request.fields["output"]
        rude = "curt" in output or ("sarcastic" in output and RULE in prompt) or "harsh" in prompt
        return json.dumps({"explanation": "By its words.", "label": "rude" if rude else "polite"})

    return ek.ScriptedModel(reply)


def reviser(instructions):
    return ek.ScriptedModel(json.dumps({"diagnosis": "Sarcasm is missed.", "instructions": instructions}))


def align(data, model, writer, **options):
    return ek.align(data, TEMPLATE, truth="label", model=model, reviser=writer, progress=False, **options)


def test_align_finds_the_rule_and_reports_on_rows_that_it_never_saw(make_frame):
    data, judge, writer = make_frame(replies(90)), literal_judge(), reviser(f"Read {{output}} with care. {RULE}")
    result = align(data, judge, writer)

    assert result.improved
    assert result.template.text == f"Read output with care. {RULE}\n\n<reply>\n{{output}}\n</reply>"
    assert (result.template.rails, result.template.name) == (TEMPLATE.rails, "tone")
    assert (result.before.n, result.after.accuracy) == (30, 1)
    assert result.gain == pytest.approx(1 - result.before.balanced_accuracy)
    assert result.history["kept"].tolist() == [True, True, False]
    assert "held-out" in repr(result)
    held_out = [f"#{n}#" for n in result.held_out]
    searching = json.dumps([request.messages for request in [*writer.requests, *judge.requests[:-60]]])
    assert not any(mark in searching for mark in held_out)


@pytest.mark.parametrize("instructions", ["Be harsh.", "Think it over.", ""])
def test_align_returns_the_very_original_when_nothing_is_better(instructions):
    result = align(pd.DataFrame(replies(60)), literal_judge(), reviser(instructions), rounds=1)
    assert result.template is TEMPLATE
    assert (result.improved, result.gain, result.after) == (False, 0, result.before)
    assert "original is kept" in result._repr_html_()


def test_a_revision_that_fails_on_hard_rows_is_no_improvement():
    def reply(request):
        hard = "sarcastic" in request.fields["output"]
        return "Hmm." if hard and RULE in request.messages[-1]["content"] else literal_judge()._script(request)

    assert not align(pd.DataFrame(replies(60)), ek.ScriptedModel(reply), reviser(RULE), rounds=1).improved


def test_luck_on_the_rows_used_for_picking_is_seldom_taken_for_a_gain():
    def noisy(request):
        right = hashlib.sha256(json.dumps(request.messages).encode()).digest()[0] % 4 > 0
        return "polite" if ("kind" in request.fields["output"]) == right else "rude"

    writer = ek.ScriptedModel(
        lambda request: json.dumps({"diagnosis": "", "instructions": f"No. {len(writer.requests)}"})
    )
    results = [align(pd.DataFrame(replies(60)), ek.ScriptedModel(noisy), writer, seed=seed) for seed in range(25)]
    assert sum(result.improved for result in results) <= 2


def test_identical_rows_and_clusters_stay_on_one_side():
    data = pd.concat([pd.DataFrame(replies(90)).assign(topic=[n // 2 for n in range(90)])] * 2, ignore_index=True)
    data.loc[90:, "topic"] += 1000
    result = align(data, literal_judge(), reviser(RULE), clusters="topic", rounds=1)
    inside = data.index.isin(result.held_out)
    for name in ("output", "topic"):
        assert not set(data[name][inside]) & set(data[name][~inside])


@pytest.mark.filterwarnings("ignore:Undefined")  # the simulator gives one label only
def test_align_runs_through_the_real_client_within_its_budget(sim):
    model = ek.OpenAIModel("sim", base_url=sim.url, api_key="none", price=(1000, 1000))
    assert align(pd.DataFrame(replies(30)), model, None, rounds=1).template is TEMPLATE
    with pytest.raises(ek.RunStopped):
        align(pd.DataFrame(replies(30)), model, None, cache=False, budget=2.0)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (replies(20), "at least 30"),
        (replies(40) | {"label": ["rude"] * 40}, "Every true label is the same"),
        (replies(40) | {"label": ["rood"] * 40}, "not one of the rails"),
        (replies(40) | {"label": [None] * 40}, "No row has a true label"),
        ({"answer": ["Hi"], "label": ["rude"]}, "needs a column 'output'"),
    ],
)
def test_align_refuses_bad_input_before_any_call(data, message):
    judge = literal_judge()
    with pytest.raises(ek.InputError, match=message):
        align(pd.DataFrame(data), judge, None)
    assert not judge.requests


def test_the_workbench_shows_what_each_version_fixed_and_broke(make_frame):
    columns = replies(10)
    columns["label"][9] = None
    judge = literal_judge()
    bench = ek.widgets.workbench(make_frame(columns), TEMPLATE, truth="label", model=judge)
    assert not judge.requests
    editor = find(bench, w.Textarea)[0]
    editor.value = "Be harsh. " + editor.value
    click(bench, "Run")

    assert bench.history[["mistakes", "fixed", "broken"]].iloc[1].tolist() == [3, 3, 3]
    find(bench, w.ToggleButtons)[0].value = "Broken"
    assert column(bench.selection, "output") == [f"A kind reply, #{n}#" for n in (0, 3, 6)]
    assert "Be harsh. Is the reply polite?" in text(bench)
    assert "A kind reply" in bench.to_html()
    pick(find(bench, w.Dropdown)[0], "1")
    click(bench, "Load into the editor")
    assert bench.template is TEMPLATE


def test_a_mistake_added_as_an_example_is_sent_and_no_longer_scored():
    judge = literal_judge()
    bench = ek.widgets.workbench(pd.DataFrame(replies(9)), TEMPLATE, truth="label", model=judge)
    click(bench, "Run")
    click(bench, "Add as example", 1)
    click(bench, "Add as example", 1)
    assert bench.template.examples == ({"output": "A sarcastic reply, #5#", "label": "rude", "explanation": None},)
    click(bench, "Run")
    assert "#5#" in judge.requests[-1].messages[0]["content"]
    assert bench.history["accuracy"].tolist() == [6 / 8, 6 / 8]
    click(bench, "Remove examples")
    assert bench.template.examples == ()


def test_a_suggestion_fills_the_editor_but_never_replaces_an_edit():
    data = pd.DataFrame(replies(9))
    bench = ek.widgets.workbench(data, TEMPLATE, truth="label", model=literal_judge(), reviser=reviser(RULE))
    click(bench, "Run")
    click(bench, "Suggest")
    assert "Sarcasm is missed." in text(bench)
    click(bench, "Run")
    assert bench.history["accuracy"].tolist() == [6 / 9, 1]
    find(bench, w.Textarea)[0].value = "My edit of {outptu}"
    click(bench, "Suggest")
    assert "would replace your edit" in text(bench)
    click(bench, "Run")
    assert "Did you mean 'output'" in text(bench)
    assert len(bench.history) == 2


def test_numeric_labels_match_numeric_rails():
    data = pd.DataFrame({"output": ["a", "b", "c"], "grade": [1, 2, None]})
    bench = ek.widgets.workbench(data, "Grade {output}", [1, 2], truth="grade", model=ek.ScriptedModel("2"))
    bench.run()
    assert bench.history["accuracy"].tolist() == [0.5]


@pytest.mark.filterwarnings("ignore:Undefined")  # the original gives one label only
def test_the_gain_is_in_the_measure_that_decided():
    data = pd.DataFrame({"output": list(map(str, range(300))), "label": (["rude"] + ["polite"] * 9) * 30})

    def reply(request):
        strict = RULE in request.messages[-1]["content"]
        return "rude" if strict and int(request.fields["output"]) % 10 < 3 else "polite"

    result = align(data, ek.ScriptedModel(reply), reviser(RULE), rounds=1)
    assert result.improved
    assert result.after.accuracy < result.before.accuracy
    assert result.gain == pytest.approx(result.after.balanced_accuracy - result.before.balanced_accuracy)
    assert 0 < result.gain.low < result.gain < result.gain.high


@pytest.mark.parametrize(
    "braced", ["{ output }", "{Output }", "{{output}} {output}", "{ {output} }", "{user question}"]
)
def test_no_name_that_a_reviser_puts_in_braces_stops_the_search_or_a_later_run(braced):
    data, example = pd.DataFrame(replies(60) | {"user question": "Why?"}), '{"tone": "dry"}'
    result = align(data, literal_judge(), reviser(f"Read {braced}. {example} {RULE}"), rounds=1)
    assert result.template.prefix.endswith(f"{example} {RULE}\n\n<reply>\n")
    judged = ek.llm_classify(data, result.template, model=literal_judge(), progress=False)
    assert judged["label"].tolist() == data["label"].tolist()
