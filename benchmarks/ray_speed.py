"""`scale.evaluate` on a local cluster of two nodes: a rate-limited provider, and memory over millions of rows."""

import contextlib
import random
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

import evalkit as ek
from benchmarks.rows import empty_cache, make_rows
from tests.scale.cluster import ray, two_nodes
from tests.simulator import Simulator


def hosted(count: int = 5000) -> str:
    rows = make_rows(count)
    with Simulator("hosted") as provider, empty_cache():
        dataset, start = ray.data.from_pandas(rows), time.perf_counter()
        judged = ek.scale.evaluate(dataset, ek.templates.HALLUCINATION, model=provider.model()).to_pandas()
        seconds, seen = time.perf_counter() - start, provider.stats()
        ideal = provider.ideal_seconds(count, seen["prompt_tokens"] / count)
    if len(judged) != count or (judged["hallucination_label"] != judged["truth"]).any():
        raise RuntimeError("rows were lost, repeated or wrong")
    rejected = seen["rejected"] / seen["requests"]
    return f"hosted, {count:,} rows: {seconds:.1f} s in all, {ideal / seconds:.1%} of ideal, {rejected:.1%} rejected"


def write_files(folder: Path, count: int) -> Path:
    """Files of 20,000 distinct texts. Repeated ones compress so well that Ray reads all the files in one task."""
    (source := folder / f"in-{count}").mkdir()
    rows, chance = make_rows(20_000, 10), random.Random(0)
    for number in range(count // len(rows)):
        rows["reference"] = [chance.randbytes(250).hex() for _ in range(len(rows))]
        rows.to_parquet(source / f"{number}.parquet")
    return source


def streamed(source: Path, step: Callable[[Any], Any]) -> str:
    """From Parquet to Parquet. Memory is the most private memory held by evalkit's actors, and by all processes."""
    ours, everyone, done = [0], [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            with contextlib.suppress(psutil.NoSuchProcess):
                held = [(one.cmdline()[:1], one.memory_info()) for one in psutil.Process().children(recursive=True)]
                sizes = [("".join(name), memory.rss - memory.shared) for name, memory in held]
                everyone.append(sum(size for _, size in sizes))
                ours.append(sum(size for name, size in sizes if name.startswith(("ray::MapWorker", "ray::Owner"))))

    with tempfile.TemporaryDirectory() as scratch, two_nodes(scratch):
        threading.Thread(target=watch, daemon=True).start()
        start, dataset = time.perf_counter(), ray.data.read_parquet(source)
        step(dataset).write_parquet(Path(scratch, "out"))
        seconds = time.perf_counter() - start
        done.set()
        if (count := ray.data.read_parquet(Path(scratch, "out")).count()) != dataset.count():
            raise RuntimeError("rows were lost or repeated")
    return f"{count:,} rows: {seconds:.0f} s, actors {max(ours) / 1e6:,.0f} MB, all {max(everyone) / 1e6:,.0f} MB"


def checked(dataset: Any) -> Any:
    return ek.scale.evaluate(dataset, ek.checks.contains("nine"), batch_size=10_000)


def ray_alone(dataset: Any) -> Any:
    """The floor: the same plan, with actors that hand each batch back."""

    class Idle:
        def __call__(self, batch: Any) -> Any:
            return batch

    batches = dataset.repartition(target_num_rows_per_block=10_000)
    return batches.map_batches(Idle, batch_format="pyarrow", compute=ray.data.ActorPoolStrategy(size=2), num_cpus=0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        with two_nodes(temporary):
            print(hosted(), flush=True)
        for size in (100_000, 1_000_000, 4_000_000):
            files = write_files(Path(temporary), size)
            for job in (checked, ray_alone):
                print(f"{job.__name__}, {streamed(files, job)}", flush=True)
