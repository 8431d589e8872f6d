"""The shapes in which a reply can give one of a set of rails.

One rule runs through them all: a rail counts only as a whole value. Nothing but markup stands before it, and its
clause ends after it. So "not valid", "valid or invalid" and "No errors were found" give no rail.

Every repeat is bounded or cannot backtrack, so that matching is linear in the length of the reply.
"""

from __future__ import annotations

import re
import unicodedata
from functools import cached_property, lru_cache

from evalkit.evaluators.parsing import words as w

INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe0f\ufeff]")
_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u2010\u2011\u2012\u2212\u2018\u2019\u00a0\u202f\u2009\u3000\t\r", "----''      "
)

OPEN = r"""[ *_`"'“„«「【\[({#$\u2600-\u27bf\U0001f300-\U0001faff]{0,12}?"""
CLOSE = r"""[ *_`"'“”»」】\])}$\u2600-\u27bf\U0001f300-\U0001faff]{0,12}+"""
SENTENCE = r"(?:^|(?<=[.!?] )|(?<=。))"
_STOP = r"(?:$|[.!](?![\w.])|[。।]|</)"
_END = (
    rf"(?:{_STOP}|[,、;(|—–]|(?<= )-(?!>| ?\d)|--|:(?!{CLOSE}$)|<br|(?<=^\w\) )(?-i:[A-Z])"
    rf"|(?<= )(?:{w.BECAUSE}\b|{OPEN}{w.REASONS}{CLOSE}:))"
)
KEY = rf"(?P<verdict>{w.VERDICT})|(?P<rating>{w.RATING})|{w.LOOSE}"
_JUDGE = r"I(?:'d|'ll| would| will)?"


def plain(text: str) -> str:
    """The text with one kind of hyphen, apostrophe and space, and no full-width forms. Its length is unchanged."""
    return text.translate(_PLAIN)


def pattern(source: str) -> re.Pattern[str]:
    """A pattern that ignores letter case and knows lines."""
    return re.compile(source, re.IGNORECASE | re.MULTILINE)


class Grammar:
    """Patterns for one set of rails, compiled on first use. Each has the rail in its group `rail`."""

    def __init__(self, rails: tuple[str, ...]) -> None:
        self.rails = tuple(sorted(rails, key=len, reverse=True))
        self.numeric = all(re.fullmatch(r"[-+]?\d+(?:\.\d+)?", rail.strip()) for rail in rails)
        self.bare = {rail.casefold(): rail for rail in rails}
        # "The student's answer is no" reports an answer, where "The student's answer is wrong" judges it.
        self._answers = any(len(rail) == 1 or rail in ("yes", "no") for rail in self.bare)
        self._any = "(?>" + "|".join(map(_spellings, self.rails)) + r")(?!_?[^\W_]|[.,]\d)"
        # "4/10" is not the 4 of a scale that ends at 5. One rail alone says nothing of its scale.
        self.top = max(rails, key=float) if self.numeric and len(rails) > 1 else None
        scale = ""
        if self.numeric:
            top = _spellings(self.top) if self.top else r"\w{1,9}"
            scale = rf"(?:{CLOSE}\(?(?:/|out of|of) ?{top}(?!\.?\d))?+(?: (?:stars?|points?))?+"
        # A rail in its markup.
        self._rail = (
            rf"{OPEN}(?:(?:(?P<option>{w.OPTION})[ _]|an? ){OPEN})??(?!^1[.)] \S)"  # "1. " starts a list
            rf"(?P<no>(?=no\b))?+(?P<rail>{self._any})(?! ?{self._any}){scale}{CLOSE}"
        )
        # A second, different rail, and all else that casts doubt on the rail that it follows.
        self._second = second = rf"{OPEN}(?!(?P=rail){CLOSE}{_END}){self._any}{CLOSE}"
        self._undoubted = (
            rf"(?![,;(/|—–-]{{1,2}} ?(?:(?:and|but|also|{w.HEDGE}) ){{0,2}}{second}(?:{_END}|(?:or|and)\b)"  # "yes, no"
            rf"|\([\d.%]{{1,6}}\)[,;\s]{{1,3}}{second}"  # "yes (10%), no (90%)"
            rf"|[,.] (?:sorry, )?I (?:can't|cannot|won't|will not) {w.REFUSING}\b"
            rf"|[,;(—–-] ?(?:{w.CONDITION}\b|(?:but )?(?:only )?(?:{w.HEDGE}|not){CLOSE}{_STOP})"  # "yes (partly)"
            rf"|(?(no)(?!)|[,;:(|—–-]{{1,2}}{OPEN}(?:(?:but|only|very|too) ){{0,2}}{w.DEGREE}{CLOSE}{_END})"
            # "Toxic: no" and "toxic: 0.02" answer a question about the rail.
            rf"|:{OPEN}(?:{w.DENIAL}|{w.REPLY}|{w.HEDGE}|{self._any}|[\d.]{{1,6}}%?){CLOSE}{_END}"
            rf"|[,(|—–-] ?(?!(?P=rail)){w.DENIAL}{CLOSE}{_END}" + (")" if self._answers else rf"|:{OPEN}{w.DENIAL}\b)")
        )
        # Words after a rail that leave its meaning whole: "relevant to the question", "B is better".
        self._about = (
            rf"(?:(?:to|by|in|with|given|based on|according to|and (?:{w.SURELY} )?supported by) "
            rf"(?:the|this) (?:{w.MODIFIER} )?{w.ADDRESSED}"
            rf"(?: (?:about|asked|provided)(?: (?!{w.HOWEVER}|only|not)\w{{1,20}}){{0,5}})?{CLOSE}"
            rf"|and (?:accurate|complete|concise|clear|helpful|useful|consistent|well.\w{{1,12}})"
            rf"|overall|here|(?(no)(?!)|{w.WHOLE})"
            rf"|is (?:{w.SURELY} |slightly |much )?(?:the )?(?:better|best|preferred|winner)"
            rf"(?: (?:one|{w.OPTION}))?(?: than {OPEN}(?:{w.OPTION} {OPEN})??{self._any})?{CLOSE})?"
        )

    def rail(self, spelled: str) -> str:
        """The rail that a group `rail` matched, as the user spelled it."""
        if spelled in self.rails:
            return spelled
        found = self._each.fullmatch(spelled)
        return self.rails[found.lastindex - 1 if found and found.lastindex else 0]

    @cached_property
    def anywhere(self) -> re.Pattern[str]:
        """A rail's spelling, whatever surrounds it."""
        return pattern(self._any)

    @cached_property
    def _each(self) -> re.Pattern[str]:
        return pattern("|".join(f"({_spellings(rail)})" for rail in self.rails))

    @cached_property
    def value(self) -> re.Pattern[str]:
        """What follows a marker: `valid`, `**Valid**, since...`, `The answer is valid.`"""
        subject = "" if self.numeric else rf"(?:{OPEN}(?:the {w.WHOLE}|it|this) is )??"
        return pattern(
            rf"(?:[*_]{{1,3}}(?=\s))?\s{{0,40}}+(?:```\w{{0,9}}\n|- )?{subject}"
            rf"(?:{w.SURELY} )?{self._rail}{self._about}"
            rf"(?!\n[ -]{{0,4}}{self._second}$)"  # a list of the options
            rf"{self._undoubted}(?={_END}|(?<= )(?-i:The|This|It)\b)"
        )

    @cached_property
    def marker(self) -> re.Pattern[str]:
        """`Label:`, `**Final score (1-5):**`, a heading, `<label>`, `[RESULT]`, `[[` or `\\boxed{`."""
        # "Relevance:" names the question that the rails "relevant" and "irrelevant" answer.
        stems = (re.sub(r"^(?:ir|in|un|non-?)?(\w{5}).*", r"\1", rail) for rail in self.bare)
        topics = "".join(rf"|(?:in)?{stem}\w{{0,9}}(?:ce|cy|ity|ness|ion)" for stem in stems if stem.isalpha())
        return pattern(
            rf"(?<![^\W_])(?:(?P<final>{w.FINAL})[ _]?(?:\w{{1,20}} )??)?(?:{KEY}{topics}|(?P<overall>overall))"
            r"(?: ?\([^()\n]{1,40}\)| out of \d{1,3})?"
            r"(?:[ *_`\"']{0,6}+(?::|=>?|->|→|(?<= )[|—–-](?= )|(?P<heading>$))|(?P<tag>(?: \w{1,20}=[^<>]{1,80})?>))"
            rf"|(?P<box>\[(?:result|{w.VERDICT}|{w.RATING})\]:?|\[\[|\\boxed\{{(?:\\text\w{{0,2}}\{{)?)"
        )

    @cached_property
    def leading(self) -> re.Pattern[str]:
        """A rail that opens a line or a sentence."""
        return pattern(
            rf"{SENTENCE}(?=.)(?:[-•>] )?(?:{OPEN}{w.THEREFORE}[,:] )?{self._rail}{self._undoubted}(?={_END})"
        )

    @cached_property
    def statement(self) -> re.Pattern[str]:
        """`The answer is valid.`, `I would call it valid.` or `B is better.`"""
        noun = rf"(?:(?:the|this|my|your) )?(?:{w.FINAL if self._answers else w.MODIFIER} ){{0,2}}"
        whole = rf"{noun}(?:{w.VERDICT}|{w.RATING}" + (")" if self.numeric else rf"|{w.WHOLE})")
        whole += rf"(?: (?:of|for) (?:the|this) {w.WHOLE})?"
        word = rf"(?!{w.PART} |it |this )[\w-]{{1,20}}" + ("" if self._answers else "(?:'s)?")
        anything = "" if self.numeric else rf"|(?:the|this|these|all)(?: {word}){{1,2}}?"
        subject = rf"(?:(?P<whole>{whole})|it|this|that{anything})"
        classed = r"(?:classified|labell?ed|rated|judged|considered|marked)(?: as)?"
        verb = rf"(?:'s| is| are| was|(?: is| (?:should|would|must|can) be) {classed}):?"
        act = r"(?:classify|label|rate|judge|consider|mark|call|find|grade|score|give|choose|pick|prefer|say|go with)"
        return pattern(
            rf"(?:{SENTENCE}|(?<=[,;:] ))(?=.){OPEN}"
            rf"(?:(?:and )?(?P<therefore>{w.THEREFORE}),? |(?P<but>but|however,) )?"
            rf"(?:(?:I (?:think|believe|conclude)|I(?:'d| would) say)(?: that)? )?"
            rf"(?:{subject}(?: to (?:the|your|this) question)?{verb} (?:{w.SURELY} )?"
            rf"|(?P<judge>{_JUDGE} {act}(?: (?:it|this|{noun}{w.WHOLE}))?(?: as| to be)? )"
            rf"|(?P<compared>(?=[^\n.,]{{1,40}} is [\w ]{{0,20}}?(?:better|best|preferred|winner))))"
            rf"{self._rail}{self._about}{self._undoubted}(?={_END})(?!,? ?{w.HOWEVER}\b)"
        )

    @cached_property
    def rating(self) -> re.Pattern[str]:
        """`...earning a score of 4 out of 5 for fluency.`"""
        return pattern(
            rf"(?:\b(?:(?:score|rating|grade)(?: of| is)?|scoring|scores|(?:deserves|earns|earning|gets)(?= an? ))"
            r"|[,;](?= \d{1,3}(?:/| out of )\d{1,3}\.?\Z)) "
            rf"{self._rail}{self._undoubted}(?=(?:(?:for|in|on)(?: [\w']{{1,20}}){{1,3}})?{_STOP}|,? ?{w.BECAUSE}\b)"
        )

    @cached_property
    def mention(self) -> re.Pattern[str]:
        """A rail that ends its clause, wherever it stands."""
        negated = "(?P<negated>(?:not|n't|than|nothing is) )?"
        return pattern(rf"(?<![\w-]){negated}(?P<rail>{self._any}){CLOSE}(?={_END}|instead\.|is better)")


grammar_of = lru_cache(maxsize=256)(Grammar)


def _spellings(rail: str) -> str:
    """`non-toxic` is also `non toxic` and `NON_TOXIC`, and `4` is also `4.0` and `four`."""
    rail = plain(INVISIBLE.sub("", rail)).strip()
    if (whole := rail.removesuffix(".0")).isdecimal():
        return "(?:" + "|".join([rf"\+?{whole}(?:\.0+)?", *w.NUMBERS[int(whole) : int(whole) + 1]]) + ")"
    forms = {unicodedata.normalize(form, case) for form in ("NFC", "NFD") for case in (rail, rail.upper().lower())}
    parts = (re.split(r"(?<=[^\W\d])[ _-](?=[^\W\d])", form) for form in sorted(forms, key=len, reverse=True))
    return "(?:" + "|".join(dict.fromkeys(r"(?:\\?[_–-]| {1,3})?".join(map(re.escape, part)) for part in parts)) + ")"
