"""Why a transformation is left out."""

from __future__ import annotations

import os

from pipeline.diagnostics import Location


class Refusal(Exception):
    """The code then runs as it was written, and `plan` gives the reason."""

    def __init__(self, reason: str, location: Location | None = None) -> None:
        super().__init__(f"{reason} ({os.path.basename(location.file)}:{location.line})" if location else reason)
