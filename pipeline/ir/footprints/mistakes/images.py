"""Image functions of the wrong type for their image, whose results OpenCL leaves undefined."""

from __future__ import annotations

from collections.abc import Iterator

from pipeline.diagnostics import Note
from pipeline.ir.footprints.accesses import MemoryAccess
from pipeline.ir.footprints.bounds import a_work_item_of
from pipeline.ir.footprints.launch import BoundLaunch, KernelMistake, work_item_text
from pipeline.ir.footprints.sets.executions import Executions

_SUFFIXES = {"f": ("f", "h"), "i": ("i",), "u": ("ui",)}  # by the first letter of the channels' type
_CHANNELS = {"f": "float32", "h": "float16", "i": "int32", "ui": "uint32"}


def image_mistakes(bound: BoundLaunch) -> Iterator[KernelMistake]:
    executions = Executions(bound.launch)
    for name, argument in bound.arguments.items():
        calls = [each for each in executions.traced.image_calls if each.storage.name == name]
        if not (calls and argument.element and (fitting := _SUFFIXES.get(argument.element.scalar[0]))):
            continue
        has_a_choice = any(_suffix(call) in fitting for call in calls)
        for call in (each for each in calls if _suffix(each) not in fitting):
            cells = [cell for cell, _ in executions.of(call)]
            item = next(filter(None, (a_work_item_of(cell, len(bound.launch.global_size)) for cell in cells)), None)
            # A kernel that also has the right function may well choose between them by a value that is not followed.
            if not call.location or not (item or (cells and not has_a_choice)):
                continue
            # Drivers agree on what the integer function of the other sign does.
            is_certain = item and (_suffix(call) in _SUFFIXES["f"]) != (fitting == _SUFFIXES["f"])
            right = call.function.removesuffix(_suffix(call)) + fitting[0]
            yield KernelMistake(
                "image-type",
                "error" if is_certain else "warning",
                f"{bound.launch.kernel.name} calls {call.function} on {argument.label}, "
                f"whose channels are {argument.element.scalar}",
                f"call {right}, or give the image channels of {_CHANNELS[_suffix(call)]}",
                (Note(call.location, f"{work_item_text(item)} calls it here" if item else "it is called here"),),
                parameter=name,
            )
            break


def _suffix(call: MemoryAccess) -> str:
    return call.function.partition("_image")[2]
