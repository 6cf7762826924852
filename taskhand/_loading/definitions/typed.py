"""An agent's schemas, from classes, references and inline JSON Schema, and the state that must fit one."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any, get_origin

from pydantic import BaseModel, PydanticUserError
from pydantic_core import to_json
from typing_extensions import is_typeddict

from taskhand._core import jsonio, values
from taskhand._core.jsonio import JsonObject
from taskhand._core.spelling import did_you_mean
from taskhand._core.validation import check_patterns, check_schema, violation
from taskhand._loading.modules import import_object
from taskhand._loading.source import Source
from taskhand._tools import json_schema
from taskhand.errors import ConfigError

_SHAPE_KEYWORDS = {"type", "properties", "$ref", "enum", "const", "anyOf", "oneOf", "allOf"}


class Schemas:
    def __init__(self, source: Source, aliases: Mapping[str, Any]) -> None:
        self.classes: list[tuple[JsonObject, Any]] = []
        self._source = source
        self._aliases = aliases
        self._used: set[str] = set()

    def resolve(self, given: Any, *at: str | int) -> JsonObject | None:
        """`None` if none was given, or once its fault is reported."""
        if given is None:
            return None
        if isinstance(given, str) and given in self._aliases:
            self._used.add(given)
            given, at = self._aliases[given], ("schemas", given)
        with self._source.catching(*at):
            return self._schema(given)
        return None

    def check_unused(self) -> None:
        """An alias that nothing uses cannot stop the agent from running."""
        for alias in (alias for alias in self._aliases if alias not in self._used):
            try:
                import_object(self._aliases[alias])
            except ConfigError as error:
                self._source.warn(("schemas", alias), f"schemas.{alias}: {error.message}")

    def initial_state(self, given: Any, schema: JsonObject | None) -> JsonObject:
        """With the schema's defaults filled in. Raises if it does not fit."""
        if not isinstance(given, Mapping | BaseModel | None):
            raise ConfigError("should be a block of keys and values")
        model = next((model for known, model in self.classes if known == schema), None)
        if model is not None and not _is_model(model):
            raise ConfigError("needs a state_schema that is a Pydantic class or a JSON Schema")
        state: JsonObject = values.store(Any, given or {})
        if schema is None:
            return state
        if model is not None:
            state = values.store(model, values.load(model, state))
        else:
            for name, field in schema.get("properties", {}).items():
                if isinstance(field, dict) and "default" in field:
                    state.setdefault(name, field["default"])
        if fault := violation(schema, state):
            raise ConfigError(f"does not fit state_schema: {fault}")
        return state

    def _schema(self, given: Any) -> JsonObject:
        if isinstance(given, str) and ":" not in given:
            raise ConfigError(
                f'"{given}" is neither in `schemas` nor of the form module:Class.'
                + did_you_mean(given, self._aliases)
            )
        found = import_object(given)
        schema: JsonObject
        if _is_model(found) or get_origin(found) or is_typeddict(found) or is_dataclass(found):
            try:
                schema = as_json(json_schema(found))
            except PydanticUserError as error:
                raise ConfigError(f"has no JSON Schema: {str(error).splitlines()[0]}") from error
            check_patterns(schema)
            self.classes.append((schema, found))
        elif isinstance(found, Mapping):
            schema = as_json(found)
            check_schema(schema)
            # JSON Schema ignores unknown keywords, so a plain list of fields would accept anything.
            if schema and not schema.keys() & _SHAPE_KEYWORDS:
                raise ConfigError('should be a JSON Schema, with "type: object" and "properties"')
        else:
            raise ConfigError("should be a Pydantic class or a JSON Schema, or a type such as list[Item]")
        return dict(schema)


def _is_model(found: Any) -> bool:
    return isinstance(found, type) and issubclass(found, BaseModel)


def as_json(value: Any) -> Any:
    """The value as it will be after a trip through the database."""
    plain = dict(value) if isinstance(value, Mapping) else value
    return jsonio.parse(to_json(plain, by_alias=True, round_trip=True, inf_nan_mode="null"))
