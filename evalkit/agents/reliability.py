"""How often an agent succeeds when it tries the same task several times."""

from __future__ import annotations

from collections.abc import Callable
from math import comb
from typing import Any

import numpy as np

from evalkit.core.errors import InputError, check_count
from evalkit.core.frames import Table
from evalkit.evaluators.blame import app_failed
from evalkit.evaluators.columns import keys, numeric, series
from evalkit.stats import Estimate, mean
from evalkit.stats.inputs import Array, factorize, warn
from evalkit.stats.intervals import is_binary


def pass_hat_k(frame: Any, *, task: str, success: str, k: int) -> Estimate:
    """pass^k: the chance that all of k trials of a task succeed, averaged over tasks (Yao et al., 2024).

    The result is a float with an interval over tasks. A trial whose `success` is null is left out, unless its
    `error` says that the agent failed it, as in `leaderboard`. A task that is then short of k trials is counted in
    `missing`, with a warning.

    Args:
        frame: One row a trial, of one agent.
        task: The column that names the task.
        success: The column that holds True and False, or 1 and 0.
        k: At most the number of rows of any task.

    Examples:
        >>> trials = [{"task": "refund", "ok": ok} for ok in (True, True, True, False)]
        >>> pass_hat_k(trials, task="task", success="ok", k=2).value
        0.5
    """
    return _over_tasks(frame, task, success, k, lambda trials, passed: comb(passed, k) / comb(trials, k))


def pass_at_k(frame: Any, *, task: str, success: str, k: int) -> Estimate:
    """pass@k: the chance that at least one of k trials succeeds (Chen et al., 2021). See `pass_hat_k`."""
    return _over_tasks(frame, task, success, k, lambda trials, passed: 1 - comb(trials - passed, k) / comb(trials, k))


def _over_tasks(frame: Any, task: str, success: str, k: int, chance: Callable[[int, int], float]) -> Estimate:
    check_count("k", k)
    table = Table(frame)
    if not len(table):
        raise InputError("There are no trials. Check the data's filter.")
    codes, tasks = keys(table, task)
    _check_one_agent(table, codes)
    outcomes = numeric(table, success)
    outcomes = np.where(app_failed(table, success, outcomes), 0, outcomes)
    known = ~np.isnan(outcomes)
    if not is_binary(outcomes[known]):
        raise InputError(f"{success!r} must hold True and False, or 1 and 0. Compare a graded score with a threshold.")
    rows = np.bincount(codes)
    if (rows < k).any():
        raise InputError(
            f"k is {k}, but task {tasks[rows.argmin()]!r} has only {rows.min()} trials. "
            "Lower k, or run more repetitions."
        )
    trials, passed = (np.bincount(codes[rows], minlength=len(tasks)).tolist() for rows in (known, outcomes == 1))
    result = mean([chance(n, c) if n >= k else None for n, c in zip(trials, passed, strict=True)])
    if result.missing and result.n:
        warn(f"{result.missing:,} of {len(tasks):,} tasks are left out: they have fewer than {k} scored trials.")
    return result


def _check_one_agent(table: Table, tasks: Array) -> None:
    """Two agents' trials of a task would pass for further trials of one."""
    # Beside `confidence`, `model` is the judge that `llm_classify` used.
    words = ("agent",) if "confidence" in table.columns else ("agent", "model")
    for name in (name for name in table.columns if str(name).casefold() in words):
        agents, names = factorize(series(table, name), name)
        named = agents >= 0
        if len(np.unique((tasks * len(names) + agents)[named])) > len(np.unique(tasks[named])):
            raise InputError(
                f"{name!r} names several agents for one task, such as {names[0]!r} and {names[1]!r}. "
                "Pass one agent's rows at a time. To pool them, drop that column."
            )
