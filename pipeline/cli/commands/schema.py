"""`pipeline schema`."""

from __future__ import annotations

from pipeline.cli import common


def command() -> None:
    """Print the JSON Schema of specs, with which editors complete and explain them.

    Example: pipeline schema > pipeline.schema.json
    """
    from pipeline.frontend.spec.schema import json_schema

    common.print_json(json_schema())
