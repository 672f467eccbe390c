"""Users' kernels on tiles, against NumPy and SciPy."""

import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from support import ROOT

import pipeline

pytestmark = pytest.mark.filterwarnings("ignore::pipeline.SpecWarning")

ORDINARY = Path(__file__).with_name("ordinary.cl")
VOLUME = np.random.default_rng(0).integers(0, 100, (30, 31, 33), "int32")
PICTURE = VOLUME.ravel()[: 96 * 120].reshape(96, 120)
COUNT = 'count = { dtype = "int32", shape = [1], fill = 5, output = true }'
EACH = 'global = ["w", "h"]'


def spec(tasks, src=PICTURE, shape="src.shape", more="", file=ORDINARY):
    sizes = ", ".join(f"{name} = {size}" for name, size in zip("whd", src.shape[::-1], strict=False))
    return f"""
        kernels.own.file = {json.dumps(str(file))}
        params = {{ n = {src.size}, {sizes} }}
        tasks = [{tasks}]
        [buffers]
        src.input = true
        dst = {{ dtype = "{src.dtype}", shape = {json.dumps(shape)}, output = true }}
        {more}
    """


def sobel(picture):
    return ndimage.sobel(picture, 0, mode="nearest")


def life(cells):
    alive = ndimage.convolve(cells & 1, np.ones((3, 3), "int32"), mode="wrap")
    return ((alive == 3) | ((alive == 4) & (cells & 1 == 1))).astype("int32")


def mirrored_difference(volume):
    padded = np.pad(volume, 2, "reflect")
    return padded[:-4, 2:-2, 2:-2] - padded[2:-2, 3:-1, 1:-3]


def true_ids(picture):
    y, x = np.indices(picture.shape)
    return (x + 3 * y + 5 * 92 + 7 * ((y - 4) // 4) + 11 * (y % 4) + 13 * 23 + 17 * 8 + 19 * 4 + 23 * 2) * (y >= 4)


def counts(values):
    return np.bincount(values.ravel(), minlength=100)


def boxes(labels):
    rows = [np.indices(labels.shape)[0][labels == label].max() for label in range(100)]
    return np.column_stack([np.zeros(100), rows, counts(labels)])


CROSS = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
# The task's keys, its input, the reference, and the fewest axes that must be cut.
STYLES = {
    "ids": ('global = ["w", "h - 4"], offset = [0, 4], local = [8, 4]', PICTURE, true_ids, 2),
    "sobel": ("global = [128, 112]", PICTURE, sobel, 2),
    "life": (EACH, PICTURE, life, 2),
    "flat_volume": ('global = "round_up(n, 64)"', VOLUME, mirrored_difference, 3),
    "local_tile": (
        "global = [120, 96], local = [8, 8]",
        PICTURE[:-1, :-3],
        lambda a: ndimage.correlate(a, CROSS, mode="nearest"),
        2,
    ),
    "vectors": ('global = "n // 4"', PICTURE, lambda a: a.reshape(-1, 4)[:, ::-1].reshape(a.shape), 1),
    "running_rows": ('global = "h"', PICTURE, lambda a: a.cumsum(1), 1),
    "running_columns": ('global = "w"', PICTURE, lambda a: a.cumsum(0), 1),
    "turn": (EACH, PICTURE, np.transpose, 1),
    "brightness": ('global = "n // 3"', PICTURE.reshape(96, 40, 3), lambda a: a.sum(2), 1),
    "histogram": ('global = "n"', PICTURE, counts, 1),
    "local_histogram": ('global = "round_up(n, 64)", local = 64', PICTURE[:, 1:], counts, 1),
    "group_sums": (
        'global = "n", local = 64, args = { scratch = { local = 64 } }',
        PICTURE,
        lambda a: a.reshape(-1, 64).sum(1),
        1,
    ),
    "boxes": (EACH, PICTURE, boxes, 1),
    "grid_stride": ('groups = "auto"', PICTURE, lambda a: a + np.append(a.flat[0], a)[:-1].reshape(a.shape), 1),
    "two_strides": ("global = [16, 10], local = [4, 2]", PICTURE, lambda a: a + np.arange(96)[:, None] % 10, 1),
    "offsets": (EACH, np.resize(PICTURE, (64, 128)), lambda a: ndimage.correlate(a, CROSS, mode="nearest"), 2),
    "own_stretch": ("global = 250", PICTURE, lambda a: a + np.arange(a.size).reshape(a.shape) // 47 * 47, 1),
    "halve": ("global = [59, 47]", PICTURE[1:, 2:], lambda a: a[:-1].reshape(47, 2, 59, 2).sum((1, 3)), 1),
    "twice": (EACH, PICTURE, lambda a: a.repeat(2, 0).repeat(2, 1), 1),
    "row_sums": ('global = "h"', PICTURE, lambda a: a.sum(1), 1),
}


@pytest.mark.parametrize("style", STYLES)
def test_ordinary_kernels(tiled, cubic_tiles, style):
    keys, src, reference, axes = STYLES[style]
    expected = reference(src)
    text = spec(f'{{ kernel = "{style}", {keys} }}', src, expected.shape)
    result = tiled(text, {"src": src}, max(src.nbytes, 4 * expected.size) // 4)
    np.testing.assert_array_equal(result["dst"], expected)
    assert result.plan.count("  cut  ") >= axes, result.plan


def test_halos_add_up_over_the_passes_of_a_loop(tiled):
    plate = np.random.default_rng(0).random((200, 200), "float32")
    body = '{ kernel = "diffuse", global = ["w", "h"], args = { n = "w" } }, { swap = ["src", "dst"] }'
    text = spec(f'{{ for = "step in range(5)", body = [{body}] }}', plate, file=ROOT / "kernels" / "heat.cl")
    result = tiled(text, {"src": plate}, "250KiB")
    result.assert_same_as_whole()
    for _ in range(4):  # dst is left with the last pass but one
        plate[1:-1, 1:-1] = 0.2 * (plate + ndimage.correlate(plate, CROSS))[1:-1, 1:-1]
    np.testing.assert_allclose(result["dst"], plate, rtol=1e-5)
    assert result.sweeps == 1 and "a halo of 4 before and 4 after" in result.plan


def test_floats_are_added_up_in_the_order_of_a_whole_run(tiled):
    matrix = np.random.default_rng(0).random((96, 120), "float32")
    args = 'matrix = "src", vector = "weights", product = "dst", rows = "h", cols = "w"'
    task = f'{{ kernel = "matvec", global = "h", local = 16, args = {{ {args} }} }}'
    text = spec(task, matrix, [96], "weights.input = true", ROOT / "tests" / "examples" / "ordinary.cl")
    result = tiled(text, {"src": matrix, "weights": matrix[0]}, "27KiB")
    result.assert_same_as_whole()
    np.testing.assert_allclose(result["dst"], matrix @ matrix[0], rtol=1e-5)


def test_a_work_item_that_two_tiles_run_is_counted_once(tiled):
    tasks = """
        { kernel = "rises", global = ["w", "h - 1"], offset = [0, 1], args = { dst = "rising" } },
        { kernel = "sobel", global = ["w", "h"], args = { src = "rising" } }"""
    result = tiled(spec(tasks, more=f'rising.like = "src"\n{COUNT}'), {"src": PICTURE}, "60KiB")
    rising = np.diff(PICTURE, axis=0, prepend=100) > 0
    np.testing.assert_array_equal(result["dst"], sobel(rising.astype("int32")))
    assert result["count"][0] == 5 + rising.sum() and result.sweeps == 1


def test_views_of_rows_and_of_planes(tiled):
    args = 'src = "src[z, 1:-4]", dst = "dst[2 - z, 5:]", h = "h - 5"'
    task = f'{{ kernel = "sobel", global = ["w", "h - 5"], args = {{ {args} }} }}'
    volume = PICTURE.reshape(3, 96, 40)
    result = tiled(spec(f'{{ for = "z in range(3)", body = [{task}] }}', volume), {"src": volume}, "40KiB")
    np.testing.assert_array_equal(result["dst"][::-1, 5:], [sobel(plane[1:-4]) for plane in volume])
    assert not result["dst"][:, :5].any()


def test_launches_that_do_nothing_and_unused_buffers_are_no_obstacle(tiled):
    tasks = """
        { kernel = "ignoring", global = "n", args = { unused = "other" } },
        { kernel = "scatter", global = 0 },
        { kernel = "sobel", global = [8, 8], offset = ["w", 0] }"""
    result = tiled(spec(tasks, more='other = { dtype = "int32", shape = [7, 9000] }'), {"src": PICTURE}, "30KiB")
    np.testing.assert_array_equal(result["dst"], PICTURE)


def test_a_stencil_in_place_is_cut_if_no_work_item_reads_what_another_writes(tiled):
    task = '{ kernel = "red_black", global = ["w", "h"], args = { src = "dst" } }'
    text = spec(f'{{ compute = "dst = src" }}, {{ for = "colour in range(2)", body = [{task}] }}')
    expected = PICTURE.copy()
    for colour in range(2):
        is_set = np.pad(np.indices((94, 118)).sum(0) % 2 == colour, 1)
        expected[is_set] = ndimage.correlate(expected, CROSS)[is_set] // 4
    np.testing.assert_array_equal(tiled(text, {"src": PICTURE}, "30KiB")["dst"], expected)


@pytest.mark.parametrize("period", [2, 3, 4])
def test_a_line_in_place_is_refused_just_where_work_items_meet(period):
    for distance in range(1, 7):
        code = f"int i = get_global_id(0); if (i % {period} == 1) a[i] += a[i + {distance}];"
        text = f"""
            kernels.own.source = "kernel void add(global int *a) {{ {code} }}"
            buffers.a = {{ dtype = "int32", shape = [9000], fill = 1, output = true }}
            tasks = [{{ kernel = "add", global = 8990 }}]
        """
        meets = distance % period == 0
        refusal = pytest.raises(pipeline.SpecError, match="other work-items may write") if meets else nullcontext()
        with refusal, pipeline.loads(text, memory_limit="20KiB") as loaded:
            assert " tiles of " in repr(loaded.plan())


def test_ids_and_indices_go_beyond_the_largest_int(tiled):
    text = """
        kernels.own.source = '''
        kernel void mark(global uchar *a) { size_t i = get_global_id(0); a[i] = i >> 25; }
        kernel void find(global const uchar *a, global uint *steps) {
            size_t i = get_global_id(0);
            if (a[i] != a[i - 1])
                atomic_add(steps + a[i], i % 1000);
        }'''
        buffers.a = { dtype = "uint8", shape = ["2 ** 31 + 4000"] }
        buffers.steps = { dtype = "uint32", shape = [256], output = true }
        tasks = [
            { kernel = "mark", global = 9000, offset = "2 ** 31 - 5000" },
            { kernel = "find", global = 8999, offset = "2 ** 31 - 4999" },
        ]
    """
    steps = tiled(text, {}, "64MiB")["steps"]
    assert steps[64] == steps.sum() == 2**31 % 1000


def test_an_index_that_overflows_is_named_as_the_reason():
    text = """
        kernels.own.source = '''kernel void mark(global char *a) {
            int x = get_global_id(0), y = get_global_id(1);
            a[y * 50000 + x] = 1;
        }'''
        buffers.a = { dtype = "int8", shape = [50000, 50000], output = true }
        tasks = [{ kernel = "mark", global = [50000, 50000] }]
    """
    with pytest.raises(pipeline.SpecError, match=r"(?s)may overflow its type.*long or size_t"):
        pipeline.loads(text, memory_limit="64MiB").plan()


@pytest.mark.parametrize(
    ("kernel", "keys", "reason"),
    [
        ("scatter", 'global = "n"', r'where scatter writes "dst" is known only during the run \(ordinary.cl:\d+\)'),
        ("compact", 'global = "n"', 'where compact writes "dst" is known only during the run'),
        ("smear", 'global = "n - 1"', '(?s)reads elements of "dst" that other work-items may write.*another buffer'),
        ("strided_sum", "global = 64", "(?s)passes of the grid-stride loop.*a work-item for each element"),
        ("strided_chain", "global = 64", "passes of the grid-stride loop"),
        ("tickets", 'global = "n"', 'share "count" in a way that may hang on their order'),
        ("look_up", 'global = "n"', r'(?s)where look_up reads "src" is known only.*halo = \{ src = 2 \}'),
    ],
)
def test_what_is_not_proved_is_refused_before_the_run(kernel, keys, reason):
    text = spec(f'{{ name = "mine", kernel = "{kernel}", {keys} }}', more=COUNT)
    with pipeline.loads(text, memory_limit="30KiB") as loaded, pytest.raises(pipeline.SpecError, match=reason) as error:
        loaded.plan({"src": PICTURE})
    assert 'the task "mine"' in str(error.value) and "of device memory would do" in str(error.value)


def test_a_cpu_keeps_a_kernels_rows_whole_where_it_can():
    """Cut along the rows too, it would do less twice, and take ten times as long."""
    spec = {
        "kernels": {"heat": {"file": ROOT / "kernels/heat.cl"}},
        "buffers": {"u": {"dtype": "float32", "shape": [6000, 6000], "fill": 1, "output": True}, "v": {"like": "u"}},
        "tasks": [
            {
                "for": "t in range(50)",
                "body": [{"kernel": "diffuse", "args": [*pair, 6000], "global": [6000, 6000]} for pair in ("uv", "vu")],
            }
        ],
    }
    with pipeline.load(spec, memory_limit="128MiB", device="cpu") as loaded:
        plan = repr(loaded.plan())
    assert "axis 0 in" in plan
    assert "axis 1 in" not in plan
