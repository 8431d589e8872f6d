"""A text as its whole words and numbers, in any script."""

from __future__ import annotations

import re
import string
import unicodedata

from evalkit.evaluators.numerals import CURRENCY

# Thai to Myanmar, Khmer, Chinese and Japanese have no spaces, and Korean joins its particles to the word.
_UNSPACED = r"\u0e00-\u109f\u1780-\u17ff\u3000-\ud7ff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
# `\w` leaves out combining marks, such as the vowel signs of Hindi.
_MARKS = "".join(chr(code) for code in range(0x1E00) if unicodedata.category(chr(code))[0] == "M")
_LETTER = rf"(?![{_UNSPACED}])(?:[^\W_]|[{_MARKS}])"
# A number begins with a minus or a point unless that joins it to what stands before, as in 3-5, 3%-5% and No.5.
_APART = rf"(?<!{_LETTER})(?<![-.%°)])"
_SIGN = rf"{_APART}(?:-\.?|\.)(?=\d)"
_DEBT = re.compile(rf"(?=-){_APART}-([a-z]{{0,3}}{CURRENCY}) ?(?=\.?\d)")  # -$5, -US$5, -€ 5
_WORD = re.compile(rf"(?:{_SIGN})?(?:{_LETTER}|(?<=\d)[.,](?=\d))+|\S")
_THOUSANDS = re.compile(r"(?<=\d)(?<!\b0)[,\u00a0\u202f](?=(?:\d\d,){0,4}\d{3}(?!\d))")
_LIST = re.compile(r"(?<!\d)(?:\d+(?:,\d+){2,}|[1-9]\d?,(?:19|20)\d\d\b)")  # or a date, as in Dec 5,2024
_DECIMAL = re.compile(r"(-?)(\d*)[.,](\d+)")
# Typeset apostrophes, quotes and dashes, and full-width digits and letters, as a keyboard has them.
_PLAIN = {"'": "\u2018\u2019\u02bc", '"': "\u201c\u201d", "-": "\u2010\u2011\u2012\u2013\u2212"}
_TYPED = {ord(mark): plain for plain, marks in _PLAIN.items() for mark in marks}
_TYPED |= {ord(plain) + 0xFEE0: plain for plain in string.digits + string.ascii_lowercase + "$%-"}


def words(text: str) -> str:
    """Each word, number and other character between spaces, so that `in` finds only whole ones.

    >>> words("Só 1,200.50 ou -.5 円です")
    ' só 1200.5 ou -0.5 円 で す '
    """
    text = _DEBT.sub(r"\1-", unicodedata.normalize("NFC", text.casefold()).translate(_TYPED))
    text = _LIST.sub(lambda found: found[0].replace(",", ", "), _THOUSANDS.sub("", text))
    return " ".join(["", *map(_shortest, _WORD.findall(text)), ""])


def _shortest(word: str) -> str:
    number = _DECIMAL.fullmatch(word)
    return f"{number[1]}{number[2] or 0}.{number[3]}".rstrip("0").rstrip(".") if number else word
