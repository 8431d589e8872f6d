"""How this process records traces."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import EllipsisType
from typing import TYPE_CHECKING, Any

from evalkit.core.errors import InputError
from evalkit.core.keys import hide_credentials
from evalkit.tracing.masking import Mask

if TYPE_CHECKING:
    from evalkit.tracing.export import Exporter


@dataclass(frozen=True)
class Settings:
    """A trace keeps the settings that were in force when it began."""

    project: str = "default"
    mask: Mask | None = None
    enabled: bool = True
    exporter: Exporter | None = None


current = Settings()


def configure(
    *,
    project: str | EllipsisType = ...,
    mask: Mask | EllipsisType | None = ...,
    otlp_endpoint: str | EllipsisType | None = ...,
    otlp_headers: Mapping[str, str] | None = None,
    enabled: bool | EllipsisType = ...,
) -> None:
    """Change how traces are recorded from now on. Tracing works without this call.

    An option that is left out keeps its value, so that choosing a project cannot switch a mask off.

    Args:
        project: The name under which traces are stored. It is also the OTLP service name.
        mask: `mask(path, text)` returns what to store in place of a text, or `None` to hide it whole. It sees each
            text and number of a span, under a path such as `input.customer.email` or `messages.content`.
            If it raises, the text is hidden. It runs before storage, export and online evaluation.
        otlp_endpoint: Also send spans to this OTLP/HTTP address, such as `http://localhost:4318/v1/traces`.
        otlp_headers: Headers for that address.
        enabled: `False` stores and exports nothing.
    """
    global current
    if project is not ... and not (isinstance(project, str) and project.strip()):
        raise InputError(f'project must be a name, such as "support-bot", not {project!r}.')
    if mask is not ... and mask is not None:
        try:
            inspect.signature(mask).bind("path", "text")
        except (TypeError, ValueError):
            raise InputError("mask must be a function of (path, text) that returns the text to store.") from None
    changes: dict[str, Any] = {"project": project, "mask": mask, "enabled": enabled}
    if otlp_endpoint is None:
        changes["exporter"] = None
    elif otlp_endpoint is not ...:
        from evalkit.tracing.export import Exporter

        hide_credentials(otlp_headers or {})
        changes["exporter"] = Exporter(otlp_endpoint, otlp_headers)
    elif otlp_headers:
        raise InputError("Pass otlp_headers together with the otlp_endpoint that they are for.")
    current = replace(current, **{name: value for name, value in changes.items() if value is not ...})
