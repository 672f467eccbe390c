"""The shipped examples, and the files that each one needs."""

from __future__ import annotations

import ast
import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pipeline.diagnostics import Location, Problem, SpecError, did_you_mean
from pipeline.expr.text import parse_text
from pipeline.frontend.opencl_c import header_files
from pipeline.frontend.spec import models
from pipeline.frontend.spec.loading import load_spec
from pipeline.ir.kernels import Source
from pipeline.support.files import check_writable, read_text, write_errors

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries specs/ and kernels/ inside the package; a clone has them beside it.
_ROOT = _PACKAGE / "examples" if (_PACKAGE / "examples" / "specs").is_dir() else _PACKAGE.parent
_CREDITS = "README.md"


def examples() -> dict[str, Path]:
    return {path.stem: path for path in sorted((_ROOT / "specs").glob("*.toml"))}


def catalogue() -> str:
    width = max(map(len, examples()), default=0)
    return "\n".join(f"  {name:{width}}  {load_spec(path).spec.description}" for name, path in examples().items())


def copy_example(name: str, folder: Path) -> list[Path]:
    """Copy an example into `folder`, all of it or none. Gives its files' relative paths, the spec's first."""
    spec = examples().get(name.removesuffix(".toml"))
    if spec is None:
        remedy = did_you_mean(name, examples(), "choose one of these")
        raise SpecError(f'there is no example "{name}"\n  help: {remedy}\n\n{catalogue()}')
    contents = {file.relative_to(_ROOT): file.read_bytes() for file in dict.fromkeys(_files_of(spec))}
    written: list[Path] = []
    target = folder
    try:
        missing = {}
        for relative, content in contents.items():
            target = folder / relative
            if not _is_there(target, content):
                missing[target] = content
        for target, content in missing.items():
            with write_errors(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("xb") as file:
                    written.append(target)
                    file.write(content)
    except Problem as problem:
        for path in written:
            with suppress(OSError):
                path.unlink()
        raise SpecError([problem.at(Location(str(target)))]) from None
    return list(contents)


def _is_there(target: Path, content: bytes) -> bool:
    """Examples share files, so one that is already there is fine as long as it is the same."""
    if not os.path.lexists(target):
        check_writable(target)
        return False
    with suppress(OSError):
        if target.is_file() and target.read_bytes() == content:
            return True
    message = f'"{target}" exists and is not the example\'s, so nothing was copied'
    raise Problem("file-exists", message, "move it away, or run this in an empty folder")


def _files_of(path: Path) -> Iterator[Path]:
    yield path
    spec, folder = load_spec(path).spec, path.parent
    for program in spec.kernels.values():
        sources = [file for text in _each(program.file) for file in _matches(folder, text)]
        folders = [file.parent for file in sources] + [folder / text for text in (".", *_each(program.include))]
        text = "\n".join([program.source or "", *map(read_text, sources)])
        yield from sources
        yield from map(Path, header_files(Source(text, include=tuple(map(str, folders)))))
        for compiled in _each(program.binary) + _each(program.spirv):
            yield from _matches(folder, compiled)
    for buffer in spec.buffers.values():
        expect = buffer.expect or models.ExpectTable()
        yield from _modules(folder, expect.python)
        for text in _each(buffer.input) + _each(expect.file):
            for file in _matches(folder, text.partition("::")[0]):
                yield file
                yield from _credits(file)
    for task in _all_tasks(spec.tasks):
        yield from _modules(folder, task.python)
        for used in _matches(folder, task.use) if task.use else ():
            yield from _files_of(used)


def _each(value: object) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def _all_tasks(tasks: Sequence[models.TaskTable]) -> Iterator[models.TaskTable]:
    for task in tasks:
        yield task
        yield from _all_tasks(task.body or ())


def _matches(folder: Path, text: str) -> list[Path]:
    """The files that a path can name, whatever fills its holes."""
    pattern = "".join(glob.escape(piece) if isinstance(piece, str) else "*" for piece in parse_text(text))
    found = (Path(os.path.normpath(folder / name)) for name in sorted(glob.glob(pattern, root_dir=folder)))
    return [path for path in found if path.is_file()]


def _credits(data: Path) -> list[Path]:
    """Data keeps its credit and licence, which stand in a README in a folder above it."""
    folders = [folder for folder in data.parents if _ROOT in folder.parents]
    return [folder / _CREDITS for folder in folders if (folder / _CREDITS).is_file()]


def _modules(folder: Path, function: str | None) -> list[Path]:
    """The file of a Python function, and the files beside it that it imports."""
    module = (function or "").rpartition(":")[0]
    found = _matches(folder, module if module.endswith(".py") else module.replace(".", "/") + ".py")
    for file in found:
        for node in ast.walk(ast.parse(file.read_bytes())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
            found += [path for name in names for path in _matches(file.parent, f"{name}.py") if path not in found]
    return found
