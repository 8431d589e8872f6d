"""What an experiment runs for each row."""

from __future__ import annotations

import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from evalkit.core.cells import as_text
from evalkit.core.errors import InputError, RowFailure
from evalkit.core.frames import Row
from evalkit.core.output import Dtype
from evalkit.core.template import Template
from evalkit.evaluators.base import Asks, Evaluator
from evalkit.evaluators.function import Parameters, function_name
from evalkit.evaluators.generate import Writer, generator
from evalkit.runtime.run import Run
from evalkit.runtime.usage import Usage, current_usage

_WANTED = "The task must be a function whose parameters name columns, a Template or a generator"


@dataclass(frozen=True)
class Outcome:
    """What a task may return in place of a bare output.

    Attributes:
        output: The app's answer. It is kept even beside an error, as half a conversation is worth reading.
        details: Values for the columns that the `Task` declares.
        error: Why the row failed. Such a row is not scored.
        fault: Who failed. Only "task" counts against the app. "simulator" gives the error `simulator_error: ...`.
        seconds: The app's own time. By default, the whole call's. NaN if it is unknown.
    """

    output: Any = None
    _: KW_ONLY
    details: Mapping[str, Any] | None = None
    error: str | None = None
    fault: str = "task"
    seconds: float | None = None


@dataclass(frozen=True)
class Task:
    """An async function of `(row, run)` to an output or an `Outcome`, for a task that calls models with `run.ask`.

    It shares the experiment's model, limits and budget. Its `run` is a fresh sample for each row and repetition.
    Its calls are the row's `tokens` and `cost_usd`, except those inside `with metered():`, which it may report in
    `details`. Whatever it raises counts against the app, except a provider's fault.

    Attributes:
        function: Runs on the engine's loop, so it must not block.
        name: Recorded with the experiment.
        inputs: The columns that it needs.
        optional_inputs: Those that it reads if the data has them. `None` asks for every column.
        details: Further columns, with their dtypes. Evaluators can read them. One named `{who}_cost_usd` is
            reported as a cost of its own.
        asks: Each template and model that it will use, so that they are checked before the first call.
        seed: With one, the same example and repetition replay their `run.ask` calls from the cache in any experiment.
        prompt: The text under test, if it is one. An experiment is not resumed with another.
        settings: Whatever else shapes its outputs, by name. An experiment is not resumed with others, or another seed.
    """

    function: Callable[[Row, Run], Awaitable[Any]] = field(repr=False)
    _: KW_ONLY
    name: str = "task"
    inputs: tuple[str, ...] = ()
    optional_inputs: tuple[str, ...] | None = field(default=None, repr=False)
    details: Mapping[str, Dtype] = field(default_factory=dict, repr=False, hash=False)
    asks: Asks = field(default=(), repr=False)
    seed: int | None = None
    prompt: str | None = field(default=None, repr=False)
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)


class NoInput(RowFailure):
    """The row lacks a value that the task needs, so the app was never called."""


def from_function(function: Callable[..., Any], at_once: int) -> Task:
    """A plain function, sync or async, as a task. It is timed where it runs, so no wait in a queue is counted."""
    if not callable(function):
        raise InputError(f"{_WANTED}, not {function!r:.200}.")
    parameters = Parameters.of(function)

    def call(arguments: dict[str, Any]) -> Any:
        start = time.perf_counter()
        output = function(**arguments)
        if hasattr(output, "__await__") or isinstance(output, AsyncIterator):
            return _awaited(output, time.perf_counter() - start)
        return _timed(_joined(list(output)) if isinstance(output, Iterator) else output, start)

    async def call_async(arguments: dict[str, Any]) -> Outcome:
        return await _awaited(function(**arguments), 0.0)

    timed = call_async if inspect.iscoroutinefunction(function) else call

    async def run_row(row: Row, run: Run) -> Any:
        try:
            arguments = parameters.arguments(row)
        except RowFailure as failure:
            raise NoInput(failure.code, failure.detail) from None
        return await run.call(timed, {"arguments": arguments}, at_once=at_once)

    return Task(run_row, name=function_name(function), inputs=parameters.required, optional_inputs=parameters.optional)


def from_prompt(prompt: Template | Evaluator) -> Task:
    """A template or a `generator` as a task. Its output is the reply, or a dict of a pydantic model's fields.

    A reply that is refused, cut off or unreadable counts against the prompt. A fault of the provider does not.
    """
    writer = generator(prompt) if isinstance(prompt, Template) else prompt
    if not isinstance(writer.function, Writer):
        raise InputError(f"{_WANTED}, not the evaluator {writer.name!r}. Evaluators are the third argument.")
    blank = writer.function.request({name: f"{{{name}}}" for name in writer.inputs})
    sent = as_text([blank.messages, blank.schema])  # with its system instruction, examples and fields

    async def run_row(row: Row, run: Run) -> Outcome:
        try:
            score: Any = await writer.function(row, run)
        except RowFailure as failure:
            if failure.code == "missing_input":
                raise NoInput(failure.code, failure.detail) from None
            if failure.code in ("provider_error", "not_run"):
                raise
            return Outcome(error=str(failure))
        fields, usage = dict(score.details), current_usage.get() or Usage()
        # The model's own time, without the waits for a limit.
        return Outcome(fields["output"] if list(fields) == ["output"] else fields, seconds=usage.seconds)

    return Task(run_row, name="prompt", inputs=writer.inputs, optional_inputs=(), asks=writer.asks, prompt=sent)


async def _awaited(output: Any, seconds_so_far: float) -> Outcome:
    start = time.perf_counter() - seconds_so_far
    if hasattr(output, "__await__"):
        output = await output
    if isinstance(output, AsyncIterator):
        output = _joined([item async for item in output])
    return _timed(output, start)


def _timed(output: Any, start: float) -> Outcome:
    return output if isinstance(output, Outcome) else Outcome(output, seconds=time.perf_counter() - start)


def _joined(items: list[Any]) -> Any:
    """A streamed reply is its text."""
    return "".join(items) if items and all(isinstance(item, str) for item in items) else items
