"""The one thread that runs networks, gathering the inputs of many rows into batches.

A row's work is a generator: it yields the inputs that it needs scored, is sent their outputs, and may then ask for
more. So a back end reads as plain code for one row, and knows nothing of batches.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

from evalkit.models.local.networks import Item, Vector

T = TypeVar("T")
Steps = Generator[list[Item], list[Vector], T]

# A round takes in this many batches' worth of tokens: enough to sort by length, and only seconds of work.
_BATCHES_A_ROUND = 4


def submit(steps: Steps[T]) -> Future[T]:
    """Queue one row's work. Cancelling the future drops what is left of it, at the next batch."""
    return _worker(os.getpid()).submit(steps)


@dataclass(eq=False)
class _Job:
    steps: Steps[Any]
    future: Future[Any] = field(default_factory=Future)
    items: list[Item] = field(default_factory=list)

    def advance(self, outputs: Any) -> bool:
        """Run up to the next inputs that the row needs. False once it has ended."""
        if self.future.done():
            return False
        try:
            self.items = self.steps.send(outputs)
        except BaseException as end:
            self.finish(end)
        return not self.future.done()

    def finish(self, end: BaseException) -> None:
        with suppress(InvalidStateError):  # The caller may cancel at any moment.
            if isinstance(end, StopIteration):
                self.future.set_result(end.value)
            else:
                self.future.set_exception(end)


class _Worker:
    def __init__(self) -> None:
        self._waiting: deque[_Job] = deque()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="evalkit-local")

    def submit(self, steps: Steps[T]) -> Future[T]:
        job = _Job(steps)
        self._waiting.append(job)
        self._thread.submit(self._drain)
        return job.future

    def _drain(self) -> None:
        active: list[_Job] = []
        while active or self._waiting:
            load = sum(map(_load, active))
            while self._waiting and load < _BATCHES_A_ROUND:
                if (job := self._waiting.popleft()).advance(None):
                    active.append(job)
                    load += _load(job)
            outputs = _score({item: job for job in active for item in job.items})
            active = [job for job in active if job.advance([outputs.get(item) for item in job.items])]


@cache
def _worker(pid: int) -> _Worker:
    """A forked process does not inherit threads, so each process has a worker of its own."""
    return _Worker()


def _load(job: _Job) -> float:
    return sum(len(item.ids) / (item.network.batch_tokens or 512) for item in job.items)


def _score(jobs: dict[Item, _Job]) -> dict[Item, Vector]:
    outputs: dict[Item, Vector] = {}
    for batch in _batches(list(jobs)):
        if wanted := [item for item in batch if not jobs[item].future.done()]:
            try:
                outputs.update(zip(wanted, wanted[0].network.run(wanted), strict=True))
            except Exception as error:
                for item in wanted:
                    jobs[item].finish(error)
    return outputs


def _batches(items: list[Item]) -> Iterator[list[Item]]:
    """Batches for one network each, longest inputs first, with little padding."""
    batch: list[Item] = []
    for item in sorted(items, key=lambda item: (id(item.network), item.rails, -len(item.ids))):
        if batch and not _joins(item, batch):
            yield batch
            batch = []
        batch.append(item)
    if batch:
        yield batch


def _joins(item: Item, batch: list[Item]) -> bool:
    network, longest = batch[0].network, len(batch[0].ids)
    if (item.network, item.rails) != (network, batch[0].rails):
        return False
    if network.pads:
        return longest * (len(batch) + 1) <= network.batch_tokens and len(item.ids) >= 0.8 * longest
    return sum(len(one.ids) for one in [*batch, item]) <= network.batch_tokens
