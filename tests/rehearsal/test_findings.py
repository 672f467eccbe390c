"""`check` finds each mistake and passes each correct kernel, and the sanitizer agrees."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from faults.test_sanitize import needs_simulator
from faults.watching import finished
from rehearsal.bodies import RIGHT, TOLERATED, WRONG, WRONG_FOR_THIS_DATA, spec_of
from support import ROOT, SPECS, write_spec

import pipeline
from pipeline.frontend.resolve.tasks import kernel_checks
from pipeline.ir.rehearsal.verdicts import rehearsed_mistakes


def labelled(bodies):
    return [(body, [code]) for code, some in bodies.items() for body in some]


def codes_in(folder, text):
    return [each.code for each in pipeline.check(write_spec(folder, text)) if not each.code.startswith("unused-")]


NO_FINDING = [*RIGHT, *TOLERATED, *(body for body, _ in labelled(WRONG_FOR_THIS_DATA))]


@pytest.mark.parametrize(("body", "codes"), [*labelled(WRONG), *((body, []) for body in NO_FINDING)])
def test_check(tmp_path, body, codes):
    assert codes_in(tmp_path, spec_of(body)) == codes


@needs_simulator
def test_the_sanitizer_agrees(tmp_path):
    expected = dict(labelled(WRONG) + labelled(WRONG_FOR_THIS_DATA)) | {body: [] for body in RIGHT}
    paths = [write_spec(tmp_path, spec_of(body), name=f"{number}.toml") for number, body in enumerate(expected)]
    script = Path(__file__).with_name("sanitize_each.py")
    run = subprocess.run([sys.executable, script, *paths], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    found = dict(zip(expected, json.loads(run.stdout), strict=True))
    assert {body: codes for body, codes in found.items() if codes != expected[body]} == {}


PICTURE = """
kernels.k.source = '''
kernel void f(global const float *src, global float *dst, int w) {{
    int x = get_global_id(0), y = get_global_id(1);
    {body}
}}'''
buffers.a = {{ dtype = "float32", shape = [1001, 1000], fill = "i", output = true }}
buffers.b = {{ like = "a", fill = 1, output = true }}
tasks = [{{ kernel = "f", args = {{ w = 1000, {args} }}, global = [1008, 496]{more} }}]
"""
APART, BELOW = 'src = "a", dst = "b"', "if (x < w) dst[y * w + x] = src[(y + 1) * w + x];"


@pytest.mark.parametrize("more", ["", ", local = [16, 16]"])
@pytest.mark.parametrize(
    ("body", "args", "codes"),
    [
        (BELOW, APART, []),
        (BELOW, 'src = "b", dst = "b"', ["race"]),
        (BELOW, 'src = "b[500:]", dst = "b[:500]"', []),
        (BELOW, 'src = "b[0:600]", dst = "b[1:600]"', []),
        (BELOW, 'src = "b[1:600]", dst = "b[0:600]"', ["race"]),
        ("if (x < w) dst[y * w + x] = src[(y + 200) * w + x];", 'src = "b", dst = "b"', ["race"]),
        ("if (x < w) dst[y * w + x] = src[(y + 496) * w + x];", 'src = "b", dst = "b"', []),
        ("dst[y * w + x] += 1;", APART, ["race"]),
    ],
)
def test_a_large_launch_and_views_of_one_buffer(tmp_path, body, args, codes, more):
    assert codes_in(tmp_path, PICTURE.format(body=body, args=args, more=more)) == codes


def test_nothing_rests_on_a_group_size_that_is_left_open(tmp_path):
    for body in ("if (x < w && y < 1) dst[get_group_id(0)] = 1;", "if (x >= w) return; barrier(CLK_LOCAL_MEM_FENCE);"):
        found = codes_in(tmp_path, PICTURE.format(body=body, args=APART, more=""))
        assert not {"race", "barrier-divergence"} & set(found)


@pytest.mark.parametrize(("place", "codes"), [("get_local_id(0) % 16", ["group-size"]), ("get_local_id(0)", [])])
def test_a_kernel_that_races_in_the_groups_that_would_be_chosen(tmp_path, place, codes):
    spec = f"""
    kernels.k.source = '''kernel void f(global int *a) {{
        local int t[1024]; int i = get_global_id(0), place = {place};
        t[place] = a[i]; barrier(CLK_LOCAL_MEM_FENCE); a[i] = t[place ^ 1]; }}'''
    buffers.a = {{ dtype = "int32", shape = 512, fill = "i", output = true }}
    tasks = [{{ kernel = "f", global = 512 }}]
    """
    assert codes_in(tmp_path, spec) == codes
    assert codes_in(tmp_path, spec.replace("global = 512", "global = 512, local = 16")) == []


def test_the_last_pass_of_a_loop_and_allow(tmp_path):
    spec = """
    kernels.k.source = "kernel void f(global int *a, int t) { a[get_global_id(0) % (9 - t)] += 1; }"
    buffers.a = { dtype = "int32", shape = 8, output = true }
    tasks = [{ for = "t in range(PASSES)", body = [{ kernel = "f", global = 8 }] }]
    """
    assert codes_in(tmp_path, spec.replace("PASSES", "2")) == []
    assert codes_in(tmp_path, spec.replace("PASSES", "3")) == ["race"]
    assert codes_in(tmp_path, spec.replace("PASSES", "3").replace("body", 'allow = ["race"], body')) == []


def test_a_race_is_a_warning_and_the_spec_still_runs(tmp_path):
    spec = write_spec(tmp_path, spec_of("dst[0] = i;"))
    assert [each.severity for each in pipeline.check(spec) if each.code == "race"] == ["warning"]
    with pipeline.load(spec) as loaded:
        assert loaded.run()["dst"][0] in range(32)


@pytest.mark.parametrize("spec", sorted([*SPECS.glob("*.toml"), *ROOT.glob("benchmarks/applications/*.toml")]), ids=str)
def test_the_shipped_specs_have_no_finding(spec):
    assert pipeline.check(spec) == []


@pytest.mark.parametrize("step", ["gaussian", "median", "label", "otsu", "histogram", "transpose", "minimum"])
def test_the_library_s_kernels_have_no_finding(tmp_path, monkeypatch, step):
    rehearsed = []

    def always_rehearse(scope, bound):
        rehearsed.append(bound)
        return rehearsed_mistakes(bound)

    monkeypatch.setattr(kernel_checks, "_mistakes", always_rehearse)
    spec = f"""
    buffers.a = {{ dtype = "uint8", shape = [70, 45], fill = "i * j % 7" }}
    buffers.b.output = true
    tasks = [{{ use = "std:{step}", args = {{ src = "a", dst = "b" }} }}]
    """
    assert codes_in(tmp_path, spec) == []
    assert rehearsed


@needs_simulator
def test_the_sanitizer_names_the_local_memory_that_nothing_wrote(tmp_path):
    spec = """
    kernels.k.source = '''
    kernel void f(global float *a, local char *flags, int t) {
        local float tile[64];
        int l = get_local_id(0);
        tile[l] = a[l];
        if (l) flags[l] = t;
        barrier(CLK_LOCAL_MEM_FENCE);
        a[l] = tile[0] + flags[l];
    }'''
    buffers.a = { dtype = "float32", shape = 5, fill = "i", output = true }
    [[tasks]]
    for = "t in range(2)"
    body = [{ kernel = "f", args = { flags = { local = "local_size[0] + t" } }, global = "4 + t", local = "4 + t" }]
    """
    run = finished(tmp_path, "run", write_spec(tmp_path, spec), "--sanitize")
    assert run.status == 1
    assert "spec.toml:2:" in run.stderr
    assert 'element 0 of "a" depends on a part of flags that nothing has written' in run.stderr
