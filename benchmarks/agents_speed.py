"""CPU time of the code checks, pass^k and the leaderboard, through each kind of frame and at two sizes.

python -m benchmarks.agents_speed
"""

import json
import random
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import polars as pl

import evalkit as ek

FRAMES: dict[str, Callable[[Any], Any]] = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "list": list}


def trajectories(count: int) -> list[dict[str, Any]]:
    """Five calls a row, with arguments as JSON text. About a third of the rows have a wrong one."""
    chance = random.Random(0)

    def calls(wrong: float) -> list[dict[str, str]]:
        days = [at + (chance.random() < wrong) for at in range(5)]
        return [
            {"name": f"tool_{at}", "arguments": json.dumps({"id": "A7", "day": day})} for at, day in enumerate(days)
        ]

    return [{"tool_calls": calls(0.08), "expected_calls": calls(0)} for _ in range(count)]


def trials(count: int) -> list[dict[str, Any]]:
    """Ten models on five datasets."""
    chance = random.Random(0)
    return [
        {"model": f"m{at % 10}", "dataset": f"d{at // 10 % 5}", "task_id": at // 10, "score": chance.random() < 0.7}
        for at in range(count)
    ]


def repeats(count: int) -> list[dict[str, Any]]:
    """One model, ten times on each task."""
    return [row | {"model": "m0"} for row in trials(count)]


def main() -> None:
    cases: list[tuple[str, Any, tuple[int, int], Any]] = [
        (
            "check_trajectory",
            trajectories,
            (1_000, 10_000),
            partial(ek.evaluate, evaluators=ek.agents.check_trajectory(), progress=False),
        ),
        ("pass_hat_k", repeats, (10_000, 100_000), partial(ek.agents.pass_hat_k, task="task_id", success="score", k=4)),
        ("leaderboard", trials, (10_000, 100_000), ek.agents.leaderboard),
    ]
    for name, make, sizes, measure in cases:
        measure(pd.DataFrame(make(100)))
        for size in sizes:
            rows, times = make(size), []
            for kind, as_frame in FRAMES.items():
                frame = as_frame(rows)
                start = time.process_time()
                measure(frame)
                times.append(f"{kind} {time.process_time() - start:6.3f} s")
            print(f"{name:17}{size:8,} rows  {'  '.join(times)}", flush=True)


if __name__ == "__main__":
    main()
