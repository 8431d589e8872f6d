"""`read_traces`: our own store or another tool's export, as one frame."""

from __future__ import annotations

import os
import sqlite3
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.core.cells import encodable
from evalkit.core.errors import EvalkitWarning, InputError, check_count, choices
from evalkit.core.frames import Table, is_pandas
from evalkit.store.traces import FILE, SpanRecord, TraceStore
from evalkit.tracing.formats.exports import read_objects
from evalkit.tracing.formats.fields import INCOMPLETE, read_id, read_time
from evalkit.tracing.frame import paused_collector, to_frame
from evalkit.tracing.writer import store_path, writer

if TYPE_CHECKING:
    import pandas as pd

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".gz", ".parquet")
_FORMATS = "read_traces reads OTLP JSON, lists of OpenTelemetry spans, and Phoenix, LangSmith and Langfuse exports."


def read_traces(
    path: Any = None,
    *,
    project: str | None = None,
    trace_id: str | Sequence[str] | None = None,
    since: datetime | timedelta | str | None = None,
    last: int | None = None,
) -> pd.DataFrame:
    """Read spans into a frame: one row a span, traces oldest first, each in tree order.

    Tokens and cost belong to the span that spent them, so a plain sum is right. A span whose parent is absent
    is a root. The options choose whole traces.

    Args:
        path: By default, what `traceable` and `wrap_openai` recorded. Or a store, an export (JSON, JSON Lines or
            Parquet), a folder of exports, or a frame or list of spans. The format is told from the content.
        project: Only this project.
        trace_id: Only this trace, or these.
        since: Only traces that began at or after this time, or within this long. A time with no zone is UTC.
        last: Only this many of the newest traces.
    """
    if last is not None:
        check_count("last", last, least=0)
    ids, since_ns = read_ids(trace_id), read_since(since)
    if store := find_store(path):
        if not store.exists():
            return to_frame([])
        with TraceStore(store) as traces, paused_collector():
            records = traces.spans(trace_ids=ids, project=project, since_ns=since_ns, last=last and int(last))
            if project is not None and not records and project not in (known := traces.projects()):
                warnings.warn(f"No project is named {project!r}. {choices(project, known)}", EvalkitWarning, 2)
            return to_frame(records)
    with paused_collector():
        return to_frame(_chosen(_read_export(path), ids, project, since_ns, last))


def find_store(path: Any) -> Path | None:
    """The store that `path` names, if it names one, with all that has ended in this process written to it."""
    writer.drain()
    if path is None:
        return store_path()
    if not isinstance(path, str | os.PathLike):
        return None
    file = Path(path).expanduser().absolute()
    file = file / FILE if file.is_dir() else file
    if not file.is_file():
        return None
    with file.open("rb") as stream:
        if stream.read(16) != b"SQLite format 3\0":
            return None
    # Opening it as a store would add tables to a database of someone else's.
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as database:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'spans_by_trace'").fetchone():
            raise InputError(f"{file} is a database, but not evalkit's trace store. Export its spans to a file.")
    return file


def read_ids(trace_id: str | Sequence[str] | None) -> list[str] | None:
    """In any spelling that an export may use, such as upper-case hex."""
    if trace_id is None:
        return None
    return list(filter(None, map(read_id, [trace_id] if isinstance(trace_id, str) else trace_id)))


def read_since(since: datetime | timedelta | str | None) -> int | None:
    try:
        return read_time(datetime.now(UTC) - since if isinstance(since, timedelta) else since)
    except (TypeError, ValueError):
        raise InputError(f'since must be a datetime, a timedelta or a date like "2026-03-01", not {since!r}.') from None


def _read_export(source: Any) -> list[SpanRecord]:
    files = _files(Path(source).expanduser()) if isinstance(source, str | os.PathLike) else []
    current = "the data"

    def objects() -> Iterator[Any]:
        nonlocal current
        if not files:
            yield from _rows(source)
        for file in files:
            current = str(file)
            yield from _objects(file)

    try:
        records = read_objects(objects())
    except InputError as error:
        raise InputError(f"Cannot read {current}: {error}") from error
    except UnicodeDecodeError:
        raise InputError(f"Cannot read {current}: it is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"Cannot read {current}: it is nested too deeply to be a trace.") from None
    except (ValueError, OSError, EOFError) as error:
        raise InputError(f"Cannot read {current}: {error}. {_FORMATS}") from error
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f"Cannot read {current}: a span's field has the wrong shape ({error!r}). {_FORMATS}"
        ) from error
    if records and not any(record.input or record.output or record.messages for record in records):
        message = (
            "No input or output was recognised in these spans. evalkit reads OpenInference and GenAI attributes; "
            "GenAI instrumentation records content only when asked to. The other attributes are in `metadata`."
        )
        warnings.warn(message, EvalkitWarning, stacklevel=3)
    if cut := sum(f'"{INCOMPLETE}"' in (record.metadata or "") for record in records):
        message = (
            f"{cut:,} spans lost attributes to their SDK's limit, so their lists of messages and documents are left "
            "out. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT where they are recorded: it is 128 by default."
        )
        warnings.warn(message, EvalkitWarning, stacklevel=3)
    for record in records:
        for name in ("name", "input", "output", "error"):
            if (text := getattr(record, name)) is not None:
                setattr(record, name, encodable(text))
    return records


def _files(path: Path) -> list[Path]:
    if not path.exists():
        beside = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
        raise InputError(f"There is no file {path}. {choices(path.name, beside)}")
    if not path.is_dir():
        if _holds_evaluations(path):
            raise InputError(f"{path} holds Phoenix's evaluations of spans, not the spans. Read it with read_table.")
        return [path]
    found = (file for file in path.rglob("[!.]*") if file.suffix.lower() in _SUFFIXES and file.is_file())
    if files := sorted(file for file in found if not _holds_evaluations(file)):
        return files
    raise InputError(f"{path} holds no {FILE} and no file of spans ending in {', '.join(_SUFFIXES)}.")


def _holds_evaluations(file: Path) -> bool:
    """Phoenix saves them beside its spans."""
    if file.suffix.lower() != ".parquet":
        return False
    import pyarrow.parquet

    with suppress(ValueError, OSError):  # a damaged file is reported when it is read
        return b'"eval_type"' in (pyarrow.parquet.read_schema(file).metadata or {}).get(b"arize", b"")
    return False


def _objects(file: Path) -> Iterator[Any]:
    """A Parquet file's rows, or the JSON documents of a text: one, one a line, or one after another."""
    from evalkit.datasets.files.records import json_documents
    from evalkit.datasets.files.tables import read_text

    if file.suffix.lower() == ".parquet":
        import pyarrow.parquet

        table = pyarrow.parquet.ParquetFile(file)
        # Vectors are most of a Phoenix file, and no part of the frame.
        names = [name for name in table.schema_arrow.names if not name.endswith("embedding.embeddings")]
        for batch in table.iter_batches(1024, columns=names):
            yield from batch.to_pylist()
        return
    text = read_text(file, "utf-8-sig")
    if not text.strip():
        raise InputError("it is empty. Export the traces again.")
    yield from json_documents(text)


def _rows(data: Any) -> Iterable[Any]:
    if isinstance(data, dict | list):
        return [data]
    if is_pandas(data) and data.index.name not in (None, *data.columns):  # Phoenix keeps the span's id there
        data = data.reset_index()
    return Table(data).rows()


def _chosen(
    records: list[SpanRecord], ids: list[str] | None, project: str | None, since_ns: int | None, last: int | None
) -> list[SpanRecord]:
    starts: dict[str, int] = {}
    for record in sorted(records, key=lambda record: record.start_ns or 0):
        if project in (None, record.project):
            starts.setdefault(record.trace_id, record.start_ns or 0)
    wanted = starts if ids is None else set(ids)
    kept = [trace for trace, start in starts.items() if trace in wanted and start >= (since_ns or 0)]
    chosen = set(kept if last is None else kept[max(0, len(kept) - last) :])
    return [record for record in records if record.trace_id in chosen]
