"""Whether a kernel could tell that its range was launched in pieces."""

from __future__ import annotations

import re

from pipeline.frontend.opencl_c.tree import Function, Node, reachable

# Every query but get_global_id, get_work_dim and those about images; barriers; collective functions;
# device-side launches; and whatever a vendor or the compiler adds.
_TELLING_BUILTINS = re.compile(
    r"get_(?!global_id$|work_dim$|image_)|.*(barrier|work_group|sub_group|group_events|enqueue)"
    r"|__|amd_|arm_|intel_"
)


def is_splittable(kernel: Function) -> bool:
    """Judges the body only: a `local` parameter or a required work-group size also forbids splitting."""
    for function in reachable(kernel):
        if function.body is None or any(_can_tell(node) for node in function.body.walk()):
            return False
    return True


def _can_tell(node: Node) -> bool:
    if node.kind == "call" and node.callee is None:
        return _TELLING_BUILTINS.match(node.text) is not None
    if node.variable:
        return node.variable.in_local_memory
    return node.kind in ("assembly", "closure")
