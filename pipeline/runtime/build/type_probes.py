"""Types as the device's compiler sees them. Argument information gives only their names, so a kernel is asked."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyopencl as cl

from pipeline.diagnostics import SpecError
from pipeline.ir.graph import Program
from pipeline.runtime.build.programs import build
from pipeline.runtime.device.devices import Device
from pipeline.support.dtypes import ElementType, Field, Numeric, Struct

# Each question is a C expression with a whole number for its answer.
_Answers = Iterator[int]
_KINDS = "iuf"
# -1 / 2 has no bit set in a signed type, all but one in an unsigned type, and some in a floating type.
_PROBE = """
int pipeline_kind(uchar *pipeline_bytes, int pipeline_size) {{
    int pipeline_set = 0;
    for (int pipeline_at = 0; pipeline_at < pipeline_size; pipeline_at++)
        pipeline_set += popcount(pipeline_bytes[pipeline_at]);
    return pipeline_set == 0 ? 0 : pipeline_set == 8 * pipeline_size - 1 ? 1 : 2;
}}
kernel void pipeline_type_probe(global long *pipeline_answers) {{
{}
}}
"""


def probed_types(
    program: Program, device: Device, context: cl.Context, guesses: Mapping[str, ElementType | None]
) -> dict[str, ElementType | None]:
    """Each named type. A guess gives the names of a struct's fields, and stands where the device cannot tell."""
    if program.source is None or not guesses:
        return dict(guesses)
    variables = [f"pipeline_value{number}" for number in range(len(guesses))]
    declarations = [f"{name} {variable}[2];" for name, variable in zip(guesses, variables, strict=True)]
    questions = [
        question
        for variable, guess in zip(variables, guesses.values(), strict=True)
        for question in _questions(f"{variable}[0]", guess)
    ]
    try:
        answers = _ask(program, device, context, declarations, questions)
    except SpecError:
        if len(guesses) == 1:
            return dict(guesses)
        # One type that cannot be probed must not cost the others their answers.
        return {name: probed_types(program, device, context, {name: guess})[name] for name, guess in guesses.items()}
    return {name: _answered(guess, answers) for name, guess in guesses.items()}


def _questions(value: str, guess: ElementType | None) -> Iterator[str]:
    yield f"sizeof({value})"
    if not isinstance(guess, Struct):
        twin, lane_size = value.replace("[0]", "[1]", 1), f"sizeof({value}) / vec_step({value})"
        yield f"vec_step({value})"
        yield f"({value} = -1, {twin} = 2, {value} /= {twin}, pipeline_kind((uchar *)&{value}, {lane_size}))"
        return
    for field in guess.fields:
        member = f"{value}.{field.name}"
        yield f"(char *)&{member} - (char *)&{value}"
        for _ in field.shape:
            yield f"sizeof({member}) / sizeof({member}[0])"
            member += "[0]"
        yield from _questions(member, field.type)


def _answered(guess: ElementType | None, answers: _Answers) -> ElementType:
    size = next(answers)
    if not isinstance(guess, Struct):
        lanes, kind = next(answers), _KINDS[next(answers)]
        found = Numeric(np.dtype(f"{kind}{size // lanes}").name if (kind, size) != ("f", 1) else "bool", lanes)
        # A 3-vector answers as a 4-vector does, and a bool as some byte.
        is_as_guessed = (lanes == 4 and guess == replace(found, lanes=3)) or (size == 1 and guess == Numeric("bool"))
        return guess if guess and is_as_guessed else found
    fields = []
    for field in guess.fields:
        offset, shape = next(answers), tuple(next(answers) for _ in field.shape)
        fields.append(Field(field.name, _answered(field.type, answers), offset, shape))
    return Struct(guess.name, tuple(fields), size)


def _ask(
    program: Program, device: Device, context: cl.Context, declarations: list[str], questions: list[str]
) -> _Answers:
    assert program.source is not None
    lines = [*declarations, *(f"pipeline_answers[{n}] = {question};" for n, question in enumerate(questions))]
    options = tuple(option for option in program.source.options if option != "-Werror")
    source = replace(program.source, text=program.source.text + _PROBE.format("\n".join(lines)), options=options)
    kernel = cl.Kernel(build(replace(program, source=source), device, context), "pipeline_type_probe")
    answers = np.zeros(len(questions), np.int64)
    queue = cl.CommandQueue(context, device.handle)
    memory = cl.Buffer(context, cl.mem_flags.READ_WRITE, answers.nbytes)
    kernel.set_arg(0, memory)
    cl.enqueue_nd_range_kernel(queue, kernel, (1,), None)
    cl.enqueue_copy(queue, answers, memory)
    return iter(answers.tolist())
