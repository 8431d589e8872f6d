import ipywidgets as w
import pandas as pd
import pytest

import evalkit as ek
from tests.helpers import column
from tests.widgets.parts import filter_by, find, markup, payload, pick, text

ROWS = {
    "output": ["Łódź costs $5 (cash).", "Porto is by the sea.", "ŁÓDŹ is inland.", None],
    "reference": [["A fare table."], ["A map.", "A tide-table."], [], ["A map."]],
    "topic": ["fares", "places", "places", "places"],
    "stars": [2, None, 5, 1],
}


@pytest.fixture
def browser(make_frame):
    data = make_frame(ROWS)
    model = ek.ScriptedModel({"sea": '{"explanation": "Checked an atlas.", "label": "pass"}', "": "fail"})
    judged = ek.evaluate(data, {"apt": ek.judge("Apt?", provide_explanation=True)}, model=model, progress=False)
    return ek.widgets.browser(data, judged)


@pytest.mark.parametrize(
    ("wanted", "stars"),
    [("łódź", [2, 5]), ("$5 (c", [2]), ("tide-t", [None]), ("ATLAS", [None]), (".*", []), ("none", []), ("\\", [])],
)
def test_search_is_literal_ignores_case_and_reads_chunks_and_explanations(browser, wanted, stars):
    find(browser, w.Text)[0].value = wanted
    assert column(browser.selection, "stars") == stars


def test_filter_and_sort_combine_and_nulls_come_last(browser):
    filter_by(browser, "topic", "places")
    pick(find(browser, w.Dropdown, "Sort")[0], "stars")
    assert column(browser.selection, "stars") == [1, 5, None]
    pick(find(browser, w.Dropdown)[-1], "descending")
    assert column(browser.selection, "stars") == [5, 1, None]
    assert text(browser).index("inland") < text(browser).index("by the sea")
    filter_by(browser, "apt_label", "fail")
    assert column(browser.selection, "stars") == [5, 2]


def test_every_column_can_be_sorted_and_filtered_by(browser):
    for name in ("Sort", "Filter"):
        dropdown = find(browser, w.Dropdown, name)[0]
        for index in range(len(dropdown.options)):
            dropdown.index = index
            assert len(browser.selection) == 4


def test_failed_rows_are_counted_and_can_be_singled_out(browser):
    assert "4 rows · 1 failed" in text(browser)
    find(browser, w.ToggleButton)[0].value = True
    assert column(browser.selection, "stars") == [1]
    assert "missing_input" in browser.to_html()


def test_chunks_carry_their_verdicts_and_unsupported_sentences_are_marked(make_frame):
    row = {
        "input": "When?",
        "reference": ["At nine.", "Cod is a fish."],
        "output": "It sails at nine o'clock daily. It is <free>.",
    }
    data = make_frame({name: [value] for name, value in row.items()})
    model = ek.ScriptedModel({"<free>": "unsupported", "<claim>": "supported", "Cod": "irrelevant", "": "relevant"})
    view = ek.widgets.browser(data, ek.evaluate(data, [ek.each(), ek.faithfulness()], model=model, progress=False))
    assert '<mark title="unsupported">It is &lt;free&gt;.</mark>' in markup(view)
    assert "1 relevant At nine.2 irrelevant Cod is a fish." in text(view)


def test_chat_messages_read_as_a_conversation():
    call = {"id": "1", "type": "function", "function": {"name": "book", "arguments": '{"day":3}'}}
    chat = [{"role": "user", "content": "Book it"}, {"role": "assistant", "content": None, "tool_calls": [call]}]
    assert 'userBook itassistant→ book({"day":3})' in text(ek.widgets.browser([{"messages": chat}]))


@pytest.mark.parametrize(("turns", "whole"), [(60, True), (5_000, False)])
def test_a_long_conversation_keeps_its_start_and_all_of_its_final_reply(turns, whole):
    chat = [{"role": ("user", "assistant")[n % 2], "content": f"Turn {n}." + " word" * 80} for n in range(turns)]
    chat[-1]["content"] += " word" * 500 + " Goodbye."
    chat += [{"role": "user", "content": "Thanks."}] * 2
    view = ek.widgets.browser([{"messages": chat}])
    assert text(view).index("Turn 0.") < text(view).index(f"Turn {turns - 2}.") < text(view).index("Goodbye.")
    shown = text(view).count("Turn ")
    assert shown == turns if whole else f"{turns - shown:,} messages more" in text(view)
    assert payload(view) < 100_000


def test_huge_cells_are_cut_and_say_so():
    view = ek.widgets.browser([{"output": "x" * 1_000_000, "reference": ["chunk"] * 100_000}] * 5)
    assert "994,000 more characters" in text(view)
    assert "99,940 chunks more" in text(view)
    assert payload(view) < 100_000


def test_verdicts_within_the_data_are_found():
    data = pd.DataFrame({"output": ["Hi"], "tone_label": ["warm"], "tone_score": [1.0], "tone_error": [None]})
    assert "tone warm" in text(ek.widgets.browser(data))
    assert len(ek.widgets.browser(data.iloc[:0]).selection) == 0


def test_a_list_is_searched_whatever_its_cells_hold():
    data = [{"n": 0, "text": "broken \ud800 ferry", "mixed": 1}, {"n": 1, "text": None, "mixed": "Ferry"}, {"n": 2}]
    browser = ek.widgets.browser(data)
    find(browser, w.Text)[0].value = "ferry"
    assert column(browser.selection, "n") == [0, 1]


def test_chunks_are_searched_as_they_read(make_frame):
    browser = ek.widgets.browser(make_frame({"n": [0, 1], "chunks": [["Plain."], ['It\'s "late" in C:\\docs']]}))
    find(browser, w.Text)[0].value = 'it\'s "late" in c:\\docs'
    assert column(browser.selection, "n") == [1]
