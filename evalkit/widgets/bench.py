"""The workbench: edit a template, run it on the labelled rows, and see what that fixed and broke."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import ipywidgets as w
import numpy as np
import pandas as pd

from evalkit.alignment.revision import mistakes, revise
from evalkit.alignment.trials import Labelled, Trial
from evalkit.core.cells import counted
from evalkit.core.errors import InputError, RowFailure
from evalkit.core.frames import Binding, Columns
from evalkit.core.rails import Rails
from evalkit.core.template import Template
from evalkit.display import html_table, html_text
from evalkit.evaluators.judge import Prompt, judge_template
from evalkit.models.base import Model
from evalkit.runtime.caching import CacheMode
from evalkit.stats import agreement
from evalkit.stats.inputs import Array
from evalkit.widgets.base import View, bar, button, muted, quiet, show, stack, watched
from evalkit.widgets.cells import chip
from evalkit.widgets.controls import Pager
from evalkit.widgets.rows import Rows, verdict_chip
from evalkit.widgets.verdicts import asked, read_verdicts

_LISTS = ("Mistakes", "Fixed", "Broken", "Failed")


def workbench(
    data: Any,
    template: Template | str,
    rails: Rails | None = None,
    *,
    truth: Any,
    model: Model | str | None = None,
    reviser: Model | str | None = None,
    columns: Columns | None = None,
    show: Sequence[str] | None = None,
    system_instruction: str | None = None,
    cache: CacheMode = True,
    budget: float | None = None,
) -> Workbench:
    """Edit a judge's template, rerun it on the labelled rows, and read the rows that were fixed and broken.

    Nothing is sent until you click. You tune on these very rows, so their figures flatter the template: check it on
    others. A row that any version has as an example is left out of every version's figures.

    Args:
        data: A pandas or polars frame, or a list of dicts. Rows with no true label are left out.
        template: The judge's template, or its text, with `rails` if it has none.
        truth: The name of the column of true labels, or such a column.
        model: As in `llm_classify`. So are `columns`, `system_instruction` and `cache`.
        reviser: The model behind "Suggest". By default the judge's.
        show: The columns to show in full.
        budget: A hard cap in dollars on each run.
    """
    start = judge_template(template, rails)
    labelled = Labelled(data, start, truth, columns)
    rows = Rows(labelled.table, [], show, [truth] if isinstance(truth, str) else [])
    options = {"model": model, "system_instruction": system_instruction, "cache": cache, "budget": budget}
    return Workbench(labelled, start, columns, rows, options, reviser or model)


class Workbench(View):
    """The widget of `workbench`."""

    def __init__(
        self,
        labelled: Labelled,
        start: Template,
        columns: Columns | None,
        rows: Rows,
        options: dict[str, Any],
        reviser: Model | str | None,
    ) -> None:
        super().__init__(f"Workbench: {start.name}")
        self._labelled, self._columns, self._options, self._reviser = labelled, columns, options, reviser
        self._original, self._base, self._rows = start, start, rows
        self._trials: list[Trial] = []
        self._scored = ~labelled.shown_as_examples(start)
        self._random = np.random.default_rng(0)
        self._editor = w.Textarea(start.text, rows=min(max(start.text.count("\n") + 4, 6), 18))
        self._suggestion = button("Suggest", self._busy("Asking for a revision…", self._suggest))
        self._clear = button("Remove examples", lambda: self._edit(self._base.replace(examples=())))
        self._status, self._table = w.HTML(_dom_classes=["ek-grow"]), w.HTML()
        self._version = watched(w.Dropdown(description="Version", options=[]), self._list)
        self._which = watched(w.ToggleButtons(options=_LISTS), self._list)
        self._pager = Pager(self._card, ("Add as example", self._add_example))
        restore = button("Load into the editor", self._restore)
        self._results = stack([self._table, bar(self._version, self._which, restore), self._pager])
        run = button("Run", self._busy(f"Judging {counted(len(labelled))}…", self.run), "ek-primary")
        self._lay_out(self._editor, bar(run, self._suggestion, self._clear, self._status), self._results)
        self._edit(start)
        self._retitle()

    @property
    def template(self) -> Template:
        """What is in the editor, with its examples."""
        return self._base if self._editor.value == self._base.text else self._base.replace(text=self._editor.value)

    @property
    def history(self) -> pd.DataFrame:
        """A row for each version that was run, with its `template`. Fixed and broken are against the one before."""
        records = [self._record(at) | {"template": trial.template} for at, trial in enumerate(self._trials)]
        return pd.DataFrame(records)

    @property
    def selection(self) -> Any:
        """The rows that are listed, with the verdicts of the version shown."""
        return self._rows.frame(self._pager.items)

    def run(self) -> None:
        """Judge the labelled rows with the editor's template, as the button does. The original is always version 1."""
        edited = self.template
        if not edited.variables:
            raise InputError(f"The template has no variable. Put back {{{self._original.variables[0]}}}, in braces.")
        Binding(self._labelled.table, edited.variables, columns=self._columns)
        for template in [edited] if self._trials or edited == self._original else [self._original, edited]:
            trial = self._labelled.run(template, np.arange(len(self._labelled)), progress=False, **self._options)
            if self._trials and self._trials[-1].template == template:
                self._trials.pop()  # the same version again, as for rows that failed
            self._trials.append(trial)
            self._scored &= ~self._labelled.shown_as_examples(template)
            self._show_history()

    def _busy(self, doing: str, action: Callable[[], None]) -> Callable[[], None]:
        def work() -> None:
            self._status.value = muted(doing)
            try:
                action()
            finally:
                if self._status.value == muted(doing):
                    self._edit(self._base)

        return self._guarded(work)

    def _edit(self, base: Template, said: str = "") -> None:
        self._base = base
        self._status.value = muted(said or (counted(len(base.examples), "example") if base.examples else ""))
        show(self._clear, bool(base.examples))
        show(self._suggestion, bool(self._trials))
        show(self._results, bool(self._trials))

    def _restore(self) -> None:
        self._editor.value = self._trial.template.text
        self._edit(self._trial.template)

    def _add_example(self, row: int) -> None:
        def add() -> None:
            base = self.template
            if not self._labelled.shown_as_examples(base)[row]:
                base = self._labelled.with_example(base, row)
            self._edit(base, f"{counted(len(base.examples), 'example')}. Run to see the effect.")

        self._guarded(add)()

    def _suggest(self) -> None:
        if self._editor.value not in [trial.template.text for trial in self._trials]:
            raise InputError("A suggestion would replace your edit. Run it first, so that it is kept as a version.")
        if not mistakes(self._trial):
            raise InputError("This version makes no mistake to learn from.")
        options = {key: self._options[key] for key in ("cache", "budget")}
        revised, diagnosis, _ = revise(self._labelled, self._trial, self._random, model=self._reviser, **options)
        if isinstance(revised, RowFailure):
            raise revised
        self._editor.value = revised.text
        self._edit(self._base, diagnosis)

    @property
    def _trial(self) -> Trial:
        return self._trials[self._version.value or 0]

    def _subsets(self, version: int) -> dict[str, Array]:
        trial, before = self._trials[version], self._trials[max(version - 1, 0)]
        failed = np.array([label is None for label in trial.labels])
        masks = (~trial.right & ~failed, trial.right & ~before.right, before.right & ~trial.right, failed)
        return {name: mask & self._scored for name, mask in zip(_LISTS, masks, strict=True)}

    def _record(self, version: int) -> dict[str, Any]:
        trial, sizes = self._trials[version], {name: int(mask.sum()) for name, mask in self._subsets(version).items()}
        given = np.array(trial.labels, dtype=object)[self._scored]
        with quiet():
            result = agreement(self._labelled.truth[self._scored], given, labels=trial.template.rails)
        return {
            "version": version + 1,
            "examples": len(trial.template.examples),
            "accuracy": result.accuracy,
            "balanced_accuracy": result.balanced_accuracy,
            "kappa": result.kappa,
            **{
                name.lower(): size if version or name in ("Mistakes", "Failed") else None
                for name, size in sizes.items()
            },
        }

    def _show_history(self) -> None:
        records = [self._record(version) for version in range(len(self._trials))]
        marks = {
            (at, name): mark
            for at, record in enumerate(records)
            for name, mark in (("fixed", "good"), ("broken", "bad"))
            if record[name]
        }
        shown = [{name.replace("_", " "): value for name, value in record.items()} for record in records]
        self._table.value = html_table(shown, marks=marks)
        self._version.options = [(str(at + 1), at) for at in range(len(records))]
        self._version.value = len(records) - 1
        self._list()
        self._edit(self._base)
        self._retitle()

    def _list(self) -> None:
        trial, version = self._trial, self._version.value or 0
        table = self._labelled.table
        (judge,) = read_verdicts(table, {trial.template.name: trial.judged})
        prompt = Prompt(trial.template, True, self._options["system_instruction"])
        judge = replace(
            asked(judge, trial.template, self._columns), messages=lambda row: list(prompt.request(row).messages)
        )
        self._rows = self._rows.judged_by([judge])
        rows = np.flatnonzero(self._subsets(version)[self._which.value])
        self._pager.fill(rows, f"{self._which.value} in version {version + 1}" + ("" if len(rows) else ": none"))

    def _card(self, row: int) -> str:
        version = self._version.value or 0
        chips = [chip("truth", self._labelled.truth[row])]
        for at in range(max(version - 1, 0), version + 1):
            trial = self._trials[at]
            chips.append(verdict_chip(f"version {at + 1}", trial.judged[row], bool(trial.right[row])))
        return self._rows.card(row, chips)

    def _note(self) -> str:
        left_out = int((~self._scored).sum())
        parts = [f"{counted(len(self._labelled))} with a true label"]
        parts += [f"{left_out:,} left out as examples"] if left_out else []
        return " · ".join([*parts, "you tune on these rows, so confirm on others"])

    def _static(self) -> str:
        text = f'<div class="ek-card ek-text ek-code">{html_text(self._editor.value, 20_000)}</div>'
        return text + (self._table.value + self._pager.to_html() if self._trials else "")
