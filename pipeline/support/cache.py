"""A per-user store of things that can be worked out again. It never fails: at worst it forgets."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
from pathlib import Path

from pipeline._version import __version__
from pipeline.support.temporaries import temporary_name

_CHECKSUM_BYTES = 32


def folder() -> Path:
    chosen = os.environ.get("PIPELINE_CACHE_DIR")
    if chosen:
        return Path(chosen)
    if sys.platform == "linux":  # importing platformdirs takes a thirtieth of a `check`
        return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "opencl-pipeline")
    import platformdirs

    with contextlib.suppress(RuntimeError, KeyError):
        if (path := platformdirs.user_cache_path("opencl-pipeline")).is_absolute():
            return path
    return Path(os.devnull)  # a user with no home; nothing can be made under this


def key_of(*parts: str | bytes) -> str:
    """A name that changes with any of the parts, and with the release."""
    digest = hashlib.sha256(__version__.encode())
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8, "little") + data)
    return digest.hexdigest()


def fetch(kind: str, key: str) -> bytes | None:
    """What `store` kept, or None if it is missing or damaged."""
    try:
        entry = (folder() / kind / key).read_bytes()
    except OSError:
        return None
    data = entry[_CHECKSUM_BYTES:]
    return data if hashlib.sha256(data).digest() == entry[:_CHECKSUM_BYTES] else None


def store(kind: str, key: str, data: bytes) -> None:
    """Keep `data`. The rename makes it safe beside other processes."""
    path = folder() / kind / key
    temporary = Path(temporary_name(path.parent))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.write_bytes(hashlib.sha256(data).digest() + data)
        temporary.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            temporary.unlink()
