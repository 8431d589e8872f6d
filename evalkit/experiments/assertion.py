"""An experiment as a test."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from evalkit.core.cells import counted, is_number
from evalkit.core.errors import InputError, choices
from evalkit.experiments.comparison import Comparison, compare
from evalkit.experiments.experiment import Experiment, as_experiment
from evalkit.experiments.metrics import failed_rows, metric_of, metrics_of


def assert_experiment(
    experiment: Experiment | str,
    thresholds: Mapping[str, float] | None = None,
    *,
    baseline: Experiment | str | None = None,
    max_failed: float = 0.0,
    max_unjudged: float = 0.05,
) -> None:
    """Raise `AssertionError` if a mean misses its threshold, a metric has really regressed, or rows are missing.

    Args:
        experiment: An experiment, or its name.
        thresholds: For each metric, the least mean that passes, or the most where lower is better.
        baseline: Fail if `compare` finds any metric worse than here. A drop that may be chance passes.
        max_failed: The share of rows that the task may fail. Those count as the worst score.
        max_unjudged: The share of rows that may lack a score for another reason, such as a judge's error.
            It also caps the share of the smaller experiment's examples that do not pair with the other's.

    Examples:
        >>> import evalkit as ek
        >>> rows, short = [{"city": "Lisbon"}, {"city": "Porto"}], {"short": lambda output: len(output) < 9}
        >>> ek.assert_experiment(ek.run_experiment(rows, lambda city: city, short, name="echo"), {"short": 0.9})
    """
    __tracebackhide__ = True  # pytest then points at the user's line
    experiment = as_experiment(experiment)
    for name, share in (("max_failed", max_failed), ("max_unjudged", max_unjudged)):
        if not (is_number(share) and 0 <= share <= 1):
            raise InputError(f"{name} must be a share of the rows from 0 to 1, such as 0.05, not {share!r}.")
    problems = list(_missing_rows(experiment, max_failed, max_unjudged))
    problems += _missed(experiment, {} if thresholds is None else thresholds, all_is_well=not problems)
    shown: object = experiment
    if baseline is not None:
        baseline = as_experiment(baseline)
        if baseline.record.settings["nonce"] == experiment.record.settings["nonce"]:
            raise InputError(
                f"The baseline is the experiment itself, {baseline.name}@{baseline.version}. "
                f'Run it under another name, or name an earlier version, as in "{baseline.name}@1".'
            )
        shown = comparison = compare(baseline, experiment)
        problems += comparison_problems(comparison, max_unjudged)
    if problems:
        raise AssertionError("\n".join([*problems, "", repr(shown)]))


def comparison_problems(comparison: Comparison, max_unjudged: float) -> Iterator[str]:
    """Each real regression, and each reason why one could have gone unseen."""
    for one, verdict in zip(comparison.contrasts, comparison.table["verdict"], strict=True):
        rows = len(one.values)
        if verdict == "worse":
            yield f"{one.metric} is worse in {one.experiment} than in {comparison.baseline}: {one.difference}."
        if one.kind != "measure" and one.unjudged / rows > max_unjudged:
            yield f"{one.metric} could not be compared on {one.unjudged:,} of the {counted(rows)} of {one.experiment}."
    for label, unpaired in {one.experiment: one.pairs.unpaired for one in comparison.contrasts}.items():
        if unpaired > max_unjudged:
            yield (
                f"{unpaired:.1%} of the examples do not pair between {label} and {comparison.baseline}, so a "
                "regression in them could not show. Run the baseline on the same data, or give both an example_id."
            )
    scored = {one.experiment for one in comparison.contrasts if one.kind == "score" and one.difference.n}
    for label in list(comparison.experiments)[1:]:
        if label not in scored:
            yield f"{label} and {comparison.baseline} have no score in common, so no regression could show."


def _missing_rows(experiment: Experiment, max_failed: float, max_unjudged: float) -> Iterator[str]:
    frame, rows = experiment.layout.frame, len(experiment)
    failed = failed_rows(experiment, experiment.record.evaluators)
    unjudged = {"the experiment": int((frame["error"].notna().to_numpy() & ~failed).sum())}
    for name, evaluator in experiment.layout.metrics.items():
        unjudged[name] = int(metric_of(experiment, name, evaluator).unjudged.sum())
    if failed.sum() / rows > max_failed:
        yield f"The task failed on {failed.sum():,} of {counted(rows)}, and max_failed is {max_failed:g}."
    name = max(unjudged, key=unjudged.__getitem__)
    if unjudged[name] / rows > max_unjudged:
        share = f"{unjudged[name]:,} of {counted(rows)} {'is' if unjudged[name] == 1 else 'are'}"
        yield f"{share} unjudged in {name}, and max_unjudged is {max_unjudged:g}."


def _missed(experiment: Experiment, thresholds: Mapping[str, float], *, all_is_well: bool) -> Iterator[str]:
    if not isinstance(thresholds, Mapping):
        raise InputError('thresholds must map metrics to numbers, such as {"correct": 0.9}.')
    metrics = metrics_of(experiment)
    for name, limit in thresholds.items():
        if not is_number(limit):
            raise InputError(f"The threshold of {name!r} must be a number, not {limit!r}.")
        if name not in metrics:
            message = f"The experiment has no score {name!r}. {choices(name, metrics)}"
            if all_is_well:  # otherwise, no row may have come far enough to give this part of an evaluator
                raise InputError(message)
            yield message
            continue
        mean, higher = experiment.metrics[name], metrics[name].higher_is_better
        if not (mean >= limit if higher else mean <= limit) and not math.isclose(mean, limit):
            yield f"{name} is {mean}, but must be at {'least' if higher else 'most'} {limit:g}."
