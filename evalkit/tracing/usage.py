"""The tokens and cost of one model call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from evalkit.core.messages import Tokens
from evalkit.models.prices import Price, listed_cost
from evalkit.models.replies import read_usage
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
    if not isinstance(usage, dict):
        return None
    is_chat = usage.get("prompt_tokens") is not None
    tokens = read_usage(usage) if is_chat else read_usage(usage, "input_tokens", "output_tokens")
    if tokens and (details := usage.get("input_token_details")):  # as LangChain names them
        tokens.cache_read = count(first(details, "cache_read")) or 0
        tokens.cache_write = count(first(details, "cache_creation")) or 0
    return tokens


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
