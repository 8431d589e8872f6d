"""Code checks of an agent at four levels: one step, the reply, the trajectory and the end state.

They call no model. Those about calls read the column `tool_calls`, or else `messages`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from evalkit.agents.calls import Call, NotCalls, calls_in, read_calls, read_conversation
from evalkit.agents.matching import MOST_LISTED, Arguments, CallMatch, Mode, Pairing
from evalkit.agents.options import check_choice
from evalkit.agents.tools import call_fault, read_tools
from evalkit.agents.values import canonical, check_comparable, differences, read_cell, without_nulls
from evalkit.core.cells import READ_LISTS_BACK, encodable, is_written_list
from evalkit.core.errors import RowFailure, check_count
from evalkit.core.score import Score
from evalkit.evaluators.base import Evaluator
from evalkit.evaluators.function import from_function
from evalkit.evaluators.words import words
from evalkit.tracing.values import from_text


def check_step(*, arguments: Arguments = "exact", ignore_nulls: bool | None = None, name: str = "step") -> Evaluator:
    """Check one step against `expected_calls`. Parallel calls may come in any order, and `[]` expects no call.

    Of `messages`, the step is the last assistant message. The scores are `tool` (the right tools), `arguments`
    (with the right arguments) and, where the data has `tools`, `valid` (every call fits its tool's schema).
    `arguments` and `ignore_nulls` are as for `check_trajectory`.

    Examples:
        >>> row = {"tool_calls": [{"name": "book", "arguments": {"seats": 20}}]}
        >>> scores = check_step().score(row | {"expected_calls": [{"name": "book", "arguments": {"seats": 2}}]})
        >>> scores["tool"].label, scores["arguments"].label
        ('pass', 'fail')
    """
    check_choice("arguments", arguments, Arguments)

    def check(expected_calls: Any, tool_calls: Any = None, messages: Any = None, tools: Any = None) -> dict[str, Score]:
        if tool_calls is None and messages is not None:
            tool_calls = _said(messages)[-1:]
            if not tool_calls:
                raise RowFailure("missing_input", "the agent has no step in 'messages'")
        wanted = read_calls(expected_calls)
        made = _made(tool_calls, None, wanted)
        scores = {
            "tool": verdict(Pairing(made, wanted, "ignore").compare("any_order").explanation),
            "arguments": verdict(_compared(made, wanted, "any_order", arguments, ignore_nulls).explanation),
        }
        if tools is not None:
            known = read_tools(tools)
            scores["valid"] = verdict(_listed(filter(None, (call_fault(call, known) for call in made))))
        return scores

    return from_function(check, inline=True, name=name, parts=("tool", "arguments"))


def check_reply(*, anywhere: bool = False, name: str = "reply") -> Evaluator:
    """Check that the final reply, from `messages` or else `output`, says each of `expected_outputs`.

    Letter case, spacing, thousands separators and zeros that end a decimal do not matter. Words and numbers must be
    whole: 5 is not in 15, -5, 5.5 or 5,50. Chinese, Japanese, Korean, Thai and their like go by character.

    Args:
        anywhere: Accept any of the agent's replies, as tau-bench does.
    """

    def check(expected_outputs: Any, messages: Any = None, output: Any = None) -> Score:
        if messages is None and output is None:
            raise RowFailure("missing_input", "this row has neither 'messages' nor 'output'")
        replies = [output] if messages is None else [one["content"] for one in _said(messages) if one["content"]]
        text = words("\n".join(map(str, replies if anywhere else replies[-1:])))
        wanted = from_text(expected_outputs)
        if is_written_list(wanted):
            raise RowFailure("missing_input", f"'expected_outputs' is a list written as text. {READ_LISTS_BACK}")
        unsaid = (one for one in (wanted if isinstance(wanted, list) else [wanted]) if words(str(one)) not in text)
        return verdict(_listed(f"the reply does not say {one!r}" for one in unsaid))

    return from_function(check, inline=True, name=name)


def check_trajectory(
    mode: Mode = "any_order",
    *,
    arguments: Arguments = "exact",
    ignore_nulls: bool | None = None,
    only: Iterable[str] | None = None,
    name: str = "trajectory",
) -> Evaluator:
    """Check all of a conversation's calls against `expected_calls`, by the rules of `match_tool_calls`.

    It adds the columns `precision`, `recall` and `needless`, the number of calls that were not expected.

    Args:
        ignore_nulls: Whether a null argument counts as left out. A frame cannot say whether its nulls are values or
            padding, so by default a row whose result depends on that gets an error and no score.
        only: Look at these tools alone, such as those that write.
    """
    check_choice("mode", mode, Mode)
    check_choice("arguments", arguments, Arguments)
    kept = None if only is None else {only} if isinstance(only, str) else set(only)

    def check(expected_calls: Any, tool_calls: Any = None, messages: Any = None) -> Score:
        wanted = [call for call in read_calls(expected_calls) if kept is None or call.name in kept]
        made = [call for call in _made(tool_calls, messages, wanted) if kept is None or call.name in kept]
        match = _compared(made, wanted, mode, arguments, ignore_nulls)
        return verdict(match.explanation, precision=match.precision, recall=match.recall, needless=len(match.extra))

    details = {"precision": "float", "recall": "float", "needless": "int"}
    return from_function(check, inline=True, name=name, details=details)


def check_loops(*, most: int = 2, name: str = "loops") -> Evaluator:
    """Fail an agent that makes one call more than `most` times, with the same result, before the user speaks again.

    It needs no expected calls, and adds the column `repeats`: the calls that repeated an earlier one in that way.
    """
    check_count("most", most)

    def check(tool_calls: Any = None, messages: Any = None) -> Score:
        made = (calls_in(read_conversation(messages)) if messages else []) or _made(tool_calls, messages)
        keys = [(call.turn, call.name, canonical(call.arguments), call.result) for call in made]
        counts, examples = Counter(keys), dict(zip(keys, made, strict=True))
        loops = (f"{examples[key]} was called {count} times" for key, count in counts.items() if count > most)
        return verdict(_listed(loops), repeats=len(made) - len(counts))

    return from_function(check, inline=True, name=name, details={"repeats": "int"})


def check_state(*, name: str = "state") -> Evaluator:
    """Check that `state` equals `expected_state`, whatever path led there. The explanation names each difference.

    A null field is the same as an absent one.

    Examples:
        >>> check_state().score({"state": {"seats": {"A1": "free"}}, "expected_state": {"seats": {"A1": "sold"}}})
        ... # doctest: +ELLIPSIS
        Score(label='fail', score=0.0, confidence=None, explanation="seats.A1 is 'free', expected 'sold'", ...)
    """

    def check(state: Any, expected_state: Any) -> Score:
        actual, expected = (without_nulls(read_cell(one)) for one in (state, expected_state))
        check_comparable(expected)
        return verdict(_listed(differences(actual, expected)))

    return from_function(check, inline=True, name=name)


def verdict(fault: str | None, **details: Any) -> Score:
    """A pass, or a fail with its reason."""
    return Score(
        "fail" if fault else "pass", float(not fault), explanation=fault and encodable(fault), details=details or None
    )


def _compared(
    made: list[Call], wanted: list[Call], mode: Mode, arguments: Arguments, ignore_nulls: bool | None
) -> CallMatch:
    match = Pairing(made, wanted, arguments, bool(ignore_nulls)).compare(mode)
    doubt = ignore_nulls is None and (match.missing or not match)
    if doubt and any(call.arguments != without_nulls(call.arguments) for call in (*made, *wanted)):
        lenient = Pairing(made, wanted, arguments, ignore_nulls=True).compare(mode)
        if (lenient.matched, lenient.recall) != (match.matched, match.recall):
            raise RowFailure(
                "evaluator_error",
                f"the result depends on null arguments ({match.explanation}). If a null means left out, as in polars, "
                "Parquet and strict function calling, pass ignore_nulls=True. Otherwise pass ignore_nulls=False",
            )
    return match


def _made(tool_calls: Any, messages: Any, wanted: Sequence[Call] = ()) -> list[Call]:
    if tool_calls is not None:
        try:
            return read_calls(tool_calls)
        except NotCalls:
            if not wanted:  # no call would pass, and the text may spell one
                raise
            return []  # the agent's unusable output counts against it, where an error would leave the row out
    if messages is None:
        remedy = 'For no call, pass []. For another column, pass columns={"tool_calls": "..."}'
        raise RowFailure("missing_input", f"this row has neither 'tool_calls' nor 'messages'. {remedy}")
    return calls_in(read_conversation(messages))


def _said(messages: Any) -> list[Any]:
    return [message for message in read_conversation(messages) if message["role"] == "assistant"]


def _listed(faults: Iterable[str]) -> str | None:
    return "; ".join(islice(faults, MOST_LISTED)) or None
