"""`proved` and `out-of-bounds`, held against running every work-item of every pass in Python."""

import os
import random
from collections import Counter

import pytest
from support import write_spec

from pipeline.frontend.resolve import Request, resolve

ROUNDS = int(os.environ.get("PIPELINE_RANDOM_FOOTPRINTS", "1"))
# Each is both C and Python: a guard, and an index.
BODIES = [
    ("1", "i + a"),
    ("i < b", "i + a"),
    ("i + a < b", "(i + a) * 3 + 1"),
    ("1", "group * 4 + lane + a"),
    ("lane < 1", "group + a"),
    ("1", "size - 1 - i + b"),
    ("1", "groups * width + a"),
    ("i < a", "min(i * b, 90)"),
    ("1", "a * b + i"),
    ("i > a", "i - b"),
]
SOURCE = "\n".join(
    f"""kernel void k{number}(global int *x, int a, int b) {{
    int i = get_global_id(0), lane = get_local_id(0), group = get_group_id(0);
    int size = get_global_size(0), width = get_local_size(0), groups = get_num_groups(0);
    if ({guard}) x[{index}] += 1;
}}"""
    for number, (guard, index) in enumerate(BODIES)
)
LOOPS = ["range(70)", "range(3, 80, 7)", "range(69, 0, -1)", "range(9)", "[5, 31, 2]"]
INNER_LOOPS = ["range(1)", "range(t % 3)", "range(max(t - 2, 0), t)"]
VALUES = [
    "t", "80 - t", "t // 3", "t % 23", "abs(t - 40)", "40 - abs(t - 40)", "min(t, 80 - t)", "round_up(t, 8)", "s + 1",
    "ceil_div(t, 5) + 2", "30 if t == 31 else 2", "7", "2 ** (t % 4)", "v", "clip(t, 3, 9)", "int(t / 2)", "t - s",
]  # fmt: skip
STEPS = ["v + 2", "(v * 3) % 17", "t", "v"]
CONDITIONS = ["True", "True", "t < 50", "t % 7 == 3", "t > 4 and not t > 33", "t < 3 or t == 31", "t / 2 > 9"]
FUNCTIONS = {
    "ceil_div": lambda a, b: -(-a // b),
    "round_up": lambda a, b: -(-a // b) * b,
    "clip": lambda a, low, high: min(max(a, low), high),
}


def checked(tmp_path, text):
    return resolve(write_spec(tmp_path, text), Request(proves=True))


def indices_of(kernel, loop, inner, step, when, a, b, groups, offset, width):
    guard, index = (compile(each, "", "eval") for each in BODIES[kernel])
    names = {**FUNCTIONS, "v": 1}
    for t in eval(loop):
        for s in eval(inner, {"t": t}):
            names.update(t=t, s=s)
            if eval(when, names):
                item = {"a": eval(a, names), "b": eval(b, names), "groups": eval(groups, names), "width": width}
                item["size"], first = item["groups"] * width, eval(offset, names)
                for position in range(item["size"]):
                    item.update(i=first + position, group=position // width, lane=position % width)
                    if eval(guard, item):
                        yield eval(index, item)
        names["v"] = eval(step, {**names, "t": t})


def test_verdicts_agree_with_every_pass_of_random_specs(tmp_path):
    rng, seen = random.Random(15), Counter()
    (tmp_path / "k.cl").write_text(SOURCE)
    for _ in range(25 * ROUNDS):
        choices = [rng.choice(each) for each in (range(len(BODIES)), LOOPS, INNER_LOOPS, STEPS, CONDITIONS)]
        choices += [*rng.choices(VALUES, k=3), rng.choice(["0", "0", "t"]), rng.choice([1, 2, 4])]
        kernel, loop, inner, step, when, a, b, groups, offset, width = choices
        indices = set(indices_of(*choices)) or {0}
        for count in {max(max(indices), 1), max(max(indices) + 1, 1)}:
            outcome = checked(
                tmp_path,
                f"""
                kernels.k.file = "k.cl"
                buffers.x = {{ dtype = "int32", shape = {count}, output = true }}
                [[tasks]]
                let = {{ v = 1 }}
                [[tasks]]
                for = "t in {loop}"
                [[tasks.body]]
                for = "s in {inner}"
                [[tasks.body.body]]
                kernel = "k{kernel}"
                args = {{ a = "{a}", b = "{b}" }}
                groups = "{groups}"
                local = {width}
                offset = "{offset}"
                when = "{when}"
                [[tasks.body]]
                let = {{ v = "{step}" }}
                """,
            )
            is_safe = min(indices) >= 0 and max(indices) < count
            (verdict,) = (each.verdict for each in outcome.coverage)
            assert verdict != ("out-of-bounds" if is_safe else "proved"), (count, choices)
            assert [each.code for each in outcome.errors] == ["out-of-bounds"] * (verdict == "out-of-bounds")
            seen[verdict, is_safe] += 1
    assert seen["proved", True] > 2 * seen["unknown", True]
    assert seen["out-of-bounds", False] > 2 * seen["unknown", False]


KERNELS = '''
kernels.k.source = """
kernel void put(global int *x, int at) { x[at + get_global_id(0)] = 1; }
kernel void stride(global int *x, int n) { for (int i = get_global_id(0); i < n; i += get_global_size(0)) x[i] = 1; }
kernel void stage(local int *x) { x[get_local_id(0)] = 1; }
kernel void keep(global int *x, int at) { int kept[8]; kept[at] = 1; x[0] = kept[at]; }
kernel void follow(global int *x) { x[x[0]] = 1; }
kernel void jump(global int *x) { goto end; end: x[0] = 1; }
kernel void pair(global int *x, int2 at) { x[at.x * 8 + at.y] = 1; }
typedef struct { int row; float unused; int column; } Cell;
kernel void field(global int *x, Cell at) { x[at.row * 8 + at.column] = 1; }
kernel void moved(global int *x, Cell at) { at.row += 9; x[at.row * 8 + at.column] = 1; }
kernel void after(global int *x, int n) { int j = 0; while (j++ < n) {} x[j] = 1; }
kernel void fetch(global int *x, int n) {
    local int kept[128];
    event_t copied = async_work_group_copy(kept, x, n, 0);
    wait_group_events(1, &copied);
}
"""
buffers.x = { dtype = "int32", shape = 100, fill = 0, output = true }
'''


def loop(head, task, rest=""):
    return f'{{ for = "{head}", {rest} body = [{{ {task} }}] }}'


PUT = 'kernel = "put", args = { at = "t" }, global = 1'


@pytest.mark.parametrize(
    ("task", "verdict"),
    [
        (loop("t in range(100)", 'kernel = "put", args = { at = "t" }, global = "100 - t"'), "proved"),
        (loop("t in range(100)", 'kernel = "put", args = { x = "x[t:]", at = 0 }, global = "100 - t"'), "proved"),
        (loop("t in range(100)", 'kernel = "put", args = ["x[t:]", "int(t == 57)"], global = "100 - t"'), "unknown"),
        (loop("t in range(10 ** 6)", 'kernel = "put", args = { at = "t % 101" }, global = 1'), "out-of-bounds"),
        (loop("t in range(100)", PUT, 'until = "x[99] > 0",'), "proved"),
        (loop("t in range(101)", PUT, 'until = "x[99] > 0",'), "unknown"),
        (loop("t in range(101)", PUT + ', when = "x[99] == 0"'), "unknown"),
        (loop("t in range(101)", PUT, 'allow = "out-of-bounds",'), "out-of-bounds"),
        ('{ kernel = "put", args = { at = "x[0]" }, global = 1 }', "unknown"),
        ('{ kernel = "put", args = { at = "clip(x[0], 0, 99)" }, global = 1 }', "proved"),
        ('{ kernel = "put", args = { x = { null = true }, at = 0 }, global = 1 }', "unknown"),
        ('{ kernel = "stride", args = { n = 100 }, groups = "auto" }', "proved"),
        ('{ kernel = "stride", args = { n = 101 }, groups = "auto" }', "unknown"),
        ('{ kernel = "stage", args = { x = { local = "local_size[0]" } }, global = 4096 }', "proved"),
        ('{ kernel = "stage", args = { x = { local = 256 } }, global = 4096 }', "unknown"),
        ('{ kernel = "follow", global = 1 }', "unknown"),
        ('{ kernel = "jump", global = 1 }', "unknown"),
        ('{ kernel = "pair", args = { at = [12, 3] }, global = 1 }', "proved"),
        ('{ kernel = "pair", args = { at = [12, 4] }, global = 1 }', "out-of-bounds"),
        ('{ kernel = "field", args = { at = { row = 12, unused = 0, column = 3 } }, global = 1 }', "proved"),
        ('{ kernel = "field", args = { at = { row = 12, unused = 0, column = 4 } }, global = 1 }', "out-of-bounds"),
        ('{ kernel = "moved", args = { at = { row = 12, unused = 0, column = 3 } }, global = 1 }', "unknown"),
        ('{ kernel = "after", args = { n = 99 }, global = 1 }', "out-of-bounds"),
        ('{ kernel = "fetch", args = { n = 100 }, global = 1 }', "proved"),
        ('{ kernel = "fetch", args = { n = 101 }, global = 1 }', "unknown"),
    ],
)
def test_verdict(tmp_path, task, verdict):
    outcome = checked(tmp_path, f"{KERNELS}tasks = [{task}]")
    assert [each.verdict for each in outcome.coverage] == [verdict]
    assert bool(outcome.errors) == (verdict == "out-of-bounds" and "allow" not in task)


def test_a_private_array_is_checked_on_a_pass_that_is_not_sampled(tmp_path):
    task = loop("t in range(1000)", 'kernel = "keep", args = { at = "8 if t == 617 else 0" }, global = 1')
    (error,) = checked(tmp_path, f"{KERNELS}tasks = [{task}]").errors
    assert error.message == "keep writes kept[8], but that private array has 8 elements (when t = 617)"


@pytest.mark.parametrize(("last", "verdict"), [(99, "proved"), (100, "out-of-bounds")])
def test_every_item_of_a_sweep_counts(tmp_path, last, verdict):
    text = f"{KERNELS.replace('output = true', 'output = true, carry = true')}batch.t = [0, {last}, 5]\n"
    assert [each.verdict for each in checked(tmp_path, f"{text}tasks = [{{ {PUT} }}]").coverage] == [verdict]


@pytest.mark.parametrize(
    ("code", "last"),
    [
        ("for (; j + 4 <= n; j += 4) {} x[j] = 1;", 28),
        ("for (; j + 4 <= n; j += 4) {} for (; j < n; j++) x[j] = 1;", 29),
        ("for (j = 1; j < n + i; j *= 2) {} x[j] = 1;", 64),
        ("for (; j + 4 <= n * 100; j += 4) x[j + 3] = 1;", 2999),
        ("for (j = 40; j < n; j++) {} x[j] = 1;", 40),
        ("for (j = i; j < n; j += 8) {} x[j] = 1;", 35),
        ("if (i > 1) for (; j < n + i; j++) {} x[j] = 1;", 33),
        ("for (int k = 0; k < 3; k++) { for (j = 0; j < n + k; j++) {} x[j + k] = 1; }", 34),
        ("for (; j < n; j++, x += 2) x[0] = 1; x[0] = 1;", 60),
        ("for (; j < n; j++) { if (x[0]) continue; x[j] = 1; } x[j] = 1;", 30),
    ],
)
def test_what_a_loop_leaves_is_followed(tmp_path, code, last):
    for count in (last, last + 1):
        outcome = checked(
            tmp_path,
            f"""
            kernels.k.source = "kernel void k(global int *x, int n) {{ int i = get_global_id(0), j = 0; {code} }}"
            buffers.x = {{ dtype = "int32", shape = {count}, fill = 0, output = true }}
            tasks = [{{ kernel = "k", args = {{ n = 30 }}, global = 4 }}]
            """,
        )
        assert [each.verdict == "proved" for each in outcome.coverage] == [count > last]


WARP = "#ifdef __NV_CL_C_VERSION\n#define WARP 32\n#else\n#define WARP 16\n#endif\n"
# The second reading of this one differs from the first on a device that has no such macro.
TWICE = "#undef WARP\n#ifdef FP_FAST_FMA\n#define WARP 32\n#else\n#define FP_FAST_FMA\n#define WARP 16\n#endif\n"


@pytest.mark.parametrize(
    ("header", "times", "verdicts"), [(WARP, 1, ["out-of-bounds", "unknown", "proved"]), (TWICE, 2, ["unknown"] * 3)]
)
def test_a_header_may_test_a_vendors_macro(tmp_path, header, times, verdicts):
    (tmp_path / "warp.h").write_text(header)
    (tmp_path / "k.cl").write_text('#include "warp.h"\n' * times + "kernel void mark(global int *x) { x[WARP] = 1; }")
    tasks = ", ".join(f'{{ kernel = "mark", args = ["x[:{size}]"], global = 1 }}' for size in (16, 32, 33))
    spec = f'kernels.k.file = "k.cl"\nbuffers.x = {{ dtype = "int32", shape = 33, output = true }}\ntasks = [{tasks}]'
    assert [each.verdict for each in checked(tmp_path, spec).coverage] == verdicts
