"""The first release's digests covered the buffers and programs within library steps. Three have others now."""

from __future__ import annotations

from pathlib import Path
from typing import TypeAlias

from pipeline.frontend.resolve.context.spec_files import is_standard
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.graph import Graph, Program
from pipeline.support.dtypes import Numeric, Shape

BufferFacts: TypeAlias = dict[str, tuple[str, Shape]]
ProgramFacts: TypeAlias = dict[str, tuple[object, ...]]

_STEPS = ("sort", "cumsum", "matmul")
_UNCHANGED = ("src", "other", "dst", "one_left", "one_right", "promoted")


def as_first_released(graph: Graph, buffers: BufferFacts, programs: ProgramFacts) -> tuple[BufferFacts, ProgramFacts]:
    outer = None
    for prefix, step, launch in sorted(_first_launches(graph), key=lambda found: found[0]):
        if outer and prefix.startswith(outer):
            continue
        outer = prefix
        inside = [name for name in [*buffers, *programs] if name.startswith(prefix)]
        buffers = {
            name: one for name, one in buffers.items() if name not in inside or name[len(prefix) :] in _UNCHANGED
        }
        programs = {name: one for name, one in programs.items() if name not in inside}
        source = graph.programs[launch.program].source
        assert source is not None
        if step == "sort":
            src = next(argument.view for argument in launch.arguments if isinstance(argument, op.Memory))
            assert isinstance(src.size, int)
            buffers[f"{prefix}keys"] = str(Numeric(f"uint{8 * src.element.itemsize}")), (src.size,)
            programs[f"{prefix}sort"] = source.defines[:2], ()
        elif step == "matmul":
            target = graph.targets[launch.origin.device]
            items = 1 << min(256, target.max_work_group_size).bit_length() - 1
            is_tight = target.local_mem_size <= 2**15 and dict(source.defines)["DST"] in ("long", "ulong", "double")
            sizes = ("ITEMS", str(items)), ("SLAB", "4" if is_tight else "8")
            programs[f"{prefix}matmul"] = (*source.defines[:3], *sizes), ()
    return buffers, programs


def _first_launches(graph: Graph) -> list[tuple[str, str, op.Launch]]:
    """Each use of those steps: the prefix of its names, the step, and its first launch."""
    found: dict[str, tuple[str, str, op.Launch]] = {}
    for launch in op.flatten(graph.operations):
        if isinstance(launch, op.Launch) and (step := _step_of(graph.programs[launch.program])) in _STEPS:
            prefix = launch.program.rpartition("/")[0] + "/"
            found.setdefault(prefix, (prefix, step, launch))
    return list(found.values())


def _step_of(program: Program) -> str:
    path = Path(program.place.document.file) if isinstance(program.place, SpecPlace) else None
    return path.stem if path and is_standard(path) else ""
