"""`pipeline plan` as dot, Mermaid and SVG."""

import itertools
import json
import random
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from support import cli, write_spec

from pipeline.ir import operations as op
from pipeline.ir.plan import all_steps
from pipeline.report.diagrams.diagram import HOST, MOST_BOXES, Frame, boxes_in, make_diagram
from pipeline.report.diagrams.drawing import svg_text
from pipeline.report.diagrams.graph_text import dot_text, mermaid_text
from pipeline.report.diagrams.layout import Layout

SVG = "{http://www.w3.org/2000/svg}"


def texts_of(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def random_spec(seed):
    chance = random.Random(seed)

    def tasks(count, depth):
        for _ in range(count):
            one, other, target = chance.sample("abcdefgh", 3)
            kind = chance.random()
            if kind < 0.15 and depth < 2:
                body = ", ".join(tasks(chance.randint(0, 4), depth + 1))
                yield f'{{ for = "i{depth} in range(2)", body = [{body}] }}'
            elif kind < 0.25:
                yield f'{{ let = {{ x = "{one}[0]" }} }}'
            elif kind < 0.35:
                yield f'{{ swap = ["{one}", "{other}"] }}'
            else:
                yield f'{{ compute = "{target} = {one} + {other}[::-1]" }}'

    buffers = "".join(f'{name} = {{ dtype = "int32", shape = 4, output = true }}\n' for name in "abcdefgh")
    return f"tasks = [{', '.join(tasks(20, 0))}]\n[buffers]\n{buffers}"


def test_tasks_loops_lanes_and_host_boundaries_are_drawn(mixed_plan):
    diagram = make_diagram(mixed_plan)
    boxes = {box.title: box for box in boxes_in(diagram.items)}
    (loop,) = (item for item in diagram.items if isinstance(item, Frame))
    assert loop.title == "grow: for s in range(3), until total[0] < 0"
    assert {"bump", "measure", "measure (combine)", "until"} <= {box.title for box in loop.items}
    assert len({boxes["left"].column, boxes["right"].column, HOST}) == 3
    for title in ("upload a", "download e", "rest", "until"):
        assert (boxes[title].column, boxes[title].kind) == (HOST, "host")
    labels = {(arrow.source, arrow.target): arrow.label for arrow in diagram.arrows}
    assert labels[boxes["right"].id, boxes["mix"].id] == "c"
    assert (boxes["left"].id, boxes["right"].id) not in labels
    assert diagram.captions[1:] == ("Skipped, as when is false: dump", "Dropped, as nothing needs the result: unused")


@pytest.mark.parametrize("seed", range(12))
def test_nothing_overlaps_in_the_layout(plan_of, seed):
    plan = plan_of(random_spec(seed))
    diagram = make_diagram(plan)
    layout = Layout(diagram)

    def meets(place, left, top, right, bottom):
        return left < place.x + place.width and place.x < right and top < place.bottom and place.y < bottom

    def corners(place):
        return place.x, place.y, place.x + place.width, place.bottom

    waits = {(wait, step.number) for step in all_steps(plan.steps) for wait in step.waits if wait < step.number}
    assert waits <= {(arrow.source, arrow.target) for arrow in diagram.arrows}
    for one, other in itertools.combinations(layout.boxes.values(), 2):
        assert not meets(one, *corners(other))
    for frame, place in layout.frames:
        inside = {box.id for box in boxes_in(frame.items)}
        assert inside == {number for number, box in layout.boxes.items() if meets(box, *corners(place))}
    for arrow, points in layout.routes.items():
        assert arrow.is_carried or layout.boxes[arrow.source].bottom < layout.boxes[arrow.target].y
        for (x, y), (next_x, next_y) in itertools.pairwise(points):
            stretch = min(x, next_x), min(y, next_y), max(x, next_x), max(y, next_y)
            assert not any(meets(box, *stretch) for box in layout.boxes.values())
            assert 0 <= x <= layout.width and 0 <= y <= layout.height


def test_a_large_plan_is_folded_and_loses_no_step(large_plan):
    diagram = make_diagram(large_plan)
    boxes = list(boxes_in(diagram.items))
    assert 20 < len(boxes) <= MOST_BOXES
    assert sorted(step for box in boxes for step in box.steps) == [step.number for step in large_plan.steps]
    assert len(diagram.arrows) < 500 and len(mermaid_text(diagram)) < 50000  # Mermaid's own limits
    assert len(svg_text(diagram)) < 300_000


def test_many_loops_are_folded_too(plan_of):
    loops = '[[tasks]]\nfor = "t in range(2)"\nbody = [{ compute = "a = a + t" }]\n' * 300
    plan = plan_of(f'[buffers]\na = {{ dtype = "int64", shape = 4, output = true }}\n{loops}')
    boxes = list(boxes_in(make_diagram(plan).items))
    assert len(boxes) <= MOST_BOXES
    assert sum(len(box.steps) for box in boxes) == sum(
        not isinstance(s.operation, op.Loop) for s in all_steps(plan.steps)
    )


def test_a_plan_with_no_steps_is_drawn(plan_of):
    diagram = make_diagram(plan_of('description = "Nothing"'))
    assert "Nothing" in texts_of(svg_text(diagram))
    assert "Nothing" in dot_text(diagram) and "Nothing" in mermaid_text(diagram)


def test_names_stay_text_in_svg(plan_of, hostile):
    svg = svg_text(make_diagram(plan_of(hostile.text)))
    assert set(hostile.shown) <= set(texts_of(svg))
    tags = {element.tag.removeprefix(SVG) for element in ElementTree.fromstring(svg).iter()}
    assert tags == {"svg", "style", "defs", "marker", "path", "rect", "text", "g", "title"}


def test_names_stay_text_in_mermaid(plan_of, hostile):
    text = mermaid_text(make_diagram(plan_of(hostile.text)))
    titles = re.findall(r'\("<b>([^"<>`$%*|&\\]*)</b>', text)
    assert [re.sub(r"#(\d+);", lambda code: chr(int(code[1])), title) for title in titles[1:6]] == hostile.shown
    assert not re.search(r"%%\{|direction\s|<(?!/?b>|br>)", text)


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_names_stay_text_in_graphviz(plan_of, hostile):
    diagram = make_diagram(plan_of(hostile.text))

    def drawn(form):
        return subprocess.run(["dot", form], input=dot_text(diagram).encode(), capture_output=True, check=True).stdout

    graph = json.loads(drawn("-Tjson0"))
    assert len(graph["objects"]) == len(list(boxes_in(diagram.items))) + 1
    assert len(graph["edges"]) == len(diagram.arrows)
    assert set(hostile.shown) <= {text.replace("\xa0", " ") for text in texts_of(drawn("-Tsvg"))}


@pytest.mark.parametrize(
    ("form", "start"), [("dot", "digraph"), ("mermaid", "flowchart"), ("svg", "<svg"), ("text", "<")]
)
def test_the_command_needs_no_program_and_no_locale(tmp_path, hostile, form, start):
    done = cli(
        "plan", write_spec(tmp_path, hostile.text), "--format", form, env={"PATH": "", "PYTHONIOENCODING": "ascii"}
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(start)
    assert ("\\u6f22" if form == "text" else "漢字") in done.stdout


def test_a_dropped_task_is_named_though_another_has_its_text(plan_of):
    plan = plan_of("""
        buffers.a = { dtype = "float32", shape = 64, random = { seed = 1 } }
        buffers.b = { like = "a", output = true }
        tasks = [{ name = "first", compute = "b = a * 2" }, { name = "second", compute = "b = a * 2" }]
    """)
    diagram = make_diagram(plan)
    assert [box.title for box in boxes_in(diagram.items) if box.kind == "compute"] == ["second"]
    assert "Dropped, as nothing needs the result: first" in dot_text(diagram)


def test_a_fused_launch_names_its_own_tasks_and_no_twin_between_them(plan_of):
    texts = {"p": "b = a + 1", "twin": "c = b * 2", "q": "c = b * 2", "r": "d = c + 3", "s": "e = d * 4"}
    tasks = ", ".join(f'{{ name = "{name}", compute = "{text}" }}' for name, text in texts.items())
    plan = plan_of(f"""
        buffers.a = {{ dtype = "float32", shape = 64, random = {{ seed = 1 }} }}
        buffers.e = {{ like = "a", output = true }}
        tasks = [{tasks}]
    """)
    diagram = make_diagram(plan)
    (box,) = [box for box in boxes_in(diagram.items) if box.kind == "compute"]
    assert (box.title, box.details[0]) == ("p+...+s", "fuses p, q, r, s")
    assert "Dropped, as nothing needs the result: twin" in diagram.captions


@pytest.mark.parametrize("name", ["$partial", "$a view", "x@0", "p+...+s"])
def test_a_task_may_have_a_name_like_the_planners_own(plan_of, name):
    inner = """
        buffers.x = { dtype = "float32", shape = 64, input = true }
        buffers.y = { like = "x", output = true }
        tasks = [{ name = "up", compute = "t = x + 1" }, { name = "turn", compute = "y = t[::-1]" }]
    """
    text = f"""
        buffers.a = {{ dtype = "float32", shape = 64, random = {{ seed = 1 }} }}
        buffers.b = {{ like = "a", output = true }}
        tasks = [{{ name = "{name}", use = "inner.toml", args = {{ x = "a", y = "b" }} }}]
    """
    diagram = make_diagram(plan_of(text, {"inner.toml": inner}))
    assert [box.title for box in boxes_in(diagram.items) if box.kind == "compute"] == [f"{name}/up", f"{name}/turn"]
    assert f"{name}/t" in [arrow.label for arrow in diagram.arrows]
