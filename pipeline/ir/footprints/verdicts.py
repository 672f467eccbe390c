"""The questions that the resolver asks of every launch. Answers are stored, so a warm start works nothing out."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar, cast

from pipeline.ir.footprints.launch import (
    BoundLaunch,
    Doubt,
    FarRead,
    KernelLaunch,
    KernelMistake,
    LateLaunch,
    ShapedParameter,
)
from pipeline.ir.kernels import Kernel
from pipeline.support import cache

_KIND = "footprints"
_MOST_STORED = 256  # by one process: a batch of ever new shapes must not fill the disk
_MOST_REMEMBERED = 4096

_Answer = TypeVar("_Answer")
_remembered: dict[str, object] = {}
_new_answers = itertools.count()


def mistakes_of(bound: BoundLaunch) -> list[KernelMistake]:
    def work_out() -> list[KernelMistake]:
        from pipeline.ir.footprints.mistakes import find_mistakes

        return find_mistakes(bound)

    return _answer(bound.launch, bound[1:], work_out) if bound.launch.kernel.footprint else []


def doubts_of(launches: Sequence[LateLaunch], storages: Sequence[str]) -> dict[str, Doubt]:
    def work_out() -> dict[str, Doubt]:
        from pipeline.ir.footprints.proofs import doubts_about

        return doubts_about(launches, storages)

    return _answer(KernelLaunch(launches[0].kernel, {}, ()), [storages, *(each[1:] for each in launches)], work_out)


def far_read_of(
    launch: KernelLaunch, source: ShapedParameter, result: ShapedParameter, halos: Mapping[int, int]
) -> FarRead | None:
    def work_out() -> FarRead | None:
        from pipeline.ir.footprints.stated_halos import far_read

        return far_read(launch, source, result, halos)

    return _answer(launch, (source, result, halos), work_out) if launch.kernel.footprint else None


def overwrites(
    kernel: Kernel,
    parameter: str,
    scalars: Mapping[str, int | range],
    global_size: tuple[int, ...],
    offset: tuple[int, ...],
    nbytes: int,
) -> bool:
    """Whether the launch provably writes all `nbytes` through `parameter`, and reads none through it.

    The same buffer may still be read through another parameter: that is for the caller to rule out.
    """
    launch = KernelLaunch(kernel, scalars, global_size, offset)

    def work_out() -> bool:
        from pipeline.ir.footprints.coverage import writes_all

        return writes_all(launch, parameter, nbytes)

    is_never_read = any(each.name == parameter and not each.may_read for each in kernel.parameters)
    return bool(kernel.footprint) and is_never_read and _answer(launch, (parameter, nbytes), work_out)


def _answer(launch: KernelLaunch, question: object, work_out: Callable[[], _Answer]) -> _Answer:
    footprint = launch.kernel.footprint
    assert footprint is not None
    scalars = [launch.scalars.get(name) for name in footprint.arguments]
    facts = footprint.key, scalars, launch.global_size, launch.offset, launch.local_size, question
    return stored_answer(facts, work_out)


def stored_answer(facts: object, work_out: Callable[[], _Answer]) -> _Answer:
    """The answer may depend only on what `repr(facts)` shows. A footprint's key stands for the kernel and our code."""
    asked = repr(facts)
    if asked not in _remembered:
        key = cache.key_of(asked)
        stored = cache.fetch(_KIND, key)
        answer: _Answer = pickle.loads(stored) if stored else work_out()
        if not stored and next(_new_answers) < _MOST_STORED:
            cache.store(_KIND, key, pickle.dumps(answer))
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        _remembered[asked] = answer
        return answer
    return cast(_Answer, _remembered[asked])
