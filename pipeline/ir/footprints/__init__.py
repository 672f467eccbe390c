"""Which bytes of its arguments a launch touches, worked out without running or enumerating it."""

from pipeline.ir.footprints.bounds import Overrun, overruns
from pipeline.ir.footprints.coverage import overwrites

__all__ = ["Overrun", "overruns", "overwrites"]
