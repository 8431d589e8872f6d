"""Harbor's task folders."""

from __future__ import annotations

import hashlib
import os
import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from evalkit.agents.sandbox.settings import Settings
from evalkit.core.errors import InputError

STARTER = Path(__file__).parent / "tasks" / "starter"
_ENTRIES = ("task.toml", "instruction.md", "environment", "environment/Dockerfile", "tests", "solution")


@dataclass(frozen=True)
class HarborTask:
    """A task folder, read and checked.

    Attributes:
        name: The folder's name.
        dataset: The name of the folder that holds it.
        folder: Where it is.
        instruction: What the agent is asked to do.
        settings: Its `task.toml`, in the current spelling and with defaults filled in.
    """

    name: str
    dataset: str
    folder: Path = field(repr=False)
    instruction: str = field(repr=False)
    settings: Settings = field(repr=False)

    @property
    def id(self) -> str:
        return f"{self.dataset}/{self.name}"

    @property
    def dockerfile(self) -> Path | None:
        path = self.folder / "environment" / "Dockerfile"
        return path if path.is_file() else None

    @property
    def has_solution(self) -> bool:
        return (self.folder / "solution" / "solve.sh").is_file()

    def checksum(self) -> str:
        """Changes with any file of the task, so that results of different editions are not merged."""
        digest = hashlib.sha256()
        for path in sorted(self.folder.rglob("*")):
            if path.is_file() and not path.is_symlink():
                with path.open("rb") as file:
                    digest.update(os.fsencode(path.relative_to(self.folder)))
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:16]


Source = HarborTask | str | os.PathLike[str]


def load_tasks(source: Source | Sequence[Source] = "starter") -> list[HarborTask]:
    """Read a task folder, a folder with tasks at any depth, or a list of either.

    "starter" is the three tasks that evalkit ships.

    Examples:
        >>> [task.name for task in load_tasks("starter")]
        ['count-errors', 'merge-contacts', 'sort-invoices']
    """
    tasks = [task for one in (source if isinstance(source, list | tuple) else [source]) for task in _read_all(one)]
    if not tasks:
        raise InputError("The list of tasks is empty. Check its filter.")
    if repeated := [key for key, count in Counter(task.id for task in tasks).items() if count > 1]:
        raise InputError(f"The task {repeated[0]!r} is given twice. For several trials, pass repetitions=.")
    return tasks


def _read_all(source: object) -> list[HarborTask]:
    if isinstance(source, HarborTask):
        return [source]
    if not isinstance(source, str | os.PathLike):
        raise InputError(f'Tasks are given as a folder, or as "starter", not as {source!r:.120}.')
    folder = (STARTER if source == "starter" else Path(source).expanduser()).resolve()
    if not folder.is_dir():
        raise InputError(f'There is no folder {str(source)!r}. Pass a task\'s folder, a folder of tasks, or "starter".')
    if not (found := _task_folders(folder)):
        raise InputError(f"Neither {str(source)!r} nor a folder in it has a task.toml. Pass the folder of the tasks.")
    return [_read(one) for one in found]


def _task_folders(folder: Path) -> list[Path]:
    """At any depth, but not inside a task, a hidden folder or a link, which could lead in a circle."""
    if _is_task(folder):
        return [folder]
    if folder.is_symlink() or not os.access(folder, os.R_OK) or not folder.is_dir():
        return []
    inside = (one for one in sorted(folder.iterdir()) if not one.name.startswith("."))
    return [task for one in inside for task in _task_folders(one)]


def _is_task(folder: Path) -> bool:
    """Half a task counts, so that it is reported and not skipped."""
    return any(os.path.lexists(folder / name) for name in ("task.toml", "instruction.md", "task.yaml"))


def _read(folder: Path) -> HarborTask:
    task = f"The task {folder.name!r}"
    if (folder / "task.yaml").exists() and not (folder / "task.toml").exists():
        raise InputError(f"{task} has Terminal-Bench's first layout (task.yaml). Convert it to Harbor's.")
    for entry in _ENTRIES:  # a downloaded task could otherwise hand the user's files to the agent
        if (folder / entry).is_symlink():
            raise InputError(f"{task} has a link for {entry}, and links are not followed. Put a copy there.")
    try:
        settings = Settings.model_validate(tomllib.loads(read_text(folder, "task.toml")))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{task} has a task.toml that is not TOML: {error}. Correct it.") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{task} has a wrong {where} in task.toml. {first['msg']}.") from None
    if ignored := next(settings.misplaced(), None):
        raise InputError(f"{task} has a setting in task.toml that would be ignored: {ignored}.")
    needs = settings.unsupported() + [path.name for path in folder.glob("environment/*compose.y*ml")]
    if needs:
        raise InputError(f"{task} needs {', '.join(needs)}, which evalkit's sandboxes lack. Leave it out.")
    if not (instruction := read_text(folder, "instruction.md").strip()):
        raise InputError(f"{task} has an empty instruction.md. Say there what the agent is to do.")
    if not (folder / "tests" / "test.sh").is_file():
        raise InputError(f"{task} has no tests/test.sh. Add one that writes /logs/verifier/reward.txt.")
    return HarborTask(folder.name, folder.parent.name, folder.resolve(), instruction, settings)


def read_text(folder: Path, name: str) -> str:
    try:
        return (folder / name).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"The task {folder.name!r} needs {name}, as UTF-8 text: {error}") from None
