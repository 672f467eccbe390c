"""Seeded specs over a few buffers of one shape. All values are small whole numbers, so every sum is exact."""

import json
import random

import numpy as np

NAMES = ("a", "b", "c", "d")
MODES = ("reflect", "constant", "nearest", "mirror", "wrap")


class RandomSpec:
    def __init__(self, seed):
        self.random = pick = random.Random(seed)
        self.ndim = pick.choice([1, 2, 2, 3])
        low, high = [(2000, 5000), (50, 110), (17, 31)][self.ndim - 1]
        self.shape = [pick.randint(low, high) for _ in range(self.ndim)]
        self.variables, self.small, self.temporaries = [], [], 0
        generator = np.random.default_rng(seed)
        self.inputs = {name: generator.integers(0, 100, self.shape, "int32") for name in NAMES[:2]}
        self.inputs["row"] = generator.integers(0, 9, self.shape[-1], "int32")
        tasks = [task for _ in range(pick.randint(1, 6)) for task in self.tasks(depth=0)]
        outputs = {*pick.sample(NAMES, pick.randint(1, 2)), self.latest}
        fill = pick.choice(["0", "i % 7", "i * 3 % 11 + 1"])
        starts = {"a": "input = true", "b": "input = true", "c": 'like = "a"', "d": f'like = "a", fill = "{fill}"'}
        lines = [f"{name} = {{ {start}, output = {json.dumps(name in outputs)} }}" for name, start in starts.items()]
        lines += ["row.input = true", *(f"{name}.output = true" for name in self.small)]
        self.text = "tasks = [\n" + ",\n".join(tasks) + "\n]\n[buffers]\n" + "\n".join(lines) + "\n"

    def tasks(self, depth, index="1"):
        pick = self.random
        kinds = [self.pointwise, self.shifted, self.shifted, self.layers, self.filter, self.filter, self.swap]
        kinds += [] if depth else [self.centred, self.strided, self.loop, self.measured, self.let]
        kinds += [self.moved, self.objects] if depth else [self.moved, self.objects, self.counted, self.table]
        tasks = pick.choice(kinds)(index)
        is_guarded = self.variables and len(tasks) == 1 and "when" not in tasks[0] and pick.random() < 0.3
        if is_guarded and not tasks[0].startswith("let") and "small" not in tasks[0]:
            tasks = [f'when = "{pick.choice(self.variables)} % 2", {tasks[0]}']
        return [f"{{ {task} }}" for task in tasks]

    def buffers(self, count):
        chosen = self.random.sample(NAMES, count)
        if hasattr(self, "latest") and self.latest not in chosen and count > 1:
            chosen[1] = self.latest
        self.latest = chosen[0]
        return chosen

    def pointwise(self, index):
        x, y, z = self.buffers(3)
        number = self.random.choice([index, *self.variables])
        return [f'compute = "{x} = ({self.random.choice([x, y])} * 3 + {z} + row + {number}) % 101"']

    def shifted(self, index):
        x, y = self.buffers(2)
        short = [self.random.choice([0, 1, 2, 5]) for _ in self.shape]

        def view(name):
            starts = [self.random.randint(0, less) for less in short]
            bounds = (f"{at}:{at + size - less}" for at, size, less in zip(starts, self.shape, short, strict=True))
            return f"{name}[{', '.join(bounds)}]"

        return [f'compute = "{view(x)} = ({view(y)} + {view(self.random.choice([x, y]))} * 2 + {index}) % 103"']

    def layers(self, index):
        x, y = self.buffers(2)
        axis = self.random.randrange(self.ndim)
        at = self.random.choice([0, self.shape[axis] - 1, self.random.randrange(self.shape[axis])])
        other = self.random.choice([at, abs(at - 1), self.shape[axis] - 1 - at])
        before = ":, " * axis
        return [f'compute = "{x}[{before}{at}] = {self.random.choice([x, y])}[{before}{other}] + 1"']

    def filter(self, index):
        pick, (x, y) = self.random, self.buffers(2)
        sizes = [pick.choice([1, 2, 3, 3, 4, 7]) for _ in self.shape]
        origins = [pick.randint(-(size // 2), (size - 1) // 2) for size in sizes]
        step = pick.choice(["maximum", "minimum", "uniform", "opening", "laplace"])
        window = "" if step == "laplace" else f"size = {sizes}, origin = {origins}, "
        return [f'use = "std:{step}", args = {{ src = "{y}", dst = "{x}", {window}mode = "{pick.choice(MODES)}" }}']

    def swap(self, index):
        return [f"swap = {json.dumps(self.buffers(2))}"]

    def reduction(self, name):
        axes = tuple(sorted(self.random.sample(range(self.ndim), self.random.randint(1, self.ndim))))
        function = self.random.choice(["sum", "max", "argmin"])
        return f"int32({function}({name}, axis={axes[0] if function == 'argmin' else axes}, keepdims=True) % 50)"

    def centred(self, index):
        x, y = self.buffers(2)
        return [f'compute = "{x} = {y} + {self.reduction(y)}"']

    def measured(self, index):
        self.small.append(f"small{len(self.small)}")
        return [f'compute = "{self.small[-1]} = {self.reduction(self.buffers(1)[0])}"']

    def strided(self, index):
        x, y = self.buffers(2)
        if self.random.random() < 0.5:
            steps = ", ".join(self.random.choice([":", "::-1"]) for _ in self.shape)
            return [f'compute = "{x} = {y}[{steps}] + {y}"']
        self.small.append(f"small{len(self.small)}")
        steps = ", ".join(self.random.choice([":", "1::2", "::-3", "3:9"]) for _ in self.shape)
        return [f'compute = "{self.small[-1]} = {y}[{steps}].T + 1"']

    def moved(self, index):
        pick, (x, y) = self.random, self.buffers(2)
        axis = pick.randrange(self.ndim)
        before, size = ":, " * axis, self.shape[axis]
        widths = [[pick.choice([0, 1, 4, length + 3]) for _ in "ab"] for length in self.shape]
        starts = [pick.randint(0, sum(pair)) for pair in widths]
        crop = ", ".join(f"{start}:{start + length}" for start, length in zip(starts, self.shape, strict=True))
        at, mode = pick.randrange(1, size), pick.choice(["constant", "edge", "reflect", "symmetric", "wrap"])
        moves = [
            f"roll({y}, {[pick.randint(-70, 70) for _ in self.shape]}, {list(range(self.ndim))})",
            f"roll({y} + row, {index} * 7, {axis})",
            f"roll({y}, {pick.randint(-5000, 5000)})",
            f"pad({y}, {widths}, '{mode}')[{crop}]",
            f"pad(flip({y}, {axis}), {widths}, '{mode}')[{crop}]",
            f"concatenate([{y}[{before}{at}:], {x}[{before}:{at}] + 1], {axis})",
            f"repeat({y}, 3, {axis})[{before}{at}:{at + size}]",
            f"tile({y}, {[2] * self.ndim})[{', '.join(['1::2'] * self.ndim)}]",
        ]
        return [f'compute = "{x} = {pick.choice(moves)}"']

    def temporary(self):
        self.temporaries += 1
        return f"temporary{self.temporaries}"

    def few_labels(self, name):
        """Also the task that makes them. Equal ones touch, and so do different ones."""
        pick, labels = self.random, self.temporary()
        value = f"{pick.choice(['uint8', 'int16'])}(({name} % 100 < {pick.choice([5, 40, 70])}) * ({name} % 4 + 1))"
        return labels, f'compute = "{labels} = {value}"'

    def objects(self, index):
        pick, (x, y) = self.random, self.buffers(2)
        (src, making), dst = self.few_labels(y), self.temporary()
        mask = f', mask = "{x}"' * (pick.random() < 0.4)
        step, args = pick.choice(
            [
                ("label", f"connectivity = {pick.randint(1, self.ndim)}"),
                ("fill_holes", f"connectivity = {pick.randint(1, self.ndim)}"),
                ("clear_border", f'buffer_size = {pick.randint(0, 3)}, bgval = "{index}"{mask}'),
                ("filter_labels", f"min_area = {pick.choice([2, 40, 400])}"),
                ("expand_labels", f"distance = {pick.choice([1, 1.5, 3])}, spacing = {pick.choice([1, 1, 0.7])}"),
            ]
        )
        using = f'use = "std:{step}", args = {{ src = "{src}", dst = "{dst}", {args} }}'
        return [making, using, f'compute = "{x} = int32({dst}) % 107"']

    def counted(self, index):
        pick, (x, y) = self.random, self.buffers(2)
        self.small.append(small := f"small{len(self.small)}")
        src = self.temporary()
        making = f'compute = "{src} = {pick.choice(["uint8", "float32"])}({y})"'
        counting = [
            f'use = "std:otsu", args = {{ src = "{src}", dst = "{small}" }}',
            f'use = "std:histogram", args = {{ src = "{src}", dst = "{small}", range = {pick.choice([[], [3, 40]])} }}',
            f'compute = "{small} = bincount(ravel(abs({y})), length=50)"',
            f'compute = "{small} = bincount(ravel(abs({y})), ravel({x}), length=50)"',
            f'compute = "{small} = median({src})"',
            f'compute = "{small} = percentile({y} - 50, {pick.sample(range(101), pick.choice([1, 6]))})"',
        ]
        return [making, pick.choice(counting), f'compute = "{x} = ({y} + int32({small}[0])) % 109"']

    def table(self, index):
        if self.ndim == 1:
            return self.counted(index)
        x, y = self.buffers(2)
        (src, making), table = self.few_labels(y), self.temporary()
        self.small.append(small := f"small{len(self.small)}")
        exact = ["label", "area", "centroid_0", "centroid_1", "bbox_1", "bbox_2", "intensity_mean", "intensity_max"]
        columns = ", ".join(f"float64({table}['{name}'])" for name in exact)
        args = f'src = "{src}", intensity = "{x}", dst = "{table}", max_rows = 6'
        measuring = f'use = "std:regionprops", args = {{ {args} }}'
        return [making, measuring, f'compute = "{small} = stack([{columns}]); {x} = {y} + int32({small}[1, 0]) % 9"']

    def let(self, index):
        (x,) = self.buffers(1)
        element = f"{x}[{', '.join(str(self.random.randrange(size)) for size in self.shape)}]"
        name = self.random.choice(["p", "q"])
        self.variables.append(name)
        return [f'let = {{ {name} = "{element} % 9" }}']

    def loop(self, index):
        body = [task for _ in range(self.random.randint(1, 3)) for task in self.tasks(1, "t")]
        return [f'for = "t in range({self.random.choice([1, 2, 3, 9])})", body = [{", ".join(body)}]']
