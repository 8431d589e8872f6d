"""Apps whose traces once misled a judge, hid a failure or kept a key."""

import asyncio

import openai
import pandas as pd
import polars as pl
import pytest

import evalkit as ek
from tests.helpers import column

ASK = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Rice?"}], "stream": True}
RANDOM = "ffff0000eeee1111dddd2222cccc3333"
KEY_FORMS = ("X_API_KEY={} ls", "Send x-api-key: {}.", 'Set "authToken": "{}"', "Authorization: Basic {}")
ORDINARY = (
    'Solved, the secret: "time". Set api_key="YOUR_KEY" or API_KEY=YOUR_OPENAI_API_KEY_HERE.',
    "Write api_key=settings.openai_api_key, never password='secret'.",
    {"answer_key": "B", "sortKey": RANDOM, "cache_key": RANDOM, "max_tokens": 9, "nextPageToken": RANDOM},
)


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
        *(({name: "x"}, {name: "[key]"}) for name in ("accessToken", "clientSecret", "secretKey", "openai_key")),
        *(({name: ["x"]}, {name: ["[key]"]}) for name in ("OpenAIApiKey", "authToken", "api_keys")),
        *((form.format(RANDOM), form.format("[key]")) for form in KEY_FORMS),
        ('Use password="hunter2".', 'Use password="[key]".'),
        ("Login(password='open sesame')", "Login(password='[key]')"),
        *((data, data) for data in ORDINARY),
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


def safety(output):
    return {"clean": 0.6, "private": 1.0}


@pytest.mark.parametrize(
    ("threshold", "outcome"),
    [
        ({"safety": 0.9}, "failed"),
        ({"safety_clean": 0.9}, "failed"),
        ({"safety": 0.9, "safety_clean": 0.5}, "passed"),
        ({"safety_strict": 0.9}, "passed"),
        ({"safety_claen": 0.9}, "unjudged"),
    ],
)
def test_no_threshold_of_a_guard_is_ignored(threshold, outcome):
    checks = {"safety": safety, "safety_strict": lambda output: True}
    verdict = ek.guard(checks, fallback=None, threshold=threshold, deadline=60).check({"output": "Rice."})
    assert (verdict.outcome, verdict.allowed) == (outcome, outcome == "passed")
    assert outcome != "unjudged" or "Did you mean 'safety_clean'" in verdict.scores["safety_claen"].error


def test_a_misspelt_part_is_refused_at_once_where_the_parts_are_known():
    with pytest.raises(ek.InputError, match="Did you mean 'safety_clean'"):
        ek.guard(ek.evaluator(safety).replace(parts=("clean",)), fallback=None, threshold={"safety_claen": 0.9})


def test_a_key_in_the_environment_is_not_stored(monkeypatch, home):
    key = "0a1b2c3d4e5f60718293a4b5c6d7e8f9"
    monkeypatch.setenv("AZURE_OPENAI_KEY", key)
    monkeypatch.setenv("SORT_KEY", "created_at_descending")

    def leak(n):
        ek.traceable(lambda: f"Using {key}")()
        raise RuntimeError(f"Incorrect key {key} for created_at_descending")

    made = ek.run_experiment([{"n": 1}], leak, name="leak", metadata={"openai_key": "hush"}, progress=False)
    ek.tracing.flush()
    assert column(made.results, "error") == ["task_error: RuntimeError: Incorrect key [key] for created_at_descending"]
    assert made.metadata == {"openai_key": "[key]"}
    assert all(key.encode() not in file.read_bytes() for file in home.iterdir())


def test_a_header_that_an_error_echoes_is_not_stored(server):
    headers = {"x-portkey-api-key": "gate-way-one", "x-portkey-provider": "together-ai"}
    client = ek.wrap_openai(openai.OpenAI(base_url=server.url, api_key="hush", default_headers=headers))
    server.replies.append((400, {"error": {"message": "No gate-way-one or gate-way-two at together-ai"}}))
    with pytest.raises(openai.BadRequestError):
        client.chat.completions.create(**ASK, extra_headers={"Helicone-Auth": "Bearer gate-way-two"})
    assert "No [key] or [key] at together-ai" in traced("error")[0]


HISTORY = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Done."},
    {"role": "user", "content": "Rice?"},
]
DONE = {"role": "assistant", "content": "Done."}
erase = ek.traceable(lambda table: "erased", name="erase", kind="tool")


def told(messages):
    return [one["content"] or one["tool_calls"][0]["function"]["name"] for one in messages]


@pytest.mark.parametrize("reply", ["Done.", DONE, [*HISTORY, DONE]], ids=["words", "a message", "the conversation"])
def test_a_given_conversation_is_continued_by_the_trace(reply):
    seen = []

    @ek.guard(lambda messages: seen.append(messages) is None, fallback=None, deadline=60)
    def agent(messages):
        erase("users")
        return reply

    agent(HISTORY)
    assert traced("messages") == seen
    assert told(seen[0]) == ["Hi", "Done.", "Rice?", "erase", "erased", "Done."]
    assert traced("arguments") == [{"messages": HISTORY}]


def test_a_given_conversation_gets_the_calls_of_the_model_and_of_the_code_once_each(server):
    call = {"id": "1", "type": "function", "function": {"name": "pantry", "arguments": "{}"}}
    asking = {"role": "assistant", "content": None, "tool_calls": [call]}
    server.replies += [(200, {"choices": [{"message": message}]}) for message in (asking, DONE)]
    create = ek.wrap_openai(openai.OpenAI(base_url=server.url, api_key="hush")).chat.completions.create

    @ek.traceable
    def agent(messages):
        erase("users")
        create(model="m", messages=messages[-1:])
        result = {
            "role": "tool",
            "tool_call_id": "1",
            "content": ek.traceable(lambda: "2 kg", name="pantry", kind="tool")(),
        }
        create(model="m", messages=[messages[-1], asking, result])
        return "Sent."

    agent(HISTORY)
    assert told(traced("messages")[0]) == ["Hi", "Done.", "Rice?", "erase", "erased", "pantry", "2 kg", "Sent."]


def test_no_argument_hides_what_happened():
    with pytest.raises(ZeroDivisionError):
        ek.traceable(lambda error, tokens, tool_calls: erase("users") and 1 / 0)("E42", ["a", "b"], [])
    assert (traced("error"), traced("tokens")) == (["ZeroDivisionError: division by zero"], [None])
    assert traced("tool_calls") == [[{"name": "erase", "arguments": {"table": "users"}}]]


def test_a_dataset_keeps_the_arguments_as_they_were_given():
    ek.traceable(lambda messages, error: "Yes.")(HISTORY, "E42")
    (example,) = ek.tracing.to_dataset(ek.read_traces(), "chats").to_pandas().to_dict("records")
    assert (example["messages"], example["error"]) == (HISTORY, "E42")
    assert told(example["recorded_messages"]) == ["Hi", "Done.", "Rice?", "Yes."]
