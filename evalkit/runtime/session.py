"""The state that all of one run's calls share."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from math import nan

from evalkit.core.errors import EvalkitError, RowFailure, RunStopped
from evalkit.core.messages import Request, Tokens
from evalkit.models.base import Model
from evalkit.models.faults import Fault
from evalkit.models.remote import RemoteModel
from evalkit.runtime.budget import Budget
from evalkit.runtime.caching import Cache, CacheMode
from evalkit.runtime.gate import Gate, Priority, gate_for
from evalkit.runtime.hangs import Latencies
from evalkit.runtime.usage import Usage, current_usage, or_nan
from evalkit.runtime.user_code import UserCode

_TOO_DEAR = 100  # rows that do not fit the budget before the run stops looking for cheaper ones
_LONGEST_DRAIN = 300.0
_REJECTIONS = 16  # with no answer at all, they are not about the rows
_FORBIDDEN = 3  # the rejections that a 403 counts for, so that it stops even a run of one row


class Session:
    """One run's cache, budget and counts, and whether it has stopped.

    Attributes:
        usage: All that the run has used.
        outer: The usage of the task that this run was started in, if any.
        notices: Warnings that are still to be shown, in the caller's thread.
        stopped: Why nothing more may be sent.
        unfinished: Why the run must raise at its end, although it goes on for now.
        answering: The models that have answered this run.
    """

    def __init__(self, cache: CacheMode = True, budget: float | None = None) -> None:
        self.notices: deque[str] = deque()
        self._notified: set[str] = set()
        self.cache = Cache(cache, self.notify)
        self.budget = None if budget is None else Budget(budget)
        self.user_code = UserCode()
        self.usage = Usage()
        self.outer: Usage | None = None
        self.stopped: RunStopped | None = None
        self.unfinished: RunStopped | None = None
        self.started = time.monotonic()
        self.latencies: set[Latencies] = set()
        self.answering: set[Model] = set()
        self.in_flight = self.retrying = 0
        self.activity = ""
        self._gates: dict[RemoteModel, Gate] = {}
        self._too_dear = 0
        self._rejections: dict[Model, tuple[int, str]] = {}
        self._unpaid: dict[tuple[Model, str, bool], Usage] = {}

    @property
    def status(self) -> str:
        """What the run is waiting for, in a few words."""
        holding = next(filter(None, (gate.holding for gate in list(self._gates.values()))), self.activity)
        return ", ".join(filter(None, (holding, f"retrying {self.retrying}" if self.retrying else "")))

    def notify(self, *notices: str) -> None:
        """Have each warning shown, once a run."""
        for notice in notices:
            if notice not in self._notified:
                self._notified.add(notice)
                self.notices.append(notice)

    def gate(self, model: RemoteModel) -> Gate:
        if model not in self._gates:
            self._gates[model] = gate_for(model)
        return self._gates[model]

    def record(self, used: Usage) -> None:
        """Add to the run's usage, and to that of the row being scored."""
        self.usage.add(used)
        if self.outer:
            self.outer.add(used)
        if (row := current_usage.get()) is not None:
            row.add(used)

    def charge(
        self, model: Model, request: Request, tokens: Tokens | None, seconds: float, discount: float = 1.0
    ) -> float | None:
        """Record a paid call, and return its cost."""
        self.answering.add(model)
        if self.budget and tokens:
            self.budget.saw(model, request, tokens)
        cost = model.cost(tokens)
        cost = cost and cost * discount
        count = or_nan(tokens.input + tokens.output if tokens else None)
        self.record(Usage((model.name_for(request),), 1, 0, count, or_nan(cost), seconds))
        return cost

    def unpaid(self, model: Model, request: Request, *, hit: bool) -> None:
        """Record a reply that was reused, or a request that was turned down. With no known price, its cost is null."""
        key = (model, model.name_for(request), hit)
        if (usage := self._unpaid.get(key)) is None:
            cost = nan if model.cost(Tokens(1, 1)) is None else 0.0
            usage = self._unpaid[key] = Usage((key[1],), hits=hit, cost_usd=cost)
        self.record(usage)

    async def reserve(self, model: Model, request: Request, priority: Priority) -> float:
        """Set aside this call's worst cost, if there is a budget."""
        if self.budget is None:
            return 0.0
        if (worst := await self.budget.reserve(model, request, urgent=priority < Priority.FIRST)) is not None:
            return worst
        if priority is not Priority.RESEND:  # whose first copy may yet be answered
            self._too_dear += 1
            self.unfinished = self.budget.refusal()
            if self._too_dear >= _TOO_DEAR:
                raise self.stop(self.unfinished)
        raise RowFailure("not_run", "what is left of the budget may not cover this row")

    def rejected(self, model: Model, fault: Fault, *, may_stop: bool = True) -> EvalkitError:
        """The error for a request that the server would not take: the row's, unless it takes none at all."""
        count = self._rejections.get(model, (0, ""))[0] + (_FORBIDDEN if fault.kind == "forbidden" else 1)
        self._rejections[model] = (count, fault.detail)
        if may_stop and fault.kind == "forbidden" and count >= _FORBIDDEN * _REJECTIONS:
            return self.stop(_rejects_all(model, fault.detail))  # whatever the cache holds: the key may be revoked
        if may_stop and (hopeless := self._all_rejected(_REJECTIONS)):
            return self.stop(hopeless)
        return RowFailure(fault.code, fault.detail)

    def has_ever_answered(self, model: Model) -> bool:
        """In this run, or before it, as the cache shows."""
        return model in self.answering or any(known is model and hit for known, _, hit in self._unpaid)

    def finish(self) -> None:
        """Raise if the run, though it reached its last row, has not done its job."""
        if reason := self.unfinished or self._all_rejected(3):
            raise reason

    def _all_rejected(self, least: int) -> RunStopped | None:
        for model, (count, detail) in self._rejections.items():
            if count >= least and not self.has_ever_answered(model):
                return _rejects_all(model, detail)
        return None

    def stop(self, reason: RunStopped | str) -> RunStopped:
        """Send nothing more. Returns the error to raise."""
        self.stopped = self.stopped or (RunStopped(reason) if isinstance(reason, str) else reason)
        return RunStopped(*self.stopped.args)

    def raise_if_stopped(self) -> None:
        if self.stopped:
            raise self.stop(self.stopped)

    async def drain(self) -> None:
        """Let the requests in flight land, since they are paid for, unless they hang."""
        loop = asyncio.get_running_loop()
        start = loop.time()
        while self.in_flight:
            patience = max((latencies.unusual for latencies in self.latencies), default=0.0)
            if loop.time() - start > min(patience, _LONGEST_DRAIN):
                break
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.05)  # for the last answers to reach their rows


def _rejects_all(model: Model, detail: str) -> RunStopped:
    return RunStopped(f"{model!r} rejects every request ({detail}). Check its key, settings and input.")
