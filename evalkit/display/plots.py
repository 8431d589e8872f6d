"""Static plots of plain numbers and estimates. Each draws on `ax` if given, and returns the figure."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from evalkit.display.style import ACCENT, BAD, GOOD, INK, MUTED, canvas
from evalkit.display.tables import format_value
from evalkit.display.text import plot_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_ANNOTATED = 20  # classes whose counts still fit in their cells


def plot_confusion(
    counts: Any, labels: Sequence[Any], *, shares: bool = False, title: str = "", ax: Axes | None = None
) -> Figure:
    """A confusion matrix: agreement in blue and mistakes in orange, darker for a larger share of the row.

    Args:
        counts: A row for each true label and a column for each predicted one. One further column holds failed rows.
        labels: The classes, in that order.
        shares: Write each cell's share of its row in place of its count.
    """
    import numpy as np
    from matplotlib.colors import to_rgb

    counts = np.asarray(counts, dtype=float)
    rows, columns = counts.shape
    totals = counts.sum(axis=1, keepdims=True)
    share = counts / np.where(totals > 0, totals, 1)
    hues = np.where(np.eye(rows, columns, dtype=bool)[..., None], to_rgb(GOOD), to_rgb(BAD))
    hues[:, rows:] = to_rgb(MUTED)
    names = [plot_text(label, 24) for label in labels]
    with canvas(ax, (min(2.4 + 0.85 * columns, 14), min(1.5 + 0.7 * rows, 12))) as (figure, ax):
        if counts.size:
            ax.pcolormesh(1 - (1 - hues) * (0.04 + 0.96 * share[..., None]), edgecolors="white", linewidth=4 / rows)
        for (row, column), count in np.ndenumerate(counts if rows <= _MOST_ANNOTATED else []):
            text = f"{share[row, column]:.0%}" if shares else f"{count:,.0f}" if count % 1 == 0 else f"{count:,.1f}"
            colour = "white" if share[row, column] > 0.7 else INK
            ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)
        slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if rows > 8 or max([0, *map(len, names)]) > 12 else {}
        ax.set_xticks(np.arange(columns) + 0.5, [*names, "(failed)"][:columns], **slant)
        ax.set_yticks(np.arange(rows) + 0.5, names)
        ax.set(xlabel="predicted", ylabel="truth", ylim=(rows or 1, 0), title=plot_text(title, 80))
        ax.grid(False)
        ax.spines[:].set_visible(False)
    return figure


def plot_estimates(
    estimates: Mapping[Any, Any],
    *,
    label: str = "",
    reference: float | None = None,
    title: str = "",
    ax: Axes | None = None,
) -> Figure:
    """Named estimates from top to bottom, each a dot on its interval.

    Args:
        estimates: Name to estimate, or to a plain number.
        label: What the horizontal axis measures.
        reference: Where to draw a dashed line, such as 0 for differences.
    """
    with canvas(ax, (6.8, 1.1 + 0.36 * len(estimates))) as (figure, ax):
        for row, estimate in enumerate(estimates.values()):
            value, low, high = _bounds(estimate)
            ax.plot([low, high], [row, row], color=ACCENT, alpha=0.4, linewidth=4, solid_capstyle="round")
            ax.plot(value, row, "o", color=ACCENT)
            ax.text(1.02, row, format_value(estimate), transform=ax.get_yaxis_transform(), va="center", size=9)
        if reference is not None:
            ax.axvline(reference, color=MUTED, linestyle="--", linewidth=1)
        ax.set_yticks(range(len(estimates)), [plot_text(name) for name in estimates])
        ax.set(xlabel=plot_text(label, 80), ylim=(len(estimates) - 0.4, -0.6), title=plot_text(title, 80))
        ax.locator_params(axis="x", nbins=5)  # long names leave little room
        ax.grid(False, axis="y")
        ax.spines["left"].set_visible(False)
    return figure


def pareto_front(costs: Sequence[Any], scores: Sequence[Any]) -> list[bool]:
    """For each point, whether no other is as cheap and scores as high while better at one. Unknowns are never on it."""
    points = [(_bounds(cost)[0], -_bounds(score)[0]) for cost, score in zip(costs, scores, strict=True)]
    front, best = set(), math.inf
    for cost, loss in sorted(point for point in points if not math.isnan(sum(point))):
        if loss < best:
            front.add((cost, loss))
            best = loss
    return [point in front for point in points]


def plot_pareto(
    names: Sequence[Any],
    costs: Sequence[Any],
    scores: Sequence[Any],
    *,
    cost_label: str = "cost",
    score_label: str = "score",
    title: str = "",
    ax: Axes | None = None,
) -> Figure:
    """Score against cost, with intervals and the Pareto front. Points with an unknown cost or score are counted below.

    Names would overlap, so a key gives them, from the best score down: all of up to 15, or else those on the front.
    A numbered dot that would hide another stands to the right of it, on a dotted line from its true place.
    """
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    points = [
        (_bounds(cost)[0], *_bounds(score), name, best)
        for name, cost, score, best in zip(names, costs, scores, pareto_front(costs, scores), strict=True)
    ]
    known = sorted((point for point in points if not math.isnan(point[0] + point[1])), key=lambda point: point[:2])
    with canvas(ax, (8.6, 4.4)) as (figure, ax):
        front = [point for point in known if point[-1]]
        ax.plot([p[0] for p in front], [p[1] for p in front], color=ACCENT, alpha=0.6)
        key: list[tuple[Any, str]] = []
        numbered: list[tuple[Any, Any]] = []
        for cost, score, low, high, name, best in sorted(known, key=lambda point: -point[1]):
            colour, layer = (ACCENT, 4) if best else (MUTED, 3)
            ax.plot([cost, cost], [low, high], color=colour, alpha=0.3, linewidth=1.2)
            named = best or len(known) <= 15
            face = colour if best else "white"
            (dot,) = ax.plot(cost, score, "o", color=colour, mfc=face, ms=12 if named else 5, zorder=layer)
            if named:
                key.append((dot, f"{len(key) + 1}. {plot_text(name, 48)}"))
                ink = "white" if best else INK
                text = ax.text(cost, score, str(len(key)), ha="center", va="center_baseline", size=7, c=ink)
                text.set_zorder(layer)
                numbered.append((dot, text))
        if key:
            options: dict[str, Any] = {"fontsize": 8.5, "title_fontsize": 9, "markerscale": 0.6, "alignment": "left"}
            ax.legend(
                *zip(*key, strict=True),
                loc="upper left",
                bbox_to_anchor=(1, 1),
                title="Filled: Pareto front",
                **options,
            )
        if known and 0 < 20 * known[0][0] < known[-1][0]:
            ax.set_xscale("log")
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
            ax.xaxis.set_minor_formatter(NullFormatter())
        _step_aside(ax, numbered)
        hidden = f" ({len(points) - len(known)} not shown: unknown cost or score)" if len(known) < len(points) else ""
        ax.set(xlabel=plot_text(cost_label, 80) + hidden, ylabel=plot_text(score_label), title=plot_text(title, 80))
    return figure


def _step_aside(ax: Any, numbered: list[tuple[Any, Any]]) -> None:
    """Move each dot and its number clear of the earlier ones. Distances are in points, as the dots' size is."""
    from matplotlib.transforms import offset_copy

    ax.autoscale_view()
    taken: list[tuple[float, float]] = []
    for dot, text in numbered:
        place = dot.get_xydata()[0]
        (x, y), shift = ax.transData.transform(place) * 72 / ax.figure.dpi, 0
        while any(math.dist((x + shift, y), other) < 11 for other in taken):
            shift += 15
        taken.append((x + shift, y))
        if shift:
            for artist in (dot, text):
                artist.set(transform=offset_copy(ax.transData, ax.figure, shift, units="points"), clip_on=False)
            line = {"arrowstyle": "-", "linestyle": ":", "color": MUTED, "shrinkA": 0, "shrinkB": 0}
            ax.annotate("", place, (shift, 0), textcoords="offset points", arrowprops=line, zorder=2)


def _bounds(estimate: Any) -> tuple[float, float, float]:
    if hasattr(estimate, "low"):
        return estimate.value, estimate.low, estimate.high
    return math.nan if estimate is None else float(estimate), math.nan, math.nan
