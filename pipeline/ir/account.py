"""The one account of what a run, or an item of a batch, reads and writes.

`--resume`, the depfile and a loaded pipeline's later runs all go by it, so none knows of less than another.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.expr.values import Late
from pipeline.formats import DataPath, files_behind
from pipeline.ir.graph import Graph

FORMULA = "="  # starts a setting that is given by its text


@dataclass(frozen=True)
class Account:
    sources: tuple[Path, ...]  # specs, kernels, headers, binaries, Python files, and a tuning file that may not exist
    settings: Mapping[str, str]  # the params that the caller replaced
    inputs: Mapping[str, DataPath]
    outputs: Mapping[str, DataPath]
    used_spec_data: tuple[DataPath, ...]  # those of the inputs that are part of a used spec

    @classmethod
    def of(cls, graph: Graph, tuning: Path | None = None, params: Mapping[str, Any] | None = None) -> Account:
        """`params` are as the caller gave them."""
        return cls(
            (*graph.files, tuning) if tuning else graph.files,
            {name: _setting(graph, name, given) for name, given in (params or {}).items() if name not in graph.item},
            graph.input_paths,
            {name: output.path for name, output in graph.outputs.items() if output.path},
            tuple(graph.used_spec_paths.values()),
        )

    @property
    def output_files(self) -> list[Path]:
        return [path.file for path in self.outputs.values()]


def files_of(path: DataPath) -> tuple[Path, ...]:
    """Every file that a read of the input opens."""
    return path.file, *files_behind(path)


def _setting(graph: Graph, name: str, given: Any) -> str:
    """A graph has one item's value of a param, which says little of a formula over keys or shapes."""
    value, words = graph.params.get(name), re.findall(r"\w+", str(given))
    is_text = isinstance(value, str) and value == str(given)
    is_formula = not is_text and any(word in graph.params or word in graph.buffers for word in words)
    return FORMULA + str(given).strip() if is_formula or isinstance(value, Late) else repr(value)
