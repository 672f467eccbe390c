"""The files that a graph is made from."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from pipeline.frontend.spec import models
from pipeline.frontend.spec.inline import InlineSpec
from pipeline.frontend.spec.loading import LoadedSpec, load_spec

STANDARD_LIBRARY = Path(__file__).parents[3] / "std"


@cache
def standard_specs() -> Mapping[str, Path]:
    """The library's steps by name. Each lies in the folder of its family."""
    return dict(sorted((path.stem, path) for path in STANDARD_LIBRARY.glob("*/*.toml")))


def library_file(name: str, suffix: str) -> Path:
    """A file of a step, by the step's name, or of a part, by its path within the library."""
    return standard_specs().get(name, STANDARD_LIBRARY / name).with_suffix(suffix)


def is_standard(path: Path) -> bool:
    return path.absolute().is_relative_to(STANDARD_LIBRARY.absolute())


class SpecFiles:
    def __init__(self, inline: InlineSpec | None = None) -> None:
        self._inline = {inline.path: inline.content} if inline else {}
        self.read: dict[Path, None] = {}
        self.python: set[Path] = set()  # whose imports are among those read
        self._specs: dict[Path, LoadedSpec] = {}

    def add(self, *paths: Path) -> None:
        self.read.update(dict.fromkeys(path for path in paths if path not in self._inline))

    def load(self, path: Path) -> LoadedSpec:
        if path not in self._specs:
            self._specs[path] = load_spec(path, self._inline.get(path))
        return self._specs[path]


def takes_any_size(spec: models.Spec) -> bool:
    """Whether a library step, or each of its parts, can work on tiles."""
    return spec.params.get("_tiles") is True
