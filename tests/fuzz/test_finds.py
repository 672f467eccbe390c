"""Odd specs that once raised an exception, hung, or got past the check."""

import pytest
from support import write_spec

import pipeline

LONG = "x" * 300
FINDS = {
    "a huge number as a description": ("description = 0x" + "f" * 5000, "limit"),
    "a huge number in a list": (f"params.x = [0x{'f' * 5000}]", "limit"),
    "a loop over an element": ("buffers.a.values = [1]\ntasks = [{ for = 't in a[0]', body = [] }]", "wrong-type"),
    "an attribute in equals": ("buffers.a = { values = [1], expect.equals = 'device.name' }", "unknown-attribute"),
    "a long name in the standard library": (f"tasks = [{{ use = 'std:{LONG}' }}]", "unknown-file"),
    "a table in a sweep": ("batch.gain = [1, { a = 1 }]", "wrong-type"),
    "endless memory": (f"devices.d.min_memory = '{'9' * 400} GiB'", "expression-syntax"),
}


@pytest.mark.parametrize("name", FINDS)
def test_it_gets_a_diagnostic(tmp_path, name):
    text, code = FINDS[name]
    assert [found.code for found in pipeline.check(write_spec(tmp_path, text)) if found.severity == "error"] == [code]
