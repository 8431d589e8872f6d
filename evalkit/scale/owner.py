"""The one actor that holds the cache, the provider's limits and the budget for all workers."""

from __future__ import annotations

import asyncio
import os
from itertools import starmap
from typing import Any

from evalkit.core.errors import RunStopped
from evalkit.core.messages import Reply, Request
from evalkit.models.base import NO_KEY
from evalkit.models.remote import RemoteModel
from evalkit.runtime.caching import CacheMode
from evalkit.runtime.run import Run
from evalkit.runtime.usage import Usage, metered

_REMEMBERED = 30.0  # seconds that an answer waits for the worker that replaces a dead one

Answer = tuple[bytes, Reply, Usage]


class Owner:
    """An async Ray actor. Its methods all run on one event loop."""

    def __init__(self, folder: str, cache: CacheMode, budget: float | None, expected: list[bytes]) -> None:
        os.environ["EVALKIT_CACHE_DIR"] = folder
        self._run = Run(cache=cache, budget=budget)
        self._models: dict[bytes, RemoteModel] = {}
        self._connected = {settings: asyncio.Event() for settings in expected}  # workers start up meanwhile
        self._schema: Any = None
        self._starts = 0
        self._answers: dict[bytes, asyncio.Task[Answer]] = {}

    async def connect(self, model: RemoteModel, key: str) -> None:
        try:
            model.connect(None if key == NO_KEY else key)
            self._models[model.settings] = model
        finally:
            self._connected[model.settings].set()

    async def worker_started(self) -> int:
        """How many have, since a batch was last finished."""
        self._starts += 1
        return self._starts

    async def agree_on(self, schema: Any) -> Any:
        """The columns that every batch gets: those of the first."""
        self._schema = self._schema or schema
        return self._schema

    async def look_up(self, keys: list[bytes]) -> list[bytes | None]:
        return [await self._run.session.cache.get(key) for key in keys]

    async def keep(self, answers: dict[bytes, bytes], ends_batch: bool) -> list[str]:
        """Store what a worker's own model answered. Returns any warnings about the cache."""
        session = self._run.session
        if ends_batch:
            self._starts = 0
        for key, raw in answers.items():
            session.cache.put(key, raw)
        session.cache.save()
        return [session.notices.popleft() for _ in range(len(session.notices))]

    async def answer(self, questions: list[tuple[bytes, bytes, Request]]) -> list[Answer | BaseException]:
        return await asyncio.gather(*starmap(self._answer, questions), return_exceptions=True)

    async def _answer(self, key: bytes, settings: bytes, request: Request) -> Answer:
        """Send a request, unless another worker just has."""
        await self._connected[settings].wait()
        loop, model = asyncio.get_running_loop(), self._models[settings]
        if not (shared := key in self._answers):
            self._answers[key] = task = loop.create_task(self._send(key, model, request))
            task.add_done_callback(lambda _: loop.call_later(_REMEMBERED, self._answers.pop, key))
        try:
            raw, reply, usage = await asyncio.shield(self._answers[key])
        except RunStopped:
            await self._run.session.drain()  # the job is about to end, and this actor with it
            raise
        if reply.failure and reply.failure.code == "not_run" and self._run.session.unfinished:
            await self._run.session.drain()
            raise self._run.session.unfinished
        if shared:
            with metered() as usage:
                self._run.session.unpaid(model, request, hit=True)
        return raw, reply, usage

    async def _send(self, key: bytes, model: RemoteModel, request: Request) -> Answer:
        with metered() as usage:
            raw, reply = await self._run.send(key, model, request)
        if not reply.failure:
            # Stored before any worker has read it. If it proves unreadable, the next run asks again all the same.
            self._run.session.cache.put(key, raw)
        return raw, reply, usage
