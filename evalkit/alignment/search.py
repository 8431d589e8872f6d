"""The unattended search for a better template."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from evalkit.alignment.result import Alignment
from evalkit.alignment.revision import mistakes, revise, spread
from evalkit.alignment.trials import Labelled, Trial
from evalkit.core.errors import InputError, RowFailure, check_count
from evalkit.core.frames import Columns, Table
from evalkit.core.rails import Rails
from evalkit.core.template import Template
from evalkit.evaluators.judge import judge_template
from evalkit.labels import column_of
from evalkit.models.base import Model
from evalkit.runtime.caching import CacheMode
from evalkit.runtime.run import Run
from evalkit.stats import agreement, paired_difference
from evalkit.stats.inputs import Array, cluster_codes, factorize

FEWEST_ROWS = 30
_REVISIONS = 2  # in each round
_MARGIN = 1.28  # standard errors: a one-sided test at 10%, which a revision must pass twice
_EXAMPLES = 2  # added at once


def align(
    data: Any,
    template: Template | str,
    rails: Rails | None = None,
    *,
    truth: Any,
    model: Model | str | None = None,
    reviser: Model | str | None = None,
    columns: Columns | None = None,
    clusters: Any = None,
    rounds: int = 3,
    seed: int = 0,
    system_instruction: str | None = None,
    cache: CacheMode = True,
    budget: float | None = None,
    progress: bool = True,
) -> Alignment:
    """Revise a template until its judge agrees better with your labels, and report on rows that were held out.

    The labelled rows are split in three. In each round a model reads mistakes on the first part and proposes two
    revisions; the same template with two mistakes as examples is a third candidate. The best replaces the current
    template if its balanced accuracy on the second part is clearly higher (one-sided, at 10%), a failed row
    counting as wrong. The third part is judged once, at the end. Unless the winner passes that test there too, the
    original is returned. The judge gives explanations throughout, so use the result with `provide_explanation=True`.

    Args:
        data: A pandas or polars frame, or a list of dicts. Rows with no true label are left out.
        template: The judge's template, or its text.
        rails: Its labels, if it has none.
        truth: The name of the column of true labels, or such a column.
        model: The judge, chosen as in `llm_classify`.
        reviser: The model that writes revisions. By default the judge's. A stronger one needs few calls.
        columns: Maps a variable to another column, or to a function of the row.
        clusters: A column, or its name. Rows that share a key stay in one part, as identical rows always do.
        rounds: The most rounds. The search ends early once the judge makes no mistake on the first part.
        seed: Decides the split and the mistakes that are shown.
        system_instruction: As in `llm_classify`. So are `cache` and `progress`.
        budget: A hard cap on the whole search, in dollars. Reaching it raises `RunStopped`.
    """
    check_count("rounds", rounds)
    original = judge_template(template, rails)
    labelled = Labelled(data, original, truth, columns)
    groups = _groups(labelled, original, None if clusters is None else column_of(Table(data), clusters, "clusters"))
    random = np.random.default_rng(seed)
    train, validation, test = _split(labelled, groups, ~labelled.shown_as_examples(original), random)
    reviser = reviser or model
    Run(reviser, budget=budget).check(None)
    spent = 0.0

    def options() -> dict[str, Any]:
        return {"cache": cache, "progress": progress, "budget": None if budget is None else max(budget - spent, 0)}

    def run(template: Template, rows: Array) -> Trial:
        nonlocal spent
        trial = labelled.run(template, rows, model=model, system_instruction=system_instruction, **options())
        spent += trial.cost_usd
        return trial

    def candidates(seen: Trial) -> Iterator[tuple[Template | RowFailure, str]]:
        nonlocal spent
        for _ in range(_REVISIONS):
            revised, diagnosis, cost = revise(labelled, seen, random, model=reviser, **options())
            spent += cost
            yield revised, diagnosis
        extended, chosen = seen.template, spread(labelled, seen, mistakes(seen), _EXAMPLES, random)
        for place in chosen:
            extended = labelled.with_example(extended, seen.rows[place])
        yield extended, f"Mistakes added as examples: {len(chosen)}"

    weights = _class_weights(labelled.truth[validation])
    best, seen = run(original, validation), run(original, train)
    history = [_record(0, original, "The original", weights @ best.right) | {"kept": True}]
    for round_ in range(1, rounds + 1):
        seen = seen if seen.template is best.template else run(best.template, train)
        if not mistakes(seen):
            break
        tried = []
        for candidate, change in candidates(seen):
            if isinstance(candidate, RowFailure):
                history.append(_record(round_, None, f"No revision: {candidate}", math.nan))
            elif all(candidate != record["template"] for record in history):
                trial = run(candidate, validation)
                history.append(_record(round_, candidate, change, weights @ trial.right))
                tried.append((trial, history[-1]))
        if tried:
            trial, record = max(tried, key=lambda pair: pair[1]["balanced_accuracy"])
            if _clearly_better(trial, best, labelled.truth, groups):
                best, record["kept"] = trial, True

    before = run(original, test)
    after = before if best.template is original else run(best.template, test)
    improved = _clearly_better(after, before, labelled.truth, groups)
    measured = [
        agreement(labelled.truth[test], trial.labels, labels=original.rails, clusters=groups[test])
        for trial in (before, after)
    ]
    balance = _class_weights(labelled.truth[test]) * len(test)
    credits = [balance * trial.right for trial in (after if improved else before, before)]
    return Alignment(
        template=best.template if improved else original,
        improved=improved,
        before=measured[0],
        after=measured[1] if improved else measured[0],
        gain=paired_difference(*credits, clusters=groups[test]),
        held_out=tuple(labelled.positions[test].tolist()),
        records=tuple(history),
    )


def _record(round_: int, template: Template | None, change: str, score: float | Array) -> dict[str, Any]:
    return {"round": round_, "change": change, "balanced_accuracy": float(score), "kept": False, "template": template}


def _clearly_better(new: Trial, old: Trial, truth: Array, groups: Array) -> bool:
    """Whether the balanced accuracy rose by more than chance explains, with each group of rows as one observation."""
    changes = _class_weights(truth[new.rows]) * (new.right.astype(float) - old.right)
    gains = np.bincount(groups[new.rows], changes)
    return bool(gains.sum() > _MARGIN * np.linalg.norm(gains) + 1e-9)


def _class_weights(truth: Array) -> Array:
    """Weights under which the share of right rows is the balanced accuracy."""
    _, codes, counts = np.unique(truth, return_inverse=True, return_counts=True)
    return np.asarray(1 / (counts[codes] * len(counts)))


def _groups(labelled: Labelled, template: Template, clusters: Any) -> Array:
    """A number for each row, shared by rows that are identical or in one cluster, directly or through others."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    contents = factorize(labelled.contents(template), "rows")[0]
    if (keys := cluster_codes(clusters)) is None:
        return contents
    keys = keys[labelled.positions] + len(contents)
    size = keys.max() + 1
    links = coo_array((np.ones(len(keys)), (contents, keys)), (size, size))
    return np.asarray(connected_components(links, directed=False)[1][contents])


def _split(labelled: Labelled, groups: Array, usable: Array, random: np.random.Generator) -> list[Array]:
    """Three parts, to which whole groups are dealt in turn, class by class."""
    rows = np.flatnonzero(usable)
    names, first = np.unique(groups[rows], return_index=True)
    if len(names) < FEWEST_ROWS:
        raise InputError(
            f"align needs at least {FEWEST_ROWS} different labelled rows (or clusters), to keep two thirds unseen, "
            f"and there are {len(names)}. Label more, or revise by hand in widgets.workbench. No model calls were made."
        )
    if len(set(labelled.truth[rows])) < 2:
        raise InputError("Every true label is the same, so a judge that always gave it would win. Label other rows.")
    order = random.permutation(len(names))
    dealt = names[order[np.argsort(labelled.truth[rows[first[order]]], kind="stable")]]
    return [rows[np.isin(groups[rows], dealt[part::3])] for part in range(3)]
