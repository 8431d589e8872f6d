"""A simulation is an experiment whose task is a conversation."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from evalkit.agents.checks import check_state
from evalkit.agents.completion import action_completion
from evalkit.agents.options import check_distinct, check_passed_on, name_of
from evalkit.agents.simulation.agent import function_agent, model_agent
from evalkit.agents.simulation.conversation import DETAILS, Conversation, Setup
from evalkit.agents.simulation.domain import Domain, load_domain, states_of
from evalkit.agents.simulation.user import USER
from evalkit.agents.tool_selection import tool_selection_quality
from evalkit.agents.values import as_plain, check_comparable
from evalkit.core.errors import InputError, check_count
from evalkit.core.frames import Row, Table
from evalkit.core.template import Template
from evalkit.evaluators.base import Evaluator
from evalkit.evaluators.blame import task_failed
from evalkit.evaluators.function import Evaluators
from evalkit.experiments import Experiment, Outcome, Task, run_experiment
from evalkit.models.base import Model
from evalkit.runtime.run import Run
from evalkit.runtime.user_code import AT_ONCE
from evalkit.store.values import encode

AgentLike = Model | str | Callable[..., Any]


def simulate(
    domains: Domain | str | Sequence[Domain | str],
    agent: AgentLike,
    evaluators: Evaluators | None = None,
    *,
    name: str | None = None,
    simulator: Model | str | None = None,
    max_turns: int = 15,
    max_steps: int = 15,
    seed: int = 0,
    timeout: float | None = None,
    **options: Any,
) -> Experiment:
    """Let a simulated user take an agent through every scenario, and score the conversations.

    An agent's failure is a `task_error`, and counts against it. A simulator's, a judge's or a provider's does not.

    Args:
        domains: A `Domain`, what `load_domain` takes, or a list of them.
        agent: A model or its name, which is given the policy and the tools. Or a function, sync or async, of any of
            `messages`, `tools`, `input` (the user's last message), `session_id` and `call_tool(name, arguments)`.
            It returns text or an assistant's message. If that has tool calls, it is called again with their results.
        evaluators: By default Action Completion, Tool Selection Quality, and `check_state` if every scenario has an
            `expected_state`.
        name: The experiment's name. By default the agent's.
        simulator: The model that plays the user and the tools. By default `model`.
        max_turns: The most messages that the user sends. A conversation that is cut short is scored as it stands.
        max_steps: The most times that the agent is called in one turn.
        seed: With the same seed, model calls are replayed from the cache. Another seed draws new conversations.
        timeout: Seconds for one call of a function, not counting its waits for tools. A model has its own.
        **options: Those of `run_experiment`: `model` (of the judges), `repetitions`, `budget`, `cache`, `resume`...

    Returns:
        The experiment. Its results add `messages`, `state`, `ending`, `turns`, `cached`, `price_usd` (the agent's cost
        as if nothing were cached) and `simulator_cost_usd`. `cost_usd`, `tokens` and `seconds` are the agent's alone.
    """
    check_count("max_turns", max_turns)
    check_count("max_steps", max_steps)
    check_count("seed", seed, least=0)
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0 and callable(agent)):
        raise InputError("timeout is a number of seconds, for a function. For a model, pass OpenAIModel(timeout=).")
    check_passed_on("simulate", options)
    by_name = _by_name(domains)
    asks: list[tuple[Template | None, Model | str | None]] = [(USER, simulator)]
    if isinstance(agent, Model | str) and agent:
        step = model_agent(agent)
        asks.append((None, agent))
    elif callable(agent):
        at_once = options.get("concurrency") or AT_ONCE
        step = function_agent(agent, at_once)
        if timeout:
            options["concurrency"] = at_once  # so that no call spends its time in a queue
    else:
        raise InputError(f"The agent is a model, a model's name or a function of messages, not {agent!r:.120}.")
    setup = Setup(step, simulator, max_turns, max_steps, timeout)

    async def converse(row: Row, run: Run) -> Outcome:
        return await Conversation(setup, by_name[row["domain"]], scenarios[row["example_id"]], run).outcome()

    rows, scenarios = [], {}
    for key, domain in by_name.items():
        for scenario in domain.scenarios:
            scenarios[example_id := f"{key}/{scenario['task_id']}"] = scenario
            states = {column: as_plain(state) for column, state in states_of(scenario).items()}
            rows.append(scenario | states | {"example_id": example_id, "domain": key, "tools": domain.definitions})
    if evaluators is None:
        evaluators = [action_completion(), tool_selection_quality(), *_state_check(rows)]
    settings = {"seed": int(seed), "max_turns": int(max_turns), "max_steps": int(max_steps)}
    options["metadata"] = settings | dict(options.get("metadata") or {})
    fixed = settings | _world(by_name)  # not the timeout: a resume with a longer one redoes the rows that it failed
    task = Task(converse, name="conversation", details=DETAILS, asks=tuple(asks), seed=int(seed), settings=fixed)
    return run_experiment(rows, task, evaluators, name=name or name_of(agent), **options)


def keep_failed(domain: Domain, baseline: AgentLike, **options: Any) -> Domain:
    """The domain with only the scenarios that a baseline agent fails at least once. The others go to `rejected`.

    A scenario fails on its end state if all have an `expected_state`, and otherwise on Action Completion. One that
    could not be simulated or judged is not kept. `options` are those of `simulate`.
    """
    domain = _checked(domain)
    (check,) = _state_check(domain.scenarios) or [action_completion()]
    options.setdefault("name", f"{domain.name} baseline")
    results = simulate(domain, baseline, [check], **options).results
    scores = results[f"{check.name}_score"].mask(task_failed(Table(results)), 0.0).groupby(results["task_id"]).min()
    kept, rejected = [], list(domain.rejected)
    for scenario in domain.scenarios:
        if (score := scores[scenario["task_id"]]) <= 0.5:
            kept.append(scenario)
        else:
            reason = "the baseline passed it" if score > 0.5 else "a simulator or a judge failed on it"
            rejected.append({"kind": "scenario", "item": scenario, "reason": reason})
    return dataclasses.replace(domain, scenarios=kept, rejected=rejected)


def _state_check(scenarios: Sequence[Row]) -> list[Evaluator]:
    if not all("expected_state" in scenario for scenario in scenarios):
        return []
    check_comparable([scenario["expected_state"] for scenario in scenarios])
    return [check_state()]


def _world(domains: dict[str, Domain]) -> dict[str, Any]:
    """What shapes the conversations and is not in their rows. Code cannot be compared, such as a state's function."""
    return {
        "policy": {name: one.policy for name, one in domains.items()},
        "state": {name: None if callable(one.state) else one.state for name, one in domains.items()},
        "tool schema": {
            name: [(tool.returns, tool.read_only) for tool in one.toolbox.values()] for name, one in domains.items()
        },
    }


def _checked(domain: Domain) -> Domain:
    """Scenarios may have been edited. If they need no tidying, they stay as an earlier run would have stored them."""
    rebuilt = dataclasses.replace(domain)
    before, after = (encode(as_plain(one.scenarios)) for one in (domain, rebuilt))
    return domain if isinstance(domain.scenarios, list) and before == after else rebuilt


def _by_name(given: Any) -> dict[str, Domain]:
    listed = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(one, Domain | str) or hasattr(one, "__fspath__") for one in listed):
        raise InputError('Pass a domain, such as "library" or Domain("name", tools, scenarios), or a list of them.')
    domains = [_checked(one) if isinstance(one, Domain) else load_domain(one) for one in listed]
    check_distinct("domains", [domain.name for domain in domains])
    return {domain.name: domain for domain in domains}
