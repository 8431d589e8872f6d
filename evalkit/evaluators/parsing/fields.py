"""Verdicts given in the fields of a JSON object."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

from evalkit.evaluators.parsing import words as w
from evalkit.evaluators.parsing.candidate import Candidate, Rank
from evalkit.evaluators.parsing.grammar import INVISIBLE, KEY, Grammar, pattern, plain
from evalkit.evaluators.parsing.objects import decoded, mended
from evalkit.evaluators.parsing.prose import unquoted
from evalkit.evaluators.parsing.withdrawal import retracts

_KEY = pattern(rf"(?:(?:(?P<final>{w.FINAL})|predicted|my)[ _-]?)?(?:{KEY})")
_WRAPPER = pattern(rf"{w.WRAPPER}|{w.VERDICT}|{w.LOOSE}")
_REASONS = pattern(w.REASONS)


class Fields(tuple[tuple[str, Any], ...]):
    """An object's keys and values. A dict would hide a key that is given twice."""


FIELDS = json.JSONDecoder(strict=False, object_pairs_hook=Fields)


def finished_fields(source: str) -> Fields:
    """The fields that an object had finished when it was cut off. The 1 at the very end may have been a 10."""
    source = mended(source.rstrip("` \n"))
    if source.endswith('"') and (fields := decoded(source + "}", FIELDS)):
        return Fields(fields)
    endings = ('"}', "}", "0}", ":0}", '":0}')
    return Fields(next(filter(None, (decoded(source + ending, FIELDS) for ending in endings)), ())[:-1])


def in_fields(fields: Fields, span: tuple[int, int], grammar: Grammar, depth: int = 0) -> Iterator[Candidate]:
    """A candidate for each field that names a verdict. Other nested objects judge only a part."""
    reasons = next((_as_text(value) for key, value in fields if _REASONS.fullmatch(key)), None)
    for place, (key, value) in enumerate(fields):
        if isinstance(value, Fields):
            if depth < 3 and _WRAPPER.fullmatch(key):
                for inner in in_fields(value, span, grammar, depth + 1):
                    yield inner._replace(rank=min(inner.rank, Rank.LOOSE), explanation=inner.explanation or reasons)
        elif name := _KEY.fullmatch(key.strip()):
            label = _rail(value, grammar)
            if label and reasons and _taken_back(fields[place:], reasons):
                yield Candidate(Rank.MARKED, None, span)
            elif name["verdict"] or (label and name["final"]):
                yield Candidate(Rank.MARKED, label, span, span, key, reasons)
            elif label or (name["rating"] and grammar.numeric):
                yield Candidate(Rank.LOOSE, label, span, span, key, reasons)


def _taken_back(later: Iterable[tuple[str, Any]], reasons: str) -> bool:
    """Second thoughts in reasons that come before the verdict are how it was reached."""
    return any(_REASONS.fullmatch(key) for key, _ in later) and retracts(unquoted(reasons))


def _rail(value: Any, grammar: Grammar) -> str | None:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, bool):
        spellings = ["true", "yes"] if value else ["false", "no"]
    else:
        spellings = [plain(INVISIBLE.sub("", str(value))).strip()] if isinstance(value, str | int | float) else []
    found = next(filter(None, map(grammar.value.match, spellings)), None)
    return grammar.rail(found["rail"]) if found else None


def _as_text(value: Any) -> str | None:
    parts = value if isinstance(value, list) else [value]
    return "\n".join(part for part in parts if isinstance(part, str)).strip() or None
