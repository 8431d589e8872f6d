"""Tables of plain values and estimates, for notebooks and terminals.

An estimate is anything with `.value`, `.low` and `.high`. A table is a list of dicts, one a row.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from evalkit.core.cells import is_missing
from evalkit.display.style import CSS
from evalkit.display.text import clip, html_text

Rows = Sequence[Mapping[Any, Any]]


def format_value(value: Any) -> str:
    """A cell as text: an estimate with its interval, a number rounded for reading, a dash for what is unknown."""
    if is_missing(value):
        return "–"
    if hasattr(value, "low"):
        if math.isnan(value.low):
            return format_value(value.value)
        spec = _spec(max(abs(value.value), abs(value.low), abs(value.high)))
        return f"{value.value:{spec}} [{value.low:{spec}}, {value.high:{spec}}]"
    if not _is_number(value):
        return str(value)
    return f"{value:,}" if isinstance(value, Integral) else format(float(value), _spec(abs(value)))


def html_value(value: Any) -> str:
    """A cell as inert HTML, with an estimate's interval set smaller."""
    text = format_value(value)
    if _is_number(value) and " " in text:
        number, interval = text.split(" ", 1)
        return f'{number} <span class="ek-interval">{interval}</span>'
    return html_text(text)


def html_table(rows: Rows, *, marks: Mapping[tuple[int, Any], str] | None = None, group: str = "") -> str:
    """A table to put in `html_card`.

    Args:
        marks: Tints cells: `{(row number, column): "good" or "bad"}`.
        group: A column to show as a heading over each run of its values, which saves its width.
    """
    columns = _columns(rows)
    grouped = bool(group) and columns.pop(group, None) is not None
    align = {name: "ek-number" if numeric else "" for name, numeric in columns.items()}
    tints = {cell: {"good": " ek-good", "bad": " ek-bad"}[mark] for cell, mark in (marks or {}).items()}
    head = "".join(f'<th class="{align[name]}">{html_text(name, 80)}</th>' for name in columns)
    body = ""
    for number, row in enumerate(rows):
        if grouped and (not number or row[group] != rows[number - 1][group]):
            body += f'<tr><td class="ek-group" colspan="{len(columns)}">{html_text(row[group], 200)}</td></tr>'
        cells = (
            f'<td class="{align[name]}{tints.get((number, name), "")}">{html_value(row.get(name))}</td>'
            for name in columns
        )
        body += f"<tr>{''.join(cells)}</tr>"
    table = f'<table class="ek-table"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
    return f'<div class="ek-scroll">{table}</div>'


def html_card(*parts: str, title: str = "", note: str = "") -> str:
    """Self-contained HTML for a `_repr_html_`: the style sheet, a title, a note, and `parts` side by side.

    `title` and `note` are text. `parts` are HTML, and are trusted.
    """
    head = f'<div class="ek-title">{html_text(title)}</div>' if title else ""
    head += f'<div class="ek-muted">{html_text(note)}</div>' if note else ""
    body = f'<div class="ek-row">{"".join(parts)}</div>'
    return f'<div class="ek tex2jax_ignore mathjax_ignore"><style>{CSS}</style>{head}{body}</div>'


def text_table(rows: Rows) -> str:
    """A table in aligned columns, for a terminal."""
    columns = []
    for name, numeric in _columns(rows).items():
        cells = [clip(name, 60), *(clip(format_value(row.get(name)), 60) for row in rows)]
        width = max(map(len, cells))
        columns.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _columns(rows: Rows) -> dict[Any, bool]:
    """Each column's name, and whether it holds numbers."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: any(_is_number(row.get(name)) for row in rows) for name in names}


def _is_number(value: Any) -> bool:
    return hasattr(value, "low") or (isinstance(value, Real) and not isinstance(value, bool))


def _spec(size: float) -> str:
    if 0 < size < 0.01:
        return f".{min(1 - math.floor(math.log10(size)), 8)}f"
    return ",.0f" if size >= 1000 else ".1f" if size >= 100 else ".2f" if size >= 10 else ".3f"
