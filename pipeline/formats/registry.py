"""Which format a file has, by its extension."""

from __future__ import annotations

import os
from importlib import import_module

from pipeline.diagnostics import Problem, did_you_mean
from pipeline.formats.base import DataPath, Format

_MODULES = {
    ".npy": "npy",
    ".npz": "npz",
    ".bin": "raw",
    ".raw": "raw",
    ".csv": "tables",
    ".tsv": "tables",
    ".txt": "tables",
    ".png": "pictures.png",
    ".jpg": "pictures.jpeg",
    ".jpeg": "pictures.jpeg",
    ".pgm": "pictures.pgm",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
}
_met: dict[tuple[str, bool, bool], Format] = {}


def known_format(path: DataPath) -> None:
    """Refuse an unknown extension, or a member of a file that has none. Imports no format."""
    extension = path.file.suffix.lower()
    if extension not in _MODULES:
        cause = f'the unknown extension "{path.file.suffix}"' if extension else "no extension"
        remedy = did_you_mean(extension, _MODULES, f"use one of {', '.join(_MODULES)}")
        raise Problem("file-format", f"{path.file} has {cause}", remedy)
    if path.member is not None and _MODULES[extension] not in ("npz", "hdf5"):
        raise Problem(
            "file-format",
            f"{path} names a member, but a {extension} file holds only one array",
            f'remove "::{path.member}", or use a .npz or .h5 file',
        )


def can_name_other_files(path: DataPath) -> bool:
    """Imports no format."""
    return _MODULES.get("." + path.text.rpartition(".")[2].lower()) == "hdf5"


def format_of(path: DataPath) -> Format:
    stem, _, extension = path.text.rpartition(".")
    # To pathlib, a name such as ".npy" has no extension.
    kind = (extension, path.member is None, stem[-1:] in ("", os.sep))
    if kind not in _met:
        _met[kind] = _imported(path)
    return _met[kind]


def _imported(path: DataPath) -> Format:
    known_format(path)
    try:
        module = import_module(f"pipeline.formats.{_MODULES[path.file.suffix.lower()]}")
    except ModuleNotFoundError as error:
        if error.name != "h5py":
            raise
        raise Problem(
            "file-format",
            f"{path.file} is an HDF5 file, and h5py is not installed",
            "install it with: pip install h5py (pipeline's hdf5 extra)",
        ) from error
    found: Format = module.FORMAT
    return found
