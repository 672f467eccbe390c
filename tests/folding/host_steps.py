"""`python` tasks for before and after a folded loop."""

import time
import zlib


def halve_late(data):
    time.sleep(0.005)  # so that a loop which does not wait for this starts first
    data *= 0.5


def note_types(seen, **values):
    seen[0] += zlib.crc32(repr(values).encode())
