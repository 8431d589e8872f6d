"""Finding the JSON objects in a reply, and mending the slips that models make in them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from evalkit.evaluators.parsing import prose
from evalkit.evaluators.parsing.grammar import pattern, plain
from evalkit.evaluators.parsing.thinking import REASONING, without_thinking
from evalkit.evaluators.parsing.withdrawal import has_second_thoughts

_KEY = r""""(?:[^"\\\n]|\\.){0,1000}+"|['“][^'”\n]{0,100}+['”]|\w++"""
_START = re.compile(rf"\{{\s*+(?://[^\n{{]*+\s*+)?(?:{_KEY})\s*+:|\{{(?<=\n\{{)\}}")
# A quotation mark ends a string only where JSON could go on, so unescaped ones within a sentence stay text.
_GOES_ON = r"""[ \t]*+(?:[:}\]\r\n]|/[/*]|\Z|,\s*+(?:["'“{}\[\]/\d-]|\w++\s*+:|true|false|null|\Z))"""
_STRINGS = "|".join(
    rf"{left}(?:[^{right}\\]++|\\.|{right}(?!{_GOES_ON}))*+{right}?" for left, right in ('""', "''", "“”")
)
_TOKEN = re.compile(rf"(?P<string>{_STRINGS})|//[^\n]*+|/\*.*?(?:\*/|\Z)|(?P<word>[\w.+-]++)|(?P<mark>\S)", re.DOTALL)
_ESCAPE = re.compile(r"""(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\'|["\\]""")
_LITERAL = re.compile(r"true|false|null|-?\d[\d.eE+-]*")
_PYTHON = {"True": "true", "False": "false", "None": "null"}
# "Here is the example you asked for:" cites nobody, though it has words that do.
_PRESENTS = pattern(r"\b(?:here|below)(?: is| are|'s) (?:(?!what|sa(?:ys|id)|wr[io]te)[^.!?\n])*\s*(?:```\w*\s*)?\Z")


def _unambiguous(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(fields)
    if len(found) < len(fields) and any(found[key] != value for key, value in fields):
        raise ValueError("a key has two different values")
    return found


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_unambiguous)


def parse_json(text: str) -> dict[str, Any] | None:
    """The one JSON object in a reply: plain, fenced or among prose, and outside any reasoning block.

    Valid JSON is read untouched. Otherwise trailing or missing commas, comments, other quotation marks, bare keys and
    Python's constants are mended. An object that was cut off is never completed. Two objects that differ give `None`,
    and so do two values for one key. As with a verdict, an object that is only cited or is taken back does not count.

    Examples:
        >>> parse_json("Here it is: {'city': 'Lisbon',}")
        {'city': 'Lisbon'}
    """
    text = REASONING.sub("", without_thinking(text))
    if isinstance(whole := decoded(text, _DECODER), dict):
        return whole
    found, position, spoken = None, 0, plain(text)
    for start, end, value in objects(text, _DECODER):
        if value is None and '"' not in text[start:end]:
            continue  # Braces in prose, such as "{x: x > 0}".
        if prose.reported(spoken, start) and not _PRESENTS.search(spoken, max(start - 200, 0), start):
            continue
        if value is None or found not in (None, value):
            return None
        found, position = value, end
    return None if found is None or has_second_thoughts(prose.unquoted(spoken[position:])) else found


def objects(text: str, decoder: json.JSONDecoder) -> Iterator[tuple[int, int, Any]]:
    """The start, end and value of each outermost object. The value is `None` if it is cut off or beyond repair."""
    end, failures = 0, 0
    while opening := _START.search(text, end):
        start, value = opening.start(), None
        # A decoding error costs time in proportion to the whole text, so a host of them goes straight to mending.
        if failures < 100:
            with suppress(ValueError, RecursionError):
                value, end = decoder.raw_decode(text, start)
        if value is None:
            end, failures = _end(text, start), failures + 1
            value = decoded(mended(text[start:end]), decoder) if text[end - 1] == "}" else None
        yield start, end, value


def value_span(text: str, span: tuple[int, int], key: str) -> tuple[int, int] | None:
    """Where the object at `span` spells the value of its outermost `key`, without the quotation marks."""
    tokens = [token for token in _TOKEN.finditer(text, *span) if token.lastgroup and token[0] != "["]
    depth, places = 0, []
    for name, colon, value in zip(tokens, tokens[1:], tokens[2:], strict=False):
        depth += (name[0] == "{") - (name[0] == "}")
        if colon[0] == ":" and not value["mark"] and name[0].strip("\"'“”") == key:
            quote = bool(value["string"])
            places.append((depth, (value.start() + quote, value.end() - quote)))
    return min(places)[1] if places else None


def mended(source: str) -> str:
    """The same keys and values, written as JSON."""
    written: list[str] = []
    for token in _TOKEN.finditer(source):
        piece = token[0]
        if token.lastgroup is None or piece == ",":
            continue
        if token["string"]:
            closed = len(piece) > 1 and piece[-1] in "\"'”"
            body = _ESCAPE.sub(_escaped, piece[1:-1] if closed else piece[1:])
            piece = f'"{body}"' if closed else f'"{body}'
        elif token["word"]:
            piece = _PYTHON.get(piece) or (piece if _LITERAL.fullmatch(piece) else f'"{piece}"')
        if written and written[-1] not in "{[:" and piece not in "}]:":
            written.append(",")
        written.append(piece)
    return "".join(written)


def _escaped(found: re.Match[str]) -> str:
    return found[1] or ("'" if found[0] == "\\'" else "\\" + found[0])


def _end(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token["mark"] == "{") - (token["mark"] == "}")
        if not depth:
            return token.end()
    return len(text)


def decoded(source: str, decoder: json.JSONDecoder) -> Any:
    """The value of `source`, or `None` if it is not JSON or nests too deeply."""
    try:
        return decoder.decode(source)
    except (ValueError, RecursionError):
        return None
