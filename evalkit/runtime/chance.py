"""Telling a provider's limit from 429s that come at any pace, as when it lacks capacity."""

from __future__ import annotations

_ROUND = 7  # cuts of the pace, after which to ask whether they have helped
_RAREST = 150  # requests for each rejection, beyond which they are all taken for a limit
_ALARM = 5.0  # rejections over the usual share that are no longer chance
_ALARMS = 4  # after which the share is forgotten, because it may have come from others who use the same limit


class Chance:
    """Learns what share of requests is rejected whatever the pace, and then passes on only an excess over it.

    The excess is a cumulative sum (Page, 1954), so a real limit still shows within a few rejections.
    """

    def __init__(self) -> None:
        self._accepted = 0
        self._cuts: list[int] = []  # how many requests had been accepted at each
        self._allowance = self._excess = 0.0
        self._alarms_left = 0

    def sent(self) -> None:
        self._accepted += 1
        self._excess = max(0.0, self._excess - self._allowance)

    def explains(self, is_news: bool) -> bool:
        """Count a rejection, and say whether it is put down to chance. It is no news if the pace has changed since."""
        self._accepted -= 1
        if not (is_news and self._alarms_left):
            return False
        self._excess += 1
        if self._excess >= _ALARM:
            self._alarms_left, self._excess = self._alarms_left - 1, 0.0
            self._cuts.clear()
        return self._excess > 0

    def is_found(self) -> bool:
        """Count a cut of the pace. True if the cuts have not helped: at a real limit, rejections thin out fast."""
        self._cuts.append(self._accepted)
        if len(self._cuts) < _ROUND:
            return False
        first, middle, last = self._cuts[0], self._cuts[_ROUND // 2], self._cuts[-1]
        self._cuts.clear()
        if not _ROUND // 4 <= last - middle < min(_RAREST * (_ROUND // 2), 4 * (middle - first)):
            return False
        share = (_ROUND - 1) / (last - first + _ROUND - 1)
        self._allowance, self._alarms_left = min(0.6, 2 * share), _ALARMS
        return True
