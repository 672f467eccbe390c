"""The file that `pipeline build` writes: a driver's binary, with the signatures that the driver may drop.

It is a line of magic, the SHA-256 of the rest, a line of JSON and the binary.
"""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.diagnostics import Problem
from pipeline.ir.kernels import Kernel, Parameter, ProgramInfo
from pipeline.support.dtypes import ElementType, Field, Numeric, Struct

MAGIC = b"opencl-pipeline program\n"
_VERSION = 1
_PARAMETER_KEYS = ("name", "kind", "spelling", "may_read", "may_write", "restrict", "image_dimensions")


@dataclass(frozen=True)
class Binary:
    """A binary that came straight from a driver or compiler has only its `code`."""

    code: bytes
    info: ProgramInfo | None = None
    device: str = ""
    driver: str = ""


def binary_bytes(binary: Binary) -> bytes:
    assert binary.info is not None
    header = {
        "version": _VERSION,
        "device": binary.device,
        "driver": binary.driver,
        "types": {name: _type_json(element) for name, element in binary.info.types.items()},
        "kernels": [_kernel_json(kernel) for kernel in binary.info.kernels.values()],
    }
    body = json.dumps(header).encode() + b"\n" + binary.code
    return MAGIC + hashlib.sha256(body).hexdigest().encode() + b"\n" + body


def read_binary(path: Path) -> Binary:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise Problem("binary-file", f'cannot read "{path}": {error.strerror}', "check the path") from None
    damaged = Problem("binary-file", f'"{path}" is damaged', "build it again with `pipeline build`")
    if MAGIC.startswith(data) or (data[:8] == MAGIC[:8]) != (data[8 : len(MAGIC)] == MAGIC[8:]):
        raise damaged
    if not data.startswith(MAGIC):
        return Binary(data)
    checksum, _, body = data[len(MAGIC) :].partition(b"\n")
    if hashlib.sha256(body).hexdigest().encode() != checksum:
        raise damaged
    line, _, code = body.partition(b"\n")
    try:
        header = json.loads(line)
        if header["version"] > _VERSION:
            raise Problem("version", f'"{path}" was built by a later release', "upgrade pipeline, or build it again")
        kernels = {kernel["name"]: _kernel(kernel) for kernel in header["kernels"]}
        types = {name: _type(element) for name, element in header["types"].items()}
        return Binary(code, ProgramInfo(kernels, types), header["device"], header["driver"])
    except (ValueError, KeyError, TypeError):
        raise damaged from None


def _kernel_json(kernel: Kernel) -> dict[str, Any]:
    parameters = [
        {key: getattr(parameter, key) for key in _PARAMETER_KEYS}
        | {"type": parameter.type and _type_json(parameter.type)}
        for parameter in kernel.parameters
    ]
    return {
        "name": kernel.name,
        "parameters": parameters,
        "required_local": kernel.required_local,
        "splittable": kernel.splittable,
    }


def _kernel(data: dict[str, Any]) -> Kernel:
    parameters = tuple(
        Parameter(type=entry["type"] and _type(entry["type"]), **{key: entry[key] for key in _PARAMETER_KEYS})
        for entry in data["parameters"]
    )
    required = data["required_local"] and tuple(data["required_local"])
    return Kernel(data["name"], parameters, required_local=required, splittable=data["splittable"])


def _type_json(element: ElementType) -> dict[str, Any]:
    if isinstance(element, Numeric):
        return {"scalar": element.scalar, "lanes": element.lanes}
    fields = [[field.name, _type_json(field.type), field.offset, field.shape] for field in element.fields]
    return {"struct": element.name, "fields": fields, "itemsize": element.itemsize}


def _type(data: dict[str, Any]) -> ElementType:
    if "scalar" in data:
        return Numeric(data["scalar"], data["lanes"])
    fields = tuple(Field(name, _type(element), offset, tuple(shape)) for name, element, offset, shape in data["fields"])
    return Struct(data["struct"], fields, data["itemsize"])
