"""The one door to a model."""

from __future__ import annotations

import asyncio
import copy
import hashlib
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, Protocol, TypeVar

from evalkit.core.errors import InputError, RowFailure
from evalkit.core.messages import Reply, Request
from evalkit.core.template import Template
from evalkit.models.base import Model
from evalkit.models.choice import choose_model
from evalkit.models.remote import RemoteModel
from evalkit.runtime.caching import CacheMode
from evalkit.runtime.delivery import Delivery
from evalkit.runtime.session import Session
from evalkit.runtime.usage import enclosing
from evalkit.runtime.user_code import AT_ONCE
from evalkit.store.answers import KEY_BYTES

T = TypeVar("T")

# Calls in flight, by the loop or the one run whose calls may share them, with those waiting to share them.
# A waiter gets None if it must ask for itself.
_in_flight: dict[tuple[object, bytes], list[asyncio.Future[Reply | None]]] = {}


class Deferred(Exception):
    """This request was only counted, or put into a batch. Let it pass: the engine comes back to the row."""


class Detour(Protocol):
    """Takes the requests that the cache lacks, in place of sending them."""

    def collect(self, key: bytes, model: Model, request: Request) -> tuple[bytes, Reply] | None:
        """An answer from an earlier round."""

    def divert(self, key: bytes, model: Model, request: Request) -> bool:
        """Take the request, or return False to have it sent."""

    async def next_round(self) -> bool:
        """Get answers to what was diverted. False if there is no point in another pass over the rows."""


class Run:
    """What an evaluator is given beside its row. It adds the cache, merging, limits, retries, budget and usage.

    Args:
        model: The model for every evaluator that names none.
        cache: True, False, or "refresh" to ask again and overwrite.
        budget: A hard cap in dollars.

    Attributes:
        chosen: The models that were named or left to the default, once resolved.
        dry: True while a cost is estimated. An evaluator that may stop early should then ask all that it might.
    """

    def __init__(self, model: Model | str | None = None, *, cache: CacheMode = True, budget: float | None = None):
        self.session = Session(cache, budget)
        self.detour: Detour | None = None
        self.dry = False
        sample, self.session.outer = next(filter(None, (find() for find in enclosing)), (0, None))
        self._model, self._sample = model, b"/%d" % sample if sample else b""
        self.chosen: dict[tuple[str | None, str | None], Model] = {}

    def using(self, *, model: Model | str | None = None, sample: int = 0) -> Run:
        """The same run with another default model, or whose calls are a further sample, cached by themselves."""
        variant = copy.copy(self)
        variant._model = model or self._model
        variant._sample = self._sample + b"/%d" % sample if sample or self._sample else b""
        return variant

    def model_for(self, template: Template | None, model: Model | str | None = None) -> Model:
        named = model or self._model
        if named is not None and not isinstance(named, str):
            return named
        key = (named, template.task if template and not named else None)
        if key not in self.chosen:
            self.chosen[key] = choose_model(named, template)
        return self.chosen[key]

    def check(self, template: Template | None, model: Model | str | None = None) -> None:
        """Raise now, before the first call, if there is no model for this template or no price for a budget."""
        chosen = choose_model(self.model_for(template, model), template)  # which refuses what is no model
        chosen.check(template)
        if self.session.budget:
            self.session.budget.check(chosen)
        if isinstance(chosen, RemoteModel) and not self.dry:
            chosen.check_key()
            if self.detour and not chosen.batchable:
                raise InputError(f"{chosen!r} has no Batch API. Leave batch= out.")

    async def ask(self, request: Request, read: Callable[[Reply], T], *, model: Model | str | None = None) -> T:
        """Get a reply, and return what `read` makes of it.

        `read` raises `RowFailure` for a reply that it cannot use. That reply is not cached, so it is asked again
        on the next run. The caller lets `RunStopped` and `Deferred` pass.
        """
        session, chosen = self.session, self.model_for(request.template, model)
        if not chosen.cacheable and not self.dry:
            return _usable((await self.send(b"", chosen, request))[1], read)
        key = hashlib.sha256(chosen.identity(request) + self._sample).digest()[:KEY_BYTES]
        while True:
            if self.detour and (collected := self.detour.collect(key, chosen, request)):
                return self._kept(key, *collected, read)
            if (raw := await session.cache.get(key)) is not None:
                try:
                    value = _usable(chosen.read(raw), read)
                except (RowFailure, ValueError, LookupError, TypeError):
                    pass  # damaged, or unreadable to this reader: ask again
                else:
                    session.unpaid(chosen, request, hit=True)
                    return value
            if self.detour and self.detour.divert(key, chosen, request):
                raise Deferred
            loop = asyncio.get_running_loop()
            if (flight := (loop if session.cache.reuses else session, key)) not in _in_flight:
                break
            _in_flight[flight].append(shared := loop.create_future())
            if (reply := await shared) is not None:
                session.unpaid(chosen, request, hit=True)
                return _usable(reply, read)

        _in_flight[flight], reply = [], None
        try:
            raw, reply = await self.send(key, chosen, request)
            return self._kept(key, raw, reply, read)
        finally:
            own_affair = reply is not None and reply.failure is not None and reply.failure.code == "not_run"
            for shared in _in_flight.pop(flight):
                if not shared.done():
                    shared.set_result(None if own_affair else reply)

    def call(
        self, function: Callable[..., Any], arguments: Mapping[str, Any], *, at_once: int = AT_ONCE
    ) -> Coroutine[Any, Any, Any]:
        """Call the user's function, sync or async, off the engine's loop, at most `at_once` times at a time."""
        return self.session.user_code.call(function, arguments, at_once)

    async def send(self, key: bytes, model: Model, request: Request) -> tuple[bytes, Reply]:
        """The last step of `ask`, for a request that the cache lacks. On Ray, a worker hands it to the owner."""
        session = self.session
        session.raise_if_stopped()
        if isinstance(model, RemoteModel):
            raw, reply = await Delivery(session, model, request).answer()
        else:
            start = time.perf_counter()
            try:
                reply = model.read(raw := await model.answer(request))
                session.charge(model, request, reply.tokens, time.perf_counter() - start)
            except RowFailure as failure:
                raw, reply = b"", Reply(failure=failure)
        if not raw and reply.failure and reply.failure.code != "not_run":
            session.unpaid(model, request, hit=False)
        return raw, reply

    def _kept(self, key: bytes, raw: bytes, reply: Reply, read: Callable[[Reply], T]) -> T:
        value = _usable(reply, read)
        self.session.cache.put(key, raw)
        return value


async def together(*work: Awaitable[T]) -> list[T]:
    """Await several things at once. An error is raised only when all have ended, so no paid call is abandoned."""
    outcomes = await asyncio.gather(*work, return_exceptions=True)
    if errors := [outcome for outcome in outcomes if isinstance(outcome, BaseException)]:
        raise min(errors, key=lambda error: (isinstance(error, RowFailure), isinstance(error, Deferred)))
    return outcomes  # type: ignore[return-value]


def _usable(reply: Reply, read: Callable[[Reply], T]) -> T:
    if reply.failure:
        raise RowFailure(reply.failure.code, reply.failure.detail)
    return read(reply)
