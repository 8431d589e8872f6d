"""Which of two outputs is better, asked in both orders."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any

from evalkit import templates
from evalkit.core.errors import InputError
from evalkit.core.frames import Row, table_of
from evalkit.core.score import Score
from evalkit.evaluators.base import Evaluator
from evalkit.evaluators.combining import combined, one_score, rails_of, single
from evalkit.evaluators.function import EvaluatorLike
from evalkit.evaluators.judge import judge as make_judge
from evalkit.runtime.run import Run, together

SHARES = {"a": 1.0, "b": 0.0, "tie": 0.5}  # A's share of the win, by label in lower case
_LABELS = {1.0: "A", 0.0: "B", 0.5: "tie"}
_SCALE = 'The label is "A" for output_a, "B" for output_b, or "tie". Their order means nothing.'


def pairwise(judge: EvaluatorLike | str = templates.PREFERENCE, *, name: str | None = None) -> Evaluator:
    """Compare `output_a` with `output_b`, once in each order.

    The label is "A" or "B" if that output wins in both orders, and otherwise "tie". The score is A's share of the
    win: 1, 0 or 0.5. `{name}_first` and `{name}_swapped` hold each order's own verdict, with "A" always meaning
    `output_a`. `{name}_position_bias` is 1 if the output shown first won both times, -1 if the second did, and 0 if
    the order made no difference. If either order fails, so does the row.

    Args:
        judge: Reads `output_a` and `output_b`, and labels them "A", "B" or optionally "tie".
            A one-line question, such as "Which is clearer?", is asked about `input` and the two outputs.
        name: The prefix of its columns. By default the judge's.

    Examples:
        >>> import evalkit as ek
        >>> row = {"input": "Name a colour.", "output_a": "Red", "output_b": "Blue"}
        >>> verdict = ek.pairwise().score(row, model=ek.ScriptedModel("A"))
        >>> verdict.label, verdict.details
        ('tie', {'first': 'A', 'swapped': 'B', 'position_bias': 1.0})
    """
    if isinstance(judge, str):
        rails, inputs = {label: share for share, label in _LABELS.items()}, ("input", "output_a", "output_b")
        judge = make_judge(f"{judge}\n\n{_SCALE}", rails, name="preference", inputs=inputs)
    inner = single(judge, "pairwise")
    given = {rail.strip().casefold() for rail in rails_of(inner)}
    if not {"output_a", "output_b"} <= set(inner.inputs) or not given <= SHARES.keys():
        raise InputError('pairwise needs a judge of {output_a} and {output_b} with the rails "A", "B" and maybe "tie".')

    async def ask(row: Row, run: Run) -> Score:
        swapped = {**row, "output_a": row["output_b"], "output_b": row["output_a"]}
        return _both_orders(*map(one_score, await together(inner(row, run), inner(swapped, run))))

    details = {"first": "text", "swapped": "text", "position_bias": "float"}
    return combined(ask, [inner], name=name, details=details, higher_is_better=True)


def settled(first: Any, swapped: Any) -> Any:
    """A's share of the win, from its share in each order: as numbers or as arrays. NaN in either gives NaN."""
    return 0.5 + (first == swapped) * (first + swapped - 1) / 2


def _both_orders(first: Score, swapped: Score) -> Score:
    one, shown_second = (SHARES.get(str(verdict.label).strip().casefold()) for verdict in (first, swapped))
    other = None if shown_second is None else 1 - shown_second
    details: dict[str, Any] = {
        column: None if share is None else _LABELS[share] for column, share in [("first", one), ("swapped", other)]
    }
    if one is None or other is None:
        odd = first if one is None else swapped
        return Score(error=odd.error or f'unparsable: {odd.label!r} is not "A", "B" or "tie"', details=details)
    confidence = None
    if one == other and first.confidence is not None and swapped.confidence is not None:
        confidence = (first.confidence + swapped.confidence) / 2
    reasons = [first.explanation, swapped.explanation and f"With A and B swapped: {swapped.explanation}"]
    share, explanation = settled(one, other), "\n\n".join(filter(None, reasons)) or None
    return Score(_LABELS[share], share, confidence, explanation, details=details | {"position_bias": one - other})


def pair_systems(data: Any, systems: Sequence[str]) -> Any:
    """One row for each input and each pair of systems, ready for `pairwise`.

    Args:
        data: A frame with one row for each input.
        systems: Two or more columns, each holding one system's outputs.

    Returns:
        The same kind of frame, with the other columns and `system_a`, `system_b`, `output_a` and `output_b`.
        Unless the data has a `query_id`, that column is added as the input's position, to cluster by.
        The named levels of a pandas index become columns.

    Examples:
        >>> rows = pair_systems([{"input": "Hi", "old": "Hey", "new": "Hello"}], ["old", "new"])
        >>> rows[0]["system_b"], rows[0]["output_b"]
        ('new', 'Hello')
    """
    table = table_of(data)
    if isinstance(systems, str) or len(systems) < 2 or len(set(systems)) < len(systems):
        raise InputError(f'systems must be two or more different columns, such as ["old", "new"], not {systems!r}.')
    for system in systems:
        table.need(system, "pair_systems")
    pairs = list(combinations(systems, 2))
    if table.kind == "list":
        return [
            {"query_id": position, **{key: value for key, value in row.items() if key not in systems}}
            | {"system_a": a, "system_b": b, "output_a": row.get(a), "output_b": row.get(b)}
            for a, b in pairs
            for position, row in enumerate(table.native)
        ]
    import narwhals as nw

    frame = nw.from_native(table.native, eager_only=True)
    frame = frame if "query_id" in table.columns else frame.with_row_index("query_id")
    if table.kind == "polars" and len({frame.schema[system] for system in systems}) > 1:
        frame = frame.with_columns(nw.col(*systems).cast(nw.String))  # polars stacks only columns of one type
    kept, outputs = frame.drop(*systems), {system: frame.get_column(system) for system in systems}
    stacked = [
        kept.with_columns(system_a=nw.lit(a), system_b=nw.lit(b), output_a=outputs[a], output_b=outputs[b])
        for a, b in pairs
    ]
    return nw.maybe_reset_index(nw.concat(stacked)).to_native()
