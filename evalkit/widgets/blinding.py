"""Which columns a labeller sees, so that nobody else's verdict sways theirs.

A label belongs to the cells that were shown, so a hidden answer could change under its label. A column that may be
the answer is therefore shown, at the risk of showing a verdict.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from evalkit.core.frames import Table
from evalkit.datasets.ids import RESERVED
from evalkit.widgets.rows import TEXTS, read_columns
from evalkit.widgets.verdicts import FIELDS, USAGE, Verdicts

BOOKKEEPING = (*RESERVED, "repetition", "trace_id")

_SAMPLE = 200  # rows that decide what a column holds
_OUTPUTS = ("output", "output_a", "output_b", "conversation", "messages")
_FLAGS = {"0", "1", "true", "false", "yes", "no"}
_RESULTS = "|".join((*FIELDS, *USAGE)).replace("_", " ")
_VERDICT = re.compile(
    rf"^(?!(pred|predicted|expected) ).*\b({_RESULTS}|verdict|winner|judge?ment|grade|rating|annotation|critique"
    r"|rationale|reason|reasoning)s?( \d+| [ab])?$|\b(judge|judged|grader)\b"
)
_ANSWER = re.compile(r"\b(output|answer|response|pred|prediction|predicted|conversation|message)s?\b")
_ASKED = re.compile(
    r"^(expected|reference)\b|\b(input|question|query|prompt|reference|expected|target|truth"
    r"|context|passage|document|doc|chunk|source|snippet|text|claim|summary)s?$"
)


def blind_columns(table: Table, judges: Sequence[Verdicts], rails: Sequence[str], pair: Sequence[Any]) -> list[Any]:
    """The columns that the judges read. Where that is not known, all but those that `_verdicts` finds."""
    read = read_columns(table, judges)
    if read and all(judge.reads_named_columns for judge in judges):
        return read
    samples = {name: table.column(name, 0, _SAMPLE) for name in table.columns if name not in BOOKKEEPING}
    # A judge's columns may stand in the data under any name, as after df["guess"] = judged["label"].
    theirs = (judge.table.column(source, 0, _SAMPLE) for judge in judges for source in judge.sources.values())
    copies = {repr(cells) for cells in theirs if any(cell is not None for cell in cells)}
    hidden = _verdicts(samples, set(map(_spelled, (*rails, *pair))), pair)
    hidden |= {name for name, cells in samples.items() if repr(cells) in copies}
    return [name for name in samples if name in (*read, *pair, *TEXTS, "answer", "response") or name not in hidden]


def _verdicts(samples: dict[Any, list[Any]], rails: set[str], pair: Sequence[Any]) -> set[Any]:
    words = {name: _words(name) for name in samples}
    values = {name: [_spelled(cell) for cell in cells if cell is not None] for name, cells in samples.items()}
    flags = {name for name in samples if values[name] and _FLAGS.issuperset(values[name])}
    # Flags are verdicts only if something else is the answer, or they are named after a rail.
    has_answer = pair or any(_ANSWER.search(words[name]) for name in samples.keys() - flags)
    telling = {rail for rail in rails - _FLAGS if len(rail) > 1}  # "Yes" or "B" may be an app's whole answer
    found, past_output, past_verdict = set(), False, False
    for name, said in words.items():
        is_content = _ANSWER.search(said) or _ASKED.search(said)
        holds_rails = 2 * sum(value in (telling if is_content else rails) for value in values[name]) > len(values[name])
        is_flag = name in flags and (has_answer or not telling.isdisjoint(said.split()))
        if name in (pair or _OUTPUTS):
            past_output = True
        elif holds_rails or _VERDICT.search(said):
            found.add(name)
            past_verdict |= past_output and name not in USAGE
        elif not is_content and (past_verdict or is_flag):
            found.add(name)  # results are added on the right, so what follows a verdict on the output is more of them
    return found


def _words(name: Any) -> str:
    """Text in which "GroundTruth" and "ground_truth" are "ground truth"."""
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)))).lower()


def _spelled(cell: Any) -> str:
    """Text in which "Good." is "good", and 1.0 is "1"."""
    return str(cell).strip().casefold().removesuffix(".0").rstrip(".")
