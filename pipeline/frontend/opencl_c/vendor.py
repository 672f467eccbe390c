"""Finds macros that a device's own compiler could define differently from libclang."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pipeline.frontend.opencl_c.directives import IDENTIFIER, code_of, directives, expansions, macro_bodies, plain_text
from pipeline.frontend.opencl_c.options import SourceOptions
from pipeline.frontend.opencl_c.parse import DESKTOP_EXTENSIONS

_CONDITIONALS = ("if", "elif", "ifdef", "ifndef", "elifdef", "elifndef")
_RESERVED = re.compile(r"__|_[A-Z]")
# In code, most reserved names are keywords, such as __global and _Bool. These are a compiler's macros.
_RESERVED_FOR_MACROS = re.compile(r"__[A-Z][A-Z0-9_]+$|_I?LP\d\d$|__(llvm|is_target|is_identifier|cl_clang)")
# A source that defines one of these is only supplying a default.
_SET_BY_COMPILERS = re.compile(
    r"__(OPENCL_|opencl_c_|NV|AMD|INTEL|SPIR|IMAGE_SUPPORT|ENDIAN_|EMBEDDED_PROFILE|APPLE|clang|GNUC|has_)"
    r"|FP_FAST_FMA|CL_VERSION_[23]|CL_DEVICE_|POCL_|LLVM_|CLANG_(MAJOR|HAS_)"
    r"|cl(es)?_(khr|ext|exp|altera|amd|apple|APPLE|arm|clang|img|intel|nv|pocl|qcom)_"
)
_SAME_EVERYWHERE = frozenset(
    {"__cplusplus", "__CUDACC__", "__HIPCC__", "__FAST_RELAXED_MATH__", "__FILE__", "__LINE__", "__VA_ARGS__"}
    | {"__VA_OPT__", "__FUNCTION__", "__PRETTY_FUNCTION__"}
)
# Each of these has one value, but not every compiler defines it.
_OPTIONAL_CONSTANT = (
    r"(?:M_(?:E|LOG2E|LOG10E|LN2|LN10|PI(?:_[24])?|[12]_PI|2_SQRTPI|SQRT(?:1_)?2)(?:_H)?|NULL|HUGE_VAL)"
)
_NOT_ALWAYS_A_MACRO = re.compile(
    rf"{_OPTIONAL_CONSTANT}|(DBL|HALF)_(DIG|MANT_DIG|RADIX|EPSILON|(MIN|MAX)(_10)?(_EXP)?)|CLK_\w+|FP_ILOGB\w+"
    r"|CL_(COMPLETE|RUNNING|SUBMITTED|QUEUED)|ATOMIC_(VAR|FLAG)_INIT|MAX_WORK_DIM|inline"
)
# Headers shared with host code ask only whether these exist, and every OpenCL compiler has them.
_IS_THIS_OPENCL = re.compile(r"\bdefined[\s(]+__OPENCL_(C_)?VERSION__\b")
# Whichever way these blocks go, the program does the same.
_ENABLE = r"\s*#\s*pragma\s+OPENCL\s+EXTENSION.*\n"
_ONLY_ENABLES = re.compile(rf"#\s*if.*\n{_ENABLE}({_ENABLE}|\s*#\s*el(se|if).*\n)*\s*#\s*endif")
_ONLY_SUPPLIES = re.compile(rf"#\s*ifndef\s+({_OPTIONAL_CONSTANT})\s+(#\s*define\s+\1\b.*\n)\s*#\s*endif")
# PoCL makes a macro of each built-in function, and their names are all in lower case.
_CALL = re.compile(r"\b([a-z][a-z0-9_]*)\s*\(")


def depends_on_vendor(texts: Iterable[str], options: SourceOptions) -> bool:
    plain = _without_harmless_tests(texts)
    found = [directive for text in plain for directive in directives(text)]
    bodies, settled = macro_bodies(found, options.macros), _settled(options)
    code = "\n".join(map(code_of, expansions("\n".join(map(code_of, plain)), bodies)))
    used = set(IDENTIFIER.findall(code)) - settled
    return (
        _any_is_a_vendors(_tested_names(found, bodies) - settled, bodies)
        or any(map(_SET_BY_COMPILERS.match, used))
        or any(map(_RESERVED_FOR_MACROS.match, used - bodies.keys()))
        or not _names_asked_for(found).isdisjoint(set(_CALL.findall(code)) - settled)
    )


def vendor_tests(texts: Iterable[str], options: SourceOptions) -> dict[tuple[str, str], bool]:
    """The conditional directives that test a vendor's macro, each with whether it has one answer wherever it stands."""
    found = [directive for text in _without_harmless_tests(texts) for directive in directives(text)]
    bodies, settled = macro_bodies(found, options.macros), _settled(options)
    changing = {*bodies, *(rest for keyword, rest in found if keyword == "undef")}
    tested = {directive: _tested_names([directive], bodies) for directive in found}
    return {
        directive: names.isdisjoint(changing)
        for directive, names in tested.items()
        if _any_is_a_vendors(names - settled, bodies)
    }


def _without_harmless_tests(texts: Iterable[str]) -> list[str]:
    return [_ONLY_SUPPLIES.sub(r"\2", _ONLY_ENABLES.sub("", plain_text(text))) for text in texts]


def _settled(options: SourceOptions) -> frozenset[str]:
    settled = _SAME_EVERYWHERE | DESKTOP_EXTENSIONS | {name for name, _ in options.macros}
    return settled | {"__OPENCL_C_VERSION__"} if options.standard else settled


def _any_is_a_vendors(tested: set[str], bodies: dict[str, list[str]]) -> bool:
    return (
        any(map(_SET_BY_COMPILERS.match, tested))
        or any(map(_RESERVED.match, tested - bodies.keys()))
        or any(map(_NOT_ALWAYS_A_MACRO.fullmatch, tested))
    )


def _tested_names(found: list[tuple[str, str]], bodies: dict[str, list[str]]) -> set[str]:
    names: set[str] = set()
    for keyword, rest in found:
        if keyword in _CONDITIONALS:
            texts = [f"defined {rest}"] if keyword.endswith("def") else expansions(rest, bodies)
            for text in texts:
                names.update(IDENTIFIER.findall(_IS_THIS_OPENCL.sub("", text)))
    return names


def _names_asked_for(found: list[tuple[str, str]]) -> set[str]:
    """The names whose being a macro is tested."""
    tests = (f"defined {rest}" if word.endswith("def") else rest for word, rest in found if word in _CONDITIONALS)
    return {name for test in tests for name in re.findall(r"\bdefined[\s(]+(\w+)", test)}
