"""The fused kernel's parameters. Sizes are among them, so that other shapes reuse the build."""

from __future__ import annotations

from collections.abc import Iterator

from pipeline.ir import operations as op
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import LONG, UINT, Proxy, number
from pipeline.ir.kernel.types import INT, Pointer, Type
from pipeline.ir.kernels import Access
from pipeline.planner.fusion.proof import Chain, Shared
from pipeline.planner.fusion.recipes import BufferSource, Passed, Source
from pipeline.planner.fusion.tiling import ItemShare
from pipeline.planner.linking.refusal import Refusal
from pipeline.support.dtypes import Numeric

_LARGEST_LITERAL = 16
_NARROW_INDEX = 1 << 29
_BYTE = Numeric("uint8")


class FusedInterface:
    def __init__(self, chain: Chain, tiling: ItemShare) -> None:
        self._literals = [shift[tiling.axis] for shift in tiling.block]
        self.parameters: dict[ir.Variable, Source] = {}
        self._numbers: dict[int, Proxy] = {}
        self._passed: dict[object, Proxy] = {}
        self._stages = chain.stages
        self._pointers = {
            buffer: self._add("data", Pointer(_BYTE, "global"), BufferSource(tuple(buffer.places), _access(buffer)))
            for buffer in chain.buffers.values()
            if buffer.is_loaded or buffer.is_stored
        }
        if not any(buffer.is_stored for buffer in self._pointers):
            raise Refusal("nothing uses their results")
        # Wide indices are slower, but PoCL 7 can crash on a narrow one that is negative where its guard fails.
        layouts = [buffer.layout for buffer in chain.buffers.values() if buffer.held and buffer.layout]
        is_positive = not tiling.interior and all(
            0 <= each.start < each.size <= each.strides[0] and min(each.strides) >= 0 for each in layouts
        )
        may_be_narrow = is_positive or chain.target.is_intel_cpu or not chain.target.is_cpu
        self.index = INT if may_be_narrow and max(_magnitudes(chain)) < _NARROW_INDEX else LONG
        self.zero = self._add("zero", UINT, op.ByValue(0, UINT))

    def memory(self, buffer: Shared) -> Proxy:
        """Its first byte. One with no memory borrows another's address, from which only distances are taken."""
        return self._pointers[buffer if buffer in self._pointers else next(iter(self._pointers))]

    def elements(self, buffer: Shared, type: Numeric) -> Proxy:
        return self.memory(buffer).to(Pointer(type, "global"))

    def passed(self, stage: int, argument: int, parameter: ir.Variable) -> Proxy:
        """Equal integers share a parameter, so that the compiler can merge the stages' guards."""
        source, integers = Passed(stage, argument), self._stages[stage].integers
        key = (integers[argument], parameter.type) if argument in integers else source
        if key not in self._passed:
            self._passed[key] = self._add(parameter.name, parameter.type, source)
        return self._passed[key]

    def number(self, given: int) -> Proxy:
        if abs(given) <= _LARGEST_LITERAL or given in self._literals:
            return number(given, self.index)
        if given not in self._numbers:
            type = self.index if abs(given) < 4 * _NARROW_INDEX else LONG
            self._numbers[given] = self._add("size", type, op.ByValue(given, type))
        return self._numbers[given]

    def _add(self, name: str, type: Type, source: Source) -> Proxy:
        variable = ir.Variable(type, name)
        self.parameters[variable] = source
        return Proxy(variable)


def _access(buffer: Shared) -> Access:
    if not buffer.is_stored:
        return "read"
    return "write" if buffer.overwriters and not buffer.is_loaded else "update"


def _magnitudes(chain: Chain) -> Iterator[int]:
    """Of the ids, and of each term of an index that the kernel may work out."""
    yield from (stage.items for stage in chain.stages)
    yield from (high for _, high in chain.box)
    for buffer in chain.buffers.values():
        for _, site in buffer.sites:
            for piece in site.pieces if site.type else ():
                terms = [stride * (high + 1) for stride, (_, high) in zip(piece.strides, chain.box, strict=True)]
                constants = piece.constant[:1] if piece.constant[0] == piece.constant[1] else ()
                yield from (abs(each) // piece.access.size for each in (*terms, *constants, buffer.span[1]))
