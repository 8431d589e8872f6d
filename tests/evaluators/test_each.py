import numpy as np
import pytest

import evalkit as ek
from tests.helpers import column

CHUNKS = {"hit": "relevant", "miss": "irrelevant", "odd": "?"}


def chunk_model():
    return ek.ScriptedModel(lambda request: CHUNKS[request.fields["reference"]])


def test_each_gives_lists_in_order_with_null_for_a_failed_chunk(make_frame):
    data = make_frame({"input": ["q"] * 5, "reference": [["miss", "hit"], ["hit", "odd"], [], [None, "hit"], None]})
    judged = ek.evaluate(data, ek.each(), model=chunk_model())
    assert column(judged, "relevance_scores") == [[0, 1], [1, None], [], [None, 1], None]
    assert column(judged, "relevance_labels")[:2] == [["irrelevant", "relevant"], ["relevant", None]]
    assert column(judged, "relevance_score") == [0.5, None, 0, None, None]
    assert column(judged, "relevance_error")[:3] == [None, "unparsable: ? (1 of 2 chunks failed)", None]


def test_retrieval_metrics_take_the_scores(make_frame):
    data = make_frame({"input": ["q"] * 3, "reference": [["miss", "hit"], ["hit"], []]})
    judged = ek.evaluate(data, ek.each(), model=chunk_model())
    assert column(ek.retrieval_metrics(judged, "relevance_scores", ["mrr"]), "mrr") == [0.5, 1, 0]


@pytest.mark.parametrize("cell", [("hit", "miss"), np.array(["hit", "miss"])])
def test_tuples_and_arrays_are_lists(cell):
    assert ek.each().score({"input": "q", "reference": cell}, model=chunk_model()).details["scores"] == [1, 0]


def test_text_is_never_judged_letter_by_letter():
    model = chunk_model()
    verdict = ek.each().score({"input": "q", "reference": "['hit', 'miss']"}, model=model)
    assert "'reference' must be a list" in verdict.error
    assert "literal_eval" in verdict.error
    assert not model.requests


def test_a_function_can_judge_chunks_of_any_column():
    short = ek.each(lambda chunk: len(chunk) < 4, over="chunk", name="short")
    assert ek.evaluate([{"docs": ["abc", "abcd"]}], short, columns={"chunk": "docs"})[0]["short_scores"] == [1, 0]
    with pytest.raises(ek.InputError, match="over="):
        ek.each(ek.templates.TOXICITY)


def test_faithfulness_names_the_unsupported_sentences(make_frame):
    outputs = ["Dr. Sá sails at 9.30. It is free.\n- Dogs ride free.", "It sails daily.", "It is free. Odd.", ""]
    model = ek.ScriptedModel({"free": "unsupported", "Odd": "?", "": "supported"})
    judged = ek.evaluate(
        make_frame({"output": outputs, "reference": ["Timetable"] * 4}), ek.faithfulness(), model=model
    )
    assert column(judged, "faithfulness_unsupported") == [["It is free.", "Dogs ride free."], [], ["It is free."], None]
    assert column(judged, "faithfulness_label") == ["hallucinated", "factual", None, None]
    assert column(judged, "faithfulness_score") == [pytest.approx(1 / 3), 1, None, None]
    assert column(judged, "faithfulness_error")[2] == "unparsable: ? (1 of 2 sentences failed)"


def test_a_bare_answer_is_judged_with_its_question():
    model = ek.ScriptedModel("unsupported")
    verdict = ek.faithfulness().score({"input": "Is it free?", "output": "Yes.", "reference": "€3"}, model=model)
    assert "Is it free?" in model.requests[0].fields["claim"]
    assert verdict.details == {"unsupported": ["Yes."]}


def test_a_courtesy_is_not_taken_for_the_answer():
    model = ek.ScriptedModel("supported")
    row = {"input": "When?", "output": "Great question! At nine.", "reference": "It sails at nine."}
    ek.faithfulness().score(row, model=model)
    courtesy, answer = (request.fields["claim"] for request in model.requests)
    assert courtesy == "Great question!"
    assert "When?" in answer


def test_an_output_that_is_a_list_gives_its_sentences_verbatim():
    verdict = ek.faithfulness().score(
        {"output": ["One.", "Two."], "reference": "r"}, model=ek.ScriptedModel("unsupported")
    )
    assert verdict.details == {"unsupported": ["One.", "Two."]}


def test_the_lowest_grade_of_a_scale_is_not_read_as_support():
    with pytest.raises(ek.InputError, match="from 0 to 1"):
        ek.faithfulness(ek.Template("Does {reference} support {claim}?", [1, 2, 3, 4, 5]))


@pytest.mark.parametrize(("rails", "score"), [([1, 2, 3], 1), (["yes", "no"], 0), (["news", "blog", "shop"], None)])
def test_no_chunks_get_a_score_on_the_judge_s_scale(rails, score):
    assert ek.each(ek.Template("{reference}", rails)).score({"reference": []}, model=chunk_model()).score == score


@pytest.mark.parametrize(("cell", "fault"), [("One passage.", "must be a list of chunks"), (None, "is null")])
def test_an_error_names_the_column_that_a_variable_was_read_from(cell, fault):
    rows, model = [{"input": "Why?", "passages": cell}], ek.ScriptedModel("relevant")
    (row,) = ek.evaluate(rows, ek.each(), columns={"reference": "passages"}, model=model)
    assert row["relevance_error"].startswith(f"missing_input: 'reference' (the column 'passages') {fault}")


@pytest.mark.parametrize(
    ("output", "claims"),
    [
        ("42. The report lists them.", ["42.", "The report lists them."]),
        ("1. The report lists it.", ["1. The report lists it."]),
        ("2. They are:\n1. Phobos\n2. Deimos", ["2.", "They are:", "Phobos", "Deimos"]),
        ("The count is:\n42. That is all.", ["The count is:", "42.", "That is all."]),
        ("> 500 people came.", ["> 500 people came."]),
        ("Doses:\n> 5 mg\n> $9 each", ["Doses:", "> 5 mg", "> $9 each"]),
        ("- 5 degrees at night.", ["- 5 degrees at night."]),
        ("Option 2.", ["Option 2."]),
        ("Option 2: take the train.", ["Option 2: take the train."]),
        ("Step 1-3 are free.\nStep 4.5 is not.", ["Step 1-3 are free.", "Step 4.5 is not."]),
        ("4. Mix it.\n5. Bake it.", ["Mix it.", "Bake it."]),
        ("Do this:\n1. Mix it.", ["Do this:", "Mix it."]),
        ("Option 1: Walk.\nOption 2: Ride.", ["Walk.", "Ride."]),
        ("- 5 eggs\n- 2 pears\n> Enjoy.", ["5 eggs", "2 pears", "Enjoy."]),
    ],
)
def test_only_a_lists_markers_go_unchecked(output, claims):
    verdict = ek.faithfulness().score({"reference": "None.", "output": output}, model=ek.ScriptedModel("unsupported"))
    assert verdict.details["unsupported"] == claims
