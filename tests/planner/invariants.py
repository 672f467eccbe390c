"""What must hold of the planner's draft after each pass. Give an `Invariants` to `make_plan` as its observer."""

from collections import Counter, defaultdict

from pipeline.ir import operations as op
from pipeline.ir.kernel.render import render
from pipeline.ir.kernel.verify import verify
from pipeline.ir.plan import all_steps
from pipeline.ir.usage import uses, variables_read, variables_written
from pipeline.ir.views import known_factor


class Malformed(AssertionError):
    pass


class Invariants:
    """What a pass establishes must hold after every later pass too."""

    def __init__(self):
        self.passes = []

    def __call__(self, name, draft):
        # A second attempt to fit starts again from an earlier draft.
        if name == "order_operations" and name in self.passes:
            del self.passes[self.passes.index(name) :]
        self.passes.append(name)
        for rule in (*ALWAYS, *(ESTABLISHED[done] for done in self.passes if done in ESTABLISHED)):
            for fault in rule(draft):
                raise Malformed(f"after {name}: {fault}")


def _leaves(operations):
    return [operation for operation in op.flatten(operations) if not isinstance(operation, op.Loop)]


def _uses(draft):
    return [(operation, use) for operation in _leaves(draft.operations) for use in uses(operation)]


def buffers_exist(draft):
    for operation, use in _uses(draft):
        if use.buffer not in draft.buffers:
            yield f"{operation.origin.name} uses the unknown buffer {use.buffer}"
        elif use.start < use.stop and not 0 <= use.start < use.stop <= draft.buffers[use.buffer].nbytes:
            yield f"{operation.origin.name} reaches outside {use.buffer}"
    for name, buffer in draft.buffers.items():
        if buffer.name != name or (buffer.copy_of is not None and buffer.copy_of not in draft.buffers):
            yield f"{name} is misnamed, or a copy of nothing"
        if name not in draft.source.buffers and buffer.role == "declared" and buffer.replica_in is None:
            yield f"{name} was added with no role"


def launches_match_their_kernels(draft):
    for launch in _leaves(draft.operations):
        if isinstance(launch, op.Launch):
            if launch.program not in draft.programs or len(launch.arguments) != len(launch.kernel.parameters):
                yield f"{launch.origin.name} has no program, or the wrong number of arguments"
            elif launch.statements and launch.kernel.name not in draft.programs[launch.program].source.text:
                yield f"the program of {launch.origin.name} lacks its kernel"


def origins_are_the_sources(draft):
    known = {operation.origin.name for operation in op.flatten(draft.source.operations)}
    for operation in op.flatten(draft.operations):
        if not known.issuperset(operation.origin.names) or operation.origin.device not in draft.targets:
            yield f"{operation.origin.name} comes from no task, or is on no device"


def _effects(operations):
    """No pass may add or drop one of these."""
    return Counter(
        (type(operation).__name__, operation.origin.name)
        for operation in op.flatten(operations)
        if isinstance(operation, op.Download | op.HostCall | op.Check | op.Loop)
        or (isinstance(operation, op.Launch) and not operation.statements)
    )


def effects_are_kept(draft):
    before, after = _effects(draft.source.operations), _effects(draft.operations)
    yield from (f"the {kind} {name} is lost or repeated" for kind, name in (before - after) + (after - before))


def _unset_variables(operations):
    known, unset = set(), set()
    for operation in op.flatten(operations):
        if isinstance(operation, op.Loop):
            known |= {operation.index, *([operation.until.due] if operation.until else [])}
        else:
            known |= variables_written(operation)
            unset |= variables_read(operation) - known
    return unset


def variables_are_set_first(draft):
    """But for those that the run is given, such as a batch's."""
    for name in _unset_variables(draft.operations) - _unset_variables(draft.source.operations):
        yield f"{name} is read before it is set"


def only_kernels_touch_images(draft):
    for operation, use in _uses(draft):
        if draft.buffers[use.buffer].image and not isinstance(operation, op.Launch | op.Copy | op.Swap):
            yield f"{operation.origin.name} cannot reach the image {use.buffer}"


def views_are_aligned(draft):
    for launch in _leaves(draft.operations):
        for memory in launch.arguments if isinstance(launch, op.Launch) else ():
            is_sub_buffer = isinstance(memory, op.Memory) and memory.access != "unused" and not memory.from_start
            if is_sub_buffer and known_factor(memory.view.offset) % draft.targets[launch.origin.device].alignment:
                yield f"{launch.origin.name} gets an unaligned view of {memory.view.buffer}"


def buffers_stay_in_one_context(draft):
    contexts = defaultdict(set)
    for operation, use in _uses(draft):
        if not isinstance(operation, op.Move):
            contexts[use.buffer].add(draft.context(operation))
    yield from (f"{name} is used in several contexts" for name, used_in in contexts.items() if len(used_in) > 1)


def no_statement_is_left(draft):
    yield from (
        f"{left.origin.name} has no kernel" for left in _leaves(draft.operations) if isinstance(left, op.Compute)
    )


_verified = set()


def verify_generated(program):
    """Its module keeps the rules of the kernel IR, and its text, which may come from the cache, is that module's."""
    if program.module and program.source.text not in _verified:
        verify(program.module())
        assert program.source.text.endswith(render(program.module()))
        _verified.add(program.source.text)
    return program


def generated_kernels_are_sound(draft):
    for program in draft.programs.values():
        if verify_generated(program).generated and not program.module:
            yield f"{program.name} has no module"


def buffers_have_slots(draft):
    room = {name: slot.nbytes for slot in draft.slots for name in slot.buffers}
    for _, use in _uses(draft):
        if room.get(use.buffer, -1) < draft.buffers[use.buffer].nbytes:
            yield f"{use.buffer} has no slot that holds it"


def operations_have_steps(draft):
    operations = list(op.flatten(draft.operations))
    own = set(operations)  # an empty loop may gain a step that only passes waits on
    if [step.operation for step in all_steps(draft.steps) if step.operation in own] != operations:
        yield "the steps are not the operations, in their order"


ALWAYS = [
    buffers_exist,
    launches_match_their_kernels,
    origins_are_the_sources,
    effects_are_kept,
    variables_are_set_first,
    generated_kernels_are_sound,
]
ESTABLISHED = {
    "stage_images": only_kernels_touch_images,
    "stage_views": views_are_aligned,
    "insert_moves": buffers_stay_in_one_context,
    "generate_kernels": no_statement_is_left,
    "assign_slots": buffers_have_slots,
    "make_steps": operations_have_steps,
}
