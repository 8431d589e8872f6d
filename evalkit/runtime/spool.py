"""A batch's requests and answers, in a temporary file so that memory stays flat."""

from __future__ import annotations

import sqlite3
import weakref
from typing import Any, NamedTuple

import orjson

from evalkit.core.messages import Json
from evalkit.models.faults import Response

ROOMY_CAP = 4096
CAP_TO_COME = -271_828  # stands in a request's body until the round's caps are known


class Bounds(NamedTuple):
    """Under a budget, a request's output cap and its worst cost. If the cap may rise, each token adds `rate`."""

    cap: int | None = None
    worst: float = 0.0
    rate: float = 0.0


class Answer(NamedTuple):
    """A result, with the cap that it had, the rounds that it took, and whether another row has taken it before."""

    response: Response
    cap: int | None
    rounds: int
    used: bool


class Spool:
    """A request is waiting until it has an answer, and again if it is added again. Models go by number."""

    def __init__(self) -> None:
        connection = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, connection.close)
        self._execute = connection.execute
        self._execute(
            "CREATE TABLE spool"
            " (key BLOB PRIMARY KEY, model, line, tokens, cap, worst, rate, rounds, status, body, used)"
        )

    def add(self, key: bytes, model: int, path: str, body: Json, tokens: int, bounds: Bounds) -> None:
        line = orjson.dumps({"custom_id": key.hex(), "method": "POST", "url": f"/v1{path}", "body": body})
        self._execute(
            "INSERT INTO spool VALUES (?, ?, ?, ?, ?, ?, ?, 0, NULL, NULL, 0) ON CONFLICT DO UPDATE SET line ="
            " excluded.line, cap = excluded.cap, worst = excluded.worst, rate = excluded.rate, status = NULL, used = 0",
            (key, model, line, tokens, *bounds),
        )

    def waiting(self) -> dict[bytes, int]:
        """Each waiting request's model."""
        return dict(self._execute("SELECT key, model FROM spool WHERE status IS NULL"))

    def sizes(self, model: int) -> list[tuple[bytes, int, int, float]]:
        """The key, bytes, input tokens and worst cost of this model's waiting requests, in order."""
        columns = "key, length(line) + 1, tokens, worst"
        query = f"SELECT {columns} FROM spool WHERE status IS NULL AND model = ? ORDER BY rowid"
        return self._execute(query, (model,)).fetchall()

    def tokens(self, keys: list[bytes]) -> int:
        return sum(row[0] for key in keys if (row := self._row("tokens", key)))

    def share_out(self, room: float) -> None:
        """Give what this round leaves of the budget to higher caps, since a reply that is cut costs a whole round."""
        count, worst = self._execute("SELECT count(*), total(worst) FROM spool WHERE status IS NULL").fetchone()
        if count and worst < room:
            more = f"min({ROOMY_CAP} - cap, CAST(:spare / rate AS INTEGER))"
            self._execute(
                f"UPDATE spool SET cap = cap + {more}, worst = worst + rate * {more} WHERE status IS NULL AND rate > 0",
                {"spare": 0.99 * (room - worst) / count},
            )

    def file(self, keys: list[bytes]) -> bytes:
        """A batch's input file."""
        rows, field = (self._row("line, cap", key) for key in keys), b'_tokens":%d'
        return b"".join(line.replace(field % CAP_TO_COME, field % (cap or 0)) + b"\n" for line, cap in rows)

    def answer(self, key: bytes, response: Response | None) -> float | None:
        """Keep a result, or with `None` leave it waiting. Returns its worst cost, or `None` if it is not here."""
        status, body = (response.status, response.body) if response else (None, None)
        update = "UPDATE spool SET status = ?, body = ?, rounds = rounds + 1 WHERE key = ? RETURNING worst"
        found = self._execute(update, (status, body, key)).fetchone()
        return float(found[0]) if found else None

    def take(self, key: bytes) -> Answer | None:
        row = self._row("status, body, cap, rounds, used", key)
        if row is None or row[0] is None:
            return None
        status, body, cap, rounds, used = row
        self._execute("UPDATE spool SET used = 1 WHERE key = ?", (key,))
        return Answer(Response(status, {}, body), cap, rounds, used)

    def _row(self, columns: str, key: bytes) -> Any:
        return self._execute(f"SELECT {columns} FROM spool WHERE key = ?", (key,)).fetchone()
