"""Named, versioned datasets."""

from __future__ import annotations

import bisect
import hashlib
import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit.core.cells import as_text, counted
from evalkit.core.errors import EvalkitWarning, InputError, choices
from evalkit.core.frames import Table, table_of
from evalkit.datasets.columns import frame_of, present_cells
from evalkit.datasets.ids import RESERVED, own_ids
from evalkit.datasets.matching import forerunners, ids_for
from evalkit.store.datasets import DatasetStore, Draft, Example, Version
from evalkit.store.values import decode, encode

Split = str | Mapping[str, float] | None


@dataclass(frozen=True)
class Dataset:
    """One version of a named dataset, or one split of it. It never changes. Pass it to `run_experiment` as it is.

    Attributes:
        name: The dataset's name.
        version: 1 for the first.
        split: The split that was asked for, or `None` for every example.
        size: The number of examples.
        columns: `example_id`, `split`, and then the data's own.
        metadata: Your notes on this version.
    """

    name: str
    version: int
    split: str | None
    size: int
    columns: tuple[Any, ...]
    metadata: Mapping[str, Any] = field(hash=False)
    _path: Path = field(repr=False)

    def __len__(self) -> int:
        return self.size

    def to_pandas(self) -> pd.DataFrame:
        """The examples, in a new frame."""
        with DatasetStore(self._path) as store:
            return frame_of(store.rows(self.name, self.version, self.split), self.columns)


def save_dataset(
    data: Any,
    name: str,
    *,
    key: str | Sequence[Any] | None = None,
    split: Split = None,
    metadata: Mapping[str, Any] | None = None,
) -> Dataset:
    """Store these rows, and no others, as the next version of a dataset. If nothing changed, no version is added.

    Args:
        data: A pandas or polars frame, or a list of dicts.
        name: The dataset's name.
        key: The columns that identify an example, so that it keeps its id when another column is corrected.
            Later versions remember them. By default all columns count. An `example_id` in the data comes first;
            a row with neither is refused.
        split: A name for these rows, or shares such as `{"dev": 0.3, "test": 0.7}` for the rows that have no
            `split` yet. Shares are drawn from each id, so they are approximate, and no example moves as others come.
            With no `split` here or in the data, known examples stay in theirs. New ones follow the last shares given.
        metadata: Notes on the dataset, merged into those of the version before.
    """
    return _write(data, name, key, split, metadata, replace=True)


def add_examples(
    data: Any,
    name: str,
    *,
    key: str | Sequence[Any] | None = None,
    split: Split = None,
    metadata: Mapping[str, Any] | None = None,
) -> Dataset:
    """Add rows to a dataset as its next version, creating it if need be. The arguments are those of `save_dataset`.

    A row with a known `example_id`, or else with an example's current key, updates that example: its cells
    replace the old ones, except where they are null. So a frame of `example_id` and `label` adds labels, and adding the
    same rows twice changes nothing. A name as `split` moves such an example too; shares, such as `{"dev": 1}`, leave it
    where it is.
    """
    return _write(data, name, key, split, metadata, replace=False)


def load_dataset(name: str, version: int | None = None, *, split: str | None = None) -> Dataset:
    """Open a dataset: by default its latest version, and all its splits."""
    with DatasetStore() as store:
        latest = store.version(name)
        if latest is None:
            known = dict.fromkeys(each.name for each in store.versions())
            raise InputError(f"There is no dataset {name!r}. {choices(name, known)}")
        if version is not None and version not in range(1, latest.version + 1):
            has = f"versions 1 to {latest.version}" if latest.version > 1 else "only version 1"
            raise InputError(f"The dataset {name!r} has {has}, not {version!r}.")
        found = (version and store.version(name, int(version))) or latest
        if split is None:
            return _dataset(store, found, None, found.size)
        sizes = store.splits(name, found.version)
        if split not in sizes:
            raise InputError(f"The dataset {name!r} has no split {split!r}. {choices(split, filter(None, sizes))}")
        return _dataset(store, found, split, sizes[split])


def list_datasets() -> pd.DataFrame:
    """Every version of every dataset: `name`, `version`, `created`, `size` and `metadata`."""
    with DatasetStore() as store:
        rows = [version._asdict() for version in store.versions()]
    return frame_of(rows, ["name", "version", "created", "size", "metadata"])


def _write(
    data: Any,
    name: str,
    key: str | Sequence[Any] | None,
    split: Split,
    metadata: Mapping[str, Any] | None,
    *,
    replace: bool,
) -> Dataset:
    if not isinstance(name, str) or not name.strip():
        raise InputError(f'The data comes first and then a name, such as "questions", not a {type(name).__name__}.')
    if not isinstance(metadata, Mapping | None):
        raise InputError('metadata must be a dict, such as {"source": "support tickets"}.')
    _check_split(split)
    table = table_of(data.to_pandas() if isinstance(data, Dataset) else data)
    key = [key] if isinstance(key, str) else list(key or ()) or None
    with DatasetStore() as store, store.draft(name) as draft:
        latest = draft.latest
        if latest and not replace and key and sorted(key, key=str) != sorted(latest.key or (), key=str):
            raise InputError(
                f"The examples of {name!r} are identified by {latest.key or 'all their columns'}, not by {key}. "
                "Leave key out, or use save_dataset to start over with another."
            )
        key = key or (latest.key if latest else None)
        own = own_ids(table)
        ids = ids_for(table, own, key, draft if latest and not replace else None)
        old = draft.current(None if replace else ids)
        known = forerunners(table, ids, key, old) if replace else old
        parts = _splits(table, ids, known, split, draft, replace=replace)
        positions = itertools.count(latest.size if latest and not replace else 0)
        new = {}
        rows = present_cells(table, [column for column in table.columns if column not in RESERVED])
        for example_id, given, part, row in zip(ids, own, parts, rows, strict=True):
            before = None if replace else old.get(example_id)
            stored = decode(before.cells) if before else {}
            # A row that is known by all its cells is the example as it first was, and must not undo a correction.
            cells = stored if before and not (key or given) else stored | row
            new[example_id] = Example(example_id, before.position if before else next(positions), part, encode(cells))
        columns = dict.fromkeys([*RESERVED, *(latest.columns if latest and not replace else ()), *table.columns])
        notes = {**(latest.metadata if latest else {}), **(metadata or {})}
        version = draft.commit(old, new, columns=list(columns), key=key, metadata=notes)
        return _dataset(store, version, None, version.size)


def _splits(
    table: Table, ids: list[str], known: Mapping[str, Example], split: Split, draft: Draft, *, replace: bool
) -> list[str | None]:
    """Each row's split: the one named, its own, the one that it is in, or one drawn by the shares."""
    shares = {name: float(share) for name, share in split.items()} if isinstance(split, Mapping) else {}
    if len(shares) > 1 or (replace and split):  # one share, like a name, speaks only of the rows that it comes with
        draft.set_shares(shares if len(shares) > 1 else {})
    if isinstance(split, str):
        return [split] * len(ids)
    has_own, remembered = "split" in table.columns, draft.shares()
    stays = not (replace and (has_own or split))
    parts, unplaced = [], 0
    for example_id, own in zip(ids, table.column("split") if has_own else [None] * len(ids), strict=True):
        before = known.get(example_id)
        part = as_text(own) if own is not None else before.split if before and stays else None
        drawn_by = shares if shares or before else remembered
        parts.append(part or (_draw(example_id, drawn_by) if drawn_by else None))
        unplaced += parts[-1] is None and (before is None or before.split is not None)
    if unplaced and draft.has_splits():
        warnings.warn(
            f"The dataset has splits, but {counted(unplaced)} went in none. To place them, add them with split=.",
            EvalkitWarning,
            stacklevel=4,
        )
    return parts


def _check_split(split: Split) -> None:
    if split is None or (isinstance(split, str) and split):
        return
    named = isinstance(split, Mapping) and all(
        isinstance(name, str) and isinstance(share, Real) and share >= 0 for name, share in split.items()
    )
    if not named or isinstance(split, str) or not math.isclose(sum(split.values()), 1):
        raise InputError(f'split is a name or shares that sum to 1, such as {{"dev": 0.3, "test": 0.7}}, not {split}.')


def _draw(example_id: str, shares: Mapping[str, float]) -> str:
    names = sorted(shares)
    point = int.from_bytes(hashlib.sha256(example_id.encode()).digest()[:6]) / 2**48
    return names[bisect.bisect(list(itertools.accumulate(shares[name] for name in names[:-1])), point)]


def _dataset(store: DatasetStore, version: Version, split: str | None, size: int) -> Dataset:
    return Dataset(version.name, version.version, split, size, tuple(version.columns), version.metadata, store.path)
