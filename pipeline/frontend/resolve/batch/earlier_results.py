"""A batch's own results among its inputs, as with the input `{id}.npy` and the output `{id}_clean.npy`.

A name does not tell a result from a user's file. So a run lists such results before it writes them, in a hidden
file in the inputs' folder, and later runs pass over what is listed and has not changed since.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline.diagnostics import Problem
from pipeline.ir.batch import PathPattern, Stream
from pipeline.support.files import replacing, stamp
from pipeline.support.locks import lock_for, locked

VERSION = 1


def record_path(spec: Path, outputs: Mapping[str, Stream]) -> Path | None:
    """Where a batch keeps its record: in the folder of its first output."""
    first = next((stream.path for stream in outputs.values() if stream.path), None)
    return Path(os.path.realpath(first.folder), f".{spec.stem}.resume.jsonl") if first else None


def parsed_line(line: bytes) -> dict[str, Any]:
    """A kill may have cut a record's last line short."""
    try:
        entry = json.loads(line)
    except ValueError:
        return {}
    return entry if isinstance(entry, dict) else {}


class EarlierResults:
    def __init__(self, spec: Path, keys: Iterable[str], outputs: Mapping[str, Stream]) -> None:
        self._spec = spec
        self._keys = list(keys)
        self._outputs = outputs

    def among(self, pattern: PathPattern, names: Collection[str]) -> set[str]:
        """The results among the files that an input matches. Their `names` start from the pattern's folder."""
        listed = {
            wildcard: [name for name, then in stamps.items() if then in (None, stamp(pattern.folder + name) or [])]
            for wildcard, stamps in _listed(_list_path(self._spec, pattern)).items()
        }
        results = set(listed.get(pattern.wildcard, ())).intersection(names)
        if self._in_a_first_record:
            results.update(name for name in names if os.path.realpath(pattern.folder + name) in self._in_a_first_record)
        others = set().union(*listed.values()).intersection(names)
        # Another pattern, which finds nothing but results, is meant to take them.
        return results if len(results | others) == len(names) else results | others

    @cached_property
    def _in_a_first_record(self) -> set[str]:
        """A run that kept a record of version 1 made no list, but its record has each output's size and time."""
        entries = _first_record(record_path(self._spec, self._outputs))
        stamps = {str(entry.get("stamp")) for entry in entries}
        stamps.update(str(then) for entry in entries for then in entry.get("outputs", {}).values())
        stamps -= {str(entry.get("after")) for entry in entries}  # an input that was replaced is still an input
        results = set()
        for entry in entries:
            for stream in self._outputs.values() if "item" in entry else ():
                with suppress(OSError, ValueError, Problem):
                    item = dict(zip(self._keys, json.loads(entry["item"]), strict=True))
                    now = stamp(file := stream.path.at(item).text if stream.path else "")
                    if now and str(now) in stamps:
                        results.add(os.path.realpath(file))
        return results


def names_matching(pattern: PathPattern, files: Iterable[tuple[str, str]]) -> list[str]:
    """The names under which an input would find some of `files`, each of which is a real folder and a name."""
    start = os.path.join(os.path.realpath(pattern.folder), "")
    pieces = (re.escape(piece) if isinstance(piece, str) else "[^/]+" for piece in pattern.within_folder)
    matcher = re.compile("".join(pieces))
    paths = (folder.rstrip(os.sep) + os.sep + name for folder, name in files)
    names = (path[len(start) :].replace(os.sep, "/") for path in paths if path.startswith(start))
    return list(filter(matcher.fullmatch, names))


def list_results(spec: Path, pattern: PathPattern, names: Collection[str], are_written: bool) -> None:
    """Where the list cannot be written, the next run is refused, as one that would overwrite its inputs."""
    file = _list_path(spec, pattern)
    if not names:
        return
    with suppress(OSError, Problem), locked(lock_for(file)), replacing(file) as temporary:
        listed = _listed(file)
        # An empty stamp, for a result that was never written, matches no later file.
        stamps = {name: (stamp(pattern.folder + name) or []) if are_written else None for name in names}
        listed[pattern.wildcard] = listed.get(pattern.wildcard, {}) | stamps
        temporary.write_text(json.dumps({"version": VERSION, "results": listed}) + "\n")


def _list_path(spec: Path, pattern: PathPattern) -> Path:
    return Path(pattern.folder, f".{spec.stem}.results.json")


def _listed(file: Path) -> dict[str, dict[str, list[int] | None]]:
    """By the pattern of the input that they would match. A result has no stamp until its run has ended."""
    try:
        content = parsed_line(file.read_bytes()) if file.is_file() else {}
    except OSError:
        return {}
    if isinstance(content.get("version"), int) and content["version"] > VERSION:
        raise Problem("version", f"{file} was written by a later release", "upgrade pipeline")
    listed = content.get("results")
    items = listed.items() if isinstance(listed, dict) else ()
    return {pattern: stamps for pattern, stamps in items if isinstance(stamps, dict)}


def _first_record(file: Path | None) -> list[dict[str, Any]]:
    if file and os.path.isfile(file):
        with suppress(OSError), file.open("rb") as lines:
            if parsed_line(lines.readline()).get("version") == 1:
                return [parsed_line(line) for line in lines]
    return []
