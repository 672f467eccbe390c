"""Small files by the thousand. Those that differ only in their elements are parsed, or laid out, just once."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pipeline.dtypes import Array
from pipeline.formats.base import DataPath, Extent, Format, Header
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

    def around(self, array: Array) -> bytes:
        return self.before + array.astype(self.extent.dtype, copy=False).tobytes() + self.after


class TemplateReader:
    """For the files of one input, from any number of threads."""

    def __init__(self) -> None:
        self._templates: dict[tuple[Format, int], tuple[Template, Header]] = {}
        self._misses = 0

    def read(self, path: DataPath) -> tuple[Header, Array] | None:
        """None for a file that needs the ordinary reader, which is also the one to say what is wrong with it."""
        if self._misses >= _MOST_MISSES:
            return None
        try:
            file_format = format_of(path)
            content = _small_content(path.text) if file_format.has_templates else None
            return self._parsed(path, file_format, content) if content else None
        except Exception:
            return None

    def _parsed(self, path: DataPath, file_format: Format, content: bytes) -> tuple[Header, Array] | None:
        known = self._templates.get((file_format, len(content)))
        if not (known and content.startswith(known[0].before) and content.endswith(known[0].after)):
            extent = file_format.extent(path)
            self._misses = 0 if extent else self._misses + 1
            if extent is None or extent.end > len(content):
                return None
            if len(self._templates) >= _TEMPLATES_KEPT:
                self._templates.clear()
            known = Template.of(content, extent), Header.of(extent.dtype, extent.shape)
            self._templates[file_format, len(content)] = known
        extent = known[0].extent
        return known[1], np.ndarray(extent.shape, extent.dtype, content, extent.offset)


class WrittenTemplates:
    """What a format wrote around one small array serves the next of its type and shape."""

    def __init__(self) -> None:
        self._templates: dict[object, Template | None] = {}

    def content(self, file_format: Format, array: Array) -> bytes | None:
        template = self._templates.get((file_format, array.dtype, array.shape))
        return template and template.around(array)

    def learn(self, file_format: Format, array: Array, written: str) -> None:
        key = (file_format, array.dtype, array.shape)
        if not file_format.has_templates or array.nbytes > SMALL_BYTES or key in self._templates:
            return
        if len(self._templates) >= _TEMPLATES_KEPT:
            self._templates.clear()
        template = None
        with suppress(Exception):
            content = _small_content(written)
            extent = content and file_format.extent(DataPath(written), Header(array.dtype, array.shape))
            # A format that stores another type has values to check.
            if content and extent and np.can_cast(array.dtype, extent.dtype, "equiv") and array.dtype.names is None:
                found = Template.of(content, extent)
                template = found if found.around(array) == content else None
        self._templates[key] = template


def _small_content(file: str) -> bytes | None:
    descriptor = os.open(file, _FOR_READING)
    try:
        status = os.fstat(descriptor)
        is_small = stat.S_ISREG(status.st_mode) and status.st_size <= SMALL_BYTES
        content = os.read(descriptor, status.st_size + 1) if is_small else None
    finally:
        os.close(descriptor)
    return content if content and len(content) == status.st_size else None
