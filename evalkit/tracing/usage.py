"""The tokens and cost of one model call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from evalkit.core.messages import Tokens
from evalkit.models.prices import Price, listed_cost
from evalkit.tracing.values import first

# These run a task of their own. ADK puts them beneath the model call that asked for them, whose usage leaves them out.
OWN_WORK = ("tool", "agent", "retriever", "reranker", "guardrail", "evaluator")


@dataclass(slots=True)
class Usage:
    """Priced on demand, because loading the price table takes a quarter of a second that the app should not wait."""

    model: str | None
    tokens: Tokens | None
    price: Price | None = None
    url: str | None = None
    service_tier: str | None = None

    @property
    def cost_usd(self) -> float | None:
        if self.tokens is None:
            return None
        if self.price:
            return self.price.of(self.tokens)
        return (
            listed_cost(self.model, self.tokens, url=self.url, service_tier=self.service_tier) if self.model else None
        )


def read_tokens(usage: Any) -> Tokens | None:
    """The counts in a `usage` object of OpenAI's chat, Responses or embeddings API, or of LangChain."""
    given = count(first(usage, "prompt_tokens", "input_tokens"))
    if given is None:
        return None
    # Some servers count thinking in the total only, and it is billed as output.
    produced = count(first(usage, "completion_tokens", "output_tokens")) or 0
    produced = max(produced, (count(usage.get("total_tokens")) or 0) - given)
    details = first(usage, "prompt_tokens_details", "input_tokens_details", "input_token_details")
    read = count(first(details, "cached_tokens", "cache_read")) or 0
    return Tokens(given, produced, read, count(first(details, "cache_write_tokens", "cache_creation")) or 0)


def amount(value: Any) -> float | None:
    """A finite number that is not negative, which exports also write as text. Otherwise `None`."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if 0 <= number < 2**53 else None


def count(value: Any) -> int | None:
    if value is None or (type(value) is int and 0 <= value < 2**53):
        return value
    number = amount(value)
    return None if number is None else int(number)
