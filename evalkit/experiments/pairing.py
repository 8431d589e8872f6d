"""Which row of one experiment answers to which row of another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evalkit.core.errors import InputError
from evalkit.datasets import example_ids
from evalkit.datasets.ids import RESERVED
from evalkit.experiments.experiment import Experiment
from evalkit.stats.inputs import Array
from evalkit.store.values import decode, encode


@dataclass(frozen=True)
class Pairs:
    """The examples that both experiments have. `ours` and `theirs` are their rows: an example's repetitions in turn.

    Repetitions that only one side has are left out. Against a mean of many, a single draw is lopsided, and the
    test would then find differences between equal systems.
    """

    keys: list[str]
    repetitions: int
    ours: Array
    theirs: Array
    notes: list[str]

    @property
    def clusters(self) -> Array:
        return np.arange(len(self.ours)) // self.repetitions


def pairing_keys(experiments: Sequence[Experiment]) -> list[list[str]]:
    """Each experiment's example ids, made anew where they are digests and one's data has gained columns."""
    columns = [set(one.record.settings["columns"]) for one in experiments]
    contents = [names.difference(RESERVED) for names in columns]
    shared = set.intersection(*contents)
    given = all("example_id" in names for names in columns)
    if given or not shared or shared not in contents or all(names == shared for names in contents):
        return [one.record.example_ids for one in experiments]
    return [
        example_ids([{name: row[name] for name in shared} for row in map(decode, one.record.inputs)])
        for one in experiments
    ]


def pair(baseline: Experiment, other: Experiment, keys: tuple[list[str], list[str]], labels: tuple[str, str]) -> Pairs:
    numbers = {key: number for number, key in enumerate(keys[1])}
    matched = [(number, numbers[key]) for number, key in enumerate(keys[0]) if key in numbers]
    both = " and ".join(labels)
    if not matched:
        raise InputError(
            f"{both} have no example in common. Examples are matched by `example_id`, or else by all their values. "
            "Run both on the same data, or give it an example_id column."
        )
    notes = []
    if len(matched) < max(map(len, keys)):
        notes.append(f"{both} share {len(matched):,} of their {len(keys[0]):,} and {len(keys[1]):,} examples.")
    if changed := sum(_differ(baseline.record.inputs[ours], other.record.inputs[theirs]) for ours, theirs in matched):
        notes.append(f"The data of {changed:,} of the examples differs between {both}.")
    repetitions = min(baseline.repetitions, other.repetitions)
    if baseline.repetitions != other.repetitions:
        notes.append(f"{both} differ in repetitions, so each example is compared on its first {repetitions}.")
    first_rows = np.array(matched) * [baseline.repetitions, other.repetitions]
    ours, theirs = ((first_rows[:, [side]] + np.arange(repetitions)).ravel() for side in (0, 1))
    return Pairs([keys[0][number] for number, _ in matched], repetitions, ours, theirs, notes)


def _differ(one: str, other: str) -> bool:
    if one == other:
        return False
    first, second = decode(one), decode(other)
    shared = (first.keys() & second.keys()).difference(RESERVED)
    return any(first[name] != second[name] and encode(first[name]) != encode(second[name]) for name in shared)
