"""English text as sentences and as comparable words."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from evalkit.core.cells import as_text, plain, readable

# A longer stretch with no sentence end is split between words, so that every piece fits a model.
_LONGEST_SENTENCE = 500

_TITLES = "Mr Mrs Ms Dr Prof St Mt Jr Sr Gen Gov Sen Rep Lt Col Sgt Capt Rev vs approx e.g i.e"
_BEFORE_NUMBERS = "No Jan Feb Mar Apr Aug Sep Sept Oct Nov Dec Fig pp"
_BOUNDARY = re.compile(
    r"[.!?]+[\"'”’)\]]*(?=\s+[^\sa-z])|(?<=[a-z)\d]{2})[.!?](?=[A-Z][a-z ])|(?<=[a-z ]{3})[.!?](?=\s)|[。！？]"
)
_NO_END = re.compile(
    rf"(?:\b(?:{'|'.join(map(re.escape, _TITLES.split()))}|[A-Z])\.\s"
    rf"|\b(?:{'|'.join(_BEFORE_NUMBERS.split())})\.\s(?=\d)"
    r"|\b(?:etc|Inc|Ltd|Corp|lbs|min|tsp|tbsp)\.\s(?=[a-z])"
    r"|^\s*1\.\s)"  # an answer or a list of one: either way it is read with what follows
)
_MARKER = re.compile(
    r"\s*(?:(?P<sign>[-+])\s(?=\d++(?!:))|(?!>\s+[-$€£]?\d)[-*•+>#]+\s|•"
    r"|(?P<item>\d{1,2})[.)]\s(?=\s*\S)|(?:step|passage) ?\d+\s*:"
    r"|(?:step|passage|option|question|method) ?(?P<named>\d{1,3})\s*[:.)-](?!\d))\s*",
    re.IGNORECASE,
)
_WORD = re.compile(r"(?:(?<![^\s(])-)?\d+(?:,\d{3})*(?:\.\d+)?|[^\W\d_]+(?:['’][^\W\d_]+)?")
_SUFFIX = re.compile(r"(?<=\w{3})(?:ations?|ings?|ie[sd]|ed|es|ly|(?<!s)s|e|y)$")
_NEGATION = re.compile(r"\b(?:no|not|never|none|nor|neither|nobody|nothing|cannot|without)\b|n['’]t\b", re.IGNORECASE)

_FUNCTION_WORDS = """a an the and or but if then than so as at by for from in into of on onto to with within about over
    is are was were be been being am do does did done has have had having can could may might must shall should will
    would it its this that these those there here he she they them his her their him we us our you your i me my who whom
    whose which what when where why how also too very just such some any each other both either own same while because
    however additionally therefore thus overall finally furthermore moreover including include includes like well up out
    yes no not nor cannot don't doesn't didn't isn't aren't wasn't weren't won't can't hasn't haven't one s"""
_STOP_WORDS = frozenset(_FUNCTION_WORDS.split())

# Words with which any answer is organised. They add no fact, so an answer may use them though the reference does not.
_DISCOURSE = """provide follow specific main step question answer use using used important ensure mention due make sure
    passage consider through refer necessary information first next last after before method based need amount involve
    determine another help various state start factor more addition additional type option vary several describe example
    alternatively depend rather purpose result typically generally usually often process associated way different
    according similar potential certain known multiple primarily case note further article summary discuss highlight
    report say said explain suggest despite during between among many key related regarding"""

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 20 + 10 * step for step, word in enumerate(_TENS.split())
}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1e3, "million": 1e6, "billion": 1e9, "bn": 1e9, "trillion": 1e12}


def passages(cell: Any, variable: str = "reference") -> list[str]:
    """A cell as texts: one for each item of a list, else one in all."""
    cell = readable(plain(cell), variable)
    return [as_text(item) for item in (cell if isinstance(cell, list) else [cell]) if plain(item) is not None]


def sentences(text: str) -> list[str]:
    """Sentences and list items in order, without bullets or item numbers."""
    found = []
    for line, first in _past_markers(text.strip().splitlines()):
        abbreviations = {match.end() - 1 for match in _NO_END.finditer(line, first)}
        ends = [match.end() for match in _BOUNDARY.finditer(line, first) if match.end() not in abbreviations]
        for start, end in zip([first, *ends], [*ends, len(line)], strict=True):
            sentence = line[start:end].strip()
            found += textwrap.wrap(sentence, _LONGEST_SENTENCE) if len(sentence) > _LONGEST_SENTENCE else [sentence]
    return [sentence for sentence in found if _WORD.search(sentence)]


def _past_markers(lines: list[str]) -> list[tuple[str, int]]:
    """Each line, and where its text starts. What begins no list is text: "42. It is so", "Option 2.", "- 5 degrees"."""
    markers = {at: marker for at, line in enumerate(lines) if (marker := _MARKER.match(line))}
    numbered = [(at, int(number)) for at, one in markers.items() if (number := one["item"] or one["named"])]
    if numbered:
        at, first = numbered[0]
        goes_on = len(numbered) > 1 and numbered[1][1] >= first
        if not (goes_on or (at and markers[at]["item"] == "1")):
            del markers[at]
    if len(markers) == 1 and all(marker["sign"] for marker in markers.values()):
        markers.clear()
    return [(line, markers[at].end() if at in markers else 0) for at, line in enumerate(lines)]


def words(text: str) -> list[str]:
    """Words and numbers in order, in lower case and without accents."""
    if not text.isascii():
        text = "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
    return _WORD.findall(text.replace("’", "'").replace("−", "-").casefold())


def terms(text: str) -> list[str]:
    """The stems of the content words, and each number in one spelling.

    Examples:
        >>> terms("She planted twenty-five trees for $1.5 million")
        ['plant', '25', 'tre', '1500000']
    """
    found: list[str] = []
    previous = ""
    for word in words(text):
        after_number = is_number(previous) or previous in _NUMBERS or previous in _SCALES
        if word in _SCALES:
            count = float(found.pop()) if after_number and previous != "one" else 1
            found.append(f"{count * _SCALES[word]:.15g}")
        elif previous in _TENS.split() and 0 < _NUMBERS.get(word, 0) < 10:
            found.append(str(int(found.pop()) + _NUMBERS[word]))
            word = "0"
        elif is_number(word):
            found.append(f"{float(word.replace(',', '')):.15g}")
        elif stem := _stem(word):
            found.append(stem)
        previous = word
    return found


def informative(found: Iterable[str]) -> set[str]:
    """Those terms that can carry a fact."""
    return set(found) - _discourse()


@cache
def _discourse() -> set[str]:
    return set(terms(_DISCOURSE))


def names(sentence: str) -> set[str]:
    """The capitalised terms. The first word may be no name, but cannot be told from one."""
    return {term for word in _WORD.findall(sentence) if word[0].isupper() for term in terms(word)}


def is_number(term: str) -> bool:
    """Whether a term stands for a number."""
    return term.removeprefix("-")[:1].isdecimal()


def is_negated(text: str) -> bool:
    """Whether a text holds a word of negation."""
    return bool(_NEGATION.search(text))


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str | None:
    word = word.removesuffix("'s")
    if word in _STOP_WORDS or word.endswith(("'re", "'ll", "'ve", "'d", "'m")) or word in ("st", "nd", "rd", "th"):
        return None
    if word in _NUMBERS:
        return str(_NUMBERS[word])
    return re.sub(r"(\w)\1$", r"\1", _SUFFIX.sub("", word))[:8]
