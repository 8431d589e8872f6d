"""Text or typed fields from a model, as an evaluator whose columns are what was generated."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from evalkit.core.cells import as_text, encodable
from evalkit.core.errors import RowFailure
from evalkit.core.frames import Row
from evalkit.core.messages import Json, Reply, Request
from evalkit.core.output import Dtype, frame_like
from evalkit.core.score import Score
from evalkit.core.template import Template
from evalkit.evaluators.base import Evaluator
from evalkit.evaluators.evaluation import Evaluation
from evalkit.evaluators.parsing import visible
from evalkit.evaluators.results import USAGE_COLUMNS
from evalkit.models.base import Model
from evalkit.runtime.run import Run

if TYPE_CHECKING:
    from pydantic import BaseModel

_OURS = ("error", *USAGE_COLUMNS)
_EXACT = 2**53  # result columns pack their numbers as doubles


@dataclass(frozen=True)
class Writer:
    """The function of a `generator`."""

    request: Callable[[Row], Request]
    read: Callable[[Request, Reply], Score]
    model: Model | str | None

    async def __call__(self, row: Row, run: Run) -> Score:
        request = self.request(row)
        return await run.ask(request, partial(self.read, request), model=self.model)


def generator(
    template: Template | str,
    output: type[BaseModel] | None = None,
    *,
    name: str = "generation",
    model: Model | str | None = None,
    system_instruction: str | None = None,
) -> Evaluator:
    """The evaluator behind `llm_generate`. Its `Score.details` hold `output`, or the fields of the pydantic model.

    A template's examples are shown as earlier turns, each answered with its `label`.
    """
    given = template if isinstance(template, Template) else Template(template)
    prompt = given.replace(rails=None, task=None)
    dtypes: dict[str, Dtype] = {"output": "text"}
    form = None
    if output is not None:
        from evalkit.evaluators.structured import Form

        form = Form(output)
        dtypes = form.dtypes
    system = "\n\n".join(filter(None, [system_instruction, form.instruction if form else None]))
    opening: list[Json] = [{"role": "system", "content": encodable(system)}] if system else []
    for example in prompt.examples:
        opening.append({"role": "user", "content": prompt.render(example)})
        opening.append({"role": "assistant", "content": as_text(example["label"])})

    def read(request: Request, reply: Reply) -> Score:
        if form:
            values = form.read(reply).model_dump(mode="json", by_alias=False)
            return Score(details={_column(field): _exact(field, values.get(field), dtypes) for field in dtypes})
        asked = "\n".join(message["content"] for message in request.messages)
        if not (text := visible(reply.text, asked)).strip():
            raise RowFailure("unparsable", reply.text.strip() or "the reply was empty")
        return Score(details={"output": encodable(text)})

    def request(row: Row) -> Request:
        messages = [*opening, {"role": "user", "content": prompt.render(row)}]
        return Request(messages, row, prompt, schema=form.schema if form else None)

    details = {_column(field): dtype for field, dtype in dtypes.items()}
    writer = Writer(request, read, model)
    return Evaluator(writer, name=name, inputs=prompt.variables, details=details, asks=((prompt, model),))


class Generation(Evaluation):
    """One generator over a frame. It gives no verdict, so the score columns are left out."""

    def frame(self) -> Any:
        (results,) = self._results
        columns = results.columns()
        return frame_like(self._table, {name: columns[name] for name in (*results.evaluator.details, *_OURS)})


def _column(field: str) -> str:
    return f"output_{field}" if field in _OURS else field


def _exact(field: str, value: Any, dtypes: dict[str, Dtype]) -> Any:
    if dtypes[field] == "int" and value is not None and abs(value) > _EXACT:
        raise RowFailure("unparsable", f"{field} is {value}, too large for a number column. Declare it as str")
    return value
