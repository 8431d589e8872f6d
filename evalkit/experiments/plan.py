"""What an experiment will do, checked before its first call and before anything is stored."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import Any

from evalkit.core.cells import is_number
from evalkit.core.errors import InputError, check_count
from evalkit.core.frames import Binding, Columns, Table, table_of
from evalkit.core.template import Template
from evalkit.datasets.ids import numbered
from evalkit.evaluators.base import Evaluator, check_placeholders
from evalkit.evaluators.evaluation import check_mapped
from evalkit.evaluators.function import Evaluators, evaluator_list
from evalkit.experiments.results import MEASURES
from evalkit.experiments.runner import Calls, scored_row
from evalkit.experiments.scores import differ
from evalkit.experiments.task import Task, from_function, from_prompt
from evalkit.runtime.run import Run
from evalkit.runtime.user_code import AT_ONCE
from evalkit.store.experiments import Record
from evalkit.store.values import encode

MOST_ROWS = 5_000_000


def check_options(name: str, repetitions: int, concurrency: int | None, timeout: float | None, metadata: Any) -> None:
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise InputError(f'name must be a line of text, such as "baseline", not {name!r}.')
    check_count("repetitions", repetitions)
    check_count("concurrency", 1 if concurrency is None else concurrency)
    if timeout is not None and not (is_number(timeout) and timeout > 0):
        raise InputError(f"timeout must be a number of seconds, or None for no limit, not {timeout!r}.")
    if metadata is not None and not isinstance(metadata, Mapping):
        raise InputError(f'metadata must be a dict, such as {{"prompt": "v2"}}, not this {type(metadata).__name__}.')


def examples_table(data: Any, repetitions: int) -> Table:
    table = table_of(data, ["example_id"])  # no other level, since that would change the rows' digests
    if not len(table):
        raise InputError("The data has no rows, so there is nothing to run. Check its filter or split.")
    if len(table) * repetitions > MOST_ROWS:
        raise InputError(f"An experiment holds up to {MOST_ROWS:,} rows, repetitions included. Run a sample.")
    return table


def plan_calls(
    given: Any, table: Table, run: Run, columns: Columns | None, concurrency: int | None, timeout: float | None
) -> Calls:
    given = from_prompt(given) if isinstance(given, Template | Evaluator) else given
    uses_run = isinstance(given, Task)
    at_once = int(concurrency or (0 if uses_run else AT_ONCE))
    task: Task = given if uses_run else from_function(given, at_once)
    # `columns` also serves the evaluators, whose sources may be the output, which is not there yet.
    named = {*task.inputs, *(task.optional_inputs or ())} - {"output"}
    mapped = {
        name: source
        for name, source in (columns.items() if isinstance(columns, Mapping) else ())
        if (name in named if callable(source) else source in table.columns)
    }
    present = {name: name for name in table.columns} | mapped
    optional = present if task.optional_inputs is None else [name for name in task.optional_inputs if name in present]
    sources = {name: present.get(name, name) for name in (*task.inputs, *optional)}
    word = "variable" if uses_run else "parameter"
    for name, source in sources.items():
        if not callable(source):
            remedy = f' Name its {word} after one, or pass columns={{"{name}": ...}}.'
            table.need(source, f"The task {task.name!r}", remedy)
    check_placeholders(task.asks, table.columns, mapped)
    for template, model in task.asks:
        run.check(template, model)
    return Calls(task, sources, at_once, timeout, uses_run)


def plan_scorers(
    given: Evaluators,
    inputs: Sequence[Any],
    details: Mapping[str, Any],
    run: Run,
    columns: Columns | None,
    for_task: Container[str] = (),
) -> list[tuple[Evaluator, Binding]]:
    evaluators = evaluator_list(() if given is None else given)
    shape = [scored_row(dict.fromkeys(inputs), dict.fromkeys([*details, "output"]), dict.fromkeys(MEASURES))]
    if isinstance(columns, Mapping):  # a mapping that is the task's alone would look backwards to the evaluators
        theirs = {name for one in evaluators for name in (*one.inputs, *(one.optional_inputs or ()))}
        check_mapped({name: to for name, to in columns.items() if name in theirs or name not in for_task}, evaluators)
    scorers = [(one, one.bind(Table(shape), columns)) for one in evaluators]
    for one in evaluators:
        one.check(run)
        for variable in (*one.inputs, *(one.optional_inputs or ())):
            if (name := (columns or {}).get(variable, variable)) in MEASURES and name in inputs:
                raise InputError(
                    f"Evaluator {one.name!r} reads {name!r}, which the data has and the experiment also measures. "
                    f'Say which: columns={{"{variable}": "data_{name}"}} or columns={{"{variable}": "task_{name}"}}.'
                )
    return scorers


def columns_read(scorers: Sequence[tuple[Evaluator, Binding]], names: Sequence[Any]) -> list[Any]:
    """The data's columns that `scored_row` needs for these evaluators. The others are only stored."""
    read = {name for _, binding in scorers for name in binding.reads}
    return [name for name in names if not read.isdisjoint([name, f"data_{name}", f"task_{name}"])]


def resumed_order(record: Record, settings: dict[str, Any], table: Table) -> list[int]:
    """The table's row for each stored example. Rows and columns may have moved, and `example_id` may have come."""
    names = record.settings["columns"]
    if settings["repetitions"] != record.settings["repetitions"]:
        change = f"it has repetitions={record.settings['repetitions']}"
    elif settings["task_models"] != record.settings["task_models"]:
        change = f"its task used the models {record.settings['task_models']}"
    elif differ(settings, record.settings, "task_params"):
        change = "its task's model had other parameters, such as temperature"
    elif settings["task_prompt"] != record.settings.get("task_prompt"):
        change = "its task had another prompt"
    elif other := _other_settings(settings, record.settings):
        change = f"it ran with another {' and '.join(other)}"
    elif set(settings["columns"]) not in (set(names), {*names, "example_id"}):
        change = f"its columns were {names}"
    else:
        now = {row: at for at, row in enumerate(numbered(list(map(encode, table.rows(names)))))}
        then = numbered(record.inputs)
        lacking, added = len(then - now.keys()), len(now.keys() - then)
        if not (lacking or added):
            return [now[row] for row in then]
        change = f"the data lacks or has changed {lacking:,} of its examples, and adds {added:,}"
    raise InputError(
        f"Cannot resume {record.name!r} version {record.version}: {change}. "
        "Pass what it began with, or leave resume= out to run a new version."
    )


def _other_settings(now: dict[str, Any], then: dict[str, Any]) -> list[str]:
    """The task's settings that have changed. The first release kept those of simulations and trials in the metadata."""
    if "task_settings" not in then and now["task"] not in ("conversation", "trial"):
        return []
    where = "task_settings" if "task_settings" in then else "metadata"
    return [key for key in now["task_settings"] if differ(now[where], then[where], key)]
