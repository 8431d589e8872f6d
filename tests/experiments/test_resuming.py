import _thread
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import evalkit as ek
from evalkit.core.errors import RowFailure
from evalkit.store.database import StoreError
from evalkit.store.experiments import ExperimentStore
from tests.helpers import column
from tests.servers import completion

ROWS = [{"n": n} for n in range(8)]
EVEN = {"even": lambda output: output % 2 == 0}


def run(data, task, evaluators=(), **options):
    return ek.run_experiment(data, task, evaluators, name="trial", progress=False, **options)


def noting(calls):
    return lambda n: calls.append(n) or n


def test_resume_redoes_only_the_failed_rows_even_in_another_order():
    run(ROWS, lambda n: n // (n not in (2, 5)), EVEN)
    calls, scored = [], []

    made = run(pd.DataFrame(ROWS[::-1]), noting(calls), {"even": lambda output: not scored.append(output)}, resume=True)

    assert sorted(calls) == sorted(scored) == [2, 5]
    assert (made.version, column(made.results, "output")) == (1, list(range(8)))
    assert "2 of the rows failed at first" in repr(ek.load_experiment("trial"))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([{"example_id": "a", "n": 9}, {"example_id": "b", "n": 2}], {}, "has changed 1 of its examples"),
        ([{"example_id": "a", "n": 1}], {}, "1 of its examples"),
        ([{"example_id": "a", "n": 1, "m": 0}, {"example_id": "b", "n": 2}], {}, "its columns"),
        ([{"example_id": "a", "n": 1}, {"example_id": "b", "n": 2}], {"repetitions": 2}, "repetitions=1"),
    ],
)
def test_resume_refuses_changed_data(data, options, message):
    first = run([{"example_id": "a", "n": 1}, {"example_id": "b", "n": 2}], lambda n: n)

    with pytest.raises(ek.InputError, match=message):
        run(data, lambda n: n, resume=True, **options)
    pd.testing.assert_frame_equal(ek.load_experiment("trial").results, first.results)


def test_resume_never_mixes_two_judges_in_a_column():
    judge = {"good": ek.judge("Good?")}
    run(ROWS, lambda n: n // (n != 2), judge, model=ek.ScriptedModel("pass", name="kind"))

    made = run(ROWS, lambda n: n, judge, model=ek.ScriptedModel("fail", name="harsh"), resume=True)

    assert column(made.results, "good_label") == ["fail"] * 8


def test_rows_that_share_an_id_resume_in_another_order():
    rows = [row | {"example_id": "same"} for row in ROWS]
    run(rows, lambda n: n // (n != 2))

    assert column(run(rows[::-1], lambda n: n, resume=True).results, "output") == list(range(8))


def rescore(evaluators, **options):
    return ek.experiments.score_experiment("trial", evaluators, progress=False, **options)


def resume(evaluators, **options):
    return run(ROWS, lambda n: n, evaluators, resume=True, **options)


def stored_labels():
    return column(ek.load_experiment("trial").results, "good_label")


@pytest.mark.parametrize("again", [rescore, resume])
@pytest.mark.parametrize("replies", [[], ["fail"] * 3, ["unreadable"] * 100])
def test_a_judge_that_does_not_finish_leaves_the_earlier_scores(again, replies):
    judge, left = {"good": ek.judge("Good?")}, iter(replies)
    run(ROWS, lambda n: n, judge, model=ek.ScriptedModel("pass"))
    broken = ek.ScriptedModel(lambda request: next(left, ek.RunStopped("The key was refused.")), name="other")

    with pytest.raises(ek.RunStopped, match="keeps its earlier scores of good") as stop:
        again(judge, model=broken)

    assert stored_labels() == ["pass"] * 8
    assert "pass" not in column(stop.value.partial, "good_label")
    again(judge, model=ek.ScriptedModel("fail", name="mended"))
    assert stored_labels() == ["fail"] * 8


def test_a_spent_budget_leaves_the_earlier_scores(sim):
    run(ROWS, lambda n: n, ek.judge(GOOD), model=ek.ScriptedModel("no"))

    with pytest.raises(ek.RunStopped, match="keeps its earlier scores"):
        rescore(ek.judge(GOOD), model=sim.model(price=(1, 1)), budget=1e-9)

    assert stored_labels() == ["no"] * 8


_RESCORER = """
import os, sqlite3, time, evalkit as ek
from evalkit.store.database import home
def good(n):
    while n >= 3:
        if sqlite3.connect(home() / "experiments.sqlite").execute("SELECT count(*) FROM scores").fetchone() == (11,):
            os._exit(9)
        time.sleep(0.01)
    return "new"
ek.run_experiment([{"n": n} for n in range(8)], lambda n: n, [good], name="trial", resume=True, progress=False)
"""


def test_a_kill_while_scoring_again_loses_neither_the_old_scores_nor_the_new():
    run(ROWS, lambda n: n, {"good": lambda output: "old"})

    assert subprocess.run([sys.executable, "-c", _RESCORER], timeout=120).returncode == 9

    assert stored_labels() == ["old"] * 8
    scored = []
    resume({"good": lambda n: scored.append(n) or "new"})
    assert (sorted(scored), stored_labels()) == ([3, 4, 5, 6, 7], ["new"] * 8)


def test_a_run_adds_no_scores_to_those_that_replaced_its_own():
    def task(n):
        if n == 4:
            rescore({"good": lambda output: "other"})
        if n == 7:
            seen.extend(stored_labels())
        return n

    seen = []
    run(ROWS, task, {"good": lambda output: "own"}, concurrency=1)

    assert (set(seen), stored_labels()) == ({"other", None}, ["own"] * 8)


EXAMPLE = {"output": "7", "label": "no"}
GOOD = ek.Template("Is {output} good?", ["yes", "no"], name="good")


def judge_on(sim, template=GOOD, system_instruction=None, **settings):
    model = ek.OpenAIModel("judge", base_url=sim.url, **{"temperature": 0, "seed": 1} | settings)
    return ek.judge(template, model=model, system_instruction=system_instruction)


@pytest.mark.parametrize("wrap", [lambda judge: judge, ek.vote])
@pytest.mark.parametrize(
    ("change", "again"),
    [
        ({"temperature": 1}, True),
        ({"extra_body": {"top_k": 5}}, True),
        ({"system_instruction": "Be strict."}, True),
        ({"template": GOOD.replace(examples=[EXAMPLE])}, True),
        ({}, False),
        ({"api_key": "another", "rpm": 60_000, "price": (1, 2)}, False),
    ],
)
def test_a_judge_scores_every_row_again_only_if_its_answers_may_change(sim, wrap, change, again):
    scored = []
    columns = {"output": lambda row: scored.append(row["n"]) or row["output"]}
    run(ROWS[:2], lambda n: n, wrap(judge_on(sim)), columns=columns)

    run(ROWS[:2], lambda n: n, wrap(judge_on(sim, **change)), columns=columns, resume=True)

    assert sorted(scored[2:]) == ([0, 1] if again else [])


def test_a_prompt_resumes_at_another_address_but_not_with_other_parameters(sim):
    prompt = ek.Template("Spell {n}.")
    run(ROWS[:2], prompt, model=sim.model(temperature=0))

    moved = ek.OpenAIModel("sim", base_url=f"{sim.root}/moved/v1", temperature=0)
    assert run(ROWS[:2], prompt, model=moved, resume=True).version == 1
    with pytest.raises(ek.InputError, match="other parameters"):
        run(ROWS[:2], prompt, model=sim.model(temperature=1), resume=True)


def test_a_judge_at_another_address_scores_nothing_again(serve):
    servers = [serve(lambda request: completion('{"label": "pass"}')) for _ in range(2)]

    for server in servers:
        run(ROWS[:2], lambda n: n, [ek.judge("Good?", name="good")], model=server.model(), resume=True)

    assert [len(server.requests) for server in servers] == [2, 0]


def test_a_judges_settings_are_noted_in_a_comparison_and_not_stored(sim):
    old, new = (run(ROWS[:2], lambda n: n, judge_on(sim, user=user)) for user in ("SECRET 1", "SECRET 2"))

    assert "another model, prompt or setting" in " ".join(ek.compare(old, new).notes)
    assert "SECRET" not in repr([new.record.evaluators, new.record.settings])


def test_a_stopped_judge_loses_no_output_not_even_of_calls_in_flight():
    calls, refused = [], threading.Event()

    def dead(request):
        refused.set()
        return ek.RunStopped("The key was refused.")

    def task(n):
        calls.append(n)
        if n:
            refused.wait(20)
            time.sleep(0.3)
        return n

    with pytest.raises(ek.RunStopped, match="key was refused") as stop:
        run(ROWS, task, [ek.judge("Good?", name="good")], model=ek.ScriptedModel(dead), concurrency=3)

    assert 3 <= len(calls) < 8
    assert sorted(ek.load_experiment("trial").results["output"].dropna()) == sorted(calls)
    assert len(stop.value.partial) == 8
    made = run(ROWS, noting(calls), [ek.judge("Good?", name="good")], model=ek.ScriptedModel("pass"), resume=True)
    assert (sorted(calls), made.metrics["good"].n) == (list(range(8)), 8)


def test_an_output_is_on_disk_before_it_is_scored():
    def saved(n):
        return bool(ek.load_experiment("trial").results["output"].notna()[n])

    assert column(run(ROWS, lambda n: n, [saved]).results, "saved_score") == [1] * 8


def test_an_interrupt_keeps_what_was_done():
    release = threading.Event()

    def task(n):
        if n == 5:
            _thread.interrupt_main()
            release.wait(20)
        return n

    with pytest.raises(KeyboardInterrupt):
        run(ROWS, task, concurrency=1)
    release.set()

    assert column(ek.load_experiment("trial").results, "output") == [0, 1, 2, 3, 4, None, None, None]


def test_a_full_disk_stops_the_run_and_hands_over_the_results(monkeypatch):
    def fail(*_):
        raise StoreError("The disk is full.")

    monkeypatch.setattr(ExperimentStore, "save", fail)
    with pytest.raises(ek.RunStopped, match="disk is full") as stop:
        run(ROWS[:1], lambda n: "paid for")

    assert column(stop.value.partial, "output") == ["paid for"]


def test_a_second_resume_takes_the_version_over():
    def slow(n):
        run(ROWS, lambda n: "second", resume=True)
        return "first"

    with pytest.raises(ek.RunStopped, match="resumed or deleted by another call"):
        run(ROWS, slow, concurrency=1)

    assert set(ek.load_experiment("trial").results["output"]) == {"second"}


def test_new_evaluators_score_stored_outputs():
    run(ROWS, lambda n: n // (n != 2), EVEN)

    ek.experiments.score_experiment("trial", {"big": lambda output, n: output == n > 5}, progress=False)
    ek.experiments.score_experiment("trial", {"even": lambda output: True}, progress=False)
    loaded = ek.load_experiment("trial")

    assert column(loaded.results, "big_score") == [0, 0, None, 0, 0, 0, 1, 1]
    assert (loaded.version, loaded.metrics["even"].value) == (1, 7 / 8)


_WRITER = """
import sys, time, evalkit as ek
def task(n):
    if n == 0:
        print("started", flush=True)
        sys.stdin.readline()
    if n == 900:
        time.sleep(200)
    return n
def seen(output):
    print(output, flush=True)
    return True
rows = [{"n": n} for n in range(int(sys.argv[1]))]
ek.run_experiment(rows, task, [seen], name="trial", concurrency=1, progress=False)
"""


def test_two_writers_at_once_and_a_kill_lose_nothing():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, "-c", _WRITER, "1000"], **pipes) as doomed,
        subprocess.Popen([sys.executable, "-c", _WRITER, "300"], **pipes) as survivor,
    ):
        assert doomed.stdout.readline() == survivor.stdout.readline() == "started\n"
        for process in (doomed, survivor):
            process.stdin.close()
        seen = [doomed.stdout.read(600)]
        doomed.kill()
        survivor.stdout.read()
    small, large = sorted((ek.load_experiment("trial", version) for version in (1, 2)), key=len)

    assert (survivor.returncode, small.metrics["seen"].n) == (0, 300)
    kept = large.results["output"].dropna().tolist()
    assert seen[0].count("\n") <= len(kept) < 1000
    assert kept == list(range(len(kept)))
    ek.experiments.delete_experiment("trial", small.version)
    calls = []
    assert run([{"n": n} for n in range(1000)], noting(calls), resume=True).results["error"].isna().all()
    assert sorted(calls) == list(range(len(kept), 1000))


def test_the_first_format_still_opens(home):
    home.mkdir()
    with closing(sqlite3.connect(home / "experiments.sqlite")) as file:
        file.executescript((Path(__file__).parents[1] / "formats" / "experiments-1.sql").read_text(encoding="utf-8"))

    loaded = ek.load_experiment("sample")

    assert column(loaded.results, "output") == [{"city": "Łódź"}, None]
    assert column(loaded.results, "error") == [None, "task_error: KeyError: 2"]
    assert loaded.results.loc[0, ["good_label", "good_model", "size_keys_score"]].tolist() == ["pass", "scripted", 1]
    assert (loaded.metadata, loaded.metrics["good"].value) == ({"prompt": "v1"}, 0.5)
    assert ek.compare(loaded, loaded).table["difference"][0] == 0
    judge = ek.judge("Good?", name="good", model=ek.ScriptedModel("fail"))
    resumed = ek.run_experiment(ROWS[1:3], lambda n: n, judge, name="sample", resume=True)
    assert (resumed.version, column(resumed.results, "good_label")) == (1, ["pass", "fail"])


@pytest.mark.parametrize("again", [rescore, resume])
@pytest.mark.parametrize("failure", [RowFailure("provider_error", "503"), "unreadable"])
def test_a_judge_that_fails_on_many_rows_leaves_the_earlier_scores(again, failure):
    judge = {"good": ek.judge("Good?")}
    run(ROWS, lambda n: n, judge, model=ek.ScriptedModel("pass"))
    flaky = ek.ScriptedModel(lambda request: "fail" if str(request.fields["output"]) == "0" else failure, name="flaky")

    with pytest.raises(ek.RunStopped, match=r"good failed on 7 rows.*keeps its earlier scores"):
        again(judge, model=flaky)

    assert stored_labels() == ["pass"] * 8


def test_new_scores_may_lack_one_row_in_twenty_besides_those_that_had_none():
    def failing_below(least):
        return {"good": lambda output: least / (output >= least)}

    run([{"n": n} for n in range(30)], lambda n: n, failing_below(10))

    with pytest.raises(ek.RunStopped, match="ZeroDivisionError"):
        rescore(failing_below(12))
    assert ek.load_experiment("trial").metrics["good"] == 10
    assert rescore(failing_below(11)).metrics["good"] == ek.load_experiment("trial").metrics["good"] == 11


def test_a_new_check_may_refuse_an_app_that_gave_nothing():
    run(ROWS, lambda n: n if n % 2 else None, {"good": lambda n: 0})
    assert rescore({"good": lambda output: output > 0}).metrics["good"] == 0.5


@pytest.mark.parametrize(("change", "named"), [({"seed": 2}, "seed"), ({"settings": {"depth": "SECRET 2"}}, "depth")])
def test_a_task_is_not_resumed_with_other_settings(change, named):
    async def answer(row, run):
        return 1

    def task(**other):
        return ek.experiments.Task(answer, **{"seed": 1, "settings": {"depth": "SECRET 1"}} | other)

    assert "SECRET" not in repr(run(ROWS, task()).record.settings)
    with pytest.raises(ek.InputError, match=f"another {named}"):
        run(ROWS, task(**change), resume=True)
    assert run(ROWS, task(), resume=True, metadata={"seed": "a note"}).version == 1
