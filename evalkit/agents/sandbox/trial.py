"""One trial: the agent works, and then the task's tests give the reward."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson

from evalkit.agents.sandbox.agents import Worker
from evalkit.agents.sandbox.base import Sandbox, SandboxEnded, SandboxError
from evalkit.agents.sandbox.files import contents
from evalkit.agents.sandbox.shell import Shell
from evalkit.agents.simulation.agent import blamed
from evalkit.core.errors import EvalkitError
from evalkit.core.messages import Json
from evalkit.core.output import Dtype
from evalkit.experiments.task import Outcome
from evalkit.runtime.run import Run
from evalkit.tracing.spans import Span

DETAILS: dict[str, Dtype] = {
    "reward": "float",
    "rewards": "object",
    "success": "bool",
    "ending": "text",
    "turns": "int",
    "messages": "object",
    "test_output": "text",
    "sandbox": "text",
}
_SHORTEST_SECRET = 8  # a shorter value, such as "1", is all over any output


class VerifierError(EvalkitError):
    """The tests gave no reward."""


@dataclass(frozen=True)
class Setup:
    """What all trials of a run share. `env` holds the values for `${VAR}`."""

    worker: Worker
    with_solution: bool
    timeout: float | None
    env: Mapping[str, str] = field(repr=False)

    def hide(self, text: str) -> str:
        for name, value in sorted(self.env.items(), key=lambda item: -len(item[1])):
            if len(value) >= _SHORTEST_SECRET:
                text = text.replace(value, f"${{{name}}}")
        return text


class Trial:
    def __init__(self, setup: Setup, sandbox: Sandbox, run: Run) -> None:
        self._setup, self._sandbox, self._run = setup, sandbox, run
        self._task, self._settings = sandbox.task, sandbox.task.settings
        self._details: dict[str, Any] = {"sandbox": sandbox.name}
        self._output: Any = ""
        self._seconds = math.nan

    async def outcome(self) -> Outcome:
        """Whoever is at work when something fails has the fault, unless a sandbox could not be set up."""
        sandbox, error, fault = self._sandbox, None, "sandbox"
        try:
            await sandbox.start(with_solution=self._setup.with_solution)
            if self._setup.with_solution:
                await self._upload("solution")
            fault = "task"
            await self._let_the_agent_work()
            await sandbox.hand_over()
            await sandbox.chore("find /tests /logs/verifier -mindepth 1 -delete")
            await sandbox.make_workdir()  # or an agent that deleted it would escape its zero
            fault = "verifier"
            await self._verify()
        except Exception as raised:
            fault, error = blamed(raised, "sandbox" if isinstance(raised, SandboxError) else fault)
            error = self._setup.hide(error)
            self._details["success"] = False if fault == "task" else None
        finally:
            await sandbox.close()
        return Outcome(self._output, details=self._details, error=error, fault=fault, seconds=self._seconds)

    async def _upload(self, name: str) -> None:
        """Bash cannot read a script with Windows line ends, as a checkout there gives them."""
        folder = self._task.folder / name
        await self._sandbox.upload(contents(folder, f"/{name}"))
        if any(b"\r\n" in path.read_bytes() for path in folder.rglob("*.sh") if path.is_file()):
            await self._sandbox.chore(rf"find /{name} -type f -name '*.sh' -exec sed -i 's/\r$//' {{}} +")

    async def _let_the_agent_work(self) -> None:
        """An agent that runs out of time is graded on what it has done by then."""
        setup, settings, instruction = self._setup, self._settings, self._task.instruction
        env = settings.variables(settings.solution if setup.with_solution else settings.agent, setup.env)
        shell = Shell(self._sandbox, env, setup.timeout or settings.agent.timeout_sec, setup.hide)
        messages: list[Json] = []
        try:
            with Span("agent", "agent", instruction) as span:
                try:
                    output, ending = await setup.worker(instruction, shell, messages, self._run)
                except TimeoutError:
                    if shell.seconds_left > 0:  # the agent's own
                        raise
                    output, ending = None, "time_limit"
                span.output = self._output = "" if output is None else output
                self._details["ending"] = ending if shell.seconds_left > 0 else "time_limit"
                self._seconds = shell.seconds_used
                shell.revoke()
                await shell.idle()
        finally:
            shell.revoke()
            self._seconds = shell.seconds_used if math.isnan(self._seconds) else self._seconds
            if not messages:
                reply = [{"role": "assistant", "content": str(self._output)}] if str(self._output) else []
                messages = [{"role": "user", "content": instruction}, *shell.messages(), *reply]
            self._details |= {"messages": messages, "turns": sum(one["role"] == "assistant" for one in messages)}

    async def _verify(self) -> None:
        sandbox, verifier, hide = self._sandbox, self._settings.verifier, self._setup.hide
        with Span("tests", "evaluator") as span:
            await self._upload("tests")
            env = self._settings.variables(verifier, self._setup.env)
            result = await sandbox.run("bash /tests/test.sh", verifier.timeout_sec, env)
            span.output = self._details["test_output"] = hide(result.output)
        if result.timed_out:
            raise VerifierError(f"the tests took more than {verifier.timeout_sec:g} s")
        await sandbox.end_processes()
        rewards = self._details["rewards"] = await _read_rewards(sandbox)
        reward = next(iter(rewards.values())) if len(rewards) == 1 else rewards.get("reward")
        self._details |= {"reward": reward, "success": (min(rewards.values()) if reward is None else reward) >= 1}


async def _read_rewards(sandbox: Sandbox) -> dict[str, float]:
    for name in ("reward.json", "reward.txt"):
        path = f"/logs/verifier/{name}"
        try:
            text = await sandbox.chore(f"[ -f {path} ] && [ ! -L {path} ] && head -c 16000 {path}")
        except SandboxEnded:
            continue
        if not text.strip():
            raise VerifierError(f"{path} is empty. See test_output.")
        try:
            named = orjson.loads(text) if name == "reward.json" else {"reward": float(text)}
            if named and all(math.isfinite(value) for value in named.values()):
                return {key: float(value) for key, value in named.items()}
        except (ValueError, TypeError, AttributeError):
            pass
        wanted = "an object of named numbers" if name == "reward.json" else "one number"
        raise VerifierError(f"{path} must hold {wanted}, not {text.strip()[:80]!r}.")
    raise VerifierError("the tests wrote neither /logs/verifier/reward.txt nor reward.json. See test_output.")
