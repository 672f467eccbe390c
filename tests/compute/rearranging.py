"""Random expressions that move elements about, and NumPy's values for them."""

import numpy as np
from compute.reference import DTYPES, NUMPY, difference, results

FUNCTIONS = (
    "reshape ravel transpose swapaxes moveaxis flip expand_dims squeeze roll pad concatenate stack diff tile repeat "
    "take zeros ones full zeros_like ones_like array arange linspace geomspace nan_to_num"
)
NAMES = {**NUMPY, **{name: getattr(np, name) for name in FUNCTIONS.split()}}
SIZES = [1, 1, 2, 3, 4, 5, 7, 17, 19, 32]


def expected(text, arrays):
    with np.errstate(all="ignore"):
        return np.asarray(eval(text, dict(NAMES), dict(arrays)))


def compare(folder, expressions, inputs, late=None, **options):
    found = results(folder, expressions, inputs, late, **options)
    wanted = [np.atleast_1d(expected(text, inputs | (late or {}))) for text in expressions]
    wrong = list(filter(None, map(difference, expressions, found, wanted)))
    assert expressions and not wrong, "\n".join(wrong)


class RandomExpressions:
    def __init__(self, seed):
        self.random, self.inputs = np.random.default_rng(seed), {}

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def named(self, array):
        self.inputs[name := f"a{len(self.inputs)}"] = array
        return name

    def array(self, shape, dtype):
        values = self.random.integers(0, 2 if dtype == "bool" else 100, shape).astype(dtype)
        if values.dtype.kind == "c":
            values += 1j * self.random.integers(0, 100, shape)
        if values.dtype.kind == "f":
            values[self.random.random(shape) < 0.1] = np.nan
        return self.named(values)

    def indices(self, size, shape):
        dtype = self.pick(["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"])
        size = min(size, 127)
        return self.named(self.random.integers(0 if dtype[0] == "u" else -size, size, shape).astype(dtype))

    def expression(self, dtype, depth):
        shape = [10_000]
        while np.prod(shape) > 2000:
            shape = [self.pick(SIZES) if self.random.random() > 0.03 else 0 for _ in range(self.random.integers(1, 7))]
        text = self.array(shape, dtype)
        while depth:
            shape = expected(text, self.inputs).shape
            longer = self.wrapped(text, shape)
            try:
                value = expected(longer, self.inputs)
            except (ValueError, IndexError, TypeError):
                continue
            if 0 < value.ndim <= 6 and value.size < 20_000:
                text, depth = longer, depth - 1
        return text

    def wrapped(self, a, shape):
        ndim, number = len(shape), lambda low, high: int(self.random.integers(low, high))
        axis = number(-ndim, ndim)
        axes = tuple(self.random.permutation(ndim).tolist())
        match self.pick(["shape", "flip", "roll", "pad", "join", "index", "index", "mix", "repeat"]):
            case "shape":
                new = self.random.permutation(shape).tolist()
                merged = (*shape[: axis % ndim], -1, *shape[axis % ndim + 2 :])
                forms = [".T", f".transpose{axes}", f".reshape({new})", f".reshape{merged}", ".reshape(2, -1)"]
                return a + self.pick(forms)
            case "flip":
                return self.pick([f"flip({a})", f"flip({a}, {axis})", f"diff({a}, {number(0, 4)}, axis={axis})"])
            case "roll":
                shifts = tuple(number(-40, 40) for _ in axes)
                return f"roll({a}, " + self.pick([f"{shifts[0]})", f"{shifts[0]}, {axis})", f"{shifts}, axis={axes})"])
            case "pad":
                widths = [(self.pick([0, 0, 1, 2, 9]), self.pick([0, 0, 1, 5])) for _ in shape]
                values = f"constant_values={[(number(0, 2), number(0, 9)) for _ in shape]}"
                return (
                    f"pad({a}, {widths}, " + self.pick([values, "'edge'", "'reflect'", "'symmetric'", "'wrap'"]) + ")"
                )
            case "join":
                function, other = self.pick(["stack", "concatenate"]), list(shape)
                pieces = [a]
                for _ in range(self.pick([0, 1, 1, 2, 5])):
                    other[axis] = shape[axis] if function == "stack" else number(0, 6)
                    pieces.insert(number(0, len(pieces) + 1), self.array(other, self.pick(DTYPES)))
                return f"{function}([{', '.join(pieces)}], axis={axis})"
            case "index":
                picked, parts = [self.pick(SIZES[:8]) for _ in range(number(1, 3))], []
                for size in shape:
                    forms = [":", ":", "::-1", "1:", ":-1:2"]
                    if size:
                        own = [self.pick([1, each, each]) for each in picked][number(0, len(picked)) :]
                        forms += [str(number(-size, size)), *[self.indices(size, own)] * 3]
                    parts += [self.pick(forms), *["None"] * (self.random.random() < 0.1)]
                start = number(0, 2 * len(parts))
                parts[start : start + number(0, 2)] = ["..."]
                return f"{a}[{', '.join(parts)}]"
            case "mix":
                other = self.array([self.pick([1, size]) for size in shape[axis:]], "int32")
                return self.pick([f"({a} + {other})", f"({a} * arange({shape[-1]}))", f"({a} != {other})"])
        return self.pick([f"tile({a}, (2, {number(1, 4)}))", f"repeat({a}, 3, axis={axis})"])


def random_case(seed, dtypes, depth):
    maker = RandomExpressions(seed)
    expressions = [maker.expression(dtype, depth) for dtype in dtypes]
    used = {name for text in expressions for name in compile(text, "", "eval").co_names}
    return expressions, {name: array for name, array in maker.inputs.items() if name in used}
