"""The search for each element's nearest feature, one axis after another. `nearest.cl` says how."""

from __future__ import annotations

from pipeline.expr.values import Late, Value
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.grids import grid_of, grid_task, launch_on_grid
from pipeline.std.rules import ceil_div

# Each level of anchors is 2 to this power times as dense as the one before.
LEVEL_BITS = 4
PROBES = 4  # candidates that are loaded before the next test of whether to go on
_WORD_BITS = 5
_SHORT_LOOP = 2**14


def element_sizes(step: StepBuilder, param: str) -> tuple[Value, ...]:
    """The param's number for each axis of src."""
    sizes = (1,) * len(step.shape("src")) if step.value(param) == () else step.per_axis(param)
    for size in sizes:
        step.require(step.value("1e-15 <= size <= 1e9", size=size), f"{param} must be from 1e-15 to 1e9")
    return sizes


def widest_float(step: StepBuilder) -> str:
    return "double" if step.target.has_double else "float"


def are_units(sizes: tuple[Value, ...]) -> bool:
    return all(not isinstance(size, Late) and size == 1 for size in sizes)


def search_each_axis(
    step: StepBuilder, sizes: tuple[Value, ...], defines: dict[str, str | int], last_args: dict[str, Value]
) -> None:
    """The axes go in SciPy's order, so that sums round and ties fall as they do there."""
    grid, carries_labels = grid_of(step), "CARRIES_LABELS" in defines
    is_short = sum(length**2 for length in grid[:3]) < 2**31
    if step.target.cuts_loops_short:
        message = f"this device cuts long loops short, so the sides of src may be {_SHORT_LOOP} at most"
        step.require(max(grid) <= _SHORT_LOOP, message)
    cost = widest_float(step) if not are_units(sizes) else "uint" if is_short else "ulong"
    files = ["elements.cl", "grid.cl", "nearest.cl"]
    constants = {"IS_WHOLE": int(are_units(sizes)), "LEVEL_BITS": LEVEL_BITS, "PROBES": PROBES}
    step.program("nearest", files, "", SRC="{src.dtype}", COST=cost, **constants, **defines)

    passes = [(2, "first"), (1, "middle"), (0, "last")] if grid[3] == 3 else [(1, "first"), (0, "last")]
    given: dict[str, Value] = {}
    for axis, role in passes:
        name = "xyz"[axis]
        size = sizes[-1 - axis] if axis < len(sizes) else 1
        shared: dict[str, Value] = {"axis": axis, "size": size}
        if role == "first":
            _mark_features(step, axis)
        else:
            shared["anchors"] = f"anchors_{name}"
            _place_anchors(step, axis, shared | {"costs": given["costs"]})
        made = {} if role == "last" else {"new_costs": f"costs_{name}"}
        if made:
            step.buffer(made["new_costs"], like="src", dtype=cost)
        if made and carries_labels:
            made["new_labels"] = f"labels_{name}"
            step.buffer(made["new_labels"], like="src")
        args = shared | given | (made or last_args)
        step.task(name=f"search_{name}", **grid_task(step, f"search_{role}", " ".join(made) or "dst", None, **args))
        given = {key.removeprefix("new_"): buffer for key, buffer in made.items()}


def _mark_features(step: StepBuilder, axis: int) -> None:
    grid = grid_of(step)
    words = _thinned(grid, axis, _WORD_BITS)
    for name, dtype in {"words": "uint32", "befores": "int32", "afters": "int32"}.items():
        step.buffer(name, dtype=dtype, shape=words[::-1])
    launch_on_grid(step, "mark_features", "words", words, axis=axis)
    launch_on_grid(step, "link_words", "befores afters", _thinned(grid, axis, 31), axis=axis)


def _place_anchors(step: StepBuilder, axis: int, args: dict[str, Value]) -> None:
    grid, name = grid_of(step), "xyz"[axis]
    step.buffer(f"anchors_{name}", dtype="int32", shape=_thinned(grid, axis, LEVEL_BITS)[::-1])
    for level in range(ceil_div(max(1, (grid[axis] - 1).bit_length()), LEVEL_BITS), 0, -1):
        bits = level * LEVEL_BITS
        task = grid_task(step, "anchor", "", _thinned(grid, axis, bits), bits=bits, **args)
        step.task(name=f"anchor_{name}{level}", **task)


def _thinned(grid: list[int], axis: int, bits: int) -> list[int]:
    return [ceil_div(length, 1 << bits) if number == axis else length for number, length in enumerate(grid[:3])]
