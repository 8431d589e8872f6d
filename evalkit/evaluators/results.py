"""One evaluator's scores and usage for every row, as typed columns."""

from __future__ import annotations

import math
from collections.abc import MutableSequence
from typing import Any

from evalkit.core.cells import encodable
from evalkit.core.output import Dtype, empty_column
from evalkit.core.score import Score
from evalkit.evaluators.base import Evaluator, Scores, first_error
from evalkit.runtime.usage import Usage

SCORE_COLUMNS: dict[str, Dtype] = {
    "label": "text",
    "score": "float",
    "confidence": "float",
    "explanation": "text",
    "error": "text",
}
USAGE_COLUMNS: dict[str, Dtype] = {
    "model": "text",
    "cached": "bool",
    "tokens": "int",
    "cost_usd": "float",
    "seconds": "float",
}
NOT_RUN = "not_run: the run stopped before this row"


class Results:
    """Filled in any order. A row that is never filled has a `not_run` error.

    An evaluator with several scores has the score columns once for each, as `{part}_label` and so on, and one
    `error` for the row. Only an evaluator that asks a model has the usage columns.
    """

    def __init__(self, evaluator: Evaluator, length: int) -> None:
        self.evaluator, self._length = evaluator, length
        self._own = self._new(SCORE_COLUMNS)
        self._errors: MutableSequence[Any] = [NOT_RUN] * length
        self._own["error"] = self._errors
        self._parts = {part: self._new(SCORE_COLUMNS) for part in evaluator.parts}
        self._details = self._new(dict(evaluator.details))
        self._usage = self._new(USAGE_COLUMNS if evaluator.asks else {})
        if self._usage:
            self._usage["cached"] = [False] * length
        self._has_own_score = False

    def is_filled(self, position: int) -> bool:
        return self._errors[position] is not NOT_RUN

    def fill(self, position: int, scores: Scores) -> bool:
        """Keep a row's scores. False if it failed, wholly or in part."""
        if isinstance(scores, Score):
            self._has_own_score |= scores.error is None
            self._write(self._own, position, scores)
        else:
            for part, score in scores.items():
                if part not in self._parts:
                    self._parts[part] = self._new(SCORE_COLUMNS)
                self._write(self._parts[part], position, score)
            error = first_error(scores)
            self._errors[position] = error and encodable(error)
        return self._errors[position] is None

    def fill_usage(self, position: int, usage: Usage) -> None:
        if usage.models and (columns := self._usage):
            columns["model"][position] = " + ".join(usage.models)
            columns["cached"][position] = usage.cached
            columns["tokens"][position] = usage.tokens
            columns["cost_usd"][position] = usage.cost_usd
            columns["seconds"][position] = usage.seconds

    def columns(self, prefix: str = "") -> dict[str, tuple[Dtype, MutableSequence[Any]]]:
        """The columns by name, each with its dtype, for `frame_like`."""
        own = self._own if self._has_own_score or not self._parts else {"error": self._errors}
        dtypes = {**SCORE_COLUMNS, **USAGE_COLUMNS, **self.evaluator.details}
        columns: dict[str, tuple[Dtype, MutableSequence[Any]]] = {}
        for part, scores in self._parts.items():
            for position, error in enumerate(self._errors):
                if error and scores["label"][position] is None and math.isnan(scores["score"][position]):
                    scores["error"][position] = scores["error"][position] or error
            columns |= {f"{prefix}{part}_{name}": (dtypes[name], values) for name, values in scores.items()}
        for name, values in {**own, **self._details, **self._usage}.items():
            columns[prefix + name] = (dtypes[name], values)
        return columns

    def _new(self, dtypes: dict[str, Dtype]) -> dict[str, MutableSequence[Any]]:
        return {name: empty_column(dtype, self._length) for name, dtype in dtypes.items()}

    def _write(self, columns: dict[str, MutableSequence[Any]], position: int, score: Score) -> None:
        columns["error"][position] = score.error and encodable(score.error)
        if score.label is not None:
            columns["label"][position] = encodable(str(score.label))
        if score.score is not None:
            columns["score"][position] = score.score
        if score.confidence is not None:
            columns["confidence"][position] = score.confidence
        if score.explanation is not None:
            columns["explanation"][position] = encodable(str(score.explanation))
        if score.details:
            for name, values in self._details.items():
                if score.details.get(name) is not None:
                    values[position] = score.details[name]
