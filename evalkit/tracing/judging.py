"""What a monitor and a guard share: scoring one live row, and telling a bad score from a good one."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from evalkit.core.cells import is_number
from evalkit.core.errors import InputError, MissingColumnError
from evalkit.core.frames import Columns, Table
from evalkit.core.messages import Json
from evalkit.core.score import Score
from evalkit.evaluators.base import Evaluator, check_placeholders
from evalkit.evaluators.evaluation import check_mapped, score_row
from evalkit.runtime.run import Run
from evalkit.runtime.usage import Usage
from evalkit.tracing.rows import COLUMNS
from evalkit.tracing.writer import Trace, attach


async def score_live(
    evaluator: Evaluator, row: Json, columns: Columns | None, run: Run, usage: Usage
) -> dict[str, Score]:
    """An evaluator's scores by name. Live rows differ in their columns, so a missing one fails only this row."""
    try:
        binding = evaluator.bind(Table([row]), columns)
    except InputError as error:
        code = "missing_input" if isinstance(error, MissingColumnError) else "evaluator_error"
        return {evaluator.name: Score(error=f"{code}: {error}")}
    scores = await score_row(evaluator, binding, next(binding.rows()), run, usage)
    if isinstance(scores, Score):
        return {evaluator.name: scores}
    return {f"{evaluator.name}_{part}": score for part, score in scores.items()}


def record(trace: Trace, source: str, evaluator: Evaluator, scores: Mapping[str, Score], usage: Usage) -> None:
    """Attach an evaluator's scores to a trace. The cost goes on the first, so that it sums rightly."""
    fields: Json = {"higher_is_better": evaluator.higher_is_better, "model": " + ".join(usage.models) or None}
    for number, (name, score) in enumerate(scores.items()):
        cost = usage.cost_usd if usage.models and not number else None
        attach(trace.id, name, source, score, trace, cost_usd=cost, **fields)


def check_live(evaluators: Sequence[Evaluator], run: Run, columns: Any, arguments: Collection[str] = ()) -> None:
    """Raise for every mistake that can be known before the first row. `arguments` are further columns of it."""
    if not isinstance(columns, Mapping | None):
        raise InputError('columns must map variables to columns, such as columns={"output": "answer"}.')
    check_mapped(columns or {}, evaluators)
    for evaluator in evaluators:
        check_placeholders(evaluator.asks, [*COLUMNS, *arguments], columns)
        evaluator.check(run)


Threshold = float | Mapping[str, float] | None


def threshold_for(name: str, threshold: Threshold, evaluator: str = "") -> float | None:
    """The threshold for a score: its own, or else that of the evaluator of which it is a part."""
    chosen = threshold.get(name, threshold.get(evaluator)) if isinstance(threshold, Mapping) else threshold
    if chosen is not None and not is_number(chosen):
        raise InputError(f"threshold must be a number, or a number for each score's name, not {threshold!r}.")
    return chosen


def is_bad(name: str, score: float, higher_is_better: bool, threshold: Threshold) -> bool:
    """Whether a score is on the wrong side of its threshold, which is 0.5 only for scores from 0 to 1."""
    limit = threshold_for(name, threshold)
    if limit is None and not 0 <= score <= 1:
        raise InputError(f"{name!r} scores beyond 0 to 1, so say where it fails: threshold={{{name!r}: ...}}.")
    limit = 0.5 if limit is None else limit
    return score < limit if higher_is_better else score > limit
