"""Which method and weights serve each built-in template."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from evalkit.core.template import Template
from evalkit.models.local import correctness, grounding, relevance, tone, toxicity
from evalkit.models.local.entailment import ENTAILER
from evalkit.models.local.relevance import RANKER
from evalkit.models.local.toxicity import MODERATOR
from evalkit.models.local.verdict import Verdict
from evalkit.models.local.worker import Steps


class Backend(NamedTuple):
    """One way to judge a built-in task.

    Attributes:
        judge: From the weights' name and a row's fields to its verdict.
        weights: The default weights.
        rails: The order of the verdict's probabilities.
        keyless: Whether its measured interval clears the baseline. See docs/judges.md.
        revision: Part of the cache key. Raise it whenever a change to the method can change a verdict.
    """

    judge: Callable[[str, Mapping[str, Any]], Steps[Verdict]]
    weights: str
    rails: tuple[str, ...]
    keyless: bool
    revision: int = 1


BACKENDS = {
    "hallucination": Backend(grounding.hallucination, ENTAILER, ("factual", "hallucinated"), True, revision=2),
    "support": Backend(grounding.support, ENTAILER, ("supported", "unsupported"), True, revision=2),
    "relevance": Backend(relevance.relevance, RANKER, ("relevant", "irrelevant"), True),
    "graded_relevance": Backend(relevance.graded_relevance, RANKER, ("0", "1", "2", "3"), False),
    "answer_relevance": Backend(relevance.answer_relevance, RANKER, ("relevant", "irrelevant"), False),
    "correctness": Backend(correctness.correctness, ENTAILER, ("correct", "incorrect"), True),
    "summary_quality": Backend(grounding.summary_quality, ENTAILER, ("good", "poor"), False, revision=2),
    "toxicity": Backend(toxicity.toxicity, MODERATOR, ("non-toxic", "toxic"), True),
    "frustration": Backend(tone.frustration, ENTAILER, ("calm", "frustrated"), False, revision=2),
    "refusal": Backend(tone.refusal, ENTAILER, ("answered", "refused"), False, revision=2),
}


def backend_of(template: Template) -> Backend | None:
    """The back end of a built-in template, unless its rails were changed."""
    backend = BACKENDS.get(template.task or "")
    return backend if backend and {*map(template.rail, backend.rails)} == {*template.rails} else None


def has_keyless_default(template: Template) -> bool:
    """Whether this is a built-in template on which the local judge measures clearly above the trivial baseline."""
    backend = backend_of(template)
    return bool(backend and backend.keyless)
