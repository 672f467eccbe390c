"""What the simulator saw in one launch, in the spec's own words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pipeline.diagnostics import Diagnostic, Location, Note, Problem
from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer
from pipeline.runtime.sanitizer.reports import Report
from pipeline.runtime.sanitizer.shadows import PointerArgument, Shadow
from pipeline.runtime.sanitizer.twins import LocalStorage
from pipeline.support.dtypes import Array

_MOST_FINDINGS = 10
# Oclgrind numbers its allocations in an address's top 16 bits.
_REACH = 1 << 47

_BOUNDS_HELP = "make the buffer larger or the range smaller, or guard the index in the kernel"
_RACE_HELP = "use an atomic, a second buffer or, within one work-group, a barrier"


class Findings:
    """`addresses` holds where each shadow starts, and `changed` those whose contents the launch changed."""

    def __init__(
        self,
        launch: op.Launch,
        buffers: Mapping[str, Buffer],
        addresses: Mapping[Shadow, int],
        changed: Sequence[Shadow],
    ) -> None:
        self.launch = launch
        self.buffers = buffers
        self.addresses = addresses
        self.changed = changed

    def diagnostics(self, reports: Sequence[Report]) -> list[Diagnostic]:
        """The first report of each kind at each place. The others are the same mistake in other work-items."""
        firsts: dict[object, Diagnostic] = {}
        for report in reports:
            problem = self._problem(report)
            key = (problem.code, frozenset(report.locations))
            if key not in firsts and problem.code not in self.launch.origin.allowed:
                firsts[key] = _diagnostic(self.launch, problem, report.locations)
        return list(firsts.values())[:_MOST_FINDINGS]

    def _problem(self, report: Report) -> Problem:
        headline = report.headline
        who = f"work-item {self._work_item(report, 0)}" if report.work_items else "a work-group"
        if headline.startswith(("Invalid read of", "Invalid write of")):
            return self._invalid_access(report, who, "reads" if "read" in headline else "writes")
        if headline.startswith("Index ("):
            index, size = (part.partition(")")[0] for part in headline.split("(")[1:])
            return Problem("out-of-bounds", f"{who} uses index {index} of an array of {size}", "guard the index")
        if "data race" in headline:
            return self._race(report)
        if "to read-only buffer" in headline:
            return self._forbidden(who, writes=True)
        if "from write-only buffer" in headline:
            return self._forbidden(who, writes=False)
        if "divergence" in headline or "without waiting for events" in headline:
            counts = [line for line in report.details if line.startswith("Only ")]
            cause = counts[0].lower() if counts else "the work-items of a group do not all reach the same call"
            message = f"{'barrier' if 'barrier' in headline else 'asynchronous copy'} divergence: {cause}"
            remedy = "every work-item of a group must reach it: look for an early return, or a branch around it"
            return Problem("barrier-divergence", message, remedy)
        if "aligned" in headline:
            return Problem("misaligned", f"{who} uses a pointer that is not aligned to its type", "use vload or vstore")
        if "FATAL" in headline:
            return Problem("simulator", "Oclgrind cannot run this kernel", "it lacks something that the kernel uses")
        return Problem("simulator", f"Oclgrind reports: {headline}", "see whether OpenCL C allows what this line does")

    def _invalid_access(self, report: Report, who: str, verb: str) -> Problem:
        found = self._locate(report)
        if found is None:
            if report.space in ("local", "private"):
                return Problem("out-of-bounds", f"{who} {verb} {report.space} memory out of bounds", _BOUNDS_HELP)
            is_null = report.address < _REACH
            where = "through a null pointer" if is_null else "out of bounds, far from any of its buffers"
            return Problem("out-of-bounds", f"{who} {verb} {where}", "check the pointer and its index")
        window, offset = found
        name = window.parameter.name
        if window.memory.access == "unused":
            return _false_claim(window, f'{who} {verb} "{window.buffer}"', "read" if verb == "reads" else "update")
        itemsize = _itemsize(window)
        count = (window.stop - window.start) // itemsize
        # A wide access may start within the bounds and end beyond them.
        index = offset // itemsize if offset < 0 else max(count, offset // itemsize)
        message = f"{who} {verb} {name}[{index}] out of bounds: {self._holder(window)} has {count} elements"
        return Problem("out-of-bounds", message, _BOUNDS_HELP)

    def _race(self, report: Report) -> Problem:
        found = self._locate(report)
        where = f"{report.space} memory"
        if found:
            window, offset = found
            where = f'{window.parameter.name}[{offset // _itemsize(window)}] (buffer "{window.buffer}")'
        who = "two work-groups"
        if len(report.work_items) == 2:
            who = f"work-items {self._work_item(report, 0)} and {self._work_item(report, 1)}"
        how = "one reads what the other writes" if "Read" in report.headline else "they write different values"
        return Problem("data-race", f"{who} race on {where}: {how}", _RACE_HELP)

    def _forbidden(self, who: str, writes: bool) -> Problem:
        """These reports have no address. But a write is carried out, so it mostly shows in the contents."""
        barred = [one for one in self.addresses if one.start == one.stop or (writes and not one.is_written)]
        barred = [shadow for shadow in barred if writes and shadow in self.changed] or barred
        windows = [window for shadow in barred for window in shadow.windows]
        able = [window for window in windows if (window.parameter.may_write if writes else window.parameter.may_read)]
        suspects, verb = able or windows, "writes" if writes else "reads"
        if not suspects:
            return Problem("false-access", f"{who} {verb} an image against its qualifier", "use a second image")
        names = " or ".join(f'"{window.buffer}"' for window in suspects)
        if suspects[0].memory.access != "unused" and suspects[0].start == suspects[0].stop:
            return Problem("out-of-bounds", f"{who} {verb} {names}, which has no elements", _BOUNDS_HELP)
        return _false_claim(suspects[0], f"{who} {verb} {names}", "update" if writes else "read")

    def _locate(self, report: Report) -> tuple[PointerArgument, int] | None:
        """The argument that an address was most likely reached through, and the offset from its start."""
        for shadow, address in self.addresses.items():
            if report.space in ("global", "constant") and -_REACH <= report.address - address < _REACH:
                position = shadow.start + report.address - address
                writes = "write" in report.headline.lower()
                window = min(
                    shadow.windows,
                    key=lambda window: (
                        max(window.start - position, position + 1 - window.stop, 0),
                        window.parameter.may_write != writes,
                    ),
                )
                return window, position - window.start
        return None

    def _holder(self, window: PointerArgument) -> str:
        view = window.memory.view
        is_whole = view.buffer == window.buffer and window.stop - window.start == self.buffers[view.buffer].nbytes
        return f'"{window.buffer}"' if is_whole else f'the view of "{window.buffer}"'

    def _work_item(self, report: Report, number: int) -> str:
        ids = report.work_items[number][: len(self.launch.range.sizes or self.launch.range.local or (1,))]
        return str(ids[0] if len(ids) == 1 else ids)


def unwritten(launch: op.Launch, window: PointerArgument, indices: Array) -> Diagnostic:
    count = (window.stop - window.start) // window.element.itemsize
    fact = f'{len(indices)} of the {count} elements of "{window.buffer}" are left unwritten, the first at {indices[0]}'
    return _diagnostic(launch, _false_claim(window, fact, "update"))


def read_first(launch: op.Launch, window: PointerArgument) -> Diagnostic:
    fact = f'the result depends on what "{window.buffer}" held before, so the kernel reads it first'
    return _diagnostic(launch, _false_claim(window, fact, "update"))


def unwritten_local(launch: op.Launch, storage: LocalStorage, changed: Mapping[Shadow, Array]) -> Diagnostic:
    """`changed` has the elements that depend on it. With none, it led the kernel into some other fault."""
    elements = (f'element {indices[0]} of "{shadow.windows[0].buffer}"' for shadow, indices in changed.items())
    message = f"{next(elements, 'an index or a branch')} depends on a part of {storage.name} that nothing has written"
    remedy = "write every element of local memory that is read, or give local the size that the kernel was written for"
    locations = [storage.location] if storage.location else []
    return _diagnostic(launch, Problem("unwritten-local", message, remedy), locations)


def _false_claim(window: PointerArgument, fact: str, truth: str) -> Problem:
    name = window.parameter.name
    message = f'{fact}, but the access of {name} is "{window.memory.access}"'
    return Problem("false-access", message, f'mend the kernel, or give the task access = {{ {name} = "{truth}" }}')


def _itemsize(window: PointerArgument) -> int:
    return (window.parameter.type or window.element).itemsize


def _diagnostic(launch: op.Launch, problem: Problem, locations: Sequence[Location] = ()) -> Diagnostic:
    origin = launch.origin
    if launch.statements:
        problem.message = f'in task "{origin.name}": {problem.message}'
        problem.help = "this kernel is generated, so the fault is pipeline's; please report it"
        return problem.at(origin.place)
    problem.message = f'in task "{origin.name}" (kernel {launch.kernel.name}): {problem.message}'
    here, *others = locations or [launch.kernel.location or origin.place.locate()]
    problem.notes = (
        *(Note(other, "the other access is here") for other in others if other != here),
        Note(origin.place.locate(), "the task is here"),
        *getattr(origin.place, "callers", ()),
    )
    return problem.at(here)
