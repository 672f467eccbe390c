"""What the guard says when a command is cut short."""

from __future__ import annotations

import re
import signal
import sys

_CRASHES = {
    "SIGSEGV": "Segmentation fault",
    "SIGBUS": "Bus error",
    "SIGABRT": "Aborted",
    "SIGILL": "Illegal instruction",
    "SIGFPE": "Floating point exception",
    "SIGTRAP": "Trap",
}
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)

SANITIZE = "a kernel has probably gone out of bounds; `pipeline run --sanitize` finds the line"
STACK = (
    "a kernel's private arrays may be too large for the stack, or it has gone out of bounds; "
    "`pipeline run --sanitize` finds the latter"
)
FAULTHANDLER = (
    "a python task has enabled or disabled faulthandler, so pipeline cannot tell where; "
    "see any report above, or try --sanitize"
)
DOCTOR = "a trial launch fails too, so the fault is the OpenCL runtime's; run `pipeline doctor`"
TOO_EARLY = "no task had started, so the driver or its compiler may be at fault; run `pipeline doctor`"


def timeout_text(seconds: float, in_flight: list[str] | None, suspects: list[str]) -> str:
    return "\n".join(
        [
            f"error[timeout]: the run had not ended after {seconds:g} s",
            *task_lines(in_flight, suspects),
            "  help: look for a loop that never ends, or raise --timeout, which counts start-up and building too",
        ]
    )


def task_lines(in_flight: list[str] | None, suspects: list[str]) -> list[str]:
    """`in_flight` is None if the worker could not say."""
    if in_flight:
        return ["  in flight:", *(f"    {task}" for task in in_flight)]
    if suspects:
        known = "what was in flight is not known" if in_flight is None else "no task was in flight"
        return [f"  {known}; the tasks that may be to blame:", *(f"    {task}" for task in suspects)]
    return []


def crash_name(report: str, status: int | None) -> str | None:
    """The kind of crash, from faulthandler's report or the worker's status; None if it was not a crash."""
    if report:
        return report.partition("\n")[0].rpartition(": ")[2].lower()
    for name, words in _CRASHES.items():
        if status == -getattr(signal, name):
            return words.lower()
    return None


def python_culprit(report: str) -> str | None:
    """Where the crashed thread was, if it was in a python task."""
    frames = _FRAME.findall(report)
    if not any(function in ("call_function", "import_function") for _, _, function in frames):
        return None
    return "\n".join(f"  {file}:{line}: in {function}" for file, line, function in _users_frames(frames))


def _users_frames(frames: list[tuple[str, str, str]]) -> list[tuple[str, str, str]]:
    first_own = next(number for number, (file, _, _) in enumerate(frames) if file.endswith("user_code.py"))
    return frames[:first_own]


def limit_lines() -> list[str]:
    """Drivers, compilers and BLAS abort or exit when they cannot get memory, or write a file."""
    if sys.platform == "win32":
        return []
    import resource

    notes = {
        resource.RLIMIT_AS: "  note: ulimit -v is set, so memory may have run out",
        resource.RLIMIT_FSIZE: "  note: ulimit -f is set, so the compiler's own files may have been too large",
    }
    return [note for limit, note in notes.items() if resource.getrlimit(limit)[0] != resource.RLIM_INFINITY]


def ending_text(status: int) -> tuple[str, str]:
    """The headline and the remedy for a worker that ended early with no crash."""
    if status == -signal.SIGKILL:
        remedy = "the system does that when memory runs out: free some, or make the buffers smaller"
        return "error[killed]: the run was killed (SIGKILL)", remedy
    if status < 0:
        return f"error[killed]: the run was ended by signal {-status} ({signal.strsignal(-status)})", "see ulimit -a"
    remedy = (
        "a driver, a library or a python task called exit; see any message above. "
        "Perhaps memory ran out, or a kernel damaged it, which `pipeline run --sanitize` finds"
    )
    return f"error[crash]: the process exited with status {status} before the run had ended", remedy
