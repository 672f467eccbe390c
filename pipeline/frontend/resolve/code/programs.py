"""Programs: their files put together, and their kernels read."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.diagnostics import Problem, SpecError, closest, did_you_mean, listing, those_of
from pipeline.expr.values import UNKNOWN
from pipeline.frontend import opencl_c
from pipeline.frontend.opencl_c.raw_strings import unwrapped
from pipeline.frontend.resolve.context.definitions import Key
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined, known
from pipeline.frontend.resolve.values.evaluation import evaluate_free_text, evaluate_path, evaluate_text
from pipeline.frontend.spec import models
from pipeline.frontend.spec.loading import shown_path
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir.binaries import read_binary
from pipeline.ir.graph import Program
from pipeline.ir.kernels import Kernel, ProgramInfo, Source
from pipeline.ir.target import Target
from pipeline.support.files import read_text

_LINE_END = re.compile(r"(?<!\\)\n")
_INCLUDE_OPTION = re.compile(r"""(?<!\S)-I\s*("[^"]*"|'[^']*'|\S+)""")
_WIDEST_INDENT = 1000


def existing_file(scope: Scope, path: Path, place: SpecPlace) -> Path:
    if not os.path.isfile(path):
        try:
            siblings = sorted(set(os.listdir(path.parent)) - {path.name})
        except OSError:
            siblings = []
        # An extension in common is no likeness.
        stems = closest(path.stem, (Path(name).stem for name in siblings))
        alike = [name for name in siblings if Path(name).stem in stems]
        remedy = did_you_mean(path.name, alike, "paths are relative to the spec's own folder")
        raise Problem("unknown-file", f'there is no file "{shown_path(path)}"', remedy, place=place)
    scope.resolution.files.add(path)
    return path


def _each(raw: Any, place: SpecPlace) -> list[tuple[str, SpecPlace]]:
    return [(raw, place)] if isinstance(raw, str) else [(item, place / n) for n, item in enumerate(raw or [])]


def _all_known(values: list[Any]) -> list[Any]:
    if any(value is UNKNOWN for value in values):
        raise Undetermined
    return values


def _files(scope: Scope, raw: Any, place: SpecPlace) -> list[Path]:
    found = []
    for text, at in _each(raw, place):
        path = evaluate_path(scope, text, at)
        found.append(path if path is UNKNOWN else scope.findings.attempt(at, existing_file, scope, path, at))
    return _all_known(found)


def _from_line(file: str, line: int, text: str) -> str:
    quoted = file.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    # The blank line ends a continuation that the text's last line may leave open.
    return f'#line {line} "{quoted}"\n{text}\n\n'


def _inline(text: str, place: SpecPlace) -> str:
    """Source from the spec itself, placed so that a compiler's lines and columns are the spec's."""
    start, whole = place.on_line(0).locate(), place.locate()
    if start != whole:
        indent = len(text) - len(text.lstrip(" \t"))
        return _from_line(start.file, start.line, " " * (start.column - 1 - indent) + text)
    # The string stands on one line, whatever "\n" it holds.
    first, *others = _LINE_END.split(text)
    lines = [" " * min(start.column, _WIDEST_INDENT) + first, *others]
    return _from_line(start.file, start.line, f"\n#line {start.line}\n".join(lines))


def _file_text(path: Path, place: SpecPlace) -> str:
    try:
        return _from_line(shown_path(path), 1, unwrapped(read_text(path)))
    except OSError as error:
        message = f'cannot read "{shown_path(path)}": {error.strerror}'
        raise Problem("unknown-file", message, "check its permissions", place=place) from None
    except Problem as problem:
        problem.place = place
        raise


def _macro_value(value: Any) -> Any:
    return int(value) if isinstance(value, bool) else value


def _source(scope: Scope, model: models.ProgramTable, text: str, files: list[Path], place: SpecPlace) -> Source:
    defines: list[tuple[str, Any]] = []
    for name, raw in (model.defines or {}).items():
        at = place / "defines" / name
        value = evaluate_free_text(scope, raw, at, _macro_value) if isinstance(raw, str) else str(_macro_value(raw))
        if not name.partition("(")[0].isidentifier() or (value is not UNKNOWN and not value.expandtabs().isprintable()):
            raise Problem(
                "define-syntax", f'"{name}" is not a macro', "use a C name, and a value of one line", place=at
            )
        if value is not UNKNOWN and isinstance(raw, str) and "}f" in raw:
            value = re.sub(r"(?<![\w.+-])([+-]?\d+)f\b", r"\1.0f", value)  # "{sigma}f" with a whole number
        defines.append((name, value))
    folders = [path.parent for path in files] + ([scope.folder] if model.source is not None or not files else [])
    for raw, at in _each(model.include, place / "include"):
        folders.append(folder := _all_known([evaluate_path(scope, raw, at)])[0])
        if not os.path.isdir(folder):
            message = f'there is no folder "{shown_path(folder)}"'
            raise Problem("unknown-file", message, "paths are relative to the spec's own folder", place=at)
    _all_known([value for _, value in defines])
    options = _options(scope, model, place)
    if named := _INCLUDE_OPTION.findall(" ".join(options)):
        # The driver would take these from the working directory, and every path in a spec starts from the spec.
        folders += [scope.folder / folder.strip("\"'") for folder in named]
        options = tuple(filter(None, [_INCLUDE_OPTION.sub("", " ".join(options)).strip()]))
    include = tuple(dict.fromkeys(os.path.realpath(folder) for folder in folders))
    return Source(text, tuple(defines), include, options)


def _options(scope: Scope, model: models.ProgramTable, place: SpecPlace) -> tuple[str, ...]:
    return tuple(_all_known([evaluate_text(scope, raw, at) for raw, at in _each(model.options, place / "options")]))


def define_program(scope: Scope, name: str, device: str) -> ProgramInfo:
    model, place = scope.spec.kernels[name], scope.place / "kernels" / name
    if ("kernels", name) in scope.loaded.damaged:
        raise Undetermined
    keys = [key for key in ("file", "source", "binary", "spirv", "builtin") if getattr(model, key) is not None]
    if not keys:
        raise Problem("missing-key", f'the program "{name}" has no code', 'give it file = "kernels.cl", or source')
    has_source = keys[0] in ("file", "source")
    if len(keys) > 1 and keys != ["file", "source"]:
        message = f'the program "{name}" has both {keys[0]} and {keys[-1]}'
        raise Problem("conflicting-keys", message, "keep one of them", place=(place / keys[-1]).key)
    if has_source and model.signatures is not None:
        message = "signatures are for a program that has no source"
        raise Problem("conflicting-keys", message, "remove them", place=(place / "signatures").key)

    target = scope.resolution.devices.target(device) or Target()
    program = Program(scope.prefix + name, place.key, is_kept_apart=scope.is_standard and "_apart" in scope.spec.params)
    if has_source:
        files = _files(scope, model.file, place / "file")
        parts = [_inline(model.source, place / "source")] if model.source is not None else []
        parts += [_file_text(path, place / "file") for path in files]
        source = _source(scope, model, "".join(parts), files, place)
        program, info = (
            replace(program, source=source),
            opencl_c.read_program(source, target.extensions, target.address_bits),
        )
        scope.resolution.files.add(*map(Path, (*opencl_c.header_files(source), *info.headers)))
        trusted = not info.errors and not info.vendor_dependent
    else:
        program = _sourceless(scope, model, program, place)
        info, trusted = _stated_kernels(scope, model, program, target, place)
    scope.resolution.draft.programs[program.name] = program
    request = scope.resolution.request
    # The kernel is right, so `check --build --strict` must not fail over it.
    machine = request.machine if scope.resolution.devices.target(device) and not request.builds else None
    if machine and (slow := machine.slow_build(program, device)):
        scope.findings.report(slow, program.place, "warning")
    if trusted and not request.builds:
        return info
    compiled = _ask_compiler(scope, program, device, info, trusted)
    return info if trusted else compiled


def _sourceless(scope: Scope, model: models.ProgramTable, program: Program, place: SpecPlace) -> Program:
    program = replace(program, options=_options(scope, model, place))
    if model.binary is not None:
        return replace(program, binary=_files(scope, model.binary, place / "binary")[0])
    if model.spirv is not None:
        return replace(program, spirv=_files(scope, model.spirv, place / "spirv")[0])
    return replace(program, builtin=tuple(model.builtin or ()))


def _stated_kernels(
    scope: Scope, model: models.ProgramTable, program: Program, target: Target, place: SpecPlace
) -> tuple[ProgramInfo, bool]:
    """The kernels of a program that has no source, and whether they are known without a device."""
    saved = known(scope.findings.attempt(place / "binary", read_binary, program.binary) if program.binary else None)
    if model.signatures is None:
        return (saved.info, True) if saved and saved.info else (ProgramInfo({}), False)
    prototypes = [
        _inline(text.rstrip().removesuffix(";") + ";", at) for text, at in _each(model.signatures, place / "signatures")
    ]
    source = _source(scope, model, "".join(prototypes), [], place)
    info = opencl_c.read_program(source, target.extensions, target.address_bits)
    if info.errors:
        scope.findings.diagnostics.update(dict.fromkeys(info.errors))
        raise Undetermined
    return info, True


def _ask_compiler(scope: Scope, program: Program, device: str, parsed: ProgramInfo, trusted: bool) -> ProgramInfo:
    resolution = scope.resolution
    machine = resolution.request.machine if resolution.devices.target(device) else None
    try:
        compiled = machine.compile(program, device, parsed) if machine else None
    except SpecError as failure:
        scope.findings.diagnostics.update(dict.fromkeys(failure.diagnostics))
        raise Undetermined from None
    if compiled is not None or trusted:
        return compiled or parsed
    if program.source is None:
        scope.findings.incomplete = True
        message = f'only a device can tell the kernels of "{program.name}"'
        scope.findings.leave(Problem("device-missing", message, "give it signatures, or use --build"), program.place)
        raise Undetermined
    if parsed.errors and parsed.vendor_dependent:
        scope.findings.incomplete = True
        message = f'"{program.name}" hangs on macros or sizes that only a device\'s compiler knows'
        scope.findings.leave(Problem("device-missing", message, "use --build"), program.place)
        raise Undetermined
    scope.findings.diagnostics.update(dict.fromkeys(parsed.errors))
    return parsed


def _program_and_kernel(scope: Scope, written: str) -> tuple[str, str]:
    # A built-in kernel may have dots in its own name.
    for program, model in scope.spec.kernels.items() if "." in written else ():
        for name in (written, written.removeprefix(f"{program}.")):
            if name in (model.builtin or ()):
                return program, name
    program, _, name = written.rpartition(".")
    return program, name


def find_kernel(scope: Scope, written: str) -> tuple[str, Kernel]:
    """The program's full name, and the kernel."""
    chosen, name = _program_and_kernel(scope, written)
    if chosen and chosen not in scope.spec.kernels:
        remedy = did_you_mean(chosen, scope.spec.kernels, those_of("the spec", "programs", scope.spec.kernels))
        raise Problem("unknown-kernel", f'unknown program "{chosen}"', remedy)
    programs = [chosen] if chosen else scope.spec.kernels
    infos = {program: scope.definitions[Key("program", program, scope.caller.device)] for program in programs}
    readable = {program: info for program, info in infos.items() if info is not UNKNOWN}
    holders = [program for program, info in readable.items() if name in info.kernels]
    if len(holders) > 1:
        message = f'the programs {holders[0]} and {holders[1]} both have a kernel "{name}"'
        raise Problem("ambiguous-name", message, f'say which is meant: "{holders[0]}.{name}"')
    if holders:
        info = known(scope.definitions[Key("program", holders[0], scope.flow.device)])
        if name in info.kernels:
            return scope.prefix + holders[0], info.kernels[name]
    if len(readable) < len(infos) or any(info.errors for info in readable.values()) or scope.names.has_lost_section:
        raise Undetermined
    choices = [kernel for info in readable.values() for kernel in info.kernels]
    otherwise = f"the kernels are {listing(choices)}" if choices else "declare its program under [kernels.NAME]"
    raise Problem("unknown-kernel", f'unknown kernel "{name}"', did_you_mean(name, choices, otherwise))
