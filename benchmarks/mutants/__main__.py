"""python -m benchmarks.mutants [--seed N] [--count N] [--folder DIR]"""

from __future__ import annotations

import argparse
import hashlib
import re
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from benchmarks.mutants.mutators import MUTATORS, Mutant, shuffled_mutants
from benchmarks.mutants.originals import ORIGINALS, ROOT, Original, tasks_in
from benchmarks.mutants.simulation import Simulated, simulated
from pipeline.frontend.resolve import Outcome, Request, resolve

_LEAST_CAUGHT, _LEAST_PROVED = 0.8, 0.9
# Any warning fails `check --strict`, but one about an unused buffer, say, has not found the fault.
_KERNEL_CODES = {"out-of-bounds", "race", "barrier-divergence", "unwritten-local", "group-size"}
_OVERRUN = re.compile(r'in task "(.*)" \(kernel \w+\): .* (?:reads|writes) (?:(\w+)\[|"(\w+)", which)?')


class Trial(NamedTuple):
    mutant: Mutant
    folder: Path
    simulated: Simulated
    checked: Outcome

    @property
    def is_caught(self) -> bool:
        return any(finding.code in _KERNEL_CODES for finding in self.checked.diagnostics)

    @property
    def has_wrong_proof(self) -> bool:
        """Where the simulator names no argument, one of the task's must be in doubt, or an overrun be reported."""
        for code, message in self.simulated.findings:
            if code == "out-of-bounds" and "private memory" not in message and (overrun := _OVERRUN.match(message)):
                task, named = overrun[1], overrun[2] or overrun[3]
                verdicts = {each.argument: each.verdict for each in self.checked.coverage if each.task == task}
                if verdicts.get(named) == "proved" or (set(verdicts.values()) == {"proved"} and not self.is_caught):
                    return True
        return False

    def __str__(self) -> str:
        lines = [f"{self.mutant.original}, {self.mutant.change}", str(self.folder / "spec.toml")]
        lines += [f"sanitizer: {message}" for _, message in self.simulated.findings[:1]]
        lines += [f"check: {each.code}: {each.message}" for each in self.checked.diagnostics[:1]]
        return "  " + "\n    ".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description="Plant mistakes, and hold `check` against the sanitizer.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=250, help="how many mistakes to plant")
    parser.add_argument("--folder", type=Path, default=ROOT / "out/mutants", help="keeps the sanitizer's verdicts")
    arguments = parser.parse_args()
    originals = {original.name: original for original in ORIGINALS}
    specimens = {name: original.specimen() for name, original in originals.items()}
    mutants = shuffled_mutants(specimens, arguments.seed)
    untouched = [Mutant(name, "", "as it is", specimen) for name, specimen in specimens.items()]
    trials = []
    for number, mutant in enumerate(wanted := [*untouched, *mutants[: arguments.count]], 1):
        trials.append(_trial(originals[mutant.original], mutant, arguments.folder))
        print(f"{number}/{len(wanted)} {trials[-1].simulated.verdict}: {trials[-1].folder.name}", file=sys.stderr)
    print(f"Seed {arguments.seed}: {len(trials) - len(untouched)} of {len(mutants)} possible mutants.")
    passes = [_report_originals(trials[: len(untouched)]), _report_mutants(trials[len(untouched) :])]
    return 0 if all(passes) else 1


def _trial(original: Original, mutant: Mutant, base: Path) -> Trial:
    contents = f"{mutant.specimen.spec_text}{mutant.specimen.source}{original.stride}"
    folder = base / f"{original.name}-{hashlib.sha256(contents.encode()).hexdigest()[:10]}"
    original.write(mutant.specimen, folder)
    checked = resolve(folder / "spec.toml", Request(proves=True))
    return Trial(mutant, folder, simulated(mutant.specimen, folder), checked)


def _report_originals(trials: list[Trial]) -> bool:
    flawed = [trial for trial in trials if trial.checked.diagnostics or trial.simulated.verdict != "clean"]
    _list("Originals with a finding", flawed)
    counted = []
    for original, trial in zip(ORIGINALS, trials, strict=True):
        launches = [task for task in tasks_in(trial.mutant.specimen.spec["tasks"]) if "kernel" in task]
        kernels = {task.get("name", task["kernel"]): task["kernel"] for task in launches}
        for each in trial.checked.coverage:
            kernel = kernels.get(re.sub(r".*/|#\d+$", "", each.task))  # none for the library's tasks
            if kernel and f"{kernel}.{each.argument}" not in original.from_data.split():
                counted.append((original.name, each))
    unproved = [(name, each) for name, each in counted if each.verdict != "proved"]
    proved = len(counted) - len(unproved)
    print(f"\nProved in bounds: {_share(proved, len(counted))} of the arguments whose indices do not come from data")
    for name, each in unproved:
        print(f"  {name}, {each.argument} in {each.task}: {each.reason}")
    return not flawed and proved >= _LEAST_PROVED * len(counted)


def _report_mutants(trials: list[Trial]) -> bool:
    faults = [trial for trial in trials if trial.simulated.verdict == "fault"]
    clean = [trial for trial in trials if trial.simulated.verdict == "clean"]
    wrong = [trial for trial in faults if trial.has_wrong_proof]
    _list("Missed", [trial for trial in faults if not trial.is_caught])
    _list("Undecided", [trial for trial in trials if trial.simulated.verdict == "undecided"])
    _list("Passed by the sanitizer, but not by check", [trial for trial in clean if trial.checked.diagnostics])
    _list("Proved in bounds, but out of bounds", wrong)
    print(f"\n{'':18}{'planted':>8}{'refused':>9}{'undecided':>11}{'clean':>7}{'faults':>8}  caught")
    for kind in (*MUTATORS, "all"):
        counts = Counter(trial.simulated.verdict for trial in trials if kind in (trial.mutant.kind, "all"))
        caught = sum(trial.is_caught for trial in faults if kind in (trial.mutant.kind, "all"))
        print(
            f"{kind:18}{counts.total():8}{counts['refused']:9}{counts['undecided']:11}{counts['clean']:7}"
            f"{counts['fault']:8}  {_share(caught, counts['fault'])}"
        )
    return not wrong and sum(trial.is_caught for trial in faults) >= _LEAST_CAUGHT * len(faults)


def _list(heading: str, trials: list[Trial]) -> None:
    print(f"\n{heading}: {len(trials)}", *trials, sep="\n")


def _share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.0%})" if whole else "-"


if __name__ == "__main__":
    sys.exit(main())
