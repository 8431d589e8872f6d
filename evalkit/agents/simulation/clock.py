"""The clock of an agent that is a function. It stands still while the agent waits for a tool."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager


class Clock:
    """A simulated tool may wait for a rate limit, which is neither the agent's time nor its fault.

    Attributes:
        waited: The seconds for which it has stood still. Calls in parallel wait together.
    """

    def __init__(self) -> None:
        self.waited = self._since = 0.0
        self._waiting = 0
        self._deadline: asyncio.Timeout | None = None
        self._due: float | None = None

    @asynccontextmanager
    async def limit(self, seconds: float | None) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds) as deadline:
                self._deadline, self._due = deadline, deadline.when()
                yield
        except TimeoutError as error:
            raise TimeoutError(f"the agent gave no reply in {seconds} s") if deadline.expired() else error from None
        finally:
            self._deadline = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        now = asyncio.get_running_loop().time
        if not self._waiting:
            self._since = now()
            self._reschedule(None)
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1
            if not self._waiting:
                self.waited += (wait := now() - self._since)
                self._due = self._due and self._due + wait
                self._reschedule(self._due)

    def _reschedule(self, when: float | None) -> None:
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(when)
