"""Reading back the labels that people gave in `widgets.labelling_queue`."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, combinations, takewhile
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from evalkit.core.cells import counted, plain
from evalkit.core.errors import InputError, choices
from evalkit.core.frames import Table
from evalkit.core.output import frame_like
from evalkit.core.pairing import paired
from evalkit.datasets.ids import digest
from evalkit.stats import Agreement, agreement
from evalkit.stats.inputs import aligned, warn
from evalkit.store.labels import Label, LabelSet, label_set

if TYPE_CHECKING:
    import pandas as pd

_CONSTANTS = {cell: digest({"cell": cell}) for cell in (None, False, True)}


def load_labels(name: str, data: Any, *, random_only: bool = True, labeller: str | None = None) -> Any:
    """The stored labels of each row of `data`, found by the content that the labeller saw.

    By default only the labels that make a random sample of this very `data` are given, so the result is safe to pass
    to `estimate_rate`. Rows picked for being doubtful, or labelled within a hand-picked part of `data`, are null.

    Args:
        name: The queue's name.
        data: A pandas or polars frame, or a list of dicts, in any row order.
        random_only: False gives every label: right for finding and fixing a judge's mistakes, wrong for a rate.
        labeller: Take one person's labels. By default the majority's, and in a tie the one given first.

    Returns:
        The same kind of frame, with the same rows and index, and the columns `label`, `note`, `labellers` (how many
        gave a label) and `disputed` (whether they differ). All are null for a row with no label.
    """
    table, stored = Table(data), label_set(name)
    ids = row_ids(table, stored.columns)
    by_row = defaultdict(list)
    for label in _labels(stored, labeller):
        by_row[label.row_id].append(label)
    given = {row: by_row[row] for row in ids if row in by_row}
    if by_row and not given:
        warn(f"This data has no row of the {len(by_row):,} labelled in {name!r}, by {list(stored.columns)}.")
    kept = _random_sample(ids, given) if random_only else given
    if left_out := sum(any(one.label for one in given[row]) for row in given.keys() - kept.keys()):
        warn(
            f"{counted(left_out, 'labelled row')} {'is' if left_out == 1 else 'are'} left out, because labels that are "
            "not a random sample of this data would bias a rate. "
            "Label on in random order over this whole frame, or pass random_only=False to get them all."
        )
    rows = [_consensus(kept[row]) if row in kept else (None,) * 4 for row in ids]
    label_, note, count, disputed = zip(*rows, strict=True) if rows else [()] * 4
    columns: dict[str, Any] = {"label": ("text", label_), "note": ("text", note), "labellers": ("int", count)}
    return frame_like(table, columns | {"disputed": ("bool", disputed)})


def read_log(name: str) -> pd.DataFrame:
    """Every standing choice, oldest first, with no need for the data.

    The columns are those that the labeller saw, then `row_id`, `labeller`, `label` (null for a skip), `note`, `order`
    and `time`. A shown column with one of those names becomes `row_{name}`.
    """
    import pandas as pd

    stored = label_set(name)
    labels, rows = stored.labels(), stored.rows()
    own: dict[Any, Any] = {
        column: [getattr(label, column) for label in labels]
        for column in ("row_id", "labeller", "label", "note", "order")
    }
    own["time"] = pd.to_datetime([label.time_ns for label in labels], unit="ns", utc=True)
    shown = {
        f"row_{column}" if column in own else column: [rows[label.row_id][column] for label in labels]
        for column in stored.columns
    }
    return pd.DataFrame(shown | own)


def labeller_agreement(name: str) -> dict[tuple[str, str], Agreement]:
    """For each pair of labellers, their `Agreement` on the rows that both labelled. The first stands as the truth."""
    stored = label_set(name)
    given: dict[str, dict[str, str]] = defaultdict(dict)
    for label in stored.labels():
        if label.label is not None:
            given[label.labeller][label.row_id] = label.label
    pairs = {}
    for one, other in combinations(sorted(given), 2):
        if shared := [row for row in given[one] if row in given[other]]:
            first, second = ([given[labeller][row] for row in shared] for labeller in (one, other))
            pairs[one, other] = agreement(first, second, labels=stored.rails)
    return pairs


def column_of(table: Table, given: Any, argument: str) -> Any:
    """An argument that is a column's name or a column of values, as a column in the order of the table's rows."""
    if not isinstance(given, str):
        (values,) = aligned(**{argument: given})
        return paired(table.native, values, ("the data", argument))
    table.need(given, argument)
    return table.column(given) if table.kind == "list" else table.native[given]


def row_ids(table: Table, columns: Sequence[Any]) -> list[str]:
    """A distinct digest of each row's cells in these columns. Sorted by it, rows are in the queue's random order.

    Unlike an example's id, it ignores `example_id`: a label on one output says nothing about the next output for the
    same example. Stored labels are found by it, so it must never change.
    """
    for name in columns:
        table.need(name, "This set of labels")
    chunks = table.chunks(sorted(columns, key=str))
    ids: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for row in chain.from_iterable(zip(*map(_texts, chunk), strict=True) for chunk in chunks):
        key = _digest("\x1f".join(row))
        if key in ids:  # a repeat takes its own place in the order, or repeated rows would be oversampled
            repeats[key] += 1
            key = _digest(f"{key}\x1d{repeats[key]}")
        ids[key] = None
    return list(ids)


def _texts(cells: list[Any]) -> list[str]:
    """`_text` of each cell."""
    kinds = set(map(type, cells))
    if kinds == {str}:
        return cells
    if not kinds <= {float, type(None)}:
        return list(map(_text, cells))
    # orjson spells a float as Python does, many times faster, unless it is whole, tiny or not finite.
    numbers = np.array(cells, dtype=float)
    texts = ("\x1c" + orjson.dumps(cells)[1:-1].decode().replace(",", ",\x1c")).split(",")
    for position in np.flatnonzero((numbers == np.floor(numbers)) | ~(abs(numbers) >= 1e-4)).tolist():
        texts[position] = _text(cells[position])
    return texts


def _text(cell: Any) -> str:
    """Text and numbers as they are, lists of texts joined, and the rest as a digest that frame libraries agree on."""
    if type(cell) is str:
        return cell
    if type(cell) in (int, float):
        return f"\x1c{int(cell) if cell % 1 == 0 else cell}"
    if cell is None or type(cell) is bool:
        return _CONSTANTS[cell]
    if type(cell) is list and all(type(item) is str for item in cell):
        return "\x1e".join(cell)
    return digest({"cell": plain(cell)})


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:20]


def _random_sample(ids: list[str], given: dict[str, list[Label]]) -> dict[str, list[Label]]:
    """The rows from the start of the random order up to its first gap, and no further than the random queue went.

    A doubtful row within that stretch counts: the random queue passed over it only because it had a label, and a
    sample without it would lack the hard rows. Once every row has been seen, the order no longer matters.
    """
    sample = list(takewhile(given.__contains__, sorted(ids)))
    while 0 < len(sample) < len(ids) and all(label.order != "random" for label in given[sample[-1]]):
        sample.pop()
    return {row: given[row] for row in sample}


def _labels(stored: LabelSet, labeller: str | None) -> list[Label]:
    labels = stored.labels()
    labellers = dict.fromkeys(label.labeller for label in labels)
    if labeller is not None and labeller not in labellers:
        raise InputError(f"{labeller!r} has no labels in {stored.name!r}. {choices(labeller, labellers)}")
    return [label for label in labels if labeller in (None, label.labeller)]


def _consensus(labels: list[Label]) -> tuple[Any, ...]:
    votes = Counter(label.label for label in labels if label.label is not None)
    note = "\n".join(label.note for label in labels if label.note) or None
    if not votes:
        return None, note, None, None
    return votes.most_common(1)[0][0], note, votes.total(), len(votes) > 1
