"""Which bytes a launch must touch and which it may, worked out without running or enumerating it.

`trace/` reduces a kernel to its `accesses`, and `sets/` evaluates those for a launch. `bounds`, `coverage` and
`work_items` answer questions. Importing the package itself loads none of them, and none of the kernel IR.
"""

from pipeline.ir.footprints.launch import BoundLaunch, BoundMemory, KernelLaunch, Overrun
from pipeline.ir.footprints.verdicts import mistakes_of, overwrites

__all__ = ["BoundLaunch", "BoundMemory", "KernelLaunch", "Overrun", "mistakes_of", "overwrites"]
