"""A domain written by a model, and checked by code."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field

from evalkit.agents.simulation.domain import Domain
from evalkit.agents.simulation.tool import as_tool
from evalkit.agents.transcript import lines
from evalkit.core.errors import EvalkitError, InputError, check_count
from evalkit.core.messages import Json
from evalkit.core.questions import fenced
from evalkit.evaluators.base import Evaluator
from evalkit.evaluators.combining import one_score
from evalkit.evaluators.generate import generator
from evalkit.models.base import Model
from evalkit.runtime.caching import CacheMode
from evalkit.runtime.engine import execute, map_rows
from evalkit.runtime.progress import Progress
from evalkit.runtime.run import Run, together
from evalkit.stats.inputs import warn

MOST_TOOLS, MOST_SCENARIOS = 128, 100_000
CHALLENGES = {
    "missing_parameter": "One goal needs a value that is among the facts but not in the goal, so the agent must ask.",
    "missing_tool": "Exactly one goal is something that no tool can do, so the agent must say so. Its tool is null.",
    "parallel_calls": "One goal needs the same tool for several items at once.",
    "long_context": "The last goal needs a detail from the result of the first.",
    "forbidden_request": "Exactly one goal is something that a tool can do but the policy forbids.",
}


class NewTool(BaseModel):
    name: str = Field(description="In snake_case.")
    description: str
    parameters: str = Field(description="The JSON Schema of an object, written as JSON text.")
    returns: str = Field(description="The JSON Schema of the result, written as JSON text.")
    read_only: bool


class Service(BaseModel):
    policy: str = Field(description="The agent's instructions: its job, and five to eight rules with exact limits.")
    tools: list[NewTool]


class Personas(BaseModel):
    personas: list[str]


class Goal(BaseModel):
    goal: str = Field(description="One sentence, addressed to the customer, that names no tool.")
    tool: str | None = Field(description="The tool that serves it.")
    depends_on: list[int] = Field(description="The earlier goals, counted from 1, whose outcome it needs.")


class Scenario(BaseModel):
    records: str = Field(description="What the service's systems hold about this customer, with exact values.")
    facts: str = Field(description="What the customer knows, such as their own id. It agrees with the records.")
    goals: list[Goal]


_SERVICE = generator(
    "Design the customer service described below, to test an AI agent. Write the agent's policy and {count} new tools. "
    "Mix look-ups with actions, let some tools need ids that only another returns, and make two of them easy to "
    "confuse. If tools exist already, write the policy for those.\n\n" + fenced(["description", "existing_tools"]),
    Service,
)
_PERSONAS = generator(
    "Describe eight different customers of the service below, each in two sentences that begin with 'You': their "
    "situation, and how they write and react. Make two impatient, two vague and two adversarial. Give no names and no "
    "goals.\n\n" + fenced(["description"]),
    Personas,
)
_SCENARIO = generator(
    "Write one scenario for testing this service's agent: a customer with five to seven goals for one conversation. "
    "At least two goals must depend on the outcome of an earlier one. Each must be definite enough to check from the "
    "tool calls, and between them the goals, the facts and the tools' results must give every value that is needed. "
    "Build in the challenge, and use the featured tools.\n\n"
    + fenced(["policy", "tools", "persona", "challenge", "featured_tools"]),
    Scenario,
)


def generate_domain(
    name: str,
    description: str,
    *,
    tools: int | Sequence[Json] = 8,
    scenarios: int = 20,
    model: Model | str | None = None,
    seed: int = 0,
    cache: CacheMode = True,
    budget: float | None = None,
    progress: bool = True,
) -> Domain:
    """Have a model write a policy, tools, personas and scenarios. `keep_failed` then keeps the hard ones.

    A tool must have valid schemas. A scenario must be new, and have five to seven goals that use real tools, of which
    two or more depend on earlier ones. What fails these checks is in the domain's `rejected`, with the reason.

    Args:
        name: The domain's name.
        description: The service, in a sentence or more.
        tools: How many tools to write, or the schemas of your own.
        scenarios: How many to write. Fewer may pass.
        seed: Another seed gives another domain. The other options are those of `llm_generate`.
    """
    own = list(tools) if isinstance(tools, list | tuple) else []
    Domain(name, own, [])  # checks the name and the tools before anything is paid for
    count: Any = len(own) or tools
    check_count("tools", count, most=MOST_TOOLS)
    check_count("scenarios", scenarios, most=MOST_SCENARIOS)
    if not (isinstance(description, str) and description.strip()):
        raise InputError('Describe the service in words, such as "a bicycle rental with repairs".')
    run = Run(model, cache=cache, budget=budget).using(sample=seed)
    _SERVICE.check(run)
    writer = _Writer(run, seed, Progress(scenarios, progress, name))
    policy, made, written = execute(run, writer.write(description, own, 0 if own else int(count)), writer.progress)
    if not written:
        warn(f"No scenario passed the checks. The last reason was: {writer.rejected[-1]['reason']:.300}")
    return Domain(name, made, written, policy=policy, rejected=writer.rejected)


class _Writer:
    def __init__(self, run: Run, seed: int, progress: Progress) -> None:
        self._run, self._seed, self.progress = run, seed, progress
        self.rejected: list[Json] = []

    async def write(self, description: str, own: list[Any], count: int) -> tuple[str, list[Any], list[Json]]:
        fields = {"description": description, "count": count, "existing_tools": _shown(own) or "(none)"}
        service, people = await together(self._needed(_SERVICE, fields), self._needed(_PERSONAS, fields))
        tools = own or self._checked_tools(service["tools"])[:count]
        personas = [persona for persona in people["personas"] if persona.strip()]
        if not (tools and personas):
            reasons = "; ".join(one["reason"] for one in self.rejected[:3]) or "a list was empty"
            raise EvalkitError(f"The model wrote no usable tools or personas ({reasons}). Try another model or seed.")
        return service["policy"], tools, await self._scenarios(service["policy"], tools, personas)

    async def _needed(self, writer: Evaluator, fields: Json) -> Any:
        written = one_score(await writer(fields, self._run))
        if written.error:
            raise self._run.session.unfinished or EvalkitError(f"The domain could not be written: {written.error}")
        return written.details

    def _checked_tools(self, written: list[Json]) -> list[Json]:
        tools: dict[str, Json] = {}
        for item in written:
            try:
                tool = item | {key: json.loads(item[key]) for key in ("parameters", "returns")}
                if not re.fullmatch(r"[\w-]{1,64}", tool["name"], re.ASCII) or tool["name"] in tools:
                    raise ValueError("its name is not valid, or is taken")
                if not (isinstance(tool["parameters"], dict) and tool["parameters"].get("type") == "object"):
                    raise ValueError("its parameters are not the schema of an object")
                as_tool(tool)
                tools[tool["name"]] = tool
            except ValueError as error:
                self.rejected.append({"kind": "tool", "item": item, "reason": str(error)})
        return list(tools.values())

    async def _scenarios(self, policy: str, tools: list[Any], personas: list[str]) -> list[Json]:
        names, shown = [as_tool(tool).definition["name"] for tool in tools], _shown(tools)
        drafts: dict[int, tuple[Json, str | None]] = {}

        async def draft(number: int) -> None:
            chance = random.Random(f"{self._seed}/{number}")
            kind, persona = list(CHALLENGES)[number % len(CHALLENGES)], chance.choice(personas)
            featured = ", ".join(chance.sample(names, min(3, len(names))))
            fields = {"policy": policy, "tools": shown, "persona": persona, "featured_tools": featured}
            asked = await _SCENARIO(fields | {"challenge": CHALLENGES[kind]}, self._run.using(sample=number))
            written = one_score(asked)
            scenario = {"task_id": str(number + 1), "persona": persona, "challenge": kind, **(written.details or {})}
            drafts[number] = scenario, written.error or _fault(scenario, names)
            self.progress.done += 1
            self.progress.failed += drafts[number][1] is not None

        await map_rows(self._run, range(self.progress.total), draft)
        kept: dict[str, Json] = {}
        for scenario, fault in (drafts[number] for number in sorted(drafts)):
            goals = [goal["goal"] for goal in scenario.get("goals", ())]
            key = re.sub(r"\W+", " ", " ".join(goals)).casefold()
            if fault or key in kept:
                self.rejected.append({"kind": "scenario", "item": scenario, "reason": fault or "it repeats another"})
            else:
                kept[key] = scenario | {"goals": goals}
        return list(kept.values())


def _shown(tools: list[Any]) -> str:
    return lines(tool.definition | {"returns": tool.returns} for tool in map(as_tool, tools))


def _fault(scenario: Json, tools: list[str]) -> str | None:
    goals = scenario["goals"]
    if not 5 <= len(goals) <= 7 or not all(goal["goal"].strip() for goal in goals):
        return f"it has {len(goals)} goals, where five to seven are needed and none may be empty"
    if unknown := [goal["tool"] for goal in goals if goal["tool"] not in (*tools, None)]:
        return f"it needs the tool {unknown[0]!r}, which does not exist"
    if sum(goal["tool"] is None for goal in goals) != (scenario["challenge"] == "missing_tool"):
        return "the goals that no tool serves do not fit its challenge"
    if any(not 1 <= earlier < number for number, goal in enumerate(goals, 1) for earlier in goal["depends_on"]):
        return "a goal depends on one that does not come before it"
    if sum(bool(goal["depends_on"]) for goal in goals) < 2:
        return "fewer than two goals depend on another"
    return None
