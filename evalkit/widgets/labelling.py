"""The labelling queue."""

from __future__ import annotations

import getpass
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import ipywidgets as w
import numpy as np

from evalkit.core.cells import counted, encodable
from evalkit.core.errors import InputError
from evalkit.core.rails import Rails, read_rails
from evalkit.display import clip, html_text
from evalkit.labels import labeller_agreement, load_labels, row_ids
from evalkit.stats.inputs import Array
from evalkit.stats.labels import Classes
from evalkit.store.labels import Label, LabelSet, label_sets
from evalkit.widgets.base import View, bar, button, muted, quiet, show
from evalkit.widgets.blinding import BOOKKEEPING, blind_columns
from evalkit.widgets.cells import card, cell_html, chip, columns_html, fields_html, track
from evalkit.widgets.doubt import doubtfulness
from evalkit.widgets.keys import key_box
from evalkit.widgets.rows import named_columns, reasons, verdict_chip
from evalkit.widgets.snapshot import Snapshot, cell
from evalkit.widgets.verdicts import Verdicts, read_verdicts

_PAIR_RAILS = ("A", "B", "tie")
_LIMIT = 100_000  # characters of a cell; a labeller needs all that the judge read
# A double click would also label the next row, unseen. Only the browser can tell one from two quick labels: a button
# sends the kernel no click count, and the clicks' times of arrival say nothing.
_SINGLE_CLICKS = (
    "<style onload=\"this.closest('.ek-view')"
    "?.addEventListener('click', click => click.detail > 1 && click.stopPropagation(), true)\"></style>"
)


def labelling_queue(
    data: Any,
    name: str,
    rails: Rails | None = None,
    *,
    judged: Any = None,
    order: Literal["random", "doubtful"] = "random",
    labeller: str | None = None,
    show: Sequence[str] | None = None,
    pair: tuple[str, str] | None = None,
) -> LabellingQueue:
    """Label rows one at a time, by button or key. Each label is saved at once; `load_labels` reads them back.

    Args:
        data: A pandas or polars frame, or a list of dicts.
        name: What the labels are stored under: one name for one question. The same name resumes.
        rails: The labels to choose from. By default those stored under `name`, or else the judge's.
        judged: Verdicts, as for `confusion_matrix`. Each is shown only after you have chosen.
        order: "random" serves `estimate_rate`, and is the same for every labeller. "doubtful" starts where judges
            differ or are least sure, to find mistakes; `load_labels` keeps such labels from biasing a rate.
        labeller: Who is labelling. By default the login name.
        show: The columns to show. A label belongs to their content, so it is found again in any frame with the same
            cells. By default those that the judge read, or else all that do not look like a verdict,
            by name or by content. The heading lists the others.
        pair: Two columns to compare side by side. The labels are "A" for the first, "B" and "tie". Which of them
            is on the left varies from row to row, so that a habit of hand favours neither.
    """
    table = Snapshot(data)
    if not isinstance(name, str) or not name.strip():
        raise InputError(f'name must be text to store the labels under, such as "grounded", not {name!r}.')
    if order not in ("random", "doubtful"):
        raise InputError(f'order must be "random" or "doubtful", not {order!r}.')
    judges = [] if judged is None else read_verdicts(table, judged)
    stored = label_sets().get(name)
    if pair is None and stored and stored.pair:
        pair, rails = stored.pair, None
    if pair is not None:
        if len(named_columns(table, pair)) != 2 or rails is not None:
            raise InputError('pair takes two columns, such as pair=("output_a", "output_b"), and no rails.')
        rails = _PAIR_RAILS
    if rails is None:
        rails = stored.rails if stored else next((one.template.rails for one in judges if one.template), ())
    if not rails:
        raise InputError('Say which labels there are to choose from, such as rails=["factual", "hallucinated"].')
    rails = read_rails(rails)[0]
    if show is None:
        show = stored.columns if stored else blind_columns(table, judges, rails, pair or ())
    shown = dict.fromkeys([*named_columns(table, show), *(pair or ())])
    if not shown:
        raise InputError('There is no column to show. Name the columns to show, such as show=["answer"].')
    labels = LabelSet(name, rails, tuple(shown), pair and (pair[0], pair[1]))
    labels.check(stored or labels)
    doubt = doubtfulness(judges) if order == "doubtful" else None
    return LabellingQueue(table, labels, judges, doubt, labeller or getpass.getuser())


class LabellingQueue(View):
    """The widget of `labelling_queue`. It keeps no label of its own: the store is read at every step."""

    def __init__(
        self,
        table: Snapshot,
        labels: LabelSet,
        judges: list[Verdicts],
        doubt: Array | None,
        labeller: str,
    ) -> None:
        super().__init__(f"Labelling: {labels.name}")
        self._table, self._set, self._judges, self._labeller, self._pair = table, labels, judges, labeller, labels.pair
        self._order = "random" if doubt is None else "doubtful"
        self._ids = row_ids(table, labels.columns)
        self._positions = dict(zip(self._ids, range(len(table)), strict=True))
        queue = np.argsort(np.array(self._ids, dtype="S"))
        self._queue: list[int] = (queue if doubt is None else queue[np.argsort(-doubt[queue], kind="stable")]).tolist()
        self._passed: set[str] = set()  # skipped since the widget opened; older skips come round again at the end
        self._given: list[Label] = []
        self._current: int | None = None

        names = ("Left is better", "Right is better", "Tie") if labels.pair else labels.rails
        choices = [self._guarded(partial(self._choose, at)) for at in range(len(names))]
        # A rail that is a digit is its own key, or the key 1 would mean the grade 0.
        own = all(len(name) == 1 and name.isdigit() for name in names)
        keys = list(names) if own else [str(at + 1) if at < 9 else "" for at in range(len(names))]
        skip, undo = self._guarded(partial(self._choose, None)), self._guarded(self._undo)
        self._choices = [
            button(clip(name, 40) + (f"  [{key}]" if key and not own else ""), action, "ek-choice")
            for name, key, action in zip(names, keys, choices, strict=True)
        ]
        self._skip, self._back = button("Skip  [s]", skip), button("Undo  [z]", undo)
        self._typed = key_box(dict(zip(keys, choices, strict=True)) | {"s": skip, "z": undo})
        self._remark = w.Text(placeholder="Note, saved with the label", _dom_classes=["ek-grow"])
        self._progress, self._row, self._last = w.HTML(), w.HTML(), w.HTML()
        # The controls come first, so that they stay under the hand while rows change in height.
        controls = bar(*self._choices, self._skip, self._back, self._remark, self._typed)
        self._lay_out(
            self._progress, controls, self._row, self._last, w.HTML(_SINGLE_CLICKS, _dom_classes=["ek-hidden"])
        )
        self._advance()
        self._last.value = self._beside_others()

    def labels(self, *, random_only: bool = True) -> Any:
        """`load_labels` for this queue's name and data."""
        return load_labels(self._set.name, self._table.source, random_only=random_only)

    def _choose(self, choice: int | None) -> None:
        if self._current is None:
            return
        position, row_id = self._current, self._ids[self._current]
        rails = (*self._sides(position), "tie") if self._pair else self._set.rails
        label = None if choice is None else rails[choice]
        note = self._remark.value.strip() or None
        self._set.add(row_id, self._cells(position), self._labeller, label, note and encodable(note), self._order)
        self._passed.add(row_id)
        self._remark.value = ""
        self._advance()
        if label is not None:
            self._last.value = self._revealed(position, label)

    def _undo(self) -> None:
        if self._given:
            last = self._given[-1]
            self._set.undo(last)
            self._passed.discard(last.row_id)
            self._remark.value = last.note or ""
            self._advance(self._positions[last.row_id])

    def _advance(self, position: int | None = None) -> None:
        self._given = [label for label in self._set.labels(self._labeller) if label.row_id in self._positions]
        if position is None:
            seen = {label.row_id for label in self._given}
            skipped = (one.row_id for one in self._given if one.label is None and one.row_id not in self._passed)
            position = next((at for at in self._queue if self._ids[at] not in seen), None)
            position = next(map(self._positions.get, skipped), None) if position is None else position
        self._current = position
        self._row.value = (
            self._card(position)
            if position is not None
            else card(["<b>No row is left to label.</b>"], self._beside_others())
        )
        self._last.value = ""
        self._progress.value = track(0, len(self._given) / max(len(self._ids), 1))
        for control in (*self._choices, self._skip):
            control.disabled = position is None
        self._back.disabled = not self._given
        show(self._typed, bool(self._ids))
        self._retitle()

    def _cells(self, position: int) -> dict[Any, Any]:
        return {name: cell(self._table, name, position) for name in self._set.columns}

    def _sides(self, position: int) -> tuple[str, str]:
        return ("B", "A") if int(self._ids[position][-1], 16) % 2 else ("A", "B")

    def _card(self, position: int) -> str:
        html = {name: cell_html(value, _LIMIT) for name, value in self._cells(position).items()}
        sides = ""
        if self._pair:
            outputs = {rail: html.pop(name) for rail, name in zip("AB", self._pair, strict=True)}
            sides = columns_html(
                zip(("<b>Left</b>", "<b>Right</b>"), map(outputs.__getitem__, self._sides(position)), strict=True)
            )
        return card([], fields_html(html.items()), sides, tall=True)

    def _revealed(self, position: int, label: str) -> str:
        chips, fields = [muted("Last row"), chip("you", label)], []
        if self._pair:
            chips.append(muted(f"{self._sides(position)[0]} was on the left"))
        for judge in self._judges:
            verdict = judge.at(position)
            classes = Classes({"judged": [verdict["label"]]})  # to which 1.0, True and "1" are one label
            same = str(classes.key(verdict["label"])).casefold() == str(classes.key(label)).casefold()
            chips.append(verdict_chip(judge.name, verdict, same))
            fields += reasons(verdict)
        return card(chips, fields_html(fields))

    def _beside_others(self) -> str:
        """This labeller's agreement with each other one. It is not shown row by row, where it would sway the next."""
        if not self._given:
            return ""
        with quiet():
            pairs = labeller_agreement(self._set.name)
        lines = (
            f"Your kappa with {other} {result.kappa}, on {counted(result.n)} that you both labelled"
            for pair, result in pairs.items()
            for other in pair
            if self._labeller in pair and other != self._labeller
        )
        return "".join(muted(line, "div") for line in lines)

    def _note(self) -> str:
        skipped = sum(label.label is None for label in self._given)
        parts = [f"{len(self._given) - skipped:,} of {counted(len(self._ids))} labelled by {self._labeller}"]
        parts += [f"{skipped:,} skipped"] if skipped else []
        order = "random order" if self._order == "random" else "most doubtful first, which is kept out of rates"
        hidden = [str(name) for name in self._table.columns if name not in (*self._set.columns, *BOOKKEEPING)]
        return " · ".join([*parts, order, *([f"not shown: {clip(', '.join(hidden), 80)}"] if hidden else [])])

    def _static(self) -> str:
        choices = muted("Run this cell to choose from ") + html_text(", ".join(self._set.rails))
        return f'<div style="margin: 8px 0">{choices}</div>{self._row.value}'
