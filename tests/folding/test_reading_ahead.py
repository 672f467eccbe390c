"""Loops that load several passes early give the bits that they gave before, and those that must not are left alone."""

import pytest
from folding.jobs import both_ways, outcome, said
from folding.random_loops import toml

from pipeline.planner.folding import reading_ahead

ITEMS, LONGEST = 32, 50
UP = "for (int i = 0; i < m; i++)"

READ_AHEAD = [
    f"{UP} s += a[i * n + j] * x[i];",
    f"{UP} s = s - a[i * n + j] * a[i * n + j] * c;",
    f"{UP} b[i * n + j] -= x[i] * c;",
    f"{UP} b[i * n + j] = b[i * n + j] * x[i] + a[j * {LONGEST} + i];",
    f"{UP} b[i * n + j] *= c;",
    f"{UP} b[j] += c * a[i * n + j] * x[i];",
    f"{UP} b[i * zero + j] += x[i];",  # every pass meets in one element
    f"{UP} b[(m - 1 - i) * n + j] += x[i];",
    f"{UP} {{ int at = i * n + j; T d = a[at] - c; s += d * d; b[at] += d; }}",
    f"global const T *row = a + j * {LONGEST}; int i; for (i = 1; i <= m - 1; i += 2) s += row[i]; s += i;",
    "for (size_t i = j; i < m; i++) s = max(s, a[i * n + j] * c);",
    "for (int i = -3; i < j; ++i) s += x[i + 3];",
    "for (int i = j - 3; i < (uint)m; ++i) s += x[i];",
    "for (int i = INT_MAX - m; i < INT_MAX - zero - j; i++) s += x[INT_MAX - i];",
]
LEFT_ALONE = [
    f"{UP} b[(i + 1) * n + j] += b[i * n + j];",
    f"{UP} also_b[(i + 1) * n + j] += b[i * n + j];",
    f"{UP} b[i / 2 * n + j] += c;",
    f"{UP} s += x[i] * x[i + 1];",
    f"{UP} {{ s = (s + x[i]) * c; b[j] += s; }}",
    f"{UP} s += i * x[i];",
    f"{UP} {{ s += x[i]; i++; }}",
    f"{UP} {{ s += x[i]; m--; }}",
    f"{UP} {{ s += a[i * n + j]; n = 1; }}",
    f"int *p = &n; {UP} {{ s += a[i * n + j]; *p = 1; }}",
    f"{UP} {{ if (i > 3) break; s += x[i * 9]; }}",
    f"{UP} s += i < 4 ? x[i * 9] : c;",
    f"{UP} {{ s += x[0]; x++; }}",
    f"{UP} s += x[(uchar)(i * 128) / 128];",
    f"{UP} s += ((volatile global const T *)x)[i];",
    "for (int i = 0; i < 20; i++) s += x[i];",
    "int from = m; for (int i = from; i < m + 4; i++) s += x[i - m];",
]
KERNEL = """
kernel void f{number}(global const T *a, global const T *x, global T *b, global T *also_b, global T *out, T c,
                      int m, int n, int zero) {{
    int j = get_global_id(0);
    T s = c * x[j];
    {loop}
    out[{number} * {items} + j] += s;
}}"""


def spec_of(loops, scalar):
    source = "".join(KERNEL.format(number=number, loop=loop, items=ITEMS) for number, loop in enumerate(loops))
    c_type, high, c = {"float32": ("float", 1, 0.7), "uint32": ("uint", 1000, 3)}[scalar]
    args = {"also_b": "b", "c": c, "n": ITEMS, "zero": 0}
    body = [{"kernel": f"f{number}", "global": ITEMS, "args": args} for number in range(len(loops))]
    return f"""
        tasks = {toml([{"for": f"m in range({LONGEST})", "body": body}])}
        kernels.k.defines = {{ T = "{c_type}" }}
        kernels.k.source = '''{source}'''
        [buffers]
        a = {{ dtype = "{scalar}", shape = {ITEMS * LONGEST}, random = {{ seed = 1, low = 0, high = {high} }} }}
        x = {{ like = "a", random = {{ seed = 2, low = 0, high = {high} }} }}
        b = {{ like = "a", random = {{ seed = 3, low = 0, high = {high} }}, output = true }}
        out = {{ dtype = "{scalar}", shape = {ITEMS * len(loops)}, output = true }}
    """


@pytest.mark.parametrize("scalar", ["uint32", "float32"])
@pytest.mark.parametrize("loops", [READ_AHEAD, LEFT_ALONE], ids=["read ahead", "left alone"])
def test_results_stay_the_same(tmp_path, eager, monkeypatch, loops, scalar):
    bursts, in_bursts = [], reading_ahead._in_bursts
    monkeypatch.setattr(reading_ahead, "waits_for_memory", lambda *_: True)
    monkeypatch.setattr(reading_ahead, "_in_bursts", lambda *given: bursts.append(given) or in_bursts(*given))
    folded, serial = both_ways(tmp_path, spec_of(loops, scalar))
    if "Intel's compiler" in said(folded)[0]:
        pytest.skip("this runtime folds no sum of floats")
    assert folded.plan.folds, said(folded)
    assert len(bursts) == (len(loops) if loops is READ_AHEAD else 0)
    assert outcome(folded) == outcome(serial)
