"""Keyboard commands from an ordinary text box, since Colab loads no script that could listen for keys."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import takewhile
from operator import eq
from typing import Any

import ipywidgets as w


def key_box(commands: Mapping[str, Callable[[], object]]) -> w.Text:
    """A box that runs the command of each key typed into it. Its style hides the text.

    It is never cleared: a key pressed while the clearing was on its way would bring the old text back, and the keys
    in that would run twice.
    """

    def typed(change: Any) -> None:
        old, new = change["old"], change["new"]
        start = _shared(old, new)
        end = _shared(old[start:][::-1], new[start:][::-1])
        keys = new[start : len(new) - end].lower()
        if all(key in commands for key in keys):  # anything else was pasted, or meant for another box
            for key in keys:
                commands[key]()

    box = w.Text(_dom_classes=["ek-keys"])
    box.observe(typed, "value")
    return box


def _shared(a: str, b: str) -> int:
    """The length of their common beginning."""
    return sum(takewhile(bool, map(eq, a, b)))
