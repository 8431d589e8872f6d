"""CPU time of reading and writing tables and datasets, beside pandas: python -m benchmarks.files_speed [ROWS]."""

from __future__ import annotations

import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl

import evalkit as ek
from evalkit.store.values import decode, encode


def seconds(call: Callable[[], Any]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def make_rows(count: int) -> list[dict[str, Any]]:
    draw = random.Random(0)
    words = ["oven", "rests", "salt,", "café", "the", "minutes.", "dough", "of", '"slowly"', "water", "and", "a"]
    return [
        {
            "id": number,
            "input": " ".join(draw.choices(words, k=12)),
            "reference": " ".join(draw.choices(words, k=60)),
            "label": draw.choice(["factual", "hallucinated"]),
            "score": draw.random(),
        }
        for number in range(count)
    ]


def files(frame: pd.DataFrame, folder: Path, shape: str = "") -> None:
    """Every format, or for a frame of a special `shape` only CSV."""
    peers = {
        "csv": (partial(pd.DataFrame.to_csv, index=False), pd.read_csv),
        "jsonl": (partial(pd.DataFrame.to_json, orient="records", lines=True), partial(pd.read_json, lines=True)),
        "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
        "xlsx": (partial(pd.DataFrame.to_excel, index=False), pd.read_excel),
    }
    for suffix, (write, read) in list(peers.items())[: 1 if shape else None]:
        ours, theirs = folder / f"ours.{suffix}", folder / f"theirs.{suffix}"
        for data in (frame[:5], frame[: len(frame) // 10] if suffix == "xlsx" else frame):  # the first warms up
            calls = [(ek.write_table, data, ours), (write, data, theirs), (ek.read_table, ours), (read, ours)]
            times = [seconds(partial(*call)) for call in calls]
        print(
            "{:18}{:>8,} rows  write {:.2f} s (pandas {:.2f})  read {:.2f} s (pandas {:.2f})".format(
                f"{suffix} {shape}", len(data), *times
            )
        )


def datasets(rows: list[dict[str, Any]]) -> None:
    ours = seconds(lambda: [decode(encode(row)) for row in rows])
    print(f"encode and decode {ours:.2f} s (json {seconds(lambda: [json.loads(json.dumps(row)) for row in rows]):.2f})")
    for kind, data in {"pandas": pd.DataFrame(rows), "polars": pl.DataFrame(rows), "list": rows}.items():
        calls = {
            "ids": partial(ek.datasets.example_ids, data),
            "save": partial(ek.datasets.save_dataset, data, kind),
            "add one": partial(ek.datasets.add_examples, [{"input": "One more"}], kind),
            "load": lambda kind=kind: ek.datasets.load_dataset(kind).to_pandas(),
        }
        print(f"{kind:8}", *(f"{name} {seconds(call):.3f} s " for name, call in calls.items()))


def main() -> None:
    rows = make_rows(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["EVALKIT_CACHE_DIR"] = folder
        files(pd.DataFrame(rows), Path(folder))
        tenth = pd.DataFrame(rows[: len(rows) // 10])
        files(tenth.join(pd.DataFrame({f"x{n}": tenth["score"] for n in range(300)})), Path(folder), "wide")
        files(tenth.assign(reference=tenth["reference"] * 30), Path(folder), "long texts")
        datasets(rows)


if __name__ == "__main__":
    main()
