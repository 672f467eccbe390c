"""The files that a wildcard matches, as one array with a new first axis."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.formats.base import Box, DataPath, Format, Header, OpenArray, OutputArray, unreadable
from pipeline.formats.calibration import agreed
from pipeline.formats.convert import convert_into
from pipeline.formats.notes import note_once
from pipeline.formats.registry import format_of
from pipeline.formats.wildcards import first_gap, matching_files
from pipeline.support.dtypes import Array, DType


class SliceFolder(Format):
    """`reading` gives the format of one file, and blames that file for what goes wrong."""

    def __init__(self, reading: Callable[[DataPath], AbstractContextManager[Format]]) -> None:
        self._reading = reading

    def probe(self, path: DataPath, wanted: DType | None = None) -> Header:
        files = slice_files(path)
        first = self._header(files[0])
        if gap := first_gap([file.file for file in files]):
            message = f"{path}: the numbers skip from {gap[0]} to {gap[1]}, which become neighbours"
            note_once(message, "if a slice is missing, bring it back", len(files))
        calibration = first.calibration
        if calibration.spacing:
            others = [self._header(file) for file in files[1:]]
            calibration = agreed([calibration, *(other.calibration for other in others if other.shape == first.shape)])
        return Header(first.dtype, (len(files), *first.shape), calibration.with_axis(0, len(first.shape)))

    def read(self, path: DataPath) -> Array:
        return self.open_array(path).read((slice(None),))

    def read_into(self, path: DataPath, out: Array) -> None:
        files = slice_files(path)
        first = self._header(files[0])
        if not out.flags.c_contiguous or out.size != len(files) * np.prod(first.shape):
            super().read_into(path, out)
            return
        for file, part in zip(files, out.reshape(len(files), 1, *first.shape), strict=True):
            convert_into(self._slice(file, files[0], first), part, str(file))

    def open_array(self, path: DataPath) -> OpenArray:
        files = slice_files(path)
        first = self._header(files[0])

        def read(box: Box) -> Array:
            chosen, rest = files[box[0]], box[1:]
            out = np.empty((len(chosen), *np.broadcast_to(0, first.shape)[rest].shape), first.dtype)
            for number, file in enumerate(chosen):
                out[number] = self._slice(file, files[0], first)[rest]
            return out

        return OpenArray(read, chunks=(1, *first.shape))

    def files_behind(self, path: DataPath) -> Iterable[Path]:
        files = slice_files(path)
        return [each for file in files for each in (file.file, *format_of(file).files_behind(file))]

    def write(self, temporary: Path, outputs: Sequence[OutputArray]) -> None:
        raise AssertionError("in an output's name, a wildcard is a plain character")

    def _header(self, file: DataPath) -> Header:
        with self._reading(file) as file_format:
            header = file_format.probe(file)
        if header is None:
            raise unreadable(file, "a raw file does not say its shape", 'read each as an item of a [batch] of "files"')
        return header

    def _slice(self, file: DataPath, first_file: DataPath, first: Header) -> Array:
        with self._reading(file) as file_format:
            data = file_format.read(file)
        check_alike(file, Header.of(data.dtype, data.shape), first_file, first)
        return data


def check_alike(file: DataPath, found: Header, first_file: DataPath, first: Header) -> None:
    if (found.dtype, found.shape) != (first.dtype, first.shape):
        raise Problem(
            "input-shape",
            f"the slices differ: {file} holds {found.dtype} {list(found.shape)}, "
            f"but {first_file} holds {first.dtype} {list(first.shape)}",
            "move that file away, or narrow the wildcard",
        )


def slice_files(path: DataPath) -> list[DataPath]:
    if files := matching_files(path.file):
        return [DataPath(file, path.member) for file in files]
    message = f'no file matches "{os.path.abspath(path.file)}"'
    raise Problem("input-missing", message, "check the folder, and the extension's case")
