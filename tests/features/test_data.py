"""Structs, vectors, half, null pointers and HDF5, from the spec to the device and back."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import run_spec, write_spec

import pipeline

KERNELS = {
    "data.cl": """
    typedef struct { char tag; float3 where; } Inner;
    typedef struct { uchar flag; long id; Inner inner; short counts[3]; float2 pairs[2]; } Outer;
    typedef struct __attribute__((packed)) { char a; int b; short c; } Tight;
    typedef struct { char lift; float4 gains; int steps[2][2]; Inner inners[2]; } Settings;
    typedef union { float real; uint bits; } Either;

    kernel void advance(global Outer *items) {
        global Outer *item = items + get_global_id(0);
        item->id += item->flag + item->inner.tag;
        item->inner.where += (float3)(item->counts[0], item->counts[1], item->counts[2]);
        item->pairs[1] += item->pairs[0];
    }
    kernel void total(global Tight *items) {
        global Tight *item = items + get_global_id(0);
        item->b += item->a + item->c;
    }
    kernel void unpack(char before, Settings settings, Tight tight, Either either, global float *out) {
        vstore4(settings.gains, 0, out);
        out[4] = settings.lift; out[5] = settings.steps[1][0]; out[6] = settings.inners[1].where.z;
        out[7] = settings.inners[1].tag; out[8] = tight.b; out[9] = tight.c; out[10] = either.real; out[11] = before;
    }
    kernel void halve(global const half *x, global half *y) {
        size_t i = get_global_id(0);
        vstore_half(vload_half(i, x) / 2, i, y);
    }
    kernel void turn(global const float3 *x, float3 axis, global float3 *y) {
        y[get_global_id(0)] = cross(x[get_global_id(0)], axis);
    }
    kernel void weigh(global const int *x, global const int *weights, global int *y) {
        size_t i = get_global_id(0);
        y[i] = x[i] * (weights ? weights[i] : 10);
    }
    kernel void wide(global int8 *x, int8 step) { x[get_global_id(0)] += step; }
    """
}
HEAD = 'kernels.data.file = "data.cl"\n'


def run(folder, text, inputs=None):
    return run_spec(folder, HEAD + text, inputs, KERNELS)


def codes(folder, text):
    found = pipeline.check(write_spec(folder, HEAD + text, KERNELS))
    return [problem.code for problem in found if problem.severity == "error"]


ADVANCE = """
buffers.items = { dtype = "Outer", input = true, output = true }
tasks = [{ kernel = "advance", global = "items.size" }]
"""


def outer_items():
    """Tightly packed, in another order and with other widths than the kernel's struct."""
    inner = [("where", "f8", 3), ("tag", "i4")]
    items = np.zeros(
        37, [("pairs", "f4", (2, 2)), ("inner", inner), ("id", ">i8"), ("counts", "i2", 3), ("flag", "u1")]
    )
    random = np.random.default_rng(0)
    for field in (
        *(items[name] for name in ("pairs", "counts", "flag")),
        items["inner"]["where"],
        items["inner"]["tag"],
    ):
        field[...] = random.integers(0, 100, field.shape)
    items["id"] = random.integers(0, 1 << 60, 37)
    return items


@pytest.mark.parametrize("through", ["array", "file"])
def test_nested_structs_are_matched_by_field_name(tmp_path, through):
    items = outer_items()
    np.save(tmp_path / "items.npy", items)
    found = run(tmp_path, ADVANCE, {"items": items if through == "array" else tmp_path / "items.npy"})["items"]
    assert_array_equal(found["id"], items["id"] + items["flag"] + items["inner"]["tag"])
    assert_array_equal(found["inner"]["where"], items["inner"]["where"] + items["counts"])
    assert_array_equal(found["pairs"], items["pairs"].cumsum(axis=1))
    assert_array_equal(found["counts"], items["counts"])


def test_a_struct_output_serves_as_an_input(tmp_path):
    items = outer_items()
    spec = write_spec(tmp_path, HEAD + ADVANCE.replace("output = true", 'output = "after.npy"'), KERNELS)
    with pipeline.load(spec) as loaded:
        loaded.run({"items": items}, save=True)
        twice = loaded.run({"items": tmp_path / "after.npy"})["items"]
    assert_array_equal(twice["inner"]["where"], items["inner"]["where"] + 2 * items["counts"])


def test_a_missing_field_is_named(tmp_path):
    with pytest.raises(pipeline.SpecError, match="counts"):
        run(tmp_path, ADVANCE, {"items": outer_items()[["pairs", "inner", "id", "flag"]]})


def test_packed_structs(tmp_path):
    text = """
    buffers.items = { dtype = "Tight", values = [{ a = 1, b = 70000, c = -3 }, { c = 5, b = 6, a = 7 }], output = true }
    tasks = [{ kernel = "total", global = 2 }]
    """
    found = run(tmp_path, text)["items"]
    assert found.dtype.itemsize == 7
    assert found.tolist() == [(1, 69998, -3), (7, 18, 5)]


BY_VALUE = """
buffers.out = { dtype = "float32", shape = [2, 12], output = true }
[[tasks]]
for = "t in range(2)"
[[tasks.body]]
kernel = "unpack"
global = 1
args.before = -9
args.out = "out[t]"
args.either = { bits = 0x40400000 }
args.tight = { a = 1, b = "100000 + t", c = -7 }
args.settings.lift = 5
args.settings.gains = [1, 2, "t / 2", 4]
args.settings.steps = [[10, 11], ["12 + t", 13]]
args.settings.inners = [{ tag = 1, where = [1, 2, 3] }, { tag = 2, where = [4, 5, 6.5] }]
"""


def test_structs_by_value_follow_a_loop_index(tmp_path):
    expected = [[1, 2, t / 2, 4, 5, 12 + t, 6.5, 2, 100000 + t, -7, 3, -9] for t in range(2)]
    assert_array_equal(run(tmp_path, BY_VALUE)["out"], expected)


@pytest.mark.parametrize(
    ("right", "wrong", "code"),
    [
        ("settings.lift = 5", "settings.lifts = 5", "unknown-field"),
        ("args.settings.lift = 5", "", "argument-count"),
        ("lift = 5", "lift = 500", "argument-value"),
        ("lift = 5", "lift = 0.5", "argument-value"),
        ("{ bits = 0x40400000 }", "3", "argument-kind"),
        ("{ bits = 0x40400000 }", "{ bits = 1, real = 2 }", "conflicting-keys"),
        ('"t / 2", 4]', '"t / 2"]', "argument-width"),
        ("[[10, 11], ", "[[10], ", "argument-width"),
        (", { tag = 2, where = [4, 5, 6.5] }", "", "argument-width"),
    ],
)
def test_check_finds_a_wrong_struct_argument(tmp_path, right, wrong, code):
    assert codes(tmp_path, BY_VALUE.replace(right, wrong)) == [code]


def test_check_finds_the_wrong_struct_in_a_buffer(tmp_path):
    assert codes(tmp_path, ADVANCE.replace('"Outer"', '"Tight", shape = 3')) == ["argument-type"]


@pytest.mark.parametrize("name", ["half", "float16"])
def test_half_buffers(tmp_path, name):
    x = np.random.default_rng(0).normal(0, 100, 501)
    text = f"""
    buffers.x = {{ dtype = "{name}", input = true }}
    buffers.y = {{ like = "x", output = true }}
    buffers.z = {{ like = "x", output = true }}
    tasks = [{{ kernel = "halve", global = "x.size" }}, {{ compute = "z = x + y" }}]
    """
    found, rounded = run(tmp_path, text, {"x": x}), x.astype(np.float16)
    assert_array_equal(found["y"], rounded / 2, strict=True)
    assert_array_equal(found["z"], rounded + rounded / 2, strict=True)


def test_float3_is_padded_only_on_the_device(tmp_path):
    x = np.random.default_rng(0).integers(-9, 9, (5, 7, 3)).astype(np.float32)
    text = """
    buffers.x = { dtype = "float3", input = true }
    buffers.y = { like = "x", output = true }
    buffers.total = { output = true }
    tasks = [{ kernel = "turn", args = { axis = [1, 2, 3] }, global = "x.size" }, { compute = "total = sum(y + 1)" }]
    """
    found, expected = run(tmp_path, text, {"x": x}), np.cross(x, np.float32([1, 2, 3]))
    assert_array_equal(found["y"], expected, strict=True)
    assert found["total"] == (expected + 1).sum()


@pytest.mark.parametrize("name", ["int8", "uint8", "int16", "uint16", "float16"])
def test_a_name_that_numpy_and_opencl_share_is_numpys(tmp_path, name):
    found = run_spec(tmp_path, f'buffers.x = {{ dtype = "{name}", values = [1, 2, 3], output = true }}')["x"]
    assert_array_equal(found, np.array([1, 2, 3], name), strict=True)


def test_opencls_int8_is_written_int32x8(tmp_path):
    text = """
    buffers.x = { dtype = "int32x8", shape = 2, fill = 1, output = true }
    tasks = [{ kernel = "wide", args = { step = [0, 1, 2, 3, 4, 5, 6, 7] }, global = 2 }]
    """
    assert_array_equal(run(tmp_path, text)["x"], [range(1, 9)] * 2)
    with pytest.raises(pipeline.SpecError, match='dtype = "int32x8"'):
        run(tmp_path, text.replace("int32x8", "int8"))


@pytest.mark.parametrize(
    ("args", "expected"), [('["x", { null = true }, "x"]', [10, 20, 30]), ('["x", "x", "x"]', [1, 4, 9])]
)
def test_null_pointers_and_one_buffer_twice(tmp_path, args, expected):
    text = f"""
    buffers.x = {{ dtype = "int", values = [1, 2, 3], output = true }}
    tasks = [{{ kernel = "weigh", args = {args}, global = 3 }}]
    """
    with pipeline.load(write_spec(tmp_path, HEAD + text, KERNELS)) as loaded:
        assert [loaded.run()["x"].tolist() for _ in range(2)] == [expected] * 2


def test_hdf5_members_in_and_out(tmp_path):
    h5py = pytest.importorskip("h5py")
    x, items = np.arange(600).reshape(20, 30), outer_items()
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file.create_dataset("entry/data", data=x, chunks=(5, 5), compression="gzip")
        file["entry/items"] = items
    text = """
    buffers.x = { dtype = "int", input = "scan.h5::/entry/data" }
    buffers.y = { like = "x", output = "scan.h5::/results/squares" }
    buffers.items = { dtype = "Outer", input = "scan.h5::/entry/items", output = "scan.h5::/results/items" }
    tasks = [{ kernel = "weigh", args = ["x", "x", "y"], global = "x.size" }, { kernel = "advance", global = 37 }]
    """
    with pipeline.load(write_spec(tmp_path, HEAD + text, KERNELS)) as loaded:
        loaded.run(save=True)
    with h5py.File(tmp_path / "scan.h5") as file:
        assert_array_equal(file["results/squares"], x * x)
        assert_array_equal(file["results/items"][:]["inner"]["where"], items["inner"]["where"] + items["counts"])
        assert_array_equal(file["entry/data"], x)
