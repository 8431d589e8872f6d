"""One cell as readable, inert HTML: text, chunks, chat messages or JSON."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from evalkit.core.cells import as_text, counted, plain
from evalkit.display import clip, format_value, html_text
from evalkit.widgets.base import muted, name_html

LIMIT = 6_000  # characters of a cell on a page of several rows
_CONVERSATION = 5  # cells' worth of room for a conversation
_LEAST_PART = 100  # what a chunk or message counts for at least, so that a list of empty ones ends too


def cell_html(value: Any, limit: int = LIMIT, *, marked: Iterable[str] = (), tags: Sequence[str] = ()) -> str:
    """A cell, of which at most about `limit` characters are shown, or several times that of a conversation.

    Args:
        marked: Sentences to highlight wherever they stand.
        tags: HTML to put beside each chunk's number.
    """
    value = plain(value)
    if value is None:
        return muted("null")
    if isinstance(value, list) and value:
        if all(isinstance(item, str) or item is None for item in value):
            return _chunks(value, limit, marked, tags if len(tags) == len(value) else [""] * len(value))
        if messages := _messages(value):
            return _conversation(messages, limit, marked)
    kind = " ek-code" if isinstance(value, list | Mapping) else ""
    return f'<div class="ek-text{kind}">{_marked(as_text(value), limit, marked)}</div>'


def fields_html(fields: Iterable[tuple[Any, str]]) -> str:
    """Pairs of a name and HTML, as two columns."""
    lines = "".join(
        f'<div class="ek-name">{name_html(name)}</div><div class="ek-value">{html}</div>' for name, html in fields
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


def _chunks(chunks: list[str | None], limit: int, marked: Iterable[str], tags: Sequence[str]) -> str:
    """The first chunks, which rank highest."""
    shown: list[str] = []
    share = _share(limit, len(chunks))
    for at, chunk in enumerate(chunks):
        if limit <= 0:
            return "".join(shown) + muted(f"… and {counted(len(chunks) - at, 'chunk')} more", "div")
        shown.append(_part(f"{muted(at + 1)} {tags[at]}", _marked(chunk or "", share, marked)))
        limit -= max(min(len(chunk or ""), share), _LEAST_PART)
    return "".join(shown)


def _conversation(messages: list[dict[str, Any]], limit: int, marked: Iterable[str]) -> str:
    """The messages from both ends inwards, so that the request and the final reply are never the ones left out."""
    shown: dict[int, str] = {}
    room, last = _CONVERSATION * limit, len(messages) - 1
    reply = max((at for at, one in enumerate(messages) if one["role"] == "assistant" and one["content"]), default=last)
    for at in sorted(range(len(messages)), key=lambda at: min(at, last - at)):
        if room <= 0:
            shown[at] = muted(f"… {counted(len(messages) - len(shown), 'message')} more", "div")
            break
        head, text, kind = _message(messages[at])
        share = limit if at in (reply, last) else _share(limit, len(messages))
        shown[at] = _part(head, _marked(text, share, marked), kind)
        room -= max(min(len(text), share), _LEAST_PART)
    return "".join(shown[at] for at in sorted(shown))


def _share(limit: int, parts: int) -> int:
    """The characters of one part: a huge one must not push out the rest."""
    return limit // min(parts, 10)


def _part(head: str, html: str, kind: str = "") -> str:
    return f'<div class="ek-part{kind}">{head}<span class="ek-text">{html}</span></div>'


def _marked(text: str, limit: int, sentences: Iterable[str]) -> str:
    found = sorted({one for one in sentences if one and one.strip() and one in text[:limit]}, key=len, reverse=True)
    if not found:
        return html_text(text, limit)
    pieces = re.split(f"({'|'.join(map(re.escape, found))})", text[:limit])
    html = (html_text(piece, limit) for piece in pieces)
    marks = "".join(f'<mark title="unsupported">{piece}</mark>' if at % 2 else piece for at, piece in enumerate(html))
    return marks + (html_text(text[limit:], 0) if len(text) > limit else "")
