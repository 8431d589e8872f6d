"""Time and memory of every feature, through each interface, at 10 rows, a usual size and ten times that.

    python -m benchmarks.everything [FEATURE ...]

Growth is the time for a row at the largest size over that at the usual size, so 1 is linear. The floor is a
plain program over the same rows in pandas; floors.py describes each. Memory is the most that this process gained
during the largest run.
"""

import contextlib
import gc
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import evalkit as ek
from benchmarks.features import FEATURES, JUDGE, Feature, Job, make_data
from benchmarks.rows import empty_cache, peak_memory
from tests.simulator import Simulator

ROOT = Path(__file__).parents[1]


def once(job: Job, interface: str, count: int, model: Any) -> tuple[float, float]:
    """Seconds and megabytes for one call, with empty stores."""
    with empty_cache():
        call = job(make_data(interface, count), model)
        gc.collect()  # or making the data sets off a collection inside the call
        with peak_memory() as gained:
            start = time.perf_counter()
            call()
            seconds = time.perf_counter() - start
        ek.tracing.flush()
    return seconds, gained()


def sizes(feature: Feature, interface: str, model: Any) -> list[tuple[float, float]]:
    once(feature.job, interface, 10, model)  # imports and connections
    return [once(feature.job, interface, count, model) for count in (10, feature.usual, 10 * feature.usual)]


def in_a_notebook(name: str, url: str) -> list[tuple[float, float]]:
    from jupyter_client.manager import run_kernel

    code = (
        "import json, evalkit as ek; from benchmarks.everything import FEATURES, sizes\n"
        f"print(json.dumps(sizes(FEATURES[{name!r}], 'pandas', ek.OpenAIModel('sim', base_url={url!r}))))"
    )
    messages: list[Any] = []
    with run_kernel(cwd=ROOT) as kernel:
        kernel.execute_interactive(code, output_hook=messages.append)
    return list(json.loads("".join(message["content"].get("text", "") for message in messages)))


def on_ray(feature: Feature, model: Any) -> list[tuple[float, float]]:
    from tests.scale.cluster import ray, two_nodes

    def job(data: Any, model: Any) -> Callable[[], Any]:
        return lambda: ek.scale.evaluate(ray.data.from_pandas(data), JUDGE, model=model).materialize()

    with tempfile.TemporaryDirectory() as folder, two_nodes(folder):
        return sizes(replace(feature, job=job), "pandas", model)


def report(name: str, provider: Simulator) -> None:
    feature, model = FEATURES[name], provider.model()

    @cache
    def floor(shape: str) -> float:
        return once(feature.floor, shape, 10 * feature.usual, model)[0]

    for interface in feature.interfaces:
        if interface == "notebook":
            measured = in_a_notebook(name, provider.url)
        else:
            measured = on_ray(feature, model) if interface == "ray" else sizes(feature, interface, model)
        (tiny, _), (usual, _), (large, memory) = measured
        shape = interface if interface in ("long texts", "wide frame") else "pandas"
        beside = f"{large / floor(shape):.2f} × {feature.floor.__name__}" if feature.floor else ""
        print(
            f"| {name} | {interface} | {feature.usual:,} | {tiny * 1000:,.0f} | {usual * 1000:,.0f}"
            f" | {large * 1000:,.0f} | {large / usual / 10:.1f} | {memory:.0f} | {beside} |",
            flush=True,
        )


if __name__ == "__main__":
    print("| feature | interface | usual rows | ms at 10 | at usual | at ten times | growth | MB | beside floor |")
    print("|---|---|--:|--:|--:|--:|--:|--:|---|")
    with Simulator(max_seconds=3600) as simulator, tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["OPENAI_BASE_URL"] = simulator.url
        for wanted in sys.argv[1:] or FEATURES:
            report(wanted, simulator)
