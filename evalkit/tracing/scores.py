"""Scores and feedback on stored traces: adding them, reading them, and finding the failures."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from evalkit.core.cells import encodable, is_number, plain
from evalkit.core.errors import EvalkitWarning, InputError, choices
from evalkit.core.score import Score
from evalkit.store.traces import ScoreRecord, TraceStore
from evalkit.tracing.formats.fields import read_id
from evalkit.tracing.frame import times, trees
from evalkit.tracing.read import find_store, read_ids, read_since
from evalkit.tracing.rows import rows_frame
from evalkit.tracing.summary import trace_row
from evalkit.tracing.writer import attach, writer

if TYPE_CHECKING:
    from collections.abc import Sequence

    import pandas as pd

    from evalkit.tracing.judging import Threshold

Since = datetime | timedelta | str | None

_DTYPES: dict[str, Any] = {
    **dict.fromkeys(("trace_id", "name", "source", "label"), "string"),
    **{"score": "float64", "confidence": "float64", "explanation": "string", "error": "string"},
    **{"higher_is_better": "bool", "model": "string", "cost_usd": "float64", "project": "string"},
}


def feedback(
    trace_id: str, value: bool | float | str | None = None, *, name: str = "feedback", comment: str | None = None
) -> None:
    """Attach an end user's verdict to a trace, from any process that shares the store. A later one replaces it.

    Args:
        trace_id: From `current_span().trace_id` while the reply was made.
        value: True or False for a thumb, which score 1 and 0; a number, higher being better; or a label.
        name: Tells kinds of feedback apart, such as "thumb" and "stars".
        comment: The user's words. They are masked like a span's, and stored as the `explanation`. With no `value`,
            they join the earlier verdict.
    """
    if not (isinstance(trace_id, str) and (known := read_id(trace_id))):
        raise InputError(f"feedback needs a trace's id, from current_span().trace_id, not {trace_id!r}.")
    value = plain(value)
    if isinstance(value, bool):
        score = Score(str(value), float(value), explanation=comment)
    elif is_number(value):
        score = Score(score=float(value), explanation=comment)
    elif isinstance(value, str) or (value is None and comment):
        score = Score(value, explanation=comment)
    else:
        raise InputError(f"Feedback is True, False, a number, a label or a comment, not {value!r}.")
    attach(encodable(known), str(name), "feedback", score)
    writer.wake()


def read_scores(
    path: Any = None, *, project: str | None = None, trace_id: str | Sequence[str] | None = None, since: Since = None
) -> pd.DataFrame:
    """The scores of monitors and guards, and users' feedback: one row a score. The options are `read_traces`'.

    `time` is when the trace began, and `source` is "online", "guard" or "feedback". A trace that was drawn but could
    not be judged has a null score and an `error`.
    """
    import pandas as pd

    with _open(path) as store:
        found = _latest(store.scores(trace_ids=read_ids(trace_id), project=project, since_ns=read_since(since)))
    frame = pd.DataFrame(
        {name: pd.Series([getattr(s, name) for _, s in found], dtype=t) for name, t in _DTYPES.items()}
    )
    frame.insert(1, "time", times([began for began, _ in found]))
    return frame


def failures(
    name: str | None = None,
    *,
    threshold: Threshold = None,
    project: str | None = None,
    since: Since = None,
    path: Any = None,
) -> pd.DataFrame:
    """The traces that went wrong, as `to_rows` gives them, for `to_dataset` or the labelling queue.

    Each score's name adds the columns `{name}_label`, `{name}_score` and `{name}_explanation`. A judge's own error
    is no failure of the app. Experiments' traces are left out, unless `project` names them.

    Args:
        name: Only traces with a bad score of this name. By default any bad score, or an error of the app itself.
        threshold: A score below it is bad, or above it where lower is better: one number, or one for each name.
            By default 0.5, for scores from 0 to 1 only.
        project: As for `read_traces`, like `since` and `path`.
    """
    import pandas as pd

    from evalkit.tracing.judging import is_bad

    since_ns = read_since(since)
    with _open(path) as store:
        scores = [score for _, score in _latest(store.scores(project=project, since_ns=since_ns))]
        names = list(dict.fromkeys(score.name for score in scores))
        if name is not None and names and name not in names:
            raise InputError(f"No score is named {name!r}. {choices(name, names)}")
        _check_request([score for score in scores if score.name == name], names, threshold)
        bad = [
            score
            for score in scores
            if name in (None, score.name)
            and score.score is not None
            and is_bad(score.name, score.score, score.higher_is_better, threshold)
        ]
        failed = [(score.trace_id, score.project) for score in bad]
        failed += store.failed(project=project, since_ns=since_ns) if name is None else []
        ids = [trace for trace, its in failed if project or not str(its).startswith("experiments/")]
        rows = [trace_row(tree) for tree in trees(store.spans(trace_ids=ids))]
    frame = rows_frame(rows)
    by_trace = {(score.trace_id, score.name): score for score in (*scores, *bad)}
    for shown in names:
        own = [by_trace.get((row["trace_id"], shown)) for row in rows]
        for field in ("label", "score", "explanation"):
            values = [score and getattr(score, field) for score in own]
            frame[f"{shown}_{field}"] = pd.Series(values, dtype=_DTYPES[field])
    return frame


def delete_traces(trace_ids: str | Sequence[str], *, path: Any = None) -> None:
    """Remove these traces and their scores from the store for good, and give the space back."""
    with _open(path) as store:
        store.delete(read_ids(trace_ids) or [])


def _check_request(named: list[ScoreRecord], names: list[str], threshold: Threshold) -> None:
    """Either slip would find too few failures, which passes for good news."""
    if any(score.label for score in named) and all(score.score is None for score in named):
        raise InputError(
            f"{named[0].name!r} has labels and no numbers, so it is unknown which are bad. Record True, False or a "
            "number, or pick the trace ids by label from read_scores()."
        )
    for key in threshold if isinstance(threshold, Mapping) and names else ():
        if key not in names:
            warnings.warn(f"threshold names {key!r}, but no score does. {choices(key, names)}", EvalkitWarning, 3)


def _open(path: Any) -> TraceStore:
    if (store := find_store(path)) is None:
        raise InputError(f"{path} is not a trace store. Give the traces.sqlite file, its folder, or nothing.")
    return TraceStore(store)


def _latest(scores: list[tuple[int, ScoreRecord]]) -> list[tuple[int, ScoreRecord]]:
    """Oldest trace first. A guard may judge several replies in one trace; any other verdict replaces its forerunner."""
    kept: dict[Any, tuple[int, ScoreRecord]] = {}
    for number, (began, score) in enumerate(scores):
        key = number if score.source == "guard" else (score.trace_id, score.name, score.source)
        only_a_comment = score.source == "feedback" and score.label is None and score.score is None and key in kept
        kept[key] = began, replace(kept[key][1], explanation=score.explanation) if only_a_comment else score
    return sorted(kept.values(), key=lambda timed: timed[0])
