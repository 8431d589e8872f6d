"""Means across datasets, and ranks that admit ties."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from evalkit.stats import Estimate, holm, mean, paired_difference
from evalkit.stats.inputs import Array
from evalkit.stats.intervals import quantile

LEVEL = 0.05


def on_shared_tasks(rows: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The rows without the tasks that only some models ran, and a note on that.

    A dataset in which no task was run by all is kept whole. So are rows that name no task, or never ran.
    """
    named = rows[rows["task"].notna() & rows["ran"]]
    models = named.drop_duplicates(["dataset", "model"])["dataset"].value_counts()
    tasks = named.groupby(["dataset", "task"], sort=False)
    shared = tasks["model"].transform("nunique") == named["dataset"].map(models)
    comparable = shared.groupby(named["dataset"]).transform("any")
    left_out, note = named[~shared & comparable], ""
    if len(left_out):
        count = len(left_out.drop_duplicates(["dataset", "task"]))
        note += f" Only tasks that every model ran count, which leaves out {count:,} of {tasks.ngroups:,}."
    if not comparable.all():
        dataset = named.loc[~comparable, "dataset"].iloc[0]
        where = f" of {dataset!r}" if len(models) > 1 else ""
        note += f" No task{where} was run by every model, so a gap may be due to the tasks. Check task=."
    return rows.drop(left_out.index), note


def across(rows: pd.DataFrame, datasets: int) -> Estimate:
    """One model's mean with every dataset counting alike. NaN unless it has a score on all of them.

    The interval treats the rows as one weighted sample, which errs on the wide side. Combining the datasets' own
    intervals would be too narrow where many small ones score near 0 or 1.
    """
    scores, codes = rows["score"].to_numpy(), pd.factorize(rows["dataset"])[0]
    sizes = np.bincount(codes[~np.isnan(scores)], minlength=datasets)
    if not sizes.all():
        return Estimate(math.nan, n=sizes.sum(), missing=len(rows) - sizes.sum())
    tasks = pd.factorize(rows["task"])[0]
    return mean(
        scores, clusters=np.where(tasks < 0, np.nan, tasks * datasets + codes), weights=sizes.max() / sizes[codes]
    )


def ranks(rows: pd.DataFrame, scores: Mapping[str, Estimate]) -> dict[str, int]:
    """One more than the number of models that are clearly better, with Holm's correction over all pairs."""
    ranked = sorted((name for name, score in scores.items() if not math.isnan(score)), key=lambda name: -scores[name])
    # A row for each task and a column for each model. Rows that name no task drop out.
    tasks = rows.groupby(["dataset", "task", "model"])["score"].mean().unstack("model").reindex(columns=ranked)
    datasets = pd.Index(rows["dataset"].unique()).get_indexer(tasks.index.get_level_values("dataset"))
    by_task = {name: tasks[name].to_numpy(float) for name in ranked}
    pairs, count = list(combinations(ranked, 2)), rows["dataset"].nunique()
    p_values = []
    for better, worse in pairs:
        paired = _paired(by_task[better], by_task[worse], datasets, count)
        p_values.append(_unpaired(scores[better], scores[worse]) if paired is None else paired)
    places = dict.fromkeys(ranked, 1)
    for (_, worse), p_value in zip(pairs, holm(p_values), strict=True):
        places[worse] += p_value < LEVEL
    # A model with few rows is beaten by few, but must not stand above one that scored higher.
    return dict(zip(ranked, np.maximum.accumulate(list(places.values())).tolist(), strict=True))


def _paired(better: Array, worse: Array, datasets: Array, count: int) -> float | None:
    """The p-value on shared tasks, weighted so that datasets count alike. `None` if a dataset has none."""
    shared = ~np.isnan(better - worse)
    sizes = np.bincount(datasets[shared], minlength=count)
    if not sizes.all():
        return None
    weights = 0.5 / sizes[datasets[shared]]
    difference = paired_difference(better[shared] * weights, worse[shared] * weights)
    return difference.p_value if difference > 0 else 1.0


def _unpaired(better: Estimate, worse: Estimate) -> float:
    error = math.hypot(better - better.low, worse.high - worse) / quantile(1 - LEVEL)
    return math.erfc((better - worse) / error / math.sqrt(2)) if error > 0 else 1.0
