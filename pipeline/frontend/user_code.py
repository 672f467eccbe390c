"""Import and call the Python functions that a spec names. Only a run or a test comes here."""

from __future__ import annotations

import hashlib
import importlib
import inspect
import os
import sys
import threading
import traceback
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from pipeline.diagnostics import Problem, did_you_mean
from pipeline.ir.operations import FunctionName

_lock = threading.RLock()


class _Neighbours:
    """As for a script, the files beside a function can be imported. They hide nothing that is installed.

    Two folders may each have a helper.py, so those of one are set aside while the other's code runs.
    """

    def __init__(self) -> None:
        self._current: str | None = None
        self._added: set[str] = set()
        self._aside: dict[str, dict[str, ModuleType]] = {}

    def enter(self, name: FunctionName) -> None:
        folder = os.path.dirname(name.module) if name.kind == "file" else name.folder
        with _lock:
            if folder == self._current and folder in sys.path:
                return
            self._current = folder
            if folder not in sys.path:
                self._added.add(folder)
            if folder in self._added:
                others = [other for other in sys.path if other in self._added and other != folder]
                sys.path[:] = [*(other for other in sys.path if other not in self._added), folder, *others]
            for other in self._aside:
                if os.path.realpath(other) != os.path.realpath(folder):
                    self._set_aside(other, folder)
            sys.modules.update(self._aside.setdefault(folder, {}))
            self._aside[folder].clear()

    def forget(self, files: Container[str]) -> None:
        """Have the modules of some files imported anew."""
        for modules in (sys.modules, *self._aside.values()):
            for name, module in list(modules.items()):
                # A lazy module would take a question as its cue to load.
                known = vars(module) if type(module) is ModuleType else {}
                if name != "__main__" and os.path.abspath(known.get("__file__") or "") in files:
                    del modules[name]
                    # Compiled code is taken as current after an edit that keeps the size, within one second.
                    with suppress(OSError):
                        os.unlink(known.get("__cached__") or "")
        importlib.invalidate_caches()

    def _set_aside(self, other: str, folder: str) -> None:
        for name in _importable(other) & _importable(folder):
            module, own = sys.modules.get(name), os.path.join(other, name)
            if getattr(module, "__file__", None) == f"{own}.py" or own in getattr(module, "__path__", ()):
                for member in [member for member in sys.modules if member.partition(".")[0] == name]:
                    self._aside[other][member] = sys.modules.pop(member)


def _importable(folder: str) -> set[str]:
    try:
        names = {name.removesuffix(".py") for name in os.listdir(folder)}
    except OSError:
        return set()
    return names - {__name__.partition(".")[0]}


_neighbours = _Neighbours()
_texts: dict[str, bytes] = {}  # of the users' Python files, as the latest plan found them
_OWN_FILES = os.path.join(os.path.dirname(os.path.dirname(__file__)), "std", "")


def forget_edited(files: Iterable[Path]) -> None:
    """Python imports a module once. If one of a spec's files has been edited since, all of them start afresh."""
    texts = {}
    for file in (os.path.abspath(file) for file in files if file.suffix.lower() == ".py"):
        if not file.startswith(_OWN_FILES):
            with suppress(OSError):
                texts[file] = Path(file).read_bytes()
    with _lock:
        if any(_texts.get(file, text) != text for file, text in texts.items()):
            _neighbours.forget(texts)
        _texts.update(texts)


def import_function(name: FunctionName) -> Callable[..., Any]:
    try:
        with _lock:
            module = _import(name)
    except (Exception, SystemExit) as error:
        message = f'cannot import "{name.module}":\n{_users_traceback(error)}'
        raise Problem("python-import", message, "mend the module, or install what it needs") from error
    function = getattr(module, name.name, None)
    if not callable(function):
        known = [key for key, value in vars(module).items() if callable(value)]
        remedy = did_you_mean(name.name, known, "define it at the top level of the module")
        raise Problem("python-import", f'"{name.module}" has no function "{name.name}"', remedy)
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        message = f"{name.name} is a coroutine or a generator, so calling it would run none of its body"
        raise Problem("python-import", message, "make it a plain function, with no async or yield")
    return function  # type: ignore[no-any-return]


def _import(name: FunctionName) -> ModuleType:
    _neighbours.enter(name)
    if name.kind == "module":
        return importlib.import_module(name.module)
    with open(name.module, "rb") as file:
        source = file.read()
    # Named after its path and text, a file is run once until it changes, and never clashes with another.
    unique = "pipeline_step_" + hashlib.sha256(os.fsencode(name.module) + source).hexdigest()[:16]
    if unique not in sys.modules:
        module = sys.modules[unique] = ModuleType(unique)
        module.__file__ = name.module
        try:
            exec(compile(source, name.module, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[unique]
            raise
    return sys.modules[unique]


def call_function(function: Callable[..., Any], name: FunctionName, arguments: Mapping[str, Any]) -> Any:
    _neighbours.enter(name)  # it may import as it runs
    try:
        return function(**arguments)
    except (Exception, SystemExit) as error:
        text = _users_traceback(error)
        # The frames hold arrays that are about to be unmapped, which a debugger must not look into.
        traceback.clear_frames(error.__traceback__)
        read_only = "read-only" in str(error)
        remedy = "list what the function changes in writes" if read_only else f"mend {name.name}, or the task's args"
        raise Problem("python-failed", f"{name.name} raised an exception:\n{text}", remedy) from error


def _users_traceback(error: BaseException) -> str:
    summary = traceback.TracebackException.from_exception(error)
    ours = (__file__, importlib.__file__, "<frozen importlib")
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(ours)]
    return "\n".join(f"    {line}" for line in "".join(summary.format()).splitlines())
