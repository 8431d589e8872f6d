"""One verdict for each retrieved chunk, or for each sentence of an answer."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Any

from evalkit import templates
from evalkit.core.cells import READ_LISTS_BACK, is_written_list, plain
from evalkit.core.errors import InputError, RowFailure, choices
from evalkit.core.frames import Row
from evalkit.core.score import Score
from evalkit.evaluators.base import Evaluator
from evalkit.evaluators.combining import Piecewise, combined, rails_of, single
from evalkit.evaluators.function import EvaluatorLike

_BARE_ANSWER = 6  # words; "Yes." or "In 1998." claims nothing without its question


def each(judge: EvaluatorLike = templates.RELEVANCE, *, over: str = "reference", name: str | None = None) -> Evaluator:
    """Judge every chunk of a list by itself.

    The lists `{name}_labels`, `{name}_scores` and `{name}_explanations` are in the chunks' order, and
    `retrieval_metrics` takes the scores. A chunk that fails is null in them, and its row has an error and no score.
    Otherwise the row's score is the mean, or the judge's lowest score if nothing was retrieved.

    Args:
        judge: Scores one chunk.
        over: The judge's variable whose cell is a list.
        name: The prefix of its columns. By default the judge's.

    Examples:
        >>> import evalkit as ek
        >>> model = ek.ScriptedModel({"Lisbon is": "relevant", "Cod is": "irrelevant"})
        >>> row = {"input": "Portugal's capital?", "reference": ["Cod is a fish.", "Lisbon is the capital."]}
        >>> ek.evaluate([row], ek.each(), model=model)[0]["relevance_scores"]
        [0.0, 1.0]
    """
    inner = single(judge, "each")
    if over not in inner.inputs and inner.optional_inputs is not None:
        raise InputError(f"over= must name one of {inner.name!r}'s variables. {choices(over, inner.inputs)}")
    scale = rails_of(inner).values()
    lowest = min((score for score in scale if score is not None), default=None if scale else 0.0)

    def split(row: Row) -> tuple[list[Any], Callable[[list[Score]], Score]]:
        chunks = plain(row.get(over))
        if not isinstance(chunks, list):
            raise RowFailure("missing_input", _not_a_list(over, chunks))
        return list(map(plain, chunks)), join

    def join(verdicts: list[Score]) -> Score:
        scores = [verdict.score for verdict in verdicts]
        details = {
            "labels": [verdict.label for verdict in verdicts],
            "scores": scores,
            "explanations": [verdict.explanation for verdict in verdicts],
        }
        known = [score for score in scores if score is not None]
        mean = None if len(known) < len(scores) else fmean(known) if known else lowest
        return Score(score=mean, error=_error(verdicts, "chunks"), details=details)

    details = {"labels": "texts", "scores": "floats", "explanations": "texts"}
    inputs = tuple(dict.fromkeys((*inner.inputs, over)))
    return combined(Piecewise(inner, over, split), [inner], name=name, inputs=inputs, details=details)


def faithfulness(judge: EvaluatorLike = templates.SUPPORT, *, name: str = "faithfulness") -> Evaluator:
    """Check each sentence of `output` against `reference`, and list those that it does not support.

    The label is "factual" or "hallucinated", the score is the share of sentences that are supported, and
    `{name}_unsupported` lists the others. If any sentence fails, the row has an error and no label.
    An opening claim of a few words is judged as the answer to `input`, where the data has that column.

    Args:
        judge: Scores one `claim`: 1 if it is supported, and 0 if not.
        name: The prefix of its columns.

    Examples:
        >>> import evalkit as ek
        >>> model = ek.ScriptedModel({"free": "unsupported", "nine": "supported"})
        >>> row = {"reference": "Ferries sail at nine.", "output": "It sails at nine. Tickets are free."}
        >>> ek.evaluate([row], ek.faithfulness(), model=model)[0]["faithfulness_unsupported"]
        ['Tickets are free.']
    """
    from evalkit.models.local.claims import as_reply, asked, claims
    from evalkit.models.local.text import passages, sentences

    inner = single(judge, "faithfulness")
    is_share = all(score is not None and 0 <= score <= 1 for score in rails_of(inner).values())
    if "claim" not in inner.inputs or not inner.higher_is_better or not is_share:
        raise InputError("faithfulness needs a judge of one {claim} that scores from 0 to 1, like templates.SUPPORT.")

    def split(row: Row) -> tuple[list[str], Callable[[list[Score]], Score]]:
        answer, question = ("\n".join(passages(row.get(variable), variable)) for variable in ("output", "input"))
        if not (stated := sentences(answer)):
            raise RowFailure("missing_input", "'output' has no sentence in this row")
        # "Good question!" is no answer, so the opening is the first sentence that asserts something.
        question = asked(question)
        opening = [claim.sentence for claim in claims(answer, question)[:1]] if question else []
        bare = {sentence: as_reply(question, sentence) for sentence in opening if len(sentence.split()) <= _BARE_ANSWER}
        return [bare.get(sentence, sentence) for sentence in stated], partial(join, stated)

    def join(stated: list[str], verdicts: list[Score]) -> Score:
        scored = [(one, sentence) for one, sentence in zip(verdicts, stated, strict=True) if one.score is not None]
        rejected = [(one, sentence) for one, sentence in scored if (one.score or 0) <= 0.5]
        details = {"unsupported": [sentence for _, sentence in rejected]}
        if len(scored) < len(stated):
            error = _error(verdicts, "sentences") or "evaluator_error: the judge of claims gave no score"
            return Score(error=error, details=details)
        reasons = "\n".join(f"{sentence} ({one.explanation or 'unsupported'})" for one, sentence in rejected)
        label = "hallucinated" if rejected else "factual"
        return Score(label, 1 - len(rejected) / len(stated), explanation=reasons or None, details=details)

    inputs = tuple(dict.fromkeys("output" if variable == "claim" else variable for variable in inner.inputs))
    optional = None if inner.optional_inputs is None else (*inner.optional_inputs, "input")
    ask = Piecewise(inner, "claim", split)
    return combined(ask, [inner], name=name, inputs=inputs, optional_inputs=optional, details={"unsupported": "texts"})


def _error(verdicts: list[Score], unit: str) -> str | None:
    errors = [verdict.error for verdict in verdicts if verdict.error]
    return f"{errors[0]} ({len(errors)} of {len(verdicts)} {unit} failed)" if errors else None


def _not_a_list(variable: str, cell: Any) -> str:
    if cell is None:
        return f"{variable!r} is null in this row"
    remedy = READ_LISTS_BACK if is_written_list(cell) else "Put it in one"
    return f"{variable!r} must be a list of chunks, but is a {type(cell).__name__}. {remedy}"
