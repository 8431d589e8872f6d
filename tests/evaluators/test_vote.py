from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalkit as ek

ROW = {"output": "Fine."}
POLITE = ek.judge("Is it polite?")
GRADE = ek.judge("Grade it.", {"good": 1, "fair": 0.5, "poor": 0})


def voted(replies, judge=POLITE, **options):
    model = ek.ScriptedModel(replies)
    return ek.vote(judge, len(replies), **options).score(ROW, model=model), len(model.requests)


@pytest.mark.parametrize(
    ("replies", "label", "confidence", "asked"),
    [
        (["pass", "pass", "fail"], "pass", 1, 2),
        (["pass", "fail", "fail"], "fail", 2 / 3, 3),
        (["pass", "?", "pass"], "pass", 2 / 3, 3),
        (["pass", "pass", "fail", "pass", "fail"], "pass", 3 / 4, 4),
    ],
)
def test_asking_stops_once_the_majority_is_certain(replies, label, confidence, asked):
    verdict, calls = voted(replies)
    assert (verdict.label, verdict.confidence, verdict.error, calls) == (label, confidence, None, asked)


@pytest.mark.parametrize(
    ("replies", "error"),
    [
        (["pass", "fail"], "evaluator_error: the vote was a tie"),
        (["pass", "?", "?"], "unparsable: ? (no majority"),
        (["pass", "fail", "?"], "unparsable"),
        (["?", "?", "pass"], "unparsable"),
    ],
)
def test_a_tie_or_a_lead_that_failed_votes_could_overturn_is_no_label(replies, error):
    verdict, _ = voted(replies)
    assert (verdict.label, verdict.score, verdict.confidence) == (None, None, None)
    assert verdict.error.startswith(error)


@given(st.lists(st.sampled_from(["good", "fair", "poor", "?"]), min_size=1, max_size=9))
def test_stopping_early_gives_the_label_that_asking_everyone_would(replies):
    counts = Counter(reply for reply in replies if reply != "?")
    (leader, most), (_, next_most) = [*counts.most_common(), (None, 0), (None, 0)][:2]
    assert voted(replies, GRADE)[0].label == (leader if most > next_most + replies.count("?") else None)


@pytest.mark.parametrize(
    ("replies", "label", "score"),
    [
        (["pass", "pass", "pass", "fail"], "pass", 0.75),
        (["pass", "fail"], None, 0.5),
        (["pass", "pass", "?"], "pass", 1),
        (["pass", "?"], None, None),
    ],
)
def test_share_asks_everyone_and_scores_the_mean(replies, label, score):
    verdict, calls = voted(replies, share=True)
    assert (verdict.label, verdict.score, calls) == (label, score, len(replies))
    assert (verdict.error is None) == (score is not None)


def test_dissent_is_among_the_explanations():
    replies = [
        {"text": f'{{"explanation": "{why}", "label": "{label}"}}'}
        for label, why in [("pass", "Kind"), ("fail", "Curt")]
    ]
    verdict, _ = voted(replies, ek.judge("Is it polite?", provide_explanation=True))
    assert verdict.explanation == "pass: Kind\n\nfail: Curt"


def test_several_models_each_get_a_vote():
    models = [ek.ScriptedModel(reply, name=name) for name, reply in zip("xyz", ["pass", "fail", "fail"], strict=True)]
    for panel in ek.vote(POLITE, models=models), ek.vote([ek.judge("Polite?", model=model) for model in models]):
        (row,) = ek.evaluate([ROW], panel)
        assert (row["judge_label"], row["judge_model"]) == ("fail", "x + y + z")


def test_samples_are_separate_calls_and_the_first_is_shared_with_a_plain_run(sim):
    def classify(votes):
        return ek.llm_classify([ROW], "Is {output} polite?", ["yes", "no"], model=sim.model(), votes=votes)[0]

    assert classify(1).keys() == classify(5).keys()
    assert sim.stats()["requests"] == 3
    assert classify(5)["cached"]


def test_equal_judges_in_a_list_are_not_one_cached_reply(sim):
    ek.vote([ek.judge("Polite?") for _ in range(3)], share=True).score(ROW, model=sim.model())
    assert sim.stats()["requests"] == 3


def test_criteria_are_voted_on_one_by_one():
    replies = ['{"a": "pass", "b": "pass"}', '{"a": "pass", "b": "fail"}', '{"a": "pass", "b": "fail"}']
    verdicts, _ = voted(replies, ek.criteria({"a": "Kind?", "b": "Brief?"}))
    assert {part: (one.label, one.confidence) for part, one in verdicts.items()} == {
        "a": ("pass", 1),
        "b": ("fail", 2 / 3),
    }


@pytest.mark.parametrize(
    "make",
    [
        lambda: ek.vote(POLITE, 0),
        lambda: ek.vote(POLITE, 2.5),
        lambda: ek.vote([]),
        lambda: ek.vote(POLITE, models="gpt-6-luna"),
        lambda: ek.vote(ek.judge("Polite?", model="a"), models=["b", "c"]),
        lambda: ek.vote([POLITE, GRADE]),
    ],
)
def test_a_vote_that_cannot_work_is_refused(make):
    with pytest.raises(ek.InputError):
        make()


def test_judges_that_send_the_same_request_are_separate_samples(sim):
    renamed = [ek.Template("Is {output} polite?", ["yes", "no"], name=name) for name in ("one", "two")]
    for panel in (renamed, [POLITE, ek.judge("Is it polite?", model=sim.model())]):
        sim.reset()
        ek.vote(panel).score(ROW, model=sim.model())
        assert sim.stats()["requests"] == 2


def test_judges_that_score_a_label_differently_cannot_vote_together():
    with pytest.raises(ek.InputError, match="same scores"):
        ek.vote([ek.judge("Is it kind?", ["yes", "no"]), ek.judge("Is it rude?", ["no", "yes"])])


def test_voters_with_no_verdict_are_not_unanimous():
    verdict = ek.vote(lambda output: ek.Score()).score(ROW)
    assert (verdict.confidence, verdict.error.partition(":")[0]) == (None, "evaluator_error")


@pytest.mark.parametrize("call", [ek.evaluate, ek.llm_classify])
def test_votes_apply_to_a_judge_that_is_already_built(call):
    (row,) = call([ROW], POLITE, model=ek.ScriptedModel(["pass", "fail", "fail"]), votes=3)
    assert row.get("label", row.get("judge_label")) == "fail"


@pytest.mark.parametrize(
    ("built", "option"), [(ek.vote(POLITE), {"votes": 5}), (POLITE, {"provide_explanation": True})]
)
def test_an_option_that_cannot_reach_a_judge_is_not_dropped_in_silence(built, option):
    with pytest.warns(ek.EvalkitWarning, match="'judge' is already built") as caught:
        ek.evaluate([ROW], built, model=ek.ScriptedModel("pass"), **option)
    assert caught[0].filename == __file__


def in_turn(variable, **replies):
    """Answers each piece from its own list, in whatever order the pieces are asked."""
    left = {piece: iter(some.split()) for piece, some in replies.items()}
    return ek.ScriptedModel(lambda request: next(left[request.fields[variable].split()[0]]))


@pytest.mark.parametrize("panel", [ek.vote(ek.each(), 3), ek.vote([ek.each() for _ in range(3)])])
def test_chunks_are_voted_on_one_by_one(panel):
    model = in_turn(
        "reference", a="relevant irrelevant irrelevant", b="irrelevant relevant relevant", c="relevant relevant"
    )
    verdict = panel.score({"input": "Why?", "reference": [*"abc"]}, model=model)
    assert verdict.details["labels"] == ["irrelevant", "relevant", "relevant"]
    assert (verdict.score, verdict.confidence, len(model.requests)) == (2 / 3, 2 / 3, 8)


@pytest.mark.parametrize(("share", "score"), [(False, 1 / 2), (True, 1 / 3)])
def test_sentences_are_voted_on_one_by_one(share, score):
    model = in_turn("claim", Cats="unsupported supported supported", Dogs="unsupported unsupported unsupported")
    verdict = ek.vote(ek.faithfulness(), 3, share=share).score(
        {"reference": "Cats purr.", "output": "Cats purr. Dogs fly."}, model=model
    )
    assert (verdict.label, verdict.score, verdict.confidence) == ("hallucinated", score, 2 / 3)
    assert verdict.details == {"unsupported": ["Dogs fly."]}


def test_a_tie_on_one_chunk_leaves_that_chunk_and_the_row_without_a_score():
    model = in_turn("reference", a="relevant irrelevant", b="relevant relevant")
    verdict = ek.vote(ek.each(), 2).score({"input": "Why?", "reference": [*"ab"]}, model=model)
    assert (verdict.score, verdict.details["scores"]) == (None, [None, 1])
    assert "tie" in verdict.error


def test_further_columns_are_those_of_most_winners():
    model = in_turn("output_a", Red="A B B", Blue="A B B")
    verdict = ek.vote(ek.pairwise(), 3, share=True).score(
        {"input": "Name one.", "output_a": "Red", "output_b": "Blue"}, model=model
    )
    assert (verdict.label, verdict.details) == ("tie", {"first": "B", "swapped": "A", "position_bias": -1})


@pytest.mark.parametrize(
    "judge", [ek.agents.tool_selection_quality(), ek.agents.action_completion(), [ek.each(), lambda output: 0.5]]
)
def test_a_vote_that_would_hide_dissent_on_items_is_refused(judge):
    with pytest.raises(ek.InputError, match="Vote inside it"):
        ek.vote(judge)
