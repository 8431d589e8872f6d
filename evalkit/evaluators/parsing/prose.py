"""Verdicts given in text: after a marker, at the head of a line, or in a plain statement."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from evalkit.evaluators.parsing import words as w
from evalkit.evaluators.parsing.candidate import Candidate, Rank
from evalkit.evaluators.parsing.grammar import CLOSE, OPEN, SENTENCE, Grammar, pattern

_QUOTATION = pattern(
    r"""(?<!\w)(?:"[^"\n]{1,400}+"|"\w[^"]{1,400}+(?<=\S)"(?!\w)|“[^“”]{1,400}+”|«[^«»]{1,400}+»"""
    r"""|'(?:[^'\n]|(?<=\w)'(?=\w)){1,400}+'(?!\w)"""
    r"|(?<!`)`[^`\n]{1,400}+`)|「[^「」]{1,400}+」|^>.*+|~~[^~\n]{1,400}+~~"
    rf"|(?<=<)(?P<echoed>{w.ECHOED})>[^<]{{1,2000}}+(?=</(?P=echoed)>\s*+\w)"
)
_MORE_THAN_A_RAIL = re.compile(r"[:<~]|\[\[|[.!?,] |^>")
# Each of these is matched against the text just before a candidate.
_REPORTED = pattern(
    rf"\b(?:(?<!as ){w.REPORTING}(?: [\w']+){{0,2}}|if(?: [\w']+){{0,6}}|{w.NEGATION}(?:(?: \w+){{0,3}} (?:the|a))?)"
    rf"(?: |:\s+(?:```\w*\s+)?|(?<=says|said), ){OPEN}\Z"
)
_SOMEONE_ELSES = pattern(rf"\b{w.OTHER}[ _](?:final )?[*_]*\Z")
_CLAUSE_START = pattern(rf"(?:^|[.!?,;:|。>—-]|\b(?:my|the|{w.THEREFORE}))[^\w\n]*_*\Z")
_LINE_START = pattern(r"^[^\w\n]*_*\Z")
_RUNS_ON = pattern(rf"\b(?:{w.NEGATION}|{w.HEDGE}|or|\w+-) *\n *\Z")
_OF_A_PART = pattern(rf"^[^\w\n]*(?:{w.NUMBERED} \d+[^\w\n]*\n?|or\n)[^\w\n]*\Z")
_SUPPOSED = pattern(rf"(?:{SENTENCE}|[,;] |\b(?:but|and) ){w.SUPPOSING}\b[^.!?;\n]*\Z")
# Any other opening clause may narrow a statement, as "For part (a)," and "According to the student," do.
_UNQUALIFIED = pattern(
    rf"(?:{SENTENCE}(?:(?:yes|no), )?|; |{w.REASONS}[*_]*:[*_]* "
    rf"|\b(?:{w.THEREFORE}|{w.GROUNDS}|according to the {w.ADDRESSED})\b[^.!?\n]*)\Z"
)
_DENIED = pattern(rf"\b(?:{w.NEGATION}|{w.OTHER}|{w.HEDGE}|if|might|could|may|for(?= an? \Z))(?: [\w']+){{0,3}} \Z")
_RANGE = r"\d{1,2} ?(?:-|–|to) ?"
_SCALE_BEFORE = pattern(rf"(?:(?:\(|\bscale (?:of|from) ){_RANGE}|\b{w.RATING} \(?out of )(\d+)\)?[^\w\n]*\Z")
# And these against the text after it.
_SCALE_AFTER = pattern(rf"{CLOSE}\((?:out of |on a (?:scale (?:of|from) )?(?:{_RANGE})?)(\d+)")
_LINE_END = pattern(r"[.!。]?[ *_`\"'”]*+$")
_HEADING = pattern(r"[.:(—–-]|(?<=\) )")
_SHORT = pattern(r"\s{0,9}+(?:\S{1,40}+ {0,9}+){0,4}$")
_NEW_SENTENCE = re.compile(r"[.!?]\s++\S|\n\s*+\S")
_TURN = pattern(rf"[^.!?\n]{{0,400}}+[.!?\s]++{OPEN}{w.HOWEVER}\b")
_BUT = pattern(rf",? ?{w.HOWEVER}\b")
_CLOSING_TAG = pattern(rf"(?:\s*+</\w+>|[.!。,;:—–-]{CLOSE})?")


def unquoted(text: str) -> str:
    """The text with its quotations struck out, since a verdict in one is someone else's. The length is unchanged."""
    size = len(text.strip())

    def strike(found: re.Match[str]) -> str:
        quoted = len(found[0]) < size - 1 and _MORE_THAN_A_RAIL.search(found[0])
        return "…" * len(found[0]) if quoted else found[0]

    return _QUOTATION.sub(strike, text)


def reported(text: str, position: int) -> bool:
    """Whether what starts here is only cited, as after "the submission ends with"."""
    return _before(_REPORTED, text, position)


def supposed(text: str, position: int) -> bool:
    """Whether this place is in a sentence that only supposes, as after "If the date were right,"."""
    return _before(_SUPPOSED, text, position, reach=400)


def marked(text: str, grammar: Grammar) -> Iterator[Candidate]:
    """A candidate for each marker that is the judge's own."""
    for marker in grammar.marker.finditer(text):
        start = marker.start()
        if marker["tag"]:
            if text[start - 1 : start] != "<":
                continue
            start -= 1
        if marker["heading"] is not None and not _before(_LINE_START, text, start):
            continue
        value = grammar.value.match(text, marker.end())
        strict = bool(marker["verdict"] or (marker["rating"] and grammar.numeric))
        if not (value or strict or marker["final"]):
            continue
        if any(_before(cue, text, start) for cue in (_REPORTED, _SOMEONE_ELSES, _OF_A_PART)):
            continue
        # "Final verdict" outranks "Verdict". "Final answer" only equals it: it may be the answer that is judged.
        rank = Rank.FINAL if marker["overall"] else Rank(Rank.LOOSE + strict + bool(marker["final"]))
        opens_clause = marker["tag"] or marker["box"] or _before(_CLAUSE_START, text, start)
        if value and (opens_clause or (rank > Rank.LOOSE and not _BUT.match(text, value.end()))):
            yield _candidate(rank, value, grammar, start)
        elif not value and opens_clause:
            # A few words are an off-list verdict. A whole sentence may be the reason for one given elsewhere.
            short = strict and _SHORT.match(text, marker.end()) and marker["heading"] is None
            yield Candidate(rank if short else Rank.LEADING, None, marker.span())


def leading(text: str, grammar: Grammar) -> Iterator[Candidate]:
    """A candidate for a rail that opens the reply, has a line to itself, or is the last sentence."""
    first, last = _extent(text)
    opening, headings, second = None, set(), _NEW_SENTENCE.search(text, first, last)
    for found in grammar.leading.finditer(text):
        starts_line = text[found.start() - 1 : found.start()] in ("", "\n")
        line_end = _LINE_END.match(text, found.end())
        if starts_line and not line_end and _HEADING.match(text, found.end()):
            headings.add(grammar.rail(found["rail"]))
        if grammar.numeric and found["rail"].isalpha() and not line_end:
            continue
        if found["option"] and (text.startswith(":", found.end()) or ("#" in found[0] and found.end() < last)):
            continue  # "Response A:" heads the remarks on it.
        if found.start() <= first:
            opening = _candidate(Rank.LOOSE if line_end else Rank.LEADING, found, grammar, found.start())
        elif line_end and (starts_line or line_end.end() >= last):
            # After a question in mid-reply, a rail answers that question.
            asked = text[max(found.start() - 3, 0) : found.start()].rstrip().endswith("?")
            if asked and second and second.end() <= found.start():
                continue
            if not any(_before(cue, text, found.start()) for cue in (_REPORTED, _RUNS_ON, _OF_A_PART)):
                yield _candidate(Rank.LEADING, found, grammar, found.start())
    # Lines such as "A: terse" and "B: thorough" describe the options.
    if opening and not (len(headings) > 1 and opening.rank is Rank.LEADING):
        yield opening


def stated(text: str, grammar: Grammar) -> Iterator[Candidate]:
    """A candidate for each unhedged statement about the whole, if the reply opens or concludes with it."""
    first, last = _extent(text)
    breaks = [found.start() for found in _NEW_SENTENCE.finditer(text, first, last)]
    finished = text[:last].rstrip("*_`\"'”)").endswith((".", "!", "。", "…"))
    for found in grammar.statement.finditer(text):
        start = found.start()
        opens, closes = not breaks or found.end() <= breaks[0], not breaks or start > breaks[-1]
        whole = found["whole"] or found["judge"] or found["compared"] is not None
        concludes = found["therefore"] and (whole or (closes and not grammar.numeric))
        if not (concludes or (whole and (opens or closes)) or (start <= first and not breaks)):
            continue
        unqualified = (
            found["therefore"] or found["but"] or found["judge"] or _before(_UNQUALIFIED, text, start, reach=400)
        )
        if unqualified and not supposed(text, start) and not reported(text, start):
            undone = not closes and (not finished or _TURN.match(text, found.end()))
            rank = Rank.LEADING if concludes and closes else Rank.STATED
            yield Candidate(rank, None if undone else grammar.rail(found["rail"]), found.span("rail"))
    for found in grammar.rating.finditer(text) if grammar.numeric else ():
        if not any(_before(cue, text, found.start()) for cue in (_SUPPOSED, _DENIED, _REPORTED)):
            yield Candidate(Rank.STATED, grammar.rail(found["rail"]), found.span("rail"))


def off_scale(text: str, chosen: Candidate, grammar: Grammar) -> bool:
    """Whether a rating is given on another scale than the rails', as "Score (1-10): 4" is for 1 to 5."""
    if grammar.top is None:
        return False
    start, end = chosen.span
    scales = _SCALE_BEFORE.search(text, max(start - 80, 0), start), _SCALE_AFTER.match(text, end)
    return any(scale and float(scale[1]) != float(grammar.top) for scale in scales)


def _candidate(rank: Rank, found: re.Match[str], grammar: Grammar, start: int) -> Candidate:
    closing = _CLOSING_TAG.match(found.string, found.end())
    return Candidate(rank, grammar.rail(found["rail"]), found.span("rail"), (start, (closing or found).end()))


def _before(cue: re.Pattern[str], text: str, position: int, reach: int = 80) -> bool:
    return _found(cue, text[max(position - reach, 0) : position])


@lru_cache(maxsize=64)  # A model caught in a loop repeats one line many thousand times.
def _found(cue: re.Pattern[str], text: str) -> bool:
    return cue.search(text) is not None


def _extent(text: str) -> tuple[int, int]:
    return len(text) - len(text.lstrip()), len(text.rstrip())
