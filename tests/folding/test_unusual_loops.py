"""Loops at the edge of what folds: each gives the host's results, or stays on the host for a reason."""

from dataclasses import replace

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from folding.jobs import both_ways, job_of, outcome, said
from folding.random_loops import toml
from support import write_spec

import pipeline
from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter
from pipeline.planner.folding import control
from pipeline.runtime.machine import OpenCLMachine

LAUNCH = {"kernel": "f", "global": 64}
IN_GROUPS = LAUNCH | {"local": 16}
BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"
IMAGES = "".join(
    f"buffers.{name} = {{ dtype = 'float32', shape = [8, 8], fill = 'i', image = true }}\n" for name in "pq"
)


def spec(code, body=(LAUNCH,), parameters="", helpers="", more="", after=()):
    return f"""
        tasks = {toml([{"for": "t in range(5)", "body": list(body)}, *after])}
        kernels.k.source = '''{helpers}
        kernel void f(global float *a, volatile global int *flag, int t{parameters}) {{
            int i = get_global_id(0);
            {code}
        }}'''
        buffers.a = {{ dtype = "float32", shape = 64, fill = "i", output = true }}
        buffers.b = {{ like = "a", output = true }}
        buffers.flag = {{ dtype = "int32", shape = 1, output = true }}
        {more}
    """


def clashing(size):
    declared = f"typedef struct {{ float x[{size}]; }} box; constant float gain = {size};"
    return f"{declared} float scaled(box b) {{ return b.x[{size - 1}] * gain; }}"


SAMPLER = {"sampler": {"normalized": False, "address": "clamp_to_edge", "filter": "nearest"}}
FOLDED = {
    "a range that is a whole float": spec("a[i] += t;", [LAUNCH | {"global": "64 / 2**t"}]),
    "the names of the fold's own code": spec(
        "int shared = 1, exchange = 2; a[i] = acquire(arrive(a[i])) + shared + exchange;",
        helpers="float arrive(float x) { return x + 1; } float acquire(float x) { return x / 2; }",
    ),
    "the same names in two programs": spec(
        "a[i] = scaled((box){{a[i]}});",
        [LAUNCH, LAUNCH | {"kernel": "g"}],
        helpers=clashing(1),
        more=f"kernels.j.source = '{clashing(2)} kernel void g(global float *a) "
        "{ a[get_global_id(0)] += scaled((box){{1, 5}}); }'",
    ),
    "an image, a sampler and a null": spec(
        "a[i] += read_imagef(p, s, (int2)(t, i / 8)).x + (none ? 1 : 2);",
        [LAUNCH | {"args": {"s": SAMPLER, "none": {"null": True}}}],
        ", read_only image2d_t p, sampler_t s, global int *none",
        more=IMAGES,
    ),
    "views that move": spec(
        "a[i] += t;", [LAUNCH | {"args": {"a": "a[t:]"}, "global": 8}, {"compute": "a[1:] = a[:-1]"}]
    ),
    "a compare-and-swap": spec("int old; do old = *flag; while (atomic_cmpxchg(flag, old, old + t) != old);"),
    "a flag that only its own group sets": spec(
        f"if (*flag > 2) return; {BARRIER} if (!i) *flag = t;", [LAUNCH | {"local": 64}]
    ),
}


@pytest.mark.parametrize("name", FOLDED)
def test_it_folds_with_the_same_result(tmp_path, with_tickets, name):
    folded, serial = both_ways(tmp_path, FOLDED[name])
    assert folded.plan.folds, said(folded)
    assert isinstance(expected := outcome(serial), dict)
    assert outcome(folded) == expected


REFUSED = [
    (spec("a[i]++;", [LAUNCH, {"swap": ["p", "q"]}], more=IMAGES), "is an image, and changes within the loop"),
    (spec(f"if (*flag) return; {BARRIER} if (a[i] > 9) *flag = 1;", [IN_GROUPS]), "might not reach a barrier"),
    (spec("atomic_inc(flag); while (*flag < 64 * t);", [IN_GROUPS]), "may wait for each other"),
    (spec("atomic_inc(flag); for (;;) if (atomic_add(flag, 0) >= 64) break;", [IN_GROUPS]), "may wait for each other"),
    (
        spec(
            "a[i] += c[0];",
            [LAUNCH | {"args": {"c": f"c{n}"}} for n in range(9)],
            ", constant float *c",
            more="\n".join(f"buffers.c{n} = {{ like = 'a', fill = {n} }}" for n in range(9)),
        ),
        "more buffers and values than one kernel can take",
    ),
]


@pytest.mark.parametrize(("text", "reason"), REFUSED, ids=range(len(REFUSED)))
def test_it_stays_on_the_host(tmp_path, eager, text, reason):
    assert reason in said(job_of(tmp_path, text))[0]


@pytest.mark.parametrize(
    ("code", "is_repeated"),
    [
        ("b[i] = a[63 - i];", True),
        (f"local float part[64]; part[i] = a[i]; {BARRIER} if (i == 0) b[0] = part[7];", True),
        ("if (a[i] > 9) b[0] = i;", False),
        (f"local int winner; if (a[i] > 9) winner = i; {BARRIER} if (i == 0) b[0] = winner;", False),
        ("i /= 2; b[i] = get_global_id(0);", False),
    ],
)
def test_groups_repeat_a_launch_only_if_all_get_the_same(tmp_path, with_tickets, monkeypatch, code, is_repeated):
    answers, own = set(), control.can_be_repeated
    monkeypatch.setattr(control, "can_be_repeated", lambda *arguments: answers.add(own(*arguments)))
    body = [LAUNCH | {"local": 64}, {"kernel": "g", "global": 1024, "local": 64}]
    helpers = "kernel void g(global int *flag) { atomic_inc(flag); }"
    job_of(tmp_path, spec(code, body, ", global float *b", helpers))
    assert answers == {is_repeated}


@pytest.mark.parametrize(
    ("fault", "code", "reason"),
    [
        ("cuts_loops_short", "a[i]++;", "not folded, since llvmpipe"),
        ("is_pocl_cpu", "a[i]++; barrier(CLK_GLOBAL_MEM_FENCE);", "PoCL miscompiles"),
        ("is_pocl_cpu", "a[i]++;", "folded into one"),
    ],
)
def test_a_runtime_folds_nothing_that_meets_its_fault(tmp_path, eager, monkeypatch, fault, code, reason):
    own = OpenCLMachine.target
    monkeypatch.setattr(OpenCLMachine, "target", lambda *arguments: replace(own(*arguments), **{fault: True}))
    assert reason in said(job_of(tmp_path, spec(code)))[0]


def test_a_callers_arrays_survive_swaps_and_a_failed_run(tmp_path, eager):
    text = """
        kernels.k.source = "kernel void f(global const int *a, global int *b, int x) { *b = *a - 1; b[1] = a[1] + x; }"
        buffers.a = { dtype = "int32", shape = 2, input = true, output = true }
        buffers.b = { like = "a" }
        [[tasks]]
        for = "t in range(7)"
        body = [{ kernel = "f", args = ["a", "b", "60 // a[0]"], global = 1 }, { swap = ["a", "b"] }]
    """
    machine = OpenCLMachine()
    machine.target(DEFAULT_DEVICE, DeviceFilter())
    context = cl.Context([machine.devices[DEFAULT_DEVICE].handle])
    queue = cl.CommandQueue(context)
    good, bad = (pyopencl.array.to_device(queue, np.array([first, 0], np.int32)) for first in (9, 3))
    with pipeline.load(write_spec(tmp_path, text), queue=queue) as loaded:
        earlier = loaded.run({"a": good}, to_host=False)["a"]
        with pytest.raises(pipeline.RunError, match="60 // 0"):
            loaded.run({"a": bad})
        later = loaded.run({"a": good}, to_host=False)["a"]
        assert earlier.get().tolist() == later.get().tolist() == [2, sum(60 // n for n in range(3, 10))]
    assert (good.get().tolist(), bad.get().tolist()) == ([9, 0], [3, 0])


def test_a_lone_work_item_runs_once():
    """PoCL 7 ran this loop's kernel twice at each launch. It hangs on all four statements."""
    statements = """
    d = float32(abs(int32(ravel(b.T * take(flip(v, 0), arange(6).reshape(2, 3), mode="wrap"))[:3].reshape(1, 3))) % 11)
    b = int64(abs(int32(a + t % 3 + b)) % 11)
    w = b[2, 1:] + ravel(flip(b, 0))[:1]
    v = ravel(stack([v.T, v], axis=-2))[:4].reshape(2, 2) % 11
    """
    inputs = {"a": np.ones((3, 2), np.float32), "b": np.zeros((3, 2), np.int64), "v": np.ones((2, 2), np.float32)}
    buffers = {name: {"input": name in inputs or None, "output": True} for name in "abdvw"}
    tasks = [{"for": "t in range(60)", "body": [{"compute": statements}]}]
    with pipeline.load({"buffers": buffers, "tasks": tasks}) as loop:
        assert (loop.run(inputs)["b"] == sum(1 + t % 3 for t in range(60)) % 11).all()
