"""What a tuning entry was measured on.

No path goes into a digest, so that a tuning file can be committed and moved along with its spec. Nothing of the
standard library's goes in either, so that it outlives an upgrade. The first release's digests did cover the library.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator
from itertools import combinations
from pathlib import Path

from pipeline.diagnostics import Place
from pipeline.expr.values import Late
from pipeline.frontend.resolve.context.spec_files import is_standard
from pipeline.frontend.resolve.tuning.first_steps import BufferFacts, ProgramFacts, as_first_released
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.graph import Graph, Program

_FIRST_LIBRARY = Path(__file__).with_name("first_library.json")  # each step's files then, and their digests


def source_digest(graph: Graph) -> str:
    return _digest(sorted(_own_files(graph)))


def problem_digest(graph: Graph) -> str:
    def is_own(place: Place) -> bool:
        return not (isinstance(place, SpecPlace) and is_standard(Path(place.document.file)))

    return _problem(graph, *_facts(graph, is_own))


def current_sources(stored: set[str], graph: Graph) -> set[str]:
    """Those of the stored source digests that the graph's files still give."""
    own = _own_files(graph)
    current = stored & {_digest(sorted(own))}
    return current if current == stored else current | stored.intersection(_first_source_digests(own, graph))


def problem_digests(graph: Graph) -> tuple[str, str]:
    """As this release and as the first would store it."""
    return problem_digest(graph), _problem(graph, *as_first_released(graph, *_facts(graph, lambda place: True)))


def _own_files(graph: Graph) -> set[str]:
    return {_file_digest(file) for file in graph.files if not is_standard(file)}


def _first_source_digests(own: set[str], graph: Graph) -> Iterator[str]:
    """A step may now use one that it did not use then, so each choice of the steps is tried."""
    library = json.loads(_FIRST_LIBRARY.read_bytes())
    steps = {file.stem for file in graph.files if is_standard(file)} & library["steps"].keys()
    for count in range(len(steps), 0, -1):
        for chosen in combinations(steps, count):
            yield _digest(sorted(own | {library["files"][name] for step in chosen for name in library["steps"][step]}))


def _facts(graph: Graph, counts: Callable[[Place], bool]) -> tuple[BufferFacts, ProgramFacts]:
    buffers = [buffer for buffer in graph.buffers.values() if buffer.role == "declared" and counts(buffer.place)]
    return (
        {buffer.name: (str(buffer.element), buffer.shape) for buffer in buffers},
        {name: _settings(program) for name, program in graph.programs.items() if counts(program.place)},
    )


def _problem(graph: Graph, buffers: BufferFacts, programs: ProgramFacts) -> str:
    return _digest(
        sorted((name, value) for name, value in graph.params.items() if not isinstance(value, Late)),
        sorted((name, *facts) for name, facts in buffers.items()),
        sorted(programs.items()),
    )


def build_digest(launch: op.Launch, graph: Graph) -> str:
    return _digest(launch.kernel.name, _settings(graph.programs[launch.program]))


def _settings(program: Program) -> tuple[object, ...]:
    return (program.source.defines, program.source.options) if program.source else (program.options,)


def _file_digest(file: Path) -> str:
    try:
        # Git may change line ends on checkout.
        return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    except OSError:
        return ""


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]
