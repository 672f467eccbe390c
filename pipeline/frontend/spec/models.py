"""The spec's schema. The descriptions reach editors through `pipeline schema`."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from pipeline.frontend.spec.fields import Arguments, Number, Numbers, Param, PathOrTrue, Scalar, Sizes, Texts

# Each kind of task, with the keys that only it takes.
TASK_KINDS: dict[str, tuple[str, ...]] = {
    "kernel": ("args", "global", "groups", "local", "offset", "access", "halo"),
    "compute": (),
    "swap": (),
    "let": (),
    "python": ("args", "writes", "on_device", "halo"),
    "use": ("args",),
    "for": ("body", "until", "every", "must_converge"),
}
COMMON_TASK_KEYS = ("name", "after", "when", "device", "allow")
# What `allow` takes: the findings of `check` and of the sanitizer after which a task can still run.
ALLOWABLE_CODES = (
    "barrier-divergence", "blank-read", "data-race", "false-access", "group-size", "image-type", "integer-wrap",
    "misaligned", "out-of-bounds", "race", "range-reversed", "restrict-alias", "rows-dropped", "simulator",
    "unused-result", "unwritten-local",
)  # fmt: skip


def _key(description: str, default: Any = None, alias: str | None = None) -> Any:
    return Field(default=default, description=description, alias=alias)


def _no_lookalike(value: Any) -> Any:
    if type(value) is not int:  # true and 1.0 are equal to 1
        raise ValueError("a whole number")
    return value


class Table(BaseModel):
    # Only the whole spec is ever validated, so the parts need no validator of their own.
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


class ProgramTable(Table):
    """One OpenCL program."""

    file: Texts = _key("A .cl file, or a list of files compiled as one source, in order.")
    source: str | None = _key("Inline OpenCL C. With `file`, it comes first.")
    binary: str | None = _key("A precompiled program, from `pipeline build` or from the driver.")
    spirv: str | None = _key("A SPIR-V module.")
    builtin: list[str] | None = _key("Names of the device's built-in kernels.")
    signatures: Texts = _key("C prototypes, for a program with no source.")
    defines: dict[str, Scalar] | None = _key("Macros. Their values are text with {expression} holes.")
    include: Texts = _key("Folders searched for #include, after the source file's own.")
    options: list[str] | None = _key("Further compiler options.")


class RandomTable(Table):
    """What numpy.random.default_rng(seed) gives."""

    seed: Number = _key("The generator's seed.", 0)
    low: Number = _key("The least value of a uniform distribution.")
    high: Number = _key("The upper bound of a uniform distribution, excluded.")
    mean: Number = _key("The mean of a normal distribution.")
    std: Number = _key("The standard deviation of a normal distribution.")


class ExpectTable(Table):
    """What `pipeline test` compares the buffer's final contents with."""

    values: Numbers = _key("The expected values.")
    file: str | None = _key("A data file with the expected values.")
    equals: Scalar = _key("An expression over the buffers' final contents, evaluated with NumPy.")
    python: str | None = _key('A function that returns the expected values: "reference.py:name".')
    rtol: Number = _key("Relative tolerance; 1e-5 for floats if left out.")
    atol: Number = _key("Absolute tolerance; 1e-8 for floats if left out.")
    ulp: Number = _key("Tolerance in units of the last place, instead of rtol and atol.")


class BufferTable(Table):
    """An array on the device. With no input, values, fill or random it starts as zeros."""

    dtype: str | None = _key("A NumPy or OpenCL type, or a struct or typedef from the spec's programs.")
    shape: Sizes = _key("A size or a list of sizes, in elements, row-major.")
    like: str | None = _key("Another buffer, whose dtype and shape are the defaults.")
    input: PathOrTrue = _key("A data file, or true if --input or the caller supplies the data.")
    values: Numbers = _key("The initial values, flat or nested.")
    fill: Scalar = _key("A number, or an expression over the element's indices i, j and k.")
    random: RandomTable | None = _key("Seeded random values: { seed, low, high } or { seed, mean, std }.")
    output: PathOrTrue = _key("A data file to write, or true to print or return the buffer.")
    columns: list[str] | None = _key("Column names, for the header of an output that is a table.")
    spacing: Numbers = _key("The size of an element along each axis. By default it comes from the input files.")
    unit: str | None = _key('The unit of the spacing, such as "um".')
    axes: str | None = _key('A letter for each axis, such as "ZYX".')
    compression: Literal["zstd", "deflate", "none"] | None = _key("How the output file is compressed.")
    rows: Number = _key("How many leading rows to output: an expression, evaluated when the tasks have ended.")
    slice: str | None = _key("A batch key. Each item is one index along an axis of the input or output file.")
    slice_axis: int = _key("With slice, the axis that is sliced or gathered.", 0)
    carry: bool = _key("In a batch, keep the contents from item to item, and write the output once at the end.", False)
    gather: bool = _key("In a batch, write every item's rows to one table, after a column for each key.", False)
    image: bool = _key("True for an OpenCL image, 2-D or 3-D, with channels from dtype.", False)
    expect: ExpectTable | None = _key("What `pipeline test` expects the buffer to hold in the end.")

    @property
    def is_calibrated(self) -> bool:
        return (self.spacing, self.unit, self.axes) != (None, None, None)


class TaskTable(Table):
    """One step. It has exactly one of kernel, compute, swap, let, python, use and for."""

    name: str | None = _key("Unique in its list. The default is the kernel's name or the task's kind.")
    after: Texts = _key("Tasks of the same list that must finish first.")
    when: Scalar = _key("An expression. The task is skipped when it is false.")
    device: str | None = _key("A name from [devices].")
    allow: Texts = _key('Codes of findings that are accepted in this task, such as "race".')

    kernel: str | None = _key('The kernel to launch: "blur", or "program.blur".')
    args: Arguments = _key("Arguments, as a table by name or a list by position.")
    global_: Sizes = _key("Work-items: 1 to 3 sizes, dimension 0 first.", alias="global")
    groups: Sizes = _key('Work-groups, instead of `global`; "auto" fills the device.')
    local: Sizes = _key("The work-group size. Chosen for you if left out.")
    offset: Sizes = _key("The global offset.")
    access: dict[str, Literal["read", "write", "update", "unused"]] | None = _key(
        "What the kernel does with a parameter, overriding what is read from its source."
    )

    compute: str | None = _key("Array statements with NumPy's meaning, one a line, run on the device.")
    swap: list[str] | None = _key("Two buffers that exchange their contents, with no copy.")
    let: dict[str, Param] | None = _key("Host variables to set, in order, for later tasks.")

    python: str | None = _key('A function to call: "steps.py:name" or "package.module:name".')
    halo: dict[str, Any] | None = _key("For a run in tiles: how far from an output element each buffer is read.")
    writes: Texts = _key("The arguments that the function writes. The others are read-only.")
    on_device: bool = _key("Pass pyopencl arrays instead of mapped NumPy arrays.", False)

    use: str | None = _key('Another spec to run in place: "blur.toml" or "std:gaussian".')

    for_: str | None = _key('A loop: "t in range(10)", "s in [1, 2, 4]" or "t in count()".', alias="for")
    body: list[TaskTable] | None = _key("The tasks of the loop.")
    until: Scalar = _key("An expression that ends the loop, tested after each pass.")
    every: Number = _key("Test `until` only after every so many passes, and after the last.")
    must_converge: bool = _key("Whether the run fails if the range ends before `until` holds.", True)

    @property
    def keys(self) -> set[str]:
        return {name.rstrip("_") for name in self.model_fields_set}

    @property
    def kinds(self) -> list[str]:
        keys = self.keys
        return [kind for kind in TASK_KINDS if kind in keys]


class DeviceTable(Table):
    """A filter on the machine's devices."""

    type: Literal["gpu", "cpu", "accelerator"] | None = _key("The kind of device.")
    name: str | None = _key("A part of the device's or its platform's name.")
    vendor: str | None = _key("A part of the vendor's name.")
    extensions: Texts = _key("Extensions that the device must have.")
    min_memory: Number = _key('The least global memory: bytes, or text such as "4 GiB".')
    index: Number = _key("Which of the matching devices to take, from 0.")


class Spec(Table):
    """An OpenCL task graph. It means what its tasks would do one after another."""

    version: Annotated[Literal[1], BeforeValidator(_no_lookalike)] = _key("The version of the spec format.", 1)
    description: str = _key("What the spec does.", "")
    params: dict[str, Param] = _key("Named values, which --set replaces.", {})
    kernels: dict[str, ProgramTable] = _key("OpenCL programs, by name.", {})
    buffers: dict[str, BufferTable] = _key("Arrays on the device, by name.", {})
    tasks: list[TaskTable] = _key("What to do, top to bottom.", [])
    devices: dict[str, DeviceTable] = _key('Device filters, by name. "default" serves tasks that name none.', {})
    batch: dict[str, Param] = _key('Keys whose values make items: "files", "slices", or a list to sweep.', {})
