"""The file in which `pipeline tune` keeps its winners."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args

from pipeline.diagnostics import Problem
from pipeline.ir.graph import Override
from pipeline.support.files import replacing, write_errors

VERSION = 1
_ENTRIES_A_DEVICE = 16
_T = TypeVar("_T")


@dataclass(frozen=True)
class TunedLocal:
    local: tuple[int, ...]
    build: str  # a digest of the kernel's name, defines and options
    items: int | None  # the work-items that it was measured with, if they are known before the run


@dataclass(frozen=True)
class TuningEntry:
    """The winners for one problem on one set of devices."""

    devices: Mapping[str, str]  # the name and driver of each of the spec's devices
    source: str  # a digest of the spec, its kernels and its headers
    tuned_source: str  # the same with the tuned params, which may select other files
    problem: str  # a digest of the shapes, the defines, and the params that are whole numbers
    params: Mapping[str, int | str]  # as `--set` takes them
    locals: Mapping[str, TunedLocal]  # by task
    overrides: tuple[Override, ...] = ()  # the first release wrote none, and ignores them


def read_entries(path: Path) -> list[TuningEntry]:
    """The entries, oldest first. Raises Problem with the code tuning-damaged or tuning-version."""
    try:
        if not path.is_file():
            raise ValueError("it is not a file")
        data = _a(dict, json.loads(path.read_bytes()), "the content")
        version = _a(int, data.get("version"), "version")
        if version > VERSION:
            message = f"the tuning file has version {version}, but this release reads version {VERSION}"
            raise Problem("tuning-version", message, "upgrade pipeline, or delete the file")
        if version < 1:
            raise ValueError(f"there is no version {version}")
        return [_entry(_a(dict, entry, "an entry")) for entry in _a(list, data.get("entries"), "entries")]
    except (OSError, ValueError, RecursionError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        message = f"the tuning file cannot be read ({cause})"
        raise Problem("tuning-damaged", message, "run `pipeline tune` again, or delete the file") from None


def store_entry(path: Path, entry: TuningEntry) -> Path | None:
    """Add an entry, in place of one for the same devices and problem. Gives where a damaged file was moved to."""
    entries, moved_to = [], None
    try:
        entries = read_entries(path) if path.exists() else []
    except Problem as problem:
        if problem.code != "tuning-damaged":
            raise
        with write_errors(path):
            moved_to = path.replace(path.with_name(f"{path.name}.damaged"))
    others = [old for old in entries if old.devices != entry.devices]
    own = [old for old in entries if old.devices == entry.devices and old.problem != entry.problem]
    kept = [*others, *[*own, entry][-_ENTRIES_A_DEVICE:]]
    with replacing(path) as temporary:
        temporary.write_text(json.dumps({"version": VERSION, "entries": list(map(asdict, kept))}, indent=2) + "\n")
    return moved_to


def _entry(data: dict[str, Any]) -> TuningEntry:
    devices, params, sizes = (_a(dict, data.get(key), key) for key in ("devices", "params", "locals"))
    source, tuned_source, problem = (_a(str, data.get(key), key) for key in ("source", "tuned_source", "problem"))
    return TuningEntry(
        {name: _a(str, device, "a device") for name, device in devices.items()},
        source,
        tuned_source,
        problem,
        {name: value if type(value) is int else _a(str, value, "a param") for name, value in params.items()},
        {task: _tuned_local(_a(dict, tuned, "a task's size")) for task, tuned in sizes.items()},
        tuple(map(_override, _a(list, data.get("overrides", []), "overrides"))),
    )


def _override(value: Any) -> Override:
    known: tuple[Override, ...] = get_args(Override)
    if value not in known:
        raise ValueError(f"an override is not one of {', '.join(known)}")
    return known[known.index(value)]


def _tuned_local(data: dict[str, Any]) -> TunedLocal:
    local = tuple(_a(int, size, "a size") for size in _a(list, data.get("local"), "local"))
    if not 1 <= len(local) <= 3 or min(local) < 1:
        raise ValueError(f"{list(local[:4])} is not a work-group size")
    items = None if data.get("items") is None else _a(int, data["items"], "items")
    return TunedLocal(local, _a(str, data.get("build"), "build"), items)


def _a(kind: type[_T], value: Any, what: str) -> _T:
    if type(value) is not kind:
        raise ValueError(f"{what} is missing or of the wrong type")
    return value
