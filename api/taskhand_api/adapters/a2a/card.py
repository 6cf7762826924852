"""An agent's card, from its description and its schemas."""

from a2a import types
from a2a.utils.constants import PROTOCOL_VERSION_1_0, TransportProtocol
from google.protobuf.json_format import MessageToDict

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject
from taskhand._core.settings import Settings
from taskhand._core.spec import AgentSpec
from taskhand_api.adapters.a2a import push

SCHEMAS = "urn:taskhand:schemas"
_TEXT, _JSON, _ANY_FILE = "text/plain", "application/json", "*/*"


def describe(spec: AgentSpec, url: str, settings: Settings) -> JsonObject:
    name = spec.title or spec.name
    description = spec.description or f"The agent {name}."
    both = {"input": spec.input_schema, "output": spec.output_schema}
    schemas = {side: schema for side, schema in both.items() if schema}
    # The protocol has no place for schemas. A model that chooses among skills reads this; a program, below.
    shapes = (f"JSON Schema of its {side}: {jsonio.dumps(schema)}" for side, schema in schemas.items())
    skill = types.AgentSkill(
        id=spec.name,
        name=name,
        description="\n\n".join([description, *shapes]),
        tags=[*spec.capabilities, *spec.specializations] or [spec.name],
    )
    interface = types.AgentInterface(
        url=url, protocol_binding=TransportProtocol.JSONRPC.value, protocol_version=PROTOCOL_VERSION_1_0
    )
    card = types.AgentCard(
        name=name,
        description=description,
        version=spec.version,
        supported_interfaces=[interface],
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=push.is_possible(settings)),
        default_input_modes=_modes(spec.input_schema),
        default_output_modes=_modes(spec.output_schema),
        skills=[skill],
    )
    if settings.admin_key:
        card.security_schemes["key"].http_auth_security_scheme.scheme = "Bearer"
        card.security_requirements.add().schemes["key"].SetInParent()
    shown: JsonObject = MessageToDict(card)
    if schemas:  # past protobuf, which would shuffle their fields and make floats of their integers
        extension = {"uri": SCHEMAS, "description": "The JSON Schemas of its data parts.", "params": schemas}
        shown["capabilities"]["extensions"] = [extension]
    return shown


def _modes(schema: JsonObject | None) -> list[str]:
    is_text = schema is None or schema.get("type") == "string"
    return [_TEXT, _JSON, _ANY_FILE] if is_text else [_JSON, _TEXT, _ANY_FILE]
