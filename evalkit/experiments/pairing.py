"""Which row of one experiment answers to which row of another."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evalkit.core.errors import InputError
from evalkit.datasets import example_ids
from evalkit.datasets.ids import RESERVED, numbered
from evalkit.experiments.experiment import Experiment
from evalkit.experiments.repeats import clusters_of, content, unnumbered
from evalkit.stats.inputs import Array
from evalkit.store.experiments import Record
from evalkit.store.values import decode, encode


@dataclass(frozen=True)
class Pairs:
    """The examples that both experiments have. `ours` and `theirs` are their rows: an example's repetitions in turn.

    Repetitions that only one side has are left out. Against a mean of many, a single draw is lopsided, and the
    test would then find differences between equal systems.

    Attributes:
        clusters: For each pair, a number that all repetitions and repeats of its example share.
        unpaired: The share of the smaller experiment's examples that the other lacks.
    """

    keys: list[str]
    repetitions: int
    ours: Array
    theirs: Array
    clusters: Array
    unpaired: float
    notes: list[str]


def pairing_keys(experiments: Sequence[Experiment]) -> list[list[str]]:
    """Each experiment's example ids, made anew from the values where one's data has gained columns, or its ids."""
    records = [one.record for one in experiments]
    columns = [set(record.settings["columns"]) for record in records]
    contents = [names.difference(RESERVED) for names in columns]
    shared = set.intersection(*contents)
    given = ["example_id" in names for names in columns]
    gained_columns = any(names != shared for names in contents)
    gained_ids = any(given) and any(set(records[0].example_ids).isdisjoint(one.example_ids) for one in records)
    if not all(given) and shared and shared in contents and (gained_columns or gained_ids):
        return [
            example_ids([{name: row[name] for name in shared} for row in map(decode, one.inputs)]) for one in records
        ]
    return [records[0].example_ids, *(_ids_in(records[0], record) for record in records[1:])]


def _ids_in(baseline: Record, other: Record) -> list[str]:
    """The other's ids, numbered so that rows which share one meet their equals in the baseline, or else in order."""
    originals = unnumbered(baseline), unnumbered(other)
    repeated = {key for keys in originals for key, count in Counter(keys).items() if count > 1}
    if not repeated:
        return other.example_ids
    contents = [
        [f"{key} {content(inputs)}" if key in repeated else key for key, inputs in zip(keys, one.inputs, strict=True)]
        for keys, one in zip(originals, (baseline, other), strict=True)
    ]
    partners = _partners([contents, originals, (baseline.example_ids, other.example_ids)])
    found = {theirs: baseline.example_ids[ours] for theirs, ours in partners.items()}
    new = [number for number in range(len(other.example_ids)) if number not in found]
    unused = numbered([*baseline.example_ids, *(other.example_ids[number] for number in new)])
    found.update(zip(new, unused[len(baseline.example_ids) :], strict=True))
    return [found[number] for number in sorted(found)]


def _partners(rounds: Sequence[Sequence[list[str]]]) -> dict[int, int]:
    """From the other's positions to the baseline's. Each round pairs what is left by both sides' keys, in order."""
    partners: dict[int, int] = {}
    for ours, theirs in rounds:
        taken = set(partners.values())
        waiting: defaultdict[str, deque[int]] = defaultdict(deque)
        for number, key in enumerate(ours):
            if number not in taken:
                waiting[key].append(number)
        for number, key in enumerate(theirs):
            if number not in partners and waiting[key]:
                partners[number] = waiting[key].popleft()
    return partners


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
    sides = (clusters_of(one.record)[rows // one.repetitions] for one, rows in ((baseline, ours), (other, theirs)))
    clusters = min(sides, key=lambda side: len(np.unique(side)))  # perhaps only one was given the ids
    fewer = min(map(len, keys))
    paired = [keys[0][number] for number, _ in matched]
    return Pairs(paired, repetitions, ours, theirs, clusters, (fewer - len(matched)) / fewer, notes)


def _differ(one: str, other: str) -> bool:
    if one == other:
        return False
    first, second = decode(one), decode(other)
    shared = (first.keys() & second.keys()).difference(RESERVED)
    return any(first[name] != second[name] and encode(first[name]) != encode(second[name]) for name in shared)
