"""Experiments as one HTML page, with no script and nothing fetched."""

from __future__ import annotations

import base64
import html

import numpy as np
import pandas as pd

from evalkit.display import CSS, html_table, html_text, png
from evalkit.experiments.comparison import Comparison
from evalkit.experiments.experiment import Experiment, as_experiment
from evalkit.experiments.metrics import metrics_of
from evalkit.experiments.views import (
    MOST_INPUTS,
    cell_text,
    comparison_html,
    experiment_view,
    regression_rows,
    shown_output,
)

MOST_ROWS = 200  # in each table of examples

_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>{title}</title><style>{css}</style></head><body class="ek">{body}</body></html>
"""
_CSS = """
body.ek { max-width: 1180px; margin: 32px auto; padding: 0 20px; color: #1F2937; background: white; }
h1 { font-size: 22px; margin: 0 0 8px; overflow-wrap: anywhere; } p { margin: 2px 0; }
img { max-width: 100%; margin-top: 16px; }
h2 { font-size: 16px; margin: 32px 0 4px; overflow-wrap: anywhere; } summary { cursor: pointer; margin-top: 8px; }
.ek table.ek-table td { white-space: pre-wrap; }
"""
_READING = (
    "Differences are from the baseline, on the same rows, with 95% intervals. "
    "A verdict needs p below 0.05 after allowing for every test in the table."
)


def html_report(experiment: Experiment | str, *more: Experiment | str) -> str:
    """A page on one experiment, or on several against the first. It shows up to 200 rows of each, the worst first."""
    experiments = [as_experiment(one) for one in (experiment, *more)]
    if more:
        comparison = Comparison(experiments)
        title = comparison.title
        body = f"<h1>{html_text(title)}</h1>{_comparison(comparison)}{''.join(map(_experiment, experiments))}"
    else:
        title, body = experiments[0].name, _experiment(experiments[0], unfolded=True)
    return _PAGE.format(title=html.escape(title), css=CSS + _CSS, body=body)


def _comparison(comparison: Comparison) -> str:
    count = len(comparison.regressions)
    parts = [_notes([_READING]), comparison_html(comparison), _notes(comparison.notes)]
    if comparison.table["p_holm"].notna().any():
        image = base64.b64encode(png(comparison.plot())).decode()
        parts.append(f'<img alt="Each difference with its interval" src="data:image/png;base64,{image}">')
    parts.append(f"<h2>Regressions: {_part_of(count)}</h2>")
    if count:
        parts.append(html_table(regression_rows(comparison, MOST_ROWS)))
    return "".join(parts)


def _experiment(experiment: Experiment, *, unfolded: bool = False) -> str:
    title, notes, means = experiment_view(experiment)
    about: dict[str, object] = {"Run": f"{experiment.created:%Y-%m-%d %H:%M} UTC", "commit": experiment.git_commit}
    about |= {"dataset": (dataset := experiment.dataset) and f"{dataset['name']}@{dataset['version']}"}
    facts = " · ".join(
        f"{name} {value}" for name, value in [*about.items(), *experiment.metadata.items()] if value is not None
    )
    rows = f"<summary>Rows, worst first: {_part_of(len(experiment))}</summary>{_worst_rows(experiment)}"
    return (
        f"<h2>{html_text(title)}</h2>{_notes([facts])}{html_table(means) if means else ''}{_notes(notes)}"
        f"<details{' open' * unfolded}>{rows}</details>"
    )


def _worst_rows(experiment: Experiment) -> str:
    frame = experiment.layout.frame
    standing = np.zeros(len(frame))
    for metric in metrics_of(experiment).values():
        standing += pd.Series(metric.scores).rank(pct=True, ascending=metric.higher_is_better).fillna(0).to_numpy()
    order = np.lexsort((standing, frame["error"].isna().to_numpy()))[:MOST_ROWS]
    rows = []
    for row in frame.iloc[order].to_dict("records"):
        cells = {name: cell_text(row[name]) for name in experiment.inputs[:MOST_INPUTS]} | {
            "output": cell_text(shown_output(row))
        }
        for name in experiment.layout.metrics:
            label, score, why, error = (row[f"{name}_{field}"] for field in ("label", "score", "explanation", "error"))
            verdict = label if pd.notna(label) else f"{score:g}" if pd.notna(score) else None
            said = [verdict, why, error] if pd.isna(row["error"]) else []
            cells[f"{name} " if name in cells else name] = "\n".join(filter(pd.notna, said)) or "–"  # type: ignore[arg-type]
        rows.append(cells)
    return html_table(rows)


def _notes(notes: list[str]) -> str:
    return "".join(f'<p class="ek-muted">{html_text(note)}</p>' for note in notes)


def _part_of(count: int) -> str:
    return f"{MOST_ROWS} of {count:,}" if count > MOST_ROWS else f"{count:,}"
