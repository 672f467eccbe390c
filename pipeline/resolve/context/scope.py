"""One spec's namespace, and the reading of its expressions and text."""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from pipeline import limits
from pipeline.diagnostics import Note, Problem, did_you_mean
from pipeline.dtypes import ElementType, Shape
from pipeline.expr.functions import CONSTANTS, FUNCTIONS, bounded, whole_number
from pipeline.expr.syntax import Attribute, Call, Name, Syntax, names_in, nodes_in, parse_expression
from pipeline.expr.text import fill_text, parse_text
from pipeline.expr.values import UNKNOWN, Late, Value, describe, fold, is_list, items_of, substitute, walk
from pipeline.ir.graph import Buffer
from pipeline.ir.target import DEFAULT_DEVICE, Target
from pipeline.ir.views import View
from pipeline.resolve.context.binding import Binder, check_attribute, check_call
from pipeline.resolve.context.definitions import BATCH, Definitions, Key
from pipeline.resolve.context.resolution import UNKNOWN_TYPE, Resolution, Undetermined, on_pass, vague_view
from pipeline.spec import models
from pipeline.spec.fields import is_text_table
from pipeline.spec.loading import LoadedSpec
from pipeline.spec.positions import SpecPlace

STANDARD_LIBRARY = Path(__file__).parents[2] / "std"
_CONTROL = re.compile("[\x00-\x1f\ud800-\udc7f\udd00-\udfff]")  # the other surrogates are a file name's raw bytes


def is_standard(path: Path) -> bool:
    return path.absolute().is_relative_to(STANDARD_LIBRARY.absolute())


@dataclass(frozen=True)
class Bindings:
    """What the task that uses a spec gives it."""

    prefix: str = ""
    callers: tuple[Note, ...] = ()
    chain: tuple[Path, ...] = ()
    device: str = DEFAULT_DEVICE
    params: Mapping[str, Value] | None = None
    inputs: Mapping[str, View] | None = None


class Scope:
    def __init__(
        self, resolution: Resolution, loaded: LoadedSpec, bindings: Bindings, define: Callable[[Scope, Key], Any]
    ) -> None:
        self.resolution = resolution
        self.loaded = loaded
        self.spec = loaded.spec
        self.bindings = bindings
        self.prefix = bindings.prefix
        self.folder = loaded.path.parent
        self.place = SpecPlace(loaded.document, (), bindings.callers)
        self.definitions = Definitions(lambda key: self._define(define, key), self._report_cycle)
        self._dormancy = resolution.dormant
        self.used: set[str] = set()
        self.assigned: dict[str, SpecPlace] = {}  # buffers that a statement declared
        self.lost: set[str] = set()  # names that a task with a mistake may have declared
        self.has_lost_section = not loaded.damaged.isdisjoint({("params",), ("buffers",), ("kernels",), ("batch",)})
        self.batch_path: SpecPlace | None = None  # the path that the batch is working out
        # What follows changes from task to task.
        self.variables: dict[str, Value] = {}
        self.indices: set[str] = set()
        self.device = bindings.device
        self.when: Value = True
        self.samples: list[dict[str, Value]] = [{}]  # the variables on passes that are sure to happen

    @property
    def is_root(self) -> bool:
        return not self.prefix

    @property
    def is_standard(self) -> bool:
        return is_standard(self.loaded.path)

    def _define(self, define: Callable[[Scope, Key], Any], key: Key) -> Any:
        # Every buffer is made if its spec runs at all, even one that a task which is switched off names first.
        is_needed = self.is_root or key.kind in ("type", "shape")
        with self.resolution.dormancy(self._dormancy if is_needed else self.resolution.dormant):
            return self.resolution.attempt(self.place_of(key), define, self, key)

    def place_of(self, key: Key) -> SpecPlace:
        return self.place / {"param": "params", "program": "kernels"}.get(key.kind, "buffers") / key.name

    def _report_cycle(self, cycle: list[Key]) -> None:
        if self.batch_path and BATCH in cycle:
            buffer = cycle[cycle.index(BATCH) - 1].name
            message = f'this path depends on the buffer "{buffer}", but a batch settles its paths before its buffers'
            problem = Problem("batch-key", message, "build the path from the batch's keys and from plain params")
            self.resolution.report(problem, self.batch_path, always=True)
            return
        names = list(dict.fromkeys(key.name for key in cycle if key.name))
        message = "these definitions depend on each other: " + " -> ".join([*names, names[0]])
        problem = Problem("definition-cycle", message, "give one of them a value of its own")
        self.resolution.report(problem, self.place_of(cycle[0]), always=True)

    # Names

    def is_buffer(self, name: str) -> bool:
        return name in self.spec.buffers or name in self.assigned

    def kind_of_name(self, name: str) -> str | None:
        if name in self.variables and not self.definitions.busy:
            return "loop index" if name in self.indices else "variable"
        return "param" if name in self.spec.params else "buffer" if self.is_buffer(name) else None

    def names(self) -> list[str]:
        return [*self.spec.params, *self.spec.buffers, *self.assigned, *self.variables]

    def check_names(self, syntax: Syntax, extra: Mapping[str, Any], place: SpecPlace | None = None) -> None:
        """Raises for an unknown name, function or attribute. With a `place`, other such names are reported too."""
        names = dict.fromkeys(name for name in names_in(syntax) if name not in extra)
        self.used.update(names)
        unknown = [name for name in names if self.kind_of_name(name) is None and name not in (*CONSTANTS, "device")]
        if mistaken := [name for name in unknown if not self.may_be_lost(name)]:
            for name in mistaken[:-1]:
                if place is not None:
                    self.resolution.report(self._unknown_name(name), place)
            raise self._unknown_name(mistaken[-1])
        if unknown:
            raise Undetermined
        for node in nodes_in(syntax):
            if isinstance(node, Call) and node.function != "range":  # a loop has its own rules for it
                check_call(node.function, len(node.operands))
            elif isinstance(node, Attribute):
                of_device = node.base == Name("device") and "device" not in extra and not self.kind_of_name("device")
                check_attribute(node, of_device)

    def may_be_lost(self, name: str) -> bool:
        """Whether a mistake, or a task that is switched off, may have taken the name's declaration with it."""
        is_lost = name in self.lost or self.has_lost_section
        self.resolution.incomplete |= is_lost and not self.resolution.never_runs
        return is_lost

    def _unknown_name(self, name: str) -> Problem:
        if name in ("global_size", "local_size"):
            remedy = "it is known only inside a kernel task's args"
        elif name in ("true", "false"):
            remedy = f"inside an expression, write {name.capitalize()}"
        elif name in FUNCTIONS:
            remedy = f'call it: {name}(...); text is written {{ text = "{name}" }}'
        elif name in ("np", "numpy", "math"):
            remedy = f'call the function without "{name}."'
        elif name in _loop_indices(self.spec.tasks):
            remedy = "a loop's index is known only in its body; for a file for each value, use a [batch] key"
        else:
            known = [*self.names(), *CONSTANTS]
            remedy = did_you_mean(name, known, "declare it under [params] or [buffers], or set it first with let")
        return Problem("unknown-name", f'unknown name "{name}"', remedy)

    def lookup(self, name: str) -> Any:
        match self.kind_of_name(name):
            case "param":
                return self.definitions[Key("param", name)]
            case "buffer":
                return self.view_of(name)
            case None:
                if name == "device":
                    raise Problem("expression-value", "device is not a value", "write device.compute_units")
                return CONSTANTS[name]
        return self.variables[name]

    def device_fact(self, fact: str, place: SpecPlace) -> Value:
        target = self.resolution.target(self.bindings.device if self.definitions.busy else self.device)
        if target is None and self.is_standard:
            target = Target()  # the library suits every device, so any will do for a check
        if target is None:
            self.resolution.incomplete = True
            self.resolution.leave(Problem("device-missing", f"device.{fact} needs a device", "use --build"), place)
        return UNKNOWN if target is None else getattr(target, fact)

    # Buffers

    def type_of(self, name: str) -> ElementType:
        element = self._declared(Key("type", name))
        return UNKNOWN_TYPE if element is UNKNOWN else element

    def shape_of(self, name: str) -> Shape | None:
        shape = self._declared(Key("shape", name))
        return None if shape is UNKNOWN else shape

    def _declared(self, key: Key) -> Any:
        found = self.definitions[key]
        if found is None and key.name in self.lost:
            return UNKNOWN
        if found is None:
            what = "dtype" if key.kind == "type" else "shape"
            raise Problem(
                "buffer-undeclared",
                f'"{key.name}" has no {what}, and no compute statement has assigned it yet',
                f'give it a {what}, or like = "another buffer"',
            )
        return found

    def is_pending(self, name: str) -> bool:
        """Whether the buffer waits for a statement to give it its type or shape."""
        return None in (self.definitions[Key("type", name)], self.definitions[Key("shape", name)])

    def view_of(self, name: str) -> View:
        buffers, full_name = self.resolution.buffers, self.prefix + name
        if full_name not in buffers:
            element, shape = self.type_of(name), self.shape_of(name)
            if shape is None or element is UNKNOWN_TYPE:
                self.resolution.incomplete |= not self.resolution.never_runs
                return vague_view(full_name, element)
            model = self.spec.buffers.get(name)
            place = (self.place / "buffers" / name).key if model else self.assigned[name]
            buffers[full_name] = Buffer(full_name, element, shape, place, bool(model and model.image))
        return buffers[full_name].view

    def named_buffer(self, name: str) -> View:
        self.used.add(name)
        if not self.is_buffer(name):
            if self.may_be_lost(name):
                raise Undetermined
            remedy = did_you_mean(name, [*self.spec.buffers, *self.assigned], "declare it under [buffers]")
            raise Problem("unknown-buffer", f'unknown buffer "{name}"', remedy)
        return self.view_of(name)

    # Values. Each of these reports its own mistakes, and then gives UNKNOWN.

    def value(self, raw: Any, place: SpecPlace, extra: Mapping[str, Any] | None = None) -> Value:
        """A TOML value as a host value: strings are expressions, and `{ text = ... }` is text."""
        if isinstance(raw, str):
            return self.resolution.attempt(place, self._host_value, raw, place, extra or {})
        if isinstance(raw, list):
            items = [self.value(item, place / n, extra) if _needs_reading(item) else item for n, item in enumerate(raw)]
            return self.resolution.attempt(place, fold, "list", *items)
        if is_text_table(raw):
            return self.free_text(raw["text"], place / "text")
        if isinstance(raw, dict):
            self.resolution.report(Problem("wrong-type", "a table is not a value", "give a number or a list"), place)
            return UNKNOWN
        return self.resolution.attempt(place, bounded, raw)

    def _host_value(self, text: str, place: SpecPlace, extra: Mapping[str, Any]) -> Value:
        binder = Binder(self, place, extra)
        value = binder.host(binder.bind_checked(parse_expression(text)))
        if isinstance(value, Late) and any(islice(walk(value), limits.EXPRESSION_PARTS, None)):
            message = f"with its params written out, the expression has more than {limits.EXPRESSION_PARTS:,} parts"
            raise Problem("limit", message, "work it out in steps, with let")
        self.try_out(value)
        return value

    def constant(self, raw: Any, place: SpecPlace, what: str) -> Value:
        """A value that must be known before the run."""
        return self.resolution.attempt(place, known_now, self.value(raw, place), what)

    def integer(self, raw: Any, place: SpecPlace, what: str, least: int = 0) -> Value:
        value = self.constant(raw, place, what)
        return value if value is UNKNOWN else self.resolution.attempt(place, at_least, value, least, what)

    def sizes(self, raw: Any, place: SpecPlace) -> tuple[Value, ...] | None:
        """One size or a list of them; None if not even their number is known."""
        value = self.value(raw, place)
        if value is UNKNOWN:
            return None
        return items_of(value) if is_list(value) else (value,)

    def text(self, raw: str, place: SpecPlace) -> Any:
        """Text that names something: a path, a type or an option."""
        text = self.free_text(raw, place)
        return text if text is UNKNOWN else self.resolution.attempt(place, _without_controls, text)

    def free_text(self, raw: str, place: SpecPlace, show: Callable[[Any], Any] = lambda value: value) -> Any:
        if "{" not in raw and "}" not in raw:
            return raw

        def value_of(syntax: Syntax) -> Any:
            binder = Binder(self, place, {})
            value = known_now(binder.host(binder.bind_checked(syntax)), "text")
            self.resolution.spend([value], place)
            return show(value)

        return self.resolution.attempt(place, lambda: fill_text(parse_text(raw), value_of))

    def path(self, raw: str, place: SpecPlace) -> Any:
        text = self.text(raw, place)
        return UNKNOWN if text is UNKNOWN else self.folder / text.replace("\\", "/")

    # Loops

    def sure_passes(self) -> Iterator[dict[str, Value]]:
        """The variables on each sampled pass on which the current task is sure to run."""
        for sample in self.samples:
            try:
                runs = substitute(self.when, sample)
            except Problem:
                continue
            if not isinstance(runs, Late) and runs:
                yield sample

    def try_out(self, value: Value) -> None:
        """Raise the problem that a late value is sure to meet on a sampled pass."""
        if isinstance(value, Late) and not self.definitions.busy:
            for sample in self.sure_passes():
                try:
                    substitute(value, sample)
                except Problem as problem:
                    raise on_pass(problem, sample) from None


def check_name(name: str) -> None:
    if not name.isidentifier() or keyword.iskeyword(name):
        remedy = "use letters, digits and _, with no digit first, and no keyword of Python's"
        raise Problem("name-syntax", f'"{name}" cannot be used in an expression', remedy)


def _loop_indices(tasks: Sequence[models.Task]) -> Iterator[str]:
    for task in tasks:
        yield from (task.for_ or "").split()[:1]
        yield from _loop_indices(task.body or ())


def _without_controls(text: str) -> str:
    # In "out\result.npy" TOML reads a carriage return, and a file of that name is never what was meant.
    if found := _CONTROL.search(text):
        raise Problem(
            "text-syntax",
            f"the text holds the control character {found.group()!r}",
            "a backslash in double quotes starts an escape: write a path with / or in 'single quotes'",
        )
    return text


def _needs_reading(item: Any) -> bool:
    return isinstance(item, str | list | dict)


def known_now(value: Value, what: str) -> Value:
    if not isinstance(value, Late):
        return value
    if any(part is UNKNOWN for part in walk(value)):
        raise Undetermined
    raise Problem(
        "not-constant",
        f"{what} must be known before the run, but depends on {describe(value)}",
        "use params and shapes here, not loop indices, let variables or elements",
    )


def at_least(value: Value, least: int, what: str) -> int:
    number = whole_number(value, what)
    if number < least:
        raise Problem("value-range", f"{what} is {number}", f"give {least} or more")
    return number
