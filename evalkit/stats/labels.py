"""Deciding which labels of two columns are the same class."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evalkit.core.errors import InputError, choices
from evalkit.display import clip
from evalkit.stats.inputs import Array, factorize, warn

MOST_CLASSES = 1_000
_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,14})(\.\d+)?")
_NULLS = ("nan", "<NA>")  # as astype(str) and numpy spell them
_BOOLEANS = {"true": 1, "false": 0}
_ANSWERS = {**_BOOLEANS, "yes": 1, "no": 0}


class Classes:
    """The classes in some columns of labels, and each row's class.

    A judge's labels are always text, so 1, 1.0 and "1" are one class, as are True, "true" and 1. Beside booleans,
    "yes" and "no" are too. Two texts for one fraction, such as the versions "3.1" and "3.10", are two classes.
    Blank text is missing, as are "nan" and "<NA>".

    Attributes:
        labels: The classes: as given, or else sorted and spelled as the first column that has each spells it.
        codes: For each column, each row's position in `labels`, or -1 where it is missing.
    """

    def __init__(self, columns: Mapping[str, Any], labels: Sequence[Any] | None = None) -> None:
        found = {name: factorize(values, name) for name, values in columns.items()}
        for name, (_, distinct) in found.items():
            if len(distinct) > MOST_CLASSES:
                raise InputError(
                    f"{name} holds {len(distinct):,} different values, and the limit is {MOST_CLASSES:,} classes. "
                    "Pass labels, not free text or scores; compare scores with a threshold first."
                )
        self._seen = {name: distinct for name, (_, distinct) in found.items()}
        everything = [label for distinct in self._seen.values() for label in distinct]
        self._words = _ANSWERS if any(isinstance(label, bool) for label in everything) else _BOOLEANS
        self._fractions: dict[float, set[str]] = {}
        for label in [*everything, *(() if labels is None else labels)]:
            if isinstance(label, str) and _NUMBER.fullmatch(label.strip()) and float(label) % 1:
                self._fractions.setdefault(float(label), set()).add(label.strip())
        spelled = {self.key(label): label for label in reversed(everything if labels is None else list(labels))}
        spelled.pop(None, None)
        keys = sorted(spelled, key=lambda key: (isinstance(key, str), key)) if labels is None else list(spelled)[::-1]
        self.labels = [int(key) if _is_whole(spelled[key]) else spelled[key] for key in keys]
        self._positions = {key: position for position, key in enumerate(keys)}
        self._check_spelling()
        self.codes: list[Array] = [
            np.array([*(self._position(label, name) for label in distinct), -1])[codes]
            for name, (codes, distinct) in found.items()
        ]

    def key(self, label: Any) -> Any:
        """What a label is compared by: a float, text, or `None` for a blank."""
        if isinstance(label, int | float | np.number | np.bool_):
            return None if math.isnan(label) else float(label)
        text = str(label)
        if _NUMBER.fullmatch(text.strip()) and self._fractions.get(float(text), set()) <= {text.strip()}:
            return float(text)
        word = text.strip().casefold()
        return float(self._words[word]) if word in self._words else text if word and text not in _NULLS else None

    @property
    def numeric(self) -> bool:
        """Whether every class is a number or a boolean."""
        return not any(isinstance(key, str) for key in self._positions)

    @property
    def boolean(self) -> bool:
        """Whether the classes are among 0 and 1, however spelled."""
        return bool(self._positions) and set(self._positions) <= {0, 1}

    def find(self, positive: Any) -> int:
        """The position of the positive class. Beside a single class of its kind, it is added if no row has it."""
        key = self.key(positive)
        alike = all(type(key) is type(other) and _folded(key) != _folded(other) for other in self._positions)
        if key not in self._positions and len(self.labels) < 2 and alike:
            self._positions[key] = len(self.labels)
            self.labels.append(positive)
        return self._position(positive, "positive")

    def check_overlap(self) -> None:
        """Refuse two columns that use different vocabularies, and warn if each has a class that the other lacks."""
        (one, first), (other, second) = (
            (name, {self.key(label): label for label in seen if self.key(label) is not None})
            for name, seen in self._seen.items()
        )
        only = [
            [labels[key] for key in labels if key not in rest] for labels, rest in ((first, second), (second, first))
        ]
        if self.numeric and first and all(key % 1 == 0 for key in first) and sum(key % 1 != 0 for key in second) > 1:
            raise InputError(f"{other} holds scores, not labels. Compare them with a threshold first: scores >= 0.5.")
        self.check_booleans()
        if not all(only):
            return
        cause = f"only {one} has {listed(only[0])} and only {other} has {listed(only[1])}"
        remedy = f"map one onto the other, such as {one}.map({{{listed(only[0][:1])}: {listed(only[1][:1])}}})"
        same_kind = len({type(key) for key in self._positions}) == 1
        # A judge can be wrong on every one of a few rows of one class.
        if not first.keys() & second.keys() and not (same_kind and len(first) == len(second) == 1):
            raise InputError(f"The labels cannot match: {cause}. To compare them, {remedy}.")
        if not self.numeric:
            warn(f"Some labels never match: {cause}. If they mean the same, {remedy}.")

    def check_booleans(self) -> None:
        """Refuse booleans beside grades, among which True would pass for grade 1."""
        booleans = [name for name, seen in self._seen.items() if any(_folded(str(one)) in self._words for one in seen)]
        for name, seen in self._seen.items() if booleans else ():
            grades = sorted((label for label in seen if isinstance(self.key(label), float)), key=self.key)
            if name not in booleans and any(self.key(grade) not in (0, 1) for grade in grades):
                raise InputError(
                    f"The labels cannot match: {booleans[0]} has booleans and {name} has {listed(grades)}. "
                    f"Map each of those to True or False, such as with {name}.map({{{grades[-1]!r}: True, ...}})."
                )

    def _position(self, label: Any, name: str) -> int:
        key = self.key(label)
        if key not in self._positions and (key is not None or name == "positive"):
            raise InputError(f"{name} has {listed([label])}, which is not a class here. {choices(label, self.labels)}")
        return self._positions.get(key, -1)

    def _check_spelling(self) -> None:
        folded: dict[Any, Any] = {}
        for key in self._positions:
            if folded.setdefault(_folded(key), key) != key:
                raise InputError(
                    f"The labels {listed([folded[_folded(key)], key])} differ only in letter case or spaces, so they "
                    "cannot match. Spell them alike, such as with .str.strip().str.lower() on both columns."
                )


def _folded(key: Any) -> Any:
    return key.strip().casefold() if isinstance(key, str) else key


def _is_whole(label: Any) -> bool:
    """pandas turns a column of integers with a gap into floats."""
    return isinstance(label, float) and label.is_integer()


def listed(labels: Sequence[Any]) -> str:
    """The first few labels, for a message."""
    return ", ".join(clip(repr(label), 40) for label in labels[:5]) + (", …" if len(labels) > 5 else "")
