"""A prompt with named variables."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from evalkit.core.cells import as_text, encodable, is_missing, plain, readable
from evalkit.core.errors import InputError, RowFailure
from evalkit.core.rails import Rails, read_rails

_VARIABLE = re.compile(r"(?<!\{)\{([^\W\d]\w*)\}|\{([^\W\d]\w*)\}(?!\})")
_BRACED = re.compile(r"(?<![{a-z])\{([^{}\n]+)\}")  # not LaTeX's, as in \boxed{final answer}
_FENCE = re.compile(r"<(\w+)>\s*\{\w+\}\s*</\1>")


@dataclass(frozen=True, init=False)
class Template:
    """Text with named variables, and optionally the labels that a judge may answer with. Immutable.

    `{name}` is a variable. Other braces, as in a JSON example or `{{name}}`, are text. A cell is inserted
    verbatim and never read as a template. A variable between tags, as in `<answer>{answer}</answer>`, is fenced:
    if a cell holds such a closing tag, that row's tags are renamed, so the cell cannot end its own fence.

    Args:
        text: The prompt. Fixed text first and variables last lets a provider cache the fixed part.
        rails: The labels, as a list or as a mapping from label to score. Numbers score themselves.
            Of two other rails the first scores 1 and the second 0; more than two have no score.
        name: The prefix of this judge's columns in `evaluate`.
        version: Your own mark for this wording.
        examples: Few-shot examples: rows with every variable, a `label` and optionally an `explanation`.
        higher_is_better: The direction of the scores.
        task: Set on built-in templates: the question that they ask, by which a local model knows them.

    Examples:
        >>> Template("Is {city} a capital?", rails=["yes", "no"]).render({"city": "Lisbon"})
        'Is Lisbon a capital?'
    """

    text: str
    rails: tuple[str, ...]
    scores: tuple[float | None, ...]
    name: str
    version: str | None
    examples: tuple[Mapping[str, Any], ...] = field(hash=False, repr=False)
    higher_is_better: bool = field(repr=False)
    task: str | None = field(repr=False)
    variables: tuple[str, ...] = field(compare=False)
    _parts: tuple[str, ...] = field(compare=False, repr=False)
    _closing_tag: re.Pattern[str] | None = field(compare=False, repr=False)

    def __init__(
        self,
        text: str,
        rails: Rails | None = None,
        *,
        name: str = "judge",
        version: str | int | None = None,
        examples: Iterable[Mapping[str, Any]] = (),
        higher_is_better: bool = True,
        task: str | None = None,
    ) -> None:
        if not isinstance(text, str) or not text.strip():
            raise InputError(f'A template is text with variables, such as "Is {{answer}} polite?", not {text!r}.')
        labels, scores = ((), ()) if rails is None else read_rails(rails)
        # Fixed text at even positions, variable names at odd ones.
        parts = tuple(part for part in _VARIABLE.split(encodable(text)) if part is not None)
        tags = "|".join(dict.fromkeys(_FENCE.findall(text)))
        vars(self).update(
            text=text,
            rails=labels,
            scores=scores,
            name=name,
            version=None if version is None else str(version),
            higher_is_better=higher_is_better,
            task=task,
            variables=tuple(dict.fromkeys(parts[1::2])),
            _parts=parts,
            _closing_tag=re.compile(rf"</\s*(?i:{tags})\b") if tags else None,
        )
        vars(self)["examples"] = tuple(map(self._example, examples))

    @property
    def prefix(self) -> str:
        """The fixed text before the first variable."""
        return self._parts[0]

    def render(self, row: Mapping[str, Any]) -> str:
        """Fill in one row. A missing value raises `RowFailure`, so that a judge never reads "nan"."""
        parts, has_tags = list(self._parts), False
        for position in range(1, len(parts), 2):
            value = row.get(parts[position])
            if not (type(value) is str and value.isascii()):
                if is_missing(value):
                    raise RowFailure("missing_input", f"{parts[position]!r} is null in this row")
                value = as_text(readable(value, parts[position]))
            parts[position] = value
            has_tags = has_tags or "<" in value
        if has_tags and self._closing_tag and any(map(self._closing_tag.search, parts[1::2])):
            parts[::2] = self._refenced("".join(parts[1::2]))
        return "".join(parts)

    def check_braces(self, columns: Iterable[object]) -> None:
        """Raise for a column in braces that is no variable, such as `{user question}`, which would be sent as text."""
        names = {_joined(name): name for name in columns if isinstance(name, str)}
        for braced in (found for part in self._parts[::2] for found in _BRACED.findall(part)):
            if name := names.get(_joined(braced)):
                variable = re.sub(r"\W+", "_", name).strip("_")
                variable = variable if variable.isidentifier() else f"column_{variable}"
                mapping = "" if variable == name else f", and pass columns={{{variable!r}: {name!r}}}"
                raise InputError(
                    f"The template's {{{braced}}} would be sent as it stands, because a variable's name is one word. "
                    f"Write {{{variable}}}{mapping}. No model calls were made."
                )

    def rail(self, label: object) -> str | None:
        """The rail that `label` names in any letter case, as this template spells it."""
        wanted = str(label).strip().casefold()
        return next((rail for rail in self.rails if rail.strip().casefold() == wanted), None)

    def replace(self, **changes: Any) -> Template:
        """A copy with some of the constructor's arguments changed. New text is no longer a built-in or a version."""
        current = self.to_dict()
        if changes.get("text", self.text) != self.text:
            current.update(task=None, version=None)
        return Template(**current | changes)

    def with_rails(self, rails: Rails | None) -> Template:
        """A copy that answers with `rails`. This template's own rails keep their scores in any order or spelling."""
        if rails is None:
            return self
        labels, scores = read_rails(rails)
        own = [self.rail(label) for label in labels]
        if None not in own and len(own) == len(self.rails):
            if not isinstance(rails, Mapping):
                scores = tuple(self.scores[self.rails.index(str(rail))] for rail in own)
        elif self.task:
            raise InputError(
                f"The {self.name!r} template defines the rails {list(self.rails)}, so it cannot answer with "
                f"{list(labels)}. Leave rails out, or write a Template that defines yours."
            )
        return self.replace(rails=dict(zip(labels, scores, strict=True)))

    def to_dict(self) -> dict[str, Any]:
        """The constructor's arguments, as plain data."""
        return {
            "text": self.text,
            "rails": dict(zip(self.rails, self.scores, strict=True)) or None,
            "name": self.name,
            "version": self.version,
            "examples": [dict(example) for example in self.examples],
            "higher_is_better": self.higher_is_better,
            "task": self.task,
        }

    def _example(self, row: Mapping[str, Any]) -> dict[str, Any]:
        example = {name: plain(row.get(name)) for name in (*self.variables, "label")}
        if lacking := [name for name, value in example.items() if value is None]:
            raise InputError(f"Every example needs {list(example)}, but one lacks {lacking}.")
        label = self.rail(example["label"]) if self.rails else str(example["label"])
        if label is None:
            raise InputError(f"An example is labelled {example['label']!r}. Use one of {list(self.rails)}.")
        return example | {"label": label, "explanation": plain(row.get("explanation"))}

    def _refenced(self, cells: str) -> list[str]:
        """The fixed parts, with a suffix on every fence that no cell holds."""
        taken, number = set(re.findall(r"-(\d+)", cells)), 1
        while str(number) in taken:
            number += 1
        tag = re.compile(rf"(</?(?:{'|'.join(_FENCE.findall(self.text))}))>")
        return [tag.sub(rf"\1-{number}>", part) for part in self._parts[::2]]


def _joined(name: str) -> str:
    """One spelling for "User question", "user-question" and "user_question"."""
    return "_".join(name.replace("-", " ").casefold().split())
