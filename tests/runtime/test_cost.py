import pytest
from genai_prices import Usage, calc_price

import evalkit as ek
from tests.helpers import ask, classify, column, marked_rows
from tests.runtime.virtual import virtual_provider
from tests.servers import completion, error

PRICE = (2.0, 10.0)


def billed(provider):
    seen = provider.stats()
    return (seen["prompt_tokens"] * PRICE[0] + seen["completion_tokens"] * PRICE[1]) / 1e6


@pytest.mark.parametrize("prompt", [5000, 272_000, 272_001])
def test_cached_and_reasoning_tokens_are_priced_as_parts_of_their_totals(serve, prompt):
    usage = {
        "prompt_tokens": prompt,
        "completion_tokens": 700,
        "total_tokens": prompt + 700,
        "prompt_tokens_details": {"cached_tokens": 2000, "cache_write_tokens": 1000},
        "completion_tokens_details": {"reasoning_tokens": 690},
    }
    row = ask(serve(lambda request: completion(usage=usage)).model("gpt-6-luna"))[0]

    listed = Usage(input_tokens=prompt, output_tokens=700, cache_read_tokens=2000, cache_write_tokens=1000)
    assert row["cost_usd"] == pytest.approx(float(calc_price(listed, "gpt-6-luna").total_price))
    assert row["tokens"] == prompt + 700


@pytest.mark.parametrize("name", ["my-finetune", "deepseek-r1", "gpt-oss-20b"])
def test_an_unknown_price_is_null_and_no_budget_can_be_kept(sim, name):
    with pytest.raises(ek.InputError, match="price="):
        classify(marked_rows(1), sim.model(name), budget=1)
    assert sim.stats()["requests"] == 0
    assert ek.estimate_cost(marked_rows(1), ek.templates.HALLUCINATION, model=sim.model(name)).cost_usd is None

    row = classify(marked_rows(1), sim.model(name))[0]

    assert row["cost_usd"] is None
    assert row["tokens"] > 0


def test_unreported_usage_is_null(serve):
    row = ask(serve(lambda request: completion() | {"usage": None}).model(price=PRICE))[0]

    assert (row["label"], row["tokens"], row["cost_usd"]) == ("yes", None, None)


@pytest.mark.parametrize("size", [0, 2000])
def test_an_estimate_sends_nothing_and_comes_close(sim, size):
    rows, model = marked_rows(50, size), sim.model(price=PRICE)

    estimate = ek.estimate_cost(rows + rows, ek.templates.HALLUCINATION, model=model)
    assert sim.stats()["requests"] == 0
    classify(rows, model)

    assert estimate.calls == 50
    assert estimate.input_tokens == pytest.approx(sim.stats()["prompt_tokens"], rel=0.05)
    assert estimate.cost_usd == pytest.approx(billed(sim), rel=0.1)
    again = ek.estimate_cost(marked_rows(60, size), ek.templates.HALLUCINATION, model=model, batch=True)
    assert (again.calls, again.cached) == (10, 50)
    assert again.cost_usd == pytest.approx(estimate.cost_usd / 10, rel=0.01)


def test_an_estimate_counts_every_vote_and_runs_no_code_of_the_users(sim):
    called = []

    estimate = ek.estimate_cost(
        marked_rows(4), [ek.templates.HALLUCINATION, lambda output: called.append(1)], model=sim.model(), votes=3
    )

    assert (estimate.calls, called) == (12, [])


@pytest.mark.parametrize(("size", "budget", "settings"), [(1500, 0.1, {}), (0, 0.1, {}), (1500, 0.5, {"faults": 0.05})])
def test_a_budget_is_never_exceeded_and_is_nearly_used(size, budget, settings):
    with virtual_provider("hosted", **settings) as provider:
        with pytest.raises(ek.RunStopped, match="budget") as stop:
            classify(marked_rows(1000, size), provider.model(price=PRICE), budget=budget)

        assert 0.9 * budget <= billed(provider) <= budget
        assert sum(cost or 0 for cost in column(stop.value.partial, "cost_usd")) == pytest.approx(billed(provider))
        assert {error[:7] for error in column(stop.value.partial, "error") if error} == {"not_run"}


def test_a_budget_holds_against_a_server_that_bills_the_worst(serve):
    def worst(request):
        prompt = sum(len(message["content"].encode()) for message in request.body["messages"])
        bills.append((prompt * PRICE[0] + request.body["max_tokens"] * PRICE[1]) / 1e6)
        return completion(usage={"prompt_tokens": prompt, "completion_tokens": request.body["max_tokens"]})

    bills = []
    with pytest.raises(ek.RunStopped):
        ask(serve(worst).model(price=PRICE), 100, budget=0.02)

    assert 0.018 < sum(bills) <= 0.02


def test_one_row_beyond_the_budget_does_not_stop_the_others(sim):
    rows = marked_rows(5)
    rows[0]["reference"] = "long " * 100_000

    with pytest.raises(ek.RunStopped) as stop:
        classify(rows, sim.model(price=PRICE), budget=0.05)

    assert [row["label"] is None for row in stop.value.partial] == [True, False, False, False, False]


def test_a_budgets_cap_grows_for_a_reasoning_model_and_takes_the_name_that_the_server_knows(serve):
    def reasoner(request):
        if "max_tokens" in request.body:
            return 400, error(
                "'max_tokens' is not supported. Use 'max_completion_tokens' instead.", "unsupported_parameter"
            )
        cap = request.body["max_completion_tokens"]
        usage = {"prompt_tokens": 50, "completion_tokens": min(cap, 900)}
        return completion(usage=usage) if cap >= 900 else completion("", finish="length", usage=usage)

    assert column(ask(serve(reasoner).model(price=PRICE), 10, budget=1), "label") == ["yes"] * 10


@pytest.mark.parametrize("budget", [-1, "5", True, float("nan")])
def test_a_budget_must_be_an_amount(budget):
    with pytest.raises(ek.InputError, match="dollars"):
        ask(ek.ScriptedModel("yes"), budget=budget)


def test_a_budget_holds_against_a_server_that_ignores_the_cap(serve):
    server = serve(lambda request: completion(usage={"prompt_tokens": 50, "completion_tokens": 2000}))

    with pytest.raises(ek.RunStopped):
        ask(server.model(price=PRICE), 100, budget=0.1)

    assert 0 < len(server.requests) * (50 * PRICE[0] + 2000 * PRICE[1]) / 1e6 <= 0.1


def test_under_a_tight_budget_a_hung_request_is_still_resent():
    with virtual_provider("flaky") as provider, pytest.raises(ek.RunStopped) as stop:
        classify(marked_rows(1000, 1500), provider.model(price=(1, 4)), budget=0.2)

    assert {error[:7] for error in column(stop.value.partial, "error") if error} == {"not_run"}


def test_the_flex_tier_is_not_halved_again_in_a_batch(sim):
    def cost(batch, **settings):
        model = sim.model("gpt-6-luna", **settings)
        return ek.estimate_cost(marked_rows(3), ek.templates.HALLUCINATION, model=model, batch=batch).cost_usd

    assert cost(True, service_tier="flex") == pytest.approx(cost(True)) == pytest.approx(cost(False) / 2)


def thinker(needs):
    """Answers once its cap allows `needs(request)` tokens."""

    def answer(request):
        cap, needed = request.body["max_tokens"], needs(request)
        usage = {"prompt_tokens": 50, "completion_tokens": min(cap, needed)}
        return completion(usage=usage) if cap >= needed else completion("", finish="length", usage=usage)

    return answer


def test_only_the_first_rows_pay_to_find_a_reasoning_models_cap(serve):
    server = serve(thinker(lambda request: 600))

    assert column(ask(server.model(price=PRICE), 100, budget=100), "label") == ["yes"] * 100
    assert len(server.requests) <= 100 + 2 * 8


def test_a_row_that_never_ends_raises_no_other_rows_cap(serve):
    server = serve(thinker(lambda request: 10**6 if b"row 0." in request.raw else 5))

    rows = ask(server.model(price=PRICE, concurrency=1), 40, budget=0.45)

    assert rows[0]["error"].startswith("truncated")
    assert column(rows[1:], "label") == ["yes"] * 39
    assert {request.body["max_tokens"] for request in server.requests if b"row 0." not in request.raw} == {64}
