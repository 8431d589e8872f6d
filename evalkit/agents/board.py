"""A leaderboard: plain frames, and a table, a plot and a page that show them."""

from __future__ import annotations

import base64
import html
import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from evalkit.agents.ranks import across, on_shared_tasks, ranks
from evalkit.core.errors import InputError, choices
from evalkit.display import html_card, html_table, pareto_front, plot_estimates, plot_pareto, png, text_table
from evalkit.experiments.metrics import average
from evalkit.stats import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WHOLE = "all"  # the dataset of rows that name none
MEASURES = {
    "cost_usd": "agent's cost ($)",
    "seconds": "seconds",
    "turns": "turns",
    "simulator_cost_usd": "simulators' cost ($)",
    "judge_cost_usd": "judges' cost ($)",
}
_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{title}</title><style>img {{ max-width: 100%; margin-top: 24px }}</style></head>
<body style="max-width: 1280px; margin: 32px auto; padding: 0 16px; color: #1F2937">{body}</body></html>
"""


class Leaderboard:
    """What `leaderboard` returns. Every figure is a mean within each dataset, and then across them.

    Tasks that only some of the models ran are left out, unless that would leave none in a dataset.
    A model that has no score on one of the datasets has no overall score and no rank. The same goes for its costs and
    times. A cost is unknown if it is for any conversation that was scored and did not fail.

    Attributes:
        table: One row a model, best first: `rank`, `model`, `score`, `low`, `high`, `n`, `failed` (by the agent, and
            scored 0), `unjudged` (left out), `pareto`, and for one conversation `cost_usd`, `seconds`, `turns`,
            `simulator_cost_usd` and `judge_cost_usd`. A rank is 1 plus the number of clearly better models.
        by_dataset: One row for each `model` and `dataset`, with the same figures but for `rank` and `pareto`.
        rows: What was ranked: `model`, `dataset`, `task`, `score`, `failed`, `ran` and the costs.
        scores: Each model's overall `Estimate`, best first.
        metric: The name of the score.
    """

    def __init__(self, rows: pd.DataFrame, metric: str) -> None:
        self._given, self.metric = rows, metric
        rows, self._about_tasks = on_shared_tasks(rows)
        self.rows = rows
        self.datasets: list[str] = list(rows["dataset"].unique())
        self._cells: dict[Any, Estimate] = {}
        groups = rows.groupby(["model", "dataset"], sort=False)
        scores, tasks = rows["score"].to_numpy(), rows["task"].to_numpy(object)
        for cell, positions in groups.indices.items():
            self._cells[cell] = average(scores[positions], tasks[positions])
        overall = {str(model): across(own, len(self.datasets)) for model, own in rows.groupby("model", sort=False)}
        self.scores = dict(sorted(overall.items(), key=lambda item: (math.isnan(item[1]), -item[1])))
        self.models: list[str] = list(self.scores)

        measures = groups[list(MEASURES)].mean()
        unpriced = rows["cost_usd"].isna() & rows["score"].notna() & ~rows["failed"]
        measures["cost_usd"] = measures["cost_usd"].mask(unpriced.groupby([rows["model"], rows["dataset"]]).any())
        failed = groups["failed"].sum()
        cells = [self._cells[cell] for cell in measures.index]
        self.by_dataset = _frame(cells, failed, measures).reset_index()
        by_model = measures.groupby("model")
        means = by_model.mean().where(by_model.count() == len(self.datasets)).loc[self.models]
        table = _frame(self.scores.values(), failed.groupby("model").sum().loc[self.models], means).reset_index()
        table.insert(0, "rank", table["model"].map(ranks(rows, self.scores)).astype("Int64"))
        self.table = table.assign(pareto=pareto_front(table["cost_usd"].tolist(), table["score"].tolist()))

    def filter(self, *, models: Iterable[str] | None = None, datasets: Iterable[str] | None = None) -> Leaderboard:
        """The leaderboard of some models on some datasets, with its means and ranks worked out anew."""
        rows = self._given
        for name, given, known in (("model", models, self.models), ("dataset", datasets, self.datasets)):
            wanted = known if given is None else [given] if isinstance(given, str) else list(given)
            if unknown := [one for one in wanted if one not in known]:
                raise InputError(f"There is no {name} {unknown[0]!r}. {choices(unknown[0], known)}")
            rows = rows[rows[name].isin(wanted)]
        if rows.empty:
            raise InputError("No rows are left. Keep at least one model, and a dataset that it ran on.")
        return Leaderboard(rows, self.metric)

    def plot(self, against: str | None = None, *, ax: Axes | None = None) -> Figure:
        """The score against "cost_usd", "seconds" or "turns", with the Pareto front.

        By default it is against cost, or the scores alone if no cost is known.
        """
        if against is None and self.table["cost_usd"].isna().all():
            return plot_estimates(self.scores, label=self.metric, ax=ax)
        against = against or "cost_usd"
        if against not in MEASURES:
            raise InputError(f"The score cannot be plotted against {against!r}. {choices(against, MEASURES)}")
        amounts, label = self.table[against], f"{MEASURES[against]} for one conversation"
        if against.endswith("_usd") and amounts.max() < 0.1:
            amounts, label = amounts * 1000, f"{MEASURES[against]} for 1,000 conversations"
        scores = list(self.scores.values())
        return plot_pareto(self.models, amounts.tolist(), scores, cost_label=label, score_label=self.metric, ax=ax)

    def to_html(self, path: str | Path | None = None, *, title: str = "Agent leaderboard") -> str:
        """One page with the tables and the plot, which needs no script and no network. It is saved if given a path."""
        picture = base64.b64encode(png(self.plot())).decode()
        image = f'<img alt="The scores, plotted" src="data:image/png;base64,{picture}">'
        page = _PAGE.format(title=html.escape(title), body=self._card(title) + image)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def __repr__(self) -> str:
        return f"{text_table(self._overview())}\n{self._note()}"

    def _repr_html_(self) -> str:
        return self._card("Leaderboard")

    def _breakdown(self) -> list[dict[str, Any]]:
        """A line for each model, with a column for each dataset. A space keeps a dataset called "model" apart."""
        heads, unknown = {name: f"{name} " if name == "model" else name for name in self.datasets}, Estimate(math.nan)
        return [
            {"model": model} | {head: self._cells.get((model, name), unknown) for name, head in heads.items()}
            for model in self.models
        ]

    def _card(self, title: str) -> str:
        tables = [html_table(self._overview())]
        if len(self.datasets) > 1:
            tables.append(html_table(self._breakdown()))
        return html_card(*tables, title=title, note=self._note())

    def _overview(self) -> list[dict[Any, Any]]:
        table = self.table
        shown = {"rank": "rank", "model": "model", "score": self.metric if self.metric not in table else "score"}
        shown |= {"n": "rows"} | {name: name for name in ("failed", "unjudged") if table[name].any()}
        shown |= {name: head for name, head in MEASURES.items() if table[name].notna().any()}
        records = [row | {"score": self.scores[row["model"]]} for row in table.to_dict("records")]
        return [{head: row[name] for name, head in shown.items()} for row in records]

    def _note(self) -> str:
        count = len(self.datasets)
        note = f"Means across {count} datasets, which count alike" if count > 1 else "Means"
        note += ", with 95% intervals. A rank is 1 plus the number of models that are clearly better."
        if self.table[list(MEASURES)].notna().any(axis=None):
            note += " Costs and times are for one conversation."
        if self.table["rank"].isna().any():
            note += " A model with no score on a dataset has no rank."
        return note + self._about_tasks


def _frame(estimates: Iterable[Estimate], failed: pd.Series[Any], measures: pd.DataFrame) -> pd.DataFrame:
    figures = [(one.value, one.low, one.high, one.n, one.missing) for one in estimates]
    frame = pd.DataFrame(figures, columns=["score", "low", "high", "n", "unjudged"], index=measures.index)
    frame.insert(4, "failed", failed)
    return frame.join(measures)
