"""Telling a reasoning model's thinking from its answer."""

from __future__ import annotations

import re

_NAME = r"(?:\w{1,12}:)?(?:think|thinking|thought|thoughts|scratchpad)"
# The last of each is gpt-oss, from a server that drops special tokens: "analysisWe add up.assistantfinal42".
_OPEN = (
    rf"<{_NAME}>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|START_THINKING)\|>|<\|channel>thought|<\|channel\|>analysis"
    r"|\A(?-i:(?:assistant)?analysis(?=[A-Z][\w']{0,20}+:?[ ][\w\"{]))"
)
_CLOSE = (
    rf"</{_NAME}\s*+>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>|<channel\|>"
    r"|<\|channel\|>final<\|message\|>|(?-i:assistantfinal)"
)
_ANY_TAG = re.compile(f"{_OPEN}|{_CLOSE}", re.IGNORECASE)
_UNCLOSED_STRING = r'"(?:[^"\\\n]++|\\.)*+'
# The first two lines step over tags that are only quoted: in a JSON string, or in prose.
_TAG = re.compile(
    rf"""(?<="):\s*+\[?\s*+{_UNCLOSED_STRING}"? | [{{\[,]\s*+{_UNCLOSED_STRING}"(?=\s*+[,:\]}}])
      | (?<![^\s(])(?:"[^"\n]{{0,200}}+"(?!\w)|“[^”\n]{{0,200}}+”|`[^`\n]{{1,200}}+`|'(?:{_OPEN}|{_CLOSE})')
      | (?P<open>{_OPEN}) | (?P<close>{_CLOSE})""",
    re.IGNORECASE | re.VERBOSE,
)
# Bedrock opens a gpt-oss reply with this tag, which a prompt may as well ask for.
REASONING = re.compile(r"\A(?:\s*+<reasoning>.*?(?:</reasoning>|\Z))+", re.DOTALL)
_MID_SENTENCE = re.compile(r"(?:[\w,:] |\()\Z")
_ENVELOPE = re.compile(r"\A\s*+<\|START_RESPONSE\|>|<\|(?:END_RESPONSE|return)\|>\s*+\Z")


def visible(text: str, prompt: str = "") -> str:
    """Generated text without the thinking that opens it. A reply that has none is returned untouched.

    A tag further on is text. Some servers drop the opening tag, so a lone closing one ends the thinking too, unless
    it stands in a sentence, a quotation or code. A block that never closes leaves nothing. `<reasoning>` is thinking
    unless `prompt` asks for it.

    Examples:
        >>> visible("<think>Explain the tags.</think> Write <think> first.")
        'Write <think> first.'
    """
    start, thinking = 0, False
    for tag in _TAG.finditer(text) if _has_tag(text) else ():
        before = text[start : tag.start()] if tag.lastgroup and not thinking else ""
        if tag["open"]:
            if before.strip():
                break
            thinking = True
        elif tag["close"]:
            if not thinking and (start or _MID_SENTENCE.search(before[-2:]) or before.count("```") % 2):
                break
            start, thinking = tag.end(), False
    answer = "" if thinking else _ENVELOPE.sub("", text[start:])
    answer = answer if "<reasoning>" in prompt else REASONING.sub("", answer)
    return text if answer == text else answer.strip()


def without_thinking(text: str) -> str:
    """What a verdict may be read from. Unlike `visible`, it sets aside all that may be thinking, wherever it stands.

    That includes all before a lone closing tag. A tag in a JSON string or in quotation marks is text.

    Examples:
        >>> without_thinking("Perhaps no </think> Yes")
        'Yes'
    """
    spans = answer_spans(text)
    return text if spans == [(0, len(text))] else "".join(text[start:end] for start, end in spans).strip()


def answer_spans(text: str) -> list[tuple[int, int]]:
    """Where the parts of the reply that are not reasoning start and end."""
    if not _has_tag(text):
        return [(0, len(text))]
    spans: list[tuple[int, int]] = []
    start, thinking = 0, False
    for tag in _TAG.finditer(text):
        if tag["open"] and not thinking:
            spans.append((start, tag.start()))
            thinking = True
        elif tag["close"]:
            if not thinking:
                spans.clear()
            start, thinking = tag.end(), False
    return [] if thinking else [*spans, (start, len(text))]


def _has_tag(text: str) -> bool:
    return any(sign in text for sign in ("<", "[", "◁", "analysis", "assistantfinal")) and bool(_ANY_TAG.search(text))
