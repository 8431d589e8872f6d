"""A dry run: count what would be sent."""

from __future__ import annotations

import math
from dataclasses import dataclass

from evalkit.core.messages import Request, Tokens
from evalkit.core.tokens import estimate_input, typical_output
from evalkit.models.base import Model
from evalkit.models.remote import RemoteModel
from evalkit.runtime.usage import or_nan


@dataclass(frozen=True)
class CostEstimate:
    """What a call would send and cost. Cached replies and repeats of a row are free, and are left out.

    Attributes:
        calls: Requests to a model.
        cost_usd: `None` if a model's price is unknown.
        input_tokens: Counted as four bytes a token.
        output_tokens: A guess: 8 for each label, 90 with an explanation, 250 for free text. Reasoning comes on top.
        cached: Replies that the cache already holds.
    """

    calls: int
    cost_usd: float | None
    input_tokens: int
    output_tokens: int
    cached: int

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Tally:
    """A detour that adds each distinct request up, and never sends it."""

    def __init__(self, batch: bool) -> None:
        self._batch = batch
        self._keys: set[bytes] = set()
        self._input = self._output = 0
        self._cost = 0.0

    def collect(self, key: bytes, model: Model, request: Request) -> None:
        return None

    def divert(self, key: bytes, model: Model, request: Request) -> bool:
        if key not in self._keys:
            self._keys.add(key)
            cap = model.max_tokens if isinstance(model, RemoteModel) else None
            tokens = Tokens(estimate_input(request), min(typical_output(request), cap or 1 << 30))
            self._input, self._output = self._input + tokens.input, self._output + tokens.output
            discount = 1.0
            if self._batch and isinstance(model, RemoteModel) and model.batchable:
                discount = model.batch_discount
            self._cost += or_nan(model.cost(tokens)) * discount
        return True

    async def next_round(self) -> bool:
        return False

    def estimate(self, cached: int) -> CostEstimate:
        cost = None if math.isnan(self._cost) else self._cost
        return CostEstimate(len(self._keys), cost, self._input, self._output, cached)
