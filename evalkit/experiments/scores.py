"""Evaluators and their scores as they are stored, and back."""

from __future__ import annotations

import dataclasses
import hashlib
from contextlib import suppress
from typing import Any

import orjson

from evalkit.core.frames import Columns, Row
from evalkit.core.score import Score
from evalkit.evaluators.base import Asks, Evaluator, Scores
from evalkit.evaluators.results import Results
from evalkit.models.remote import RemoteModel
from evalkit.runtime.run import Run
from evalkit.runtime.usage import Usage
from evalkit.store.values import decode, encode

_FIELDS = [field.name for field in dataclasses.fields(Score)]


def definition(evaluator: Evaluator, run: Run, columns: Columns | None) -> dict[str, Any]:
    """What can be told of an evaluator without its code: enough to read its scores, and to see that it changed."""
    sources = {name: (columns or {}).get(name, name) for name in evaluator.inputs}
    return {
        "inputs": {name: None if callable(source) else source for name, source in sources.items()},
        "higher_is_better": evaluator.higher_is_better,
        "parts": list(evaluator.parts),
        "details": dict(evaluator.details),
        "asks": [
            {
                "model": run.model_for(template, model).name,
                "template": template and template.text,
                "rails": template and dict(zip(template.rails, template.scores, strict=True)),
            }
            for template, model in evaluator.asks
        ],
        "fingerprint": _fingerprint(evaluator, run),
    }


def differ(one: dict[str, Any], other: dict[str, Any], *keys: str) -> bool:
    """Whether two stored dicts differ in these keys, or in any. What an earlier release left out is not compared."""
    return any(one[key] != other[key] for key in keys or one if key in one and key in other)


def request_params(asks: Asks, run: Run) -> str:
    """A hash of what these models are sent besides the prompt. Not their address, which a restart may change."""
    models = [run.model_for(*asked) for asked in asks]
    return hashed([model.params if isinstance(model, RemoteModel) else {} for model in models])


def _fingerprint(evaluator: Evaluator, run: Run) -> str:
    """A hash of what else can change a verdict: the models' parameters, the examples and the system instruction."""
    found: list[Any] = [request_params(evaluator.asks, run)]
    found += [template.examples for template, _ in evaluator.asks if template]
    if evaluator.prompt:
        with suppress(Exception):  # a user's own prompt may need real cells
            found.append(evaluator.prompt({name: f"{{{name}}}" for name in evaluator.inputs}).messages)
    return hashed(found)


def hashed(value: Any) -> str:
    """Only a hash is stored, since a model's parameters may hold a key."""
    return hashlib.sha256(orjson.dumps(orjson.loads(encode(value)), option=orjson.OPT_SORT_KEYS)).hexdigest()


def encode_scores(scores: Scores, usage: Usage) -> str:
    """One row's `{"score": ...}` or `{"parts": {name: ...}}`, with `"usage"` if a model was asked."""
    stored: dict[str, Any]
    if isinstance(scores, Score):
        stored = {"score": _known(scores)}
    else:
        stored = {"parts": {part: _known(score) for part, score in scores.items()}}
    if usage.models:
        names = ("calls", "hits", "tokens", "cost_usd", "seconds")
        stored["usage"] = {"models": list(usage.models)} | {name: getattr(usage, name) for name in names}
    return encode(stored)


def decode_scores(text: str) -> tuple[Scores, Usage]:
    stored = decode(text)
    usage = Usage(**stored["usage"] | {"models": tuple(stored["usage"]["models"])}) if "usage" in stored else Usage()
    if "score" in stored:
        return Score(**stored["score"]), usage
    return {part: Score(**fields) for part, fields in stored["parts"].items()}, usage


def empty_results(name: str, defined: dict[str, Any], length: int) -> Results:
    """The columns that the evaluator with this definition had."""
    asks = ((None, None),) * len(defined["asks"])
    return Results(Evaluator(_gone, name=name, parts=defined["parts"], details=defined["details"], asks=asks), length)


async def _gone(row: Row, run: Run) -> Scores:
    raise NotImplementedError("An evaluator's code is not stored.")


def _known(score: Score) -> dict[str, Any]:
    return {name: value for name in _FIELDS if (value := getattr(score, name)) is not None}
