"""All that decides the code of one pass, as plain data. Strides and the direction are left to the arguments."""

from __future__ import annotations

import hashlib
from math import prod
from typing import Literal, NamedTuple, TypeAlias

from pipeline.support.dtypes import complex_of

# A real line of even length is transformed as half as many complex numbers, each a pair of neighbours.
Reading: TypeAlias = Literal[
    "complex",
    "real",
    "pairs",
    "mirrored",  # half a spectrum, as the whole of it
    "tangled",  # half a spectrum, as the spectrum of the pairs
]
Writing: TypeAlias = Literal[
    "complex", "real", "pairs", "untangled"  # the spectrum of the pairs, as half that of the real line
]
FINE_TURNS = 1024  # the roots between two passes are each the product of a fine and a coarse one


class GroupTile(NamedTuple):
    """A work-group takes `lines` lines, with `items` work-items for each.

    Neighbouring work-items take neighbouring lines where they load or store across, and else neighbouring elements.
    """

    lines: int
    items: int
    loads_across: bool
    stores_across: bool
    run: int  # in local memory, a gap follows each run of this many elements, unless it is 0
    pitch: int  # from one line to the next there


class VectorTile(NamedTuple):
    """One work-item takes `lines` lines, one in each lane of its vectors."""

    lines: int


class Formal(NamedTuple):
    name: str
    scalar: str
    is_pointer: bool = False


class PassTemplate(NamedTuple):
    scalar: str  # of a real part
    index_type: str
    radices: tuple[int, ...]
    tile: GroupTile | VectorTile
    line_axes: int  # how many axes count the lines
    split_axis: int | None  # which of them counts the pieces of a line that takes several passes
    reads: Reading = "complex"
    writes: Writing = "complex"
    is_padded: bool = False  # it reads zeros from `given` on
    is_turned: bool = False  # an earlier pass has done a part of the line
    has_factor: bool = False  # it reads the product of two arrays
    weighs_input: bool = False
    weighs_output: bool = False

    @property
    def length(self) -> int:
        return prod(self.radices)

    @property
    def group(self) -> int:
        return self.tile.lines * self.tile.items if isinstance(self.tile, GroupTile) else 1

    @property
    def arrays(self) -> tuple[str, ...]:
        return ("source", "target", "factor") if self.has_factor else ("source", "target")

    def name(self) -> str:
        return f"fft{self.length}_{hashlib.sha1(repr(self).encode()).hexdigest()[:12]}"

    def formals(self) -> list[Formal]:
        whole = complex_of(self.scalar)
        pointers = {
            "source": self.scalar if self.reads in ("real", "pairs") else whole,
            "target": self.scalar if self.writes in ("real", "pairs") else whole,
            "twiddles": whole,
            "turns": whole if self.is_turned else "",
            "factor": whole if self.has_factor else "",
            "weights_in": whole if self.weighs_input else "",
            "weights_out": whole if self.weighs_output else "",
        }
        axes = range(self.line_axes)
        sizes = ["lines", *(f"size{axis}" for axis in axes[1:]), "given", "kept"]
        sizes += ["mirror"] * (self.reads == "mirrored") + ["pieces", "done"] * (self.split_axis is not None)
        for array in self.arrays:
            sizes += [f"{array}_start", f"{array}_stride", *(f"{array}_step{axis}" for axis in axes)]
        numbers = ["sign", "real_scale", "imag_scale"] + ["factor_sign"] * self.has_factor
        return [
            *(Formal(name, scalar, is_pointer=True) for name, scalar in pointers.items() if scalar),
            *(Formal(name, self.index_type) for name in sizes),
            *(Formal(name, self.scalar) for name in numbers),
        ]
