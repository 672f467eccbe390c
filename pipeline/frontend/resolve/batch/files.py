"""Find the values of a batch's `files` and `slices` keys on disk."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from pipeline import formats
from pipeline.diagnostics import Problem, listing
from pipeline.expr.values import HostVariable
from pipeline.formats.wildcards import has_wildcard, matching_files, natural_order
from pipeline.frontend.resolve.batch.earlier_results import EarlierResults
from pipeline.ir.batch import Hole, Item, PathPattern, Stream

_Step: TypeAlias = tuple[str, str | None, bool]  # a path, the key's value in it, and whether it is known to be a file


def file_values(key: str, inputs: dict[str, Stream], earlier: EarlierResults) -> list[str]:
    """Every text that makes an input's path name a file. All the inputs that have the key must agree.

    Each of `inputs` is given the files that it passes over.
    """
    found: dict[str, tuple[PathPattern, set[str]]] = {}
    for name, stream in inputs.items():
        if stream.path and any(_is_key(piece, key) for piece in stream.path.file):
            matches = _matches(stream.path, key)
            results = frozenset(earlier.among(stream.path, matches))
            inputs[name] = replace(stream, passed_over=results)
            found[name] = stream.path, {value for file, value in matches.items() if file not in results}
    if not found:
        message = f'no input path has {{{key}}} in it, so there are no files for "{key}"'
        raise Problem("batch-key", message, f'name it in an input, as in "frames/{{{key}}}.tif"')
    every = set().union(*(values for _, values in found.values()))
    for name, (path, values) in found.items():
        if not values:
            message = f'no file matches "{path}" in "{os.path.abspath(path.base)}"'
            raise Problem("input-missing", message, "check the folder, and the extension's case", place=path.place)
        if lacking := sorted(every - values, key=natural_order):
            message = f'"{name}" has no file "{path}" for {key} = {listing(lacking)}, which another input has'
            raise Problem("batch-partner", message, "add the missing files, or remove their partners", place=path.place)
    return sorted(every, key=natural_order)


def _is_key(piece: str | Hole, key: str) -> bool:
    return isinstance(piece, Hole) and isinstance(piece.value, HostVariable) and piece.value.name == key


def _matches(pattern: PathPattern, key: str) -> dict[str, str]:
    """The key's value in each file, or each stack of files, by its name from the pattern's folder."""
    components: list[list[str | Hole]] = [[]]
    for piece in pattern.within_folder:
        first, *rest = piece.split("/") if isinstance(piece, str) else [piece]
        components[-1].append(first)
        components += [[text] for text in rest]
    reached: list[_Step] = [(pattern.folder, None, False)]
    for component in components:
        reached = [step for path, value, _ in reached for step in _descend(path, value, component, key)]
    return {
        path.removeprefix(pattern.folder).replace(os.sep, "/"): value
        for path, value, is_file in reached
        if value is not None and (is_file or _is_meant_as_file(path) or _is_there(formats.DataPath(path)))
    }


def _is_meant_as_file(path: str) -> bool:
    """A link to nothing is an item that fails. Passed over, it would shift the slices of a stack."""
    return formats.is_present(path) or (os.path.islink(path) and not os.path.exists(path))


def _descend(folder: str, value: str | None, component: list[str | Hole], key: str) -> Iterator[_Step]:
    texts = [piece for piece in component if isinstance(piece, str)]
    if len(texts) == len(component):
        yield os.path.join(folder, "".join(texts)), value, False
        return
    expression = ""
    for piece in component:
        if isinstance(piece, str):
            expression += re.escape(piece)
        elif not _is_key(piece, key):
            expression += ".+"
        elif value is not None:
            expression += re.escape(value)
        else:
            expression += "(?P=value)" if "(?P<value>" in expression else "(?P<value>.+)"
    matcher = re.compile(expression, re.DOTALL)
    # As in a shell, a hole does not match a hidden file, such as a temporary one or a Mac's "._" twin.
    hides = not expression.startswith(r"\.")
    try:
        with os.scandir(folder or ".") as entries:
            for entry in entries:
                if not (hides and entry.name.startswith(".")) and (match := matcher.fullmatch(entry.name)):
                    yield entry.path, match.groupdict().get("value", value), entry.is_file(follow_symlinks=False)
    except OSError:
        return


def variants(pattern: PathPattern, values: Mapping[str, Sequence[Any]]) -> Iterator[Item]:
    """Every combination of the keys that a path names."""
    keys = [key for key in values if key in pattern.keys]
    return (dict(zip(keys, chosen, strict=True)) for chosen in itertools.product(*(values[key] for key in keys)))


def check_present(name: str, pattern: PathPattern, values: Mapping[str, Sequence[Any]]) -> None:
    """Several keys give their product, which must be there whole."""
    missing = [str(path) for path in map(pattern.at, variants(pattern, values)) if not _is_there(path)]
    if missing:
        code = "input-missing" if len(missing) == sum(1 for _ in variants(pattern, values)) else "batch-partner"
        raise Problem(code, f'"{name}" lacks the files {listing(missing, 5)}', "add them", place=pattern.place)


def _is_there(path: formats.DataPath) -> bool:
    return formats.is_present(path.text) or (has_wildcard(path) and bool(matching_files(path.file)))


def slice_count(key: str, inputs: Mapping[str, Stream], values: Mapping[str, Sequence[Any]]) -> int:
    """The length of the sliced axis, which all the stacks must share."""
    counts: dict[int, str] = {}
    for stream in inputs.values():
        if stream.slice != key or stream.path is None:
            continue
        for item in variants(stream.path, values):
            try:
                counts.setdefault(_depth(stream.path.at(item), stream.axis), str(stream.path.at(item)))
            except Problem as problem:
                problem.place = stream.path.place
                raise
    if not counts:
        raise Problem("batch-key", f'no input has slice = "{key}"', "add that to the input that is a stack")
    if len(counts) > 1:
        message = "the stacks differ in length: " + listing(f"{path} has {count}" for count, path in counts.items())
        raise Problem("batch-partner", message, "give them as many slices each")
    return next(iter(counts))


def _depth(path: formats.DataPath, axis: int) -> int:
    header = formats.probe(path)
    if header is None or not header.shape or not header.shape[formats.slice_axis(path, header.shape, axis)]:
        raise Problem("input-shape", f"{path} does not say that it holds any slices", "use a .npy, TIFF or HDF5 stack")
    return header.shape[axis]
