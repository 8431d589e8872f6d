"""Frames and experiments, gathered into the one table that a leaderboard ranks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from evalkit.agents.board import MEASURES, WHOLE, Leaderboard
from evalkit.core.errors import InputError
from evalkit.core.frames import Table, table_of
from evalkit.core.output import origin_of
from evalkit.datasets.ids import identities
from evalkit.evaluators.blame import app_failed, has_error, is_experiment, worst_score
from evalkit.evaluators.columns import keys, numeric, with_repeats_joined
from evalkit.experiments.experiment import Experiment, as_experiment


def leaderboard(
    data: Any,
    *,
    score: str | None = None,
    model: str | None = None,
    dataset: str | None = None,
    task: str | None = None,
) -> Leaderboard:
    """Rank models by their mean score within each dataset, and then across datasets.

    A row that the agent failed scores 0. One that a judge, a simulator or the provider failed is left out, and counted.
    In your own frame, a row with an `error` and no score is the agent's failure, unless the error is one of evalkit's.
    The agent's `cost_usd`, `seconds` and `turns` are shown where the data has those columns.

    Args:
        data: A frame with a row for each model and conversation; an experiment or its name; a list of either;
            or a dict from a model's name to any of those.
        score: The column to rank by, higher being better. "x" finds "x_score". By default the only score.
        model: The column that names the model, where no dict does. By default `model`, or an experiment's name.
        dataset: The column that names the dataset. By default `dataset` or `domain`, if there is one.
        task: The column that names the task, by default `task_id` or `example_id`. With it, models are compared
            task by task, on those that all of them ran, and a task's repetitions are not taken for independent.

    Examples:
        >>> rows = [{"model": "small", "score": at % 2} for at in range(40)] + [{"model": "large", "score": 1}] * 40
        >>> leaderboard(rows).table[["rank", "model", "score"]].to_dict("records")
        [{'rank': 1, 'model': 'large', 'score': 1.0}, {'rank': 2, 'model': 'small', 'score': 0.5}]
    """
    sources = _sources(data, by_column=model is not None)
    stored = [source.dataset for _, source in sources if isinstance(source, Experiment) and source.dataset]
    model, frames = model or "model", []
    for name, source in sources:
        results = source.results if isinstance(source, Experiment) else source
        table = _table(source, results, model, [dataset or "dataset", task or "task_id", "domain", "example_id"])
        if not len(table):
            raise InputError(f"There are no rows to rank{f' for {name!r}' if name else ''}. Check the data's filter.")
        score = _score_column(table, score)
        if not _higher_is_better(results, score):
            raise InputError(f"For {score!r} lower is better. Rank by a score for which higher is.")
        frame = _measures(table, score)
        if name is None:
            table.need(model, "The leaderboard", ' Or pass experiments, or a dict such as {"name": frame}.')
        frame.insert(0, "model", _names(table, model) if name is None else name)
        frame.insert(1, "dataset", _names(table, by) if (by := dataset or _any(table, "dataset", "domain")) else WHOLE)
        frame.insert(2, "task", _names(table, key) if (key := task or _any(table, "task_id", "example_id")) else None)
        if isinstance(source, Experiment) and source.dataset and not by:
            frame["dataset"] = _dataset_name(source.dataset, stored)
        frames.append(frame)
    rows = pd.concat(frames, ignore_index=True)
    rows.loc[rows["failed"], "score"] = worst_score(rows["score"].to_numpy())
    return Leaderboard(rows, str(score).removesuffix("_score"))


def _sources(data: Any, *, by_column: bool) -> list[tuple[str | None, Any]]:
    """Each frame or experiment, with its model's name unless a column holds that."""
    if isinstance(data, Mapping) and data:
        return [(str(name), source) for name, given in data.items() for source in _listed(given)]
    sources = _listed(data)
    if by_column:
        return [(None, one) for one in sources]
    uses = Counter(one.name for one in sources if isinstance(one, Experiment))
    return [
        (
            (one.name if uses[one.name] == 1 else f"{one.name}@{one.version}") if isinstance(one, Experiment) else None,
            one,
        )
        for one in sources
    ]


def _listed(given: Any) -> list[Any]:
    """One frame or experiment, or several. A list of dicts is one frame."""
    several = isinstance(given, list | tuple) and given and not isinstance(given[0], Mapping)
    return [as_experiment(one) if isinstance(one, str) else one for one in (given if several else [given])]


def _table(source: Any, results: Any, model: str, other_keys: list[str]) -> Table:
    """The rows, with any key that is in a pandas index as a column, and with one id for each example."""
    table = table_of(results, [model, *other_keys])
    if isinstance(source, Experiment) and "example_id" not in source.record.settings["columns"]:
        # The id is a digest of the whole row, but a model's name or its recorded output is no part of the task.
        inputs = source.layout.inputs
        own = [column for name, column in inputs.items() if name not in (model, "output", "split")]
        if own and inputs.keys() & {model, "output"}:
            return Table(table.native.assign(example_id=identities(Table(table.native[own]), None)))
    return with_repeats_joined(table)


def _dataset_name(own: dict[str, Any], everyones: list[dict[str, Any]]) -> str:
    """Different splits share no task, so each is a dataset."""
    splits = {one["split"] for one in everyones if one["name"] == own["name"]} - {None}
    return f"{own['name']}/{own['split']}" if own["split"] and len(splits) > 1 else str(own["name"])


def _higher_is_better(frame: Any, score: str) -> bool:
    """True unless evalkit made these results, and they still tell."""
    metric = score.removesuffix("_score")
    evaluators = sorted(origin_of(frame).get("evaluators", ()), key=lambda one: -len(one.name))
    for one in evaluators:
        is_bare = score == "score" and f"{one.name}_error" not in Table(frame).columns  # as from `llm_classify`
        if is_bare or (score.startswith(f"{one.name}_") and score.endswith("_score")):
            return bool(one.higher_is_better)
    return bool(getattr(frame, "attrs", {}).get("higher_is_better", {}).get(metric, True))


def _score_column(table: Table, given: str | None) -> str:
    if given is not None:
        found = _any(table, f"{given}_score") or given
        table.need(found, "The leaderboard")
        return found
    scores = [name for name in table.columns if name == "score" or str(name).endswith("_score")]
    if len(scores) != 1:
        listed = ", ".join(map(repr, (scores or table.columns)[:20]))
        raise InputError(f"Say which column to rank by, with score=. Available: {listed}.")
    return str(scores[0])


def _measures(table: Table, score: str) -> pd.DataFrame:
    def read(name: str) -> Any:
        return numeric(table, name) if name in table.columns else np.full(len(table), np.nan)

    scores = read(score)
    frame = pd.DataFrame({"score": scores, "failed": app_failed(table, score, scores)})
    frame["ran"] = ~has_error(table, "error", lambda text: text.startswith("not_run:"))
    # `cost_usd` is what a run spent, so it would make an agent that was replayed from the cache look free.
    price, cached = read("price_usd"), read("cached") == 1
    frame["cost_usd"] = np.where(np.isnan(price) & ~cached, read("cost_usd"), price)
    frame["seconds"] = np.where(cached, np.nan, read("seconds"))
    for name in ("turns", "simulator_cost_usd"):
        frame[name] = read(name)
    judges = [name.removesuffix("_model") for name in map(str, table.columns) if name.endswith("_model")]
    costs = [read(f"{judge}_cost_usd") for judge in judges if f"{judge}_cost_usd" in table.columns]
    frame["judge_cost_usd"] = sum(costs) if costs else np.nan
    if {"label", "score", "confidence", "cached", "tokens"} <= set(table.columns) and not is_experiment(table):
        # Results of `llm_classify`, in which the judge's figures have no name before them.
        frame["judge_cost_usd"] = read("cost_usd") + sum(costs)
        frame[["cost_usd", "seconds"]] = np.nan
    # A conversation that somebody else cut short would make the agent look cheap and quick.
    frame.loc[has_error(table, "error") & frame["score"].isna() & ~frame["failed"], list(MEASURES)] = np.nan
    return frame


def _any(table: Table, *names: str) -> str | None:
    return next((name for name in names if name in table.columns), None)


def _names(table: Table, name: str) -> Any:
    codes, distinct = keys(table, name)
    texts = [str(int(one) if isinstance(one, float) and one.is_integer() else one) for one in distinct]
    return np.array(texts, dtype=object)[codes]
