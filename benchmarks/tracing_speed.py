"""The CPU cost of a span, and of storing and reading many: `python -m benchmarks.tracing_speed [--spans N]`."""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import evalkit as ek

QUESTION = "What can I cook tonight with rice, two eggs and whatever is left in the pantry?"
ANSWER = "Fry the rice with the eggs, then add soy sauce and the last of the peas. " * 6
LONG = ANSWER * 23


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """CPU seconds of all threads, so the writer's share counts."""
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def app(decorate: Callable[..., Any]) -> Callable[[int], None]:
    """Makes traces of five spans: a request and its four tool calls."""

    @decorate
    def pantry(item: str, amount: int) -> dict[str, Any]:
        return {"item": item, "grams": amount, "in_stock": True}

    @decorate
    def answer(question: str) -> str:
        for amount in range(4):
            pantry("rice", amount)
        return ANSWER

    def run(spans: int) -> None:
        for _ in range(spans // 5):
            answer(QUESTION)

    return run


def peer() -> None:
    """OpenInference's decorator, which Phoenix uses, if it is installed. Its spans are not even queued."""
    from opentelemetry.sdk.trace import TracerProvider

    try:
        from openinference.instrumentation import OITracer, TraceConfig
    except ImportError:
        return
    run = app(OITracer(TracerProvider().get_tracer("peer"), TraceConfig()).chain)
    run(5)
    print(f"OpenInference's decorator, stored nowhere: {timed(lambda: run(10_000))[0] * 100:.1f} µs")


def model_calls() -> None:
    """What `wrap_openai` adds, around a client that answers at once."""
    import openai

    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": ANSWER}}
    usage = {"prompt_tokens": 30, "completion_tokens": 100, "total_tokens": 130}
    reply = openai.types.chat.ChatCompletion.construct(model="gpt-4o-mini", choices=[choice], usage=usage)
    client: Any = openai.OpenAI(api_key="unused")
    client.chat.completions.create = lambda **_: reply
    create = ek.wrap_openai(client).chat.completions.create

    def run(calls: int, prompt: str = QUESTION) -> None:
        for _ in range(calls):
            create(model="gpt-4o-mini", messages=[{"role": "user", "content": prompt}], temperature=0)
        ek.tracing.flush()

    run(1)
    print(f"a wrap_openai span, priced and stored: {timed(lambda: run(5_000))[0] * 200:.1f} µs")
    print(f"  with a prompt of {len(LONG):,} characters: {timed(lambda: run(5_000, LONG))[0] * 200:.1f} µs")


def main() -> None:
    from opentelemetry.sdk.trace import TracerProvider

    parser = argparse.ArgumentParser()
    parser.add_argument("--spans", type=int, default=50_000)
    spans = parser.parse_args().spans
    tracer = TracerProvider().get_tracer("floor")
    bare = app(lambda function: tracer.start_as_current_span(function.__name__)(function))
    floor = timed(lambda: bare(10_000))[0] / 10_000
    print(f"an empty OpenTelemetry SDK span, stored nowhere: {floor * 1e6:.1f} µs")
    peer()

    with tempfile.TemporaryDirectory() as folder:
        os.environ["EVALKIT_CACHE_DIR"] = folder
        traced = app(ek.traceable)
        traced(5)
        first = ek.read_traces()["trace_id"][0]
        own = time.thread_time()
        recording = timed(lambda: traced(spans - 5))[0]
        own = time.thread_time() - own
        flushing, dropped = timed(ek.tracing.flush)
        each = (recording + flushing) / spans
        print(f"a span, recorded and stored: {each * 1e6:.1f} µs ({each / floor:.1f} times that)")
        print(f"  of which on the app's thread: {own / spans * 1e6:.1f} µs; dropped: {dropped}")
        print(f"store: {sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6:.0f} MB")
        print(f"peak memory while recording: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB")
        print(f"one trace by id: {timed(lambda: ek.read_traces(trace_id=first))[0] * 1e3:.0f} ms")
        print(f"the last 100 traces: {timed(lambda: ek.read_traces(last=100))[0] * 1e3:.0f} ms")
        seconds, frame = timed(ek.read_traces)
        print(f"read_traces: {len(frame):,} spans in {seconds:.1f} s")
        print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB")
        seconds, rows = timed(lambda: ek.tracing.to_rows(frame.head(50_000)))
        print(f"to_rows: {len(rows):,} traces in {seconds:.1f} s")
        model_calls()
        summarise = ek.traceable(lambda document: ANSWER)
        seconds, _ = timed(lambda: ([summarise(LONG) for _ in range(5_000)], ek.tracing.flush()))
        print(f"a span with {len(LONG):,} characters of input: {seconds * 200:.1f} µs")


if __name__ == "__main__":
    main()
