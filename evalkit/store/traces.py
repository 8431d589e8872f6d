"""The file that holds recorded spans, and the scores and feedback attached to their traces."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from operator import attrgetter
from pathlib import Path
from typing import Any

import orjson

from evalkit.store.database import Database
from evalkit.store.inserting import insert

FILE = "traces.sqlite"

_MIGRATIONS = [
    [
        """CREATE TABLE spans (
            trace_id TEXT NOT NULL, span_id TEXT NOT NULL, parent_id TEXT, name TEXT NOT NULL, kind TEXT NOT NULL,
            start_ns INTEGER, end_ns INTEGER, error TEXT, input TEXT, output TEXT, output_format TEXT,
            messages TEXT, documents TEXT, model TEXT, input_tokens INTEGER, output_tokens INTEGER, cost_usd REAL,
            session_id TEXT, project TEXT, metadata TEXT
        )""",
        "CREATE INDEX spans_by_trace ON spans (trace_id)",
        """CREATE TABLE scores (
            trace_id TEXT NOT NULL, time_ns INTEGER NOT NULL, name TEXT NOT NULL, source TEXT NOT NULL,
            label TEXT, score REAL, confidence REAL, explanation TEXT, error TEXT, higher_is_better INTEGER NOT NULL,
            model TEXT, cost_usd REAL, project TEXT
        )""",
        "CREATE INDEX scores_by_trace ON scores (trace_id)",
    ]
]


@dataclass(slots=True)
class SpanRecord:
    """One span, whether recorded here or read from an export. `messages`, `documents` and `metadata` are JSON text.

    Tokens and cost are as the span reported them, so they may repeat those of the spans beneath it.
    """

    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    kind: str
    start_ns: int | None = None
    end_ns: int | None = None
    error: str | None = None
    input: str | None = None
    output: str | None = None
    output_format: str | None = None
    messages: str | None = None
    documents: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    session_id: str | None = None
    project: str | None = None
    metadata: str | None = None
    _: KW_ONLY  # the rest is not stored
    tokens: int | None = None  # some exports give only this total, and otherwise it is the sum
    counted_once: bool = False  # as in a frame of spans: the amounts leave out those of the spans beneath
    sums_all: bool = False  # as in LangSmith: even a model call's amounts include those of the tools beneath it


@dataclass(slots=True)
class ScoreRecord:
    """One verdict on one trace. `source` is "online", "guard" or "feedback"."""

    trace_id: str
    time_ns: int
    name: str
    source: str
    label: str | None = None
    score: float | None = None
    confidence: float | None = None
    explanation: str | None = None
    error: str | None = None
    higher_is_better: bool = True
    model: str | None = None
    cost_usd: float | None = None
    project: str | None = None


SPAN_FIELDS = tuple(field.name for field in fields(SpanRecord) if not field.kw_only)
SCORE_FIELDS = tuple(field.name for field in fields(ScoreRecord))


class TraceStore(Database):
    """Spans and scores. Both tables are only appended to, until whole traces are deleted."""

    def __init__(self, path: str | Path = FILE) -> None:
        super().__init__(path, _MIGRATIONS)

    def add(self, spans: Sequence[SpanRecord], scores: Sequence[ScoreRecord] = ()) -> None:
        """Append in one transaction."""
        with self.write() as connection:
            insert(connection, "spans", list(map(attrgetter(*SPAN_FIELDS), spans)))
            insert(connection, "scores", list(map(attrgetter(*SCORE_FIELDS), scores)))

    def spans(
        self,
        *,
        trace_ids: Sequence[str] | None = None,
        project: str | None = None,
        since_ns: int | None = None,
        last: int | None = None,
    ) -> list[SpanRecord]:
        """The spans of whole traces, chosen by id, by project, by their start, or as the `last` to start."""
        where, values = _where(trace_ids, project)
        if since_ns is not None or last is not None:
            where = (
                f"trace_id IN (SELECT trace_id FROM spans WHERE {where} GROUP BY trace_id "
                "HAVING min(start_ns) >= ? ORDER BY min(start_ns) DESC LIMIT ?)"
            )
            values += [since_ns or 0, -1 if last is None else last]
        with self._lock, self._explained():
            rows = self._connection.execute(f"SELECT {', '.join(SPAN_FIELDS)} FROM spans WHERE {where}", values)
            return [SpanRecord(*row) for row in rows]

    def scores(
        self, *, trace_ids: Sequence[str] | None = None, project: str | None = None, since_ns: int | None = None
    ) -> list[tuple[int, ScoreRecord]]:
        """Scores in the order of writing, each with the time and the project of its trace where that is stored."""
        columns = ", ".join(name for name in SCORE_FIELDS if name != "project")
        of_trace = "FROM spans WHERE spans.trace_id = scores.trace_id"
        joined = (
            f"SELECT rowid, {columns}, coalesce((SELECT min(start_ns) {of_trace}), time_ns) AS began, "
            f"coalesce((SELECT project {of_trace}), project) AS project FROM scores"
        )
        where, values = _where(trace_ids, project)
        query = f"SELECT began, {', '.join(SCORE_FIELDS)} FROM ({joined}) WHERE {where} AND began >= ? ORDER BY rowid"
        return [(began, ScoreRecord(*row)) for began, *row in self.read(query, [*values, since_ns or 0])]

    def failed(self, *, project: str | None = None, since_ns: int | None = None) -> list[tuple[str, str]]:
        """The id and the project of each trace whose root has an error."""
        where, values = _where(None, project)
        query = f"SELECT trace_id, project FROM spans WHERE {where} AND parent_id IS NULL AND error IS NOT NULL"
        return self.read(f"{query} AND start_ns >= ?", [*values, since_ns or 0])

    def projects(self) -> list[str]:
        return [project for (project,) in self.read("SELECT DISTINCT project FROM spans")]

    def delete(self, trace_ids: Sequence[str]) -> None:
        """Remove these traces and their scores, and overwrite the space that they took."""
        where, values = _where(trace_ids, None)
        with self.write() as connection:
            connection.execute(f"DELETE FROM spans WHERE {where}", values)
            connection.execute(f"DELETE FROM scores WHERE {where}", values)
        self.compact()

    def _migrate(self, migrations: Sequence[Sequence[str]]) -> None:
        self.read("PRAGMA page_size = 32768")  # of a new file. It halves the cost of writing a long prompt.
        super()._migrate(migrations)


def _where(trace_ids: Sequence[str] | None, project: str | None) -> tuple[str, list[Any]]:
    terms: dict[str, Any] = {}
    if trace_ids is not None:
        terms["trace_id IN (SELECT value FROM json_each(?))"] = orjson.dumps(list(trace_ids)).decode()
    if project is not None:
        terms["project = ?"] = project
    return " AND ".join(terms) or "1", list(terms.values())
