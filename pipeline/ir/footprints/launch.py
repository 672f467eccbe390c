"""What a question about one launch is asked with, and the answers that a warm start reads back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pipeline.diagnostics import Location
from pipeline.ir.kernels import Kernel


class KernelLaunch(NamedTuple):
    """A scalar that is left out may have any value of its type, and one given as a `range` any value in that."""

    kernel: Kernel
    scalars: Mapping[str, int | range]
    global_size: tuple[int, ...]
    offset: tuple[int, ...] = ()
    local_size: tuple[int, ...] | None = None  # None: the kernel's required size, or else any


class Overrun(NamedTuple):
    """`work_item` reaches element `index` of an argument that has `count`, in the pointer's type."""

    parameter: str
    index: int  # type: ignore[assignment]
    count: int  # type: ignore[assignment]
    writes: bool
    work_item: tuple[int, ...]
    location: Location
