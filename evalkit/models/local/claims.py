"""What an answer asserts, sentence by sentence."""

from __future__ import annotations

import re
from dataclasses import dataclass

from evalkit.models.local.text import informative, names, sentences, terms, words

_SOURCE = (
    r"(?:(?:the|these|this|all|both|three|given|provided|above|retrieved) )*"
    r"(?:passages?|context|documents?|articles?|texts?|references?|sources?|information)"
    r"(?: \d+(?:(?:,|,? and|,? &) (?:passage )?\d+)*)?(?: (?:provided|given|above))?"
)
# Where a statement comes from is no part of the statement.
_FRAMING = re.compile(
    rf"\b(?:based (?:solely )?on|according to|as (?:\w+ed|per|shown|seen) (?:in|by)|as per) {_SOURCE}(?: in {_SOURCE})?"
    rf"(?=\s*[,.:)]|\s(?!of|from|by))[,:]?|^(?:in|from) {_SOURCE},"
    rf"|^{_SOURCE} (?:also )?(?:states?|says?|mentions?|notes?|suggests?|explains?|indicates?|reports?)(?: that)?"
    rf"|\((?:see |from |refer to )?(?:{_SOURCE}|steps? \d+)\)|\bpassages? \d+\b:?"
    r"|\[\d+(?:, ?\d+)*\]|\*\*"
    r"|^(?:sure|certainly|of course|okay|(?:I['’]m |I am )?sorry|I apologi[sz]e)[,!.]"
    r"|^(?:therefore|in summary|in conclusion|overall|additionally|however),"
    r"|^(?:the )?answer(?: is:?|:)|\b(?:in|within|of) \d+ words\b",
    re.IGNORECASE,
)
_ABSTENTION = re.compile(
    r"(?:^\W*|, |\b(?:I am|I['’]m|we are|it is|it['’]s) )(?:unable|not possible|impossible|not able|difficult) to "
    r"(?:\w+ly )?(?:answer|provide|determine|give|say|find|tell)\b|\bunable to answer based\b"
    r"|\bI (?:do not|don['’]t|cannot|can['’]t|could not|couldn['’]t) (?:know|answer|find|say|tell|provide|have|determ)"
    r"|\b(?:passages?|context|documents?|article|text|references?|sources?)\b[^,;]{0,30}"
    r"(?: not|n['’]t) (?:\w+ly )?(?:say|state|mention|provide|specify|contain|include|give|offer|address|cover)"
    r"|(?:^|\b(?:there is|there['’]s|I have|(?:passages?|context|documents?|text) \w+) )"
    r"(?:no|not enough|insufficient) (?:\w+ )?(?:information|mention)\b|\bcannot be (?:determined|answered)"
    r"|\bnot (?:\w+ly )?(?:mentioned|specified|stated|provided) in\b",
    re.IGNORECASE,
)
_COURTESY = re.compile(
    r"^(?:I hope|hope (?:this|that)|(?:please )?let me know|I['’]m not sure\W*$"
    r"|feel free(?! to (?!ask|reach|contact|let|get in|share|provide|follow|message|write|clarify))"
    r"|(?:(?:I['’]m |I am )?sorry|I apologi[sz]e)(?:$| for| about| to hear)|thank you|thanks(?! to)"
    r"|(?:good|great) question|(?:I['’]d be |I['’]m )?(?:happy|glad) to|would you like|is there anything"
    r"|do you have any|if you have any)",
    re.IGNORECASE,
)
_POLITE = frozenset(
    terms("""anything else assist assistance clarify clarification concern confusion detail inconvenience ask please
    let know request feel reach contact hesitate happy glad enjoy good great wonderful day helpful useful want""")
)
_LEAD_IN = re.compile(
    r"here(?: is| are|['’]s) (?=.*:$)(?:(?:the )?(?:top )?\d\d? (?=[a-z]+s\b|[a-z]+ [a-z]+s\b))?", re.IGNORECASE
)
_FIGURE = re.compile(r"\d++(?![ -]words?\b| [A-Z][a-z])")  # not the answer's length, nor in a name
# What a lead-in calls the answer that follows it.
_FORM = re.compile(
    r"\b(?:summary|overview|answer|response|guide|list|breakdown|explanation|example|recipe|comparison|information"
    r"|step|way|tip|point|detail|instruction|reason|option|method|how|what|why|some|few)s?\b",
    re.IGNORECASE,
)
_CONTRAST = re.compile(r",? \bbut\b|; |,? \b(?:however|although|though)\b,?")
_YES_OR_NO = re.compile(r"(?:yes|no)\b\s*(?:[,.!]|$)", re.IGNORECASE)
_ASKS = re.compile(r"\?|^(?:who|whose|what|when|where|which|how)\b", re.IGNORECASE)
_FEW_WORDS = 6


@dataclass(slots=True)
class Claim:
    """One sentence of an answer.

    Attributes:
        sentence: As it was written.
        statement: The same without citations and framing.
        hypothesis: What the evidence must entail. A reply of a few words means nothing without its question.
        terms: The content words of the statement.
        query: The terms by which to look for evidence.
    """

    sentence: str
    statement: str
    hypothesis: str
    terms: set[str]
    query: set[str]


def claims(answer: str, question: str = "") -> list[Claim]:
    """The sentences that assert something. Courtesies, and admissions that the answer is unknown, do not."""
    question = asked(question)
    known = set(terms(question))
    stated = [(sentence, statement) for sentence in sentences(answer) if (statement := _statement(sentence, known))]
    found: list[Claim] = []
    for sentence, statement in stated:
        own, length = set(terms(statement)), len(words(statement))
        is_reply = _YES_OR_NO.match(statement) or (len(stated) == 1 and (_ASKS.search(question) or length < 4))
        if question and not found and is_reply and length <= _FEW_WORDS:
            found.append(Claim(sentence, statement, as_reply(question, statement), own, own | known))
        elif own:
            found.append(Claim(sentence, statement, statement, own, own))
    return found


def asked(text: str) -> str:
    """The question in a user's message: all of a short one, else its last sentence that asks, else nothing."""
    if len(text) <= 500:
        return " ".join(text.split())
    return next((sentence for sentence in reversed(sentences(text)) if sentence.endswith("?")), "")


def as_reply(question: str, answer: str) -> str:
    """A bare answer as a statement that can be true or false."""
    return f'The answer to the question "{question}" is: {answer}'


def _statement(sentence: str, known: set[str]) -> str:
    clauses = _CONTRAST.split(sentence)
    kept = [clause.strip() for clause in clauses if not (_ABSTENTION.search(clause) or _is_courtesy(clause, known))]
    if len(kept) < len(clauses):
        sentence = ", ".join(kept)
    statement = " ".join(_FRAMING.sub("", _FRAMING.sub("", sentence).strip()).split()).lstrip(",:; ")
    return statement if words(statement) and not _is_courtesy(statement, known) else ""


def _is_courtesy(clause: str, known: set[str]) -> bool:
    """Whether this is a lead-in or a pleasantry that adds no fact to the `known` terms of the question.

    "Here are the $45 tickets:" and "I hope you enjoy the free midnight ferry" are claims.
    """
    clause = clause.strip()
    lead_in = _LEAD_IN.match(clause)
    if not (opening := lead_in or _COURTESY.match(clause)):
        return False
    rest = _FRAMING.sub("", clause[opening.end() :])
    new = informative(terms(rest)) - known - _POLITE - names(rest)
    if lead_in:
        return known.issuperset(_FIGURE.findall(rest)) and (len(new) < 2 or bool(_FORM.search(rest)))
    return not re.search(r"\d", clause) and len(new) < 3
