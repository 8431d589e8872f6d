import pytest

import evalkit as ek
from evalkit.agents import idle_agent, load_tasks, reference_agent


def test_older_spellings_are_read(make_task):
    toml = '\ufeffversion = "1.0"\n[environment]\nmemory = "2G"\nstorage = "512mb"\nallow_internet = false'
    (task,) = load_tasks(make_task(toml=toml).parent)
    limits = task.settings.environment
    assert (limits.memory_mb, limits.storage_mb, limits.network_mode) == (2048, 512, "no-network")
    assert (task.id, task.settings.verifier.timeout_sec) == ("suite/task", 600)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"task.toml": "[agent"}, "not TOML"),
        ({"task.toml": None}, "needs task.toml"),
        ({"task.toml": None, "task.yaml": ""}, "first layout"),
        ({"task.toml": "[agent]\ntimeout_sec = -1"}, "wrong agent.timeout_sec"),
        ({"task.toml": "[agent]\ntimeout = 1"}, r"ignored: \[agent\] timeout. Write \[agent\] timeout_sec"),
        ({"task.toml": "timeout_sec = 1"}, r"ignored: timeout_sec. Write \[agent\] timeout_sec or \[verifier\]"),
        ({"task.toml": "[verifier]\nTimeout_secs = 1"}, "ignored"),
        ({"task.toml": "[enviroment]\ncpus = 1"}, r"Write \[environment\]"),
        ({"task.toml": "[agent]\nallow_internet = false"}, "ignored: .*network_mode"),
        ({"task.toml": '[environment]\nmemory = "lots"'}, 'such as "2G"'),
        ({"task.toml": '[environment]\ndocker_image = "--privileged"'}, "wrong environment.docker_image"),
        ({"task.toml": '[environment.env]\n"A; b" = "1"'}, "wrong environment.env"),
        ({"task.toml": '[environment]\ngpus = 1\nos = "windows"'}, "needs gpus, windows"),
        ({"task.toml": '[[steps]]\nname = "one"', "instruction.md": None}, "several steps"),
        ({"task.toml": '[verifier]\nenvironment_mode = "separate"'}, "separate verifier"),
        ({"environment/docker-compose.yaml": ""}, "needs docker-compose.yaml"),
        ({"instruction.md": " \n"}, "empty instruction.md"),
        ({"tests/test.sh": None}, "no tests/test.sh"),
    ],
)
def test_a_malformed_or_unsupported_task_is_named(make_task, files, message):
    with pytest.raises(ek.InputError, match=f"The task 'task' .*{message}"):
        load_tasks(make_task(files=files).parent)


def test_what_is_not_a_set_of_tasks(tmp_path, make_task):
    (tmp_path / "bare").mkdir()
    sources = [(tmp_path / "gone", "no folder"), (tmp_path / "bare", "task.toml"), ([], "empty"), (3, "as a folder")]
    for source, message in [*sources, ([make_task(), make_task()], "twice")]:
        with pytest.raises(ek.InputError, match=message):
            load_tasks(source)


def test_a_task_cannot_link_to_the_users_files(run, make_task, tmp_path):
    (tmp_path / "notes").write_text("private words")
    linked = make_task("a", files={"instruction.md": None})
    (linked / "instruction.md").symlink_to(tmp_path / "notes")
    with pytest.raises(ek.InputError, match="links are not followed"):
        load_tasks(linked)
    copying = make_task("b", files={"environment/Dockerfile": "FROM x\nCOPY up/notes ."})
    (copying / "environment" / "up").symlink_to(tmp_path)
    with pytest.raises(ek.InputError, match="not inside environment/"):
        run(copying, idle_agent, any_image=True)


def test_without_a_sandbox_nothing_runs(programs):
    (programs / "bwrap").unlink(missing_ok=True)
    called = []
    with pytest.raises(ek.InputError, match=r"(?s)3 of 3 tasks.*nothing runs without one.*install the package bubbl"):
        ek.agents.run_tasks("starter", lambda instruction, shell: called.append(1))
    assert not called
    assert not len(ek.experiments.list_experiments())


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"environment/Dockerfile": "FROM ubuntu"}, {}, "names an image"),
        ({"task.toml": '[environment]\ndocker_image = "ubuntu"'}, {}, "names an image"),
        ({"environment/Dockerfile": "FROM ubuntu\nRUN make"}, {"any_image": True}, "'RUN make', which only Docker"),
        ({"environment/Dockerfile": "FROM x\nENV A=$B"}, {"any_image": True}, "only Docker"),
        ({"environment/Dockerfile": "FROM x\nCOPY . /etc"}, {"any_image": True}, "Read-only"),
        ({"task.toml": '[agent]\nuser = "guest"'}, {}, "the user 'guest'"),
        ({"task.toml": '[environment]\nnetwork_mode = "allowlist"'}, {"network": True}, "some hosts"),
        ({"tests/test.sh": "apt-get -q install curl"}, {}, "offline they would fail any agent"),
        ({"solution/solve.sh": None}, {}, "no solution/solve.sh"),
    ],
)
def test_one_task_that_cannot_run_stops_all_before_any_trial(run, make_task, files, options, message):
    make_task("fine")
    with pytest.raises(ek.InputError, match=f"(?s)1 of 2 tasks.*- needy: .*{message}"):
        run(make_task("needy", files=files).parent, reference_agent, **options)
    assert not len(ek.experiments.list_experiments())


def test_a_dockerfile_that_only_lays_out_files_is_followed(attempt, make_task):
    dockerfile = 'FROM x\n# note\nWORKDIR /srv\nworkdir w\nENV A="1 2" \\\n B=3\n'
    dockerfile += "COPY *.txt .\nCOPY d /d\nCOPY a.txt /d\nCOPY a.txt c"
    files = {"Dockerfile": dockerfile, "a.txt": "", "b.txt": "", "d/.e": "", "unused": ""}
    task = make_task(files={f"environment/{name}": text for name, text in files.items()})
    _, (result,) = attempt(task, "echo $PWD $A $B $(ls -A . /d)", any_image=True)
    assert result.output == "/srv/w 1 2 3 .: a.txt b.txt c /d: .e a.txt\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agent": lambda instruction: ""}, r"\(instruction, shell\)"),
        ({"agent": None}, r"\(instruction, shell\)"),
        ({"sandbox": "none"}, "no sandbox 'none'"),
        ({"network": "no"}, "network must"),
        ({"env": ["KEY"]}, "env must"),
        ({"timeout": 0}, "timeout must"),
        ({"max_steps": 0}, "max_steps must"),
        ({"repetition": 2}, "Did you mean 'repetitions'"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(ek.InputError, match=message):
        ek.agents.run_tasks("starter", **{"agent": idle_agent} | options)


def test_harbors_other_keys_pass(make_task):
    toml = """
        schema_version = "1.3"
        version = "1.0"
        source = "x"
        artifacts = []
        multi_step_reward_strategy = "mean"
        task = {name = "a/b"}
        metadata = {timeout = 1}
        agent = {allowed_hosts = [], setup_timeout_sec = 1}
        verifier = {allowed_hosts = [], environment_mode = "shared"}
        environment = {gpus = 0, gpu_types = [], allowed_hosts = [], mcp_servers = [], allow_internet = true}
    """
    assert len(load_tasks(make_task(toml=toml))) == 1


def test_tasks_are_found_at_any_depth(make_task):
    suite = make_task("a").parent
    for name in ("hard/b", "hard/very/c", "a/environment/fixture", "hard/.ipynb_checkpoints/d"):
        make_task(name)
    (suite / "hard" / "circle").symlink_to(suite)
    (suite / "README.md").touch()
    assert [task.id for task in load_tasks(suite)] == ["suite/a", "hard/b", "very/c"]
