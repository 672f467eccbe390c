"""Seeded specs with a loop of users' kernels, and all that a loop's body may hold."""

import json
import random
from pathlib import Path

KERNELS = Path(__file__).with_name("kernels.cl")
HOST_STEPS = Path(__file__).with_name("host_steps.py")
HEAD = f"""
kernels.k.file = {json.dumps(str(KERNELS))}
[buffers]
a = {{ dtype = "float32", shape = [1024], random = {{ seed = 1 }}, output = true }}
b = {{ like = "a", output = true }}
c = {{ like = "a", fill = "i / 1024", output = true }}
h = {{ dtype = "uint32", shape = [1024], output = true }}
counts = {{ dtype = "int32", shape = [4], output = true }}
limit = {{ dtype = "float32", values = [0.5] }}
total = {{ dtype = "float32", shape = [1], output = true }}
whole = {{ dtype = "int64", shape = [4], output = true }}
real = {{ dtype = "float64", shape = [4], output = true }}
"""


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + " }"
    return "[" + ", ".join(map(toml, value)) + "]" if isinstance(value, list) else json.dumps(value)


def spec_of(tasks):
    return f"tasks = {toml(tasks)}\n{HEAD}"


class LoopMaker:
    """On a device that is not `lenient`, kernels with barriers all have groups of 64."""

    def __init__(self, seed, lenient, with_barriers=True):
        self.left_out = () if with_barriers else ("group_sums", "shrink", "turn_tiles")
        self.random, self.lenient, self.indices = random.Random(seed), lenient, []

    def spec(self):
        start = {"let": {"k": 3, "x": self.pick(0.25, 0.25, 1)}}
        end = {"kernel": "note", "args": ["whole", "real", 3, "k", "x"], "global": 1}
        return spec_of([start, self.loop(), end])

    def spec_with_host_work(self):
        """Work on a host thread and on other lanes comes before and after, and perhaps all of it is in a host loop."""
        first, second = self.random.sample("abc", 2)
        tasks = [
            {"python": f"{HOST_STEPS}:halve_late", "args": {"data": first}, "writes": [first]},
            {"compute": f"{second} = {second} + 0.125"},
            *(self.loop() for _ in range(self.pick(1, 1, 2))),
            {"python": f"{HOST_STEPS}:note_types", "args": {"seen": "whole", "k": "k", "x": "x"}, "writes": ["whole"]},
        ]
        start = {"let": {"k": 3, "x": self.pick(0.25, 0.25, 1)}}
        return spec_of([start, *self.pick(tasks, [{"for": "again in range(3)", "body": tasks}])])

    def pick(self, *choices):
        return self.random.choice(choices)

    def integer(self):
        t = self.pick(*self.indices)
        return self.pick(t, "k", f"({t} * 7 + k) % 13", f"abs(k - {t}) // 2", "counts[1] % 5", f"[4, 1, 9][{t} % 3]")

    def real(self):
        t = self.indices[0]
        return self.pick("x", f"x * 0.5 + {t} / 8", f"sin({t} * 0.1)", "total[0] / 1024", f"b[{self.integer()}]", 0.75)

    def condition(self):
        return self.pick(f"{self.integer()} % 2 == 0", f"{self.real()} < 0.6 or k == 2", f"{self.integer()} > 2")

    def loop(self):
        depth = len(self.indices)
        index = "tuv"[depth]
        late = (
            [f"range({self.integer()} % 4)", f"range({self.integer()} % 5, -1, -2)"] if depth else ["range(40, 0, -3)"]
        )
        values = self.pick("range(3)" if depth else "range(17)", "[5, 0, 2, 2]", *late)
        self.indices.append(index)
        body = [self.launch(), *(self.task() for _ in range(self.random.randint(1, 5 - depth)))]
        self.random.shuffle(body)
        loop = {"for": f"{index} in {values}", "body": body}
        if self.random.random() < 0.4:
            loop["until"] = f"{index} % 3 == 2 and ({self.condition()})"
            loop |= {"every": self.pick(1, 1, 3), "must_converge": self.random.random() < 0.15}
        self.indices.pop()
        return loop

    def task(self):
        first, second = self.random.sample("abc", 2)
        task = self.pick(
            self.launch,
            self.launch,
            self.loop if len(self.indices) < 3 else self.launch,
            lambda: {"swap": [first, second]},
            lambda: {"let": {"k": f"({self.integer()} + 1) % 100", "x": f"min({self.real()} + 0.0, 2.0)"}},
            lambda: {"compute": f"total = {self.pick('max', 'sum')}(abs({first} - {second}))"},
            lambda: {"compute": f"{first} = {second} / (3 + {self.real()}) + sqrt(abs({first}))"},
            lambda: {"compute": f"{first}[{self.indices[0]}:{self.indices[0]} + 70] = {second}[1:71]"},
            lambda: {"compute": "counts = 0"},
        )()
        return task | {"when": self.condition()} if self.random.random() < 0.25 else task

    def launch(self):
        pair, group = self.random.sample("abc", 2), self.pick(16, 24, 32, 64, 96, 256) if self.lenient else 64
        groups = self.pick(1, 4, f"{self.integer()} % 4")
        choices = [
            {"kernel": "mix_in", "args": [*pair, self.real(), self.integer()], "global": self.pick(1024, 1031, 7)},
            {
                "kernel": "mix_in",
                "args": [*pair, self.real(), 1],
                "global": f"1024 - 8 * {self.integer()}",
                "offset": self.integer(),
            },
            {
                "kernel": "plane",
                "args": [*pair, {"gain": 0.7, "shift": 33, "bias": [1, 0.3]}],
                "global": [32, self.pick(32, f"2 * ({self.integer()} % 16)")],
            }
            | self.pick({}, {"local": [4, 2]}),
            {"kernel": "ids", "args": ["h", self.integer()], "global": self.pick([8, 6, 4], [48], [16, 4])},
            {
                "kernel": "ids",
                "args": ["h", "local_size[0]"],
                "groups": [groups, 2, 3],
                "local": [3, 1, 2],
                "offset": [1, self.integer(), 2],
            },
            {"kernel": "group_sums", "args": [*pair, {"local": "local_size[0]"}], "groups": groups, "local": group},
            {"kernel": "group_sums", "args": [*pair, {"local": group}], "groups": 1, "local": group},
            {"kernel": "shrink", "args": [*pair, self.integer()], "groups": groups, "local": 64},
            {"kernel": "mix_in", "args": [*pair, "x", 5], "global": f"1024 / 2 ** ({self.integer()} % 4)"},
            {"kernel": "turn_tiles", "args": [*pair, self.integer()], "global": [32, 32], "local": [8, 8]},
            {"kernel": "tally", "args": [f"{pair[0]}[3:]", "counts", "limit", [self.real(), 0.1]], "global": 1000},
        ]
        return self.pick(*(choice for choice in choices if choice["kernel"] not in self.left_out))
