"""Seeded loops of stencils, some of which only look as if they could run on tiles."""

import random

from folding.random_loops import toml

FLAWS = ("wraps", "in place", "scatters", "gathers", "twice")
# Each launch as the field that it writes and those that it reads, and each swap as a pair.
BODIES = {
    "swap": [("v", "u"), ["u", "v"]],
    "swap first": [["u", "v"], ("u", "v")],
    "ping-pong": [("v", "u"), ("u", "v")],
    "rotation": [("w", "uv"), ["u", "v"], ["v", "w"]],
    "staggered": [("u", "w"), ("v", "w"), ("w", "uv")],
    "bystander": [("w", "u"), ("v", "uw"), ["u", "v"]],
}


class StencilMaker:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.flaw = self.pick(*FLAWS) if self.chance(0.2) else None
        self.type = self.pick("float", "float", "float", "uint", "uchar", "float2")
        is_line = self.chance(0.2)
        self.width = self.pick(211, 1000) if is_line else self.pick(29, 31, 64, 67, 101)
        self.height = 1 if is_line else self.pick(9, 13, 32, 53)
        self.body = BODIES[self.pick("swap", "swap", *BODIES)]

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, share):
        return self.random.random() < share

    def spec(self):
        kernels, tasks, flaw = [], [], self.flaw
        for number, step in enumerate(self.body):
            if isinstance(step, list):
                tasks.append({"swap": step})
            else:
                source, task = self.launch(f"step{number}", *step, flaw)
                kernels.append(source)
                tasks.append(task)
                flaw = None
        first, step, passes = self.pick(0, 0, 40), self.pick(1, 1, 3, -1), self.pick(4, 5, 8, 9, 12, 17, 23)
        tasks = [{"name": "steps", "for": f"t in range({first}, {first + step * passes}, {step})", "body": tasks}]
        if self.chance(0.2):
            tasks = [{"for": "again in range(2)", "body": [*tasks, {"swap": ["u", "v"]}]}]
        dtype = {"uint": "uint32", "uchar": "uint8"}.get(self.type, "float32")
        shape = [self.height, self.width * (2 if self.type == "float2" else 1)]
        buffers = {}
        for number, name in enumerate("uvwp"):
            fill = f"(i * 37 + j * j * {11 + 2 * number} + {number}) % 251" + " / 83" * (dtype == "float32")
            buffers[name] = {"dtype": dtype, "shape": shape, "fill": fill, "output": name == "u" or self.chance(0.8)}
        source = "\n".join([self.helpers(), *kernels])
        return f"tasks = {toml(tasks)}\nbuffers = {toml(buffers)}\nkernels.k.source = '''\n{source}'''"

    def helpers(self):
        t = self.type
        return f"""
            int place(int x, int y, int w) {{ return y * w + x; }}
            {t} held(global const {t} *p, int x, int y, int w, int h) {{
                return p[place(clamp(x, 0, w - 1), clamp(y, 0, h - 1), w)];
            }}
            {t} or_one(global const {t} *p, int x, int y, int w, int h) {{
                if (x < 0 || y < 0 || x >= w || y >= h) return 1;
                global const {t} *row = p + y * w;
                return row[x];
            }}"""

    def launch(self, name, written, read, flaw):
        is_line, t = self.height == 1, self.type
        most = self.pick(1, 1, 1, 2, 3) if len(self.body) == 2 else 1
        left, right = (self.random.randint(0, most) for _ in range(2))
        up, down = (0 if is_line else self.random.randint(0, most) for _ in range(2))
        self.reach = left, right, up, down
        edge = self.pick("clamped", "clamped", "copied", "skipped", "shifted", "offset")
        inside = f"x >= {left} && x < w - {right} && y >= {up} && y < h - {down}"
        sizes, start = [self.width, self.height], [0, 0]
        if edge in ("shifted", "offset"):
            sizes, start = [self.width - left - right, self.height - up - down], [left, up]
        axes = [1, 0] if not is_line and self.chance(0.15) else [0, 1]
        task = {"kernel": name, "global": [sizes[axis] for axis in axes]}
        ids = [f"get_global_id({axis})" for axis in axes]
        guard = ""
        if edge == "offset":
            task["offset"] = [start[axis] for axis in axes]
        elif edge == "shifted":
            ids = [f"{each} + {first}" for each, first in zip(ids, start, strict=True)]
        elif self.chance(0.5):
            task["local"] = [8, 1 if is_line else 4]
            task["global"] = [-(-size // side) * side for size, side in zip(task["global"], task["local"], strict=True)]
            guard = "if (x >= w || y >= h) return;"
            if self.chance(0.5):
                ids = [f"get_group_id({axis}) * get_local_size({axis}) + get_local_id({axis})" for axis in axes]
        if is_line:
            task |= {key: task[key][:1] for key in ("global", "local", "offset") if key in task}

        sources = [f"a{number}" for number in range(len(read))]
        lines = [f"{t} sum = {self.term(sources[0], edge)};"]
        lines += [self.statement(self.pick(*sources), edge) for _ in range(self.random.randint(1, 3))]
        lines += [f"sum += {self.term(source, edge)};" for source in sources[1:]]
        lines += {
            "wraps": ["sum += a0[y * w + (x + 5) % w];"],
            "in place": ["if (x > 0) sum += out[at - 1];"],
            "scatters": ["if (x == 5) out[at - 1] = sum;"],
            "gathers": ["sum += a0[(at * 7 + 3) % (w * h)];"],
        }.get(flaw, [])
        store = f"out[at] = sum{' * 0.2f' if 'float' in t else ''};"
        lane = ".x" if t == "float2" else ""
        store = self.pick(store, store, store, store, f"if (sum{lane} > p[at]{lane}) {store}", store.replace("=", "-="))
        work = " ".join([*lines, store])
        if edge == "copied":
            work = f"if ({inside}) {{ {work} }} else out[at] = a0[at];"
        elif edge == "skipped":
            work = f"if (!({inside})) return; {work}"
        pointers = "".join(f"global const {t} *{source}, " for source in sources)
        given = [written, *read[1:]] if flaw == "twice" else read
        gain = self.pick(0.3, 0.7, "0.01 * t", "0.5 if t % 3 else 1 / (t + 50)")
        task["args"] = [*given, written, "p", self.width, self.height, self.pick(2, "t"), gain]
        source = f"""
            kernel void {name}({pointers}global {t} *out, global const {t} *p, int w, int h, int t, float gain) {{
                int x = {ids[0]}, y = {ids[1]}, at = y * w + x;
                {guard}
                {work}
            }}"""
        return source, task

    def term(self, source, edge, dx=None, dy=None):
        left, right, up, down = self.reach
        dx, dy = dx or self.random.randint(-left, right), dy or self.random.randint(-up, down)
        forms = [
            f"held({source}, x + {dx}, y + {dy}, w, h)",
            f"or_one({source}, x + {dx}, y + {dy}, w, h)",
            f"{source}[min(max(y + {dy}, 0), h - 1) * w + (x + {dx} < 0 ? 0 : min(x + {dx}, w - 1))]",
        ]
        if edge != "clamped":
            forms = [forms[0], f"{source}[at + {dy} * w + {dx}]", f"*({source} + place(x + {dx}, y + {dy}, w))"]
        return self.pick(*forms)

    def statement(self, source, edge):
        left, right, up, down = self.reach
        one, other = self.term(source, edge), self.term(source, edge)
        loops = f"for (int j = -{up}; j <= {down}; j++) for (int i = -{left}; i <= {right}; i++)"
        each = self.term(source, edge, "i", "j")
        if "float" not in self.type:
            return self.pick(f"sum += {one} * 3 + t;", f"sum ^= {one} + p[at] + x;", f"{loops} sum = sum * 5 + {each};")
        return self.pick(
            f"sum += gain * {one} + gain * {other};",
            f"sum = 0.25f * {one} + 0.25f * {other} - sum * gain;",
            f"sum += gain * gain + p[at] * {one};",
            f"sum -= -gain * ({one} - {other}) + y * 0.01f + t * 0.003f;",
            f"sum += {one} / (2 + fabs({other}));",
            f"{loops} sum = fmax(sum, {each});",
            f"{{ {self.type} product = gain * {one}; sum += product; }}",
        )
