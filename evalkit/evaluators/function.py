"""A plain function as an evaluator: its parameters name columns, and what it returns becomes scores."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from evalkit.core.cells import copied, is_number, plain
from evalkit.core.errors import ErrorCode, InputError, RowFailure
from evalkit.core.frames import Row
from evalkit.core.score import Score
from evalkit.core.template import Template
from evalkit.evaluators.base import Evaluator, Scores, failed
from evalkit.evaluators.judge import judge
from evalkit.runtime.run import Run

EvaluatorLike = Evaluator | Template | Callable[..., Any]
Evaluators = EvaluatorLike | Iterable[EvaluatorLike] | Mapping[str, EvaluatorLike]

_TRUE, _FALSE = Score("True", 1.0), Score("False", 0.0)


@dataclass(frozen=True)
class Parameters:
    """The columns that a function asks for by its parameters' names.

    One with a default is optional. `**kwargs` takes every other column, and a lone parameter `row` takes the row.
    """

    required: tuple[str, ...]
    optional: tuple[str, ...] | None
    whole_row: bool = False

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Parameters:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            parameters = None
        if parameters is None or any(p.kind is p.POSITIONAL_ONLY for p in parameters):
            raise InputError(f"The parameters of {function!r} must name columns. Wrap it: lambda output: f(output).")
        if [p.name for p in parameters] == ["row"] and parameters[0].kind is not parameters[0].VAR_KEYWORD:
            return cls((), None, whole_row=True)
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        optional = tuple(p.name for p in named if p.default is not p.empty)
        takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
        return cls(tuple(p.name for p in named if p.default is p.empty), None if takes_all else optional)

    def arguments(self, row: Row) -> dict[str, Any]:
        """The keyword arguments for one row. A null where there is no default fails the row."""
        if self.whole_row:
            return {"row": dict(row)}
        if self.optional is None:
            arguments = {name: value for name, value in row.items() if isinstance(name, str)}
        else:
            arguments = {name: row[name] for name in self.optional if row.get(name) is not None}
        for name in self.required:
            arguments[name] = value = row.get(name)
            if value is None:
                raise RowFailure("missing_input", f"{name!r} is null in this row")
        return arguments


def evaluator(function: EvaluatorLike, *, name: str | None = None, higher_is_better: bool | None = None) -> Evaluator:
    """Turn a function, or a `Template` with rails, into an `Evaluator`. `evaluate` does this by itself.

    The function may be sync or async. It returns a bool, a number, a label, a `Score`, or a dict of those by name.

    Examples:
        >>> import evalkit as ek
        >>> words = ek.evaluator(lambda output: len(output.split()), name="words", higher_is_better=False)
        >>> words.score({"output": "Lisbon, of course"}).score
        3.0
    """
    if isinstance(function, Evaluator):
        made = function
    elif isinstance(function, Template):
        made = judge(function)
    elif callable(function):
        made = from_function(function)
    else:
        raise InputError(
            f"An evaluator is a function, a Template with rails or an Evaluator, not {function!r}. "
            "To make one from a question, use judge(...)."
        )
    changes = {"name": name, "higher_is_better": higher_is_better}
    changes = {key: value for key, value in changes.items() if value is not None}
    return made.replace(**changes) if changes else made


def from_function(function: Callable[..., Any], *, inline: bool = False, **attributes: Any) -> Evaluator:
    """`inline` runs it on the engine's loop, which suits only evalkit's own quick, pure functions."""
    parameters = Parameters.of(function)

    async def call(row: Row, run: Run) -> Scores:
        if run.dry:
            return Score()  # a cost estimate must not set off the user's code, which may itself spend
        arguments = parameters.arguments(row)
        return as_scores(function(**arguments) if inline else await run.call(function, copied(arguments)))

    name = function_name(function)
    if getattr(_unwrapped(function), "__annotations__", {}).get("return") in (Evaluator, "Evaluator"):
        raise InputError(f"{name} makes an evaluator, so call it first: {name}(...).")
    defaults: dict[str, Any] = {"name": name, "inputs": parameters.required, "optional_inputs": parameters.optional}
    return Evaluator(call, **defaults | attributes)


def function_name(function: Callable[..., Any]) -> str:
    """What an evaluator, a task or an agent made from this function is called by default."""
    named = _unwrapped(function)
    return str(getattr(named, "__name__", type(named).__name__)).strip("<>")


def _unwrapped(function: Callable[..., Any]) -> Any:
    return getattr(function, "func", function)  # through functools.partial


def evaluator_list(given: Evaluators, from_template: Callable[[Template], Evaluator] = judge) -> list[Evaluator]:
    """One evaluator, several, or several by name, as a list with distinct names."""
    named: list[tuple[str | None, Any]]
    if isinstance(given, Mapping):
        named = [(str(name), one) for name, one in given.items()]
    else:
        named = [
            (None, one) for one in (given if isinstance(given, Iterable) and not isinstance(given, str) else [given])
        ]
    evaluators = [evaluator(from_template(one) if isinstance(one, Template) else one, name=name) for name, one in named]
    names = [one.name for one in evaluators]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f"Several evaluators are named {repeated[0]!r}, so their columns would collide. "
            'Name them in a dict: {"first": ..., "second": ...}.'
        )
    return evaluators


def as_scores(returned: Any) -> Scores:
    """What a function returned, as one score or several."""
    if type(returned) is not bool and isinstance(returned, Mapping) and returned:
        return {str(name): _as_score(value) for name, value in returned.items()}
    return _as_score(returned)


def _as_score(value: Any) -> Score:
    if isinstance(value, bool):
        return _TRUE if value else _FALSE
    if isinstance(value, Score) and all(is_number(n) for n in (value.score, value.confidence) if n is not None):
        if not value.error:
            return value
        coded = value.error.partition(": ")[0] in get_args(ErrorCode)
        error = value.error if coded else f"evaluator_error: {value.error}"
        return Score(explanation=value.explanation, error=error, details=value.details)
    if isinstance(value, str):
        return Score(label=value)
    if type(converted := plain(value)) is bool:
        return _as_score(converted)
    if is_number(converted):
        return Score(score=float(converted))
    wanted = "a bool, a finite number, a label, a Score or a dict of those"
    return failed(RowFailure("evaluator_error", f"the function returned {value!r:.200}, not {wanted}"))
