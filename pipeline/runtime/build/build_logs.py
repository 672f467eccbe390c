"""A compiler's log as diagnostics at the user's own file and line."""

from __future__ import annotations

import os
import re

from pipeline.diagnostics import Diagnostic, Location, Problem
from pipeline.ir.graph import Program

# Clang's "file:3:5: error: text", and PoCL's "error: file:3:5: text" with a macro's origin in between.
_ENTRIES = (
    re.compile(r"(?P<file>.+?):(?P<line>\d+):(?P<column>\d+): (?:fatal )?error: (?P<text>.*)"),
    re.compile(r"(?:fatal )?error: (?P<file>.+?):(?P<line>\d+):(?P<column>\d+)(?: <Spelling=.*?>)?: (?P<text>.*)"),
)
_LINE_DIRECTIVE = re.compile(r'#line (\d+) "(.*)"')
_MOST_ERRORS = 20


def explain_log(program: Program, log: str, device: str, cause: str, code: str | bytes = "") -> list[Diagnostic]:
    """`code` is what the compiler was given."""
    found = []
    remedy = f"mend the kernel; this is what the compiler of {device} says"
    for line in log.splitlines():
        match = next(filter(None, (entry.fullmatch(line.strip()) for entry in _ENTRIES)), None)
        if not match:
            continue
        file, number = match["file"], int(match["line"])
        if file == "<kernel>" and isinstance(code, str):
            file, number = _as_directed(code, number)
        elif os.path.isabs(file):
            file = os.path.realpath(file)  # folders with awkward names reach the compiler through links
        if os.path.isfile(file) or file.startswith(("<text>", "<dict>")):
            found.append(
                Problem("kernel-build", match["text"], remedy).at(Location(file, number, int(match["column"])))
            )
    if found:
        return list(dict.fromkeys(found))[:_MOST_ERRORS]
    text = "".join(f"\n    {line}" for line in log.strip().splitlines()[: 2 * _MOST_ERRORS])
    message = f'the program "{program.name}" does not build on {device}: {cause}{text}'
    if program.generated:
        return [Problem("kernel-build", message, "this is a fault of pipeline's; please report it").at(program.place)]
    if program.builtin:
        remedy = "the driver lists these kernels but cannot supply them; choose another device"
    else:
        remedy = "check its source, defines and options" if program.source else "make it again for this device"
    return [Problem("kernel-build", message, remedy).at(program.place)]


def _as_directed(code: str, line: int) -> tuple[str, int]:
    """NVIDIA's compiler counts the lines of the whole text, and pays no heed to #line."""
    for distance, text in enumerate(reversed(code.split("\n")[: line - 1])):
        if directive := _LINE_DIRECTIVE.fullmatch(text):
            return re.sub(r"\\(.)", r"\1", directive[2]), int(directive[1]) + distance
    return "", line
