"""Spans from other libraries' OpenTelemetry instrumentation, recorded like evalkit's own."""

from __future__ import annotations

import functools
from contextvars import Context
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import StatusCode

from evalkit.core.cells import encodable
from evalkit.core.messages import Tokens
from evalkit.models.prices import Price
from evalkit.store.traces import SpanRecord
from evalkit.tracing.context import adopted, current_span, under
from evalkit.tracing.formats.attributes import fill
from evalkit.tracing.spans import Ids, Span
from evalkit.tracing.usage import Usage
from evalkit.tracing.values import from_text, to_json
from evalkit.tracing.writer import log


@functools.cache
def tracer_provider() -> TracerProvider:
    """A provider for OpenInference or GenAI instrumentation, as in `instrument(tracer_provider=tracer_provider())`.

    Its spans join the current trace, and are masked, stored, exported and monitored like any other. It is not made
    the global provider.
    """
    # The default of 128 attributes would drop messages from a long conversation.
    limits = SpanLimits(max_span_attributes=SpanLimits.UNSET)
    provider = TracerProvider(ALWAYS_ON, shutdown_on_exit=False, id_generator=Ids(), span_limits=limits)
    provider.add_span_processor(_Adopter())
    return provider


class _Adopted(Span):
    def _fill(self, record: SpanRecord, error: BaseException | None) -> None:
        super()._fill(record, error)
        record.output_format = None  # its input and output are a framework's, not a function's arguments and result


class _Adopter(SpanProcessor):
    def on_start(self, span: Any, parent_context: Any = None) -> None:
        theirs, ours = adopted.get(span.parent.span_id) if span.parent else None, current_span()
        # Of the two, the inner one is the parent. Instrumentation that works by callbacks never makes its own current.
        parent = ours if ours and (theirs is None or ours.is_beneath(theirs)) else theirs
        adopted[span.context.span_id] = Context().run(under, parent, _Adopted, span.name)

    def on_end(self, span: ReadableSpan) -> None:
        if span.context is None or (ours := adopted.pop(span.context.span_id, None)) is None:
            return
        record, usage = ours.record, None
        record.name = encodable(span.name)
        if span.status.status_code is StatusCode.ERROR:
            record.error = span.status.description or "error"
        try:
            fill(record, from_text(to_json(dict(span.attributes or {}))))
        except Exception as error:  # this runs inside the app's own call
            log.warning("The attributes of span %r could not be read (%s).", record.name, type(error).__name__)
        counted = record.input_tokens is not None
        repeats = ours.is_layer if record.kind == "llm" else ours.calls
        if (counted or record.kind == "llm") and not (repeats or record.error):
            tokens = Tokens(record.input_tokens or 0, record.output_tokens or 0) if counted else None
            price = None if record.cost_usd is None else Price(0, 0, 0, 0, call=record.cost_usd)
            usage = Usage(record.model, tokens, price)
        ours.session_id = record.session_id or ours.session_id
        ours.end(usage=usage)
