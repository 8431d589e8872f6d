import asyncio
import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evalkit as ek
from evalkit.agents import idle_agent, reference_agent
from tests.servers import completion, error


def calls(*arguments, name="shell"):
    functions = [{"name": name, "arguments": json.dumps(one)} for one in arguments]
    return {"tool_calls": [{"id": f"c{at}", "type": "function", "function": one} for at, one in enumerate(functions)]}


def test_on_the_shipped_tasks_the_reference_scores_one_and_an_idle_agent_zero(run):
    solved, idle = (run("starter", agent, repetitions=2) for agent in (reference_agent, idle_agent))

    assert list(solved.results["reward"]) == [1] * 6
    assert list(idle.results["reward"]) == [0] * 6
    assert ek.agents.pass_hat_k(solved.results, task="task_id", success="success", k=2) == 1
    board = ek.agents.leaderboard([solved, idle])
    assert (board.datasets, board.scores) == (["starter"], {"reference_agent": 1, "idle_agent": 0})


def test_an_async_agent_awaits_its_commands_and_they_are_traced(run, make_task):
    async def agent(instruction, shell):
        results = await asyncio.gather(shell("touch done; echo a"), shell("echo b >&2; exit 3"))
        return [instruction, *((result.output, result.exit_code) for result in results)]

    row = run(make_task(), agent, [ek.agents.check_loops()]).results.iloc[0]

    assert row["output"] == ["Make the file done.", ("a\n", 0), ("b\n", 3)]
    assert (row["reward"], row["ending"], row["sandbox"]) == (1, "done", "bubblewrap")
    assert ek.agents.tool_calls(row["messages"])[1] == {"name": "shell", "arguments": {"command": "echo b >&2; exit 3"}}
    spans = ek.read_traces(trace_id=row["trace_id"])
    assert list(zip(spans["name"], spans["depth"], strict=True)) == [
        *[("trial", 0), ("agent", 1), ("shell", 2), ("shell", 2), ("tests", 1)]
    ]


def test_any_text_crosses_the_shell_unchanged(run, make_task):
    def agent(instruction, shell):
        @settings(max_examples=25)
        @given(st.text(st.characters(codec="utf-8", exclude_characters="\0\x01\x7f")))
        def echoes(text):
            assert shell(f"cat <<'END OF TEXT'\n{text}\nEND OF TEXT").output == f"{text}\n"

        echoes()
        return [shell(command).exit_code for command in ("echo 'open", "a\0b", "#" * 200_000, "cat", "")]

    assert run(make_task(), agent).results["output"][0] == [2, 126, 126, 0, 0]


def test_a_model_works_through_the_shell_tool_and_is_told_its_mistakes(run, make_task):
    script = [
        calls({"cmd": "ls"}),
        calls({}, name="bash"),
        calls({"command": "touch done"}, {"command": "ls"}),
        "Made.",
    ]
    row = run(make_task(), ek.ScriptedModel(script)).results.iloc[0]

    told = [message["content"] for message in row["messages"] if message["role"] == "tool"]
    assert [text.startswith("Error: ") for text in told[:2]] == [True, True]
    assert told[2:] == ["[exit code 0]", "done\n[exit code 0]"]
    assert (row["output"], row["reward"], row["turns"]) == ("Made.", 1, 4)
    assert "llm" in set(ek.read_traces(trace_id=row["trace_id"])["kind"])


def test_a_model_at_its_step_limit_is_graded(run, make_task):
    row = run(make_task(), ek.ScriptedModel(lambda _: calls({"command": "touch done"})), max_steps=2).results.iloc[0]
    assert (row["ending"], row["turns"], row["reward"]) == ("step_limit", 2, 1)


def test_a_hosted_model_is_metered_and_a_rate_limits_wait_is_not_its_time(run, make_task, serve):
    replies = [(429, error("Slow down."), {"Retry-After": "1"}), completion(None, **calls({"command": "touch done"}))]
    server = serve(lambda request: replies.pop(0) if replies else completion("Made."))

    row = run(make_task(), server.model("gpt-4o-mini", api_key="test")).results.iloc[0]

    assert (row["ending"], row["reward"], row["tokens"]) == ("done", 1, 220)
    assert row["cost_usd"] > 0
    whole = ek.read_traces(trace_id=row["trace_id"]).set_index("name")["seconds"]["agent"]
    assert row["seconds"] < whole - 0.5
    assert server.requests[-1].body["messages"][-1]["content"] == "[exit code 0]"


def test_a_command_out_of_time_leaves_the_sandbox_usable(run, make_task):
    def agent(instruction, shell):
        return [shell("yes", timeout=0.05).timed_out, shell("touch done; exit 124").timed_out]

    row = run(make_task(), agent).results.iloc[0]
    assert (row["output"], row["reward"]) == ([True, False], 1)


def test_an_agent_out_of_time_is_graded_and_loses_its_shell(run, make_task):
    shells = []

    def agent(instruction, shell):
        shells.append(shell)
        shell("sleep 30")
        time.sleep(1)

    row = run(make_task(toml="[agent]\ntimeout_sec = 0.5", files={"environment/done": ""}), agent).results.iloc[0]

    assert (row["ending"], row["reward"]) == ("time_limit", 1)
    with pytest.raises(TimeoutError):
        shells[0]("true")


def test_an_agent_that_raises_mid_command_counts_as_zero(run, make_task):
    async def agent(instruction, shell):
        await asyncio.wait_for(shell("touch done; sleep 30"), 0.1)

    experiment = run(make_task(), agent)
    assert experiment.results["error"][0].startswith("task_error: TimeoutError")
    assert (experiment.metrics["reward"], list(experiment.results["success"])) == (0, [False])


def test_tests_that_give_no_reward_are_not_the_agents_zero(run, make_task):
    tests = {
        "neither": "exit 0",
        "is empty": "echo > /logs/verifier/reward.txt",
        "one number": "echo nan > /logs/verifier/reward.txt",
        "named numbers": """echo '{"reward": "1"}' > /logs/verifier/reward.json""",
    }
    for name, test in tests.items():
        make_task(name, test=test)
    make_task("more than", test="echo 1 > /logs/verifier/reward.txt; sleep 30", toml="[verifier]\ntimeout_sec = 0.1")
    suite = make_task("sound", test="echo 0.5 > /logs/verifier/reward.txt; exit 1").parent

    experiment = run(suite, idle_agent)

    broken = experiment.results.query("task_id != 'sound'")
    assert all(row.error.startswith("verifier_error") and row.task_id in row.error for row in broken.itertuples())
    assert broken[["reward", "success"]].isna().all(axis=None)
    assert experiment.summary()[["value", "failed", "unjudged"]].to_numpy().tolist() == [[0.5, 0, 5]]
    assert ek.agents.leaderboard([experiment]).scores["idle_agent"] == 0.5


def test_named_rewards(run, make_task):
    for name, rewards in {"a": {"reward": 1, "style": 0}, "b": {"only": 0.25}, "c": {"fast": 1, "right": 0}}.items():
        test = f"cd /logs/verifier; echo 9 > reward.txt; echo '{json.dumps(rewards)}' > reward.json"
        suite = make_task(name, test=test).parent
    results = run(suite, idle_agent).results
    assert list(results["reward_score"].fillna(-1)) == [1, 0.25, -1]
    assert list(results["success"]) == [True, False, False]
    assert (results["rewards"][0], results["reward_fast_score"][2]) == ({"reward": 1, "style": 0}, 1)


def test_resuming_repeats_only_what_failed_and_notices_a_changed_task(run, make_task):
    task, seen = make_task(), []

    def agent(instruction, shell):
        seen.append(shell("touch done"))
        assert len(seen) > 1

    run(task, agent, repetitions=2, concurrency=1)
    assert (run(task, agent, repetitions=2, resume=True).metrics["reward"], len(seen)) == (1, 3)
    with pytest.raises(ek.InputError, match="changed"):
        run(make_task(test="true"), agent, repetitions=2, resume=True)


def test_a_failed_trace_becomes_a_draft_that_runs_once_it_is_finished(run, tmp_path):
    with (
        pytest.raises(ValueError, match="no room"),
        ek.tracing.span("tidy", input="Tidy Łódź.") as root,
        ek.tracing.span("shell", kind="tool", input={"command": "ls"}),
    ):
        raise ValueError("no room")

    folder = ek.agents.draft_task(root.trace_id, tmp_path / "tidy")

    assert ek.agents.load_tasks(folder)[0].instruction == "Tidy Łódź."
    record = json.loads((folder / "trace.json").read_text(encoding="utf-8"))
    assert (record["error"], record["tool_calls"][0]["arguments"]) == ("ValueError: no room", {"command": "ls"})
    with pytest.raises(ek.InputError, match="It is a draft"):
        run(folder, idle_agent)
    with pytest.raises(ek.InputError, match="nothing is overwritten"):
        ek.agents.draft_task(root.trace_id, folder)
    with pytest.raises(ek.InputError, match="no trace"):
        ek.agents.draft_task("0" * 32, tmp_path / "other")
    (folder / "task.toml").write_text((folder / "task.toml").read_text().replace("draft = true", ""))
    assert run(folder, idle_agent).results["error"][0].startswith("verifier_error")


@pytest.mark.parametrize("change", [{"timeout": 600}, {"max_steps": 3}, {"any_image": True}])
def test_trials_are_not_resumed_under_other_limits(run, make_task, change):
    run(make_task(), idle_agent, sandbox="bubblewrap")
    with pytest.raises(ek.InputError, match=f"another {next(iter(change))}"):
        run(make_task(), idle_agent, sandbox="bubblewrap", resume=True, **change)


def test_scripts_may_have_windows_line_ends(run, make_task):
    files = {
        "solution/solve.sh": "touch done\r\n",
        "tests/more/check.sh": "if [ -f done ]\r\nthen wc -c < /tests/kept.txt\r\nfi\r\n",
        "tests/kept.txt": "\r\n",
    }
    task = make_task(test="bash /tests/more/check.sh > /logs/verifier/reward.txt\r\n", files=files)
    assert run(task, reference_agent, sandbox="bubblewrap").results["reward"][0] == 2


def passes_if(command):
    return f"if {command}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"


@pytest.mark.parametrize("runner", ["absent", "timeout 60 absent", "env absent", "sh -c absent"])
def test_tests_that_lack_their_runner_are_not_the_agents_zero(attempt, make_task, runner):
    row, _ = attempt(make_task(test=passes_if(runner)), "touch done", sandbox="bubblewrap")
    assert row["error"].startswith("verifier_error")
    assert "absent" in row["error"]
    assert row[["reward", "reward_score", "success"]].isna().all()
    assert list(ek.read_traces(trace_id=row["trace_id"])["name"]).count("shell") == 1


@pytest.mark.parametrize(
    ("test", "solution", "command"),
    [
        ("PATH=/app:$PATH; " + passes_if("tool"), "echo true > tool; chmod +x tool", "true"),
        (passes_if("bash made.sh"), "echo true > made.sh", "echo absent > made.sh"),
        (passes_if("bash made.sh"), "echo false > made.sh", "echo absent > made.sh"),
        ("absent; " + passes_if("[ -f done ]"), "touch done", "true"),
    ],
)
def test_a_missing_program_does_not_excuse_a_failure(attempt, make_task, test, solution, command):
    row, _ = attempt(make_task(test=test, files={"solution/solve.sh": solution}), command, sandbox="bubblewrap")
    assert "command not found" in row["test_output"]
    assert (row["reward_score"], row["success"]) == (0, False)


def test_with_no_solution_to_tell_a_missing_program_counts_and_is_pointed_out(run, make_task):
    task = make_task(test=passes_if("absent"), files={"solution/solve.sh": None})
    with pytest.warns(UserWarning, match="absent: command not found"):
        assert run(task, idle_agent, sandbox="bubblewrap").metrics["reward"] == 0
