import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.models.local.claims import claims
from evalkit.models.local.text import sentences, terms

TRICKY = "one twenty five dozen hundred million 3 -3 1,200 2.5 ² ½ ٣ no. Dr. - [1] . \n"
PIECES = st.sampled_from(TRICKY.split(" "))
TEXT = st.text() | st.lists(PIECES).map(" ".join)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Dr. J. Smith paid $3.50. He left.", ["Dr. J. Smith paid $3.50.", "He left."]),
        ("It began last century.First came rain.", ["It began last century.", "First came rain."]),
        ("Steps:\n1. Mix it\n- Bake it", ["Steps:", "Mix it", "Bake it"]),
        ('She said "Go." Then she ran!', ['She said "Go."', "Then she ran!"]),
        ("42. ", ["42."]),
    ],
)
def test_sentences(text, expected):
    assert sentences(text) == expected


@pytest.mark.parametrize(
    ("one", "other"),
    [("1,200", "1200.0"), ("twenty-five", "25"), ("$4.5 million", "4,500,000"), ("Brontë's", "bronte"), ("3rd", "3")],
)
def test_spellings_of_one_term(one, other):
    assert terms(one) == terms(other) != []


@pytest.mark.parametrize(
    ("sentence", "asserts"),
    [
        ("Here are the $45 tickets for the midnight ferry:", True),
        ("Here are the steps to get your 45 euros back:", True),
        ("Here is the free midnight ferry:", True),
        ("I hope you enjoy the free midnight ferry with your dog!", True),
        ("Feel free to bring your dog.", True),
        ("Here are the fares:", False),
        ("Here are 3 ways to save on tickets:", False),
        ("Sure! Here is a summary of the article in 80 words:", False),
        ("I hope this helps, and have a wonderful day!", False),
        ("Thank you for contacting Tagus River Ferries.", False),
        ("Feel free to ask if you need anything else.", False),
    ],
)
def test_a_courtesy_with_a_fact_in_it_is_a_claim(sentence, asserts):
    assert bool(claims(sentence, "What is the fare?")) == asserts


@given(TEXT, TEXT)
def test_any_text_gives_claims_that_quote_it(answer, question):
    for claim in claims(answer, question):
        assert claim.sentence in answer


@given(st.lists(st.sampled_from(["alpha", "Beta.", "gamma,", "Dr.", "delta!\n"]), max_size=400))
def test_splitting_loses_no_word_and_leaves_no_long_piece(said):
    found = sentences(" ".join(said))

    assert " ".join(found).split() == " ".join(said).split()
    assert all(len(sentence) <= 500 for sentence in found)
