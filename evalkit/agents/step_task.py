"""A model with tools as an experiment's task of one step."""

from __future__ import annotations

import math

from evalkit.agents.calls import read_conversation, tool_calls
from evalkit.agents.simulation.agent import blamed, model_agent
from evalkit.agents.tools import openai_tools
from evalkit.core.errors import InputError, RowFailure
from evalkit.core.frames import Row
from evalkit.core.output import Dtype
from evalkit.experiments.task import NoInput, Outcome, Task
from evalkit.models.base import Model
from evalkit.runtime.run import Run
from evalkit.runtime.usage import Usage, current_usage

_DETAILS: dict[str, Dtype] = {"tool_calls": "object", "cached": "bool", "price_usd": "float"}


def next_step(model: Model | str, *, seed: int = 0) -> Task:
    """A task for `run_experiment`: show a model each row's `messages` and `tools`, and keep what it does next.

    No tool is run. The results have its text as `output`, its `tool_calls`, and `cached` and `price_usd` as in
    `simulate`. With the same seed, replies are replayed from the cache.
    """
    step = model_agent(model)

    async def ask(row: Row, run: Run) -> Outcome:
        try:
            offered = {"messages": read_conversation(row["messages"]), "tools": openai_tools(row["tools"])}
        except InputError as error:
            raise NoInput("missing_input", str(error)) from None
        try:
            taken = await step(offered, run)
        except RowFailure as failure:
            fault, reason = blamed(failure)
            return Outcome(error=reason, fault=fault, seconds=math.nan)
        used = current_usage.get() or Usage()
        price = None if math.isnan(taken.price_usd) else taken.price_usd
        details = {"tool_calls": tool_calls(taken.messages), "cached": used.cached, "price_usd": price}
        seconds = math.nan if used.cached else used.seconds
        return Outcome(taken.messages[0]["content"] or "", details=details, seconds=seconds)

    return Task(ask, name="next_step", inputs=("messages", "tools"), details=_DETAILS, asks=((None, model),), seed=seed)
