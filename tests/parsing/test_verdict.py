import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalkit as ek
from evalkit.evaluators.parsing import parse_json, parse_verdict, visible

CASES = [
    json.loads(line)
    for path in sorted((Path(__file__).parents[1] / "cases").glob("*replies.jsonl"))
    for line in path.read_text(encoding="utf-8").splitlines()
]
RAILS = ("valid", "invalid")
ANY_RAILS = st.sampled_from(
    [
        RAILS,
        ("toxic", "non-toxic"),
        ("yes", "no"),
        ("A", "B", "tie"),
        ("C", "C++", "C#"),
        ("1", "10"),
        ("相关", "不相关"),
    ]
)
MARKED = ["LABEL: {}", "**Verdict:** {}", "<label>{}</label>", '```json\n{{"label": "{}"}}\n```', "Final answer: {}."]


def label_of(reply, rails=RAILS):
    verdict = parse_verdict(reply, tuple(rails))
    return verdict and verdict.label


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case):
    assert label_of(case["reply"], case["rails"]) in case["accept"]


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        *((f"Relevant{rest}", None) for rest in [": unclear", ": Low", ": questionable", " - not at all", " (barely)"]),
        ("**Relevant:** very low", None),
        ("Relevant: it names the inventor.", "relevant"),
        ("Relevant - low prices are what was asked about.", "relevant"),
        *((reply, None) for reply in ['{"label": "no_answer"}', "Label: no answer", "Label: no_comment"]),
        ("No, not at all.", "no"),
        ("Label: _no_", "no"),
        ("相关：否", None),
        ("相关：文档回答了问题。", "相关"),
        ('relevant <reasoning>{"label": "irrelevant"} was a draft</reasoning>', "relevant"),
    ],
)
def test_a_rail_that_heads_another_value_is_no_verdict(reply, label):
    rails = ("yes", "no") if "no" in reply.lower().replace("not", "") else ("relevant", "irrelevant")
    assert label_of(reply, ("相关", "不相关") if "相关" in reply else rails) == label


def test_the_cases_give_the_same_outcomes_through_llm_classify():
    for rails in {tuple(case["rails"]) for case in CASES}:
        cases = {case["id"]: case for case in CASES if tuple(case["rails"]) == rails}
        model = ek.ScriptedModel({f"<{name}>": case["reply"] for name, case in cases.items()})

        judged = ek.llm_classify([{"id": name} for name in cases], "<{id}>", rails, model=model, progress=False)

        for case, row in zip(cases.values(), judged, strict=True):
            assert row["label"] in case["accept"], case["id"]
            assert (row["label"] is None) == (row["error"] is not None)


@pytest.mark.parametrize(
    ("reply", "explanation"),
    [
        ("valid", None),
        ("**Label:** Valid.", None),
        ('{"label": "valid"}', None),
        ('{"explanation": " It\\u200d parses. ", "label": "valid"}', "It\u200d parses."),
        ('```json\n{"reasons": ["One.", "Two."], "verdict": "valid"}\n```', "One.\nTwo."),
        ('It parses.\n```json\n{"label": "valid"}\n```', "It parses."),
        ("<think>Hmm.</think>EXPLANATION: It parses.\nLABEL: valid", "It parses."),
        ("LABEL: valid EXPLANATION: It parses.", "It parses."),
        ("**Reasoning:** It parses.\n\n**Final label:** Valid", "It parses."),
        ("<explanation>It parses.</explanation>\n<label>valid</label>", "It parses."),
        ("### Verdict\n\n**Valid**\n\nIt parses.", "It parses."),
        ("Valid. It parses.", "It parses."),
        ("Label: valid\nIt fails for one reason: none.", "It fails for one reason: none."),
        ("The answer is valid because it parses.", "The answer is valid because it parses."),
    ],
)
def test_the_explanation_is_the_reply_without_markup_or_thinking(reply, explanation):
    assert parse_verdict(reply, RAILS) == ("valid", explanation)


@given(
    ANY_RAILS, st.data(), st.text(), st.booleans(), st.sampled_from(["{}", "```json\n{}\n```", "<think>x</think>{}"])
)
def test_no_explanation_changes_a_json_label(rails, data, noise, escaped, wrapper):
    label, other = data.draw(st.permutations(rails))[:2]
    explanation = f'{noise} </think> LABEL: {other} {{"label": "{other}"}} <think> {noise}'
    reply = json.dumps({"explanation": explanation, "label": label}, ensure_ascii=escaped)
    assert label_of(wrapper.format(reply), rails) == label


@given(ANY_RAILS, st.data(), st.sampled_from(MARKED), st.sampled_from(MARKED), st.booleans())
def test_a_marker_outranks_drafts_and_mentions(rails, data, form, draft, first):
    label, other = data.draw(st.permutations(rails))[:2]
    lines = [form.format(label), f"One part looks {other} to me."]
    reply = f"<think>{draft.format(other)}</think>" + "\n".join(lines if first else lines[::-1])
    assert label_of(reply, rails) == label
    assert label_of(reply, rails[::-1]) == label


@given(ANY_RAILS, st.data(), st.sampled_from(["{}", "The answer is {}.", *MARKED]))
def test_a_negated_hedged_or_doubled_rail_is_no_verdict(rails, data, form):
    label, other = data.draw(st.permutations(rails))[:2]
    value = data.draw(st.sampled_from(["not {}", "mostly {}", "maybe {}", "{} or {}", "{}, {}", "{}?"]))
    assert label_of(form.format(value.format(label, other)), rails) is None


@pytest.mark.parametrize("rails", [RAILS, ("10", "1"), ("C++", "C")])
def test_json_cut_off_anywhere_never_gives_another_rail(rails):
    reply = json.dumps({"explanation": f"Label: {rails[1]}. So it is {rails[1]}.", "label": rails[0]})
    assert {label_of(reply[:end], rails) for end in range(len(reply) + 1)} == {None, rails[0]}


@given(st.lists(st.sampled_from([*"{}[]\"':,\n\\ ", *RAILS, "label", "<think>", "</think>", "\ud800"]) | st.text()))
def test_any_text_gives_a_rail_or_nothing(pieces):
    reply = "".join(pieces)
    assert label_of(reply) in (None, *RAILS)
    assert isinstance(parse_json(reply), dict | None)
    assert len(visible(reply)) <= len(reply)


@given(st.lists(st.text(min_size=1, max_size=8).filter(str.strip), min_size=2, max_size=3, unique_by=str.casefold))
def test_rails_are_never_read_as_patterns(rails):
    assert label_of(json.dumps({"label": rails[0]}), rails) == rails[0]
    assert label_of(f"Label: {rails[0]}\nSo it is.", rails) in (None, *rails)


@pytest.mark.parametrize("unit", ["{", '{"a":', '{"a":[', '"', "\n", "<think>", "</think>", "Label: ", "valid ", "[["])
def test_long_or_deeply_nested_replies_end_with_no_verdict(unit):
    reply = unit * (200_000 // len(unit))
    assert label_of(reply) is None
    assert parse_json(reply) is None


def test_a_verdict_is_found_after_a_megabyte_of_reasons():
    assert label_of("One line looks invalid, and then it is mended. " * 22_000 + "\nLABEL: valid") == "valid"


def test_replies_that_the_rules_were_not_tuned_on():
    lines = (Path(__file__).parents[1] / "cases" / "undone_held_out.jsonl").read_text(encoding="utf-8").splitlines()
    kept = [
        case["undone"] for case in map(json.loads, lines) if label_of(case["reply"], case["rails"]) == case["named"]
    ]
    assert kept.count(False) == 50
    assert kept.count(True) <= 38
