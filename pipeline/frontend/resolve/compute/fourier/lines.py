"""The code that finds a line in global memory, and loads and stores its elements. Both kinds of kernel use it."""

from __future__ import annotations

from typing import TypeAlias

from pipeline.frontend.resolve.compute.fourier.butterflies import Complex, ComplexWriter
from pipeline.frontend.resolve.compute.fourier.templates import FINE_TURNS, Formal, GroupTile, PassTemplate
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import BlockBuilder, Operand, Proxy, builtin, choose, number, query, vector
from pipeline.ir.kernel.types import VOID, Pointer
from pipeline.support.dtypes import Numeric, in_opencl

# Each array's offset; "kept", which is 0 for a line past the last; and for a piece of a line, "piece" and "phase".
Line: TypeAlias = dict[str, Proxy]


def _parameter(formal: Formal) -> ir.Variable:
    type = in_opencl(Numeric(formal.scalar))
    if not formal.is_pointer:
        return ir.Variable(type, formal.name)
    return ir.Variable(Pointer(type, "global", const=formal.name != "target"), formal.name, restrict=True)


class LineWriter:
    """An inverse transform is the forward one of the conjugates, conjugated: `sign` and `imag_scale` see to that."""

    def __init__(self, template: PassTemplate, address_bits: int) -> None:
        self.template, self.code = template, BlockBuilder()
        self.numbers = ComplexWriter(self.code, has_fma=isinstance(template.tile, GroupTile))
        self.index, self.pair = Numeric(template.index_type), Numeric(template.scalar, 2)
        self._size_type = Numeric(f"uint{address_bits}")
        self._parameters = tuple(map(_parameter, template.formals()))
        self._given = {each.name: Proxy(each) for each in self._parameters}

    def function(self) -> ir.Function:
        name, body, group = self.template.name(), self.code.block(), self.template.group
        return ir.Function(name, VOID, self._parameters, body, True, required_local=(group, 1, 1), contraction="OFF")

    # Indices

    def query(self, name: ir.Query) -> Proxy:
        return query(name, self._size_type).to(self.index)

    def divided(self, dividend: Proxy, divisor: Proxy | int) -> tuple[Proxy, Proxy]:
        """The quotient and the remainder. Neither operand is negative, and unsigned division is cheaper."""
        unsigned = Numeric(f"u{self.index.scalar}")
        dividend = self.code.declare("whole", dividend.to(unsigned))
        by = divisor.to(unsigned) if isinstance(divisor, Proxy) else divisor
        quotient = self.code.declare("quotient", (dividend / by).to(self.index))
        return quotient, self.code.declare("remainder", (dividend % by).to(self.index))

    def at_most(self, value: Proxy, limit: Proxy | int) -> Proxy:
        limit = limit if isinstance(limit, Proxy) else number(limit, self.index)
        return self.code.declare("clamped", builtin("min", self.index, value, limit))

    def line(self, slot: Proxy) -> Line:
        """The line at a place in this group's tile. One past the last is read as the last, and not stored."""
        code, given, template = self.code, self._given, self.template
        wanted = code.declare("line", self.query("group_id") * template.tile.lines + slot)
        coordinates = [self.at_most(wanted, given["lines"] - 1)]
        for axis in reversed(range(1, template.line_axes)):
            coordinates[:1] = self.divided(coordinates[0], given[f"size{axis}"])
        line = {"kept": choose(wanted < given["lines"], given["kept"], 0)}
        for array in template.arrays:
            steps = (coordinate * given[f"{array}_step{axis}"] for axis, coordinate in enumerate(coordinates))
            line[array] = sum(steps, given[f"{array}_start"])
        if template.split_axis is not None:
            line["piece"] = coordinates[template.split_axis]
            line["phase"] = self.divided(line["piece"], given["done"])[1]
        return {name: code.declare(f"line_{name}", value) for name, value in line.items()}

    # Tables

    def unpacked(self, pair: Proxy) -> Complex:
        pair = self.code.declare("pair", pair)
        return Complex(pair.lanes(0), pair.lanes(1))

    def twiddle(self, at: Operand) -> Complex:
        return self.unpacked(self._given["twiddles"][at])

    def _turn(self, power: Proxy) -> Complex:
        coarse, fine = self.divided(power, FINE_TURNS)
        turns = self._given["turns"]
        return self.numbers.times(self.unpacked(turns[coarse + FINE_TURNS]), self.unpacked(turns[fine]))

    # Loads

    def load(self, line: Line, index: Proxy) -> Complex:
        """Input `index` of this pass's transform."""
        template, given, numbers = self.template, self._given, self.numbers
        position = index if template.split_axis is None else line["piece"] + index * given["pieces"]
        position = self.code.declare("position", position)
        value = self._input(line, position)
        if template.weighs_input:
            value = numbers.times(value, self.unpacked(given["weights_in"][position]))
        return numbers.times(value, self._turn(index * line["phase"])) if template.is_turned else value

    def _input(self, line: Line, position: Proxy) -> Complex:
        numbers, length = self.numbers, self.template.length
        match self.template.reads:
            case "real":
                return numbers.named(self._element("source", line, position), number(0, Numeric(self.pair.scalar)))
            case "pairs":
                return numbers.named(*(self._element("source", line, 2 * position + part) for part in range(2)))
            case "tangled":
                own, opposite = (self._complex(line, at, position.eq(0)) for at in (position, length - position))
                return numbers.untangled(own, opposite, self.twiddle(position + length))
            case "mirrored":
                other = self.code.declare("other", self._given["mirror"] - position)
                # Bluestein's padding lies beyond the mirror, and is sent to where zeros are read.
                nearer = choose(other > 0, self.at_most(position, other), self._given["given"])
                value = self._complex(line, self.code.declare("nearer", nearer), position.eq(0).or_(position.eq(other)))
                return numbers.named(value.real, choose(other < position, -value.imag, value.imag))
        return self._complex(line, position)

    def _complex(self, line: Line, position: Proxy, is_real: Proxy | None = None) -> Complex:
        value = self.unpacked(self._element("source", line, position))
        if self.template.has_factor:
            real, imag = self.unpacked(self._element("factor", line, position))
            value = self.numbers.times(value, self.numbers.named(real, imag * self._given["factor_sign"]))
        imag = value.imag * self._given["sign"]
        return self.numbers.named(value.real, imag if is_real is None else choose(is_real, 0, imag))

    def _element(self, array: str, line: Line, position: Proxy) -> Proxy:
        element = self._place(array, line, position)
        return choose(position < self._given["given"], element, 0) if self.template.is_padded else element

    def _place(self, array: str, line: Line, position: Proxy) -> Proxy:
        return self._given[array][line[array] + position * self._given[f"{array}_stride"]]

    # Stores

    def store(self, line: Line, index: Proxy, value: Complex) -> None:
        """Output `index` of this pass's transform."""
        code, template, given = self.code, self.template, self._given
        if template.split_axis is not None:
            index = (line["piece"] - line["phase"]) * template.length + line["phase"] + index * given["done"]
        position = code.declare("position", index)
        with code.if_(position < line["kept"]):
            if template.weighs_output:
                value = self.numbers.times(value, self.unpacked(given["weights_out"][position]).conjugate())
            real, imag = value.real * given["real_scale"], value.imag * given["imag_scale"]
            if template.writes == "pairs":
                code.assign(self._place("target", line, 2 * position), real)
                code.assign(self._place("target", line, 2 * position + 1), imag)
            else:
                element = real if template.writes == "real" else vector(self.pair, real, imag)
                code.assign(self._place("target", line, position), element)
