"""What tiles give for the host to join, and the notes that joining leaves for the next visit. Both are files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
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


class _Arrays(Mapping[str, Array]):
    """The arrays in a folder whose names start alike. Each is mapped when it is asked for."""

    def __init__(self, folder: Path, prefix: str) -> None:
        self._folder, self._prefix = folder, prefix

    def __getitem__(self, key: str) -> Array:
        try:
            return np.asarray(np.load(self._folder / f"{self._prefix}{key}.npy", mmap_mode="r"))
        except FileNotFoundError:
            raise KeyError(key) from None

    def __iter__(self) -> Iterator[str]:
        return (file.stem.removeprefix(self._prefix) for file in sorted(self._folder.glob(f"{self._prefix}*.npy")))

    def __len__(self) -> int:
        return len(list(iter(self)))


class Parts:
    """Those of one stage."""

    def __init__(self, stage: Stage, folder: Path) -> None:
        self._stage, self.folder = stage, folder

    def keep(self, visit: int, tile: Tile, name: str, array: Array) -> None:
        self._save(self._of_tile(visit, tile), name, array)

    def keep_note(self, node: Node, key: str, array: Array) -> None:
        self._save(self.folder / "notes", part_name(node.number, key), array)

    def visit(self, node: Node, number: int, variables: Variables, parts_of: int) -> Visit:
        """With the parts that the visit `parts_of` gave."""
        cuts = self._stage.cuts_of(node)
        tiles = [tile for tile in tiles_of(self._stage.cuts) if tile.first_with(node.buffers) == tile]
        notes = _Arrays(self.folder / "notes", part_name(node.number, ""))
        return Visit(number, cuts, tiles, partial(self._parts, node, parts_of), notes, variables)

    def _parts(self, node: Node, visit: int, tile: Tile) -> Mapping[str, Array]:
        return _Arrays(self._of_tile(visit, tile), part_name(node.number, ""))

    def _of_tile(self, visit: int, tile: Tile) -> Path:
        return self.folder / f"visit{visit}-tile{tile.number}"

    @staticmethod
    def _save(folder: Path, name: str, array: Array) -> None:
        with write_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
            np.save(folder / f"{name}.npy", array)
