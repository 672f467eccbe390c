"""Every claim about a launch, held against a run on the device that logs each address instead of using it."""

import itertools
import os
import random
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import pyopencl as cl
import pytest
from opencl_c.indexing_kernels import EXACT, HELPERS, LOOSE, PREAMBLE, RandomBody

from pipeline.ir.footprints import KernelLaunch
from pipeline.ir.footprints.bounds import certain_overruns, may_touch
from pipeline.ir.footprints.coverage import must_touch
from pipeline.ir.footprints.work_items import halo, item_accesses, own_element
from pipeline.ir.target import DeviceFilter
from pipeline.runtime.machine import OpenCLMachine

PARAMETERS = "global int *a, local int *tile, global const int *data, int n, int m"
USING = "#define R(place) (void)(place)\n#define W(place) (place) = 1\n"
LOGGING = """
void note(global long *log, long offset, long size, long writes, long is_local) {
    if (++log[0] < 512) vstore4((long4)(offset, size, writes, is_local), log[0], log);
}
__attribute__((overloadable)) long from(global void *at, global int *a, local int *t) { return (long)at - (long)a; }
__attribute__((overloadable)) long from(local void *at, global int *a, local int *t) { return (long)at - (long)t; }
#define NOTE(place, writes) note(log, from(&(place), a, tile), sizeof(place), writes, #place[0] == 't')
#define R(place) NOTE(place, 0)
#define W(place) NOTE(place, 1)
"""
LOG_LENGTH = 512
BATCHES = int(os.environ.get("PIPELINE_RANDOM_FOOTPRINTS", "1"))


class Touch(NamedTuple):
    work_item: tuple[int, int]
    offset: int
    size: int
    writes: bool


@pytest.fixture(scope="module")
def logger_of():
    """Gives a function that runs one of the bodies, and returns what it touches of each storage."""
    machine = OpenCLMachine({})
    machine.target("default", DeviceFilter())
    context = machine.context("default")
    queue = cl.CommandQueue(context)

    def build(bodies):
        # One kernel holds every body, since the driver takes long over each kernel that it launches.
        cases = "".join(f"case {number}: {{ {body} }} break;\n" for number, body in enumerate(bodies))
        source = f"""{HELPERS}{LOGGING}kernel void f({PARAMETERS}, global long *log, int which) {{ {PREAMBLE}
            log += ((y - get_global_offset(1)) * width + x - get_global_offset(0)) * {4 * LOG_LENGTH};
            switch (which) {{ {cases} }} }}"""
        kernel = cl.Kernel(cl.Program(context, source).build(["-cl-opt-disable", "-w"]), "f")

        def run(which, launch, data):
            log = np.zeros((*launch.global_size[::-1], LOG_LENGTH, 4), np.int64)
            held, logged = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each) for each in (data, log))
            scalars = (np.int32(launch.scalars[name]) for name in "nm")
            arguments = held, cl.LocalMemory(4), held, *scalars, logged, np.int32(which)
            kernel(queue, launch.global_size, launch.local_size, *arguments, global_offset=launch.offset)
            cl.enqueue_copy(queue, log, logged)
            assert log[:, :, 0, 0].max() < LOG_LENGTH
            touches = {"a": set(), "tile": set()}
            for y, x in np.ndindex(log.shape[:2]):
                for offset, size, writes, is_local in log[y, x, 1 : 1 + log[y, x, 0, 0]].tolist():
                    work_item = x + launch.offset[0], y + launch.offset[1]
                    touches["tile" if is_local else "a"].add(Touch(work_item, offset, size, bool(writes)))
            return touches

        return run

    return build


def analysed(kernel_of, body):
    return kernel_of(f"{HELPERS}{USING}kernel void f({PARAMETERS}) {{ {PREAMBLE}{body} }}")


def random_launch(kernel, chance):
    local = chance.choice([1, 2, 4]), chance.choice([1, 2])
    size = local[0] * chance.randint(1, 3), local[1] * chance.randint(1, 2)
    scalars = {"n": chance.randint(1, 7), "m": chance.randint(1, 4)}
    return KernelLaunch(kernel, scalars, size, (chance.choice([0, 0, 0, 3]), chance.choice([0, 0, 0, 1])), local)


def with_less_known(launch):
    n = launch.scalars["n"]
    yield launch._replace(local_size=None)
    yield launch._replace(scalars={"n": range(n - 1, n + 2)})


def bytes_of(touches):
    return {byte for touch in touches for byte in range(touch.offset, touch.offset + touch.size)}


def bytes_in(patterns):
    starts = (
        (start + sum(steps), length)
        for repeats, start, length in patterns
        for steps in itertools.product(*(range(0, stride * count, stride) for stride, count in repeats))
    )
    return {byte for start, length in starts for byte in range(start, start + length)}


def along(strides, work_item):
    return sum(stride * position for stride, position in zip(strides, work_item, strict=False))


def is_among(work_item, ids):
    return all(first <= position <= last for position, (first, last) in zip(work_item, ids, strict=False))


def check_claims(launch, storage, runs, claims):
    """`runs` holds what was touched with each filling of the data. `claims` counts those that say something."""
    ever, always = set.union(*runs), set.intersection(*runs)
    for writes in (False, True):
        must = bytes_in(must_touch(launch, storage, not writes, writes))
        assert all(must <= bytes_of(touch for touch in run if touch.writes == writes) for run in runs)
        claims["must"] += bool(must)
    if (may := may_touch(launch, storage)) is not None:
        assert all(any(byte in each for each in may) for byte in bytes_of(ever))
        claims["may"] += bool(ever) and may[-1].stop - may[0].start < 4096
    for overrun in certain_overruns(launch, {storage: 16}):
        assert not 0 <= overrun.index < 4
        for run in runs:
            made = bytes_of(
                each for each in run if (each.work_item, each.writes) == (overrun.work_item, overrun.writes)
            )
            assert overrun.index in {byte // 4 for byte in made}
        claims["overrun"] += 1
    if (pieces := item_accesses(launch, storage)) is not None:
        for touch in ever:
            fitting = (
                each for each in pieces if is_among(touch.work_item, each.ids) and each.access.size == touch.size
            )
            rests = ((touch.offset - along(each.strides, touch.work_item), each.constant) for each in fitting)
            assert any(least <= rest <= most for rest, (least, most) in rests)
        for access, ids, strides, (constant, _), _ in (each for each in pieces if each.is_exact):
            for item in itertools.product(*(range(first, last + 1) for first, last in ids[:2])):
                assert Touch(item, along(strides, item) + constant, access.size, access.writes) in always
            claims["exact piece"] += 1
    if own := own_element((launch, storage)):
        assert_each_keeps_to_its_own(own, ever)
        claims["own element"] += bool(ever)
    width = launch.global_size[0]
    if reach := halo(launch, storage, (width, 100), 4):
        for touch in (each for each in ever if not each.writes):
            for byte in bytes_of([touch]):
                row, column = divmod(byte // 4, width)
                assert is_among((column - touch.work_item[0], row - touch.work_item[1]), reach)
        claims["halo"] += reach != ((0, 0), (0, 0))


def assert_each_keeps_to_its_own(own, touches):
    owners = defaultdict(set)
    for touch in touches:
        assert 0 <= touch.offset - along(own.strides, touch.work_item) - own.start <= own.size - touch.size
        for byte in bytes_of([touch]):
            owners[byte].add(touch.work_item)
    assert all(len(each) == 1 for each in owners.values())


def check_bodies(kernel_of, run, bodies, launches):
    claims = Counter()
    for which, body in enumerate(bodies):
        kernel, chance = analysed(kernel_of, body), random.Random(body)
        for number in range(launches):
            launch = random_launch(kernel, chance)
            fillings = np.random.default_rng(number).integers(-2, 5, (3 if "data" in body else 1, 32), np.int32)
            runs = [run(which, launch, data) for data in fillings]
            for storage in ("a", "tile") if "tile" in body else ("a",):
                touched = [each[storage] for each in runs]
                for known in [launch, *with_less_known(launch)] if number == 0 else [launch]:
                    try:
                        check_claims(known, storage, touched, claims)
                    except AssertionError as error:
                        error.add_note(f"{storage} in {body}\n{known[1:]}")
                        raise
                if body in EXACT and (real := bytes_of(touched[0])):
                    may = may_touch(launch, storage)
                    assert (may[0].start, may[-1].stop) == (min(real), max(real) + 1), (body, launch[1:])
                    assert bytes_in(must_touch(launch, storage)) == real, (body, launch[1:])
    return claims


def test_tiles_clamps_halving_loops_and_wrap_around(kernel_of, logger_of):
    check_bodies(kernel_of, logger_of(EXACT + LOOSE), EXACT + LOOSE, launches=3 * BATCHES)


@pytest.mark.parametrize("batch", range(BATCHES))
def test_random_kernels(kernel_of, logger_of, batch):
    bodies = [RandomBody(seed).block(0) for seed in range(40 * batch, 40 * (batch + 1))]
    claims = check_bodies(kernel_of, logger_of(bodies), bodies, launches=2)
    assert len(claims) == 6
    assert min(claims.values()) > 0, claims


def test_two_launches_share_an_element_only_if_no_two_ids_meet(kernel_of, logger_of):
    bodies = [
        "W(a[y * width + x]);",
        "if (x < width - 1) R(a[x + width * y]);",
        "if (x == 0 && y == 0) W(a[0]); else if (data[x]) R(a[y * width + x]);",
        "R(a[y * width + x + 1]);",
        "R(a[x * 4 + y]);",
        "R(a[y * width + max(x - 1, 0)]);",
        "R(a[x]);",
        "for (int c = 0; c < 2; c++) W(a[2 * (y * width + x) + c]);",
        "R(((global int2 *)a)[y * width + gx * side + lx]);",
    ]
    run, data = logger_of(bodies), np.ones(32, np.int32)
    launches = [KernelLaunch(analysed(kernel_of, body), {"n": 1, "m": 1}, (6, 4), (0, 0), (2, 2)) for body in bodies]
    touches = [run(which, launch, data)["a"] for which, launch in enumerate(launches)]
    proved = set()
    for one, other in itertools.combinations(range(len(bodies)), 2):
        if own := own_element((launches[one], "a"), (launches[other], "a")):
            assert_each_keeps_to_its_own(own, touches[one] | touches[other])
            proved.add((one, other))
    assert proved == {(0, 1), (0, 2), (1, 2), (7, 8)}
