"""What a folded loop does, against NumPy and plain Python."""

import json

import numpy as np
import pytest
from folding.jobs import job_of, note, said
from folding.random_loops import spec_of
from numpy.testing import assert_array_equal
from support import cli, write_spec

import pipeline
from pipeline.planner.folding import loops
from pipeline.runtime.execute import folds, pace

RING = """
    kernels.k.source = '''
    kernel void turn(global const uint *a, global uint *b, int t) {
        int i = get_local_id(0);
        b[i] = a[(i + 1) % 64] * 3 + t;
    }'''
    [buffers]
    a = { dtype = "uint32", shape = 64, fill = "i", output = "a.npy" }
    b = { like = "a" }
    [[tasks]]
    name = "ring"
    for = "t in range(20001)"
    body = [{ kernel = "turn", global = 64, local = 64 }, { swap = ["a", "b"] }]
"""


def ring(passes):
    a = np.arange(64, dtype=np.uint32)
    for t in range(passes):
        a = np.roll(a, -1) * np.uint32(3) + np.uint32(t)
    return a


@pytest.mark.parametrize(("switch", "is_folded"), [((), True), (("--no-fold",), False), (("--serial",), False)])
def test_a_loop_of_one_group_takes_a_few_launches(tmp_path, switch, is_folded):
    done = cli("run", write_spec(tmp_path, RING), "--json", *switch, cwd=tmp_path)
    launches = json.loads(done.stdout)["launches"]
    assert launches < 100 if is_folded else launches > 20_000
    assert_array_equal(np.load(tmp_path / "a.npy"), ring(20001))


def test_a_short_loop_is_not_worth_a_build(tmp_path):
    job = job_of(tmp_path, RING.replace("20001", "5"))
    assert said(job) == ["ring: not folded, since it has too few launches to repay one more build"]


def test_a_kernel_that_does_not_build_leaves_the_loop_to_the_host(tmp_path, monkeypatch, eager):
    monkeypatch.setattr(loops, "_preamble", lambda *_: "#error\n")
    job = job_of(tmp_path, RING.replace("20001", "9"))
    assert said(job) == ["ring: not folded, since the driver could not build its kernel"]
    assert_array_equal(job.run({}).outputs["a"], ring(9))


@pytest.mark.parametrize("every", [1, 7])
def test_until_stops_on_the_very_pass(tmp_path, eager, every):
    body = [{"compute": "total = total * 0.5 + 1"}, {"let": {"last": "t"}}]
    loop = {"for": "t in count()", "until": "total[0] > 1.9999", "every": every, "body": body}
    result = job_of(tmp_path, spec_of([loop, note(0, "last")])).run({})
    passes = next(n for n in range(every, 99, every) if 2 - 2 * 0.5**n > 1.9999)
    assert (result.outputs["whole"][0], result.outputs["total"][0]) == (passes - 1, 2 - 2 * 0.5**passes)
    assert result.launches < 10


INTEGERS = [
    "(t - 7) // 3 + (t - 7) % -4", "(7 - t) // (t % 5 - 9) + t % (t + 1)", "-t * t * 100003 + ~t",
    "(t - 9) >> 1 ^ t << 3",
    "3 ** t - 2 ** (t // 2)", "ceil_div(t - 9, 4) + round_up(t, 6)", "min(t, 5, 9 - t) * max(t - 3, 1)", "t and 5 or 9",
    "10 // t if t else -1", "round(t / 2) + floor(-t / 4) + ceil(t / 3) + int(-t / 5)", "uint8(t * 3) + int16(t / 3)",
    "[4, -1, 9][t % 3 - 2] + (t in [2, 3]) + (not t)", "clip(t, 3, 8) + abs(5 - t) + where(t & 1, 2, 3)",
    "(t > 2.5) + (t / 4 == 2) + (t | 6)",
]  # fmt: skip
FLOATS = [
    "t / 3 * 0.1 + 0.7", "-(t * 0.0)", "sqrt(t) - abs(2.5 - t)", "float32(t / 7) * 3.0", "sin(t) + exp(-t) + 1.5 ** t",
    "t * 1.1 % 0.7", "max(t - 3.5, 0) * 2.0", "log(t) if t else -1.0",
]  # fmt: skip


def test_values_are_pythons(tmp_path, eager):
    from pipeline.expr.functions import FUNCTIONS

    count = len(INTEGERS)
    floats = FLOATS + ["0.0"] * (count - len(FLOATS))
    body = [
        note(f"t * {count} + {at}", whole, real) for at, (whole, real) in enumerate(zip(INTEGERS, floats, strict=True))
    ]
    text = spec_of([{"for": "t in range(20)", "body": body}]).replace("shape = [4], output", "shape = [400], output")
    result = job_of(tmp_path, text).run({})
    names = {name: function for name, (function, _, _) in FUNCTIONS.items()}
    for name, sources, dtype in (("whole", INTEGERS, np.int64), ("real", floats, np.float64)):
        expected = np.array([eval(source, names | {"t": t}) for t in range(20) for source in sources], dtype)
        assert result.outputs[name][: expected.size].tobytes() == expected.tobytes()
    assert result.launches < 2 * count  # the host does the first pass alone, for its log(0)


def test_the_host_goes_on_where_a_value_outgrows_the_device(tmp_path, eager):
    inner = {"for": "u in range(3)", "body": [{"let": {"k": "k * 1000 + u"}}, note("u", "k % 1000003 + t")]}
    tasks = [{"let": {"k": 1}}, {"for": "t in range(9)", "body": [inner, note(3, "k % 999983")]}]
    k, whole = 1, [0] * 4
    for t in range(9):
        for u in range(3):
            k = k * 1000 + u
            whole[u] = k % 1000003 + t
    job = job_of(tmp_path, spec_of(tasks))
    assert job.plan.folds
    assert job.run({}).outputs["whole"].tolist() == [*whole[:3], k % 999983]


def test_an_index_beyond_an_int_goes_to_the_host(tmp_path, eager):
    loop = {"for": "t in range(2**31 - 3, 2**31 + 1)", "body": [note("t - (2**31 - 3)", "t")]}
    assert job_of(tmp_path, spec_of([loop])).run({}).outputs["whole"].tolist() == list(range(2**31 - 3, 2**31 + 1))


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (note(0, "100 // (k - 30)"), "cannot work out 100 // 0"),
        (note(0, "counts[k // 8]"), 'index 4 is outside "counts"'),
        (note("k * 100000000 * (k // 30)"), "cannot hold 3000000000"),
        ({"kernel": "mix_in", "args": ["a", "b", 1, 1], "global": "64 + k // 30", "local": 8}, "do not divide"),
        (note(0, "late"), '"late" has no value'),
    ],
)
def test_an_error_is_the_hosts_own(tmp_path, eager, task, message):
    body = [{"let": {"k": "k + 1 + counts[0]"}}, {"let": {"late": 1}, "when": "k > 99"}, task | {"name": "culprit"}]
    text = spec_of([{"let": {"k": "counts[0]"}}, {"for": "t in range(40)", "name": "loop", "body": body}])
    errors = []
    for fold in (True, False):
        job = job_of(tmp_path, text, fold=fold)
        assert bool(job.plan.folds) == fold
        with pytest.raises(pipeline.RunError, match=message) as caught:
            job.run({})
        errors.append(str(caught.value))
    assert errors[0] == errors[1]
    assert "loop/culprit" in errors[0]


def test_a_long_inner_loop_is_cut_into_launches(tmp_path, eager, monkeypatch):
    monkeypatch.setattr(pace, "_LARGEST_BUDGET", 100)
    inner = {"for": "u in range(50)", "body": [{"compute": "counts[0] = counts[0] * 3 % 1000 + u + t"}]}
    body = [{"compute": "counts[1] = counts[1] + counts[0]"}, inner, {"compute": "counts[2] = counts[2] + 1"}]
    result = job_of(tmp_path, spec_of([{"for": "t in range(3)", "body": body}])).run({})
    first = total = 0
    for t in range(3):
        total += first
        for u in range(50):
            first = first * 3 % 1000 + u + t
    assert result.outputs["counts"].tolist() == [first, total, 3, 0]
    assert 20 < result.launches < 60


def test_a_fold_that_is_slower_than_the_host_is_given_up():
    slow = pace.Pace(may_be_slower=True)
    for _ in range(3):
        assert slow.is_worth_trying()
        slow.note(work=100, seconds=0.005)
    assert [slow.is_worth_trying() for _ in range(16)] == [False] * 15 + [True]


def test_launches_grow_to_25_ms_and_shrink_again():
    steady = pace.Pace(may_be_slower=False)
    for seconds_a_unit, budget in ((1e-8, 2_500_000), (1e-6, 25_000)):
        for _ in range(12):
            steady.note(steady.budget, steady.budget * seconds_a_unit)
        assert steady.budget == pytest.approx(budget, rel=0.01)


def test_groups_that_wait_in_vain_fail_the_run(tmp_path, off_the_gpu, with_tickets, monkeypatch):
    """One group is counted that never arrives."""
    waiting = tmp_path / "waiting.cl"
    waiting.write_text(loops._WAITING.read_text().replace("shared[1] = present;", "shared[1] = present + 1;"))
    monkeypatch.setattr(loops, "_WAITING", waiting)
    monkeypatch.setattr(folds, "PATIENCE", 1000)
    body = [{"kernel": "mix_in", "args": [*pair, 1, 1], "global": 1024} for pair in ("ab", "ba")]
    with pytest.raises(pipeline.RunError, match="waited too long"):
        job_of(tmp_path, spec_of([{"for": "t in range(9)", "body": body}])).run({})


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ('printf("");', "f calls printf (k.cl:3)"),
        ("goto end; end:;", "(k.cl:3)"),
        ("if (get_global_id(0) > a[0]) return; barrier(CLK_LOCAL_MEM_FENCE);", "might not reach a barrier (k.cl:3)"),
    ],
)
def test_plan_names_the_line_that_keeps_a_loop_on_the_host(tmp_path, code, reason):
    spec = """
        kernels.k.file = "k.cl"
        buffers.a = { dtype = "int32", shape = 64, output = true }
        tasks = [{ for = "t in range(9999)", body = [{ kernel = "f", global = 64, local = 64 }] }]
    """
    kernel = f"kernel void f(global int *a) {{\na[get_global_id(0)]++;\n{code}\n}}"
    (line,) = [
        line for line in cli("plan", write_spec(tmp_path, spec, {"k.cl": kernel})).stdout.splitlines() if "fold" in line
    ]
    assert "not folded, since" in line
    assert reason in line


def test_a_remembered_fold_follows_every_change(tmp_path, monkeypatch):
    monkeypatch.setenv("PIPELINE_CACHE_DIR", str(tmp_path / "cache"))
    made, own = [], loops.folded
    monkeypatch.setattr(loops, "folded", lambda *arguments: made.append(1) or own(*arguments))
    spec = """
        kernels.k.file = "k.cl"
        buffers.a = {{ dtype = "int32", shape = 1, output = true }}
        tasks = [{{ for = "t in range(2000)", body = [{{ kernel = "f", args = ["a", "{}"], global = 1 }}] }}]
    """
    kernel = '#include "k.h"\nkernel void f(global int *a, int x) { *a += GAIN * x; }'
    for gain, argument, total, makes in (
        (1, "t % 2", 1000, 1),
        (1, "t % 2", 1000, 1),
        (3, "t % 2", 3000, 2),
        (3, "t % 4", 9000, 3),
    ):
        write_spec(tmp_path, "", {"k.cl": kernel, "k.h": f"#define GAIN {gain}"})
        result = job_of(tmp_path, spec.format(argument)).run({})
        assert (result.outputs["a"][0], len(made)) == (total, makes)
        assert result.launches < 100


def test_a_loop_whose_folded_kernel_crashes_intels_compiler_still_runs(tmp_path, off_the_gpu):
    formula = "((u * 7 + k) % 13 + 1) % 100"
    plane = {"kernel": "plane", "args": ["b", "a", {"gain": 0.7, "shift": 33, "bias": [1, 0.3]}], "global": [32, 32]}
    inner = {"for": "u in [5, 0, 2, 2]", "body": [plane, {"let": {"k": formula}}]}
    outer = {"for": "t in range(900)", "body": [{"compute": "b[t:t + 70] = a[1:71]"}, inner]}
    text = spec_of([{"let": {"k": 3}}, outer, note(0, "k")])
    done = cli("run", write_spec(tmp_path, text), "--output", "whole=k.npy", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    k = 3
    for u in [5, 0, 2, 2] * 900:
        k = ((u * 7 + k) % 13 + 1) % 100
    assert np.load(tmp_path / "k.npy")[0] == k
