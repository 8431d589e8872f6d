"""What a provider's error means: try again, fail the row, or stop the run."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from evalkit.core.errors import ErrorCode, EvalkitError, RowFailure, RunStopped
from evalkit.core.messages import Tokens
from evalkit.models.replies import read_json

FaultKind = Literal[
    "throttled",  # over a rate limit
    "busy",  # the server is full
    "crowded",  # it took more at once than fits, and failed them
    "denied",  # a 404 or the like that does not say why
    "forbidden",  # a 403 that does not say why: the key, or a firewall that dislikes this row
    "failed",  # the server broke while answering
    "garbled",  # the answer was not from this API, such as a web page
    "lost",  # sent, but no response came, so it may have been billed
    "late",  # given up on, so it may have been billed
    "unreachable",  # never sent
    "invalid",  # rejected for a reason that is not known to be the row's or the run's
    "amended",  # rejected for a parameter of ours, which is left out from now on
]

_LONGEST_WAIT = 300.0  # seconds; a provider that asks for more has run out of a daily or monthly allowance
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|string_above_max_length|maximum context length|prompt is too long"
    r"|input tokens exceed|exceeds the maximum number of tokens|request too large for|maximum model length"
    r"|input is too long|exceeds the context window",
    re.I,
)
_FILTERED = re.compile(
    r"content_filter|invalid_prompt|ResponsibleAIPolicy|policy_violation|bio_policy|cyber_policy|requires moderation"
    r"|flagged",
    re.I,
)
# Matched on codes alone: Gemini words a per-minute limit as OpenAI words an empty account.
_BILLING = re.compile(r"insufficient_quota|credit_balance_exhausted|billing_|(spend|usage)_limit_(exceeded|reached)")
_SPEND_CAP = re.compile(r"API usage limits|credit balance is too low|spend limit", re.I)
_DAILY = re.compile(r"per.?day|\b[RT]PD\b", re.I)
_BAD_KEY = re.compile(r"invalid_api_key|API.key.(not valid|invalid|expired)|valid API key", re.I)
_BAD_MODEL = re.compile(
    r"model_not_found|not a valid model|invalid model|unknown model|model \S+ (does )?not (found|exist)", re.I
)
_RETRY_IN = re.compile(r"(?:try again|retry) (?:in|after) ((?:[\d.]+ ?(?:ms|milliseconds?|h|m|s))+)", re.I)
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}
_LIMIT_HEADERS = {
    "requests": ("x-ratelimit-limit-requests", "x-ratelimit-requests"),
    "tokens": ("x-ratelimit-limit-tokens", "x-ratelimit-limit-project-tokens", "x-ratelimit-tokens"),
}


@dataclass(slots=True)
class Response:
    """An answer as it arrived. Its headers ignore letter case."""

    status: int
    headers: Mapping[str, str]
    body: bytes


@dataclass(eq=False)
class Fault(EvalkitError):
    """An attempt failed in a way that another attempt may not.

    Attributes:
        wait: Seconds that the server asked for.
        unit: For "throttled", whether "requests" or "tokens" ran out.
        param: The parameter that the server named.
        code: For "invalid", the row's error.
        tokens: What the failed attempt used, where the server says.
        notices: For "amended", what the user should be told.
    """

    kind: FaultKind
    detail: str
    wait: float = 0.0
    unit: str = "requests"
    param: str | None = None
    code: ErrorCode = "provider_error"
    tokens: Tokens | None = None
    notices: Sequence[str] = ()

    def __str__(self) -> str:
        return self.detail


def names(pattern: re.Pattern[str], message: str, prompt: str) -> bool:
    """Whether a server's message says this in its own words, rather than by quoting the prompt."""
    return any(found[0].casefold() not in prompt.casefold() for found in pattern.finditer(message))


def diagnose(status: int, headers: Mapping[str, str], text: str, prompt: str = "") -> EvalkitError:
    """The error to raise for a response that holds no answer."""
    error = _error_object(text)
    message = str(error.get("message") or error.get("detail") or " ".join(text.split()))[:1000]
    codes = " ".join(str(error.get(name) or "") for name in ("code", "type", "status", "innererror", "details"))
    codes += " ".join(error["metadata"]) if isinstance(error.get("metadata"), dict) else ""
    detail, said = f"HTTP {status}: {message}", f"{codes} {message}"
    if status < 300:  # OpenRouter and other gateways report a late failure inside a 200
        if not error:
            return Fault("garbled", f"not a chat completion: {message[:200]}")
        status = int(error["code"]) if re.fullmatch(r"[45]\d\d", str(error.get("code"))) else 500
    wait, param = _wait(headers, message), str(error.get("param") or "") or None

    def says(pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(codes)) or names(pattern, message, prompt)

    if _BILLING.search(codes) or (status == 402 and not wait):
        return _no_credit(detail)
    if status == 413 or says(_TOO_LONG):
        return RowFailure("too_long", message)
    if status != 401 and says(_FILTERED):
        return RowFailure("filtered", message)
    if status == 400 and says(_SPEND_CAP):
        return _no_credit(detail)
    if status == 401 or (status in (400, 403) and says(_BAD_KEY)):
        return RunStopped(f"The API key was refused ({detail}). Check api_key= or OPENAI_API_KEY.")
    if "model output limit was reached" in message:
        return RowFailure("truncated", f"{message} Raise max_completion_tokens.")
    if status in (429, 402) or "rate_limit" in codes:
        if wait > _LONGEST_WAIT or _DAILY.search(said):
            return RunStopped(f"The provider's allowance is spent for now ({detail}). Wait, or raise the limit.")
        by_tokens = error.get("type") == "tokens" or (error.get("type") != "requests" and "token" in said.lower())
        return Fault("throttled", detail, wait, "tokens" if by_tokens else "requests")
    if status < 500 and says(_BAD_MODEL):
        return RunStopped(f"The model is unknown or not open to this key ({detail}). Check its name and base_url.")
    if status in (403, 404, 405, 407, 410) or status < 400:
        return Fault("forbidden" if status == 403 else "denied", detail, param=param)
    if "Context size has been exceeded" in message:  # llama.cpp, when parallel requests overfill the shared context
        return Fault("crowded", detail)
    if status >= 500 or status in (408, 409):
        return Fault("busy" if status in (503, 529) else "failed", detail, min(wait, _LONGEST_WAIT))
    return Fault("invalid", detail, param=param)


def reported_limits(headers: Mapping[str, str]) -> dict[str, float]:
    """A minute's allowance of "requests" and "tokens", where the headers state one. Azure's -1 and 0 state none."""
    limits = {}
    for unit, names in _LIMIT_HEADERS.items():
        if stated := [int(value) for name in names if (value := headers.get(name, "")).isdecimal() and int(value)]:
            limits[unit] = float(min(stated))
    return limits


def _no_credit(detail: str) -> RunStopped:
    return RunStopped(f"The account is out of credit or over its spending limit ({detail}). Add credit.")


def _error_object(text: str) -> dict[str, Any]:
    """OpenAI nests it under "error", Gemini wraps that in a list, and others put it in the choice or at the top."""
    match read_json(text.encode()):
        case {"error": dict(error)} | [{"error": dict(error)}, *_] | {"choices": [{"error": dict(error)}, *_]}:
            return error
        case {"error": str(message)}:
            return {"message": message}
        case {"choices": _}:
            return {"message": "the reply holds no answer"}
        case dict(error):
            return error
    return {}


def _wait(headers: Mapping[str, str], message: str) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with contextlib.suppress(KeyError, ValueError):
            return max(0.001, float(headers[name]) * unit)
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    found = _RETRY_IN.search(message)
    spans = re.findall(r"(\d+(?:\.\d+)?) ?(ms|milli|h|m|s)", found[1].lower()) if found else []
    return sum(float(number) * _SECONDS[unit] for number, unit in spans)
