"""What tiles give for the host to join, and the notes that joining leaves for the next visit. Both are files."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from pipeline.expr.values import Variables
from pipeline.support.dtypes import Array
from pipeline.support.files import write_errors
from pipeline.tiles.cuts import Tile, tiles_of
from pipeline.tiles.cuttable import Visit
from pipeline.tiles.drafts import part_name
from pipeline.tiles.planning.dataflow import Node
from pipeline.tiles.planning.stages import Stage
from pipeline.tiles.running.folders import files_in


class _Arrays(Mapping[str, Array]):
    """The arrays whose names start alike, each mapped when it is asked for, from the first folder that has it."""

    def __init__(self, folders: Sequence[Path], prefix: str) -> None:
        self._folders, self._prefix = folders, prefix

    def __getitem__(self, key: str) -> Array:
        for folder in self._folders:
            with suppress(FileNotFoundError):
                return np.asarray(np.load(folder / f"{self._prefix}{key}.npy", mmap_mode="r"))
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        files = (file for folder in self._folders for file in folder.glob(f"{self._prefix}*.npy"))
        return iter(sorted({file.stem.removeprefix(self._prefix) for file in files}))

    def __len__(self) -> int:
        return len(list(iter(self)))


class Parts:
    """Those of one stage. No visit changes another's files, so a join that was cut short can be done again."""

    def __init__(self, stage: Stage, folder: Path, save: Callable[[Path, Array], None]) -> None:
        self._stage, self.folder, self._save = stage, folder, save

    def keep(self, visit: int, tile: Tile, name: str, array: Array) -> None:
        self._save(self._of(visit, tile.number) / f"{name}.npy", array)

    def keep_note(self, visit: int, node: Node, key: str, array: Array) -> None:
        self._save(self._of(visit, None) / f"{part_name(node.number, key)}.npy", array)

    def forget_notes(self, visit: int) -> None:
        shutil.rmtree(self._of(visit, None), ignore_errors=True)

    def nbytes(self, visit: int, tile: int | None) -> int:
        """Of a tile's parts, or of the visit's notes."""
        with write_errors(self.folder):
            return sum(map(os.path.getsize, files_in(self._of(visit, tile))))

    def visit(self, node: Node, number: int, variables: Variables, parts_of: int) -> Visit:
        """With the parts that the visit `parts_of` gave, and the notes up to its own."""
        cuts = self._stage.cuts_of(node)
        tiles = [tile for tile in tiles_of(self._stage.cuts) if tile.first_with(node.buffers) == tile]
        notes = _Arrays([self._of(visit, None) for visit in range(parts_of, -1, -1)], part_name(node.number, ""))
        return Visit(number, cuts, tiles, partial(self._parts, node, parts_of), notes, variables)

    def _parts(self, node: Node, visit: int, tile: Tile) -> Mapping[str, Array]:
        return _Arrays([self._of(visit, tile.number)], part_name(node.number, ""))

    def _of(self, visit: int, tile: int | None) -> Path:
        return self.folder / f"visit{visit}-{'notes' if tile is None else f'tile{tile}'}"
