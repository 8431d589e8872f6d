"""A benchmark run is an experiment whose task is a trial."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from evalkit.agents.options import check_passed_on, name_of
from evalkit.agents.sandbox.agents import function_worker, model_worker, reference_agent
from evalkit.agents.sandbox.choice import SANDBOXES, Maker, Network, choose_sandbox
from evalkit.agents.sandbox.missing import Trials
from evalkit.agents.sandbox.task import HarborTask, Source, load_tasks
from evalkit.agents.sandbox.trial import DETAILS, Setup
from evalkit.core.errors import InputError, check_count, choices
from evalkit.core.frames import Row
from evalkit.evaluators.function import Evaluators, evaluator_list, from_function
from evalkit.experiments import Experiment, Outcome, Task, run_experiment
from evalkit.experiments.plan import check_options
from evalkit.models.base import Model
from evalkit.runtime.run import Run


def run_tasks(
    tasks: Source | Sequence[Source],
    agent: Model | str | Callable[..., Any],
    evaluators: Evaluators = (),
    *,
    name: str | None = None,
    sandbox: str | None = None,
    any_image: bool = False,
    network: Network = False,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    max_steps: int = 50,
    concurrency: int = 8,
    **options: Any,
) -> Experiment:
    """Let an agent try Harbor tasks, each trial in a fresh sandbox, and let the tasks' tests give the rewards.

    An agent that raises or breaks its sandbox has a `task_error`, which counts as 0. A `verifier_error`, such as a
    missing reward file, or a `sandbox_error` is not the agent's: that trial is left out, and counted as unjudged.

    Args:
        tasks: What `load_tasks` takes or returns.
        agent: A function of `(instruction, shell)`, sync or async; see `Shell`. It runs in your own process, and only
            its commands run in the sandbox. Or a model or its name, which is given a shell tool.
        evaluators: Further ones, beside `reward`. They can read `input`, `output` and `messages`.
        name: The experiment's name. By default the agent's.
        sandbox: "bubblewrap" or "docker". By default, for each task, the first of those that can run it.
        any_image: Let bubblewrap run a task that names an image, with this machine's programs in its place.
        network: True opens the network to tasks that do not forbid it. "build" opens it to `docker build` alone.
        env: The values for `${VAR}` in `task.toml`. Your own environment is never read.
        timeout: The agent's seconds for a trial, in place of the task's. The tests then grade what it has done.
        max_steps: The most times that a model is called in a trial.
        concurrency: Sandboxes at once.
        **options: Those of `run_experiment`: `repetitions`, `budget`, `resume`, `model` (of the judges)...

    Returns:
        The experiment. Its results add `reward`, `rewards`, `success`, `ending`, `turns`, `messages`, `test_output`
        and `sandbox`. `seconds` is the agent's time alone.

    Raises:
        InputError: Before any trial, if a task is malformed or no sandbox can give what it needs.
    """
    _check(sandbox, network, env)
    check_count("max_steps", max_steps)
    check_passed_on("run_tasks", options)
    is_model = isinstance(agent, Model | str) and bool(agent)
    name = name or name_of(agent)
    worker = model_worker(agent, max_steps) if is_model else function_worker(agent, concurrency)  # type: ignore[arg-type]
    check_options(name, options.get("repetitions", 1), concurrency, timeout, options.get("metadata"))
    setup = Setup(worker, agent is reference_agent, timeout, dict(env or {}))
    listed = load_tasks(tasks)
    makers = _makers(listed, setup, sandbox, network, any_image)
    trials = {one.id: Trials(one, setup, makers[one.id], name) for one in listed}

    async def trial(row: Row, run: Run) -> Outcome:
        return await trials[row["example_id"]].outcome(run)

    rows = [
        {"example_id": one.id, "task_id": one.name, "dataset": one.dataset, "input": one.instruction}
        | {"checksum": one.checksum()}
        for one in listed
    ]
    settings = {"network": network, "any_image": any_image, "timeout": timeout, "max_steps": max_steps}
    options["metadata"] = settings | dict(options.get("metadata") or {})
    asks: Any = ((None, agent),) if is_model else ()
    inputs = ("input", "example_id")
    fixed = settings | {"timeout": timeout and float(timeout)}  # 60 and 60.0 must hash alike
    task = Task(trial, name="trial", inputs=inputs, optional_inputs=(), details=DETAILS, asks=asks, settings=fixed)
    scorers = [from_function(_reward, inline=True, name="reward"), *evaluator_list(evaluators or ())]
    experiment = run_experiment(rows, task, scorers, name=name, concurrency=concurrency or 8, **options)
    for one in trials.values():
        one.warn_of_doubt()
    return experiment


def _reward(rewards: dict[str, float], reward: float | None = None) -> float | dict[str, float]:
    """Several numbers with none named "reward" are a metric each, since no rule says how to weigh them."""
    return rewards if reward is None else reward


def _check(sandbox: Any, network: Any, env: Any) -> None:
    if sandbox is not None and sandbox not in SANDBOXES:
        raise InputError(f"There is no sandbox {sandbox!r}. {choices(sandbox, SANDBOXES)}")
    if not (isinstance(network, bool) or network == "build"):
        raise InputError(f'network must be False, "build" or True, not {network!r}.')
    texts = isinstance(env, Mapping) and all(isinstance(value, str) and "\0" not in value for value in env.values())
    if env is not None and not texts:
        raise InputError('env must be a dict of texts, such as {"TOKEN": os.environ["TOKEN"]}.')


def _makers(
    tasks: list[HarborTask], setup: Setup, sandbox: str | None, network: Network, any_image: bool
) -> dict[str, Maker]:
    """Each task's way to make a sandbox. All refusals are raised together, so that one pass sorts out a dataset."""
    makers: dict[str, Maker] = {}
    refused: dict[str, list[str]] = {}
    for task in tasks:
        settings = task.settings
        try:
            if settings.metadata.get("draft"):
                raise InputError("It is a draft. Write its tests, then remove `draft` from task.toml.")
            if setup.with_solution and not task.has_solution:
                raise InputError("It has no solution/solve.sh for the reference agent.")
            for section in (settings.verifier, settings.solution if setup.with_solution else settings.agent):
                settings.variables(section, setup.env)
            makers[task.id] = choose_sandbox(task, sandbox, network, any_image)
        except InputError as error:
            refused.setdefault(str(error), []).append(task.name)
    if refused:
        reasons = "".join(f"\n- {', '.join(names)}: {reason}" for reason, names in refused.items())
        raise InputError(f"{len(tasks) - len(makers)} of {len(tasks)} tasks cannot run, so none was started.{reasons}")
    return makers
