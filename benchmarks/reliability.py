"""What a run loses, repeats and spends when things go wrong, and what its cache and memory cost.

python -m benchmarks.reliability [kill quota bad_key budget estimate cache memory startup]
"""

import contextlib
import multiprocessing
import statistics
import subprocess
import sys
import threading
import time

import evalkit as ek
from benchmarks.rows import empty_cache, make_rows, peak_memory, timed_classify
from tests.simulator import Simulator

PRICE = (2.0, 10.0)
SPAWN = multiprocessing.get_context("spawn")


def _judge(url: str, count: int) -> None:
    timed_classify(make_rows(count), ek.OpenAIModel("sim", base_url=url), progress=False)


def _until_stopped(provider: Simulator, count: int, **options: float) -> float:
    """The time at which a run that cannot finish was stopped."""
    rows, model = make_rows(count), provider.model(price=PRICE)
    with contextlib.suppress(ek.RunStopped):
        timed_classify(rows, model, progress=False, **options)
        raise RuntimeError("the run was not stopped")
    return time.perf_counter()


def _billed(provider: Simulator) -> float:
    seen = provider.stats()
    return float(seen["prompt_tokens"] * PRICE[0] + seen["completion_tokens"] * PRICE[1]) / 1e6


def kill() -> str:
    with Simulator("hosted") as provider:
        (process := SPAWN.Process(target=_judge, args=(provider.url, 2000))).start()
        while (at_kill := provider.stats())["rows_answered"] < 1000:
            time.sleep(0.01)
        process.kill()
        process.join()
        _judge(provider.url, 2000)
        again, in_flight = provider.stats()["accepted"] - 2000, at_kill["accepted"] - at_kill["rows_answered"]
        return f"{again} requests sent again; {in_flight} were in flight"


def quota() -> str:
    with Simulator("quota") as provider:
        refused: list[float] = []

        def watch() -> None:
            while not provider.stats()["rejected"]:
                time.sleep(0.005)
            refused.append(time.perf_counter())

        (watcher := threading.Thread(target=watch)).start()
        stopped = _until_stopped(provider, 1000)
        watcher.join()
        provider.refill()
        before = provider.stats()["requests"]
        _judge(provider.url, 1000)
        sent = provider.stats()["requests"] - before
        return f"stopped {stopped - refused[0]:.2f} s after the first refusal; {sent} sent for the 700 missing rows"


def bad_key() -> str:
    with Simulator("hosted", key="another-key") as provider:
        provider.model()
        start = time.perf_counter()
        seconds = _until_stopped(provider, 10_000) - start
        return f"stopped after {seconds:.2f} s and {provider.stats()['requests']} requests, of 10,000 rows"


def budget() -> str:
    shares = []
    for dollars in (0.1, 1.0):
        with Simulator("hosted") as provider:
            _until_stopped(provider, 2000, budget=dollars)
            shares.append(f"{_billed(provider) / dollars:.1%} of ${dollars:.2f}")
    return f"the server counted {' and '.join(shares)}"


def estimate() -> str:
    with Simulator() as provider:
        estimated = ek.estimate_cost(make_rows(500), ek.templates.HALLUCINATION, model=provider.model())
        _judge(provider.url, 500)
        return f"input tokens {estimated.input_tokens / provider.stats()['prompt_tokens'] - 1:+.1%} off the simulator's"


def tokenizers() -> str:
    """The estimate on public rows, against the counts of two real tokenizers. Neither is a hosted model's."""
    from transformers import AutoTokenizer

    judge, found = ek.judge(ek.templates.HALLUCINATION), []
    for name in ("ragtruth", "halueval"):
        rows = ek.load_benchmark(name).drop_duplicates(list(judge.inputs)).sample(300, random_state=0)
        estimated = ek.estimate_cost(rows, judge, model=ek.ScriptedModel("factual")).input_tokens
        texts = [message["content"] for row in rows.to_dict("records") for message in judge.prompt(row).messages]
        for weights in ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"):
            encoded = AutoTokenizer.from_pretrained(weights)(texts, verbose=False)["input_ids"]
            counted = sum(len(ids) + 3 for ids in encoded)  # with a message's role and separators
            found.append(f"{name} {estimated / counted - 1:+.1%} ({weights})")
    return "; ".join(found)


def cache() -> str:
    with Simulator() as provider:
        rows, model = make_rows(100_000), provider.model()
        timed_classify(rows, model, progress=False)
        warm = min(timed_classify(rows, model, progress=False)[0] for _ in range(2))
        ratios = []
        for _ in range(9):
            with empty_cache():
                without, cold = (
                    timed_classify(rows[:5000], model, progress=False, cache=on)[0] for on in (False, True)
                )
            ratios.append(cold / without - 1)
        return f"{len(rows) / warm:,.0f} cached rows a second; a cold run takes {statistics.median(ratios):+.1%} longer"


def _extra_memory(url: str, count: int) -> float:
    """Megabytes at the peak, beyond what the process held before and the result."""
    rows, model = make_rows(count), ek.OpenAIModel("sim", base_url=url)
    timed_classify(rows[:10], model, progress=False, cache=False)
    with empty_cache(), peak_memory() as gained:
        judged = ek.llm_classify(rows, ek.templates.HALLUCINATION, model=model, progress=False)
    return gained() - float(judged.memory_usage(deep=True).sum()) / 1e6


def memory() -> str:
    with Simulator() as provider, SPAWN.Pool(1, maxtasksperchild=1) as pool:
        sizes = {count: pool.apply(_extra_memory, (provider.url, count)) for count in (20_000, 200_000)}
    return ", ".join(f"{size:.0f} MB beyond the frames at {count:,} rows" for count, size in sizes.items())


def startup() -> str:
    script = "import time; start = time.perf_counter(); import evalkit; print(time.perf_counter() - start)"
    seconds = statistics.median(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5))
    return f"import evalkit takes {seconds:.3f} s"


if __name__ == "__main__":
    every = (kill, quota, bad_key, budget, estimate, tokenizers, cache, memory, startup)
    cases = {case.__name__: case for case in every}
    for name in sys.argv[1:] or cases:
        with empty_cache():
            print(f"{name:10}{cases[name]()}", flush=True)
