"""Named datasets and all their versions. A row is stored once, with the range of versions that hold it."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from evalkit.store.database import Database
from evalkit.store.values import decode, encode

_MIGRATIONS = [
    [
        """CREATE TABLE versions (
            name TEXT NOT NULL, version INTEGER NOT NULL, created TEXT NOT NULL, size INTEGER NOT NULL,
            columns TEXT NOT NULL, key TEXT NOT NULL, metadata TEXT NOT NULL, PRIMARY KEY (name, version)
        )""",
        # Version v holds the rows with since <= v, and until null or above v.
        """CREATE TABLE examples (
            name TEXT NOT NULL, example_id TEXT NOT NULL, position INTEGER NOT NULL,
            since INTEGER NOT NULL, until INTEGER, split TEXT, cells TEXT NOT NULL
        )""",
        "CREATE INDEX examples_in_order ON examples (name, position)",
        "CREATE UNIQUE INDEX current_examples ON examples (name, example_id) WHERE until IS NULL",
    ],
    [
        "CREATE TABLE shares (name TEXT PRIMARY KEY, shares TEXT NOT NULL)",
        # Null until an example is first looked for by its key.
        "ALTER TABLE examples ADD COLUMN key_digest TEXT",
        "CREATE INDEX examples_by_key ON examples (name, key_digest) WHERE until IS NULL",
        "CREATE INDEX examples_in_splits ON examples (name) WHERE until IS NULL AND split IS NOT NULL",
    ],
]
_IN_VERSION = "FROM examples WHERE name = ?1 AND since <= ?2 AND (until IS NULL OR until > ?2)"
_CURRENT = "SELECT example_id, position, split, cells FROM examples WHERE name = ? AND until IS NULL"


class Version(NamedTuple):
    name: str
    version: int
    created: datetime
    size: int
    columns: list[Any]
    key: list[Any] | None
    metadata: dict[str, Any]


class Example(NamedTuple):
    example_id: str
    position: int
    split: str | None
    cells: str  # encoded


class DatasetStore(Database):
    """The file `datasets.sqlite`."""

    def __init__(self, path: str | Path = "datasets.sqlite") -> None:
        super().__init__(path, _MIGRATIONS)

    def versions(self) -> list[Version]:
        """Every version of every dataset, by name and then oldest first."""
        return [_version(row) for row in self.read("SELECT * FROM versions ORDER BY name, version")]

    def version(self, name: str, number: int | None = None) -> Version | None:
        """One version, by default the latest."""
        query = "SELECT * FROM versions WHERE name = ?1 AND (?2 IS NULL OR version = ?2) ORDER BY version DESC LIMIT 1"
        return next(map(_version, self.read(query, (name, number))), None)

    def splits(self, name: str, version: int) -> dict[str | None, int]:
        """How many examples each split has."""
        return dict(self.read(f"SELECT split, count(*) {_IN_VERSION} GROUP BY split", (name, version)))

    def rows(self, name: str, version: int, split: str | None) -> list[dict[Any, Any]]:
        """The examples in order, with their `example_id` and `split`."""
        query = f"SELECT example_id, split, cells {_IN_VERSION} AND (?3 IS NULL OR split = ?3) ORDER BY position"
        rows = self.read(query, (name, version, split))
        return [decode(cells) | {"example_id": key, "split": part} for key, part, cells in rows]

    @contextmanager
    def draft(self, name: str) -> Iterator[Draft]:
        """The next version. Other writers wait, so that two additions at once both survive."""
        with self.write() as connection:
            yield Draft(connection, name, self.version(name))


class Draft:
    """The changes from the latest version of a dataset, if it has one, to the next."""

    def __init__(self, connection: sqlite3.Connection, name: str, latest: Version | None) -> None:
        self._connection, self._name, self.latest = connection, name, latest

    def current(self, ids: Sequence[str] | None = None) -> dict[str, Example]:
        """The latest version's examples with these ids, or all of them."""
        if ids is None:
            rows = self._connection.execute(_CURRENT, (self._name,))
        else:
            query = f"{_CURRENT} AND example_id IN (SELECT value FROM json_each(?))"
            rows = self._connection.execute(query, (self._name, encode(list(ids))))
        return {row[0]: Example(*row) for row in rows}

    def with_keys(self, digests: Sequence[str], digest_of: Callable[[Example], str]) -> dict[str, list[str]]:
        """For each of these digests of a key, the ids of the latest version's examples that have it, if any do."""
        current = "name = ? AND until IS NULL AND key_digest"
        self._connection.create_function("digest_of", 4, lambda *row: digest_of(Example(*row)))
        self._connection.execute(
            f"UPDATE examples SET key_digest = digest_of(example_id, position, split, cells) WHERE {current} IS NULL",
            (self._name,),
        )
        found: dict[str, list[str]] = {}
        query = f"SELECT key_digest, example_id FROM examples WHERE {current} IN (SELECT value FROM json_each(?))"
        for digest, example_id in self._connection.execute(query, (self._name, encode(list(digests)))):
            found.setdefault(digest, []).append(example_id)
        return found

    def has_splits(self) -> bool:
        """Whether any example of the latest version is in a split."""
        query = (
            "SELECT 1 FROM examples INDEXED BY examples_in_splits WHERE name = ? AND until IS NULL AND split NOT NULL"
        )
        return bool(self._connection.execute(query, (self._name,)).fetchone())

    def shares(self) -> dict[str, float]:
        """The shares by which new examples are put in splits. Empty if there are none."""
        row = self._connection.execute("SELECT shares FROM shares WHERE name = ?", (self._name,)).fetchone()
        return dict(decode(row[0])) if row else {}

    def set_shares(self, shares: Mapping[str, float]) -> None:
        self._connection.execute("REPLACE INTO shares VALUES (?, ?)", (self._name, encode(shares)))

    def commit(
        self,
        old: Mapping[str, Example],
        new: Mapping[str, Example],
        *,
        columns: list[Any],
        key: list[Any] | None,
        metadata: dict[str, Any],
    ) -> Version:
        """Put `new` in the place of `old`. If that changes nothing, the latest version stands."""
        gone = [example_id for example_id, example in old.items() if new.get(example_id) != example]
        added = [example for example_id, example in new.items() if old.get(example_id) != example]
        latest, details = self.latest, tuple(map(encode, (columns, key, metadata)))
        if latest and not gone and not added and details == tuple(map(encode, latest[4:])):
            return latest
        number, size = (latest.version + 1, latest.size) if latest else (1, 0)
        self._connection.executemany(
            "UPDATE examples SET until = ? WHERE name = ? AND example_id = ? AND until IS NULL",
            ((number, self._name, example_id) for example_id in gone),
        )
        self._connection.executemany(
            "INSERT INTO examples (name, since, example_id, position, split, cells) VALUES (?, ?, ?, ?, ?, ?)",
            ((self._name, number, *example) for example in added),
        )
        if latest and key != latest.key:
            self._connection.execute("UPDATE examples SET key_digest = NULL WHERE name = ?", (self._name,))
        row = (self._name, number, datetime.now(UTC).isoformat(), size - len(gone) + len(added), *details)
        self._connection.execute("INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        return _version(row)


def _version(row: Sequence[Any]) -> Version:
    name, version, created, size, *details = row
    return Version(name, version, datetime.fromisoformat(created), size, *map(decode, details))
