"""Remembers what was read from a program, so that a warm start never loads libclang."""

from __future__ import annotations

import hashlib
import os
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache as once
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.frontend.opencl_c import includes
from pipeline.frontend.opencl_c.options import options_of
from pipeline.ir.kernels import EditedFiles, ProgramInfo, Source
from pipeline.ir.target import Target
from pipeline.support import cache

if TYPE_CHECKING:
    from pipeline.ir.kernel.nodes import Module

_KIND = "programs-read"
_MOST_REMEMBERED = 512


@dataclass(frozen=True, slots=True)
class _Reading:
    program: ProgramInfo
    digests: dict[str, bytes | None]  # of each path where a header was or could be; None if absent

    def is_current(self) -> bool:
        return all(_digest(includes.content_of(path)) == digest for path, digest in self.digests.items())


_remembered: dict[str, _Reading] = {}


def read_program(source: Source, extensions: frozenset[str] | None, address_bits: int = 64) -> ProgramInfo:
    """Read a program as a device with `extensions` would, or a usual desktop device if None.

    Bad source never raises: its mistakes are in the result's `errors`, and it is then not cached.
    """
    return _recalled(source, extensions, address_bits, ())


def read_branches(source: Source, extensions: frozenset[str] | None, address_bits: int = 64) -> Iterator[ProgramInfo]:
    """The program with its tests of vendors' macros answered in each way that it does not refuse with `#error`."""
    for files in read_program(source, extensions, address_bits).branches:
        if not (program := _recalled(source, extensions, address_bits, files)).refuses_itself:
            yield program


def _recalled(source: Source, extensions: frozenset[str] | None, address_bits: int, files: EditedFiles) -> ProgramInfo:
    key = _key(source, extensions, address_bits, files)
    entry = _remembered.get(key) or _stored(key)
    if entry is None or not entry.is_current():
        entry = _read(source, extensions, address_bits, files)
        if not entry.program.errors or files:
            cache.store(_KIND, key, pickle.dumps(entry))
    if len(_remembered) >= _MOST_REMEMBERED:
        _remembered.clear()
    _remembered[key] = entry
    return entry.program


def module_of(source: Source, target: Target) -> Module | None:
    """The kernel IR as the target's compiler sees it. None if its environment adds options, which were not read."""
    return None if target.added_options else read_program(source, target.extensions, target.address_bits).module


def _read(source: Source, extensions: frozenset[str] | None, address_bits: int, files: EditedFiles) -> _Reading:
    from pipeline.frontend.opencl_c.reader import analyse  # slow to import

    # Headers are hashed before the parse, so that an edit made during it spoils the entry.
    contents = includes.search(source)
    program = analyse(source, extensions, address_bits, list(filter(includes.could_block, contents)), files)
    if unforeseen := [header for header in program.headers if header not in contents]:
        for path in {*unforeseen, *includes.rivals(program.headers, options_of(source).include)}:
            contents.setdefault(path, includes.content_of(path))
    return _Reading(program, {path: _digest(content) for path, content in contents.items()})


def _stored(key: str) -> _Reading | None:
    data = cache.fetch(_KIND, key)
    return None if data is None else pickle.loads(data)


def _key(source: Source, extensions: frozenset[str] | None, address_bits: int, files: EditedFiles) -> str:
    folders = [os.path.abspath(folder) for folder in options_of(source).include]
    device = None if extensions is None else sorted(extensions)
    settings = (source.defines, source.options, folders, device, address_bits, files)
    return cache.key_of(_analysis_identity(), source.text, repr(settings))


@once
def _analysis_identity() -> str:
    """Changes with the code that makes or defines an entry, and with libclang."""
    package = Path(__file__).parents[2]
    files = [str(package / name) for name in ("diagnostics.py", "support/dtypes.py", "ir/kernels.py")]
    for top in ("frontend/opencl_c", "ir/kernel", "ir/footprints", "ir/rehearsal"):
        for folder, inner, names in os.walk(package / top):
            inner[:] = set(inner) - {"__pycache__"}
            files += [os.path.join(folder, name) for name in names]
    bindings = find_spec("clang")
    if bindings and bindings.origin:
        files.append(bindings.origin)
    stamps = [(os.path.basename(file), os.stat(file)) for file in sorted(files) if os.path.exists(file)]
    return repr([(name, status.st_mtime_ns, status.st_size) for name, status in stamps])


def _digest(content: bytes | None) -> bytes | None:
    return None if content is None else hashlib.sha256(content).digest()
