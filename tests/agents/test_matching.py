import json
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessage

import evalkit as ek
from tests.agents.scripts import agent, call, calling, result, user

match, compare = ek.agents.match_tool_calls, ek.agents.compare_tool_calls
A, B, C = call("a"), call("b"), call("c")


@pytest.mark.parametrize(
    ("calls", "any_order", "exact", "in_order", "subset"),
    [
        ([A, B], True, True, True, True),
        ([B, A], True, False, False, True),
        ([A, C, B], False, False, True, True),
        ([B, C, A], False, False, False, True),
        ([A, A, B], False, False, True, True),
        ([A, A], False, False, False, False),
        ([], False, False, False, False),
    ],
)
def test_each_mode(calls, any_order, exact, in_order, subset):
    assert match(calls, [A, B]) is any_order
    assert [match(calls, [A, B], mode=mode) for mode in ("exact", "in_order", "subset")] == [exact, in_order, subset]


def test_repeats_count_and_nothing_matches_nothing():
    assert match([A, A], [A, A])
    assert not match([A], [A, A])
    assert not match([A], [A, A], mode="subset")
    assert match([], [])
    assert match(None, [])
    assert not match([A], [])


@pytest.mark.parametrize(
    ("sent", "wanted", "same"),
    [
        (2, 2.0, True),
        (20, 2, False),
        ("2", 2, False),
        (True, 1, False),
        (0, False, False),
        ([{"on": 1}], [{"on": True}], False),
        ([1, 2], [2, 1], False),
        ("1.5", "15", False),
        ("Paris", "paris", False),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, True),
        ({"a": 1, "b": None}, {"a": 1}, False),
        (None, None, True),
        (10**24 + 1, 10**24 + 1, True),
        (10**24 + 1, 1e24, False),
        ([], {}, False),
        ("", None, False),
        ([1, 2], np.array([1, 2]), True),
    ],
)
def test_values_are_compared_as_json(sent, wanted, same):
    assert match([call("f", x=sent)], [call("f", x=wanted)]) is same
    assert match([{"name": "f", "arguments": json.dumps({"x": sent})}], [call("f", x=wanted)]) is same


@pytest.mark.parametrize("text", ['{"x": 1', "{'x': 1}", "[]", "null", '"{}"', "[" * 5000, '{"x": NaN}'])
@pytest.mark.parametrize("arguments", ["exact", "subset"])
def test_unreadable_arguments_match_nothing(text, arguments):
    for expected in (call("f"), call("f", x=1)):
        outcome = compare([{"name": "f", "arguments": text}], [expected], arguments=arguments)
        assert not outcome
        assert "not a JSON object" in outcome.explanation


@pytest.mark.parametrize("form", [dict, json.dumps])
def test_a_null_argument_is_a_value_unless_asked(form):
    clears, keeps = ([{"name": "update", "arguments": form(one)}] for one in ({"id": 1, "email": None}, {"id": 1}))
    assert compare(clears, keeps).explanation == "step 1, update: email is null, expected absent"
    assert compare(keeps, clears, arguments="subset").explanation == "step 1, update: email is absent, expected null"
    assert match(clears, keeps, ignore_nulls=True)
    assert match(keeps, clears, ignore_nulls=True)


def test_a_call_that_names_its_role_is_still_a_call():
    assert not match([call("erase") | {"role": "assistant"}], [])


@pytest.mark.parametrize("arguments", ["exact", "subset"])
def test_hundreds_of_calls(arguments):
    calls = [call("f", x=at // 2) for at in range(400)]
    assert match(calls[::-1], calls, arguments=arguments)
    assert not match([*calls[1:], calls[-1]], calls, arguments=arguments)


def test_an_extra_call_lowers_precision_and_is_listed():
    outcome = compare([A, call("erase", everything=True)], [A])
    assert (outcome.matched, outcome.precision, outcome.recall, outcome.extra) == (False, 0.5, 1.0, [1])
    assert outcome.explanation == "step 2, erase(everything=True): not expected"


def test_a_mismatch_names_the_step_and_the_argument():
    outcome = compare([A, call("book", seats=20, who={"age": 3})], [A, call("book", seats=2, who={"age": 4})])
    assert outcome.explanation == "step 2, book: seats is 20, expected 2, who.age is 3, expected 4"
    assert compare([B, A], [A, B], mode="exact").explanation == "b() was called out of order"


def test_the_best_pairing_is_found_not_the_first():
    expected = [call("book", day=3), call("book", day=3, room=5)]
    assert match([call("book", day=3, room=5), call("book", day=3, room=6)], expected, arguments="subset")
    assert match([call("book", day=3), call("book", day=9)], ["book", call("book", day=3)])


some_call = st.builds(
    lambda name, arguments: call(name, **arguments),
    st.sampled_from("fg"),
    st.dictionaries(st.sampled_from("xy"), st.integers(1, 2)),
)


@given(st.lists(some_call, max_size=4), st.lists(some_call, max_size=4), st.sampled_from(["exact", "subset", "ignore"]))
def test_matching_agrees_with_trying_every_pairing(calls, expected, arguments):
    def fits(made, wanted):
        a, b = made["arguments"].items(), wanted["arguments"].items()
        return made["name"] == wanted["name"] and {"exact": a == b, "subset": a >= b, "ignore": True}[arguments]

    pairings = [
        order
        for order in permutations(range(len(calls)), len(expected))
        if all(fits(calls[at], wanted) for at, wanted in zip(order, expected, strict=True))
    ]
    ordered, same_count = any(list(order) == sorted(order) for order in pairings), len(calls) == len(expected)
    truths = {"subset": bool(pairings), "in_order": ordered}
    truths |= {"any_order": bool(pairings) and same_count, "exact": ordered and same_count}
    for mode, truth in truths.items():
        outcome = compare(calls, expected, mode=mode, arguments=arguments)
        assert (outcome.matched, outcome.explanation is None) == (truth, truth)


@pytest.mark.parametrize(
    "calls",
    [
        call("f", x=1),
        json.dumps([call("f", x=1)]),
        calling(call("f", x=1))["tool_calls"],
        [user("Go"), calling(call("f", x=1)), result("ok"), agent("Done")],
        ChatCompletionMessage(**calling(call("f", x=1))),
        ChatCompletionMessage(**calling(call("f", x=1))).tool_calls,
        [{"type": "text", "text": "On it"}, {"type": "tool_use", "id": "1", "name": "f", "input": {"x": 1}}],
        [{"name": "f", "args": {"x": 1}, "type": "tool_call"}],
        np.array([call("f", x=np.int64(1))]),
    ],
)
def test_calls_are_read_in_every_usual_shape(calls):
    assert ek.agents.tool_calls(calls) == [call("f", x=1)]


def test_bad_input_names_its_cause():
    endless = {}
    endless["x"] = endless
    for calls, expected, options, message in [
        ("[{'name': 'f'}]", [], {}, "literal_eval"),
        ([{"name": "f", "params": {"x": 1}}], [{"name": "f", "params": {"x": 2}}], {}, "A tool call is"),
        ([agent("Done"), call("erase")], [], {}, "mixes calls with messages"),
        ([{"tool": "f"}], [], {}, "A tool call is"),
        ([A], [{"name": "a", "arguments": "{oops"}], {}, "expected call"),
        ([A], [A], {"mode": "in-order"}, "Did you mean 'in_order'"),
        ([{"name": "f", "arguments": endless}], [], {}, "nested"),
    ]:
        with pytest.raises(ek.InputError, match=message):
            match(calls, expected, **options)


@pytest.mark.parametrize("kind", ["function_call", "mcp_call"])
def test_the_responses_apis_calls_stand_among_its_messages(kind):
    items = [{"role": "user", "content": "Two seats."}, {"type": kind, "name": "book", "arguments": '{"seats": 2}'}]
    assert ek.agents.tool_calls(items) == [{"name": "book", "arguments": {"seats": 2}}]
