"""Settings that keep a short command short. None of them changes a result."""

from __future__ import annotations

import gc
import os
import sys

from pipeline.support.observers import observers

_OBJECTS_AT_START = 500_000


def hasten_imports() -> None:
    _put_off_garbage_collection()
    # pydantic would read the metadata of every installed package, in search of plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Once NumPy is imported, OpenBLAS's idle threads would spin for a tenth of a second, on the cores that we need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")


def _put_off_garbage_collection() -> None:
    """Imports make many objects and no garbage. Collection is as usual again once there is something to run."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_AT_START)

    def resume(executor: object) -> None:
        if gc.get_threshold()[0] == _OBJECTS_AT_START:
            gc.freeze()
            gc.set_threshold(*usual)

    observers.append(resume)


def hasten_exit() -> None:
    """Spare the interpreter a last search for cycles, unless a python task may count on their finalisers."""
    if "pipeline.frontend.user_code" in sys.modules:
        gc.unfreeze()
    else:
        gc.freeze()
