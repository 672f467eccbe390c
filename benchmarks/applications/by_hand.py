"""The best host code for each application. A function sets up, and gives the run that is timed."""

from __future__ import annotations

from collections.abc import Callable
from itertools import cycle

import numpy as np
import pyopencl as cl
from pyopencl import enqueue_nd_range_kernel as launch

from benchmarks.host_code import Arrays, Host, as_float, as_int, round_up, setter

Run = Callable[[], Arrays]
GROUP = (256,)


def gaussian(host: Host) -> Run:
    n, queue = host.params["n"], host.queue
    multipliers, eliminate = host.kernel("multipliers", "a", "m", n, 0), host.kernel("eliminate", "a", "b", "m", n, 0)
    set_first, set_second = setter(multipliers, 3), setter(eliminate, 4)
    passes = [
        (as_int(t), (round_up(n - 1 - t, 256),), (round_up(n - t, 16), round_up(n - 1 - t, 16))) for t in range(n - 1)
    ]

    def run() -> Arrays:
        host.restore("a", "b")
        for t, rows, block in passes:
            set_first(t)
            launch(queue, multipliers, rows, GROUP)
            set_second(t)
            launch(queue, eliminate, block, (16, 16))
        return host.outputs("a", "b")

    return run


def lu(host: Host) -> Run:
    n, queue = host.params["n"], host.queue
    kernels = [host.kernel(name, "a", n, 0) for name in ("diagonal", "perimeter", "interior")]
    diagonal, perimeter, interior = kernels
    set_diagonal, set_perimeter, set_interior = (setter(kernel, 2) for kernel in kernels)

    def run() -> Arrays:
        host.restore("a")
        for corner in range(0, n, 16):
            packed, rest = as_int(corner), n - corner - 16
            set_diagonal(packed)
            launch(queue, diagonal, (16,), (16,))
            if rest:
                set_perimeter(packed)
                launch(queue, perimeter, (2 * rest,), (32,))
                set_interior(packed)
                launch(queue, interior, (rest, rest), (16, 16))
        return host.outputs("a")

    return run


def needleman_wunsch(host: Host) -> Run:
    n, queue = host.params["n"], host.queue
    arguments = (
        "similarity",
        "score",
        cl.LocalMemory(4 * 17 * 17),
        cl.LocalMemory(4 * 16 * 16),
        n,
        host.params["penalty"],
        0,
    )
    halves = [
        (host.kernel("upper_left", *arguments), range(1, n // 16 + 1)),
        (host.kernel("lower_right", *arguments), range(n // 16 - 1, 0, -1)),
    ]

    def run() -> Arrays:
        host.restore("score")
        for kernel, lengths in halves:
            set_blocks = setter(kernel, 6)
            for blocks in lengths:
                set_blocks(as_int(blocks))
                launch(queue, kernel, (16 * blocks,), (16,))
        return host.outputs("score")

    return run


def bfs(host: Host) -> Run:
    n, queue = host.params["n"], host.queue
    expand = host.kernel("expand", "starts", "edges", "frontier", "reached", "visited", "distance", n)
    advance = host.kernel("advance", "frontier", "reached", "visited", "more", n)
    more, seen, size, zero = host.arrays["more"].data, host.pinned(1, np.int32), (round_up(n, 256),), np.int32(0)

    def run() -> Arrays:
        host.restore("frontier", "reached", "visited", "distance")
        while True:
            cl.enqueue_fill_buffer(queue, more, zero, 0, 4)
            launch(queue, expand, size, GROUP)
            launch(queue, advance, size, GROUP)
            cl.enqueue_copy(queue, seen, more)
            if not seen[0]:
                return host.outputs("distance")

    return run


def fdtd(host: Host) -> Run:
    nx, ny, steps, queue = host.params["nx"], host.params["ny"], host.params["steps"], host.queue
    update_ey = host.kernel("update_ey", "source", "ey", "hz", nx, ny, 0)
    update_ex = host.kernel("update_ex", "ex", "hz", nx, ny)
    update_hz = host.kernel("update_hz", "ex", "ey", "hz", nx, ny)
    set_t, size, group = setter(update_ey, 5), (round_up(ny, 32), round_up(nx, 8)), (32, 8)

    def run() -> Arrays:
        host.restore("ex", "ey", "hz")
        for t in range(steps):
            set_t(as_int(t))
            launch(queue, update_ey, size, group)
            launch(queue, update_ex, size, group)
            launch(queue, update_hz, size, group)
        return host.outputs("ex", "ey", "hz")

    return run


def gram_schmidt(host: Host) -> Run:
    m, n, queue = host.params["m"], host.params["n"], host.queue
    kernels = [
        (host.kernel("column_norm", "a", "r", m, n, 0), 4, GROUP),
        (host.kernel("normalise", "a", "r", "q", m, n, 0), 5, (round_up(m, 256),)),
        (host.kernel("project_out", "a", "r", "q", m, n, 0), 5, (round_up(n, 256),)),
    ]
    body = [(kernel, setter(kernel, index), size) for kernel, index, size in kernels]

    def run() -> Arrays:
        host.restore("a", "r")
        for k in map(as_int, range(n)):
            for kernel, set_k, size in body:
                set_k(k)
                launch(queue, kernel, size, GROUP)
        return host.outputs("q", "r")

    return run


def srad(host: Host) -> Run:
    rows, columns, queue = host.params["rows"], host.params["columns"], host.queue
    count = rows * columns
    size, fields = (round_up(count, 256),), ("image", "north", "south", "west", "east", "c", rows, columns)
    expand, compress = host.kernel("expand_greys", "image", count), host.kernel("compress_greys", "image", count)
    prepare = host.kernel("prepare", "image", "moments", count)
    reduce_pixels = host.kernel("reduce", "moments", "partials", count)
    reduce_partials = host.kernel("reduce", "partials", "totals", size[0] // 256)
    coefficients, diffuse = (
        host.kernel("coefficients", *fields, 0.0),
        host.kernel("diffuse", *fields, host.params["rate"]),
    )
    set_speckle, totals, seen = setter(coefficients, 8), host.arrays["totals"].data, host.pinned(2, np.float32)

    def run() -> Arrays:
        host.restore("image")
        launch(queue, expand, size, GROUP)
        for _ in range(host.params["steps"]):
            launch(queue, prepare, size, GROUP)
            launch(queue, reduce_pixels, size, GROUP)
            launch(queue, reduce_partials, GROUP, GROUP)
            cl.enqueue_copy(queue, seen, totals)
            total, squares = seen.tolist()
            average = total / count
            set_speckle(as_float((squares / count - average * average) / (average * average)))
            launch(queue, coefficients, size, GROUP)
            launch(queue, diffuse, size, GROUP)
        launch(queue, compress, size, GROUP)
        return host.outputs("image")

    return run


def conjugate_gradients(host: Host) -> Run:
    n, tolerance, queue = host.params["side"] ** 2, host.params["tolerance"], host.queue
    size, dot_size, seen, enough = (
        (round_up(n, 256),),
        (256 * 256,),
        host.pinned(1, np.float32),
        n * tolerance * tolerance,
    )
    r_dot_r, first_total = host.kernel("dot_parts", "r", "r", "parts", n), host.kernel("add_parts", "parts", "rr")
    passes = []
    for rr, rr_next in (("rr", "rr_next"), ("rr_next", "rr")):
        body = [
            (host.kernel("multiply", "starts", "columns", "entries", "p", "q", n), size),
            (host.kernel("dot_parts", "p", "q", "parts", n), dot_size),
            (host.kernel("add_parts", "parts", "pq"), GROUP),
            (host.kernel("descend", "x", "r", "p", "q", rr, "pq", n), size),
            (r_dot_r, dot_size),
            (host.kernel("add_parts", "parts", rr_next), GROUP),
        ]
        passes.append((body, host.arrays[rr_next].data, host.kernel("turn", "p", "r", rr, rr_next, n)))

    def run() -> Arrays:
        host.restore("x", "r", "p")
        launch(queue, r_dot_r, dot_size, GROUP)
        launch(queue, first_total, GROUP, GROUP)
        for body, residual, turn in cycle(passes):
            for kernel, items in body:
                launch(queue, kernel, items, GROUP)
            read = cl.enqueue_copy(queue, seen, residual, is_blocking=False)
            launch(queue, turn, size, GROUP)  # it runs while the host looks at the residual
            read.wait()
            if float(seen[0]) < enough:
                break
        return host.outputs("x")

    return run
