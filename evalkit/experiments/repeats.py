"""Rows of the data that are one example: they were given the same id, or are equal. `numbered` told them apart."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from evalkit.datasets.ids import RESERVED, digest
from evalkit.stats.inputs import Array
from evalkit.store.experiments import Record
from evalkit.store.values import decode

_REPEAT = re.compile("[2-9]|[1-9][0-9]+")


def unnumbered(record: Record) -> list[str]:
    """The example ids without a repeat's "-2". An id that the data spelled so, for other values, stays."""
    inputs = dict(zip(record.example_ids, record.inputs, strict=True))

    def original(key: str) -> str:
        first, _, number = key.rpartition("-")
        if first not in inputs or not _REPEAT.fullmatch(number):
            return key
        is_ours = decode(inputs[key]).get("example_id") != key
        return first if is_ours or content(inputs[key]) == content(inputs[first]) else key  # a dataset numbers too

    return list(map(original, record.example_ids))


def clusters_of(record: Record) -> Array:
    """A number for each stored example, which its repeats share."""
    return pd.factorize(np.array(unnumbered(record), dtype=object))[0]


def content(inputs: str) -> str:
    """A digest of a stored example's values."""
    cells = sorted(decode(inputs).items(), key=lambda cell: str(cell[0]))
    return digest({name: value for name, value in cells if name not in RESERVED})
