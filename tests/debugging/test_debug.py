import json

import numpy as np
import pytest
from PIL import Image
from support import choice_of, cli, cli_in_process, working_devices, write_spec

CHAIN = """
    [buffers]
    a = { dtype = "float32", values = [[1, 2, 3], [4, 5, 6]] }
    c = { like = "a", output = "c.npy" }
    [[tasks]]
    name = "lower"
    compute = "b = a - 2"
    [[tasks]]
    name = "logarithm"
    compute = "c = log(b)"
    [[tasks]]
    name = "unneeded"
    compute = "d = c * 2"
"""
LOOP = """
    [kernels.own]
    source = '''kernel void step(global const float *u, global float *v, int t) {
        v[get_global_id(0)] = u[get_global_id(0)] + 1; }'''
    [buffers]
    u = { dtype = "float32", shape = 4, output = true }
    v = { like = "u" }
    [[tasks]]
    name = "march"
    for = "t in range(9)"
    UNTIL
    body = [
        { kernel = "step", global = 4 },
        { name = "invert", compute = "w = 1 / (v - 4)" },
        { name = "rare", compute = "r = v * 10", when = "t == 5" },
        { swap = ["u", "v"] },
    ]
"""


def debug(folder, text, *options, files=None, status=0):
    done = cli_in_process(["debug", str(write_spec(folder, text, files)), "--json", *map(str, options)], folder)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return json.loads(done.stdout or "{}", parse_constant=pytest.fail) | {"told": done.stderr}


def column(found, *keys, task=None):
    return [tuple(step[key] for key in keys) for step in found["steps"] if task in (None, step["task"])]


def test_each_written_buffer_has_a_row_and_no_output_is_written(tmp_path):
    found = debug(tmp_path, CHAIN)
    assert column(found, "task", "buffer", "nan", "inf") == [
        ("lower", "b", 0, 0),
        ("logarithm", "c", 1, 1),
        ("unneeded", "d", 1, 1),
    ]
    logs = np.log([1, 2, 3, 4])
    assert column(found, "min", "max", "mean")[1] == pytest.approx((0, logs.max(), logs.mean()), abs=1e-6)
    assert found["culprit"] == "logarithm"
    assert [path.name for path in tmp_path.iterdir()] == ["spec.toml"]
    lines = cli("debug", tmp_path / "spec.toml").stdout.splitlines()
    assert [line.split() for line in lines[:2]] == [
        ["task", "buffer", "min", "max", "mean", "nan", "inf"],
        ["lower", "b", "-1", "4", "1.5", "0", "0"],
    ]


FUNCTIONS = """
    buffers.a = { dtype = "float32", values = [[3, 1], [2, 4]] }
    buffers.huge = { dtype = "float32", values = [3e38, 3e38] }
    tasks = [
      { name = "order", compute = "b = sort(a)" },
      { name = "steps", for = "t in range(2)", body = [{ name = "square", compute = "c = (a + t) @ a" }] },
      { name = "both", compute = "d = median(a, axis=0); e = abs(fft(a))" },
      { name = "total", compute = "f = cumsum(huge)" },
      { name = "later", compute = "g = sort(f) + 1" },
    ]
"""


def test_a_statement_whose_function_is_a_library_step_has_its_rows(tmp_path):
    found = debug(tmp_path, FUNCTIONS)
    assert column(found, "task", "buffer", "max")[:5] == [
        ("order", "b", 4),
        ("steps/square", "c", 18),
        ("steps/square", "c", 23),
        ("both", "d", 2.5),
        ("both", "e", 6),
    ]
    assert column(found, "task", "inf")[5:] == [("total", 1), ("later", 1)]
    assert debug(tmp_path, FUNCTIONS, "--stop-on-nan", status=1)["culprit"] == "total"
    assert column(debug(tmp_path, FUNCTIONS, "--until", "order"), "buffer") == [("b",)]


def test_stop_on_nan_names_the_task_and_the_element(tmp_path):
    found = debug(tmp_path, CHAIN, "--stop-on-nan", status=1)
    assert (found["culprit"], found["steps"][-1]["task"]) == ("logarithm", "logarithm")
    assert "c[0, 0] is nan, the first of 2" in found["told"]


@pytest.mark.parametrize(("until", "last"), [("", 8), ('until = "u[0] > 6"', 6)])
def test_a_loop_shows_its_first_and_last_pass(tmp_path, until, last):
    found = debug(tmp_path, LOOP.replace("UNTIL", until))
    assert column(found, "pass", "max", task="march/step") == [("t=0", 1), (f"t={last}", last + 1)]
    assert column(found, "pass", "max", task="march/rare") == [("t=5", 60)]
    assert column(found, "buffer", "max")[-2:] == [("u", last + 1), ("v", last)]


def test_stop_on_nan_sees_a_pass_in_the_middle(tmp_path):
    found = debug(tmp_path, LOOP.replace("UNTIL", ""), "--stop-on-nan", status=1)
    assert found["culprit"] == "march/invert"
    assert column(found, "pass", "min", "mean", "inf")[-1] == ("t=3", None, None, 4)


def test_the_rows_are_shown_when_the_run_fails(tmp_path):
    found = debug(tmp_path, LOOP.replace("UNTIL", 'until = "u[0] < 0"'), status=1)
    assert "not-converged" in found["told"]
    assert column(found, "pass", task="march/step") == [("t=0",), ("t=8",)]


@pytest.mark.parametrize(
    ("task", "culprit"),
    [
        ('compute = "b = a + 1"', None),
        ('compute = "b[0] = a[1] + 1"', None),  # the NaN that stays in b is not new
        ('compute = "b[1] = sqrt(-a[1])"', "suspect"),  # the NaN in a is not read
        ('compute = "b = a[1] * 1e38 * 1e38"', "suspect"),
        ('swap = ["a", "b"]', None),
        ('let = { big = "a[1, 0] * 1e308" }', "suspect"),
        ('python = "own.py:spoil"\nargs = { row = "b[0]" }\nwrites = "row"', "suspect"),
    ],
)
def test_only_what_is_made_of_finite_data_is_blamed(tmp_path, task, culprit):
    text = f"""
        [buffers]
        a = {{ dtype = "float32", values = [[nan, 1], [2, 3]] }}
        b = {{ dtype = "float32", values = [[0, 0], [0, nan]], output = true }}
        [[tasks]]
        name = "suspect"
        {task}
    """
    files = {"own.py": "def spoil(row):\n    row[1] = float('inf')"}
    assert debug(tmp_path, text, "--stop-on-nan", files=files, status=int(bool(culprit)))["culprit"] == culprit


@pytest.mark.parametrize(
    ("task", "last"),
    [("step", ("march/step", "t=0")), ("march/rare", ("march/rare", "t=5")), ("march", ("march/swap", "t=8"))],
)
def test_until_stops_after_the_task_has_run(tmp_path, task, last):
    text = LOOP.replace("UNTIL", "") + '[[tasks]]\ncompute = "u = 0"'
    assert column(debug(tmp_path, text, "--until", task), "task", "pass")[-1] == last


def test_until_refuses_a_task_that_will_not_come(tmp_path):
    assert 'did you mean "lower"' in debug(tmp_path, CHAIN, "--until", "lowr", status=2)["told"]
    assert "switched off" in debug(tmp_path, CHAIN + "when = false", "--until", "unneeded", status=2)["told"]


def test_a_library_step_is_one_task_and_a_used_spec_is_opened(tmp_path):
    inner = """
        [buffers]
        src = { dtype = "float32", input = true }
        dst = { like = "src", output = true }
        [[tasks]]
        name = "root"
        compute = "dst = sqrt(src - 3)"
    """
    text = """
        [buffers]
        a = { dtype = "float32", values = [5, 1, 4, 2, 3] }
        [[tasks]]
        name = "order"
        use = "std:sort"
        args = { src = "a", dst = "b" }
        [[tasks]]
        name = "mine"
        use = "inner.toml"
        args = { src = "b[1:]", dst = "c" }
    """
    found = debug(tmp_path, text, "--stop-on-nan", files={"inner.toml": inner}, status=1)
    assert column(found, "task", "buffer", "nan") == [("order", "b", 0), ("mine", "mine/src", 0), ("mine/root", "c", 1)]
    assert found["culprit"] == "mine/root"


KINDS = """
    [kernels.own]
    source = '''
    typedef struct { int id; float3 at; union { int bits; float real; } either; } Body;
    kernel void make(global Body *bodies, global float3 *points, write_only image2d_t picture, global long *big) {
        int i = get_global_id(0);
        bodies[i].id = -7; bodies[i].at = (float3)(i);
        vstore4((float4)(1, 2, 3, NAN), i, (global float *)points);
        write_imagef(picture, (int2)(i, 0), (float4)(i));
        big[i] = LONG_MAX - i;
    }'''
    [buffers]
    bodies = { dtype = "Body", shape = 4, output = true }
    points = { dtype = "float3", shape = 4, output = true }
    picture = { dtype = "float4", shape = [2, 4], image = true, output = true }
    big = { dtype = "int64", shape = 8, output = true }
    none = { dtype = "float32", shape = [0, 3], output = true }
    huge = { dtype = "float64", shape = [3, 4, 5], output = true }
    [[tasks]]
    kernel = "make"
    args = { big = "big[3:7]" }
    global = 4
    [[tasks]]
    compute = "none = none + 1; huge = 1.5e308"
"""


def test_every_kind_of_buffer_is_shown_and_dumped(tmp_path):
    found = debug(tmp_path, KINDS, "--stop-on-nan", "--dump", "seen", "--against", "cpu", "--device", "cpu")
    assert column(found, "buffer", "min", "max") == [
        ("bodies", -7, 3),
        ("points", 1, 3),
        ("picture", 0, 3),
        ("big", 0, 2**63 - 1),
        ("none", None, None),
        ("huge", 1.5e308, 1.5e308),
    ]
    arrays = [np.load(path) for path in sorted((tmp_path / "seen").glob("*.npy"))]
    assert [array.shape for array in arrays] == [(4,), (4, 3), (2, 4, 4), (8,), (0, 3), (3, 4, 5)]
    assert arrays[0]["at"][:, 2].tolist() == [0, 1, 2, 3]
    assert [Image.open(path).size for path in sorted((tmp_path / "seen").glob("*.png"))] == [(4, 2), (5, 4)]


def test_a_dump_replaces_only_what_a_dump_left(tmp_path):
    seen, text = tmp_path / "seen", CHAIN.replace('"lower"', r'"..\\a b:*"')
    debug(tmp_path, text, "--dump", seen)
    (seen / "mine.npy").write_text("mine")
    debug(tmp_path, text, "--dump", seen, "--until", "logarithm")
    files = sorted(seen.glob("*.npy"))
    assert [path.name for path in files] == ["001-.._a_b_-b.npy", "002-logarithm-c.npy", "mine.npy"]
    np.testing.assert_array_equal(np.load(files[0]), [[-1, 0, 1], [2, 3, 4]])
    reading = text.replace("values = [[1, 2, 3], [4, 5, 6]]", f"input = 'seen/{files[0].name}'")
    assert "is read by the spec" in debug(tmp_path, reading, "--dump", seen, status=2)["told"]
    files[1].write_text("edited")
    assert "choose another folder" in debug(tmp_path, text, "--dump", seen, status=2)["told"]
    assert files[0].exists() and files[1].read_text() == "edited"
    assert "--dump:" in debug(tmp_path, text, "--dump", "spec.toml", status=2)["told"]


def test_a_batch_shows_its_first_item(tmp_path):
    np.save(tmp_path / "stack.npy", np.arange(6.0).reshape(3, 2))
    text = """
        [batch]
        frame = "slices"
        [buffers]
        a = { input = "stack.npy", slice = "frame" }
        b = { like = "a", output = "b{frame}.npy" }
        [[tasks]]
        compute = "b = a + 10"
    """
    found = debug(tmp_path, text)
    assert column(found, "min", "max") == [(10, 11)]
    assert "first item" in found["told"]


def test_a_crash_names_its_task_after_the_rows_before_it(tmp_path, off_the_gpu):
    text = """
        [kernels.own]
        source = "kernel void wild(global int *a) { a[(long)a[0] << 40] = 1; }"
        [buffers]
        a = { dtype = "int32", shape = 4, output = true }
        [[tasks]]
        name = "start"
        compute = "a = 77"
        [[tasks]]
        kernel = "wild"
        global = 1
    """
    done = cli("debug", write_spec(tmp_path, text))
    assert done.returncode == 1
    assert done.stdout.splitlines()[-1].startswith("start")
    assert 'task "wild"' in done.stderr and "--sanitize" in done.stderr and "python" not in done.stderr


@pytest.fixture(scope="module")
def two_devices():
    """The options that choose them, and an expression that is 1 only on the second."""
    devices = {device.target.max_work_group_size: device for device in working_devices()}
    if len(devices) < 2:
        pytest.skip("needs two devices that a spec can tell apart")
    (_, first), (most, second) = sorted(devices.items(), key=lambda pair: pair[1].is_simulator)[:2]
    return ["--device", choice_of(first), "--against", choice_of(second)], f"int(device.max_work_group_size == {most})"


SEAM = """
    [kernels.own]
    source = '''kernel void seam(global const float *x, global float *y, global int *n, int second, int t) {
        int i = get_global_id(0); y[i] = x[i]; n[i] = x[i] * 100; if (second && t == 2) { CHANGE; } }'''
    [buffers]
    x = { dtype = "float32", shape = 200, random = { seed = 1 } }
    y = { like = "x", output = true }
    n = { dtype = "int32", shape = 200, output = true }
    [[tasks]]
    name = "passes"
    for = "t in range(5)"
    body = [
        { python = "own.py:stir", args = { x = "x" }, writes = "x" },
        { kernel = "seam", args = { second = "SECOND" }, global = 200 },
        { compute = "x = (y * 1e6) % 1" },
    ]
"""
STIR = """
    import numpy as np
    def stir(x):
        x += np.random.default_rng().random(x.shape) + 1
        open("calls", "a").write("x")
"""


@pytest.mark.parametrize(
    ("change", "blamed"),
    [
        ("y[i] *= 1.00001f", None),  # the next task would magnify it, if it were not given the same data
        ("if (i == 7) n[i]++", None),
        ("if (i == 7) y[i] *= 1.01f", "in 1 of 200 elements: y[7] is"),
        ("if (i == 7) y[i] = NAN", "but nan on"),
        ("if (i == 7) n[i] += 2", "n[7] is"),
        ("n[i]++", "in 200 of 200"),
    ],
)
def test_against_blames_what_rounding_does_not_explain(tmp_path, two_devices, change, blamed):
    options, second = two_devices
    text = SEAM.replace("CHANGE", change).replace("SECOND", second)
    found = debug(tmp_path, text, *options, files={"own.py": STIR}, status=int(bool(blamed)))
    assert found["culprit"] == (blamed and "passes/seam")
    assert (tmp_path / "calls").read_text() == "x" * (3 if blamed else 5)
    if blamed:
        assert all(words in found["told"] for words in (blamed, "t=2", "race", "driver", "--sanitize"))


def test_against_takes_no_integer_kernel_for_rounding(tmp_path, two_devices):
    options, second = two_devices
    text = f"""
        [kernels.own]
        source = "kernel void seam(global int *n, int second) {{ n[get_global_id(0)] = second && !get_global_id(0); }}"
        [buffers]
        n = {{ dtype = "int32", shape = 500, output = true }}
        [[tasks]]
        kernel = "seam"
        args = {{ second = "{second}" }}
        global = 500
    """
    assert debug(tmp_path, text, *options, status=1)["culprit"] == "seam"


def test_against_says_what_it_cannot_compare(tmp_path, two_devices):
    options, second = two_devices
    text = f"""
        [buffers]
        a = {{ dtype = "int32", shape = "3 + {second}", output = true }}
        [[tasks]]
        for = "t in range(2 - {second})"
        body = [{{ compute = "a += 1" }}]
    """
    told = debug(tmp_path, text, *options, status=1)["told"]
    assert "not compared" in told and "does not come to this task" in told
    assert "no device matches" in debug(tmp_path, text, "--against", "abacus", status=2)["told"]
