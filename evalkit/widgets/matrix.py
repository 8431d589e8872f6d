"""The confusion matrix whose cells open."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import ipywidgets as w
import numpy as np

from evalkit.core.cells import counted
from evalkit.core.errors import InputError
from evalkit.core.frames import Columns
from evalkit.core.template import Template
from evalkit.labels import column_of
from evalkit.stats import Agreement, paired_difference
from evalkit.stats.inputs import Array, cluster_codes
from evalkit.stats.labels import Classes
from evalkit.widgets.base import View, bar, button, flag, muted, watched
from evalkit.widgets.cells import chip
from evalkit.widgets.controls import Filter, Pager
from evalkit.widgets.panel import Axis, Panel
from evalkit.widgets.rows import Rows, verdict_chip
from evalkit.widgets.snapshot import Snapshot
from evalkit.widgets.threshold import ranking
from evalkit.widgets.verdicts import Verdicts, read_verdicts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_JUDGES = 4


def confusion_matrix(
    data: Any,
    judged: Any,
    *,
    truth: Any,
    positive: Any = None,
    group: str | None = None,
    clusters: Any = None,
    show: Sequence[str] | None = None,
    template: Template | str | None = None,
    columns: Columns | None = None,
) -> ConfusionMatrix:
    """Show where a judge agrees with the true labels. Click a cell to read its rows.

    Args:
        data: A pandas or polars frame, or a list of dicts.
        judged: What `llm_classify` or `evaluate` returned, a column of labels, or the name of one in `data`.
            A dict of these by name puts judges side by side, as does a result with several judges of these labels.
        truth: The name of the column of true labels, or such a column. Rows with none are left out, and counted.
        positive: The class that the threshold is for. Where a judge has scores only, the one that high scores point to.
        group: The column that the filter starts on.
        clusters: A column, or its name. Rows that share a key are not independent, and widen the intervals.
        show: The columns to show in full. By default those that the judge read, and any that hold text.
        template: The judge's template, with `columns` if it had any, for showing prompts. It is needed only if `judged`
            is a list, a copy or a part of the frame that evalkit returned. Of several judges it goes with the one of
            its name, or else with all.
    """
    table = Snapshot(data)
    judges = read_verdicts(table, judged, template, columns)
    hide = [truth] if isinstance(truth, str) else []
    true = column_of(table, truth, "truth")
    if hide and not isinstance(judged, Mapping) and (judged is data or len(judges) > 1):
        judges = [judge for judge in judges if not _is_truth(judge, truth, true)]
    rows = Rows(table, _comparable(judges, true, positive), show, hide)
    if group is not None:
        table.need(group, "group")
    keys = None if clusters is None else cluster_codes(column_of(table, clusters, "clusters"))
    return ConfusionMatrix(rows, true, positive, group, keys)


class ConfusionMatrix(View):
    """The widget of `confusion_matrix`."""

    def __init__(self, rows: Rows, truth: Any, positive: Any, group: str | None, clusters: Array | None) -> None:
        super().__init__("Confusion matrix")
        labelled = {f"judge {at}": judge.labels for at, judge in enumerate(rows.judges)}
        classes = Classes({"truth": truth, **labelled})
        positive = 1 if positive is None and classes.boolean else positive
        code = None if positive is None else classes.find(positive)
        self._rows, self._truth, self._clusters = rows, classes.codes[0], clusters
        self._positive, self._axis = positive, Axis(classes.labels, self._truth)
        self._panels = [
            Panel(
                judge.name,
                self._axis,
                given,
                ranking(judge, given, code) if len(classes.labels) == 2 else None,
                self._pick_cell,
                lambda panel: self._update([panel]),
            )
            for judge, given in zip(rows.judges, classes.codes[1:], strict=True)
        ]
        self._chosen: Callable[[], tuple[str, Array]] | None = None
        self._filter = Filter(list(rows.sources), rows.series, len(rows), lambda: self._update(self._panels))
        self._shares = watched(w.ToggleButtons(options=[("Counts", False), ("Shares", True)]), self._draw)
        picks = {"All mistakes": self._mistakes} | ({"Judges differ": self._differences} if rows.judges[1:] else {})
        self._picks = {rule: button(text, partial(self._pick, rule)) for text, rule in picks.items()}
        self._versus, self._pager = w.HTML(), Pager(self._card)
        self._lay_out(
            bar(self._shares, self._filter, w.HTML(_dom_classes=["ek-grow"]), *self._picks.values()),
            w.HBox(self._panels, _dom_classes=["ek-panels"]),
            *([self._versus] if rows.judges[1:] else []),
            self._pager,
        )
        self._update(self._panels)
        if group is not None:
            self._filter.pick(group)

    @property
    def selection(self) -> Any:
        """The rows of the chosen cell, with `{judge}_label` and so on, as the kind of frame that `data` is."""
        return self._rows.frame(self._pager.items)

    @property
    def agreement(self) -> Agreement:
        """The first judge's statistics as shown, so under the filter and at the threshold."""
        return self._panels[0].agreement

    @property
    def agreements(self) -> dict[str, Agreement]:
        """Each judge's statistics as shown."""
        return {panel.name: panel.agreement for panel in self._panels}

    @property
    def thresholds(self) -> dict[str, float]:
        """Where each judge's slider stands. Statistics at a threshold that was picked on these rows flatter it."""
        return {panel.name: panel.slider.value for panel in self._panels if panel.slider}

    def plot(self) -> Figure:
        """The first judge's matrix as shown, as a matplotlib figure."""
        return self.agreement.plot(shares=self._shares.value)

    @property
    def _kept(self) -> Array:
        return np.asarray(self._filter.mask & (self._truth >= 0))

    def _update(self, panels: Sequence[Panel]) -> None:
        for panel in panels:
            panel.measure(self._truth, self._filter.mask, self._positive, self._clusters)
        self._draw()
        self._retitle()
        self._versus.value = "".join(map(self._against_first, self._panels[1:]))
        self._list()

    def _draw(self) -> None:
        for panel in self._panels:
            panel.draw(self._shares.value)

    def _pick_cell(self, panel: Panel, row: int, column: int) -> None:
        def rule() -> tuple[str, Array]:
            names, places = self._axis.names, self._axis.places
            said = f"said {names[column]}" if column < len(names) else "failed"
            inside = (places[self._truth] == row) & (places[panel.codes] == column)
            return f"Truly {names[row]}, and {panel.name} {said}", inside

        self._pick(rule)
        panel.mark((row, column))

    def _pick(self, rule: Callable[[], tuple[str, Array]]) -> None:
        self._chosen = rule
        for panel in self._panels:
            panel.mark(None)
        for own, control in self._picks.items():
            flag(control, "ek-on", own == rule)
        self._list()

    def _mistakes(self) -> tuple[str, Array]:
        wrong = [(panel.codes >= 0) & (panel.codes != self._truth) for panel in self._panels]
        return "Mistakes", np.any(wrong, axis=0)

    def _differences(self) -> tuple[str, Array]:
        return "The judges differ", np.any([panel.codes != self._panels[0].codes for panel in self._panels], axis=0)

    def _list(self) -> None:
        if self._chosen is None:
            self._pager.fill(np.arange(0), "Click a cell to read its rows.")
            return
        caption, inside = self._chosen()
        positions = np.flatnonzero(inside & self._kept)
        self._pager.fill(positions, caption + self._filter.caption + ("" if len(positions) else ": no rows"))

    def _card(self, position: int) -> str:
        labels, true = self._axis.labels, self._truth[position]
        chips = [chip("truth", labels[true])]
        for judge, panel in zip(self._rows.judges, self._panels, strict=True):
            code, verdict = panel.codes[position], judge.at(position)
            if code >= 0 and code != panel.given[position]:
                chips += [
                    verdict_chip(judge.name, verdict),
                    chip("at this threshold", labels[code], bool(code == true)),
                ]
            else:
                chips.append(verdict_chip(judge.name, verdict, bool(code == true)))
        return self._rows.card(position, chips)

    def _against_first(self, panel: Panel) -> str:
        first = self._panels[0]
        both = self._kept & (first.codes >= 0) & (panel.codes >= 0)
        if not both.any():
            return ""
        keys = None if self._clusters is None else self._clusters[both]
        gain = paired_difference(*((one.codes == self._truth)[both] for one in (panel, first)), clusters=keys)
        p_value = "p < 0.001" if gain.p_value < 0.001 else f"p = {gain.p_value:.2g}"
        text = f"Accuracy of {panel.name} minus {first.name}: {gain.text('+.3f')}, {p_value}, on {counted(gain.n)}."
        return muted(text, "div")

    def _note(self) -> str:
        result = self.agreement
        parts = [f"{counted(result.n + result.failed)} with a true label{self._filter.caption}"]
        parts += [f"{result.unlabelled:,} without"] if result.unlabelled else []
        return " · ".join([*parts, "95% intervals, over the rows that did not fail"])

    def _static(self) -> str:
        tables = "".join(panel.to_html() for panel in self._panels)
        return f'<div class="ek-row">{tables}</div>{self._versus.value}{self._pager.to_html() if self._chosen else ""}'


def _is_truth(judge: Verdicts, name: str, truth: Any) -> bool:
    """Whether this is the true labels, which look like a perfect judge in a result that was joined to the data."""
    if judge.sources.get("label") != name:
        return False
    true, given = Classes({"truth": truth, "judged": judge.labels}).codes
    return np.array_equal(true, given)


def _comparable(judges: list[Verdicts], truth: Any, positive: Any) -> list[Verdicts]:
    """The judges that answer the truth's question. Other evaluators in the same result are passed over."""
    kept, refusals = [], []
    for judge in judges:
        try:
            classes = Classes({"truth": truth, "judged": judge.labels})
            classes.check_overlap()
        except InputError as refusal:
            refusals.append(refusal)
            continue
        if (
            (classes.codes[1] >= 0).any()
            or np.isnan(judge.numbers("score")).all()
            or (len(classes.labels) <= 2 and (positive is not None or classes.boolean))
        ):
            kept.append(judge)
        else:
            remedy = "It needs two true classes, and positive= to say which of them high scores point to."
            refusals.append(InputError(f"{judge.name} has scores but no labels. {remedy}"))
    if not kept:
        raise refusals[0] if refusals else InputError("judged holds no judge's labels.")
    if len(kept) > MOST_JUDGES:
        name = kept[0].name
        raise InputError(
            f"judged holds {len(kept)} judges of these labels, and {MOST_JUDGES} fit side by side. Pick some, such as "
            f'{{"{name}": judged["{name}_label"]}}.'
        )
    return kept
