"""The tasks of `std:matmul`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.algebra.products import promote
from pipeline.std.rules import WIDE, ceil_div, group_size, has_few_threads, has_little_local_memory
from pipeline.support import limits
from pipeline.support.dtypes import Shape

_STACK_AXES = 4
_TILE, _ITEMS, _SLAB = 128, 256, 8  # as in matmul_tiles.cl
# For narrow and wide types. With more than 128, a compute unit holds one work-group of tiles, not two.
_NVIDIA_REGISTERS = (128, 255)
_ITEMS_PER_UNIT = 1024
_SHORTEST_SHARE = 64  # terms of a thin product for each work-item
_MOST_PARTS = 256
_DEEP = 4096
_FEW_TILES = 16  # compute units for each
_CPU_SIZES = {"BLOCK": 96, "PACKED": 32, "SWEPT": 1024}
_CPU_FEWEST_ROWS = 5  # that are worth packing `other` for
_TYPES = {"SRC": "{src.dtype}", "OTHER": "{other.dtype}", "DST": "{dst.dtype}"}


@dataclass(frozen=True)
class _Product:
    rows: int
    columns: int
    depth: int
    layers: Shape
    src_layers: Shape  # 1 where it is broadcast
    other_layers: Shape

    @property
    def size(self) -> int:
        return prod(self.layers) * self.rows * self.columns

    @property
    def tiles(self) -> int:
        return prod(self.layers) * ceil_div(self.rows, _TILE) * ceil_div(self.columns, _TILE)

    def arguments(self, other_layer: int | None = None) -> dict[str, object]:
        """PRODUCT_PARAMETERS. `other_layer` is the size of a layer of `other`, in the unit that the kernel wants."""
        return {
            "rows": self.rows,
            "columns": self.columns,
            "depth": self.depth,
            "layers": list(self.layers),
            "src_steps": _steps(self.src_layers, self.rows * self.depth),
            "other_steps": _steps(self.other_layers, other_layer or self.depth * self.columns),
        }


def _steps(layers: Shape, size: int) -> list[int]:
    return [0 if count == 1 else size * prod(layers[axis + 1 :]) for axis, count in enumerate(layers)]


def build(step: StepBuilder) -> None:
    promote(step, "src", "other")
    product = _product(step)
    if not product.size or not product.depth:
        return  # dst starts as zeros
    if has_few_threads(step):
        _multiply_on_cpu(step, product)
    elif not _suits_tiles(step, product):
        _multiply_thin(step, product)
    else:
        _multiply_tiles(step, product)


def _product(step: StepBuilder) -> _Product:
    """Declares the shape of dst too."""
    step.require(step.value("1 <= src.ndim <= 6 and 1 <= other.ndim <= 6"), "src and other must have 1 to 6 dimensions")
    left, right = step.shape("src"), step.shape("other")
    rows, depth = (1, *left)[-2:]
    right_depth, columns = (*right, 1) if len(right) == 1 else right[-2:]
    src_layers, other_layers = (((1,) * _STACK_AXES + shape[:-2])[-_STACK_AXES:] for shape in (left, right))
    step.require(
        depth == right_depth
        and all(1 in pair or pair[0] == pair[1] for pair in zip(src_layers, other_layers, strict=True)),
        "shapes {src.shape} and {other.shape} cannot be multiplied",
    )
    stack = np.broadcast_shapes(left[:-2], right[:-2])
    layers = ((1,) * _STACK_AXES + stack)[-_STACK_AXES:]
    product = _Product(rows, columns, depth, layers, src_layers, other_layers)
    step.require(product.size < limits.STEP_ELEMENTS, "the result would have too many elements")
    step.buffer("dst", shape=[*stack, *left[-2:-1], *(right[-1:] if len(right) > 1 else ())] or [1])
    if prod(other_layers) == 1:
        return replace(product, rows=prod(layers) * rows, layers=other_layers, src_layers=other_layers)
    return product


def _suits_tiles(step: StepBuilder, product: _Product) -> bool:
    """A tile goes through the whole depth, so a few deep ones would leave most of the device idle."""
    target = step.target
    if product.depth > _DEEP and (target.cuts_loops_short or _FEW_TILES * product.tiles <= target.compute_units):
        return False
    return min(product.rows, product.columns) >= 16 and group_size(step, _ITEMS) == _ITEMS


def _multiply_tiles(step: StepBuilder, product: _Product) -> None:
    is_tight, is_wide = has_little_local_memory(step), f"dst.dtype in {list(WIDE)}"
    limit = f"-cl-nv-maxrregcount={{{_NVIDIA_REGISTERS[1]} if {is_wide} else {_NVIDIA_REGISTERS[0]}}}"
    is_nvidia = "cl_nv_compiler_options" in (step.target.extensions or ())
    step.program(
        "matmul",
        ["elements.cl", "matmul.cl", "matmul_tiles.cl"],
        limit if is_nvidia else "",
        **_TYPES,
        WHOLE=product.depth % _SLAB == 0 and product.columns % 4 == 0,
        BUFFERS=1 if is_tight else 2,
        PADDING=f"{{int(not {is_wide})}}" if is_tight else 1,
    )
    step.task(
        kernel="matmul_tiles", args=product.arguments(), groups=product.tiles, local=_ITEMS, access={"dst": "write"}
    )


def _multiply_thin(step: StepBuilder, product: _Product) -> None:
    items, depth, size = group_size(step, _ITEMS), product.depth, product.size
    step.program("matmul", ["elements.cl", "matmul.cl", "matmul_thin.cl"], "", **_TYPES, ITEMS=items)
    lanes = 1 if product.columns >= 16 or depth < 64 else min(items, 32 if depth < 4096 else 256)
    wanted = _ITEMS_PER_UNIT * step.target.compute_units // (size * lanes)
    span = ceil_div(depth, max(1, min(wanted, _MOST_PARTS, depth // (lanes * _SHORTEST_SHARE))))
    if step.target.cuts_loops_short:
        span = min(span, lanes * _DEEP)
    parts = ceil_div(depth, span)
    args = product.arguments() | {"size": size, "lanes": lanes, "span": span, "dst": "partial" if parts > 1 else "dst"}
    step.task(kernel="matmul_thin", args=args, groups=parts * ceil_div(size * lanes, items), access={"dst": "write"})
    if parts > 1:
        step.buffer("partial", dtype="{dst.dtype}", shape=[parts, size])
        step.task(
            kernel="matmul_merge", args={"size": size, "parts": parts}, access={"dst": "write"}, **{"global": size}
        )


def _multiply_on_cpu(step: StepBuilder, product: _Product) -> None:
    rows, columns, depth, stack = product.rows, product.columns, product.depth, prod(product.layers)
    width = max(4, min(16, step.target.vector_width))
    lanes = f"({width // 2} if dst.dtype in {list(WIDE)} else {width})"
    files = ["elements.cl", "matmul.cl", "matmul_cpu.cl"]
    step.program("matmul", files, "", **_TYPES, LANES=f"{{{lanes}}}", **_CPU_SIZES)
    writes = {"dst": "write"}
    if columns == 1:
        args = product.arguments() | {"size": product.size}
        step.task(kernel="matmul_dots", args=args, groups=ceil_div(product.size, _CPU_SIZES["BLOCK"]), access=writes)
    elif rows < _CPU_FEWEST_ROWS:
        groups = stack * ceil_div(columns, _CPU_SIZES["SWEPT"])
        step.task(kernel="matmul_sweep", args=product.arguments(), groups=groups, access=writes)
    else:
        packed, across = prod(product.other_layers), f"ceil_div({columns}, 2 * {lanes})"
        step.buffer("panels", dtype="{dst.dtype}", shape=[packed, across, depth, f"2 * {lanes}"])
        step.task(
            kernel="matmul_pack",
            args={"columns": columns, "depth": depth},
            groups=packed * ceil_div(depth, _CPU_SIZES["PACKED"]),
            access={"panels": "write"},
        )
        blocks = f"{stack * ceil_div(rows, _CPU_SIZES['BLOCK'])} * {across}"
        step.task(kernel="matmul_panels", args=product.arguments(other_layer=1), groups=blocks, access=writes)
