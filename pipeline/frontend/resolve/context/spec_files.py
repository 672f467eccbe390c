"""The files that a graph is made from."""

from __future__ import annotations

from pathlib import Path

from pipeline.frontend.spec.loading import LoadedSpec, load_spec

STANDARD_LIBRARY = Path(__file__).parents[3] / "std"


def is_standard(path: Path) -> bool:
    return path.absolute().is_relative_to(STANDARD_LIBRARY.absolute())


class SpecFiles:
    def __init__(self) -> None:
        self.read: dict[Path, None] = {}
        self.python: set[Path] = set()  # whose imports are among those read
        self._specs: dict[Path, LoadedSpec] = {}

    def add(self, *paths: Path) -> None:
        self.read.update(dict.fromkeys(paths))

    def load(self, path: Path) -> LoadedSpec:
        if path not in self._specs:
            self._specs[path] = load_spec(path)
        return self._specs[path]
