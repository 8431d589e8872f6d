"""Masks, prices, stores and exports finished spans on a thread of its own, off the app's path."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

from evalkit.core.cells import encodable
from evalkit.core.keys import hide_environment
from evalkit.core.score import Score
from evalkit.store.database import home
from evalkit.store.traces import FILE, ScoreRecord, SpanRecord, TraceStore
from evalkit.tracing import settings
from evalkit.tracing.masking import clean
from evalkit.tracing.usage import Usage

MOST_WAITING = 200_000  # records; beyond this they are dropped, since a stuck disk must not stall or exhaust the app
_PAUSE = 0.05  # seconds between transactions
_LINGER = 100  # pauses with nothing to write before the thread ends
_BATCH = 4096

log = logging.getLogger("evalkit")


@dataclass(slots=True)
class Trace:
    """Where the spans of one trace go, and which of them are open."""

    id: str
    project: str
    path: Path
    settings: settings.Settings
    open: set[str] = field(default_factory=set)
    announced: bool = False


def store_path() -> Path:
    """The file that a trace begun now would be written to."""
    return _path_under(os.environ.get("EVALKIT_CACHE_DIR"))


@lru_cache(maxsize=1)
def _path_under(_setting: str | None) -> Path:
    return home() / FILE  # costs as much as a whole span, hence the cache


Item = tuple[Trace, SpanRecord | ScoreRecord | None, Usage | None]


class Writer:
    """Its thread lives only while there is work, and is no daemon: a process that exits normally loses nothing.

    Attributes:
        listeners: Called with the store and the traces whose last open span has just been written to it.
        dropped: Records lost to a full queue or a store that could not be written.
    """

    def __init__(self) -> None:
        self.listeners: list[Callable[[TraceStore, list[Trace]], None]] = []
        self._store: TraceStore | None = None
        self._quiet_until: float
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._before_fork, after_in_parent=lambda: self._writing.release(), after_in_child=self._reset
            )

    def put(self, trace: Trace, record: SpanRecord | ScoreRecord | None, usage: Usage | None = None) -> None:
        """Queue a record, or `None` to say that the trace is complete. Call `wake` afterwards, holding no lock."""
        if not trace.settings.enabled:
            return
        if len(self._waiting) < MOST_WAITING:
            self._waiting.append((trace, record, usage))
        elif record:
            self._drop(1, "the store is not keeping up")

    def drain(self) -> None:
        """Write, on the calling thread, everything that is waiting now."""
        with self._writing:
            for _ in range(0, len(self._waiting), _BATCH):
                batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), _BATCH))]
                for path, items in groupby(batch, key=lambda item: item[0].path):
                    self._write(path, list(items))

    def wake(self) -> None:
        if not (self._waiting and self._running.acquire(blocking=False)):
            return
        with suppress(RuntimeError):  # no thread can be started
            if threading.main_thread().is_alive():
                return threading.Thread(target=self._run, name="evalkit-traces", daemon=False).start()
        self._running.release()
        self.drain()  # the interpreter is shutting down, and would not wait for a thread

    def _run(self) -> None:
        try:
            idle = 0
            while idle < _LINGER and threading.main_thread().is_alive():
                time.sleep(_PAUSE)
                idle = 0 if self._waiting else idle + 1
                self.drain()
        finally:
            self._running.release()
        self.wake()

    def _write(self, path: Path, items: list[Item]) -> None:
        try:
            hide_environment()
            spans, scores = [], []
            for trace, record, usage in items:
                if record is None:
                    continue
                clean(record, trace.settings.mask)
                if isinstance(record, ScoreRecord):
                    scores.append(record)
                    continue
                if usage:
                    record.cost_usd = usage.cost_usd
                if trace.settings.exporter:
                    trace.settings.exporter.send(record)
                spans.append(record)
            if self._store is None or self._store.path != path or not path.exists():
                self._close()
                self._store = TraceStore(path)
            self._store.add(spans, scores)
        except Exception as error:
            self._close()
            return self._drop(sum(record is not None for _, record, _ in items), str(error))
        completed = {trace.id: trace for trace, record, _ in items if record is None and not trace.announced}
        for trace in completed.values():
            trace.announced = True
        for listener in tuple(self.listeners) if completed else ():
            listener(self._store, list(completed.values()))

    def _drop(self, count: int, reason: str) -> None:
        self.dropped += count
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + 60
            log.warning("%d spans or scores could not be recorded so far: %s", self.dropped, reason)

    def _close(self) -> None:
        store, self._store = self._store, None
        if store:
            store.close()

    def _before_fork(self) -> None:
        self._writing.acquire()
        self._close()  # SQLite forbids carrying an open connection into a child

    def _reset(self) -> None:
        self._waiting: deque[Item] = deque()
        self._running, self._writing = threading.Lock(), threading.RLock()
        self.dropped: int = 0
        self._quiet_until = 0.0


writer = Writer()


def attach(trace_id: str, name: str, source: str, score: Score, trace: Trace | None = None, **fields: Any) -> None:
    """Queue a score for a trace, which may have been recorded by another process, or not yet. See `put`."""
    trace = trace or Trace(trace_id, settings.current.project, store_path(), settings.current)
    label, explanation = (None if text is None else encodable(str(text)) for text in (score.label, score.explanation))
    record = ScoreRecord(trace_id, time.time_ns(), encodable(name), source, label, project=trace.project, **fields)
    # Anything that SQLite cannot hold would cost the whole transaction.
    record.score, record.confidence = (_number(value) for value in (score.score, score.confidence))
    record.explanation, record.error = explanation, score.error and str(score.error)
    writer.put(trace, record)


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError):
        return None


def flush() -> int:
    """Store and export every span that has ended. Returns how many records this process has had to drop.

    Spans are written within a fraction of a second anyway, and at a normal exit. Call this before a process is
    frozen or killed, as at the end of a serverless handler.
    """
    writer.drain()
    if settings.current.exporter:
        settings.current.exporter.flush()
    return writer.dropped
