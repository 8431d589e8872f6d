"""Evaluators attached to live traces, off the request's path."""

from __future__ import annotations

import asyncio
import atexit
import hashlib
import os
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Self

from evalkit.core.cells import is_number
from evalkit.core.errors import EvalkitWarning, InputError, RunStopped
from evalkit.core.frames import Columns
from evalkit.core.messages import Json
from evalkit.core.score import Score
from evalkit.evaluators.base import Evaluator, failed, first_error
from evalkit.evaluators.function import Evaluators, evaluator_list
from evalkit.models.base import Model
from evalkit.runtime.loop import submit
from evalkit.runtime.run import Run
from evalkit.runtime.usage import Usage
from evalkit.store.traces import TraceStore
from evalkit.tracing.frame import trees
from evalkit.tracing.judging import check_live, record, score_live
from evalkit.tracing.lane import Lane
from evalkit.tracing.spans import unrecorded
from evalkit.tracing.summary import trace_row
from evalkit.tracing.writer import Trace, log, writer

if TYPE_CHECKING:
    import pandas as pd

MOST_WAITING = 5_000  # traces for one evaluator; newer ones are skipped until it catches up
_PATIENCE = 600.0  # seconds for one trace, waiting included
_AT_EXIT = 5.0
_OUTCOMES = ("not_sampled", "filtered_out", "scored", "failed", "over_budget", "judge_down", "backlog", "stopped")

_monitors: list[Monitor] = []


def monitor(
    evaluators: Evaluators,
    *,
    where: Callable[[Json], Any] | None = None,
    sample: float = 1.0,
    budget: float | None = None,
    model: Model | str | None = None,
    columns: Columns | None = None,
    project: str | None = None,
) -> Monitor:
    """Score each trace that this process completes from now on, in the background, and attach the scores to it.

    The app never waits for a judge. A monitor that shares an evaluator's name with a running one replaces it, so
    that running a cell twice does not score twice.

    Args:
        evaluators: As for `evaluate`. They read a trace's row as `to_rows` gives it, after masking.
        where: A function of that row. Only traces for which it is true are scored.
        sample: The share of traces to score. It is drawn by trace id, so all evaluators get the same ones.
        budget: A hard cap in dollars, for this monitor's life. Code checks go on when it is spent.
        model: The judge, for evaluators that name none.
        columns: Maps a variable to another column, or to a function of the row.
        project: Watch this project. By default the configured one, which leaves out experiments' traces.
    """
    if not (is_number(sample) and 0 <= sample <= 1):
        raise InputError(f"sample must be a share from 0 to 1, such as 0.1, not {sample!r}.")
    if where is not None and not callable(where):
        raise InputError('where must be a function of the row, such as lambda row: row["name"] == "answer".')
    new = Monitor(evaluator_list(evaluators), where, sample, Run(model, budget=budget), columns, project)
    for old in list(_monitors):
        if old.project == project and (shared := sorted(old.names & new.names)):
            message = f"This replaces the running monitor of {shared[0]!r}. To keep both, name the evaluators apart."
            warnings.warn(message, EvalkitWarning, stacklevel=2)
            old.detach()
    writer.drain()  # earlier traces are not this monitor's
    _monitors.append(new)
    writer.listeners.append(new.receive)
    return new


class Monitor:
    """Running evaluators. As a context manager, it waits for them and stops at the end of the block.

    Attributes:
        problem: Why the latest trace that failed or was skipped did so.
    """

    def __init__(
        self,
        evaluators: list[Evaluator],
        where: Callable[[Json], Any] | None,
        sample: float,
        run: Run,
        columns: Columns | None,
        project: str | None,
    ) -> None:
        check_live(evaluators, run, columns)
        self.project, self.names = project, {evaluator.name for evaluator in evaluators}
        self.problem: str | None = None
        self._lanes = [Lane(evaluator, run) for evaluator in evaluators]
        self._where, self._sample, self._columns = where, sample, columns
        self._seen, self._process = 0, os.getpid()
        self._changed = threading.Condition()
        atexit.register(self.stop, _AT_EXIT)

    @property
    def counts(self) -> pd.DataFrame:
        """For each evaluator, what became of the traces. `seen` is the sum of the other columns.

        `over_budget`, `judge_down`, `backlog` and `stopped` are skips: they are stored too, as `not_run` errors.
        """
        import pandas as pd

        with self._changed:
            rows = [[self._seen, len(lane.waiting), *(lane.counts[name] for name in _OUTCOMES)] for lane in self._lanes]
        index = pd.Index([lane.evaluator.name for lane in self._lanes], name="evaluator")
        return pd.DataFrame(rows, index=index, columns=["seen", "waiting", *_OUTCOMES])

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until every completed trace is scored and stored. False if `timeout` seconds pass first."""
        writer.drain()
        with self._changed:
            done = self._changed.wait_for(lambda: not any(lane.waiting for lane in self._lanes), timeout)
        writer.drain()
        return done

    def stop(self, timeout: float | None = 60.0) -> None:
        """Take no new traces, and wait up to `timeout` seconds for the others. What is left counts as `stopped`."""
        if os.getpid() != self._process:
            return
        self.detach()
        try:
            self.wait(timeout)
        finally:
            for lane in self._lanes:
                for trace, future in list(lane.waiting.values()):
                    future.cancel()
                    self._skip(lane, trace, "stopped", "the monitor stopped first")
            writer.drain()
            atexit.unregister(self.stop)

    def detach(self) -> None:
        """Take no new traces, without waiting for the others."""
        writer.drain()
        if self in _monitors:
            _monitors.remove(self)
            writer.listeners.remove(self.receive)

    def receive(self, store: TraceStore, completed: list[Trace]) -> None:
        """The writer's listener. It only reads rows and hands them to the engine's loop."""
        if os.getpid() != self._process:
            writer.listeners.remove(self.receive)
            _monitors.remove(self)
            return log.warning("A monitor and its budget do not carry over a fork. Start one in each worker.")
        mine = [trace for trace in completed if trace.project == (self.project or trace.settings.project)]
        drawn = {trace.id: trace for trace in mine if _draw(trace.id) < self._sample}
        try:
            rows = {tree[0][1].trace_id: trace_row(tree) for tree in trees(store.spans(trace_ids=list(drawn)))}
        except Exception as error:
            rows, self.problem = {}, str(error)
        with self._changed:
            self._seen += len(mine)
            for lane in self._lanes:
                lane.counts["not_sampled"] += len(mine) - len(drawn)
                for trace in drawn.values():
                    if len(lane.waiting) < MOST_WAITING and trace.id in rows:
                        lane.waiting[trace.id] = (trace, submit(self._score(lane, trace, rows[trace.id])))
                    else:
                        lane.waiting[trace.id] = (trace, Future())
                        self._skip(lane, trace, "backlog", "the evaluator was too far behind")

    async def _score(self, lane: Lane, trace: Trace, row: Json) -> None:
        run, usage = lane.run(), Usage()
        try:
            with unrecorded():  # or an evaluator that calls traced code would be fed its own traces, for ever
                async with asyncio.timeout(_PATIENCE):
                    if self._where and not await run.call(_passes, {"where": self._where, "row": dict(row)}):
                        return self._settle(lane, trace, "filtered_out", {}, usage)
                    scores = await score_live(lane.evaluator, row, self._columns, run, usage)
        except RunStopped as stop:
            spent = run.session.budget and stop.args == run.session.budget.refusal().args
            return self._skip(lane, trace, "over_budget" if spent else "judge_down", str(stop), usage)
        except TimeoutError:
            return self._skip(lane, trace, "backlog", f"no answer in {_PATIENCE:.0f} s", usage)
        except Exception as error:
            scores = {lane.evaluator.name: failed(error)}
        problem = first_error(scores) or ""
        outcome = "over_budget" if problem.startswith("not_run") else "failed" if problem else "scored"
        self._settle(lane, trace, outcome, scores, usage)

    def _skip(self, lane: Lane, trace: Trace, outcome: str, why: str, usage: Usage | None = None) -> None:
        self._settle(lane, trace, outcome, {lane.evaluator.name: Score(error=f"not_run: {why}")}, usage or Usage())

    def _settle(self, lane: Lane, trace: Trace, outcome: str, scores: dict[str, Score], usage: Usage) -> None:
        with self._changed:
            if lane.waiting.pop(trace.id, None) is None:
                return
            lane.counts[outcome] += 1
            if problem := first_error(scores):
                self.problem = problem
                if lane.counts[outcome] == 1:
                    log.warning("Online evaluator %r: %s", lane.evaluator.name, problem)
            record(trace, "online", lane.evaluator, scores, usage)
            self._changed.notify_all()
        writer.wake()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.stop(0 if kind is KeyboardInterrupt else 60)

    def __repr__(self) -> str:
        return self.counts.to_string()

    def _repr_html_(self) -> str:
        return self.counts.to_html()


def _draw(trace_id: str) -> float:
    """A number from 0 up to 1 that is the same for this trace in every monitor and process."""
    return int.from_bytes(hashlib.sha256(trace_id.encode()).digest()[:6]) / 2**48


def _passes(where: Callable[[Json], Any], row: Json) -> Any:
    return where(row)
