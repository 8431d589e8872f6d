"""How many tokens a request holds, without a tokenizer: none is available offline for every model."""

from __future__ import annotations

from collections.abc import Callable

import orjson

from evalkit.core.messages import Request
from evalkit.core.questions import Questions

_PER_MESSAGE = 3  # the role and the separators around it
_CHAT_TEMPLATE = 64  # the most that a server's own preamble is taken to add


def estimate_input(request: Request) -> int:
    """The likely count: four bytes of UTF-8 a token, which is also about one token a CJK character."""
    return _size(request) // 4 + _PER_MESSAGE * len(request.messages)


def metered_input(request: Request) -> int:
    """What a rate limit counts, which OpenAI and Azure reckon from characters."""
    return _size(request, len) // 4 + _PER_MESSAGE * len(request.messages)


def most_input(request: Request) -> int:
    """A count that cannot be exceeded, since no token is shorter than a byte."""
    schema = len(orjson.dumps(request.schema)) if request.schema else 0
    return _size(request) + schema + _PER_MESSAGE * len(request.messages) + _CHAT_TEMPLATE


def typical_output(request: Request) -> int:
    """A guess at the length of the reply, with no reasoning."""
    verdict = 90 if request.explain else 8
    if isinstance(request.template, Questions):
        return sum(verdict + 1 + _utf8_length(name) // 4 for name in request.template.parts)
    return verdict if request.rails else 250


def _utf8_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def _size(request: Request, measure: Callable[[str], int] = _utf8_length) -> int:
    size = len(orjson.dumps(request.tools)) if request.tools else 0
    for message in request.messages:
        content = message.get("content")
        if isinstance(content, str) and len(message) == 2:
            size += measure(content)
        else:
            size += len(orjson.dumps(message))
    return size
