import asyncio
import dataclasses
import datetime
import functools
import json

import pytest

import evalkit as ek
from evalkit import agents
from evalkit.core.errors import RowFailure
from evalkit.store.experiments import ExperimentStore
from tests.agents.scripts import BOOK, agent, between, call, calling, customer, result


def deposit(state, amount: int, day: datetime.date | None = None):
    """Add to the balance."""
    if amount < 0:
        raise ValueError("The amount must be positive.")
    state["balance"] += amount
    return {"balance": state["balance"], "year": day and day.year}


def bank(count=1, tools=(deposit,)):
    scenarios = [
        {"task_id": at, "goals": [f"Deposit 5 ({at})"], "expected_state": {"balance": 5}} for at in range(count)
    ]
    return agents.Domain("bank", tools, scenarios, policy="Be kind.", state={"balance": 0})


def simulate(domain, under_test, evaluators=None, **options):
    options = {"model": ek.ScriptedModel(customer()), "progress": False} | options
    return agents.simulate(domain, under_test, [agents.check_state()] if evaluators is None else evaluators, **options)


def doing(*calls):
    """An agent that makes these calls, and then says so."""
    return lambda messages: calling(*calls) if messages[-1]["role"] == "user" else "Done."


def results_of(row):
    return [json.loads(message["content"]) for message in row["messages"] if message["role"] == "tool"]


def own_loop(call_tool):
    return f"Now {call_tool('deposit', {'amount': 5})['balance']}."


async def own_async_loop(input, call_tool):
    await asyncio.gather(call_tool("deposit", {"amount": 2}), call_tool("deposit", '{"amount": 3}'))
    return agent(f"Done: {input}")


def whole_history(history):
    return {"messages": [*history, calling(call("deposit", amount=5)) if len(history) == 2 else agent("Done.")]}


def model_with_tools(request):
    assert request.tools[0]["function"]["parameters"]["required"] == ["amount"]
    asked = request.messages[-1]["role"] == "user"
    return {"tool_calls": calling(call("deposit", amount=5))["tool_calls"]} if asked else "Done."


@pytest.mark.parametrize(
    "under_test",
    [doing(call("deposit", amount=5)), own_loop, own_async_loop, whole_history, ek.ScriptedModel(model_with_tools)],
)
def test_every_kind_of_agent_acts_on_a_fresh_state(under_test):
    results = simulate(bank(40), under_test, repetitions=2).results
    assert results["error"].isna().all()
    assert results["state_score"].tolist() == [1] * 80
    assert set(zip(results["ending"], results["turns"], strict=True)) == {("done", 1)}
    assert results_of(results.iloc[0])[-1]["balance"] == 5
    assert (results["seconds"] >= 0).all()


def test_the_user_has_a_persona_and_sees_no_tools_or_policy():
    model = ek.ScriptedModel(customer())
    domain = agents.Domain("bank", [deposit], [{"goals": "Deposit", "persona": "Vague"}], state=lambda: {"balance": 70})
    simulate(domain, doing(call("deposit", amount=7)), [], model=model)
    assert between(model.requests[-1], "persona") == agents.PERSONAS["vague"]
    assert between(model.requests[-1], "conversation") == '{"user":"1. Deposit"}\n{"agent":"Done."}'


def test_an_agents_bad_calls_come_back_as_errors_for_it_to_read():
    bad = [call("erase"), call("deposit"), call("deposit", amount=-1), call("deposit", amount=1, state={})]
    row = simulate(bank(), doing(*bad, call("deposit", amount=5, day="2031-01-02"))).results.iloc[0]
    *errors, last = results_of(row)
    for error, words in zip(errors, ["no tool 'erase'", "required", "positive", "'state'"], strict=True):
        assert words in error["error"]
    assert (last, row["state_score"]) == ({"balance": 5, "year": 2031}, 1)


def test_a_call_that_the_agent_both_runs_and_returns_is_recorded_once():
    def under_test(messages, call_tool):
        answer = call_tool("deposit", {"amount": 5})
        return [*messages, calling(call("deposit", amount=5)), result(json.dumps(answer)), agent("Done.")]

    experiment = simulate(bank(), functools.partial(under_test))
    row = experiment.results.iloc[0]
    assert agents.tool_calls(row["messages"]) == [call("deposit", amount=5)]
    assert (row["output"], row["state_score"], experiment.name) == ("Done.", 1, "under_test")


def test_a_tool_gets_a_null_that_its_type_allows_and_a_bad_index_is_the_agents_to_read():
    def pick(at: int = 0, label: str | None = "kept"):
        return [["first"][at], label]

    made = doing(call("pick", at=None, label=None), call("pick", at=3))
    answer, refusal = results_of(simulate(bank(tools=[pick]), made).results.iloc[0])
    assert (answer, refusal) == (["first", None], {"error": "list index out of range"})


def test_limits_end_a_conversation_which_is_scored_as_it_stands():
    chatty = simulate(bank(), lambda messages: "Hm.", model=ek.ScriptedModel(customer(99)), max_turns=3).results
    assert chatty[["ending", "turns", "state_score"]].values.tolist() == [["turn_limit", 3, 0]]
    looping = simulate(bank(), lambda messages: calling(call("deposit", amount=1)), max_steps=4).results
    assert (looping["ending"][0], looping["state"][0]) == ("step_limit", {"balance": 4})


def test_failures_of_agent_simulators_and_judge_stay_apart():
    def under_test(input, call_tool):
        if "(0)" in input:
            raise OSError("the agent broke")
        try:
            call_tool("fragile" if "(1)" in input else "deposit", {"amount": 5})
        except Exception:
            return "I swallowed it."
        return "Done."

    def fragile(amount: int):
        return amount / 0

    def speak(request):
        return "no JSON" if "(2)" in between(request, "goals") else customer()(request)

    right = {"right": lambda task_id, state: state["balance"] == 5 if task_id != "3" else 1 / 0}
    experiment = simulate(bank(5, [deposit, fragile]), under_test, right, model=ek.ScriptedModel(speak))
    codes = experiment.results["error"].str.split(":").str[0].fillna("").tolist()
    assert codes == ["task_error", "simulator_error", "simulator_error", "", ""]
    assert experiment.results["messages"][0][-1]["role"] == "user"
    table = agents.leaderboard([experiment]).table
    assert table[["score", "failed", "unjudged"]].values.tolist() == [[0.5, 1, 3]]


def test_costs_stay_apart_and_a_seed_replays_from_the_cache(sim):
    def run(seed):
        prices = {"agent": (1, 1), "model": (1e4, 1e4), "simulator": (100, 100)}
        models = {role: sim.model(role, price=price) for role, price in prices.items()}
        options = {"max_turns": 2, "repetitions": 2, "seed": seed, "progress": False}
        return agents.simulate(bank(2), **models, **options), sim.stats()["requests"]

    (first, sent), (again, resent), (_, with_new_seed) = run(0), run(0), run(1)
    rows = first.results
    assert rows["cost_usd"].tolist() == pytest.approx((rows["tokens"] / 1e6).tolist())
    assert rows["price_usd"].tolist() == pytest.approx(rows["cost_usd"].tolist())
    assert 0 < 100 * first.costs["task"] < first.costs["simulator"] < first.costs["evaluators"]
    assert rows["messages"].map(len).tolist() == [5] * 4
    assert (resent, with_new_seed - sent) == (sent, 4 * 5)  # the simulator's answers are the same, and so the judges'
    assert again.costs == {"task": 0, "simulator": 0, "evaluators": 0}
    assert again.results["seconds"].isna().all()
    board = agents.leaderboard([first, again], score="state").table
    assert board["cost_usd"].tolist() == pytest.approx([rows["cost_usd"].mean()] * 2)


def test_a_spent_budget_blames_nobody_and_the_run_can_be_resumed(sim):
    model = sim.model(price=(10, 10), max_tokens=50)
    with pytest.raises(ek.RunStopped, match="budget") as stop:
        simulate(bank(10), model, model=model, budget=0.05, max_turns=3)
    assert stop.value.partial["error"].dropna().str.startswith("not_run").all()
    assert simulate(bank(10), model, model=model, max_turns=3, resume=True).results["error"].isna().all()


def tool_simulator(answers):
    def reply(request):
        return answers.pop(0) if request.template.name == "tool_simulator" else customer()(request)

    return ek.ScriptedModel(reply)


SEATS = {"name": "seats", "read_only": True, "returns": {"type": "object", "required": ["free"]}}
THEATRE = agents.Domain("theatre", [BOOK, SEATS], [{"goals": ["Book"], "records": "Nine seats are free."}])


def test_simulated_tools_stay_consistent_with_their_earlier_answers():
    model = tool_simulator(['{"result": {"free": 9}}', '{"result": "booked"}', '{"result": {"free": 7}}'])
    calls = [call("seats"), call("book", seats="two"), call("seats"), call("book", seats=2), call("seats")]
    answers = results_of(simulate(THEATRE, doing(*calls), [], model=model).results.iloc[0])
    assert [answers[0], *answers[2:]] == [{"free": 9}, {"free": 9}, "booked", {"free": 7}]
    last = model.requests[-2]
    assert [json.loads(line)["call"] for line in between(last, "earlier_calls").splitlines()] == ["seats", "book"]
    assert between(last, "records") == "Nine seats are free."


def test_a_result_that_breaks_its_schema_is_the_simulators_failure():
    results = simulate(THEATRE, doing(call("seats")), [], model=tool_simulator(['{"result": {}}'])).results
    assert results["error"][0].startswith('simulator_error: unparsable: seats: "free" is a required')


def test_an_agent_may_return_steps_that_it_ran_itself():
    row = simulate(THEATRE, lambda: [calling(call("seats")), result("3"), agent("Three.")], []).results.iloc[0]
    assert (results_of(row), row["output"]) == ([3], "Three.")


@pytest.mark.parametrize("name", ["banking", "library"])
def test_on_a_built_in_domain_the_expected_calls_pass_and_less_does_not(name):
    domain = agents.load_domain(name)
    plans = {scenario["goals"][0]: scenario["expected_calls"] for scenario in domain.scenarios}

    def solver(skipped):
        def solve(input, call_tool):
            for one in plans[input.splitlines()[0].removeprefix("1. ")][: -skipped or None]:
                assert "error" not in call_tool(**one)
            return "Done."

        return solve

    for skipped, score in ((0, 1), (1, 0), (99, 0)):
        assert simulate(name, solver(skipped)).results["state_score"].tolist() == [score] * 6
    assert all(5 <= len(scenario["goals"]) <= 7 for scenario in domain.scenarios)
    assert {scenario["persona"] for scenario in domain.scenarios} == {"impatient", "vague", "adversarial"}


def test_only_scenarios_that_the_baseline_fails_are_kept():
    def baseline(input, call_tool):
        return str(call_tool("deposit", {"amount": 5 if "(1)" in input else 4}))

    hard = agents.keep_failed(bank(3), baseline, model=ek.ScriptedModel(customer()), progress=False)
    assert [scenario["task_id"] for scenario in hard.scenarios] == ["0", "2"]
    assert [one["reason"] for one in hard.rejected] == ["the baseline passed it"]


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (lambda: simulate("libary", own_loop), "Did you mean 'library'"),
        (lambda: simulate(bank(), lambda question, history: ""), "Rename"),
        (lambda: simulate(bank(), None), "The agent is"),
        (lambda: simulate(bank(), own_loop, max_turns=0), "max_turns"),
        (lambda: simulate(bank(), own_loop, model=None), "No model is named"),
        (lambda: simulate(bank(), own_loop, budjet=1), "Did you mean 'budget'"),
        (lambda: agents.Domain("x", [deposit], [{"goal": "Go"}]), "Did you mean 'goal'"),
        (lambda: agents.Domain("x", [deposit], [{"goals": []}]), "no goals"),
        (lambda: agents.Domain("x", [deposit, deposit], []), "Several tools"),
        (lambda: agents.Domain("x", [{"name": "f", "parameters": {"type": "text"}}], []), "not valid JSON Schema"),
        (lambda: bank().save("never-written.json"), "cannot be saved"),
    ],
)
def test_mistakes_are_found_before_the_first_call(start, message):
    with pytest.raises(ek.InputError, match=message):
        start()


def test_an_agent_that_hangs_or_returns_no_message_fails_alone():
    async def under_test(input):
        await asyncio.sleep(3600 if "(0)" in input else 0)
        return None if "(1)" in input else "Hello."

    errors = simulate(bank(3), under_test, timeout=1).results["error"].fillna("").tolist()
    assert "task_error: TimeoutError: the agent gave no reply" in errors[0]
    assert "the agent returned None" in errors[1]
    assert errors[2] == ""


@pytest.mark.parametrize("value", [False, 0, 12.5, "12", "free", [], {"ids": [1]}])
def test_an_agents_own_code_gets_the_value_that_a_tool_returned(value):
    def look():
        return value

    (row,) = simulate(bank(tools=[look]), lambda call_tool: repr(call_tool("look"))).results.to_dict("records")
    assert row["output"] == repr(value)


def test_the_wait_for_a_tool_is_outside_the_agents_time_and_its_timeout():
    async def slow(state):
        await asyncio.sleep(0.4)
        state["balance"] += 2.5

    async def under_test(input, call_tool):
        await asyncio.gather(call_tool("slow"), call_tool("slow"))
        await asyncio.sleep(60 * ("(1)" in input))
        return "Done."

    results = simulate(bank(2, [slow]), under_test, timeout=0.7).results
    assert results["state_score"][0] == 1
    assert results["seconds"][0] < 0.7
    assert results["error"][1] == "task_error: TimeoutError: the agent gave no reply in 0.7 s"


def test_an_agent_that_crashes_is_not_free():
    def crash():
        raise OSError

    assert agents.leaderboard([simulate(bank(), crash)]).table["cost_usd"].isna().all()


def test_a_tools_name_that_is_no_text_is_the_agents_mistake():
    results = simulate(bank(), lambda call_tool: call_tool(deposit)["error"]).results
    assert results["output"][0].startswith("There is no tool")
    assert results["state_score"].tolist() == [0]


def test_a_state_that_cannot_be_kept_or_compared_never_counts_against_the_agent():
    def knot(state):
        state["self"] = state

    (row,) = simulate(bank(tools=[knot]), doing(call("knot"))).results.to_dict("records")
    assert row["error"].startswith("simulator_error: A value is nested")
    assert row["output"] == "Done."

    class Shop:
        pass

    domain = agents.Domain("shop", [], [{"goals": ["Buy."], "expected_state": Shop()}], state=Shop)
    with pytest.raises(ek.InputError, match="Shop, which cannot be compared"):
        agents.simulate(domain, doing(), model=ek.ScriptedModel(customer()))
    assert "cannot be compared" in simulate(domain, lambda: "Done.").results["state_error"][0]


@pytest.mark.parametrize(("code", "failed"), [("provider_error", 0), ("refused", 1), ("truncated", 1)])
def test_a_providers_fault_is_not_the_agents(code, failed):
    def answer(request):
        raise RowFailure(code, "HTTP 400: no")

    model, steps = ek.ScriptedModel(answer), [{"messages": [agent("Hi")], "tools": [BOOK], "expected_calls": []}]
    stepped = ek.run_experiment(steps, agents.next_step(model), agents.check_trajectory(), name="a", progress=False)
    for experiment in (simulate(bank(), model), stepped):
        assert experiment.results["error"][0] == "task_error: " * failed + f"{code}: HTTP 400: no"
        assert agents.leaderboard([experiment]).table[["failed", "unjudged"]].values.tolist() == [[failed, 1 - failed]]


@pytest.mark.parametrize(
    ("fields", "options", "named"),
    [
        ({"policy": "Be curt."}, {}, "policy"),
        ({"state": {"balance": 1}}, {}, "state"),
        ({"tools": [deposit, BOOK | {"read_only": True}]}, {}, "tool schema"),
        *(({}, {name: 9}, name) for name in ("max_turns", "max_steps", "seed")),
    ],
)
def test_a_simulation_is_not_resumed_in_another_world(fields, options, named):
    domain = bank(tools=(deposit, BOOK))
    first = simulate(domain, own_loop)
    with pytest.raises(ek.InputError, match=f"another {named}"):
        simulate(dataclasses.replace(domain, **fields), own_loop, resume=True, **options)
    assert ek.load_experiment("own_loop").metadata == first.metadata
    assert simulate(bank(tools=(deposit, BOOK)), own_loop, resume=True, timeout=900).version == 1


def test_a_simulation_of_the_first_release_is_checked_against_its_metadata():
    record = simulate(bank(), own_loop).record
    del record.settings["task_settings"]
    with ExperimentStore() as store:
        store.take_over(record)
    with pytest.raises(ek.InputError, match="another seed"):
        simulate(bank(), own_loop, resume=True, seed=1)
    assert simulate(bank(), own_loop, resume=True).version == 1


@pytest.mark.parametrize("name", ["state", "State"])
def test_a_scenario_may_have_its_own_state(name):
    scenarios = [{"goals": ["Deposit 5"], name: own} for own in ({"balance": 1}, '{"balance": 2}', None, "Ohio")]
    domain = agents.Domain("bank", [deposit], scenarios, state={"balance": 0})
    results = simulate(domain, own_loop, [], repetitions=2).results
    assert [state["balance"] for state in results["state"]] == [6, 6, 7, 7, 5, 5, 5, 5]
    assert domain.replay([call("deposit", amount=5)], domain.scenarios[0]) == {"balance": 6}


def test_a_scenarios_state_keeps_its_class():
    account = dataclasses.make_dataclass("Account", ["balance"])

    def deposit(state, amount: int):
        state.balance += amount
        return state

    domain = agents.Domain("bank", [deposit], [{"goals": ["a"], "state": account(1)}])
    assert simulate(domain, own_loop, []).results["state"].tolist() == [{"balance": 6}]


def test_a_scenarios_columns_may_have_capitals():
    user = ek.ScriptedModel(customer())
    domain = agents.Domain("bank", [], [{"Goals": ["Ask."], "Persona": "A pirate.", "FACTS ": "id 77"}])
    results = simulate(domain, lambda input: "Hi", {"same": lambda Persona: Persona}, model=user).results
    assert [between(user.requests[0], tag) for tag in ("goals", "persona", "facts")] == [
        "1. Ask.",
        "A pirate.",
        "id 77",
    ]
    assert results["same_label"][0] == "A pirate."


def test_a_domain_may_be_edited():
    domain = bank(tools=[])
    domain.tools.append(deposit)
    domain.scenarios.append({"goals": "Again.", "expected_state": domain.replay([call("deposit", amount=5)])})
    assert simulate(domain, own_loop).results["state_score"].tolist() == [1, 1]
    kept = agents.keep_failed(domain, lambda input: "No.", model=ek.ScriptedModel(customer()), progress=False)
    assert len(kept.scenarios) == 2
    domain.scenarios.append({"persona": "vague"})
    with pytest.raises(ek.InputError, match="has no goals"):
        simulate(domain, own_loop)
