"""The few compiler options that change how a source reads. No other option reaches libclang."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder

from pipeline.ir.kernels import Source

_LANGUAGE_FLAGS = ("-cl-fast-relaxed-math", "-cl-single-precision-constant")
# Those for the optimiser, and for warnings.
_WITHOUT_MEANING = re.compile(r"-cl-(?!ext\b|no-stdinc)[\w=.-]+|-w|-W[\w=-]+|-g|-O\w?")


@dataclass(frozen=True, slots=True)
class SourceOptions:
    macros: tuple[tuple[str, str | None], ...]  # in order; None undefines
    include: tuple[str, ...]
    standard: str | None
    flags: tuple[str, ...]
    unknown: tuple[str, ...] = ()  # a driver's own, such as -include, which could change it too
    address_bits: int = 64


def options_of(source: Source) -> SourceOptions:
    macros: list[tuple[str, str | None]] = []
    include = list(source.include)
    standard = None
    flags, unknown = [], []
    words = iter(_words(" ".join(source.options)))
    for word in words:
        if word in _LANGUAGE_FLAGS:
            flags.append(word)
        elif word.startswith("-cl-std="):
            standard = word.removeprefix("-cl-std=").upper()
        elif word.startswith(("-D", "-U", "-I")) and (value := word[2:] or next(words, "")):
            if word.startswith("-I"):
                include.append(value)
            elif word.startswith("-U"):
                macros.append((value, None))
            else:
                name, equals, body = value.partition("=")
                macros.append((name, body if equals else "1"))
        elif not _WITHOUT_MEANING.fullmatch(word):
            unknown.append(word)
    macros += source.defines  # a build writes them into the text, so they come last
    return SourceOptions(tuple(macros), (*include, *_pyopencl_headers()), standard, tuple(flags), tuple(unknown))


@cache
def _pyopencl_headers() -> tuple[str, ...]:
    """The folder of `pyopencl-complex.h`, which pyopencl adds to every build. Nothing is imported."""
    package = PathFinder.find_spec("pyopencl")
    return (os.path.join(os.path.dirname(package.origin), "cl"),) if package and package.origin else ()


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()
