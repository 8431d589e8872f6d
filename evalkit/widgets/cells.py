"""One cell as readable, inert HTML: text, chunks, chat messages or JSON."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from evalkit.core.cells import as_text, counted, plain
from evalkit.display import clip, format_value, html_text
from evalkit.widgets.base import muted

LIMIT = 6_000  # characters of a cell on a page of several rows
_LEAST_PART = 100  # what a chunk or message counts for at least, so that a list of empty ones ends too


def cell_html(value: Any, limit: int = LIMIT, *, marked: Iterable[str] = (), tags: Sequence[str] = ()) -> str:
    """A cell, of which at most about `limit` characters are shown.

    Args:
        marked: Sentences to highlight wherever they stand.
        tags: HTML to put beside each chunk's number.
    """
    value = plain(value)
    if value is None:
        return muted("null")
    if isinstance(value, list) and value:
        if all(isinstance(item, str) or item is None for item in value):
            tags = tags if len(tags) == len(value) else [""] * len(value)
            chunks = ((f"{muted(at + 1)} {tags[at]}", chunk or "", "") for at, chunk in enumerate(value))
            return _parts(chunks, len(value), "chunk", limit, marked)
        if messages := _messages(value):
            return _parts(map(_message, messages), len(messages), "message", limit, marked)
    kind = " ek-code" if isinstance(value, list | Mapping) else ""
    return f'<div class="ek-text{kind}">{_marked(as_text(value), limit, marked)}</div>'


def fields_html(fields: Iterable[tuple[Any, str]]) -> str:
    """Pairs of a name and HTML, as two columns."""
    lines = "".join(
        f'<div class="ek-name">{html_text(name, 60)}</div><div class="ek-value">{html}</div>' for name, html in fields
    )
    return f'<div class="ek-fields">{lines}</div>' if lines else ""


def columns_html(columns: Iterable[tuple[str, str]]) -> str:
    """Pairs of a heading and a body, both HTML, side by side."""
    boxes = (
        f'<div><div class="ek-line">{head}</div><div class="ek-value">{body}</div></div>' for head, body in columns
    )
    return f'<div class="ek-columns">{"".join(boxes)}</div>'


def card(head: Iterable[str], *body: str, tall: bool = False) -> str:
    """A box with a line of chips, then the body. All are HTML."""
    line = f'<div class="ek-line">{"".join(head)}</div>'
    return f'<div class="ek-card{" ek-tall" if tall else ""}">{line}{"".join(body)}</div>'


def chip(name: object, value: object, good: bool | None = None) -> str:
    """A named value. Good and bad have a sign as well as a colour."""
    kind, sign = {True: ("good", "✓ "), False: ("bad", "✗ "), None: ("plain", "")}[good]
    named = f"{muted(clip(name, 40))} " if name != "" else ""
    return f'<span class="ek-chip ek-{kind}">{sign}{named}<b>{html_text(clip(format_value(value), 60))}</b></span>'


def folded(summary: str, html: str) -> str:
    return f"<details><summary>{html_text(summary)}</summary><div>{html}</div></details>"


def track(start: float, end: float) -> str:
    """A thin bar that is filled between two shares of its length."""
    return f'<div class="ek-track"><div style="left: {start:.2%}; width: {end - start:.2%}"></div></div>'


def _messages(items: list[Any]) -> list[dict[str, Any]]:
    if not all(isinstance(item, Mapping) and ("role" in item or "type" in item) for item in items):
        return []
    from evalkit.store.values import decode, encode
    from evalkit.tracing.conversation import read_messages

    return read_messages(decode(encode(items)))  # arrays within messages, as Parquet gives them, become lists


def _message(message: Mapping[str, Any]) -> tuple[str, str, str]:
    calls = [call["function"] for call in message.get("tool_calls") or ()]
    lines = [message["content"] or "", *(f"→ {call['name']}({call['arguments']})" for call in calls)]
    kind = " ek-assistant" if message["role"] == "assistant" else ""
    return f'<div class="ek-name">{html_text(message["role"], 40)}</div>', "\n".join(filter(None, lines)), kind


def _parts(parts: Iterable[tuple[str, str, str]], total: int, noun: str, limit: int, marked: Iterable[str]) -> str:
    shown: list[str] = []
    share = max(limit // total, limit // 10)  # one huge part must not push out the rest
    for head, text, kind in parts:
        if limit <= 0:
            return "".join(shown) + muted(f"… and {counted(total - len(shown), noun)} more", "div")
        shown.append(
            f'<div class="ek-part{kind}">{head}<span class="ek-text">{_marked(text, share, marked)}</span></div>'
        )
        limit -= max(min(len(text), share), _LEAST_PART)
    return "".join(shown)


def _marked(text: str, limit: int, sentences: Iterable[str]) -> str:
    found = sorted({one for one in sentences if one and one.strip() and one in text[:limit]}, key=len, reverse=True)
    if not found:
        return html_text(text, limit)
    pieces = re.split(f"({'|'.join(map(re.escape, found))})", text[:limit])
    html = (html_text(piece, limit) for piece in pieces)
    marks = "".join(f'<mark title="unsupported">{piece}</mark>' if at % 2 else piece for at, piece in enumerate(html))
    return marks + (html_text(text[limit:], 0) if len(text) > limit else "")
