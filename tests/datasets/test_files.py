import csv
import gzip
import json
import re
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import zip_longest

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evalkit as ek
from evalkit.core.frames import Table
from evalkit.datasets.files import splitting, tables

FORMATS = ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"]
ROWS = [
    {"id": "007", "answer": "None", "score": 0.5, "votes": 3},
    {"id": "120", "answer": "N/A", "score": 1.25, "votes": None},
    {"id": "121", "answer": "Łódź 東京", "score": 2.0, "votes": 14},
]
CLEAN = "id,answer,score,votes\n007,None,0.5,3\n120,N/A,1.25,\n121,Łódź 東京,2,14\n"


def rows(frame):
    return list(Table(frame).rows())


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return ek.read_table(tmp_path / name, **options)

    return read


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook()
        for name, lines in sheets.items():
            sheet = book.create_sheet(name)
            for line in lines:
                sheet.append(line)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    "above",
    [
        "",
        "\ufeff",
        "\n\n",
        "Results\n",
        "Results of the review,,,\n,,,\n",
        "Results, March 2025\n",
        "Review\nExported:,2025-03-01\n\n",
        "# one\n# two\n",
        "Exported,2026-01-01,,\n",
        "Rows,3,,\nModel,mini,,\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, above, separator):
    messy = (above + CLEAN.replace("\n120", "\n\n,,,\n120") + " \n").replace(",", separator).replace("\n", "\r\n")
    pd.testing.assert_frame_equal(read(messy), read(CLEAN))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace("1.25,", "1.25"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("121,", "id,answer,score,votes\n121,"),
        "sep=;\n" + CLEAN.replace(",", ";"),
    ],
)
def test_cells_have_the_right_values(read, content):
    assert rows(read(content)) == ROWS


@pytest.mark.parametrize(
    "cells",
    [["true", "false"], ["null", "NaN"], ["1", "N/A"], ["+351912"], ["12e4"], ["1,000"], ["9" * 20], ["01/02/2024"]],
)
@pytest.mark.parametrize("separator", ",;")
def test_what_is_not_plainly_a_number_stays_as_typed(read, cells, separator):
    content = f"n{separator}answer\n" + "".join(f'1{separator}"{cell}"\n' for cell in cells)
    assert list(read(content)["answer"]) == cells


@pytest.mark.parametrize("separator", ",;\t")
def test_a_title_with_a_comma_is_not_the_header_of_two_columns(read, separator):
    assert rows(read("Results, March\n\n" + "q|a\nx|y\n".replace("|", separator))) == [{"q": "x", "a": "y"}]


def test_a_titles_comma_is_not_the_separator(read):
    assert rows(read("Run 3, March\nq;a\nWhen?;Soon, I hope\n")) == [{"q": "When?", "a": "Soon, I hope"}]


def test_one_column_is_not_cut_at_its_punctuation(read):
    answers = ["First; second", "a | b", "third"]
    assert list(read("\n".join(["answer", *answers]))["answer"]) == answers
    assert list(read("answer\nYes, it is\nNo, not so", "table.tsv")["answer"]) == ["Yes, it is", "No, not so"]


@pytest.mark.parametrize("mark", ",;|\t")
@pytest.mark.parametrize("name", ["question", "Test prompts", "# of tries"])
@pytest.mark.parametrize(
    "texts", [["Why?", "How?", "What does ls|wc do?"], ["Run ls|wc"], ["Why?", "How?", "x|y", "1|2"], [None, "a|b"]]
)
def test_a_few_marks_do_not_cut_one_column(read, name, texts, mark):
    frame = pd.DataFrame({name: [text and text.replace("|", mark) for text in texts]})
    assert rows(read(frame.to_csv(index=False))) == rows(frame.dropna())


WORDS = ["Why?", "ls", "label", "é", "1", "3.10", "=", "-", "#", " ", ",", ";", "|", "\t", '"', "'", "\n", "\r\n"]


@settings(max_examples=200)
@given(
    names=st.lists(st.sampled_from(["question", "Answer", "a", "b", "My text"]), min_size=1, max_size=3, unique=True),
    data=st.data(),
)
def test_any_texts_that_pandas_wrote_come_back(read, names, data):
    text = st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map("".join).filter(str.strip)
    written = data.draw(st.lists(st.fixed_dictionaries(dict.fromkeys(names, text)), min_size=1, max_size=6))
    content = pd.DataFrame(written, columns=names).to_csv(index=False)
    assert rows(read(content, text=True, header=1)) == written
    if len(names) > 1 or all(sum(mark in row[names[0]] for row in written) < 2 for mark in ";|\t"):
        assert rows(read(content, text=True)) == written
    elif names[0] in ("question", "Answer"):  # under another name, these bytes may well be a title over a table
        with suppress(ek.InputError):
            assert rows(read(content, text=True)) == written


@pytest.mark.parametrize("above", ["sep=,\n", "# Exported today\n# From the app\n"])
def test_notes_above_one_column_are_skipped(read, above):
    assert rows(read(above + "question\nWhy?\n")) == [{"question": "Why?"}]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("title", ["Evaluation results", "Q3 report", "Export", "评估结果", "A\nB\nC", "Output\n"])
@pytest.mark.parametrize("names", [("city", "country"), ("#", "Q (en)"), ("2024 run", "问题")])
def test_a_title_over_a_table_of_texts_is_skipped(read, title, names, separator):
    cells = [("first", "question"), ("Rome", "Italy")]
    content = "\n".join([title, *map(separator.join, [names, *cells])])
    assert rows(read(content)) == [dict(zip(names, row, strict=True)) for row in cells]


def test_uneven_rows_are_a_table_under_a_phrase_and_one_column_under_a_usual_name(read):
    assert list(read("Results of the review\na;b;c\nx;y\nx;y\n")) == ["a", "b", "c"]
    assert list(read("label\na;b\nc;d\ne\n")["label"]) == ["a;b", "c;d", "e"]
    assert list(read("Output\nquestion,answer\nWhy?,So\n")) == ["question", "answer"]
    assert list(read("Export\nquestion;answer\n")) == ["question", "answer"]


def test_a_title_over_names_of_any_kind_is_skipped(read):
    assert rows(read("Ergebnisse\nFrage;Punkte\nWann?;0,5\n")) == [{"Frage": "Wann?", "Punkte": 0.5}]
    assert rows(read("text\nParis;France\nRom;Italien\n", header=2)) == [{"Paris": "Rom", "France": "Italien"}]
    assert list(read("question,answer,\nWhy?,So,odd\nHow?,Thus,fine\n")) == ["question", "answer", "column_3"]


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
@pytest.mark.parametrize(
    "texts",
    [["3.10", "3.1"], ["3.10", "3.11"], ["-1.00"], ["3,10", "3,1"], ["0,5"], ["1,200", "950"], ["3." + "1" * 20]],
)
def test_texts_that_look_like_numbers_come_back(tmp_path, suffix, texts):
    for written in ([{"answer": text} for text in texts], [{"a": text, "n": 0.5} for text in texts]):
        ek.write_table(written, tmp_path / f"a.{suffix}")
        is_like_any_file = suffix == "tsv" and written == [{"answer": "0,5"}]
        assert rows(ek.read_table(tmp_path / f"a.{suffix}")) == ([{"answer": 0.5}] if is_like_any_file else written)


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("python,cost\n3.9,1.50\n3.10,2.00\n", [["3.9", "3.10"], [1.5, 2]]),
        ("id,price\n1,9.5\n2,19.90\n3,9.50\n", [[1, 2, 3], [9.5, 19.9, 9.5]]),
        ("a,b,c\n0.5,0.50,9.5\n0.80,1.0,19.90\n0.75,0.5,2\n", [[0.5, 0.8, 0.75], [0.5, 1, 0.5], [9.5, 19.9, 2]]),
        ("id;a\n1;0,5\n2;0,80\n", [[1, 2], [0.5, 0.8]]),
        ("app version,part,a\n3.10,3.1,2\n3.11,3.10,2.0\n", [["3.10", "3.11"], ["3.1", "3.10"], [2, 2]]),
        ('"id","score"\r\n"1","0.50"\r\n"2","0.75"\r\n', [[1, 2], [0.5, 0.75]]),
        ("Gold answer,reference\n3.10,0.5\n3.11,2\n", [["3.10", "3.11"], [0.5, 2]]),
        ("docs\tprice\n3,10\t1,200\n3,1\t950\n", [["3,10", "3,1"], ["1,200", "950"]]),
        ("share\tprice\n0,5\t1,200\n0,25\t950\n", [[0.5, 0.25], ["1,200", "950"]]),
        ("share;cost;time\r\n0,5;1,50;1,234\r\n1;2,00;2,500\r\n", [[0.5, 1], [1.5, 2], [1.234, 2.5]]),
        ('"a","b"\n"1.50","1E-05"\n"2",".5"\n', [[1.5, 2], [1e-5, 0.5]]),
        ('"a","b"\r\n1.50,"1"\r\n2.00,"2"\r\n', [[1.5, 2], [1, 2]]),
    ],
)
def test_only_answers_versions_and_numbering_keep_their_zeros(read, content, columns):
    assert list(read(content).to_dict("list").values()) == columns


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("names", [["label"], ["label", "note"]])
def test_a_row_of_nulls_comes_back(tmp_path, suffix, names):
    written = [dict.fromkeys(names, cell) for cell in (None, 1, None, 2, None)]
    if suffix not in ("csv", "tsv"):  # with no bare number, these could be any program's files
        written = [dict.fromkeys(names, cell) for cell in (None, "a", None, "b", None)]
    ek.write_table(written, tmp_path / f"a.{suffix}")
    assert rows(ek.read_table(tmp_path / f"a.{suffix}")) == written


def test_empty_rows_that_people_left_are_skipped(read, workbook, tmp_path):
    assert len(ek.read_table(workbook(data=[["a", "b"], [1, 2], [], [3, 4]]))) == 2
    assert rows(read('"a"\r\n"\'=x"\r\n\r\n""\r\n\r\n')) == [{"a": "=x"}]
    assert rows(read('"id","text"\r\n"1","a"\r\n"",""\r\n"2","b"\r\n')) == rows(read("id,text\n1,a\n2,b\n"))
    ek.write_table([{"a": 1}, {"a": None}], tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    book.active["A9"], book.properties.lastModifiedBy = 2, "Excel"
    book.save(tmp_path / "a.xlsx")
    assert list(ek.read_table(tmp_path / "a.xlsx")["a"]) == [1, 2]


@pytest.mark.parametrize("ids", [[101, 102, 103], [0, 1, 2], [7, 3, 5], ["a", "b", "c"]])
def test_a_named_index_in_pandas_parquet_is_a_column(read, ids):
    frame = pd.DataFrame({"id": ids, "q": list("xyz")})
    assert rows(read(frame.set_index("id").to_parquet(), "a.parquet")) == rows(frame)
    assert list(read(frame.to_parquet(), "a.parquet")) == ["id", "q"]


@pytest.mark.parametrize("ids", [[101, 102], [-1, 1], ["007", "008"], ["a", "b"], ["q1", "q2"]])
@pytest.mark.parametrize("orient", ["columns", "split", "index"])
@pytest.mark.parametrize("columns", [{"answer": ["x", "y"]}, {"city": ["x", "y"], "size": [1, 2.5]}])
def test_an_index_in_pandas_json_is_the_column_key(read, ids, orient, columns):
    found = read(pd.DataFrame(columns, index=ids).to_json(orient=orient), "a.json")
    assert found.to_dict("list") == {"key": list(map(str, ids)) if orient == "index" else ids} | columns


@pytest.mark.parametrize("names", [("ask", "gold"), ("question", "answer"), ("user_input", "Gold")])
@pytest.mark.parametrize(
    "cases", [("empty_input", "long"), ("context_test", "bad_input"), ("no_input", "bad_input"), ("refund", "login")]
)
def test_named_cases_are_rows(read, cases, names):
    written = {case: {name: f"{case} {name}" for name in names} for case in cases}
    assert rows(read(json.dumps(written), "a.json")) == [{"key": case} | row for case, row in written.items()]


@pytest.mark.parametrize(("case", "names"), [("context", ["ask", "gold"]), ("empty_input", ["turn1", "turn2"])])
def test_one_name_does_not_turn_cases_into_columns(read, case, names):
    with pytest.raises(ek.InputError, match="Its columns may be"):
        read(json.dumps(dict.fromkeys([case, "long"], dict.fromkeys(names, "a"))), "a.json")


def test_an_index_does_not_replace_a_column_named_key(read):
    assert rows(read('{"key": {"5": "a"}}', "a.json")) == [{"_key": 5, "key": "a"}]


def test_a_stray_quote_in_an_unquoted_tsv_swallows_no_row(read):
    assert list(read('n\ttext\n1\t"opens\n2\tplain\n3\tcloses"\n', "a.tsv")["text"]) == ['"opens', "plain", 'closes"']
    assert list(read('n\ttext\n1\t"two\nlines"\n2\t"a ""b"""\n', "a.tsv")["text"]) == ["two\nlines", 'a "b"']


def test_a_row_of_totals_is_left_out_with_a_warning(read):
    with pytest.warns(ek.EvalkitWarning, match="Row 5 holds totals"):
        assert rows(read(CLEAN + "Total,,3.75,17\n")) == ROWS
    assert len(read("word,count\nSum,1\nPart,2\nTotal,3\n")) == 3


def test_options_settle_what_cannot_be_told(read):
    assert rows(read("a;b\n1.200;é\n".encode("cp1252"), text="a", encoding="cp1252")) == [{"a": "1.200", "b": "é"}]
    assert rows(read("x:y\na:b\n1:2\n", header=2, separator=":")) == [{"a": 1, "b": 2}]
    assert rows(read(gzip.compress(CLEAN.encode()), "TABLE.CSV.GZ")) == ROWS
    assert len(read("a,b\n1," + "long " * 100_000)["b"][0]) == 500_000


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("q,a\nWhy?,Yes\nWell, why?,No\n", "a.csv", "Row 3 has 3 cells"),
        ('q,a\n1,"never closed\n2,b\n', "a.csv", "Row 2 has a stray or unclosed quote"),
        ("question\nWell, why?\nSo, how?\n", "a.csv", "title or the name of the only column"),
        ("answer\nParis,France\nRome,Italy\n", "a.csv", "title or the name of the only column"),
        ("answer\nParis;France\nRome;Italy\n", "a.csv", "For a title, pass header=2. For one .* header=1"),
        ("```csv\nid,answer\n1,a\n2,b\n```\n", "a.csv", "For a title, pass header=2"),
        ("Exported,today,\nq,a,verdict\nx,y,z\n", "a.csv", "row 1 or in row 2"),
        ("Model,gpt,\nJudge,mini,\nq,a,verdict\nx,y,z\nx,y,z\n", "a.csv", "row 1 or in row 3"),
        ("Exported,2026-01-01\nquestion,answer\nx,y\n", "a.csv", "row 1 or in row 2"),
        ('{"city": {"pt": "Lisbon"}, "river": {"pt": "Tagus"}}', "a.json", "Its columns may be"),
        ("Rows,,Judge,\nq,a,label,score\nx,y,z,1\n", "a.csv", "row 1 or in row 2"),
        ("My questions\n\nquestion\nWhy?\n", "a.csv", "row 1 or in row 3"),
        ("Results, March\nq,a\nx,y\n", "a.csv", "row 1 or in row 2"),
        ("a\tb\n1.200\t1.234,5\n", "a.tsv", "decimals or thousands"),
        ("a,a\n1,2\n", "a.csv", "2 columns named 'a'"),
        ("a;b\n1.200;x\n", "a.csv", "decimals or thousands"),
        ("a,b\né,1\n".encode("cp1252"), "a.csv", "Save it as UTF-8"),
        ("\n", "a.csv", "empty"),
        ("", "a.jsonl", "empty"),
        ('{"a": 1}\n{"a": 2,}\n', "a.jsonl", "Line 2 is not valid JSON"),
        pytest.param(json.dumps([{key: 1} for key in range(20_000)]), "a.json", "distinct keys", id="sparse"),
        ("[1, 2]", "a.json", "Row 1 is 1"),
        pytest.param("[" * 100_000, "a.json", "nested", id="deep"),
        ('{"train": [{"a": 1}], "test": [{"a": 2}]}', "a.json", "each hold rows"),
        ("a,b", "a.xlsx", "not a zip file"),
        ("a,b", "a.parquet", "Cannot read"),
        ("a,b", "a.xls", "known format"),
    ],
)
def test_a_broken_or_ambiguous_file_gets_its_cause(read, content, name, message):
    with pytest.raises(ek.InputError, match=message):
        read(content, name)


def test_a_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 1000)
    with pytest.raises(ek.InputError, match="Split it"):
        read(gzip.compress(b"a\n" * 1000), "a.csv.gz")


@pytest.mark.parametrize("orient", ["records", "columns", "split", "table"])
def test_json_as_pandas_writes_it(read, orient):
    assert rows(read(pd.DataFrame(ROWS).to_json(orient=orient), "a.json")[list(ROWS[0])]) == ROWS


@pytest.mark.parametrize(
    "document", [{"version": 2, "data": ROWS}, {name: [row[name] for row in ROWS] for name in ROWS[0]}]
)
def test_json_that_is_wrapped_or_by_column(read, document):
    assert rows(read(json.dumps(document, indent=2), "a.json")) == ROWS


def test_one_json_row_keeps_its_fields_beside_a_list_of_messages(read):
    row = {"question": "Why?", "messages": [{"role": "user"}]}
    assert rows(read(json.dumps(row), "a.jsonl")) == [row]


def test_a_sheet_is_found_beside_notes_and_under_a_title(workbook):
    lines = [[None, "Review"], [], *([None, *line] for line in [ROWS[0], *(row.values() for row in ROWS)])]
    assert rows(ek.read_table(workbook(notes=[["Read me"], ["Made in March"]], data=lines))) == ROWS


def test_a_number_shown_with_leading_zeros_keeps_them(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "code", 7
    book.active["A2"].number_format = book.active["XFD900"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    assert rows(ek.read_table(tmp_path / "a.xlsx")) == [{"code": "007"}]


def test_two_tables_need_a_sheet_named(workbook):
    path = workbook(dev=[["a", "b"], [1, 2]], test=[["a", "b"], [3, "=never run"]])
    with pytest.raises(ek.InputError, match="'dev', 'test'"):
        ek.read_table(path)
    assert rows(ek.read_table(path, sheet="test")) == [{"a": 3, "b": "=never run"}]


@pytest.mark.parametrize("suffix", FORMATS)
def test_each_kind_of_frame_comes_back(make_frame, suffix, tmp_path):
    ek.write_table(make_frame({name: [row[name] for row in ROWS] for name in ROWS[0]}), tmp_path / f"new/a.{suffix}")
    assert rows(ek.read_table(tmp_path / f"new/a.{suffix}")) == ROWS


PIECES = ["=", "-", "'", '"', ",", ";", "\t", "\n", "\r", " ", "a", "é", "\x1b", "_x0041_", "#N/A", "\u2028"]


@pytest.mark.parametrize("suffix", FORMATS)
@settings(max_examples=30)
@given(texts=st.lists(st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join), min_size=1, max_size=5))
def test_any_text_comes_back(suffix, tmp_path, texts):
    written = [{"n": -number, "=text": text} for number, text in enumerate(texts)]
    ek.write_table(written, tmp_path / f"a.{suffix}")
    assert rows(ek.read_table(tmp_path / f"a.{suffix}")) == written


def test_no_export_holds_a_formula(tmp_path):
    texts = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1"]
    for suffix in ("csv", "xlsx"):
        ek.write_table([{"=A1": text} for text in texts], tmp_path / f"a.{suffix}")
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8") as file:
        assert list(csv.reader(file)) == [[f"'{text}"] for text in ["=A1", *texts]]
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in ["=A1", *texts]]


@pytest.mark.parametrize(
    "content",
    [
        "n,answer\n1,'-ing' ends it\n",
        '"n","answer"\n"x","\'-ing\' ends it"\n',
        '"n","answer"\r\nx,"\'-ing\' ends it"\r\n',
        '"n","answer"\r\n"=x","\'-ing\' ends it"\r\n',
    ],
)
def test_another_programs_apostrophe_is_kept(read, content):
    assert list(read(content)["answer"]) == ["'-ing' ends it"]


def test_a_wide_file_that_is_nearly_an_export_is_read(read):
    assert read(",".join(f'"c{n}"' for n in range(200)) + "\r\n" + "1," * 199 + "x\r\n").shape == (1, 200)


def test_parquet_keeps_every_value_and_a_named_index(tmp_path):
    columns = {
        "chunks": [["a"], []],
        "mixed": ["007", 7],
        "arguments": [{"a": 1}, {"b": "x"}],
        "empty": [{}, {}],
        "big": [2**70, None],
        "at": [datetime(2025, 1, 2, tzinfo=UTC), None],
    }
    frame = pd.DataFrame(columns, index=pd.Index([4, 4], name="query_id"))
    ek.write_table(frame, tmp_path / "a.parquet")
    assert rows(ek.read_table(tmp_path / "a.parquet")) == rows(frame.reset_index())
    assert pl.read_parquet(tmp_path / "a.parquet")["chunks"].to_list() == columns["chunks"]


def test_structures_are_json_in_text_formats(tmp_path):
    written = [{"scores": np.array([0.5, np.nan]), "on": date(2025, 1, 2)}]
    for suffix, scores in [("jsonl", [0.5, None]), ("csv", "[0.5, null]")]:
        ek.write_table(written, tmp_path / f"a.{suffix}")
        assert rows(ek.read_table(tmp_path / f"a.{suffix}")) == [{"scores": scores, "on": "2025-01-02"}]


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    ek.write_table(ROWS, tmp_path / "a.xlsx")
    with pytest.raises(ek.InputError, match="Excel holds 32,767"):
        ek.write_table([{"text": "a" * 40_000}], tmp_path / "a.xlsx")
    assert rows(ek.read_table(tmp_path / "a.xlsx")) == ROWS
    assert [path.name for path in tmp_path.iterdir()] == ["a.xlsx"]


def test_trec_files(tmp_path):
    (tmp_path / "qrels").write_text("# note\n007 0 a#1 -1\r\n\n")
    (tmp_path / "run").write_text("007\tQ0\ta#1\t1\t0.5\ttag and more\n")
    (tmp_path / "both").write_text("1 0 a 1\n1 Q0 a 1 0.5 tag\n")
    assert rows(ek.datasets.read_trec(tmp_path / "qrels")) == [{"query_id": "007", "doc_id": "a#1", "relevance": -1}]
    assert rows(ek.datasets.read_trec(tmp_path / "run")) == [{"query_id": "007", "doc_id": "a#1", "score": 0.5}]
    with pytest.raises(ek.InputError, match="Line 2"):
        ek.datasets.read_trec(tmp_path / "both")


@pytest.mark.data
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("wikiqa/WikiQA-test.tsv", (6165, 7)),
        ("nq301/NQ301_BEM.tsv", (1490, 6)),
        ("toxicity/surge_toxicity_en.csv", (1000, 2)),
        ("scifact/corpus.jsonl.gz", (5183, 4)),
    ],
)
def test_public_files_keep_all_their_rows(data_dir, name, shape):
    assert ek.read_table(data_dir / name).shape == shape


@given(
    cells=st.lists(
        st.lists(st.lists(st.sampled_from([*PIECES, "\r\n", "\ufeff"]), max_size=4).map("".join), max_size=3),
        max_size=8,
    ),
    piece=st.sampled_from([1, 2, 7, 30, 2**20]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_cells_are_those_written_wherever_the_file_is_cut(tmp_path, monkeypatch, cells, piece, ending):
    monkeypatch.setattr(splitting, "PIECE", piece)
    lines = [
        ",".join('"' + cell.replace('"', '""') + '"' if re.search('^"|[,\r\n]', cell) else cell for cell in row)
        for row in [["x", "y", "z"], *cells]
    ]
    (tmp_path / "a.csv").write_bytes(ending.join(lines).encode())
    expected = [{name: cell or None for name, cell in zip_longest("xyz", row)} for row in cells if "".join(row).strip()]
    assert rows(ek.read_table(tmp_path / "a.csv", header=1, separator=",")) == expected


@pytest.mark.parametrize(
    ("row", "message"),
    [(b"1,2,3", "Row 20002 has 3 cells"), (b'1,"a"b', "Row 20002 has a stray"), (b"1,caf\xe9", "caf.*is not utf-8")],
)
def test_a_fault_far_into_a_file_is_named(read, row, message):
    with pytest.raises(ek.InputError, match=message):
        read(b"n,text\n" + b'1,"two\nlines"\n' * 20_000 + row + b"\n2,b\n")


def test_one_late_cell_keeps_a_column_as_text(read):
    frame = read("a,b,c\n" + "1,0.5,2\n" * 20_000 + '007,"1\n2",3\n')
    assert rows(frame[-2:]) == [{"a": "1", "b": "0.5", "c": 2}, {"a": "007", "b": "1\n2", "c": 3}]


def test_a_separator_outside_ascii(read):
    assert rows(read(CLEAN.replace(",", "§"), separator="§")) == ROWS


@given(numbers=st.lists(st.floats(-9e14, 9e14) | st.sampled_from([1e16, 1.5e300]), min_size=1, max_size=5))
def test_any_number_comes_back_from_csv(tmp_path, numbers):
    ek.write_table([{"x": number} for number in numbers], tmp_path / "a.csv")
    assert list(ek.read_table(tmp_path / "a.csv")["x"]) == numbers


def test_text_of_any_dtype_is_escaped(tmp_path):
    frame = pd.DataFrame({"kind": pd.Categorical(["=a", "b"]), "mixed": ["=a", -1], "text": pd.array(["=a", None])})
    ek.write_table(frame, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text("utf-8").splitlines()[1:] == ['"\'=a","\'=a","\'=a"', '"b","-1",""']


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_frame_that_was_read_can_be_changed(tmp_path, suffix):
    ek.write_table(ROWS, tmp_path / f"a.{suffix}")
    frame = ek.read_table(tmp_path / f"a.{suffix}")
    frame.loc[0] = ["1", "Yes", 3.5, 9]
    assert rows(frame)[0] == {"id": "1", "answer": "Yes", "score": 3.5, "votes": 9}
