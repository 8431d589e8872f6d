"""The numbers that a text writes, each with its sign and its scale."""

from __future__ import annotations

import re
import unicodedata
from decimal import Decimal

from evalkit.evaluators.parsing.grammar import plain

CURRENCY = r"[$¢-¥\u0e3f\u20a0-\u20c0]"
POWERS, FRACTIONS = "²³¹⁰-⁹", "¼-¾⅐-⅞"  # to stand in a character class
UNREAD = Decimal("Infinity")
"""Stands for an expression such as √2 or 1/3. It counts as a number, and is close to none."""

_WORDS = {"dozen": 12, "hundred": 100, "thousand": 10**3, "lakh": 10**5, "million": 10**6, "crore": 10**7}
_WORDS |= {"billion": 10**9, "trillion": 10**12, "mn": 10**6, "mio": 10**6, "bn": 10**9, "tn": 10**12}
_SIGNS = {"百": 100, "千": 10**3, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8}
_SCALES = _WORDS | _SIGNS | {"k": 10**3, "m": 10**6, "mm": 10**6, "b": 10**9, "t": 10**12}
_SCALE = re.compile(rf"\s?(?:((?ai:{'|'.join(_WORDS)}))s?\b|([{''.join(_SIGNS)}])(?![克米瓦卡]))")  # 千米 is a unit
# "5m" and "300 K" have units, but "$5m" and "$300 K" have scales.
_LETTER, _MONEY_LETTER = re.compile(r"([kKMB])\b"), re.compile(r" ?((?ai:mm|[kmbt]))\b(?!-\w)")
_SCALE_OR_UNIT = re.compile(r"(\d) ?(?ai:mm|[kmbt])\b")
# Digits that follow a Latin letter are part of a name, as in H2O. Chinese puts no space before a number.
# The first character is taken before it is checked, which lets the search skip quickly to it.
_DIGITS = re.compile(
    r"[.\d](?<![A-Za-z\d_].)(?<!\d\..)(?:(?<=\d)(?:\d{0,2}(?:,\d{3})+(?!\d)|\d*)(?:\.\d+)?|(?<=\.)(?<!\.\.)\d+)"
    r"(?:[eE][-+]?\d{1,3})?"
)
_BEFORE = re.compile(
    rf"(?:(?P<root>(?:[√∛]|sqrt) ?[({{]?)|(?P<minus>(?<![A-Za-z\d_.])(?:-|(?i:minus|negative) ))?"
    rf"(?P<money>[A-Z]{{0,2}}{CURRENCY} ?)?)\Z"
)
_BARE = re.compile(r"\A|(?<=[A-Za-z\d.,:;] )(?<!minus )(?<!negative )(?<!sqrt )", re.IGNORECASE)  # spares that search
_AFTER = re.compile(rf" ?(?P<fraction>[{FRACTIONS}])|[{POWERS}⁻π√]|\\pi\b|[/⁄^]\{{?\d| and a (?:half|quarter)\b")


def numbers(text: str) -> set[Decimal]:
    """As decimals, so that 1.1 is within 0.1 of 1, and long integers keep every digit.

    Examples:
        >>> [int(number) for number in sorted(numbers("From minus 5 to $2.5M"))]
        [-5, 2500000]
    """
    if not text.isascii():
        text = plain(text).replace("–", "-")
    return {_value(text, found) for found in _DIGITS.finditer(text)}


def without_letters(text: str) -> str | None:
    """The text less each letter that was taken for a scale but may be a unit, as in "300K". `None` if it has none."""
    bare, count = _SCALE_OR_UNIT.subn(r"\1", text)
    return bare if count else None


def _value(text: str, digits: re.Match[str]) -> Decimal:
    value, (start, end) = Decimal(digits[0].replace(",", "")), digits.span()
    before = None if _BARE.match(text, start) else _BEFORE.search(text, max(start - 13, 0), start)
    root, minus, money = before.groups() if before else (None, None, None)
    after = _AFTER.match(text, end)
    if root or (after and not after["fraction"]):
        return UNREAD
    if after:
        value, end = value + Decimal(str(unicodedata.numeric(after["fraction"]))), after.end()
    scale = (_MONEY_LETTER if money else _LETTER).match(text, end) or _SCALE.match(text, end)
    while scale and scale.start() < end + 30:  # "5 hundred thousand" has two
        value *= _SCALES[scale[scale.lastindex or 0].lower()]
        scale = _SCALE.match(text, scale.end())
    return value.copy_negate() if minus else value
