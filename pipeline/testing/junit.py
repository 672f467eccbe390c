"""Verdicts as JUnit XML, which CI servers show."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from pipeline.support.files import replacing
from pipeline.testing.verdicts import Status, Verdict

# A spec that expects nothing has not passed, and JUnit's nearest word for that is "skipped".
_TAGS = {Status.FAILED: "failure", Status.INVALID: "error", Status.SKIPPED: "skipped", Status.UNCHECKED: "skipped"}
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_junit(path: Path, verdicts: Sequence[Verdict]) -> None:
    tags = Counter(_TAGS.get(verdict.status) for verdict in verdicts)
    totals = {
        "name": "pipeline",
        "tests": str(len(verdicts)),
        "failures": str(tags["failure"]),
        "errors": str(tags["error"]),
        "skipped": str(tags["skipped"]),
        "time": f"{sum(verdict.seconds for verdict in verdicts):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    ElementTree.SubElement(root, "testsuite", totals).extend([_test_case(verdict) for verdict in verdicts])
    ElementTree.indent(root)
    with replacing(path) as temporary:
        ElementTree.ElementTree(root).write(temporary, encoding="utf-8", xml_declaration=True)


def _test_case(verdict: Verdict) -> ElementTree.Element:
    name = _legal(verdict.name)
    case = ElementTree.Element("testcase", classname="pipeline", name=name, file=name, time=f"{verdict.seconds:.3f}")
    if verdict.status in _TAGS:
        message = _legal(f"{verdict.status}: {verdict.reason}")
        ElementTree.SubElement(case, _TAGS[verdict.status], message=message).text = _legal(verdict.details)
    return case


def _legal(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)
