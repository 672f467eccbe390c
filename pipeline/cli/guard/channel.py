"""The line between the keeper and the worker."""

from __future__ import annotations

import marshal
import os
import signal
from typing import Any

# A signal that was ignored at the start, as under nohup, stays ignored.
STOP_SIGNALS = [
    number
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
    if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN
]

# A pipe never splits or interleaves a write of up to PIPE_BUF bytes, which is this on Linux.
_RECORD_BYTES = 4096


class Channel:
    """Carries (subject, value) pairs, each in one record, so that a sender's death cannot leave half of one."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming = incoming
        self.outgoing = outgoing

    @staticmethod
    def pair() -> tuple[Channel, Channel]:
        there, back = os.pipe(), os.pipe()
        return Channel(back[0], there[1]), Channel(there[0], back[1])

    def send(self, subject: str, value: Any = None) -> None:
        record = marshal.dumps((subject, value))
        if len(record) > _RECORD_BYTES:
            self.send(subject, value[: len(value) // 2])
            return
        try:
            os.write(self.outgoing, record.ljust(_RECORD_BYTES))
        except BrokenPipeError:
            return  # the sender learns of the other's death by other means

    def receive(self) -> tuple[str, Any] | None:
        """The next pair, or None once the other side has gone."""
        record = b""
        while len(record) < _RECORD_BYTES:
            if not (part := os.read(self.incoming, _RECORD_BYTES - len(record))):
                return None
            record += part
        subject, value = marshal.loads(record)
        return subject, value

    def close(self) -> None:
        os.close(self.incoming)
        os.close(self.outgoing)
