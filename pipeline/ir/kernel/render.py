"""Prints the kernel IR as OpenCL C."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pipeline.diagnostics import Location
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.spelling import Names, declaration, definition, literal, numeric_name
from pipeline.ir.kernel.traversal import walk
from pipeline.ir.kernel.types import ArrayOf, Handle, Record, Type, element_of, is_vector
from pipeline.support.dtypes import Numeric

# From the loosest to the tightest.
_LEVELS = (",", "=", "?", "||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %", "prefix", "postfix")
_BINDING = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_ASSIGNMENT, _TERNARY, _PREFIX, _POSTFIX = (_BINDING[name] for name in ("=", "?", "prefix", "postfix"))
# Few know how these bind among themselves, so one within another gets parentheses.
_HARD_TO_READ = ("|", "^", "&", "==", "!=", "<", ">", "<=", ">=")
_SHIFT = _BINDING["<<"]


class _Line(NamedTuple):
    text: str
    location: Location | None = None


def render(module: ir.Module, with_lines: bool = False) -> str:
    """`with_lines` adds `#line` directives, so that a compiler or a sanitizer names the lines that the code came from.

    An opaque node prints as `#error`: the text can be read, and cannot be built.
    """
    lines = _Printer(module).module()
    if not with_lines:
        return "".join(f"{line.text}\n" for line in lines)
    texts = []
    for text, location in lines:
        if location:
            file = location.file.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
            texts.append(f'#line {location.line} "{file}"\n')
        texts.append(f"{text}\n")
    return "".join(texts)


class _Printer:
    def __init__(self, module: ir.Module) -> None:
        self._module = module
        self._tags: dict[Record, str] = {}  # each record comes after those that it holds
        self._tag_names = Names()
        self._names: dict[ir.Variable, str] = {}
        self._taken = {function.name for function in module.functions}
        self._called: set[str] = set()
        for declare in module.variables:
            self._survey(declare)
        self._locals = [[*function.parameters, *self._survey(function)] for function in module.functions]

    def _survey(self, root: ir.Node) -> list[ir.Variable]:
        """Note the records and the names that it uses, and give the variables that it declares."""
        declared = []
        for node in walk(root):
            if isinstance(node, ir.Expr):
                if not isinstance(node.type, Numeric):
                    self._note_records(node.type)
                if isinstance(node, ir.FunctionCall):
                    self._called.add(node.name)
                elif name := _builtin_name(node):
                    self._taken.add(name)
            elif isinstance(node, ir.Declare):
                declared.append(node.variable)
            elif isinstance(node, ir.Function):
                self._note_records(node.result)
        return declared

    def _note_records(self, type: Type) -> None:
        if isinstance(type, Record) and type not in self._tags:
            for field in type.fields:
                self._note_records(field.type)
            self._tags[type] = f"{'union' if type.is_union else 'struct'} {self._tag_names.fresh(type.name)}"
        elif inner := element_of(type):
            self._note_records(inner)

    def _name_variables(self, variables: Iterable[ir.Variable]) -> set[str]:
        """No variable hides another, so a pass may move code without a thought for names."""
        names = Names(self._taken)
        self._names |= {variable: names.fresh(variable.name) for variable in variables}
        return names.taken

    def module(self) -> list[_Line]:
        module = self._module
        lines = [_Line(f"#pragma OPENCL EXTENSION {name} : enable") for name in module.extensions]
        lines += [_Line(text) for record in self._tags for text in definition(record, self._tags)]
        self._taken = self._name_variables(declare.variable for declare in module.variables)
        lines += self._statements(module.variables, indent="")
        for variables in self._locals:
            self._name_variables(variables)
        lines += [_Line(f"{self._signature(each)};") for each in module.functions if each.name in self._called]
        contraction = None
        for function in module.functions:
            lines.append(_Line(""))
            if function.contraction != contraction:
                contraction = function.contraction
                lines.append(_Line(f"#pragma OPENCL FP_CONTRACT {contraction or 'DEFAULT'}"))
            lines += self._block(f"{self._signature(function)} ", function.body, function.location)
        return lines

    def _signature(self, function: ir.Function) -> str:
        attributes = list(function.attributes)
        if function.required_local:
            attributes.append(f"reqd_work_group_size({', '.join(map(str, function.required_local))})")
        words = [*function.specifiers, *["__kernel"] * function.is_kernel]
        words += [f"__attribute__(({attribute}))" for attribute in attributes]
        parameters = ", ".join(map(self._variable, function.parameters)) or "void"
        return " ".join([*words, declaration(function.result, f"{function.name}({parameters})", self._tags)])

    def _variable(self, variable: ir.Variable) -> str:
        qualifiers = [] if variable.space == "private" else [f"__{variable.space}"]
        qualifiers += ["const"] * variable.const + ["volatile"] * variable.volatile + ["restrict"] * variable.restrict
        text = declaration(variable.type, self._names[variable], self._tags, qualifiers)
        return f"{text} __attribute__((aligned({variable.alignment})))" if variable.alignment else text

    def _block(self, head: str, block: ir.Block, location: Location | None) -> list[_Line]:
        pragma = [_Line(f"    #pragma OPENCL FP_CONTRACT {block.contraction}")] if block.contraction else []
        return [_Line(f"{head}{{", location), *pragma, *self._statements(block.statements), _Line("}")]

    def _statements(self, statements: Iterable[ir.Stmt], indent: str = "    ") -> list[_Line]:
        return [_Line(indent + text, location) for each in statements for text, location in self._statement(each)]

    def _statement(self, statement: ir.Stmt) -> list[_Line]:
        at = statement.location
        match statement:
            case ir.Block():
                return self._block("", statement, None)
            case ir.If(condition, then, otherwise):
                lines = self._block(f"if ({self._text(condition)}) ", then, at)
                return lines[:-1] + self._block("} else ", otherwise, None) if otherwise else lines
            case ir.For():
                return self._for(statement)
            case ir.DoWhile(body, condition, hints):
                end = _Line(f"}} while ({self._text(condition)});", condition.location)
                return [*map(_Line, hints), *self._block("do ", body, at)[:-1], end]
            case ir.Switch(value, cases):
                lines = [_Line(f"switch ({self._text(value)}) {{", at)]
                for case in cases:
                    # C wants a statement after a label, and a declaration is none.
                    lines.append(_Line(f"case {self._text(case.label, _TERNARY)}:;" if case.label else "default:;"))
                    lines += self._statements(case.statements)
                return [*lines, _Line("}")]
            case ir.Opaque(reason):
                return [_Line(f"#error opaque: {' '.join(reason.split())}", at)]
        return [_Line(f"{self._simple(statement)};", at)]

    def _for(self, loop: ir.For) -> list[_Line]:
        fits_the_head = len(loop.start) == 1 and isinstance(loop.start[0], ir.Declare | ir.Evaluate)
        start = self._simple(loop.start[0]) if fits_the_head else ""
        condition, step = (self._text(part) if part else "" for part in (loop.condition, loop.step))
        head = f"for ({start}; {condition}; {step}) "
        lines = [*map(_Line, loop.hints), *self._block(head, loop.body, loop.location)]
        if fits_the_head or not loop.start:
            return lines
        return [
            _Line("{"),
            *self._statements(loop.start),
            *(_Line(f"    {text}", at) for text, at in lines),
            _Line("}"),
        ]

    def _simple(self, statement: ir.Stmt) -> str:
        match statement:
            case ir.Declare(variable, initial):
                return self._variable(variable) + (f" = {self._initial(initial)}" if initial else "")
            case ir.Evaluate(expression):
                return self._text(expression)
            case ir.Return(value):
                return f"return {self._text(value)}" if value else "return"
            case ir.Break():
                return "break"
            case ir.Continue():
                return "continue"
        raise TypeError(statement)

    def _initial(self, value: ir.Expr) -> str:
        if isinstance(value, ir.Construct) and isinstance(value.type, ArrayOf | Record):
            return "{" + ", ".join(map(self._initial, value.parts)) + "}"
        return self._text(value, _ASSIGNMENT)

    def _list(self, values: Iterable[ir.Expr]) -> str:
        return ", ".join(self._text(value, _ASSIGNMENT) for value in values)

    def _text(self, expression: ir.Expr, least_binding: int = 0) -> str:
        text, binding = self._expression(expression)
        return text if binding >= least_binding else f"({text})"

    def _expression(self, expression: ir.Expr) -> tuple[str, int]:
        """The text, and how tightly it binds."""
        text = self._text
        match expression:
            case ir.Load(_, place):
                return self._expression(place)
            case ir.Assign(_, place, value, operator):
                return f"{text(place)} {operator}= {text(value, _ASSIGNMENT)}", _ASSIGNMENT
            case ir.Increment(_, place, by, gives_old_value):
                sign = "++" if by > 0 else "--"
                return (text(place) + sign, _POSTFIX) if gives_old_value else (sign + text(place), _PREFIX)
            case ir.AddressOf(_, place):
                return f"&{text(place)}", _PREFIX
            case ir.UnaryOp(_, operator, operand):
                return operator + text(operand, _POSTFIX), _PREFIX
            case ir.BinaryOp(_, operator, left, right):
                binding = _BINDING[operator]
                if operator in _HARD_TO_READ:
                    return f"{text(left, _SHIFT)} {operator} {text(right, _SHIFT)}", binding
                return f"{text(left, binding)} {operator} {text(right, binding + 1)}", binding
            case ir.Ternary(_, condition, then, otherwise):
                return (
                    f"{text(condition, _TERNARY + 1)} ? {text(then, _TERNARY)} : {text(otherwise, _TERNARY)}",
                    _TERNARY,
                )
            case ir.Convert(Handle(), operand):  # C has no cast to a sampler or an event
                return self._expression(operand)
            case ir.Convert(type, operand):
                inner = f"({self._list([operand])})" if is_vector(type) else text(operand, _PREFIX)
                return f"({declaration(type, '', self._tags)}){inner}", _PREFIX
            case ir.Construct(Numeric() as type, parts):
                return f"({numeric_name(type)})({self._list(parts)})", _PREFIX
            case ir.Construct(type):  # in parentheses, or a built-in that is a macro would split it at its commas
                return f"(({declaration(type, '', self._tags)}){self._initial(expression)})", _POSTFIX
        return self._postfix(expression), _POSTFIX

    def _postfix(self, expression: ir.Expr) -> str:
        match expression:
            case ir.Variable():
                return self._names[expression]
            case ir.Element(_, base, index):
                return f"{self._text(base, _POSTFIX)}[{self._text(index)}]"
            case ir.Member(_, base, name):
                return f"{self._text(base, _POSTFIX)}.{name}"
            case ir.Swizzle(_, base, lanes):
                return f"{self._text(base, _POSTFIX)}.s{''.join(f'{lane:x}' for lane in lanes)}"
            case ir.Number():
                return literal(expression)
            case ir.VendorConstant(_, text) | ir.StringLiteral(_, text):
                return text
            case ir.Reinterpret(Numeric() as type, operand):
                return f"as_{numeric_name(type)}({self._list([operand])})"
            case ir.WorkItemQuery(_, _, argument) | ir.Barrier(_, argument):
                return f"{_builtin_name(expression)}({self._list([argument])})"
            case ir.BuiltinCall(_, name, arguments) | ir.FunctionCall(_, name, arguments):
                return f"{name}({self._list(arguments)})"
        raise TypeError(expression)


def _builtin_name(node: ir.Node) -> str | None:
    match node:
        case ir.WorkItemQuery(_, query):
            return f"get_{query}"
        case ir.Barrier():
            return "barrier"
        case ir.BuiltinCall(_, name) | ir.VendorConstant(_, name):
            return name
    return None
