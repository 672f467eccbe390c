"""Finds a kernel's footprint by running its body on symbols instead of numbers.

Whatever cannot be followed has an unknown value, records nothing, and makes the variables that it
assigns unknown. So everything that is recorded is true.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from pipeline.diagnostics import Location
from pipeline.frontend.opencl_c import flow, terms
from pipeline.frontend.opencl_c.terms import LONG, UNBOUNDED, UNKNOWN, constant, converted, operation
from pipeline.frontend.opencl_c.tree import CType, Function, Node, Variable
from pipeline.ir.effects import RANGE_AXES, Branch, Effect, Footprint, Loop, Stop, Term, Touch, all_effects
from pipeline.ir.kernels import Kernel

# These keep the analysis, and every later use of its result, quick and within Python's stack.
_MOST_DEPTH = 100
_MOST_NESTING = 32
_MOST_TOUCHES = 256
_MOST_STEPS_WITH_CALLS = 20_000

_PLACES = ("subscript", "dereference", "member", "lanes")
_VECTOR_ACCESS = re.compile(r"v(?P<verb>load|store)(?P<aligned>a?)(_half)?(?P<lanes>\d*)(_rt[enpz])?")
_PLAIN_CONVERSION = re.compile(r"convert_u?(char|short|int|long)")


@dataclass(frozen=True, slots=True)
class _Address:
    parameter: str
    offset: Term


@dataclass(frozen=True, slots=True)
class _Place:
    address: _Address
    size: int
    partial: bool
    location: Location | None


_Value: TypeAlias = Term | _Address


def footprint_of(kernel: Kernel, function: Function) -> Footprint:
    tracer = _Tracer(terms.Queries(kernel.required_local))
    for parameter, variable in zip(kernel.parameters, function.parameters, strict=True):
        if variable.type.category == "pointer":
            tracer.bind(variable, _Address(parameter.name, constant(0)))
        elif variable.type.category == "integer":
            tracer.bind(variable, terms.argument(parameter.name, variable.type))
    assert function.body is not None
    tracer.run(function.body)
    effects = tuple(tracer.effects)
    names = {leaf.name for term in _terms_in(effects) for leaf in terms.leaves(term) if leaf.name}
    return Footprint(effects, tuple(sorted(names)))


class _Tracer:
    def __init__(self, queries: terms.Queries) -> None:
        self.effects: list[Effect] = []
        self._queries = queries
        self._values: dict[Variable, _Value] = {}
        self._followable: dict[Variable, bool] = {}
        self._depth = self._nesting = self._loops = self._touches = self._steps = 0

    def bind(self, variable: Variable, value: _Value) -> None:
        if variable not in self._followable:
            self._followable[variable] = flow.is_followable(variable)
        if self._followable[variable]:
            self._values[variable] = value

    def run(self, node: Node) -> _Value:
        """Record what a statement or an expression does, and return its value."""
        self._steps += 1
        if self._depth >= _MOST_DEPTH or self._nesting >= _MOST_NESTING:
            return self._skip(node)
        self._depth += 1
        value = self._statement(node) if node.type.category == "void" else self._expression(node)
        self._depth -= 1
        return value

    def _statement(self, node: Node) -> _Value:
        children = node.children
        if node.kind in ("block", "label"):
            for child in children:
                self.run(child)
        elif node.kind == "declare" and node.variable:
            self.bind(node.variable, self.run(children[0]) if children else UNKNOWN)
        elif node.kind == "if":
            self._branch(self._number(children[0]), children[1], children[2] if len(children) > 2 else None)
        elif node.kind in ("for", "while"):
            self._loop(node)
        elif node.kind == "do" and _is_zero(children[1]) and not flow.may_jump_out(children[0]):
            self.run(children[0])
        else:
            return self._expression(node)
        return UNKNOWN

    def _expression(self, node: Node) -> _Value:
        children = node.children
        match node.kind:
            case "constant" if node.value is not None:
                return converted(constant(node.value), node.type)
            case "variable" if node.variable:
                return self._values.get(node.variable, UNKNOWN)
            case "cast":
                return self._cast(node)
            case "reinterpret":
                self._cast(node)
                return UNKNOWN
            case "address":
                place = self._place(children[0])
                return place.address if place and children[0].kind != "lanes" else UNKNOWN
            case "unary":
                return _unary(node, self._number(children[0]))
            case "binary":
                return self._binary(node)
            case "choice":
                return self._branch(self._number(children[0]), children[1], children[2])
            case "assign" | "step":
                return self._assignment(node)
            case "call" if not node.text.startswith("__builtin_"):
                return self._call(node, [self.run(child) for child in children])
            case "list":
                for child in children:
                    self.run(child)
                return UNKNOWN
            case "subscript" | "dereference" | "member" | "lanes":
                self._place(node)
                return UNKNOWN
        return self._skip(node)

    def _number(self, node: Node) -> Term:
        return _as_term(self.run(node))

    def _skip(self, node: Node) -> Term:
        self._forget(node)
        if flow.may_jump_out(node):
            self.effects.append(Stop())
        return UNKNOWN

    def _forget(self, *nodes: Node) -> None:
        for variable in flow.assigned_in(*nodes):
            self._values.pop(variable, None)

    # Control flow

    def _apart(self, action: Callable[[], _Value]) -> tuple[_Value, tuple[Effect, ...], dict[Variable, _Value]]:
        """Run `action` aside: its value, its effects, and the variables as it leaves them."""
        effects, values = self.effects, self._values
        self.effects, self._values = [], dict(values)
        self._nesting += 1
        outcome = action(), tuple(self.effects), self._values
        self._nesting -= 1
        self.effects, self._values = effects, values
        return outcome

    def _branch(self, condition: Term, then: Node | None, otherwise: Node | None) -> _Value:
        value, effects, values = self._apart(lambda: self.run(then) if then else UNKNOWN)
        other_value, other_effects, other_values = self._apart(lambda: self.run(otherwise) if otherwise else UNKNOWN)
        if effects or other_effects:
            self.effects.append(Branch(condition, effects, other_effects))
        if Stop() in effects:
            self._values = other_values
        elif Stop() in other_effects:
            self._values = values
        else:
            shared = values.keys() & other_values.keys()
            self._values = {name: _either(condition, values[name], other_values[name]) for name in shared}
        if then and otherwise:
            return _either(condition, value, other_value)
        return value if then else other_value

    def _loop(self, node: Node) -> None:
        loop = flow.counted_loop(node)
        if loop is None:
            self._skip(node)
            return
        if node.kind == "for":
            self.run(node.children[0])
        start = _as_term(self._values.get(loop.counter, UNKNOWN))
        self._forget(loop.step, *loop.body)
        self.effects += self._apart(lambda: self._passes(loop, start))[1]

    def _passes(self, loop: flow.CountedLoop, start: Term) -> Term:
        step = constant(1) if loop.step.kind == "step" else self._aside(loop.step.children[1])
        distance = operation("*", UNBOUNDED, step, Term("axis", value=RANGE_AXES + self._loops))
        value = operation("+" if "+" in loop.step.text else "-", UNBOUNDED, start, distance)
        type = loop.counter.type
        self.bind(loop.counter, terms.fitting(value, 8 * type.size, type.signed))
        lesser, greater = (self._aside(operand) for operand in loop.test.children)
        if ">" in loop.test.text:
            lesser, greater = greater, lesser
        if "=" in loop.test.text:
            greater = operation("+", UNBOUNDED, greater, constant(1))
        self._loops += 1
        for statement in loop.body:
            self.run(statement)
        self._loops -= 1
        is_useful = self.effects and UNKNOWN not in (value, lesser, greater)
        self.effects = [Loop(lesser, greater, tuple(self.effects))] if is_useful else []
        return UNKNOWN

    def _aside(self, node: Node) -> Term:
        return _as_term(self._apart(lambda: self.run(node))[0])

    # Expressions

    def _cast(self, node: Node) -> _Value:
        operand = node.children[0]
        if operand.kind in _PLACES:
            place = self._place(operand)
            if operand.type.category == "array":
                return place.address if place else UNKNOWN
            self._touch(place, writes=False)
            return UNKNOWN
        value = self.run(operand)
        if isinstance(value, _Address):
            return value if node.type.is_address else UNKNOWN
        return converted(value, node.type)

    def _binary(self, node: Node) -> _Value:
        left = self.run(node.children[0])
        if node.text in ("&&", "||"):
            sides = (node.children[1], None) if node.text == "&&" else (None, node.children[1])
            right = self._branch(_as_term(left), *sides)
            return operation(node.text, UNBOUNDED, _as_term(left), _as_term(right))
        right = self.run(node.children[1])
        return right if node.text == "," else self._arithmetic(node.text, node.type, left, right)

    def _arithmetic(self, operator: str, type: CType, left: _Value, right: _Value) -> _Value:
        if isinstance(right, _Address):
            left, right = right, left
        if isinstance(left, _Address) and isinstance(right, Term) and type.is_address:
            stride = type.stride if operator == "+" else -type.stride
            return replace(left, offset=terms.advanced(left.offset, right, stride))
        if isinstance(left, Term) and isinstance(right, Term) and type.category == "integer":
            return self._queries.arithmetic(operator, type, left, right)
        return UNKNOWN

    def _assignment(self, node: Node) -> _Value:
        target = node.children[0]
        operand = self.run(node.children[1]) if node.kind == "assign" else constant(1)
        if target.variable is None:
            self._touch(self._place(target), writes=True)
            return UNKNOWN
        before = self._values.get(target.variable, UNKNOWN)
        operator = node.text if node.kind == "assign" else node.text.strip("x")[0]
        after: _Value
        if not operator:
            after = operand
        elif target.type.is_address:
            after = self._arithmetic(operator, target.type, before, operand)
        elif operator in ("<<", ">>") or node.kind == "step":
            is_promoted = target.type.size < 4
            after = UNKNOWN if is_promoted else self._arithmetic(operator, target.type, before, operand)
        else:
            # clang has converted the right side to the type in which the sum is done.
            common = node.children[1].type
            result = self._arithmetic(operator, common, converted(_as_term(before), common), operand)
            after = converted(_as_term(result), target.type)
        self.bind(target.variable, after)
        return before if node.text.startswith("x") else after

    def _call(self, node: Node, arguments: list[_Value]) -> _Value:
        if node.callee:
            return self._inline(node.callee, arguments)
        if access := _VECTOR_ACCESS.fullmatch(node.text):
            lanes, size = int(access["lanes"] or 1), node.children[-1].type.stride
            stride = size * (4 if lanes == 3 and access["aligned"] else lanes)
            address = _moved(arguments[-1], _as_term(arguments[-2]), stride)
            place = _Place(address, size * lanes, False, node.location) if address else None
            self._touch(place, writes=access["verb"] == "store")
        elif node.text.startswith(("atomic_", "atom_")) and isinstance(arguments[0], _Address):
            place = _Place(arguments[0], node.children[0].type.stride, True, node.location)
            self._touch(place, writes="load" not in node.text)
        elif node.type.category == "integer":
            return self._integer_builtin(node.text, node.type, [_as_term(each) for each in arguments])
        return UNKNOWN

    def _integer_builtin(self, name: str, type: CType, arguments: list[Term]) -> Term:
        if name.startswith("get_") and len(arguments) == 1:
            return self._queries.answer(name, arguments[0])
        if name in ("mul24", "mad24"):
            product = operation("*", type, *(terms.fitting(each, 24, type.signed) for each in arguments[:2]))
            return product if name == "mul24" else operation("+", type, product, arguments[2])
        if name in ("min", "max"):
            return operation(name, type, *arguments)
        if name == "clamp":
            return operation("min", type, operation("max", type, *arguments[:2]), arguments[2])
        return converted(arguments[0], type) if _PLAIN_CONVERSION.fullmatch(name) else UNKNOWN

    def _inline(self, function: Function, arguments: list[_Value]) -> _Value:
        if self._steps > _MOST_STEPS_WITH_CALLS or not flow.runs_to_its_end(function):
            return UNKNOWN
        assert function.body is not None
        callers_values = self._values
        self._values = {}
        for variable, value in zip(function.parameters, arguments, strict=False):
            self.bind(variable, value)
        result: _Value = UNKNOWN
        for statement in function.body.children:
            if statement.kind != "return":
                self.run(statement)
            elif statement.children:
                result = self.run(statement.children[0])
        self._values = callers_values
        return result

    # Memory

    def _place(self, node: Node) -> _Place | None:
        """The bytes of an argument that `node` names, where that can be told."""
        if node.kind not in _PLACES:
            self.run(node)
            return None
        base = node.children[0]
        address: _Address | None
        if node.kind == "lanes" or base.type.category == "vector":
            vector = self._place(base)
            for index in node.children[1:]:
                self.run(index)
            return replace(vector, partial=True) if vector else None
        if node.kind == "subscript":
            pointer, index = node.children if base.type.is_address else node.children[::-1]
            address = _moved(self.run(pointer), self._number(index), pointer.type.stride)
        elif node.kind == "dereference":
            address = _moved(self.run(base), constant(0), 1)
        else:
            record = None if base.type.is_address else self._place(base)
            start = record.address if record else self.run(base) if base.type.is_address else UNKNOWN
            address = _moved(start, UNKNOWN if node.value is None else constant(node.value), 1)
        return _Place(address, node.type.size, node.type.padded, node.location) if address else None

    def _touch(self, place: _Place | None, writes: bool) -> None:
        if place is None or place.location is None or not place.size or self._touches >= _MOST_TOUCHES:
            return
        offset = converted(place.address.offset, LONG)  # addresses wrap around too
        if offset != UNKNOWN and not terms.depends_on_groups(offset):
            self._touches += 1
            parameter = place.address.parameter
            self.effects.append(Touch(parameter, offset, place.size, writes, place.partial, place.location))


def _as_term(value: _Value) -> Term:
    return value if isinstance(value, Term) else UNKNOWN


def _moved(pointer: _Value, count: Term, stride: int) -> _Address | None:
    if not isinstance(pointer, _Address):
        return None
    if count == constant(0):
        return pointer
    return replace(pointer, offset=terms.advanced(pointer.offset, count, stride))


def _either(condition: Term, then: _Value, otherwise: _Value) -> _Value:
    if then is otherwise:
        return then
    if isinstance(then, Term) and isinstance(otherwise, Term):
        return terms.chosen(condition, then, otherwise)
    return then if then == otherwise else UNKNOWN


def _unary(node: Node, operand: Term) -> Term:
    if node.type.category != "integer":
        return UNKNOWN
    if node.text == "!":
        return operation("!", UNBOUNDED, operand)
    if node.text == "+":
        return operand
    return operation("-", node.type, constant(0 if node.text == "-" else -1), operand)


def _is_zero(node: Node) -> bool:
    return node.kind == "constant" and node.value == 0


def _terms_in(effects: tuple[Effect, ...]) -> Iterator[Term]:
    for effect in all_effects(effects):
        if isinstance(effect, Touch):
            yield effect.offset
        elif isinstance(effect, Branch):
            yield effect.condition
        elif isinstance(effect, Loop):
            yield from (effect.counter, effect.limit)
