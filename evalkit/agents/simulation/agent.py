"""The agent under test, whether a model with tools or a function of the user's, as one kind of step."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from evalkit.agents.values import as_plain
from evalkit.core.errors import EvalkitError, InputError, RowFailure, RunStopped
from evalkit.core.frames import Row
from evalkit.core.messages import Json, Reply, Request
from evalkit.evaluators.parsing import visible
from evalkit.experiments.task import from_function
from evalkit.models.base import Model
from evalkit.runtime.run import Run
from evalkit.runtime.usage import or_nan
from evalkit.tracing.conversation import read_messages
from evalkit.tracing.values import describe

OFFERED = ("messages", "tools", "input", "call_tool", "session_id")


@dataclass(frozen=True)
class Step:
    """What the agent added to the conversation. The tool calls of its last message are still to be answered.

    Attributes:
        price_usd: What the step costs when no cache serves it. NaN where that is unknown.
        seconds: A function's own time. A model's is in the row's usage.
    """

    messages: list[Json]
    price_usd: float = math.nan
    seconds: float = 0.0


Agent = Callable[[Row, Run], Awaitable[Step]]


def model_agent(model: Model | str) -> Agent:
    async def step(offered: Row, run: Run) -> Step:
        def read(reply: Reply) -> Step:
            message: Json = {"role": "assistant", "content": visible(reply.text).strip()}
            if reply.tool_calls:
                message |= {"content": message["content"] or None, "tool_calls": as_plain(list(reply.tool_calls))}
            return Step([message], or_nan(run.model_for(None, model).cost(reply.tokens)))

        return await run.ask(Request(offered["messages"], tools=offered["tools"] or None), read, model=model)

    return step


def function_agent(function: Callable[..., Any], at_once: int) -> Agent:
    task = from_function(function, at_once)
    unknown = [name for name in task.inputs if name not in OFFERED]
    if len(unknown) > 1 or (unknown and "messages" in task.inputs):
        raise InputError(f"An agent's parameters are among {list(OFFERED)}. Rename {unknown}, or give them defaults.")

    async def step(offered: Row, run: Run) -> Step:
        own = {**offered, "messages": as_plain(offered["messages"]), "tools": as_plain(offered["tools"])}
        outcome = await task.function(own | dict.fromkeys(unknown, own["messages"]), run)
        return Step(_new_messages(outcome.output, offered["messages"]), seconds=outcome.seconds or 0.0)

    return step


def blamed(error: Exception, at_work: str = "task") -> tuple[str, str]:
    """The `fault` and the `error` of an `Outcome`. What ends the whole run is raised again.

    The fault lies with whoever was at work, except that a provider's outage or rejection is never the agent's.
    """
    code = error.code if isinstance(error, RowFailure) else None
    if isinstance(error, RunStopped) or code == "not_run":
        raise error from None
    if at_work == "task" and code == "provider_error":
        return "provider", str(error).removeprefix("provider_error: ")
    return at_work, str(error) if isinstance(error, EvalkitError) else describe(error)


def _new_messages(returned: Any, given: list[Json]) -> list[Json]:
    """A function returns text, a message, an SDK's reply, its new messages, or the whole conversation."""
    if isinstance(returned, str):
        return [{"role": "assistant", "content": returned}]
    plain = as_plain(returned)
    messages = read_messages({"role": "assistant"} | plain if _is_bare(plain) else plain)
    if any(message["role"] == "user" for message in messages):
        messages = _since_the_user(messages)[len(_since_the_user(given)) :]
    if not messages or messages[-1]["role"] not in ("assistant", "tool"):
        raise TypeError(f"the agent returned {returned!r:.200}, not text or an assistant's message")
    return messages


def _is_bare(value: Any) -> bool:
    return isinstance(value, dict) and bool(value.keys() & {"content", "tool_calls"})


def _since_the_user(messages: list[Json]) -> list[Json]:
    return messages[max(at for at, message in enumerate(messages) if message["role"] == "user") + 1 :]
