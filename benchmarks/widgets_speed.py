"""How long the widgets take over a large frame: `python -m benchmarks.widgets_speed [ROWS]`.

Times are the kernel's CPU milliseconds, with libraries loaded. They leave out the browser's drawing.
"""

import os
import sys
import tempfile
import time

import ipywidgets as w
import numpy as np
import pandas as pd
import polars as pl

import evalkit as ek
from evalkit.display import text_table
from tests.widgets.parts import cells, click, filter_by, find, payload, pick


def frames(count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Rows with about 900 characters of text, and random verdicts."""
    random, rails = np.random.default_rng(0), ["factual", "hallucinated"]
    data = {
        "input": [f"When does ferry {n} leave?" for n in range(count)],
        "reference": [f"Ferry {n} leaves the north pier at nine. " * 20 for n in range(count)],
        "output": [f"Ferry {n} leaves at nine." for n in range(count)],
        "topic": random.choice(list("abcdefgh"), count),
        "label": random.choice(rails, count),
    }
    judged = {"label": random.choice(rails, count), "confidence": random.uniform(0.5, 1, count)}
    return pd.DataFrame(data), pd.DataFrame(judged | {"explanation": "The reference gives the time."})


def measure(data: object, judged: object, name: str) -> dict[str, int]:
    times: dict[str, int] = {}

    def timed(step, action):
        start = time.process_time()
        result = action()
        times[step] = round(1000 * (time.process_time() - start))
        return result

    def opened(view):
        view.to_html()
        return view

    template = ek.templates.HALLUCINATION
    matrix = timed(
        "matrix: open", lambda: opened(ek.widgets.confusion_matrix(data, judged, truth="label", template=template))
    )
    timed("matrix: click a cell", cells(matrix)[1].click)
    timed("matrix: next page", lambda: click(matrix, "Next"))
    timed("matrix: threshold", lambda: setattr(find(matrix, w.FloatSlider)[0], "value", 0.7))
    timed("matrix: filter", lambda: filter_by(matrix, "topic", "a"))
    times["matrix: kB sent"] = payload(matrix) // 1000
    browser = timed("browser: open", lambda: opened(ek.widgets.browser(data, judged)))
    timed("browser: first search", lambda: setattr(find(browser, w.Text)[0], "value", "FERRY 77"))
    timed("browser: next search", lambda: setattr(find(browser, w.Text)[0], "value", "south pier"))
    timed("browser: sort", lambda: pick(find(browser, w.Dropdown, "Sort")[0], "judge_confidence"))
    queue = timed("queue: open", lambda: opened(ek.widgets.labelling_queue(data, name, template.rails, judged=judged)))
    timed("queue: label", lambda: click(queue, "factual"))
    timed("load_labels", queue.labels)
    return times


def main(count: int) -> None:
    kinds = {
        "pandas": lambda frame: frame,
        "pandas, objects": lambda frame: frame.astype({name: object for name in frame if name != "confidence"}),
        "polars": pl.from_pandas,
        "list": lambda frame: frame.to_dict("records"),
    }
    measure(*frames(50), "warm-up")
    large = frames(count)
    results = {kind: measure(*map(convert, large), kind) for kind, convert in kinds.items()}
    steps = results["pandas"]
    print(text_table([{f"{count:,} rows, ms": step} | {kind: results[kind][step] for kind in kinds} for step in steps]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["EVALKIT_CACHE_DIR"] = folder
        main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
