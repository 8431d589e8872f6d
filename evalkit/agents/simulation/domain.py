"""A domain: the agent's policy and tools, and the scenarios that users bring."""

from __future__ import annotations

import copy
import importlib
import json
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from evalkit.agents.calls import read_calls
from evalkit.agents.options import check_distinct
from evalkit.agents.simulation.tool import Tool, as_tool
from evalkit.agents.transcript import read_goals
from evalkit.agents.values import as_plain, refuse_python_text
from evalkit.core.cells import encodable
from evalkit.core.errors import InputError, choices
from evalkit.core.frames import Row, Table
from evalkit.core.messages import Json
from evalkit.datasets import example_ids
from evalkit.tracing.values import from_text

FORMAT = 1
BUILT_IN = ("banking", "library")
_SAVED = ("name", "policy", "tools", "scenarios", "state", "rejected")


@dataclass(repr=False)
class Domain:
    """The world of a simulation. Building one checks its tools and scenarios.

    Attributes:
        name: What the `domain` column shows.
        tools: Python functions, which really run, or schemas, which a model answers from. A function's parameter
            `state` gets the conversation's state. A schema may add `returns`, the JSON schema of its result, and
            `read_only`.
        scenarios: A frame or a list of dicts, kept as a list of dicts. Each has `goals`, a list of texts, and may
            have a `task_id`, a `persona`, `facts` that the user knows, `records` that simulated tools answer from,
            a `state` to start from in place of the domain's, and any column that an evaluator needs, such as
            `expected_state`.
        policy: The agent's system message.
        state: The data that each conversation starts from, copied for each, or a function that makes it.
        rejected: What generation made and then dropped, each with its `kind`, `item` and `reason`.

    Examples:
        >>> def switch(state, on: bool):
        ...     "Turn the lamp on or off."
        ...     state["on"] = on
        >>> lamp = Domain("lamp", [switch], [{"goals": ["Get the lamp lit."]}], state={"on": False})
        >>> lamp.replay([{"name": "switch", "arguments": {"on": True}}])
        {'on': True}
    """

    name: str
    tools: Sequence[Json | Callable[..., Any]]
    scenarios: Any
    _: KW_ONLY
    policy: str = ""
    state: Any = None
    rejected: list[Json] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip() and isinstance(self.tools, list | tuple)):
            raise InputError('A domain is Domain("name", [tools], scenarios), with the tools in a list.')
        self._read_tools()
        as_plain(self.state)  # refuses a state that could not be stored with the results
        table = Table(self.scenarios)
        if "goals" not in map(_spelled, table.columns):
            table.need("goals", "A scenario")
        rows = [{name: as_plain(value) for name, value in row.items() if value is not None} for row in table.rows()]
        self.scenarios = [{"task_id": key} | row for key, row in zip(example_ids(rows), rows, strict=True)]
        for scenario, given in zip(self.scenarios, table.rows(), strict=True):
            scenario.update(states_of(given))  # tools need it as it was given, such as a dataclass
            refuse_python_text(any_case(scenario).get("state"))
            scenario.update(task_id=str(scenario["task_id"]), goals=read_goals(any_case(scenario).get("goals")))
            if not scenario["goals"]:
                raise InputError(f"The scenario {scenario['task_id']!r} has no goals. List what its user wants.")
        check_distinct("scenarios", [scenario["task_id"] for scenario in self.scenarios])

    def _read_tools(self) -> None:
        tools = list(map(as_tool, self.tools))
        check_distinct("tools", [tool.definition["name"] for tool in tools])
        self._read, self._toolbox = list(self.tools), {tool.definition["name"]: tool for tool in tools}

    @property
    def toolbox(self) -> dict[str, Tool]:
        """The tools by name, as `tools` is now."""
        if self._read != list(self.tools):
            self._read_tools()
        return self._toolbox

    @property
    def definitions(self) -> list[Json]:
        """The tools as the agent is shown them, in OpenAI's form."""
        return [{"type": "function", "function": tool.definition} for tool in self.toolbox.values()]

    def fresh_state(self, scenario: Row | None = None) -> Any:
        """A scenario's own comes first, unless that is a mere word or number, such as "Ohio"."""
        own = from_text(any_case(scenario or {}).get("state"))
        state = self.state if own is None or isinstance(own, str | int | float) else own
        return state() if callable(state) else copy.deepcopy(state)

    def replay(self, calls: Any, scenario: Row | None = None) -> Any:
        """The state after these calls of plain Python tools, to serve as a scenario's `expected_state`.

        Pass the scenario if it has a `state` of its own.
        """
        state = self.fresh_state(scenario)
        real = {name: tool for name, tool in self.toolbox.items() if tool.function}
        for call in read_calls(calls):
            tool = real.get(call.name)
            if not (tool and tool.function and isinstance(call.arguments, dict)):
                raise InputError(f"{call} is no call of a Python tool. {choices(call.name, real)}")
            if hasattr(result := tool.function(**tool.arguments(call.arguments, state)), "__await__"):
                result.close()
                raise InputError(f"{call.name} is async, so it cannot be replayed. Write expected_state out.")
        return state

    def save(self, path: str | Path) -> None:
        """Write it as JSON, for `load_domain`. Only a domain of schemas can be written: functions belong in code."""
        try:
            text = json.dumps(
                {"format": FORMAT} | {key: getattr(self, key) for key in _SAVED}, indent=1, ensure_ascii=False
            )
        except TypeError as error:
            raise InputError(f"This domain cannot be saved: {error}. Keep it in a Python module.") from None
        Path(path).write_text(encodable(text), encoding="utf-8")

    def __repr__(self) -> str:
        dropped = f", {len(self.rejected)} rejected" if self.rejected else ""
        return f"Domain({self.name!r}: {len(self.tools)} tools, {len(self.scenarios)} scenarios{dropped})"


def any_case(scenario: Row) -> Row:
    """A scenario in which "Persona" can be read as "persona". Its own names stay, for evaluators and for its id."""
    return {_spelled(name): value for name, value in scenario.items()} | dict(scenario)


def states_of(scenario: Row) -> Json:
    """Its `state`, under the name that it gave that."""
    return {name: value for name, value in scenario.items() if _spelled(name) == "state" and value is not None}


def _spelled(name: Any) -> str:
    return str(name).strip().lower()


def load_domain(source: str | Path) -> Domain:
    """A built-in domain, "banking" or "library", or one that `Domain.save` wrote."""
    if source in BUILT_IN:
        module = importlib.import_module(f"evalkit.agents.domains.{source}")
        domain = Domain(str(source), module.TOOLS, module.SCENARIOS, policy=module.POLICY, state=module.STATE)
        for scenario in domain.scenarios:
            scenario["expected_state"] = domain.replay(scenario["expected_calls"])
        domain.state = domain.fresh_state()
        return domain
    if not Path(source).is_file():
        raise InputError(f"{str(source)!r} is neither a file nor a built-in domain. {choices(source, BUILT_IN)}")
    try:
        saved = json.loads(Path(source).read_bytes())
        version, fields = int(saved["format"]), {key: saved[key] for key in _SAVED if key in saved}
        if version <= FORMAT:
            return Domain(**fields)
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise InputError(f"{source} is not a domain as Domain.save writes it: {error!r:.200}") from None
    raise InputError(f"{source} has format {version}, from a later evalkit. Upgrade evalkit to read it.")
