"""A judge that runs in this process."""

from __future__ import annotations

import asyncio
import os

import orjson

from evalkit.core.cells import as_text, plain
from evalkit.core.errors import InputError, require
from evalkit.core.messages import Request
from evalkit.core.template import Template
from evalkit.models.base import Model
from evalkit.models.local.backends import Backend, backend_of
from evalkit.models.local.embedding import EMBEDDER
from evalkit.models.local.entailment import ENTAILER
from evalkit.models.local.instructed import INSTRUCTED, score_rails
from evalkit.models.local.networks import config_of, is_classifier, is_generator
from evalkit.models.local.relevance import RANKER
from evalkit.models.local.toxicity import MODERATOR
from evalkit.models.local.worker import submit


class LocalModel(Model):
    """Judges with small pretrained models on this machine: no key, no cost, and no data leaves it.

    Each built-in template has a method and weights of its own, measured in docs/judges.md. Any other template with
    rails goes to a small instruction-tuned model, which is weak. Weights download on first use and load once a process.

    Args:
        name: Other weights, as a Hugging Face name or a folder: a classifier of the kind that the template's method
            uses, or an encoder-decoder such as "google/flan-t5-large". Thresholds were fitted to the default weights.
    """

    def __init__(self, name: str | os.PathLike[str] | None = None) -> None:
        self.weights = os.fspath(name) if name else None
        self.name = f"local:{self.weights}" if self.weights else "local"

    def __repr__(self) -> str:
        return f"LocalModel({self.weights!r})" if self.weights else "LocalModel()"

    def check(self, template: Template | None) -> None:
        """Raise if the `local` extra is missing, or if these weights cannot answer for `template`."""
        if template is None or not template.rails:
            raise InputError(
                "A local model chooses among a template's rails, and cannot write text. Pass rails=[...], or serve "
                'a chat model and pass model=OpenAIModel("name", base_url="http://localhost:8000/v1").'
            )
        require("torch", "local")
        require("transformers", "local")
        if self.weights:
            _check_weights(self.weights, template)

    def name_for(self, request: Request) -> str:
        """The weights that judge this request, after "local:"."""
        return f"local:{self._plan(request.template)[1]}"

    def identity(self, request: Request) -> bytes:
        """The method, its weights and all that it reads. The wording of a built-in template is not read."""
        template = request.template
        backend, weights = self._plan(template)
        fields = {name: [as_text(cell), isinstance(plain(cell), list)] for name, cell in request.fields.items()}
        asked = (template.task if backend else [repr(template.to_dict()), _system(request)]) if template else None
        identity = ["local", backend.revision if backend else 1, weights, EMBEDDER, asked, request.rails, fields]
        return orjson.dumps(identity, option=orjson.OPT_SORT_KEYS)

    async def answer(self, request: Request) -> bytes:
        """Queue the row for the worker thread, which batches it with the others that are waiting."""
        template = request.template
        if template is None or not template.rails:
            raise InputError("A local model needs a template with rails.")
        backend, weights = self._plan(template)
        if backend:
            rails = [template.rail(rail) for rail in backend.rails]
            steps = backend.judge(weights, request.fields)
        else:
            rails = list(template.rails)
            steps = score_rails(weights, template, request.fields, _system(request))
        verdict = await asyncio.wrap_future(submit(steps))
        label = rails[verdict.probabilities.index(max(verdict.probabilities))]
        text = orjson.dumps({"explanation": verdict.explanation, "label": label}).decode()
        return orjson.dumps({"text": text, "probabilities": dict(zip(rails, verdict.probabilities, strict=True))})

    def _plan(self, template: Template | None) -> tuple[Backend | None, str]:
        """The back end, or `None` for scoring the rails, and its weights."""
        backend = backend_of(template) if template else None
        if backend and self.weights and backend.weights != ENTAILER and is_generator(self.weights):
            backend = None
        return backend, self.weights or (backend.weights if backend else INSTRUCTED)


def _system(request: Request) -> str:
    """The user's own system instruction: what comes before a judge's words on the format of the reply."""
    system = "".join(message["content"] for message in request.messages if message["role"] == "system")
    return system.partition("Reply in JSON as")[0].strip()


def _check_weights(weights: str, template: Template) -> None:
    try:
        config = config_of(weights)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot find the model {weights!r}. Give a name on Hugging Face or a folder of weights. ({error})"
        ) from error
    if is_generator(weights):
        return
    backend = backend_of(template)
    labels = {label.lower() for label in config.id2label.values()} if is_classifier(weights) else set()
    classifiers = {
        ENTAILER: ('a classifier with an "entailment" label', "entailment" in labels),
        RANKER: ("a cross-encoder that gives one score", len(labels) == 1),
        MODERATOR: ('a classifier with a "toxic" label', "toxic" in labels),
    }
    kind, fits = classifiers.get(backend.weights if backend else "", ("", False))
    if not fits:
        raise InputError(
            f"{weights!r} cannot judge the {template.name!r} template. That needs {kind and f'{kind}, or '}an "
            f"encoder-decoder such as {INSTRUCTED!r}. Leave the name out for the default. To use a chat model, serve "
            'it and pass model=OpenAIModel("name", base_url="http://localhost:8000/v1").'
        )
