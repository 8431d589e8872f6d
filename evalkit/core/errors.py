"""Everything that evalkit raises, and the wording that its errors share."""

from __future__ import annotations

import difflib
import importlib
from collections.abc import Iterable
from numbers import Integral
from types import ModuleType
from typing import Any, Literal

ErrorCode = Literal[
    "missing_input",
    "unparsable",
    "refused",
    "filtered",
    "truncated",
    "too_long",
    "provider_error",
    "evaluator_error",
    "not_run",
]


class EvalkitError(Exception):
    """The base of evalkit's errors."""


class InputError(EvalkitError, ValueError):
    """An argument or a file cannot be used. The message names the cause and the remedy."""


class MissingColumnError(InputError):
    """The data lacks a column that was asked for."""


class MissingExtraError(EvalkitError, ImportError):
    """An optional dependency is not installed."""


class RunStopped(EvalkitError):
    """A run met something that no retry can mend, such as a bad key or a spent budget.

    Attributes:
        partial: The full-length result so far. Rows that were not reached have a `not_run` error.
    """

    partial: Any = None


class RowFailure(EvalkitError):
    """One row cannot be scored. Raised inside an evaluator, it becomes that row's `error`."""

    def __init__(self, code: ErrorCode, detail: str) -> None:
        super().__init__(code, detail)
        self.code, self.detail = code, detail

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


class EvalkitWarning(UserWarning):
    """Something went on in a lesser way, such as a run without its cache."""


def choices(wanted: object, available: Iterable[object], *, most: int = 20) -> str:
    """Word the near matches of `wanted` and what is available, for the end of an error message."""
    names = [str(name) for name in available]
    folded = {name.casefold(): name for name in names}
    near = [folded[match] for match in difflib.get_close_matches(str(wanted).casefold(), folded)]
    listed = ", ".join(map(repr, names[:most])) + (f" and {len(names) - most} more" if len(names) > most else "")
    hint = f"Did you mean {' or '.join(map(repr, near))}? " if near else ""
    return f"{hint}Available: {listed or 'none'}."


def check_count(option: str, value: Any, least: int = 1, most: int | None = None) -> None:
    """Raise unless the option is a whole number within these bounds. NumPy's pass; `True` and `2.0` do not."""
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or value < least or (most is not None and value > most):
        bounds = f"of at least {least}" if most is None else f"from {least} to {most:,}"
        raise InputError(f"{option} must be a whole number {bounds}, not {value!r}.")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}, which comes with evalkit's {extra!r} extra. "
            f'Run pip install ".[{extra}]" in your copy of evalkit, '
            f'or pip install "evalkit-judge[{extra}] @ git+URL" with the URL of its repository.'
        ) from error
