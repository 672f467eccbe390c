"""Diagnostics for programs to read: JSON, GitHub's workflow commands, and SARIF 2.1.0."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pipeline._version import __version__
from pipeline.diagnostics import Diagnostic, Location
from pipeline.report.diagnostics import printable, short_path

_SARIF_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_GITHUB_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_GITHUB_PROPERTY = {**_GITHUB_MESSAGE, **str.maketrans({":": "%3A", ",": "%2C"})}


def diagnostics_json(diagnostics: Sequence[Diagnostic]) -> list[dict[str, Any]]:
    return [
        {
            **_place_json(diagnostic.location),
            "severity": diagnostic.severity,
            "code": diagnostic.code,
            "message": diagnostic.message,
            "help": diagnostic.help,
            "notes": [{**_place_json(note.location), "message": note.message} for note in diagnostic.notes],
        }
        for diagnostic in diagnostics
    ]


def _place_json(location: Location) -> dict[str, Any]:
    file = short_path(location.file)
    return {"file": file, "line": location.line, "column": location.column, "length": location.length}


def github_annotation(diagnostic: Diagnostic) -> str:
    properties = {
        "file": short_path(diagnostic.file),
        "line": diagnostic.line,
        "col": diagnostic.column,
        "endColumn": diagnostic.column + diagnostic.length - 1,
        "title": diagnostic.code,
    }
    listed = ",".join(f"{key}={str(value).translate(_GITHUB_PROPERTY)}" for key, value in properties.items())
    notes = [f"{short_path(note.location.file)}:{note.location.line}: {note.message}" for note in diagnostic.notes]
    message = "\n".join([_with_help(diagnostic), *notes])
    return printable(f"::{diagnostic.severity} {listed}::{message.translate(_GITHUB_MESSAGE)}")


def _with_help(diagnostic: Diagnostic) -> str:
    return f"{diagnostic.message}\nhelp: {diagnostic.help}" if diagnostic.help else diagnostic.message


def diagnostics_sarif(diagnostics: Sequence[Diagnostic]) -> dict[str, Any]:
    codes = sorted({diagnostic.code for diagnostic in diagnostics})
    driver = {"name": "pipeline", "version": __version__, "rules": [{"id": code} for code in codes]}
    results = [
        {
            "ruleId": diagnostic.code,
            "ruleIndex": codes.index(diagnostic.code),
            "level": diagnostic.severity,
            "message": {"text": _with_help(diagnostic)},
            "locations": [_sarif_location(diagnostic.location)],
            "relatedLocations": [
                {"id": number, **_sarif_location(note.location), "message": {"text": note.message}}
                for number, note in enumerate(diagnostic.notes)
            ],
        }
        for diagnostic in diagnostics
    ]
    run = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}
    return {"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}


def _sarif_location(location: Location) -> dict[str, Any]:
    path = Path(short_path(location.file))
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    column = max(1, location.column)
    region = {"startLine": max(1, location.line), "startColumn": column, "endColumn": column + location.length}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
