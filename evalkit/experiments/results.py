"""A stored experiment as one frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from evalkit.core.cells import encodable
from evalkit.core.frames import Table
from evalkit.core.output import Dtype, frame_like
from evalkit.core.score import Score
from evalkit.evaluators.results import NOT_RUN
from evalkit.experiments.scores import decode_scores, empty_results
from evalkit.store.experiments import Attempt, Record
from evalkit.store.values import decode

if TYPE_CHECKING:
    import pandas as pd

Column = tuple[Dtype, Sequence[Any]]

_NO_OUTPUT = Score(error="not_run: the task gave no output")
MEASURES: dict[str, Dtype] = {"seconds": "float", "tokens": "int", "cost_usd": "float", "trace_id": "text"}
NO_CALL = -1  # the stored tokens of a row with no model call in sight, as null is a call that gave no count
_DTYPES: dict[type, Dtype] = {str: "text", float: "float", int: "int", bool: "bool"}


@dataclass(frozen=True)
class Layout:
    """The results, and where things are in them.

    Attributes:
        inputs: The column of the results for each column of the data.
        metrics: The evaluator behind each metric. A metric's columns are `{metric}_score` and `{metric}_error`.
    """

    frame: pd.DataFrame
    inputs: dict[Any, Any]
    metrics: dict[str, str]


def lay_out(record: Record) -> Layout:
    import pandas as pd

    repetitions, not_run = record.settings["repetitions"], Attempt(0, NOT_RUN)
    attempts = [record.outputs.get(position, not_run) for position in range(len(record))]
    details: list[Any] = [decode(one.details) if one.details else {} for one in attempts]
    keys: dict[str, Column] = {
        "example_id": ("text", [key for key in record.example_ids for _ in range(repetitions)]),
        "repetition": ("int", list(range(repetitions)) * len(record.inputs)),
    }
    own: dict[str, Column] = {
        "output": _typed([decode(one.output) for one in attempts]),
        "error": ("text", [one.error for one in attempts]),
    }
    measures: dict[str, Column] = {
        name: (kind, [getattr(one, name) for one in attempts]) for name, kind in MEASURES.items()
    }
    measures |= _spending(attempts)
    for name, dtype in record.settings["details"].items():
        values = [row.get(name) for row in details]
        own[_free(name, keys | own | measures)] = _typed(values, dtype)
    metrics = {}
    for name, defined in record.evaluators.items():
        columns = _scores(record, name, attempts)
        while any(column in own or column in measures for column in columns):
            columns = {f"_{column}": values for column, values in columns.items()}
        own |= columns
        for column in columns:
            if column.endswith("_score") and column.removeprefix(f"{name}_") not in defined["details"]:
                metrics[column.removesuffix("_score")] = name

    examples, inputs, names = list(map(decode, record.inputs)), {}, {}
    taken = keys | own | measures
    for name in record.settings["columns"]:
        if name != "example_id":
            names[name] = _free(f"data_{name}", {*taken, *record.settings["columns"]}) if name in taken else name
            inputs[names[name]] = _typed([row[name] for row in examples for _ in range(repetitions)])
    frame = frame_like(Table(pd.DataFrame(index=pd.RangeIndex(len(record)))), keys | inputs | own | measures)
    return Layout(frame, names, metrics)


def _spending(attempts: list[Attempt]) -> dict[str, Column]:
    """An answer with no call was free if other rows' calls were seen. If none was, the app's client may be untraced."""
    tokens: list[Any] = [one.tokens for one in attempts]
    costs, traced = [one.cost_usd for one in attempts], any(count not in (None, NO_CALL) for count in tokens)
    for position, one in enumerate(attempts):
        if one.tokens == NO_CALL:
            tokens[position] = costs[position] = 0 if traced and not one.error else None
    return {"tokens": ("int", tokens), "cost_usd": ("float", costs)}


def _scores(record: Record, name: str, attempts: list[Attempt]) -> dict[str, Column]:
    results, stored = empty_results(name, record.evaluators[name], len(attempts)), record.scores[name]
    decoded = {text: decode_scores(text) for text in set(stored.values())}
    for position, attempt in enumerate(attempts):
        if position in stored:
            scores, usage = decoded[stored[position]]
            results.fill(position, scores)
            results.fill_usage(position, usage)
        elif attempt.attempts and attempt.error:
            results.fill(position, _NO_OUTPUT)
    return dict(results.columns(f"{name}_"))


def _typed(values: list[Any], declared: Dtype = "object") -> Column:
    """Values with the dtype that holds them all unchanged."""
    known = [value for value in values if value is not None]
    kinds = set(map(type, known))
    dtype = _DTYPES.get(kinds.pop(), "object") if len(kinds) == 1 else "object"
    if dtype == "int" and max(map(abs, known)) >= 2**53:
        dtype = "object"
    if dtype == "text" and any(encodable(text) != text for text in known):
        dtype = "object"
    return (dtype if known and (dtype, declared) != ("int", "float") else declared), values


def _free(name: str, taken: Any) -> str:
    while name in taken:
        name += "_"
    return name
