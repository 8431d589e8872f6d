"""A reply that bends the API is still paid for, so it is read, charged and kept."""

import json
import math

import pydantic
import pytest

import evalkit as ek
from tests.helpers import ask, column
from tests.servers import completion, error

KEY = "test-Ab/cd+EF1234567890xyz"


def scored(logprobs):
    reply = completion()
    reply["choices"][0]["logprobs"] = logprobs
    return json.dumps(reply).encode()


@pytest.mark.parametrize(
    "body",
    [
        completion('{"explanation": "half an emoji \ud83d", "label": "yes"}'),
        scored({"content": [{"token": "x", "logprob": -math.inf}, {"token": "y", "logprob": math.nan}]}),
        scored({"content": [{"token": "HALF", "logprob": -1}]}).replace(b"HALF", b"\xe4\xb8"),
        b"\xef\xbb\xbf" + scored(None),
        scored([{"token": "yes", "logprob": -1}]),
        scored({"content": [None, 3]}),
        completion(usage={"prompt_tokens": 100.0, "completion_tokens": "10", "prompt_tokens_details": [{}]}),
    ],
)
def test_a_flaw_beside_the_verdict_costs_neither_it_nor_a_second_request(serve, body):
    server = serve(lambda request: body)

    first, again = (ask(server.model())[0] for _ in range(2))

    assert (first["label"], first["tokens"], again["label"], len(server.requests)) == ("yes", 110, "yes", 1)


@pytest.mark.parametrize("count", [0, -1])
def test_a_server_that_does_not_count_has_an_unknown_cost_and_keeps_to_the_budget(serve, count):
    server = serve(lambda request: completion(usage={"prompt_tokens": count, "completion_tokens": count}))

    with pytest.raises(ek.RunStopped, match="budget") as stop:
        ask(server.model(price=(1, 1)), 200, budget=0.005)

    assert 5 <= len(server.requests) <= 0.005 / 110e-6
    assert {(row["tokens"], row["cost_usd"]) for row in stop.value.partial} == {(None, None)}


@pytest.mark.parametrize(
    ("finish", "code"), [("content_filter: PROHIBITED_CONTENT", "filtered"), ("length", "truncated")]
)
@pytest.mark.parametrize("message", [{}, {"message": None}])
def test_a_choice_with_no_message_fails_for_its_reason_at_once(serve, finish, code, message):
    server = serve(lambda request: completion() | {"choices": [{"finish_reason": finish, **message}]})

    assert ask(server.model())[0]["error"].startswith(code)
    assert len(server.requests) == 1


def test_a_text_that_broke_off_is_asked_for_again(serve):
    server = serve(
        lambda request: completion("Half", finish="network_error") if request.number == 1 else completion("Whole")
    )

    assert ek.llm_generate([{"a": 1}], "{a}", model=server.model())[0]["output"] == "Whole"


@pytest.mark.parametrize(
    ("room", "needed", "refusal", "outcome"),
    [
        (4096, 1500, "max_tokens is too large: {}. This model supports at most 4096 completion tokens.", None),
        (3800, 2500, "max_tokens: {} > 3800, which is the maximum allowed number of output tokens", None),
        (596, 20, "This model's maximum context length is 4096 tokens. You requested {} for the completion.", None),
        (
            596,
            900,
            "This model's maximum context length is 4096 tokens. You requested {} for the completion.",
            "truncated",
        ),
        (0, 20, "This model's maximum context length is 4096 tokens.", "too_long"),
    ],
)
def test_a_budgets_output_cap_shrinks_to_what_the_server_has_room_for(serve, room, needed, refusal, outcome):
    def answer(request):
        if (cap := request.body["max_tokens"]) > room:
            return 400, error(refusal.format(cap))
        usage = {"prompt_tokens": 100, "completion_tokens": min(cap, needed)}
        return completion("Text", finish="length" if cap < needed else "stop", usage=usage)

    server = serve(answer)

    (row,) = ek.llm_generate([{"a": 1}], "{a}", model=server.model(price=(1, 1)), budget=5)

    assert (row["error"] and row["error"].split(":")[0]) == outcome
    assert len(server.requests) <= 5


def test_a_key_that_a_server_echoes_reaches_neither_the_cache_nor_an_error(serve):
    replies = [completion() | {"debug": f"Bearer {KEY}"}, completion(f"The key {KEY} is over its quota.")]
    server = serve(lambda request: json.dumps(replies[request.number - 1]).replace("/", "\\/"))
    refusing = serve(lambda request: (401, json.dumps(error(f"Bad key {KEY}")).replace("+", "\\u002B")))

    rows = ask(server.model(api_key=KEY), 2)
    with pytest.raises(ek.RunStopped, match="Bad key") as stop:
        ask(refusing.model(api_key=KEY))

    assert set(column(rows, "label")) == {"yes", None}
    assert KEY[-12:] not in f"{rows} {stop.value} {ek.cache.info().path.read_bytes()}"


def test_a_placeholder_for_a_key_stays_in_a_reply(serve):
    model = serve(lambda request: completion("Salt is not-needed.")).model(api_key="not-needed")

    assert ek.llm_generate([{"a": 1}], "{a}", model=model)[0]["output"] == "Salt is not-needed."


@pytest.mark.parametrize("name", ["api_base", "openai_api_base", "openai_api_key", "baseURL", "endpoint"])
def test_another_librarys_name_for_the_address_or_the_key_is_refused(name):
    with pytest.raises(ek.InputError, match="base_url="):
        ek.OpenAIModel("m", **{name: "http://127.0.0.1:9/v1"})


def test_a_wrapped_key_is_refused_and_not_shown():
    with pytest.raises(ek.InputError, match="must be text, not a SecretStr") as refusal:
        ek.OpenAIModel("m", api_key=pydantic.SecretStr(KEY))

    assert KEY not in str(refusal.value)
