"""When to stop retrying a request, and whether that ends its row or the whole run."""

from __future__ import annotations

import random

from evalkit.core.errors import RowFailure
from evalkit.models.faults import Fault
from evalkit.models.remote import RemoteModel
from evalkit.runtime.gate import Gate, Priority
from evalkit.runtime.session import Session

_ATTEMPTS = 10
_DEAR = 4  # what a failure counts for if it was slow or billed
_OUTAGE = 150.0  # seconds that a server may be down once it has answered
_NEVER_ANSWERED = {"unreachable": 2.0, "garbled": 4.0}  # a wrong URL, most likely
_STARTING_UP = 30.0
_THROTTLED = 180.0
_jitter = random.Random()  # not the global one, which the user may have seeded


class Attempts:
    """One request's failures so far."""

    def __init__(self, session: Session, model: RemoteModel, gate: Gate) -> None:
        self._session, self._model, self._gate = session, model, gate
        self._failures = self._used = 0
        self._since = 0.0
        self._excused = False

    @property
    def priority(self) -> Priority:
        """While the server seems down, rows that have not failed go first: only they can show that it is not."""
        if not self._failures:
            return Priority.FIRST
        return Priority.RETRY if self._gate.down_since is None else Priority.SUSPECT

    @property
    def blameless(self) -> bool:
        return not self._used

    def count(self, fault: Fault, excused: bool, now: float) -> None:
        """Note a fault, `excused` if it is down to the server's state. Raise if it ends the row or the run."""
        session, model, gate = self._session, self._model, self._gate
        self._failures, self._since, self._excused = self._failures + 1, self._since or now, excused
        has_answered = model in session.answering
        session.notify(*fault.notices)
        if fault.kind == "invalid" or (fault.kind == "forbidden" and not has_answered):
            raise session.rejected(model, fault)
        if fault.kind == "denied" and not has_answered:
            raise session.stop(f"The model is unknown or not open to this key ({fault}). Check its name and base_url.")
        if fault.kind == "throttled":
            if now - self._since > _THROTTLED and gate.answered_at < self._since:
                raise session.stop(f"The rate limit has not lifted in {_THROTTLED:.0f} s ({fault}). Try later.")
            self._used += _ATTEMPTS * (now - self._since > _THROTTLED)
        elif not excused:
            self._used += _DEAR if fault.kind == "late" or fault.tokens else 1
            if fault.kind == "garbled" and not has_answered and now - self._since > _NEVER_ANSWERED["garbled"]:
                raise session.stop(f"{model.url} is not an OpenAI-style API ({fault}). Check base_url.")
        elif gate.down_since is not None and fault.kind in ("failed", "late") and self._failures > 1:
            self._used += _DEAR  # no other row is left to try, so these rows may be the cause
        elif gate.down_since is not None:
            at_first = _NEVER_ANSWERED.get(fault.kind, _OUTAGE if session.has_ever_answered(model) else _STARTING_UP)
            patience = _OUTAGE if has_answered else at_first
            if now - max(gate.down_since, session.started) > patience:
                problem = f"No answer from {model.url} for {patience:.0f} s ({fault})."
                raise session.stop(f"{problem} Check base_url, and that the server is running.")
        if self._used >= _ATTEMPTS:
            raise RowFailure("provider_error", f"{fault} (after {self._failures} attempts)")

    def pause(self, fault: Fault) -> float:
        """Seconds until the next attempt. The gate already holds back a first retry that is not the row's fault."""
        if fault.kind == "amended" or (self._excused and self._failures == 1):
            return fault.wait
        longest = 10.0 if fault.kind == "throttled" else 2.0
        return max(fault.wait, min(longest, 0.05 * 2.0 ** min(self._failures, 10)) * _jitter.uniform(0.5, 1))
