"""The one type behind judges, code checks and agent metrics."""

from __future__ import annotations

import dataclasses
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from evalkit.core.errors import RowFailure, RunStopped
from evalkit.core.frames import Binding, Columns, Row, Table
from evalkit.core.messages import Request
from evalkit.core.output import Dtype
from evalkit.core.score import Score
from evalkit.core.template import Template
from evalkit.models.base import Model
from evalkit.runtime.caching import CacheMode
from evalkit.runtime.engine import aexecute, execute
from evalkit.runtime.run import Deferred, Run

Scores = Score | Mapping[str, Score]
Asks = tuple[tuple[Template | None, Model | str | None], ...]


@dataclass(frozen=True)
class Evaluator:
    """An immutable async function of `(row, run)` to one `Score`, or to several by name.

    `judge`, the checks and the combinators all return one, and a plain function is turned into one wherever an
    evaluator is expected. Build one yourself only to call a model through `run.ask`.

    Attributes:
        function: Runs on the engine's loop, so it must neither block nor change the row. It may raise `RowFailure`.
        name: The prefix of its columns.
        inputs: The variables that it needs.
        optional_inputs: Those that it reads if the data has them. `None` asks for every column.
        higher_is_better: The direction of its scores.
        parts: The names of its scores if it gives several, so that their columns exist even when every row fails.
        details: Further columns, with their dtypes, filled from `Score.details`.
        asks: Each template and model that it will use, so that they are checked before the first call.
            `None` stands for no template, and for the run's model.
        prompt: The request that it sends for a row, where that is a single one. Widgets show it.
    """

    function: Callable[[Row, Run], Awaitable[Scores]] = field(repr=False)
    _: KW_ONLY
    name: str
    inputs: tuple[str, ...] = ()
    optional_inputs: tuple[str, ...] | None = field(default=(), repr=False)
    higher_is_better: bool = True
    parts: tuple[str, ...] = field(default=(), repr=False)
    details: Mapping[str, Dtype] = field(default_factory=dict, repr=False, hash=False)
    asks: Asks = field(default=(), repr=False)
    prompt: Callable[[Row], Request] | None = field(default=None, repr=False)

    async def __call__(self, row: Row, run: Run) -> Scores:
        """Score one row. The row's own failure comes back as a `Score` with an error, and is never raised."""
        try:
            return await self.function(row, run)
        except (RunStopped, Deferred):
            raise
        except Exception as error:
            return failed(error)

    def replace(self, **changes: Any) -> Evaluator:
        """A copy with other attributes, as in `evaluator.replace(name="strict")`."""
        return dataclasses.replace(self, **changes)

    def bind(self, table: Table, columns: Columns | None = None) -> Binding:
        """Where its variables come from in this table. Raises now if one has no column, or is mistyped."""
        check_placeholders(self.asks, table.columns, columns)
        return Binding(table, self.inputs, self.optional_inputs, columns, f"Evaluator {self.name!r}")

    def check(self, run: Run) -> None:
        """Raise now if one of its models is missing, or cannot serve it."""
        for template, model in self.asks:
            run.check(template, model)

    def score(self, row: Row, *, model: Model | str | None = None, cache: CacheMode = True) -> Scores:
        """Score one row, given as a dict or a pandas row. Limits and the cache are shared with every other call."""
        fields, run = self._prepared(row, model, cache)
        return execute(run, self(fields, run))

    async def ascore(self, row: Row, *, model: Model | str | None = None, cache: CacheMode = True) -> Scores:
        """`score`, for async code."""
        fields, run = self._prepared(row, model, cache)
        return await aexecute(run, self(fields, run))

    def _prepared(self, row: Row, model: Model | str | None, cache: CacheMode) -> tuple[Row, Run]:
        binding = self.bind(Table([dict(row)]))
        run = Run(model, cache=cache)
        self.check(run)
        return next(binding.rows()), run


def check_placeholders(asks: Asks, names: Collection[Any], columns: Columns | None) -> None:
    """Raise if a template would send one of these columns' names in braces, and not the cell."""
    for template, _ in asks:
        if template:
            template.check_braces([*names, *(columns if isinstance(columns, Mapping) else ())])


def first_error(scores: Scores) -> str | None:
    """The error of a score, or of the first of several that has one."""
    if isinstance(scores, Score):
        return scores.error
    return next((score.error for score in scores.values() if score.error), None)


def failed(error: Exception) -> Score:
    """The score of a row whose evaluator raised."""
    if not isinstance(error, RowFailure):
        error = RowFailure("evaluator_error", f"{type(error).__name__}: {error}")
    return Score(error=str(error))
