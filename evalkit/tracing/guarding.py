"""`guard`: judge a reply before it is returned."""

from __future__ import annotations

import asyncio
import concurrent.futures
import functools
import inspect
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from evalkit.core.cells import is_number
from evalkit.core.errors import InputError, RunStopped, choices
from evalkit.core.frames import Columns, Row
from evalkit.core.messages import Json
from evalkit.core.score import Score
from evalkit.evaluators.base import Evaluator, first_error
from evalkit.evaluators.function import Evaluators, evaluator_list
from evalkit.models.base import Model
from evalkit.runtime.loop import submit
from evalkit.runtime.run import Run
from evalkit.runtime.session import Session
from evalkit.runtime.usage import Usage
from evalkit.tracing.context import under
from evalkit.tracing.decorator import argument_namer
from evalkit.tracing.frame import trees
from evalkit.tracing.judging import Threshold, check_live, is_bad, record, score_live, threshold_for
from evalkit.tracing.spans import Span
from evalkit.tracing.summary import trace_row, with_arguments
from evalkit.tracing.values import to_text

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Verdict:
    """What a guard made of one reply.

    Attributes:
        outcome: "passed"; "failed" if any score is bad; "unjudged" if none is bad, but one is missing.
        allowed: Whether the reply may go out.
        output: The reply if it may, and otherwise the fallback.
        scores: By name. One that missed the deadline has a `not_run` error.
        seconds: How long judging took.
    """

    outcome: Literal["passed", "failed", "unjudged"]
    allowed: bool
    output: Any
    scores: Mapping[str, Score]
    seconds: float


def guard(
    evaluators: Evaluators,
    *,
    fallback: Any,
    deadline: float = 5.0,
    on_error: Literal["block", "allow"] = "block",
    threshold: Threshold = None,
    model: Model | str | None = None,
    columns: Columns | None = None,
) -> Guard:
    """Judge replies before they go out. Use the result as a decorator, or call its `check`.

    Args:
        evaluators: As for `evaluate`. They run at once, without the cache, and each must give a number.
        fallback: What goes out instead of a blocked reply, or a function of the `Verdict` that makes it.
        deadline: The most seconds that judging may add.
        on_error: What becomes of a reply that could not be judged, in time or at all. "block" sends the fallback.
        threshold: A score below it is bad, or above it where lower is better: one number, or one for each name of an
            evaluator or of one of its scores. By default 0.5, for scores from 0 to 1 only.
        model: The judge, for evaluators that name none.
        columns: Maps a variable to another column, or to a function of the row.

    Examples:
        >>> @guard(lambda output: "peanut" not in output, fallback="Please ask our staff.")
        ... def suggest(question):
        ...     return "Try the peanut stew."
        >>> suggest("What is safe for me?")
        'Please ask our staff.'
    """
    if not (is_number(deadline) and deadline > 0):
        raise InputError(f"deadline must be a number of seconds above 0, not {deadline!r}.")
    if on_error not in ("block", "allow"):
        raise InputError(f'on_error must be "block" or "allow", not {on_error!r}.')
    judges, run = evaluator_list(evaluators), Run(model, cache=False)
    if not judges:
        raise InputError("A guard needs at least one evaluator.")
    names = [one.name for one in judges] + [f"{one.name}_{part}" for one in judges for part in one.parts]
    undeclared = tuple(f"{one.name}_" for one in judges if not one.parts)  # a function's parts show when it answers
    for key in threshold if isinstance(threshold, Mapping) else ():
        threshold_for(key, threshold)
        if key not in names and not str(key).startswith(undeclared):
            raise InputError(_no_such_score(key, names))
    check_live(judges, run, columns)
    for evaluator in judges:
        threshold_for(evaluator.name, threshold)
        for template, _ in evaluator.asks if not evaluator.parts else ():
            for score in filter(None, template.scores if template else ()):
                is_bad(evaluator.name, score, True, threshold)  # raises now, or 1 out of 5 would pass
    return Guard(judges, run, fallback, float(deadline), on_error == "allow", threshold, columns)


def _no_such_score(key: str, names: list[str]) -> str:
    return f"threshold names {key!r}, which is no score of this guard. {choices(key, names)}"


@dataclass(frozen=True)
class Guard:
    """Made by `guard`. One guard serves any number of threads and tasks."""

    evaluators: list[Evaluator]
    _run: Run
    _fallback: Any
    _deadline: float
    _allows_unjudged: bool
    _threshold: Threshold
    _columns: Columns | None

    def check(self, row: Row) -> Verdict:
        """Judge `row["output"]`, with whatever else the evaluators need in the row. Returns by the deadline."""
        with _Judging(self, row) as judging:
            concurrent.futures.wait([judging.start()], self._deadline)
        return judging.verdict

    async def acheck(self, row: Row) -> Verdict:
        """`check`, for async code."""
        with _Judging(self, row) as judging:
            await asyncio.wait([asyncio.wrap_future(judging.start(asyncio.get_running_loop()))], timeout=self._deadline)
        return judging.verdict

    def __call__(self, function: Function) -> Function:
        """Guard a sync or async function, and trace it. The row is its own trace so far, as `to_rows` gives it."""
        if not callable(function):
            raise InputError("A guard decorates a function. To judge one reply, call its .check(row).")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InputError("A stream cannot be judged before it is sent. Guard a function that returns all of it.")
        name, arguments = getattr(function, "__name__", type(function).__name__), argument_namer(function)
        try:
            parameters = list(inspect.signature(function).parameters)
        except ValueError:  # a built-in
            parameters = []
        check_live(self.evaluators, self._run, self._columns, parameters)

        def guarded(*args: Any, **kwargs: Any) -> Any:
            with _Guarded(name, input=arguments(args, kwargs)) as span:
                span.output = self.check(span.row(function(*args, **kwargs))).output
                return span.output

        async def guarded_async(*args: Any, **kwargs: Any) -> Any:
            with _Guarded(name, input=arguments(args, kwargs)) as span:
                span.output = (await self.acheck(span.row(await function(*args, **kwargs)))).output
                return span.output

        is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        return functools.wraps(function)(guarded_async if is_async else guarded)  # type: ignore[return-value]

    def __repr__(self) -> str:
        return f"Guard({[evaluator.name for evaluator in self.evaluators]}, deadline={self._deadline:g})"


class _Guarded(Span):
    """The span of a guarded call. It collects the spans beneath it, for their chunks and tool calls."""

    def __init__(self, name: str, input: Json) -> None:
        super().__init__(name, input=input)
        self._arguments, self._outer, self.collected = input, self.collected, []

    def row(self, reply: Any) -> Json:
        if any(hasattr(type(reply), method) for method in ("__next__", "__anext__", "__await__")):
            raise InputError(f"A guarded function must return its whole reply, not a {type(reply).__name__}.")
        beneath, self.collected = self.collected or [], self._outer
        if self._outer is not None:
            self._outer += map(replace, beneath)
        root = replace(self.record, output=to_text(reply), output_format="text", project=self.trace.project)
        return with_arguments(trace_row(next(trees([root, *beneath]))), self._arguments) | {"output": reply}


class _Judging:
    """One reply being judged, inside a span of its own."""

    def __init__(self, guard: Guard, row: Row) -> None:
        self._guard, self._row = guard, dict(row)
        if "output" not in self._row:
            raise InputError(f'The row needs the reply under "output". {choices("output", self._row)}')
        self._scores: dict[str, dict[str, Score]] = {}
        self._future: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._usages = {evaluator.name: Usage() for evaluator in guard.evaluators}

    def __enter__(self) -> _Judging:
        self._began = time.perf_counter()
        self._span = Span("guard", "guardrail", self._row["output"])
        return self

    def start(self, loop: asyncio.AbstractEventLoop | None = None) -> Any:
        """Each reply has a run of its own, so that an outage does not outlast itself."""
        run = self._guard._run.using()
        run.session = Session(cache=False)
        run.session.user_code.callers_loop, run.session.user_code.use_callers_loop = loop, loop is not None

        async def score(evaluator: Evaluator) -> None:
            try:
                scores = await score_live(evaluator, self._row, self._guard._columns, run, self._usages[evaluator.name])
            except RunStopped as stop:
                scores = {evaluator.name: Score(error=f"not_run: {stop}")}
            self._scores[evaluator.name] = scores

        async def score_all() -> None:
            await asyncio.gather(*map(score, self._guard.evaluators))

        self._future = under(self._span, submit, score_all())
        return self._future

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._future.cancel()
        if error is not None:
            return self._span.end(error)
        guard = self._guard
        scores: dict[str, Score] = {}
        bad = False
        for evaluator, own in zip(guard.evaluators, self._given(), strict=True):
            for name, score in own.items():
                try:
                    if score.score is not None and math.isfinite(score.score):
                        limit = threshold_for(name, guard._threshold, evaluator.name)
                        bad |= is_bad(name, score.score, evaluator.higher_is_better, limit)
                    elif not score.error:
                        raise InputError("a guard needs a number or a bool, and this evaluator gave only a label")
                except (InputError, TypeError) as problem:
                    own[name] = replace(score, error=f"evaluator_error: {problem}")
            record(self._span.trace, "guard", evaluator, own, self._usages[evaluator.name])
            scores |= own
        unjudged = any(score.error for score in scores.values())
        outcome: Any = "failed" if bad else "unjudged" if unjudged else "passed"
        allowed = not bad and (guard._allows_unjudged or not unjudged)
        self._span.output = {"outcome": outcome, "allowed": allowed}
        self._span.end()
        self.verdict = Verdict(outcome, allowed, self._row["output"], scores, time.perf_counter() - self._began)
        if not allowed:
            fallback = guard._fallback(self.verdict) if callable(guard._fallback) else guard._fallback
            self.verdict = replace(self.verdict, output=fallback)

    def _given(self) -> list[dict[str, Score]]:
        """Each evaluator's scores by name, with an error for one that is late, or has a threshold and never came."""
        guard = self._guard
        late = Score(error=f"not_run: no verdict within the deadline of {guard._deadline:g} s")
        given = {one.name: dict(self._scores.get(one.name) or {one.name: late}) for one in guard.evaluators}
        if isinstance(guard._threshold, Mapping):
            names = [*given, *(name for own in given.values() for name in own if name not in given)]
            for evaluator, own in given.items():
                absent = [key for key in guard._threshold if key not in names and key.startswith(f"{evaluator}_")]
                if not first_error(own):
                    own |= {key: Score(error=f"evaluator_error: {_no_such_score(key, names)}") for key in absent}
        return list(given.values())
