"""The ways in which devices' compilers could read a program whose `#if`s test their own macros."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable

from pipeline.frontend.opencl_c.directives import directives
from pipeline.frontend.opencl_c.options import SourceOptions
from pipeline.frontend.opencl_c.vendor import vendor_tests

_MOST_TESTS = 4
_CONDITIONAL = re.compile(r"^[ \t]*#[ \t]*(el)?if(?:n?def)?\b(?:.*\\\n)*.*", re.MULTILINE)


def branch_texts(text: str, headers: Iterable[str], options: SourceOptions) -> tuple[str, ...]:
    """`text` with each such test replaced by 0 or 1, in every combination. None are given if there are too many.

    Some combinations may be no device's, but each device's is among them. Tests in headers are left as they are.
    """
    tests = vendor_tests([text, *headers], options)
    questions: dict[int, object] = {}  # by position
    for line in _CONDITIONAL.finditer(text):
        if line[0].count("/*") == line[0].count("*/") and (test := directives(line[0])[0]) in tests:
            questions[line.start()] = test if tests[test] else line.start()
    distinct = list(dict.fromkeys(questions.values()))
    if not 0 < len(distinct) <= _MOST_TESTS:
        return ()

    def answered(answers: tuple[int, ...]) -> str:
        def replacement(line: re.Match[str]) -> str:
            if line.start() not in questions:
                return line[0]
            answer = answers[distinct.index(questions[line.start()])]
            return f"#{line[1] or ''}if {answer}" + "\n" * line[0].count("\n")

        return _CONDITIONAL.sub(replacement, text)

    return tuple(map(answered, itertools.product((1, 0), repeat=len(distinct))))
