import json

import pytest

import evalkit as ek
from evalkit.datasets import generate_questions, save_dataset

BREAD = "Sourdough rests for 12 hours.\nIt bakes at 230 degrees, under a {lid}."
SOUP = "Caldo verde simmers for 30 minutes."
REST = ("How long does sourdough rest?", "12 hours", "rests for 12 hours")
BAKE = ("How hot is the oven for sourdough?", "230 degrees", "12 hours. it bakes at 230 degrees")
SIMMER = ("How long does caldo verde simmer?", "30 minutes", SOUP)


def reply(*items):
    return json.dumps({"questions": [dict(zip(["question", "answer", "quote"], item, strict=True)) for item in items]})


def test_questions_are_marked_and_keep_their_document(make_frame):
    model = ek.ScriptedModel({BREAD: reply(REST, BAKE), SOUP: reply(SIMMER)}, name="writer")
    made = generate_questions(make_frame({"doc_id": ["b", "s"], "body": [BREAD, SOUP]}), text="body", model=model)

    stored = save_dataset(made, "recipes").to_pandas()
    assert stored[["doc_id", "input", "reference", "context", "synthetic", "model"]].to_numpy().tolist() == [
        ["b", *REST[:2], BREAD, True, "writer"],
        ["b", *BAKE[:2], BREAD, True, "writer"],
        ["s", *SIMMER[:2], SOUP, True, "writer"],
    ]


def test_repeats_and_made_up_quotes_are_dropped_and_counted():
    items = [
        REST,
        ("how long does SOURDOUGH rest", "Twelve hours", REST[2]),
        ("For how long does sourdough rest?", "12 hours.", REST[2]),
        ("How much salt?", "10 g", "Add 10 g of salt."),
        ("How much water?", "1 l", "..."),
        ("How hot does sourdough rest?", "230 degrees", "230 degrees"),
        BAKE,
    ]
    made = generate_questions([BREAD], per_document=2, model=ek.ScriptedModel(reply(*items)))

    assert list(made["input"]) == [REST[0], "How hot does sourdough rest?"]
    assert (made.attrs["duplicates"], made.attrs["unquoted"]) == (2, 2)


@pytest.mark.filterwarnings("ignore:1 of 1 document")
@pytest.mark.parametrize(
    ("document", "quote", "kept"),
    [
        ("Dose is 1.5 mg.", "Dose is 15 mg", False),
        ("Dose is 1.5 mg.", "5 mg", False),
        ("Dose is 15 mg.", "Dose is 1", False),
        ("Store at -18 C.", "18 C", False),
        ("Add 1/2 cup.", "Add 1-2 cup", False),
        ("Take <5 mg.", "Take >5 mg", False),
        ("C# came in 2000.", "C came in 2000", False),
        ("यह दाल है", "यह दिल है", False),
        ("Store at \u221218°C; it\u2019s **safe**.", "at -18 °C, it's safe", True),
        ("Sour-\ndough takes 1.5mg of CO₂.", "sourdough takes 1.5 mg of CO2", True),
        ("Intro\n## Dose\n> | `adult` | 5 mg |", "Intro Dose: adult, 5 mg", True),
        ("东京是首都。人口很多。", "是首都", True),
    ],
)
def test_a_quote_may_differ_in_form_but_not_in_numbers_or_symbols(document, quote, kept):
    made = generate_questions([document], model=ek.ScriptedModel(reply(("What?", "This", quote))))
    assert (len(made), made.attrs["unquoted"]) == (kept, not kept)


@pytest.mark.parametrize("subjects", [("C++", "C#", "C"), ("दिल", "दाल"), ("-18", "18", "1.8"), ("x-y", "x*y")])
def test_questions_that_differ_in_one_mark_are_both_kept(subjects):
    items = [(f"What is {subject}?", f"Thing {at}", SOUP) for at, subject in enumerate(subjects)]
    assert len(generate_questions([SOUP], model=ek.ScriptedModel(reply(*items)))) == len(subjects)


def test_a_document_that_fails_is_reported_and_the_rest_go_on():
    model = ek.ScriptedModel({BREAD: "I would rather not.", SOUP: reply(SIMMER)})
    with pytest.warns(ek.EvalkitWarning, match="2 of 3 documents gave no question"):
        made = generate_questions([BREAD, None, SOUP], model=model)

    assert list(made["input"]) == [SIMMER[0]]
    assert [error.partition(":")[0] for _, error in made.attrs["errors"]] == ["unparsable", "missing_input"]


def test_a_stopped_run_hands_over_its_questions():
    model = ek.ScriptedModel({BREAD: reply(REST), SOUP: ek.RunStopped("No quota.")})
    with pytest.raises(ek.RunStopped) as stopped:
        generate_questions([BREAD, SOUP], model=model)
    assert list(stopped.value.partial["input"]) == [REST[0]]


def test_a_missing_column_is_named_before_any_call():
    model = ek.ScriptedModel("")
    with pytest.raises(ek.MissingColumnError, match="text="):
        generate_questions([{"body": BREAD}], model=model)
    assert not model.requests
