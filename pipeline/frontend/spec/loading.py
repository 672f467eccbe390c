"""From a file to a validated spec, going on past mistakes so that one pass finds them all."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, time
from pathlib import Path
from typing import Any

import tomli
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from pipeline.diagnostics import Diagnostic, Location, Problem, closest, did_you_mean, listing, size_text
from pipeline.frontend.spec import models
from pipeline.frontend.spec.inline import DictDocument, as_toml_data
from pipeline.frontend.spec.positions import Document, KeyPath, SpecPlace
from pipeline.support import limits
from pipeline.support.files import read_text

_TASK_KIND = re.compile(rf"[\n{{,][ \t]*+(?:{'|'.join(models.TASK_KINDS)})[ \t]*+=")
_INCIDENTAL_KEYS = frozenset({"output", "columns", "expect", "after", "access"})
_WANTED = {
    "string_type": "a string",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "a table",
    "model_type": "a table",
}
_TABLES: dict[str, type[models.Table]] = {
    "kernels": models.ProgramTable,
    "buffers": models.BufferTable,
    "tasks": models.TaskTable,
    "devices": models.DeviceTable,
    "random": models.RandomTable,
    "expect": models.ExpectTable,
}


@dataclass(frozen=True)
class LoadedSpec:
    """A spec less the keys that broke the schema. `damaged` holds the paths of the entries that lost one."""

    path: Path
    spec: models.Spec
    document: Document
    damaged: frozenset[KeyPath]
    diagnostics: tuple[Diagnostic, ...]


def shown_path(path: Path) -> str:
    """A path for messages, without the detours that joining relative paths leaves in it."""
    tidy = os.path.normpath(path)
    return tidy if os.path.realpath(tidy) == os.path.realpath(path) else str(path)


def load_spec(path: Path, content: str | Mapping[str, Any] | None = None) -> LoadedSpec:
    """`content` stands in for the file. Raises Problem if that cannot be read or is not TOML."""
    if content is None:
        document = Document(shown_path(path), _read(path))
    else:
        document = Document(path.name, content) if isinstance(content, str) else DictDocument(path.name, "")
    _check_task_count(document)
    data = _parse(document, content if isinstance(content, Mapping) else None)
    diagnostics: list[Diagnostic] = []
    damaged: set[KeyPath] = set()
    while True:
        try:
            spec = models.Spec.model_validate(data)
            return LoadedSpec(path, spec, document, frozenset(damaged), tuple(diagnostics))
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        if diagnostics:
            # What stood in for a mistake is no good either. Dropping its whole section is sure to end.
            damaged.update(_remove(data, error["loc"][:1]) for error in errors)
            continue
        diagnostics += [_explain(error, SpecPlace(document, error["loc"])) for error in errors[: limits.ERRORS]]
        for error in errors:
            entry = _remove(data, error["loc"])
            if len(errors) > limits.ERRORS or not _is_missed_by_nothing(error, entry):
                damaged.add(entry)


def _read(path: Path) -> str:
    try:
        if path.exists() and not path.is_file():
            raise Problem("spec-file", f'"{path}" is not a file', "name a .toml file")
        if path.stat().st_size > limits.SPEC_BYTES:
            raise Problem(
                "limit", f"the spec is larger than {size_text(limits.SPEC_BYTES)}", "put bulk data in input files"
            )
        return read_text(path)
    except OSError as error:
        siblings = [sibling.name for sibling in path.parent.glob("*.toml")]
        raise Problem(
            "spec-file",
            f'cannot read "{shown_path(path)}": {error.strerror}',
            did_you_mean(path.name, set(siblings) - {path.name}, "check the path"),
        ) from None


def _check_task_count(document: Document) -> None:
    """Refuse too many tasks before the seconds that it would take to parse them."""
    if document.text.count("=") > limits.TASKS and len(_TASK_KIND.findall(document.text)) > limits.TASKS:
        raise Problem("limit", f"the spec has more than {limits.TASKS:,} tasks", "use a loop")


def _parse(document: Document, given: Mapping[str, Any] | None) -> dict[str, Any]:
    try:
        data: dict[str, Any] = tomli.loads(document.text) if given is None else as_toml_data(given)
        _check_extent(data)
    except tomli.TOMLDecodeError as error:
        raise Problem(
            "toml-syntax",
            f"this is not valid TOML: {error.msg[0].lower()}{error.msg[1:]}",
            _toml_remedy(document.text.split("\n")[error.lineno - 1], error.colno),
            place=Location(document.file, error.lineno, error.colno),
        ) from None
    except (RecursionError, ValueError):
        raise Problem(
            "limit",
            "the spec is nested too deeply, or holds a number that is too long",
            f"nest loops at most {limits.LOOP_DEPTH} deep, and lists at most {limits.DIMENSIONS}",
            place=Location(document.file),
        ) from None
    return data


def _toml_remedy(line: str, column: int) -> str:
    character = line[column - 1 : column]
    if not character.isascii():
        # Word processors and web pages bring curly quotes and spaces that look like the real ones.
        return f"replace the {unicodedata.name(character, 'odd character').lower()} here with plain ASCII"
    if line.lstrip().startswith("```"):
        return "delete the lines of ```, which only fence the code in Markdown"
    if "\\" in line:
        return "write a path with / or in 'single quotes'"
    return "check the quotes, commas and brackets; expressions and paths go in quotes"


def _check_extent(data: dict[str, Any]) -> None:
    """Raise what tomli does for values that are far deeper or longer still."""
    level: list[Any] = [data]
    for _ in range(2 * limits.LOOP_DEPTH + limits.DIMENSIONS + 8):
        children = [child for parent in level for child in (parent.values() if isinstance(parent, dict) else parent)]
        if any(type(child) is int and child.bit_length() > limits.INTEGER_BITS for child in children):
            raise ValueError
        level = [child for child in children if isinstance(child, dict | list)]
    if level:
        raise RecursionError


def _explain(error: ErrorDetails, place: SpecPlace) -> Diagnostic:
    path = error["loc"]
    name = next((part for part in reversed(path) if isinstance(part, str)), "the spec")
    if error["type"] == "extra_forbidden":
        known = _keys_beside(path)
        otherwise = f"the keys here are {listing(known, 30)}"
        problem = Problem("unknown-key", f'unknown key "{name}"', did_you_mean(name, known, otherwise))
        return problem.at(place.key)
    found = _kind_of(error["input"])
    if path == ("version",):
        remedy = "upgrade pipeline" if type(error["input"]) is int and error["input"] > 1 else "write version = 1"
        return Problem("version", f"this release reads spec version 1, not {found}", remedy).at(place)
    context = error.get("ctx", {})
    wanted = _WANTED.get(error["type"]) or str(context.get("error") or context.get("expected") or error["msg"])
    wanted = wanted.replace("'", '"')
    subject = f'each item of "{name}"' if isinstance(path[-1], int) else f'"{name}"'
    remedy = f"write {wanted}"
    if name == "compute" and isinstance(error["input"], list):
        remedy = "write the statements in one string, on lines of their own or with ; between them"
    if name in ("tasks", "body") and isinstance(error["input"], dict):
        remedy = f"start each task with double brackets: [[{'.'.join(p for p in path if isinstance(p, str))}]]"
    return Problem("wrong-type", f"{subject} must be {wanted}, not {found}", remedy).at(place)


def _keys_beside(path: KeyPath) -> list[str]:
    model: type[models.Table] = models.Spec
    if len(path) > 1:
        model = _TABLES[str(path[2] if path[0] == "buffers" and len(path) > 3 else path[0])]
    return [field.alias or name for name, field in model.model_fields.items()]


def _kind_of(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return f'"{value[:40]}"'
    if isinstance(value, int | float):
        return str(value)
    if isinstance(value, list | dict):
        return "this list" if isinstance(value, list) else "a table"
    return "a date" if isinstance(value, date | time) else f"a {type(value).__name__}"


def _is_missed_by_nothing(error: ErrorDetails, entry: KeyPath) -> bool:
    """Whether the rest of an entry means what it did, and so can still be checked."""
    path = error["loc"]
    if len(path) <= len(entry):
        return False
    key = str(path[len(entry)])
    is_misspelt = error["type"] == "extra_forbidden" and len(path) == len(entry) + 1
    meant = closest(key, _keys_beside(path)) if is_misspelt else [key]
    return not _INCIDENTAL_KEYS.isdisjoint(meant)


def _remove(data: dict[str, Any], path: KeyPath) -> KeyPath:
    """Take what is at fault out of the data, and give the path of the entry that it belonged to."""
    length = min(2, len(path))
    while path[0] == "tasks" and len(path) >= length + 2 and path[length] == "body":
        length += 2
    entry: Any = data
    for step in path[: length - 1]:
        entry = entry[step]
    if len(path) == 1:
        data.pop(str(path[0]), None)
        # What is missing is the section that a misspelt one was meant to be.
        return tuple(closest(str(path[0]), _keys_beside(path))) or path
    if path[0] in ("params", "batch"):
        entry[path[1]] = 0 if path[0] == "params" else [0]
    elif len(path) == length:
        entry[path[length - 1]] = {}
    else:
        entry[path[length - 1]].pop(path[length], None)
    return path[:length]
