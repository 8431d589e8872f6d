"""Which columns a labeller sees, so that nobody else's verdict sways theirs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from evalkit.core.frames import Table
from evalkit.datasets.ids import RESERVED
from evalkit.widgets.rows import SHORT, TEXTS, read_columns
from evalkit.widgets.verdicts import FIELDS, USAGE, Verdicts

_SAMPLE = 200  # rows that decide what a column holds
_MOST_CLASSES = 10
_FLAGS = {"0", "1", "true", "false", "yes", "no", "pass", "fail"}
_EVALUATORS = re.compile(rf"(^| )({'|'.join((*FIELDS, *USAGE)).replace('_', ' ')})( \d+)?$")
_VERDICT = re.compile(
    r"\b(verdict|judge|judged|judge?ment|grade|grader|rating|label|score|annotation|rationale|critique)s?\b"
    r"|\b(reason|reasoning)$"
)
# Such a column holds a class in one data set, and the very answer to be labelled, or its reference, in the next.
_EITHER = re.compile(r"\b(gold|golden|truth|pred|prediction|predicted|expected|target|guess|human|decision|class)s?\b")
_CONTENT = re.compile(rf"\b({'|'.join(TEXTS).replace('_', ' ')}|question|answer|response|text)s?$")


def blind_columns(table: Table, judges: Sequence[Verdicts], rails: Sequence[str]) -> list[Any]:
    """The columns that the judges read, or else all that do not look like a verdict, by name or by content."""
    computed = any(callable(source) for judge in judges for source in judge.columns.values())
    if not computed and (read := read_columns(table, judges)):
        return read
    # A judge's columns may stand in the data under any name, as after df["guess"] = judged["label"].
    theirs = (judge.table.column(source, 0, _SAMPLE) for judge in judges for source in judge.sources.values())
    copies = {repr(cells) for cells in theirs if any(cell is not None for cell in cells)}
    samples = {name: table.column(name, 0, _SAMPLE) for name in table.columns if name not in RESERVED}
    labels = set(map(_spelled, rails))
    return [name for name, cells in samples.items() if not (repr(cells) in copies or _is_verdict(name, cells, labels))]


def _is_verdict(name: Any, cells: list[Any], labels: set[str]) -> bool:
    words = " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)))).lower()
    if _EVALUATORS.search(words) or _VERDICT.search(words):
        return True
    values = [_spelled(cell) for cell in cells if cell is not None]
    telling = {label for label in labels - _FLAGS if len(label) > 1}  # "Yes" or "B" may be an app's whole answer
    if _CONTENT.search(words):
        return not _CONTENT.fullmatch(words) and _most([value in telling for value in values])
    if not _EITHER.search(words):
        return _most([value in labels or value in _FLAGS for value in values])
    is_text = any(isinstance(cell, str | list | dict) for cell in cells)
    is_free = len(set(values)) > _MOST_CLASSES or any(len(value) > SHORT for value in values)
    return not (is_text and is_free) or _most([any(label in value for label in telling) for value in values])


def _most(flags: list[bool]) -> bool:
    return 2 * sum(flags) > len(flags)


def _spelled(cell: Any) -> str:
    """Text in which "Good." is "good", and 1.0 is "1"."""
    return str(cell).strip().casefold().removesuffix(".0").rstrip(".")
