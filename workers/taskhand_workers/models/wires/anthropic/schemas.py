"""The tools and the output schema, in the subset of JSON Schema that Anthropic enforces."""

from functools import lru_cache
from typing import Any

from taskhand._core.jsonio import JsonObject, dump_bytes, loads
from taskhand._core.spec import ToolSpec
from taskhand_workers.models.endpoints import is_claude
from taskhand_workers.models.exchange import Endpoint, ModelRequest
from taskhand_workers.models.wires.prepared import PreparedRequest
from taskhand_workers.models.wires.strict import output_format


def offer(
    endpoint: Endpoint, request: ModelRequest, prepared: PreparedRequest, given: JsonObject, *, enforced: bool
) -> JsonObject:
    """The `tools` and `output_config` of a body, with those among the `given` parameters.

    The output schema is in the prompt too, and every answer is validated, so none has to be `enforced`.
    """
    members: JsonObject = {}
    if prepared.tools:
        tools = [
            _tool(tool, strict=enforced and tool.name in request.strict_tools) for tool in prepared.tools
        ]
        members["tools"] = [*tools, *given.get("tools", ())]
    schema = prepared.format.schema if prepared.format else None
    if prepared.tools and endpoint.spec.native_json_schema and is_claude(endpoint):
        schema = request.output_schema  # unlike a local server's grammar, it leaves room for tool calls
    if enforced and schema is not None and (subset := _enforceable(dump_bytes(schema))):
        wanted = {"format": {"type": "json_schema", "schema": subset}}
        members["output_config"] = wanted | given.get("output_config", {})
    return members


def enforced_in(body: JsonObject) -> list[Any]:
    """Anthropic limits their complexity all together."""
    strict = [tool.get("input_schema") for tool in body.get("tools", ()) if tool.get("strict")]
    return [body.get("output_config", {}).get("format"), *strict]


def _tool(tool: ToolSpec, *, strict: bool) -> JsonObject:
    sent: JsonObject = {"name": tool.name, "input_schema": {"type": "object"} | tool.parameters}
    if tool.description:
        sent["description"] = tool.description
    if strict and (subset := _enforceable(dump_bytes(sent["input_schema"]))):
        sent |= {"input_schema": subset, "strict": True}
    return sent


@lru_cache(maxsize=256)
def _enforceable(text: bytes) -> JsonObject | None:
    from anthropic import transform_schema

    schema = loads(text)
    if not output_format(schema).strict:  # the SDK would close an open dictionary, leaving only `{}` to say
        return None
    try:
        return transform_schema(schema)
    except ValueError:
        return None
