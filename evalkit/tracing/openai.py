"""`wrap_openai`: a span for each call that a client of the `openai` SDK makes."""

from __future__ import annotations

import functools
import inspect
import logging
import time
import weakref
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from operator import attrgetter
from typing import Any, TypeVar

from evalkit.core.errors import InputError
from evalkit.core.keys import hide, hide_credentials
from evalkit.core.messages import Json
from evalkit.tracing.conversation import as_reply, last_text, plain_message, read_messages
from evalkit.tracing.spans import Span
from evalkit.tracing.streams import Assembly
from evalkit.tracing.usage import Usage, read_tokens
from evalkit.tracing.values import from_text, is_stream, to_json, to_text

Client = TypeVar("Client")

_METHODS = {"chat.completions": ("create", "parse"), "responses": ("create", "parse"), "embeddings": ("create",)}
# Listed by name, because headers and extra fields can hold keys.
_PARAMETERS = {
    *("temperature", "top_p", "seed", "max_tokens", "max_completion_tokens", "max_output_tokens"),
    *("reasoning_effort", "reasoning", "tool_choice", "tools", "stream"),
}
_REPLY = {"model", "service_tier", "usage", "choices", "output", "error"}


def wrap_openai(client: Client, *, price: tuple[float, float] | None = None) -> Client:
    """Record the chat, Responses and embedding calls of this client and its copies. Returns the same client.

    Requests and replies are unchanged. So a streamed chat reply has tokens and a cost only if the request asks for
    them, with `stream_options={"include_usage": True}`. A stream's span ends when it is read to its end, closed or
    dropped.

    Args:
        client: An `OpenAI` or `AsyncOpenAI` client, or their Azure forms. Wrapping it again changes only the price.
        price: USD per 1M input and output tokens. By default the model's listed price, or a null cost.
    """
    import openai

    from evalkit.models.prices import read_price

    if not isinstance(client, openai.OpenAI | openai.AsyncOpenAI):
        raise InputError(f"wrap_openai takes a client, as in wrap_openai(OpenAI()), not {type(client).__name__}.")
    hide(client.api_key or "")
    hide_credentials({**client.default_headers, **client.default_query, "password": client.base_url.password})
    billing = Usage(None, None, read_price(price), str(client.base_url))
    wrap = _async if isinstance(client, openai.AsyncOpenAI) else _sync
    for path, methods in _METHODS.items():
        resource = attrgetter(path)(client)
        for method in methods:
            original = getattr(resource, method)
            original = getattr(original, "_untraced", original)
            traced = functools.wraps(original)(wrap(original, functools.partial(_Call, path, billing)))
            vars(traced)["_untraced"] = original
            setattr(resource, method, traced)

    def copy(**options: Any) -> Any:
        return wrap_openai(type(client).copy(client, **options), price=price)  # type: ignore[type-var]

    vars(client).update(copy=copy, with_options=copy)
    return client


def _sync(method: Any, begin: Callable[[Json], _Call]) -> Any:
    def traced(*args: Any, **request: Any) -> Any:
        with begin(request) as call:
            return call.answered(method(*args, **request))

    return traced


def _async(method: Any, begin: Callable[[Json], _Call]) -> Any:
    async def traced(*args: Any, **request: Any) -> Any:
        with begin(request) as call:
            return call.answered(await method(*args, **request))

    return traced


def _without_details(error: Exception) -> None:
    """A request or reply of a shape that nobody foresaw costs the span its details, and the app nothing."""
    logging.getLogger("evalkit").warning("A model call was traced without its details (%s).", type(error).__name__)


def _snapshot(messages: Any) -> list[Json]:
    if type(messages) is list:
        plain = [copy for message in messages if (copy := plain_message(message))]
        if len(plain) == len(messages):
            return plain
    return read_messages(to_json(messages))


class _Call:
    """One request, from sending to the end of its reply."""

    def __init__(self, path: str, billing: Usage, request: Json) -> None:
        given = {name: value for name, value in request.items() if type(value).__name__ not in ("Omit", "NotGiven")}
        span = self._span = Span(path, "embedding" if path == "embeddings" else "llm")
        span.record.model, self._billing = to_text(given.get("model")), billing
        self._messages: list[Json] = []
        self._extras = given.get("extra_headers"), given.get("extra_query")
        self._sent_ns = time.time_ns()
        self._seen_ns: int | None = None
        try:
            span.metadata = {name: given[name] for name in given if name in _PARAMETERS}
            asked = given.get("messages", given.get("input"))
            if path == "embeddings":
                span.record.input = to_text(asked)
                return
            if instructions := given.get("instructions"):
                self._messages.append({"role": "system", "content": instructions})
            self._messages += _snapshot([{"role": "user", "content": asked}] if isinstance(asked, str) else asked)
            span.record.input = last_text(self._messages, "user")
        except Exception as error:
            _without_details(error)

    def __enter__(self) -> _Call:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None:
            for extra in self._extras:  # only now, since each request may bring a token of its own
                hide_credentials(extra if isinstance(extra, Mapping) else {})
            # `parse` raises on a reply that was cut off, which is paid for all the same.
            self._end(getattr(error, "completion", None), error)

    def answered(self, reply: Any) -> Any:
        if is_stream(type(reply)):
            self._follow(reply)
        else:
            self._end(reply)
        return reply

    def _end(self, reply: Any, error: BaseException | None = None, end_ns: int | None = None) -> None:
        if self._span.ended:
            return
        record, tokens, tier = self._span.record, None, None
        try:
            body = _body(reply)
            record.model, tier = to_text(body.get("model")) or record.model, to_text(body.get("service_tier"))
            tokens = read_tokens(body.get("usage"))
            said = _snapshot([body["choices"][0].get("message")] if body.get("choices") else body.get("output", []))
            said = as_reply(said)
            self._span.output = last_text(said, "assistant")
            if self._messages or said:
                record.messages = to_json(self._messages + said)
            if body.get("error") and error is None:
                record.error = to_text(body["error"])
        except Exception as problem:
            _without_details(problem)
        refused = error is not None and reply is None
        usage = None if refused else Usage(record.model, tokens, self._billing.price, self._billing.url, tier)
        self._span.end(error, usage, end_ns)

    def _end_stream(self, error: BaseException | None = None) -> None:
        self._end(self._stream.reply(), error, self._seen_ns)

    def _saw(self, event: Any) -> Any:
        now = time.time_ns()
        if self._seen_ns is None:
            self._span.metadata["seconds_to_first_chunk"] = (now - self._sent_ns) / 1e9
        self._seen_ns = now
        try:
            self._stream.add(event)
        except (AttributeError, TypeError):  # the SDK passes on a malformed chunk, and so do we
            self._span.metadata["malformed_chunks"] = True
        return event

    def _follow(self, stream: Any) -> None:
        """Listen from inside the SDK's own stream, so that the app still holds that very object."""
        self._stream = Assembly()
        events, close, owner = stream._iterator, type(stream).close, weakref.ref(stream)
        is_async = inspect.isasyncgen(events)
        release = stream.response.aclose if is_async else stream.response.close

        def followed() -> Iterator[Any]:
            try:
                yield from map(self._saw, events)
            except BaseException as error:
                self._end_stream(error)
                raise
            self._end_stream()

        async def followed_async() -> AsyncIterator[Any]:
            try:
                async for event in events:
                    yield self._saw(event)
            except BaseException as error:
                self._end_stream(error)
                raise
            self._end_stream()

        def closing() -> Any:
            self._end_stream()
            return close(alive) if (alive := owner()) else release()  # the app may keep only this method

        stream._iterator = followed_async() if is_async else followed()
        stream.close = closing
        weakref.finalize(stream, self._end_stream)


def _body(reply: Any) -> Json:
    """The fields of a reply that a span records. A raw reply is read only if the SDK has read it already."""
    if hasattr(type(reply), "model_dump"):
        reply = reply.model_dump(include=_REPLY, warnings=False)
    elif (response := getattr(reply, "http_response", None)) is not None and response.is_closed:
        reply = from_text(response.text)
    return reply if isinstance(reply, dict) else {}
