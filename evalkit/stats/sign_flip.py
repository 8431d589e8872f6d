"""The sign-flip test's p-value."""

from __future__ import annotations

import math

import numpy as np

from evalkit.stats.inputs import Array

_LISTED = 13  # totals whose every choice of signs is listed; two such lists settle twice as many
_MOST_ON_GRID = 300  # totals, past which the normal curve matches the sum of all but the largest
_STEPS = 20_000  # of the grid


def sign_flip(totals: Array) -> float:
    """The chance of a sum this far from zero if each total, none of them 0, were as likely to have had the other sign.

    That is twice the chance that a random half of their sizes adds up to no more than the lighter sign's sizes do.
    """
    sizes = np.abs(totals)
    lighter = min(sizes[totals > 0], sizes[totals < 0], key=np.sum)
    if not len(lighter):
        return min(1.0, 2 * 0.5 ** len(sizes))
    sizes = np.sort(sizes)
    if 2 * _LISTED < len(sizes) <= _MOST_ON_GRID:
        return min(1.0, 2 * _on_grid(sizes, lighter))
    rest, room = sizes[:-_LISTED], lighter.sum() * (1 + 1e-12) - _sums(sizes[-_LISTED:])
    if len(rest) <= _LISTED:
        chances = np.sort(_sums(rest)).searchsorted(room, side="right") / 2 ** len(rest)
    else:
        from scipy.special import ndtr

        chances = ndtr((2 * room + rest[0] - rest.sum()) / math.sqrt((rest**2).sum()))
    return min(1.0, 2 * float(chances.mean()))


def _sums(sizes: Array) -> Array:
    """The sum of every subset."""
    sums = np.zeros(1)
    for size in sizes:
        sums = np.concatenate([sums, sums + size])
    return sums


def _on_grid(sizes: Array, lighter: Array) -> float:
    """The chance with sizes rounded to a step. A step that divides them all, as grades have, keeps it exact."""
    step = lighter.sum() / _STEPS
    fitting = sizes[sizes <= lighter.sum() + step]
    divisors = fitting[0] / np.arange(1, 101)
    multiples = fitting / divisors[:, None]
    divides_all = (np.abs(multiples - multiples.round()) < 1e-6).all(axis=1)
    step = divisors[divides_all].max(initial=step)
    chances = np.zeros(int((lighter / step).round().sum()) + 1)
    chances[0] = 0.5 ** len(sizes)
    for steps in (fitting / step).round().astype(int):
        chances[steps:] += chances[: max(len(chances) - steps, 0)]
    return float(chances.sum())
