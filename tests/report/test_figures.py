"""The figures and the advice, from timelines whose answers are known."""

import re

import numpy as np
import pytest

from pipeline.ir.plan import all_steps
from pipeline.ir.timeline import Span, Track
from pipeline.report.profiles.advice import advice_for
from pipeline.report.profiles.figures import Figures
from pipeline.report.profiles.page import page_html
from pipeline.report.profiles.traces import trace_json
from pipeline.report.runs import RunRecord
from pipeline.report.wording import Wording
from pipeline.runtime.profile.tally import Tally

BYTES = 4 * 300007


def figures_of(plan, *spans, pieces=None):
    """Each span is a step's label, a start and a stop."""
    words, tally = Wording(plan), Tally()
    steps = {words.label(step.operation): step for step in all_steps(plan.steps)}
    for label, start, stop in spans:
        lane = steps[label].lane
        tally.add(Span(start, stop, steps[label].number, Track("thread", 1) if lane is None else Track("lane", lane)))
    return Figures(plan, tally.timeline(), {steps[label].number: count for label, count in (pieces or {}).items()})


def repeated(label, count, every, length):
    return [(label, n * every, n * every + length) for n in range(count)]


@pytest.fixture
def fork(mixed_plan):
    spans = ("upload a", 0, 1), ("left", 1, 3), ("right", 1, 4), ("right", 4, 5), ("mix", 7, 8)
    return figures_of(mixed_plan, *spans, pieces={"right": 2})


def test_critical_path_and_overlap(fork):
    assert [fork.steps[number].label for number in fork.critical_path] == ["upload a", "right", "mix"]
    assert (fork.critical_seconds, fork.work_seconds, fork.seconds) == (6, 8, 8)
    assert (fork.overlap, fork.busy_share) == (8 / 6, 6 / 8)


def test_bandwidth_counts_a_split_launch_once(fork):
    rates = {row.label: row.bytes_a_second for row in fork.steps.values()}
    assert rates == {"upload a": BYTES, "left": BYTES, "right": BYTES / 2, "mix": 3 * BYTES}


def test_memory_follows_the_buffers_lives(fork):
    used = fork.memory_in_use()
    moments = [round(second / 8 * len(used)) for second in (0.5, 2, 6, 7.5)]
    assert (used[moments] / BYTES).tolist() == [1, 3, 2, 3]
    assert used.max() <= fork.plan.device_bytes


@pytest.mark.parametrize(
    ("spans", "wanted"),
    [
        (repeated("grow/until", 200, 1e-3, 1e-6), r'200 times.*"grow" every = 16'),
        (repeated("grow/bump", 200, 1e-5, 1e-6), "200 launches took 1 µs each"),
        ([("upload a", 0, 1), ("left", 3, 4)], "2.00 s, 50% of the run, just before the first launches"),
        ([("upload a", 0, 3), ("left", 3, 4)], r"upload a\) took 3.00 s, 75%"),
        ([("rest", 0, 3), ("left", 3, 4)], r"Python \(rest\) took 3.00 s"),
        ([("grow/bump (copy e)", 0, 1), ("grow/bump", 1, 1.2)], "multiple of 512 bytes"),
        ([("left", 0, 1), ("right", 1, 2)], "allows 2.0 steps at a time, but 1.0 ran"),
        ([("left", 0, 9), ("mix", 9, 10)], "left took 9.00 s, 90%.*pipeline tune"),
        ([("mix", 0, 1), *(("mix", 1 + n / 99, 1.01 + n / 99) for n in range(10))], "longer than all the others"),
    ],
)
def test_advice_names_its_figure(mixed_plan, spans, wanted):
    def texts(*spans):
        return "\n".join(f"{advice.finding} {advice.remedy}" for advice in advice_for(figures_of(mixed_plan, *spans)))

    assert re.search(wanted, texts(*spans))
    assert texts(("left", 0, 1), ("right", 0, 1), ("mix", 1, 2), ("grow/measure", 2, 3)) == ""


def test_a_zero_fill_that_shows_gets_advice(plan_of):
    plan = plan_of("""
        kernels.k.source = "kernel void touch(global int *a) { a[get_global_id(0)] += 1; }"
        buffers.a = { dtype = "int32", shape = 4, output = true }
        tasks = [{ kernel = "touch", global = 4 }]
    """)
    assert "access" in advice_for(figures_of(plan, ("zero a", 0, 2), ("touch", 2, 3)))[0].remedy


def test_commands_that_overlap_on_a_lane_get_rows_of_their_own(mixed_plan):
    events = trace_json(figures_of(mixed_plan, ("left", 0, 2), ("left", 1, 3), ("left", 2, 4)))["traceEvents"]
    names = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    first, second, third = (names[event["tid"]] for event in events if event["ph"] == "X")
    assert (second, third) == (f"{first}, row 2", first)


def test_the_page_of_a_large_plan_and_a_long_run_stays_small(large_plan):
    launches = [step for step in large_plan.steps if step.operation.origin.name.startswith("t")]
    tally, chance = Tally(), np.random.default_rng(1)
    for number, length in enumerate(chance.uniform(1e-6, 9e-3, 100_000).tolist()):
        step = launches[number % len(launches)]
        tally.add(Span(number / 99, number / 99 + length, step.number, Track("lane", step.lane)))
    noise = {name: chance.integers(0, 256, (300, 300, 3), np.uint8) for name in large_plan.source.outputs}
    page = page_html(Figures(large_plan, tally.timeline(), {}), RunRecord(large_plan, noise, 100_000, 0, 20, 1, 1, 1))
    assert len(page.encode()) < 3_000_000
    assert "Of 100,000 spans" in page and "The other 9,800 steps" in page and "no room to show" in page
