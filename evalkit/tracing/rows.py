"""One row a trace, with the columns that the judges and the agent metrics read."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

from evalkit.core.errors import EvalkitWarning, InputError
from evalkit.core.frames import Table
from evalkit.core.messages import Json
from evalkit.core.output import Dtype, frame_like
from evalkit.evaluators.results import SCORE_COLUMNS, USAGE_COLUMNS
from evalkit.tracing.formats.fields import read_time
from evalkit.tracing.frame import from_frame, paused_collector, times, trees
from evalkit.tracing.summary import OURS, trace_row

if TYPE_CHECKING:
    import pandas as pd

    from evalkit.datasets import Dataset

COLUMNS: dict[str, Dtype] = {
    **dict.fromkeys(("trace_id", "name"), "text"),
    **dict.fromkeys(("start_time", "input", "reference", "output", "tool_calls", "messages"), "object"),
    **{"error": "text", "seconds": "float", "tokens": "int", "cost_usd": "float"},
    **{"session_id": "text", "project": "text", "metadata": "object", "arguments": "object"},
}
_RECORDED = ("output", "reference", "tool_calls", "messages", "error")
_VERDICTS = (*SCORE_COLUMNS, *USAGE_COLUMNS)


def to_rows(spans: Any) -> pd.DataFrame:
    """Turn `read_traces`' frame into one row a trace, ready for `evaluate`.

    | column | what it holds |
    |---|---|
    | `input` | The question: the root's input, or the user's last message to the first model call. |
    | `reference` | The retrieved chunks, each once; a reranker's choice if there is one. Null with no retrieval. |
    | `output` | What a `traceable` root returned, or else the final answer's text. Null if the root failed. |
    | `tool_calls` | `{"name", "arguments"}` for each call that a model asked for or a tool span made, in order. |
    | `messages` | The last model call's conversation, or the root's argument `messages` continued by the trace. |

    Beside them: `trace_id`, `name`, `start_time`, `error`, `seconds`, `tokens`, `cost_usd`, `session_id`, `project`,
    `metadata` and `arguments`. Each argument of a `traceable` root is also a column, so that an experiment's
    evaluators fit as they are. It replaces a column of its name, but for those that say what happened: `output`,
    `tool_calls`, `messages`, `error`, `seconds`, `tokens`, `cost_usd`, `trace_id` and `start_time`.
    """
    table = Table(spans)
    for name in ("trace_id", "span_id", "parent_id", "kind", "output_format"):
        table.need(name, "to_rows", " Pass the frame that read_traces returns.")
    with paused_collector():
        return rows_frame([trace_row(tree) for tree in trees(from_frame(table))])


def rows_frame(rows: list[Json]) -> pd.DataFrame:
    import pandas as pd

    columns: dict[str, tuple[Dtype, list[Any]]] = {}
    arguments: dict[str, Dtype] = {name: "object" for row in rows for name in row["arguments"] if name not in OURS}
    for name, dtype in (COLUMNS | arguments).items():
        values = [row.get(name) for row in rows]
        if name in ("input", "output", *arguments) and all(isinstance(value, str | None) for value in values):
            dtype = "text"
        columns[name] = (dtype, values)
    frame: pd.DataFrame = frame_like(Table(pd.DataFrame(index=range(len(rows)))), columns)
    frame["start_time"] = times([read_time(row["start_time"]) for row in rows])
    return frame


def to_dataset(traces: Any, name: str, *, split: str | None = None) -> Dataset:
    """Add traces to a named dataset, as examples to run again. An input that is there already is not added twice.

    An example has the trace's `input`, its root's arguments and `trace_id`. What the app did then is kept as
    `recorded_output`, `recorded_reference` and so on, its scores too, so that nothing takes it for a new run's.

    Args:
        traces: A frame from `read_traces`, `to_rows` or `failures`. Columns that you added are kept.
        name: The dataset. It is created if it is new.
        split: The split of the new examples. One that is in a split already stays there.
    """
    from evalkit.datasets import add_examples
    from evalkit.datasets.ids import identities

    table = Table(traces)
    if "span_id" in table.columns:
        table = Table(to_rows(traces))
    for column in ("input", "arguments"):
        table.need(column, "to_dataset", " Pass a frame from read_traces, to_rows or failures.")
    judges = [column.removesuffix("_explanation") for column in table.columns if str(column).endswith("_explanation")]
    recorded = {*_RECORDED, *(f"{judge}_{field}" for judge in judges for field in _VERDICTS)}
    keys, examples = [], []
    for row in table.rows():
        arguments = row["arguments"] or {}
        if arguments or row["input"] is not None:
            given = {name: value if name in OURS else row.get(name, value) for name, value in arguments.items()}
            keys.append({"input": row["input"]} | given)
            kept = {
                f"recorded_{column}" if column in recorded else column: cell
                for column, cell in row.items()
                if column in ("trace_id", *recorded) or column not in COLUMNS
                if column in OURS or column not in arguments
            }
            examples.append(keys[-1] | kept | given)
    if not examples:
        raise InputError(f"None of these {len(table):,} traces has an input, so there is nothing to add to {name!r}.")
    if left_out := len(table) - len(examples):
        warnings.warn(f"{left_out:,} traces have no input, and were left out.", EvalkitWarning, stacklevel=2)
    latest = dict(zip(identities(Table(keys), None), examples, strict=True))
    rows = [{"example_id": key} | example | ({"split": None} if split else {}) for key, example in latest.items()]
    return add_examples(rows, name, split=split and {split: 1})  # unlike a name, a share moves no example
