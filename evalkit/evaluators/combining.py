"""What every evaluator that wraps others has in common."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evalkit.core.errors import InputError
from evalkit.core.frames import Row
from evalkit.core.score import Score
from evalkit.evaluators.base import Evaluator, Scores
from evalkit.evaluators.function import EvaluatorLike, evaluator
from evalkit.runtime.run import Run, together

_WHOLE = ""  # the part's name for an evaluator that gives one score


@dataclass(frozen=True, eq=False)
class Piecewise:
    """The function of an evaluator that judges the pieces of a row one by one. `vote` then votes on each piece.

    Attributes:
        variable: The judge's variable that takes a piece.
        split: Gives a row's pieces, and the function that makes the row's score of their verdicts.
    """

    judge: Evaluator
    variable: str
    split: Callable[[Row], tuple[Sequence[Any], Callable[[list[Score]], Score]]]

    async def __call__(self, row: Row, run: Run) -> Score:
        pieces, join = self.split(row)
        verdicts = await together(*(self.judge({**row, self.variable: piece}, run) for piece in pieces))
        return join(list(map(one_score, verdicts)))


def combined(
    function: Callable[[Row, Run], Awaitable[Scores]],
    members: Sequence[Evaluator],
    *,
    name: str | None,
    **attributes: Any,
) -> Evaluator:
    """An evaluator that needs the columns and models of all its members, and is otherwise like the first."""
    first = members[0]
    for other in members:
        if (set(other.parts), other.higher_is_better) != (set(first.parts), first.higher_is_better):
            raise InputError(f"{first.name!r} and {other.name!r} must have the same criteria and higher_is_better.")
        if (ours := rails_of(first)) and (theirs := rails_of(other)) and ours != theirs:
            raise InputError(f"The judges need the same rails with the same scores, but they have {ours} and {theirs}.")
    optional = [one.optional_inputs for one in members]
    defaults = {
        "inputs": tuple(dict.fromkeys(column for one in members for column in one.inputs)),
        "optional_inputs": None if None in optional else tuple(column for some in optional for column in some or ()),
        "details": {column: dtype for one in members for column, dtype in one.details.items()},
        "prompt": None,
        "asks": tuple(dict.fromkeys(ask for one in members for ask in one.asks)),
    }
    return first.replace(function=function, name=name or first.name, **defaults | attributes)


def single(judge: EvaluatorLike, wanted_by: str) -> Evaluator:
    """The evaluator, if it is not known to give several scores."""
    made = evaluator(judge)
    if made.parts:
        raise InputError(f"{wanted_by} needs a judge that gives one score, but {made.name!r} has several criteria.")
    return made


def one_score(answer: Scores) -> Score:
    """A function shows that it gives several scores only by returning them."""
    return answer if isinstance(answer, Score) else Score(error="evaluator_error: expected one score, not several")


def rails_of(judge: Evaluator) -> dict[str, float | None]:
    """The labels that it asks a model for and gives, each with its score. There are none for a plain function."""
    if judge.details.keys() & {"labels", "unsupported"}:
        return {}  # `each` and `faithfulness` ask about pieces of a row, whose labels are not the row's
    asked = [template for template, _ in judge.asks if template]
    return {rail: score for template in asked for rail, score in zip(template.rails, template.scores, strict=True)}


def by_part(answers: Sequence[Scores]) -> dict[str, list[Score]]:
    """Several answers to one question, criterion by criterion. An answer that failed whole has failed in each."""
    parts = dict.fromkeys(part for answer in answers if not isinstance(answer, Score) for part in answer)
    return {part: [_part(answer, part) for answer in answers] for part in parts or [_WHOLE]}


def from_parts(scores: Mapping[str, Score]) -> Scores:
    """One score for each key of `by_part`, as an evaluator returns them."""
    return scores.get(_WHOLE, scores)


def _part(answer: Scores, part: str) -> Score:
    if isinstance(answer, Score) and (answer.error or part == _WHOLE):
        return answer
    lacking = Score(error=f"evaluator_error: one answer has no score named {part!r}")
    return lacking if isinstance(answer, Score) else answer.get(part, lacking)
