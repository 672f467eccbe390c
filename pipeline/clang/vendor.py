"""Finds preprocessor branches that a device's own compiler could take differently from libclang."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pipeline.clang.directives import IDENTIFIER, directives, expansions, macro_bodies
from pipeline.clang.options import Options

_CONDITIONALS = ("if", "elif", "ifdef", "ifndef", "elifdef", "elifndef")
_RESERVED = re.compile(r"__|_[A-Z]")
# A source that defines one of these is only supplying a default.
_SET_BY_COMPILERS = re.compile(
    r"__(OPENCL_|opencl_c_|NV|AMD|INTEL|SPIR|IMAGE_SUPPORT|ENDIAN_|EMBEDDED_PROFILE|APPLE|clang|GNUC|has_)"
    r"|FP_FAST_FMA|CL_VERSION_[23]|CL_DEVICE_|POCL_|LLVM_|CLANG_MAJOR|cl(es)?_khr_int64$"
)
_SAME_EVERYWHERE = frozenset(
    {"__cplusplus", "__CUDACC__", "__HIPCC__", "__FAST_RELAXED_MATH__", "__LINE__", "__VA_ARGS__"}
)
_VENDOR_EXTENSION = re.compile(r"cl_(amd|apple|APPLE|arm|img|intel|nv|pocl|qcom)_")
# Headers shared with host code ask only whether these exist, and every OpenCL compiler has them.
_IS_THIS_OPENCL = re.compile(r"\bdefined[\s(]+__OPENCL_(C_)?VERSION__\b")


def depends_on_vendor(texts: Iterable[str], options: Options, device_is_known: bool) -> bool:
    found = [directive for text in texts for directive in directives(text)]
    bodies = macro_bodies(found, options.macros)
    settled = _SAME_EVERYWHERE | {name for name, _ in options.macros}
    if options.standard:
        settled |= {"__OPENCL_C_VERSION__"}
    for name in _tested_names(found, bodies) - settled:
        if _SET_BY_COMPILERS.match(name) or (_RESERVED.match(name) and name not in bodies):
            return True
        if not device_is_known and _VENDOR_EXTENSION.match(name):
            return True
    return False


def _tested_names(found: list[tuple[str, str]], bodies: dict[str, list[str]]) -> set[str]:
    names: set[str] = set()
    for keyword, rest in found:
        if keyword in _CONDITIONALS:
            texts = [f"defined {rest}"] if keyword.endswith("def") else expansions(rest, bodies)
            for text in texts:
                names.update(IDENTIFIER.findall(_IS_THIS_OPENCL.sub("", text)))
    return names
