"""The choice of work-group sizes, for devices that are only described."""

from dataclasses import replace
from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.ir.target import Target
from pipeline.planner.schedule.work_groups import (
    GroupConstraints,
    choose_local,
    choose_pieces,
    filling_groups,
    worth_trying,
)

GPU = Target(compute_units=132, max_work_group_size=1024, max_work_item_sizes=(1024, 1024, 64))
CPU = Target(is_cpu=True, compute_units=8, max_work_group_size=4096, max_work_item_sizes=(4096,) * 3)
PRIMES = (2, 3, 31, 61, 67, 127, 251, 257, 1009, 4099, 65537, 100_000_007)

a_size = st.one_of(st.sampled_from(PRIMES), st.integers(1, 5000), st.integers(0, 30).map(lambda bits: 1 << bits))
ranges = st.lists(a_size, min_size=1, max_size=3).map(tuple)


@st.composite
def freedoms(draw):
    most = draw(st.sampled_from([1, 3, 32, 96, 256, 1024, 8192]))
    limits = draw(st.sampled_from([(most,) * 3, (most, most, min(most, 64)), (most, 1, 1), (min(most, 16),) * 3]))
    target = Target(
        is_cpu=draw(st.booleans()),
        compute_units=draw(st.sampled_from([1, 2, 16, 132])),
        max_work_group_size=most,
        max_work_item_sizes=limits,
    )
    room = draw(st.sampled_from([None, None, 1, 5, 64]))
    return GroupConstraints(
        target,
        largest_group=draw(st.integers(1, most) | st.just(most)),
        splittable=room is None and draw(st.booleans()),
        has_local_memory=room is not None,
        varies=draw(st.booleans()),
        fits=lambda local: room is None or prod(local) <= room,
    )


def assert_allowed(local, sizes, constraints, most):
    assert all(size % group == 0 for size, group in zip(sizes, local, strict=True))
    assert all(group <= limit for group, limit in zip(local, constraints.target.max_work_item_sizes, strict=False))
    assert 1 <= prod(local) <= most
    assert constraints.fits(local)


@settings(max_examples=500)
@given(ranges, freedoms(), st.none() | st.integers(0, 1000))
def test_the_pieces_tile_the_range_within_every_limit(sizes, constraints, start):
    offset = None if start is None else tuple(start + axis for axis in range(len(sizes)))
    pieces = choose_pieces(sizes, offset, constraints)

    assert len(pieces) in ((1, 2) if constraints.splittable else (1,))
    boxes = []
    for piece in pieces:
        assert_allowed(piece.local_size, piece.global_size, constraints, constraints.largest_group)
        low = np.subtract(piece.offset or [0] * len(sizes), offset or 0)
        boxes.append((low, low + piece.global_size))
    assert all((low >= 0).all() and (low < high).all() and (high <= sizes).all() for low, high in boxes)
    assert sum(prod(piece.global_size) for piece in pieces) == prod(sizes)
    if len(boxes) == 2:
        assert (np.maximum(boxes[0][0], boxes[1][0]) >= np.minimum(boxes[0][1], boxes[1][1])).any()


@pytest.mark.parametrize("target", [GPU, CPU], ids=["gpu", "cpu"])
@pytest.mark.parametrize(
    "sizes",
    [(100_000_007,), (65537,), (4099, 4099), (1009, 1013), (257, 263, 269), (3, 100_003), (1, 1, 100_003), (61, 1009)],
    ids=str,
)
def test_most_of_an_awkward_range_runs_in_full_groups(target, sizes):
    pieces = choose_pieces(sizes, None, GroupConstraints(target, 256, splittable=True))

    in_full_groups = sum(prod(piece.global_size) for piece in pieces if prod(piece.local_size) >= 60)
    assert in_full_groups >= 0.95 * prod(sizes)


@settings(max_examples=300)
@given(st.lists(st.integers(1, 6000), min_size=1, max_size=3).map(tuple), st.sampled_from([GPU, CPU]))
def test_no_large_range_is_left_to_tiny_groups_where_it_may_be_split(sizes, target):
    pieces = choose_pieces(sizes, None, GroupConstraints(target, 256, splittable=True))

    in_tiny_groups = sum(prod(piece.global_size) for piece in pieces if prod(piece.local_size) < 16)
    assert in_tiny_groups <= max(4096, 0.1 * prod(sizes))


@pytest.mark.parametrize("target", [GPU, CPU], ids=["gpu", "cpu"])
@pytest.mark.parametrize("sizes", [(1 << 20,), (1_000_000,), (1920, 1080), (512, 512, 512), (97,)], ids=str)
def test_a_convenient_or_small_range_is_one_launch(target, sizes):
    assert len(choose_pieces(sizes, None, GroupConstraints(target, 1024, splittable=True))) == 1


def test_a_gpu_gets_whole_warps_along_rows():
    for sizes in [(1 << 20,), (1920, 1080), (96, 96, 96), (4000 * 32,)]:
        local = choose_local(sizes, GroupConstraints(GPU, 1024))
        assert local[0] % 32 == 0 and 128 <= prod(local) <= 256


def test_every_core_of_a_cpu_gets_a_group():
    for size in (128, 1024, 4096, 1 << 20):
        assert size // choose_local((size,), GroupConstraints(CPU, 4096))[0] >= CPU.compute_units


@pytest.mark.parametrize(("room", "expected"), [(10_000, 256), (255, 128), (40, 32), (1, 1), (0, 1)])
def test_the_group_shrinks_by_powers_of_two_until_local_memory_fits(room, expected):
    constraints = GroupConstraints(GPU, 1024, has_local_memory=True, fits=lambda local: prod(local) <= room)

    assert choose_local((3 << 12,), constraints) == (expected,)


@given(freedoms(), st.integers(1, 3))
def test_auto_groups_give_every_compute_unit_the_same_work(constraints, dimensions):
    sizes, local = filling_groups(None, dimensions, constraints)

    assert_allowed(local, sizes, constraints, constraints.largest_group)
    assert (prod(sizes) // prod(local)) % constraints.target.compute_units == 0


def test_auto_groups_keep_a_given_size_and_fill_a_gpu():
    assert filling_groups((16, 8), 2, GroupConstraints(GPU, 1024)) == ((16 * 132 * 16, 8), (16, 8))


@pytest.mark.parametrize(
    ("sizes", "tuned", "used"),
    [
        ((4096,), (8,), True),
        ((4096,), (1024,), True),
        ((4100,), (8,), False),
        ((4096,), (2048,), False),
        ((4096, 4096), (8,), False),
        ((128, 128, 128), (1, 1, 128), False),
        ((4096,), (512,), False),
    ],
)
def test_a_tuned_size_is_used_only_where_it_divides_and_fits(sizes, tuned, used):
    untuned = GroupConstraints(GPU, 256, fits=lambda local: local != (512,))

    assert choose_local(sizes, replace(untuned, tuned=tuned)) == (tuned if used else choose_local(sizes, untuned))


def test_a_tuned_size_serves_the_body_of_a_split_range():
    body, tail = choose_pieces((100_003,), None, GroupConstraints(GPU, 256, splittable=True, tuned=(64,)))

    assert (body.local_size, body.global_size[0] + tail.global_size[0]) == ((64,), 100_003)


@given(ranges, freedoms())
def test_every_size_offered_to_a_search_is_allowed(sizes, constraints):
    options = worth_trying(sizes, constraints)

    assert len(set(options)) == len(options) > 0
    for local in options:
        assert_allowed(local, sizes, constraints, constraints.target.max_work_group_size)


def test_a_search_meets_every_magnitude_first_and_square_tiles_soon():
    options = worth_trying((4096, 4096), GroupConstraints(GPU, 256))

    assert sorted(map(prod, options[:6])) == [32, 64, 128, 256, 512, 1024]
    assert {(16, 16), (32, 8), (32, 32)} <= set(options[:40])


def test_a_search_gives_local_memory_no_larger_groups_than_usual():
    assert max(map(prod, worth_trying((1 << 20,), GroupConstraints(GPU, 1024, has_local_memory=True)))) == 256
