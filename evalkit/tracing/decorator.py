"""`@traceable`: a span around each call of a function, coroutine or generator."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from contextlib import suppress
from types import CoroutineType
from typing import Any, TypeVar, overload

import orjson

from evalkit.core.cells import encodable
from evalkit.core.errors import InputError
from evalkit.tracing.context import active, current_span
from evalkit.tracing.spans import Span, check_kind
from evalkit.tracing.values import is_stream, is_text, to_json

Function = TypeVar("Function", bound=Callable[..., Any])
Begin = Callable[[tuple[Any, ...], dict[str, Any]], Span]

MOST_ITEMS = 100_000  # kept of what a generator yields, so that an endless one does not fill the memory


@overload
def traceable(function: Function, /, *, name: str | None = ..., kind: str = ..., metadata: Any = ...) -> Function: ...
@overload
def traceable(*, name: str | None = ..., kind: str = ..., metadata: Any = ...) -> Callable[[Function], Function]: ...
def traceable(
    function: Any = None, /, *, name: str | None = None, kind: str = "chain", metadata: Mapping[str, Any] | None = None
) -> Any:
    """Record each call as a span: its arguments, result, time and error. Calls made inside it become its children.

    The function returns, yields and raises exactly what it did before. A generator's span runs from its first item
    to its last, and its output is the yielded texts joined, or else the list of items.

    Args:
        function: A function, method, coroutine function or generator function, sync or async.
        name: The span's name. By default, the function's.
        kind: "tool" makes each call a tool call in `to_rows`, and "retriever" makes its result the chunks.
            The other kinds, listed under `span`, only describe.
        metadata: Recorded with every call.

    Examples:
        >>> @traceable(kind="tool")
        ... def in_pantry(item):
        ...     return item == "rice"
        >>> in_pantry("rice")
        True
    """
    check_kind(kind)
    if function is None:
        return functools.partial(traceable, name=name, kind=kind, metadata=metadata)
    if isinstance(function, staticmethod | classmethod):
        return type(function)(traceable(function.__func__, name=name, kind=kind, metadata=metadata))
    if inspect.isclass(function) or not callable(function):
        raise InputError(f'traceable decorates a function, not {function!r}. Name a span with @traceable(name="...").')
    title = encodable(str(name or getattr(function, "__name__", type(function).__name__)))
    arguments = argument_namer(function)

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Span:
        return Span(title, kind, arguments(args, kwargs), metadata)

    wrap = _function
    for code in (function, type(function).__call__):
        if inspect.iscoroutinefunction(code):
            wrap = _coroutine
        elif inspect.isgeneratorfunction(code):
            wrap = _generator
        elif inspect.isasyncgenfunction(code):
            wrap = _async_generator
    traced = functools.wraps(function)(wrap(function, begin))
    vars(traced)["_evalkit_traced"] = True
    return traced


def argument_namer(function: Any) -> Callable[[tuple[Any, ...], dict[str, Any]], dict[str, Any]]:
    """Names the arguments that a call passed, at a tenth of the cost of `Signature.bind`."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # a built-in
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
    receiver = names[0] if names and names[0] in ("self", "cls") else ""

    def arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = dict(zip(names, args, strict=False))
        named.pop(receiver, None)
        if len(args) > len(names):
            named[rest] = args[len(names) :]
        return named | kwargs

    return arguments


def _function(function: Any, begin: Begin) -> Any:
    def traced(*args: Any, **kwargs: Any) -> Any:
        with begin(args, kwargs) as span:
            result = function(*args, **kwargs)
            span.output = _recordable(result)
            return result

    return traced


def _coroutine(function: Any, begin: Begin) -> Any:
    async def traced(*args: Any, **kwargs: Any) -> Any:
        with begin(args, kwargs) as span:
            result = await function(*args, **kwargs)
            span.output = _recordable(result)
            return result

    return traced


def _recordable(result: Any) -> Any:
    """A stream that is handed on has no value yet, and its repr must not pass for the answer."""
    return None if is_stream(type(result)) or type(result) is CoroutineType else result


class _Steps:
    """A generator's span. It is current only while the generator runs, never in the consumer between two items."""

    def __init__(self, span: Span) -> None:
        self._span = span
        self._inside = span  # or a span that the generator opened around its `yield`
        self._items: list[Any] = []

    def __enter__(self) -> None:
        self._token = active.set(self._inside)

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._inside = current_span() or self._span
        with suppress(ValueError):  # a step that was abandoned at an `await` is closed in another context
            active.reset(self._token)
        if error is not None:
            self.end(None if isinstance(error, StopIteration | StopAsyncIteration) else error)

    def saw(self, item: Any) -> Any:
        if len(self._items) < MOST_ITEMS and item is not None:
            self._items.append(item if is_text(item) else orjson.Fragment(to_json(item)))
        return item

    def end(self, error: BaseException | None) -> None:
        if self._items:
            texts = all(isinstance(item, str) for item in self._items)
            self._span.output = "".join(self._items) if texts else self._items
        self._span.end(error)


def _generator(function: Any, begin: Begin) -> Any:
    def traced(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        steps, advance, value = _Steps(begin(args, kwargs)), inner.send, None
        while True:
            try:
                with steps:
                    item = steps.saw(advance(value))
            except StopIteration as stop:
                return stop.value
            try:
                advance, value = inner.send, (yield item)
            except BaseException as thrown:  # `close` and `throw` go to the generator, which decides
                advance, value = inner.throw, thrown

    return traced


def _async_generator(function: Any, begin: Begin) -> Any:
    async def traced(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        steps = _Steps(begin(args, kwargs))
        # Only the wrapper is known to the event loop, which would otherwise close both at once when it shuts down.
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(None, lambda _: None)
        step = inner.asend(None)
        sys.set_asyncgen_hooks(*hooks)
        while True:
            try:
                with steps:
                    item = steps.saw(await step)
            except StopAsyncIteration:
                return
            try:
                step = inner.asend((yield item))
            except BaseException as thrown:
                step = inner.athrow(thrown)

    return traced
