"""The ways in which devices' compilers could read a program whose `#if`s test their own macros."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping

from pipeline.frontend.opencl_c.directives import directives
from pipeline.frontend.opencl_c.options import SourceOptions
from pipeline.frontend.opencl_c.vendor import vendor_tests
from pipeline.ir.kernels import EditedFiles

_MOST_TESTS = 4
_CONDITIONAL = re.compile(r"^[ \t]*#[ \t]*(el)?if(?:n?def)?\b(?:.*\\\r?\n)*.*", re.MULTILINE)


def branch_texts(texts: Mapping[str, str], options: SourceOptions) -> tuple[EditedFiles, ...]:
    """The files that have such tests, with each replaced by 0 or 1, in every combination. None if there are too many.

    Some combinations may be no device's, but each device's is among them.
    """
    tests = vendor_tests(texts.values(), options)
    questions: dict[tuple[str, int], object] = {}  # by file and position
    for path, text in texts.items():
        for line in _CONDITIONAL.finditer(text):
            if line[0].count("/*") == line[0].count("*/") and (test := directives(line[0])[0]) in tests:
                questions[path, line.start()] = test if tests[test] else (path, line.start())
    distinct = list(dict.fromkeys(questions.values()))
    if not 0 < len(distinct) <= _MOST_TESTS:
        return ()

    def answered(path: str, answers: tuple[int, ...]) -> str:
        def replacement(line: re.Match[str]) -> str:
            if (path, line.start()) not in questions:
                return line[0]
            answer = answers[distinct.index(questions[path, line.start()])]
            return f"#{line[1] or ''}if {answer}" + "\n" * line[0].count("\n")

        return _CONDITIONAL.sub(replacement, texts[path])

    paths = dict.fromkeys(path for path, _ in questions)
    combinations = itertools.product((1, 0), repeat=len(distinct))
    return tuple(tuple((path, answered(path, answers)) for path in paths) for answers in combinations)
