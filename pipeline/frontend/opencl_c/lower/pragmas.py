"""Finds the pragmas that are in force.

libclang shows none. So each is turned into a static assertion before the parse, and the preprocessor then does its
usual work: one in a branch not taken is gone, and one in a header comes at the place of its `#include`.
"""

from __future__ import annotations

import re

from clang.cindex import CursorKind

from pipeline.frontend.opencl_c.directives import directives, plain_text
from pipeline.frontend.opencl_c.lower.syntax import Syntax

_MARK = "pipeline pragma "
_KEPT = r"OPENCL[ \t]+(?:FP_CONTRACT[ \t]+(?:ON|OFF|DEFAULT)|EXTENSION[ \t]+\w+[ \t]*:[ \t]*(?:enable|disable))\b"
# Hints are found with their loops, and the rest say nothing to the code.
_HARMLESS = r"(?:unroll|nounroll|once|message|(?:clang|GCC)[ \t]+diagnostic)\b"
_DIRECTIVE = r"(?:^|(?<=\ufeff))[ \t]*#[ \t]*pragma[ \t]+"
_KEPT_PRAGMA = re.compile(rf'{_DIRECTIVE}({_KEPT})|_Pragma\s*\(\s*"({_KEPT})"\s*\)', re.MULTILINE)
_OTHER_PRAGMA = re.compile(rf"{_DIRECTIVE}(?!{_HARMLESS})(\w+)", re.MULTILINE)
_OTHER_OPERATOR = re.compile(rf'\b_Pragma\b(?!\s*\(\s*"(?:{_HARMLESS}|{_KEPT}"))')


def marked(text: str) -> str:
    """`text` with its pragmas made visible, on the same lines."""
    text = _KEPT_PRAGMA.sub(lambda found: _marked(found[1] or found[2]), text)
    return _OTHER_PRAGMA.sub(lambda found: f"{_assertion(found[1])} //", text)


def hides_a_pragma(marked_text: str) -> bool:
    """Whether one is written in a way that marking misses, as by a macro's argument."""
    left = (rest for keyword, rest in directives(marked_text) if keyword == "pragma")
    return any(not re.match(_HARMLESS, rest) for rest in left) or bool(_OTHER_OPERATOR.search(plain_text(marked_text)))


def pragma_of(syntax: Syntax) -> list[str] | None:
    """The words of the pragma that this marks: ["OPENCL", "FP_CONTRACT", "OFF"]. Of an unknown one, the first."""
    if syntax.kind != CursorKind.STATIC_ASSERT.value:
        return None
    message: str = syntax.children[-1].cursor.spelling.strip('"')
    return message.removeprefix(_MARK).split() if message.startswith(_MARK) else None


def _marked(pragma: str) -> str:
    # The parse itself needs the extension.
    return f'_Pragma("{pragma}") ' * ("EXTENSION" in pragma) + _assertion(pragma)


def _assertion(pragma: str) -> str:
    return f'_Static_assert(1, "{_MARK}{" ".join(pragma.replace(":", " ").split())}");'
