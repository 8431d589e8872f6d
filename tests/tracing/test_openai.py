import asyncio
import gc
import json

import openai
import pydantic
import pytest

import evalkit as ek
from tests.helpers import column

ASK = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Rice?"}]}
USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
CALL = {"id": "c1", "type": "function", "function": {"name": "pantry", "arguments": '{"item":"rice"}'}}
RESPONSE = {
    "model": "gpt-4o-mini",
    "usage": {"input_tokens": 1000, "output_tokens": 100, "input_tokens_details": {"cached_tokens": 1000}},
    "output": [
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes."}]},
        {"type": "function_call", "call_id": "c1", **CALL["function"]},
    ],
}


def completion(finish_reason="stop", **message):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", **message}}
    return 200, {"model": "gpt-4o-mini", "choices": [choice], "usage": USAGE}


def chunk(**delta):
    return {"object": "chat.completion.chunk", "model": "gpt-4o-mini", "choices": [{"index": 0, "delta": delta}]}


STREAM = [
    chunk(role="assistant", content="Ye"),
    chunk(content="s."),
    chunk(tool_calls=[{**CALL, "index": 0, "function": {"name": "pantry", "arguments": '{"item":'}}]),
    chunk(tool_calls=[{"index": 0, "function": {"arguments": '"rice"}'}}]),
    {**chunk(), "choices": [], "usage": USAGE},
]


def connect(server, kind=openai.OpenAI, **options):
    return ek.wrap_openai(kind(base_url=server.url, api_key="hush", max_retries=0), **options)


def test_an_agent_loop_becomes_one_row_with_tokens_cost_and_tool_calls(server):
    client = connect(server)
    server.replies += [completion(tool_calls=[CALL]), completion(content="Yes.")]

    @ek.traceable(kind="tool")
    def look_up(item):
        return "2 kg"

    with ek.tracing.span("answer", input="Rice?") as root:
        messages = list(ASK["messages"])
        messages.append(client.chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message)
        messages.append({"role": "tool", "tool_call_id": "c1", "content": look_up("rice")})
        client.chat.completions.create(model="gpt-4o-mini", messages=messages, extra_headers={"X-Own": "hush"})

    spans = ek.read_traces()
    (row,) = ek.tracing.to_rows(spans).to_dict("records")
    assert (root.calls, root.tokens, row["tokens"]) == (2, 2200, 2200)
    assert root.cost_usd == row["cost_usd"] == pytest.approx(2 * (1000 * 0.15 + 100 * 0.6) / 1e6)
    assert (row["input"], row["output"]) == ("Rice?", "Yes.")
    assert row["tool_calls"] == [{"name": "pantry", "arguments": {"item": "rice"}}]
    assert row["messages"][1:3] == [{"role": "assistant", "content": None, "tool_calls": [CALL]}, messages[2]]
    assert "hush" not in spans.to_json(date_format="iso")


def assert_whole_stream_recorded():
    (span,) = ek.read_traces().to_dict("records")
    assert span["messages"][-1] == {"role": "assistant", "content": "Yes.", "tool_calls": [CALL]}
    assert (span["tokens"], span["error"], span["output"]) == (1100, None, "Yes.")


def test_a_stream_is_the_sdks_own_and_the_request_is_unchanged(server):
    server.replies.append((200, STREAM))
    stream = connect(server).chat.completions.create(**ASK, stream=True)

    assert type(stream) is openai.Stream
    assert [event.to_dict() for event in stream] == STREAM
    assert json.loads(server.received[0][2]) == ASK | {"stream": True}
    assert_whole_stream_recorded()


def test_an_async_stream(server):
    async def main():
        client = connect(server, openai.AsyncOpenAI)
        async with client, await client.chat.completions.create(**ASK, stream=True) as stream:
            return [event.to_dict() async for event in stream]

    server.replies.append((200, STREAM))
    assert asyncio.run(main()) == STREAM
    assert_whole_stream_recorded()


def test_the_stream_helper(server):
    server.replies.append((200, STREAM))
    with connect(server).chat.completions.stream(**ASK) as stream:
        assert stream.get_final_completion().choices[0].message.content == "Yes."
    assert_whole_stream_recorded()


@pytest.mark.parametrize("ending", ["closed", "dropped"])
def test_a_stream_left_early_keeps_what_arrived_and_its_tokens_are_unknown(server, ending):
    server.replies += [completion(content="Hm."), (200, STREAM)]
    client = connect(server)
    with ek.tracing.span("answer") as root:
        client.chat.completions.create(**ASK)
        stream = client.chat.completions.create(**ASK, stream=True)
    next(stream)
    if ending == "closed":
        stream.close()
        assert stream.response.is_closed
    else:
        del stream
        gc.collect()

    rows = ek.tracing.to_rows(ek.read_traces())
    assert (column(rows, "output"), column(rows, "tokens"), root.tokens) == (["Ye"], [None], None)


def test_errors_are_recorded_and_raised(server):
    server.replies += [(429, {"error": {"message": "Slow down"}}), (200, [STREAM[0], {"error": {"message": "Broke"}}])]
    client = connect(server)
    with pytest.raises(openai.RateLimitError):
        client.chat.completions.create(**ASK)
    with pytest.raises(openai.APIError, match="Broke"):
        list(client.chat.completions.create(**ASK, stream=True))

    refused, broken = ek.read_traces().to_dict("records")
    assert refused["error"].startswith("RateLimitError")
    assert (refused["input"], broken["error"], broken["output"]) == ("Rice?", "APIError: Broke", "Ye")


@pytest.mark.parametrize("reply", [{}, {"choices": 3, "usage": "many"}, "text", [{"choices": [7]}, {"usage": 1}, 5]])
def test_a_malformed_reply_reaches_the_app_as_it_would_untraced(server, reply):
    server.replies += [(200, reply)] * 2
    streamed = isinstance(reply, list)
    plain = openai.OpenAI(base_url=server.url, api_key="hush")
    results = [client.chat.completions.create(**ASK, stream=streamed) for client in (plain, connect(server))]

    assert list(results[0]) == list(results[1])
    assert len(ek.read_traces()) == 1


def test_responses_plain_and_streamed(server):
    events = [
        {"type": "response.output_text.delta", "delta": "Yes."},
        {"type": "response.completed", "response": RESPONSE},
    ]
    server.replies += [(200, RESPONSE), (200, events)]
    client, ask = connect(server), {"model": "gpt-4o-mini", "instructions": "Be brief.", "input": "Rice?"}

    assert client.responses.create(**ask).output_text == "Yes."
    assert len(list(client.responses.create(**ask, stream=True))) == 2

    spans = ek.read_traces()
    system = {"role": "system", "content": "Be brief."}
    reply = {"role": "assistant", "content": "Yes.", "tool_calls": [CALL]}
    assert column(spans, "messages") == [[system, *ASK["messages"], reply]] * 2
    assert column(spans, "cost_usd") == pytest.approx([(1000 * 0.075 + 100 * 0.6) / 1e6] * 2)


def test_every_way_to_call_gives_one_span_at_the_users_price(server):
    class Answer(pydantic.BaseModel):
        ripe: bool

    client = ek.wrap_openai(connect(server), price=(1, 10))
    embedded = {"model": "e", "data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 7, "total_tokens": 7}}
    server.replies += [*[completion(content='{"ripe": true}')] * 3, completion("length", content="{"), (200, embedded)]

    client.with_options(timeout=5).chat.completions.create(**ASK)
    assert client.chat.completions.with_raw_response.create(**ASK).parse().usage.total_tokens == 1100
    assert client.chat.completions.parse(**ASK, response_format=Answer).choices[0].message.parsed.ripe
    with pytest.raises(openai.LengthFinishReasonError):
        client.chat.completions.parse(**ASK, response_format=Answer)
    client.embeddings.create(model="e", input="rice")

    assert column(ek.read_traces(), "cost_usd") == pytest.approx([0.002] * 4 + [7e-6])


def test_an_unknown_model_has_tokens_and_no_cost(sim):
    client = ek.wrap_openai(openai.OpenAI(base_url=sim.url, api_key="test-key"))
    with ek.tracing.span("answer") as root:
        reply = client.chat.completions.create(model="sim", messages=iter(ASK["messages"]))
    assert (root.tokens, root.cost_usd) == (reply.usage.total_tokens, None)


def test_otlp_export_is_masked_and_reads_back_the_same(server):
    pytest.importorskip("opentelemetry.exporter.otlp.proto.http")
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    server.replies.append(completion(content="Yes.", tool_calls=[CALL]))
    mask = lambda path, text: text.replace("Rice", "[food]")  # noqa: E731
    ek.tracing.configure(project="cook", mask=mask, otlp_endpoint=server.url, otlp_headers={"team": "kitchen"})
    with pytest.raises(KeyError), ek.tracing.span("answer", input="Rice?"):  # noqa: PT012
        ek.traceable(lambda query: [f"Rice {n}" for n in range(200)], kind="retriever")("Rice?")
        connect(server).chat.completions.create(**ASK)
        raise KeyError("Rice")
    ek.tracing.flush()

    path, headers, body = server.received[1]
    exported = ek.read_traces(MessageToDict(ExportTraceServiceRequest.FromString(body)))
    assert (path, headers["team"], b"Rice" in body) == ("/v1/traces", "kitchen", False)
    assert exported.drop(columns="output_format").equals(ek.read_traces().drop(columns="output_format"))


def test_a_key_that_the_server_quotes_reaches_no_trace_and_no_experiment(server):
    client = ek.wrap_openai(openai.OpenAI(base_url=server.url, api_key="0a1b2c3d4e5f", max_retries=0))
    server.replies.append((401, {"error": {"message": "Wrong key: 0a1b2c3d4e5f"}}))

    made = ek.run_experiment([{"n": 1}], lambda n: client.chat.completions.create(**ASK), name="a", progress=False)

    for stored in (made.results.to_csv(), ek.read_traces().to_csv()):
        assert "Wrong key: [key]" in stored
        assert "0a1b2c3d4e5f" not in stored


def test_the_zeros_of_a_server_that_does_not_count_are_unknown_rather_than_free(server):
    status, reply = completion(content="Yes.")
    server.replies.append((status, reply | {"usage": dict.fromkeys(USAGE, 0)}))

    with ek.tracing.span("answer") as root:
        connect(server).chat.completions.create(**ASK)

    assert (root.tokens, root.cost_usd) == (None, None)
