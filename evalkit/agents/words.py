"""A text as its whole words and numbers, in any script."""

from __future__ import annotations

import re
import unicodedata

# Thai to Myanmar, Khmer, Chinese and Japanese have no spaces, and Korean joins its particles to the word.
_UNSPACED = r"\u0e00-\u109f\u1780-\u17ff\u3000-\ud7ff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
# `\w` leaves out combining marks, such as the vowel signs of Hindi.
_MARKS = "".join(chr(code) for code in range(0x1E00) if unicodedata.category(chr(code))[0] == "M")
_LETTER = rf"(?![{_UNSPACED}])(?:[^\W_]|[{_MARKS}])"
# A number begins with a minus or a point unless that joins it to what stands before, as in 3-5, 3%-5% and No.5.
_SIGN = rf"(?<!{_LETTER})(?<![-.%°)])(?:-\.?|\.)(?=\d)"
_WORD = re.compile(rf"(?:{_SIGN})?(?:{_LETTER}|(?<=\d)[.,](?=\d))+|\S")
_THOUSANDS = re.compile(r"(?<=\d)(?<!\b0)[,\u00a0\u202f](?=(?:\d\d,){0,4}\d{3}(?!\d))")
_LIST = re.compile(r"(?<!\d)\d+(?:,\d+){2,}")
_DECIMAL = re.compile(r"(-?)(\d*)[.,](\d+)")


def words(text: str) -> str:
    """Each word, number and other character between spaces, so that `in` finds only whole ones.

    >>> words("Só 1,200.50 ou -.5 円です")
    ' só 1200.5 ou -0.5 円 で す '
    """
    text = re.sub("[\u2212\u2013]", "-", unicodedata.normalize("NFC", text.casefold()))
    text = _LIST.sub(lambda found: found[0].replace(",", ", "), _THOUSANDS.sub("", text))
    return " ".join(["", *map(_shortest, _WORD.findall(text)), ""])


def _shortest(word: str) -> str:
    number = _DECIMAL.fullmatch(word)
    return f"{number[1]}{number[2] or 0}.{number[3]}".rstrip("0").rstrip(".") if number else word
