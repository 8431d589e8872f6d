"""Puts a streamed reply back together."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from evalkit.core.messages import Json
from evalkit.tracing.values import from_text, to_json


class Assembly:
    """The first choice of a chat stream, or the response of a Responses stream, as far as it has arrived."""

    def __init__(self) -> None:
        self._model = self._usage = self._response = self._tier = None
        self._texts: list[str] = []
        self._calls: defaultdict[Any, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))

    def add(self, event: Any) -> None:
        kind = getattr(event, "type", None)
        if kind == "response.output_text.delta":
            self._texts.append(event.delta)
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._response = event.response
        elif not str(kind).startswith("response."):
            self._model, self._usage = event.model or self._model, event.usage or self._usage
            self._tier = event.service_tier or self._tier
            for choice in event.choices or ():
                if not choice.index and choice.delta:
                    self._add_delta(choice.delta)

    def reply(self) -> Any:
        """In the shape of a reply that was not streamed."""
        if self._response is not None:
            return self._response
        calls = [{field: _joined(parts) for field, parts in call.items()} for call in self._calls.values()]
        message: Json = {"role": "assistant", "content": _joined(self._texts), "tool_calls": calls}
        choices = [{"message": message}] if self._texts or calls else []
        usage = from_text(to_json(self._usage))
        return {"model": self._model, "service_tier": self._tier, "usage": usage, "choices": choices}

    def _add_delta(self, delta: Any) -> None:
        if text := delta.content or delta.refusal:
            self._texts.append(text)
        if legacy := getattr(delta, "function_call", None):
            self._add_function(self._calls["legacy"], legacy)
        for part in delta.tool_calls or ():
            call = self._calls[part.id if part.index is None else part.index]
            if part.id:
                call["id"] = [part.id]
            if part.function:
                self._add_function(call, part.function)

    def _add_function(self, call: defaultdict[str, list[str]], function: Any) -> None:
        call["name"].append(function.name or "")
        call["arguments"].append(function.arguments or "")


def _joined(parts: list[str]) -> str:
    return "".join(map(str, parts))
