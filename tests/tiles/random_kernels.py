"""Seeded chains of kernels that are free of races. Some keep near their own place, and some only seem to."""

import json
import random
from math import prod

import numpy as np

HELPERS = """
constant char STEPS[3] = {-2, 3};
int mirrored(int i, int n) { i = abs(i) % (2 * n - 2); return i < n ? i : 2 * n - 2 - i; }
uint fetch(global const uint *from, long at) { return from[at]; }
"""
EDGES = (
    "clamp({i}, 0, {n} - 1)",
    "min(max({i}, 0), {n} - 1)",
    "({i} < 0 ? 0 : {i} >= {n} ? {n} - 1 : {i})",
    "(({i} + 32 * {n}) % {n})",
    "(({i} % {n} + {n}) % {n})",
    "mirrored({i}, {n})",
)
ODD_PLACES = (
    "{n} - 1 - {x}",
    "{x} * 7 % {n}",
    "{k}",
    "{n} - 1",
    "{x} == {k} ? {n} - 1 - {x} : {x}",
    "{x} + (int)(data % 3)",
    "(int)(data % {n})",
    "{x} + (int)sqrt((float)(data % 9))",
    "data == 7 ? 0 : {x}",
    "{x} / 2",
    "{x} ^ 1",
    "{x} & ~7",
    "{x} >> 2 << 2 | x0 & 3",
    "{x} + STEPS[data % 3]",
    "(char)({x} + 100) - 100",
    "{x} + x0 / 8",
    "{x} * {x} / {n}",
    "(int)({x} * 1.02f)",
)
TOTALS = (
    "atomic_add(total + value % 8, value);",
    "atomic_inc(total);",
    "atomic_max(total + x0 % 8, value);",
    "atomic_xor(total + 3, value); atomic_xor(total + 5, x0);",
    "atomic_sub(total + 1, 2); atomic_or(total + 2, 1 << value % 32);",
    "if (value % 1000 == 0) total[2] = 1;",
    "if ({at} == 777) total[1] = value;",
    "atomic_min(total + value % 2, value); atomic_add(total + 2 + x0 % 3, 3); total[6] = 4;",
    "if (atomic_inc(total) == 200) atomic_inc(total + 1);",
)


class RandomKernels:
    def __init__(self, seed):
        self.random = pick = random.Random(seed)
        ndim = pick.choice([1, 2, 2, 2, 3])
        low, high = [(6000, 12000), (70, 130), (18, 30)][ndim - 1]
        shape = [pick.randint(low, high) // step * step for step in pick.choices([1, 1, 2, 8], k=ndim)]
        self.shapes = {"a": shape, "b": shape, "c": self.kindred(shape), "d": self.kindred(shape)}
        generator = np.random.default_rng(seed)
        self.inputs = {name: generator.integers(0, 100, self.shapes[name], "uint32") for name in "abc"}
        self.inputs["total"] = generator.integers(0, 100, 10, "uint32")
        self.sources, self.written, latest, tasks = [], [], "a", []
        for _ in range(pick.choice([1, 1, 2, 3])):
            target = pick.choice([name for name in "abcd" if name != latest])
            tasks.append(self.task(latest, target))
            latest = target
        if pick.random() < 0.25:
            body = ", ".join([*tasks, '{ swap = ["a", "b"] }'])
            tasks = [f'{{ for = "step in range({pick.randint(2, 3)})", body = [{body}] }}']
        outputs = {latest, pick.choice(self.written), "total"}
        starts = dict.fromkeys(self.inputs, "input = true") | {"d": f'dtype = "uint32", shape = {self.shapes["d"]}'}
        lines = [f"{name} = {{ {start}, output = {json.dumps(name in outputs)} }}" for name, start in starts.items()]
        source = f"kernels.own.source = '''{HELPERS}{''.join(self.sources)}'''"
        self.text = "\n".join([source, "tasks = [", ",\n".join(tasks), "]", "[buffers]", *lines, ""])

    def kindred(self, shape):
        pick = self.random
        return pick.choices(
            [shape, [size + pick.randint(-3, 3) for size in shape], [size // 2 for size in shape]], [7, 2, 1]
        )[0]

    def view(self, name):
        shape, pick = self.shapes[name], self.random
        if pick.random() < 0.85:
            return name, shape
        first, last = pick.randint(0, 3), pick.randint(1, 3)
        return f"{name}[{first}:-{last}]", [shape[0] - first - last, *shape[1:]]

    def task(self, source, target):
        pick, name = self.random, f"k{len(self.sources)}"
        (src, src_shape), (dst, shape) = self.view(source), self.view(target)
        style = pick.choice([self.each, self.each, self.flat, self.flat, self.strips, self.striding, self.grouped])
        keys, code = style(shape, self.reading(shape, src_shape), self.writing(shape))
        sizes = {f"n{n}": size for n, size in enumerate(shape)} | {f"m{n}": size for n, size in enumerate(src_shape)}
        given = "".join(f", int {size}" for size in sizes)
        self.sources.append(
            f"kernel void {name}(global const uint *src, global uint *dst, global uint *total{given})\n{{\n{code}\n}}\n"
        )
        self.written.append(target)
        args = "".join(f", {key} = {size}" for key, size in sizes.items())
        if "data %" in code and pick.random() < 0.7:  # it may well be false
            keys += f", halo = {{ src = {pick.choice([2, 6, 8])} }}"
        args += f', total = "total[{pick.randint(0, 2)}:]"'
        return f'{{ kernel = "{name}", {keys}, args = {{ src = "{src}", dst = "{dst}"{args} }} }}'

    def reading(self, shape, src_shape):
        """Code that makes `value` of the elements around x0, x1 and x2."""
        pick, axes = self.random, range(len(shape))
        scales = [round(length / size, 1) for size, length in zip(shape, src_shape, strict=True)]
        own = [f"x{n} * 2" if scales[n] > 1.6 else f"x{n} / 2" if scales[n] < 0.65 else f"x{n}" for n in axes]
        edges = [pick.choice(EDGES) for _ in axes]

        def element(places):
            at = flat_index([edges[n].format(i=f"({places[n]})", n=f"m{n}") for n in axes], "m")
            return pick.choice([f"src[{at}]", f"*(src + {at})", f"fetch(src, {at})"])

        lines = [f"uint data = {element(own)}, value = data + {flat_index([f'x{n}' for n in axes], 'n')};"]
        for _ in range(pick.randint(0, 2)):
            places, axis = [f"{x} + {pick.choice([0, 0, -2, -1, 1, 3])}" for x in own], pick.choice(axes)
            kind = pick.choices(["near", "loop", "guarded", "linear", "odd"], [3, 2, 2, 1, 3])[0]
            if kind == "odd":
                places[axis] = pick.choice(ODD_PLACES).format(x=f"({own[axis]})", n=f"m{axis}", k=pick.randint(0, 8))
            if kind == "loop":
                places[axis] += " + j"
                lines.append(f"for (int j = {pick.randint(-2, 0)}; j < {pick.randint(1, 3)}; j++)")
            term = element(places)
            if kind == "guarded":
                inside = " && ".join(f"{place} >= 0 && {place} < m{n}" for n, place in enumerate(places))
                term = f"({inside} ? src[{flat_index(places, 'm')}] : 9)"
            if kind == "linear":  # it runs over the end of a row
                term = f"src[clamp({flat_index(places, 'm')}, 0, {prod(src_shape) - 1})]"
            lines.append(f"value = value * 31 + {term};")
        if pick.random() < 0.3:
            query = pick.choice(["global_id", "global_size", "group_id", "local_id", "num_groups", "global_offset"])
            lines.append(f"value += 5 * get_{query}({pick.randint(0, 1)});")
        return "\n".join(lines)

    def writing(self, shape):
        pick, axis = self.random, self.random.randrange(len(shape))
        places, x, n = [f"x{n}" for n in range(len(shape))], f"x{axis}", f"n{axis}"
        moves = [(x, "1"), (f"{x} + 2", f"{x} + 2 < {n}"), (f"({x} + 1) % {n}", "1"), (f"{n} - 1 - {x}", "1")]
        moves += [
            (f"{x} ^ 1", f"({x} ^ 1) < {n}"),
            (x, "value % 3"),
            (x, f"{x} > 4 && {x} < {n} - 2"),
            (x, f"{x} == 3"),
        ]
        places[axis], guard = pick.choices(moves, [12, 1, 1, 1, 1, 2, 2, 1])[0]
        at = flat_index(places, "n")
        total = pick.choice(TOTALS).format(at=at) if pick.random() < 0.25 else ""
        return f"if ({guard}) dst[{at}] {pick.choice(['=', '=', '+='])} value;\n{total}"

    def launch(self, sizes, offsets=None):
        """Its keys, for a range that may be padded."""
        pick = self.random
        local = [pick.choice([1, 2, 4, 5] if len(sizes) > 1 else [4, 16, 25]) for _ in sizes]
        has_local = pick.random() < 0.5
        if has_local or pick.random() < 0.3:
            sizes = [size + -size % group for size, group in zip(sizes, local, strict=True)]
        return f"global = {sizes}" + f", local = {local}" * has_local + f", offset = {offsets}" * bool(offsets)

    def each(self, shape, reading, writing):
        pick = self.random
        order = list(range(len(shape)))[:: pick.choice([-1, -1, -1, 1])]
        offsets = [pick.randint(0, 3) for _ in shape] if pick.random() < 0.2 else None
        forms = ["get_global_id({0})"] * 3 + ["get_group_id({0}) * get_local_size({0}) + get_local_id({0})"]
        ids = ", ".join(f"x{axis} = {pick.choice(forms).format(n)}" for n, axis in enumerate(order))
        code = f"int {ids};\nif (!({inside(shape)})) return;\n{reading}\n{writing}"
        return self.launch([shape[axis] for axis in order], offsets), code

    def flat(self, shape, reading, writing):
        start = f"{self.random.choice(['int', 'uint', 'long', 'size_t'])} i = get_global_id(0);"
        return self.launch(
            [prod(shape)]
        ), f"{start}\nif (i < {prod(shape)}) {{\n{digits(shape)}\n{reading}\n{writing}\n}}"

    def strips(self, shape, reading, writing):
        """A work-item takes a few elements along one axis, or all."""
        axis = self.random.randrange(len(shape))
        count = self.random.choice([2, 3, 4, shape[axis] if len(shape) > 1 else 50])
        ids = "".join(f"int x{n} = get_global_id({len(shape) - 1 - n});\n" for n in range(len(shape)))
        loop = f"for (int k = 0, first = x{axis} * {count}; k < {count}; k++) {{\nx{axis} = first + k;"
        sizes = [-(-size // count) if n == axis else size for n, size in enumerate(shape)]
        return self.launch(sizes[::-1]), f"{ids}{loop}\nif ({inside(shape)}) {{\n{reading}\n{writing}\n}}\n}}"

    def striding(self, shape, reading, writing):
        pick, count = self.random, prod(shape)
        type, body = pick.choice(["int", "uint", "size_t"]), f"{digits(shape)}\n{reading}\n"
        # What one pass leaves for the next ties the passes together.
        carried = ["", "", "", "", "value += kept; kept = data;", "if (data == 99) break;", "kept++; value += kept;"]
        body += f"{pick.choice(carried)}\n{writing}"
        start, step = f"{type} i = get_global_id(0)", "i += get_global_size(0)"
        loops = [
            f"for ({start}; i < {count}; {step}) {{\n{body}\n}}",
            f"{start};\nwhile (i < {count}) {{\n{body}\n{step};\n}}",
        ]
        keys = pick.choice(['groups = "auto", local = 8', self.launch([pick.choice([64, 100, 777])])])
        return keys, f"uint kept = 0;\n{pick.choice(loops)}"

    def grouped(self, shape, reading, writing):
        """Each work-item adds the value of another in its group."""
        pick, is_flat = self.random, self.random.random() < 0.4
        sizes = [prod(shape)] if is_flat else shape[::-1]
        local = [pick.choice([1, 2, 4] if len(sizes) > 1 else [8, 16, 20]) for _ in sizes]
        ids = "".join(f"int x{n} = get_global_id({len(shape) - 1 - n});\n" for n in range(len(shape)))
        code = f"""local uint shared[{prod(local)}];
            {f"int i = get_global_id(0); {digits(shape)}" if is_flat else ids}
            int lane = (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0);
            shared[lane] = 0;
            if ({inside(shape)}) {{\n{reading}\nshared[lane] = value;\n}}
            barrier(CLK_LOCAL_MEM_FENCE);
            uint value = shared[lane] + 3 * shared[{prod(local) - 1} - lane];
            if ({inside(shape)}) {{\n{writing}\n}}"""
        sizes = [size + -size % group for size, group in zip(sizes, local, strict=True)]
        return f"global = {sizes}, local = {local}", code


def flat_index(places, lengths):
    index = f"({places[0]})"
    for axis, place in enumerate(places[1:], 1):
        index = f"({index} * {lengths}{axis} + ({place}))"
    return index


def inside(shape):
    return " && ".join(f"x{axis} < n{axis}" for axis in range(len(shape)))


def digits(shape):
    """Code that takes `i` apart."""
    places = (f"x{n} = i / {prod(shape[n + 1 :])}" + f" % n{n}" * bool(n) for n in range(len(shape)))
    return f"int {', '.join(places)};"
