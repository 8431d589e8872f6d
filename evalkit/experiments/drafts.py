"""When an evaluator's new scores take the place of earlier ones of that name. Until then they are a draft."""

from __future__ import annotations

from typing import Any

from evalkit.core.cells import counted
from evalkit.core.errors import RunStopped
from evalkit.core.score import Score
from evalkit.evaluators.base import first_error
from evalkit.experiments.scores import decode_scores
from evalkit.store.experiments import ExperimentStore, Record

_MOST_LOST = 0.05  # of the earlier scores; with none, one row that a judge always fails would bar it for good


def begin(store: ExperimentStore, record: Record, name: str, defined: dict[str, Any], *, resume: bool) -> None:
    """An evaluator takes its name at once, unless there are scores to lose by that."""
    is_free = not _any_scored(record, name)
    store.define(record, name, defined, resume=resume)
    if is_free:
        store.publish(record, name)


def settle(store: ExperimentStore, record: Record, name: str) -> bool:
    """Publish a draft that reached every output and lost hardly any score. False if the earlier scores stay."""
    if not store.is_draft(record, name):
        return True
    errors = _errors(record, name)
    unreached = any(one.error is None and at not in record.scores[name] for at, one in record.outputs.items())
    stopped = any(error.startswith("not_run:") for error in errors.values())
    if unreached or stopped or not _any_scored(record, name) or (errors and _loses_scores(store, record, name, errors)):
        return False
    store.publish(record, name)
    return True


def refusal(record: Record, name: str) -> RunStopped:
    """Why a draft that ran to its end was not published."""
    errors = list(_errors(record, name).values())
    first = f" (first: {errors[0]:.200})" if errors else ""
    return RunStopped(f"{name} failed on {counted(len(errors))}{first}. Mend the cause, or rename it.")


def _loses_scores(store: ExperimentStore, record: Record, name: str, errors: dict[int, str]) -> bool:
    """An error on an output of `None` is no loss, since it counts as the worst score."""
    earlier = store.load(record.name, record.version)
    scored = earlier.scores[name].keys() - _errors(earlier, name).keys()
    lost = sum(record.outputs[at].output != "null" for at in scored & errors.keys())
    return lost > _MOST_LOST * len(scored)


def _errors(record: Record, name: str) -> dict[int, str]:
    found = {text: first_error(decode_scores(text)[0]) for text in set(record.scores[name].values())}
    return {at: error for at, text in record.scores[name].items() if (error := found[text])}


def _any_scored(record: Record, name: str) -> bool:
    """Whether the evaluator's results hold anything but errors."""
    for text in record.scores.get(name, {}).values():
        scores, _ = decode_scores(text)
        if any(not one.error for one in ([scores] if isinstance(scores, Score) else scores.values())):
            return True
    return False
