"""Element types by name."""

from __future__ import annotations

from pipeline.diagnostics import Problem, did_you_mean
from pipeline.expr.values import UNKNOWN
from pipeline.frontend.resolve.context.definitions import Key
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined
from pipeline.support.dtypes import ElementType, builtin_types


def element_type(scope: Scope, name: str) -> ElementType:
    """A NumPy or OpenCL type, or a struct or typedef of one of the spec's programs ("program.name")."""
    if name in builtin_types():
        return builtin_types()[name]
    chosen, _, bare = name.rpartition(".")
    programs = [chosen] if chosen in scope.spec.kernels else list(scope.spec.kernels)
    infos = {program: scope.definitions[Key("program", program, scope.caller.device)] for program in programs}
    readable = {program: info for program, info in infos.items() if info is not UNKNOWN}
    found = {program: info.types[bare] for program, info in readable.items() if bare in info.types}
    if len(set(found.values())) > 1:
        first, second, *_ = found
        raise Problem(
            "ambiguous-name",
            f'the programs {first} and {second} both define "{name}"',
            f'say which is meant: "{first}.{name}"',
        )
    if found:
        return next(iter(found.values()))  # type: ignore[no-any-return]
    if len(readable) < len(infos):
        raise Undetermined
    known = [*builtin_types(), *(typedef for info in readable.values() for typedef in info.types)]
    otherwise = "use a NumPy name (float32), an OpenCL name (float4), or a struct from the kernels"
    raise Problem("unknown-dtype", f'unknown dtype "{name}"', did_you_mean(name, known, otherwise))
