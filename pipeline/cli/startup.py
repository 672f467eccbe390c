"""What keeps a short command short. None of it changes a result."""

from __future__ import annotations

import atexit
import dataclasses
import gc
import marshal
import os
import sys
from types import CodeType
from typing import Any, NoReturn

from pipeline import cache
from pipeline.observers import observers

_OBJECTS_AT_START = 500_000
_MOST_METHODS = 2000


def hasten_imports() -> None:
    _put_off_garbage_collection()
    _reuse_generated_methods()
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


def _reuse_generated_methods() -> None:
    """`dataclasses` compiles each class's methods from text at every start. Keep that code, as a .pyc would."""
    key = cache.key_of(sys.version, str(sys.flags.optimize))
    stored = cache.fetch("methods", key)
    compiled: dict[str, CodeType] = marshal.loads(stored) if stored else {}
    known = len(compiled)

    def exec_compiled(text: str, *namespaces: Any) -> None:
        if text not in compiled:
            compiled[text] = compile(text, "<string>", "exec", dont_inherit=True)
        exec(compiled[text], *namespaces)

    def keep() -> None:
        if len(compiled) > known:
            cache.store("methods", key, marshal.dumps(compiled if len(compiled) <= _MOST_METHODS else {}))

    vars(dataclasses)["exec"] = exec_compiled
    atexit.register(keep)


def leave(status: int) -> NoReturn:
    """Taking the interpreter and the drivers down piece by piece can take longer than a small run."""
    # Users' code may count on finalisers, pools on their own shutdown, and profilers on a return.
    if {"pipeline.user_code", "multiprocessing.util"} & sys.modules.keys() or sys.getprofile() or sys.gettrace():
        gc.unfreeze()
        sys.exit(status)
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    if "pyopencl" in sys.modules and sys.platform != "win32":
        import ctypes

        ctypes.CDLL(None).fflush(None)  # a kernel's printf may be in the C library's buffer
    os._exit(status)
