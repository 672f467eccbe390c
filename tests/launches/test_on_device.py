"""Ranges as the kernels themselves see them."""

from math import prod

import numpy as np
import pytest
from support import write_spec

from pipeline import RunError, SpecError
from pipeline.engine.job import Job, resolve_on
from pipeline.frontend.resolve import Request
from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter
from pipeline.planner import Options
from pipeline.runtime.machine import OpenCLMachine

KERNELS = """
#define HERE ((get_global_id(2) * height + get_global_id(1)) * width + get_global_id(0))

void tell(global int *seen)
{
    for (int d = 0; d < 3; d++)
        if (get_global_id(d) != get_global_offset(d))
            return;
    for (int d = 0; d < 3; d++) {
        seen[d] = get_global_size(d);
        seen[3 + d] = get_local_size(d);
        seen[6 + d] = get_global_offset(d);
    }
}

size_t items(void) { return get_global_size(0); }

kernel void blind(global int *visits, int width, int height) { atomic_inc(visits + HERE); }
kernel void asks_helper(global int *visits, int width, int height) { atomic_add(visits + HERE, items() > 0); }
kernel void is_told(global int *visits, int width, int height, int n) { atomic_add(visits + HERE, n > 0); }

kernel void aware(global int *visits, global int *seen, int width, int height)
{
    atomic_inc(visits + HERE);
    tell(seen);
}

__attribute__((reqd_work_group_size(4, 2, 1)))
kernel void fixed(global int *visits, global int *seen, int width, int height)
{
    atomic_inc(visits + HERE);
    tell(seen);
}

kernel void strides(global int *visits, global int *seen, int n)
{
    for (size_t i = get_global_id(0); i < n; i += get_global_size(0))
        atomic_inc(visits + i);
    tell(seen);
}

kernel void compares(global int *visits, int width, int height, int g0, int g1, int l0, int l1)
{
    atomic_add(visits + HERE, g0 == get_global_size(0) && g1 == get_global_size(1)
                              && l0 == get_local_size(0) && l1 == get_local_size(1));
}

// Each work-item counts for the one opposite it in the group, by way of the end of that one's local memory.
kernel void mirrors(global int *visits, global int *seen, local int *room, int each)
{
    size_t own = get_local_id(0), opposite = get_local_size(0) - 1 - own;
    room[own * each + each - 1] = get_global_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_inc(visits + room[opposite * each + each - 1]);
    tell(seen);
}
"""


@pytest.fixture(scope="module")
def target():
    return OpenCLMachine().target(DEFAULT_DEVICE, DeviceFilter())


@pytest.fixture
def prepare(tmp_path):
    """Makes a job of one task, whose kernel counts its visits to a box of `extent`, in OpenCL's order."""
    jobs = []

    def make(extent, task):
        width, height, depth = (*extent, 1, 1)[:3]
        text = f"""
            params = {{ width = {width}, height = {height} }}
            kernels.probes.file = "probes.cl"
            buffers.visits = {{ dtype = "int32", shape = [{depth}, "height", "width"], output = true }}
            buffers.seen = {{ dtype = "int32", shape = [3, 3], output = true }}
            buffers.counts = {{ dtype = "int32", values = [4099, 0, 64, 5] }}
            tasks = [{task}]
        """
        machine, spec = OpenCLMachine(), write_spec(tmp_path, text, {"probes.cl": KERNELS})
        jobs.append(Job(resolve_on(machine, spec, Request()).complete(), machine, Options()))
        return jobs[-1]

    yield make
    for job in jobs:
        job.close()


@pytest.fixture
def launch(prepare):
    """Gives the visits, the global size, local size and offset that the kernel saw, and the number of launches."""

    def run(extent, task):
        result = prepare(extent, task).run({})
        return result.outputs["visits"], result.outputs["seen"].tolist(), result.launches

    return run


def padded(sizes, filler=1):
    return [*sizes, filler, filler][:3]


AWKWARD = [[10007], [4099, 5], [3, 4099], [1031, 5, 3], [1, 1, 4099]]


@pytest.mark.parametrize("sizes", AWKWARD, ids=str)
def test_an_awkward_range_is_split_and_each_item_runs_once(launch, sizes):
    # A margin around the range shows any padding.
    visits, _, launches = launch([size + 2 for size in sizes], f'{{ kernel = "blind", global = {sizes} }}')

    expected = np.zeros_like(visits)
    expected[tuple(slice(size) for size in reversed(padded(sizes)))] = 1
    np.testing.assert_array_equal(visits, expected)
    assert launches == 2


@pytest.mark.parametrize("sizes", [[1], [10007], [4099, 5], [17, 19, 23], [96, 40]], ids=str)
def test_a_kernel_that_asks_sees_its_whole_range_unpadded(launch, target, sizes):
    visits, (whole, local, offset), launches = launch(sizes, f'{{ kernel = "aware", global = {sizes} }}')

    assert (visits == 1).all()
    assert (whole, offset, launches) == (padded(sizes), [0, 0, 0], 1)
    assert prod(local) <= target.max_work_group_size


@pytest.mark.parametrize(
    "keys",
    [
        'kernel = "asks_helper"',
        'kernel = "is_told", args = { n = "global_size[0] * local_size[0]" }',
        'kernel = "blind", local = 1',
    ],
)
def test_a_range_is_not_split_where_that_could_show(launch, keys):
    visits, _, launches = launch([10007], f"{{ {keys}, global = 10007 }}")

    assert (visits == 1).all() and launches == 1


@pytest.mark.parametrize("kernel", ["blind", "aware"])
@pytest.mark.parametrize(
    ("sizes", "offset"), [([10007], [13]), ([4099, 5], [7, 2]), ([1, 1, 4099], [1, 2, 3])], ids=str
)
def test_an_offset_moves_the_whole_range(launch, kernel, sizes, offset):
    extent = np.add(sizes, offset) + 1
    visits, seen, _ = launch(extent, f'{{ kernel = "{kernel}", global = {sizes}, offset = {offset} }}')

    expected = np.zeros_like(visits)
    box = [slice(start, start + size) for start, size in zip(padded(offset, 0), padded(sizes), strict=True)]
    expected[tuple(reversed(box))] = 1
    np.testing.assert_array_equal(visits, expected)
    assert seen[2] == (padded(offset, 0) if kernel == "aware" else [0, 0, 0])


@pytest.mark.parametrize(
    "keys",
    [
        'kernel = "fixed", global = [12, 6]',
        'kernel = "fixed", groups = [3, 3]',
        'kernel = "fixed", global = [12, 6], local = [4, 2]',
        'kernel = "aware", global = [12, 6], local = [4, 2]',
        'kernel = "aware", groups = [3, 3], local = [4, 2]',
    ],
)
def test_a_required_or_written_size_is_the_one_that_runs(launch, keys):
    visits, seen, _ = launch([12, 6], f"{{ {keys} }}")

    assert (visits == 1).all()
    assert seen[:2] == [[12, 6, 1], [4, 2, 1]]


@pytest.mark.parametrize("local", ["", ", local = 8"])
def test_auto_groups_fill_the_device(launch, target, local):
    task = f'{{ kernel = "strides", groups = "auto", args = {{ n = 10007 }}{local} }}'
    visits, (whole, group, _), _ = launch([10007], task)

    assert (visits == 1).all()
    assert whole[0] // group[0] % target.compute_units == 0
    assert group[0] == 8 if local else group[0] >= 16


@pytest.mark.parametrize(
    "keys", ["global = [96, 40]", "global = [96, 40], local = [4, 2]", "groups = [24, 20], local = [4, 2]"]
)
@pytest.mark.parametrize("late", ["", " + t"])
def test_args_get_the_sizes_that_are_launched(launch, keys, late):
    args = f'{{ g0 = "global_size[0]{late}", g1 = "global_size[1]", l0 = "local_size[0]{late}", l1 = "local_size[1]" }}'
    compared = f'{{ kernel = "compares", {keys}, args = {args} }}'
    other = '{ kernel = "is_told", global = [1], args = { n = "-local_size[0] - t" } }'
    visits, _, _ = launch([96, 40], f'{{ for = "t in [0, 0]", body = [{compared}, {other}] }}')

    assert (visits == 2).all()


def test_args_get_the_sizes_of_each_pass(launch):
    args = '{ g0 = "global_size[0]", g1 = "global_size[1]", l0 = "local_size[0]", l1 = "local_size[1]" }'
    body = f'{{ kernel = "compares", global = ["w", 2], args = {args} }}'
    visits, _, _ = launch([96, 2], f'{{ for = "w in [96, 7, 96]", body = [{body}] }}')

    np.testing.assert_array_equal(visits[0], [2 + (np.arange(96) < 7)] * 2)


@pytest.mark.parametrize("late", [False, True])
def test_the_group_shrinks_until_its_local_memory_fits(launch, target, late):
    each = target.local_mem_size // 4 // 12  # room for 12 work-items
    args = f'{{ each = {each}, room = {{ local = "local_size[0] * {each}" }} }}'
    task = f'{{ kernel = "mirrors", global = "{"n" if late else 4096}", args = {args} }}'
    visits, seen, _ = launch([4096], f'{{ for = "n in [4096, 0]", body = [{task}] }}' if late else task)

    assert (visits == 1).all()
    assert seen[1] == [8, 1, 1]


@pytest.mark.parametrize("keys", ["global = 0", "global = [5, 0]", "groups = 0, local = 4", "global = 0, local = 4"])
def test_a_size_of_zero_skips_the_launch(launch, keys):
    visits, _, launches = launch([5], f'{{ kernel = "blind", {keys} }}')

    assert not visits.any() and launches == 0


def test_a_range_may_come_from_the_device(launch):
    body = '{ kernel = "blind", global = "counts[t]", offset = "t" }'
    visits, _, launches = launch([4100], f'{{ for = "t in range(4)", body = [{body}] }}')

    expected = np.zeros(4100, int)
    for start, count in enumerate([4099, 0, 64, 5]):
        expected[start : start + count] += 1
    np.testing.assert_array_equal(visits.ravel(), expected)
    assert launches == 4


def test_groups_and_local_may_change_from_pass_to_pass(launch):
    body = '{ kernel = "aware", groups = "t", local = "4 * t" }'
    visits, seen, _ = launch([16], f'{{ for = "t in range(1, 3)", body = [{body}] }}')

    assert visits.ravel().tolist() == [2] * 4 + [1] * 12
    assert seen[:2] == [[16, 1, 1], [8, 1, 1]]


@pytest.mark.parametrize(
    ("keys", "code", "words"),
    [
        ('kernel = "fixed", global = [12, 6], local = [2, 2]', "range-required", "[4, 2, 1], not [2, 2]"),
        ('kernel = "fixed", global = [10, 6]', "range-divide", "4 do not divide the global size 10"),
        ('kernel = "blind", global = 10, local = 4', "range-divide", "4 do not divide the global size 10"),
        ('kernel = "blind", global = [12, 6], local = 4', "range-dimensions", "local is 1-D"),
        ('kernel = "blind", groups = 3', "missing-key", "groups needs a work-group size"),
        (
            'kernel = "strides", args = { n = 1 }, groups = 1, local = "2 * device.max_work_group_size"',
            "device-limit",
            "too large for",
        ),
        (
            'kernel = "strides", args = { n = 1 }, groups = [1, 1], local = ["device.max_work_group_size", 2]',
            "device-limit",
            "too large for",
        ),
        (
            'kernel = "mirrors", global = 8, args = { each = 1, room = { local = "device.local_mem_size" } }',
            "device-limit",
            "of local memory",
        ),
        (
            'kernel = "mirrors", global = 8, local = 8, '
            'args = { each = 1, room = { local = "local_size[0] * device.local_mem_size // 16" } }',
            "device-limit",
            "of local memory",
        ),
    ],
)
def test_a_launch_that_cannot_work_is_refused_before_the_run(prepare, keys, code, words):
    with pytest.raises(SpecError) as refusal:
        prepare([12, 6], f"{{ {keys} }}")

    (error,) = [found for found in refusal.value.diagnostics if found.severity == "error"]
    assert (error.code, error.line) == (code, 6)
    assert words in error.message and error.help


@pytest.mark.parametrize(
    "keys",
    [
        'kernel = "strides", args = { n = 1 }, groups = "counts[3]", local = "2 * device.max_work_group_size"',
        'kernel = "mirrors", global = "counts[3]", args = { each = 1, room = { local = "device.local_mem_size" } }',
    ],
)
def test_a_fixed_excess_is_refused_before_the_run_even_with_a_late_range(prepare, keys):
    with pytest.raises(SpecError, match="device-limit"):
        prepare([12], f"{{ {keys} }}")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('global = "counts[3]", local = 4', "do not divide the global size 5"),
        ('global = "counts[1] - 1"', "size of -1"),
    ],
)
def test_a_late_range_that_cannot_work_fails_the_run(launch, keys, words):
    with pytest.raises(RunError, match=words):
        launch([8], f'{{ kernel = "blind", {keys} }}')
