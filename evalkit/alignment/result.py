"""What `align` returns, and how it shows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from evalkit.core.template import Template
from evalkit.display import html_card, html_table, html_text, text_table
from evalkit.stats import Agreement, Difference

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Alignment:
    """The outcome of `align`. Every statistic is on the held-out rows, which the search never saw.

    Attributes:
        template: The revised template, or the very original if nothing was better.
        improved: Whether it is a revision. `gain` says how sure the improvement is.
        before: The original's agreement with the labels.
        after: That of `template`.
        gain: The change in balanced accuracy, which decides `improved`. A failed row counts as wrong.
            Where one class is rare, plain accuracy may fall while this rises.
        held_out: The positions of those rows in the data.
        records: The rows of `history`.
    """

    template: Template
    improved: bool
    before: Agreement
    after: Agreement
    gain: Difference
    held_out: tuple[int, ...]
    records: tuple[dict[str, Any], ...]

    @property
    def history(self) -> pd.DataFrame:
        """Every candidate: `round`, `change`, `balanced_accuracy` on the rows used for picking, `kept`, `template`."""
        import pandas as pd

        return pd.DataFrame(list(self.records))

    def _note(self) -> str:
        rows = f"{len(self.held_out):,} held-out rows"
        if self.improved:
            return f"On {rows}, the revision changes balanced accuracy by {self.gain}, p = {self.gain.p_value:.2g}."
        if any(record["kept"] for record in self.records[1:]):
            return f"The original is kept: the best revision was not clearly better on {rows}."
        failures = [record["change"] for record in self.records if record["template"] is None]
        tried = len(self.records) - 1 - len(failures)
        note = (
            f"The original is kept: {tried} candidates were tried, and none was clearly better. It is shown on {rows}."
        )
        return f"{note} {failures[-1]}" if failures else note

    def _table(self) -> list[dict[str, Any]]:
        shown = {"original": self.before} | ({"revised": self.after} if self.improved else {})
        return [
            {"template": name, "balanced accuracy": one.balanced_accuracy, "accuracy": one.accuracy}
            | {"kappa": one.kappa, "failed": one.failed}
            for name, one in shown.items()
        ]

    def __repr__(self) -> str:
        return f"Alignment: {self._note()}\n\n{text_table(self._table())}"

    def _repr_html_(self) -> str:
        summary = f"The template, with {len(self.template.examples)} examples"
        text = (
            f'<details><summary>{summary}</summary><div class="ek-text">{html_text(self.template.text, 20_000)}</div>'
        )
        return html_card(
            f"<div>{html_table(self._table())}{text}</details></div>", title="Alignment", note=self._note()
        )
