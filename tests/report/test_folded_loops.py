"""How plans, pictures, traces and reports show a folded loop."""

import json
from xml.etree import ElementTree

import pytest
from support import cli, write_spec

from pipeline.ir.plan import all_steps
from pipeline.ir.timeline import Span, Track
from pipeline.report.diagrams.diagram import HOST, Frame, boxes_in, make_diagram
from pipeline.report.diagrams.drawing import svg_text
from pipeline.report.diagrams.graph_text import dot_text
from pipeline.report.plans import plan_json, plan_text
from pipeline.report.profiles.advice import advice_for
from pipeline.report.profiles.figures import Figures
from pipeline.runtime.profile.tally import Tally

pytestmark = pytest.mark.usefixtures("on_a_device_that_folds")

SPEC = """
kernels.k.source = '''
kernel void step(global const float *a, global float *b) { b[get_global_id(0)] = a[get_global_id(0)] + 1; }
'''
buffers.a = { dtype = "float32", shape = 4, fill = "i", output = true }
buffers.b = { like = "a" }

[[tasks]]
for = "t in range(5000)"
until = "top[0] >= 3003"
body = [{ kernel = "step", global = 4 }, { name = "measure", compute = "top = max(b)" }, { swap = ["a", "b"] }]
"""
LOOP = "for (over t, spec.toml:7)"
AHEAD = "the next pass starts while the host waits"


@pytest.fixture(scope="module")
def folded(plan_of):
    return plan_of(SPEC)


@pytest.fixture(scope="module")
def unfolded(plan_of):
    return plan_of(SPEC, fold=False)


def figures_of(plan, *spans):
    """Each span is a step's name, its start and its stop."""
    numbers, tally = {}, Tally()
    for step in all_steps(plan.steps):
        numbers.setdefault(step.operation.origin.name, []).append(step.number)
    for name, start, stop in spans:
        tally.add(Span(start, stop, numbers[name].pop(0) if name == "a" else numbers[name][0], Track("lane", 0)))
    return Figures(plan, tally.timeline(), {})


def test_the_plan_marks_the_folded_steps_and_says_nothing_of_looking_ahead(folded, unfolded):
    text = plan_text(folded)
    assert "(4 folded into 1 kernel)" in text and f"{LOOP}: folded into one kernel" in text
    assert sum(line.split()[1:2] == ["folded"] for line in text.splitlines()) == 4
    assert "call step on 4" in text and "launch step" not in text and AHEAD not in text
    assert AHEAD in plan_text(unfolded) and "folded" not in plan_text(unfolded)

    described = plan_json(folded)
    fill, loop, download = described["steps"]
    assert {step["folded_into"] for step in (loop, *loop["body"])} == {loop["number"]}
    assert fill["folded_into"] is download["folded_into"] is None
    assert not any(AHEAD in note for note in described["notes"])


def test_a_picture_has_the_whole_loop_on_one_lane(folded, unfolded):
    for plan, on_host in ((folded, False), (unfolded, True)):
        (frame,) = (item for item in make_diagram(plan).items if isinstance(item, Frame))
        assert any(box.column == HOST for box in boxes_in(frame.items)) == on_host
    assert 'label="for (folded): for t in' in dot_text(make_diagram(folded))
    assert "for (folded)" in "".join(ElementTree.fromstring(svg_text(make_diagram(folded))).itertext())


def test_the_critical_path_goes_through_the_folded_kernel(folded):
    figures = figures_of(folded, ("a", 0, 1), ("for", 1, 3), ("for", 3, 6), ("a", 6, 7))
    assert (len(figures.critical_path), figures.critical_seconds, figures.possible_overlap) == (3, 7, 1)


def test_advice_says_why_the_host_ran_a_loop(plan_of, folded, unfolded):
    launches = [("for/step", turn * 1e-4, turn * 1e-4 + 1e-6) for turn in range(200)]
    with_printf = plan_of(SPEC.replace("+ 1; }", '+ 1; printf("."); }'))
    for plan, words in ((folded, "the host took it over"), (unfolded, "switched off"), (with_printf, "printf")):
        (advice,) = advice_for(figures_of(plan, *launches))
        assert LOOP in advice.remedy and words in advice.remedy


def test_a_recording_is_of_the_folded_run(tmp_path):
    spec = write_spec(tmp_path, SPEC)
    done = cli("run", spec, "--json", "--trace", tmp_path / "trace.json", "--report", tmp_path / "report.html")
    result = json.loads(done.stdout)
    assert result["outputs"]["a"] == [3000, 3001, 3002, 3003]

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    launches = [event for event in events if event.get("cat") in ("kernel", "compute")]
    assert len(launches) == result["launches"] < 3000
    assert launches[1]["name"] == "for (folded: step, measure)"
    assert launches[1]["args"]["folded"] == ["for/step", "for/measure"]
    page = (tmp_path / "report.html").read_text()
    assert "for (folded: step, measure)" in page and "<code>--no-fold</code> gives a time for each" in page


def test_the_dump_has_the_folded_kernel_and_build_leaves_it_out(tmp_path):
    spec = write_spec(tmp_path, SPEC)
    assert cli("plan", spec, "--dump-passes", tmp_path / "passes").returncode == 0
    kernels, draft = sorted((tmp_path / "passes").glob("*-fold_loops.*"))
    assert '// program "$fold 1"' in kernels.read_text() and "of $fold 1" in draft.read_text()

    assert cli("build", spec, "--out-dir", tmp_path / "built").returncode == 0
    assert [path.name for path in (tmp_path / "built").iterdir()] == ["k.bin"]
    kernels = json.loads(cli("inspect", spec, "--json").stdout)
    assert [launch["task"] for kernel in kernels for launch in kernel["launches"]] == ["for/step", "a", "for/measure"]
