import datetime
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalkit as ek
from evalkit import checks
from tests.helpers import column

AGE = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}


def outcome(check, output, reference=None):
    verdict = check.score({"output": output, "reference": reference})
    return verdict.error.partition(":")[0] if verdict.error else verdict.score


@pytest.mark.parametrize(
    ("check", "output", "reference", "expected"),
    [
        (checks.exact_match(), "Tagus", "Tagus", 1),
        (checks.exact_match(), "tagus", "Tagus", 0),
        (checks.exact_match(), "42", 42.0, 1),
        (checks.exact_match(), "Tejo", np.array(["Tagus", "Tejo"]), 1),
        (checks.exact_match(), ["a", "b"], ["a", "b"], 1),
        (checks.exact_match(), "Tejo", "['Tagus', 'Tejo']", "missing_input"),
        (checks.token_f1(), "Tejo [1]", '["Tagus", "Tejo"]', "missing_input"),
        (checks.contains(), "Tejo", "['Tagus', 'Tejo']", "missing_input"),
        (checks.contains("['a']"), "b", None, 0),
        (checks.exact_match(), "['b']", "['a']", 0),
        (checks.exact_match(), "No idea", ["['a']"], 0),
        (checks.exact_match(), None, None, "missing_input"),
        (checks.exact_match(), "Tagus", [], "missing_input"),
        (checks.normalized_match(), "  “The U.S.A.”!", "usa", 1),
        (checks.normalized_match(), "$1,000.", "1000", 1),
        (checks.normalized_match(), "COVID-19", "covid19", 1),
        (checks.normalized_match(), "3.5", "35", 0),
        (checks.normalized_match(), "1,5", "15", 0),
        (checks.normalized_match(), "1/2", "12", 0),
        (checks.normalized_match(), "−5", "5", 0),
        (checks.normalized_match(), "(A)", "a", 1),
        (checks.normalized_match(), "", "A", 0),
        (checks.normalized_match(), "C++", "C", 0),
        (checks.normalized_match(), "काम", "कम", 0),
        (checks.token_f1(), "the red red ferry", ["a tram", "red boat"], 0.4),
        (checks.token_f1(), "東京都", "東京。", 0.8),
        (checks.token_f1(), "", "ferry", 0),
        (checks.contains(), "In LISBON.", ["Porto", "Lisbon"], 1),
        (checks.contains(), "Anything", "", "missing_input"),
        (checks.contains("a.c"), "abc", None, 0),
        (checks.contains("Lisbon", ignore_case=False), "LISBON", None, 0),
        (checks.regex(r"#\d+"), "Order #12", None, 1),
        (checks.regex(re.compile(r"\Aorder", re.I)), "An order", None, 0),
        (checks.json_schema(AGE), '{"age": 3}', None, 1),
        (checks.json_schema(AGE), {"age": 3}, None, 1),
        (checks.json_schema(AGE), '{"age": "3"}', None, 0),
        (checks.json_schema(), "```json\n{}\n```", None, 0),
        (checks.json_schema(), "NaN", None, 0),
        (checks.json_schema(), object(), None, 0),
        (checks.numeric_match(), "About $1,250.50.", 1250.5, 1),
        (checks.numeric_match(), "-$5", "-5", 1),
        (checks.numeric_match(), "−5", 5, 0),
        (checks.numeric_match(), 0.1 + 0.2, "3e-1", 1),
        (checks.numeric_match(), "12345678901", 12345678902, 0),
        (checks.numeric_match(abs_tol=0.1), "1.1", 1, 1),
        (checks.numeric_match(rel_tol=0.01), "102", 100, 0),
        (checks.numeric_match(), "I cannot say", 5, 0),
        (checks.numeric_match(), "2 + 3 = 5", 5, "unparsable"),
        (checks.numeric_match(), "2 + 3 = 6", 5, 0),
        (checks.numeric_match(), "1,5", 15, 0),
        (checks.numeric_match(), "5", "five", "missing_input"),
    ],
)
def test_checks(check, output, reference, expected):
    assert outcome(check, output, reference) == expected


@given(st.text(), st.text())
def test_the_text_checks_are_consistent(one, other):
    f1 = outcome(checks.token_f1(), one, other)
    assert 0 <= outcome(checks.exact_match(), one, other) <= outcome(checks.normalized_match(), one, other) <= f1 <= 1
    assert f1 == outcome(checks.token_f1(), other, one)


def test_a_schema_failure_says_where():
    assert checks.json_schema(AGE).score({"output": '{"age": "3"}'}).explanation.startswith('$.age: "3" is not')


def test_a_schema_reference_is_never_fetched(tmp_path):
    (tmp_path / "schema.json").write_text("{}", encoding="utf-8")
    with pytest.raises(ek.InputError, match="cannot be used"):
        checks.json_schema({"$ref": (tmp_path / "schema.json").as_uri()})


def test_limits_pass_at_the_limit_and_never_on_an_unknown(make_frame):
    data = make_frame({"seconds": [2.0, 2.1, None], "cost_usd": [0.02, 0.01, None]})
    judged = ek.evaluate(data, [checks.latency(2), checks.cost(0.01)])
    assert (column(judged, "latency_score"), column(judged, "cost_score")) == ([1, 0, None], [0, 1, None])
    assert checks.latency(2).score({"seconds": datetime.timedelta(minutes=1)}).score == 0


@pytest.mark.parametrize(
    "make",
    [
        lambda: checks.regex("("),
        lambda: checks.contains(""),
        lambda: checks.json_schema({"type": "text"}),
        lambda: checks.numeric_match(abs_tol=-1),
        lambda: checks.latency("2s"),
    ],
)
def test_a_check_that_cannot_work_is_refused(make):
    with pytest.raises(ek.InputError):
        make()


@pytest.mark.parametrize("check", [checks.exact_match, checks.contains, checks.regex])
def test_a_check_that_was_not_called_says_so(check):
    with pytest.raises(ek.InputError, match=rf"{check.__name__}\("):
        ek.evaluate([{"output": "a", "reference": "a"}], [check])


def test_similarity_is_the_cosine_with_the_nearest_reference(monkeypatch):
    monkeypatch.setattr("evalkit.checks.require", lambda module, extra: None)
    vectors = {"cat": [1, 0], "kitten": [0.8, 0.6], "tram": [0, 1]}
    monkeypatch.setattr("evalkit.models.local.embed", lambda texts: np.array([vectors[text] for text in texts]))
    assert outcome(checks.embedding_similarity(), "cat", ["tram", "kitten"]) == 0.8


@pytest.mark.data
def test_normalized_match_gives_nq301s_exact_match(data_dir):
    answers = ek.load_benchmark("nq301/systems")
    judged = ek.evaluate(
        answers, checks.normalized_match(), columns={"reference": lambda row: row["reference"].split(" | ")}
    )
    rates = sorted(round(100 * line["mean"], 1) for line in ek.summarize(judged, by=answers["system"]))
    assert rates == [12.6, 33.9, 45.8, 46.5, 47.8, 48.2, 49.8, 50.8, 50.8, 51.8, 52.8, 53.2]


@pytest.mark.parametrize(
    ("output", "reference", "expected"),
    [
        ("5 million", 5, 0),
        ("$1.5 Billion", 1.5e9, 1),
        ("\u20135", -5, 1),
        ("\u20135", 5, 0),
        ("答案是42", 42, 1),
        ("H2O", 2, 0),
        ("√2 or 3", 3, "unparsable"),
        ("300K", 300, "unparsable"),
        ("Seat 12B", 12, "unparsable"),
        ("300K", 400, 0),
        ("2", "√2", "missing_input"),
        *((output, 2, "unparsable") for output in ["√2", r"\sqrt{2}", "2²", "2^2", "2/2", "2π", "2 and a half"]),
    ],
)
def test_a_number_is_read_whole(output, reference, expected):
    assert outcome(checks.numeric_match(), output, reference) == expected


@pytest.mark.parametrize(
    ("output", "value"),
    [
        *(("2.5M", 2.5e6), ("$3bn", 3e9), ("£5m", 5e6), ("5k", 5000), ("5 hundred thousand", 5e5), ("2 dozen", 24)),
        *(("3万", 30_000), ("3千万", 3e7), ("3千米", 3), ("5m", 5), ("300 K", 300), ("5MB", 5), ("$5 t-shirts", 5)),
        *(("minus 5", -5), ("Negative $5", -5), ("-¥5", -5), ("-US$5", -5), ("$-5", -5), ("－５", -5), ("5½", 5.5)),
        *(("COVID-19", 19), ("Rs.500", 500), ("It is...5", 5), ("$5/month", 5), ("5 m²", 5), ("-.5", -0.5)),
    ],
)
def test_a_number_has_its_sign_and_its_scale(output, value):
    assert outcome(checks.numeric_match(), output, value) == 1


@pytest.mark.parametrize(("one", "other"), [("-$5", "$5"), ("-€5", "€5"), ("-.5", ".5"), ("10²", "102")])
def test_clean_up_keeps_different_numbers_apart(one, other):
    assert outcome(checks.normalized_match(), one, other) == 0
    assert outcome(checks.normalized_match(), f"({one}).", one) == 1


@pytest.mark.parametrize(
    ("check", "output", "reference", "expected"),
    [
        (checks.token_f1(), ["Paris"], "Paris", 1),
        (checks.contains(), ["cat"], "1", 0),
        (checks.regex(r"\d"), ["cat", "dog"], None, 0),
        (checks.numeric_match(), ["42"], 42, 1),
        (checks.normalized_match(), ["Cat", "dog"], ["cat", "dog"], 1),
        (checks.exact_match(), ["cat"], ["cat", "dog"], 0),
        (checks.exact_match(), [1, 2], [[1, 2], [2, 1]], 1),
    ],
)
def test_a_list_is_scored_by_its_items_alone(check, output, reference, expected):
    assert outcome(check, output, reference) == expected


def test_an_object_read_from_parquet_fits_its_schema():
    assert outcome(checks.json_schema({"properties": {"ids": {"type": "array"}}}), {"ids": np.array([1, 2])}) == 1


@pytest.mark.parametrize("unknown", ["nan", -1])
def test_an_unknown_latency_is_no_verdict(unknown):
    assert checks.latency(1).score({"seconds": unknown}).error.startswith("missing_input")


def test_contains_refuses_what_is_not_text():
    with pytest.raises(ek.InputError, match="some text"):
        checks.contains(42)
