"""Seeded specs with a chain of users' kernels and statements. None has a race, so each has one right result."""

import json
import random
from pathlib import Path

from folding.random_loops import toml

KERNELS = json.dumps(str(Path(__file__).with_name("kernels.cl")))
OWN_LINES = [
    "scale",
    "scale",
    "shift",
    "shift",
    "bend",
    "divide",
    "wave",
    "add_to",
    "twice",
    "if_large",
    "ramp",
    "walked",
]
OTHER_LINES = ["next", "next", "around", "mirror", "scatter", "gather", "first", "strided"]
OWN_PLANES = ["product", "tilt", "inside"]
STENCILS = ["rows", "columns", "crossed", "hollow", "wrapped", "spilling", "brightest", "smoothed"]
STATEMENTS = [
    "{dst} = {src} * 0.7",
    "{dst} = {src} + {other}",
    "{dst} = where({src} > 0.5, {src} / 3, sqrt(abs({other})))",
    "{dst}[1:-1, 2:] = {src}[2:, :-2] * 0.9",
    "{dst} = {src} - {other}[0]",
    "{dst}[:3] = 0.25",
    "total = max({src})",
]


class ChainMaker:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.w, self.h = self.pick(24, 37, 64), self.pick(18, 21, 36)
        self.n, self.last, self.in_loop = self.w * self.h, "a", False
        self.theme = self.pick(self.own_line, self.own_plane, self.stencil, self.stencil, self.solid)

    def pick(self, *choices):
        return self.random.choice(choices)

    def sometimes(self, chance):
        return self.random.random() < chance

    def spec(self):
        self.in_loop = self.sometimes(0.25)
        tasks = [task for _ in range(self.random.randint(3, 7)) for task in self.tasks()]
        outputs = {self.last, *self.random.sample("abcde", self.pick(0, 0, 1, 2))}
        if self.in_loop:
            swaps = [{"swap": self.random.sample("abcde", 2)}] * self.sometimes(0.6)
            tasks = [{"for": "t in range(3)", "body": tasks + swaps}]
        plane = {"dtype": "float32", "shape": [self.h, self.w]}
        buffers = {
            name: plane
            | ({"random": {"seed": ord(name)}} if name == "a" or self.sometimes(0.3) else {})
            | ({"output": True} if name in outputs else {})
            for name in "abcde"
        }
        buffers |= {
            "halves": plane | {"dtype": "float16"},
            "bytes": plane | {"dtype": "uint8"},
            "counts": {"dtype": "int32", "shape": [4], "output": True},
            "total": {"dtype": "float32", "shape": [1], "output": True},
        }
        programs = f'kernels.p.file = {KERNELS}\nkernels.q = {{ file = {KERNELS}, defines = {{ TWIST = "0.6f" }} }}'
        return f"tasks = {toml(tasks)}\nbuffers = {toml(buffers)}\n{programs}\n"

    def tasks(self):
        others = (
            self.own_line,
            self.own_plane,
            self.stencil,
            self.other_line,
            self.odd,
            self.odd,
            self.statement,
            self.statement,
        )
        tasks = (self.theme if self.sometimes(0.55) else self.pick(*others))()
        condition = {"when": "t != 1"} if self.in_loop and self.sometimes(0.15) else {}
        return [task | condition for task in tasks]

    def ends(self, may_be_one):
        src = self.last if self.sometimes(0.8) else self.pick(*"abcde")
        self.last = src if may_be_one and self.sometimes(0.2) else self.pick(*(each for each in "abcde" if each != src))
        return [src, self.last]

    def factor(self):
        return "0.3 + t / 7" if self.in_loop and self.sometimes(0.4) else self.pick(0.3, 0.7, -0.9, 1.0)

    def launch(self, kernel, arguments, sizes, **more):
        return [{"kernel": f"{self.pick('p', 'p', 'q')}.{kernel}", "args": arguments, "global": sizes, **more}]

    def line(self, kernel, buffers):
        sizes = self.pick(self.n, self.n, self.n, self.n + 19, self.n - 50)
        more = {"offset": 7} if self.sometimes(0.1) else {}
        return self.launch(kernel, [*buffers, self.factor(), self.n - self.pick(0, 0, 0, 11)], sizes, **more)

    def own_line(self):
        return self.line(self.pick(*OWN_LINES), self.ends(True))

    def other_line(self):
        return self.line(self.pick(*OTHER_LINES), self.ends(False))

    def plane(self, kernel, buffers):
        w, h = self.w, self.h
        more = self.pick(
            *[{"global": [w, h]}] * 5,
            {"global": [64, 40], "local": [8, 4]},
            {"global": [w - 2, h - 3], "offset": [1, 2]},
        )
        return self.launch(kernel, [*buffers, self.factor(), w, h], None, **more)

    def own_plane(self):
        return self.plane(self.pick(*OWN_PLANES), self.ends(True))

    def stencil(self):
        return self.plane(self.pick(*STENCILS, *STENCILS, "turned"), self.ends(False))

    def solid(self):
        kernel, rows = self.pick("solid", "layers"), self.h // 3
        return self.launch(kernel, [*self.ends(kernel == "solid"), self.factor(), self.w, rows], [self.w, rows, 3])

    def statement(self):
        src, dst = self.ends(True)
        return [{"compute": self.pick(*STATEMENTS).format(src=src, dst=dst, other=self.pick(*"abcde"))}]

    def odd(self):
        (src, dst), other, n, k = self.ends(False), self.pick(*"abcde"), self.n, self.factor()
        third = self.pick(*(each for each in "abcde" if each != dst))
        part = (self.h - 2) * self.w
        return self.pick(
            self.launch("blend", [src, other, dst, k, n], n),
            self.launch("split", [src, third, dst, k, n], n),
            self.launch("split", [src, dst, dst, k, n], n),
            self.launch("pairs", [src, dst, k, n], n // 2) + self.launch("pairs", [dst, third, k, n], n // 2),
            self.launch("quads", [src, dst, k, n], n // 4) + self.launch("quads", [dst, dst, k, n], n // 4),
            self.launch("grouped", [src, dst, k, n], -(-n // 32) * 32, local=32),
            self.launch("scale", [f"{src}[2:]", f"{dst}[:-2]", k, part], part),
            self.launch("shift", [f"{src}[:-2]", f"{dst}[2:]", k, part], part),
            self.launch("tally", [src, "counts", n], n) + self.launch("less_count", [src, "counts", dst, n], n),
            self.launch("to_half", [src, "halves", n], n) + self.launch("from_half", ["halves", dst, n], n),
            self.launch("to_byte", [src, "bytes", n], n) + self.launch("from_byte", ["bytes", dst, n], n),
        )
