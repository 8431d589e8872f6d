import inspect

import pytest

import evalkit as ek

ROWS = [{"output": f"Row {number}."} for number in range(4)]
KIND = ek.judge("Is it kind?")
PRICE = (1, 1)


@pytest.mark.parametrize("call", [ek.llm_classify, ek.evaluate])
def test_an_estimate_takes_every_argument_by_name(sim, call):
    given = {name: parameter.default for name, parameter in inspect.signature(call).parameters.items()}
    given |= {"data": ROWS, [*given][1]: ek.templates.TOXICITY, "model": sim.model(price=PRICE), "budget": 1e-9}
    assert ek.estimate_cost(**given).calls == 4


@pytest.mark.parametrize("given", [{}, {"template": KIND, "evaluators": [KIND]}])
def test_an_estimate_needs_one_thing_to_price(given):
    with pytest.raises(ek.InputError, match="given once"):
        ek.estimate_cost(ROWS, **given)


def test_votes_that_the_cache_settles_are_free(sim):
    model, panel = sim.model(price=PRICE), ek.vote(KIND, 5)
    ek.evaluate(ROWS[:2], panel, model=model)
    ek.evaluate(ROWS[2:3], KIND, model=model)
    estimates = [ek.estimate_cost(rows, panel, model=model) for rows in (ROWS[:2], ROWS[2:3], ROWS[3:])]
    assert [(one.calls, one.cached) for one in estimates] == [(0, 6), (4, 1), (5, 0)]


def test_a_judge_that_votes_after_functions_is_counted(sim):
    panel = ek.vote([lambda output: "pass", lambda output: "fail", KIND])
    assert ek.estimate_cost(ROWS, panel, model=sim.model()).calls == 4


@pytest.mark.parametrize(("count", "explain", "tokens"), [(2, False, 18), (20, False, 180), (20, True, 1820)])
def test_the_output_grows_with_the_criteria(sim, count, explain, tokens):
    judge = ek.criteria({f"c{number}": "Is it kind?" for number in range(count)}, provide_explanation=explain)
    assert ek.estimate_cost(ROWS[:1], judge, model=sim.model()).output_tokens == tokens


def test_a_model_with_no_batch_api_gets_no_discount():
    model = ek.DecisionsModel(base_url="http://127.0.0.1:9/v1", price=PRICE)
    live, batched = (ek.estimate_cost(ROWS, KIND, model=model, batch=batch).cost_usd for batch in (False, True))
    assert live == batched > 0
