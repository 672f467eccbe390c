"""Kernels' bodies, right and wrong. Each runs as two groups of 16, on buffers of 32 whose elements all differ."""

SPEC = """
kernels.k.source = '''
#define SYNC barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
typedef struct {{ int key; float value; }} Entry;
void put(global float *to, int at, float value) {{ to[at] = value; }}
void wait_for_all(void) {{ SYNC; }}
constant int TWO = 2;
kernel void f(global const float *src, global float *dst, global int *at, local float *scratch, int n) {{
    local float tile[16]; local int count;
    int i = get_global_id(0), l = get_local_id(0), g = get_group_id(0);
    {body}
}}'''
[buffers]
src = {{ dtype = "float32", shape = 32, fill = "i * i + 1" }}
dst = {{ like = "src", fill = "i + 2", output = true }}
at = {{ dtype = "int32", shape = 32, fill = "31 - i", output = true }}
[[tasks]]
kernel = "f"
args = {{ src = "{src}", scratch = {{ local = 16 }}, n = 20 }}
global = 32
local = 16
"""
IN_PLACE = "/* src is dst */ "
_TREE = "tile[l] = src[i]; {} for (int s = 8; s; s /= 2) {{ if (l < s) tile[l] += tile[l + s]; {} }} dst[i] = tile[0];"
_PASSES = (
    "float sum = 0; for (int t = 0; t < 2; t++) {{ scratch[l] = src[16 * t + l]; SYNC; sum += scratch[15 - l]; {} }}"
)
_COUNT = "if (l == 0) count = 0; {} atomic_add(&count, l); {} at[i] = count;"
_BINS = "local int bins[16]; bins[l] = 0; {} atomic_inc(&bins[at[i] % 16]); {} dst[i] = bins[l];"

WRONG = {
    "race": [
        "tile[l] = src[i]; dst[i] = tile[15 - l];",
        _TREE.format("", "SYNC;"),
        _TREE.format("SYNC;", ""),
        _PASSES.format("") + "dst[i] = sum;",
        _COUNT.format("", "SYNC;"),
        _COUNT.format("SYNC;", ""),
        _BINS.format("", "SYNC;"),
        _BINS.format("SYNC;", ""),
        "tile[l] = src[i]; if (g == 0) SYNC; dst[i] = tile[l ^ 1];",
        "dst[i] = src[i]; at[i] = dst[i ^ 1];",
        "dst[i] = src[i]; SYNC; at[i] = dst[31 - i];",
        "dst[0] = i;",
        "dst[0] += 1;",
        "dst[i / TWO] = src[i];",
        "dst[l] = sqrt(src[i]);",
        "put(dst, i % n, src[i]);",
        "if (l == 0) dst[0] = src[i];",
        "tile[l] = src[i]; SYNC; if (l == 0) dst[0] = tile[3];",
        "vstore2((float2)(src[i], 1), 0, dst + min(i, 30));",
        "((global float2 *)dst)[i / 2].y = src[i];",
        "((global Entry *)dst)[l].key = g;",
        "switch (l) { case 1: case 2: at[g] = l; break; default: dst[i] = 0; }",
        "if (src[i] > 3) dst[i] = 1; for (int k = 0; k < at[i]; k++) dst[i]++; tile[l] = i; dst[i] += tile[0];",
        IN_PLACE + "dst[i] = src[31 - i];",
        IN_PLACE + "if (i > 0) dst[i] = src[i] - src[i - 1];",
    ],
    "barrier-divergence": [
        "if (i >= n) return; tile[l] = src[i]; SYNC; dst[i] = tile[0];",
        "if (l < 8) wait_for_all(); dst[i] = 1;",
        "for (int k = i; k < n; k += 16) { dst[i] += src[k]; SYNC; }",
    ],
    "unwritten-local": [
        "if (l < 8) tile[l] = src[i]; SYNC; dst[i] = tile[15 - l];",
        "scratch[l] += src[i]; SYNC; dst[i] = scratch[15 - l];",
        "atomic_inc(&count); SYNC; if (l == 0) atomic_add(at, count);",
        "if (i < n) " + _TREE.format("SYNC;", "SYNC;"),
        "if (l) tile[l] = src[i]; SYNC; dst[i] = fmax(tile[0], tile[1]);",
    ],
    "out-of-bounds": ["dst[(i ^ (l << (l & 1))) + (i ^ l ^ g) == 42 ? 32 : i] = 1;"],
}
# Only the sanitizer can tell, since it has the data.
WRONG_FOR_THIS_DATA = {
    "race": ["dst[at[i] / 2] = i;", "if (src[i] > 9) dst[0] = i;"],
    "unwritten-local": ["if (src[i] > 9) tile[l] = 1; SYNC; dst[i] = tile[15 - l];"],
}
RIGHT = [
    _TREE.format("SYNC;", "SYNC;"),
    _PASSES.format("SYNC;") + "dst[i] = sum;",
    _COUNT.format("SYNC;", "SYNC;"),
    "at[0] = 1; dst[g] = src[g] * n;",
    "if (src[i] > 3) at[0] = 1;",
    "dst[min(i, n)] = src[min(i, n)];",
    "dst[i / 2] = src[i] + src[i ^ 1];",
    "int sum = 0; for (int k = 0; k < 16; k++) sum += (int)src[16 * g + (l + k) % 16]; at[g] = sum;",
    "dst[i] = 5; at[0] = dst[i];",
    "at[0] = (int)src[i] * (n - 20);",
    "dst[at[i]] = src[i];",
    "if (at[i] == 7) dst[0] = i;",
    "atomic_add(at + l % 4, i);",
    _BINS.format("SYNC;", "SYNC;"),
    "local int own[32]; own[l] = own[l + 16] = 0; atomic_inc(&own[at[i] % 2 * 16 + l]); dst[i] = own[l] - own[l + 16];",
    "local int b[16]; b[l] = 0; SYNC; if (l == 0) b[15] = 1; atomic_inc(&b[at[i] % 15]); SYNC; dst[i] = b[l];",
    "if (g == 1) return; tile[l] = src[i]; SYNC; dst[i] = tile[15 - l];",
    "tile[l] = src[i]; if (src[g] > 0) SYNC; else return; dst[i] = tile[15 - l];",
    "tile[l] = src[i]; for (int k = 0; k < src[g]; k++) SYNC; dst[i] = tile[15 - l];",
    "tile[l] = src[i]; SYNC; if (i >= n) return; dst[i] = tile[15 - l];",
    "if (i < n) tile[l] = src[i]; SYNC; float twice = 2 * tile[l]; if (i < n) dst[i] = twice;",
    "if (i < n) tile[l] = src[i]; SYNC; float old = tile[l]; dst[i] = select(0.0f, old, i < n);",
    "tile[at[i] % 16] = src[i]; SYNC; dst[i] = tile[l];",
    "local float *to = src[0] > 0 ? tile : scratch; to[l] = 1; SYNC; dst[i] = tile[0];",
    "event_t e = async_work_group_copy(tile, src, 16, 0); wait_group_events(1, &e); dst[i] = tile[15 - l];",
    "for (int k = 0; k < 400; k++) if (k == 399) tile[l] = k; SYNC; dst[i] = tile[0];",
    "int to = 0; int *p = &to; *p = i; dst[to] = i;",
    "int to = 0; for (int k = 0; k < 40; k++) { if (at[k] == i) break; to++; } dst[to] = i;",
    "global float *p; if (l < 4) p = dst; if (l < 4 && !p) dst[0] = i;",
    "int2 to = 0; to.y = i; dst[to.yx.x] = i;",
    "((global float2 *)dst)[i / 2][i % 2] = i;",
    "((global uchar *)at)[i] = i;",
    "local float *a = tile, *b = scratch; a[l] = src[i]; SYNC;"
    "for (int s = 1; s < 16; s *= 2) { b[l] = l < s ? a[l] : a[l] + a[l - s]; SYNC; local float *c = a; a = b; b = c; }"
    "dst[i] = a[l];",
    IN_PLACE + "dst[i] = 2 * src[i];",
    IN_PLACE + "float other = src[i ^ 1]; SYNC; dst[i] = other;",
]
# The sanitizer calls these races, but they work, and are common.
TOLERATED = [
    "count = n; at[i] = count;",
    "if (i > at[0]) atomic_max(at, i);",
    "int old = at[0], seen; do { seen = old; old = atomic_cmpxchg(at, seen, seen + i); } while (old != seen);",
    "if (l == 0) { while (atomic_xchg(at + 31, 1)) {} dst[0] += 1; atomic_xchg(at + 31, 0); }",
]


def spec_of(body):
    return SPEC.format(body=body, src="dst" if body.startswith(IN_PLACE) else "src")
