"""python -m benchmarks [GROUP[:CASE] ...] [--device DEVICE] [--json FILE]"""

from __future__ import annotations

import argparse
import gc
import importlib
import json
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

from benchmarks.harness import Bench, Case, mean_lines, measure, summary, summary_lines

GROUPS = (
    "loops",
    "across_kernels",
    "applications",
    "first_runs",
    "dispatch",
    "transfers",
    "fusion",
    "reductions",
    "ordering",
    "solver",
    "tuned",
    "segmentation",
    "library",
    "fourier",
    "imaging",
    "objects",
    "batches",
    "tiles",
    "experiments",
    "files",
    "tooling",
)


def main() -> int:
    parser = argparse.ArgumentParser(description="Time pipeline beside its peers. A ratio is peer time / our time.")
    parser.add_argument(
        "groups",
        nargs="*",
        metavar="GROUP[:CASE]",
        help=f"of {', '.join(GROUPS)}; all if left out. Pick cases as in loops:heat,converge",
    )
    parser.add_argument("--device", help="as for pipeline run")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    arguments = parser.parse_args()
    choices = [_choice(text, parser) for text in arguments.groups or GROUPS]
    # JAX would otherwise take most of the GPU's memory from the other contenders.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    warnings.filterwarnings("ignore", message="Non-empty compiler output")

    results, failures = [], 0
    with ExitStack() as stack:
        bench = Bench(arguments.device, stack)
        print(f"On {bench.target.name}, with {os.cpu_count()} CPU cores. Medians; a ratio is peer time / our time.")
        for group, names in choices:
            before = len(results)
            if names:
                failures += sum(_time(_one(bench, group.CASES[name]), bench.on_gpu, results) for name in names)
            else:
                failures += _time(group.cases(bench), bench.on_gpu, results)
            if hasattr(group, "MEAN_TARGETS") and len(results) - before == len(group.CASES):
                print("", *mean_lines(results[before:], group.MEAN_TARGETS), sep="\n", flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps({"device": bench.target.name, "cases": results}, indent=1))
    return 1 if failures else 0


def _choice(text: str, parser: argparse.ArgumentParser) -> tuple[ModuleType, list[str]]:
    name, _, picked = text.partition(":")
    if name not in GROUPS:
        parser.error(f"unknown group: {name}")
    group = importlib.import_module(f"benchmarks.{name}")
    named = list(getattr(group, "CASES", ()))
    names = picked.split(",") if picked else named
    if unknown := set(names) - set(named):
        parser.error(f"{name} has no case {', '.join(sorted(unknown))}; it has {', '.join(named) or 'none by name'}")
    return group, names


def _one(bench: Bench, make: Callable[[Bench], Case]) -> Iterable[Case]:
    yield make(bench)


def _time(cases: Iterable[Case], on_gpu: bool, results: list[dict[str, Any]]) -> int:
    """Prints each case's figures and adds them to `results`. Gives the number of failures."""
    failures = 0
    try:
        for case in cases:
            times = measure(case, on_gpu)
            failures += not all(times.values())
            results.append(summary(case, times))
            print("", *summary_lines(results[-1]), sep="\n", flush=True)
            del case
            gc.collect()
    except Exception:
        traceback.print_exc()
        failures += 1
    return failures


if __name__ == "__main__":
    sys.exit(main())
