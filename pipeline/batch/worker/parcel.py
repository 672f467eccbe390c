"""A batch packed for another machine. The spec, kernels and host steps travel; the data does not."""

from __future__ import annotations

import os
import secrets
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.batch.assignment import Assignment
from pipeline.batch.resume.journal import journal_path
from pipeline.engine.job import tuning_path
from pipeline.formats import DataPath
from pipeline.ir import operations as op
from pipeline.ir.batch import Stream
from pipeline.ir.graph import Graph
from pipeline.planner import Options


@dataclass(frozen=True)
class ShippedBatch:
    """Every path in it is absolute, as the sender sees it."""

    token: str
    assignment: Assignment
    files: dict[str, bytes]
    folders: tuple[str, ...]
    landmarks: tuple[str, ...]  # files that a worker sees if it shares the data's file system
    options: Options
    choices: tuple[str, ...]

    def unpack(self, root: Path) -> Assignment:
        """Lay the files out under `root` as they lie for the sender, so that their relative paths hold."""
        for folder in self.folders:
            _under(root, folder).mkdir(parents=True, exist_ok=True)
        for file, content in self.files.items():
            _under(root, file).parent.mkdir(parents=True, exist_ok=True)
            _under(root, file).write_bytes(content)
        return replace(self.assignment, spec=_under(root, str(self.assignment.spec)))


def _under(root: Path, path: str) -> Path:
    return root.joinpath(*Path(path).parts[1:])


def pack(assignment: Assignment, graph: Graph, options: Options, choices: tuple[str, ...]) -> ShippedBatch:
    batch, files = assignment.batch, list(graph.files)
    for operation in op.flatten(graph.operations):
        if isinstance(operation, op.HostCall):
            function = operation.function
            home = Path(function.module).parent if function.kind == "file" else Path(function.folder)
            package = home / function.module.partition(".")[0] if function.kind == "module" else None
            files += [*home.glob("*.py"), *(package.rglob("*.py") if package else ())]
    files += filter(Path.exists, [tuning_path(assignment.spec)])
    shared = {}
    for name, path in graph.input_paths.items():
        if name in graph.used_spec_paths:
            files.append(path.file)  # a used spec's own data is part of it
        elif name not in batch.inputs:
            shared[name] = DataPath(path.file.absolute(), path.member)
    batch = replace(
        batch,
        inputs={name: _anchored(stream) for name, stream in batch.inputs.items()},
        outputs={name: _anchored(stream) for name, stream in batch.outputs.items()},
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
    return ShippedBatch(
        secrets.token_hex(8),
        sent,
        {os.path.abspath(file): file.read_bytes() for file in files},
        tuple(folder for program in graph.programs.values() if program.source for folder in program.source.include),
        tuple(str(path) for path in (*landmarks, journal_path(sent)) if path),
        options,
        choices,
    )


def _anchored(stream: Stream) -> Stream:
    return replace(stream, path=stream.path and replace(stream.path, base=stream.path.base.absolute()))
