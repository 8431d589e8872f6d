"""The verdict in a judge's reply."""

from __future__ import annotations

import re
from typing import NamedTuple

import orjson

from evalkit.evaluators.parsing import prose
from evalkit.evaluators.parsing import words as w
from evalkit.evaluators.parsing.candidate import Candidate, Rank
from evalkit.evaluators.parsing.fields import FIELDS, finished_fields, in_fields
from evalkit.evaluators.parsing.grammar import INVISIBLE, Grammar, grammar_of, pattern, plain
from evalkit.evaluators.parsing.objects import objects
from evalkit.evaluators.parsing.thinking import without_thinking
from evalkit.evaluators.parsing.withdrawal import retracts, withdrawn

# What holds no verdict: stray control tokens, HTML styling, a fence around the reply, and an element of reasons.
_WRAPPING = pattern(
    r"<\|\w{1,30}\|>|</?(?:b|strong|em|i|p|s)>|<end_of_turn>|\A\s*+```\w{0,9}$|^```\s*+\Z"
    rf"|<(?P<reasons>{w.REASONS})>(?s:.*?)(?:</(?P=reasons)>|(?=<{w.VERDICT}>)|\Z)"
)
_HIDDEN = "\u200b"  # The reply has no invisible character of its own.
# An unclosed brace in a sentence, as in the code under review, is no object that was cut off.
_SCRAP = re.compile(r"(?<=[^`]`)\{|(?<=\w )\{\s*+\w")
_REASONS_MARKUP = pattern(
    rf"</?{w.REASONS}>|(?:^|(?<=\s)(?=[*_]{{0,3}}(?-i:[A-Z])))[#*_ ]{{0,9}}{w.REASONS}[*_]{{0,3}}(?:[:：][*_]{{0,3}}|$)"
    r"|^```\w{0,9}$"
)


class Verdict(NamedTuple):
    """A rail, as the user spelled it, and the reasons that the reply gave for it."""

    label: str
    explanation: str | None = None


def parse_verdict(text: str, rails: tuple[str, ...]) -> Verdict | None:
    """The rail that a reply gives as its verdict, or `None` if it gives no clear one.

    Reasoning blocks and quotations are set aside. Of what remains, a JSON field, a tag or a marker such as `Label:`
    outranks a rail that opens the reply or stands alone, which outranks a statement such as "The answer is valid."
    There is no verdict if the highest rank disagrees with itself, is negated, hedged or off the list, or is taken
    back. A negated rail is never turned into its opposite.

    Examples:
        >>> parse_verdict("It looks invalid at first. **Label:** Valid", ("valid", "invalid"))
        Verdict(label='valid', explanation='It looks invalid at first.')
        >>> parse_verdict("not valid", ("valid", "invalid")) is None
        True
    """
    if text in rails:
        return Verdict(text)
    if verdict := _as_requested(text, rails):
        return verdict
    text = INVISIBLE.sub("", without_thinking(text)).strip()
    if verdict := _as_requested(text, rails):
        return verdict
    grammar = grammar_of(rails)
    word = text[1:-1] if text.startswith("<") and text.endswith(">") else text.removesuffix(".")
    if label := grammar.bare.get(text.casefold()) or grammar.bare.get(word.casefold()):
        return Verdict(label)
    chosen = choose(text, grammar)
    if chosen is None or chosen.label is None:
        return None
    return Verdict(chosen.label, chosen.explanation or _explanation(text, chosen))


def choose(text: str, grammar: Grammar) -> Candidate | None:
    """The candidate that is the verdict, in a reply with no reasoning block or invisible character."""
    candidates, text = _from_objects(text, grammar)
    text = _WRAPPING.sub(_blank, plain(text))
    candidates = [one for one in candidates if text[one.span[0]] != _HIDDEN]  # among the reasons, it is a draft
    text = prose.unquoted(text.replace(_HIDDEN, " "))
    if not candidates and not grammar.anywhere.search(text):
        return None
    candidates += prose.marked(text, grammar)
    if not any(candidate.rank > Rank.LOOSE for candidate in candidates):
        candidates += [*prose.leading(text, grammar), *prose.stated(text, grammar)]
    if not candidates:
        return None
    chosen = max(candidates, key=lambda candidate: (candidate.rank, candidate.span, candidate.label is None))
    for other in candidates:
        later = other.span > chosen.span
        # Only a marker settles a reply against what comes after it, and only until the next marker.
        reopens = other.rank is Rank.MARKED or (other.label and chosen.rank < Rank.MARKED)
        rival = other.rank == chosen.rank or (later and reopens)
        # An unreadable marker before the verdict is an echo of the format.
        if rival and other.label != chosen.label and (other.label or later):
            return None
    if chosen.label is None or withdrawn(text, chosen, grammar) or prose.off_scale(text, chosen, grammar):
        return None
    return chosen


def _blank(wrapping: re.Match[str]) -> str:
    """An element of reasons, or a control token, parts lines."""
    if wrapping["reasons"] or wrapping[0].startswith("<|"):
        return f"\n{_HIDDEN * (len(wrapping[0]) - 2)}\n"
    return " " * len(wrapping[0])


def _as_requested(text: str, rails: tuple[str, ...]) -> Verdict | None:
    """The short way for the JSON that the judge asks for, which is nearly every reply."""
    if not text.startswith("{") or text.count('"label"') != 1:
        return None
    try:
        fields = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    label, explanation = fields.pop("label", None), fields.pop("explanation", "")
    if fields or label not in rails or not isinstance(explanation, str):
        return None
    if explanation and not text.rstrip("} \n").endswith(f'"{label}"') and retracts(prose.unquoted(explanation)):
        return None
    return Verdict(label, explanation.strip() or None)


def _from_objects(text: str, grammar: Grammar) -> tuple[list[Candidate], str]:
    """The candidates in JSON objects, and the text with those objects blanked out."""
    candidates: list[Candidate] = []
    pieces, position = [], 0
    for start, end, fields in objects(text, FIELDS):
        if fields is None:
            if _SCRAP.match(text, start):
                continue
            fields = finished_fields(text[start:end])
        if not prose.reported(text, start):
            candidates += in_fields(fields, (start, end), grammar)
        pieces += [text[position:start], " " * (end - start)]
        position = end
    return candidates, "".join([*pieces, text[position:]])


def _explanation(text: str, chosen: Candidate) -> str | None:
    start, end = chosen.markup
    before, after = text[:start].rstrip("#*_|[ "), text[end:]
    rest = _REASONS_MARKUP.sub("", f"{before.rstrip()}\n{after.lstrip()}").strip()
    return rest if re.search(r"[^\W_]", rest) else None
