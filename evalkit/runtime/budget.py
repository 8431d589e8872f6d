"""A hard cap on what a run spends."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Hashable

from evalkit.core.cells import is_number
from evalkit.core.errors import InputError, RunStopped
from evalkit.core.messages import Request, Tokens
from evalkit.core.tokens import most_input, typical_output
from evalkit.models.base import Model
from evalkit.runtime.caps import Lengths

_UNCAPPED = 8192  # output tokens


class Budget:
    """Sets a call's worst cost aside before it is sent, so that calls in flight cannot overshoot.

    Attributes:
        limit: The dollars allowed.
        spent: What calls cost, where an abandoned call counts at its worst.
    """

    def __init__(self, limit: float) -> None:
        if not is_number(limit) or limit < 0:
            raise InputError(f"budget must be an amount in dollars, such as 2.50, not {limit!r}.")
        self.limit, self.spent = float(limit), 0.0
        self._held, self._holders = 0.0, 0
        self._line, self._settled = asyncio.Lock(), asyncio.Event()
        self._lengths: dict[Hashable, Lengths] = {}
        self._longest: dict[Model, int] = {}

    @property
    def room(self) -> float:
        """The dollars that are neither spent nor set aside."""
        return self.limit - self.spent - self._held

    def check(self, model: Model) -> None:
        if model.cost(Tokens(1, 1)) is None:
            raise InputError(
                f"A budget needs a price, and none is known for {model.name!r}. Give it in USD per 1M tokens: "
                f'OpenAIModel("{model.name}", price=(input, output)). No model calls were made.'
            )

    def lengths(self, model: Model, request: Request) -> Lengths:
        """They set the cap on this request's output, without which it has no worst cost."""
        kind = (model, request.template and request.template.text, request.explain)
        if kind not in self._lengths:
            self._lengths[kind] = Lengths(typical_output(request))
        return self._lengths[kind]

    def saw(self, model: Model, request: Request, tokens: Tokens) -> None:
        beyond_cap = tokens.output if tokens.output > (request.max_tokens or 0) else 0
        self._longest[model] = max(self._longest.get(model, 0), beyond_cap)

    def worst(self, model: Model, request: Request) -> float:
        """Some servers ignore the cap, or bill thinking beyond it. Once one has, twice its longest reply counts."""
        return _dearest(model, most_input(request), max(request.max_tokens or 0, 2 * self._longest.get(model, 0)))

    async def reserve(self, model: Model, request: Request, *, urgent: bool) -> float | None:
        """Set the worst cost aside, waiting while calls in flight may leave room for it. None if it cannot fit."""
        async with contextlib.nullcontext() if urgent else self._line:
            while (amount := self.worst(model, request)) <= (left := self.limit - self.spent):
                if model not in self._longest and not self.spent:  # it has yet to show that it keeps to the cap
                    amount = max(amount, min(left, _dearest(model, 0, _UNCAPPED)))
                if self.try_reserve(amount):
                    return amount
                self._settled.clear()
                await self._settled.wait()
            return None

    def try_reserve(self, amount: float) -> bool:
        if amount > self.room:
            return False
        self._held, self._holders = self._held + amount, self._holders + 1
        return True

    def settle(self, reserved: float, cost: float | None) -> None:
        """Replace what was set aside by what the call cost. An unknown cost is taken at its worst."""
        self._holders -= 1
        self._held = self._held - reserved if self._holders else 0.0  # no rounding error is left to block a call
        self.spent += reserved if cost is None else cost
        self._settled.set()

    def refusal(self) -> RunStopped:
        return RunStopped(f"The budget of ${self.limit:g} does not cover the next call at its worst. Raise budget=.")


def _dearest(model: Model, given: int, produced: int) -> float:
    return max(model.cost(Tokens(given, produced, cache_write=written)) or 0.0 for written in (0, given))
