"""Colours, CSS and the matplotlib style."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart. Good and bad are blue and orange.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#6B7280")
ACCENT = GOOD = PALETTE[0]
BAD = PALETTE[3]
MUTED = PALETTE[6]
INK = "#1F2937"

# Text takes the notebook's own colour and every fill is translucent, so one sheet serves light and dark themes.
CSS = """
.ek { --ek-good: #2B8CCB; --ek-bad: #DB6A14; --ek-line: rgba(128,128,128,.3); --ek-fill: rgba(128,128,128,.09);
  --ek-good-fill: rgba(0,132,208,.2); --ek-bad-fill: rgba(230,110,0,.22);
  color: var(--jp-content-font-color1, inherit); font: 13px/1.45 system-ui, -apple-system, "Segoe UI", sans-serif; }
.ek .ek-title { font-size: 15px; font-weight: 600; margin: 4px 0 0; }
.ek .ek-muted { opacity: .72; font-weight: 400; }
.ek .ek-interval { opacity: .72; font-size: 11.5px; font-weight: 400; white-space: nowrap; }
.ek .ek-text { white-space: pre-wrap; overflow-wrap: anywhere; }
.ek .ek-row { display: flex; flex-wrap: wrap; gap: 4px 32px; align-items: flex-start; }
.ek .ek-scroll { max-width: 100%; overflow-x: auto; }
.ek table.ek-table { border: 0; border-collapse: collapse; margin: 8px 0; color: inherit; font-size: 13px;
  font-variant-numeric: tabular-nums; table-layout: auto; }
.ek table.ek-table tbody tr, .ek table.ek-table tbody tr:nth-child(n) { background: none; }
.ek table.ek-table tbody tr:hover { background: var(--ek-fill); }
.ek table.ek-table th, .ek table.ek-table td { border: 0; border-bottom: 1px solid var(--ek-line); padding: 4px 10px;
  text-align: left; vertical-align: top; max-width: 60ch; overflow-wrap: break-word; }
.ek table.ek-table th { font-weight: 600; border-bottom-width: 2px; }
.ek table.ek-table .ek-number { text-align: right; white-space: nowrap; }
.ek table.ek-table .ek-group { font-weight: 600; background: var(--ek-fill); }
.ek .ek-good { background: var(--ek-good-fill); }
.ek .ek-bad { background: var(--ek-bad-fill); }
"""

_RC: dict[Any, Any] = {
    # An opaque white ground keeps a plot legible in a dark notebook and on GitHub.
    "figure.facecolor": "white",
    "axes.facecolor": "white",
    "figure.dpi": 110,
    "font.size": 10,
    "text.color": INK,
    "text.usetex": False,
    "axes.labelcolor": INK,
    "axes.edgecolor": "#C4C9D1",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#E9EBEF",
    "xtick.color": "#4B5563",
    "ytick.color": "#4B5563",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.minor.size": 0,
    "legend.frameon": False,
    "lines.linewidth": 1.8,
}


def style() -> AbstractContextManager[None]:
    """A context in which matplotlib and seaborn draw in evalkit's style. The user's settings return afterwards."""
    import matplotlib
    from matplotlib.rcsetup import cycler

    return matplotlib.rc_context({**_RC, "axes.prop_cycle": cycler(color=PALETTE)})


@contextmanager
def canvas(ax: Axes | None = None, size: tuple[float, float] = (6.4, 4.0)) -> Iterator[tuple[Figure, Axes]]:
    """Draw in evalkit's style on `ax`, or on a new figure of `size` inches.

    pyplot never hears of a new figure, so it needs no closing, and shows once, as a cell's value.
    """
    from matplotlib.figure import Figure

    with style():
        if ax is None:
            new = Figure(figsize=size, layout="constrained")
            # IPython knows how to show a figure only after pyplot has started its backend.
            vars(new)["_repr_png_"] = partial(png, new)
            ax = new.subplots()
        figure: Any = ax.get_figure(root=True)
        yield figure, ax


def png(figure: Figure) -> bytes:
    """A figure as the bytes of a PNG image."""
    buffer = io.BytesIO()
    with style():
        figure.savefig(buffer, format="png")
    return buffer.getvalue()
