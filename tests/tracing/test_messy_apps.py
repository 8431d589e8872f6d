"""Apps whose traces once misled a judge, hid a failure or kept a key."""

import asyncio

import openai
import pandas as pd
import polars as pl
import pytest

import evalkit as ek
from tests.helpers import column

ASK = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Rice?"}], "stream": True}


class Node:
    def __init__(self, text):
        self.text = text


def traced(name):
    return column(ek.tracing.to_rows(ek.read_traces()), name)


def chunk(text):
    return {"object": "chat.completion.chunk", "model": "m", "choices": [{"index": 0, "delta": {"content": text}}]}


@pytest.mark.parametrize(
    ("result", "chunks"),
    [
        (pd.DataFrame({"id": [4, 2], "text": ["a", "b"]}), ["a", "b"]),
        (pl.DataFrame({"text": ["a", "b"], "score": [0.9, 0.1]}), ["a", "b"]),
        (pd.Series(["a", "b"], index=[4, 2]), ["a", "b"]),
        ([Node("a"), (Node("b"), 0.1)], ["a", "b"]),
        ({"ids": [["4", "2"]], "documents": [["a", "b"]]}, ["a", "b"]),
        ((["a", "b"], [0.9, 0.1]), ["a", "b"]),
        ([("a", 0.9), ("b", 0.1)], ["a", "b"]),
        ([{"id": 4, "body": "a"}], ['{"id":4,"body":"a"}']),
        ([], []),
        ([4, 2], None),
        ([{"doc_id": "d4", "score": 0.9}], None),
        (["a", object()], None),
        (pd.DataFrame({"text": ["a"] * 1_001}), None),
    ],
)
def test_a_retrievers_result_gives_its_texts_or_no_reference(result, chunks):
    assert ek.traceable(lambda query: result, kind="retriever")("Rice?") is result
    assert traced("reference") == [chunks]


@pytest.mark.parametrize("reply", [object(), b"Yes.", pd.DataFrame({"a": [1]})])
def test_the_name_of_a_value_does_not_pass_for_the_answer(reply):
    ek.traceable(lambda question: reply)("Rice?")
    assert traced("output") == [None]


@pytest.mark.parametrize(
    "events",
    [
        [{"choices": []}, chunk("Ye"), chunk("s."), chunk(None)],
        [{"type": "response.created"}, *({"type": "response.output_text.delta", "delta": t} for t in ("Ye", "s."))],
    ],
)
def test_a_stream_handed_on_chunk_by_chunk_gives_its_text(events):
    assert list(ek.traceable(lambda question: (yield from events))("Rice?")) == events
    assert traced("output") == ["Yes."]


def test_a_stream_can_be_closed_when_only_its_close_is_kept(server):
    server.replies += [(200, [chunk("Yes.")])] * 2
    responses = []

    def closer(stream):
        responses.append(stream.response)
        return stream.close

    async def close_async():
        async with ek.wrap_openai(openai.AsyncOpenAI(base_url=server.url, api_key="hush")) as client:
            await closer(await client.chat.completions.create(**ASK))()

    closer(ek.wrap_openai(openai.OpenAI(base_url=server.url, api_key="hush")).chat.completions.create(**ASK))()
    asyncio.run(close_async())
    assert [response.is_closed for response in responses] == [True, True]


def test_a_clients_key_is_kept_out_of_every_text_but_a_placeholder_is_not(server):
    key = "Zq8" * 9
    for one in (key, "lm-studio"):
        ek.wrap_openai(openai.OpenAI(base_url=server.url, api_key=one))
    ek.traceable(lambda question, login: f"Sorry: bad key {key}.")("Is lm-studio-community/gemma good?", key)
    assert key not in ek.read_traces().to_csv()
    assert (traced("input"), traced("output")) == (["Is lm-studio-community/gemma good?"], ["Sorry: bad key [key]."])


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("postgres://bob:hunter2@db/x", "postgres://bob:[key]@db/x"),
        ("Use hf_" + "a" * 34, "Use [key]"),
        ({"HF_TOKEN": "x", "eos_token": "</s>"}, {"HF_TOKEN": "[key]", "eos_token": "</s>"}),
        ({"Ocp-Apim-Subscription-Key": "x"}, {"Ocp-Apim-Subscription-Key": "[key]"}),
        ({"headers": {"Cookie": "x"}, "cookie": "oat"}, {"headers": {"Cookie": "[key]"}, "cookie": "oat"}),
        ("http://localhost:8000/@ann?to=a@b.c", "http://localhost:8000/@ann?to=a@b.c"),
    ],
)
def test_other_credentials_are_not_stored(given, stored):
    ek.traceable(lambda setting: None)(given)
    assert traced("setting") == [stored]


def test_spans_from_a_csv_are_refused_rather_than_cut_into_letters(tmp_path):
    ek.traceable(lambda query: ["rice"], kind="retriever")("Rice?")
    ek.read_traces().to_csv(tmp_path / "spans.csv")
    with pytest.raises(ek.InputError, match="documents holds lists written as text"):
        ek.tracing.to_rows(pd.read_csv(tmp_path / "spans.csv"))


@pytest.fixture
def trace_id():
    with ek.tracing.span("answer", input="Rice?") as step:
        return step.trace_id


def test_a_comment_after_a_thumb_down_leaves_it_a_failure(trace_id):
    ek.tracing.feedback(trace_id, False)
    ek.tracing.feedback(trace_id, comment="I have no rice.")
    assert column(ek.tracing.failures(), "feedback_explanation") == ["I have no rice."]
    ek.tracing.feedback(trace_id, True)
    assert ek.tracing.failures().empty


def test_labels_alone_do_not_pass_for_no_failures(trace_id):
    ek.tracing.feedback(trace_id, "down", name="thumb")
    with pytest.raises(ek.InputError, match="labels and no numbers"):
        ek.tracing.failures("thumb")


def test_a_misspelt_threshold_is_not_ignored(trace_id):
    def polite(output):
        return 0.6

    with pytest.raises(ek.InputError, match="Did you mean 'polite'"):
        ek.guard([polite], fallback=None, threshold={"polit": 0.9})
    ek.tracing.feedback(trace_id, 0.6, name="polite")
    with pytest.warns(match="Did you mean 'polite'"):
        ek.tracing.failures(threshold={"polit": 0.9})
