"""Every mistake that a few fixed edits can make. They go by the text alone, and ask no analysis."""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from itertools import combinations, zip_longest
from typing import Any, NamedTuple

from benchmarks.mutants.originals import Specimen, Table, tasks_in
from pipeline.frontend.opencl_c import read_program
from pipeline.ir.kernels import Source
from pipeline.scaffold.toml_text import inline

_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")
_OFF_BY_ONE = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}

Edits = Iterator[tuple[str, Specimen]]


class Mutant(NamedTuple):
    original: str
    kind: str
    change: str
    specimen: Specimen


def sizes(specimen: Specimen) -> Edits:
    for name, buffer in specimen.spec["buffers"].items():
        for shape in _resized(buffer.get("shape", []), "({}) - 1", "({}) // 2"):
            changed = deepcopy(specimen)
            changed.spec["buffers"][name]["shape"] = shape
            yield f"{name}: shape = {inline(shape)}", changed
    for number, task in _launches(specimen):
        arguments = task.get("args")
        for name, value in arguments.items() if isinstance(arguments, dict) else ():
            for (count,) in _resized(value["local"], "({}) - 1", "({}) // 2") if isinstance(value, dict) else ():
                yield _with_keys(specimen, number, {"args": arguments | {name: {"local": count}}})
    for declaration in _matches(specimen, r"^\s*(local )?(float|int|uint|uchar)\d* \w+\[[^=;]*"):
        for size in re.finditer(r"(?<=\[)[^\]]+", declaration[0]):
            start = declaration.start() + size.start()
            yield _with_text(specimen, start, start + len(size[0]), f"{size[0]} - 1")
    for macro in _matches(specimen, r"^#define \w+ (\d+)"):
        for value in (int(macro[1]) // 2, int(macro[1]) * 2):
            yield _with_text(specimen, *macro.span(1), str(value))


def bounds(specimen: Specimen) -> Edits:
    for comparison in _matches(specimen, r"(?<= )[<>]=?(?= )"):
        yield _with_text(specimen, *comparison.span(), _OFF_BY_ONE[comparison[0]])
    for step in _matches(specimen, r" [-+] 1\b(?!\.)"):
        yield _with_text(specimen, *step.span(), "")
    for number, task in enumerate(tasks_in(specimen.spec["tasks"])):
        if loop := re.fullmatch(r"(\w+) in range\((.*)\)", task.get("for", "")):
            given = loop[2].split(", ")
            start, stop, by = ["0", *given, "1"] if len(given) == 1 else [*given, "1"][:3]
            for wider in (f"{start} - ({by}), {stop}", f"{start}, {stop} + ({by})"):
                yield _with_keys(specimen, number, {"for": f"{loop[1]} in range({wider}, {by})"})


def ranges(specimen: Specimen) -> Edits:
    for number, task in _launches(specimen):
        whole = _listed(task["global"])
        for axis, group in enumerate(_listed(task.get("local", [1] * len(whole)))):
            for size in (f"({whole[axis]}) + {group}", f"({whole[axis]}) - {group}", f"({whole[axis]}) * 2"):
                yield _with_keys(specimen, number, {"global": _replaced(whole, axis, size)})
        if whole != whole[::-1]:
            yield _with_keys(specimen, number, {"global": whole[::-1]})


def group_sizes(specimen: Specimen) -> Edits:
    for number, task in _launches(specimen):
        if "local" in task:
            yield _with_keys(specimen, number, {"local": None})
        for local in _resized(task.get("local", []), "({}) * 2", "({}) // 2"):
            whole = [f"round_up({size}, {group})" for size, group in zip(_listed(task["global"]), local, strict=True)]
            yield _with_keys(specimen, number, {"local": local, "global": whole})


def swapped_arguments(specimen: Specimen) -> Edits:
    """Only two of one type, since no compiler would take others."""
    kernels = read_program(Source(specimen.source), None).kernels
    for number, task in _launches(specimen):
        parameters, given = kernels[task["kernel"]].parameters, task.get("args", {})
        if isinstance(given, list):
            given = {parameter.name: value for parameter, value in zip(parameters, given, strict=True)}
        for first, second in combinations(parameters, 2):
            if (first.kind, first.type) == (second.kind, second.type):
                a, b = first.name, second.name
                yield _with_keys(specimen, number, {"args": given | {a: given.get(b, b), b: given.get(a, a)}})


def removed_barriers(specimen: Specimen) -> Edits:
    for barrier in _matches(specimen, r"\bbarrier\([^)]*\)"):
        yield _with_text(specimen, *barrier.span(), "")


def removed_guards(specimen: Specimen) -> Edits:
    """A whole condition, one of its terms, or a `min`, `max` or `clamp`."""
    code = _without_comments(specimen.source)
    for call in _matches(specimen, r"\b(if|min|max|clamp) ?\("):
        start, stop = call.end(), _closing(code, call.end())
        if call[1] != "if":
            yield _with_text(specimen, call.start(), stop + 1, f"({_split(code[start:stop], ',')[0]})")
            continue
        leaves = re.match(r"\s*(return|continue|break)\b", code[stop + 1 :])
        yield _with_text(specimen, start, stop, "0" if leaves else "1")
        operator = " || " if _split(code[start:stop], " || ")[1:] else " && "
        terms = _split(code[start:stop], operator)
        for kept in combinations(terms, len(terms) - 1) if terms[1:] else ():
            yield _with_text(specimen, start, stop, operator.join(kept))


MUTATORS: dict[str, Callable[[Specimen], Edits]] = {
    "size": sizes,
    "bound": bounds,
    "range": ranges,
    "group size": group_sizes,
    "argument swapped": swapped_arguments,
    "barrier removed": removed_barriers,
    "guard removed": removed_guards,
}


def shuffled_mutants(specimens: dict[str, Specimen], seed: int) -> list[Mutant]:
    """All of them. The kinds take turns, and within a kind the originals do, so that any start is a fair sample."""
    shuffler, by_kind = random.Random(seed), []
    for kind, mutator in MUTATORS.items():
        found = [[Mutant(name, kind, *edit) for edit in mutator(specimen)] for name, specimen in specimens.items()]
        for each in (*found, found):
            shuffler.shuffle(each)
        by_kind.append(_in_turns(found))
    return _in_turns(by_kind)


def _in_turns(lists: Sequence[list[Mutant]]) -> list[Mutant]:
    return [mutant for turn in zip_longest(*lists) for mutant in turn if mutant]


def _launches(specimen: Specimen) -> Iterator[tuple[int, Table]]:
    return ((number, task) for number, task in enumerate(tasks_in(specimen.spec["tasks"])) if "kernel" in task)


def _with_keys(specimen: Specimen, number: int, keys: Table) -> tuple[str, Specimen]:
    changed = deepcopy(specimen)
    task = list(tasks_in(changed.spec["tasks"]))[number]
    task.update(keys)
    for key in (key for key, value in keys.items() if value is None):
        del task[key]
    said = ", ".join(f"no {key}" if value is None else f"{key} = {inline(value)}" for key, value in keys.items())
    return f"task {number + 1} ({task.get('kernel', 'a loop')}): {said}", changed


def _with_text(specimen: Specimen, start: int, stop: int, text: str) -> tuple[str, Specimen]:
    source, line = specimen.source[:start] + text + specimen.source[stop:], specimen.source.count("\n", 0, start)
    return f"line {line + 1}: {source.splitlines()[line].strip()}", specimen._replace(source=source)


def _matches(specimen: Specimen, pattern: str) -> Iterator[re.Match[str]]:
    return re.finditer(pattern, _without_comments(specimen.source), re.MULTILINE)


def _without_comments(source: str) -> str:
    return _COMMENT.sub(lambda comment: " " * len(comment[0]), source)


def _closing(code: str, start: int) -> int:
    depth = 1
    for bracket in re.compile(r"[()]").finditer(code, start):
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            return bracket.start()
    raise ValueError("a bracket is not closed")


def _split(text: str, separator: str) -> list[str]:
    """Outside brackets only."""
    parts: list[str] = []
    for piece in text.split(separator):
        is_open = parts and len(re.findall(r"[(\[]", parts[-1])) > len(re.findall(r"[)\]]", parts[-1]))
        parts.append(parts.pop() + separator + piece if is_open else piece)
    return parts


def _resized(given: Any, *forms: str) -> Iterator[list[Any]]:
    whole = _listed(given)
    for axis, size in enumerate(whole):
        yield from (_replaced(whole, axis, form.format(size)) for form in forms if size != 1)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _replaced(values: list[Any], index: int, value: Any) -> list[Any]:
    return [*values[:index], value, *values[index + 1 :]]
