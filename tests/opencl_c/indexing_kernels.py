"""Bodies of kernels that index in many ways, with no undefined behaviour. `R` and `W` read and write a place."""

import random

HELPERS = """
typedef struct { int first; short second[2]; } Pair;
int reflect(int i, int n) { if (i < 0) return -i; if (i >= n) return 2 * n - 1 - i; return i; }
int first_over(int limit) { for (int t = 0; t < 9; t++) if (t * t > limit) return t; return -1; }
void advance(int *i) { *i += 2; }
"""
PREAMBLE = """int x = get_global_id(0), y = get_global_id(1), lx = get_local_id(0), ly = get_local_id(1);
int gx = get_group_id(0), side = get_local_size(0), width = get_global_size(0), v = 1; uint u = x; global int *p = a;
"""

# For these, may and must are the very bytes between the least and the greatest that are touched.
EXACT = [
    "W(a[y * width + x]);",
    "if (x >= n || y >= m) return; W(a[y * n + x]);",
    "R(a[clamp(x - 1, 0, n - 1)]); R(a[min(x + 1, n - 1)]);",
    "R(a[x > 0 ? x - 1 : 0]);",
    "for (int d = -2; d <= 2; d++) R(a[clamp(x + d, 0, n - 1)]);",
    "int2 at = clamp((int2)(x, y) + (int2)(1, 0), (int2)(0), (int2)(n, m) - 1); R(a[at.x]);",
    "W(tile[ly * side + lx]);",
    "for (int t = lx; t < n + 4; t += side) W(tile[t]);",
    "for (int s = side / 2; s > 0; s >>= 1) if (lx < s) { R(tile[lx + s]); W(tile[lx]); }",
    "for (int s = 1; s < side; s *= 2) if (lx % (2 * s) == 0 && lx + s < side) { R(tile[lx + s]); W(tile[lx]); }",
    "for (int d = side >> 1; d > 0; d >>= 1) { if (lx < d) { R(tile[v * (2 * lx + 1) - 1]); } v *= 2; }",
    "if (lx == 0) W(a[gx]);",
    "W(a[(get_num_groups(0) - 1 - gx) * side + lx]);",
    "if (u - 1 < n) W(a[u - 1]);",
    "W(a[(uchar)(x + 254)]);",
    "W(a[(x + n) & 3]);",
    "W(a[x / 2]); R(a[x % 3]);",
    "for (int t = 0; ; t++) { if (t >= n) break; W(a[t]); }",
    "for (int t = 0; t < n; t++) { if (t < 1) continue; W(a[t]); }",
    "int t = 0; do W(a[t]); while (++t < n);",
    "for (int t = 0; t != n; t++) W(*p++);",
    "for (uint t = n; t-- > 0;) W(a[t]);",
    "for (int t = 0; t < min(n, x + 1); t++) W(a[t]);",
    "R(a[reflect(x - 1, n + 8)]);",
    "switch (m) { case 1: W(a[0]); case 2: W(a[1]); break; default: W(a[2]); }",
    "global int *q = n > 3 ? a + 1 : a; W(q[x]);",
    "if (data[x] > 0) W(a[x]); else W(a[x]);",
]
LOOSE = [
    "for (uchar t = 250; t != 3; t++) W(a[t]);",
    "for (uchar t = 200 + x; t > 100; t += 20) W(a[t]);",
    "for (int t = 0; t < n; t++) { if (t == x) break; W(a[t]); }",
    "for (int t = 0; t % 4 != 3; t++) W(a[t]);",
    "for (int t = 0; t < 2 || (t > 3 && t < 6); t++) W(a[t]);",
    "for (int t = 0; t < 6 && data[t] > -2; t++) W(a[t]);",
    "for (int t = 0; t < 4; t++) { if (data[t] > 0) v++; W(a[v]); }",
    "for (int t = 0; t < 4; t++) { W(*p); p = t & 1 ? a : a + 5; }",
    "for (int t = 0; t < n; t++) if (data[t] > 1) return; W(a[x]);",
    "int i = data[x]; if (i >= 0 && i < n) W(a[i]);",
    "advance(&v); W(a[v]);",
    "W(a[first_over(x)]);",
    "W(a[u * 0x80000001u]); R(a[(int)(u * 0x7fffffffu)]);",
    "W(a[x ^ (n & 3)]); R(a[x * y]); R(a[(x - 3) / 2]); R(a[(x - 3) % (y + 1)]); R(a[1 << x]);",
    "W(*(global int *)((ulong)a + 4 * x));",
]


class RandomBody:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = ["x", "x", "x", "y", "lx", "gx", "n", "m", "v"]

    def pick(self, *choices):
        return self.random.choice(choices)

    def number(self, depth=2):
        """An `int` that is far from overflowing."""
        if depth == 0 or self.random.random() < 0.3:
            return self.pick(*self.names, "ly", "side", str(self.random.randint(0, 5)))
        a, b, k = self.number(depth - 1), self.number(depth - 1), self.random.randint(1, 4)
        return self.pick(
            f"({a} + {b})", f"({a} - {b})", f"({a} + {k})", f"({a} - {k})", f"({a} * {k})", f"(y * n + {a})",
            f"(gx * side + {a})", f"({a} * {self.number(0)})", f"({a} / {k})", f"({a} % {k})", f"({a} / -{k})",
            f"({a} % (lx + 1))", f"({a} / (y + 1))", f"({a} >> {k})", f"({a} << (lx & 1))", f"({a} & {k + 2})",
            f"({a} | {k})", f"({a} ^ {b})", f"({a} & ~{k})", f"min({a}, {b})", f"max({a}, {b})", f"(int)abs({a})",
            f"clamp({a}, 0, n)", f"({self.test(depth - 1)} ? {a} : {b})", f"(int)(uchar){a}", f"(int)(char)({a} * 50)",
            f"(int)((u - {k}) % 7)", f"(int)((u - {a}) >> 30)", f"reflect({a}, n)", f"data[{a} & 15]", f"~{a}",
            f"mad24({a}, {k}, {b})", f"({self.test(depth - 1)})", f"select({a}, {b}, lx)",
        )  # fmt: skip

    def test(self, depth=1):
        if depth and self.random.random() < 0.25:
            return f"{self.pick('', '!')}({self.test(0)} {self.pick('&&', '||')} {self.test(0)})"
        left = self.pick("", "", "", "(uint)") + self.number(depth)
        compared = f"{left} {self.pick('<', '<', '<=', '>', '>=', '==', '!=')} {self.number(0)}"
        return self.pick(*[compared] * 6, "data[x & 15] > 0")

    def block(self, depth, in_loop=False):
        return "{ " + " ".join(self.statement(depth, in_loop) for _ in range(self.random.randint(1, 3))) + " }"

    def statement(self, depth, in_loop):
        roll = self.random.random()
        if depth < 2 and roll < 0.2:
            otherwise = f" else {self.block(depth + 1, in_loop)}" if roll < 0.08 else ""
            return f"if ({self.test()}) {self.block(depth + 1, in_loop)}{otherwise}"
        if depth < 2 and roll < 0.38:
            return self.loop(depth)
        if depth < 2 and roll < 0.41:
            one, two, other = (self.block(2, in_loop) for _ in range(3))
            return f"switch ({self.number(1)}) {{ case 1: {one} default: {two} break; case 3: {other} }}"
        if roll < 0.52:
            return f"if ({self.test()}) {self.pick('return', *['break', 'continue'] * in_loop)};"
        if roll < 0.62:
            return self.pick(
                "v++;", "v -= 2;", f"v = {self.number(1)} % 9;", "u -= 2;", "p++;", "p += n;", "p = a + x;"
            )
        index = self.number()
        place = self.pick(
            *[f"a[{index}]"] * 4, f"p[{index}]", f"tile[{index}]", f"a[u + {index}]", f"a[get_global_id(0) + {index}]",
            f"((global Pair *)a)[{index}].second[lx & 1]", f"((global int2 *)p)[{index}]",
        )  # fmt: skip
        return f"{self.pick('R', 'W')}({place});"

    def loop(self, depth):
        t, start, limit = f"t{depth}", self.pick("0", "0", "-1", "x", "lx"), self.pick("n", "m", "3", "x", "data[1]")
        head = self.pick(
            f"int {t} = {start}; {t} < {limit}; {t}++",
            f"int {t} = {start}; {t} <= {limit}; {t} += {self.pick('2', 'side', 'width', 'y + 1')}",
            f"int {t} = {limit}; {t} >= {start}; {t}--",
            f"int {t} = {limit}; {t} > 0; {t} {self.pick('>>= 1', '/= 2')}",
            f"int {t} = 1; {t} < {limit}; {t} {self.pick('<<= 1', '*= 3')}",
            f"uchar {t} = 253; {t} != 2; {t}++",
            f"int {t} = {start}; {t} < 5 && {self.test(0)}; {t}++",
        )
        self.names += [f"(int){t}"] * 4
        body = self.block(depth + 1, in_loop=True)
        del self.names[-4:]
        return f"for ({head}) {body}"
