"""Starting, resuming and scoring an experiment."""

from __future__ import annotations

import re
import subprocess
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from evalkit.core.cells import counted
from evalkit.core.errors import RunStopped
from evalkit.core.frames import Columns
from evalkit.core.template import Template
from evalkit.datasets import Dataset, example_ids
from evalkit.evaluators.base import Evaluator
from evalkit.evaluators.function import Evaluators
from evalkit.experiments import drafts
from evalkit.experiments.experiment import Experiment, as_experiment
from evalkit.experiments.plan import (
    check_options,
    columns_read,
    examples_table,
    plan_calls,
    plan_scorers,
    resumed_order,
)
from evalkit.experiments.runner import Runner
from evalkit.experiments.scores import definition, differ, hashed, request_params
from evalkit.experiments.task import Task
from evalkit.models.base import Model
from evalkit.runtime.caching import CacheMode
from evalkit.runtime.engine import execute
from evalkit.runtime.run import Run
from evalkit.store.experiments import ExperimentStore
from evalkit.store.values import decode, encode
from evalkit.tracing.masking import without_keys


def run_experiment(
    data: Any,
    task: Task | Template | Evaluator | Callable[..., Any],
    evaluators: Evaluators = (),
    *,
    name: str,
    repetitions: int = 1,
    concurrency: int | None = None,
    timeout: float | None = None,
    resume: bool = False,
    metadata: Mapping[str, Any] | None = None,
    model: Model | str | None = None,
    columns: Columns | None = None,
    cache: CacheMode = True,
    budget: float | None = None,
    progress: bool = True,
) -> Experiment:
    """Run an app on every example, score its outputs, and store it all as the next version of `name`.

    Outputs are never cached, since no hash can tell that a helper changed. Each is saved before it is scored.

    Args:
        data: A `Dataset`, a pandas or polars frame, or a list of dicts. Rows that share an `example_id`, as a column
            or as the index, are one piece of evidence. So are equal rows without one.
        task: A function, sync or async, whose parameters name columns. What it returns is `output`. If it raises,
            that row alone fails, and counts against the app. Or a prompt, as a `Template` or a `generator`, whose
            reply is `output`. Or a `Task`.
        evaluators: As for `evaluate`. They read the data's columns, `output`, `seconds`, `tokens` and `cost_usd`.
        name: The experiment's name. Earlier versions are kept.
        repetitions: Calls for each example.
        concurrency: Calls at once. By default 32 for a function, and otherwise all that the model allows.
        timeout: Seconds for one call. A sync function cannot be stopped: its late output is ignored.
        resume: Go on with the newest version, if there is one: do the rows and scores that are missing or failed.
            The data and `repetitions` must be the same. A judge that changed scores every row again, and its
            earlier scores stay until it has.
        metadata: Anything to keep with it, such as the prompt's version.
        model: The model of the judges, and of a prompt or a `Task`.
        columns: Maps a variable of the task or of an evaluator to another column, or to a function of the row.
        cache: As for `evaluate`, for the judges' replies.
        budget: A hard cap in dollars on the judges and a prompt or a `Task`.
            A function's own calls are outside it.
        progress: Show a progress bar.

    Raises:
        RunStopped: As for `evaluate`, or if the store cannot be written. Its `.partial` is the results so far.

    Examples:
        >>> import evalkit as ek
        >>> rows = [{"city": "Lisbon"}, {"city": "Porto"}]
        >>> short = lambda output: len(output) < 6
        >>> ek.run_experiment(rows, lambda city: city.upper(), {"short": short}, name="shout").results["short_score"][1]
        np.float64(1.0)
    """
    check_options(name, repetitions, concurrency, timeout, metadata)
    run = Run(model, cache=cache, budget=budget)
    dataset = {"name": data.name, "version": data.version, "split": data.split} if isinstance(data, Dataset) else None
    table = examples_table(data.to_pandas() if dataset else data, repetitions)
    calls = plan_calls(task, table, run, columns, concurrency, timeout)
    scorers = plan_scorers(evaluators, table.columns, calls.task.details, run, columns, calls.sources)
    arguments = list(map(calls.arguments, table.rows(calls.reads, written=True)))
    rows = list(table.rows(columns_read(scorers, table.columns), written=True))
    settings = {
        "columns": table.columns,
        "repetitions": int(repetitions),
        "task": calls.task.name,
        "task_inputs": [source for source in calls.sources.values() if not callable(source)],
        "task_models": [run.model_for(*asked).name for asked in calls.task.asks],
        "task_params": request_params(calls.task.asks, run),
        "task_prompt": calls.task.prompt,
        "task_settings": {
            key: hashed(value) for key, value in {"seed": calls.task.seed, **calls.task.settings}.items()
        },
        "details": dict(calls.task.details),
        "dataset": dataset,
        "git_commits": [_git_commit()],
        "metadata": without_keys(decode(encode(metadata or {}))),
        "nonce": uuid.uuid4().hex,
    }
    with ExperimentStore() as store:
        if resume and store.versions(name):
            record = store.load(name)
            order = resumed_order(record, settings, table)
            rows, arguments = [rows[at] for at in order], [arguments[at] for at in order]
            for key in ("details", "metadata"):
                record.settings[key] |= settings[key]
            record.settings["git_commits"] = [*dict.fromkeys(record.settings["git_commits"] + settings["git_commits"])]
            store.take_over(record)
        else:
            record = store.create(name, settings, example_ids(table.native), list(map(encode, table.rows())))
        for evaluator, _ in scorers:
            defined = definition(evaluator, run, columns)
            if evaluator.name not in record.evaluators or differ(record.evaluators[evaluator.name], defined):
                drafts.begin(store, record, evaluator.name, defined, resume=True)
        runner = Runner(store, record, rows, calls, arguments, scorers, run, progress)
        return _executed(runner, "Pass resume=True to go on from there.")


def score_experiment(
    experiment: Experiment | str,
    evaluators: Evaluators,
    *,
    model: Model | str | None = None,
    columns: Columns | None = None,
    cache: CacheMode = True,
    budget: float | None = None,
    progress: bool = True,
) -> Experiment:
    """Score an experiment's stored outputs, without its task, and return it with the new columns.

    An evaluator with the name of an earlier one replaces its scores, once it has reached every output. If it stops
    first, or fails on more than 5% of the rows that had a score, they stay, and `RunStopped` is raised. The options
    are those of `run_experiment`.
    """
    record, run = as_experiment(experiment).record, Run(model, cache=cache, budget=budget)
    scorers = plan_scorers(evaluators, record.settings["columns"], record.settings["details"], run, columns)
    with ExperimentStore() as store:
        record = store.load(record.name, record.version)
        for evaluator, _ in scorers:
            drafts.begin(store, record, evaluator.name, definition(evaluator, run, columns), resume=False)
        names = columns_read(scorers, record.settings["columns"])
        rows = [{name: row[name] for name in names} for row in map(decode, record.inputs)]
        runner = Runner(store, record, rows, None, (), scorers, run, progress)
        return _executed(runner, "With the cache on, the same call sends only what is missing.")


def _executed(runner: Runner, remedy: str) -> Experiment:
    record = runner.record
    try:
        execute(runner.run, runner.work(), runner.progress)
    except RunStopped as reason:
        done = f"This error's .partial holds the {len(record.outputs):,} of {counted(len(record))} that ran."
        kept = "".join(f"The experiment keeps its earlier scores of {name}. " for name in runner.unpublished)
        stop = RunStopped(f"{reason} {kept}{done} {remedy}")
        stop.partial = Experiment(record).results
        raise stop from None
    return Experiment(record)


def _git_commit() -> str | None:
    """The working folder's commit, followed by "-dirty" if tracked files have changed."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        status = subprocess.run(command, capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    commit = re.search(rb"^# branch\.oid ([0-9a-f]+)$", status, re.MULTILINE)
    return commit and commit[1].decode() + ("-dirty" if re.search(rb"^[^#]", status, re.MULTILINE) else "")
