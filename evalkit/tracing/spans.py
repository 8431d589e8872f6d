"""A span while it is open."""

from __future__ import annotations

import functools
import os
import random
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from opentelemetry.context import Context
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import SpanContext, Tracer, get_current_span, set_span_in_context

from evalkit.core.cells import encodable
from evalkit.core.errors import InputError, choices
from evalkit.store.traces import SpanRecord
from evalkit.tracing import settings
from evalkit.tracing.context import active, adopted, current_span, follow_threads
from evalkit.tracing.conversation import retrieved
from evalkit.tracing.usage import OWN_WORK, Usage
from evalkit.tracing.values import describe, is_text, to_json, to_text
from evalkit.tracing.writer import Trace, store_path, writer

KINDS = ("chain", "agent", "llm", "tool", "retriever", "reranker", "embedding", "guardrail", "evaluator", "other")

_NO_PARENT = Context()


class Ids(IdGenerator):
    """The SDK's generator draws from `random`, which would shift an app's seeded sequence and repeat with it."""

    def __init__(self) -> None:
        self._random = random.Random()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._random.seed)

    def generate_span_id(self) -> int:
        return self._random.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        # Milliseconds first, so that the store's index grows at its end.
        return time.time_ns() // 1_000_000 << 80 | self._random.getrandbits(80)


_ids = Ids()


@functools.cache
def _tracer() -> Tracer:
    """From a provider of evalkit's own. The global one stays the user's."""
    follow_threads()
    return TracerProvider(ALWAYS_ON, shutdown_on_exit=False, id_generator=_ids).get_tracer("evalkit")


def _innermost() -> Span | None:
    ours = current_span()
    theirs = adopted.get(get_current_span().get_span_context().span_id) if adopted else None
    return theirs if theirs and (ours is None or theirs.is_beneath(ours)) else ours


class Span:
    """One step of a trace. It begins when it is made; as a context manager it is current, and ends with the block.

    Attributes:
        trace_id: 32 hex digits.
        output: Set this to record what the step gave.
        metadata: Add to this to record anything else.
        session_id: Groups the traces of one conversation. Spans opened beneath this one inherit it.
    """

    def __init__(
        self,
        name: str,
        kind: str = "chain",
        input: Any = None,
        metadata: Mapping[str, Any] | None = None,
        project: str | None = None,
    ) -> None:
        parent = self.parent = None if project else _innermost()
        self._otel: Any = _tracer().start_span(
            name, set_span_in_context(parent._otel, _NO_PARENT) if parent else _NO_PARENT
        )
        ids, recording = self._otel.get_span_context(), self._otel.is_recording()
        if not recording:  # OTEL_SDK_DISABLED. Experiments and guards still tell their spans apart.
            ids = SpanContext(_ids.generate_trace_id(), _ids.generate_span_id(), is_remote=False)
        self.trace: Trace
        if parent:
            self.trace = parent.trace
        else:
            now = settings.current if recording else settings.Settings(enabled=False)
            self.trace = Trace(f"{ids.trace_id:032x}", project or now.project, store_path(), now)
        self.trace_id = self.trace.id
        self.record: SpanRecord = SpanRecord(
            self.trace_id, f"{ids.span_id:016x}", parent.record.span_id if parent else None, name, kind
        )
        self.record.input = to_text(input)
        self.output: Any = None
        self.metadata = dict(metadata) if metadata else {}
        self.session_id: str | None = parent.session_id if parent else None
        self.collected: list[SpanRecord] | None = parent.collected if parent else None  # for a guard to read
        self._ending = threading.Lock()  # only ever tried, since the garbage collector may end a stream's span
        self._usages: list[Usage] = []
        self.is_layer = False  # around a model call that is counted, with none of `OWN_WORK` between
        self.trace.open.add(self.record.span_id)

    @property
    def ended(self) -> bool:
        return self._ending.locked()

    @property
    def calls(self) -> int:
        """The model calls beneath this span that have been answered so far."""
        return len(self._usages)

    @property
    def tokens(self) -> int | None:
        """The tokens of the model calls beneath this span so far. `None` with no call, or if one gave no count."""
        counts = [usage.tokens.input + usage.tokens.output for usage in self._usages if usage.tokens]
        return sum(counts) if counts and len(counts) == len(self._usages) else None

    @property
    def cost_usd(self) -> float | None:
        """The cost of those calls. `None` with no call, or if one has no count or no known price."""
        costs = [usage.cost_usd for usage in self._usages if usage.cost_usd is not None]
        return sum(costs) if costs and len(costs) == len(self._usages) else None

    def is_beneath(self, other: Span) -> bool:
        span = self.parent
        while span and span is not other:
            span = span.parent
        return span is not None

    def end(self, error: BaseException | None = None, usage: Usage | None = None, end_ns: int | None = None) -> None:
        """Queue the span for storage. Only the first call counts."""
        if not self._ending.acquire(blocking=False):
            return
        self._otel.end(end_ns)
        record, trace = self.record, self.trace
        if usage:
            self._spend(usage)
        if self.parent and (usage or self.is_layer) and record.kind not in OWN_WORK:
            self.parent.is_layer = True
        if trace.settings.enabled or self.collected is not None:
            self._fill(record, error)
        if self.collected is not None:
            self.collected.append(replace(record))  # a copy, since the writer masks its own in place
        writer.put(trace, record, usage)
        trace.open.discard(record.span_id)
        if not trace.open:
            writer.put(trace, None)
        writer.wake()

    def __enter__(self) -> Self:
        self._token = active.set(self)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        with suppress(ValueError):  # a block around a `yield` can be left in another context than it was entered in
            active.reset(self._token)
        self.end(error)

    def __repr__(self) -> str:
        return f"Span({self.record.name!r}, trace_id={self.trace_id!r})"

    def _spend(self, usage: Usage) -> None:
        self.record.model = usage.model
        if usage.tokens:
            self.record.input_tokens, self.record.output_tokens = usage.tokens.input, usage.tokens.output
        span: Span | None = self
        while span:
            span._usages.append(usage)
            span = span.parent

    def _fill(self, record: SpanRecord, error: BaseException | None) -> None:
        record.start_ns, record.end_ns = getattr(self._otel, "start_time", None), getattr(self._otel, "end_time", None)
        record.project = self.trace.project
        record.output_format = "text" if self.output is None or is_text(self.output) else "json"
        if self.output is not None:
            record.output = to_text(self.output)
            if record.kind in ("retriever", "reranker"):
                record.documents = retrieved(self.output)
        if error is not None and not isinstance(error, GeneratorExit):
            record.error = describe(error)
        if self.metadata:
            record.metadata = to_json(self.metadata)
        if self.session_id is not None:
            record.session_id = str(self.session_id)


def span(
    name: str,
    *,
    kind: str = "chain",
    input: Any = None,
    metadata: Mapping[str, Any] | None = None,
    project: str | None = None,
) -> Span:
    """Trace a block of sync or async code. An exception is recorded and goes on unchanged.

    Args:
        name: What the step is called.
        kind: "chain", "agent", "llm", "tool", "retriever", "reranker", "embedding", "guardrail" or "evaluator".
        input: What the step was given. It is copied now, so later changes do not show.
        metadata: Anything else to record.
        project: Begin a new trace in this project, even inside another span.

    Examples:
        >>> with span("answer", input="Is it ripe?") as step:
        ...     step.output = "Yes."
        >>> len(step.trace_id), step.tokens
        (32, None)
    """
    check_kind(kind)
    return Span(encodable(str(name)), kind, input, metadata, project and encodable(str(project)))


def check_kind(kind: str) -> None:
    if kind not in KINDS:
        raise InputError(f"There is no span kind {kind!r}. {choices(kind, KINDS)}")


def unrecorded() -> Span:
    """A block in which traced code leaves no trace."""
    block = Span("unrecorded", project="unrecorded")
    block.trace.settings = settings.Settings(enabled=False)
    return block
