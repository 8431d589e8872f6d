"""An experiment on the engine: one pass for the task and one for each evaluator, each at its own speed."""

from __future__ import annotations

import asyncio
import dataclasses
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from evalkit.core.cells import copied, plain
from evalkit.core.errors import InputError, RunStopped
from evalkit.core.frames import Binding, Columns, Row
from evalkit.core.score import Score
from evalkit.evaluators.base import Evaluator, failed, first_error
from evalkit.evaluators.evaluation import score_row
from evalkit.experiments import drafts
from evalkit.experiments.attempt import attempt
from evalkit.experiments.results import MEASURES, NO_CALL
from evalkit.experiments.scores import decode_scores, encode_scores
from evalkit.experiments.task import Task
from evalkit.runtime.engine import map_rows
from evalkit.runtime.progress import Progress
from evalkit.runtime.run import Run, together
from evalkit.runtime.usage import Usage
from evalkit.store.database import StoreError
from evalkit.store.experiments import ExperimentStore, Record
from evalkit.store.values import decode
from evalkit.tracing.masking import without_keys
from evalkit.tracing.spans import Span


@dataclass(frozen=True)
class Calls:
    """How the task is called. `sources` gives each of its variables a column, or a function of the row."""

    task: Task
    sources: Columns
    at_once: int
    timeout: float | None
    uses_run: bool

    @property
    def reads(self) -> list[Any] | None:
        """The columns that `arguments` needs. `None` is all of them."""
        return None if any(map(callable, self.sources.values())) else list(self.sources.values())

    def arguments(self, row: Row) -> dict[str, Any]:
        """The task's variables for one example. A mapping that raises is no failure of the app, so it is refused."""
        try:
            return {name: plain(to(row)) if callable(to) else row[to] for name, to in self.sources.items()}
        except Exception as error:
            raise InputError(
                f"A function in columns= raised {error!r}. For a variable of the task, it reads the data's row alone."
            ) from error


class Runner:
    """Does what a record lacks or has failed at, and commits each result in the turn of the loop after it arrives.

    Args:
        rows: The examples, in the record's order, with the columns that the scorers read.
        arguments: The task's variables for each of them.
        calls: `None` only scores the outputs that are there.
    """

    def __init__(
        self,
        store: ExperimentStore,
        record: Record,
        rows: Sequence[Row],
        calls: Calls | None,
        arguments: Sequence[Row],
        scorers: Sequence[tuple[Evaluator, Binding]],
        run: Run,
        shown: bool,
    ) -> None:
        self.record, self.run = record, run
        self._store, self._rows, self._calls, self._scorers = store, rows, calls, scorers
        self._arguments = arguments
        self._repetitions: int = record.settings["repetitions"]
        self._to_call = {at for at in range(len(record)) if calls and not self._has_output(at)}
        self._to_score = {
            one.name: [at for at in range(len(record)) if at in self._to_call or self._lacks_score(one.name, at)]
            for one, _ in scorers
        }
        self._called: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)
        self._fresh: dict[int, dict[str, Any]] = {}  # outputs as the task gave them, before storing simplified them
        self._unsaved_outputs: list[int] = []
        self._unsaved_scores: list[tuple[str, int]] = []
        self._steps_left: defaultdict[int, int] = defaultdict(int)
        for positions in (self._to_call, *self._to_score.values()):
            for position in positions:
                self._steps_left[position] += 1
        self._failed: set[int] = set()
        self.unpublished: list[str] = []  # at the end, the evaluators that did not replace earlier scores
        self.progress = Progress(len(self._steps_left), shown, record.name)

    async def work(self) -> None:
        passes = [
            map_rows(self.run, self._to_score[one.name], partial(self._score, one, binding))
            for one, binding in self._scorers
        ]
        try:
            await together(self._call_all(), *passes)
        finally:
            self._save()
            self._publish()
        self.run.session.raise_if_stopped()
        if self.unpublished and not self.run.session.unfinished:
            raise drafts.refusal(self.record, self.unpublished[0])

    def _publish(self) -> None:
        try:
            for name in self._to_score:
                if not drafts.settle(self._store, self.record, name):
                    self.unpublished.append(name)
        except StoreError as error:
            self.run.session.stop(f"The new scores could not replace the earlier ones. {error}")

    async def _call_all(self) -> None:
        try:
            if calls := self._calls:
                # A plain function's pass has a run of its own, so that its calls land after a judge has stopped.
                run = self.run if calls.uses_run else Run(cache=False)
                await map_rows(run, self._until_stopped(), partial(self._call, calls), at_once=calls.at_once)
        finally:
            self._save()
            self._release(list(self._to_call))

    def _until_stopped(self) -> Iterator[int]:
        for position in sorted(self._to_call):
            if self.run.session.stopped:
                return
            yield position

    async def _call(self, calls: Calls, position: int) -> None:
        record, (example, repetition) = self.record, divmod(position, self._repetitions)
        row = self._arguments[example]
        number = record.outputs[position].attempts + 1 if position in record.outputs else 1
        # Without a seed, it recurs only for a call that was cut short, which then does not pay twice for its start.
        origin = record.settings["nonce"] if calls.task.seed is None else calls.task.seed
        call = f"{origin}/{record.example_ids[example]}/{repetition}/{number}"
        sample = int.from_bytes(hashlib.sha256(call.encode()).digest()[:8])
        about = {"version": record.version, "example_id": record.example_ids[example], "repetition": repetition}
        span = Span(calls.task.name, "chain", row, about, f"experiments/{record.name}")
        run = self.run.using(sample=sample) if calls.uses_run else self.run
        try:
            result = await attempt(calls.task, row, run, span, sample=sample, timeout=calls.timeout, number=number)
        except RunStopped as reason:
            self.run.session.stop(reason)
            result = None
        if result is None:
            return self._release([position])
        record.outputs[position], outcome = result
        if self._scorers and self._has_output(position):
            self._fresh[position] = copied({**(outcome.details or {}), "output": outcome.output})
        self._save_soon()
        self._unsaved_outputs.append(position)
        self._step_done(position, failed=not self._has_output(position))

    async def _score(self, evaluator: Evaluator, binding: Binding, position: int) -> None:
        if position in self._to_call:
            await self._called[position].wait()
        if self.run.session.stopped or position not in self.record.outputs:
            return
        if not self._has_output(position):
            return self._step_done(position, failed=True)
        usage = Usage()
        scores = await score_row(evaluator, binding, self._row_to_score(position), self.run, usage)
        if isinstance(scores, Score) and scores.error:
            scores = dataclasses.replace(scores, error=without_keys(scores.error))
        try:
            result = encode_scores(scores, usage)
        except InputError as error:
            result = encode_scores(scores := failed(error), usage)
        self.record.scores[evaluator.name][position] = result
        self._save_soon()
        self._unsaved_scores.append((evaluator.name, position))
        self._step_done(position, failed=bool(first_error(scores)))

    def _row_to_score(self, position: int) -> dict[str, Any]:
        stored = self.record.outputs[position]
        given = self._fresh.get(position) or {**decode(stored.details or "{}"), "output": decode(stored.output)}
        given = dict.fromkeys(self.record.settings["details"]) | given
        measures = {name: getattr(stored, name) for name in MEASURES}
        if stored.tokens == NO_CALL:
            measures["tokens"] = None
        return copied(scored_row(self._rows[position // self._repetitions], given, measures))  # type: ignore[no-any-return]

    def _has_output(self, position: int) -> bool:
        return position in self.record.outputs and self.record.outputs[position].error is None

    def _lacks_score(self, name: str, position: int) -> bool:
        stored = self.record.scores[name].get(position)
        return self._has_output(position) and (stored is None or bool(first_error(decode_scores(stored)[0])))

    def _step_done(self, position: int, *, failed: bool) -> None:
        if failed:
            self._failed.add(position)
            self.progress.failed = len(self._failed)
        self._steps_left[position] -= 1
        if not self._steps_left[position]:
            self.progress.done += 1
            self._fresh.pop(position, None)

    def _save_soon(self) -> None:
        if not (self._unsaved_outputs or self._unsaved_scores):
            asyncio.get_running_loop().call_soon(self._save)

    def _save(self) -> None:
        outputs, scores = self._unsaved_outputs, self._unsaved_scores
        self._unsaved_outputs, self._unsaved_scores = [], []
        try:
            if outputs or scores:
                self._store.save(self.record, outputs, scores)
        except StoreError as error:
            self.run.session.stop(f"The latest results could not be saved. {error}")
        self._release(outputs)

    def _release(self, positions: list[int]) -> None:
        """Let the evaluators go on with these rows."""
        for position in positions:
            self._to_call.discard(position)
            if called := self._called.pop(position, None):
                called.set()


def scored_row(inputs: Row, given: Row, measures: Row) -> dict[str, Any]:
    """What evaluators read. Where the data has a column of the same name, both are there, as `data_` and `task_`."""
    row = {**measures, **inputs, **given}
    for name, value in {**measures, **given}.items():
        if name in inputs:
            row = {f"data_{name}": inputs[name], f"task_{name}": value} | row
    return row
