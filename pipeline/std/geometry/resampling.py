"""The two ways in which dst is read out of src: axis by axis, or through a matrix."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import inf, prod

from pipeline.expr.values import Value, fold
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import ceil_div, group_size, require_1_to_5_dimensions
from pipeline.std.strips import launch_strips
from pipeline.std.windows import require_each
from pipeline.support import limits
from pipeline.support.dtypes import Shape

_ROWS = 4  # that a work-item makes
_MODES = ("reflect", "constant", "nearest", "mirror", "wrap", "grid-constant", "grid-wrap")  # as in interpolate.cl


def require_finite(step: StepBuilder, name: str, numbers: Iterable[Value]) -> None:
    require_each(step, [fold("<", fold("abs", number), inf) for number in numbers], f"{name} must be finite")


class Resampling:
    """Made first, since it tests the params that all these steps have."""

    def __init__(self, step: StepBuilder) -> None:
        self._step = step
        require_1_to_5_dimensions(step)
        order, mode = step.constant("order"), step.constant("mode")
        step.require(order in (0, 1), "order must be 0 (nearest) or 1 (linear), not {order}")
        mode = "reflect" if mode == "grid-mirror" else mode
        step.require(mode in _MODES, f"mode must be {', '.join(_MODES)} or grid-mirror, not {{mode}}")
        self.order, self._mode = int(order), _MODES.index(mode)

    def by_axis(
        self, shape: Shape, shifts: Sequence[Value], scales: Sequence[Value], centre: float = 0, when: Value = True
    ) -> None:
        """Along each axis, dst[index] is src at (index + shift + centre) * scale - centre."""
        step, axes = self._step, self._prepare("rescale", shape, range(len(shape)))
        items = group_size(step, 64)
        step.buffer("table", dtype="Taps", shape=sum(shape) if prod(shape) else 0)
        step.task(
            kernel="rescale_taps",
            when=when,
            args={"axes": axes, "scaling": {"shifts": shifts, "scales": scales}, "centre": centre, "mode": self._mode},
            groups=ceil_div(max(shape), items) if prod(shape) else 0,
            local=items,
            access={"table": "write"},
        )
        launch_strips(step, shape, _ROWS, {"axes": axes}, kernel="rescale", when=when)

    def by_matrix(
        self,
        shape: Shape,
        matrix: Sequence[Sequence[Value]],
        offset: Sequence[Value],
        moved: Iterable[int],
        when: Value = True,
    ) -> None:
        """dst[index] is src at matrix @ index + offset. The axes that are not `moved` keep their index."""
        axes = self._prepare("affine", shape, moved)
        entries = [entry for row in matrix for entry in row]
        args = {"axes": axes, "map": {"matrix": entries, "offset": offset}, "mode": self._mode}
        launch_strips(self._step, shape, _ROWS, args, kernel="affine", when=when)

    def _prepare(self, program: str, shape: Shape, moved: Iterable[int]) -> dict[str, Shape]:
        """Declares dst's shape and the program, and gives the kernels' `axes`."""
        step, lengths = self._step, self._step.shape("src")
        step.require(prod(lengths) > 0 or prod(shape) == 0, "src is empty, so dst must be empty too")
        step.require(
            max(prod(shape), sum(shape)) <= limits.STEP_ELEMENTS,
            f"dst would have the shape {list(shape)}, which is more than {limits.STEP_ELEMENTS:,} elements",
        )
        step.buffer("dst", shape=shape)
        step.program(
            program,
            ["elements.cl", "edges.cl", "strips.cl", "interpolate.cl", f"{program}.cl"],
            SRC="{src.dtype}",
            DST="{dst.dtype}",
            IS_MASK="{dst.dtype == 'bool'}",
            IS_COPY="{dst.dtype == src.dtype}" if self.order == 0 else 0,
            NDIM=len(lengths),
            DST_NDIM=len(shape),
            ORDER=self.order,
            MOVED=sum(1 << axis for axis in moved),
            ROWS=_ROWS,
        )
        strides = tuple(prod(lengths[axis + 1 :]) for axis in range(len(lengths)))
        return {"lengths": lengths, "strides": strides, "dst_lengths": shape}
