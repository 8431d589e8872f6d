"""Several samples, models or judges, and what most of them say."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from itertools import islice
from statistics import fmean
from typing import Any

from evalkit.core.errors import InputError, RowFailure, check_count
from evalkit.core.frames import Row
from evalkit.core.score import Score
from evalkit.evaluators.base import Evaluator, Scores, failed
from evalkit.evaluators.combining import Piecewise, by_part, combined, from_parts
from evalkit.evaluators.function import EvaluatorLike, evaluator
from evalkit.models.base import Model
from evalkit.runtime.run import Deferred, Run, together

Voter = tuple[Evaluator, Model | str | None]


def vote(
    judge: EvaluatorLike | Sequence[EvaluatorLike],
    votes: int | None = None,
    *,
    models: Sequence[Model | str] | None = None,
    share: bool = False,
    name: str | None = None,
) -> Evaluator:
    """The label that most voters give. Asking stops as soon as the others could no longer change it.

    The confidence is the label's share of the votes asked for, failed ones included. There is no label, and an
    error, on a tie and wherever the failed votes could have changed the outcome. Criteria are voted on one by one.
    So are the chunks of `each` and the sentences of `faithfulness`, and the row's confidence is the lowest of theirs.
    Any other further columns are those that most of the winning voters gave.

    Args:
        judge: One evaluator, or a list of them with the same labels.
        votes: Samples from each judge and model. By default 3 from a lone one, and otherwise 1.
        models: Put the judge's question to each of these.
        share: Ask every voter, and score the mean of their scores: for pass and fail, the share that passed.
            A tie then has a score and no error. More than half of the voters must answer.
        name: The prefix of its columns. By default the first judge's.

    Examples:
        >>> import evalkit as ek
        >>> model = ek.ScriptedModel(["pass", "fail", "pass"])
        >>> verdict = ek.vote(ek.judge("Is it polite?"), 3).score({"output": "Fine."}, model=model)
        >>> verdict.label, round(verdict.confidence, 2)
        ('pass', 0.67)
    """
    given: Sequence[Any] = judge if isinstance(judge, list | tuple) else [judge]
    judges = [evaluator(one) for one in given]
    voters = _voters(judges, models, votes)
    asks = [(template, own or model) for one, model in voters for template, own in one.asks]
    prompt = judges[0].prompt if len(judges) == 1 else None
    function = _by_piece(judges, votes, models, share) or Poll(voters, share)
    return combined(function, judges, name=name, asks=tuple(dict.fromkeys(asks)), prompt=prompt)


@dataclasses.dataclass(frozen=True, eq=False)
class Poll:
    """The function of an evaluator that votes. It asks in waves, each the fewest votes that could settle it."""

    voters: list[Voter]
    share: bool

    async def __call__(self, row: Row, run: Run) -> Scores:
        waiting, total = self._samples(run), len(self.voters)
        cast: list[Scores] = []
        # An estimate runs no function of the user's, so it cannot tell how those would vote.
        unforeseen = run.dry and not all(one.asks for one, _ in self.voters)
        wave = total if self.share or unforeseen else total // 2 + 1
        while wave:
            try:
                cast += await together(*(one(row, own_run) for one, own_run in islice(waiting, wave)))
            except Deferred:
                if run.dry:
                    await together(*(one(row, own_run) for one, own_run in waiting))
                raise
            parts = by_part(cast)
            wave = max(_still_needed(ballots, total - len(cast)) for ballots in parts.values())
        return from_parts({part: (_share if self.share else _majority)(ballots) for part, ballots in parts.items()})

    def _samples(self, run: Run) -> Iterator[tuple[Evaluator, Run]]:
        """Voters that may send the same request are different samples, or the cache would make them one."""
        asked: Counter[Hashable] = Counter()
        for one, model in self.voters:
            request = tuple((ask and ask.text, run.model_for(ask, own or model).name) for ask, own in one.asks)
            yield one, run.using(model=model, sample=asked[request])
            asked[request] += 1


def _voters(judges: list[Evaluator], models: Sequence[Model | str] | None, votes: int | None) -> list[Voter]:
    """Each voter's judge and model, in the order of asking."""
    if not judges or (models is not None and not (isinstance(models, list | tuple) and models)):
        raise InputError('vote needs at least one judge, and models in a list, such as models=["gpt-6-luna", "local"].')
    if models and any(not one.asks or any(own for _, own in one.asks) for one in judges):
        raise InputError("models= needs a judge with no model of its own. Or pass a list of judges, one for each.")
    panel: list[Voter] = [(one, model) for one in judges for model in models or [None]]
    if votes is None:
        votes = 3 if len(panel) == 1 else 1
    if isinstance(votes, list | tuple):
        raise InputError("votes is the number of samples from each model. Models go in models=.")
    check_count("votes", votes)
    return panel * votes


def _by_piece(
    judges: list[Evaluator], votes: int | None, models: Sequence[Model | str] | None, share: bool
) -> Piecewise | None:
    """A vote on each piece, since voters who agree on a row's label or mean may disagree on every piece of it."""
    alike = [one.function for one in judges if isinstance(one.function, Piecewise) and one.details == judges[0].details]
    if len(alike) < len(judges) or len({one.variable for one in alike}) > 1:
        if listing := next((one for one in judges if "labels" in one.details), None):
            raise InputError(
                f"{listing.name!r} gives a label for each of several items, so a vote on its whole row would hide "
                "dissent. Vote inside it, as in each(vote(judge, 3)) or action_completion(votes=3)."
            )
        return None

    def split(row: Row) -> tuple[Sequence[Any], Callable[[list[Score]], Score]]:
        pieces, join = alike[0].split(row)
        return pieces, partial(voted, join)

    def voted(join: Callable[[list[Score]], Score], verdicts: list[Score]) -> Score:
        if (whole := join(verdicts)).error or not verdicts:
            return whole
        confidences = [one.confidence for one in verdicts]
        score = fmean(one.score or 0 for one in verdicts) if share else whole.score
        least = None if None in confidences else min(filter(None, confidences))
        return dataclasses.replace(whole, score=score, confidence=least)

    return Piecewise(vote([one.judge for one in alike], votes, models=models, share=share), alike[0].variable, split)


def _choice(ballot: Score) -> str | float | None:
    return ballot.score if ballot.label is None else ballot.label


def _tally(ballots: list[Score]) -> Counter[str | float | None]:
    return Counter(_choice(ballot) for ballot in ballots if not ballot.error)


def _margin(ballots: list[Score]) -> int:
    """The leader's lead if every failed vote had gone to the runner-up."""
    tally = _tally(ballots)
    first, second, *_ = [*sorted(tally.values(), reverse=True), 0, 0]
    return first - second - (len(ballots) - tally.total())


def _still_needed(ballots: list[Score], left: int) -> int:
    """The fewest further votes that could settle it. 0 if it is settled, or can no longer be."""
    margin = _margin(ballots)
    return 0 if margin > left or margin + left <= 0 else (left - margin) // 2 + 1


def _majority(ballots: list[Score]) -> Score:
    tally = _tally(ballots)
    if None in tally:
        return Score(error="evaluator_error: a voter gave neither a label nor a score")
    reasons = [f"{_choice(ballot)}: {ballot.explanation}" for ballot in ballots if ballot.explanation]
    explanation = "\n\n".join(reasons) or None
    if _margin(ballots) <= 0:
        return Score(explanation=explanation, error=_undecided(ballots))
    ((leader, count),) = tally.most_common(1)
    winners = [ballot for ballot in ballots if not ballot.error and _choice(ballot) == leader]
    said = [(ballot.score, ballot.details and repr(ballot.details)) for ballot in winners]
    winner = winners[said.index(max(said, key=said.count))]
    return dataclasses.replace(winner, confidence=count / len(ballots), explanation=explanation)


def _share(ballots: list[Score]) -> Score:
    majority, answered = _majority(ballots), [ballot for ballot in ballots if not ballot.error]
    if 2 * len(answered) <= len(ballots):
        return majority
    scores = [ballot.score for ballot in answered if ballot.score is not None]
    if len(scores) < len(answered):
        return failed(RowFailure("evaluator_error", "share=True needs labels with scores. Pass rails as a mapping"))
    return dataclasses.replace(majority, score=fmean(scores), error=None)


def _undecided(ballots: list[Score]) -> str:
    counts = ", ".join(f"{count} for {choice!r}" for choice, count in _tally(ballots).most_common())
    errors = [ballot.error for ballot in ballots if ballot.error]
    if not errors:
        return f"evaluator_error: the vote was a tie, with {counts}"
    return f"{errors[0]} (no majority, with {counts} and {len(errors)} failed)" if counts else errors[0]
