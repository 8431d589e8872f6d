"""Which rows of a frame of results have no score through the app's own fault, and so count as the worst."""

from __future__ import annotations

from collections.abc import Callable
from typing import get_args

import numpy as np

from evalkit.core.errors import ErrorCode, InputError
from evalkit.core.frames import Table
from evalkit.evaluators.columns import series
from evalkit.stats.inputs import Array, factorize

APPS_FAULTS = ("task_error:", "timeout:")
_OTHERS_FAULTS = (
    *(f"{code}:" for code in get_args(ErrorCode)),
    "simulator_error:",
    "sandbox_error:",
    "verifier_error:",
)


def is_experiment(table: Table) -> bool:
    """Whether these are an experiment's results, or rows of them."""
    return {"example_id", "repetition", "output", "error"} <= set(table.columns)


def task_failed(table: Table) -> Array:
    """The rows of an experiment's results in which the task raised or timed out."""
    return has_error(table, "error", lambda text: text.startswith(APPS_FAULTS))


def app_failed(table: Table, name: str, scores: Array) -> Array:
    """The rows in which `scores`, read from the column `name`, is NaN through the app's fault.

    In an experiment's results, the task failed, or returned `None` and the evaluator could not score that.
    In any other frame, `error` is filled in, and not with one of evalkit's codes for others' faults.
    """
    if is_experiment(table):
        failed = task_failed(table)
        refused = has_error(table, name.removesuffix("score") + "error", lambda text: not text.startswith("not_run:"))
        if refused.any():
            failed |= refused & np.array([output is None for output in table.column("output")])
    else:
        failed = has_error(table, "error", lambda text: not text.startswith(_OTHERS_FAULTS))
    return np.asarray(failed & np.isnan(scores))


def worst_score(scores: Array, higher_is_better: bool = True) -> float:
    """What the app's failure counts as: 0, or 1 where lower is better, unless one of `scores` is worse."""
    return float(np.nanmin(scores, initial=0) if higher_is_better else np.nanmax(scores, initial=1))


def has_error(table: Table, name: str, test: Callable[[str], bool] = bool) -> Array:
    """The rows whose error in this column passes the test. A blank or `False` is no error."""
    if name not in table.columns:
        return np.zeros(len(table), dtype=bool)
    try:
        codes, errors = factorize(series(table, name), name)
    except InputError:  # a provider's error object, or a list of errors
        codes, errors = np.arange(len(table)), table.column(name)
    texts = (str(error or "").strip() for error in errors)
    return np.asarray(np.array([*(bool(text) and test(text) for text in texts), False])[codes])
