"""Zarr stores as folders on disk: what is in them, and what may be replaced. No library is needed for that."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pipeline.diagnostics import Problem
from pipeline.formats.base import DataPath

METADATA_FILES = ("zarr.json", ".zarray", ".zgroup", ".zattrs")
_CHUNK_KEY = re.compile(r"(c|\d+)([./]\d+)*")
# What a file browser leaves, and zarr when it is killed.
_LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|.*\.[0-9a-f]{32}\.partial")


class ZarrNode(NamedTuple):
    version: Literal[2, 3]
    is_array: bool
    attributes: dict[str, Any]

    @property
    def multiscales(self) -> Any:
        """What makes a group an OME-Zarr image."""
        ome = self.attributes.get("ome")
        return None if self.is_array else (ome if isinstance(ome, dict) else self.attributes).get("multiscales")


def node_at(folder: Path) -> ZarrNode | None:
    """None if the folder is no array and no group. Raises ValueError for metadata that is damaged."""
    if (folder / "zarr.json").is_file():
        metadata = _json(folder / "zarr.json")
        return ZarrNode(3, metadata.get("node_type") == "array", dict(metadata.get("attributes") or {}))
    if (is_array := (folder / ".zarray").is_file()) or (folder / ".zgroup").is_file():
        return ZarrNode(2, is_array, _json(folder / ".zattrs") if (folder / ".zattrs").is_file() else {})
    return None


def _json(file: Path) -> dict[str, Any]:
    content = json.loads(file.read_bytes())
    if not isinstance(content, dict):
        raise ValueError(f"{file.name} holds no table")
    return content


def member_folders(path: DataPath) -> list[Path]:
    """The store's own folder, and each one from there to the member's."""
    names = [name for name in (path.member or "").replace("\\", "/").split("/") if name]
    if any(name in (".", "..", *METADATA_FILES) or os.path.splitdrive(name)[0] for name in names):
        raise Problem("file-format", f"{path} is not a member of the store", 'use names such as "::labels/nuclei"')
    return [path.file.joinpath(*names[:count]) for count in range(len(names) + 1)]


def entries_under(folder: Path | str, seen: set[str] | None = None) -> Iterator[os.DirEntry[str]]:
    """Every file and folder, in a steady order, behind links too."""
    seen = set() if seen is None else seen
    with os.scandir(folder) as listed:
        entries = sorted(listed, key=lambda entry: entry.name)
    for entry in entries:
        yield entry
        if entry.is_dir() and (real := os.path.realpath(entry.path)) not in seen:
            seen.add(real)
            yield from entries_under(entry.path, seen)


def store_files(path: DataPath) -> list[Path]:
    """All that a member is made of. Folders count, as they change when a chunk comes or goes."""
    *above, own = member_folders(path)
    # An image above holds the spacing of its levels.
    described = [folder / name for folder in above[-1:] if _is_image(folder) for name in METADATA_FILES]
    parts = [own]
    if levels := _levels(own):  # an image's labels and tables are no part of its values
        described, parts = [own / name for name in METADATA_FILES], list(filter(Path.is_dir, levels))
    within = (Path(entry.path) for part in parts for entry in entries_under(part))
    return list(dict.fromkeys([*filter(Path.is_file, described), own, *parts, *within]))


def _is_image(folder: Path) -> bool:
    node = node_at(folder)
    return bool(node and node.multiscales)


def _levels(folder: Path) -> list[Path]:
    """The folders of an image's arrays. Anything else has none, and nor has a damaged image."""
    node = node_at(folder)
    try:
        names = [str(level["path"]) for scales in (node and node.multiscales) or () for level in scales["datasets"]]
        return [member_folders(DataPath(folder, name))[-1] for name in names]
    except (KeyError, TypeError, Problem):
        return []


def _strangers(folder: Path) -> Iterator[Path]:
    """Files that are neither metadata nor chunks, of this node or of one within it."""
    try:
        node = node_at(folder)
    except ValueError:
        node = None
    for parent, children, names in os.walk(folder):
        key = Path(parent).relative_to(folder).as_posix()
        for name in sorted(names):
            is_chunk = node and node.is_array and _CHUNK_KEY.fullmatch(f"{key}/{name}".removeprefix("./"))
            if not (is_chunk or name in (*METADATA_FILES, ".zmetadata") or _LITTER.fullmatch(name)):
                yield Path(parent, name)
        if not (node and node.is_array):
            for child in (folder / name for name in sorted(children)):
                yield from () if child.is_symlink() else _strangers(child)
            return


def check_replaceable(path: DataPath) -> None:
    """Refuse to write over anything but an array or an image, or into anything but a group."""
    folders = member_folders(path)
    for folder in folders:
        if not folder.exists() or (folder.is_dir() and not os.listdir(folder)):
            return
        remedy = "move it away, or choose another name"
        try:
            node = node_at(folder)
        except ValueError:
            node = None
        if node is None:
            cause = f"{folder} is {'a folder' if folder.is_dir() else 'a file'} that is not a Zarr store"
        elif folder != folders[-1] and node.is_array:
            cause = f"{folder} is an array, and only a group has members"
        elif folders[-1] in _levels(folder):
            cause = "it is a level of an image, whose description and other levels would no longer be true"
            remedy = "write the whole image, or another member"
        elif folder == folders[-1] and not node.is_array and not node.multiscales:
            cause = "it is a group, whose members would be lost"
            remedy = f'name a member of it, as in "{path}{"/" if path.member else "::"}data"'
        elif folder == folders[-1] and (stranger := next(_strangers(folder), None)):
            cause = f"{stranger} is no part of the Zarr data, and would be lost"
        else:
            continue
        raise Problem("output-write", f"cannot write {path}: {cause}", remedy)
