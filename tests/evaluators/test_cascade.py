import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalkit as ek
from tests.helpers import column


def recorded(said, sure=None):
    return ek.Score(said, confidence=sure)


def test_only_unsure_rows_reach_the_paid_judge(make_frame):
    said, sure = ["pass", "pass", "fail", "pass", None, "pass"], [0.8, 0.79, 0.99, None, 0.99, 0.1]
    data = make_frame({"said": said, "sure": sure, "output": [*"abcde", "odd"]})
    paid = ek.ScriptedModel({"odd": "?", "": "fail"})
    judged = ek.evaluate(data, ek.cascade(recorded, ek.judge("Kind?"), {"pass": 0.8}), model=paid)
    assert column(judged, "judge_escalated") == [False, True, True, True, True, True]
    assert column(judged, "judge_label") == ["pass", "fail", "fail", "fail", "fail", None]
    assert len(paid.requests) == 5
    assert ek.summarize(judged)["judge_escalated"]["mean"] == 5 / 6


def test_a_cheap_function_answers_in_the_paid_judge_s_rails_and_scores():
    rows = [{"said": said, "sure": 1, "output": "Hi"} for said in ("pass", "unknown")]
    judged = ek.evaluate(rows, ek.cascade(recorded, ek.judge("Kind?"), 0.9), model=ek.ScriptedModel("fail"))
    assert [(row["judge_label"], row["judge_score"]) for row in judged] == [("pass", 1), ("fail", 0)]


def test_a_judge_of_the_whole_answer_can_escalate_to_faithfulness():
    unsure = ek.judge(ek.templates.HALLUCINATION, model=ek.ScriptedModel("factual"))
    row = {"input": "When?", "reference": "At nine.", "output": "At ten."}
    verdict = ek.cascade(unsure, ek.faithfulness(), 0.9).score(row, model=ek.ScriptedModel("unsupported"))
    assert (verdict.label, verdict.details) == ("hallucinated", {"unsupported": ["At ten."], "escalated": True})


@pytest.mark.parametrize(
    ("paid", "thresholds"), [("toxicity", 90), ("toxicity", None), ("toxicity", {"Toxic": 0.9}), ("refusal", 0.9)]
)
def test_a_cascade_that_cannot_work_is_refused(paid, thresholds):
    with pytest.raises(ek.InputError):
        ek.cascade(ek.templates.TOXICITY, ek.templates.ALL[paid], thresholds)


def test_each_label_gets_its_own_threshold():
    confidence = np.tile(np.linspace(0.5, 1, 500), 2)
    cheap = np.repeat(["yes", "no"], 500)
    truth = np.where((cheap == "no") & (confidence < 0.8), "yes", cheap)
    fitted = ek.fit_cascade(truth, cheap, confidence, truth)
    assert fitted == pytest.approx({"yes": 0.5, "no": 0.8}, abs=0.01)
    assert (fitted.escalated, fitted.loss) == (0.3, 0)


@pytest.mark.filterwarnings("ignore:On .* rows no threshold")
def test_a_confidence_that_means_nothing_does_not_break_the_stated_loss():
    random, true_losses = np.random.default_rng(0), []
    for _ in range(100):
        truth = random.integers(2, size=1000)
        cheap, paid = (np.where(random.random(1000) < skill, truth, 1 - truth) for skill in (0.8, 0.9))
        fitted = ek.fit_cascade(truth, cheap, random.random(1000), paid, max_loss=0.03)
        true_losses.append(0.1 * sum(1 - least for least in fitted.values()) / 2)
    assert np.mean(np.array(true_losses) <= 0.03) >= 0.85
    assert np.mean(true_losses) > 0.01


@pytest.mark.parametrize(("lead", "least"), [(40, 0.99), (70, 0.6)])
def test_only_a_clear_lead_on_some_rows_pays_for_losses_on_others(lead, least):
    confidence, cheap = np.repeat([0.99, 0.6], [800, 200]), np.repeat("yes", 1000)
    truth, paid = cheap.copy(), cheap.copy()
    paid[:lead] = truth[-35:] = paid[-35:] = "no"  # the cheap judge leads on its surest rows, and trails on the rest
    assert ek.fit_cascade(truth, cheap, confidence, paid) == {"yes": least}


def test_a_few_clean_rows_prove_nothing():
    labels = ["yes", "no"] * 10
    with pytest.warns(ek.EvalkitWarning, match="every row escalates"):
        assert ek.fit_cascade(labels, labels, [0.99] * 20, labels) == {}


@pytest.mark.filterwarnings("ignore:On .* rows no threshold")
@given(st.integers(0, 10_000), st.sampled_from([0.01, 0.05, 0.2]), st.integers(2, 4))
def test_the_thresholds_do_on_the_fitted_rows_what_the_fit_reports(seed, max_loss, classes):
    random = np.random.default_rng(seed)
    truth, confidence = random.integers(classes, size=300), random.uniform(0.5, 1, 300).round(1)
    cheap, paid = (np.where(random.random(300) < skill, truth, (truth + 1) % classes) for skill in (confidence, 0.9))
    fitted = ek.fit_cascade(truth, cheap.astype(str), confidence, paid, max_loss=max_loss)
    kept = confidence >= [fitted.get(str(label), 2) for label in cheap]
    assert fitted.escalated == pytest.approx(1 - kept.mean())
    assert fitted.loss == pytest.approx((paid == truth).mean() - (np.where(kept, cheap, paid) == truth).mean())
    assert fitted.loss <= max_loss


@pytest.mark.data
def test_on_nq301_half_the_paid_calls_lose_under_a_point_on_average(data_dir):
    from benchmarks.cascade_quality import held_out, nq301

    paid_share, loss = held_out(nq301("gpt-4"), splits=20).T
    assert paid_share.mean() <= 0.5
    assert loss.mean() <= 0.01
