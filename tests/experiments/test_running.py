import asyncio
import dataclasses
import datetime
import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evalkit as ek
from tests.helpers import column
from tests.servers import completion

ROWS = [{"n": n} for n in range(6)]
EVEN = {"even": lambda output: output % 2 == 0}


def run(data, task, evaluators=(), name="trial", **options):
    return ek.run_experiment(data, task, evaluators, name=name, progress=False, **options)


def test_results_hold_inputs_outputs_and_scores_and_load_the_same(make_frame):
    data = make_frame({"city": ["Lisbon", "Łódź 東京"], "reference": ["LISBON", "?"]})

    made = run(data, lambda city: city.upper(), {"right": lambda output, reference: output == reference})

    assert column(made.results, "city") == ["Lisbon", "Łódź 東京"]
    assert column(made.results, "output") == ["LISBON", "ŁÓDŹ 東京"]
    assert column(made.results, "right_score") == [1, 0]
    assert made.metrics["right"].value == 0.5
    pd.testing.assert_frame_equal(ek.load_experiment("trial").results, made.results)


async def coroutine(n):
    return str(n)


def stream(n):
    yield from ("", str(n))


async def async_stream(n):
    yield str(n)


@pytest.mark.parametrize("task", [coroutine, lambda n: coroutine(n), stream, async_stream, lambda row: str(row["n"])])
def test_every_kind_of_function_is_a_task(task):
    assert column(run(ROWS, task).results, "output") == list("012345")


def test_a_plain_function_really_runs_concurrently_and_no_wider():
    together, lock, running, widths = threading.Barrier(8, timeout=20), threading.Lock(), set(), []

    def task(n):
        with lock:
            running.add(n)
            widths.append(len(running))
        together.wait()
        running.remove(n)

    results = run([{"n": n} for n in range(24)], task, concurrency=8).results

    assert results["error"].isna().all()
    assert max(widths) == 8


@pytest.mark.parametrize("error", [ValueError("no"), SystemExit(1), TimeoutError("theirs"), asyncio.CancelledError()])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_task_that_raises_fails_its_row_alone(error, is_async):
    def task(n):
        if n == 2:
            raise error
        return n

    async def async_task(n):
        return task(n)

    results = run(ROWS, async_task if is_async else task, EVEN, timeout=60).results

    assert column(results, "even_score") == [1, 0, None, 0, 1, 0]
    assert results["error"].notna().sum() == 1
    assert results["error"][2].startswith("task_error: ")


def test_hung_calls_time_out_and_do_not_hold_up_the_rest():
    release = threading.Event()
    results = run(ROWS, lambda n: release.wait(60) if n < 2 else n, concurrency=2, timeout=1).results
    release.set()

    assert column(results, "error") == ["timeout: no output in 1 s"] * 2 + [None] * 4


def test_latency_is_the_call_and_not_its_wait_for_a_turn():
    spans = {}

    def task(n):
        start = time.perf_counter()
        time.sleep(0.05)
        spans[n] = time.perf_counter() - start

    seconds = run(ROWS, task, concurrency=1).results["seconds"]

    assert all(seconds[n] >= spans[n] for n in spans)
    assert seconds.sum() < 2 * sum(spans.values())


def test_a_null_input_is_not_the_apps_fault():
    made = run([{"n": 2}, {"n": None}], lambda n: n, EVEN)

    assert made.results["error"][1].startswith("missing_input")
    assert made.summary().loc[0, ["value", "scored", "failed", "unjudged"]].tolist() == [1, 1, 0, 1]


def test_the_same_name_runs_again_as_a_new_version():
    run(ROWS, lambda n: n)
    run(ROWS, lambda n: -n)

    assert ek.load_experiment("trial").results["output"][1] == -1
    assert ek.load_experiment("trial", 1).results["output"][1] == 1
    assert ek.load_experiment("trial@1").version == 1
    assert ek.experiments.list_experiments()["version"].tolist() == [1, 2]

    ek.experiments.delete_experiment("trial", 2)
    assert ek.load_experiment("trial").version == 1
    with pytest.raises(ek.InputError, match="Did you mean 'trial'"):
        ek.load_experiment("trail")


def test_repetitions_get_fresh_inputs_and_count_as_one_example():
    rows = [{"n": n, "messages": ["hi"]} for n in range(10)]

    def task(n, messages):
        messages.append("reply")
        return n * (len(messages) - 1)

    once, often = run(rows, task, EVEN), run(rows, task, EVEN, repetitions=5)

    assert rows[0]["messages"] == ["hi"]
    assert column(often.results, "output") == [n for n in range(10) for _ in range(5)]
    assert column(often.results, "repetition") == list(range(5)) * 10
    assert often.metrics["even"].low <= once.metrics["even"].low


def test_an_old_output_column_gives_way_to_the_tasks():
    same = {"same": lambda output, data_output: output == data_output}
    results = run([{"output": "old", "error": "x"}], lambda output: output + "er", same).results

    assert results.loc[0, ["data_output", "output", "data_error", "same_score"]].tolist() == ["old", "older", "x", 0]
    assert results["error"].isna().all()


def test_columns_maps_the_variables_of_the_task_and_of_evaluators():
    rows, columns = [{"functions": "f", "tools": "unused", "gold": "F"}], {"tools": "functions", "reference": "gold"}
    right = {"right": lambda output, reference, functions: output == reference}

    assert run(rows, lambda tools: tools.upper(), right, columns=columns).metrics["right"] == 1


def test_a_measure_that_the_data_also_has_is_not_guessed():
    rows, quick = [{"seconds": 900}], [ek.checks.latency(60)]

    with pytest.raises(ek.InputError, match="task_seconds"):
        run(rows, lambda: 1, quick)
    assert run(rows, lambda: 1, quick, columns={"seconds": "task_seconds"}).metrics["latency"] == 1
    assert run(rows, lambda: 1, quick, columns={"seconds": "data_seconds"}).metrics["latency"] == 0


def test_evaluators_get_the_object_that_the_task_returned():
    answer = dataclasses.make_dataclass("Answer", ["text"])
    made = run(ROWS[:1], lambda n: answer("hi"), {"hi": lambda output: output.text == "hi"})

    assert made.results.loc[0, ["output", "hi_score"]].tolist() == [{"text": "hi"}, 1]


def test_an_output_that_cannot_be_stored_fails_its_row():
    loop = []
    loop.append(loop)

    assert "contains itself" in run(ROWS[:1], lambda n: loop).results["error"][0]


_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(st.characters()) | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=25)
@given(st.lists(_values, min_size=1, max_size=4))
def test_any_inputs_and_outputs_come_back_unchanged(values):
    values = [*values, "\ud800"] if len(values) == 4 else values
    run([{"value": value} for value in values], lambda value=None: value)
    results = ek.load_experiment("trial").results

    assert column(results, "value") == column(results, "output") == values


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"task": lambda question: 1}, "needs a column 'question'"),
        ({"task": "text"}, "must be a function"),
        ({"evaluators": [lambda outptu: 1]}, "Did you mean 'output'"),
        ({"evaluators": [ek.judge("Is it polite?")]}, "model"),
        ({"name": "a\nb"}, "line of text"),
        ({"name": " "}, "name must"),
        ({"repetitions": 0}, "repetitions"),
        ({"repetitions": 10**9}, "up to"),
        ({"concurrency": 0}, "concurrency"),
        ({"timeout": -1}, "timeout"),
        ({"metadata": "v2"}, "metadata"),
        ({"data": []}, "no rows"),
    ],
)
def test_mistakes_are_found_before_anything_runs_or_is_stored(change, message):
    with pytest.raises(ek.InputError, match=message):
        run(**{"data": ROWS, "task": lambda n: pytest.fail("ran")} | change)
    assert ek.experiments.list_experiments().empty


def test_the_dataset_and_the_commit_are_recorded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(ROWS, lambda n: n).git_commit is None
    (tmp_path / "app.py").write_text("1")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init", "-q"], ["add", "app.py"], ["commit", "-qm", "Begin"]):
        subprocess.run(git + step, check=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    dataset = ek.datasets.save_dataset(ROWS, "numbers")

    run(dataset, lambda n: n, metadata={"on": datetime.date(2025, 1, 2)})
    loaded = ek.load_experiment("trial")

    assert (loaded.git_commit, loaded.metadata) == (commit, {"on": datetime.date(2025, 1, 2)})
    assert loaded.dataset == {"name": "numbers", "version": 1, "split": None}
    assert column(loaded.results, "example_id") == column(dataset.to_pandas(), "example_id")
    (tmp_path / "app.py").write_text("22")
    assert run(ROWS, lambda n: n).git_commit == f"{commit}-dirty"


def test_each_row_has_its_trace_tokens_and_cost(sim):
    client = ek.wrap_openai(openai.OpenAI(base_url=sim.url, api_key="test-key"), price=(1e6, 1e6))

    def task(n):
        return client.chat.completions.create(
            model="sim", messages=[{"role": "user", "content": "hi"}]
        ).usage.total_tokens

    made = run(ROWS, task)

    assert column(made.results, "tokens") == column(made.results, "output") == column(made.results, "cost_usd")
    assert made.costs["task"] == made.results["output"].sum()
    assert column(ek.read_traces(trace_id=made.results["trace_id"][0]), "kind") == ["chain", "llm"]
    assert run(ROWS, lambda n: n).costs["task"] is run(ROWS, lambda n: n / 0).costs["task"] is None


@pytest.mark.parametrize("on_a_thread", [False, True])
def test_evalkits_own_models_are_not_replayed_to_a_task(sim, on_a_thread):
    model = sim.model(price=(1, 1))

    def ask():
        return ek.llm_generate([{"q": "hi"}], "{q}", model=model, progress=False)[0]

    def task():
        with ThreadPoolExecutor(1) as pool:
            return (pool.submit(ask).result() if on_a_thread else ask())["cached"]

    ask()
    for _ in range(2):
        results = run(ROWS[:2], task, repetitions=2).results
        assert column(results, "output") == [False] * 4
        assert (results["cost_usd"] > 0).all()
    assert sim.stats()["requests"] == 9


def test_keys_in_errors_are_not_stored(home):
    key = "sk-" + "a1" * 16

    def leak(n):
        raise PermissionError(f"Incorrect API key provided: {key}")

    run(ROWS, leak)
    run(ROWS, lambda n: n, [leak])
    ek.tracing.flush()

    assert all(key.encode() not in file.read_bytes() for file in home.iterdir())


def test_it_works_under_a_running_loop():
    async def cell():
        return run(ROWS, coroutine)

    assert asyncio.run(cell()).results["error"].isna().all()


def test_a_name_may_end_like_a_version_unless_it_is_one():
    for _ in range(2):
        run(ROWS, lambda n: n, name="recall@10")
    run(ROWS, lambda n: n, name="recall")

    assert [ek.load_experiment(name).version for name in ("recall@10", "recall@10@1")] == [2, 1]
    assert ek.load_experiment("recall@1").name == "recall"
    with pytest.raises(ek.InputError, match="already means a version"):
        run(ROWS, lambda n: n, name="recall@1")


def test_a_function_of_the_row_feeds_the_task_also_after_a_resume():
    columns = {"twice": lambda row: 2 * row["n"]}
    run(ROWS, lambda twice: 1 // 0, columns=columns)

    made = run(ROWS[::-1], lambda twice: twice, EVEN, columns=columns, resume=True)

    assert column(made.results, "output") == [0, 2, 4, 6, 8, 10]


def test_a_mapping_that_raises_is_refused_before_anything_is_stored():
    with pytest.raises(ek.InputError, match="columns= raised KeyError"):
        run(ROWS, lambda twice: twice, columns={"twice": lambda row: row["m"]})

    assert ek.experiments.list_experiments().empty


def test_keys_in_metadata_are_not_stored():
    run(ROWS, lambda n: n, metadata={"client": {"api_key": "hush"}, "note": ["sk-" + "a" * 30], "top": (1, 2)})

    assert ek.load_experiment("trial").metadata == {"client": {"api_key": "[key]"}, "note": ["[key]"], "top": (1, 2)}


def test_a_models_key_of_any_shape_is_not_stored_when_the_task_quotes_it(home, sim):
    key, token = "9f8e7d6c5b4a39281706", "gateway-5b4a3928"
    model = ek.OpenAIModel("sim", base_url=sim.url, api_key=key, extra_headers={"X-Auth": token})

    def leak(n):
        raise PermissionError(f"Refused {key} and {token}")

    errors = column(run(ROWS, leak, model=model).results, "error")
    ek.tracing.flush()

    assert set(errors) == {"task_error: PermissionError: Refused [key] and [key]"}
    assert all(b"5b4a3928" not in file.read_bytes() for file in home.iterdir())


def test_a_float32_reaches_the_task_and_its_evaluators_as_it_was_written():
    data = pd.DataFrame({"price": [19.99], "reference": [19.99]}, dtype="float32")

    results = run(data, lambda price: f"${price}", [ek.checks.numeric_match()]).results

    assert (results["output"][0], results["numeric_match_score"][0]) == ("$19.99", 1)


def test_only_a_number_marks_an_id_as_a_repeat():
    rows = [{"example_id": key, "n": 1} for key in ("run", "run-a", "run-", "run-1", "run-02", "run")]
    assert json.loads(run(rows, lambda n: n).results.attrs["repeats"]) == {"run-2": "run"}


def test_an_answer_with_no_call_is_free_but_a_call_with_no_count_is_not(serve):
    server = serve(lambda request: completion("Hi") | ({"usage": None} if "2" in str(request.body["messages"]) else {}))
    client = ek.wrap_openai(openai.OpenAI(base_url=server.url, api_key="test"))

    def router(n):
        return (
            n and client.chat.completions.create(model="gpt-4o-mini", messages=[{"role": "user", "content": str(n)}]).id
        )

    checks = {"ok": lambda output: True, "sees_none": lambda n, tokens=None: tokens is None}
    made = run([{"n": 0}, {"n": 1}], router, checks)
    free, paid = column(ek.load_experiment(made.name).results, "cost_usd")
    assert (free, made.costs["task"], column(made.results, "sees_none_score")) == (0, paid, [1, 0])
    assert ek.agents.leaderboard(made, score="ok").table["cost_usd"][0] == paid / 2 > 0
    uncounted = run([{"n": n} for n in range(3)], router, checks)
    assert (column(uncounted.results, "cost_usd"), uncounted.costs["task"]) == ([0, paid, None], None)
    assert column(run([{"n": 0}], router).results, "tokens") == [None]
