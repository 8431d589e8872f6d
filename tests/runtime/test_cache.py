"""No answer is lost, and none is paid for twice."""

import math
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evalkit as ek
from tests.helpers import ask, classify, column, expected_labels, marked_rows
from tests.servers import completion

SCRIPT = """
import sys, evalkit as ek
from tests.helpers import classify, marked_rows
classify(marked_rows(int(sys.argv[2]), int(sys.argv[3])), ek.OpenAIModel("sim", base_url=sys.argv[1], concurrency=8))
"""


def start(provider, rows, size=0):
    command = [sys.executable, "-W", "error::UserWarning", "-c", SCRIPT, provider.url, str(rows), str(size)]
    return subprocess.Popen(command, cwd=Path(__file__).parents[2])


def test_the_same_call_again_sends_nothing(sim):
    first = classify(marked_rows(20), sim.model(price=(1, 1)))
    second = classify(marked_rows(20), sim.model(price=(1, 1), api_key="a-rotated-key"))

    assert sim.stats()["requests"] == 20
    assert (set(column(first, "cached")), set(column(second, "cached"))) == ({False}, {True})
    assert all(column(first, name) == column(second, name) for name in ("label", "confidence", "model"))
    assert set(column(second, "cost_usd")) == {0.0}


def test_whatever_can_change_the_answer_is_in_the_key(serve):
    one, other = serve(lambda request: completion()), serve(lambda request: completion())
    ask(one.model())

    changed = [
        ask(other.model()),
        ask(one.model("another")),
        ask(one.model(temperature=0.6)),
        ask(one.model(extra_headers={"X-Route": "other"})),
        ask(one.model(), provide_explanation=True),
        ask(one.model(), system_instruction="Be strict."),
    ]
    unchanged = [ask(one.model(price=(1, 1)), budget=1), ask(one.model(rpm=60, extra_headers={"X-Api-Key": "new"}))]

    assert [result[0]["cached"] for result in changed + unchanged] == [False] * 6 + [True] * 2


def test_samples_are_cached_apart(serve):
    server = serve(lambda request: completion(["yes", "no", "no"][request.number - 1]))

    assert [ask(server.model(), votes=3)[0]["label"] for _ in range(2)] == ["no", "no"]
    assert len(server.requests) == 3


@pytest.mark.parametrize("cache", [True, False])
def test_identical_calls_in_flight_are_sent_once(simulator, cache):
    provider = simulator(latency=0.3, sigma=0)

    result = classify(marked_rows(2) * 50, provider.model(), cache=cache)

    assert column(result, "label") == expected_labels(2) * 50
    assert provider.stats()["requests"] == column(result, "cached").count(False) == 2


def test_the_cache_can_be_bypassed_refreshed_measured_and_cleared(serve):
    server = serve(lambda request: completion("yes" if request.number == 1 else "no"))

    labels = [ask(server.model(), cache=cache)[0]["label"] for cache in (True, False, True, "refresh", True)]
    before = ek.cache.info()
    ek.cache.clear()

    assert labels == ["yes", "no", "yes", "no", "no"]
    assert len(server.requests) == 3
    assert (before.entries, ek.cache.info().entries) == (1, 0)
    assert before.bytes > 0


def test_after_an_empty_quota_only_the_missing_rows_are_sent(simulator):
    provider = simulator("quota", quota=60)
    with pytest.raises(ek.RunStopped, match="60 of 100") as stop:
        classify(marked_rows(100), provider.model())

    provider.refill()
    result = classify(marked_rows(100), provider.model())

    assert sum(label is not None for label in column(stop.value.partial, "label")) == 60
    assert column(result, "label") == expected_labels(100)
    assert provider.stats()["accepted"] == 100


def test_after_kill_9_only_what_was_in_flight_is_sent_again(simulator):
    provider = simulator(latency=0.1)
    process = start(provider, 160)
    while provider.stats()["rows_answered"] < 80 and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(signal.SIGKILL)
    process.wait()

    result = classify(marked_rows(160), provider.model())

    assert column(result, "label") == expected_labels(160)
    assert provider.stats()["requests"] <= 160 + 2 * 8


def test_a_cached_reply_keeps_its_confidence_but_not_its_rival_tokens(serve):
    rivals = [{"token": "rival", "logprob": -9.0}]
    pieces = [
        ("It is", b"It is", -1.0),
        (" ", b" ", -1.0),
        ("\\xe5", b"\xe5", -0.25),
        ("\\xaf\\xb9", b"\xaf\xb9", -0.5),
    ]
    reply = completion("It is 对")
    reply["choices"][0]["logprobs"] = {
        "content": [{"token": t, "bytes": list(b), "logprob": p, "top_logprobs": rivals} for t, b, p in pieces]
    }
    model = serve(lambda request: reply).model()

    rows = [ek.llm_classify([{"x": 1}], "Is {x} right?", rails=["对", "错"], model=model)[0] for _ in range(2)]

    assert column(rows, "cached") == [False, True]
    assert column(rows, "confidence") == pytest.approx([math.exp(-0.75)] * 2)
    assert b"rival" not in ek.cache.info().path.read_bytes()


@given(st.lists(st.tuples(st.integers(0, 599), st.sampled_from([1, 3, 50, -1])), min_size=1, max_size=4))
@settings(max_examples=8)
def test_in_any_order_each_row_gets_its_own_answer(sim, walks):
    rows, labels = marked_rows(600), expected_labels(600)
    classify(rows, sim.model())
    classify(rows[200:300], sim.model(), cache="refresh")
    asked = [row for start, step in walks for row in range(600)[start::step]]

    result = classify([rows[row] for row in asked], sim.model())

    assert column(result, "label") == [labels[row] for row in asked]
    assert all(column(result, "cached"))


def test_two_processes_share_the_cache(simulator):
    provider = simulator()

    assert [process.wait() for process in [start(provider, 600, size) for size in (10, 20)]] == [0, 0]
    assert ek.cache.info().entries == 1200


@pytest.mark.parametrize("trouble", ["damaged", "not a folder", "newer", "full"])
def test_a_cache_that_cannot_be_used_says_so_once_and_the_run_goes_on(sim, home, trouble, monkeypatch):
    path = ek.cache.info().path
    if trouble == "damaged":
        path.write_bytes(os.urandom(8192))
    elif trouble == "not a folder":
        monkeypatch.setenv("EVALKIT_CACHE_DIR", str(path))
    else:
        refuse = "CREATE TRIGGER no BEFORE INSERT ON answers BEGIN SELECT RAISE(FAIL, 'database or disk is full'); END"
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA user_version = 99" if trouble == "newer" else refuse)

    with pytest.warns(ek.EvalkitWarning, match="without saving to the cache") as said:
        result = classify(marked_rows(50), sim.model())

    assert column(result, "label") == expected_labels(50)
    assert [warning.category for warning in said].count(ek.EvalkitWarning) == 1


def test_clearing_replaces_a_damaged_cache(home):
    ek.cache.info().path.write_bytes(os.urandom(8192))

    ek.cache.clear()

    assert ek.cache.info().entries == 0


def test_a_cache_of_format_1_still_answers(home):
    home.mkdir()
    with closing(sqlite3.connect(home / "cache.sqlite")) as connection:
        connection.executescript((Path(__file__).parents[1] / "formats" / "cache_v1.sql").read_text(encoding="utf-8"))

    # A budget of nothing lets no request out, so the answer can only come from the file.
    result = ask(ek.OpenAIModel("stub", base_url="http://127.0.0.1:9/v1", price=(1, 1)), budget=0)

    assert (result[0]["label"], result[0]["cached"]) == ("yes", True)


def test_a_refresh_asks_once_for_rows_that_repeat_far_apart(sim):
    classify(marked_rows(700), sim.model())

    classify(marked_rows(700) + marked_rows(5), sim.model(), cache="refresh")

    assert sim.stats()["requests"] == 1400


def test_answers_outlast_a_lock_that_another_process_holds(serve, monkeypatch):
    monkeypatch.setattr("evalkit.store.answers.PATIENCE", 0.05)
    with closing(sqlite3.connect(ek.cache.info().path, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        server = serve(lambda request: (request.number == 5 and other.rollback()) or completion())

        ask(server.model(concurrency=1), 10)

    assert ek.cache.info().entries == 10
