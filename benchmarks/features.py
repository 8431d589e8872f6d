"""What everything.py times: each feature, the sizes and interfaces for it, and the floor that it is set beside.

A job takes the data and a model, does any set-up, and returns the call to time.
"""

import asyncio
import random
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
import polars as pl

import evalkit as ek
from benchmarks.floors import bare_requests, bare_shells, json_loop, pandas_csv
from benchmarks.rows import make_rows

JUDGE = ek.templates.HALLUCINATION
FRAMES = ("pandas", "polars", "list")
SHAPES = (*FRAMES, "long texts", "wide frame")
Job = Callable[[Any, Any], Callable[[], Any]]


def make_data(interface: str, count: int) -> Any:
    """Rows that suit every feature. They fall into many small groups."""
    chance, rows = random.Random(count), make_rows(count, 20_000 if interface == "long texts" else 1500)
    rows["group"] = [f"g{row // 2}" for row in range(count)]
    rows["guess"] = [truth if chance.random() < 0.8 else "factual" for truth in rows["truth"]]
    rows["human"] = rows["truth"].where(rows.index % 3 == 0)
    rows["success"] = rows["guess"] == rows["truth"]
    rows["model"] = [f"m{row % 2}" for row in range(count)]
    rows["query_id"], rows["doc_id"] = [f"q{row // 5}" for row in range(count)], [f"d{row % 5}" for row in range(count)]
    rows["score"], rows["relevance"] = [chance.random() for _ in range(count)], rows["success"].astype(int)
    if interface == "wide frame":
        rows = rows.join(pd.DataFrame({f"extra_{number}": rows["score"] for number in range(300)}))
    if interface == "polars":
        return pl.from_pandas(rows)
    return pl.from_pandas(rows).to_dicts() if interface == "list" else rows


def values(data: Any, name: str) -> Any:
    return [row[name] for row in data] if isinstance(data, list) else data[name]


def brief(output: str) -> bool:
    return len(output) < 50


async def brief_async(output: str) -> bool:
    return len(output) < 50


def judging(evaluators: Any, *, cached: bool = False) -> Job:
    def job(data: Any, model: Any) -> Callable[[], Any]:
        call = partial(ek.evaluate, data, evaluators, model=model, progress=False)
        if cached:
            call()
        return call

    return job


def classify(data: Any, model: Any) -> Callable[[], Any]:
    return partial(ek.llm_classify, data, JUDGE, model=model, progress=False)


def classify_async(data: Any, model: Any) -> Callable[[], Any]:
    return lambda: asyncio.run(ek.aevaluate(data, JUDGE, model=model, progress=False))


def classify_file(data: Any, model: Any) -> Callable[[], Any]:
    ek.write_table(data[["input", "reference", "output"]], "rows.csv")
    command = f"classify rows.csv -t hallucination -m sim -o judged-{len(data)}.csv".split()
    return partial(subprocess.run, [sys.executable, "-m", "evalkit", *command], check=True, capture_output=True)


def summary(data: Any, model: Any) -> Callable[[], Any]:
    return partial(ek.summarize, ek.evaluate(data, brief, progress=False), by=values(data, "group"))


def files(extension: str) -> Job:
    return lambda data, model: lambda: (ek.write_table(data, f"t.{extension}"), ek.read_table(f"t.{extension}"))


def experiment(data: Any, model: Any, name: str = "timed") -> Callable[[], Any]:
    return partial(ek.run_experiment, data, lambda input: input, brief, name=name, progress=False)


def comparison(data: Any, model: Any) -> Callable[[], Any]:
    names = [experiment(data, model, name)().name for name in ("old", "new")]
    return lambda: ek.compare(*names).table


def traces(data: Any, model: Any) -> Callable[[], Any]:
    traced, questions = ek.traceable(brief), list(values(data, "input"))
    return lambda: ([traced(question) for question in questions], ek.tracing.to_rows(ek.read_traces()))


def matrix(data: Any, model: Any) -> Callable[[], Any]:
    judged = pl.DataFrame({"label": list(values(data, "guess"))})
    return partial(ek.widgets.confusion_matrix, data, judged, truth="truth")


def tool_calls(data: Any, model: Any) -> Callable[[], Any]:
    calls = [
        [{"name": "find", "arguments": {"id": group, "step": step}} for step in range(3)]
        for group in values(data, "group")
    ]
    return lambda: [ek.agents.match_tool_calls(made, made[::-1]) for made in calls]


def pairs(data: Any, model: Any) -> Callable[[], Any]:
    columns = {"output_a": "output", "output_b": "reference"}
    return partial(ek.evaluate, data, ek.pairwise(), model=model, columns=columns, progress=False)


def chunks(data: Any, model: Any) -> Callable[[], Any]:
    listed = data.assign(reference=[[text[:700], text[700:]] for text in data["reference"]])
    return partial(ek.evaluate, listed, ek.each(), model=model, progress=False)


def judge_locally(data: Any, model: Any) -> Callable[[], Any]:
    return partial(ek.llm_classify, data, JUDGE, model="local", progress=False)


def sweep(data: Any, model: Any) -> Callable[[], Any]:
    """One document and one query a row, with a retriever that does no work."""
    texts, queries = dict(enumerate(data["reference"])), dict(enumerate(data["input"]))
    qrels = pd.DataFrame({"query_id": list(queries), "doc_id": list(texts), "relevance": 1})
    return partial(ek.stats.sweep, texts, queries, qrels, lambda chunks, asked, k: [list(range(k))] * len(asked))


def ranking(data: Any, model: Any) -> Callable[[], Any]:
    games = data.assign(
        system_a=data["doc_id"], system_b=data["model"], winner=data["success"].map({True: "a", False: "b"})
    )
    return partial(ek.stats.bradley_terry, games, clusters="group")


def report(data: Any, model: Any) -> Callable[[], Any]:
    return partial(ek.experiments.html_report, *(experiment(data, model, name)() for name in ("old", "new")))


def monitored(data: Any, model: Any) -> Callable[[], Any]:
    @ek.traceable
    def answer(question: str) -> str:
        return question.upper()

    def serve() -> None:
        with ek.tracing.monitor([ek.templates.TOXICITY], model=model) as live:
            for question in data["input"]:
                answer(question)
            live.wait()

    return serve


def guarded(data: Any, model: Any) -> Callable[[], Any]:
    guard = ek.guard([brief], fallback=None)
    return lambda: [guard.check({"output": output}) for output in data["output"]]


def simulation(data: Any, model: Any) -> Callable[[], Any]:
    """A conversation of one turn for each row, which is three calls."""
    library = ek.agents.load_domain("library")
    scenarios = [library.scenarios[0] | {"task_id": row, "facts": text} for row, text in enumerate(data["input"])]
    domain = ek.agents.Domain("library", library.tools, scenarios, policy=library.policy, state=library.state)
    return partial(ek.agents.simulate, domain, model, ek.agents.check_state(), model=model, max_turns=1, progress=False)


def trials(data: Any, model: Any) -> Callable[[], Any]:
    task = ek.agents.load_tasks("starter")[:1]
    return partial(ek.agents.run_tasks, task, ek.agents.reference_agent, repetitions=len(data), progress=False)


def reliability(data: Any, model: Any) -> Callable[[], Any]:
    names = ["group", "success"]
    attempts = [{name: row[name] for name in names} for row in data] if isinstance(data, list) else data[names]
    return partial(ek.agents.pass_hat_k, attempts, task="group", success="success", k=2)


@dataclass(frozen=True)
class Feature:
    job: Job
    usual: int
    interfaces: tuple[str, ...] = FRAMES
    floor: Job | None = json_loop


def _of(call: Callable[[Any], Any]) -> Job:
    return lambda data, model: partial(call, data)


FEATURES = {
    "llm_classify": Feature(classify, 500, (*SHAPES, "notebook", "ray"), bare_requests),
    "aevaluate": Feature(classify_async, 500, ("pandas",), bare_requests),
    "command line": Feature(classify_file, 500, ("pandas",), bare_requests),
    "llm_generate": Feature(
        lambda data, model: partial(ek.llm_generate, data, "{input}", model=model, progress=False),
        500,
        ("pandas",),
        bare_requests,
    ),
    "vote": Feature(judging(ek.vote(JUDGE)), 250, ("pandas",), bare_requests),
    "pairwise": Feature(pairs, 250, ("pandas",), bare_requests),
    "each": Feature(chunks, 250, ("pandas",), bare_requests),
    "local judge": Feature(judge_locally, 12, ("pandas",), None),  # local_speed.py sets it beside a peer
    "cached rows": Feature(judging(JUDGE, cached=True), 1000),
    "estimate_cost": Feature(lambda data, model: partial(ek.estimate_cost, data, JUDGE, model=model), 2000, SHAPES),
    "code check": Feature(judging(ek.checks.contains("nine")), 5000, SHAPES),
    "function": Feature(judging(brief), 5000, SHAPES),
    "async function": Feature(judging(brief_async), 2000),
    "summarize by group": Feature(summary, 500),
    "agreement": Feature(
        _of(lambda data: ek.agreement(values(data, "truth"), values(data, "guess"), clusters=values(data, "group"))),
        5000,
    ),
    "estimate_rate": Feature(
        _of(lambda data: ek.estimate_rate(values(data, "guess"), values(data, "human"), positive="factual")), 5000
    ),
    "retrieval_metrics": Feature(_of(lambda data: ek.retrieval_metrics(data, data, ["map", "ndcg@10"])), 5000),
    "paired_difference": Feature(
        _of(lambda data: ek.stats.paired_difference(data["score"], data["relevance"], clusters=data["group"])),
        5000,
        ("pandas", "polars"),
    ),
    "choose_threshold": Feature(
        _of(lambda data: ek.stats.choose_threshold(data["truth"], data["score"], positive="factual")),
        5000,
        ("pandas", "polars"),
    ),
    "bradley_terry": Feature(ranking, 5000, ("pandas",)),
    "sweep": Feature(sweep, 200, ("pandas",)),
    "CSV out and in": Feature(files("csv"), 1000, SHAPES, pandas_csv),
    "Parquet out and in": Feature(files("parquet"), 1000, FRAMES, pandas_csv),
    "save_dataset": Feature(_of(lambda data: ek.datasets.save_dataset(data, "timed")), 1000, SHAPES),
    "run_experiment": Feature(experiment, 500, SHAPES),
    "compare": Feature(comparison, 500, ("pandas",)),
    "html_report": Feature(report, 500, ("pandas",)),
    "trace and read": Feature(traces, 1000, ("pandas",)),
    "monitor": Feature(monitored, 400, ("pandas",), bare_requests),
    "guard": Feature(guarded, 200, ("pandas",)),
    "browser": Feature(_of(ek.widgets.browser), 5000, SHAPES),
    "confusion_matrix": Feature(matrix, 5000, SHAPES),
    "labelling_queue": Feature(
        _of(lambda data: ek.widgets.labelling_queue(data, "timed", ["yes", "no"])), 2000, SHAPES
    ),
    "match_tool_calls": Feature(tool_calls, 1000, ("list",)),
    "pass_hat_k": Feature(reliability, 5000),
    "simulate": Feature(simulation, 100, ("pandas",), bare_requests),
    "run_tasks": Feature(trials, 12, ("pandas",), bare_shells),
    "leaderboard": Feature(_of(lambda data: ek.agents.leaderboard(data, score="success", task="group")), 5000),
}
