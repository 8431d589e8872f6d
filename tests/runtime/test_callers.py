"""The same call in a script, a thread, a running loop, a forked process and a real Jupyter kernel."""

import asyncio
import multiprocessing
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest

import evalkit as ek
from tests.helpers import ask, classify, column, expected_labels, marked_rows
from tests.servers import completion

ROOT = Path(__file__).parents[2]


def in_a_thread(call):
    with ThreadPoolExecutor() as threads:
        return threads.submit(call).result()


def under_a_loop(call):
    async def main():
        return call()

    return asyncio.run(main())


@pytest.mark.parametrize("caller", [in_a_thread, under_a_loop])
def test_the_call_is_concurrent_wherever_it_is_made(simulator, caller):
    provider = simulator(latency=0.5, sigma=0)

    assert column(caller(lambda: classify(marked_rows(30), provider.model())), "label") == expected_labels(30)
    assert provider.stats()["peak_in_flight"] > 10


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_process_starts_its_own_engine(sim):
    classify(marked_rows(1), sim.model())

    child = multiprocessing.get_context("fork").Process(target=lambda: classify(marked_rows(5), sim.model()))
    child.start()
    child.join(60)

    assert (child.exitcode, sim.stats()["requests"]) == (0, 5)


def test_importing_loads_nothing_heavy():
    heavy = "{'pandas', 'polars', 'numpy', 'openai', 'aiohttp', 'torch', 'scipy', 'matplotlib', 'ipywidgets', 'ray'}"
    script = f"import sys, evalkit; evalkit.llm_classify, evalkit.templates; print({heavy} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_a_script_ends_quietly_when_bars_are_switched_off(sim, monkeypatch):
    script = "import sys, evalkit as ek; from tests.helpers import *; "
    script += "classify(marked_rows(5), ek.OpenAIModel('sim', base_url=sys.argv[1]), progress=True)"
    monkeypatch.setenv("TQDM_DISABLE", "1")

    ended = subprocess.run([sys.executable, "-c", script, sim.url], cwd=ROOT, capture_output=True, text=True)

    assert (ended.returncode, ended.stderr) == (0, "")


class Kernel:
    def __init__(self):
        self.manager, self.client = pytest.importorskip("jupyter_client.manager").start_new_kernel(cwd=ROOT)

    def run(self, code):
        messages = []
        reply = self.client.execute_interactive(code, timeout=120, output_hook=messages.append)
        assert reply["content"]["status"] == "ok", reply["content"]
        return "".join(message["content"]["text"] for message in messages if message["msg_type"] == "stream").strip()


@pytest.fixture
def kernel():
    started = Kernel()
    started.run("import asyncio, evalkit as ek\nfrom tests.helpers import *")
    yield started
    started.client.stop_channels()
    started.manager.shutdown_kernel(now=True)


def test_in_a_kernel_an_interrupt_stops_the_requests_and_the_next_call_resumes(kernel, simulator):
    provider = simulator(latency=0.1, rpm=3000)
    kernel.run(f"model, rows = ek.OpenAIModel('sim', base_url='{provider.url}'), marked_rows(350)")

    for sent, call in [
        (80, "classify(rows, model, progress=True)"),
        (200, "await ek.aevaluate(rows, judge, model=model)"),
    ]:
        kernel.client.execute(f"judge = ek.templates.HALLUCINATION\n{call}", stop_on_error=False)
        while provider.stats()["requests"] < sent:
            time.sleep(0.02)
        kernel.manager.interrupt_kernel()
        assert kernel.client.get_shell_msg(timeout=30)["content"]["status"] == "error"
        time.sleep(0.3)
        stopped_at = provider.stats()["requests"]
        time.sleep(0.5)
        assert provider.stats()["requests"] == stopped_at < 350

    assert kernel.run("print(column(classify(rows, model), 'label') == expected_labels(350))") == "True"
    assert provider.stats()["accepted"] < 350 + 60
    assert kernel.run("print(hasattr(asyncio, '_nest_patched'))") == "False"

    bound_to_the_kernels_loop = """
async def double(x):
    future = kernel_loop.create_future()
    kernel_loop.call_soon_threadsafe(future.set_result, 2 * x)
    return await future

kernel_loop = asyncio.get_event_loop()
print(column(ek.evaluate([{"x": 1}, {"x": 2}], double, progress=False), "double_score"))
"""
    assert kernel.run(bound_to_the_kernels_loop) == "[2.0, 4.0]"


FORKING = """
import multiprocessing, sys, openai, evalkit as ek
from tests.helpers import ask
def models():
    theirs = openai.OpenAI(base_url=sys.argv[1], api_key="unused")
    return [ek.OpenAIModel("m", client=theirs), ek.OpenAIModel("m", base_url=sys.argv[1], extra_query={"by": "sdk"})]
def outcome(number):
    try:
        return ask(every[number], cache=False)[0]["label"]
    except ek.RunStopped as stop:
        return "forked" in str(stop)
every = models() + models()
print(outcome(0), outcome(1))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.map(outcome, range(4)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_never_shares_its_parents_connections(serve):
    command = [sys.executable, "-c", FORKING, serve(lambda request: completion()).url]

    printed = subprocess.check_output(command, text=True, cwd=ROOT, timeout=120)

    assert printed.splitlines() == ["yes yes", "True yes yes yes"]


def test_an_async_client_of_another_event_loop_stops_the_run_with_the_remedy(serve):
    server = serve(lambda request: completion())

    async def share():
        client = openai.AsyncOpenAI(base_url=server.url, api_key="unused")
        await client.chat.completions.create(model="m", messages=[])
        await ek.aevaluate([{"output": "Hi"}], ek.judge("Fine?"), model=ek.OpenAIModel("m", client=client))

    server.answer = lambda request: time.sleep(0.2) or completion()  # so that the reply has to be waited for
    with pytest.raises(ek.RunStopped, match="one of its own"):
        asyncio.run(share())


@pytest.mark.parametrize("cache", [False, "refresh"])
def test_a_run_that_bypasses_the_cache_takes_no_answer_from_another_in_flight(serve, cache):
    both = threading.Barrier(2, timeout=30)
    model = serve(lambda request: completion() if both.wait() >= 0 else None).model()

    with ThreadPoolExecutor() as threads:
        rows = [row for (row,) in threads.map(lambda mode: ask(model, cache=mode), [cache, cache])]

    assert [(row["label"], row["cached"]) for row in rows] == [("yes", False)] * 2
