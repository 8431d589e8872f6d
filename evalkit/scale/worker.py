"""A worker: the usual engine over one batch at a time, with the owner behind its run."""

from __future__ import annotations

import asyncio
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evalkit.core.errors import EvalkitWarning, InputError, RunStopped
from evalkit.core.frames import Columns
from evalkit.core.messages import Reply, Request
from evalkit.core.template import Template
from evalkit.evaluators.base import Evaluator
from evalkit.evaluators.evaluation import Evaluation
from evalkit.models.base import Model
from evalkit.models.remote import RemoteModel
from evalkit.runtime.caching import Cache
from evalkit.runtime.run import Run

_GATHER = 0.01  # seconds for which look-ups and answers are gathered into one call to the owner


@dataclass(frozen=True)
class Job:
    """What goes into Ray's plan. Models are chosen on the driver, and are pickled without their keys."""

    evaluators: Sequence[Evaluator]
    columns: Columns | None
    model: Model | str | None
    chosen: dict[Any, Model]
    most_starts: int

    def needed(self, available: list[str]) -> list[str]:
        """The columns to convert, which leaves out tensors and whatever else no evaluator reads."""
        sources = list((self.columns or {}).values())
        if any(map(callable, sources)) or any(one.optional_inputs is None for one in self.evaluators):
            return available
        read = {name for one in self.evaluators for name in (*one.inputs, *(one.optional_inputs or ()))}
        return [name for name in available if name in read or name in sources] or available


class Worker:
    """Ray builds one for each actor, so a local model's weights load once."""

    def __init__(self, job: Job, owner: Any) -> None:
        self._job, self._owner = job, owner
        self._schema: Any = None
        self._starts = owner.worker_started.remote()

    def __call__(self, batch: Any) -> Any:
        import polars as pl
        import ray

        job, run = self._job, _WorkersRun(self._job, self._owner)
        if ray.get(self._starts) > job.most_starts:
            raise RunStopped("Workers keep dying, so a row may crash them or exhaust their memory. See Ray's logs.")
        rows = pl.from_arrow(batch.select(job.needed(batch.column_names)))
        try:
            scores = Evaluation(rows, job.evaluators, run, columns=job.columns, progress=False).execute().to_arrow()
        except RunStopped:
            raise RunStopped(f"{run.session.stopped} With the cache on, a rerun sends only what is missing.") from None
        finally:
            for notices in ray.get(run.cache.saves):
                for notice in notices:
                    warnings.warn(notice, EvalkitWarning, stacklevel=1)
        self._schema = self._schema or ray.get(self._owner.agree_on.remote(scores.schema))
        return _joined(batch, scores, self._schema)


def _joined(batch: Any, scores: Any, schema: Any) -> Any:
    """The batch with its scores, in the columns that all batches share. A reader of Parquet would drop any others."""
    import pyarrow as pa

    for name in scores.column_names:
        if name not in schema.names and scores[name].null_count < len(scores):
            raise InputError(
                f"Only some batches have the column {name!r}, because a function does not always return the same "
                'scores. Name them all: ek.evaluator(function).replace(parts=("first", "second")).'
            )
    for field in schema:
        if field.name in batch.column_names:
            raise InputError(f"The dataset already has a column {field.name!r}. Drop it, or rename the evaluator.")
        given = scores[field.name] if field.name in scores.column_names else pa.nulls(len(batch), field.type)
        batch = batch.append_column(field.name, given)
    return batch


class _OwnersCache(Cache):
    """The owner's cache, read and written many keys at a time."""

    def __init__(self, owner: Any) -> None:
        super().__init__(True, lambda notice: None)
        self._owner, self._unsaved = owner, {}
        self._wanted: list[tuple[bytes, asyncio.Future[bytes | None]]] = []
        self._looking: set[asyncio.Task[None]] = set()
        self.already_kept: set[bytes] = set()
        self.saves: list[Any] = []

    async def get(self, key: bytes) -> bytes | None:
        loop = asyncio.get_running_loop()
        if not self._wanted:
            self._looking.add(loop.create_task(self._look_up()))
        found: asyncio.Future[bytes | None] = loop.create_future()
        self._wanted.append((key, found))
        return await found

    def put(self, key: bytes, raw: bytes) -> None:
        if key not in self.already_kept:
            super().put(key, raw)

    def save(self, *, last: bool = False) -> None:
        answers, self._unsaved, self._saving = self._unsaved, {}, None
        self.saves.append(self._owner.keep.remote(answers, last))

    async def _look_up(self) -> None:
        await asyncio.sleep(_GATHER)
        wanted, self._wanted = self._wanted, []
        try:
            raws = await _from(self._owner.look_up.remote([key for key, _ in wanted]))
        except RunStopped as stop:
            raws = [stop] * len(wanted)
        for (_, found), raw in zip(wanted, raws, strict=True):
            if not found.done():
                found.set_exception(raw) if isinstance(raw, RunStopped) else found.set_result(raw)


class _WorkersRun(Run):
    def __init__(self, job: Job, owner: Any) -> None:
        super().__init__(job.model)
        self.chosen.update(job.chosen)
        self.cache = self.session.cache = _OwnersCache(owner)
        self._owner = owner

    def check(self, template: Template | None, model: Model | str | None = None) -> None:
        """The driver has checked the models. A worker has no key, and needs none."""

    async def send(self, key: bytes, model: Model, request: Request) -> tuple[bytes, Reply]:
        if not isinstance(model, RemoteModel):
            return await super().send(key, model, request)
        answer = await _from(self._owner.answer.remote(key, model.settings, request))
        if isinstance(answer, RunStopped):
            raise answer
        raw, reply, usage = answer
        self.cache.already_kept.add(key)
        self.session.record(usage)
        return raw, reply


async def _from(call: Any) -> Any:
    """The owner's reply. Its death is not the row's failure."""
    from ray.exceptions import RayActorError

    try:
        return await call
    except RayActorError as error:
        raise RunStopped(f"The actor that owns the cache is gone: {error}") from None
