"""Evaluators applied to a frame, in one pass, on the engine."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import Any

from evalkit.core.errors import InputError, RunStopped, choices
from evalkit.core.frames import Binding, Columns, Row, Table
from evalkit.core.output import frame_like, remember_origin
from evalkit.core.score import Score
from evalkit.evaluators.base import Evaluator, Scores, failed
from evalkit.evaluators.results import Results
from evalkit.runtime.engine import aexecute, execute, map_rows
from evalkit.runtime.progress import Progress
from evalkit.runtime.run import Deferred, Run, together
from evalkit.runtime.usage import Usage, current_usage

_BUILT_IN = ("input", "reference", "output", "output_a", "output_b")  # spelled alike, and never a slip for each other


async def score_row(
    evaluator: Evaluator, binding: Binding, row: dict[str, Any], run: Run, usage: Usage, kept: list[Row] | None = None
) -> Scores:
    """Score one of `binding.rows()`, and add what that used to `usage`. The row's own failure is not raised.

    `kept` holds what the user's functions made of the row, for a later round of a batch: they may not repeat it.
    """
    current_usage.set(usage)
    try:
        if binding.calls_user_code:
            fields = kept[0] if kept else await run.call(binding.fields, {"row": row})
            if kept is not None:
                kept[:] = [fields]
        else:
            fields = binding.fields(row)
    except Exception as error:
        return failed(error)
    scores = await evaluator(fields, run)
    if isinstance(scores, Score) and scores.error:
        return replace(scores, error=binding.with_column(scores.error))
    return scores


class Evaluation:
    """Building one checks the columns and the models, so that every such mistake is found before the first call.

    Args:
        prefixed: Whether each column starts with its evaluator's name.
    """

    def __init__(
        self,
        data: Any,
        evaluators: Sequence[Evaluator],
        run: Run,
        *,
        columns: Columns | None = None,
        progress: bool = True,
        prefixed: bool = True,
    ) -> None:
        self._table, self._run, self._columns, self._prefixed = Table(data), run, columns, prefixed
        if isinstance(columns, Mapping):
            check_mapped(columns, evaluators)
        self._bindings = [one.bind(self._table, columns) for one in evaluators]
        for evaluator in evaluators:
            evaluator.check(run)
        self._results = [Results(evaluator, len(self._table)) for evaluator in evaluators]
        title = evaluators[0].name if len(evaluators) == 1 else f"{len(evaluators)} evaluators"
        self._progress = Progress(len(self._table) * len(evaluators), progress, title)
        self._between_rounds: dict[tuple[Results, int], tuple[Usage, list[Row]]] = {}

    def execute(self) -> Any:
        """Score every row, and return the frame."""
        with self._partial_on_stop():
            execute(self._run, self.work(), self._progress)
        return self.frame()

    async def aexecute(self) -> Any:
        with self._partial_on_stop():
            await aexecute(self._run, self.work(), self._progress)
        return self.frame()

    async def work(self) -> None:
        """Each evaluator goes over the rows at its own speed. A batch takes a pass for each round of requests."""
        while True:
            await together(*map(self._pass, self._results, self._bindings))
            if not (self._run.detour and await self._run.detour.next_round()):
                return

    def frame(self) -> Any:
        """The results so far, as the kind of frame that came in."""
        columns: dict[str, Any] = {}
        for results in self._results:
            for name, column in results.columns(f"{results.evaluator.name}_" if self._prefixed else "").items():
                while name in columns:  # "a" with a part "b" beside "a_b": keep both, rather than lose paid answers
                    name += "_"
                columns[name] = column
        frame = frame_like(self._table, columns)
        remember_origin(frame, evaluators=[results.evaluator for results in self._results], columns=self._columns)
        return frame

    async def _pass(self, results: Results, binding: Binding) -> None:
        rows: Iterator[tuple[int, dict[str, Any]]] = enumerate(binding.rows())
        if self._run.detour:
            rows = (numbered for numbered in rows if not results.is_filled(numbered[0]))
        await map_rows(self._run, rows, partial(self._score, results, binding))

    async def _score(self, results: Results, binding: Binding, numbered: tuple[int, dict[str, Any]]) -> None:
        position, row = numbered
        earlier = self._between_rounds.pop((results, position), None) if self._between_rounds else None
        usage, kept = earlier or (Usage(), [])
        try:
            scores = await score_row(results.evaluator, binding, row, self._run, usage, kept)
        except Deferred:
            if usage.calls or (kept and not self._run.dry):
                self._between_rounds[results, position] = usage, kept
        else:
            self._progress.done += 1
            self._progress.failed += not results.fill(position, scores)
        finally:
            results.fill_usage(position, usage)

    @contextmanager
    def _partial_on_stop(self) -> Iterator[None]:
        try:
            yield
        except RunStopped as reason:
            scored = self._progress.done - self._progress.failed
            stop = RunStopped(
                f"{reason} {scored:,} of {self._progress.total:,} results are done, and are in this error's .partial. "
                "With the cache on, the same call sends only what is missing."
            )
            stop.partial = self.frame()
            raise stop from None


def check_mapped(columns: Columns, evaluators: Sequence[Evaluator]) -> None:
    """Catch `columns` misspelt, or written backwards as for pandas' `rename`. Either could judge the wrong column.

    Any other key that nobody reads is allowed, so that one mapping can serve several calls.
    """
    variables = {name for one in evaluators for name in (*one.inputs, *(one.optional_inputs or ()))}
    unmapped = sorted(variables - columns.keys())
    for name in columns:
        if name not in (*variables, *_BUILT_IN) and (meant := get_close_matches(str(name).lower(), unmapped, 1, 0.8)):
            raise InputError(
                f"columns maps {name!r}, which is no evaluator's variable. Did you mean {meant[0]!r}? "
                f'If not, add "{meant[0]}": "{meant[0]}" to columns.'
            )
    if any(one.optional_inputs is None for one in evaluators):
        return
    for name, source in columns.items():
        if name not in variables and isinstance(source, str) and source in variables and source not in columns:
            raise InputError(
                f"columns maps a variable to a column, but {name!r} is no variable. {choices(name, sorted(variables))} "
                f'To read {source!r} from the column {name!r}, pass columns={{"{source}": "{name}"}}.'
            )
