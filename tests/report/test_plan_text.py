"""`pipeline plan` as text and as JSON."""

import json
import re
import subprocess
import sys

import pytest
from support import ROOT, cli

from pipeline.report.plans import plan_json, plan_text
from pipeline.report.runs import seconds_text

BUFFERS = """
[buffers]
a = { dtype = "float32", shape = 100000, random = { seed = 1 } }
z = { like = "a", output = true }
"""


def squeezed(plan):
    return re.sub(r" +", " ", plan_text(plan))


def test_each_task_says_what_it_follows_and_why(mixed_plan):
    text = squeezed(mixed_plan)
    assert text.startswith("A fork, a loop and a host step\n9 tasks in ")
    assert "left kernel twice: a -> b\n right kernel twice: a -> c\n" in text
    assert re.search(r'mix compute e = b \+ c\n after left: reads "b".*\n after right: reads "c"', text)
    assert "dump compute, skipped: its when is false" in text
    assert "grow for s in range(3), until total[0] < 0" in text


def test_steps_are_in_the_users_words(mixed_plan):
    text = squeezed(mixed_plan)
    for phrase in (
        "test count[0, 2] > s",
        "read count[1, s]",
        "test total[0] < 0",
        "copy a view of e to aligned memory",
        "copy a view of e back from aligned memory",
        "measure compute, in parts, total = max(e)",
        "measure (combine) combine the parts of total = max(e)",
        "the partial results of grow/measure",
        "launch twice on 300,007 work-items",
    ):
        assert phrase in text
    assert not re.search(r"\$|\[\.\.\.\]|(done|due|read|when|partial|view)\d", text + json.dumps(plan_json(mixed_plan)))


def test_decisions_are_shown(mixed_plan):
    decisions = plan_text(mixed_plan).partition("\nDecisions\n")[2]
    assert "w = b * 2" in decisions
    assert "multiple of 512 bytes" in decisions
    assert len(re.findall("no zeros", decisions)) == 1


@pytest.mark.parametrize(
    ("buffer", "expression"),
    [
        ('dtype = "int32", shape = [4, 5, 6]', "b[3, t, 2] > 0"),
        ('dtype = "uint8", shape = 9', "b[t] > 0"),
        ('dtype = "float3", shape = 4', "b[3, 2] > 0"),
        ('dtype = "int64", shape = 4', "b[b[1]] > 0"),
        ('dtype = "int32", shape = 4', "b[0] if t else b[1]"),
    ],
)
def test_element_reads_come_back_as_written(plan_of, buffer, expression):
    loop = f'[[tasks]]\nfor = "t in range(2)"\nbody = [{{ let = {{ x = "{expression}" }} }}]'
    assert f"let x = {expression}\n" in plan_text(plan_of(f"[buffers]\nb = {{ {buffer} }}\n{loop}"))


def test_an_image_goes_by_its_own_name(plan_of):
    spec = """
        buffers.a = { dtype = "float32", shape = [8, 8], image = true, random = { seed = 1 } }
        buffers.b = { dtype = "float32", shape = [8, 8], image = true, output = true }
        buffers.c = { dtype = "float32", shape = [8, 8] }
        tasks = [{ compute = "c = a + 1\\nb = c" }]
    """
    text = squeezed(plan_of(spec))
    assert "compute c = a + 1; b = c\n" in text
    assert "upload a send" in text and "download b fetch" in text and "$" not in text


def test_a_fused_kernel_names_all_its_tasks(plan_of):
    statements = {"one": "b = a + 1", "two": "c = b * b", "three": "d = c - a", "four": "z = d / 2"}
    spec = BUFFERS + "".join(f'[[tasks]]\nname = "{name}"\ncompute = "{text}"\n' for name, text in statements.items())
    assert "fuses one, two, three, four" in plan_text(plan_of(spec))
    assert "fuses" not in plan_text(plan_of(spec, fuse=False))


def test_shared_memory_is_explained(plan_of):
    spec = BUFFERS + '[[tasks]]\ncompute = """\nb = a[::-1]\nc = b[::-1]\nd = c[::-1]\nz = d[::-1]\n"""'
    shared, apart = plan_text(plan_of(spec)), plan_text(plan_of(spec, reuse=False))
    assert "Device memory: 781.2 KiB at the peak; without sharing it would be 1.9 MiB" in shared
    assert "in turn" in shared
    assert "Device memory: 1.9 MiB at the peak\n" in apart


def test_an_order_with_no_data_has_its_reason(plan_of):
    spec = """
        kernels.k.source = "kernel void touch(global int *a) { a[get_global_id(0)] += 1; }"
        buffers = { a = { dtype = "int32", shape = 4, output = true }, b = { like = "a", output = true } }
        tasks = [
          { name = "first", kernel = "touch", args = ["a"], global = 4 },
          { name = "second", kernel = "touch", args = ["b"], global = 4, after = ["first"] },
        ]
    """
    described = plan_json(plan_of(spec))
    steps = {step["name"]: step for step in described["steps"]}
    assert steps["second"]["reasons"][str(steps["first"]["number"])] == "named in after"
    assert described["tasks"][1]["after"] == ["first"]


def test_json_keeps_its_contract(mixed_spec):
    done = cli("plan", mixed_spec, "--format", "json", "--no-reuse")
    described = json.loads(done.stdout)
    after = {task["name"]: set(task["after"]) for task in described["tasks"]}
    assert after == {
        "left": set(),
        "right": set(),
        "mix": {"left", "right"},
        "unused": {"left"},
        "dump": set(),
        "grow": {"mix"},
        "rest": {"mix", "grow"},
    }
    assert 0 < described["device_bytes"] - 4 * 4 * 300007 < 20000
    assert described["device_bytes"] == sum(slot["bytes"] for slot in described["slots"])


def test_task_dependencies_do_not_hang_on_the_passes(plan_of):
    spec = BUFFERS + '[[tasks]]\ncompute = "b = a + 1"\n[[tasks]]\ncompute = "z = b * b"'
    fused, plain = plan_json(plan_of(spec)), plan_json(plan_of(spec, fuse=False, reuse=False))
    assert len(fused["steps"]) < len(plain["steps"])
    assert fused["tasks"] == plain["tasks"]
    assert fused["tasks"][1]["after"] == [fused["tasks"][0]["name"]]


@pytest.mark.parametrize(
    "removal", ["sys.modules['pyopencl'] = None", "import pyopencl; pyopencl.get_platforms = lambda: []"]
)
def test_plan_needs_no_runtime(mixed_spec, removal):
    program = f"import sys; {removal}; from pipeline.cli import main; main()"
    command = [sys.executable, "-c", program, "plan", str(mixed_spec), "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    assert "this plan is for a nominal device" in done.stderr
    assert json.loads(done.stdout)["devices"] == {"default": "a nominal device"}


def test_a_large_plan_is_abridged_only_for_a_terminal(large_plan):
    whole, short = plan_text(large_plan), plan_text(large_plan, whole=False)
    assert len(re.findall(r"kernel touch", whole)) == 10000
    assert len(short.splitlines()) < 250
    assert "more lines" in short and "t9999" in short and "Device memory" in short


def test_names_send_no_commands_to_a_terminal(plan_of, hostile):
    plan = plan_of(hostile.text)
    text = plan_text(plan)
    assert "\x1b" not in text
    assert all(name in text for name in hostile.shown)
    assert [task["name"] for task in plan_json(plan)["tasks"][:-1]] == hostile.names


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "0 µs"), (12.34e-6, "12.3 µs"), (0.9996e-3, "1 ms"), (0.25, "250 ms"), (0.9996, "1.00 s")]
)
def test_times_are_rounded_into_their_unit(seconds, text):
    assert seconds_text(seconds) == text
