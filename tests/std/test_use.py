"""A spec as a step in another."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import cli, run_spec, write_spec

import pipeline

SCALE = """
    [params]
    factor = 2.0
    [buffers]
    src = { input = true, dtype = "float32" }
    dst = { like = "src", output = "never.npy" }
    [[tasks]]
    compute = "dst = src * factor"
"""
# Adds to its own input, and to a buffer that must start as zeros.
SPOIL = """
    [buffers]
    src = { input = true, dtype = "float32" }
    total = { like = "src" }
    dst = { like = "src", output = true }
    [[tasks]]
    compute = '''
    src = src + 1
    total = total + src
    dst = dst + total
    '''
"""
REVERSE = """
    [kernels.reverse]
    file = "reverse.cl"
    [buffers]
    src = { input = true, dtype = "float32" }
    dst = { like = "src", output = true }
    [[tasks]]
    kernel = "reverse"
    args = { n = "src.size" }
    global = "src.size"
"""
FILES = {
    "scale.toml": SCALE,
    "spoil.toml": SPOIL,
    "parts/reverse.toml": REVERSE,
    "parts/reverse.cl": """
        kernel void reverse(global const float *src, global float *dst, int n)
        {
            dst[get_global_id(0)] = src[n - 1 - get_global_id(0)];
        }
    """,
}
BUFFERS = """
    [buffers]
    a = { dtype = "float32", values = [1, 2, 3, 4], output = true }
    b = { like = "a", fill = 7, output = true }
"""
A = np.array([1, 2, 3, 4], "float32")


def spec(*tasks, buffers=""):
    return "tasks = [\n" + ",\n".join(tasks) + "\n]\n" + BUFFERS + buffers


@pytest.fixture
def run(tmp_path):
    return lambda *tasks, buffers="", **files: run_spec(
        tmp_path, spec(*tasks, buffers=buffers), files=FILES | {f"{name}.toml": text for name, text in files.items()}
    )


@pytest.fixture
def errors(tmp_path):
    def check(*tasks, buffers="", **files):
        files = FILES | {f"{name}.toml": text for name, text in files.items()}
        found = pipeline.check(write_spec(tmp_path, spec(*tasks, buffers=buffers), files))
        return [diagnostic for diagnostic in found if diagnostic.severity == "error"]

    return check


def test_repeated_uses_have_their_own_params_and_names(run):
    out = run(
        '{ use = "scale.toml", args = { src = "a", dst = "src" } }',
        '{ use = "scale.toml", args = { src = "src", dst = "b", factor = 5 } }',
    )
    assert_array_equal(out["b"], 10 * A)
    assert set(out) == {"a", "b"}


def test_nested_uses_find_their_own_files(run):
    outer = """
        [buffers]
        src = { input = true }
        dst = { output = true }
        [[tasks]]
        use = "parts/reverse.toml"
        args = { src = "src", dst = "middle" }
        [[tasks]]
        use = "scale.toml"
        args = { src = "middle", dst = "dst" }
    """
    assert_array_equal(run('{ use = "outer.toml", args = { src = "a", dst = "b" } }', outer=outer)["b"], 2 * A[::-1])


def test_inputs_are_copies_and_other_buffers_start_afresh_on_each_pass(run):
    out = run('{ for = "t in range(3)", body = [{ use = "spoil.toml", args = { src = "a", dst = "b" } }] }')
    assert_array_equal(out["a"], A)
    assert_array_equal(out["b"], A + 1)


def test_a_swapped_input_is_a_copy_too(run):
    trade = """
        tasks = [{ swap = ["src", "dst"] }]
        [buffers]
        src = { input = true }
        dst = { like = "src", output = true }
    """
    out = run('{ use = "trade.toml", args = { src = "a", dst = "b" } }', trade=trade)
    assert_array_equal([out["a"], out["b"]], [A, A])


def test_an_output_may_be_bound_to_its_input(run):
    step = '{ use = "parts/reverse.toml", args = { src = "a", dst = "a" } }'
    assert_array_equal(run(f'{{ for = "t in range(3)", body = [{step}] }}')["a"], A[::-1])


def test_a_buffer_that_is_both_input_and_output_is_updated(run):
    bump = 'buffers.state = { input = true, output = true }\ntasks = [{ compute = "state = state * 2.0" }]'
    out = run(
        '{ use = "bump.toml", args = { state = "a" } }', '{ use = "bump.toml", args = { state = "b[1:3]" } }', bump=bump
    )
    assert_array_equal([out["a"], out["b"]], [2 * A, [7, 14, 14, 7]])


def test_views(run):
    out = run(
        '{ use = "parts/reverse.toml", args = { src = "a[:3]", dst = "a[1:]" } }',
        '{ use = "parts/reverse.toml", args = { src = "a[::2]", dst = "b[::2]" } }',
    )
    assert_array_equal([out["a"], out["b"]], [[1, 3, 2, 1], [2, 7, 1, 7]])


def test_rows_and_params_that_follow_a_loop(run):
    step = '{ use = "scale.toml", args = { src = "rows[y - 1]", dst = "rows[y]", factor = "y + a[1]" } }'
    buffers = 'rows = { dtype = "float32", shape = [3, 4], fill = "j + 1", output = true }'
    out = run(f'{{ for = "y in range(1, 3)", body = [{step}] }}', buffers=buffers)
    assert_array_equal(out["rows"], [A, 3 * A, 12 * A])


def test_a_param_is_read_before_the_output_is_written(run):
    assert_array_equal(run('{ use = "scale.toml", args = { src = "a", dst = "b", factor = "b[0]" } }')["b"], 7 * A)


@pytest.mark.parametrize(("when", "wanted"), [("False", 7), ("a[0] > 1", 7), ("b[0] == 7", A + 1)])
def test_when(run, when, wanted):
    out = run(f'{{ use = "spoil.toml", when = "{when}", args = {{ src = "a", dst = "b" }} }}')
    assert_array_equal(out["b"], wanted)


def test_a_skipped_use_still_declares_its_output(run):
    out = run('{ use = "std:gaussian", when = false, args = { src = "a", dst = "new" } }', '{ compute = "b = new" }')
    assert_array_equal(out["b"], 0)


def test_after(run):
    out = run(
        '{ name = "last", after = "first", use = "scale.toml", args = { src = "b", dst = "a" } }',
        '{ name = "first", use = "parts/reverse.toml", args = { src = "a", dst = "b" } }',
    )
    assert_array_equal(out["a"], 2 * A[::-1])


def test_a_used_loop_reads_the_callers_buffer(run):
    grow = """
        buffers.x = { input = true, output = true }
        tasks = [{ for = "t in range(99)", until = "x[0] > 10", body = [{ compute = "x = x * 2.0" }] }]
    """
    assert_array_equal(run('{ use = "grow.toml", args = { x = "a" } }', grow=grow)["a"], 16 * A)


def test_dtypes_are_converted_and_axes_of_size_one_ignored(run):
    buffers = """
        small = { dtype = "uint8", values = [1, 2, 3, 4] }
        wide = { dtype = "float64", shape = [4, 1], output = true }
    """
    out = run('{ use = "scale.toml", args = { src = "small", dst = "wide" } }', buffers=buffers)
    assert_array_equal(out["wide"], 2.0 * A[:, None].astype(float), strict=True)


def test_a_constant_output_is_given_anew_on_each_pass(run):
    table = 'buffers.dst = { dtype = "float32", values = [4, 3, 2, 1], output = true }'
    body = '{ use = "table.toml", args = { dst = "b" } }, { compute = "b = b * 2.0" }'
    assert_array_equal(run(f'{{ for = "t in range(2)", body = [{body}] }}', table=table)["b"], 2 * A[::-1])


def test_an_input_left_out_comes_from_the_used_specs_file(run, tmp_path):
    np.save(tmp_path / "own.npy", 10 * A)
    out = run('{ use = "own.toml", args = { dst = "b" } }', own=SCALE.replace("input = true", 'input = "own.npy"'))
    assert_array_equal(out["b"], 20 * A)


def test_library_params_may_follow_a_loop(run):
    ndimage = pytest.importorskip("scipy.ndimage")
    body = """
        { use = "std:gaussian", args = { src = "a", dst = "a", sigma = "s / 2" } },
        { use = "std:maximum", args = { src = "a", dst = "a", size = "s" } }
    """
    wanted = A
    for size in (1, 2):
        wanted = ndimage.maximum_filter(ndimage.gaussian_filter(wanted, size / 2), size)
    assert_allclose(run(f'{{ for = "s in [1, 2]", body = [{body}] }}')["a"], wanted, 1e-6)


def test_a_requirement_is_tested_during_the_run(run):
    with pytest.raises(pipeline.RunError, match="std:gaussian: sigma and truncate must not be negative"):
        run('{ use = "std:gaussian", args = { src = "a", dst = "b", sigma = "-a[0]" } }')


def test_fusion_and_memory_sharing_cross_the_edges(tmp_path):
    def chain(step):
        names = ["a", "c", "d", "e", "f", "g", "b"]
        uses = [f'{{ use = "{step}", args = {{ src = "{names[n]}", dst = "{names[n + 1]}" }} }}' for n in range(6)]
        text = "tasks = [" + ",".join(uses) + "]\nbuffers.b = { output = 'b.npy' }\n"
        path = write_spec(tmp_path, text + "buffers.a = { dtype = 'float32', shape = 4096, random = {} }", FILES)
        done = cli("run", path, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    assert chain("scale.toml")["launches"] == 1
    reversals = chain("parts/reverse.toml")
    assert reversals["launches"] == 6
    assert reversals["device_bytes"] <= 3 * 4096 * 4
    assert not (tmp_path / "never.npy").exists()


def test_an_error_inside_shows_every_place(errors):
    middle = '[buffers]\nsrc = { input = true }\n[[tasks]]\nuse = "bad.toml"\nargs = { src = "src" }'
    (error,) = errors(
        '{ use = "middle.toml", args = { src = "a" } }', middle=middle, bad=SCALE.replace("* factor", "* factr")
    )
    assert (error.code, error.file[-8:], error.line) == ("unknown-name", "bad.toml", 7)
    places = [(note.location.file.rpartition("/")[2], note.location.line) for note in error.notes]
    assert places == [("middle.toml", 4), ("spec.toml", 2)]


def test_a_cycle_is_printed_whole(errors):
    (error,) = errors('{ use = "x.toml" }', x='tasks = [{ use = "y.toml" }]', y='tasks = [{ use = "x.toml" }]')
    assert error.code == "use-cycle"
    assert [part.rpartition("/")[2] for part in error.message.split(" -> ")] == ["x.toml", "y.toml", "x.toml"]


def test_uses_that_multiply_are_refused_without_expanding_them(errors):
    files = {f"level{n}": "tasks = [" + f'{{ use = "level{n + 1}.toml" }},' * 10 + "]" for n in range(9)}
    assert [error.code for error in errors('{ use = "level0.toml" }', level9="", **files)] == ["limit"]


@pytest.mark.parametrize(
    ("task", "code", "words"),
    [
        ('use = "scal.toml"', "unknown-file", "scale.toml"),
        ('use = "std:gausian"', "unknown-file", "std:gaussian"),
        ('use = "std:parts/extreme"', "unknown-file", "standard library"),
        ('use = "scale.toml", args = { dst = "b" }', "argument-count", "input src"),
        ('use = "scale.toml", args = ["a", "b"]', "wrong-type", "table"),
        ('use = "scale.toml", args = { src = "a", facto = 1 }', "unknown-parameter", "factor"),
        ('use = "spoil.toml", args = { src = "a", total = "b" }', "unknown-parameter", "total"),
        ('use = "scale.toml", args = { src = 1 }', "argument-kind", "buffer"),
        ('use = "scale.toml", args = { src = "a", dst = 1 }', "argument-kind", "buffer"),
        ('use = "scale.toml", args = { src = "a", factor = "b" }', "array-on-host", "b[0]"),
        ('use = "scale.toml", args = { src = "a", dst = "b[1:]" }', "broadcast", "[3]"),
        ('use = "scale.toml", args = { src = "a", dst = "whole" }', "argument-type", "int32"),
        ('use = "std:gaussian", args = { src = "a", _room = 1 }', "unknown-parameter", "sigma"),
        ('use = "std:gaussian", args = { src = "a", dst = "b", sigma = -1 }', "requirement", "negative"),
        ('use = "std:gaussian", args = { src = "a", dst = "b", sigma = 1e4 }', "requirement", "less than"),
        ('use = "std:gaussian", args = { src = "a", dst = "b", sigma = [1, 2] }', "requirement", "one number"),
        ('use = "std:gaussian", args = { src = "a", dst = "b", mode = "edge" }', "requirement", "nearest"),
        ('use = "std:gaussian", args = { src = "six", dst = "new" }', "requirement", "1 to 5"),
        ('use = "std:gaussian", args = { src = "halves", dst = "new" }', "argument-type", "float16"),
        ('use = "std:minimum", args = { src = "a", dst = "b", size = 0 }', "requirement", "1 or more"),
        ('use = "std:median", args = { src = "a", dst = "b", size = [] }', "requirement", "one number"),
        ('use = "std:sobel", args = { src = "a", dst = "b", axis = 1 }', "requirement", "axis"),
        ('use = "std:label", args = { src = "a", dst = "new", connectivity = 8 }', "requirement", "connectivity"),
        ('use = "std:matmul", args = { src = "a", other = "b[1:]", dst = "new" }', "requirement", "[4] and [3]"),
        ('use = "std:transpose", args = { src = "a", dst = "b", axes = [0, 0] }', "requirement", "once"),
        ('use = "std:histogram", args = { src = "a", dst = "new", range = [2, 1] }', "requirement", "low, high"),
    ],
)
def test_mistakes_are_reported_at_the_callers_task(errors, task, code, words):
    buffers = """
        whole = { like = "a", dtype = "int32" }
        halves = { like = "a", dtype = "float16" }
        six = { like = "a", shape = [2, 2, 2, 2, 2, 2] }
    """
    (error,) = errors(f"{{ {task} }}", buffers=buffers)
    assert (error.code, error.file[-9:], error.line) == (code, "spec.toml", 2)
    assert words in error.message + error.help


def test_the_std_command_lists_the_library():
    steps = {step["name"]: step for step in json.loads(cli("std", "--json").stdout)}
    assert len(steps) >= 17
    assert steps["std:label"]["outputs"] == ["dst", "count"]
    assert 'src -> dst  (size = 3, mode = "reflect", cval = 0, origin = 0)' in cli("std", "median").stdout
    wrong = cli("std", "medain")
    assert wrong.returncode == 2
    assert "median" in wrong.stderr


def test_every_step_checks_clean_before_its_inputs_are_known(tmp_path):
    from pipeline.frontend.resolve.context.spec_files import standard_specs
    from pipeline.frontend.spec.loading import load_spec

    for name, path in standard_specs().items():
        inputs = [buffer for buffer, model in load_spec(path).spec.buffers.items() if model.input and buffer != "src"]
        second = "".join(f', {buffer} = "a"' for buffer in inputs)
        text = f"""
            buffers = {{ a = {{ input = true }}, b = {{ output = true }} }}
            tasks = [{{ use = "std:{name}", args = {{ src = "a", dst = "b"{second} }} }}]
        """
        assert pipeline.check(write_spec(tmp_path, text)) == [], name


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ('{ compute = "a[0, 0] = 1" }', '"a" is 1-D'),
        ('{ for = "t in range(3)", body = [{ let = { x = "1 // (2 - t)" } }] }', "(when t = 2)"),
        ('{ let = { x = 1 }, when = "a[0] > 0" }, { compute = "a[:] = x" }', '"x" has no value'),
    ],
)
def test_messages_use_the_names_of_the_used_spec(tmp_path, task, words):
    inner = 'buffers = { a = { dtype = "int32", shape = 2, output = true } }\n' + f"tasks = [{task}]"
    (tmp_path / "inner.toml").write_text(inner)
    text = """
        buffers = { b = { output = true } }
        tasks = [{ name = "in $/out", use = "inner.toml", args = { a = "b" } }]
    """
    with pytest.raises(pipeline.PipelineError) as raised:
        run_spec(tmp_path, text)
    assert words in str(raised.value)
