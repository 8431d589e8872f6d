"""Which example of a dataset each row stands for.

An example keeps its id when its key is corrected, and may have been given any id. So a row that has a key and no
`example_id` is matched by the keys that the examples hold now, not by their ids.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from evalkit.core.errors import InputError
from evalkit.core.frames import Table
from evalkit.datasets.ids import digest, digests, numbered, own_ids
from evalkit.store.datasets import Draft, Example
from evalkit.store.values import decode


def ids_for(table: Table, own: list[str], key: list[Any] | None, adding_to: Draft | None) -> list[str]:
    """Each row's id: its `own`, that of the stored example with its key, or a digest that no other example has."""
    made = own if all(own) else digests(table, key)
    unnamed = [at for at, given in enumerate(own) if not given]
    ids = [given or ("" if key else each) for given, each in zip(own, made, strict=True)]
    if key and unnamed:
        if (null := digest({})) in (keys := [made[at] for at in unnamed]):
            raise InputError(
                f"The row at position {unnamed[keys.index(null)]} has nothing in {key}, which identifies an example. "
                "Fill it in, or give the row an example_id. Nothing was saved."
            )
        _refuse_repeats(made, unnamed, key)
        found = adding_to.with_keys(keys, partial(_key_digest, key)) if adding_to else {}
        for at in unnamed:
            ids[at], *others = found.get(made[at], [""])
            if others:
                raise InputError(
                    f"The examples {ids[at]!r} and {others[0]!r} both have the {key} of the row at position {at}. "
                    "Say which it is with an example_id, or save the dataset without one of them. Nothing was saved."
                )
    # Rows that are alike throughout may repeat. Rows that only claim to be the same example would overwrite each other.
    _refuse_repeats(ids, (at for at, given in enumerate(own) if given), "example_id")
    new, taken = [at for at in unnamed if not ids[at]], list(filter(None, ids))
    while new:
        for at, free in zip(new, numbered([*taken, *(made[at] for at in new)])[len(taken) :], strict=True):
            ids[at] = free
        clashes = adding_to.current([ids[at] for at in new]) if adding_to else {}
        new, taken = [at for at in new if ids[at] in clashes], [*taken, *clashes]
    return numbered(ids)


def forerunners(table: Table, ids: list[str], key: list[Any] | None, old: dict[str, Example]) -> dict[str, Example]:
    """By a saved row's id, the example that it takes the place of: that with its `example_id`, its key or its id."""
    if not key or not set(key) <= set(table.columns) or not any(old[gone].split for gone in old.keys() - ids):
        return old
    by_key = {_key_digest(key, example): example for example in old.values()}
    by_key.pop(digest({}), None)
    rows = zip(ids, own_ids(table), digests(table, key), strict=True)
    return old | {each: by_key[made] for each, given, made in rows if made in by_key and given not in old}


def _key_digest(key: Sequence[Any], example: Example) -> str:
    cells = decode(example.cells) | {"split": example.split}
    return digest({name: cells.get(name) for name in sorted(key, key=str)})


def _refuse_repeats(ids: Sequence[str], positions: Iterable[int], what: Any) -> None:
    counts = Counter(ids)
    for at in positions:
        if counts[ids[at]] > 1:
            rows = [position for position, other in enumerate(ids) if other == ids[at]]
            raise InputError(
                f"The rows at positions {rows[0]} and {rows[1]} have the same {what}. "
                "Drop one, or identify examples by more columns. Nothing was saved."
            )
