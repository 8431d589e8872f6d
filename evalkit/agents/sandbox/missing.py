"""Tests that score 0 for want of a program: the task's fault, or the agent's, which should have made it."""

from __future__ import annotations

import asyncio
import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from evalkit.agents.sandbox.agents import function_worker, reference_agent
from evalkit.agents.sandbox.choice import Maker
from evalkit.agents.sandbox.task import HarborTask
from evalkit.agents.sandbox.trial import Setup, Trial
from evalkit.experiments.task import Outcome
from evalkit.runtime.run import Run
from evalkit.runtime.user_code import AT_ONCE
from evalkit.stats.inputs import warn
from evalkit.tracing.spans import Span

_MISSING = re.compile(r"(?m): (?:command )?not found$|No module named |failed to run command |env: .* No such file")


class Trials:
    """One task's trials. An agent shapes what the tests print, so only the reference solution can excuse a zero."""

    def __init__(self, task: HarborTask, setup: Setup, make: Maker, experiment: str) -> None:
        self._task, self._setup, self._make, self._experiment = task, setup, make, experiment
        self._lock = asyncio.Lock()
        self._reference_lacks: set[str] | None = None
        self._doubt: str | None = None

    async def outcome(self, run: Run) -> Outcome:
        outcome = await Trial(self._setup, self._make(), run).outcome()
        if not (lacks := _lacks(outcome)):
            return outcome
        if not self._task.has_solution:
            self._doubt = min(lacks)
        elif shared := lacks & await self._lacking_for_the_reference(run):
            error = f"the tests give the reference solution 0 too, and lack a program: {min(shared):.200}"
            details = {**(outcome.details or {}), "reward": None, "rewards": None, "success": None}
            return dataclasses.replace(outcome, details=details, error=error, fault="verifier")
        return outcome

    def warn_of_doubt(self) -> None:
        if self._doubt:
            warn(
                f"The tests of {self._task.name!r} gave 0 and printed {self._doubt[:200]!r}. That counts against the "
                "agent. Add a solution/solve.sh, which will show whether the task is at fault."
            )

    async def _lacking_for_the_reference(self, run: Run) -> set[str]:
        async with self._lock:
            if self._reference_lacks is None:
                setup = Setup(function_worker(reference_agent, AT_ONCE), True, None, self._setup.env)
                # A trace of its own, so that the solution does not pass for the agent's work.
                with Span("reference", input=self._task.id, project=f"experiments/{self._experiment}"):
                    self._reference_lacks = _lacks(await Trial(setup, self._make(), run).outcome())
            return self._reference_lacks


def _lacks(outcome: Outcome) -> set[str]:
    """The lines in which tests that gave nothing but 0 miss a program or a module."""
    details: Mapping[str, Any] = outcome.details or {}
    if outcome.error or max(details["rewards"].values()) > 0:
        return set()
    return {line.strip() for line in details["test_output"].splitlines() if _MISSING.search(line)}
