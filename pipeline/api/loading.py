"""From a path, a library step's name, a dict or text to a checked spec."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from pipeline.api.inputs import as_inputs, described
from pipeline.api.pipelines import Pipeline
from pipeline.api.run_params import as_params
from pipeline.diagnostics import Diagnostic, SpecError, did_you_mean
from pipeline.frontend.resolve import Request, resolve
from pipeline.frontend.resolve.context.spec_files import standard_specs
from pipeline.frontend.spec.inline import InlineSpec, spec_data
from pipeline.planner import Options
from pipeline.support.amounts import memory_limit_of

if TYPE_CHECKING:
    import pyopencl

Folder: TypeAlias = str | os.PathLike[str] | None
SpecSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]


def check(
    path: SpecSource,
    *,
    params: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    base: Folder = None,
) -> list[Diagnostic]:
    """The errors and warnings in a spec. It needs no device, and runs nothing that the spec names.

    The spec is given as for `load`, or as its text. `inputs` holds arrays or paths, as for `Pipeline.run`: with their
    types and shapes, more can be checked.
    """
    spec, request = _opened(path, base, params)
    given = described(as_inputs({} if inputs is None else inputs, lazily=True))
    return list(resolve(spec, replace(request, inputs=given, proves=True)).diagnostics)


def load(
    path: SpecSource,
    *,
    params: Mapping[str, Any] | None = None,
    base: Folder = None,
    device: str | Sequence[str] | None = None,
    queue: pyopencl.CommandQueue | None = None,
    memory_limit: int | str | None = None,
    serial: bool = False,
    fuse: bool = True,
    fold: bool = True,
    reuse: bool = True,
    prune: bool = True,
    tuned: bool = True,
) -> Pipeline:
    """Check a spec and make it ready to run.

        blur = pipeline.load("std:gaussian", params={"sigma": 2})
        smooth = blur.run({"src": picture})["dst"]

    `path` is a .toml file, "std:" and the name of a library step, or a dict with a spec's keys. A dict's paths are
    relative to `base`, or else to the working folder. `params` replaces the spec's params, and `device` takes what
    `--device` does. With `queue`, the pipeline works in that queue's context. `memory_limit`, in bytes or
    as "2GiB", lowers the device memory that a run may take; data that does not fit is worked on in tiles. The other
    arguments switch optimisations off; the outputs stay the same.

    Raises SpecError for a mistake in the spec. Its warnings are issued as SpecWarning.
    """
    if device is not None and queue is not None:
        raise SpecError("load() is given both device and queue\n  help: keep one; a queue brings its own device")
    choices: list[Any] = [] if device is None else list(device) if isinstance(device, list | tuple) else [device]
    if not all(isinstance(choice, str) for choice in choices):
        raise SpecError('device must be text, such as "gpu" or "0:1"\n  help: for a pyopencl device, pass queue=')
    options = Options(overlap=not serial, fuse=fuse, fold=fold and not serial, reuse=reuse, prune=prune, repeated=True)
    return Pipeline(
        *_opened(path, base, params), choices, queue, options, tuned, memory_limit_of(memory_limit, "memory_limit")
    )


def loads(text: str, *, base: Folder = None, **options: Any) -> Pipeline:
    """As `load`, for the text of a spec. Its paths are relative to `base`, or else to the working folder."""
    if not isinstance(text, str):
        raise SpecError(f"loads() takes a spec's text, not a {type(text).__name__}\n  help: use load() for that")
    return load(text + "\n", base=base, **options)


def _opened(source: SpecSource, base: Folder, params: Mapping[str, Any] | None) -> tuple[Path, Request]:
    request = Request(params=as_params(params))
    if isinstance(source, Mapping) or (isinstance(source, str) and "\n" in source):
        try:
            inline = InlineSpec(spec_data(source), Path(base or "").absolute())
        except RecursionError:
            raise SpecError("the dict holds itself, or is nested too deeply\n  help: flatten it") from None
        return inline.path, replace(request, inline=inline)
    if not isinstance(source, str | os.PathLike):
        remedy = 'give a path, a name such as "std:gaussian", or a dict'
        raise SpecError(f"a {type(source).__name__} is not a spec\n  help: {remedy}")
    if not isinstance(source, str) or not source.startswith("std:") or os.path.exists(source):
        return Path(base or "", source), request
    if step := standard_specs().get(source.removeprefix("std:")):
        return step, request
    remedy = did_you_mean(source, [f"std:{name}" for name in standard_specs()], "see `pipeline std`")
    raise SpecError(f'the standard library has no "{source}"\n  help: {remedy}')
