"""Which pointer parameters a function may read or write through.

Every use of a pointer is followed outward through the expression around it, into the variables and
functions that receive it. A use that is not understood *escapes*: it counts as a read and a write.
So a pointer that comes back from memory or from an integer needs no tracking: it escaped on its way there.
"""

from __future__ import annotations

import re
from enum import Flag, auto

from pipeline.frontend.opencl_c.tree import Function, Node, Variable


class Use(Flag):
    NONE = 0
    READ = auto()
    WRITE = auto()
    RETURN = auto()
    ESCAPE = READ | WRITE


_TESTS = ("==", "!=", "<", "<=", ">", ">=", "&&", "||", "!")
_STATEMENTS = ("block", "if", "for", "while", "do", "switch", "label")
_READING_BUILTINS = re.compile(r"vloada?(_half)?\d*|prefetch|printf")
_WRITING_BUILTINS = re.compile(r"vstorea?(_half)?\d*(_rt[enpz])?|sincos|fract|modf|frexp|remquo|lgamma_r")
_COPYING_BUILTINS = ("async_work_group_copy", "async_work_group_strided_copy")


class AccessAnalysis:
    def __init__(self) -> None:
        self._known: dict[Variable, Use] = {}

    def of_parameter(self, function: Function, position: int) -> Use:
        if function.body is None or position >= len(function.parameters):
            return Use.ESCAPE
        parameter = function.parameters[position]
        if parameter not in self._known:
            self._known[parameter] = Use.ESCAPE  # what a recursive call finds
            self._known[parameter] = self._of_variable(parameter)
        return self._known[parameter]

    def _of_variable(self, variable: Variable) -> Use:
        use = Use.NONE
        aliases = [variable]
        for alias in aliases:
            if not alias.private or alias.type.category != "pointer":
                return Use.ESCAPE
            for name in alias.uses:
                use |= self._of_name(name, aliases)
        return use

    def _of_name(self, name: Node, aliases: list[Variable]) -> Use:
        parent = name.parent
        assert parent is not None
        is_target = parent.kind == "assign" and parent.children[0] is name
        if is_target and not parent.text:
            return Use.NONE
        if is_target or parent.kind == "step":
            return self._of_pointer(parent, aliases)
        return self._of_pointer(name, aliases)

    def _of_pointer(self, node: Node, aliases: list[Variable]) -> Use:
        """What happens to the memory that `node` points into. Variables that get it join `aliases`."""
        use = Use.NONE
        while parent := node.parent:
            if _is_only_tested_or_dropped(node, parent):
                return use
            if parent.kind in ("dereference", "subscript", "member"):
                place = _outermost_place(parent)
                if not _has_its_address_taken(place):
                    return use | _of_place(place)
                assert place.parent is not None
                parent = place.parent
            elif parent.kind in ("declare", "assign"):
                receiver = parent.variable or parent.children[0].variable
                if receiver is None:
                    return Use.ESCAPE
                if receiver not in aliases:
                    aliases.append(receiver)
                if parent.kind == "declare":
                    return use
            elif parent.kind == "call":
                in_callee = self._of_argument(parent, parent.children.index(node))
                use |= in_callee & Use.ESCAPE
                if Use.RETURN not in in_callee:
                    return use
            elif parent.kind == "return":
                return use | Use.RETURN
            elif parent.kind not in ("cast", "binary", "choice") or not parent.type.is_address:
                return Use.ESCAPE
            node = parent
        return Use.ESCAPE

    def _of_argument(self, call: Node, position: int) -> Use:
        if call.callee:
            return self.of_parameter(call.callee, position)
        if _READING_BUILTINS.fullmatch(call.text):
            return Use.READ
        if _WRITING_BUILTINS.fullmatch(call.text):
            return Use.WRITE
        if call.text in _COPYING_BUILTINS:
            return Use.WRITE if position == 0 else Use.READ
        return Use.ESCAPE


def _is_only_tested_or_dropped(node: Node, parent: Node) -> bool:
    if parent.kind in _STATEMENTS:
        # The last statement of `({ ... })` is its value.
        while parent.kind in ("block", "label") and parent.parent:
            parent = parent.parent
        return parent.kind != "statements"
    if parent.kind == "cast":
        return parent.type.category in ("void", "bool")
    if parent.kind == "choice" or (parent.kind == "binary" and parent.text == ","):
        return parent.children[0] is node
    return parent.kind in ("unary", "binary") and parent.text in _TESTS


def _outermost_place(place: Node) -> Node:
    """`p[i].a.x` for `p[i]`: the members and lanes of an element lie in the same memory."""
    while (parent := place.parent) and parent.kind in ("member", "lanes", "subscript"):
        if parent.children[0] is not place:
            break
        place = parent
    return place


def _has_its_address_taken(place: Node) -> bool:
    assert place.parent is not None
    decays = place.parent.kind == "cast" and place.type.category == "array"
    return decays or place.parent.kind == "address"


def _of_place(place: Node) -> Use:
    parent = place.parent
    assert parent is not None
    if parent.kind in ("cast", "reinterpret"):
        return Use.READ
    if parent.kind == "assign" and not parent.text and parent.children[0] is place:
        return Use.WRITE
    # Lanes that repeat, `v.xx`, are a value already, so no cast reads them.
    is_target = parent.kind in ("assign", "step") and parent.children[0] is place
    if place.kind == "lanes" and not is_target and parent.kind not in ("address", "assembly", "other"):
        return Use.READ
    return Use.ESCAPE
