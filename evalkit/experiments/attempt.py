"""One call of the task: traced, timed, metered, and never answered from the cache of another call."""

from __future__ import annotations

import asyncio
import math
import time
from contextvars import ContextVar
from typing import Any

from evalkit.core.cells import copied
from evalkit.core.errors import RowFailure, RunStopped
from evalkit.core.frames import Row
from evalkit.experiments.results import NO_CALL
from evalkit.experiments.task import NoInput, Outcome, Task
from evalkit.runtime.run import Run
from evalkit.runtime.usage import Usage, enclosing, metered, or_nan
from evalkit.store.experiments import Attempt
from evalkit.store.values import encode
from evalkit.tracing.context import current_span
from evalkit.tracing.masking import without_keys
from evalkit.tracing.spans import Span
from evalkit.tracing.values import describe

_call: ContextVar[tuple[int, Usage] | None] = ContextVar("evalkit_task_call", default=None)
_calls_by_trace: dict[str, tuple[int, Usage]] = {}


def _enclosing_call() -> tuple[int, Usage] | None:
    """For an evalkit call inside a task. A thread that the task starts has its span, but not its context."""
    span = current_span()
    return _call.get() or (_calls_by_trace.get(span.trace_id) if span else None)


enclosing.append(_enclosing_call)


async def attempt(
    task: Task, row: Row, run: Run, span: Span, *, sample: int, timeout: float | None, number: int
) -> tuple[Attempt, Outcome] | None:
    """Call the task inside `span`. Returns what to store and what it gave, or `None` if the budget ran out."""
    start, deadline = time.perf_counter(), asyncio.timeout(timeout)
    outcome, error = Outcome(), None
    output, details = "null", None
    with span, metered() as usage:
        _calls_by_trace[span.trace_id] = (sample, usage)
        token = _call.set((sample, usage))
        try:
            async with deadline:
                returned = await task.function(copied(row), run)
            outcome = returned if isinstance(returned, Outcome) else Outcome(returned)
            output, details = encode(outcome.output), encode(outcome.details) if outcome.details else None
            span.output = outcome.output
            if outcome.error is not None:
                error = f"{outcome.fault}_error: {outcome.error}"
        except NoInput as failure:
            error = str(failure)
        except (Exception, asyncio.CancelledError) as raised:
            if _ends_the_run(raised):
                raise
            code = raised.code if isinstance(raised, RowFailure) else None
            if code == "not_run":
                return None
            error = str(raised) if code == "provider_error" else f"task_error: {describe(raised)}"
            error = f"timeout: no output in {timeout:g} s" if deadline.expired() else error
        finally:
            _call.reset(token)
            del _calls_by_trace[span.trace_id]
        span.record.error = error
    seconds: Any = time.perf_counter() - start if outcome.seconds is None else outcome.seconds
    seconds = None if math.isnan(seconds) else float(seconds)
    tokens, cost = _spent(span, usage) if span.calls or usage.models else (NO_CALL, None)
    return Attempt(number, without_keys(error), seconds, tokens, cost, span.trace_id, details, output), outcome


def _ends_the_run(raised: BaseException) -> bool:
    """A `CancelledError` that nobody asked of this task came out of the app's own code."""
    if isinstance(raised, asyncio.CancelledError):
        return bool((current := asyncio.current_task()) and current.cancelling())
    return isinstance(raised, RunStopped)


def _spent(span: Span, usage: Usage) -> tuple[int | None, float | None]:
    """What traced clients and evalkit's own models used together."""
    amounts = [(usage.tokens, usage.cost_usd)] if usage.models else []
    if span.calls:
        amounts.append((or_nan(span.tokens), or_nan(span.cost_usd)))
    tokens, cost = map(sum, zip(*amounts, strict=True))
    return None if math.isnan(tokens) else int(tokens), None if math.isnan(cost) else cost
