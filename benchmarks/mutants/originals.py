"""The specs that are mutated, made small enough for the simulator."""

from __future__ import annotations

import re
import shutil
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pipeline.scaffold.toml_text import entry

ROOT = Path(__file__).parents[2]
APPLICATIONS, EXAMPLES = ROOT / "benchmarks/applications", ROOT / "specs"

Table = dict[str, Any]


class Specimen(NamedTuple):
    """A spec with the source of its one program."""

    spec: Table
    source: str

    @property
    def spec_text(self) -> str:
        return "".join(f"{entry(name, value)}\n" for name, value in self.spec.items())


class Original(NamedTuple):
    path: Path
    params: Table
    from_data: str = ""  # the arguments that data indexes, or whose accesses only data keeps in bounds
    pictures: tuple[str, ...] = ()  # inputs, of which every `stride`th row and column is kept
    stride: int = 1
    group: int = 256  # takes the place of 256 in the spec and the kernels

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}-{self.path.stem}"

    def specimen(self) -> Specimen:
        spec = tomllib.loads(self._text(self.path))
        (program,) = spec["kernels"].values()
        source = self._text(self.path.parent / program["file"])
        program["file"] = "kernels.cl"
        spec["params"] = spec.get("params", {}) | self.params
        spec.pop("batch", None)
        for name, buffer in spec["buffers"].items():
            for key in ("expect", "carry"):
                buffer.pop(key, None)
            if isinstance(buffer.get("output"), str):
                buffer["output"] = buffer["output"].replace("{id}", name)
            if name in self.pictures:
                buffer["input"] = f"{name}.npy"
        return Specimen(spec, source)

    def write(self, specimen: Specimen, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "spec.toml").write_text(specimen.spec_text)
        (folder / "kernels.cl").write_text(specimen.source)
        if (script := self.path.with_suffix(".py")).exists():
            shutil.copy(script, folder)
        buffers = tomllib.loads(self._text(self.path))["buffers"]
        for name in self.pictures:
            with Image.open(self.path.parent / buffers[name]["input"].format(id=1)) as picture:
                np.save(folder / f"{name}.npy", np.asarray(picture)[:: self.stride, :: self.stride])

    def _text(self, path: Path) -> str:
        return re.sub(r"\b256\b", str(self.group), path.read_text())


def tasks_in(tasks: list[Table]) -> Iterator[Table]:
    for task in tasks:
        yield task
        yield from tasks_in(task.get("body", []))


ORIGINALS = (
    Original(APPLICATIONS / "bfs.toml", {"n": 300}, "expand.edges expand.reached expand.visited expand.distance"),
    Original(
        APPLICATIONS / "conjugate_gradients.toml",
        {"side": 9, "tolerance": 0.2},
        "multiply.columns multiply.entries multiply.p",
        group=8,  # its dot products take 256 groups of 256 at any size
    ),
    Original(APPLICATIONS / "fdtd.toml", {"nx": 11, "ny": 37, "steps": 3}),
    Original(APPLICATIONS / "gaussian.toml", {"n": 19}),
    Original(APPLICATIONS / "gram_schmidt.toml", {"m": 9, "n": 6}),
    Original(APPLICATIONS / "lu.toml", {"n": 48}),
    Original(APPLICATIONS / "needleman_wunsch.toml", {"n": 48}),
    Original(APPLICATIONS / "srad.toml", {"rows": 19, "columns": 17, "steps": 2}),
    Original(EXAMPLES / "bfs.toml", {}, "expand.edges expand.hops"),
    Original(EXAMPLES / "ct.toml", {"n": 10, "views": 7}),
    Original(EXAMPLES / "deconvolve.toml", {"iterations": 2, "radius": 1}, pictures=("photo",), stride=48),
    Original(EXAMPLES / "flatfield.toml", {}, pictures=("dark", "flat", "frame"), stride=6),
    Original(EXAMPLES / "heat.toml", {"n": 13, "tolerance": 10}),
    Original(EXAMPLES / "kmeans.toml", {"per_cloud": 20}),
    Original(EXAMPLES / "nbody.toml", {"n": 70, "steps": 1}),
    Original(EXAMPLES / "saxpy.toml", {}),
    Original(
        EXAMPLES / "segment.toml",
        {"sigma": 0.3, "window": 7, "min_area": 2},
        "join.links follow.links count_pixels.areas number_objects.areas number_objects.numbers "
        "describe.areas describe.numbers describe.objects",
        pictures=("photo",),
        stride=14,
    ),
)
