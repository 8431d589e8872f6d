"""Many small questions for the owner in one call, since a call through Ray costs more than a row does."""

from __future__ import annotations

import asyncio
from typing import Any

from evalkit.core.errors import RunStopped

_GATHER = 0.01  # seconds


class Gathered:
    """An actor's method from a list of questions to a list of answers, to be asked one question at a time.

    An answer that is an exception is raised. `most` bounds a call, whose answers all wait for its slowest.
    """

    def __init__(self, method: Any, most: int) -> None:
        self._method, self._most = method, most
        self._open: list[tuple[Any, asyncio.Future[Any]]] = []
        self._calls: set[asyncio.Task[None]] = set()

    def ask(self, question: Any) -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        if not 0 < len(self._open) < self._most:
            self._open = []
            self._calls.add(call := loop.create_task(self._call(self._open)))
            call.add_done_callback(self._calls.discard)
        self._open.append((question, answer := loop.create_future()))
        return answer

    async def _call(self, group: list[tuple[Any, asyncio.Future[Any]]]) -> None:
        from ray.exceptions import RayActorError

        await asyncio.sleep(_GATHER)
        if self._open is group:
            self._open = []
        try:
            answers = await self._method.remote([question for question, _ in group])
        except RayActorError as error:  # its death is not a row's failure
            answers = [RunStopped(f"The actor that owns the cache is gone: {error}")] * len(group)
        except Exception as error:
            answers = [error] * len(group)
        for (_, future), answer in zip(group, answers, strict=True):
            if not future.done():
                future.set_exception(answer) if isinstance(answer, Exception) else future.set_result(answer)
