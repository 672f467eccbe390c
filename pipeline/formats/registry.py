"""Which format a file has, by its extension."""

from __future__ import annotations

import os
from importlib import import_module

from pipeline.diagnostics import Problem, did_you_mean
from pipeline.formats.base import DataPath, Format
from pipeline.formats.wildcards import has_wildcard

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
    ".hdf": "hdf5",
    ".he5": "hdf5",
    ".nxs": "hdf5",
    ".zarr": "volumes.zarr_store",
    ".nii": "volumes.nifti",
    ".mrc": "volumes.mrc",
    # These name an instance other than the module's FORMAT.
    ".nii.gz": "volumes.nifti:GZIPPED",
    ".ome.tif": "tiff:OME",
    ".ome.tiff": "tiff:OME",
}
_DOUBLE_EXTENSIONS = tuple(extension for extension in _MODULES if extension.count(".") == 2)
_WITH_MEMBERS = ("npz", "hdf5", "volumes.zarr_store")
_EXTRAS = {"h5py": "hdf5", "zarr": "volumes", "nibabel": "volumes", "mrcfile": "volumes"}
_met: dict[tuple[str, bool, bool], Format] = {}


def known_format(path: DataPath, is_output: bool = False) -> None:
    """Refuse an unknown extension, or a member of a file that has none. Imports no format."""
    extension = _extension(path)
    if extension not in _MODULES:
        cause = f'the unknown extension "{path.file.suffix}"' if extension else "no extension"
        remedy = did_you_mean(extension, _MODULES, f"use one of {', '.join(_MODULES)}")
        if os.path.isdir(path.file) and not is_output:
            remedy = f'to stack the slices in this folder, name them as "{path.file.as_posix()}/*.tif"'
        for store in (folder for folder in path.file.parents if folder.suffix.lower() == ".zarr"):
            remedy = f'name a member of a store as "{store}::{path.file.relative_to(store).as_posix()}"'
        raise Problem("file-format", f"{path.file} has {cause}", remedy)
    module = _MODULES[extension].partition(":")[0]
    if path.member is None or module in _WITH_MEMBERS:
        return
    cause, remedy = "holds only one array", f'remove "::{path.member}", or use a .npz or .h5 file'
    if is_output:
        cause = "is written with only one array"
    elif module == "tiff":
        if path.member.isascii() and path.member.isdecimal():
            return
        cause, remedy = "has only numbered series", f'write "{path.file.name}::0" for the first'
    elif module == "pictures.png":
        if path.member == "indices":
            return
        remedy = f'remove "::{path.member}", or write "::indices" for the indices of a palette picture'
    raise Problem("file-format", f"{path} names a member, but a {extension} file {cause}", remedy)


def _extension(path: DataPath) -> str:
    name = path.file.name.lower()
    return next((each for each in _DOUBLE_EXTENSIONS if name.endswith(each)), path.file.suffix.lower())


def family_of(path: DataPath) -> str:
    """The module or folder of a file's format, such as "tiff" or "pictures". Imports no format."""
    module = _MODULES.get(_extension(path), "").partition(":")[0]
    return module.removeprefix("volumes.").partition(".")[0]


def is_store(name: str) -> bool:
    """Whether data of this name is a folder."""
    return name.rstrip("/" + os.sep)[-5:].lower() == ".zarr"


def can_name_other_files(path: DataPath) -> bool:
    """Imports no format."""
    is_hdf5 = _MODULES.get("." + path.text.rpartition(".")[2].lower()) == "hdf5"
    return is_hdf5 or is_store(path.text) or has_wildcard(path)


def format_of(path: DataPath) -> Format:
    stem, _, extension = path.text.rpartition(".")
    if stem[-4:].lower() in (".ome", ".nii"):
        extension = f"{stem[-3:]}.{extension}"
    # To pathlib, a name such as ".npy" has no extension.
    kind = (extension, path.member is None, stem[-1:] in ("", os.sep))
    if kind not in _met:
        _met[kind] = _imported(path)
    elif path.member is not None:
        known_format(path)
    return _met[kind]


def _imported(path: DataPath) -> Format:
    known_format(path)
    name, _, instance = _MODULES[_extension(path)].partition(":")
    try:
        module = import_module(f"pipeline.formats.{name}")
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        if library not in _EXTRAS:
            raise
        raise Problem(
            "file-format",
            f"{path.file} needs {library}, and {library} is not installed",
            f"install it with: pip install {library} (pipeline's {_EXTRAS[library]} extra)",
        ) from error
    found: Format = getattr(module, instance or "FORMAT")
    return found
