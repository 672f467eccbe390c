"""Which files a source could include, found without a parser."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from pipeline.frontend.opencl_c.directives import directives, expansions, macro_bodies
from pipeline.frontend.opencl_c.options import options_of
from pipeline.ir.kernels import Source

_INCLUDING = ("include", "include_next", "import")
_HEADER_NAME = re.compile(r'"([^"]+)"|<([^>]+)>')
_BARE_PATH = re.compile(r"[\w./-]+")


def header_files(source: Source) -> tuple[str, ...]:
    """Every existing file that could be included, whichever way the `#if`s go."""
    return tuple(path for path, content in search(source).items() if content is not None)


def search(source: Source) -> dict[str, bytes | None]:
    """Every path at which a compiler could look for a header, and what is there now."""
    options = options_of(source)
    contents: dict[str, bytes | None] = {}
    found_in = {"": directives(source.text)}  # by the real path, so that cycles end
    folders = {"": options.include}
    growing = True
    # A later header may define the macro that an earlier `#include` names, so scan until nothing is new.
    while growing:
        growing = False
        bodies = macro_bodies((each for found in found_in.values() for each in found), options.macros)
        for file, found in list(found_in.items()):
            for path in _candidates(found, folders[file], bodies):
                if path in contents:
                    continue
                contents[path] = content = content_of(path)
                if content is None:
                    continue
                folder, name = os.path.split(path)
                identity = os.path.join(os.path.realpath(folder), name)
                if identity not in found_in:
                    found_in[identity] = directives(content.decode(errors="replace"))
                    folders[identity] = (folder, *options.include)
                    growing = True
    return contents


def hidden_headers(source: Source) -> dict[str, str]:
    """The headers, by the name written, that a different file in the working directory would stand in for.

    Drivers look there before the folders that they are given, though after an including header's own.
    """
    options = options_of(source)
    texts = {"": source.text} | {path: text.decode(errors="replace") for path, text in search(source).items() if text}
    found_in = {path: directives(text) for path, text in texts.items()}
    bodies = macro_bodies((each for found in found_in.values() for each in found), options.macros)
    hidden = {}
    for includer, found in found_in.items():
        for operand in (rest.replace("\0", "") for keyword, rest in found if keyword in _INCLUDING):
            for name in _header_names(operand, bodies):
                beside = os.path.join(os.path.dirname(includer), name)
                if includer and not operand.startswith("<") and os.path.isfile(beside):
                    continue
                meant = next(filter(os.path.isfile, (os.path.join(folder, name) for folder in options.include)), None)
                if meant and os.path.isfile(name) and not os.path.samefile(name, meant):
                    hidden[name] = meant
    return hidden


def rivals(headers: Iterable[str], include: Iterable[str]) -> set[str]:
    """The paths at which a new file could be found in place of one of `headers`."""
    headers = list(headers)
    folders = {os.path.abspath(folder) for folder in include}
    folders.update(os.path.dirname(header) for header in headers)
    names = {os.path.relpath(header, folder) for header in headers for folder in folders}
    return {tidy_path(os.path.join(folder, name)) for folder in folders for name in names}


def content_of(path: str) -> bytes | None:
    """A regular file's bytes. Anything else, such as a pipe, could block for ever."""
    try:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read()
    except OSError:
        pass
    return None


def could_block(path: str) -> bool:
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def tidy_path(path: str) -> str:
    """An absolute path without `..`, which behind a symbolic link is not the folder written before it."""
    folder, name = os.path.split(path)
    if os.pardir in folder.split(os.sep):
        return os.path.join(os.path.realpath(folder), name)
    return os.path.abspath(path)


def _candidates(
    found: list[tuple[str, str]], folders: tuple[str, ...], bodies: Mapping[str, list[str]]
) -> Iterator[str]:
    for keyword, rest in found:
        if keyword in _INCLUDING or "__has_include" in rest:
            for name in _header_names(rest.replace("\0", ""), bodies):
                for folder in ("",) if os.path.isabs(name) else folders:
                    yield tidy_path(os.path.join(folder, name))


def _header_names(operand: str, bodies: Mapping[str, list[str]]) -> Iterator[str]:
    if written := _HEADER_NAME.match(operand):
        yield written[1] or written[2]
        return
    for text in expansions(operand, bodies):
        for quoted, bracketed in _HEADER_NAME.findall(text):
            yield quoted or bracketed
        # A macro may make a string of a bare name: `#include QUOTE(filters.h)`.
        yield from _BARE_PATH.findall(text)
