"""Files by the thousand. Those that differ only in their elements are parsed, or laid out, just once.

That matters for large files too, since parsing holds the interpreter, and so every other thread.
"""

from __future__ import annotations

import os
import stat
from contextlib import closing, suppress
from typing import NamedTuple

import numpy as np

from pipeline.formats.base import PLAIN, DataPath, Extent, Format, Header, Storage
from pipeline.formats.registry import format_of
from pipeline.support.dtypes import Array, as_bytes
from pipeline.support.files import Content

SMALL_BYTES = 256 << 10
_FOR_READING = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)  # a pipe would block
_TEMPLATES_KEPT = 64
_MOST_MISSES = 8  # files in a row with no plain extent, such as compressed ones


class Template(NamedTuple):
    """All of a file but its elements."""

    before: bytes
    extent: Extent
    after: bytes

    def is_around(self, file: _OpenFile) -> bool:
        return file.part(0, self.extent.offset) == self.before and file.part(self.extent.end, file.length) == self.after

    def around(self, array: Array) -> Content:
        elements = as_bytes(np.ascontiguousarray(array, self.extent.dtype)).data
        parts = (self.before, elements, self.after)
        return parts if len(elements) > SMALL_BYTES else (b"".join(parts),)


class TemplateReader:
    """For the files of one input, from any number of threads."""

    def __init__(self) -> None:
        self._templates: dict[tuple[Format, int], tuple[Template, Header]] = {}
        self._misses = 0

    def read(self, path: DataPath) -> tuple[Header, Array | Extent] | None:
        """A small file's elements, or where a large file has them.

        None for a file that needs the ordinary reader, which is also the one to say what is wrong with it.
        """
        if self._misses >= _MOST_MISSES or path.member:
            return None
        try:
            file_format = format_of(path)
            if not file_format.has_templates:
                return None
            with closing(_OpenFile(path.text)) as file:
                known = self._template(path, file_format, file) if file.length else None
        except Exception:
            return None
        if known is None:
            return None
        header, extent = known[1], known[0].extent
        return header, np.ndarray(extent.shape, extent.dtype, file.content, extent.offset) if file.content else extent

    def _template(self, path: DataPath, file_format: Format, file: _OpenFile) -> tuple[Template, Header] | None:
        known = self._templates.get((file_format, file.length))
        if known and known[0].is_around(file):
            return known
        extent = file_format.extent(path)
        fits = extent is not None and 0 <= file.length - extent.end <= SMALL_BYTES and extent.offset <= SMALL_BYTES
        self._misses = 0 if fits else self._misses + 1
        if extent is None or not fits:
            return None
        if len(self._templates) >= _TEMPLATES_KEPT:
            self._templates.clear()
        known = self._templates[file_format, file.length] = file.template(extent), extent.header
        return known


class WrittenTemplates:
    """What a format wrote around one array serves the next of its type and shape."""

    def __init__(self) -> None:
        self._templates: dict[object, Template | None] = {}

    def content(self, file_format: Format, array: Array, storage: Storage = PLAIN) -> Content | None:
        template = self._templates.get((file_format, array.dtype, array.shape, storage))
        return template and template.around(array)

    def learn(self, file_format: Format, array: Array, written: str, storage: Storage = PLAIN) -> None:
        key = (file_format, array.dtype, array.shape, storage)
        if not file_format.has_templates or key in self._templates:
            return
        if len(self._templates) >= _TEMPLATES_KEPT:
            self._templates.clear()
        self._templates[key] = None
        with suppress(Exception):
            self._templates[key] = _template_of(written, file_format, array)


def _template_of(written: str, file_format: Format, array: Array) -> Template | None:
    extent = file_format.extent(DataPath(written), Header(array.dtype, array.shape))
    # A format that stores another type has values to check.
    if extent is None or array.dtype.names or not np.can_cast(array.dtype, extent.dtype, "equiv"):
        return None
    first = array.flat[: SMALL_BYTES // array.itemsize].astype(extent.dtype).tobytes()
    with closing(_OpenFile(written)) as file:
        is_as_given = file.part(extent.offset, extent.offset + len(first)) == first
        return file.template(extent) if is_as_given and extent.end - extent.offset == array.nbytes else None


class _OpenFile:
    """`content` is all of a small file, and empty for a large one. What is not a plain file has no length."""

    def __init__(self, file: str) -> None:
        self._descriptor = os.open(file, _FOR_READING)
        try:
            status = os.fstat(self._descriptor)
            self.length = status.st_size if stat.S_ISREG(status.st_mode) else 0
            self.content = os.read(self._descriptor, self.length + 1) if 0 < self.length <= SMALL_BYTES else b""
            self.length = len(self.content) or self.length
        except BaseException:
            self.close()
            raise

    def part(self, start: int, stop: int) -> bytes:
        if self.content or start >= stop:
            return self.content[start:stop]
        os.lseek(self._descriptor, start, os.SEEK_SET)
        return os.read(self._descriptor, stop - start)

    def template(self, extent: Extent) -> Template:
        return Template(self.part(0, extent.offset), extent, self.part(extent.end, self.length))

    def close(self) -> None:
        os.close(self._descriptor)
