"""A conversation as a judge or a simulator reads it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from evalkit.agents.calls import calls_in
from evalkit.agents.tools import read_tools
from evalkit.agents.values import read_cell
from evalkit.core.messages import Json
from evalkit.tracing.values import from_text, to_json

LEGEND = """\
Each line of the conversation is one JSON object. "policy" is the agent's standing instructions, "user" and "agent" \
are what each of them said, and "call" is a tool that the agent called, with its "arguments" and "result". \
Lines with the same "step" are calls made in parallel."""

_SPEAKERS = {"system": "policy", "developer": "policy", "user": "user", "assistant": "agent"}


def events(messages: list[Json]) -> list[Json]:
    """What was said and done, in order. A call stands with its result."""
    found: list[Json] = []
    calls, step = iter(calls_in(messages)), 0
    for message in messages:
        made = message.get("tool_calls") or ()
        if message["role"] != "tool" and (message.get("content") or not made):
            found.append({_SPEAKERS.get(message["role"], "other"): message.get("content") or ""})
        step += bool(made)
        for _, call in zip(made, calls, strict=False):
            found.append({"step": step, "call": call.name, "arguments": call.arguments})
            if call.result is not None:
                found[-1]["result"] = from_text(call.result)
    return found


def lines(items: Iterable[Any]) -> str:
    """One line of JSON each, so that no text of the agent's can pass for a tool's result."""
    return "\n".join(map(to_json, items))


def listed_tools(tools: Any) -> str:
    """The tools' definitions, a line each."""
    return lines(read_tools(tools).values()) or "(none)"


def read_goals(goals: Any) -> list[str]:
    """A list of goals, or one, as texts."""
    goals = read_cell(goals)
    listed = [goal for goal in (goals if isinstance(goals, list) else [goals]) if goal]
    return [goal if isinstance(goal, str) else to_json(goal) for goal in listed]


def numbered(goals: Iterable[str]) -> str:
    return "\n".join(f"{number}. {goal}" for number, goal in enumerate(goals, 1))
