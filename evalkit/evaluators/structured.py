"""Asking for a pydantic model, and reading it back."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, PydanticUserError, RootModel, ValidationError

from evalkit.core.errors import InputError, RowFailure
from evalkit.core.messages import Json, Reply
from evalkit.core.output import Dtype
from evalkit.evaluators.parsing import parse_json

M = TypeVar("M", bound=BaseModel)

_NOT_STRICT = {"allOf", "oneOf", "not", "if", "prefixItems", "uniqueItems", "patternProperties", "propertyNames"}
_SCALARS: dict[str, Dtype] = {"string": "text", "integer": "int", "number": "float", "boolean": "bool"}
_LISTS: dict[Dtype, Dtype] = {"text": "texts", "float": "floats"}


class Form(Generic[M]):
    """A pydantic model as the shape of a reply.

    Attributes:
        instruction: Describes the shape in the prompt, because a server may ignore or refuse the schema.
        schema: For `Request.schema`. `None` where strict mode cannot express the model, as with a `dict` field.
        dtypes: The type of each field's column.
    """

    def __init__(self, output: type[M]) -> None:
        if not (isinstance(output, type) and issubclass(output, BaseModel) and output.model_fields):
            raise InputError(f"output must be a pydantic model class with at least one field, not {output!r}.")
        if issubclass(output, RootModel):
            raise InputError("output must have named fields. Put the RootModel's type in a field of a BaseModel.")
        try:
            asked, given = output.model_json_schema(), output.model_json_schema(by_alias=False, mode="serialization")
        except PydanticUserError as error:
            raise InputError(f"Every field of {output.__name__} must be a JSON type: {error.message}") from None
        self._output = output
        self.instruction = f"Reply with one JSON object that fits this schema:\n{json.dumps(asked, ensure_ascii=False)}"
        self.schema = _strict_schema(output)
        fields = _resolved(given, given)["properties"]
        self.dtypes = {name: _dtype(field, given) for name, field in fields.items()}

    def read(self, reply: Reply) -> M:
        """The validated reply. One that does not fit raises `RowFailure`.

        A default fills a field only if the reply is not empty, and has no unknown key that may be that field misnamed.
        """
        found = parse_json(reply.text)
        if not found:
            raise RowFailure("unparsable", reply.text or "the reply was empty")
        try:
            # Through JSON, so that a strict model takes dates and enums as they are written there.
            value = self._output.model_validate_json(json.dumps(found))
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, one['loc'])) or 'reply'}: {one['msg']}" for one in error.errors())
            raise RowFailure("unparsable", f"{faults}. The reply was: {reply.text}") from None
        if lacking := ", ".join(dict.fromkeys(_misnamed(value, found))):
            raise RowFailure("unparsable", f"{lacking}: not given, while unknown keys are. The reply was: {reply.text}")
        return value


def _misnamed(value: Any, given: Any) -> Iterator[str]:
    """The fields that got their default in an object with keys that no field took."""
    if isinstance(value, BaseModel) and isinstance(given, dict):
        fields = type(value).model_fields
        if len(given) > len(value.model_fields_set & fields.keys()):
            yield from (name for name in fields if name not in value.model_fields_set)
        for name, field in fields.items():
            yield from _misnamed(getattr(value, name), given.get(field.alias, given.get(name)))
    elif isinstance(value, dict) and isinstance(given, dict):
        yield from _misnamed(list(value.values()), list(given.values()))
    elif isinstance(value, list | tuple) and isinstance(given, list):
        for item, written in zip(value, given, strict=False):
            yield from _misnamed(item, written)


def _strict_schema(output: type[BaseModel]) -> Json | None:
    from openai import pydantic_function_tool

    try:
        schema = dict(pydantic_function_tool(output)["function"]["parameters"])
    except RecursionError:  # the SDK inlines a described reference, without end if the model holds itself
        return None
    pending: list[Json] = [schema]
    while pending:
        node = pending.pop()
        node.pop("default", None)  # every field is required in strict mode
        open_ended = node.get("type") == "object" and (node.get("additionalProperties") or "properties" not in node)
        if open_ended or node.keys() & _NOT_STRICT or not node.keys() & {"type", "anyOf", "$ref"}:
            return None
        pending += [*node.get("properties", {}).values(), *node.get("$defs", {}).values(), *node.get("anyOf", ())]
        pending += [node["items"]] if "items" in node else []
    return schema


def _resolved(node: Json, root: Json) -> Any:
    return root["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node


def _dtype(node: Json, root: Json, *, in_list: bool = False) -> Dtype:
    options = [_resolved(one, root) for one in node.get("anyOf", [node]) if one.get("type") != "null"]
    kinds = {str(one.get("type")) for one in options}
    if kinds == {"array"} and len(options) == 1 and not in_list:
        return _LISTS.get(_dtype(options[0].get("items", {}), root, in_list=True), "object")
    if kinds == {"integer", "number"}:
        return "float"
    return _SCALARS.get(kinds.pop(), "object") if len(kinds) == 1 else "object"
