"""SQuAD's way to compare short answers (Rajpurkar et al., 2016), but with numbers kept whole."""

from __future__ import annotations

import re
import unicodedata

from evalkit.evaluators.numerals import CURRENCY, FRACTIONS, POWERS

# Later blocks of Unicode hold only compatibility forms, which NFKC maps here, and historic scripts.
_MARKS = re.escape("$`" + "".join(chr(code) for code in range(0x3100) if unicodedata.category(chr(code))[0] == "P"))
# A mark stays where it is part of a number: its sign, as in -$5 and -.5 too, its decimal point, or as in 1/2 and 3-5.
_PUNCTUATION = re.compile(
    rf"[{_MARKS}](?!(?<=-)(?<![^\W\d]-)(?:[a-z]{{0,2}}{CURRENCY}\.?|\.)\d)"
    r"(?:(?!\d)|(?<=,)(?=\d{3}\b)|(?<=[^\W\d].)|(?<!\d.)(?<![-.]))"
)
_POWER_OR_FRACTION = re.compile(rf"(?<=\d)(?=[{POWERS}{FRACTIONS}])")  # NFKC alone would make 102 of 10²
_UNSPACED = re.compile("([\u3040-\u30ff\u3400-\u9fff])")
_ARTICLES = frozenset(["a", "an", "the"])


def normalized(text: str) -> list[str]:
    """The words that count. An answer that is only an article or a mark, such as the choice "A", stays itself."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _POWER_OR_FRACTION.sub(" ", text))
        text = _UNSPACED.sub(r" \1 ", text.replace("−", "-").replace("–", "-"))
    words = _PUNCTUATION.sub("", text.casefold()).split()
    return [word for word in words if word not in _ARTICLES] or words or text.split()


def f1(given: list[str], wanted: list[str]) -> float:
    if given == wanted:
        return 1.0
    unmatched, shared = dict.fromkeys(wanted, 0), 0
    for word in wanted:  # quicker than making a Counter, for a short answer
        unmatched[word] += 1
    for word in given:
        if unmatched.get(word):
            unmatched[word] -= 1
            shared += 1
    return 2 * shared / (len(given) + len(wanted))
