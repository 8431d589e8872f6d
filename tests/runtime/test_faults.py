"""Each provider's errors get their right treatment: retry, fail the row, or stop the run."""

import socket
import time
from email.utils import formatdate

import pytest

import evalkit as ek
from evalkit.models.faults import Response
from tests.helpers import ask, classify, column, expected_labels, marked_rows
from tests.runtime.virtual import virtual_provider
from tests.servers import completion, error


def gemini(code, message, quota_id=""):
    details = [{"violations": [{"quotaId": quota_id}]}]
    return [{"error": {"code": code, "status": "RESOURCE_EXHAUSTED", "message": message, "details": details}}]


RETRIED = {
    "rate limit": (429, error("Rate limit reached. Please try again in 6ms.", "rate_limit_exceeded", "tokens")),
    "slow down": (429, error("Slow down.", "slow_down", "rate_limit_error")),
    "overloaded": (503, error("Overloaded.", "server_is_overloaded", "service_unavailable_error")),
    "anthropic overloaded": (529, error("Overloaded", None, "overloaded_error")),
    "gemini a minute": (429, gemini(429, "You exceeded your current quota. Please retry in 0.01s.", "PerMinute")),
    "azure unknown limits": (429, error("Busy", "429"), {"retry-after-ms": "5", "x-ratelimit-limit-tokens": "-1"}),
    "openrouter in-flight budget": (402, error("Too much in flight", 402), {"Retry-After": "0"}),
    "openrouter timeout": (408, error("Timed out", 408)),
    "error in a 200": (200, {"error": {"code": 502, "message": "Upstream failed"}}),
    "error in the choice": (200, {"choices": [{"message": {"content": "no"}, "error": {"code": 502}}]}),
    "finish reason error": (200, completion("no", finish="error")),
    "deepseek out of resources": (200, completion("no", finish="insufficient_system_resource")),
    "no choices": (200, {"choices": []}),
    "html": (200, "<html>Please wait</html>"),
    "broken json": (200, '{"choices": [{"mess'),
    "gateway page": (502, "<html>Bad gateway</html>"),
    "llama.cpp shared context": (500, error("Context size has been exceeded.", 500, "server_error")),
    "milliseconds": (429, error("Retry after 200 milliseconds.")),
    "unreadable retry-after": (429, error("Wait"), {"Retry-After": "soon"}),
}
ROW_FAILS = {
    "openai": ("too_long", 400, error("Input tokens exceed the configured limit of 9", "context_length_exceeded")),
    "whole tpm": ("too_long", 429, error("Request too large for gpt on tokens per min", "rate_limit_exceeded")),
    "anthropic": ("too_long", 400, error("prompt is too long: 300000 tokens")),
    "gemini": ("too_long", 400, gemini(400, "The input exceeds the maximum number of tokens allowed (9).")),
    "vllm": ("too_long", 400, {"object": "error", "message": "This model's maximum context length is 9 tokens."}),
    "llama.cpp": ("too_long", 400, error("the request exceeds the context", 400, "exceed_context_size_error")),
    "policy": ("filtered", 400, error("Not allowed.", "invalid_prompt")),
    "azure": (
        "filtered",
        400,
        error("Filtered", "content_filter", innererror={"code": "ResponsibleAIPolicyViolation"}),
    ),
    "openrouter": ("filtered", 403, error("This model requires moderation. Your input was flagged", 403)),
    "filtered reply": ("filtered", 200, completion("yes", finish="content_filter")),
    "refusal": ("refused", 200, completion(None, refusal="I can't help.")),
    "cut off": ("truncated", 200, completion("yes", finish="length")),
    "aborted": ("truncated", 200, completion("Yes, at first sight the", finish="abort")),
    **{
        finish: ("truncated", 200, completion("Yes, at first sight the", finish=finish))
        for finish in ("aborted", "MAX_TOKENS", "model_length", "model_context_window_exceeded", "repetition")
    },
    "gemini recitation": ("filtered", 200, completion(None, finish="content_filter: RECITATION")),
    "gemini safety": ("filtered", 200, completion("yes", finish="SAFETY")),
    "only thinking": ("unparsable", 200, completion([{"type": "thinking", "text": "Yes."}])),
    "moderation metadata": ("filtered", 403, error("Input blocked", 403, metadata={"flagged_input": "..."})),
    "tiny cap": ("truncated", 400, error("Could not finish because max_tokens or model output limit was reached")),
    "null content": ("unparsable", 200, completion(None)),
    "off the list": ("unparsable", 200, completion("perhaps")),
    "unknown 400": ("provider_error", 400, error("Something about this row.")),
}
BILLING_CODES = [
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "api_key_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "insufficient_quota",
    "billing_not_active",
    "enforced_spend_limit_reached",
]
RUN_STOPS = {
    **{code: ("credit", 429, error("No.", code)) for code in BILLING_CODES},
    "quota by type": ("credit", 429, error("No.", None, "insufficient_quota")),
    "anthropic cap": ("credit", 400, error("You have reached your specified API usage limits.")),
    "openrouter": ("credit", 402, error("Insufficient credits", 402)),
    "openrouter in a 200": ("credit", 200, error("Insufficient credits", 402)),
    "bad key": ("key was refused", 401, error("Incorrect API key", "invalid_api_key")),
    "gemini bad key": ("key was refused", 400, gemini(400, "API key not valid. Please pass a valid API key.")),
    "unknown model": ("model is unknown", 404, error("No such model", "model_not_found")),
    "wrong path": ("base_url", 404, "<html>Not found</html>"),
    "a day": ("allowance is spent", 429, error("Limit on requests per day (RPD)", "rate_limit_exceeded")),
    "gemini a day": ("allowance is spent", 429, gemini(429, "Retry in 3s", "GenerateRequestsPerDayPerProject")),
    "every request forbidden": ("rejects every request", 403, "<html>Not from your country</html>"),
    "every request invalid": ("rejects every request", 400, error("No.")),
}


@pytest.mark.parametrize("fault", RETRIED.values(), ids=RETRIED)
def test_a_passing_fault_is_retried(serve, fault):
    server = serve(lambda request: fault if request.number == 1 else completion())

    assert column(ask(server.model()), "label") == ["yes"]
    assert len(server.requests) == 2


@pytest.mark.parametrize(("code", "status", "body"), ROW_FAILS.values(), ids=ROW_FAILS)
def test_a_rows_own_fault_fails_it_alone_and_is_not_cached(serve, code, status, body):
    server = serve(lambda request: (status, body) if b"row 1." in request.raw else completion())

    result = ask(server.model(), 3)
    ask(server.model(), 3)

    assert column(result, "label") == ["yes", None, "yes"]
    assert result[1]["error"].startswith(f"{code}: ")
    assert result[1]["score"] is None
    assert len(server.requests) == 4


@pytest.mark.parametrize(("message", "status", "body"), RUN_STOPS.values(), ids=RUN_STOPS)
def test_what_no_retry_can_mend_stops_the_run(serve, message, status, body):
    server = serve(lambda request: (status, body))

    with pytest.raises(ek.RunStopped, match=message) as stop:
        ask(server.model(), 2000)

    assert len(server.requests) < 20
    assert len(stop.value.partial) == 2000
    assert stop.value.partial[-1]["error"].startswith("not_run: ")


def test_a_prompt_that_the_server_cut_in_silence_is_too_long(serve):
    server = serve(lambda request: completion(usage={"prompt_tokens": 4096, "completion_tokens": 5}))

    result = ek.llm_classify(
        [{"x": "word " * 10_000}, {"x": "word " * 3300}], "{x}", ["yes", "no"], model=server.model()
    )

    assert [row["error"] and row["error"][:8] for row in result] == ["too_long", None]


@pytest.mark.parametrize("finish", [None, "stop", "STOP", "eos", "end_turn", "stop_sequence", "COMPLETE"])
def test_other_servers_words_for_a_finished_reply_are_taken(serve, finish):
    assert column(ask(serve(lambda request: completion(finish=finish)).model()), "label") == ["yes"]


def test_ollamas_cut_is_seen_just_over_its_context_and_in_any_script(serve):
    reply = completion(usage={"prompt_tokens": 4096, "completion_tokens": 5}) | {"system_fingerprint": "fp_ollama"}
    rows = [{"x": "word " * 4000}, {"x": "東京" * 4000}, {"x": "word " * 3300}]

    result = ek.llm_classify(rows, "{x}", ["yes", "no"], model=serve(lambda request: reply).model())

    assert [row["error"] and row["error"][:8] for row in result] == ["too_long", "too_long", None]


def test_a_firewall_that_blocks_the_first_row_fails_it_alone_on_every_run(serve):
    server = serve(lambda request: (403, "<html>Blocked</html>") if b"row 0." in request.raw else completion())

    for _ in range(2):
        assert column(ask(server.model(concurrency=1), 5), "label") == [None, *["yes"] * 4]
    with pytest.raises(ek.RunStopped, match="403"):
        ask(server.model())


def test_a_key_that_is_forbidden_everything_stops_a_run_that_has_cached_rows():
    with virtual_provider() as provider:
        classify(marked_rows(3), provider.model())

        async def forbid(elapsed, body):
            return Response(403, {}, b"{}")

        provider.intercept = forbid
        with pytest.raises(ek.RunStopped, match="rejects every request"):
            classify(marked_rows(400), provider.model())

    assert len(provider.sent) < 25


def test_a_wrong_url_is_reported():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ek.RunStopped, match="Check base_url"):
            ask(ek.OpenAIModel("m", base_url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1"), 100)


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        (lambda: {"retry-after": "20"}, "Wait"),
        (lambda: {"retry-after-ms": "20000", "retry-after": "1"}, "Wait"),
        (lambda: {"retry-after": formatdate(time.time() + 22, usegmt=True)}, "Wait"),
        (dict, "Please try again in 0m20.5s."),
    ],
)
def test_nothing_is_sent_for_as_long_as_the_server_asks(headers, message):
    with virtual_provider(latency=0.5) as provider:

        async def throttle_once(elapsed, body):
            if len(provider.sent) == 1:
                return Response(429, headers(), b'{"error": {"message": "%s"}}' % message.encode())

        provider.intercept = throttle_once
        result = classify(marked_rows(50), provider.model())

    assert column(result, "label") == expected_labels(50)
    assert 20 <= provider.sent[1] < 24


def test_real_resets_and_bad_pages_lose_no_row(simulator):
    provider = simulator(faults=0.3)

    assert column(classify(marked_rows(200), provider.model()), "label") == expected_labels(200)
    assert provider.stats()["faults"] > 50
    assert provider.stats()["duplicates"] == 0


@pytest.mark.parametrize("text", ["a valid API key", "my spend limit", "the model T not found", "fix my grammar"])
def test_an_error_that_quotes_the_row_fails_only_that_row(serve, text):
    server = serve(lambda request: (400, error(f"Bad input: {text}")) if text.encode() in request.raw else completion())

    result = ek.llm_classify([{"x": text}, {"x": "fine"}], "{x}", ["yes", "no"], model=server.model(concurrency=1))

    assert [row["error"] and row["error"][:14] for row in result] == ["provider_error", None]
    assert ["response_format" in request.body for request in server.requests] == [True, True]


def test_rejected_rows_stop_a_run_only_if_nothing_was_ever_answered(serve):
    server = serve(lambda request: completion() if b"row 0." in request.raw else (400, error("No.")))

    assert [column(ask(server.model(), 30), "label").count("yes") for _ in range(2)] == [1, 1]
    with pytest.raises(ek.RunStopped, match="rejects every request"):
        ask(serve(lambda request: (400, error("No."))).model(), 5)
