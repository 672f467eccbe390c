"""The JSON Schema that editors read."""

import json

import pytest
import tomli
from support import ROOT, SPECS, cli

from pipeline.frontend.spec.schema import json_schema

SHIPPED = sorted([*SPECS.rglob("*.toml"), *(ROOT / "pipeline" / "std").glob("*/*.toml")])


@pytest.fixture(scope="module")
def validator():
    jsonschema = pytest.importorskip("jsonschema")
    jsonschema.Draft202012Validator.check_schema(json_schema())
    return jsonschema.Draft202012Validator(json_schema())


def test_every_key_has_a_description():
    schema = json.loads(cli("schema").stdout)
    tables = {"the spec": schema, **schema["$defs"]}
    assert {"global", "for"} <= tables["Task"]["properties"].keys()
    keys = [(table, key, entry) for table, model in tables.items() for key, entry in model["properties"].items()]
    assert [(table, key) for table, key, entry in keys if not entry.get("description")] == []


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_shipped_specs_are_valid(validator, path):
    validator.validate(tomli.loads(path.read_text(encoding="utf-8")))


@pytest.mark.parametrize(
    "text",
    [
        "tasks = [{ name = 'no kind' }]",
        "tasks = [{ compute = 'a = 1', swap = ['a', 'b'] }]",
        "tasks = [{ compute = 'a = 1', global = 4 }]",
        "tasks = [{ for = 't in [1]', body = [{ kernl = 'k' }] }]",
        "buffers.a.shap = 4",
        "buffers.a.shape = true",
        "devices.d.type = 'tpu'",
        "version = 2",
    ],
)
def test_mistakes_are_invalid(validator, text):
    assert not validator.is_valid(tomli.loads(text))
