"""The leaderboard, filtered by model and dataset."""

from __future__ import annotations

import ipywidgets as w
import pandas as pd

from evalkit.agents.board import Leaderboard
from evalkit.core.errors import InputError
from evalkit.display import clip, html_table, png
from evalkit.widgets.base import View, bar, show, watched

_PLOTS = {"cost_usd": "Score by cost", "seconds": "Score by time", "turns": "Score by turns"}
_MOST_TOGGLES = 60  # datasets


def leaderboard(board: Leaderboard) -> Standings:
    """Filter a leaderboard. Its means, intervals and ranks are worked out anew for what is kept.

    Args:
        board: What `agents.leaderboard` returned.
    """
    if not isinstance(board, Leaderboard):
        raise InputError(f"Pass what agents.leaderboard returned, not this {type(board).__name__}.")
    if len(board.datasets) > _MOST_TOGGLES:
        raise InputError(
            f"There are {len(board.datasets):,} datasets, and the limit is {_MOST_TOGGLES}. Use board.filter first."
        )
    return Standings(board)


class Standings(View):
    """The widget of `leaderboard`.

    Attributes:
        board: The `Leaderboard` as filtered.
    """

    def __init__(self, board: Leaderboard) -> None:
        super().__init__("Leaderboard")
        self._whole = self.board = board
        refilter = self._guarded(self._filter)
        self._models = watched(w.Text(placeholder="Models, such as: gpt, llama"), refilter)
        self._datasets = [
            watched(w.ToggleButton(True, description=clip(name, 40)), refilter) for name in board.datasets
        ]
        views = [("Overall", "overall"), *([("By dataset", "datasets")] if len(board.datasets) > 1 else [])]
        views += [(text, name) for name, text in _PLOTS.items() if board.table[name].notna().any()]
        self._view = watched(w.ToggleButtons(options=views), self._draw)
        self._table, self._picture = w.HTML(), w.Image(format="png")
        toggles = [bar(*self._datasets)] if len(board.datasets) > 1 else []
        self._lay_out(bar(self._view, self._models), *toggles, self._table, self._picture)
        self._draw()

    @property
    def selection(self) -> pd.DataFrame:
        """The table of the models that are kept."""
        return self.board.table

    def _filter(self) -> None:
        wanted = [part.strip().casefold() for part in self._models.value.split(",") if part.strip()] or [""]
        models = [name for name in self._whole.models if any(part in str(name).casefold() for part in wanted)]
        datasets = [name for name, toggle in zip(self._whole.datasets, self._datasets, strict=True) if toggle.value]
        self.board = self._whole.filter(models=models, datasets=datasets)
        self._draw()

    def _draw(self) -> None:
        plotted = self._view.value in _PLOTS
        if plotted:
            self._picture.value = png(self.board.plot(self._view.value))
        else:
            self._table.value = self._static()
        show(self._picture, plotted)
        show(self._table, not plotted)
        self._retitle()

    def _note(self) -> str:
        return self.board._note()

    def _static(self) -> str:
        return html_table(self.board._breakdown() if self._view.value == "datasets" else self.board._overview())
