"""Reading text as people save it, and replacing files so that none is ever seen half-written."""

from __future__ import annotations

import codecs
import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.diagnostics import Problem
from pipeline.temporaries import temporary_name

_WRITE_REMEDIES = {
    errno.ENOSPC: "free some space, or write to another disk",
    errno.EDQUOT: "free some of your quota, or write to another disk",
    errno.EFBIG: "raise the limit on file size (ulimit -f), or write to another disk",
    errno.EISDIR: "name a file, not a folder",
    errno.ENOTDIR: "move that file away, or choose another folder",
    errno.ENAMETOOLONG: "choose a shorter name",
}


def read_text(path: Path) -> str:
    """The file's text with "\\n" line ends, from UTF-8, UTF-16 or a Western Windows code page."""
    data = path.read_bytes()
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if wide else ("utf-8-sig", "cp1252", "latin-1"):
        with suppress(UnicodeDecodeError):
            text = data.decode(encoding)
            if "\0" not in text:
                return text.replace("\r\n", "\n").replace("\r", "\n")
    raise Problem("text-encoding", f"{path} is not text in a known encoding", "save it as UTF-8 text")


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    """Report a failure of the operating system as a failure to write `path`."""
    try:
        yield
    except OSError as error:
        remedy = _WRITE_REMEDIES.get(error.errno or 0, "choose a folder that you can write to")
        raise Problem("output-write", f"cannot write {path}: {error.strerror or error}", remedy) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield an empty temporary file, which takes the place of `path` if the block succeeds."""
    with write_errors(path):
        is_plain = _is_plain(path)
        if not is_plain and _is_stream(path):
            yield path
            return
        target = path if is_plain else _target(path)
        temporary = temporary_name(os.path.dirname(target))
        try:
            descriptor = _create(temporary, target)
            try:
                yield Path(temporary)
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
            _rename(temporary, target)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise


def _is_plain(path: Path) -> bool:
    """Whether `path` is an ordinary file or nothing. A batch writes many, so this takes one system call."""
    try:
        return stat.S_ISREG(os.lstat(path).st_mode)
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def _create(temporary: str, target: Path) -> int:
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        return os.open(temporary, flags, 0o666)
    except FileNotFoundError:
        _target(target).parent.mkdir(parents=True, exist_ok=True)
        return os.open(temporary, flags, 0o666)


def _rename(finished: str | Path, target: Path) -> None:
    # There may be no earlier file, and some network and FAT mounts have no permissions to set.
    with suppress(OSError):
        os.chmod(finished, stat.S_IMODE(os.stat(target).st_mode))
    os.replace(finished, target)


def publish(finished: Path, path: Path) -> None:
    """Rename a finished file to `path`, once it is on disk, with the permissions of the file replaced."""
    flush_to_disk(finished)
    _rename(finished, _target(path))


def flush_to_disk(path: Path) -> None:
    if path.is_file():
        with path.open("rb+", buffering=0) as file:
            os.fsync(file.fileno())


def check_writable(path: Path) -> None:
    """Raise now what `replacing(path)` would raise after the work is done. Makes no folder."""
    with write_errors(path):
        if _is_stream(path):
            return
        target = _target(path)
        folder = next(parent for parent in target.parents if parent.exists())
        new_names = target.relative_to(folder).parts
        longest = os.pathconf(folder, "PC_NAME_MAX") if hasattr(os, "pathconf") else 0
        if max(len(os.fsencode(name)) for name in new_names) > longest > 0:
            raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
        # Only a real attempt tells: permission bits know nothing of ACLs, quotas or network mounts.
        trial = Path(temporary_name(folder))
        try:
            trial.touch(exist_ok=False)
        finally:
            with suppress(OSError):
                trial.unlink()


def _target(path: Path) -> Path:
    """Where a write to `path` lands, behind any symbolic links."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise OSError(errno.EISDIR, "it is a folder")
    nearest = next(parent for parent in target.parents if parent.exists())
    if not nearest.is_dir():
        raise OSError(errno.ENOTDIR, f"{nearest} is a file, not a folder")
    return target


def _is_stream(path: Path) -> bool:
    """Whether `path` is a pipe or something like /dev/null, which a rename would destroy."""
    return path.exists() and not path.is_file() and not path.is_dir()
