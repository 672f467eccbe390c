"""A fill gives what Python gives for each index, or an error."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import cli, run_spec, write_spec

import pipeline
from pipeline.frontend.resolve import Request, resolve
from pipeline.frontend.resolve.request import NominalMachine
from pipeline.ir import operations as op


def spec_of(fill, dtype, shape):
    return f'buffers.a = {{ dtype = "{dtype}", shape = {shape}, fill = "{fill}", output = true }}'


def in_python(fill, shape):
    return [eval(fill, dict(zip("ijk", index, strict=False))) for index in np.ndindex(*np.atleast_1d(shape))]


@pytest.mark.parametrize(
    ("fill", "dtype", "shape"),
    [
        ("i or 5", "int32", 4),
        ("i and 5", "uint8", 4),
        ("i or j or 0.5", "float32", [2, 3]),
        ("i > 1 and j", "int8", [3, 4]),
        ("(i > 0) + (j > 0) - (k > 0) + -(i > j)", "int8", [2, 2, 2]),
        ("(-1) ** (i - j)", "int8", [3, 3]),
        ("i * 85", "uint8", 4),
        ("100 // i if i else 7", "uint8", 4),
        ("i and 100 % i", "uint8", 9),
        ("2 ** (i - 2) if i >= 2 else 0", "int32", 6),
        ("2**i if i < 63 else 0", "int64", 70),
        ("(-2) ** i", "int64", 64),
        ("1 << i", "uint64", 64),
        ("(i * 6364136223846793005 + 1) & 255", "uint8", 40),
        ("3**i % 1024", "int32", 90),
        ("i * (30 - i)", "uint8", 31),
    ],
)
def test_values_are_pythons(tmp_path, fill, dtype, shape):
    assert run_spec(tmp_path, spec_of(fill, dtype, shape))["a"].ravel().tolist() == in_python(fill, shape)


@pytest.mark.parametrize("fill", ["2**-i", "pow(10, j - i)", "(i + 1) ** -2", "(-3) ** (1 - i)"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-7), ("float64", 4e-15)])
def test_negative_powers_are_fractions(tmp_path, fill, dtype, tolerance):
    found = run_spec(tmp_path, spec_of(fill, dtype, [9, 2]))["a"]
    assert_allclose(found.ravel(), in_python(fill, [9, 2]), rtol=tolerance)


@pytest.mark.parametrize(
    ("fill", "dtype", "shape", "message"),
    [
        ("i * 100", "uint8", 4, r'the fill at \[3\] is 300, which does not fit in the uint8 of "a"'),
        ("j - i", "uint64", [2, 2], r"at \[1, 0\] is -1"),
        ("i * 1000", "float16", 70, "is 69000"),
        ("1e39", "float32", 1, "does not fit in float32"),
        ("1 << i", "int64", 64, "does not fit in the int64"),
    ],
)
def test_check_finds_what_does_not_fit(tmp_path, fill, dtype, shape, message):
    with pytest.raises(pipeline.SpecError, match=message):
        pipeline.load(write_spec(tmp_path, spec_of(fill, dtype, shape)))


@pytest.mark.parametrize(
    ("fill", "dtype", "shape", "message"),
    [
        ("i * (32 - i)", "uint8", 33, "does not fit in the uint8"),
        ("int(200 * sin(i))", "int8", 4, "does not fit in the int8"),
        ("[1, 2, 300]", "uint8", 3, "does not fit in the uint8"),
        ("2**-i", "int32", 4, "negative power"),
        ("2 ** (i % 3 - 1)", "float32", 4, "negative power"),
        ("2**i", "float64", 64, "64 bits"),
        ("i**20 % 7", "int32", 10, "64 bits"),
        ("sum(2**i)", "float32", 70, "64 bits"),
        ("12 // i", "int32", 3, "divided by zero"),
        ("8 >> (i - 1)", "int32", 3, "shift count is negative"),
    ],
)
def test_the_run_finds_the_rest(tmp_path, fill, dtype, shape, message):
    with pytest.raises(pipeline.RunError, match=rf"spec.toml:1:.*{message}"):
        run_spec(tmp_path, spec_of(fill, dtype, shape))


def test_a_written_cast_wraps(tmp_path):
    assert run_spec(tmp_path, spec_of("uint8(i * 100)", "uint8", 4))["a"].tolist() == [0, 100, 200, 44]
    found = run_spec(tmp_path, spec_of("uint32(i * 6364136223846793005)", "uint32", 4))["a"]
    assert found.tolist() == [i * 6364136223846793005 % 2**32 for i in range(4)]


@pytest.mark.parametrize("fill", ["i * 1000 + j", "i * j % 256", "(i ^ j) & 1", "abs(i - j)", "i // (j + 1)", "i**3"])
def test_a_plain_fill_costs_no_check(tmp_path, fill):
    spec = write_spec(tmp_path, spec_of(fill, "int32", [1000, 1000]))
    operations = resolve(spec, Request(machine=NominalMachine())).complete().operations
    assert [type(operation) for operation in operations] == [op.Fill, op.Compute, op.Download]


def random_fill(generator, depth):
    if depth == 0:
        return generator.choice(["i", "i", "j", "3", "(-2)", "100", "2**31", "2**62"]).join("()")
    left, right = (random_fill(generator, generator.randrange(depth)) for _ in range(2))
    operator = generator.choice(["+", "-", "*", "*", "//", "%", "&", "|", "^", "or", "and", "<", "**", "<<", ">>"])
    return f"({left} {operator} {generator.choice(['i', 'j', '(i - j)']) if operator in ('**', '<<') else right})"


def test_random_fills_are_right_or_refused(tmp_path):
    generator, right = random.Random(0), 0
    for _ in range(40):
        fill, dtype = random_fill(generator, 3), generator.choice(["uint8", "int32", "int64", "uint64"])
        try:
            found = run_spec(tmp_path, spec_of(fill, dtype, [5, 3]))["a"]
        except (pipeline.SpecError, pipeline.RunError):
            continue
        assert found.ravel().tolist() == in_python(fill, [5, 3]), fill
        right += 1
    assert right >= 10


def test_an_item_whose_fill_does_not_fit_fails_alone(tmp_path):
    text = """
        batch.step = [10, 100, 20]
        buffers.a = { dtype = "uint8", shape = 4, fill = "i * step", output = "a{step}.npy" }
    """
    done = cli("run", write_spec(tmp_path, text), "--keep-going", cwd=tmp_path)
    assert "does not fit" in done.stderr
    assert sorted(path.name for path in tmp_path.glob("*.npy")) == ["a10.npy", "a20.npy"]


def test_a_carried_buffer_may_have_a_checked_fill(tmp_path):
    text = """
        batch.step = [1, 2]
        buffers.a = { dtype = "uint8", shape = 17, fill = "i * (16 - i) * 2", carry = true, output = "a.npy" }
        tasks = [{ compute = "a = uint8(int32(a) + step)" }]
    """
    assert cli("run", write_spec(tmp_path, text), cwd=tmp_path).returncode == 0
    assert np.load(tmp_path / "a.npy").tolist() == in_python("i * (16 - i) * 2 + 3", 17)


def compute(folder, expression, a):
    text = (
        f'buffers = {{ a = {{ input = true }}, r = {{ output = true }} }}\ntasks = [{{ compute = "r = {expression}" }}]'
    )
    return run_spec(folder, text, {"a": a})["r"]


def test_compute_refuses_negative_powers_as_numpy_does(tmp_path):
    a = np.int32([3, 0, -1])
    for expression in ("2 ** a", "sum(a ** a)"):
        with pytest.raises(pipeline.RunError, match="negative power"):
            compute(tmp_path, expression, a)
    assert compute(tmp_path, "where(a >= 0, 2 ** a, 0)", a).tolist() == [8, 1, 0]


def test_compute_gives_the_number_after_or(tmp_path):
    a = np.int32([3, 0, -1])
    assert_array_equal(compute(tmp_path, "a or 1", a), np.int32([3, 1, -1]), strict=True)
    assert compute(tmp_path, "a > 0 and 5", a).tolist() == [5, 0, 0]
    assert_array_equal(compute(tmp_path, "a and 1", a), a != 0, strict=True)
    assert_array_equal(compute(tmp_path, "a or a", a), a != 0, strict=True)


@pytest.mark.parametrize("fill", ["[5, 6, 7][(i + j) % 3]", "[[5, 6], [7, 8]][1 if i else 0, -j] + i"])
def test_a_list_can_be_indexed_by_the_position(tmp_path, fill):
    wanted = in_python(fill.replace("0, -j", "0][-j"), [4, 2])
    assert run_spec(tmp_path, spec_of(fill, "int32", [4, 2]))["a"].ravel().tolist() == wanted


@pytest.mark.parametrize("fill", ["[5, 6][i == 1]", "[5, 6][i:]"])
def test_the_position_is_no_mask_and_no_bound(tmp_path, fill):
    assert [found.code for found in pipeline.check(write_spec(tmp_path, spec_of(fill, "int32", 2)))] == ["index-kind"]


def test_large_buffers_start_as_zeros_on_every_run():
    buffers = {"odd": {"dtype": "uint8", "shape": 2**22 + 3}, "wide": {"dtype": "float64", "shape": [3, 2**18 + 1]}}
    tasks = [{"compute": "odd[1:] = odd[1:] + 1; wide[1:] = wide[1:] - 1; r = sum(odd); s = sum(wide)"}]
    with pipeline.load({"buffers": buffers | {"r": {"output": True}, "s": {"output": True}}, "tasks": tasks}) as loaded:
        for _ in range(3):
            assert [total.item() for total in loaded.run().values()] == [2**22 + 2, -2 * (2**18 + 1)]
