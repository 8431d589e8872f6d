"""Whether the text after a verdict takes it back. That costs the row its label, and never gives it another."""

from __future__ import annotations

import re
from collections.abc import Iterator

from evalkit.evaluators.parsing import prose
from evalkit.evaluators.parsing import words as w
from evalkit.evaluators.parsing.candidate import Candidate, Rank
from evalkit.evaluators.parsing.grammar import CLOSE, Grammar, pattern

_CLAUSE = r"(?:^|(?<=[.!?。,;:(—–>])|(?<= -))[ *_(]{0,6}+(?=[a-z])"
_ENDS = rf"{CLOSE}(?:[.!?;:—]|,? though\b|$)"
_FILLERS = rf"(?:(?:{w.INTERJECTION}|{w.HOWEVER}|{w.FILLER}),? ){{0,4}}?"
_I = rf"I(?:'m|'ve|'d|'ll)?(?: {w.AUXILIARY}){{0,3}}"
_WRONG = rf"(?:{w.SURELY} )?(?:an? )?(?:{w.FAULTY}|(?:not|be) (?:quite )?(?:{w.SOUND}|the case)|too \w+)"
_OWN = (
    rf"(?:(?:that|this|the(?! (?:conclusion|classification)(?! above| I ))|my)(?: {w.EARLIER})? "
    rf"(?:{w.VERDICT}|{w.RATING}|assessment|conclusion)"
    rf"|my(?: {w.EARLIER})? (?:answer|\w+(?= was))|the answer(?= I ))(?: above| I (?:just )?gave(?: above)?)?"
)
_OUTRIGHT = "|".join(
    [
        w.RETRACTION,
        rf"{w.DISCARD} (?:(?:that|this|it|the above)(?:{_ENDS}|,)|what I|my |{_OWN})",
        rf"(?:{_I}|let me) {w.RECANTING}\b",
        rf"{_OWN} (?:(?:is|was) {_WRONG}|no longer|does(?: not|n't) (?:hold|stand|fit|apply|survive))\b",
        rf"my {w.EARLIER} (?:{w.VERDICT}|{w.RATING}|answer|assessment) was(?! {w.SOUND})",
        rf"that was (?:my {w.EARLIER} (?:impression|thought|instinct|reading)|an? \w+ on my part)",
        r"that(?:'s| is| was) (?:too (?:harsh|hasty|generous|lenient|strict)|the wrong call)",
        rf"I (?:refuse|decline)(?:{_ENDS}| to {w.REFUSING}| to grade)",
        # "That is wrong" alone is about the judged text. After "No," or "Hmm," it is about the verdict.
        rf"{w.INTERJECTION},? (?:that|this)(?:'s| is| was| can't| cannot) {_WRONG}\b",
        rf"{w.INTERJECTION},? (?:(?:it's )?the (?:opposite|reverse|other one|other way a?round)|not really|not quite)",
        rf"or (?:(?:maybe |perhaps )?not{_ENDS}|(?:is|does) it\?|so it seem)",
        rf"{_I} (?:(?:can't|cannot|don't)(?: \w+ly)? (?:tell|say|know|be sure)|not (?:sure|certain)|no idea){_ENDS}",
        r"there(?:'s| is) no way (?:for me )?to (?:tell|know)[.,]",
        rf"{_I} guessing|(?:that|this|it)(?:'s| is| was)(?: just| only)? a (?:\w+ )?(?:guess|coin.(?:flip|toss))",
    ]
)
_RETRACTED = pattern(rf"{_CLAUSE}{_FILLERS}(?:{_OUTRIGHT})")
_FIRST_IMPRESSION = pattern(rf"{CLOSE}[,(—–-] ?(?:I thought|at first(?: glance| sight)?[.,)]|or so I)")
_BARE_ANSWER = pattern(
    rf"(?:\A\W{{1,9}}+(?=no\w*[.!]|nah)|{_CLAUSE}{_FILLERS}(?:{w.INTERJECTION}|except(?: that)?),? )"
    rf"(?P<answer>(?:(?:no|nope|yes),? )?it(?:'s| is| does)(?: not|n't)?|no|nope|nah|not|yes)(?:{_ENDS}|,)"
)
_AFTERTHOUGHT = pattern(
    rf"{_CLAUSE}{_FILLERS}(?:(?P<doubts>{w.DOUBTING})|{w.REREADING}|{w.AFTERTHOUGHT}|{w.APOLOGY})\b"
    r"(?P<rest>[^.!?\n]*)"
)
_REPLACED = pattern(
    rf"(?:\A{CLOSE}(?:-+>|=>|→)|\A\W{{1,9}}+{_FILLERS}(?:that|this|it) should (?:be|have been)"
    rf"|{_CLAUSE}{_FILLERS}(?:(?:{_I} )?{w.REPLACING}"
    rf"|(?:I|{_OWN}) should (?:be|have been|have said)|the (?:right|correct) {w.VERDICT} is))"
    r"(?: an?)?[ *_\"']{1,4}"
)
_SUBJECT = rf"(?:(?:the|this) (?:{w.MODIFIER} )?(?:{w.WHOLE}|thing)|it)"
_CONCLUSION = pattern(
    # Further on, "that" may be anything. Straight after the verdict it is the verdict, or what was judged.
    rf"(?:(?:\A\W{{1,9}}+{_FILLERS}(?:that|this)|(?:{_CLAUSE}{_FILLERS}|\b{w.THEREFORE},? ){_SUBJECT}"
    rf"|\b{w.THEREFORE},? the (?:argument|reasoning|proof))(?:'s| is)"
    rf"|which makes it) (?:{w.SURELY} |actually )?(?P<quality>(?:not )?[\w-]{{1,20}}(?: up)?){CLOSE}"
    rf"(?:[.!:;]|$|,(?! {w.HOWEVER}| {w.CONDITION})|(?:because|since)\b)"
)
# The judge's own last word, up to the rail that ends it: "so in the end it has to", "it's really a".
_LAST_WORD = pattern(
    rf"(?:\b{w.THEREFORE},? (?:in the end )?(?:it|this)(?:'s| is| (?:has to|must|should)(?: be(?: marked)?)?)"
    rf"|{_CLAUSE}{_SUBJECT}(?:'s really| is really| is in fact| counts as))(?: an?)? "
    rf"(?=[\w-]{{1,20}}{CLOSE}(?: after all| instead)?(?:, given [^.\n]{{1,80}})?[.!]?\s*+\Z)"
)
_NEGATED = pattern(rf"\b(?!than)(?:{w.NEGATION}|no|nope|nah|non|nothing|none|nowhere)\b")
_FAULT = pattern(rf"\b(?:{w.FAULTY}|{w.OFF_TOPIC}|{w.ADVERSE})\b")
_MERIT = pattern(rf"\b(?:{w.SOUND}|{w.ON_TOPIC}|{w.FAVOURABLE})\b(?! \w+ (?:is|was|would)\b)")
# Words that answer one question. A passage may well be accurate and irrelevant.
_FAMILIES = [pattern(rf"(?:not )?(?:{good}|{bad})") for good, bad in [(w.SOUND, w.FAULTY), (w.ON_TOPIC, w.OFF_TOPIC)]]


def retracts(text: str) -> bool:
    """Whether the text disowns what came before it, as "Wait, no", "I misread it" and "That was a guess" do."""
    return any(_own(_RETRACTED, text))


def has_second_thoughts(text: str) -> bool:
    """As `retracts`, or it takes a second look. That is enough where there is no rail to compare the outcome with."""
    return retracts(text) or any(_own(_AFTERTHOUGHT, text))


def withdrawn(text: str, chosen: Candidate, grammar: Grammar) -> bool:
    """Whether the reply goes back on its verdict: outright, by naming another rail, or by saying the opposite."""
    after, label = text[chosen.span[1] :], chosen.label or ""
    if not re.search(r"\w", after):
        return False
    return (
        retracts(after)
        or _FIRST_IMPRESSION.match(after) is not None
        or _names_another(after, chosen, grammar)
        or _reconsidered(after, label)
        or _contradicted(after, label)
    )


def _names_another(after: str, chosen: Candidate, grammar: Grammar) -> bool:
    for cue in _own(_REPLACED, after):
        if (named := grammar.mention.match(after, cue.end())) and grammar.rail(named["rail"]) != chosen.label:
            return True
    for cue in _LAST_WORD.finditer(after, max(len(after) - 200, 0)):
        named = grammar.anywhere.match(after, cue.end())
        if named and grammar.rail(named[0]) != chosen.label and not prose.supposed(after, cue.end()):
            return True
    if any(later.label not in (None, chosen.label) for later in prose.stated(after, grammar)):
        return True
    # A mere statement is too weak to stand against any later rail. Other verdicts yield only to an afterthought.
    start = 0
    if chosen.rank > Rank.STATED or grammar.numeric:
        if not (afterthought := _AFTERTHOUGHT.search(after)):
            return False
        start = afterthought.start("rest")
    elif len(chosen.label or "") == 1:
        return False
    others = grammar.mention.finditer(after, start)
    return any((grammar.rail(found["rail"]) == chosen.label) == bool(found["negated"]) for found in others)


def _reconsidered(after: str, label: str) -> bool:
    """After "Hmm", the verdict must be borne out. "Actually" or a second look may give reasons, so must oppose it."""
    leaning = _leaning(label)
    if any(_leaning(found["answer"]) != leaning for found in _own(_BARE_ANSWER, after)):
        return True
    for found in _own(_AFTERTHOUGHT, after):
        agreement = leaning * _leaning(found["rest"])
        if agreement < 0 or (found["doubts"] and not agreement):
            return True
    return False


def _contradicted(after: str, label: str) -> bool:
    """As "Correct" is by "so the answer is wrong"."""
    for found in _own(_CONCLUSION, after):
        quality = found["quality"].casefold()
        alike = any(family.fullmatch(label) and family.fullmatch(quality) for family in _FAMILIES)
        opposed = quality == f"not {label.casefold()}" or (alike and _leaning(quality) != _leaning(label))
        if opposed and not prose.supposed(after, found.start("quality")):
            return True
    return False


def _leaning(text: str) -> int:
    """1 for words that affirm or approve, -1 for those that deny or find fault, and 0 where that is not plain."""
    sign = -1 if _NEGATED.search(text) else 1
    return -sign if _FAULT.search(text) else sign if sign < 0 or _MERIT.search(text) else 0


def _own(cue: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    return (found for found in cue.finditer(text) if not prose.reported(text, found.end() - len(found[0].lstrip())))
