import math
import sqlite3
from contextlib import closing
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from evalkit.core.frames import Table
from evalkit.datasets import add_examples, example_ids, load_dataset, save_dataset
from evalkit.labels import row_ids


@pytest.fixture(autouse=True)
def stored(home, request):
    home.mkdir()
    sample = Path(__file__).parents[1] / f"formats/datasets-{getattr(request, 'param', 1)}.sql"
    with closing(sqlite3.connect(home / "datasets.sqlite")) as file:
        file.executescript(sample.read_text(encoding="utf-8"))


def test_every_version_opens_and_ids_and_splits_are_still_drawn_alike():
    first = load_dataset("capitals", 1)
    again = save_dataset(first.to_pandas()[["input", "reference"]], "new", key="input", split={"dev": 0.5, "test": 0.5})
    grown = add_examples([{"input": "Spain", "label": "correct"}], "capitals")

    assert first.metadata == {"by": "atlas"}
    assert first.to_pandas().equals(again.to_pandas())
    assert (grown.version, list(grown.to_pandas()["reference"])) == (3, ["Lisbon", "Madrid"])


@pytest.mark.parametrize("stored", [2], indirect=True)
def test_the_second_format_keeps_its_shares_and_finds_its_keys():
    grown = add_examples([{"input": "Portugal", "label": "right"}, {"input": "Spain"}], "capitals").to_pandas()
    assert grown[["example_id", "split", "label"]].fillna("").to_numpy().tolist() == [
        ["pt", "test", "right"],
        ["a7d532760e5cf0d0", "dev", ""],
    ]


def test_every_kind_of_value_is_read():
    frame = load_dataset("values").to_pandas()
    assert frame["values"][0] == [
        *("\ud800", 2**70, math.inf, {1: (2,)}, {3}, frozenset({4})),
        *(datetime(2025, 1, 2, tzinfo=ZoneInfo("Europe/Lisbon")), pd.Timestamp(1), date(2025, 1, 2), time(3, 4)),
        *(timedelta(1, 2, 3), Decimal("1.10"), UUID(int=5), b"\xff"),
    ]
    assert example_ids(frame[["values"]]) == list(frame["example_id"])


def test_ids_of_numbers_are_those_that_were_stored(make_frame):
    ids = {
        0.1: ("2b018c1708c1cc2f", "253a415f323634f0a681"),
        -1 / 3: ("8322f0093ef8e427", "f4efe987afeac948188a"),
        1e-4: ("dabf62dd3991a10b", "b9dfe29502033602741a"),
        9.9e-5: ("aceebb0266bd6a3e", "c58766d31a1ea3115a5c"),
        1e-7: ("43c8e92bd5552bd4", "2ee0db72f8b8443f24ad"),
        2.0: ("5e2b030a4a0f1582", "361a93123800126fecef"),
        1e15 + 0.5: ("e3d52564c6b7ee9d", "a1b63a316d911dc238c3"),
        1e22: ("52dfd21e414d49fe", "40175aaf87cffc7ee7dd"),
        float("inf"): ("b6cfe80dd90b3982", "bff7d5960732caba5984"),
        None: ("44136fa355b3678a", "82903115dd5ab60995c6"),
    }
    frame = make_frame({"x": list(ids)})
    assert list(zip(example_ids(frame), row_ids(Table(frame), ["x"]), strict=True)) == list(ids.values())
