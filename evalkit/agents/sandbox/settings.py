"""`task.toml`, in Harbor's schema 1.3 and its older spellings."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from evalkit.core.errors import InputError

NetworkMode = Literal["public", "no-network", "allowlist"]
Variables = dict[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], Annotated[str, Field(pattern="^[^\0]*$")]]

_REFERENCE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_OTHER_SPELLINGS = {
    "timeout": "timeout_sec",
    "memory": "memory_mb",
    "storage": "storage_mb",
    "allow_internet": "network_mode",
}
_ALSO_READ = {"environment": ("memory", "storage", "allow_internet"), "verifier": ("environment", "environment_mode")}
_MEGABYTES = {"K": 1 / 1024, "M": 1, "G": 1024, "T": 1024**2}


class Section(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    env: Variables = {}


class Phase(Section):
    timeout_sec: PositiveFloat = 600
    user: str | None = None
    network_mode: NetworkMode | None = None


class AgentPhase(Phase):
    timeout_sec: PositiveFloat = 1800  # Harbor sets no limit


class Environment(Section):
    docker_image: Annotated[str, Field(pattern=r"^\w\S*$")] | None = None
    build_timeout_sec: PositiveFloat = 600
    os: str = "linux"
    workdir: Annotated[str, Field(pattern="^/[^\0]*$")] | None = None
    cpus: PositiveFloat = 1
    memory_mb: PositiveInt = 2048
    storage_mb: PositiveInt = 1024
    network_mode: NetworkMode = "public"

    @model_validator(mode="before")
    @classmethod
    def _respell(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        older: dict[str, Any] = {"network_mode": "no-network"} if given.get("allow_internet") is False else {}
        for name in given.keys() & {"memory", "storage"}:
            if not (size := re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT])I?B?", str(given[name]).strip().upper())):
                raise ValueError(f'{name} is a size such as "2G", not {given[name]!r}')
            older[f"{name}_mb"] = round(float(size[1]) * _MEGABYTES[size[2]])
        return older | given


class Settings(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)

    metadata: dict[str, Any] = {}
    agent: AgentPhase = AgentPhase()
    verifier: Phase = Phase()
    solution: Section = Section()
    environment: Environment = Environment()

    def misplaced(self) -> Iterator[str]:
        """Settings that are misspelt or in the wrong section. Other unknown keys pass, as Harbor's schema grows."""
        sections = {"": self} | {name: part for name, part in self if isinstance(part, Section)}
        homes: dict[str, list[str]] = {}
        for section, part in sections.items():
            for name in type(part).model_fields:
                homes.setdefault(name, []).append(f"[{section}] {name}" if section else f"[{name}]")
        homes |= {spelling: homes[name] for spelling, name in _OTHER_SPELLINGS.items()}
        for section, part in sections.items():
            for key in (part.model_extra or {}).keys() - _ALSO_READ.get(section, ()):
                written = f"[{section}] {key}" if section else key
                for meant in get_close_matches(key.lower(), homes, 1, 0.85):
                    yield f"{written}. Write {' or '.join(homes[meant])}"

    def unsupported(self) -> list[str]:
        """What the task asks for that no sandbox here gives. Run without it, the task would be another one."""
        extras = ("gpus", "tpu", "mcp_servers", "skills_dir", "healthcheck")
        needs = [name for name in extras if getattr(self.environment, name, None)]
        if self.environment.os.lower() != "linux":
            needs.append(self.environment.os)
        if getattr(self, "steps", None):
            needs.append("several steps")
        if getattr(self.verifier, "environment_mode", None) == "separate" or hasattr(self.verifier, "environment"):
            needs.append("a separate verifier image")
        return needs

    def network_mode(self, phase: Phase) -> NetworkMode:
        return phase.network_mode or self.environment.network_mode

    def variables(self, section: Section, given: Mapping[str, str]) -> dict[str, str]:
        """A section's `env` over the environment's. `${VAR}` is read from `given`, never from the user's own."""

        def value(reference: re.Match[str]) -> str:
            name, default = reference.groups()
            if name not in given and default is None:
                raise InputError(
                    f"It asks for ${{{name}}}, and your environment is never read. "
                    f'If you trust it, pass env={{"{name}": ...}}.'
                )
            return given.get(name) or default or ""

        return {name: _REFERENCE.sub(value, text) for name, text in (self.environment.env | section.env).items()}
