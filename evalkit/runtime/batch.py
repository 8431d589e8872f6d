"""`batch=True`: spool a round of requests, submit them, and hand the answers to the next pass over the rows."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from math import inf, nan

from evalkit.core.errors import RowFailure, RunStopped
from evalkit.core.messages import Reply, Request
from evalkit.core.tokens import estimate_input
from evalkit.models.base import Model
from evalkit.models.faults import Fault, Response
from evalkit.models.remote import RemoteModel
from evalkit.runtime.batch_job import BatchJob, Ledger
from evalkit.runtime.budget import Budget
from evalkit.runtime.caps import Cap, is_cut
from evalkit.runtime.session import Session
from evalkit.runtime.spool import CAP_TO_COME, ROOMY_CAP, Bounds, Spool

_MOST_REQUESTS = 50_000
_MOST_BYTES = 190_000_000  # the API takes 200 MB
_ROUNDS_A_REQUEST = 3


@cache
def _submitting(loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
    """One upload is in memory at a time, and the same call in another thread finds the batch that this one made."""
    return asyncio.Lock()


class Batches:
    """A detour for remote models."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._models: list[RemoteModel] = []
        self._finished: list[BatchJob] = []
        self._most_tokens = inf  # that the account may queue, once it has refused a batch
        self._caps: dict[bytes, Cap] = {}  # of the requests whose cap did not suit
        self._unread = False  # whether the last round's answers have yet to be asked for
        self._ledger = Ledger(session.notify)
        self._spool = Spool()

    def collect(self, key: bytes, model: Model, request: Request) -> tuple[bytes, Reply] | None:
        if not (isinstance(model, RemoteModel) and (found := self._spool.take(key))):
            return None
        response, cap, rounds, used = found
        self._unread, request = False, replace(request, max_tokens=cap)
        search = replace(self._caps.get(key, Cap(cap)), value=cap) if cap and not model.max_tokens else None
        try:
            reply = model.read(raw := model.accept(response, request))
        except Fault as fault:
            self._session.notify(*fault.notices)
            if fault.tokens and not used:
                self._session.charge(model, request, fault.tokens, nan, model.batch_discount)
            if fault.kind != "invalid" and rounds < _ROUNDS_A_REQUEST + (fault.kind == "amended"):
                return None
            self._session.unpaid(model, request, hit=False)
            if fault.kind == "invalid":  # the batch's other answers are paid for, so they are read before any stop
                raise self._session.rejected(model, fault, may_stop=False) from None
            raise RowFailure("provider_error", fault.detail) from None
        except RowFailure as failure:
            if search and failure.code == "too_long" and search.narrow():
                self._caps[key] = search
                return None
            self._session.unpaid(model, request, hit=False)
            raise
        except RunStopped as stop:
            self._session.unfinished = stop
            return None
        if used:
            self._session.unpaid(model, request, hit=True)
        else:
            self._session.charge(model, request, reply.tokens, nan, model.batch_discount)
        if search and search.widen(reply):
            self._caps[key] = search
            return None
        return raw, reply

    def divert(self, key: bytes, model: Model, request: Request) -> bool:
        if not isinstance(model, RemoteModel):
            return False
        if model not in self._models:
            self._models.append(model)
        bounds, sent = Bounds(), request
        if budget := self._session.budget:
            bounds, sent = self._bounds(budget, key, model, request), replace(request, max_tokens=CAP_TO_COME)
        self._spool.add(key, self._models.index(model), model.path, model.body(sent), estimate_input(request), bounds)
        return True

    def _bounds(self, budget: Budget, key: bytes, model: RemoteModel, request: Request) -> Bounds:
        search = self._caps.get(key) or budget.lengths(model, request).first_cap()
        cap = model.max_tokens or search.value
        worst, roomy = (
            budget.worst(model, replace(request, max_tokens=tokens)) * model.batch_discount
            for tokens in (cap, ROOMY_CAP)
        )
        may_rise = cap < ROOMY_CAP and not (model.max_tokens or search.refused)
        return Bounds(cap, worst, (roomy - worst) / (ROOMY_CAP - cap) if may_rise else 0.0)

    async def next_round(self) -> bool:
        session = self._session
        session.cache.save()
        while self._finished:  # only now are their answers in the cache
            self._ledger.close(self._finished.pop())
        if self._unread and self._spool.waiting():
            session.unfinished = session.unfinished or RunStopped(
                "An evaluator asked for none of the batch's answers, so its requests differ each time it runs, and a "
                "batch would never end. Make them the same each time, or leave batch= out."
            )
        jobs = [] if session.unfinished else self._jobs()
        if jobs:
            await asyncio.gather(*(self._complete(job, reserved) for job, reserved in jobs))
        return bool(jobs)

    def _jobs(self) -> list[tuple[BatchJob, float]]:
        """This round's batches, each with the budget set aside for it: those already submitted, then new ones."""
        waiting = self._spool.waiting()
        jobs = []
        for tag, batch_id, keys in self._ledger.open_batches() if waiting else ():
            if not (self._session.cache.writes or all(key in waiting for key in keys)):
                continue  # collecting it would throw its other answers away
            if ours := [waiting.pop(key) for key in keys if key in waiting]:
                jobs.append((BatchJob(self._models[ours[0]], tag, keys, batch_id, resumed=True), 0.0))
        budget = self._session.budget
        if jobs and budget:
            return jobs  # what they cost decides how much more may be sent
        if budget:
            self._spool.share_out(budget.room)
        for number, model in enumerate(self._models):
            for keys, worst in self._split(number, waiting):
                tag = hashlib.sha256(b"".join(keys)).hexdigest()
                jobs.append((BatchJob(model, tag, keys, fresh=not self._session.cache.reuses), worst))
        if budget and waiting and not jobs:
            self._session.unfinished = budget.refusal()
        return jobs

    def _split(self, model: int, waiting: dict[bytes, int]) -> Iterator[tuple[list[bytes], float]]:
        """The waiting keys that the budget covers, within a batch's limits, each lot with its worst cost."""
        budget, keys, size, tokens, worst = self._session.budget, list[bytes](), 0, 0, 0.0
        rows = [row for row in self._spool.sizes(model) if row[0] in waiting]
        # A round can take a day, so none is spent on a sliver of the rows for the last tenth of a budget.
        if budget and budget.room < min(budget.limit / 10, sum(row[3] for row in rows)):
            return
        for key, its_size, its_tokens, its_worst in rows:
            if keys and tokens + its_tokens > self._most_tokens:
                break
            if keys and (len(keys) == _MOST_REQUESTS or size + its_size > _MOST_BYTES):
                if budget:
                    budget.try_reserve(worst)
                yield keys, worst
                keys, size, worst = [], 0, 0.0
            if budget is None or worst + its_worst <= budget.room:
                keys.append(key)
                size, tokens, worst = size + its_size, tokens + its_tokens, worst + its_worst
        if keys and (budget is None or budget.try_reserve(worst)):
            yield keys, worst

    async def _complete(self, job: BatchJob, reserved: float) -> None:
        session, is_recorded = self._session, job.resumed
        try:
            async with _submitting(asyncio.get_running_loop()):
                await job.submit(self._ledger, lambda: self._spool.file(job.keys), session)
            await job.wait(session)
        except RunStopped as stop:
            session.unfinished = stop
            return
        cost = sum(self._keep(job, key, response) for key, response in job.results())
        if session.budget and not is_recorded:
            session.budget.settle(reserved, cost)
        elif session.budget:
            session.budget.spent += cost
        if job.batch_id:
            self._finished.append(job)
        if job.over_queue_limit and len(job.keys) > 1:
            self._most_tokens = min(self._most_tokens, self._spool.tokens(job.keys) / 2)
        elif job.problem and not job.resumed:  # what an earlier call's batch left undone is simply sent again
            session.unfinished = RunStopped(job.problem)

    def _keep(self, job: BatchJob, key: bytes, response: Response) -> float:
        """Put one result where the next pass will find it, and return what it counts for against the budget."""
        model, reply = job.model, None
        try:
            reply = model.read(raw := model.accept(response, Request([])))
            cost = model.cost(reply.tokens)
        except Fault as fault:
            cost = model.cost(fault.tokens) or 0.0
        except (RowFailure, RunStopped):
            cost = 0.0
        is_void = job.resumed and reply and is_cut(reply) and not model.max_tokens  # cut by that call's budget, perhaps
        if (worst := self._spool.answer(key, None if is_void else response)) is None:
            if reply and not reply.failure:
                self._session.cache.put(key, raw)  # another call asked for it, and it is paid for
            return 0.0
        self._unread |= not is_void
        return worst if cost is None else cost * model.batch_discount
