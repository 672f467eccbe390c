"""A buffer that only a host value reads is read, even where an absent input hides its type."""

import pytest

import pipeline

READERS = [
    '{ let = { q = "s[0]" } }, { compute = "o = a > q" }',
    '{ when = "s[0] > 1", compute = "o = a" }',
    '{ for = "t in range(int(s[0]))", body = [{ compute = "o = a" }] }',
    '{ for = "t in range(3)", until = "s[0] > 1", body = [{ compute = "o = a" }] }',
    '{ use = "std:gaussian", args = { src = "a", dst = "o", sigma = "s[0]" } }',
]


def codes(tmp_path, tasks):
    spec = tmp_path / "spec.toml"
    buffers = 'buffers = { a.input = true, o = { like = "a", output = true } }'
    spec.write_text(f'{buffers}\ntasks = [{{ compute = "s = std(a)" }}, {tasks}]')
    return [each.code for each in pipeline.check(spec)]


@pytest.mark.parametrize("tasks", READERS)
def test_it_is_no_unused_result(tmp_path, tasks):
    assert codes(tmp_path, tasks) == []


def test_one_that_nothing_reads_still_is(tmp_path):
    assert codes(tmp_path, '{ compute = "o = a" }') == ["unused-result"]
