"""Checks that need no judge. Each call makes an evaluator, which reads `output` and, to compare with, `reference`.

A `reference` that is a list holds several acceptable answers, and the best match counts. An `output` that is a
list of texts is read as one text, with an item on each line.

Examples:
    >>> import evalkit as ek
    >>> rows = [{"output": "The Tagus.", "reference": ["Tagus", "Tejo"]}]
    >>> judged = ek.evaluate(rows, [ek.checks.exact_match(), ek.checks.normalized_match()])[0]
    >>> judged["exact_match_score"], judged["normalized_match_score"]
    (0.0, 1.0)
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any

import orjson

from evalkit.core.cells import READ_LISTS_BACK, as_text, is_missing, is_texts, is_written_list, plain
from evalkit.core.errors import InputError, RowFailure, require
from evalkit.core.score import Score
from evalkit.evaluators.base import Evaluator
from evalkit.evaluators.function import from_function
from evalkit.evaluators.numerals import UNREAD, numbers, without_letters
from evalkit.evaluators.squad import f1, normalized

__all__ = [
    "contains",
    "cost",
    "embedding_similarity",
    "exact_match",
    "json_schema",
    "latency",
    "normalized_match",
    "numeric_match",
    "regex",
    "token_f1",
]

_OPENS_A_LIST = re.compile(r"""\[\s*['"\]]""")


def exact_match() -> Evaluator:
    """Whether `output` equals `reference`, letter for letter. The number 42 equals the text "42"."""

    def exact_match(output: Any, reference: Any) -> bool:
        if isinstance(output, list):  # ["a"] is not ["a", "b"], though "a" is one of its answers
            return output == reference or (isinstance(reference, list) and output in map(plain, reference))
        return bool(output == reference) or _text(output) in _answers(reference, output)

    return from_function(exact_match, inline=True)


def normalized_match() -> Evaluator:
    """Whether they are equal but for letter case, spacing, punctuation and English articles.

    This is SQuAD's exact match (Rajpurkar et al., 2016), except that 3.5 is not 35, and -5 is not 5.
    """

    def normalized_match(output: Any, reference: Any) -> bool:
        return normalized(_text(output)) in _worded(reference, output)

    return from_function(normalized_match, inline=True)


def token_f1() -> Evaluator:
    """The F1 of their shared words, after `normalized_match`'s clean-up. Chinese and Japanese go by character."""

    def token_f1(output: Any, reference: Any) -> Score:
        words = normalized(_text(output))
        return Score(None, max([f1(words, answer) for answer in _worded(reference, output)]))

    return from_function(token_f1, inline=True)


def contains(text: str | list[str] | None = None, *, ignore_case: bool = True) -> Evaluator:
    """Whether `output` holds `text`, or any one of a list. By default that is the row's `reference`."""
    fold: Callable[[str], str] = str.casefold if ignore_case else str

    def holds(output: Any, reference: Any) -> bool:
        wanted, whole = [fold(answer) for answer in _answers(reference, output) if answer], fold(_text(output))
        if not wanted:
            raise RowFailure("missing_input", "'reference' is empty in this row, and any text holds that")
        return any(answer in whole for answer in wanted)

    if text is not None and not (isinstance(text, Iterable) and any(text)):
        raise InputError("contains needs some text to look for. Leave it out to look for the row's reference.")
    fixed = [text] if isinstance(text, str) else list(text or ())
    return from_function((lambda output: holds(output, fixed)) if fixed else holds, inline=True, name="contains")


def regex(pattern: str | re.Pattern[str]) -> Evaluator:
    """Whether `pattern` is found anywhere in `output`. Anchor it with `\\A` and `\\Z` to match the whole."""
    try:
        search = re.compile(pattern).search
    except (re.error, TypeError) as error:
        raise InputError(f"{pattern!r} is no regular expression ({error}). For plain text, use contains.") from None
    return from_function(lambda output: search(_text(output)) is not None, inline=True, name="regex")


def json_schema(schema: Mapping[str, Any] | None = None) -> Evaluator:
    """Whether `output` is valid JSON that fits `schema`, if one is given. The explanation says why not.

    Text must be JSON and nothing else, so a code fence fails. A `$ref` to another document is refused.
    """
    if not isinstance(schema, Mapping | None):
        raise InputError("schema must be a dict. For a pydantic model, pass Model.model_json_schema().")
    try:
        _validator(rules := json.dumps(dict(schema or {})))
    except (TypeError, ValueError) as error:
        raise InputError(f"This JSON schema cannot be used: {getattr(error, 'message', error)}.") from None
    return from_function(lambda output: _fits(output, rules), inline=True, name="json_schema")


def numeric_match(*, rel_tol: float = 1e-12, abs_tol: float = 0.0) -> Evaluator:
    """Whether the number in `output` is within `abs_tol` of `reference`, or within that share `rel_tol` of it.

    "About $1,250.50." holds one number, and so do "5 million", "2.5M" and "minus 5". Output with none is False. Where
    it may be right or wrong, the row fails: a match among several numbers, an expression such as √2, or "300K" for
    300. To check the last number of a worked solution, extract it with `columns=`.
    """
    relative, absolute = (Decimal(str(_limit(*one))) for one in [("rel_tol", rel_tol), ("abs_tol", abs_tol)])

    def matches(given: set[Decimal], wanted: list[set[Decimal]]) -> bool:
        return any(abs(one - true) <= max(absolute, relative * abs(true)) for one in given for (true,) in wanted)

    def numeric_match(output: Any, reference: Any) -> bool:
        given, wanted = numbers(text := _text(output)), [numbers(answer) for answer in _answers(reference, output)]
        if any(len(one) != 1 or UNREAD in one for one in wanted):
            raise RowFailure("missing_input", f"'reference' must be one number, not {reference!r:.200}")
        if (found := matches(given, wanted)) and len(given) == 1:
            return True
        if found or UNREAD in given or ((unscaled := without_letters(text)) and matches(numbers(unscaled), wanted)):
            raise RowFailure("unparsable", f"not plainly one number, so extract it with columns=: {text:.200}")
        return False

    return from_function(numeric_match, inline=True)


def embedding_similarity(model: str | None = None) -> Evaluator:
    """The cosine of the two texts' embeddings, from a local sentence embedder. It needs the `local` extra.

    Args:
        model: A name on Hugging Face or a folder. By default sentence-transformers/all-MiniLM-L6-v2.
    """
    from evalkit.models.local import embed

    require("transformers", "local")

    def embedding_similarity(output: Any, reference: Any) -> float:
        # Rows wait here on many threads at once, and the embedder's worker takes them in batches.
        vectors = embed([_text(output), *_answers(reference, output)], *([model] if model else []))
        return min(1.0, float((vectors[1:] @ vectors[0]).max()))

    return from_function(embedding_similarity)


def latency(max_seconds: float) -> Evaluator:
    """Whether the `seconds` column is at most `max_seconds`."""
    most = _limit("max_seconds", max_seconds)
    return from_function(lambda seconds: _amount(seconds) <= most, inline=True, name="latency")


def cost(max_usd: float) -> Evaluator:
    """Whether the `cost_usd` column is at most `max_usd`. An unknown cost fails the row, and never passes."""
    most = _limit("max_usd", max_usd)
    return from_function(lambda cost_usd: _amount(cost_usd) <= most, inline=True, name="cost")


def _false(reason: str) -> Score:
    """For an app's unusable output too. An error would leave the row out, and so flatter the app."""
    return Score("False", 0.0, explanation=reason)


def _text(cell: Any) -> str:
    if type(cell) is str:
        return cell
    if is_texts(cell):
        return "\n".join(item for item in cell if isinstance(item, str))  # a judge's [1] and [2] would count as words
    # pandas turns a column of integers with a gap into floats.
    return as_text(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _answers(reference: Any, output: Any) -> list[str]:
    if not isinstance(reference, list):
        # An output that writes a list too shows that the text is meant as it stands.
        if is_written_list(reference) and not _OPENS_A_LIST.search(_text(output)):
            detail = f"'reference' is a list written as text. {READ_LISTS_BACK}. If it is one answer, put it in a list"
            raise RowFailure("missing_input", detail)
        return [_text(reference)]
    if not (answers := [_text(answer) for answer in reference if not is_missing(answer)]):
        raise RowFailure("missing_input", "'reference' holds no answer in this row")
    return answers


def _worded(reference: Any, output: Any) -> list[list[str]]:
    """The words of each answer. Beside an output that is a list, the whole of a list is an answer too."""
    whole = [_text(reference)] if isinstance(output, list) and isinstance(reference, list) else []
    return list(map(normalized, _answers(reference, output) + whole))


def _amount(cell: Any) -> float:
    amount = float(cell.total_seconds() if hasattr(cell, "total_seconds") else cell)
    if not amount >= 0:  # a file may hold "nan" or -1 for what is unknown
        raise RowFailure("missing_input", f"{cell!r} is no amount of time or money")
    return amount


def _limit(name: str, value: float) -> float:
    if not (isinstance(value, Real) and 0 <= value < math.inf):
        raise InputError(f"{name} must be a number of at least 0, not {value!r}.")
    return float(value)


@lru_cache(maxsize=256)
def _validator(schema: str) -> Any:
    """Kept here and not in the evaluator, which must pickle to reach other processes."""
    import jsonschema_rs

    return jsonschema_rs.validator_for(schema, offline=True)


def _fits(output: Any, schema: str) -> bool | Score:
    try:
        value = orjson.loads(output if isinstance(output, str | bytes) else json.dumps(output, default=plain))
    except (TypeError, ValueError) as error:
        return _false(f"Not JSON: {error}")
    if (validator := _validator(schema)).is_valid(value):
        return True
    fault = next(validator.iter_errors(value))
    return _false(f"{'.'.join(map(str, ['$', *fault.instance_path]))}: {fault.message}")
