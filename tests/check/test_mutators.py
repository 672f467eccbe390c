"""The edits of `python -m benchmarks.mutants`, and its way round `check` to the simulator."""

import subprocess
import sys

import pytest
from support import ROOT

from benchmarks.mutants.mutators import MUTATORS, shuffled_mutants
from benchmarks.mutants.originals import ORIGINALS, Specimen
from pipeline.runtime.device.devices import all_devices

SOURCE = """kernel void k(global int *a, global int *b, local int *t, int n, float x) {
    int own[4], i = get_global_id(0);  // if (i < 2) barrier(0);
    if (i >= n || min(i, (n)) == 3) return;
    barrier(CLK_LOCAL_MEM_FENCE);
    a[i] = b[i + 1];
}"""
LAUNCH = {"kernel": "k", "args": {"t": {"local": 8}}, "global": "n", "local": 8}
SPEC = {"buffers": {"a": {"shape": [1, "n"]}}, "tasks": [{"for": "s in range(3)", "body": [LAUNCH]}]}
CHANGES = {
    "size": ['[1, "(n) - 1"]', '[1, "(n) // 2"]', 'local = "(8) - 1"', 'local = "(8) // 2"', "own[4 - 1]"],
    "bound": ["(i > n ||", "= b[i];", "range(0 - (1), 3, 1)", "range(0, 3 + (1), 1)"],
    "range": ['["(n) + 8"]', '["(n) - 8"]', '["(n) * 2"]'],
    "group size": ["no local", '["round_up(n, (8) * 2)"]', '["round_up(n, (8) // 2)"]'],
    "argument swapped": ['a = "b", b = "a"'],
    "barrier removed": ["line 4: ;"],
    "guard removed": ["if (0)", "if (i >= n) return", "if (min(i, (n)) == 3)", "|| (i) == 3"],
}


@pytest.mark.parametrize("kind", MUTATORS)
def test_each_kind_of_edit(kind):
    specimen = Specimen(SPEC, SOURCE)
    before, edits = repr(specimen), list(MUTATORS[kind](specimen))
    for (change, mutated), wanted in zip(edits, CHANGES[kind], strict=True):
        assert (
            wanted in change
            and wanted.removeprefix("line 4: ").removeprefix("no ") in mutated.spec_text + mutated.source
        )
        assert mutated != specimen
    assert repr(specimen) == before


def test_the_seed_fixes_the_order_and_the_kinds_take_turns():
    first, again, other = (shuffled_mutants({"k": Specimen(SPEC, SOURCE)}, seed) for seed in (1, 1, 2))
    assert first == again != other
    assert [mutant.kind for mutant in first[: len(MUTATORS)]] == list(MUTATORS)


@pytest.mark.skipif(not any(device.is_simulator for device in all_devices()), reason="Oclgrind is not installed")
def test_an_overrun_that_stops_a_run_still_reaches_the_simulator(tmp_path):
    (original,) = (each for each in ORIGINALS if each.name == "specs-saxpy")
    specimen = original.specimen()
    specimen.spec["tasks"][0]["global"] = 5
    original.write(specimen, tmp_path)
    script = f"from benchmarks.mutants.simulation import *; print(simulated({specimen!r}, Path({str(tmp_path)!r})))"
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    assert "'fault'" in done.stdout and "work-item 4 reads x[4]" in done.stdout
