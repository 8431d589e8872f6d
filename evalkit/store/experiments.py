"""The file that holds experiments: their examples, outputs and scores. Users' values are `values.encode` text."""

from __future__ import annotations

import hashlib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from evalkit.core.errors import InputError, choices
from evalkit.store.database import Database, StoreError
from evalkit.store.inserting import insert
from evalkit.store.values import decode, encode

FILE = "experiments.sqlite"

_SCORES = "SELECT position, result FROM scores WHERE experiment = ? AND evaluator = ?"

# A `position` counts the rows of the results: example * repetitions + repetition.
_MIGRATIONS = [
    [
        """CREATE TABLE experiments (
            id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, version INTEGER NOT NULL, created TEXT NOT NULL,
            writer TEXT NOT NULL, settings TEXT NOT NULL, UNIQUE (name, version)
        )""",
        """CREATE TABLE examples (
            experiment INTEGER NOT NULL, example INTEGER NOT NULL, example_id TEXT NOT NULL, inputs TEXT NOT NULL,
            PRIMARY KEY (experiment, example)
        )""",
        """CREATE TABLE outputs (
            experiment INTEGER NOT NULL, position INTEGER NOT NULL, attempts INTEGER NOT NULL, error TEXT,
            seconds REAL, tokens INTEGER, cost_usd REAL, trace_id TEXT, details TEXT, output TEXT NOT NULL,
            PRIMARY KEY (experiment, position)
        )""",
        """CREATE TABLE evaluators (
            experiment INTEGER NOT NULL, name TEXT NOT NULL, definition TEXT NOT NULL, PRIMARY KEY (experiment, name)
        )""",
        """CREATE TABLE scores (
            experiment INTEGER NOT NULL, evaluator TEXT NOT NULL, position INTEGER NOT NULL, result TEXT NOT NULL,
            PRIMARY KEY (experiment, evaluator, position)
        )""",
    ]
]


class Attempt(NamedTuple):
    """The latest call of the task for one row. `details` and `output` are encoded."""

    attempts: int
    error: str | None
    seconds: float | None = None
    tokens: int | None = None
    cost_usd: float | None = None
    trace_id: str | None = None
    details: str | None = None
    output: str = "null"


@dataclass
class Record:
    """One version of an experiment, as it is stored."""

    id: int
    name: str
    version: int
    created: str
    settings: dict[str, Any]
    example_ids: list[str]
    inputs: list[str]
    outputs: dict[int, Attempt] = field(default_factory=dict)
    evaluators: dict[str, dict[str, Any]] = field(default_factory=dict)
    scores: dict[str, dict[int, str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.inputs) * int(self.settings["repetitions"])


class ExperimentStore(Database):
    """Any number of processes may write at once, but only the last to create or resume a version runs its task.

    An evaluator's scores are saved as a draft, which `load` does not read, unless it is the one published by its name.
    """

    def __init__(self) -> None:
        super().__init__(FILE, _MIGRATIONS)
        self._writer = uuid.uuid4().hex

    def create(self, name: str, settings: dict[str, Any], example_ids: list[str], inputs: list[str]) -> Record:
        """Begin the next version of this name."""
        created = datetime.now(UTC).isoformat(timespec="seconds")
        if self.read("SELECT 1 FROM experiments WHERE name || '@' || version = ?", [name]) and not self.versions(name):
            raise InputError(f"{name!r} already means a version of another experiment. Choose another name.")
        with self.write() as connection:
            query = "SELECT coalesce(max(version), 0) + 1 FROM experiments WHERE name = ?"
            (version,) = connection.execute(query, [name]).fetchone()
            values = (name, version, created, self._writer, encode(settings))
            key = connection.execute("INSERT INTO experiments VALUES (NULL, ?, ?, ?, ?, ?)", values).lastrowid or 0
            rows = ((key, number, *example) for number, example in enumerate(zip(example_ids, inputs, strict=True)))
            connection.executemany("INSERT INTO examples VALUES (?, ?, ?, ?)", rows)
        return Record(key, name, version, created, settings, example_ids, inputs)

    def versions(self, name: str) -> list[int]:
        return [row[0] for row in self.read("SELECT version FROM experiments WHERE name = ? ORDER BY version", [name])]

    def load(self, name: str, version: int | None = None) -> Record:
        """This version, or the newest."""
        key, version, created, settings = self._find(name, version)
        examples = self.read("SELECT example_id, inputs FROM examples WHERE experiment = ? ORDER BY example", [key])
        ids, inputs = [row[0] for row in examples], [row[1] for row in examples]
        record = Record(key, name, version, created, decode(settings), ids, inputs)
        self._read_results(record)
        return record

    def take_over(self, record: Record) -> None:
        """Become the version's writer, save its settings, and read what the last writer has added meanwhile."""
        with self.write() as connection:
            values = (self._writer, encode(record.settings), record.id)
            connection.execute("UPDATE experiments SET writer = ?, settings = ? WHERE id = ?", values)
        self._read_results(record)

    def define(self, record: Record, name: str, definition: dict[str, Any], *, resume: bool) -> None:
        """Begin an evaluator's draft, or go on with it. The nonce tells apart two passes with one definition."""
        record.evaluators[name] = definition | {"nonce": uuid.uuid4().hex}
        draft = (record.id, _draft(record, name))
        if not resume:
            with self.write() as connection:
                connection.execute("DELETE FROM scores WHERE experiment = ? AND evaluator = ?", draft)
        record.scores[name] = dict(self.read(_SCORES, draft))

    def publish(self, record: Record, name: str) -> None:
        """Put the record's scores in place of those stored under this name, all at once."""
        with self.write() as connection:
            self._check_writer(record, runs_task=False)
            keys = (record.id, name, _draft(record, name))
            connection.execute("DELETE FROM scores WHERE experiment = ? AND evaluator IN (?, ?)", keys)
            connection.execute(
                "INSERT INTO evaluators VALUES (?, ?, ?) ON CONFLICT (experiment, name) "
                "DO UPDATE SET definition = excluded.definition",
                (record.id, name, encode(record.evaluators[name])),
            )
            insert(connection, "scores", [(record.id, name, *score) for score in record.scores[name].items()])

    def is_draft(self, record: Record, name: str) -> bool:
        """Whether this name is another pass's, earlier or later."""
        stored = self.read("SELECT definition FROM evaluators WHERE experiment = ? AND name = ?", [record.id, name])
        return any(decode(row[0]).get("nonce") != record.evaluators[name].get("nonce") for row in stored)

    def save(self, record: Record, outputs: Sequence[int], scores: Sequence[tuple[str, int]]) -> None:
        """Commit the record's outputs at these positions, and these of its scores."""
        with self.write() as connection:
            self._check_writer(record, runs_task=bool(outputs))
            names = {name for name, _ in scores}
            keys = {name: _draft(record, name) if self.is_draft(record, name) else name for name in names}
            insert(connection, "outputs", [(record.id, position, *record.outputs[position]) for position in outputs])
            insert(connection, "scores", [(record.id, keys[name], at, record.scores[name][at]) for name, at in scores])

    def listing(self) -> list[dict[str, Any]]:
        """Every version, oldest first, with its settings and the counts of its examples, outputs and errors."""
        rows = self.read(
            "SELECT name, version, created, settings, (SELECT count(*) FROM examples WHERE experiment = id), "
            "count(position), count(error) FROM experiments LEFT JOIN outputs ON experiment = id GROUP BY id"
        )
        names = ("name", "version", "created", "settings", "examples", "outputs", "errors")
        return [dict(zip(names, row, strict=True), settings=decode(row[3])) for row in rows]

    def delete(self, name: str, version: int) -> None:
        key = self._find(name, version)[0]
        with self.write() as connection:
            for table in ("scores", "evaluators", "outputs", "examples"):
                connection.execute(f"DELETE FROM {table} WHERE experiment = ?", [key])
            connection.execute("DELETE FROM experiments WHERE id = ?", [key])
        self.compact()

    def _check_writer(self, record: Record, *, runs_task: bool) -> None:
        writers = self.read("SELECT writer FROM experiments WHERE id = ?", [record.id])
        if not writers or (runs_task and writers[0][0] != self._writer):
            raise StoreError(f"Experiment {record.name!r} was resumed or deleted by another call.")

    def _find(self, name: str, version: int | None) -> tuple[int, int, str, str]:
        versions = self.versions(name)
        if not versions:
            names = [row[0] for row in self.read("SELECT DISTINCT name FROM experiments")]
            raise InputError(f"There is no experiment {name!r} in {self.path}. {choices(name, names)}")
        if version is not None and version not in versions:
            raise InputError(f"Experiment {name!r} has no version {version!r}. Its versions are {versions}.")
        query = "SELECT id, version, created, settings FROM experiments WHERE name = ? AND version = ?"
        return self.read(query, [name, int(version or versions[-1])])[0]  # type: ignore[no-any-return]

    def _read_results(self, record: Record) -> None:
        # Scores first: while a run goes on, every score that is read then has its output.
        query = "SELECT name, definition FROM evaluators WHERE experiment = ? ORDER BY rowid"
        for name, definition in self.read(query, [record.id]):
            record.evaluators[name] = decode(definition)
            record.scores[name] = dict(self.read(_SCORES, [record.id, name]))
        query = f"SELECT position, {', '.join(Attempt._fields)} FROM outputs WHERE experiment = ?"
        record.outputs = {row[0]: Attempt._make(row[1:]) for row in self.read(query, [record.id])}


def _draft(record: Record, name: str) -> str:
    """What stands for the evaluator's name in the rows of its draft."""
    definition = encode([name, record.evaluators[name] | {"nonce": None}])
    return f"draft {hashlib.sha256(definition.encode()).hexdigest()[:16]}"
