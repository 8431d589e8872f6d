import pytest
from pydantic import BaseModel

import evalkit as ek
from evalkit.core.errors import RowFailure
from tests.helpers import column

ROWS = [{"city": "Lisbon"}, {"city": "Porto"}]
PROMPT = ek.Template("Describe {city}.")


def run(task, evaluators=(), data=ROWS, name="trial", **options):
    return ek.run_experiment(data, task, evaluators, name=name, progress=False, **options)


@pytest.mark.parametrize("task", [PROMPT, ek.generator(PROMPT, system_instruction="Be brief.")])
def test_a_prompts_reply_is_the_output(task):
    model = ek.ScriptedModel({"Lisbon": "Hilly", "Porto": "Wet"})
    made = run(task, {"short": lambda output: len(output) < 4}, model=model)

    assert column(made.results, "output") == ["Hilly", "Wet"]
    assert column(made.results, "short_score") == [0, 1]


def test_a_generators_fields_are_a_dict_and_its_variables_can_be_mapped():
    class Place(BaseModel):
        river: str

    task = ek.generator("Describe {town}.", Place, model=ek.ScriptedModel('{"river": "Douro"}'))

    assert column(run(task, columns={"town": "city"}).results, "output") == [{"river": "Douro"}] * 2


def test_each_version_asks_again_and_is_metered(sim):
    for _ in range(2):
        made = run(PROMPT, model=sim.model(price=(1e6, 1e6)), repetitions=2)

    assert sim.stats()["requests"] == 8
    assert made.costs["task"] == made.results["tokens"].sum() > 0
    assert (made.results["seconds"] > 0).all()


def test_the_budget_covers_a_prompt(sim):
    with pytest.raises(ek.RunStopped, match="resume=True") as stop:
        run(PROMPT, model=sim.model(price=(1, 1)), budget=1e-9)

    assert stop.value.partial["error"].str.startswith("not_run").all()


def test_only_the_prompts_own_failures_count_against_it():
    model = ek.ScriptedModel({"fine": "Yes"} | {code: RowFailure(code, "no") for code in ("refused", "provider_error")})
    rows = [{"city": city} for city in ("fine", "refused", "provider_error", None)]
    made = run(PROMPT, {"ok": lambda: True}, rows, model=model)

    *errors, missing = column(made.results, "error")
    assert errors == [None, "task_error: refused: no", "provider_error: no"]
    assert missing.startswith("missing_input: ")
    assert made.summary().loc[0, ["value", "scored", "failed", "unjudged"]].tolist() == [0.5, 1, 1, 2]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (ek.Template("Describe {town}."), "needs a column 'town'"),
        (ek.Template("Describe {city} in {the season}."), "one word"),
        (ek.judge("Is it true?"), "third argument"),
        (ek.checks.contains("a"), "third argument"),
        ("Describe {city}.", "a Template or a generator"),
    ],
)
def test_a_mistake_is_found_before_any_call(sim, task, message):
    with pytest.raises(ek.InputError, match=message):
        run(task, data=[{"city": "Porto", "the season": "May"}], model=sim.model())

    assert sim.stats()["requests"] == 0


class Sight(BaseModel):
    name: str


@pytest.mark.parametrize(
    "other",
    [
        ek.Template("Praise {city}."),
        PROMPT.replace(examples=[{"city": "Faro", "label": "Warm"}]),
        ek.generator(PROMPT, system_instruction="Be brief."),
        ek.generator(PROMPT, Sight),
    ],
)
def test_another_prompt_does_not_resume_an_experiment(other):
    model = ek.ScriptedModel("Hilly")
    run(PROMPT, model=model)

    assert run(PROMPT, model=model, resume=True).version == 1
    with pytest.raises(ek.InputError, match="another prompt"):
        run(other, model=model, resume=True)


def test_one_example_is_not_plural():
    shown = repr(run(lambda city: 1 / 0, data=ROWS[:1]))

    assert "trial@1: 1 example\n" in shown
    assert "1 of 1 row has task_error" in shown


def test_columns_that_are_no_mapping_are_refused_for_a_judge_too():
    with pytest.raises(ek.InputError, match="columns must map"):
        run(lambda city: city, ek.judge("Good?"), model=ek.ScriptedModel("pass"), columns=lambda row: row["city"])
