"""Seeded random specs, as plain dictionaries. All data is uint32, so that every result is exact."""

import json
import random
from dataclasses import dataclass, field

from support import write_spec

KERNELS = """
#define EACH size_t i = get_global_id(0)
kernel void blend(global uint *a, global uint *b, global uint *dst, uint k) { EACH; dst[i] = a[i] * 3 + b[i] + k; }
kernel void bump(global uint *dst, global uint *idle, uint k) { EACH; dst[i] = dst[i] * 5 + k; }
kernel void odd(global uint *src, global uint *dst) { EACH; if (src[i] & 1) dst[i] = src[i]; }
kernel void flip(global uint *src, global uint *dst, uint n) { EACH; dst[i] = src[n - 1 - i] + 1; }
kernel void tally(global uint *src, global uint *dst) { EACH; if (i % 64 == 0) atomic_add(dst, src[i]); }
"""
HOST_STEPS = """
def stir(src, dst, k):
    dst[:] = dst * 7 + src + k
"""


def _vector(**keys):
    return {"dtype": "uint32", "shape": "n", **keys}


def _launch(kernel, **args):
    return {"kernel": kernel, "args": args, "global": "n"}


def _part(buffers, *tasks):
    ends = {"x": {"input": True}, "y": {"like": "x", "output": True}}
    params = {"n": "x.size", "k": 1}
    return {"params": params, "kernels": {"all": {"file": "all.cl"}}, "buffers": ends | buffers, "tasks": list(tasks)}


PARTS = {
    "partial.toml": _part({}, _launch("odd", src="x", dst="y")),
    "writes_input.toml": _part(
        {"t": _vector()}, _launch("bump", dst="x", idle="t", k="k"), _launch("blend", a="x", b="t", dst="y", k="k")
    ),
    "loops.toml": _part(
        {"t": _vector(random={"seed": 1, "high": 99}), "c": _vector(random={"seed": 2, "high": 99})},
        {"for": "p in range(k % 3)", "body": [_launch("blend", a="x", b="t", dst="y", k="p"), {"swap": ["t", "y"]}]},
        _launch("odd", src="c", dst="y"),
    ),
}


@dataclass
class Recipe:
    """`compute` weighs those tasks against 11 of other kinds. With none, a graph needs no build of its own."""

    n: int = 128
    compute: int = 8
    devices: dict = field(default_factory=dict)
    tasks: int = 12


def random_spec(seed, recipe):
    return _Generator(seed, recipe).spec()


def write(folder, spec):
    files = {"all.cl": KERNELS, "steps.py": HOST_STEPS, **{name: toml(part) for name, part in PARTS.items()}}
    return write_spec(folder, toml(spec), files)


def toml(spec):
    def inline(value):
        if isinstance(value, dict):
            return "{ " + ", ".join(f"{key} = {inline(item)}" for key, item in value.items()) + " }"
        if isinstance(value, list):
            separator = ",\n" if value and isinstance(value[0], dict) else ", "
            return "[" + separator.join(map(inline, value)) + "]"
        return json.dumps(value)

    return "".join(f"{key} = {inline(value)}\n" for key, value in spec.items())


class _Generator:
    def __init__(self, seed, recipe):
        self.random = random.Random(seed)
        self.recipe = recipe
        self.vectors = [f"v{number}" for number in range(self.random.randint(3, 9))]
        self.recent = [self.vectors[0]]
        self.indices = []
        self.count = 0

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def spec(self):
        shapes = dict.fromkeys(self.vectors, "n") | {"long": "2 * n", "rows": [2, "n"], "few": 4}
        buffers = {name: {"dtype": "uint32", "shape": shape, **self.start(name)} for name, shape in shapes.items()}
        tasks = self.tasks(self.random.randint(2, self.recipe.tasks))
        for name, buffer in buffers.items():
            if name == self.recent[-1] or self.chance(0.35):
                buffer["output"] = True
        return {
            "params": {"n": self.recipe.n},
            "devices": self.recipe.devices,
            "kernels": {"all": {"file": "all.cl"}},
            "buffers": buffers,
            "tasks": [{"let": {"x": 1, "y": 2}}, *tasks],
        }

    def start(self, name):
        if name == "v0":
            return {"input": True}
        drawn = {"random": {"seed": self.random.randrange(99), "high": 1000}}
        filled = {"fill": self.pick(7, "i * 3 + 1")} if self.recipe.compute else {}
        return self.pick({}, {}, {}, {"input": True}, drawn, filled)

    # Values

    def number(self):
        """A small host value, which may be known only during the run."""
        element = self.pick("few[0]", "few[3]", f"{self.pick(*self.vectors)}[5]", "long[x % 9]", "rows[1, -1]")
        return self.pick("1", "2", "x", "y", f"{element} % 5", *self.indices, *self.indices)

    def window(self):
        """A view of n elements, and its buffer."""
        if self.chance(0.75):
            name = self.pick(*self.vectors)
            return name, name
        late = self.pick("x", *self.indices)
        halves = ["long[:n]", "long[n:]", "rows[0]", "rows[1]"]
        view = self.pick(*halves, "long[3 : n + 3]", f"long[{late} % 7 : {late} % 7 + n]", f"rows[{late} % 2]")
        return view, view.partition("[")[0]

    def target(self):
        view, name = self.window()
        self.recent = [*self.recent[-2:], name] if name in self.vectors else self.recent
        return view

    def source(self):
        return self.pick(*self.recent) if self.chance(0.5) else self.window()[0]

    def sources_and_target(self, count, in_place):
        """A kernel's work-items must not race, so its target overlaps a source wholly or not at all."""
        apart = [{"long[:n]", "long[n:]"}, {"rows[0]", "rows[1]"}]
        while True:
            sources, target = [self.source() for _ in range(count)], self.target()
            rivals = [view for view in sources if view.partition("[")[0] == target.partition("[")[0]]
            if all({view, target} in apart or (in_place and view == target) for view in rivals):
                return *sources, target

    # Tasks

    def tasks(self, count):
        kinds = [self.launch] * 6 + [self.swap, self.swap, self.let, self.python, self.use]
        kinds += [self.compute] * self.recipe.compute + [self.loop] * 2 * (len(self.indices) < 3)
        tasks = []
        for _ in range(count):
            task = self.pick(*kinds)()
            self.count += 1
            task["name"] = f"task{self.count}"
            if self.chance(0.2):
                task["when"] = self.pick("n < 0", "n > 0", *[f"({self.number()}) % 2 == 0"] * 4)
            if tasks and self.chance(0.15):
                task["after"] = [self.pick(*tasks)["name"]]
            if self.recipe.devices and self.chance(0.5):
                task["device"] = self.pick(*self.recipe.devices)
            tasks.append(task)
        return tasks

    def launch(self):
        kernel = self.pick("blend", "blend", "bump", "odd", "flip", "tally")
        if kernel == "blend":
            a, b, dst = self.sources_and_target(2, in_place=True)
            return _launch(kernel, a=a, b=b, dst=dst, k=self.number())
        if kernel == "bump":
            return _launch(kernel, idle=self.source(), dst=self.target(), k=self.number())
        if kernel == "tally":
            return _launch(kernel, src=self.source(), dst=self.pick("few", "few[3:]"))
        src, dst = self.sources_and_target(1, in_place=kernel == "odd")
        return _launch(kernel, src=src, dst=dst)

    def compute(self):
        return {"compute": "\n".join(self.statement() for _ in range(self.pick(1, 1, 2, 4)))}

    def statement(self):
        a, b, k = self.source(), self.source(), self.pick("3", "x", *self.indices)
        if self.chance(0.15):
            return f"few[{self.pick(0, 3, f'{k} % 4')}] = {self.pick('sum', 'max')}({a} ^ {b})"
        target = self.target()
        if self.chance(0.2):
            return self.pick(
                f"{target}[1:] = {a}[:-1]", f"{target}[::2] = {a}[1::2]", f"{target}[: {k}] = {a}[: {k}] + 1"
            )
        values = [f"{a} * 3 + {b}", f"{a} + {k}", f"{a} ^ ({b} >> 1)", a, k]
        return f"{target} = " + self.pick(*values, *values, f"{a}[::-1]", f"{a} + few[0]", f"{a} - min({b})")

    def swap(self):
        return {"swap": self.random.sample(self.vectors, 2)}

    def let(self):
        return {"let": {name: f"({self.number()} + 1) % 11" for name in self.pick("x", "y", "xy")}}

    def python(self):
        src, dst = self.sources_and_target(1, in_place=True)
        return {"python": "steps.py:stir", "args": {"src": src, "dst": dst, "k": self.number()}, "writes": ["dst"]}

    def use(self):
        x, y = self.fixed(self.source), self.fixed(self.target)
        return {"use": self.pick(*PARTS), "args": {"x": x, "y": y, "k": self.number()}}

    def fixed(self, draw):
        """A view whose size is known before the run."""
        while "% 7" in (view := draw()):
            pass
        return view

    def loop(self):
        index = f"t{len(self.indices)}"
        values = self.pick("range(0)", "range(1)", "range(2)", "range(3)", "[4, 1]", f"range(({self.number()}) % 4)")
        self.indices.append(index)
        task = {"for": f"{index} in {values}", "body": self.tasks(self.random.randint(1, 5))}
        if self.chance(0.4):
            task |= {"until": f"({self.number()}) % 3 == 1", "every": self.pick(1, 2, 3), "must_converge": False}
            if self.chance(0.4):
                # Long enough for the next pass to start ahead of the test.
                test = f"{self.recent[-1]}[5] % 4 + {index} > 6"
                task |= {"for": f"{index} in range(9)", "until": test, "every": 1}
        self.indices.pop()
        return task
