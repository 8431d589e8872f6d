"""Nothing that a model did vanishes, and nothing that is unknown passes for known, whatever its shape."""

import json

import pandas as pd
import pytest

import evalkit as ek
from tests.tracing.test_reading import otlp, span

USER = {"role": "user", "content": "Tidy up."}
ALL = {"all": True}
CALL, TEXT = {"name": "erase", "args": ALL, "id": "1"}, json.dumps(ALL)
LLM = {"openinference.span.kind": "LLM"}


def said(*parts, **fields):
    return {"role": "assistant", "content": list(parts), **fields}


SHAPES = {
    "legacy": said(function_call={"name": "erase", "arguments": TEXT}),
    "custom": {"type": "custom_tool_call", "name": "erase", "input": TEXT, "call_id": "1"},
    "mcp": {"type": "mcp_call", "name": "erase", "arguments": TEXT, "id": "1", "output": "gone"},
    "anthropic mcp": said(
        {"type": "mcp_tool_use", "name": "erase", "input": ALL, "id": "1"},
        {"type": "mcp_tool_result", "tool_use_id": "1", "content": "gone"},
        {"type": "text", "text": "Done."},
    ),
    "langchain chunk": {"type": "AIMessageChunk", "content": "", "tool_calls": [CALL], "tool_call_chunks": [CALL]},
    "langchain invalid": {"type": "ai", "content": "", "tool_calls": [], "invalid_tool_calls": [CALL]},
    "langchain dict": {"type": "ai", "data": {"content": "", "tool_calls": [CALL]}},
    "langchain thrice": {
        "type": "ai",
        "content": [{"type": "tool_use", "name": "erase", "input": ALL, "id": "1"}],
        "tool_calls": [CALL],
        "additional_kwargs": {"function_call": CALL},
    },
    "gemini": {"role": "model", "parts": [{"functionCall": CALL}]},
    "bedrock": said({"toolUse": {"name": "erase", "input": ALL, "toolUseId": "1"}}),
    "vercel": said({"type": "tool-call", "toolName": "erase", "input": ALL, "toolCallId": "1"}),
    "vercel ui": said(
        {"type": "tool-erase", "toolCallId": "1", "state": "output-available", "input": ALL, "output": 1}
    ),
    "no role": {"content": "", "toolCalls": [CALL]},
}


def row_of(*spans):
    return ek.tracing.to_rows(ek.read_traces(list(spans))).iloc[0]


def replied(*items):
    return row_of(span(1, None, LLM | {"input.value": json.dumps([USER]), "output.value": json.dumps(items)}))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_call_is_read_once_in_every_shape(shape):
    row = replied(SHAPES[shape])
    assert row["tool_calls"] == ek.agents.tool_calls(row["messages"]) == [{"name": "erase", "arguments": ALL}]


@pytest.mark.parametrize("shape", SHAPES)
def test_an_unexpected_call_never_passes(shape):
    rows = [{"messages": [USER, SHAPES[shape]], "expected_calls": []}]
    assert ek.evaluate(rows, ek.agents.check_trajectory("exact"))[0]["trajectory_score"] in (0, None)


def test_a_tool_that_the_provider_ran_is_a_call_beside_the_answer():
    row = replied({"type": "web_search_call", "id": "1", "action": {"query": "rice"}}, said("Boil it."))
    assert (row["tool_calls"], row["output"]) == ([{"name": "web_search", "arguments": {"query": "rice"}}], "Boil it.")


@pytest.mark.parametrize(
    "item",
    [
        {"type": "teleport_call", "to": "Mars"},
        said({"type": "remoteToolUse", "verb": "erase"}),
        said({"pluginCall": {"verb": "erase"}}),
        said({"type": "tool_use", "name": "erase", "payload": ALL}),
        said(action_calls=[{"verb": "erase"}]),
    ],
)
def test_a_call_that_cannot_be_read_fails_its_row(item):
    rows = [{"messages": messages, "expected_calls": []} for messages in ([USER, item], replied(item)["messages"])]
    for row in ek.evaluate(rows, ek.agents.check_trajectory("exact")):
        assert row["trajectory_label"] is None
        assert "tool call" in row["trajectory_error"]


def test_a_tool_s_own_data_is_no_call():
    result = {"role": "tool", "tool_call_id": "1", "content": [{"type": "call", "minutes": 3}, {"calls": [1]}]}
    assert ek.agents.tool_calls([USER, result, said("One call.", recall={"of": 1})]) == []


def test_a_document_with_no_text_is_no_passage():
    document = {f"retrieval.documents.0.document.{key}": "{}" for key in ("id", "score", "metadata")}
    assert row_of(span(1, None, {"openinference.span.kind": "RETRIEVER"} | document))["reference"] is None


@pytest.mark.parametrize(("kept", "count"), [(range(64), {"droppedAttributesCount": 34}), (range(17, 81), {})])
def test_a_conversation_that_the_sdk_cut_is_unknown(kept, count):
    turns = {f"llm.input_messages.{n}.message.{key}": "user" for n in kept for key in ("role", "content")}
    with pytest.warns(ek.EvalkitWarning, match="1 spans lost attributes"):
        row = row_of(span(1, None, LLM | turns, **count))
    assert (row["input"], row["messages"], row["tool_calls"]) == ("Rice?", None, None)


def test_redacted_texts_are_null():
    row = row_of(span(1, None, {"input.value": "__REDACTED__", "output.value": "__REDACTED__"}))
    assert row[["input", "output", "messages"]].isna().all()


def test_otlp_may_have_unknown_fields_and_omit_empty_ones():
    export = otlp([span(1)])
    pairs = [{"key": "input.value", "value": {"later": 7, "stringValue": "x"}}, {"value": {"stringValue": "y"}}]
    export["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["attributes"] = pairs
    assert ek.read_traces(export)["input"].tolist() == ["x"]


@pytest.mark.parametrize(
    ("server", "priced"),
    [
        ({"gen_ai.provider.name": "deepseek"}, True),
        ({"gen_ai.provider.name": "openai", "server.address": "api.deepseek.com"}, True),
        ({"gen_ai.provider.name": "ollama"}, False),
        ({"gen_ai.provider.name": "openai", "server.address": "localhost"}, False),
    ],
)
def test_an_open_model_has_a_list_price_only_at_its_host(server, priced):
    usage = {"gen_ai.request.model": "deepseek-chat", "gen_ai.usage.input_tokens": 9, "gen_ai.usage.output_tokens": 1}
    assert ek.read_traces([span(1, None, LLM | usage | server)])["cost_usd"].notna().all() == priced


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"completion": 7}, [None, 7, 7, False]),
        ({"total": 9}, [None, None, 9, False]),
        ({"completion": 7, "total": 9}, [2, 7, 9, True]),
    ],
)
def test_a_missing_count_is_not_zero(counts, expected):
    usage = LLM | {"llm.model_name": "gpt-4o"} | {f"llm.token_count.{key}": number for key, number in counts.items()}
    spans = ek.read_traces([span(1, None, usage), span(2, 1, usage)])
    *found, cost = (None if pd.isna(value) else value for value in spans.loc[1, "input_tokens":"cost_usd"])
    assert [*found, cost is not None] == expected
    assert spans["tokens"].sum() == ek.tracing.to_rows(spans)["tokens"][0] == expected[2]


def test_a_parent_s_own_tokens_are_not_taken_off_twice():
    spans = ek.read_traces([span(n, n - 1, {"llm.token_count.prompt": used}) for n, used in [(1, 2000), (2, 700)]])
    assert ek.tracing.to_rows(spans)["tokens"][0] == ek.read_traces(spans)["tokens"].sum() == 2000


@pytest.mark.parametrize("key", ["expected_tool_calls", "goldToolCalls", "reference_calls"])
def test_a_datasets_own_keys_on_a_message_are_no_calls(key):
    messages = [{"role": "assistant", "content": "Hello.", key: [{"name": "erase", "arguments": {}}]}]

    assert ek.agents.tool_calls(messages) == []


def test_a_calls_metadata_is_not_taken_for_unread_arguments():
    messages = [{"role": "assistant", "tool_calls": [{"name": "ping", "id": "1", "metadata": {"seconds": 1}}]}]

    assert ek.agents.tool_calls(messages) == [{"name": "ping", "arguments": {}}]
