"""Short transforms as straight-line code, on scalars and vectors alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pipeline.frontend.resolve.compute.fourier.tables import roots
from pipeline.ir.kernel.build import BlockBuilder, Proxy, builtin, number


class Complex(NamedTuple):
    real: Proxy
    imag: Proxy

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def quarter_turned(self) -> Complex:
        """Times -1j."""
        return Complex(self.imag, -self.real)


class ComplexWriter:
    """Gives each result variables of its own. Multiply-adds are written out, so that no compiler chooses them."""

    def __init__(self, code: BlockBuilder, has_fma: bool) -> None:
        self._code, self._has_fma = code, has_fma

    def named(self, real: Proxy, imag: Proxy) -> Complex:
        return Complex(self._code.declare("re", real), self._code.declare("im", imag))

    def plus(self, a: Complex, b: Complex) -> Complex:
        return self.named(a.real + b.real, a.imag + b.imag)

    def minus(self, a: Complex, b: Complex) -> Complex:
        return self.named(a.real - b.real, a.imag - b.imag)

    def times(self, a: Complex, b: Complex) -> Complex:
        return self.named(self._fma(a.real, b.real, -(a.imag * b.imag)), self._fma(a.real, b.imag, a.imag * b.real))

    def _fma(self, a: Proxy, b: Proxy, c: Proxy) -> Proxy:
        return builtin("fma", a.type, a, b, c) if self._has_fma else a * b + c

    def untangled(self, own: Complex, opposite: Complex, root: Complex) -> Complex:
        """Twice an element of a real line's spectrum, from two of its pairs' spectrum. Of conjugates, the way back."""
        odd = self.times(self.minus(own, opposite.conjugate()), root)
        return self.plus(self.plus(own, opposite.conjugate()), odd.quarter_turned())

    def transformed(self, values: Sequence[Complex]) -> list[Complex]:
        length = len(values)
        if length <= 2:
            return list(values) if length == 1 else [self.plus(*values), self.minus(*values)]
        radix = next(each for each in (4, *range(2, length + 1)) if length % each == 0 and (each, length) != (4, 4))
        if radix == length:
            return self._of_prime(values)
        parts = [self.transformed(values[first::radix]) for first in range(radix)]
        columns = [
            self.transformed([self._rotated(part[k], q * k, length) for q, part in enumerate(parts)])
            for k in range(length // radix)
        ]
        return [column[q] for q in range(radix) for column in columns]

    def _rotated(self, value: Complex, power: int, order: int) -> Complex:
        if 4 * power % order == 0:
            for _ in range(4 * power // order):
                value = value.quarter_turned()
            return value
        root, type = complex(roots(power, order)), value.real.type
        return self.times(value, Complex(number(root.real, type), number(root.imag, type)))

    def _of_prime(self, values: Sequence[Complex]) -> list[Complex]:
        """Elements k and -k share their cosines and sines, in the input and in the output."""
        prime, half = len(values), range(1, len(values) // 2 + 1)
        sums = [self.plus(values[k], values[-k]) for k in half]
        differences = [self.minus(values[k], values[-k]) for k in half]
        results = [self._weighted(sums, [1.0] * len(sums), values[0])] * prime
        for k in half:
            weights = roots([k * each for each in half], prime)
            even = self._weighted(sums, weights.real.tolist(), values[0])
            odd = self._weighted(differences, (-weights.imag).tolist(), None).quarter_turned()
            results[k], results[-k] = self.plus(even, odd), self.minus(even, odd)
        return results

    def _weighted(self, values: Sequence[Complex], weights: Sequence[float], start: Complex | None) -> Complex:
        totals = []
        for part in range(2):
            total = start[part] if start else values[0][part] * weights[0]
            for value, weight in list(zip(values, weights, strict=True))[0 if start else 1 :]:
                term = value[part]
                total = total + term if weight == 1 else self._fma(term, number(weight, term.type), total)
            totals.append(total)
        return self.named(*totals)
