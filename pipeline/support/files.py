"""Reading text as people save it, and replacing files so that none is ever seen half-written."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from pipeline.diagnostics import Problem
from pipeline.support.temporaries import temporary_beside, temporary_name

Content: TypeAlias = Sequence[bytes | memoryview]  # a file's bytes, in parts

# A thread waits for the interpreter after each write, and Ctrl-C waits for the write.
LONGEST_WRITE = 64 << 20
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
_WRITE_REMEDIES = {
    errno.ENOSPC: "free some space, or write to another disk",
    errno.EDQUOT: "free some of your quota, or write to another disk",
    errno.EFBIG: "raise the limit on file size (ulimit -f), or write to another disk",
    errno.EISDIR: "name a file, not a folder",
    errno.ENOTDIR: "move that file away, or choose another folder",
    errno.ENAMETOOLONG: "choose a shorter name",
}


def read_text(path: Path) -> str:
    """The file's text with "\\n" line ends, from the first of the known encodings in which it is valid."""
    text = _decoded(path.read_bytes())
    if text is None or "\0" in text:
        raise Problem("text-encoding", f"{path} is not text in a known encoding", "save it as UTF-8 text")
    text = text.replace("\r\n", "\n")
    return text.replace("\r", "\n")


def _decoded(data: bytes) -> str | None:
    if data.isascii():
        return data.decode("ascii")
    from charset_normalizer import from_bytes

    # An empty sample: code and numbers are no prose, and judged as prose some valid UTF-8 loses to a code page.
    match = from_bytes(data, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    return None if match is None else str(match)


def file_version(file: Path | str) -> tuple[int, ...] | None:
    """Changes whenever the file does. None if there is no file."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def stamp(file: str) -> list[int] | None:
    """A file's size and time, which unlike its version survive a move. None if there is no file."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def write_problem(path: Path, error: OSError) -> Problem:
    remedy = _WRITE_REMEDIES.get(error.errno or 0, "choose a folder that you can write to")
    return Problem("output-write", f"cannot write {path}: {error.strerror or error}", remedy)


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    """Report a failure of the operating system as a failure to write `path`."""
    try:
        yield
    except OSError as error:
        raise write_problem(path, error) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield an empty temporary file, which takes the place of `path` if the block succeeds."""
    with write_errors(path):
        file = Replacement(os.fspath(path))
        try:
            file.create()
            yield Path(file.temporary)
            file.flush()
            file.rename()
        finally:
            file.discard()


class Replacement:
    """A temporary file that is to take the place of `path`. A pipe or a device is its own temporary file.

    It keeps no descriptor open, so that any number can wait for their flush. Methods raise OSError.
    """

    def __init__(self, path: str) -> None:
        self.path = self._target = path
        self._mode = _mode(path, follow_links=False)
        is_plain = self._mode is None or stat.S_ISREG(self._mode)
        self.is_stream = not is_plain and is_stream(Path(path))
        if not is_plain and not self.is_stream:
            self._target = os.fspath(_target(Path(path)))
            self._mode = _mode(self._target)
        self.temporary = path if self.is_stream else temporary_beside(self._target)
        self._is_pending = not self.is_stream
        self._adopted: str | None = None

    def create(self, content: Content | None = None) -> None:
        """Make the file: empty, or with all its content, which the disk starts on at once."""
        if self.is_stream:
            if content is not None:
                with open(self.path, "wb") as stream:
                    stream.writelines(content)
            return
        try:
            descriptor = os.open(self.temporary, _NEW_FILE, 0o666)
        except (FileNotFoundError, NotADirectoryError):
            _target(Path(self.path)).parent.mkdir(parents=True, exist_ok=True)
            os.makedirs(os.path.dirname(self.temporary), exist_ok=True)  # "new/../old" needs "new" too
            descriptor = os.open(self.temporary, _NEW_FILE, 0o666)
        try:
            if content:
                for part in content:
                    while part:
                        part = part[os.write(descriptor, part[:LONGEST_WRITE]) :]
                _start_flush(descriptor)
        finally:
            os.close(descriptor)

    def adopt(self, finished: Path) -> None:
        """In place of `create`: take a finished file, which keeps its own name too if the file system has links."""
        self.create()
        if not self.is_stream:
            self._adopted = os.fspath(finished)
            os.unlink(self.temporary)
            try:
                os.link(finished, self.temporary)
                return
            except OSError as error:
                if error.errno != errno.EXDEV:
                    self.temporary = self._adopted
                    return
        import shutil

        with finished.open("rb") as source, open(self.temporary, "wb") as target:
            shutil.copyfileobj(source, target)

    def flush(self) -> None:
        if self._is_pending:
            flush_to_disk(self.temporary)

    def rename(self) -> None:
        if self._is_pending:
            _rename(self.temporary, self._target, self._mode)
            if self._adopted:
                self.discard()  # a rename leaves both names if they are of one file
            self._is_pending = False

    def discard(self) -> None:
        """Remove the file, unless it has been renamed."""
        if self._is_pending and self.temporary != self._adopted:
            with suppress(OSError):
                os.unlink(self.temporary)


def publish(finished: Path, path: Path) -> None:
    """Rename a finished file to `path`, once it is on disk, with the permissions of the file replaced."""
    flush_to_disk(finished)
    target = os.fspath(_target(path))
    _rename(finished, target, _mode(target))


def _mode(file: str, follow_links: bool = True) -> int | None:
    try:
        return os.stat(file, follow_symlinks=follow_links).st_mode
    except OSError:
        return None


def _start_flush(descriptor: int) -> None:
    """Linux takes this advice as the moment to write, and many files then share one commit of its journal."""
    if hasattr(os, "posix_fadvise"):
        try:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        except OSError:
            return


def flush_to_disk(file: str | Path) -> None:
    descriptor = os.open(file, os.O_WRONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _rename(finished: str | Path, target: str, earlier_mode: int | None) -> None:
    if earlier_mode is not None:
        with suppress(OSError):  # some network and FAT mounts have no permissions to set
            os.chmod(finished, stat.S_IMODE(earlier_mode))
    os.replace(finished, target)


def check_writable(path: Path, is_folder: bool = False) -> None:
    """Raise now what `replacing(path)` would raise after the work is done. Makes no folder."""
    with write_errors(path):
        if is_stream(path):
            return
        target = _target(path, is_folder)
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


def _target(path: Path, is_folder: bool = False) -> Path:
    """Where a write to `path` lands, behind any symbolic links."""
    target = Path(os.path.realpath(path))
    if target.is_dir() and not is_folder:
        raise OSError(errno.EISDIR, "it is a folder")
    nearest = next(parent for parent in target.parents if parent.exists())
    if not nearest.is_dir():
        raise OSError(errno.ENOTDIR, f"{nearest} is a file, not a folder")
    return target


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe or something like /dev/null, which a rename would destroy."""
    return path.exists() and not path.is_file() and not path.is_dir()
