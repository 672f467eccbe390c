"""A run packed for another machine. The spec, kernels and host steps travel; the data does not."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.batch.assignment import Assignment
from pipeline.batch.resume.journal import journal_path
from pipeline.engine.job import tuning_path
from pipeline.ir import operations as op
from pipeline.ir.batch import Stream
from pipeline.ir.graph import Graph
from pipeline.planner import Options


@dataclass(frozen=True)
class Shipment:
    """Every path in it is absolute, as the sender sees it."""

    token: str
    files: dict[str, bytes]
    folders: tuple[str, ...]
    landmarks: tuple[str, ...]  # files that a worker sees if it shares the data's file system
    options: Options
    choices: tuple[str, ...]
    memory_limit: int | None

    def lay_out(self, root: Path) -> None:
        """Put the files under `root` as they lie for the sender, so that their relative paths hold."""
        for folder in self.folders:
            under(root, folder).mkdir(parents=True, exist_ok=True)
        for file, content in self.files.items():
            under(root, file).parent.mkdir(parents=True, exist_ok=True)
            under(root, file).write_bytes(content)


@dataclass(frozen=True)
class ShippedBatch(Shipment):
    assignment: Assignment


def under(root: Path, path: Path | str) -> Path:
    return root.joinpath(*Path(path).parts[1:])


def shipment_fields(
    spec: Path,
    graph: Graph,
    landmarks: Iterable[Path | None],
    options: Options,
    choices: tuple[str, ...],
    memory_limit: int | None,
) -> dict[str, Any]:
    files = [*graph.files, *(path.file for path in graph.used_spec_paths.values())]  # such data is part of its spec
    for operation in op.flatten(graph.operations):
        if isinstance(operation, op.HostCall):
            function = operation.function
            home = Path(function.module).parent if function.kind == "file" else Path(function.folder)
            package = home / function.module.partition(".")[0] if function.kind == "module" else None
            files += [*home.glob("*.py"), *(package.rglob("*.py") if package else ())]
    files += filter(Path.exists, [tuning_path(spec)])
    sources = [program.source for program in graph.programs.values() if program.source]
    return {
        "token": secrets.token_hex(8),
        "files": {os.path.abspath(file): file.read_bytes() for file in files},
        "folders": tuple(folder for source in sources for folder in source.include),
        "landmarks": tuple(str(path) for path in landmarks if path),
        "options": options,
        "choices": choices,
        "memory_limit": memory_limit,
    }


def pack(
    assignment: Assignment, graph: Graph, options: Options, choices: tuple[str, ...], memory_limit: int | None = None
) -> ShippedBatch:
    batch, inputs = assignment.batch, assignment.shared_inputs(graph)
    shared = {name: path.absolute() for name, path in inputs.items() if name not in graph.used_spec_paths}
    batch = replace(
        batch,
        inputs={name: _anchored_stream(stream) for name, stream in batch.inputs.items()},
        outputs={name: _anchored_stream(stream) for name, stream in batch.outputs.items()},
    )
    sent = Assignment(
        Path(os.path.abspath(assignment.spec)),
        replace(assignment.request, batch=batch, inputs=shared),
        assignment.tuned,
        assignment.told,
        assignment.traced,
    )
    landmarks = [path.file for path in shared.values()] + [
        path.file.parent for path in sent.inputs(batch.first).values()
    ]
    fields = shipment_fields(assignment.spec, graph, [*landmarks, journal_path(sent)], options, choices, memory_limit)
    return ShippedBatch(**fields, assignment=sent)


def _anchored_stream(stream: Stream) -> Stream:
    return replace(stream, path=stream.path and replace(stream.path, base=stream.path.base.absolute()))
