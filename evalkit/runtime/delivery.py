"""Getting one request answered by a server, through every fault that can be mended."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, replace
from math import nan

from evalkit.core.errors import RowFailure, RunStopped
from evalkit.core.messages import Reply, Request
from evalkit.core.tokens import metered_input
from evalkit.models.faults import Fault
from evalkit.models.remote import RemoteModel
from evalkit.runtime.attempts import Attempts
from evalkit.runtime.gate import Flight, Priority
from evalkit.runtime.hangs import latencies_for
from evalkit.runtime.session import Session
from evalkit.runtime.usage import Usage, current_usage

_Answer = tuple[bytes, Reply]


@dataclass(slots=True)
class _Copy:
    """One sending of the request. `flight` is set once it has passed the gate."""

    priority: Priority
    flight: Flight | None = None


class Delivery:
    """One request, from its first attempt to its answer."""

    def __init__(self, session: Session, model: RemoteModel, request: Request) -> None:
        self._session, self._model, self._request = session, model, request
        self._gate, self._loop = session.gate(model), asyncio.get_running_loop()
        self._latencies = latencies_for(self._gate, (request.template and request.template.text, request.explain))
        session.latencies.add(self._latencies)
        self._attempts = Attempts(session, model, self._gate)
        self._resends = 0
        self._maybe_billed = self._no_room = False

    async def answer(self) -> _Answer:
        """The raw reply and its reading, which holds the row's failure if it has one. May raise `RunStopped`."""
        if (budget := self._session.budget) is None:
            return await self._outcome()
        if self._model.max_tokens:
            self._request = replace(self._request, max_tokens=self._model.max_tokens)
            return await self._outcome()
        lengths = budget.lengths(self._model, self._request)
        async with lengths.turns:
            cap = lengths.first_cap()
            while True:
                self._request, self._no_room = replace(self._request, max_tokens=cap.value), False
                raw, reply = await self._outcome()
                if not (cap.narrow() if self._no_room else cap.widen(reply)):
                    lengths.add(reply, cap.value)
                    return raw, reply

    async def _outcome(self) -> _Answer:
        try:
            return await self._retried()
        except RowFailure as failure:
            if self._maybe_billed and (row := current_usage.get()):
                row.add(Usage(tokens=nan, cost_usd=nan))
            return b"", Reply(failure=failure)

    async def _retried(self) -> _Answer:
        while True:
            try:
                return await self._race()
            except Fault as fault:
                self._session.retrying += 1
                try:
                    await asyncio.sleep(self._attempts.pause(fault))
                finally:
                    self._session.retrying -= 1

    async def _race(self) -> _Answer:
        """Send, and send again beside a copy that hangs. The first answer wins, so a slow one is not thrown away."""
        copies: dict[asyncio.Task[_Answer], _Copy] = {}
        self._launch(copies, self._attempts.priority)
        look_again = 1.0
        try:
            while True:
                done, _ = await asyncio.wait(copies, timeout=look_again, return_when=asyncio.FIRST_COMPLETED)
                for task in sorted(done, key=lambda task: task.exception() is not None):
                    copy, error = copies.pop(task), task.exception()
                    unaffordable = isinstance(error, RowFailure) and error.code == "not_run"
                    if not (copies and (isinstance(error, Fault) or unaffordable)):
                        return task.result()
                    if copy.priority is Priority.RESEND and isinstance(error, Fault) and error.kind != "late":
                        self._resends -= 1  # it did not hang, so it is replaced
                look_again = self._watch(copies)
        finally:
            for task in copies:
                task.cancel()

    def _launch(self, copies: dict[asyncio.Task[_Answer], _Copy], priority: Priority) -> None:
        copy = _Copy(priority)
        copies[self._loop.create_task(self._attempt(copy))] = copy

    def _watch(self, copies: dict[asyncio.Task[_Answer], _Copy]) -> float:
        """Resend or give up if it is time to. Returns the seconds until the next look."""
        flights, now = [copy.flight for copy in copies.values()], self._loop.time()
        oldest, newest = flights[0], flights[-1]
        if oldest and not self._model.timeout and self._latencies.hopeless(oldest, now):
            fault = Fault("late", f"no answer in {now - oldest.sent:.0f} s. Set timeout= to wait longer")
            self._failed(oldest, fault)
            raise fault
        if newest is None:
            return 1.0
        # Each resend waits three times as long as the last, so a row that is merely slow gets its answer.
        left: float = newest.sent + 3**self._resends * self._latencies.overdue_after(newest) - now
        if left <= 0 and self._latencies.may_resend(newest, now):
            self._resends += 1
            self._launch(copies, Priority.RESEND)
            if self._gate.is_full:  # perhaps of requests that hang, so the resend takes this one's place
                del copies[hung := next(iter(copies))]
                hung.cancel()
        return min(1.0, max(0.1, left))

    async def _attempt(self, copy: _Copy) -> _Answer:
        session, model, request, gate = self._session, self._model, self._request, self._gate
        reserved = await session.reserve(model, request, copy.priority)
        cost: float | None = 0.0
        try:
            # A provider charges the larger of the prompt and the output cap against its token limit.
            tokens = max(metered_input(request), request.max_tokens or model.max_tokens or 0)
            flight = copy.flight = await gate.enter(tokens, copy.priority)
            session.in_flight += 1
            try:
                session.raise_if_stopped()
                cost = None  # from here on, it may be billed whatever becomes of it
                raw = await self._send()
                reply, seconds = model.read(raw), self._loop.time() - flight.sent
                gate.answered(flight)
                self._latencies.add(seconds)
                cost = session.charge(model, request, reply.tokens, seconds)
                if cost is None and session.budget:  # a first call sets more than this aside
                    cost = session.budget.worst(model, request)
                return raw, reply
            except Fault as fault:
                if fault.kind not in ("lost", "late"):
                    cost = session.charge(model, request, fault.tokens, 0.0) if fault.tokens else 0.0
                self._failed(flight, fault)
                raise
            except RowFailure as failure:
                cost = cost if failure.code == "truncated" else 0.0
                self._no_room = failure.code == "too_long"
                raise
            except RunStopped as stop:
                raise session.stop(stop) from None
            finally:
                session.in_flight -= 1
                gate.leave(flight)
        finally:
            if session.budget:
                session.budget.settle(reserved, cost)

    def _failed(self, flight: Flight, fault: Fault) -> None:
        """Tell the gate, and raise if this fault ends the row or the run."""
        self._maybe_billed |= fault.kind in ("lost", "late")
        server_is_up = fault.kind in ("invalid", "amended") or fault.tokens is not None
        excused = not server_is_up and self._gate.failed(flight, fault, first_failure=self._attempts.blameless)
        self._attempts.count(fault, excused, self._loop.time())

    async def _send(self) -> bytes:
        if not self._model.timeout:
            return await self._model.answer(self._request)
        try:
            async with asyncio.timeout(self._model.timeout):
                return await self._model.answer(self._request)
        except TimeoutError:
            raise Fault("late", f"timed out after {self._model.timeout:g} s") from None
