"""One simulated conversation. The agent's failures and costs are kept apart from the simulators'."""

from __future__ import annotations

import asyncio
import math
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from evalkit.agents.calls import Call, answer_calls, read_arguments, record_call
from evalkit.agents.simulation import user
from evalkit.agents.simulation.agent import Agent, blamed
from evalkit.agents.simulation.clock import Clock
from evalkit.agents.simulation.domain import Domain, any_case
from evalkit.agents.simulation.environment import Environment, Result
from evalkit.agents.transcript import events
from evalkit.agents.values import as_plain
from evalkit.core.frames import Row
from evalkit.core.messages import Json
from evalkit.core.output import Dtype
from evalkit.experiments.task import Outcome
from evalkit.models.base import Model
from evalkit.runtime.loop import running_loop, submit
from evalkit.runtime.run import Run
from evalkit.runtime.usage import Usage, current_usage, metered
from evalkit.tracing.conversation import last_text

MOST_CALLS = 200  # in one turn
DETAILS: dict[str, Dtype] = {
    "messages": "object",
    "state": "object",
    "ending": "text",
    "turns": "int",
    "cached": "bool",
    "price_usd": "float",
    "simulator_cost_usd": "float",
}


@dataclass(frozen=True)
class Setup:
    """What all conversations of a simulation share."""

    agent: Agent
    simulator: Model | str | None
    max_turns: int
    max_steps: int
    timeout: float | None


class Conversation:
    def __init__(self, setup: Setup, domain: Domain, scenario: Row, run: Run) -> None:
        self._setup, self._domain, self._scenario, self._run = setup, domain, any_case(scenario), run
        self._messages: list[Json] = [{"role": "system", "content": domain.policy}] if domain.policy else []
        self._simulators, self._session_id = Usage(), uuid.uuid4().hex
        self._turns = self._calls = 0
        self._price = self._seconds = 0.0
        self._clock = Clock()
        self._state: Any = None
        self._broken: Exception | None = None  # a simulator's failure, which an agent's own code might swallow
        self._over = False

    async def outcome(self) -> Outcome:
        """Hold the conversation. What was said is kept even if somebody fails."""
        ending = error = state = None
        fault = "task"
        try:
            try:
                ending = await self._talk()
            finally:
                with self._simulating():
                    state = as_plain(self._state)
        except Exception as raised:
            fault, error = blamed(self._broken, "simulator") if self._broken else blamed(raised)
        finally:
            self._over = True
        agent = current_usage.get() or Usage()
        details = {
            "messages": self._messages,
            "state": state,
            "ending": ending,
            "turns": self._turns,
            "cached": agent.hits > 0,
            "price_usd": None if math.isnan(self._price) or error else self._price,
            "simulator_cost_usd": None if math.isnan(self._simulators.cost_usd) else self._simulators.cost_usd,
        }
        seconds = math.nan if agent.hits or error else max(self._seconds - self._clock.waited, 0) or agent.seconds
        output = last_text(self._messages, "assistant") or ""
        return Outcome(output, details=details, error=error, fault=fault, seconds=seconds)

    async def _talk(self) -> str:
        simulating = self._run.using(model=self._setup.simulator)
        with self._simulating():
            self._state = await self._run.call(self._domain.fresh_state, {"scenario": self._scenario})
        self._environment = Environment(self._domain, self._scenario, self._state, simulating)
        while True:
            happened = events(self._messages)  # a message that cannot be read is the agent's fault
            with self._simulating():
                said, status = await user.speak(self._scenario, happened, simulating)
            if status != "continue":
                self._messages += [{"role": "user", "content": said}] if said.strip() else []
                return status
            if self._turns == self._setup.max_turns:
                return "turn_limit"
            self._messages.append({"role": "user", "content": said})
            self._turns, self._calls = self._turns + 1, 0
            if not await self._agents_turn(said):
                return "step_limit"

    async def _agents_turn(self, said: str) -> bool:
        """False if the agent was still calling tools at the limit."""
        offered = {"tools": self._domain.definitions, "input": said, "session_id": self._session_id}
        for _ in range(self._setup.max_steps):
            before = len(self._messages)
            given = offered | {"messages": list(self._messages), "call_tool": self._call_tool}
            async with self._clock.limit(self._setup.timeout):
                step = await self._setup.agent(given, self._run)
            if self._broken:
                raise self._broken
            self._price, self._seconds = self._price + step.price_usd, self._seconds + step.seconds
            *earlier, last = step.messages
            if len(self._messages) == before:
                self._messages += step.messages
            else:  # `call_tool` has recorded the calls, which the agent's own messages would repeat
                spoken = (one["content"] for one in earlier if one["role"] == "assistant" and one["content"])
                self._messages += [{"role": "assistant", "content": text} for text in spoken]
                self._messages += [last] if last["role"] == "assistant" else []
            if last.get("tool_calls"):
                await answer_calls(self._messages, self._text)
            elif last["role"] == "assistant":
                return True
        return False

    async def _text(self, call: Call) -> str:
        return (await self._result(call)).text

    async def _result(self, call: Call) -> Result:
        self._calls += 1
        if self._calls > MOST_CALLS:
            raise RuntimeError(f"the agent made more than {MOST_CALLS} tool calls in one turn")
        with self._simulating():
            return await self._environment.answer(call)

    def _call_tool(self, name: str, arguments: Any = None) -> Any:
        """For an agent with a loop of its own. It blocks in a plain function, and is awaited in an async one."""
        future = submit(self._called_by_agent(Call(str(name), read_arguments(as_plain(arguments)))))
        return asyncio.wrap_future(future) if running_loop() else future.result()

    async def _called_by_agent(self, call: Call) -> Any:
        if self._over or self._broken:
            raise self._broken or RuntimeError("the conversation is over")
        with self._clock.paused():
            result = await self._result(call)
        record_call(self._messages, call, result.text)
        return result.value

    @contextmanager
    def _simulating(self) -> Iterator[None]:
        """What this block spends, and what it raises, is not the agent's."""
        with metered() as usage:
            try:
                yield
            except Exception as error:
                self._broken = error
                raise
            finally:
                self._simulators.add(usage)
