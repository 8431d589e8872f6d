"""The output cap that a budget needs: too low buys a reply twice, and too high ties up the budget and the limits."""

from __future__ import annotations

import asyncio
from collections import deque
from dataclasses import dataclass

from evalkit.core.messages import Reply

_SMALLEST, _LARGEST = 64, 32_768
_SCOUTS = 8  # requests that go before any reply is whole, and that each whole reply lets follow


@dataclass(slots=True)
class Cap:
    """The search for one request's cap: above one that cut its reply, and below one that the server refused."""

    value: int
    cut: int = 0
    refused: int = 0

    def widen(self, reply: Reply) -> bool:
        """If this cap cut the reply, as it will a reasoning model's, choose another and return True."""
        if not is_cut(reply) or (reply.tokens and reply.tokens.output < 0.9 * self.value):
            return False
        self.cut = self.value
        return self._move()

    def narrow(self) -> bool:
        """The server has no room for the request, and the cap may be why. True if a lower one is left to try."""
        self.refused = self.value
        return self._move()

    def _move(self) -> bool:
        if self.refused:
            self.value = (self.cut + self.refused) // 2
            return self.value >= _SMALLEST and self.cut < self.refused * 7 / 8
        self.value = min(8 * self.cut, _LARGEST)
        return self.value > self.cut


class Lengths:
    """How long the replies to one kind of request have been.

    Attributes:
        turns: Holds most requests back until the first replies have shown what cap they need.
    """

    def __init__(self, typical: int) -> None:
        self._least = min(max(_SMALLEST, 4 * typical), _LARGEST // 8)
        self._recent: deque[int] = deque(maxlen=100)
        self.turns = asyncio.Semaphore(_SCOUTS)

    def first_cap(self) -> Cap:
        return Cap(max(self._least, min(3 * max(self._recent, default=0), _LARGEST)))

    def add(self, reply: Reply, cap: int) -> None:
        """Only a whole reply counts, so a row that never ends raises no other's cap."""
        if not reply.failure:
            self._recent.append(min(reply.tokens.output, cap) if reply.tokens else cap // 3)
            for _ in range(_SCOUTS):
                self.turns.release()


def is_cut(reply: Reply) -> bool:
    return reply.failure is not None and reply.failure.code == "truncated"
