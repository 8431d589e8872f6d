import asyncio
import threading
from datetime import timedelta
from functools import partial

import pandas as pd
import pytest
from opentelemetry.trace import NoOpTracer

import evalkit as ek
from evalkit.tracing import lane, online
from tests.helpers import column

POLITE = ek.Template("Is {output} polite?", rails=["yes", "no"], name="polite")


@ek.traceable
def answer(question, guests=2):
    if question == "crash":
        raise ValueError("no recipe")
    return f"{question} for {guests}"


def nut_free(output):
    return "nut" not in output


def counts(monitor, name):
    found = monitor.counts.loc[name].to_dict()
    assert found.pop("seen") == sum(found.values())
    return {outcome: count for outcome, count in found.items() if count}


def test_checks_and_judges_score_live_traces():
    answer("too early")
    with ek.tracing.monitor([nut_free, POLITE], model=ek.ScriptedModel({"rice": "yes", "nut": "hard to say"})) as live:
        answer("rice")
        answer("nut loaf")
    answer("too late")

    scores = ek.tracing.read_scores().sort_values(["name", "time"])
    assert column(scores, "score") == [1, 0, 1, None]
    assert column(scores, "error")[-1] == live.problem == "unparsable: hard to say"
    assert column(scores, "trace_id") == column(ek.read_traces(), "trace_id")[1:3] * 2
    assert (counts(live, "nut_free"), counts(live, "polite")) == ({"scored": 2}, {"scored": 1, "failed": 1})


def test_an_evaluator_reads_arguments_and_structures_as_in_an_experiment():
    plan = ek.traceable(lambda name, guests: {"plates": guests, "for": name})
    evaluators = {
        "fits": lambda name, guests, output: {"plates": output["plates"] == guests, "host": output["for"] == name},
        "typo": lambda guest: True,
    }
    with ek.tracing.monitor(evaluators) as live:
        plan("Ann", 3)

    scores = ek.tracing.read_scores().set_index("name")
    assert scores["score"].dropna().to_dict() == {"fits_plates": 1, "fits_host": 1}
    assert "Did you mean 'guests'" in live.problem


def test_filter_and_sample_are_counted_and_all_evaluators_get_the_same_traces():
    evaluators = {"one": nut_free, "two": nut_free}
    with ek.tracing.monitor(evaluators, sample=0.25, where=lambda row: row["guests"] % 2) as live:
        for guests in range(800):
            answer("rice", guests)
        with ek.tracing.span("row", project="other"):
            answer("rice", 1)

    found = counts(live, "one")
    assert sum(found.values()) == 800
    assert 520 < found["not_sampled"] < 680  # six standard deviations
    scores = ek.tracing.read_scores()
    assert scores.groupby("trace_id").size().tolist() == [2] * found["scored"]
    assert all(n % 2 for n in ek.tracing.to_rows(ek.read_traces(trace_id=scores["trace_id"]))["guests"])


def test_a_trace_is_scored_once_when_its_last_span_ends():
    with ek.tracing.monitor(lambda tool_calls: len(tool_calls)) as live:
        with ek.tracing.span("request"):
            straggler = ek.tracing.span("send", kind="tool")
        assert live.wait()
        assert counts(live, "lambda") == {}
        straggler.end()
    assert column(ek.tracing.read_scores(), "score") == [1]


def test_a_hung_evaluator_blocks_neither_the_app_nor_the_others(monkeypatch):
    monkeypatch.setattr(online, "MOST_WAITING", 3)
    release, checked = threading.Event(), threading.Semaphore(0)
    live = ek.tracing.monitor({"hung": lambda output: release.wait(), "quick": lambda output: not checked.release()})
    for _ in range(5):
        answer("rice")
        assert checked.acquire(timeout=30)
    assert not live.wait(0.3)
    live.stop(timeout=0)
    release.set()

    assert (counts(live, "hung"), counts(live, "quick")) == ({"backlog": 2, "stopped": 3}, {"scored": 5})
    assert ek.tracing.read_scores().query("name == 'hung'")["error"].str.startswith("not_run").tolist() == [True] * 5


def test_a_judge_that_is_down_is_skipped_and_tried_again_later(server, monkeypatch):
    monkeypatch.setattr(lane, "REST", 0)
    verdict = {"choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": "yes"}}]}
    server.replies += [(401, {"error": {"message": "Bad key", "code": "invalid_api_key"}}), (200, verdict)]
    with ek.tracing.monitor([POLITE, nut_free], model=ek.OpenAIModel("m", base_url=server.url, api_key="k")) as live:
        for dish in ("rice", "soup"):
            answer(dish)
            live.wait()
    assert (counts(live, "polite"), counts(live, "nut_free")) == ({"judge_down": 1, "scored": 1}, {"scored": 2})


def test_the_budget_holds_for_all_judges_together(sim):
    evaluators = [POLITE, POLITE.replace(text="Is {output} kind?", name="kind"), nut_free]
    with ek.tracing.monitor(evaluators, model=sim.model(price=(100, 100)), budget=0.5) as live:
        for guests in range(200):
            answer("rice", guests)

    assert 0.3 < ek.tracing.read_scores()["cost_usd"].sum() <= 0.5
    assert counts(live, "nut_free") == {"scored": 200}
    assert all({"over_budget"} <= set(counts(live, name)) <= {"scored", "over_budget"} for name in ("polite", "kind"))


def test_an_evaluator_that_calls_traced_code_is_not_fed_its_own_traces():
    with ek.tracing.monitor(lambda output: bool(answer(output))):
        answer("rice")
    assert len(ek.read_traces()) == len(ek.tracing.read_scores()) == 1


def test_running_the_cell_again_replaces_the_monitor():
    ek.tracing.monitor(nut_free)
    with pytest.warns(ek.EvalkitWarning, match="replaces"):
        second = ek.tracing.monitor({"nut_free": lambda output: 0.25})
    with second:
        answer("rice")
    assert column(ek.tracing.read_scores(), "score") == [0.25]


def test_failures_become_a_dataset_that_grows_without_repeats():
    wordy = ek.evaluator(lambda output: float("long" in output), name="wordy", higher_is_better=False)
    with ek.tracing.monitor([nut_free, wordy]):
        for dish in ("rice", "nut loaf", "nut loaf", "long stew", "soup"):
            answer(dish, guests=4)
        with pytest.raises(ValueError, match="no recipe"):
            answer("crash", guests=1)
    rice, *_, soup, _ = ek.read_traces()["trace_id"]
    for trace, thumb in [(rice, False), (rice, True), (soup, False)]:
        ek.tracing.feedback(trace, thumb, comment="Cold" if trace == soup else None)

    failed = ek.tracing.failures()
    assert column(failed, "input") == ["nut loaf", "nut loaf", "long stew", "soup", "crash"]
    assert column(failed, "feedback_explanation") == [None, None, None, "Cold", None]

    ek.tracing.to_dataset(ek.tracing.failures("nut_free"), "regressions")
    examples = ek.tracing.to_dataset(failed, "regressions").to_pandas()
    assert column(examples, "question") == ["nut loaf", "long stew", "soup", "crash"]
    assert column(examples, "guests") == [4, 4, 4, 1]
    assert (examples["recorded_output"][0], examples["recorded_nut_free_score"][0]) == ("nut loaf for 4", 0)
    assert not {"output", "tool_calls", "nut_free_score"} & set(examples)


def test_an_experiments_traces_are_neither_monitored_nor_failures():
    with ek.tracing.monitor(nut_free) as live:
        ek.run_experiment([{"question": "nut loaf"}, {"question": "crash"}], answer, [nut_free], name="trial")
    assert ek.read_traces()["error"].notna().any()
    assert (counts(live, "nut_free"), len(ek.tracing.failures())) == ({}, 0)


def test_stars_need_a_threshold():
    with ek.tracing.span("ask", input="rice") as span:
        ek.tracing.feedback(span.trace_id, 2, name="stars")
    with pytest.raises(ek.InputError, match="threshold"):
        ek.tracing.failures()
    assert [len(ek.tracing.failures(threshold={"stars": limit})) for limit in (2, 3)] == [0, 1]


def test_scores_over_time_have_intervals_and_count_the_gaps(make_frame):
    start = pd.Timestamp("2026-03-01", tz="UTC").to_pydatetime()
    scores = make_frame(
        {
            "time": [start + timedelta(minutes=minute) for minute in (1, 2, 3, 4, 5, 130, 1, 2)],
            "name": ["polite"] * 6 + ["topic"] * 2,
            "source": ["online"] * 8,
            "label": [None] * 6 + ["soup", "soup"],
            "score": [1.0, 1.0, 0.0, 1.0, None, None, None, None],
            "error": [None] * 4 + ["not_run: down"] * 2 + [None] * 2,
        }
    )
    trend = ek.tracing.over_time(scores, every="1h")

    assert column(trend, "name") == ["polite", "polite", "topic: soup"]
    assert (column(trend, "value"), column(trend, "n"), column(trend, "missing")) == (
        [0.75, None, 1],
        [4, 0, 2],
        [1, 1, 0],
    )
    assert (trend["low"][0], trend["high"][0]) == pytest.approx((0.3006, 0.9544), abs=1e-4)  # Wilson, 3 of 4
    assert [ax.get_title(loc="left") for ax in ek.tracing.plot_scores(scores).axes] == ["polite", "topic: soup"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ek.tracing.monitor(nut_free, sample=10), "from 0 to 1"),
        (lambda: ek.tracing.monitor(POLITE, model=ek.OpenAIModel("x", api_key="k"), budget=1), "needs a price"),
        (lambda: ek.tracing.monitor(nut_free, columns={"ouput": "input"}), "Did you mean 'output'"),
        (lambda: ek.tracing.guard(nut_free, fallback="", columns={"ouput": "input"}), "Did you mean 'output'"),
        (lambda: ek.tracing.feedback(None, True), "current_span"),
        (lambda: ek.tracing.plot_scores(), "no scores"),
        (lambda: ek.tracing.over_time(every="often"), "length of time"),
        (lambda: ek.tracing.guard(nut_free, fallback="", deadline=0), "above 0"),
        (lambda: ek.tracing.guard(nut_free, fallback="")(lambda: (yield)), "stream"),
        (lambda: ek.tracing.guard(POLITE.with_rails([1, 2, 3]), fallback="", model=ek.ScriptedModel("1")), "threshold"),
    ],
)
def test_mistakes_name_their_remedy(call, message):
    with pytest.raises(ek.InputError, match=message):
        call()


def test_a_guard_reads_the_calls_own_chunks_and_records_what_went_out():
    search = ek.traceable(lambda question: ["We stock rice."], kind="retriever")

    @ek.tracing.guard({"grounded": lambda reference, output: output in reference[0]}, fallback=lambda v: v.outcome)
    def reply(question):
        search(question)
        return question

    assert (reply("rice"), reply("nuts")) == ("rice", "failed")
    assert column(ek.tracing.to_rows(ek.read_traces()), "output") == ["rice", "failed"]
    assert column(ek.read_traces().query("kind == 'guardrail'"), "input") == ["rice", "nuts"]
    assert column(ek.tracing.failures("grounded"), "input") == ["nuts"]


@pytest.mark.parametrize(("on_error", "sent"), [("block", "Sorry."), ("allow", "rice")])
@pytest.mark.parametrize(
    ("evaluator", "code"),
    [
        (lambda output: threading.Event().wait(3), "not_run"),
        (lambda output: 1 / 0, "evaluator_error"),
        (lambda output: "fine", "evaluator_error"),
        (lambda output: 4, "evaluator_error"),
        (lambda context: True, "missing_input"),
        (POLITE, "unparsable"),
    ],
)
def test_a_reply_that_cannot_be_judged_has_the_stated_outcome(evaluator, code, on_error, sent):
    options = {"fallback": "Sorry.", "deadline": 0.1 if code == "not_run" else 30, "on_error": on_error}
    verdict = ek.tracing.guard({"judge": evaluator}, model=ek.ScriptedModel("Hm."), **options).check({"output": "rice"})
    assert (verdict.outcome, verdict.output) == ("unjudged", sent)
    assert verdict.scores["judge"].error.startswith(code)


def test_a_bad_score_blocks_even_when_another_judge_cannot_answer():
    guard = ek.tracing.guard([nut_free, lambda output: 1 / 0], fallback=None, on_error="allow")
    verdict = guard.check({"output": "nut loaf"})
    assert (verdict.outcome, verdict.allowed, verdict.output) == ("failed", False, None)


def test_async_replies_are_guarded_at_once_by_a_real_client(sim):
    @ek.tracing.guard([POLITE, nut_free], fallback="Sorry.", model=sim.model(), deadline=60, threshold={"polite": 0})
    async def reply(question):
        return question

    async def main():
        return await asyncio.gather(*map(reply, ["rice", "nuts", "soup"]))

    assert asyncio.run(main()) == ["rice", "Sorry.", "soup"]
    assert ek.tracing.read_scores()["error"].isna().tolist() == [True] * 6


def test_a_reply_that_the_mask_hid_gets_no_score():
    ek.tracing.configure(mask=lambda path, text: None if path == "output" else text)

    with ek.tracing.monitor({"nut_free": lambda output: "peanut" not in output}):
        ek.traceable(lambda question: "peanut stew")("Dinner?")

    (score,) = ek.tracing.read_scores().itertuples()
    assert score.error.startswith("missing_input")
    assert ek.tracing.to_rows(ek.read_traces())["output"].isna().all()


def test_guards_and_experiments_work_when_the_sdk_is_disabled(monkeypatch):
    monkeypatch.setattr("evalkit.tracing.spans._tracer", NoOpTracer)  # what OTEL_SDK_DISABLED gives
    search, together = ek.traceable(lambda query: ["rice"], kind="retriever"), threading.Barrier(2)

    @ek.guard({"grounded": lambda output, reference: output in reference}, fallback="blocked", deadline=60)
    def answer(question):
        together.wait(60)
        return search(question)[0]

    made = ek.run_experiment([{"question": "a"}, {"question": "b"}], answer, name="off", progress=False)

    assert made.results["output"].tolist() == ["rice", "rice"]
    assert ek.read_traces().empty


def mistyped(placeholder):
    return ek.Template(f"Does {{output}} answer {placeholder}?", rails=["yes", "no"], name="fits")


@pytest.mark.parametrize("start", [ek.tracing.monitor, partial(ek.tracing.guard, fallback="Sorry.")])
@pytest.mark.parametrize(("placeholder", "columns"), [("{ input }", None), ("{the ask}", {"the ask": "input"})])
def test_a_mistyped_placeholder_is_refused_at_set_up(start, placeholder, columns):
    with pytest.raises(ek.InputError, match="would be sent as it stands"):
        start(mistyped(placeholder), model=ek.ScriptedModel("yes"), columns=columns)


def test_a_mistyped_argument_is_refused_when_a_function_is_guarded():
    guard = ek.tracing.guard(mistyped("{ guests }"), fallback="Sorry.", model=ek.ScriptedModel("yes"))
    with pytest.raises(ek.InputError, match=r"Write \{guests\}"):
        guard(answer)


def test_a_placeholder_that_only_a_live_row_shows_fails_the_row_and_not_the_app():
    model, template = ek.ScriptedModel("yes"), mistyped("{user question}")
    with ek.tracing.monitor(template, model=model) as live:
        assert ek.traceable(lambda **row: "Rice.")(**{"user question": "What?"}) == "Rice."
    guard = ek.tracing.guard(template, fallback="Sorry.", model=model, deadline=600)
    verdict = guard.check({"user question": "What?", "output": "Rice."})

    assert (counts(live, "fits"), verdict.outcome, model.requests) == ({"failed": 1}, "unjudged", [])
    assert live.problem == verdict.scores["fits"].error
    assert live.problem.startswith("evaluator_error: The template's {user question} would be sent")
