"""What a kernel's integer arguments are for: judged by their use, and failing that by their names."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pipeline.clang.terms import leaves
from pipeline.dtypes import Numeric
from pipeline.ir.effects import RANGE_AXES, Branch, Effect, Loop, Term, Touch, all_effects
from pipeline.ir.footprints.linear import COMPARISONS
from pipeline.ir.kernels import Kernel

_AXIS_WORDS = (
    {"width", "w", "nx", "cols", "columns", "ncols", "sizex", "dimx", "xsize", "xdim"},
    {"height", "h", "ny", "rows", "nrows", "sizey", "dimy", "ysize", "ydim"},
    {"depth", "d", "nz", "slices", "sizez", "dimz", "zsize", "zdim"},
)
_SIZE_WORDS = {"n", "m", "size", "count", "len", "length", "num", "total", "dim", "numel", "elements", "bins", "nbins"}
_WINDOW_WORDS = {"radius", "halo", "window", "filter", "kernel", "ksize", "mask", "taps", "channels", "patch"}
_ORIGIN_WORDS = {"offset", "off", "start", "begin", "first", "shift", "base", "origin"}
_PITCH_WORDS = {"pitch", "stride", "ld", "lda", "ldb", "ldc"}
_OWN_EXTENTS = {1: ("n",), 2: ("width", "height"), 3: ("width", "height", "depth")}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_WINDOW = 3

Product = tuple[str, ...]  # of sizes, by name


@dataclass(frozen=True)
class Roles:
    extents: tuple[Product, ...]  # of the range, dimension 0 first
    sizes: tuple[str, ...]  # arguments, and names made up for the extents that no argument gives
    windows: tuple[str, ...]  # small sizes, such as a filter's
    pitches: dict[str, Product]  # arguments that are the length of a row
    fixed: dict[str, int]  # a harmless value for the windows and all other integers


def roles_of(kernel: Kernel, dimensions: int) -> Roles:
    integers = [each for each in kernel.parameters if each.kind == "value" and _is_integer(each.type)]
    names = [each.name for each in integers if each.type and each.type.itemsize > 1]
    effects = list(all_effects(kernel.footprint.effects)) if kernel.footprint else []
    origins = [name for name in names if _words(name) & _ORIGIN_WORDS]
    windows = [name for name in names if _words(name) & _WINDOW_WORDS and name not in origins]
    free = [name for name in names if name not in (*origins, *windows)]
    named = [name for name in free if _words(name) & _SIZE_WORDS.union(*_AXIS_WORDS)]
    extents = _extents(kernel, dimensions, effects, free, named)

    in_range = [name for extent in extents for name in extent]
    strides = {name for name in free if _is_row_length(name, effects)}
    steps = {name for name in free if _words(name) & _PITCH_WORDS and name not in in_range}
    strides, row_steps = strides - steps, strides & steps
    # Beside a row length of another name, a "stride" is a step between elements.
    pitches = {
        name: extents[0]
        for name in free
        if dimensions > 1 and name in row_steps and not (strides and dimensions == 2 and "stride" in _words(name))
    }
    limits = {name for effect in effects if isinstance(effect, Loop) for name in _arguments(effect.limit)} - steps
    # A loop from -r to r is a window's, whatever r is called.
    windows += [name for name in free if name not in (*in_range, *steps) and _starts_a_loop(name, effects)]
    others = [name for name in free if name in {*named, *limits, *strides} and name not in (*pitches, *windows)]
    sizes = tuple(dict.fromkeys([*in_range, *others]))
    fixed = {
        each.name: 0 if each.name in origins else _WINDOW if each.name in windows else 1
        for each in integers
        if each.name not in (*sizes, *pitches)
    }
    return Roles(extents, sizes, tuple(windows), pitches, fixed)


def _extents(
    kernel: Kernel, dimensions: int, effects: list[Effect], free: list[str], named: list[str]
) -> tuple[Product, ...]:
    found: dict[int, Product] = {}
    for effect in effects:
        for axis, bound in _guards(effect):
            if set(bound) <= set(free):
                found.setdefault(axis, tuple(sorted(bound, key=_named_axis)))

    def take(axis: int, candidates: list[str]) -> None:
        unused = [name for name in candidates if not any(name in extent for extent in found.values())]
        if unused:
            found.setdefault(axis, (unused[0],))

    if dimensions > 1:
        for axis in range(dimensions):
            take(axis, [name for name in free if _words(name) & _AXIS_WORDS[axis]])
        take(0, [name for name in free if _is_row_length(name, effects) and "stride" not in _words(name)])
    plain = [name for name in named if _words(name) & _SIZE_WORDS]
    if dimensions == 1 and plain:
        take(0, [name for name in plain if not _is_row_length(name, effects)])
    elif dimensions == 1:
        take(0, [name for name in named if _words(name) & _AXIS_WORDS[1] and not _is_row_length(name, effects)])
    for axis in range(dimensions):
        if axis not in found and dimensions > 1 and len(named) == 1 and plain:
            found[axis] = (plain[0],)  # the side of a square
        elif axis not in found:
            own = _OWN_EXTENTS[dimensions][axis]
            while any(own == parameter.name for parameter in kernel.parameters):
                own += "_items"
            found[axis] = (own,)
    return tuple(found[axis] for axis in range(dimensions))


def _named_axis(name: str) -> int:
    return next((axis for axis, words in enumerate(_AXIS_WORDS) if _words(name) & words), RANGE_AXES)


def _guards(effect: Effect) -> Iterator[tuple[int, Product]]:
    """Each axis that a test such as `x < width` or `i >= rows * cols` holds against a size."""
    pairs: list[tuple[Term, ...]] = []
    if isinstance(effect, Branch):
        pairs = [term.operands for term in _subterms(effect.condition) if term.operator in COMPARISONS]
    elif isinstance(effect, Loop):
        pairs = [(effect.counter, effect.limit)]
    for pair in pairs:
        for position, bound in (pair, pair[::-1]):
            axes, factors = _axes(position), _arguments(bound)
            is_product = len(factors) == 1 or any(_is_product_of(term, factors) for term in _subterms(bound))
            if len(axes) == 1 and not _arguments(position) and not _axes(bound) and factors and is_product:
                yield min(axes), factors


def _is_product_of(term: Term, factors: Product) -> bool:
    operators = {each.operator for each in _subterms(term)}
    return _arguments(term) == factors and operators <= {"*", "convert", "argument"}


def _is_row_length(name: str, effects: list[Effect]) -> bool:
    """Whether an address has `name` times a work-item's position, plus another position."""
    for effect in effects:
        if not isinstance(effect, Touch):
            continue
        if len({leaf.value for leaf in leaves(effect.offset) if leaf.operator == "axis"}) < 2:
            continue
        for product in (term.operands for term in _subterms(effect.offset) if term.operator == "*"):
            for factor, position in (product, product[::-1]):
                if _arguments(factor) == (name,) and not _axes(factor) and _axes(position):
                    return True
    return False


def _starts_a_loop(name: str, effects: list[Effect]) -> bool:
    loops = (effect for effect in effects if isinstance(effect, Loop))
    return any(name in _arguments(loop.counter) and name in _arguments(loop.limit) for loop in loops)


def _subterms(term: Term) -> Iterator[Term]:
    yield term
    for operand in term.operands:
        yield from _subterms(operand)


def _axes(term: Term) -> set[int]:
    return {leaf.value for leaf in leaves(term) if leaf.operator == "axis" and leaf.value < RANGE_AXES}


def _arguments(term: Term) -> Product:
    return tuple(dict.fromkeys(leaf.name for leaf in leaves(term) if leaf.name))


def strides_of(kernel: Kernel, pointer: str) -> set[str]:
    """The arguments that a pointer's addresses are worked out from."""
    effects = all_effects(kernel.footprint.effects) if kernel.footprint else ()
    touches = [effect for effect in effects if isinstance(effect, Touch) and effect.parameter == pointer]
    return {name for touch in touches for name in _arguments(touch.offset)}


def _words(name: str) -> set[str]:
    words = [word.lower() for word in _WORD.findall(name)]
    return {*words, "".join(words)}


def _is_integer(element: object) -> bool:
    return isinstance(element, Numeric) and element.lanes == 1 and "int" in element.scalar
