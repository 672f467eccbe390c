"""Remembers what a pass made of some launches, so that a warm start neither imports nor reads the kernel IR."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache as once
from pathlib import Path
from typing import TypeVar

from pipeline.frontend.opencl_c import read_program
from pipeline.ir.graph import Program
from pipeline.ir.target import Target
from pipeline.planner.linking.refusal import Refusal
from pipeline.support import cache

Made = TypeVar("Made")


def remembered(kind: str, facts: object, programs: Iterable[Program], target: Target, make: Callable[[], Made]) -> Made:
    """What `make` gives or refuses. It may depend only on the target, the programs and what `repr(facts)` shows."""
    device = repr((replace(target, extensions=None), sorted(target.extensions or ())))
    key = cache.key_of(_code_identity(), device, repr(facts), *(_identity(each, target) for each in programs))
    stored = cache.fetch(kind, key)
    outcome: Made | Refusal
    if stored is not None:
        outcome = pickle.loads(stored)
    else:
        try:
            outcome = make()
        except Refusal as refusal:
            outcome = refusal
        cache.store(kind, key, pickle.dumps(outcome))
    if isinstance(outcome, Refusal):
        raise outcome
    return outcome


def _identity(program: Program, target: Target) -> str:
    source, code = program.source, b""
    if source and not program.generated:  # its IR stands for its headers too
        module = read_program(source, target.extensions, target.address_bits).pickled_module
        code = module.pickled if module else b""
    return cache.key_of(repr((source, program.generated)), code)


@once
def _code_identity() -> str:
    package = Path(__file__).parents[2]
    files = sorted(
        file
        for part in ("planner", "ir", "expr")
        for file in (package / part).rglob("*.*")
        if file.suffix in (".py", ".cl")
    )
    return repr([(status.st_mtime_ns, status.st_size) for status in map(Path.stat, files)])
