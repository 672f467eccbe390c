"""Files by the thousand. Parsing and laying out hold the interpreter, and so every other thread.

Files that differ only in their elements are laid out just once; if they are small, they are also parsed just once.
"""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pipeline.dtypes import Array
from pipeline.files import Content
from pipeline.formats.base import DataPath, Extent, Format, Header
from pipeline.formats.extents import bytes_of
from pipeline.formats.registry import format_of

SMALL_BYTES = 256 << 10
_FOR_READING = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)  # a pipe would block
_TEMPLATES_KEPT = 64
_MOST_MISSES = 8  # files in a row with no plain extent, such as compressed ones


class Template(NamedTuple):
    """All of a file but its elements."""

    before: bytes
    extent: Extent
    after: bytes

    @classmethod
    def of(cls, content: bytes, extent: Extent) -> Template:
        return cls(content[: extent.offset], extent, content[extent.end :])

    def around(self, array: Array) -> Content:
        elements = bytes_of(np.ascontiguousarray(array, self.extent.dtype))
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
        if self._misses >= _MOST_MISSES:
            return None
        try:
            file_format = format_of(path)
            if not file_format.has_templates:
                return None
            length, content = _small_content(path.text)
            if content:
                return self._parsed(path, file_format, content)
            extent = self._extent(path, file_format) if length > SMALL_BYTES else None
            return (Header.of(extent.dtype, extent.shape), extent) if extent else None
        except Exception:
            return None

    def _extent(self, path: DataPath, file_format: Format) -> Extent | None:
        extent = file_format.extent(path)
        self._misses = 0 if extent else self._misses + 1
        return extent

    def _parsed(self, path: DataPath, file_format: Format, content: bytes) -> tuple[Header, Array] | None:
        known = self._templates.get((file_format, len(content)))
        if not (known and content.startswith(known[0].before) and content.endswith(known[0].after)):
            extent = self._extent(path, file_format)
            if extent is None or extent.end > len(content):
                return None
            if len(self._templates) >= _TEMPLATES_KEPT:
                self._templates.clear()
            known = Template.of(content, extent), Header.of(extent.dtype, extent.shape)
            self._templates[file_format, len(content)] = known
        extent = known[0].extent
        return known[1], np.ndarray(extent.shape, extent.dtype, content, extent.offset)


class WrittenTemplates:
    """What a format wrote around one array serves the next of its type and shape."""

    def __init__(self) -> None:
        self._templates: dict[object, Template | None] = {}

    def content(self, file_format: Format, array: Array) -> Content | None:
        template = self._templates.get((file_format, array.dtype, array.shape))
        return template and template.around(array)

    def learn(self, file_format: Format, array: Array, written: str) -> None:
        key = (file_format, array.dtype, array.shape)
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
    with open(written, "rb") as file:
        before, stored = file.read(extent.offset), file.read(len(first))
        file.seek(extent.end)
        is_as_given = stored == first and extent.end - extent.offset == array.nbytes
        return Template(before, extent, file.read()) if is_as_given else None


def _small_content(file: str) -> tuple[int, bytes | None]:
    """A plain file's length, and all of it if it is small."""
    descriptor = os.open(file, _FOR_READING)
    try:
        status = os.fstat(descriptor)
        length = status.st_size if stat.S_ISREG(status.st_mode) else 0
        content = os.read(descriptor, length + 1) if 0 < length <= SMALL_BYTES else b""
    finally:
        os.close(descriptor)
    return length, content if len(content) == length else None
