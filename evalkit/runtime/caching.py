"""A run's use of the cache, which may fail without failing the run."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from evalkit.core.errors import InputError
from evalkit.store.answers import open_cache
from evalkit.store.database import Database, StoreError, home
from evalkit.store.inserting import insert

CacheMode = bool | Literal["refresh"]

_GROUPED_ABOVE = 750  # answers a second
_LOOK_UP = "SELECT raw, rowid FROM answers WHERE key = ? AND rowid > ?"
_STRETCH = "SELECT key, raw FROM answers WHERE rowid > ? AND rowid <= ?"
_NEAR, _AHEAD = 32, 256  # stored answers: a hit so near the last is in order, and so many more are then read
_unsaved: dict[Path, dict[bytes, bytes]] = {}  # shared by the runs of one process, as their calls in flight are


class Cache:
    """Raw replies by key, committed as they arrive. Thousands a second go in groups, at most 40 ms apart.

    Attributes:
        reuses: Whether answers that other calls paid for may serve this run.
        writes: Whether its own are being kept.
    """

    def __init__(self, mode: CacheMode, notify: Callable[[str], None]) -> None:
        if mode not in (True, False, "refresh"):
            raise InputError(f'cache must be True, False or "refresh", not {mode!r}. EVALKIT_CACHE_DIR sets its place.')
        self._reads = self.writes = bool(mode)
        self.reuses = mode != "refresh" and bool(mode)
        self._refreshing, self._stale_up_to = mode == "refresh", 0
        self._notify = notify
        self._database: Database | None = None
        self._unsaved = _unsaved.setdefault(home(), {}) if mode is True else {}
        self._has_failed = self._holding = False
        self._saving: asyncio.TimerHandle | None = None
        self._next_save = 0.0
        self._ahead: dict[bytes, bytes] = {}
        self._reached = -_NEAR

    async def get(self, key: bytes) -> bytes | None:
        if (raw := self._unsaved.get(key) or self._ahead.pop(key, None)) or not self._reads:
            return raw
        try:
            database = self._open()
            if not self._holding:
                self._holding = True
                database.hold_snapshot()
                asyncio.get_running_loop().call_soon(self._release)
            found = database.read(_LOOK_UP, (bytearray(key), self._stale_up_to))  # sqlite3 binds bytes more slowly
            if found:
                self._read_ahead(database, found[0][1])
        except StoreError as error:
            if not error.busy:
                self._reads = False
                self._fail(error)
            return None
        return found[0][0] if found else None

    def put(self, key: bytes, raw: bytes) -> None:
        if self.writes:
            if not self._saving:
                delay = max(0.0, self._next_save - time.monotonic())
                self._saving = asyncio.get_running_loop().call_later(delay, self.save)
            self._unsaved[key] = raw
            self._ahead.pop(key, None)

    def save(self, *, last: bool = False) -> None:
        if self._saving:
            self._saving.cancel()
        self._saving = None
        if not (self._unsaved and self.writes):
            return
        try:
            with self._open().write() as connection:
                insert(connection, "answers", list(self._unsaved.items()))
        except StoreError as error:
            if error.busy and not last:  # another process holds it: keep the answers, and try again later
                self._next_save = time.monotonic() + 10
                return
            self._fail(error)
        self._next_save = time.monotonic() + min(0.04, (len(self._unsaved) - 1) / _GROUPED_ABOVE)
        self._unsaved.clear()

    def close(self) -> None:
        self.save(last=True)
        if self._database:
            self._database.close()
            self._database = None

    def _read_ahead(self, database: Database, rowid: int) -> None:
        """A rerun asks in nearly the order in which its answers were stored, and a stretch is quicker than each."""
        if 0 < rowid - self._reached <= _NEAR:
            if len(self._ahead) > 4 * _AHEAD:
                self._ahead.clear()
            self._ahead.update(database.read(_STRETCH, (self._reached, rowid + _AHEAD)))
            self._reached = rowid + _AHEAD
        elif not 0 <= self._reached - rowid <= 4 * _AHEAD:
            self._reached = rowid

    def _release(self) -> None:
        self._holding = False
        if self._database:
            self._database.release_snapshot()

    def _open(self) -> Database:
        if self._database is None:
            self._database = open_cache()
            if self._refreshing:  # only what this run writes is fresh, and a replaced row gets a new rowid
                self._stale_up_to = self._database.read("SELECT coalesce(max(rowid), 0) FROM answers")[0][0]
                self._refreshing = False
        return self._database

    def _fail(self, error: StoreError) -> None:
        self.writes = False
        if not self._has_failed:
            self._has_failed = True
            remedy = " evalkit.cache.clear() starts a new one." if error.damaged else ""
            self._notify(f"This run goes on without saving to the cache. {error}{remedy}")
