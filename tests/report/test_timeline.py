"""The recorder, and the sums that it keeps."""

import time
import weakref

import numpy as np
import pytest
from support import write_spec

from pipeline.engine.job import Job, resolve_on
from pipeline.frontend.resolve import Request
from pipeline.ir.plan import all_steps
from pipeline.ir.timeline import Span, Track
from pipeline.planner import Options
from pipeline.runtime.machine import OpenCLMachine
from pipeline.runtime.profile.tally import MOST_SPANS, Tally
from pipeline.runtime.profile.timeline import Recorder

LANES = [Track("lane", number) for number in range(3)]
LOOP = """
kernels.k.source = "kernel void touch(global int *a) { a[get_global_id(0)] += 1; }"
buffers.a = { dtype = "int32", shape = 4, output = true }
params.passes = 1
tasks = [{ for = "t in range(passes)", body = [{ kernel = "touch", global = 4 }] }]
"""


def tallied(spans):
    tally = Tally()
    for span in spans:
        tally.add(span)
    return tally.timeline()


@pytest.mark.parametrize("count", [1, 700, 120_000])
def test_sums_are_exact_however_few_spans_are_kept(count):
    chance = np.random.default_rng(count)
    # Whole microseconds, so that a grid of them is an independent measure of the busy time.
    starts = np.arange(count) * 10 + chance.integers(0, 200, count)
    lengths, steps = chance.integers(1, 12, count), chance.integers(0, 6, count)
    lengths[count // 3] = 90
    spans = [
        Span(start * 1e-6, (start + length) * 1e-6, step, LANES[step % 3])
        for start, length, step in zip(starts.tolist(), lengths.tolist(), steps.tolist(), strict=True)
    ]
    timeline = tallied(spans)

    for step, total in timeline.totals.items():
        own = lengths[steps == step] * 1e-6
        assert (total.spans, total.seconds, total.longest) == pytest.approx((len(own), own.sum(), own.max()))
    changes = np.zeros(starts.max() + 100, int)
    np.add.at(changes, starts, 1)
    np.add.at(changes, starts + lengths, -1)
    assert timeline.busy_seconds == pytest.approx((changes.cumsum() > 0).sum() * 1e-6)
    for track, work in timeline.activity.seconds.items():
        assert sum(work) == pytest.approx(lengths[steps % 3 == track.number].sum() * 1e-6)
    assert timeline.span_count == count
    assert timeline.is_sampled == (count > MOST_SPANS)
    assert len(timeline.spans) <= MOST_SPANS + 12
    assert {spans[0], spans[count // 3], spans[-1]} <= set(timeline.spans) <= set(spans)
    assert np.diff([span.start for span in timeline.spans]).max(initial=0) <= timeline.seconds / 15


def test_host_work_that_outlasts_many_launches_is_counted():
    launches = [Span(n * 1e-5, n * 1e-5 + 2e-6, 0, LANES[0]) for n in range(60_000)]
    timeline = tallied([*launches, Span(-0.1, 0.3, 1, Track("thread", 1))])
    assert timeline.spans[0].start == 0
    assert timeline.seconds == pytest.approx(0.7, rel=1e-3)
    assert timeline.busy_seconds == pytest.approx(0.4 + 0.3 * 0.2, rel=1e-3)


def job_for(folder, watcher, passes):
    machine = OpenCLMachine()
    outcome = resolve_on(machine, write_spec(folder, LOOP), Request(params={"passes": str(passes)}))
    job = Job(outcome.complete(), machine, Options(fold=False), watcher)
    return job, next(step for step in all_steps(job.plan.steps) if step.operation.origin.name.endswith("touch"))


def test_device_times_fall_between_the_hosts(tmp_path):
    """A step can neither start before the host submits it, nor end after the run."""
    submitted = []

    class Stamping(Recorder):
        def enqueued(self, step, event):
            super().enqueued(step, event)
            submitted.append(time.perf_counter())

    recorder = Stamping()
    job, launch = job_for(tmp_path, recorder, 5)
    for _ in range(2):
        submitted.clear()
        before = time.perf_counter()
        recorder.worked(launch, before, before)
        job.run({})
        elapsed, timeline = time.perf_counter() - before, recorder.take()
        on_lane = [span for span in timeline.spans if span.track.kind == "lane"]
        assert timeline.spans[0].track == Track("thread", 0)
        assert len(on_lane) == len(submitted) >= 5
        slack = 2e-3  # for a device clock that the driver itself only estimates
        assert all(span.start > earlier - before - slack for span, earlier in zip(on_lane[1:], submitted, strict=False))
        assert on_lane[-1].stop < elapsed + slack
    assert recorder.take().span_count == 0
    job.close()


def test_a_long_run_holds_few_events(tmp_path):
    alive, most = weakref.WeakSet(), [0]

    class Held:
        def __init__(self, event):
            self.event = event

        def __getattr__(self, name):
            return getattr(self.event, name)

    class Counting(Recorder):
        def enqueued(self, step, event):
            alive.add(held := Held(event))
            most[0] = max(most[0], len(alive))
            super().enqueued(step, held)

    recorder = Counting()
    job, launch = job_for(tmp_path, recorder, 25_000)
    assert job.run({}).outputs["a"].tolist() == [25_000] * 4
    timeline = recorder.take()
    assert timeline.totals[launch.number].spans == 25_000
    assert most[0] < 9000 and not alive
    assert timeline.is_sampled
    job.close()
