"""One batch at the provider, from upload to download, and the record that lets a later call pick it up."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson

from evalkit.core.errors import RowFailure, RunStopped
from evalkit.core.messages import Json
from evalkit.models.faults import Fault, Response
from evalkit.models.remote import RemoteModel
from evalkit.models.replies import read_json
from evalkit.runtime.session import Session
from evalkit.store.answers import KEY_BYTES, open_cache
from evalkit.store.database import StoreError

_FINAL = ("completed", "failed", "expired", "cancelled")
_OUTAGE = 1800.0  # seconds; the batch runs on regardless, so waiting costs nothing
_NEVER_ANSWERED = 5.0
_PAGES_SEARCHED = 10
_CALL_SECONDS = 900.0


class Ledger:
    """The batches that were submitted and not yet collected, kept in the cache file.

    Without it a batch is still found by the tag in its metadata, as long as the same rows are missing.
    """

    def __init__(self, notify: Callable[[str], None]) -> None:
        self._notify: Callable[[str], None] | None = notify

    def open_batches(self) -> Iterator[tuple[str, str | None, list[bytes]]]:
        for tag, batch_id, keys in self._execute("SELECT tag, id, keys FROM batches"):
            yield tag, batch_id, [keys[at : at + KEY_BYTES] for at in range(0, len(keys), KEY_BYTES)]

    def note(self, job: BatchJob) -> None:
        self._execute("INSERT OR REPLACE INTO batches VALUES (?, ?, ?)", job.tag, job.batch_id, b"".join(job.keys))

    def close(self, job: BatchJob) -> None:
        if job.batch_id:
            self._execute("INSERT OR IGNORE INTO collected VALUES (?)", f"{job.tag} {job.batch_id}")
        self._execute("DELETE FROM batches WHERE tag = ?", job.tag)

    def is_collected(self, tag: str, batch_id: str) -> bool:
        return bool(self._execute("SELECT 1 FROM collected WHERE id = ?", f"{tag} {batch_id}"))

    def _execute(self, sql: str, *parameters: Any) -> list[Any]:
        try:
            with open_cache() as database, database.write() as connection:
                return connection.execute(sql, parameters).fetchall()
        except StoreError as error:
            if self._notify:
                self._notify(f"Submitted batches cannot be recorded. {error}")
            self._notify = None
            return []


@dataclass
class BatchJob:
    """Each step is safe to repeat, so a fault in one is met by the next poll.

    Attributes:
        tag: A hash of the keys, written into the batch's metadata.
        resumed: Whether an earlier call submitted it.
        fresh: Whether the cache is bypassed, so that an earlier call's finished batch will not do either.
    """

    model: RemoteModel
    tag: str
    keys: list[bytes]
    batch_id: str | None = None
    resumed: bool = False
    fresh: bool = False
    _batch: Json = field(default_factory=dict)
    _file_id: str | None = None
    _downloads: dict[str, bytes] = field(default_factory=dict)
    _has_answered: bool = False

    @property
    def over_queue_limit(self) -> bool:
        return any(error.get("code") == "token_limit_exceeded" for error in self._errors)

    @property
    def problem(self) -> str | None:
        """Why the batch as a whole did not run. An expired one has none: its unfinished requests are sent again."""
        if self._batch.get("status") not in ("failed", "cancelled"):
            return None
        reasons = self.model.transport.redacted(" ".join(str(error.get("message")) for error in self._errors[:3]))
        return f"Batch {self.batch_id} ended as {self._batch['status']}. {reasons}".strip()

    async def submit(self, ledger: Ledger, lines: Callable[[], bytes], session: Session) -> None:
        session.activity = "submitting a batch"
        await self._repeat(lambda: self._submit(ledger, lines))

    async def wait(self, session: Session) -> None:
        """Poll until the batch has ended, and download what it gave."""
        if self.batch_id:
            await self._repeat(lambda: self._poll(session))

    async def _repeat(self, step: Callable[[], Awaitable[bool]]) -> None:
        loop = asyncio.get_running_loop()
        start = answered_at = loop.time()
        while True:
            try:
                if await step():
                    return
                answered_at = loop.time()
            except Fault as fault:
                if fault.kind in ("invalid", "denied", "forbidden") or loop.time() - answered_at > (
                    _OUTAGE if self._has_answered else _NEVER_ANSWERED
                ):
                    raise RunStopped(f"The Batch API at {self.model.url} failed ({fault}).") from None
                await asyncio.sleep(fault.wait)
            await asyncio.sleep(min(60.0, 0.25 + (loop.time() - start) / 10))

    def results(self) -> Iterator[tuple[bytes, Response]]:
        """A response for each key. One with no result, as after expiry, gets a 500, so that it is sent again."""
        missing = {key.hex(): key for key in self.keys}
        for line in (line for file in self._downloads.values() for line in file.splitlines() if line.strip()):
            result = _object(line)
            if key := missing.pop(str(result.get("custom_id")), None):
                response = result.get("response") or {"status_code": 500, "body": {"error": result.get("error")}}
                yield key, Response(response["status_code"], {}, orjson.dumps(response.get("body")))
        if self._batch.get("status") in ("completed", "expired"):
            absent = orjson.dumps({"error": {"message": f"batch {self._batch['status']} without this request"}})
            yield from ((key, Response(500, {}, absent)) for key in missing.values())

    @property
    def _errors(self) -> list[Json]:
        return (self._batch.get("errors") or {}).get("data") or []

    async def _submit(self, ledger: Ledger, lines: Callable[[], bytes]) -> bool:
        # Creating a batch is not idempotent, so always look for one that an earlier try created.
        self.batch_id = self.batch_id or await self._find(ledger)
        self.resumed |= self.batch_id is not None and self._file_id is None
        if self.batch_id is None and self.resumed:
            ledger.close(self)  # the earlier call died before it was created
        else:
            self.batch_id = self.batch_id or await self._create(ledger, lines())
            ledger.note(self)
        return True

    async def _poll(self, session: Session) -> bool:
        if not (found := await self._call("get", f"/batches/{self.batch_id}", may_be_gone=self.resumed)):
            return True
        self._batch = _object(found)
        done = (self._batch.get("request_counts") or {}).get("completed") or 0
        session.activity = f"batch {self._batch.get('status')}, {done:,} of {len(self.keys):,}"
        if self._batch.get("status") not in _FINAL:
            return False
        for file_id in filter(None, map(self._batch.get, ("output_file_id", "error_file_id"))):
            if file_id not in self._downloads:
                content = await self._call("get", f"/files/{file_id}/content", may_be_gone=self.resumed)
                for line in filter(bytes.strip, content.splitlines()):
                    _object(line)  # a broken download is a fault, and is fetched again
                self._downloads[file_id] = content
        return True

    async def _find(self, ledger: Ledger) -> str | None:
        query: Json = {"limit": 100}
        for _ in range(_PAGES_SEARCHED):
            page = _object(await self._call("get", "/batches", {"params": query}, may_be_gone=True) or b"{}")
            for batch in (batches := page.get("data") or []):
                ours = (batch.get("metadata") or {}).get("evalkit") == self.tag
                usable = batch.get("status") not in ("failed", "cancelling", "cancelled")
                if self.fresh and self._file_id is None and batch.get("status") in _FINAL:
                    usable = False
                if ours and usable and not ledger.is_collected(self.tag, batch["id"]):
                    return str(batch["id"])
            if not (page.get("has_more") and batches):
                break
            query = query | {"after": batches[-1]["id"]}
        return None

    async def _create(self, ledger: Ledger, lines: bytes) -> str:
        if self._file_id is None:
            multipart = {"headers": {"Content-Type": "multipart/form-data"}}
            files = [("file", ("evalkit.jsonl", lines))]
            upload = await self._call("post", "/files", multipart, body={"purpose": "batch"}, files=files)
            self._file_id = _object(upload)["id"]
        ledger.note(self)
        batch = {
            "input_file_id": self._file_id,
            "endpoint": f"/v1{self.model.path}",
            "completion_window": "24h",
            "metadata": {"evalkit": self.tag},
        }
        return str(_object(await self._call("post", "/batches", body=batch))["id"])

    async def _call(
        self, method: str, path: str, options: Json | None = None, *, may_be_gone: bool = False, **arguments: Any
    ) -> bytes:
        """The body of a response. It is empty if what `may_be_gone` is not there."""
        try:
            async with asyncio.timeout(_CALL_SECONDS):
                response = await self.model.transport.call(method, path, options, **arguments)
        except TimeoutError:
            raise Fault("late", f"no answer in {_CALL_SECONDS:.0f} s") from None
        if response.status < 300 or (response.status == 404 and may_be_gone):
            self._has_answered = True
            return response.body if response.status < 300 else b""
        if response.status in (404, 405):
            raise RunStopped(
                f"{self.model.url} has no Batch API (HTTP {response.status} for {path}). Leave batch= out."
            )
        error = self.model.diagnosis(response)
        raise Fault("invalid", error.detail) if isinstance(error, RowFailure) else error


def _object(body: bytes) -> Json:
    if not isinstance(value := read_json(body), dict):
        raise Fault("garbled", f"not a JSON object: {body[:200]!r}")
    return value
