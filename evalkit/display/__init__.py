"""The one visual style: colours, inert text, tables and static plots. matplotlib loads on the first plot."""

from evalkit.display.plots import pareto_front, plot_confusion, plot_estimates, plot_pareto
from evalkit.display.style import ACCENT, BAD, CSS, GOOD, MUTED, canvas, png, style
from evalkit.display.tables import format_value, html_card, html_table, html_value, text_table
from evalkit.display.text import clip, html_text, plot_text

__all__ = [
    "ACCENT",
    "BAD",
    "CSS",
    "GOOD",
    "MUTED",
    "canvas",
    "clip",
    "format_value",
    "html_card",
    "html_table",
    "html_text",
    "html_value",
    "pareto_front",
    "plot_confusion",
    "plot_estimates",
    "plot_pareto",
    "plot_text",
    "png",
    "style",
    "text_table",
]
