"""The nodes of the kernel IR.

An expression is a *place* or a *value*. A place names storage and does nothing; only `Load`, `Assign`, `Increment`
and `AddressOf` use one, so each access is a node. Every conversion is a node too. An expression keeps the shape that
it was written in, since a compiler may contract `a * b + c` within one expression and not across two.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from pipeline.diagnostics import Location
from pipeline.ir.kernel.types import AddressSpace, Pointer, Type
from pipeline.support.dtypes import Numeric

# The state of `#pragma OPENCL FP_CONTRACT`.
Contraction = Literal["ON", "OFF", "DEFAULT"]
Query = Literal["global_id", "local_id", "group_id", "global_size", "local_size", "num_groups", "global_offset"]


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """Nodes are equal if they have the same structure and the same variables, wherever they were written."""

    location: Location | None = field(default=None, kw_only=True, compare=False, repr=False)

    def fields(self) -> list[Any]:
        """The positional ones, which leaves out the location."""
        names: tuple[str, ...] = self.__match_args__
        return [getattr(self, name) for name in names]

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.__class__, self.location, *self.fields())  # much faster than a dataclass's own way


def _rebuilt(kind: type[Node], location: Location | None, *fields: Any) -> Node:
    return kind(*fields, location=location)


@dataclass(frozen=True, slots=True, eq=False)
class Expr(Node):
    type: Type


@dataclass(frozen=True, slots=True, eq=False)
class Stmt(Node):
    pass


# Places


@dataclass(frozen=True, slots=True, eq=False)
class Variable(Expr):
    """One object stands in the declaration and in every use. It equals only itself; its name is a hint for printing."""

    name: str
    space: AddressSpace = "private"
    const: bool = False
    volatile: bool = False
    restrict: bool = False
    alignment: int | None = None


@dataclass(frozen=True, slots=True)
class Element(Expr):
    """`base[index]`, of a pointer, an array or a vector. `*p` is `p[0]`."""

    base: Expr
    index: Expr


@dataclass(frozen=True, slots=True)
class Member(Expr):
    """`base.name`. `p->name` is `p[0].name`."""

    base: Expr
    name: str


@dataclass(frozen=True, slots=True)
class Swizzle(Expr):
    base: Expr
    lanes: tuple[int, ...]


def is_place(expression: Expr) -> bool:
    """A part of a place is a place, and a part of a value is a value."""
    while isinstance(expression, Element | Member | Swizzle):
        if isinstance(expression.base.type, Pointer):
            return True
        expression = expression.base
    return isinstance(expression, Variable)


# Accesses


@dataclass(frozen=True, slots=True)
class Load(Expr):
    place: Expr


@dataclass(frozen=True, slots=True)
class Assign(Expr):
    """`place = value`, or with an operator `place += value`, which computes in the type of `value` as C does."""

    place: Expr
    value: Expr
    operator: str = ""


@dataclass(frozen=True, slots=True)
class Increment(Expr):
    place: Expr
    by: Literal[1, -1]
    gives_old_value: bool


@dataclass(frozen=True, slots=True)
class AddressOf(Expr):
    """An array that is used as a pointer is the address of its first element."""

    place: Expr


# Values


@dataclass(frozen=True, slots=True, eq=False)
class Number(Expr):
    """A scalar that its type holds exactly."""

    type: Numeric
    value: int | float

    def __eq__(self, other: object) -> bool:
        # By their text, so that 0.0 and -0.0 differ.
        return isinstance(other, Number) and (self.type, repr(self.value)) == (other.type, repr(other.value))

    def __hash__(self) -> int:
        return hash((self.type, repr(self.value)))


@dataclass(frozen=True, slots=True)
class VendorConstant(Expr):
    """A constant whose bits each compiler chooses, such as CLK_LOCAL_MEM_FENCE or NAN."""

    name: str


@dataclass(frozen=True, slots=True)
class StringLiteral(Expr):
    quoted: str  # as C writes it


@dataclass(frozen=True, slots=True)
class Convert(Expr):
    """C's cast, written or implied. A scalar of a vector's element type converts to that vector by filling it."""

    operand: Expr


@dataclass(frozen=True, slots=True)
class Reinterpret(Expr):
    """`as_type(operand)`."""

    operand: Expr


@dataclass(frozen=True, slots=True)
class UnaryOp(Expr):
    operator: str
    operand: Expr


@dataclass(frozen=True, slots=True)
class BinaryOp(Expr):
    """Any of C's, with the comma. Between scalars, `&&` and `||` may leave `right` unevaluated."""

    operator: str
    left: Expr
    right: Expr


@dataclass(frozen=True, slots=True)
class Ternary(Expr):
    """A scalar condition evaluates one side. A vector evaluates both, and chooses by each lane's top bit."""

    condition: Expr
    then: Expr
    otherwise: Expr


@dataclass(frozen=True, slots=True)
class Construct(Expr):
    """A vector from scalars and vectors, or an array or a record from its first parts, with zeros for the rest."""

    parts: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class WorkItemQuery(Expr):
    """`get_global_id(axis)` and its kin."""

    query: Query
    axis: Expr


@dataclass(frozen=True, slots=True)
class Barrier(Expr):
    """`barrier(flags)`, or `work_group_barrier(flags)`."""

    flags: Expr


@dataclass(frozen=True, slots=True)
class BuiltinCall(Expr):
    """Any other function of OpenCL's: maths, atomics, images, `vload4`, `sub_group_barrier`."""

    name: str
    arguments: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class FunctionCall(Expr):
    """A call of the module's function of that name."""

    name: str
    arguments: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class OpaqueValue(Expr):
    """An expression that the IR cannot hold, found only within an `Opaque`.

    It may run each of its parts, and do anything with their values and places, such as keep an address.
    """

    parts: tuple[Expr | Stmt, ...] = ()
    runs_unseen_code: bool = False  # assembly, a block, or a function with no definition


# Statements. A condition is a scalar or a pointer, and holds if it is not zero.


@dataclass(frozen=True, slots=True)
class Block(Stmt):
    statements: tuple[Stmt, ...] = ()
    contraction: Contraction | None = None  # None keeps the state from around it


@dataclass(frozen=True, slots=True)
class Declare(Stmt):
    variable: Variable
    initial: Expr | None = None


@dataclass(frozen=True, slots=True)
class Evaluate(Stmt):
    expression: Expr


@dataclass(frozen=True, slots=True)
class If(Stmt):
    condition: Expr
    then: Block
    otherwise: Block | None = None


@dataclass(frozen=True, slots=True)
class For(Stmt):
    """A `while` is one with only a condition."""

    start: tuple[Stmt, ...]
    condition: Expr | None
    step: Expr | None
    body: Block
    hints: tuple[str, ...] = ()  # lines for the optimiser, such as "#pragma unroll 4"


@dataclass(frozen=True, slots=True)
class DoWhile(Stmt):
    body: Block
    condition: Expr
    hints: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Case(Node):
    """Without a jump it falls through to the next."""

    label: Expr | None  # None for `default`
    statements: tuple[Stmt, ...]


@dataclass(frozen=True, slots=True)
class Switch(Stmt):
    value: Expr
    cases: tuple[Case, ...]


@dataclass(frozen=True, slots=True)
class Break(Stmt):
    pass


@dataclass(frozen=True, slots=True)
class Continue(Stmt):
    pass


@dataclass(frozen=True, slots=True)
class Return(Stmt):
    value: Expr | None = None


@dataclass(frozen=True, slots=True)
class Opaque(Stmt):
    """Code that the IR cannot hold, so a kernel that reaches it runs from its own source.

    `parts` shows what it mentions, as nearly as the IR can. They are for analyses: they need not keep the IR's rules,
    a type in them may be a `Handle` that stands for another, and a `Swizzle` may have no lanes.
    """

    reason: str
    parts: tuple[Stmt, ...] = ()
    jumps: bool = False  # control may pass from anywhere in it to anywhere in its function


# Programs


@dataclass(frozen=True, slots=True)
class Function(Node):
    """If even its signature is beyond the IR, its body is one `Opaque`."""

    name: str
    result: Type
    parameters: tuple[Variable, ...]
    body: Block
    is_kernel: bool = False
    required_local: tuple[int, ...] | None = None
    specifiers: tuple[str, ...] = ()  # "static", "inline"
    attributes: tuple[str, ...] = ()  # the others, as C writes them: "always_inline"
    contraction: Contraction | None = None  # None if no pragma comes before it


@dataclass(frozen=True, slots=True)
class Module(Node):
    """One program. Its functions have distinct names."""

    variables: tuple[Declare, ...]
    functions: tuple[Function, ...]
    extensions: tuple[str, ...] = ()  # those that it enables by a pragma
