"""The spec's JSON Schema, for editors."""

from __future__ import annotations

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from pipeline.frontend.spec import models


class _ForToml(GenerateJsonSchema):
    """TOML has no null: a key is given or left out."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if schema.get("default") in (None, "", [], {}):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def normalize_name(self, name: str) -> str:
        return super().normalize_name(name).removesuffix("Table")

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        return {**super().model_schema(schema), "title": self.normalize_name(schema["cls"].__name__)}


def json_schema() -> dict[str, Any]:
    schema = models.Spec.model_json_schema(schema_generator=_ForToml)
    task = schema["$defs"]["Task"]
    task["oneOf"] = [{"required": [kind]} for kind in models.TASK_KINDS]
    task["dependentSchemas"] = {
        kind: {"propertyNames": {"enum": [kind, *keys, *models.COMMON_TASK_KEYS]}}
        for kind, keys in models.TASK_KINDS.items()
    }
    return {"$schema": _ForToml.schema_dialect, **schema, "title": "pipeline spec"}
