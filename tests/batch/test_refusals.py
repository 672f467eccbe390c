import h5py
import numpy as np
import pytest
from batches import CARRY, GATHER, assert_cleaned, make_batch, run_json
from support import cli, write_spec

import pipeline


def refusal(spec):
    before = set(spec.parent.rglob("*"))
    with pytest.raises(pipeline.SpecError) as caught, pipeline.load(spec) as loaded:
        loaded.run(save=True)
    assert set(spec.parent.rglob("*")) == before
    (error,) = (found for found in caught.value.diagnostics if found.severity == "error")
    return error


def copying(folder, batch, source, target):
    text = f"batch = {{ {batch} }}\nbuffers.a = {{ {source} }}\nbuffers.b = {{ like = 'a', {target} }}\n"
    return write_spec(folder, text + 'tasks = [{ compute = "b = a" }]')


@pytest.mark.parametrize(
    "extra",
    [
        'buffers.m.input = "dark_{frame.shape[0]}.npy"',
        'buffers.m.input = "dark_{side}.npy"\nparams.side = "frame.shape[0]"',
        'buffers.m = { like = "frame", output = "m/{id}_{frame.size}.npy" }',
    ],
)
def test_a_path_that_depends_on_an_items_shape(tmp_path, extra):
    np.save(tmp_path / "1.npy", np.zeros(3))
    text = f'batch.id = "files"\nbuffers.frame = {{ input = "{{id}}.npy", output = "o/{{id}}.npy" }}\n{extra}'
    error = refusal(write_spec(tmp_path, text))
    assert (error.code, error.location.line) == ("batch-key", 3)
    assert 'depends on the buffer "frame"' in error.message


def test_a_missing_partner(tmp_path):
    spec, _ = make_batch(tmp_path, [1, 2, 10], '[buffers.mask]\ninput = "masks/{id}.npy"\n')
    (tmp_path / "masks").mkdir()
    np.save(tmp_path / "masks/2.npy", [1])
    error = refusal(spec)
    assert (error.code, error.message) == (
        "batch-partner",
        '"mask" has no file "masks/{id}.npy" for id = 1, 10, which another input has',
    )


def test_no_match_stops_a_run_but_not_a_check(tmp_path):
    spec, _ = make_batch(tmp_path, [])
    assert 'no file matches "frames/{id}.npy"' in refusal(spec).message
    assert pipeline.check(spec) == []


@pytest.mark.parametrize(
    ("batch", "source", "target", "code"),
    [
        ('id = "files"', 'input = "x{id}.npy"', 'output = "same.npy"', "batch-output"),
        ('id = "files"', 'input = "x{id}.npy"', "output = true", "batch-output"),
        ('id = "files"', 'input = "x{id}.npy"', 'output = "{id}.npy", slice = "id"', "batch-output"),
        ('id = "files", n = [1, 11]', 'input = "x{id}.npy"', 'output = "o/{id}{n}.npy"', "output-clash"),
        ("n = [0.11, 0.12]", "values = [1]", 'output = "{n:.1f}.npy"', "output-clash"),
        ('id = "files"', 'input = "x{id}.npy"', 'output = "all.npz::{id}"', "output-clash"),
        ('id = "files"', 'input = "x{id}.npy"', 'output = "x{id}1.npy"', "output-clash"),
        ('id = "files"', 'input = "y{id}.npy"', 'output = "o/{id}/b.npy"', "batch-name"),
        ('s = [{ text = "../up" }]', "values = [1]", 'output = "o/{s}.npy"', "batch-name"),
        ('id = "file"', "values = [1]", 'output = "{id}.npy"', "batch-key"),
        ('id = "files"', "values = [1]", 'output = "{id}.npy"', "batch-key"),
        ('z = "slices"', 'input = "x1.npy"', 'output = "{z}.npy"', "batch-key"),
        ("n = [1, 1]", "values = [1]", 'output = "{n}.npy"', "batch-key"),
        ('id = "files"', 'input = "x{id}.npy", carry = true', 'output = "o{id}.npy"', "conflicting-keys"),
        ('id = "files"', 'input = "x{id}.npy"', 'output = "o.npy", slice = "idd"', "unknown-name"),
        ("", "values = [1]", "carry = true, output = true", "batch-key"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(tmp_path, batch, source, target, code):
    for name in ("x1", "x11", "y.."):
        np.save(tmp_path / f"{name}.npy", [1.0])
    assert refusal(copying(tmp_path, batch, source, target)).code == code


@pytest.mark.parametrize("bad", ["1", "5"])
def test_a_bad_item_stops_the_batch_and_is_named(tmp_path, bad):
    spec, _ = make_batch(tmp_path, range(1, 40), CARRY + GATHER)
    (tmp_path / f"frames/{bad}.npy").write_bytes(b"\x93NUMPY")
    result = cli("run", spec)
    assert result.returncode == 2
    assert f"frames/{bad}.npy" in result.stderr
    assert not any((tmp_path / name).exists() for name in ("clean/6.npy", "trail.npy", "stack.npy"))


def test_keep_going_finishes_the_others_and_lists_the_failures(tmp_path):
    spec, frames = make_batch(tmp_path, extra=CARRY + GATHER)
    for bad in ("1", "7"):
        (tmp_path / f"frames/{bad}.npy").write_text("not an array")
        del frames[bad]
    result = run_json(spec, "--keep-going", status=1)
    assert [failure["item"] for failure in result["failures"]] == [{"id": "1"}, {"id": "7"}]
    assert "frames/7.npy" in result["stderr"]
    assert_cleaned(tmp_path, frames)
    assert not (tmp_path / "trail.npy").exists()
    assert not (tmp_path / "stack.npy").exists()


def test_a_carried_buffer_cannot_change_shape(tmp_path):
    make_batch(tmp_path, [1])
    spec, _ = make_batch(tmp_path, [2], CARRY, shape=(3, 3))
    with pytest.raises(pipeline.SpecError, match="another type or shape"), pipeline.load(spec) as loaded:
        loaded.run(save=True)


@pytest.mark.parametrize(
    ("batch", "source"),
    [
        ("i = THOUSAND, j = THOUSAND, k = THOUSAND", 'input = "{i}_{j}_{k}.npy"'),
        ('i = "slices"', 'input = "deep.h5", slice = "i"'),
        ('i = "files", j = THOUSAND, k = THOUSAND', 'input = "x{i}.npy"'),
    ],
)
def test_too_many_items_are_refused_before_any_is_looked_at(tmp_path, batch, source):
    with h5py.File(tmp_path / "deep.h5", "w") as file:
        file.create_dataset("data", (10**9, 1), "uint8", chunks=(1024, 1))
    for number in range(11):
        np.save(tmp_path / f"x{number}.npy", [1.0])
    spec = copying(tmp_path, batch.replace("THOUSAND", str(list(range(1000)))), source, "carry = true, output = true")
    assert "more than 10,000,000 items" in refusal(spec).message
    assert [found.code for found in pipeline.check(spec)] == ["limit"]
