"""Chat completions, at OpenAI or any compatible server."""

from __future__ import annotations

import contextlib
import re

import orjson

from evalkit.core.errors import EvalkitError, RowFailure, RunStopped
from evalkit.core.messages import Json, Reply, Request
from evalkit.core.tokens import estimate_input, metered_input
from evalkit.models.faults import Fault, Response, names
from evalkit.models.remote import RemoteModel
from evalkit.models.replies import read_json, read_usage

# The parameters that evalkit adds, and how a server that refuses one may name it.
_OURS = {
    "logprobs": re.compile(r"log.?prob", re.I),
    "response_format": re.compile(r"response.?format|json.?schema|structured output|grammar", re.I),
    "prompt_cache_options": re.compile(r"prompt_cache"),
    "reasoning_effort": re.compile(r"tools.*reasoning.effort|reasoning.effort.*tools"),
    "max_completion_tokens": re.compile(r"max_completion_tokens"),
    "max_tokens": re.compile(r"max_tokens"),
}
_WITHOUT = {
    "logprobs": "gives no log-probabilities with these settings, so confidence is null",
    "response_format": "does not take this JSON schema, so its replies are read as text",
    "reasoning_effort": 'takes tools only with reasoning off, so they are sent with reasoning_effort="none"',
}
_CHARGES_CACHE_WRITES = re.compile(r"\bgpt-(5\.[6-9]|[6-9])")
_CACHEABLE_PREFIX = 4 * 1024  # characters; OpenAI caches prefixes of 1,024 tokens or more
# Any text may be a finish_reason. These are OpenAI's words, and other servers'.
_BROKE_OFF = ("error", "network_error", "insufficient_system_resource")
_CUT_OFF = re.compile(r"length|abort|cancel|max_\w*tokens|context_window|repetition", re.I)
_FILTERED = re.compile(r"content_filter|safety|recitation|blocklist|prohibited|sensitive|guardrail", re.I)
_OUT_OF_RANGE = re.compile(r"too large|at most|less than|maximum|range|exceed", re.I)
_EXPLICIT = {"mode": "explicit"}


class OpenAIModel(RemoteModel):
    """A chat model at OpenAI or any server that speaks its API. Its limits are found without being told.

    Args:
        model: The model's name, or on Azure the deployment's.
        base_url: The server. By default `OPENAI_BASE_URL`, or OpenAI.
        api_key: By default `OPENAI_API_KEY`. A local server needs none.
        client: An `openai` client of your own, such as `AzureOpenAI`, used as it is.
        price: (input, output) in USD per 1M tokens, for a model that the price table lacks.
        rpm: Send at most this many requests a minute, to leave room for others.
        tpm: Likewise for tokens.
        concurrency: Keep at most this many requests in flight.
        timeout: Seconds from sending a request until it is given up. By default that follows the latency seen.
        **request_params: Sent with every request, such as `temperature=0`. No other sampling parameter is sent.
            `extra_body`, `extra_headers` and `extra_query` work as in the SDK.
    """

    path = "/chat/completions"
    batchable = True
    _served_by = ""  # the model behind a deployment's or a gateway's name, once a reply has told

    def identity(self, request: Request) -> bytes:
        return self.settings + orjson.dumps([request.messages, request.schema, request.tools])

    def body(self, request: Request) -> Json:
        body: Json = {"model": self.name, "messages": request.messages}
        refused = self.refused
        if request.tools:
            body["tools"] = request.tools
            if "reasoning_effort" in refused:
                body["reasoning_effort"] = "none"
        if request.rails and "logprobs" not in refused:
            body["logprobs"] = True
        if request.schema and not (refused and refused & {"response_format", orjson.dumps(request.schema)}):
            form = {"name": "reply", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": form}
        if self._charges_cache_writes and "prompt_cache_options" not in refused:
            body.update(prompt_cache_options=_EXPLICIT, messages=_with_cache_breakpoint(request))
        if "//openrouter.ai/" in self.url:  # it would cut the middle out of a long prompt, and not say so
            body["plugins"] = [{"id": "context-compression", "enabled": False}]
        if request.max_tokens and not self.max_tokens:
            body[self._cap_name()] = request.max_tokens
        return body | self.params

    def accept(self, response: Response, request: Request) -> bytes:
        answer = read_json(response.body) if response.status == 200 else None
        tokens = read_usage(answer.get("usage")) if isinstance(answer, dict) else None
        match answer:
            case {"choices": [dict(choice), *_], **rest} if not rest.get("error") and _has_ended(choice):
                self._served_by = str(rest.get("model"))
                if tokens and _silently_cut(tokens.input, request, rest.get("system_fingerprint") == "fp_ollama"):
                    detail = f"the server read only {tokens.input:,} tokens of the prompt. Raise its context length"
                    raise Fault("invalid", detail, code="too_long", tokens=tokens)
                _trim_logprobs(choice)
                return self.raw(answer)
        prompt = " ".join(str(message.get("content")) for message in request.messages)
        error = self.diagnosis(response, prompt)
        if isinstance(error, Fault):
            error.tokens = tokens
            if error.kind in ("invalid", "denied", "forbidden", "failed") and response.status != 200:
                error = self._learn(error, request, prompt)
        raise error

    def read(self, raw: bytes) -> Reply:
        answer = orjson.loads(raw)
        choice = answer["choices"][0]
        message, finish = choice.get("message") or {}, choice.get("finish_reason")
        text = message.get("content") or ""
        if isinstance(text, list):
            text = "".join(
                part.get("text") or "" for part in text if isinstance(part, dict) and part.get("type") == "text"
            )
        refusal = message.get("refusal")
        failure = _failure(str(finish), refusal, text) if refusal or finish != "stop" else None
        logprobs = scored.get("content") if isinstance(scored := choice.get("logprobs"), dict) else None
        return Reply(
            str(text), message.get("tool_calls") or (), logprobs, None, read_usage(answer.get("usage")), failure
        )

    @property
    def _charges_cache_writes(self) -> bool:
        return bool(_CHARGES_CACHE_WRITES.search(f"{self.name} {self._served_by}"))

    def _cap_name(self) -> str:
        """OpenAI's reasoning models reject `max_tokens`, and Ollama ignores `max_completion_tokens`."""
        spellings = ["max_tokens", "max_completion_tokens"]
        if re.match(r"gpt-\d|o\d", self.name) or re.search(r"\.(openai|azure)\.com/", self.url):
            spellings.reverse()
        for name in spellings:
            if name not in self.refused:
                return name
        raise RunStopped(f"{self.name} takes no cap on its output, so a budget cannot be kept. Leave budget= out.")

    def _learn(self, fault: Fault, request: Request, prompt: str) -> EvalkitError:
        """Amend the parameters of ours that the server names. One that the user set stops the run."""

        def is_named(pattern: re.Pattern[str]) -> bool:
            return bool(pattern.search(fault.param or "")) or names(pattern, fault.detail, prompt)

        if fault.param not in self.params:
            used: dict[str, object] = {"logprobs": request.rails, "response_format": request.schema}
            used |= {"reasoning_effort": request.tools, "prompt_cache_options": self._charges_cache_writes}
            ours = [name for name in _OURS if used.get(name, request.max_tokens) and name not in self.params]
            named = [name for name in ours if is_named(_OURS[name])]
            caps = [name for name in named if name.startswith("max_")]
            if caps and _OUT_OF_RANGE.search(fault.detail):  # not the parameter but its value, which a run can lower
                return RowFailure("too_long", fault.detail)
            if len(caps) > 1:  # "use the other one instead": the first is refused
                named.remove(max(caps, key=fault.detail.find))
            for name in named:
                this_schema_only = name == "response_format" and "invalid schema" in fault.detail.lower()
                self.refused.add(orjson.dumps(request.schema) if this_schema_only else name)
            if named:
                notices = [f"{self.name} {_WITHOUT[name]}." for name in named if name in _WITHOUT]
                return Fault("amended", fault.detail, notices=notices)
        theirs = [name for name in self.params if is_named(re.compile(rf"\b{re.escape(name)}\b"))]
        if theirs and fault.kind == "invalid":
            return RunStopped(f"The server refused {theirs[0]!r} ({fault.detail}). Change it or leave it out.")
        return fault


def _has_ended(choice: Json) -> bool:
    """Whether asking again would not help. Gemini sends no message for a reply that was filtered or all thinking."""
    finish, message = choice.get("finish_reason"), choice.get("message")
    if choice.get("error") or finish in _BROKE_OFF:
        return False
    return isinstance(message, dict) or (message is None and _failure(str(finish), None, "") is not None)


def _trim_logprobs(choice: Json) -> None:
    """Drop the rival tokens, and bytes that only repeat the text. They are most of a reply, and are never read."""
    with contextlib.suppress(AttributeError, KeyError, TypeError):  # a server gives none, or malformed ones
        for token in choice["logprobs"]["content"]:
            token.pop("top_logprobs", None)
            text, spelled = token["token"], token.get("bytes")
            if not spelled or spelled == list(text.encode()):
                token.pop("bytes", None)


def _failure(finish: str, refusal: object, text: str) -> RowFailure | None:
    if refusal or finish == "refusal":
        return RowFailure("refused", str(refusal or text))
    if _FILTERED.search(finish):
        return RowFailure("filtered", "the provider's content filter stopped the reply")
    if finish in _BROKE_OFF or _CUT_OFF.search(finish):
        return RowFailure("truncated", f"the reply was cut off. Raise max_completion_tokens. It began: {text!r}")
    return None


def _with_cache_breakpoint(request: Request) -> list[Json]:
    """Mark the end of the fixed text. Unmarked, each row would pay to cache its whole prompt, and never hit it."""
    *earlier, last = request.messages
    prefix, content = request.template.prefix if request.template else "", last.get("content")
    fixed = len(prefix) + sum(len(message.get("content") or "") for message in earlier)
    if fixed < _CACHEABLE_PREFIX or not isinstance(content, str) or not content.startswith(prefix):
        return [*earlier, last]
    if prefix:
        return [*earlier, last | {"content": [_breakpoint(prefix), {"type": "text", "text": content[len(prefix) :]}]}]
    if not earlier or not isinstance(earlier[-1].get("content"), str):
        return [*earlier, last]
    return [*earlier[:-1], earlier[-1] | {"content": [_breakpoint(earlier[-1]["content"])]}, last]


def _breakpoint(text: str) -> Json:
    return {"type": "text", "text": text, "prompt_cache_breakpoint": _EXPLICIT}


def _silently_cut(read: int, request: Request, is_ollama: bool) -> bool:
    """Ollama cuts a prompt to its context, a power of two, and tells of it only by the count of tokens read."""
    if read < 2000 or abs(read - (1 << (read + 8).bit_length() - 1)) > 8:
        return False
    # Elsewhere such a count is chance, unless it is a gateway before Ollama, so the evidence must be stronger.
    return estimate_input(request) > 1.1 * read if is_ollama else metered_input(request) > 1.5 * read
