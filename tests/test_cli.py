import csv
import json
import re
import subprocess
import sys

import pytest

import evalkit as ek
from evalkit.cli import main
from tests.helpers import column, expected_labels, marked_rows

CLASSIFY = ["classify", "rows.csv", "-t", "hallucination"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, sim):
    monkeypatch.chdir(tmp_path)
    for name, value in {"EVALKIT_MODEL": "gpt-4o-mini", "OPENAI_BASE_URL": sim.url, "OPENAI_API_KEY": "test"}.items():
        monkeypatch.setenv(name, value)
    ek.write_table([row | {"label": "007"} for row in marked_rows(6, 40)], "rows.csv")
    return tmp_path


@pytest.mark.parametrize("output", ["new/out.csv", "out.xlsx", "out.parquet", "out.jsonl"])
def test_classify_writes_the_rows_beside_their_labels(output, capsys):
    assert main([*CLASSIFY, "-o", output]) == 0

    assert column(ek.read_table(output), "hallucination_label") == expected_labels(6)
    assert column(ek.read_table(output), "label") == ["007"] * 6
    assert "0.667" in capsys.readouterr().out


def test_a_template_of_your_own_finds_columns_in_any_case(folder):
    (folder / "in.csv").write_text("Results\n\nANSWER;Asked\n[[row:1 label:no]];Why?\n", encoding="utf-8")
    (folder / "prompt.txt").write_text("Is {answer} a polite reply to {question}?", encoding="utf-8")
    options = ["--template-file", "prompt.txt", "--rails", "yes, no", "--column", "question=asked", "--name", "polite"]

    assert main(["classify", "in.csv", *options, "-o", "out.csv"]) == 0
    assert column(ek.read_table("out.csv"), "polite_label") == ["no"]


def test_cells_reach_the_judge_and_the_output_as_typed(folder):
    typed = [["reply", "cost", "change"], ["3.10", "1.00", "-1.50"], ["2.50", "12.25", "-1e-5"]]
    (folder / "in.csv").write_text("\n".join(map(",".join, typed)), encoding="utf-8")
    options = ["classify", "in.csv", "-t", "Is {reply} right?", "--rails", "yes,no", "-o"]

    assert main([*options, "out.csv"]) == main([*options, "out.parquet"]) == 0
    assert [row[:3] for row in csv.reader((folder / "out.csv").read_text("utf-8").splitlines())] == typed
    assert ek.read_table("out.parquet").iloc[0, :2].tolist() == ["3.10", 1.0]
    asked = ek.estimate_cost([{"reply": "3.10"}, {"reply": "2.50"}], "Is {reply} right?", rails=["yes", "no"])
    assert asked.cached == 2


def test_estimate_sends_nothing(sim, capsys):
    assert main(["estimate", *CLASSIFY[1:], "--json"]) == 0

    found = json.loads(capsys.readouterr().out)
    assert (found["calls"], sim.stats()["requests"]) == (6, 0)
    assert found["cost_usd"] > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "./rows.csv"], "overwrite the input"),
        (["-o", "link.csv"], "overwrite the input"),
        (["-o", "rows.csv/out.csv"], "rows.csv"),
        (["-o", "out.doc"], "known format"),
        (["-o", "."], "is a folder"),
        (["-o", "out.csv", "-t", "halucination"], "Did you mean 'hallucination'"),
        (["-o", "out.csv", "-t", "Is {output} fine?"], "--rails"),
        (["-o", "out.csv", "-t", "frustration"], "--column conversation=COLUMN"),
        (["-o", "out.csv", "--column", "answer=output"], "VARIABLE=COLUMN"),
        (["-o", "out.csv", "--budget", "-1"], "budget"),
    ],
)
def test_bad_input_exits_with_2_before_any_call(arguments, message, folder, sim, capsys):
    (folder / "link.csv").symlink_to("rows.csv")
    before = (folder / "rows.csv").read_bytes()

    assert main(CLASSIFY + arguments) == 2
    assert message in capsys.readouterr().err
    assert (sim.stats()["requests"], (folder / "rows.csv").read_bytes()) == (0, before)


def test_earlier_labels_in_the_file_are_not_replaced(capsys):
    main([*CLASSIFY, "-o", "out.csv"])

    assert main(["classify", "out.csv", "-t", "hallucination", "-o", "again.csv"]) == 2
    assert "--name" in capsys.readouterr().err


def test_too_many_unjudged_rows_exit_with_1():
    ek.write_table([*marked_rows(3, 40), {"input": "a", "reference": "b", "output": None}], "rows.csv")

    assert main([*CLASSIFY, "-o", "out.csv"]) == 1
    assert len(ek.read_table("out.csv")) == 4
    assert main([*CLASSIFY, "-o", "out.csv", "--max-unjudged", "0.25"]) == 0


def test_a_stopped_run_keeps_its_answers_and_an_earlier_output(simulator, monkeypatch, folder):
    monkeypatch.setenv("OPENAI_BASE_URL", simulator("quota", quota=2).url)
    (folder / "out.csv").write_text("earlier")

    assert main([*CLASSIFY, "-o", "out.csv"]) == 3
    assert (folder / "out.csv").read_text() == "earlier"
    assert ek.read_table("out.partial.csv")["hallucination_label"].notna().sum() == 2


@pytest.mark.parametrize("disk_is_full", [False, True])
def test_results_survive_an_output_that_can_no_longer_be_written(disk_is_full, monkeypatch, folder, capsys):
    write = ek.write_table

    def failing(data, path):
        if len(data) > 1 and (disk_is_full or path.suffix == ".csv"):
            raise ek.InputError("No space left on device.")
        write(data, path)

    monkeypatch.setattr(ek, "write_table", failing)
    monkeypatch.setattr("tempfile.tempdir", str(folder))

    assert main([*CLASSIFY, "-o", "out.csv"]) == 4
    printed = capsys.readouterr()
    if disk_is_full:
        rescued = [json.loads(line) for line in printed.out.splitlines()]
    else:
        rescued = ek.read_table(re.search(r"results are in (.+) instead", printed.err)[1])
    assert column(rescued, "hallucination_label") == expected_labels(6)


def test_experiments_are_listed_shown_compared_and_reported(folder, capsys):
    rows, even = [{"n": n} for n in range(20)], {"even": lambda output: output % 2 == 0}
    ek.run_experiment(rows, lambda n: 2 * n, even, name="app", progress=False)
    ek.run_experiment(rows, lambda n: n, even, name="app", progress=False)

    assert main(["list", "--json"]) == 0
    assert [row["version"] for row in json.loads(capsys.readouterr().out)] == [1, 2]
    assert main(["compare", "app@1", "app", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)[0]["difference"] == -0.5
    assert main(["compare", "app", "app@1"]) == main(["list"]) == main(["show", "app"]) == 0
    assert "app@2: 20 examples" in capsys.readouterr().out
    assert main(["compare", "app", "nothing"]) == main(["report", "app", "-o", "rows.csv"]) == 2
    assert main(["report", "app@1", "app", "-o", "report.html"]) == 0
    assert "Regressions: 10" in (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("argument", ["--help", "list"])
def test_quick_commands_load_nothing_heavy(argument):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "evalkit", argument], capture_output=True, text=True
    )

    assert done.returncode == 0
    assert not re.search(r"\| +(pandas|numpy|polars|openai|matplotlib|opentelemetry)$", done.stderr, re.MULTILINE)
