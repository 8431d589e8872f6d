import base64
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalkit as ek
from tests.helpers import column

TRACE = "5b8efff798038103d269b633813fc60c"
START = 1_750_000_000_000_000_000


def span(number, parent=None, attributes=None, **fields):
    ids = {"trace_id": TRACE, "span_id": f"{number:016x}", "parent_span_id": parent and f"{parent:016x}"}
    times = {"start_time": START + number * 10**9, "end_time": START + (number + 1) * 10**9}
    return ids | times | {"name": f"s{number}", "attributes": {"input.value": "Rice?", **(attributes or {})}} | fields


def otlp(spans, write_id=str.upper):
    def converted(one):
        ids = {"traceId": one["trace_id"], "spanId": one["span_id"], "parentSpanId": one["parent_span_id"] or ""}
        attributes = [
            {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
            for key, value in one["attributes"].items()
        ]
        times = {"startTimeUnixNano": str(one["start_time"]), "endTimeUnixNano": one["end_time"]}
        return (
            {key: write_id(text) for key, text in ids.items()} | times | {"name": one["name"], "attributes": attributes}
        )

    return {"resourceSpans": [{"scopeSpans": [{"spans": list(map(converted, spans))}]}]}


def console(one):
    times = {key: pd.Timestamp(one[key], tz="UTC").isoformat() for key in ("start_time", "end_time")}
    context = {key: f"0x{one[key]}" for key in ("trace_id", "span_id")}
    parent = one["parent_span_id"] and f"0x{one['parent_span_id']}"
    fields = {"name": one["name"], "context": context, "parent_id": parent, "attributes": one["attributes"]}
    return json.dumps(fields | times, indent=4)


SPANS = [
    span(1, None, {"gen_ai.usage.input_tokens": 700, "output.value": "Łódź"}),
    span(2, 1, {"openinference.span.kind": "LLM", "llm.token_count.prompt": 700}),
]
SPELLINGS = {
    "list": json.dumps(SPANS),
    "lines": "\ufeff" + "\r\n\r\n".join(json.dumps(one, ensure_ascii=False) for one in reversed(SPANS)),
    "wrapped and repeated": json.dumps({"data": SPANS * 2}),
    "milliseconds": json.dumps([one | {key: one[key] // 10**6 for key in ("start_time", "end_time")} for one in SPANS]),
    "otlp hex": json.dumps(otlp(SPANS)),
    "otlp base64": json.dumps(otlp(SPANS, lambda text: base64.b64encode(bytes.fromhex(text)).decode())),
    "collector lines": "\n".join(json.dumps(otlp([one])) for one in SPANS),
    "console": "\n".join(map(console, SPANS)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_frame(tmp_path, spelling):
    (tmp_path / "export.json").write_text(SPELLINGS[spelling], encoding="utf-8")
    spans = ek.read_traces(tmp_path / "export.json")

    pd.testing.assert_frame_equal(spans, ek.read_traces(SPANS))
    assert (column(spans, "tokens"), column(spans, "depth"), spans["output"][0]) == ([None, 700], [0, 1], "Łódź")
    assert (spans["trace_id"][0], spans["start_time"][0].value, spans["seconds"][0]) == (TRACE, START + 10**9, 1)


@given(
    st.lists(st.tuples(st.integers(0, 99), st.integers(0, 50), st.booleans()), min_size=1, max_size=12), st.randoms()
)
def test_tokens_count_once_whichever_ancestors_sum_them(nodes, random):
    parents = [choice % number if number else None for number, (choice, _, _) in enumerate(nodes)]
    totals = [own for _, own, _ in nodes]
    for number in range(len(nodes) - 1, 0, -1):
        totals[parents[number]] += totals[number]
    spans = [
        span(n + 1, None if n == 0 else parents[n] + 1, {"llm.token_count.prompt": totals[n]} if own or sums else {})
        for n, (_, own, sums) in enumerate(nodes)
    ]
    random.shuffle(spans)
    tokens = ek.read_traces(spans).set_index("name")["tokens"].fillna(0)
    assert [tokens[f"s{n + 1}"] for n in range(len(nodes))] == [own for _, own, _ in nodes]


def test_orphans_loops_and_deep_chains_are_all_kept():
    spans = ek.read_traces([span(1, 99), span(2, 3), span(3, 2), span(4, 4)])
    assert (column(spans, "name"), column(spans, "depth")) == (["s1", "s2", "s3", "s4"], [0, 0, 1, 0])
    assert json.loads(spans["metadata"][0]) == {"missing_parent_id": f"{99:016x}"}
    assert ek.read_traces([span(n + 1, n or None) for n in range(3000)])["depth"].max() == 2999


def test_numbered_attributes_sort_as_numbers_and_a_reranker_chooses_the_reference():
    found = {f"retrieval.documents.{n}.document.content": f"d{n}" for n in sorted(range(12), key=str)}
    kept = {"openinference.span.kind": "RERANKER", "reranker.output_documents.0.document.content": "d10"}
    bare = {"gen_ai.retrieval.documents": '[{"id": "d1", "score": 0.5}]'}
    references = [
        ek.tracing.to_rows(ek.read_traces(spans))["reference"][0]
        for spans in ([span(1, None, found)], [span(1, None, found), span(2, None, kept)], [span(1, None, bare)])
    ]
    assert references == [[f"d{n}" for n in range(12)], ["d10"], None]


def test_messages_in_span_events_are_read():
    each = [
        {"name": "gen_ai.user.message", "attributes": {"content": '[{"text": "Eggs?"}]'}},
        {"name": "gen_ai.choice", "attributes": {"message": "Two."}},
    ]
    details = {"gen_ai.input.messages": "Eggs?", "gen_ai.output.messages": '[{"parts": [{"content": "Two."}]}]'}
    together = [{"name": "gen_ai.client.inference.operation.details", "attributes": details}]
    spans = ek.read_traces([span(1, events=each), span(2, events=together)])
    assert (
        column(spans, "messages")
        == [[{"role": "user", "content": "Eggs?"}, {"role": "assistant", "content": "Two."}]] * 2
    )


def test_a_failed_trace_has_its_error_and_no_answer():
    event = {"name": "exception", "attributes": {"exception.type": "KeyError", "exception.message": "rice"}}
    spans = [span(1, status={"code": 2}, events=[event]), span(2, 1, {"output.value": "a draft"})]
    rows = ek.tracing.to_rows(ek.read_traces(spans))
    assert (column(rows, "error"), column(rows, "output")) == (["KeyError: rice"], [None])


def test_tools_called_by_code_are_retold_as_a_conversation():
    pantry = ek.traceable(lambda item: 2, name="pantry", kind="tool")
    ek.traceable(lambda question, user: f"{pantry('rice')} kg")('{"text": "Rice?"}', 7)
    (row,) = ek.tracing.to_rows(ek.read_traces()).to_dict("records")
    assert (row["input"], row["tool_calls"]) == (
        '{"text": "Rice?"}',
        [{"name": "pantry", "arguments": {"item": "rice"}}],
    )
    assert [message["content"] for message in row["messages"]] == [row["input"], None, "2", "2 kg"]


def test_langsmith_runs_with_totals_on_every_level_count_once():
    usage = {"prompt_tokens": 700, "completion_tokens": 7, "total_cost": "0.5", "start_time": "2026-01-01 10:00:00"}
    child = {"id": "b", "trace_id": "a", "parent_run_id": "a", "run_type": "llm", **usage}
    spans = ek.read_traces(
        [{"id": "a", "run_type": "chain", "inputs": {"input": "Hi"}, "child_runs": [child], **usage}]
    )
    assert (column(spans, "tokens"), column(spans, "cost_usd")) == ([None, 707], [None, 0.5])


def test_a_langfuse_trace_is_the_root_of_its_loose_observations():
    usage = {"input": 100, "input_cached_tokens": 900, "output": 5, "total": 1005}
    observations = [{"id": name, "type": "GENERATION", "startTime": None, "usageDetails": usage} for name in "ab"]
    spans = ek.read_traces({"id": "t", "input": '"Hi"', "output": "Ho", "observations": observations})
    assert (column(spans, "depth"), column(spans, "tokens"), spans["input"][0]) == ([0, 1, 1], [None, 1005, 1005], "Hi")


def test_spans_with_no_content_warn():
    with pytest.warns(ek.EvalkitWarning, match="No input or output"):
        assert len(ek.read_traces([span(1) | {"attributes": {"http.method": "GET"}}])) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'[{"question": "Rice?"}]', r"fields \['question'\]"),
        (b'{"resourceSpans": []}\n{"resourceSpans": [', "Line 2"),
        (b" ", "empty"),
        (b'{"resourceSpans": [3]}', "wrong shape"),
        (json.dumps(span(1, start_time="01/02/2026")).encode(), "01/02/2026"),
        (b"[" * 100_000, "nested"),
        ("[]".encode("utf-16"), "UTF-8"),
    ],
    ids=range(7),
)
def test_a_bad_file_names_the_cause(tmp_path, content, message):
    (tmp_path / "export.json").write_bytes(content)
    with pytest.raises(ek.InputError, match=rf"export\.json.*{message}"):
        ek.read_traces(tmp_path / "export.json")


def test_another_programs_database_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE spans (id)")
    before = (tmp_path / "other.db").read_bytes()
    with pytest.raises(ek.InputError, match="not evalkit's"):
        ek.read_traces(tmp_path / "other.db")
    assert (tmp_path / "other.db").read_bytes() == before


def test_a_store_of_format_1_opens_and_its_frame_can_be_saved(tmp_path):
    dump = Path(__file__).parents[1] / "formats" / "traces-1.sql"
    with closing(sqlite3.connect(tmp_path / "traces.sqlite")) as database:
        database.executescript(dump.read_text(encoding="utf-8"))

    spans = ek.read_traces(tmp_path)
    (row,) = ek.tracing.failures(path=tmp_path).to_dict("records")
    assert (row["question"], row["reference"], row["output"]) == ("Is there rice?", ["Rice: 2 kg"], "No.")
    assert (row["tokens"], row["feedback_explanation"]) == (12, "There is.")

    rows = ek.tracing.to_rows(spans)
    for converted in (pl.from_pandas(spans), spans.to_dict("records")):
        assert ek.tracing.to_rows(converted).drop(columns="seconds").equals(rows.drop(columns="seconds"))

    spans.to_parquet(tmp_path / "spans.parquet")
    pd.testing.assert_frame_equal(ek.read_traces(tmp_path / "spans.parquet"), spans)


@pytest.mark.data
@pytest.mark.parametrize(
    ("file", "size", "tokens", "tools", "question", "answer"),
    [
        ("otlp/openinference_rag_earnings_agent.json", 18, (629, 19), 0, "meta's revenue", "$40.1 billion"),
        ("otlp/genai_tempo_export.json", 86, (4648, 129), 1, "helm releases", "two Helm releases"),
        ("flat_spans/genai_openai_agents.json", 17, (1870, 253), 5, "AMZN", "240,980"),
        ("flat_spans/genai_pydantic_ai.json", 4, (1251, 78), 1, "Seattle", "62°F"),
        ("flat_spans/genai_google_adk.json", 7, (379, 84), 1, "15 multiplied", "555"),
        ("flat_spans/openinference_openai_agents.json", 19, (1228, 194), 4, "42 multiplied", "238"),
        ("langsmith/trace_genres_revenue.jsonl", 15, (3327, 302), 3, "3 genres", "Rock"),
        ("langsmith/wrap_openai_batch.json", 1, (9, 9), 0, "howdy", "Howdy!"),
        ("langfuse/openai-agents-2025-09-30.trace.json", 5, (140, 44), 1, "Tokyo", "sunny"),
        ("langfuse/langgraph-python-2025-08-22.trace.json", 9, (168, 66), 1, "Search the web", "placeholder"),
    ],
)
def test_real_exports(data_dir, file, size, tokens, tools, question, answer):
    spans = ek.read_traces(data_dir / "traces" / file)
    (row,) = ek.tracing.to_rows(spans).to_dict("records")

    assert (len(spans), spans["input_tokens"].sum(), spans["output_tokens"].sum()) == (size, *tokens)
    assert (row["tokens"], len(row["tool_calls"]), (spans["kind"] == "tool").sum()) == (sum(tokens), tools, tools)
    assert question in row["input"][:120]
    assert answer in row["output"] == row["messages"][-1]["content"]


@pytest.mark.data
def test_phoenix_as_a_file_and_as_a_frame(data_dir):
    file = data_dir / "traces" / "phoenix" / "traces.parquet"
    spans = ek.read_traces(file)
    rows = ek.tracing.to_rows(spans).dropna(subset="reference")

    assert (len(spans), spans["trace_id"].nunique(), spans["tokens"].count()) == (1000, 61, 0)
    assert rows["reference"].map(len).between(1, 2).tolist() == [True] * 58  # the reranker keeps two of five
    assert all(text.strip() in row.messages[1]["content"] for row in rows.itertuples() for text in row.reference)
    assert ek.read_traces(pd.read_parquet(file)).equals(spans)


@pytest.mark.data
def test_a_folder_with_phoenix_evaluations_beside_the_spans(data_dir):
    assert len(ek.read_traces(data_dir / "traces" / "phoenix")) == 1000
    with pytest.raises(ek.InputError, match=r"evaluations.*read_table"):
        ek.read_traces(data_dir / "traces" / "phoenix" / "evals_relevance.parquet")


def usage(kind, tokens=None, cost=None):
    amounts = {"llm.token_count.prompt": tokens, "llm.cost.total": cost}
    return {"openinference.span.kind": kind} | {name: value for name, value in amounts.items() if value}


@pytest.mark.parametrize("inner", [30, 100, 700])
@pytest.mark.parametrize("between", ["TOOL", "AGENT"])
@pytest.mark.parametrize("summed", [False, True])
def test_a_model_call_keeps_its_tokens_when_a_tool_beneath_it_calls_a_model(inner, between, summed):
    root = usage("AGENT", 100 + inner, 3) if summed else usage("AGENT")
    chain = [root, usage("LLM", 100, 2), usage("LLM", 100, 2), usage(between), usage("LLM", inner, 1)]
    spans = ek.read_traces([span(n + 1, n or None, attributes) for n, attributes in enumerate(chain)])
    assert column(spans, "tokens") == [None, None, 100, None, inner]
    assert ek.tracing.to_rows(spans)[["tokens", "cost_usd"]].to_numpy().tolist() == [[100 + inner, 3]]


def test_a_model_calls_price_does_not_cover_the_calls_in_its_tool():
    chain = [usage("LLM", 100, 2), usage("TOOL"), usage("LLM", 30)]
    rows = ek.tracing.to_rows(ek.read_traces([span(n + 1, n or None, one) for n, one in enumerate(chain)]))
    assert (column(rows, "tokens"), column(rows, "cost_usd")) == ([130], [None])


def test_a_live_model_call_keeps_its_tokens_when_a_tool_beneath_it_calls_a_model():
    start = ek.tracing.tracer_provider().get_tracer("app").start_as_current_span
    with (
        ek.tracing.span("answer") as step,
        start("layer", attributes=usage("LLM", 100)),
        start("call", attributes=usage("LLM", 100)),
        start("tool", attributes=usage("TOOL")),
        start("inner", attributes=usage("LLM", 30)),
    ):
        pass
    assert (step.tokens, ek.read_traces()["tokens"].sum()) == (130, 130)


def test_a_langsmith_model_run_sums_even_its_tools():
    runs = [("llm", 130), ("tool", 30), ("llm", 30)]
    runs = [
        {"id": f"r{n}", "trace_id": "r0", "parent_run_id": (n and f"r{n - 1}") or None, "inputs": "Hi"}
        | {"run_type": kind, "prompt_tokens": tokens}
        for n, (kind, tokens) in enumerate(runs)
    ]
    assert column(ek.read_traces(runs), "tokens") == [100, None, 30]


@pytest.mark.parametrize("way", ["polars", "parquet", "csv", "jsonl"])
def test_a_saved_or_converted_frame_gives_the_same_rows(tmp_path, way):
    call = {"id": "1", "type": "function", "function": {"name": "pantry", "arguments": "{}"}}
    asked = [{"role": "user", "content": "6"}, {"role": "assistant", "tool_calls": [call]}]
    asked.append({"role": "tool", "content": "7", "tool_call_id": "1"})
    said = [{"role": "assistant", "content": "42"}]
    chat = usage("LLM", 9) | {"gen_ai.input.messages": json.dumps(asked), "gen_ai.output.messages": json.dumps(said)}
    spans = ek.read_traces([span(1, None, {"input.value": "6"}), span(2, 1, chat, end_time=START + 3_500_000_000)])
    rows = ek.tracing.to_rows(spans)
    assert (rows["output"][0], len(rows["messages"][0])) == ("42", 4)

    if way == "polars":
        frames = [pl.from_pandas(spans)]
    else:
        ek.write_table(spans, tmp_path / f"spans.{way}")
        frames = [ek.read_table(tmp_path / f"spans.{way}")]
    if way == "parquet":
        spans.to_parquet(tmp_path / "own.parquet")
        frames += [read(tmp_path / "own.parquet") for read in (pd.read_parquet, pl.read_parquet, ek.read_traces)]
    for frame in frames:
        pd.testing.assert_frame_equal(ek.tracing.to_rows(frame), rows)
        pd.testing.assert_frame_equal(ek.tracing.to_rows(ek.read_traces(frame)), rows)


def test_a_trace_id_may_be_in_upper_case():
    with ek.tracing.span("answer") as step:
        ek.tracing.feedback(step.trace_id.upper(), False)
    assert len(ek.read_traces(SPANS, trace_id=TRACE.upper())) == 2
    assert len(ek.read_traces(trace_id=[step.trace_id.upper()])) == 1
    assert column(ek.tracing.failures(), "trace_id") == [step.trace_id]
