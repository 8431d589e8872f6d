"""Checks of the options that this package's functions share. They run before anything is paid for."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Iterable
from typing import Any, get_args

from evalkit.core.errors import InputError, choices
from evalkit.evaluators.function import function_name
from evalkit.models.base import Model


def check_choice(name: str, value: Any, allowed: Any) -> None:
    """Raise unless `value` is one of a `Literal`'s."""
    if value not in get_args(allowed):
        raise InputError(f"{name} cannot be {value!r}. {choices(value, get_args(allowed))}")


def check_distinct(kind: str, names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Several {kind} are named {repeated[0]!r}. Give each its own name.")


def check_passed_on(caller: str, options: Iterable[str]) -> None:
    """Raise for an option that `run_experiment` does not take."""
    from evalkit.experiments import run_experiment

    known = [name for name, one in inspect.signature(run_experiment).parameters.items() if one.kind is one.KEYWORD_ONLY]
    if unknown := [option for option in options if option not in known]:
        raise InputError(f"{caller} has no option {unknown[0]!r}. {choices(unknown[0], known)}")


def name_of(agent: Any) -> str:
    """What an agent's experiment is called by default."""
    if isinstance(agent, Model | str):
        return agent if isinstance(agent, str) else agent.name
    return function_name(agent)
