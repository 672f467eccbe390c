"""python -m benchmarks [GROUP ...] [--device DEVICE] [--json FILE]"""

from __future__ import annotations

import argparse
import gc
import importlib
import json
import os
import sys
import traceback
import warnings
from contextlib import ExitStack
from pathlib import Path

from benchmarks.harness import Bench, measure, summary, summary_lines

GROUPS = ("dispatch", "transfers", "fusion", "solver", "tuned", "segmentation", "library", "batches", "tooling")


def main() -> int:
    parser = argparse.ArgumentParser(description="Time pipeline beside its peers. A ratio is peer time / our time.")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; all if left out")
    parser.add_argument("--device", help="as for pipeline run")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"unknown group: {', '.join(sorted(unknown))}")
    # JAX would otherwise take most of the GPU's memory from the other contenders.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    warnings.filterwarnings("ignore", message="Non-empty compiler output")

    results, failures = [], 0
    with ExitStack() as stack:
        bench = Bench(arguments.device, stack)
        print(f"On {bench.target.name}, with {os.cpu_count()} CPU cores. Medians; a ratio is peer time / our time.")
        for group in arguments.groups or GROUPS:
            try:
                for case in importlib.import_module(f"benchmarks.{group}").cases(bench):
                    results.append(summary(case, measure(case)))
                    print("", *summary_lines(results[-1]), sep="\n", flush=True)
                    del case
                    gc.collect()
            except Exception:
                traceback.print_exc()
                failures += 1
    if arguments.json:
        arguments.json.write_text(json.dumps({"device": bench.target.name, "cases": results}, indent=1))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
