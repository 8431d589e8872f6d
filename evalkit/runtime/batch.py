"""`batch=True`: spool a round of requests, submit them, and hand the answers to the next pass over the rows."""

from __future__ import annotations

import asyncio
import hashlib
import sqlite3
import weakref
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from math import inf, nan

import orjson

from evalkit.core.errors import RowFailure, RunStopped
from evalkit.core.messages import Reply, Request
from evalkit.core.tokens import estimate_input
from evalkit.models.base import Model
from evalkit.models.faults import Fault, Response
from evalkit.models.remote import RemoteModel
from evalkit.runtime.batch_job import BatchJob, Ledger
from evalkit.runtime.caps import Cap, is_cut
from evalkit.runtime.session import Session

_MOST_REQUESTS = 50_000
_MOST_BYTES = 190_000_000  # the API takes 200 MB
_ROUNDS_A_REQUEST = 3
_ROOMY_CAP = 4096
_CAP_TO_COME = -271_828  # stands in a spooled line until the round's caps are known


@cache
def _submitting(loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
    """One upload is in memory at a time, and the same call in another thread finds the batch that this one made."""
    return asyncio.Lock()


class Batches:
    """A detour for remote models. Requests and answers wait in a temporary file, so memory stays flat."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._models: list[RemoteModel] = []
        self._finished: list[BatchJob] = []
        self._most_tokens = inf  # that the account may queue, once it has refused a batch
        self._caps: dict[bytes, Cap] = {}  # of the requests whose cap did not suit
        self._unread = False  # whether the last round's answers have yet to be asked for
        self._ledger = Ledger(session.notify)
        self._spool = sqlite3.connect("", check_same_thread=False)
        self._spool.execute(
            "CREATE TABLE spool"  # `rate` is what a token more of `cap` adds to `worst`, where the cap may rise
            " (key BLOB PRIMARY KEY, model, line, tokens, cap, worst, rate, rounds, status, body, used)"
        )
        weakref.finalize(self, self._spool.close)

    def collect(self, key: bytes, model: Model, request: Request) -> tuple[bytes, Reply] | None:
        query = "SELECT status, body, cap, rounds, used FROM spool WHERE key = ? AND status IS NOT NULL"
        if not (isinstance(model, RemoteModel) and (found := self._spool.execute(query, (key,)).fetchone())):
            return None
        status, body, cap, rounds, used = found
        self._spool.execute("UPDATE spool SET used = 1 WHERE key = ?", (key,))
        self._unread, request = False, replace(request, max_tokens=cap)
        search = replace(self._caps.get(key, Cap(cap)), value=cap) if cap and not model.max_tokens else None
        try:
            reply = model.read(raw := model.accept(Response(status, {}, body), request))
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
        cap, worst, rate = None, 0.0, 0.0
        if budget := self._session.budget:
            search = self._caps.get(key) or budget.lengths(model, request).first_cap()
            cap = model.max_tokens or search.value
            worst, roomy = (
                budget.worst(model, replace(request, max_tokens=tokens)) * model.batch_discount
                for tokens in (cap, _ROOMY_CAP)
            )
            if cap < _ROOMY_CAP and not (model.max_tokens or search.refused):
                rate = (roomy - worst) / (_ROOMY_CAP - cap)
            request = replace(request, max_tokens=_CAP_TO_COME)
        line = {"custom_id": key.hex(), "method": "POST", "url": f"/v1{model.path}", "body": model.body(request)}
        self._spool.execute(
            "INSERT INTO spool VALUES (?, ?, ?, ?, ?, ?, ?, 0, NULL, NULL, 0) ON CONFLICT DO UPDATE SET line ="
            " excluded.line, cap = excluded.cap, worst = excluded.worst, rate = excluded.rate, status = NULL, used = 0",
            (key, self._models.index(model), orjson.dumps(line), estimate_input(request), cap, worst, rate),
        )
        return True

    async def next_round(self) -> bool:
        session = self._session
        session.cache.save()
        while self._finished:  # only now are their answers in the cache
            self._ledger.close(self._finished.pop())
        if self._unread and self._spool.execute("SELECT 1 FROM spool WHERE status IS NULL").fetchone():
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
        waiting = dict(self._spool.execute("SELECT key, model FROM spool WHERE status IS NULL"))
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
            self._share_out(budget.room)
        for number, model in enumerate(self._models):
            for keys, worst in self._split(number, waiting):
                tag = hashlib.sha256(b"".join(keys)).hexdigest()
                jobs.append((BatchJob(model, tag, keys, fresh=not self._session.cache.reuses), worst))
        if budget and waiting and not jobs:
            self._session.unfinished = budget.refusal()
        return jobs

    def _share_out(self, room: float) -> None:
        """Give what this round leaves of the budget to higher caps, since a reply that is cut costs a whole round."""
        count, worst = self._spool.execute("SELECT count(*), total(worst) FROM spool WHERE status IS NULL").fetchone()
        if count and worst < room:
            more = f"min({_ROOMY_CAP} - cap, CAST(:spare / rate AS INTEGER))"
            self._spool.execute(
                f"UPDATE spool SET cap = cap + {more}, worst = worst + rate * {more} WHERE status IS NULL AND rate > 0",
                {"spare": 0.99 * (room - worst) / count},
            )

    def _split(self, model: int, waiting: dict[bytes, int]) -> Iterator[tuple[list[bytes], float]]:
        """The waiting keys that the budget covers, within a batch's limits, each lot with its worst cost."""
        budget, keys, size, tokens, worst = self._session.budget, list[bytes](), 0, 0, 0.0
        query = (
            "SELECT key, length(line) + 1, tokens, worst FROM spool WHERE status IS NULL AND model = ? ORDER BY rowid"
        )
        rows = [row for row in self._spool.execute(query, (model,)) if row[0] in waiting]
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
                await job.submit(self._ledger, lambda: self._lines(job.keys), session)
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
            sizes = (
                self._spool.execute("SELECT tokens FROM spool WHERE key = ?", (key,)).fetchone() for key in job.keys
            )
            self._most_tokens = min(self._most_tokens, sum(size[0] for size in sizes if size) / 2)
        elif job.problem and not job.resumed:  # what an earlier call's batch left undone is simply sent again
            session.unfinished = RunStopped(job.problem)

    def _lines(self, keys: list[bytes]) -> bytes:
        rows = (self._spool.execute("SELECT line, cap FROM spool WHERE key = ?", (key,)).fetchone() for key in keys)
        return b"".join(
            line.replace(b'_tokens":%d' % _CAP_TO_COME, b'_tokens":%d' % (cap or 0)) + b"\n" for line, cap in rows
        )

    def _keep(self, job: BatchJob, key: bytes, response: Response) -> float:
        """Put one result where the next pass will find it, and return what it counts for against the budget."""
        update = "UPDATE spool SET status = ?, body = ?, rounds = rounds + 1 WHERE key = ? RETURNING worst"
        ours = self._spool.execute(update, (response.status, response.body, key)).fetchone()
        model, self._unread = job.model, self._unread or bool(ours)
        try:
            reply = model.read(raw := model.accept(response, Request([])))
        except Fault as fault:
            return (model.cost(fault.tokens) or 0.0) * model.batch_discount if ours else 0.0
        except (RowFailure, RunStopped):
            return 0.0
        if not ours:
            if not reply.failure:
                self._session.cache.put(key, raw)  # another call asked for it, and it is paid for
            return 0.0
        if job.resumed and is_cut(reply) and not model.max_tokens:  # perhaps by the cap of that call's budget
            self._spool.execute("UPDATE spool SET status = NULL WHERE key = ?", (key,))
            self._unread = False
        cost = model.cost(reply.tokens)
        return float(ours[0] if cost is None else cost * model.batch_discount)
