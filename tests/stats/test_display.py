import matplotlib
import pytest
from matplotlib.figure import Figure

import evalkit as ek
from evalkit import display


def test_text_stays_text_in_html():
    shown = display.html_text(r"<script>$5 and $6 \(x\)")
    assert shown == r"&lt;script&gt;<span>$</span>5 and <span>$</span>6 <span>\</span>(x<span>\</span>)"
    assert display.html_text("x" * 1_000_000, 10).startswith('xxxxxxxxxx<span class="ek-muted">… 999,990 more')
    assert "<img" not in display.html_card(display.html_table([{"<img>": "<img>"}]), title="<img>", note="<img>")


def test_plots_take_any_label_and_leave_the_users_style_alone():
    before, names = dict(matplotlib.rcParams), [r"$\nonsense{$", "x" * 10_000]
    figures = [
        ek.agreement(names * 2, [*names, None, names[0]]).plot(shares=True),
        display.plot_estimates({names[0]: ek.stats.mean([1, 0]), names[1]: None}),
        display.plot_pareto(names, [0.0, None], [ek.stats.mean([1, 0]), 0.5]),
    ]
    assert all(figure._repr_png_().startswith(b"\x89PNG") for figure in figures)
    assert dict(matplotlib.rcParams) == before


def test_the_confusion_matrix_plots_with_seaborn():
    seaborn = pytest.importorskip("seaborn")
    ax = seaborn.heatmap(ek.agreement([0, 1, 1], [0, 1, 0]).confusion, annot=True, fmt="d", ax=Figure().subplots())
    assert [text.get_text() for text in ax.texts] == ["1", "0", "1", "1"]


def test_the_pareto_front_keeps_equal_points_and_drops_unknown_ones():
    assert display.pareto_front([1, 1, 1, 2, 3, None], [5, 5, 4, 5, 6, 9]) == [True, True, False, False, True, False]


def test_pareto_points_that_coincide_can_all_be_read():
    figure = display.plot_pareto(list("abcd"), [1, 1, 1.001, 2], [0.5, 0.5, 0.5, 0.9])
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts if text.get_text()]
    assert [box.count_overlaps(boxes) for box in boxes] == [1, 1, 1, 1]
