"""Clicks and keys in a real browser, checked in the kernel. One server and one browser serve all of these."""

import json

import pytest

from tests.widgets.lab import CHROMIUM, jupyter_lab

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="these tests need chromium on PATH")
expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)

HOSTILE = "<script>window.hit = 1</script><img src=x onerror='window.hit = 1'> $1 and $2"
SETUP = f"""
import pandas as pd, evalkit as ek
df = pd.DataFrame({{"output": [{HOSTILE!r} + f" in row {{n}}." for n in range(40)], "label": ["good", "bad"] * 20}})
judged = pd.DataFrame({{"label": ["good"] * 30 + ["bad"] * 10, "confidence": 0.8}})
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with jupyter_lab(tmp_path_factory.mktemp("lab")) as running:
        yield running


def click(view, name):
    view.get_by_role("button", name=name).first.click()


def test_a_click_on_a_cell_selects_its_rows_and_shows_them_as_text(lab):
    view = lab.show(SETUP + "matrix = ek.widgets.confusion_matrix(df, judged, truth='label'); matrix")
    view.locator(".ek-cell").nth(1).click()
    expect(view).to_contain_text(f"{HOSTILE} in row 1.")
    click(view, "Next")
    expect(view).to_contain_text("in row 11.")
    assert lab.value("matrix.selection.index.tolist()") == list(range(1, 30, 2))
    assert lab.page.evaluate("window.hit") is None
    expect(view.locator("img, mjx-container")).to_have_count(0)

    readout = view.locator(".widget-readout")
    readout.fill("0.9")
    readout.press("Enter")
    expect(view.locator(".ek-cell").first).to_have_text("20")
    assert lab.value("matrix.thresholds") == {"judge": 0.9}

    lab.command("docmanager:save")
    (output,) = json.loads((lab.folder / "test.ipynb").read_text(encoding="utf-8"))["cells"][0]["outputs"]
    assert "balanced accuracy" in "".join(output["data"]["text/html"])


def test_typing_searches_the_browser(lab):
    view = lab.show(SETUP + "browser = ek.widgets.browser(df, judged); browser")
    view.get_by_placeholder("Search").press_sequentially("ROW 37")
    expect(view).to_contain_text("Matches · 1 row")
    assert lab.value("browser.selection.index.tolist()") == [37]


def test_an_edit_in_the_workbench_is_run(lab):
    view = lab.show(
        SETUP + "model = ek.ScriptedModel({'Strict': 'bad', '': 'good'})\n"
        "bench = ek.widgets.workbench(df, '{output}', ['good', 'bad'], truth='label', model=model); bench"
    )
    view.locator("textarea").fill("Strict: {output}")
    click(view, "Run")
    expect(view).to_contain_text("Mistakes in version 2")
    assert lab.value("[bench.template.text, bench.history['fixed'].tolist()[1]]") == ["Strict: {output}", 20]


def test_fast_keys_each_label_one_row_and_the_labels_outlive_the_kernel(lab):
    code = SETUP + "ek.widgets.labelling_queue(df, 'keys', ['good', 'bad'], judged=judged)"
    view = lab.show(code)
    view.get_by_placeholder("Note").fill("A note.")
    click(view, "bad")
    view.locator(".ek-keys input").click()
    lab.page.keyboard.type("11212z2")
    expect(view).to_contain_text("6 of 40 rows")
    assert lab.value("1") == 1

    lab.restart()

    expect(lab.show(code)).to_contain_text("6 of 40 rows")
    assert lab.value("list(ek.labels.read_log('keys')['label'])") == ["bad", "good", "good", "bad", "good", "bad"]
    assert lab.value("ek.labels.read_log('keys')['note'][0]") == "A note."


def test_a_double_click_labels_one_row_and_quick_single_clicks_each_do(lab):
    view = lab.show(SETUP + "ek.widgets.labelling_queue(df, 'clicks', ['good', 'bad'])")
    expect(view.locator("style[onload]")).to_have_count(1)
    click(view, "bad")
    view.get_by_role("button", name="good").dblclick()
    for _ in range(3):
        click(view, "bad")
    view.get_by_role("button", name="Undo").dblclick()
    assert lab.value("list(ek.labels.read_log('clicks')['label'])") == ["bad", "good", "bad", "bad"]


_WORDS_BROKEN = """heads => heads.flatMap(head => [...head.childNodes]).filter(node => {
    const range = document.createRange();
    range.selectNodeContents(node);
    return range.getClientRects().length > 1;
}).map(node => node.textContent)"""


def test_class_names_wrap_between_their_words(lab):
    view = lab.show(
        "import evalkit as ek\nrows = [{'label': f'subscription_cancellation_{n}'} for n in range(9)]\n"
        "ek.widgets.confusion_matrix(rows, rows[::-1], truth='label')"
    )
    heads = view.locator(".ek-head, .ek-side").filter(has_text="subscription")
    expect(heads).to_have_count(18)
    assert heads.evaluate_all(_WORDS_BROKEN) == []


def test_a_comparison_of_four_fits_the_notebook(lab):
    view = lab.show(
        "import evalkit as ek\nnames = [f'prompt-v{n}-gpt-4o-mini-temp0' for n in range(4)]\n"
        "for name in names:\n"
        "    ek.run_experiment([{'n': 1}], lambda n: n, {'right': lambda output: True}, name=name, progress=False)\n"
        "ek.widgets.comparison(*names)"
    )
    expect(view.locator(".ek-group")).to_have_text([f"prompt-v{n}-gpt-4o-mini-temp0" for n in (1, 2, 3)])
    assert view.locator("table").evaluate("table => table.offsetWidth <= table.parentElement.offsetWidth")
