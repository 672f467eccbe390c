"""Views: a strided window on a buffer, as NumPy has them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import gcd, prod

from pipeline.expr.values import UNKNOWN, Apply, Late, Size, multiply, product
from pipeline.support.dtypes import ElementType, Numeric, Shape


@dataclass(frozen=True, slots=True)
class View:
    """Offsets and strides count bytes. Whatever values they take, the view stays within the bytes `span`."""

    buffer: str
    element: ElementType
    shape: tuple[Size, ...]
    strides: tuple[Size, ...]
    offset: Size
    span: tuple[int, int]

    @staticmethod
    def whole(buffer: str, element: ElementType, shape: Shape) -> View:
        nbytes = prod(shape) * element.itemsize
        return View(buffer, element, shape, dense_strides(shape, element.itemsize), 0, (0, nbytes))

    @property
    def is_unknown(self) -> bool:
        """Whether it hangs on an absent input or a mistake, as its element then may too. No graph holds such a view."""
        return self.offset is UNKNOWN

    @property
    def size(self) -> Size:
        return product(self.shape)

    @property
    def nbytes(self) -> Size:
        return multiply(self.size, UNKNOWN if self.is_unknown else self.element.itemsize)

    @property
    def scalar(self) -> str:
        assert isinstance(self.element, Numeric)
        return self.element.scalar

    @property
    def sizes(self) -> tuple[Size, ...]:
        return (self.offset, *self.shape, *self.strides)

    @property
    def fixed(self) -> bool:
        """Whether it is the same window every time."""
        return not any(isinstance(size, Late) for size in self.sizes)

    @property
    def fills_span(self) -> bool:
        """Whether every byte of the span is always part of it. A view that moves has a wider span than that."""
        if self.element is UNKNOWN:
            return False
        nbytes = self.element.itemsize
        for size in self.shape:
            if not isinstance(size, int):
                return False
            nbytes *= size
        return nbytes == self.span[1] - self.span[0]

    @property
    def contiguous(self) -> bool:
        dense = dense_strides(self.shape, self.element.itemsize)
        return 0 in self.shape or all(
            size == 1 or stride == wanted for size, stride, wanted in zip(self.shape, self.strides, dense, strict=True)
        )

    def overlaps(self, other: View) -> bool:
        return self.buffer == other.buffer and self.span[0] < other.span[1] and other.span[0] < self.span[1]

    def narrowed(self) -> View:
        """The same view, with the tightest span that is known."""
        if not self.fixed:
            return self
        assert isinstance(self.offset, int)
        low = high = self.offset
        if 0 in self.shape:
            return replace(self, span=(low, low))
        for size, stride in zip(self.shape, self.strides, strict=True):
            assert isinstance(size, int) and isinstance(stride, int)
            reach = (size - 1) * stride
            low, high = low + min(reach, 0), high + max(reach, 0)
        return replace(self, span=(low, high + self.element.itemsize))

    def as_scalars(self) -> View:
        """The view with a vector's lanes as its last axis."""
        if not isinstance(self.element, Numeric) or self.element.lanes == 1:
            return self
        scalar = Numeric(self.element.scalar)
        return replace(
            self, element=scalar, shape=(*self.shape, self.element.lanes), strides=(*self.strides, scalar.itemsize)
        )


def dense_strides(shape: tuple[Size, ...], itemsize: int) -> tuple[Size, ...]:
    strides: list[Size] = []
    stride: Size = itemsize
    for size in reversed(shape):
        strides.append(stride)
        stride = multiply(stride, size)
    return tuple(reversed(strides))


def known_factor(size: Size) -> int:
    """A number that divides `size` whatever its value; 0 if it is always 0."""
    if isinstance(size, int):
        return abs(size)
    if isinstance(size, Apply) and size.operation in ("*", "+"):
        factors = [known_factor(operand) for operand in size.operands]
        return prod(factors) if size.operation == "*" else gcd(*factors)
    return 1
