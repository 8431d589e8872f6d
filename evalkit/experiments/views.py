"""Experiments and comparisons as a title, notes and a table, for a terminal, a notebook and the report."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from evalkit.core.cells import counted, is_missing
from evalkit.display import clip, format_value, html_table
from evalkit.evaluators.blame import APPS_FAULTS
from evalkit.experiments.repeats import unnumbered

if TYPE_CHECKING:
    from evalkit.experiments.comparison import Comparison
    from evalkit.experiments.experiment import Experiment

Rows = list[dict[str, Any]]

MOST_INPUTS = 4  # columns of the data in a table, so that the outputs stay in sight


def experiment_view(experiment: Experiment) -> tuple[str, list[str], Rows]:
    frame, record = experiment.layout.frame, experiment.record
    title = f"{experiment.name}@{experiment.version}: {counted(len(record.inputs), 'example')}"
    title += f" × {experiment.repetitions}" if experiment.repetitions > 1 else ""
    rows = [
        {"metric": name, "mean": experiment.metrics[name], "scored": scored, "failed": failed, "unjudged": unjudged}
        for name, scored, failed, unjudged in experiment.summary()[
            ["metric", "scored", "failed", "unjudged"]
        ].to_numpy()
    ]
    costs = ", ".join(
        f"{who} {'unknown' if cost is None else f'${cost:,.4f}'}" for who, cost in experiment.costs.items()
    )
    seconds = frame["seconds"][frame["error"].isna()]
    notes = [f"Median latency {format_value(seconds.median())} s."] if len(seconds) else []
    return title, [*notes, f"Cost: {costs}.", *trouble(experiment)], rows


def trouble(experiment: Experiment) -> list[str]:
    """A sentence for each kind of row that has no output or no score, or that counts for less."""
    frame, notes = experiment.layout.frame, []
    errors = frame["error"].dropna()
    for code, count in Counter(error.partition(":")[0] for error in errors).items():
        first = clip(next(error for error in errors if error.startswith(f"{code}:")).partition(": ")[2], 120)
        counts = "counted as the worst score" if f"{code}:" in APPS_FAULTS else "not counted against the app"
        notes.append(
            f"{count:,} of {counted(len(frame))} {'has' if count == 1 else 'have'} {code}, {counts} ({first})."
        )
    for name in experiment.record.evaluators:
        if f"{name}_error" in frame and len(unscored := frame[f"{name}_error"][frame["error"].isna()].dropna()):
            notes.append(f"{name} could not score {len(unscored):,} of the outputs ({clip(unscored.iloc[0], 120)}).")
    if (distinct := len(set(unnumbered(experiment.record)))) < len(experiment.record.inputs):
        notes.append(
            f"The data repeats ids or whole rows, so intervals and tests count {counted(distinct, 'example')}."
        )
    if redone := sum(attempt.attempts > 1 for attempt in experiment.record.outputs.values()):
        notes.append(f"{redone:,} of the rows failed at first and {'was' if redone == 1 else 'were'} run again.")
    if len(commits := experiment.record.settings["git_commits"]) > 1:
        notes.append(f"It was resumed on other code, so its rows come from {len(commits)} states of the repository.")
    return notes


def comparison_rows(comparison: Comparison, lower: str = " (lower is better)") -> Rows:
    rows = []
    for one, line in zip(comparison.contrasts, comparison.table.to_dict("records"), strict=True):
        tested = one.kind != "measure"
        if one.kind == "failures" and not (line["baseline"] > 0 or line["value"] > 0):
            continue
        rows.append(
            ({"experiment": one.experiment} if len(comparison.experiments) > 2 else {})
            | {
                "metric": one.metric + lower * (one.sign < 0),
                "baseline": line["baseline"],
                "value": line["value"],
            }
            | {"difference": one.difference, "p (Holm)": _p_value(line["p_holm"])}
            | {name: line[name] if tested else "" for name in ("verdict", "improved", "regressed", "unjudged")}
            | {"rows": line["n"]}
        )
    return rows


def comparison_html(comparison: Comparison) -> str:
    """The table, narrow enough for a notebook however many experiments it holds."""
    rows = comparison_rows(comparison, "\N{NO-BREAK SPACE}↓")
    if not any(row["unjudged"] for row in rows):
        rows = [{name: value for name, value in row.items() if name != "unjudged"} for row in rows]
    table = html_table(rows, marks=_tints(rows), group="experiment")
    return f'<div class="ek-scroll">{table}<div class="ek-muted">↓ lower is better</div></div>'


def _tints(rows: Rows) -> dict[tuple[int, Any], str]:
    marks = {"better": "good", "worse": "bad"}
    claims = [(number, marks[row["verdict"]]) for number, row in enumerate(rows) if row["verdict"] in marks]
    return {(number, column): mark for number, mark in claims for column in ("difference", "verdict")}


def regression_rows(comparison: Comparison, most: int, *, brief: bool = False) -> Rows:
    """`brief` keeps a terminal's lines short: the first input only, and the start of each text."""
    inputs = comparison.inputs[: 1 if brief else MOST_INPUTS]
    rows = []
    for line in comparison.regressions.head(most).to_dict("records"):
        texts = {name: line[name] for name in (*inputs, "baseline_output")} | {"output": shown_output(line)}
        rows.append(
            ({"experiment": line["experiment"]} if len(comparison.experiments) > 2 else {})
            | {name: line[name] for name in ("metric", "baseline", "value")}
            | {name: clip(cell_text(value), 32) if brief else cell_text(value) for name, value in texts.items()}
        )
    return rows


def shown_output(row: Mapping[Any, Any]) -> Any:
    return row["output"] if is_missing(row["error"]) else row["error"]


def cell_text(value: Any) -> str:
    """A user's value as it is: a table would round a number."""
    return "–" if is_missing(value) else str(value)


def _p_value(value: float) -> str:
    return "" if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"
