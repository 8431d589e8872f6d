"""Finding each judge's columns in whatever was passed as `judged`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from evalkit.core.errors import InputError, RowFailure, choices
from evalkit.core.frames import Binding, Columns, Row, Table, is_pandas
from evalkit.core.messages import Json
from evalkit.core.output import origin_of
from evalkit.core.pairing import paired
from evalkit.core.template import Template
from evalkit.labels import column_of
from evalkit.stats.inputs import Array, numbers
from evalkit.widgets.snapshot import Snapshot, cell

FIELDS = ("label", "score", "confidence", "explanation", "error", "unsupported", "labels", "scores", "explanations")
USAGE = ("model", "cached", "tokens", "cost_usd", "seconds")


@dataclass(frozen=True, eq=False)
class Verdicts:
    """One evaluator's results, in the order of the data.

    Attributes:
        table: The frame that holds them.
        sources: The column there of each of `FIELDS` that it has.
        template: What it asked, where that is known.
        messages: Renders its prompt from its variables.
        variables: The variables that it needed, with the `columns` that they were mapped by.
        optional: Those that it read if the data had them. `None` if it may have read any column.
    """

    name: str
    table: Table
    sources: Mapping[str, Any]
    template: Template | None = None
    messages: Callable[[Row], list[Json]] | None = None
    variables: tuple[str, ...] = ()
    optional: tuple[str, ...] | None = None
    columns: Columns = field(default_factory=dict)

    @property
    def reads_named_columns(self) -> bool:
        """Whether its variables tell all that it read, as they do not if a function took the whole row."""
        return self.optional is not None and not any(map(callable, self.columns.values()))

    def column(self, name: str) -> Any:
        return column_of(self.table, self.sources[name], name)

    @property
    def labels(self) -> Any:
        """Its labels, all null if it gave only scores."""
        return self.column("label") if "label" in self.sources else [None] * len(self.table)

    def numbers(self, name: str) -> Array:
        """A numeric field, all NaN if it has none."""
        return numbers(self.column(name), name) if name in self.sources else np.full(len(self.table), np.nan)

    def at(self, position: int) -> dict[str, Any]:
        """Every one of `FIELDS` in one row."""
        return dict.fromkeys(FIELDS) | {
            name: cell(self.table, source, position) for name, source in self.sources.items()
        }

    def prompt(self, data: Table, position: int) -> list[Json]:
        """The messages for one row. There are none if they cannot be known, or the row lacked an input."""
        if not self.messages:
            return []
        try:
            binding = Binding(Table(data.take([position])), self.variables, self.optional or (), self.columns)
            return self.messages(binding.fields(next(binding.rows())))
        except (RowFailure, InputError):
            return []
        except Exception as error:  # from the user's function in `columns`, which failed this row in the run too
            return [{"role": "error", "content": f"{type(error).__name__}: {error}"}]


def read_verdicts(
    data: Table, judged: Any, template: Template | str | None = None, columns: Columns | None = None
) -> list[Verdicts]:
    """The evaluators in a result, in a column of labels, in the column of `data` so named, or in a dict of those."""
    if judged is None:
        found = [one for one in _in_frame(data, {}) if "error" in one.sources and len(one.sources) > 2]
    elif isinstance(judged, Mapping):
        found = []
        for name, one in judged.items():
            inner = read_verdicts(data, one)
            found += [replace(v, name=str(name) if len(inner) == 1 else f"{name}_{v.name}") for v in inner]
    elif isinstance(judged, str):
        data.need(judged, "judged")
        stem, _, last = judged.rpartition("_")
        siblings = _sources(data, f"{stem}_" if stem else "") if last == "label" else {}
        found = [Verdicts(stem if siblings and stem else judged, data, {**siblings, "label": judged})]
    elif _is_frame(judged):
        same = isinstance(data, Snapshot) and judged is data.source
        table = data if same else Snapshot(paired(data.native, Table(judged).native, ("the data", "judged")))
        found = _in_frame(table, origin_of(judged))
        if not found:
            raise InputError(f"judged has no column of labels or scores. {choices('label', table.columns)}")
    else:
        import pandas as pd

        labels = column_of(data, judged, "judged")
        table = Snapshot(
            pd.DataFrame({"label": labels if is_pandas(labels) else pd.Series(list(labels), dtype=object)})
        )
        found = [Verdicts("judge", table, {"label": "label"})]
    if template is None:
        return found
    given = Template(template) if isinstance(template, str) else template
    Binding(data, given.variables, columns=columns)
    owners = [one for one in found if one.name == given.name] or found
    return [asked(one, given, columns) if one in owners and not one.messages else one for one in found]


def asked(verdicts: Verdicts, template: Template, columns: Columns | None) -> Verdicts:
    """The verdicts with a template from which to show the user's message. The system message is not known."""

    def messages(row: Row) -> list[Json]:
        return [{"role": "user", "content": template.render(row)}]

    return replace(
        verdicts, template=template, messages=messages, variables=template.variables, optional=(), columns=columns or {}
    )


def _is_frame(value: Any) -> bool:
    is_rows = isinstance(value, list | tuple) and bool(value) and isinstance(value[0], Mapping)
    return is_rows or hasattr(type(value), "columns")


def _sources(table: Table, prefix: str) -> dict[str, str]:
    return {name: prefix + name for name in FIELDS if prefix + name in table.columns}


def _in_frame(table: Table, origin: Mapping[str, Any]) -> list[Verdicts]:
    evaluators = {one.name: one for one in origin.get("evaluators", ())}
    prefixes = {
        str(name).removesuffix(last): None
        for name in table.columns
        for last in ("label", "score")
        if name == last or str(name).endswith(f"_{last}")
    }
    found = []
    for prefix in prefixes:
        name = prefix[:-1] or next(iter(evaluators), "judge")
        verdicts = Verdicts(name, table, _sources(table, prefix))
        evaluator = evaluators.get(name)
        # One of an evaluator's several scores has no prompt of its own, but came from the same columns.
        if owner := evaluator or next((one for key, one in evaluators.items() if name.startswith(f"{key}_")), None):
            verdicts = replace(
                verdicts, variables=owner.inputs, optional=owner.optional_inputs, columns=origin["columns"] or {}
            )
        if evaluator:
            request = evaluator.prompt
            verdicts = replace(
                verdicts,
                template=evaluator.asks[0][0] if evaluator.asks else None,
                messages=(lambda row, request=request: request(row).messages) if request else None,  # type: ignore[misc]
            )
        found.append(verdicts)
    return found
