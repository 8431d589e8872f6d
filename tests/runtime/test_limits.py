"""The limiter, on a virtual clock: these seconds are simulated, so the tests do not depend on the machine."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import evalkit as ek
from evalkit.models.faults import Response
from tests.helpers import classify, column, expected_labels, marked_rows
from tests.runtime.virtual import virtual_provider


def run(provider, rows, **model):
    result = classify(marked_rows(rows, 900), provider.model(**model), cache=False)
    assert column(result, "label") == expected_labels(rows)
    return provider.stats()


@pytest.mark.parametrize(
    ("profile", "rows", "settings"),
    [
        ("hosted", 42, {"rpm": 60}),
        ("hosted", 900, {"rpm": 1300, "latency": 3, "seed": 1}),
        ("hosted", 1000, {"rpm": 600, "window": 60}),
        ("hosted", 2000, {"rpm": 2400, "delay": 0.1}),
        ("hosted-tpm", 100, {"tpm": 60_000}),
        ("hosted-tpm", 1000, {"tpm": 600_000}),
        ("blind", 140, {"rpm": 200}),
        ("blind", 2100, {"seed": 2}),
        ("blind", 1200, {"rpm": 1200, "window": 10}),
        ("blind", 500, {"rpm": 0, "tpm": 300_000}),
        ("selfhosted", 82, {"slots": 1}),
        ("selfhosted", 330, {"slots": 4, "queue": 2}),
        ("selfhosted", 2000, {"sigma": 0.4}),
    ],
)
def test_the_limit_is_found_and_held(profile, rows, settings):
    with virtual_provider(profile, **settings) as provider:
        seen = run(provider, rows)

        assert provider.ideal_seconds(rows) / provider.elapsed >= 0.95
        assert seen["rejected"] / seen["requests"] < 0.03
        assert seen["duplicates"] == 0


@pytest.mark.parametrize(("slots", "sigma"), [(1, 0.4), (24, 0), (64, 0), (64, 0.4)])
def test_a_server_that_only_queues_is_kept_busy_but_not_flooded(slots, sigma):
    with virtual_provider("selfhosted", slots=slots, queue=0, latency=2, sigma=sigma) as provider:
        seen = run(provider, rows := max(100, 21 * slots))

        assert provider.ideal_seconds(rows) / provider.elapsed >= 0.95
        assert seen["peak_in_flight"] <= max(64, 5 * slots)


def test_a_small_job_is_not_paced_when_the_provider_takes_it_at_once():
    with virtual_provider("burst") as provider:
        run(provider, 400)

        assert provider.elapsed < 5


@pytest.mark.parametrize("header", ["x-ratelimit-limit-requests", "x-ratelimit-requests"])
def test_the_reported_limit_is_used_under_each_providers_name(header):
    with virtual_provider("blind", rpm=60) as provider:
        provider.provider.limit_headers = lambda wait=0: {header: "60", "x-ratelimit-limit-tokens": "-1"}

        assert run(provider, 40)["rejected"] == 1


def test_a_projects_token_limit_counts_when_it_is_the_lower():
    with virtual_provider("blind", rpm=0, tpm=30_000) as provider:
        limits = {"x-ratelimit-limit-tokens": "9000000", "x-ratelimit-limit-project-tokens": "30000"}
        provider.provider.limit_headers = lambda wait=0: limits

        assert run(provider, 50)["rejected"] == 1


def test_limits_that_the_user_sets_are_kept():
    with virtual_provider(latency=1) as provider:
        assert run(provider, 30, concurrency=3)["peak_in_flight"] == 3
    with virtual_provider() as provider:
        run(provider, 100, rpm=120)

        assert 49 <= provider.elapsed < 52


def test_two_calls_with_their_own_model_objects_share_one_limit():
    with virtual_provider("hosted", rpm=600) as provider, ThreadPoolExecutor() as threads:
        list(threads.map(lambda size: classify(marked_rows(300, size), provider.model()), [10, 20]))

        assert provider.stats()["rejected"] < 15


@pytest.mark.parametrize("share", [0.05, 0.25])
@pytest.mark.parametrize("profile", ["blind", "hosted"])
def test_rejections_that_have_nothing_to_do_with_the_pace_hardly_slow_it(profile, share):
    with virtual_provider(profile, rpm=1200) as provider:
        luck = random.Random(0)

        async def reject_some(elapsed, body):
            return Response(429, {}, b"{}") if luck.random() < share else None

        provider.intercept = reject_some
        run(provider, 1000)

        assert provider.ideal_seconds(1000) / provider.elapsed > 0.7


def test_the_whole_limit_is_taken_up_again_when_others_stop_using_it():
    with virtual_provider("hosted", rpm=600, latency=0.5) as provider:
        judges = {name: ek.judge(ek.templates.HALLUCINATION, model=provider.model(name)) for name in "abc"}
        ek.evaluate(marked_rows(320), judges, cache=False, progress=False)  # each model is paced by itself

        seen = provider.stats()
        assert seen["accepted"] == 960
        assert 96 / provider.elapsed > 0.75
        assert seen["rejected"] / seen["requests"] < 0.1


@pytest.mark.parametrize("rpm", [3, 10, 15, 25])
def test_a_very_low_limit_with_no_headers_fails_no_row(rpm):
    with virtual_provider("blind", rpm=rpm, latency=0.5) as provider:
        seen = run(provider, 100)

        assert provider.ideal_seconds(100) / provider.elapsed > 0.8
        assert seen["rejected"] / seen["requests"] < 0.25


@pytest.mark.parametrize("window", [1, 60])
@pytest.mark.parametrize("rpm", [30, 45, 55])
def test_a_limit_under_one_a_second_is_used_whether_or_not_it_allows_a_burst(rpm, window):
    with virtual_provider("blind", rpm=rpm, window=window, latency=0.5) as provider:
        seen = run(provider, 200)

        assert provider.ideal_seconds(200) / provider.elapsed > 0.85
        assert seen["rejected"] / seen["requests"] < 0.07


def test_a_call_inside_a_function_draws_no_bar_of_its_own(capsys):
    def inner(text):
        return ek.llm_classify([{"x": text}], "{x}", ["yes", "no"], model=ek.ScriptedModel("yes"))[0]["label"]

    ek.evaluate([{"text": "a"}], inner, progress=False)
    ek.run_experiment([{"text": "a"}], inner, [], name="nested", progress=False)

    assert "row" not in capsys.readouterr().err


def test_the_progress_bar_shows_failures_hits_cost_and_the_limit(simulator, capsys):
    provider = simulator(rpm=600)
    rows = [*marked_rows(25), {"input": None}]
    classify(rows[:3], provider.model())

    ek.llm_classify(rows, ek.templates.HALLUCINATION, model=provider.model(price=(100, 100)))

    drawn = capsys.readouterr().err
    assert "at the provider's rate limit" in drawn
    assert all(part in drawn.split("\r")[-1] for part in ("26/26", "row/s", "1 failed", "3 cached", "$0.", "sim"))
