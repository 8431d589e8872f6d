"""Lining up two inputs that describe the same rows."""

from __future__ import annotations

from typing import Any

from evalkit.core.errors import InputError
from evalkit.core.frames import is_pandas


def paired(first: Any, second: Any, names: tuple[str, str] = ("the first input", "the second")) -> Any:
    """Return `second` (a frame, a series or a sequence) with its rows in the order of `first`.

    Two pandas inputs are paired by index, when the indexes are equal or hold the same unique labels; other pairs
    of pandas inputs are refused. Levels of a MultiIndex are matched by name. Anything else is paired by position and
    must be equally long.
    """
    one, other = names
    if is_pandas(first) and is_pandas(second):
        if first.index.nlevels == second.index.nlevels > 1:
            order = _level_order(list(first.index.names), list(second.index.names))
            if order != sorted(order):  # with no names, since pandas would take a position for a level named so
                second = second.set_axis(second.index.set_names([None] * len(order)).reorder_levels(order))
        if first.index.equals(second.index):
            return second
        unique = first.index.is_unique and second.index.is_unique
        if unique and len(first) == len(second) and first.index.nlevels == second.index.nlevels:
            positions = second.index.get_indexer(first.index)
            if (positions >= 0).all():
                return second.iloc[positions]
        remedy = "Give both the same index, or, if the rows are in the same order, call .reset_index(drop=True) on both"
        if unique and len(first) != len(second):
            remedy = "If the shorter is a part of the longer, fill its gaps with nulls: shorter.reindex(longer.index)"
        raise InputError(
            f"Cannot pair {one} ({len(first):,} rows) with {other} ({len(second):,} rows): their pandas indexes "
            f"{'hold different labels' if unique else 'differ and have duplicates'}. {remedy}."
        )
    if len(first) != len(second):
        raise InputError(
            f"Cannot pair {one} ({len(first):,} rows) with {other} ({len(second):,} rows). "
            "They are paired by position, so they must be equally long."
        )
    return second


def _level_order(wanted: list[Any], names: list[Any]) -> list[Any]:
    """The positions in `names` of the levels in `wanted`. Those that share no name keep their order."""
    shared = [name for name in names if name is not None and names.count(name) == wanted.count(name) == 1]
    rest = (position for position, name in enumerate(names) if name not in shared)
    return [names.index(name) if name in shared else next(rest) for name in wanted]
