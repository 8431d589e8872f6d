"""A stored experiment: its results, and what they come to."""

from __future__ import annotations

import re
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import orjson

from evalkit.core.errors import InputError
from evalkit.display import clip, html_card, html_table, text_table
from evalkit.experiments.results import Layout, lay_out
from evalkit.store.experiments import ExperimentStore, Record

if TYPE_CHECKING:
    import pandas as pd

    from evalkit.stats import Estimate


class Experiment:
    """One version of an experiment, as `run_experiment` and `load_experiment` return it.

    Attributes:
        name: Its name.
        version: 1 for the first run of that name.
        created: When it began, in UTC.
        repetitions: Calls for each example.
        dataset: The `name`, `version` and `split` of its `Dataset`, or `None` if it ran on a frame.
        git_commit: The working folder's commit when it began, with "-dirty" for changed files, or `None`.
        metadata: What was passed as `metadata`.
    """

    def __init__(self, record: Record) -> None:
        self.record = record
        self.name, self.version, self.created = record.name, record.version, datetime.fromisoformat(record.created)
        self.repetitions: int = record.settings["repetitions"]
        self.dataset: dict[str, Any] | None = record.settings["dataset"]
        self.git_commit: str | None = record.settings["git_commits"][0]
        self.metadata: dict[str, Any] = record.settings["metadata"]

    @cached_property
    def layout(self) -> Layout:
        return lay_out(self.record)

    @cached_property
    def results(self) -> pd.DataFrame:
        """One row for each example and repetition, in the data's order.

        The columns are `example_id`, `repetition`, the data's, `output`, `error`, the task's details, the
        evaluators', and the app's `seconds`, `tokens`, `cost_usd` and `trace_id`. A column of the data that has
        one of those names is `data_{name}`. A row whose task failed has null scores.
        """
        from evalkit.experiments.repeats import unnumbered

        frame, evaluators = self.layout.frame.copy(), self.record.evaluators
        # So that `summarize` knows which score is the worst, in a copy or in some of the rows too.
        frame.attrs["higher_is_better"] = {
            metric: evaluators[name]["higher_is_better"] for metric, name in self.layout.metrics.items()
        }
        # And which rows repeat an example, though their ids were numbered apart.
        originals = zip(self.record.example_ids, unnumbered(self.record), strict=True)
        if repeats := {key: original for key, original in originals if key != original}:
            frame.attrs["repeats"] = orjson.dumps(repeats).decode()  # as text, since pandas copies attrs for each row
        return frame

    @property
    def inputs(self) -> list[Any]:
        """The columns of `results` that hold the data: first those that the task read, then the others."""
        names = self.layout.inputs
        return [names[name] for name in dict.fromkeys([*self.record.settings["task_inputs"], *names]) if name in names]

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        """Each score's mean, with its interval clustered by example. A row that the app failed counts as the worst."""
        from evalkit.experiments.metrics import means

        return means(self)

    @cached_property
    def costs(self) -> dict[str, float | None]:
        """Dollars spent by the "task", by the "evaluators", and by whoever else a `Task` reports. `None` is unknown."""
        from evalkit.experiments.metrics import costs

        return costs(self)

    def summary(self) -> pd.DataFrame:
        """One row a metric: its `value`, `low` and `high`, and the rows that were `scored`, `failed` and `unjudged`."""
        from evalkit.experiments.metrics import summary

        return summary(self)

    def __len__(self) -> int:
        return len(self.record)

    def __repr__(self) -> str:
        from evalkit.experiments.views import experiment_view

        title, notes, rows = experiment_view(self)
        return "\n".join(filter(None, [title, text_table(rows), *(clip(note, 400) for note in notes)]))

    def _repr_html_(self) -> str:
        from evalkit.experiments.views import experiment_view

        title, notes, rows = experiment_view(self)
        return html_card(html_table(rows), title=title, note=" ".join(notes))


def load_experiment(name: str, version: int | None = None) -> Experiment:
    """The newest version of an experiment, finished or not, or the one given as `version` or as "name@2".

    An experiment that is itself named like "recall@10" is found by that name, and its versions as "recall@10@2".
    """
    if not isinstance(name, str):
        raise InputError(f"An experiment is given as itself or by its name, not as this {type(name).__name__}.")
    with ExperimentStore() as store:
        if version is None and (numbered := re.fullmatch(r"(.+)@(\d+)", name)) and not store.versions(name):
            name, version = numbered[1], int(numbered[2])
        return Experiment(store.load(name, version))


def as_experiment(given: Experiment | str) -> Experiment:
    return given if isinstance(given, Experiment) else load_experiment(given)
