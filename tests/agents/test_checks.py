import json

import pytest

import evalkit as ek
from evalkit import agents
from tests.agents.scripts import BOOK, agent, call, calling, result, user
from tests.helpers import column


def test_a_step_has_a_score_for_the_tool_its_validity_and_its_arguments(make_frame):
    made = [[call("book", seats=2)], [call("book", seats=20)], [call("book", row=2)], [call("erase")], []]
    data = make_frame({"tool_calls": made, "expected_calls": [[call("book", seats=2)]] * 5, "tools": [[BOOK]] * 5})
    scored = ek.evaluate(data, agents.check_step(ignore_nulls=True), progress=False)
    assert column(scored, "step_tool_score") == [1, 1, 1, 0, 0]
    assert column(scored, "step_arguments_score") == [1, 0, 0, 0, 0]
    assert column(scored, "step_valid_score") == [1, 1, 0, 0, 1]


@pytest.mark.parametrize(
    "arguments", [{"seats": True}, {"seats": "2"}, {"seats": 2, "extra": 1}, {"seats": None}, "{", {"seats": "\ud800"}]
)
def test_arguments_that_break_the_schema_are_not_valid(arguments):
    row = {"tool_calls": [{"name": "book", "arguments": arguments}], "expected_calls": [], "tools": [BOOK]}
    assert agents.check_step().score(row)["valid"].label == "fail"


def test_a_verdict_that_depends_on_what_null_means_is_not_guessed():
    made = [[call("update", id=1, email=None)], [call("update", id=2, email=None)], [call("update", id=1)]]
    rows = [{"tool_calls": calls, "expected_calls": [call("update", id=1)]} for calls in made]
    checks = {str(meaning): agents.check_trajectory(ignore_nulls=meaning) for meaning in (None, True, False)}
    scored = ek.evaluate(rows, checks, progress=False)
    assert [column(scored, f"{name}_score") for name in checks] == [[None, 0, 1], [1, 0, 1], [0, 0, 1]]
    assert "ignore_nulls=True" in scored[0]["None_error"]


def test_the_step_of_a_conversation_is_its_last():
    messages = [user("Two seats"), calling(call("book", seats=2)), result("ok"), user("A taxi?"), agent("I cannot.")]
    assert agents.check_step().score({"messages": messages, "expected_calls": []})["arguments"].label == "pass"


def test_a_row_without_calls_or_expectations_fails_rather_than_passing():
    rows = [{"tool_calls": None, "expected_calls": []}, {"tool_calls": [], "expected_calls": None}]
    rows += [{"messages": [user("Hi")], "expected_calls": []}]
    scored = ek.evaluate(rows, agents.check_step(), progress=False)
    assert [error.split(":")[0] for error in column(scored, "step_error")] == ["missing_input"] * 3


@pytest.mark.parametrize(
    ("reply", "expected", "passes"),
    [
        ("Your refund is $1,200.00.", "1200", True),
        ("That is  CONFIRMED.", ["is confirmed"], True),
        ("It costs 15.", [5], False),
        ("It costs 5.5", ["5"], False),
        ("It costs 2.5", ["5"], False),
        ("It is unconfirmed", ["confirmed"], False),
        ("予約は東京です", ["東京"], True),
        ("Anything", [], True),
        ("Подключите интернет", "нет", False),
        ("Нет, спасибо", "нет", True),
        ("Un síntoma", "sí", False),
        ("Si\u0301, claro", "sí", True),
        ("Si\u0301, claro", "si", False),
        ("Un café", "caf", False),
        ("यह कमी है", "कम", False),
        ("यह कम है", "कम", True),
        ("ไปกรุงเทพครับ", "กรุงเทพ", True),
        ("서울입니다", "서울", True),
        ("订单ABC123共1,200元", ["ABC123", "1200", "元"], True),
        ("共15元", "5", False),
        ("温度是-5度", "5", False),
        ("It is -5 degrees", "5", False),
        ("It is \u22125 degrees", "-5", True),
        ("Rows 3-5", "-5", False),
        ("Your balance is -$5", "5", False),
        ("Refund: -$5.00", "$5", False),
        ("Your balance is -$5.00", [-5, "-$5", "$-5"], True),
        ("Saldo: \u2212R$ 5,50 ou -€.25", [-5.5, -0.25], True),
        ("From $5-$7, or:\n- $9", [5, "$7", "$9"], True),
        ("You\u2019re in \u201cA\u20111\u201d", ["You're", '"A-1"'], True),
        ("You're booked", "You\u2019re booked", True),
        ("价格\uff11\uff12元", "12", True),
        ("Rows 3-5, gate No.7, 8%-9%, seats 1,2,4", [3, 5, 7, 9, 2], True),
        ("It is .5", "5", False),
        ("It is .5", 0.5, True),
        ("Das kostet 5,50 €", "5", False),
        ("Due on Dec 5,2024", "2024", True),
        ("Das kostet 5,50 €", "50", False),
        ("Das sind 0,500 kg", 0.5, True),
        ("It is 0.50.", "0.5", True),
        ("It is 0.5", "0.50", True),
        ("It is 0.05", "0.5", False),
        ("It is 100.0", "1", False),
        ("Version 1.2.10", "1.2.1", False),
        ("₹1,00,000 or 2\u202f000 €", [100000, 2000], True),
    ],
)
def test_the_reply_must_say_whole_words_and_numbers(reply, expected, passes):
    assert agents.check_reply().score({"output": reply, "expected_outputs": expected}).score == passes


def test_only_the_final_reply_counts_unless_asked():
    row = {"messages": [user("Total?"), agent("327"), user("Thanks, 327"), agent("Bye")], "expected_outputs": ["327"]}
    assert [agents.check_reply(anywhere=anywhere).score(row).score for anywhere in (False, True)] == [0, 1]


def test_outcome_and_path_are_separate_scores():
    row = {
        "messages": [user("Book"), calling(call("book", seats=2), call("chat")), result("ok"), result("hi")],
        "expected_calls": json.dumps([call("verify"), call("book", seats=2)]),
        "state": {"seats": 2},
        "expected_state": '{"seats": 2.0}',
    }
    checks = [agents.check_trajectory("in_order"), agents.check_trajectory(only=["book"], name="writes")]
    (scored,) = ek.evaluate([row], [*checks, agents.check_state()], progress=False)
    assert (scored["state_score"], scored["trajectory_score"], scored["writes_score"]) == (1, 0, 1)
    assert (scored["trajectory_recall"], scored["trajectory_needless"]) == (0.5, 1)
    assert scored["trajectory_explanation"] == "verify() was not called"


def test_a_loop_repeats_a_call_and_its_result_within_a_turn():
    def polled(*answers, pause=()):
        steps = [one for text in answers for one in (*pause, calling(call("status")), result(text))]
        return agents.check_loops().score({"messages": [user("Go"), *steps]})

    assert polled("busy", "busy", "busy").explanation == "status() was called 3 times"
    assert polled("busy", "busy").details == {"repeats": 1}
    assert polled("1%", "50%", "done").details == {"repeats": 0}
    assert polled("busy", "busy", "busy", pause=[user("And now?")]).label == "pass"


def test_checks_read_recorded_traces():
    @ek.traceable(kind="tool")
    def book(seats):
        return "ok"

    ek.traceable(lambda question: book(seats=2))("Two seats")
    ek.tracing.flush()
    rows = ek.tracing.to_rows(ek.read_traces()).assign(expected_calls=[[call("book", seats=2)]])
    scored = ek.evaluate(rows, [agents.check_trajectory(), agents.check_loops()], progress=False)
    assert scored[["trajectory_score", "loops_score"]].values.tolist() == [[1, 1]]


@pytest.mark.data
def test_writing_calls_agree_with_the_taubench_reward_as_recomputed(data_dir):
    episodes = ek.load_benchmark("taubench")
    names = [tool["function"]["name"] for tool in episodes["tools"][0]]
    writes = [name for name in names if name.startswith(("book", "cancel", "send", "update"))]
    checks = [agents.check_trajectory("exact", only=writes), agents.check_trajectory("exact", name="every")]
    scored = ek.evaluate(episodes, checks, progress=False)
    assert (scored["trajectory_score"] == episodes["success"]).sum() == 187
    assert scored["every_score"][episodes["success"]].sum() == 12


def test_a_models_next_step_is_an_experiments_task():
    model = ek.ScriptedModel({"Two": {"tool_calls": calling(call("book", seats=2))["tool_calls"]}, "": "How many?"})
    rows = [
        {"messages": asked and [user(asked)], "tools": [BOOK], "expected_calls": [call("book", seats=2)]}
        for asked in ("Two seats", "Seats", None)
    ]
    results = ek.run_experiment(rows, agents.next_step(model), agents.check_step(), name="step", progress=False).results
    assert results["step_arguments_score"].fillna(-1).tolist() == [1, 0, -1]
    assert results["error"][2].startswith("missing_input")
    assert model.requests[0].tools == [{"type": "function", "function": BOOK}]


def test_expected_outputs_that_pandas_saved_as_text_are_no_failure_of_the_agent():
    verdict = agents.check_reply().score({"output": "Seats 4 and 9", "expected_outputs": "['4', '9']"})
    assert verdict.label is None
    assert "ast.literal_eval" in verdict.error


@pytest.mark.parametrize("text", ["I would book two seats.", '[{"name": "book", "argu', ""])
def test_text_in_place_of_calls_counts_against_the_agent(text):
    row = {"tool_calls": text, "expected_calls": ["book"]}
    assert agents.check_trajectory().score(row).label == agents.check_step().score(row)["tool"].label == "fail"
    assert agents.check_trajectory().score(row | {"expected_calls": []}).error


@pytest.mark.parametrize("column", ["messages", "expected_calls", "tools", "state", "expected_state"])
def test_a_cell_that_to_csv_wrote_says_how_to_read_it_back(column):
    row = {"messages": [calling(call("book", seats=2))], "expected_calls": ["book"], "tools": [BOOK]}
    row |= {"state": {"free": 1}, "expected_state": {"free": 1}}
    check = agents.check_state() if "state" in column else agents.check_step()
    assert "literal_eval" in check.score(row | {column: str(row[column])}).error
