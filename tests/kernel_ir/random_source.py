"""Seeded random kernels that use most of OpenCL C, and whose behaviour is all defined.

Each is `kernel void NAME(global const uint *src, global uint *dst)`, for groups of GROUP items. An item reads any of
the first WORDS words, and writes the RESULTS words at its id; the last word of `dst` is a shared counter.
"""

import random

GROUP, WORDS, RESULTS = 8, 64, 24

HEADER = f"""
#define WORDS {WORDS}
#define PICK(vector, lanes) vector.lanes
#define MIX(a, b) a * 3u + b
#define EACH(i, n) for (; i < n; i++)
enum {{ FIRST = 2, SECOND, THIRD = -7 }};
typedef struct {{ uchar tag; float2 pair; uint words[3]; }} Item;
typedef union {{ uint word; uchar bytes[4]; }} Bytes;
constant uint TABLE[2][4] = {{{{3, 5, 0xfffffff1}}, 11, 13}};
constant float WEIGHTS[] = {{0.1f, -1.f / 3, 1e-3f, 0x1.8p1f}};
static uint bump(uint *counter, const uint by[]) {{ if (by[1] & 1) return *counter; return *counter += *by; }}
Item twisted(Item item, float scale) {{ item.pair = item.pair.yx * scale + 1; item.words[1]--; return item; }}
"""
_PLACES = {
    "uint": ["u", "w", "item.words[w % 3]", "(&item)->words[1]", "own[u & 3]", "*(own + 2)", "q.y", "PICK(q, s3)"],
    "narrow": ["c", "s", "item.tag", "bytes.bytes[u & 3]"],
    "ulong": ["l"],
    "float": ["x", "y", "v.z", "item.pair.x", "PICK(v, hi).odd"],
    "float4": ["v", "v.wzyx", "PICK(v, yxwz)"],
    "uint4": ["q", "q.s1032"],
}
# A name in braces is an expression of that kind. Operators are left bare, so that precedence shapes the tree.
_FORMS = {
    "uint": [
        *(f"{{uint}} {operator} {{uint}}" for operator in "+-*&|^"),
        "({uint})", "~{uint}", "-({uint})", "(({uint}) >> ({uint}))", "(({uint}) << (c & 7))",
        "({uint}) / (({uint}) | 1)",
        "({uint}) % (({uint}) | 1)", "({test} ? {uint} : {uint})", "(uint)({test})", "(uint)({ulong})", "({int} + 0u)",
        "rotate({uint}, {uint})", "min({uint}, {uint})", "MIX({uint}, {uint})", "src[({uint}) % WORDS]",
        "as_uint({float})", "convert_uint_sat_rte(fmin(fabs({float}), 1e6f))", "({uint4}).z", "({uint}, {uint})",
        "TABLE[u & 1][w & 3]", "(uint)(&own[3] - own)", "(uint)sizeof(Item)", "as_uint(as_uchar4({uint}).wxyz)",
    ],
    "int": ["(c - s)", "(c * (char)({uint}))", "(-c >> 2)", "(s / 3)", "THIRD", "'a'", "(~item.tag)", "(bool)({uint})"],
    "ulong": ["{ulong} * ({uint})", "({ulong} + {int})", "(({ulong}) >> 9)", "upsample({uint}, {uint})"],
    "float": [
        *(f"{{float}} {operator} {{float}}" for operator in "+-*"),
        "{float} * {float} + {float}", "({float})", "-({float})", "{float} / (fabs({float}) + 1)", "({float} + {int})",
        "({test} ? {float} : {int})", "fma({float}, {float}, {float})", "sqrt(fabs({float}))", "dot({float4}, v)",
        "WEIGHTS[u & 3]", "({float4}).w", "(float)(({uint}) & 0xffff)", "twisted(item, {float}).pair.y",
    ],
    "float4": [
        "{float4} * {float4} - {float4}", "{float4} + ({float})", "({float4}) * 2", "(float4)({float})",
        "(float4)({float}, ({float4}).xz, {int})", "({float4}).xxwy", "PICK(({float4}), wzyx)",
        "(({float4}) < v ? {float4} : 1.5f)", "convert_float4(({uint4}) & 255u)", "fmax({float4}, {float})",
    ],
    "uint4": [
        "{uint4} + {uint4}", "({uint4}) * ({uint})", "(({uint4}) >> 3)", "as_uint4({float4})", "as_uint4(!({uint4}))",
        "vload4(({uint}) % 8, src)", "as_uint4(({uint4}) > q && v > 0)", "PICK(((uint4)(u, w, 1, c)), wzyx)",
    ],
    "test": [
        "({uint}) < ({uint})", "{float} >= {float}", "{int} == {int}", "{int} < ({uint})", "!({test})", "({uint}) & 4",
        "{test} && {test}", "{test} || {test}", "any(({float4}) > 0)",
    ],
}  # fmt: skip
_LITERALS = {
    "uint": ["7u", "0x9e3779b9", "4294967295u", "(uint)get_local_id(0)"],
    "int": ["3", "(-1)", "SECOND", "true"],
    "ulong": ["0xfedcba9876543211", "5UL"],
    "float": ["0.1f", "1.0000001f", "M_PI_F", "3e-5f", "FLT_EPSILON", "-0.0f"],
    "test": ["u & 1", "w > u"],
}
_OPERATORS = {"uint": "+-*^|", "narrow": "^&|", "ulong": "+*^", "float": "+-*", "float4": "+-*", "uint4": "+*^"}


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.depth = 0

    def __getitem__(self, kind):
        """An expression, for `format_map`."""
        leaves = _PLACES.get(kind, []) * 2 + _LITERALS.get(kind, [])
        if self.depth >= 3 or self.random.random() < 0.15:
            return self.random.choice(leaves)
        self.depth += 1
        text = self.random.choice(_FORMS[kind]).format_map(self)
        self.depth -= 1
        return text

    def block(self, depth, jumps=()):
        pragma = self.random.choice(["", "", "", "\n#pragma OPENCL FP_CONTRACT OFF\n"])
        statements = [self.statement(depth + 1, jumps) for _ in range(self.random.randint(1, 3))]
        return "{" + pragma + "\n".join(statements) + "}"

    def statement(self, depth, jumps=()):
        choose, roll = self.random.choice, self.random.random()
        if depth < 2 and roll < 0.4:
            return self.control(depth, jumps)
        if jumps and roll < 0.5:
            return f"if ({self['test']}) {choose(jumps)};"
        if roll < 0.6:
            return choose(["w ^= u++;", "u += --c;", "w = bump(&u, own);", "item = twisted(item, y);", "q.lo = q.hi;"])
        kind = choose([*_PLACES, "float", "uint"])
        operator = choose(["", *_OPERATORS[kind]])
        assignment = f"{choose(_PLACES[kind])} {operator}= {self['uint' if kind == 'narrow' else kind]};"
        # No float may become a NaN, whose bits a compiler is free to choose.
        return assignment + " x = tame(x); y = tame(y); v = tame(v); item.pair = tame(item.pair);" * ("float" in kind)

    def control(self, depth, jumps):
        i, in_loop = f"i{depth}", ("break", "continue")
        hint = self.random.choice(["", "\n#pragma unroll\n", "\n#pragma unroll 2\n"])
        match self.random.randrange(7):
            case 0:
                return f"if ({self['test']}) {self.block(depth, jumps)} else {self.block(depth, jumps)}"
            case 1:
                return f"{hint}for (uint {i} = 0, n = 3; {i} < n; {i}++, w += {i}) {self.block(depth, in_loop)}"
            case 2:
                return f"{{ int {i} = u & 1; EACH({i}, 3) {self.block(depth, in_loop)} }}"
            case 3:
                return f"{{ int {i} = 3; while ({i}--) {self.block(depth, in_loop)} }}"
            case 4:
                return f"{{ int {i} = 0; do {self.block(depth, in_loop)} while (++{i} < 2); }}"
            case 5:
                first, second, third = (self.block(depth, ("break",)) for _ in range(3))
                cases = f"case 0: case FIRST: {first} default: {second} break; case 1: {third}"
                return f"switch (({self['uint']}) & 3) {{ {cases} }}"
        return f"{{ uint outer = u; {{ uint u = outer ^ w; {self.block(depth, jumps)} w += u; }} }}"

    def kernel(self, name, with_barrier):
        before, after = ("\n".join(self.statement(0) for _ in range(5)) for _ in range(2))
        contraction = self.random.choice(["", "", "#pragma OPENCL FP_CONTRACT OFF", "#pragma OPENCL FP_CONTRACT ON"])
        exchange = f"tile[get_local_id(0)] = u; barrier(CLK_LOCAL_MEM_FENCE); w ^= tile[(id + 1) % {GROUP}];"
        return f"""
            {contraction}
            #define tame(value) clamp(value, -9.1f, 9.3f)
            kernel void {name}(global const uint *src, global uint *dst) {{
                local uint tile[{GROUP}];
                size_t id = get_global_id(0);
                uint u = src[id], w = src[id + 1], own[4] = {{u, 1}};
                uchar c = u; short s = w >> 20; ulong l = u * 0x100000001L;
                float x = (u >> 8) * 1e-7f, y = (w >> 8) * -3e-7f;
                float4 v = (float4)(x, y, x * y, 0.7f); uint4 q = vload4(0, src + id);
                Item item = {{1, (float2)(y, x), u, w}}; Bytes bytes = {{w}};
                {before}
                {exchange if with_barrier else ""}
                atomic_add(dst + get_global_size(0) * {RESULTS}, w);
                if ((w + id) % 11 == 0) return;
                {after}
                dst += id * {RESULTS};
                vstore4(q, 0, dst); vstore4(as_uint4(v), 1, dst); vstore4(vload4(0, own), 2, dst);
                dst += 12;
                *dst++ = u; *dst++ = w; *dst++ = c + s + item.tag; *dst++ = l; *dst++ = l >> 32; *dst++ = bytes.word;
                vstore4(as_uint4((float4)(x, y, item.pair)), 0, dst);
                dst[4] = item.words[0] ^ item.words[2]; dst[5] = item.words[1];
            }}"""


def program(seeds, with_barrier):
    """Its kernels are named `k` and their seed."""
    return HEADER + "\n".join(Writer(seed).kernel(f"k{seed}", with_barrier) for seed in seeds)
