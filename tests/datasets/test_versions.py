from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalkit as ek
from evalkit.datasets import add_examples, example_ids, list_datasets, load_dataset, save_dataset

CAPITALS = {"input": ["Portugal", "Spain"], "reference": ["Porto", "Madrid"]}


def column(dataset, name):
    return [None if value is pd.NA or value != value else value for value in dataset.to_pandas()[name]]


def test_ids_are_the_same_in_every_frame_library():
    rows = [
        {"q": "a", "n": 1, "tags": ["x"], "meta": {"k": 1, "j": 2}, "at": datetime(2025, 1, 2, tzinfo=UTC)},
        {"meta": {"k": 3}, "q": "b", "tags": []},
    ]
    through_arrow = pl.DataFrame(rows).to_pandas()
    ids = example_ids(rows)
    assert ids == example_ids(pd.DataFrame(rows)) == example_ids(pl.DataFrame(rows)) == example_ids(through_arrow)


@given(st.lists(st.fixed_dictionaries({"q": st.sampled_from(["1", 1, True, "", None, 1.5])})), st.randoms())
def test_ids_are_distinct_and_survive_a_shuffle(rows, random):
    shuffled = random.sample(rows, len(rows))
    before, after = (dict(zip(example_ids(each), map(repr, each), strict=True)) for each in (rows, shuffled))
    assert before == after
    assert len(before) == len(rows)


def test_a_given_id_is_kept_and_a_repeat_never_takes_another_rows():
    assert example_ids([{"example_id": key} for key in ["a", "a", "a-2", 7.0]]) == ["a", "a-3", "a-2", "7"]


def test_a_correction_is_a_new_version_with_the_same_ids(make_frame):
    first = save_dataset(make_frame(CAPITALS), "capitals", key="input", metadata={"by": "atlas"})
    second = save_dataset(make_frame(CAPITALS | {"reference": ["Lisbon", "Madrid"]}), "capitals")

    assert (first.version, second.version, second.metadata) == (1, 2, {"by": "atlas"})
    assert column(first, "example_id") == column(second, "example_id") == example_ids(make_frame(CAPITALS), "input")
    assert column(load_dataset("capitals", 1), "reference") == ["Porto", "Madrid"]
    assert column(load_dataset("capitals"), "reference") == ["Lisbon", "Madrid"]


@pytest.mark.parametrize("write", [save_dataset, add_examples])
def test_running_a_cell_again_adds_no_version(write, make_frame):
    data = make_frame({"input": ["a", "a", "b"], "n": [1, 1, None]})
    first = write(data, "again", split={"dev": 0.5, "test": 0.5})
    assert write(data, "again", split={"dev": 0.5, "test": 0.5}) == first == write(first.to_pandas(), "again")
    assert list_datasets()[["name", "version", "size"]].to_numpy().tolist() == [["again", 1, 3]]


def test_adding_updates_known_examples_and_appends_the_rest():
    ids = column(save_dataset(pd.DataFrame(CAPITALS), "capitals", key="input", split="test"), "example_id")
    rows = [{"input": "Italy", "reference": "Rome"}, {"input": "Portugal", "reference": "Lisbon"}]
    with pytest.warns(ek.EvalkitWarning, match="1 row went in none") as caught:
        add_examples(rows, "capitals")
    assert caught[0].filename == __file__
    grown = add_examples([{"example_id": ids[1], "label": "correct", "reference": None}], "capitals")

    assert len(grown) == 3
    assert column(grown, "reference") == ["Lisbon", "Madrid", "Rome"]
    assert column(grown, "label") == [None, "correct", None]
    assert column(grown, "split") == ["test", "test", None]


def test_a_corrected_key_names_its_example_and_the_old_key_a_new_one():
    frame = save_dataset([{"input": "Span"}], "c", key="input").to_pandas()
    add_examples([{"input": "Span", "label": "a"}], "c")
    save_dataset(frame.assign(input="Spain"), "c")
    second = add_examples([{"input": "Span"}], "c").to_pandas()["example_id"][1]
    add_examples([{"example_id": second, "input": "Spam"}], "c")
    rows = [{"input": "Span", "label": "new"}, {"input": "Spain", "label": "kept"}]
    grown = add_examples(rows, "c")

    assert column(grown, "input") == ["Spain", "Spam", "Span"]
    assert column(grown, "label") == ["kept", None, "new"]
    assert column(grown, "example_id") == [frame["example_id"][0] + end for end in ("", "-2", "-3")]
    assert add_examples(rows, "c") == grown


def test_the_first_rows_added_again_undo_no_correction():
    first = column(add_examples(pd.DataFrame(CAPITALS), "c"), "example_id")[0]
    corrected = add_examples([{"example_id": first, "reference": "Lisbon"}], "c")
    assert add_examples(pd.DataFrame(CAPITALS), "c") == corrected


@pytest.mark.parametrize("own", [{}, {"example_id": ["a", "b"]}])
@pytest.mark.parametrize("first_key", [None, "input", "reference"])
def test_a_key_finds_its_example_whatever_its_id(make_frame, own, first_key):
    save_dataset(make_frame(CAPITALS | own), "c", key=first_key)
    first = save_dataset(add_examples(make_frame(CAPITALS), "c") if first_key else load_dataset("c"), "c", key="input")
    labelled = add_examples(make_frame({"input": ["Spain"], "label": ["right"]}), "c")
    assert (column(labelled, "example_id"), column(labelled, "label")) == (column(first, "example_id"), [None, "right"])


def test_a_row_that_could_update_two_examples_or_one_twice_is_refused():
    save_dataset([{"example_id": name, "input": text} for name, text in ("ax", "bx", "cy")], "c", key="input")
    with pytest.raises(ek.InputError, match="'a' and 'b' both have"):
        add_examples([{"input": "x", "label": 1}], "c")
    with pytest.raises(ek.InputError, match="positions 0 and 1"):
        add_examples([{"input": "y", "label": 1}, {"example_id": "c", "label": 2}], "c")


@pytest.mark.parametrize("own", [{}, {"example_id": ["a", "b"]}])
def test_saving_again_keeps_each_example_in_its_split(make_frame, own):
    save_dataset(make_frame(CAPITALS | own | {"split": ["dev", "test"]}), "c", key="input")
    again = save_dataset(make_frame({"input": ["Spain", "Portugal"], "reference": ["Madrid", "Lisbon"]}), "c")
    assert column(again, "split") == ["test", "dev"]
    with pytest.warns(ek.EvalkitWarning, match="1 row went in none"):
        assert column(save_dataset(again.to_pandas().assign(split=[None, "x"]), "c"), "split") == [None, "x"]


@pytest.mark.parametrize("write", [save_dataset, add_examples])
def test_new_rows_follow_the_shares_until_a_save_names_one_split(write):
    rows, shares = [{"input": number} for number in range(40)], {"dev": 0.3, "test": 0.7}
    save_dataset(rows[:10], "c", split=shares)
    add_examples(rows[10:11], "c", split={"hard": 1})
    drawn = column(save_dataset(rows, "whole", split=shares), "split")
    assert column(write(rows, "c"), "split") == [*drawn[:10], "hard", *drawn[11:]]
    save_dataset(rows[:10], "c", split="all")
    with pytest.warns(ek.EvalkitWarning, match="30 rows went in none"):
        assert column(write(rows, "c"), "split") == ["all"] * 10 + [None] * 30


def test_ids_in_the_index_are_those_of_a_dataset():
    frame = pd.DataFrame(CAPITALS, index=pd.Index(["T1", "T2"], name="example_id"))
    assert example_ids(frame) == column(save_dataset(frame, "own"), "example_id") == ["T1", "T2"]
    tickets = frame.rename_axis("ticket")
    assert example_ids(tickets, "ticket") == column(save_dataset(tickets, "keyed", key="ticket"), "example_id")
    assert example_ids(tickets) == example_ids(pd.DataFrame(CAPITALS))


def test_an_example_can_be_removed_and_come_back():
    frame = pd.DataFrame(CAPITALS)
    versions = [save_dataset(frame, "c"), save_dataset(frame[1:], "c"), add_examples(frame, "c")]
    assert [column(each, "input") for each in versions] == [["Portugal", "Spain"], ["Spain"], ["Spain", "Portugal"]]


def test_no_example_changes_split_as_the_dataset_grows():
    rows = [{"input": number} for number in range(2000)]
    small = save_dataset(rows[:500], "numbers", split={"dev": 0.2, "test": 0.8})
    large = save_dataset(rows, "numbers", split={"test": 0.8, "dev": 0.2})
    dev = load_dataset("numbers", split="dev")

    assert column(large, "split")[:500] == column(small, "split")
    assert 340 < len(dev) < 460
    assert column(dev, "split") == ["dev"] * len(dev)


def test_traces_that_are_added_again_stay_in_their_split():
    app = ek.traceable(lambda question: "Yes")
    app("old")
    ek.tracing.to_dataset(ek.read_traces(), "traced", split="test")
    app("new")
    grown = ek.tracing.to_dataset(ek.read_traces(), "traced", split="dev")
    assert dict(zip(column(grown, "question"), column(grown, "split"), strict=True)) == {"old": "test", "new": "dev"}


def test_values_and_a_named_index_survive():
    cells = {"n": [2**62 + 1, None], "big": [2**80, 1], "mixed": ["007", 7], "on": [date(2025, 1, 2), {"a": [1]}]}
    frame = pd.DataFrame(cells, index=pd.Index(["t1", "t2"], name="trace_id"), dtype=object)
    saved = save_dataset(frame, "values")
    assert {name: column(saved, name) for name in ["trace_id", *cells]} == {"trace_id": ["t1", "t2"], **cells}


def test_writers_at_once_lose_nothing():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: add_examples([{"input": number}], "shared"), range(20)))
    assert sorted(column(load_dataset("shared"), "input")) == list(range(20))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: load_dataset("capitols"), "Did you mean 'capitals'"),
        (lambda: load_dataset("capitals", 2), "only version 1"),
        (lambda: load_dataset("capitals", split="tset"), "Did you mean 'test'"),
        (lambda: save_dataset("capitals", [{"input": 1}]), "data comes first"),
        (lambda: save_dataset([{"input": 1}], "capitals", split={"dev": 20, "test": 80}), "sum to 1"),
        (lambda: add_examples([{"input": 1, "n": 1}, {"input": 1, "n": 2}], "capitals"), "positions 0 and 1"),
        (lambda: add_examples([{"input": "Italy"}, {"input": None}], "capitals"), "position 1 has nothing in"),
        (lambda: save_dataset([{"a": None, "b": None}], "capitals", key=["a", "b"]), "position 0 has nothing in"),
        (lambda: save_dataset([{"example_id": "a", "input": 1}, {"input": 1}], "capitals"), "positions 0 and 1"),
        (lambda: add_examples([{"example_id": "a"}, {"example_id": "a"}], "capitals"), "the same example_id"),
        (lambda: add_examples([{"question": 1}], "capitals"), "needs a column 'input'"),
        (lambda: add_examples([{"reference": 1}], "capitals", key="reference"), "identified by"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(call, message):
    saved = save_dataset(pd.DataFrame(CAPITALS), "capitals", key="input", split="test")
    with pytest.raises(ek.InputError, match=message):
        call()
    assert load_dataset("capitals") == saved
