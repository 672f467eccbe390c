"""From files of kernels to the text of a spec that runs them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.diagnostics import Diagnostic, Location, Problem, SpecError
from pipeline.frontend.opencl_c import read_branches, read_program
from pipeline.frontend.opencl_c.raw_strings import unwrapped
from pipeline.ir.kernel.analysis.calls import CallGraph
from pipeline.ir.kernels import Kernel, ProgramInfo, Source
from pipeline.scaffold.drafting import SpecDraft
from pipeline.scaffold.habits import Habits, habits_of
from pipeline.scaffold.sizing import usual_side
from pipeline.scaffold.toml_text import comment, entry, key, without_holes
from pipeline.support.files import read_text

_UNDECLARED = re.compile(r"undeclared|unknown type name (?!'(u8)?R')")
# A spec is UTF-8, and reads a backslash as a separator.
_UNWRITABLE = re.compile(r"[\\\x00-\x1f\x7f\ud800-\udfff]")
_RENAME_REMEDY = "rename it: UTF-8, with no backslash or control character"
_DEFINE_REMEDY = "if host code defines it, add -D NAME=VALUE; if another file does, name that file first"


def first_spec(files: Sequence[Path], defines: Mapping[str, str], include: Sequence[Path] = ()) -> str:
    """A spec for the working directory, with a task for each kernel. The files are compiled as one source."""
    source = source_of(files, defines, include)
    program = read_program(source, None)
    if program.errors:
        firsts = {error.message: error for error in reversed(program.errors)}
        raise SpecError(_with_remedy(error) for error in program.errors if firsts[error.message] is error)
    # Footprints need the vendors' tests answered. The last way has them all false, as on a plain device.
    for branch in read_branches(source, None):
        if not (branch.errors or branch.vendor_dependent) and _signatures(branch) == _signatures(program):
            program = branch
    assert program.module
    calls = CallGraph(program.module)
    kernels = [kernel for name, kernel in program.kernels.items() if name in calls.functions]
    start = Location(str(files[-1]))
    if not kernels:
        remedy = "name a file that defines a function such as: kernel void scale(global float *x)"
        raise SpecError([Problem("unknown-kernel", "there is no kernel in this file", remedy).at(start)])

    draft = SpecDraft(program.types)
    if all(map(draft.obstacle, kernels)):
        message = f"{kernels[0].name} cannot be run: {draft.obstacle(kernels[0])}"
        remedy = "use pointers, scalars, vectors, named structs, 2-D or 3-D images and samplers"
        raise SpecError([Problem("argument-kind", message, remedy).at(kernels[0].location or start)])
    habits = {kernel.name: habits_of(calls, kernel.name) for kernel in kernels}
    for kernel, side in zip(kernels, _sides(kernels, habits), strict=True):
        draft.add(kernel, habits[kernel.name], side)
    return _text(files, defines, include, draft)


def _signatures(program: ProgramInfo) -> object:
    return {name: [(each.name, each.type) for each in kernel.parameters] for name, kernel in program.kernels.items()}


def _sides(kernels: Sequence[Kernel], habits: Mapping[str, Habits]) -> list[int]:
    """Kernels that share buffers get one value for their sizes, so that they can share params too."""
    sides = [usual_side(kernel, habits[kernel.name]) for kernel in kernels]
    pointers = [{(each.name, each.type) for each in kernel.parameters if each.kind == "global"} for kernel in kernels]
    while True:
        linked = [[side for side, theirs in zip(sides, pointers, strict=True) if ours & theirs] for ours in pointers]
        least = [min(found, default=side) for found, side in zip(linked, sides, strict=True)]
        if least == sides:
            return sides
        sides = least


def source_of(files: Sequence[Path], defines: Mapping[str, str], include: Sequence[Path] = ()) -> Source:
    parts = []
    for file in files:
        try:
            quoted = str(file).replace('"', '\\"')
            parts.append(f'#line 1 "{quoted}"\n{_read(file)}\n\n')
        except Problem as problem:
            raise SpecError([problem.at(Location(str(file)))]) from None
    for folder in include:
        if _UNWRITABLE.search(str(folder)):
            raise SpecError(f"-I: a spec cannot hold the path {str(folder)!r}\n  help: {_RENAME_REMEDY}")
        if not os.path.isdir(folder):
            raise SpecError(f'-I: there is no folder "{folder}"\n  help: name the folder that holds the headers')
    folders = dict.fromkeys(map(os.path.realpath, [*(file.parent for file in files), *include]))
    return Source("".join(parts), tuple(defines.items()), tuple(folders))


def _read(file: Path) -> str:
    if _UNWRITABLE.search(str(file)):
        raise Problem("unknown-file", "a spec cannot hold this path", _RENAME_REMEDY)
    if not os.path.isfile(file):
        raise Problem("unknown-file", f'there is no file "{file}"', "name a file of OpenCL C, or use --example NAME")
    try:
        return unwrapped(read_text(file))
    except OSError as error:
        raise Problem("unknown-file", f'cannot read "{file}": {error.strerror}', "check its permissions") from None


def _with_remedy(error: Diagnostic) -> Diagnostic:
    if "file not found" in error.message:
        return replace(error, help="add -I DIR, with the folder that holds it")
    return replace(error, help=_DEFINE_REMEDY) if _UNDECLARED.search(error.message) else error


def _text(files: Sequence[Path], defines: Mapping[str, str], include: Sequence[Path], draft: SpecDraft) -> str:
    params, buffers, tasks = draft.sections()
    heading = [comment("A first draft, with made-up sizes and data. Paths are relative to this file.")]
    if draft.has_guesses:
        heading.append(
            comment("Not every index could be followed: `pipeline run --sanitize` tests the guessed shapes.")
        )

    paths: Any = [without_holes(file.as_posix()) for file in files]
    name = re.sub(r"\W+", "_", files[-1].stem, flags=re.ASCII).strip("_") or "main"
    program = [f"[kernels.{key(name)}]", entry("file", paths if len(paths) > 1 else paths[0])]
    if include:
        program.append(entry("include", [without_holes(folder.as_posix()) for folder in include]))
    if defines:
        program.append(entry("defines", {macro: without_holes(value) for macro, value in defines.items()}))

    sections = [heading]
    if params:
        sections.append([f"[params]  {comment('change one for a run with --set NAME=VALUE')}", *params])
    sections.append(program)
    if buffers:
        remark = comment('for your own data, put input = "data.npy" in place of random')
        sections.append([f"[buffers]  {remark}", *buffers])
    sections.append([comment("A parameter that args leaves out takes the buffer or param of its own name.")])
    return "\n\n".join("\n".join(lines) for lines in [*sections, *tasks]) + "\n"
