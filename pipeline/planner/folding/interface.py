"""The folded kernel's parameters and state, gathered while its code is written."""

from __future__ import annotations

from collections.abc import Mapping

from pipeline.expr.values import (
    GLOBAL_SIZE,
    LOCAL_SIZE,
    ElementRead,
    HostVariable,
    Kind,
    Late,
    Value,
    kind_of,
    walk,
    widest,
)
from pipeline.ir import folds
from pipeline.ir import operations as op
from pipeline.ir.folds import LARGEST_INDEX, LARGEST_INTEGER, HostValue
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import LONG, UINT, BlockBuilder, Proxy, number
from pipeline.ir.kernel.types import INT, Pointer, Type
from pipeline.ir.plan import Plan
from pipeline.ir.target import Target
from pipeline.ir.usage import variables_written
from pipeline.planner.folding.arithmetic import DeviceValue, type_of
from pipeline.planner.folding.values import Translator
from pipeline.planner.linking.refusal import Refusal
from pipeline.support.dtypes import Numeric

BYTES = Pointer(Numeric("uint8"), "global")
_MOST_VARIABLES = 60  # each has a bit of VALID


class Interface:
    """`setup` is code for the start of the kernel."""

    def __init__(self, loop: op.Loop, plan: Plan, target: Target) -> None:
        self._plan, self._target, self._index = plan, target, loop.index
        self.setup = BlockBuilder()
        self.parameters: list[tuple[ir.Variable, op.Argument]] = []
        self.saved: dict[str, Proxy] = {}
        self.constants: list[HostValue] = []
        self.columns: list[HostValue] = []
        self.swapped: dict[str, int] = {}
        self.uses_doubles = False
        self.current: dict[str, DeviceValue] = {}  # the indices of the loops around, and whether their tests are due
        self._made: dict[object, Proxy] = {}

        operations = list(op.flatten([loop]))
        tests = {each.until.due for each in operations if isinstance(each, op.Loop) and each.until}
        self.changing = variables_written(loop) | tests | {GLOBAL_SIZE.name, LOCAL_SIZE.name}
        self.exchange = self.parameter("exchange", Pointer(LONG, "global"), op.Null())
        self.zero = self.parameter("zero", UINT, op.ByValue(0, UINT))
        self.budget, self.valid = self.state(folds.BUDGET, INT), self.state(folds.VALID, LONG)
        self.stop = self.saved[folds.STOP] = self.setup.declare("stop", 0)
        self.position = self.state(folds.LoopState.at(0).position, LONG)
        self.variables = _variables_of(operations)

    # Parameters

    def parameter(self, hint: str, type: Type, argument: op.Argument) -> Proxy:
        """One serves every use of an equal argument under one name."""
        key = (hint, type, repr(argument))
        if key not in self._made:
            self.parameters.append((variable := ir.Variable(type, hint), argument))
            self._made[key] = Proxy(variable)
        return self._made[key]

    def given(self, name: str, type: Numeric) -> Proxy:
        """What the host holds under `name` when it launches the kernel."""
        hint = "_".join(name.split()[1:])
        return self.parameter(
            hint, type, op.ByValue(HostVariable(name, "float" if type.scalar == "float64" else "int"), type)
        )

    def state(self, name: str, type: Numeric) -> Proxy:
        """The same, as a variable that the kernel changes, and saves when it stops."""
        self.saved[name] = self.given(name, type)
        return self.saved[name]

    def memory(self, buffer: str) -> Proxy:
        slot = self._plan.slot_of[buffer]
        if self._plan.graph.buffers[buffer].image:
            raise Refusal(f'"{buffer}" is an image, and changes within the loop')
        if slot not in self._made:
            whole = op.Memory(self._plan.graph.buffers[buffer].view, "update", from_start=True)
            self._made[slot] = self.parameter(f"memory_{len(self.parameters)}", BYTES, whole)
        return self._made[slot]

    def owner(self, buffer: str) -> Proxy:
        """Which of the swapped slots had, at the launch, the memory that this buffer has now."""
        slot = self._plan.slot_of[buffer]
        name = f"$fold owner {slot}"
        if name not in self.swapped:
            self.saved[name] = self.setup.declare("owner", len(self.swapped))
            self.swapped[name] = slot
        return self.saved[name]

    def use_doubles(self) -> None:
        if not self._target.has_double:
            raise Refusal(f"it works out floats between launches, and {self._target.name} has no double")
        self.uses_doubles = True

    # Values

    def stays_the_same(self, value: Value, apart_from: str = "") -> bool:
        return not any(
            isinstance(part, ElementRead)
            or (isinstance(part, HostVariable) and part.name in self.changing - {apart_from})
            for part in walk(value)
        )

    def from_host(self, value: Value) -> DeviceValue | None:
        if not isinstance(value, Late | int | float) or not self.stays_the_same(value):
            return None
        kind, low, high = kind_of(value), -LARGEST_INTEGER, LARGEST_INTEGER
        if kind == "bool":
            low, high = 0, 1
        elif isinstance(value, int) and 0 <= value <= LARGEST_INDEX:
            low, high = min(1, value), LARGEST_INDEX  # no tighter, so that other sizes share the build
        elif isinstance(value, int) and abs(value) > LARGEST_INTEGER:
            raise Refusal(f"{value} is too large for the device")
        held = self._listed(self.constants, "constant", value, kind)
        return DeviceValue(self.given(held.name, type_of(kind)), kind, low, high)

    def from_table(self, value: Value) -> DeviceValue | None:
        if not isinstance(value, Late) or not self.stays_the_same(value, apart_from=self._index):
            return None
        kind = kind_of(value)
        column = self.columns.index(self._listed(self.columns, "column", value, kind))
        start, stop = self.given(folds.TABLE_START, LONG), self.given(folds.TABLE_STOP, LONG)
        first_word = self.given(folds.TABLE_WORD, LONG)
        word = self.exchange[first_word + (stop - start) * column + self.position - start]
        return DeviceValue(word.reinterpreted(type_of(kind)), kind)

    def _listed(self, values: list[HostValue], role: str, value: Value, kind: Kind) -> HostValue:
        if kind == "float":
            self.use_doubles()
        # By their text, since 1 == 1.0 and 0.0 == -0.0.
        if not (found := [each for each in values if repr(each.value) == repr(value)]):
            values += (found := [HostValue(f"$fold {role} {len(values)}", value, kind)])
        return found[0]

    def variable(self, name: str, step: Translator) -> DeviceValue:
        if name in self.current:
            return self.current[name]
        if name not in self.variables:
            raise Refusal("a value depends on the sizes of its launch in a way that only the host can work out")
        step.require((self.valid & self._bit(name)).ne(0))
        kind = self.variables[name].kind
        bounds = (0, 1) if kind == "bool" else (-LARGEST_INTEGER, LARGEST_INTEGER)
        return DeviceValue(self.cell(name), kind, *bounds, is_mixed=name in self._plan.graph.variable_roles)

    def cell(self, name: str) -> Proxy:
        held = self.variables[name]
        if held.kind == "float":
            self.use_doubles()
        return self.state(held.name, type_of(held.kind))

    def store(self, code: BlockBuilder, name: str, new: DeviceValue) -> None:
        code.assign(self.cell(name), new.code)
        code.assign(self.valid, self._bit(name), "|")

    def _bit(self, name: str) -> Proxy:
        return number(1 << list(self.variables).index(name), LONG)


def _variables_of(operations: list[op.Operation]) -> Mapping[str, HostValue]:
    kinds: dict[str, Kind] = {}
    for let in operations:
        for name, value in let.assignments if isinstance(let, op.Let) else ():
            kinds[name] = widest([kind_of(value), kinds.get(name, "bool")])
    if len(kinds) > _MOST_VARIABLES:
        raise Refusal(f"it sets more than {_MOST_VARIABLES} variables")
    return {
        name: HostValue(f"$fold variable {number}", HostVariable(name, kind), kind)
        for number, (name, kind) in enumerate(kinds.items())
    }
