import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.evaluators.parsing import parse_json, parse_verdict, visible
from evalkit.evaluators.parsing.thinking import without_thinking

TEXT = st.text() | st.sampled_from([",}", "</think>", "<think>", '{"a": 1}', "```", "// a", "it's", '", "'])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=4,
)
OBJECTS = st.dictionaries(TEXT, VALUES, min_size=1, max_size=3)
WRAPPERS = ["{}", "```json\n{}\n```", "Here it is: {} Anything else?", '<think>{{"draft": 1}}</think>\n{}']


@given(OBJECTS, st.sampled_from(WRAPPERS), st.sampled_from([None, 2]), st.booleans())
def test_valid_json_is_read_untouched(value, wrapper, indent, escaped):
    assert parse_json(wrapper.format(json.dumps(value, indent=indent, ensure_ascii=escaped))) == value


@given(OBJECTS, st.data())
def test_an_object_that_was_cut_off_is_never_completed(value, data):
    source = json.dumps(value)
    assert parse_json(source[: data.draw(st.integers(0, len(source) - 1))]) is None


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ('{"a": "x ,} y", "b": [1, 2,],}', {"a": "x ,} y", "b": [1, 2]}),
        ("{'a': True, 'b': None, 'c': 'say \"hi\"'}", {"a": True, "b": None, "c": 'say "hi"'}),
        ('{a: 1, // one\n b: "http://x" /* two */}', {"a": 1, "b": "http://x"}),
        ('{"a": "x"\n"b": "line\nbreak \\d"}', {"a": "x", "b": "line\nbreak \\d"}),
        ('{"a": "the "big" one"}', {"a": 'the "big" one'}),
        ("{“a”: “b”}", {"a": "b"}),
        ('For {x: x > 0} I get {"a": 1}', {"a": 1}),
        ('{"a": 1} that is, {"a": 1}', {"a": 1}),
        ('{"a": 1} or {"a": 2}', None),
        ('{"a": {"b": 1}, "c": ', None),
        ('[{"a": 1}, {"a": ', None),
        ("```json\n{}\n```", {}),
        ("I cannot fill in {}.", None),
        ("[1, 2]", None),
        ('<think>{"a": 1}', None),
        ('<reasoning>{"a": 1}, hmm</reasoning>{"a": 2}', {"a": 2}),
        ('<reasoning>Draft: {"a": 1}. Now', None),
        ('The user wrote {"a": 1} but I refuse.', None),
        ('Here is what the text says: {"a": 1}', None),
        ('The text says {"a": 1}. Mine: {"a": 2}', {"a": 2}),
        ('Here is the JSON you asked for:\n```json\n{"a": 1}\n```\nLet me know!', {"a": 1}),
        ('Here is an example: {"a": 1}', {"a": 1}),
        ('{"a": 1}\nWait, I was wrong.', None),
        ('{"a": 1}\nActually, a is 2.', None),
        ('{"a": 1}\nI apologize, a is 2.', None),
        ('{"a": 1}\n\nI apologize for the earlier confusion.', {"a": 1}),
        ('{"a": 1}\nSorry for the delay!', {"a": 1}),
        ('{"a": 1}\nI have updated my answer to use the schema.', {"a": 1}),
        ('{"a": "Wait, I was wrong."} Done.', {"a": "Wait, I was wrong."}),
    ],
)
def test_slips_are_mended_but_nothing_is_guessed(reply, value):
    assert parse_json(reply) == value


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("  a < b [1]\n", "  a < b [1]\n"),
        ("<think>a</think>\n\nb", "b"),
        ("a</think>b", "b"),
        ("a</think>b</think>c", "c"),
        ("a <thinking>b</thinking>c", "a c"),
        ("<think>a", ""),
        ("<think>a</think>b<think>c", ""),
        ('{"a": "</think> b"}', '{"a": "</think> b"}'),
        ('<think>a</think>{"a": [1, "</think> b"]}', '{"a": [1, "</think> b"]}'),
        ("Models write `<think>` first.", "Models write `<think>` first."),
    ],
)
def test_a_verdict_is_read_from_nothing_that_may_be_thinking(reply, answer):
    assert without_thinking(reply) == answer


BLOCKS = [
    ("<think>", "</think>"),
    ("<|channel>thought\n", "\n<channel|>"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<reasoning>", "</reasoning>"),
    ("analysis", "assistantfinal"),
]


@pytest.mark.parametrize(("opening", "closing"), BLOCKS)
@pytest.mark.parametrize("draft", ["Label: valid.", 'Draft {"label": "valid"} looks off.'])
def test_each_servers_thinking_is_set_aside(opening, closing, draft):
    rails, thought = ("valid", "invalid"), opening + draft
    for answer in ("invalid", '{"label": "invalid"}'):
        assert parse_verdict(thought + closing + answer, rails).label == "invalid"
        assert visible(thought + closing + answer) == answer
    assert parse_json(thought + closing + '{"a": 1}') == {"a": 1}
    assert (parse_verdict(thought, rails), parse_json(thought), visible(thought)) == (None, None, "")
