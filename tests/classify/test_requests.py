"""What goes over the wire, and to which model."""

import copy
import json
import pickle

import openai
import pytest

import evalkit as ek
from tests.helpers import ask, classify, column, expected_labels, marked_rows
from tests.servers import completion, error

KEY = "sk-a-key-that-must-stay-secret"


def test_the_request_asks_for_the_explanation_first_and_sets_no_sampling_parameter(serve):
    server = serve(lambda request: completion())

    ask(server.model(temperature=None), provide_explanation=True, system_instruction="Be strict.")

    body = server.requests[0].body
    assert set(body) == {"model", "messages", "logprobs", "response_format"}
    schema = body["response_format"]["json_schema"]["schema"]
    assert list(schema["properties"]) == ["explanation", "label"]
    assert schema["properties"]["label"]["enum"] == ["yes", "no"]
    assert body["messages"][0]["content"].startswith("Be strict.")
    assert body["messages"][-1] == {"role": "user", "content": "Is row 0. fine?"}


def test_the_users_parameters_and_headers_are_sent(serve):
    server = serve(lambda request: completion())

    ask(server.model(api_key=KEY, temperature=0, extra_body={"top_k": 5}, extra_headers={"X-Team": "search"}))

    request = server.requests[0]
    assert (request.body["temperature"], request.body["top_k"]) == (0, 5)
    assert (request.headers["X-Team"], request.headers["Authorization"]) == ("search", f"Bearer {KEY}")


def test_the_model_is_the_argument_then_the_environment_then_the_hosted_default(serve, monkeypatch):
    server = serve(lambda request: completion())
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with pytest.raises(ek.InputError, match=r"OPENAI_API_KEY.*EVALKIT_MODEL.*model="):
        ask(None)

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    default = ask(None)
    monkeypatch.setenv("EVALKIT_MODEL", "from-env")

    assert [result[0]["model"] for result in (default, ask(None), ask("named"))] == ["gpt-6-luna", "from-env", "named"]
    assert [request.body.get("reasoning_effort") for request in server.requests] == ["none", None, None]


def test_models_that_charge_for_cache_writes_cache_only_a_long_fixed_prefix(serve):
    server = serve(lambda request: completion())
    rubric = "A long rubric. " * 400

    ask(server.model("gpt-6-luna"))
    ek.llm_classify([{"x": "row"}], rubric + "{x}", ["yes", "no"], model=server.model("gpt-6-luna"))
    ask(server.model("gpt-4.1"))

    short, long, older = (request.body for request in server.requests)
    assert short["prompt_cache_options"] == {"mode": "explicit"}
    assert "breakpoint" not in json.dumps(short)
    assert long["messages"][-1]["content"] == [
        {"type": "text", "text": rubric, "prompt_cache_breakpoint": {"mode": "explicit"}},
        {"type": "text", "text": "row"},
    ]
    assert "prompt_cache_options" not in older


@pytest.mark.parametrize(("name", "marked"), [("openai/gpt-6-luna", [True, True]), ("my-deployment", [False, True])])
def test_such_a_model_is_known_behind_a_gateways_or_a_deployments_name(serve, name, marked):
    server = serve(lambda request: completion() | {"model": "gpt-6-luna-2026-09-22"})

    ask(server.model(name, concurrency=1), 2)

    assert ["prompt_cache_options" in request.body for request in server.requests] == marked


def test_a_refused_parameter_of_ours_is_learnt_once(simulator):
    provider = simulator(unsupported="response_format,logprobs")

    with pytest.warns(ek.EvalkitWarning) as told:
        result = classify(marked_rows(200), provider.model(), provide_explanation=True)
    rejected = provider.stats()["rejected"]
    classify(marked_rows(20, size=5), provider.model())

    assert column(result, "label") == expected_labels(200)
    assert set(column(result, "explanation")) == {"The marker says so."}
    assert set(column(result, "confidence")) == {None}
    assert 2 <= rejected == provider.stats()["rejected"] < 20
    assert sorted(str(one.message).rpartition(", so ")[2] for one in told if one.category is ek.EvalkitWarning) == [
        "confidence is null.",
        "its replies are read as text.",
    ]


def test_a_parameter_refused_with_some_settings_is_still_sent_with_others(serve):
    def reply(request):
        reasons = request.body.get("reasoning_effort") != "none"
        return (400, error("No.", param="logprobs")) if reasons and "logprobs" in request.body else completion()

    server = serve(reply)
    with pytest.warns(ek.EvalkitWarning, match="confidence is null"):
        ask(server.model())
    ask(server.model(reasoning_effort="none"))

    assert ["logprobs" in request.body for request in server.requests] == [True, False, True]


def test_reasoning_is_turned_off_for_tools_only_where_the_model_insists(serve):
    def reply(request):
        if "tools" in request.body and request.body.get("reasoning_effort") != "none":
            return 400, error("Function tools with reasoning_effort are not supported.", param="reasoning_effort")
        return completion('{"message": "Hello.", "status": "done"}')

    server = serve(reply)
    with pytest.warns(ek.EvalkitWarning, match='sent with reasoning_effort="none"'):
        results = ek.agents.simulate(
            "library", server.model(), model=server.model(), max_turns=1, progress=False
        ).results

    assert results["error"].isna().all()
    assert not any("reasoning_effort" in request.body for request in server.requests if "tools" not in request.body)
    with pytest.raises(ek.RunStopped, match="refused 'reasoning_effort'"):
        ek.agents.simulate("library", server.model(reasoning_effort="low"), model=server.model(), progress=False)


@pytest.mark.parametrize(
    "refusal",
    [
        error("Not supported.", None, param="logprobs"),
        [{"error": {"code": 400, "message": 'Unknown name "logprobs": Cannot find field.'}}],
        error("This model does not support logprobs or response_format."),
        error("logprobs is only supported when reasoning_effort is 'none'."),
        {"object": "error", "message": "Log probabilities are not enabled"},
    ],
)
@pytest.mark.parametrize("status", [400, 403])
def test_a_refusal_is_recognised_in_each_servers_words(serve, refusal, status):
    server = serve(lambda request: (status, refusal) if "logprobs" in request.body else completion())

    with pytest.warns(ek.EvalkitWarning):
        assert ask(server.model(reasoning_effort="low"))[0]["label"] == "yes"


def test_a_refused_parameter_of_the_users_stops_the_run(simulator):
    with pytest.raises(ek.RunStopped, match="refused 'temperature'"):
        classify(marked_rows(50), simulator(unsupported="temperature").model(temperature=0))


@pytest.mark.parametrize("client", [openai.AzureOpenAI, openai.AsyncAzureOpenAI])
def test_azure_works_through_a_client(serve, client):
    server = serve(lambda request: (500, error("Oops")) if request.number == 1 else completion())
    azure = client(azure_endpoint=server.root, api_version="2026-01-01", api_key=KEY)

    result = ask(ek.OpenAIModel("my-deployment", client=azure), 3)

    assert column(result, "label") == ["yes"] * 3
    assert {request.path for request in server.requests} == {
        "/openai/deployments/my-deployment/chat/completions?api-version=2026-01-01"
    }
    assert server.requests[0].headers["api-key"] == KEY
    assert azure.max_retries == 2


def test_a_proxy_is_honoured(serve, monkeypatch):
    proxy, origin = serve(lambda request: completion()), serve(lambda request: completion("no"))
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", proxy.root)

    assert ask(origin.model())[0]["label"] == "yes"
    assert proxy.requests[0].path == f"{origin.url}/chat/completions"


@pytest.mark.parametrize(
    "reply",
    [
        completion("no", reasoning="yes, surely", reasoning_content="yes"),
        completion("<think>yes, I think</think>no"),
        completion([{"type": "thinking", "thinking": "yes"}, {"type": "text", "text": "no"}]),
    ],
)
def test_thinking_is_not_the_verdict(serve, reply):
    assert ask(serve(lambda request: reply).model())[0]["label"] == "no"


def test_a_key_reaches_no_error_repr_pickle_or_cache(serve, home):
    server = serve(lambda request: completion() if request.number == 1 else (401, error(f"Incorrect key {KEY}")))
    model = server.model(api_key=KEY)
    ask(model)

    with pytest.raises(ek.RunStopped) as stop:
        ask(model, 2)

    assert KEY not in f"{stop.value!r} {stop.value.partial} {model!r} {vars(model)}"
    assert KEY.encode() not in pickle.dumps(model)
    assert not any(KEY.encode() in file.read_bytes() for file in home.iterdir())


@pytest.mark.parametrize(("own", "sent"), [(None, "sk-another"), ("EMPTY", "no-key")])
def test_an_unpickled_model_shares_the_cache_and_finds_its_key(serve, monkeypatch, own, sent):
    server = serve(lambda request: completion())
    ask(model := server.model(api_key=own, temperature=0))
    monkeypatch.setenv("OPENAI_API_KEY", "sk-another")

    assert column(ask(pickle.loads(pickle.dumps(model)), 2), "cached") == [True, False]
    assert server.requests[-1].headers["Authorization"] == f"Bearer {sent}"


def test_a_model_with_its_own_key_never_sends_the_environments(serve, monkeypatch):
    server, own = serve(lambda request: completion()), "gateway-0123456789abcdefghij"
    monkeypatch.setenv("OPENAI_API_KEY", "sk-another")
    model = server.model(api_key=own)

    with pytest.raises(ek.InputError, match="lost its api_key"):
        ask(pickle.loads(pickle.dumps(model)))
    ask(copy.copy(model))
    monkeypatch.setenv("OPENAI_API_KEY", own)
    ask(pickle.loads(pickle.dumps(model)), cache=False)

    assert [request.headers["Authorization"] for request in server.requests] == [f"Bearer {own}"] * 2


@pytest.mark.parametrize(
    ("header", "requests"),
    [("x-portkey-config", 2), ("x-portkey-trace-id", 1), ("x-route", 2), ("x-portkey-api-key", 1), ("X-Signature", 1)],
)
def test_a_header_is_in_the_cache_key_where_it_may_choose_the_model(serve, header, requests):
    server = serve(lambda request: completion())

    for value in ("first", "second"):
        ask(server.model(extra_headers={header: value}))

    assert len(server.requests) == requests


def test_without_a_key_openai_can_be_estimated_but_is_not_called():
    rows = [{"output": "Hello."}]

    assert ek.estimate_cost(rows, ek.templates.TOXICITY, model="gpt-6-luna").cost_usd > 0
    with pytest.raises(ek.InputError, match="needs a key"):
        ek.llm_classify(rows, ek.templates.TOXICITY, model="gpt-6-luna", budget=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base_url": "localhost:8000"}, "must begin with http"),
        ({"rpm": 0}, "positive number"),
        ({"price": 0.1}, r"\(input, output\)"),
        ({"max_retries": 0}, "Leave max_retries out"),
        ({"default_headers": {"a": "b"}}, "option of the openai client"),
        ({"n": 3}, "votes="),
        ({"stream": True}, "leave it out"),
        ({"api_key": "sk-ab\ncd"}, "line break"),
        ({"client": "not a client"}, "openai client"),
    ],
)
def test_unusable_settings_are_refused(options, message):
    with pytest.raises(ek.InputError, match=message):
        ek.OpenAIModel("m", **{"base_url": "http://127.0.0.1:9/v1", **options})
