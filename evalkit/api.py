"""The calls on a frame. Each builds its evaluators and a run, and hands them to the engine."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

from evalkit import templates
from evalkit.core.errors import EvalkitWarning, InputError
from evalkit.core.frames import Columns
from evalkit.core.rails import Rails
from evalkit.core.template import Template
from evalkit.evaluators.base import Evaluator
from evalkit.evaluators.evaluation import Evaluation
from evalkit.evaluators.function import Evaluators, evaluator_list
from evalkit.evaluators.generate import Generation, generator
from evalkit.evaluators.judge import judge
from evalkit.evaluators.vote import Poll, vote
from evalkit.models.base import Model
from evalkit.runtime.batch import Batches
from evalkit.runtime.caching import CacheMode
from evalkit.runtime.estimate import CostEstimate, Tally
from evalkit.runtime.run import Run

if TYPE_CHECKING:
    from pydantic import BaseModel


def llm_classify(
    data: Any,
    template: Template | str | Evaluator,
    rails: Rails | None = None,
    *,
    model: Model | str | None = None,
    columns: Columns | None = None,
    provide_explanation: bool = False,
    system_instruction: str | None = None,
    votes: int = 1,
    cache: CacheMode = True,
    budget: float | None = None,
    batch: bool = False,
    progress: bool = True,
) -> Any:
    """Label every row with a judge, as fast as the provider allows.

    Args:
        data: A pandas or polars frame, or a list of dicts. It is left untouched.
        template: A `Template`, or its text. Each `{variable}` is read from the column of that name.
            A judge that is already built is taken as in `evaluate`.
        rails: The labels that the judge may give. By default the template's own.
        model: A name or a model. By default `EVALKIT_MODEL`, then a cheap hosted model if `OPENAI_API_KEY` is set,
            then the local judge where it is measured to be of use. "local" always asks for the local judge.
        columns: Maps a variable to another column, or to a function of the row.
        provide_explanation: Ask for reasons before the label.
        system_instruction: Text for the start of the system message.
        votes: Take the majority of up to this many samples.
        cache: True keeps replies on disk, False bypasses the cache, and "refresh" asks again and overwrites.
        budget: A hard cap on this call, in dollars.
        batch: Use the provider's Batch API: half the price, and up to a day.
        progress: Show a progress bar.

    Returns:
        The same kind of frame, with the same rows and index, and the columns `label`, `score`, `confidence`,
        `explanation`, `error`, `model`, `cached`, `tokens`, `cost_usd` and `seconds`. A row that fails has a null
        label and an `error`. The last three columns are what this call spent, so they are 0 for a cached row.

    Raises:
        RunStopped: On a bad key, an unknown model, no credit, the budget, or a server that stays unreachable.
            Its `.partial` is the frame so far.

    Examples:
        >>> import evalkit as ek
        >>> model = ek.ScriptedModel({"Lisbon": "Yes.", "Porto": "Hard to say."})
        >>> rows = [{"city": "Lisbon"}, {"city": "Porto"}]
        >>> judged = ek.llm_classify(rows, "Is {city} a capital?", ["yes", "no"], model=model)
        >>> [(row["label"], row["error"]) for row in judged]
        [('yes', None), (None, 'unparsable: Hard to say.')]
    """
    given = template if isinstance(template, Evaluator) else _with_variables(template)
    chosen = _evaluators(given, rails, provide_explanation, system_instruction, votes)
    run = _run(model, cache, budget, batch)
    return Evaluation(data, chosen, run, columns=columns, progress=progress, prefixed=False).execute()


def llm_generate(
    data: Any,
    template: Template | str,
    *,
    output: type[BaseModel] | None = None,
    model: Model | str | None = None,
    columns: Columns | None = None,
    system_instruction: str | None = None,
    cache: CacheMode = True,
    budget: float | None = None,
    batch: bool = False,
    progress: bool = True,
) -> Any:
    """Generate text, or the fields of a pydantic model, for every row.

    The options are those of `llm_classify`. Rows with the same prompt share one reply. Thinking text is removed.

    Args:
        data: A pandas or polars frame, or a list of dicts.
        template: The prompt. Each `{variable}` is read from the column of that name.
        output: A pydantic model class. Every reply is validated against it, whatever the server promises.

    Returns:
        The same kind of frame, with the column `output` or one typed column for each field, then `error`, `model`,
        `cached`, `tokens`, `cost_usd` and `seconds`. A field with one of those names becomes `output_{name}`.
        Values are in their JSON form, so a date is ISO text and a nested model is a dict.

    Examples:
        >>> import evalkit as ek, pydantic
        >>> class City(pydantic.BaseModel):
        ...     country: str
        ...     capital: bool
        >>> model = ek.ScriptedModel('{"country": "Portugal", "capital": false}')
        >>> row = ek.llm_generate([{"city": "Porto"}], "Describe {city}.", output=City, model=model)[0]
        >>> row["country"], row["capital"]
        ('Portugal', False)
    """
    chosen = generator(_with_variables(template), output, system_instruction=system_instruction)
    return Generation(data, [chosen], _run(model, cache, budget, batch), columns=columns, progress=progress).execute()


def evaluate(
    data: Any,
    evaluators: Evaluators,
    *,
    model: Model | str | None = None,
    columns: Columns | None = None,
    provide_explanation: bool = False,
    system_instruction: str | None = None,
    votes: int = 1,
    cache: CacheMode = True,
    budget: float | None = None,
    batch: bool = False,
    progress: bool = True,
) -> Any:
    """Run several evaluators over a frame in one pass, sharing limits, cache and budget.

    The options are those of `llm_classify`. They apply to the templates among `evaluators`, and `votes` also to what
    `judge` and `criteria` built. Any other judge is left as it was built, with a warning.

    Args:
        data: A pandas or polars frame, or a list of dicts.
        evaluators: Evaluators, templates with rails and plain functions, in a list or in a dict by name.

    Returns:
        The same kind of frame, with each evaluator's columns as `{name}_label`, `{name}_score` and so on.

    Examples:
        >>> import evalkit as ek
        >>> ek.evaluate([{"output": "Lisbon"}], {"short": lambda output: len(output) < 10})[0]["short_score"]
        1.0
    """
    chosen = _evaluators(evaluators, None, provide_explanation, system_instruction, votes)
    return Evaluation(data, chosen, _run(model, cache, budget, batch), columns=columns, progress=progress).execute()


async def aevaluate(
    data: Any,
    evaluators: Evaluators,
    *,
    model: Model | str | None = None,
    columns: Columns | None = None,
    provide_explanation: bool = False,
    system_instruction: str | None = None,
    votes: int = 1,
    cache: CacheMode = True,
    budget: float | None = None,
    batch: bool = False,
    progress: bool = True,
) -> Any:
    """`evaluate`, for async code. Your async functions run on your own event loop."""
    chosen = _evaluators(evaluators, None, provide_explanation, system_instruction, votes)
    run = _run(model, cache, budget, batch)
    return await Evaluation(data, chosen, run, columns=columns, progress=progress).aexecute()


def estimate_cost(
    data: Any,
    template_or_evaluators: Evaluators | str | None = None,
    rails: Rails | None = None,
    *,
    template: Template | str | Evaluator | None = None,
    evaluators: Evaluators | None = None,
    model: Model | str | None = None,
    columns: Columns | None = None,
    provide_explanation: bool = False,
    system_instruction: str | None = None,
    votes: int = 1,
    cache: CacheMode = True,
    budget: float | None = None,
    batch: bool = False,
    progress: bool = False,
) -> CostEstimate:
    """What `llm_classify` or `evaluate` would cost with the same arguments. Nothing is sent.

    Functions in `columns=` do run, and spend whatever they spend. Those among the evaluators do not. The whole job is
    priced, whatever the `budget`. Unless cached votes settle a row, all of its votes are counted, although a run stops
    asking once the majority is certain. A call that depends on the reply to another cannot be foreseen.
    """
    passed = [one for one in (template_or_evaluators, template, evaluators) if one is not None]
    if len(passed) != 1:
        raise InputError("estimate_cost needs a template or evaluators, given once: estimate_cost(data, template).")
    given = _with_variables(passed[0]) if isinstance(passed[0], str) else passed[0]
    chosen = _evaluators(given, rails, provide_explanation, system_instruction, votes)
    run, tally = Run(model, cache=cache), Tally(batch)
    run.detour, run.dry = tally, True
    Evaluation(data, chosen, run, columns=columns, progress=progress).execute()
    return tally.estimate(run.session.usage.hits)


def _run(model: Model | str | None, cache: CacheMode, budget: float | None, batch: bool) -> Run:
    run = Run(model, cache=cache, budget=budget)
    run.detour = Batches(run.session) if batch else None
    return run


def _with_variables(template: Template | str) -> Template:
    if isinstance(template, str) and template.lower() in templates.ALL:
        raise InputError(f"Pass the built-in template itself, not its name: ek.templates.{template.upper()}.")
    template = template if isinstance(template, Template) else Template(template)
    if not template.variables:
        raise InputError(
            'The template has no variable. Name a column in braces, in one word, as in "Is {answer} polite?". '
            'For a column with another name, pass columns={"answer": "its name"}.'
        )
    return template


def _evaluators(
    given: Evaluators, rails: Rails | None, explain: bool, system: str | None, votes: int
) -> list[Evaluator]:
    if rails is not None and not isinstance(given, Template):
        raise InputError("rails go with a single template. Give each judge its own: judge(template, rails).")
    ours = set()

    def classifier(template: Template) -> Evaluator:
        made = judge(_with_variables(template), rails, provide_explanation=explain, system_instruction=system)
        ours.add(id(made.function))
        return made

    chosen = []
    for one in evaluator_list(given, classifier):
        if one.asks and (explain or system) and id(one.function) not in ours:
            _left_as_built(one, "provide_explanation= and system_instruction=", "Pass them to judge(...).")
        if votes != 1 and one.prompt and not isinstance(one.function, Poll):
            one = vote(one, votes)
        elif votes != 1 and one.asks:
            _left_as_built(one, "votes=", "Build it on vote(judge, votes).")
        chosen.append(one)
    if not chosen:
        raise InputError("No evaluator was given. Pass at least one, such as [templates.HALLUCINATION].")
    return chosen


def _left_as_built(built: Evaluator, options: str, remedy: str) -> None:
    warnings.warn(f"{built.name!r} is already built, so {options} cannot change it. {remedy}", EvalkitWarning, 4)
