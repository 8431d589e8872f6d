"""Tool definitions: read from any of their usual shapes, and used to check a call."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from evalkit.agents.calls import Call
from evalkit.agents.values import read_cell
from evalkit.core.errors import InputError, choices
from evalkit.core.messages import Json
from evalkit.display import clip
from evalkit.tracing.values import first, from_text, to_json

_BFCL_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


def openai_tools(tools: Any) -> list[Json]:
    """Tool definitions as OpenAI takes them, from its own shapes, Anthropic's, MCP's or BFCL's.

    BFCL's types become JSON Schema's, and a dot in a name becomes an underscore.

    Examples:
        >>> openai_tools([{"name": "math.pi", "parameters": {"type": "dict"}}])[0]["function"]
        {'name': 'math_pi', 'description': '', 'parameters': {'type': 'object'}}
    """
    listed = read_tools(tools).values()
    return [{"type": "function", "function": tool | {"name": tool["name"].replace(".", "_")}} for tool in listed]


def read_tools(tools: Any) -> dict[str, Json]:
    """Each tool's `name`, `description` and `parameters`, by name."""
    tools = read_cell(tools)
    found = {}
    for given in tools if isinstance(tools, list) else [tools]:
        tool = first(given, "function") or given
        if not isinstance(name := first(tool, "name"), str):
            raise InputError(f'A tool is {{"name", "description", "parameters"}}, not {clip(repr(given), 120)}.')
        schema = from_text(first(tool, "parameters", "input_schema", "inputSchema"))
        parameters = _json_schema(schema or {"type": "object", "properties": {}})
        found[name] = {"name": name, "description": tool.get("description") or "", "parameters": parameters}
    return found


def call_fault(call: Call, tools: dict[str, Json]) -> str | None:
    """Why a call does not fit its tool's schema. An argument that the schema does not list is a fault."""
    tool = tools.get(call.name) or next((one for name, one in tools.items() if name.replace(".", "_") == call.name), {})
    if not tool:
        return f"There is no tool {call.name!r}. {choices(call.name, tools)}"
    if isinstance(call.arguments, str):
        return f"The arguments of {call.name} are not a JSON object: {clip(call.arguments, 200)}"
    schema = tool["parameters"]
    required = schema.get("required", ())
    given = {name: value for name, value in (call.arguments or {}).items() if value is not None or name in required}
    if "properties" in schema and not schema.keys() & {"patternProperties", "allOf", "anyOf", "oneOf", "$ref"}:
        schema = {"additionalProperties": False} | schema
    fault = schema_fault(given, schema)
    return fault and f"{call.name}: {fault}"


def schema_fault(value: Any, schema: Json) -> str | None:
    """Why a value does not fit a JSON schema. A schema that is itself wrong raises `InputError`."""
    rules = validator(schema)
    try:
        error = next(rules.iter_errors(value), None)
    except ValueError as reason:
        return f"a value has no JSON form: {reason}"
    if error is None:
        return None
    path = ".".join(map(str, error.instance_path))
    return clip(f"{path}: {error.message}" if path else error.message, 300)


def validator(schema: Json) -> Any:
    """The validator of a schema, which is checked once."""
    return _validator(to_json(schema))


@lru_cache(maxsize=4096)
def _validator(text: str) -> Any:
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(text, offline=True)
    except ValueError as error:
        reason = clip(str(getattr(error, "message", error)), 200)
        raise InputError(f"A tool's schema is not valid JSON Schema: {reason}. Correct it.") from None


def _json_schema(schema: Any) -> Any:
    """Without BFCL's names for types, and without the nulls with which frames pad dicts."""
    if not isinstance(schema, dict):
        return schema
    result = {key: _json_schema(value) for key, value in schema.items() if value is not None or key == "const"}
    if isinstance(kind := result.get("type"), str):
        result["type"] = _BFCL_TYPES.get(kind, kind)
    return result
