"""A worker: the usual engine over one batch at a time, with the owner behind its run."""

from __future__ import annotations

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
from evalkit.scale.gathering import Gathered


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
        self._look_up = Gathered(owner.look_up, most=1024)
        self.already_kept: set[bytes] = set()
        self.saves: list[Any] = []

    async def get(self, key: bytes) -> bytes | None:
        raw: bytes | None = await self._look_up.ask(key)
        return raw

    def put(self, key: bytes, raw: bytes) -> None:
        if key not in self.already_kept:
            super().put(key, raw)

    def save(self, *, last: bool = False) -> None:
        answers, self._unsaved, self._saving = self._unsaved, {}, None
        self.saves.append(self._owner.keep.remote(answers, last))


class _WorkersRun(Run):
    def __init__(self, job: Job, owner: Any) -> None:
        super().__init__(job.model)
        self.chosen.update(job.chosen)
        self.cache = self.session.cache = _OwnersCache(owner)
        self._answer = Gathered(owner.answer, most=16)

    def check(self, template: Template | None, model: Model | str | None = None) -> None:
        """The driver has checked the models. A worker has no key, and needs none."""

    async def send(self, key: bytes, model: Model, request: Request) -> tuple[bytes, Reply]:
        if not isinstance(model, RemoteModel):
            return await super().send(key, model, request)
        raw, reply, usage = await self._answer.ask((key, model.settings, request))
        self.cache.already_kept.add(key)
        self.session.record(usage)
        return raw, reply
