"""Parse expressions and compute statements into trees that hold only what the language allows."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from pipeline.diagnostics import Problem
from pipeline.expr.functions import bounded
from pipeline.support import limits


@dataclass(frozen=True, slots=True)
class Literal:
    value: Any


@dataclass(frozen=True, slots=True)
class Name:
    name: str


@dataclass(frozen=True, slots=True)
class Operator:
    """An operator, or one of the forms "list", "slice" (start, stop, step) and "index" (base, indices)."""

    symbol: str
    operands: tuple[Syntax, ...]


@dataclass(frozen=True, slots=True)
class Call:
    function: str
    operands: tuple[Syntax, ...]
    keywords: tuple[tuple[str, Syntax], ...] = ()


@dataclass(frozen=True, slots=True)
class Attribute:
    """`base.name`, or `base.name(operands)`."""

    base: Syntax
    name: str
    operands: tuple[Syntax, ...] | None = None
    keywords: tuple[tuple[str, Syntax], ...] = ()


Syntax: TypeAlias = Literal | Name | Operator | Call | Attribute


class AssignStatement(NamedTuple):
    target: Syntax
    value: Syntax
    line: int  # from 0, within the task's text
    text: str


class LineProblem(Problem):
    """A mistake on one line, counted from 0, of a compute task's text."""

    def __init__(self, problem: Problem, line: int) -> None:
        super().__init__(problem.code, problem.message, problem.help)
        self.line = line


_SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
    ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^",
    ast.USub: "negative", ast.UAdd: "positive", ast.Invert: "~", ast.Not: "not", ast.And: "and", ast.Or: "or",
    ast.In: "in", ast.NotIn: "not in",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
}  # fmt: skip
_ALLOWED = "use arithmetic, comparisons, and/or/not, x if c else y, lists, indexing and the built-in functions"


@lru_cache(maxsize=4096)
def parse_expression(text: str) -> Syntax:
    if not text.strip():
        raise Problem("expression-syntax", "the expression is empty", "write a number or an expression")
    # In brackets an expression may run over several lines.
    tree = _python_tree(f"({text.strip()}\n)" if "\n" in text.strip() else text.strip(), "eval", text)
    assert isinstance(tree, ast.Expression)
    return _convert(tree.body, 0)


@lru_cache(maxsize=4096)
def parse_statements(text: str) -> tuple[AssignStatement, ...]:
    source = "\n".join(line.strip() for line in text.split("\n"))
    tree = _python_tree(source, "exec", text)
    assert isinstance(tree, ast.Module)
    if not tree.body:
        raise Problem("expression-syntax", "compute has no statement", 'write one, such as "b = a + 1"')
    assignments = []
    for statement in tree.body:
        try:
            assignments.append(_assignment(statement))
        except Problem as problem:
            raise LineProblem(problem, statement.lineno - 1) from None
    return tuple(assignments)


def parse_loop(text: str) -> tuple[str, Syntax]:
    """The index and the values of `t in range(n)`."""
    tree = _python_tree(text.strip(), "eval", text)
    match tree:
        case ast.Expression(ast.Compare(ast.Name(index), [ast.In()], [values])):
            return index, _convert(values, 0)
    raise Problem(
        "expression-syntax",
        f"{_quoted(text)} does not name an index and its values",
        'write "t in range(10)" or "s in [1, 2, 4]"',
    )


def nodes_in(root: Syntax) -> Iterator[Syntax]:
    """Every node, in reading order."""
    pending = [root]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Call | Attribute):
            pending += [value for _, value in reversed(node.keywords)]
        if not isinstance(node, Literal | Name):
            pending += reversed(node.operands or ())
        if isinstance(node, Attribute):
            pending.append(node.base)


def names_in(root: Syntax) -> Iterator[str]:
    return (node.name for node in nodes_in(root) if isinstance(node, Name))


def _quoted(text: str) -> str:
    text = text.strip()
    return f'"{text}"' if len(text) <= 80 else f'"{text[:77]}..."'


def _too_deep() -> Problem:
    return Problem(
        "limit",
        f"the expression is nested more than {limits.EXPRESSION_DEPTH} deep",
        "split it into several params or statements",
    )


def _python_tree(source: str, mode: str, shown: str) -> ast.AST:
    if len(source) > limits.EXPRESSION_CHARACTERS:
        raise Problem(
            "limit",
            f"the expression is longer than {limits.EXPRESSION_CHARACTERS:,} characters",
            "split it, or put the data in an input file",
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, mode=mode)
    except (RecursionError, MemoryError):
        raise _too_deep() from None
    except (SyntaxError, ValueError) as error:
        cause = getattr(error, "msg", str(error))
        if "too many nested" in cause:
            raise _too_deep() from None
        lines, number = shown.split("\n"), getattr(error, "lineno", 0) or 0
        on_a_line = mode == "exec" and 0 < number <= len(lines)
        message = f"cannot parse {_quoted(lines[number - 1] if on_a_line else shown)}: {cause}"
        problem = Problem("expression-syntax", message, "expressions are written as in Python")
        raise (LineProblem(problem, number - 1) if on_a_line else problem) from None


def _assignment(statement: ast.stmt) -> AssignStatement:
    match statement:
        case ast.Assign([target], value):
            left, right = _convert(target, 0), _convert(value, 0)
        case ast.AugAssign(target, operator, value) if type(operator) in _SYMBOLS:
            left = _convert(target, 0)
            right = Operator(_SYMBOLS[type(operator)], (left, _convert(value, 1)))
        case ast.AugAssign(target, ast.MatMult(), value):
            left = _convert(target, 0)
            right = Call("matmul", (left, _convert(value, 1)))
        case _:
            raise Problem(
                "expression-syntax",
                f"line {statement.lineno} of compute is not an assignment",
                'write one "target = value" a line',
            )
    return AssignStatement(left, right, statement.lineno - 1, ast.unparse(statement))


def _convert(node: ast.expr | None, depth: int) -> Syntax:
    if depth > limits.EXPRESSION_DEPTH:
        raise _too_deep()

    def each(*nodes: ast.expr | None) -> tuple[Syntax, ...]:
        return tuple([_convert(child, depth + 1) for child in nodes])

    def named(keywords: list[ast.keyword]) -> tuple[tuple[str, Syntax], ...]:
        names = [keyword.arg or "" for keyword in keywords]
        if "" in names or len(set(names)) < len(names):
            raise Problem("expression-syntax", "a call names an argument twice, or uses **", "name each one once")
        return tuple(zip(names, each(*(keyword.value for keyword in keywords)), strict=True))

    match node:
        case None:
            return Literal(None)
        case ast.Constant(value) if not isinstance(value, bytes):
            return Literal(bounded(value))
        case ast.Name(name):
            return Name(name)
        case ast.BinOp(left, operator, right) if type(operator) in _SYMBOLS:
            return Operator(_SYMBOLS[type(operator)], each(left, right))
        case ast.BinOp(left, ast.MatMult(), right):
            return Call("matmul", each(left, right))
        case ast.UnaryOp(unary, operand):
            return Operator(_SYMBOLS[type(unary)], each(operand))
        case ast.BoolOp(logical, values) if len(values) <= limits.EXPRESSION_DEPTH:
            return Operator(_SYMBOLS[type(logical)], each(*values))
        case ast.Compare(left, tests, others) if all(type(test) in _SYMBOLS for test in tests):
            # The middle operands appear twice, so nested chains must run into the depth limit early.
            depth += 20 * (len(tests) - 1)
            sides = each(left, *others)
            pairs = tuple(Operator(_SYMBOLS[type(test)], sides[n : n + 2]) for n, test in enumerate(tests))
            return pairs[0] if len(pairs) == 1 else Operator("and", pairs)
        case ast.IfExp(test, body, otherwise):
            return Operator("if", each(test, body, otherwise))
        case ast.List(items) | ast.Tuple(items):
            return Operator("list", each(*items))
        case ast.Subscript(base, ast.Tuple(indices)):
            return Operator("index", each(base, *indices))
        case ast.Subscript(base, index):
            return Operator("index", each(base, index))
        case ast.Slice(start, stop, step):
            return Operator("slice", each(start, stop, step))
        case ast.Attribute(base, name):
            return Attribute(each(base)[0], name)
        case ast.Call(ast.Name(function), operands, keywords):
            return Call(function, each(*operands), named(keywords))
        case ast.Call(ast.Attribute(base, name), operands, keywords):
            return Attribute(each(base)[0], name, each(*operands), named(keywords))
    try:
        shown = _quoted(ast.unparse(node))
    except (RecursionError, ValueError):
        raise _too_deep() from None
    raise Problem("expression-syntax", f"{shown} is not part of the expression language", _ALLOWED)
