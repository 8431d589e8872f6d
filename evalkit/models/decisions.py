"""OpenAI's Decisions endpoint: it chooses among labels, with a probability for each, and writes no text."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

import orjson

from evalkit.core.errors import InputError, RowFailure
from evalkit.core.messages import Json, Reply, Request, Tokens
from evalkit.core.questions import Questions, fenced, question_of
from evalkit.core.template import Template
from evalkit.models.faults import Response
from evalkit.models.remote import RemoteModel
from evalkit.models.replies import read_json, read_usage

_MOST_QUESTIONS, _MOST_CHOICES = 400, 255
_REPLY_FORMAT = re.compile(r"^Reply in JSON as .*\n*", re.MULTILINE)  # a judge's line for chat models
_DECLINED = "the model declined to answer this question"


class DecisionsModel(RemoteModel):
    """A model at OpenAI's Decisions endpoint, for judges and `criteria`. Only its input tokens are billed.

    The confidence is its probability for the label. It gives no explanation, and has no Batch API.
    The options are those of `OpenAIModel`.
    """

    path = "/decisions"

    def __init__(self, model: str = "gpt-6-luna", **options: Any) -> None:
        super().__init__(model, **options)

    def check(self, template: Template | None) -> None:
        parts = _parts(template).values()
        if len(parts) > _MOST_QUESTIONS or any(len(part.rails) > _MOST_CHOICES for part in parts):
            raise InputError(
                f"The Decisions endpoint takes at most {_MOST_QUESTIONS} criteria of {_MOST_CHOICES} rails each. "
                "Split them, or use an OpenAIModel."
            )

    def identity(self, request: Request) -> bytes:
        return self.settings + orjson.dumps(self.body(request))

    def body(self, request: Request) -> Json:
        parts = _parts(request.template)
        said = (message["content"] for message in request.messages if message["role"] == "system")
        system = _REPLY_FORMAT.sub("", "\n\n".join(said), count=1).strip()
        text = _shown(request.template).render(request.fields)
        body = {
            "model": self.name,
            "input": [{"role": "system", "content": system}, {"role": "user", "content": text}] if system else text,
            "questions": [_question(name, part) for name, part in parts.items()],
            # Otherwise every row pays the surcharge for caching its text, which no other row can reuse.
            "prompt_cache_options": {"mode": "explicit"},
        }
        return body | self.params

    def accept(self, response: Response, request: Request) -> bytes:
        names = list(_parts(request.template))
        decision: Any = read_json(response.body) if response.status == 200 else None
        match decision:
            case {"answers": list(answers)} if len(answers) == len(names) and all(map(_is_answer, answers)):
                # The order is promised and the names are not, but `read` has only the reply to go by.
                named = [answer | {"name": name} for name, answer in zip(names, answers, strict=True)]
                return self.raw(decision | {"answers": named})
        raise self.diagnosis(response)

    def read(self, raw: bytes) -> Reply:
        """As a chat model would have replied. A criterion's probabilities are keyed `{criterion}/{rail}`."""
        decision = orjson.loads(raw)
        verdicts, probabilities = {}, {}
        for answer in decision["answers"]:
            name = answer["name"]
            verdicts[name] = {"refusal": _DECLINED} if answer["type"] == "refusal" else {"label": answer["choice"]}
            for one in answer.get("probabilities") or ():
                probabilities[f"{name}/{one['value']}" if name else one["value"]] = one["probability"]
        failure = RowFailure("refused", _DECLINED) if all("refusal" in one for one in verdicts.values()) else None
        text = orjson.dumps(verdicts.get("", verdicts)).decode()
        tokens = read_usage(decision.get("usage"), "input_tokens", "output_tokens")
        return Reply(text, probabilities=probabilities, tokens=tokens, failure=failure)

    def cost(self, tokens: Tokens | None) -> float | None:
        """Input is priced as on the chat endpoint, and output is free."""
        return super().cost(tokens and replace(tokens, output=0))


def _parts(template: Template | None) -> dict[str, Template]:
    """The questions by name. A judge's one question has none."""
    if isinstance(template, Questions):
        return dict(template.parts)
    if template is None or not template.rails:
        raise InputError("The Decisions endpoint chooses among rails, and cannot write text. Use an OpenAIModel.")
    return {"": template}


@lru_cache(maxsize=256)
def _shown(template: Template) -> Template:
    return Template(fenced(template.variables))


def _question(name: str, part: Template) -> Json:
    choices = [{"value": rail} for rail in part.rails]
    return {"type": "choice", "instructions": question_of(part), "choices": choices} | ({"name": name} if name else {})


def _is_answer(answer: Any) -> bool:
    match answer:
        case {"type": "choice", "choice": str(), "probabilities": list(probabilities)}:
            return all(isinstance(one, dict) and {"value", "probability"} <= one.keys() for one in probabilities)
    return isinstance(answer, dict) and answer.get("type") == "refusal"
