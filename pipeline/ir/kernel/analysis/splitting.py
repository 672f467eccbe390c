"""Whether a kernel could tell that its range was launched in pieces."""

from __future__ import annotations

import re

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.analysis.calls import CallGraph
from pipeline.ir.kernel.types import Pointer

# Every query but get_work_dim and those about images; barriers; collective functions;
# device-side launches; and whatever a vendor or the compiler adds.
_TELLING_BUILTINS = re.compile(
    r"get_(?!work_dim$|image_)|.*(barrier|work_group|sub_group|group_events|enqueue)|__|amd_|arm_|intel_"
)


def is_splittable(calls: CallGraph, name: str) -> bool:
    kernel = calls.functions[name]
    takes_local = any(isinstance(each.type, Pointer) and each.type.space == "local" for each in kernel.parameters)
    return not (kernel.required_local or takes_local or any(map(_can_tell, calls.nodes_reached(name))))


def _can_tell(node: ir.Node) -> bool:
    match node:
        case ir.Variable():
            return node.space == "local"
        case ir.WorkItemQuery():
            return node.query != "global_id"
        case ir.BuiltinCall():
            return _TELLING_BUILTINS.match(node.name) is not None
        case ir.OpaqueValue():
            return node.runs_unseen_code
    return isinstance(node, ir.Barrier)
