import itertools
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import evalkit as ek
from evalkit.runtime import batch
from tests.helpers import ask, classify, column, expected_labels, marked_rows
from tests.servers import completion, error


@pytest.fixture
def provider(simulator):
    return simulator(batch_seconds=0.05)


class BatchApi:
    """Ends each batch at once, as `finish(number, lines)` says: the batch's fields, and result lines by file."""

    def __init__(self, finish):
        self.finish, self.batches, self.files, self.sizes = finish, [], {}, []

    def __call__(self, request):
        path = request.path.removeprefix("/v1/").split("?")[0].split("/")
        if request.method == "GET":
            if path[0] == "files":
                return "\n".join(map(json.dumps, self.files[path[1]]))
            return self.batches[int(path[1])] if path[1:] else {"data": self.batches, "has_more": False}
        if path == ["files"]:
            self.lines = [json.loads(line) for line in request.raw.splitlines() if line.startswith(b'{"custom_id"')]
            return {"id": "input"}
        number = len(self.batches)
        self.sizes.append(len(self.lines))
        fields = self.finish(number, self.lines)
        for kind in ("output", "error"):
            if kind in fields:
                self.files[f"{kind}{number}"] = fields.pop(kind)
                fields[f"{kind}_file_id"] = f"{kind}{number}"
        self.batches.append({"id": str(number), "status": "completed", "metadata": request.body["metadata"], **fields})
        return self.batches[-1]


def answered(lines, status=200, body=None):
    response = {"status_code": status, "body": body or completion()}
    return [{"custom_id": line["custom_id"], "response": response, "error": None} for line in lines]


def test_a_batch_costs_half_and_fills_the_same_cache(provider):
    rows = marked_rows(700)
    rows[5]["output"], rows[6]["output"] = "[[row:5 do:context_length]]", "[[row:6 reply:Hmm]]"

    result = classify(rows, provider.model(price=(2, 2)), batch=True)

    seen = provider.stats()
    assert (seen["batches"], seen["requests"], seen["duplicates"]) == (1, 0, 0)
    assert column(result, "label") == [
        None if row in (5, 6) else label for row, label in enumerate(expected_labels(700))
    ]
    assert [result[row]["error"].split(":")[0] for row in (5, 6)] == ["too_long", "unparsable"]
    assert sum(column(result, "cost_usd")) == pytest.approx((seen["prompt_tokens"] + seen["completion_tokens"]) / 1e6)
    assert not any(column(result, "cached"))
    assert column(classify(rows, provider.model()), "cached").count(False) == 2


def test_an_unreadable_reply_and_a_bypassed_cache_are_asked_again(provider):
    rows = [{"input": "q", "reference": "r", "output": "[[row:0 reply:Hmm]]"}]

    for cache in (True, True, False):
        classify(rows, provider.model(), batch=True, cache=cache)

    assert provider.stats()["batches"] == 3


@pytest.mark.parametrize(("limit", "value"), [("_MOST_REQUESTS", 10), ("_MOST_BYTES", 14_000)])
def test_a_round_is_split_at_the_limits_of_a_batch(provider, monkeypatch, limit, value):
    monkeypatch.setattr(batch, limit, value)

    assert column(classify(marked_rows(25) * 2, provider.model(), batch=True), "label") == expected_labels(25) * 2
    assert (provider.stats()["batches"], provider.stats()["duplicates"]) == (3, 0)


@pytest.mark.parametrize(("rows_later", "disk_lost", "batches"), [(30, False, 1), (40, False, 2), (30, True, 1)])
def test_after_a_restart_the_submitted_batch_is_picked_up(simulator, home, rows_later, disk_lost, batches):
    provider = simulator(batch_seconds=1)
    script = "import sys, evalkit as ek; from tests.helpers import *; "
    script += "classify(marked_rows(30), ek.OpenAIModel('sim', base_url=sys.argv[1]), batch=True)"
    process = subprocess.Popen([sys.executable, "-c", script, provider.url], cwd=Path(__file__).parents[2])
    while not provider.stats()["batches"] and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    process.wait()
    if disk_lost:
        shutil.rmtree(home)

    result = classify(marked_rows(rows_later), provider.model(), batch=True)

    assert column(result, "label") == expected_labels(rows_later)
    assert (provider.stats()["batches"], provider.stats()["duplicates"]) == (batches, 0)


def test_an_expired_batch_keeps_its_answers_and_the_rest_is_sent_again(serve):
    def finish(number, lines):
        late = [
            {"custom_id": line["custom_id"], "response": None, "error": {"code": "batch_expired"}} for line in lines
        ]
        return {"status": "expired", "output": answered(lines[:4]), "error": late[4:8]}

    api = BatchApi(finish)

    assert column(ask(serve(api).model(), 10, batch=True), "label") == ["yes"] * 10
    assert api.sizes == [10, 6, 2]


def test_a_request_that_fails_in_every_batch_fails_its_row(serve):
    api = BatchApi(lambda number, lines: {"error": answered(lines, 500, error("Oops"))})

    assert ask(serve(api).model(), batch=True)[0]["error"].startswith("provider_error")
    assert api.sizes == [1, 1, 1]


def test_a_batch_over_the_accounts_queue_limit_is_sent_in_smaller_ones(serve):
    full = {"status": "failed", "errors": {"data": [{"code": "token_limit_exceeded", "message": "Queue full"}]}}
    api = BatchApi(lambda number, lines: dict(full) if len(lines) > 5 else {"output": answered(lines)})

    assert column(ask(serve(api).model(), 10, batch=True), "label") == ["yes"] * 10
    assert api.sizes == [10, 5, 5]


def test_a_cancelled_batch_stops_the_run_with_its_finished_answers(serve):
    api = BatchApi(lambda number, lines: {"status": "cancelled", "output": answered(lines[:3])})

    with pytest.raises(ek.RunStopped, match="cancelled") as stop:
        ask(serve(api).model(), 5, batch=True)

    assert column(stop.value.partial, "label") == ["yes"] * 3 + [None] * 2
    assert ek.cache.info().entries == 3


def test_a_lost_reply_to_create_does_not_make_a_second_batch(serve):
    api = BatchApi(lambda number, lines: {"output": answered(lines)})

    def lose_the_reply(request):
        reply = api(request)
        return (502, "Bad gateway") if (request.method, request.path) == ("POST", "/v1/batches") else reply

    assert column(ask(serve(lose_the_reply).model(), 2, batch=True), "label") == ["yes"] * 2
    assert api.sizes == [2]


def test_a_server_without_batches_says_so(serve):
    with pytest.raises(ek.RunStopped, match="no Batch API"):
        ask(serve(lambda request: (404, "Not found")).model(), batch=True)


def test_a_key_that_may_not_use_batches_is_not_tried_again(serve):
    server = serve(lambda request: (403, error("No.")))

    with pytest.raises(ek.RunStopped, match="403"):
        ask(server.model(), batch=True)

    assert len(server.requests) == 1


def test_a_budget_holds_for_batches(provider):
    with pytest.raises(ek.RunStopped, match="budget"):
        classify(marked_rows(400, 1500), provider.model(price=(2, 2)), batch=True, budget=0.1)

    seen = provider.stats()
    assert 0.09 <= (seen["prompt_tokens"] + seen["completion_tokens"]) / 1e6 <= 0.1


def thinking(lines, needed, room=10**6):
    """Results from a model that needs so many tokens, and refuses a cap above `room`."""
    results = []
    for line in lines:
        cap = line["body"].get("max_tokens", needed)
        usage = {"prompt_tokens": 50, "completion_tokens": min(cap, needed)}
        reply = completion(usage=usage, finish="stop" if cap >= needed else "length")
        results += answered([line], *((400, error("Over the maximum context length.")) if cap > room else (200, reply)))
    return {"output": results}


@pytest.mark.parametrize(("room", "sizes"), [(10**6, [10]), (3000, [10, 10])])
def test_a_roomy_budget_does_not_cut_a_batchs_replies(serve, room, sizes):
    api = BatchApi(lambda number, lines: thinking(lines, 600, room))

    assert column(ask(serve(api).model(price=(2, 10)), 10, batch=True, budget=100), "label") == ["yes"] * 10
    assert api.sizes == sizes


def abandon(server, api, count, **options):
    """Submit a batch, and stop before collecting it."""
    server.answer = lambda request: (400, error("Not now.")) if "/batches/" in request.path else api(request)
    with pytest.raises(ek.RunStopped, match="Not now"):
        ask(server.model(price=(2, 10)), count, batch=True, **options)
    server.answer = api


def test_what_an_earlier_calls_budget_cut_is_asked_again(serve):
    server = serve(api := BatchApi(lambda number, lines: thinking(lines, 5000)))
    abandon(server, api, 3, budget=100)

    assert column(ask(server.model(), 3, batch=True), "label") == ["yes"] * 3
    assert api.sizes == [3, 3]


def test_a_call_with_no_cache_leaves_a_larger_batch_to_be_collected(serve):
    server = serve(api := BatchApi(lambda number, lines: {"output": answered(lines)}))
    abandon(server, api, 10)

    ask(server.model(), 2, batch=True, cache=False)

    assert column(ask(server.model(), 10, batch=True), "label") == ["yes"] * 10
    assert api.sizes == [10, 2]


@pytest.mark.parametrize(("cache", "expired"), [("refresh", False), (False, False), (True, True)])
def test_on_a_new_disk_an_old_batch_is_not_taken_for_a_fresh_or_a_present_one(serve, home, cache, expired):
    api = BatchApi(lambda number, lines: {"output": answered(lines)})
    server = serve(api)
    ask(server.model(), 3, batch=True)
    shutil.rmtree(home)
    server.answer = lambda request: (404, error("Gone.")) if expired and "output0" in request.path else api(request)

    assert column(ask(server.model(), 3, batch=True, cache=cache), "label") == ["yes"] * 3
    assert api.sizes == [3, 3]


def test_the_same_batch_from_two_threads_is_paid_for_once(simulator):
    provider = simulator(batch_seconds=1)

    with ThreadPoolExecutor() as threads:
        results = list(threads.map(lambda model: classify(marked_rows(20), model, batch=True), [provider.model()] * 2))

    assert [column(result, "label") for result in results] == [expected_labels(20)] * 2
    assert provider.stats()["batches"] == 1


def test_a_function_in_columns_runs_once_a_row_however_many_rounds(serve):
    api, numbers = BatchApi(lambda number, lines: {"output": answered(lines)}), itertools.count()

    rows = ask(serve(api).model(), 5, batch=True, columns={"text": lambda row: next(numbers)})

    assert (column(rows, "label"), api.sizes, next(numbers)) == (["yes"] * 5, [5], 5)


def test_an_evaluator_whose_requests_always_differ_stops_after_one_batch(serve):
    api, numbers = BatchApi(lambda number, lines: {"output": answered(lines)}), itertools.count()
    judge = ek.judge("Is {text} fine?", ["yes", "no"])
    restless = ek.Evaluator(lambda row, run: judge({"text": next(numbers)}, run), name="restless")

    with pytest.raises(ek.RunStopped, match="differ each time"):
        ek.evaluate([{}] * 3, restless, model=serve(api).model(), batch=True)

    assert api.sizes == [3]
