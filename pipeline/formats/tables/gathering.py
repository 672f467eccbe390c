"""One table from many parts, each with the values of some keys before its rows. One part is in memory at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from pipeline.diagnostics import Problem, listing
from pipeline.formats.base import DataPath, OutputArray
from pipeline.formats.npy import header_bytes
from pipeline.formats.tables.columns import CELLS_A_WRITE, SEPARATORS, column_blocks, row_texts
from pipeline.formats.tables.names import header_line, text_cell
from pipeline.support.dtypes import Array, DType, Shape

Parts: TypeAlias = Callable[[], Iterable[tuple[Mapping[str, Any], Array]]]
_MOST_COLUMNS = 16_384  # as many as a spreadsheet holds


def check_gatherable(path: DataPath, dtype: DType, shape: Shape) -> None:
    if path.file.suffix.lower() not in (*SEPARATORS, ".npy"):
        raise Problem("output-format", f"{path} cannot hold a gathered table", "write a .csv, .tsv or .npy file")
    if dtype.kind == "c" or len(shape) > (1 if dtype.names else 2):
        message = f"gather takes rows of real numbers, and not {dtype} {list(shape)}"
        raise Problem("output-format", message, "make it a table of rows and columns, or stack it with slice")
    if len(shape) == 2 and not 0 < shape[1] <= _MOST_COLUMNS:
        message = f"gather takes 1 to {_MOST_COLUMNS:,} columns, and not {shape[1]:,}"
        raise Problem("output-format", message, "stack it with slice")


def as_rows(name: str, array: Array, columns: Sequence[str]) -> Array:
    """Records with a field for each column. Columns that have no names are named after the buffer."""
    names, blocks = column_blocks(OutputArray(DataPath(name), array, columns))
    values = [column for block in blocks for column in block.T]
    names = names or ([name] if len(values) == 1 else [f"{name}_{at}" for at in range(len(values))])
    if len(set(names)) < len(names) or "" in names:
        raise Problem("output-format", f'the columns of "{name}" are {listing(names)}', "give each a name of its own")
    rows = np.empty(len(blocks[0]), [(column, each.dtype) for column, each in zip(names, values, strict=True)])
    for column, each in zip(names, values, strict=True):
        rows[column] = each
    return rows


def write_gathered(path: DataPath, temporary: Path, parts: Parts) -> None:
    count, dtype = _extent(path, parts)
    if separator := SEPARATORS.get(path.file.suffix.lower()):
        _write_text(temporary, parts, dtype.names or (), separator)
        return
    with temporary.open("wb") as file:
        file.write(header_bytes(dtype, (count,)))
        for keys, rows in parts():
            whole = np.empty(len(rows), dtype)
            for name in dtype.names or ():
                whole[name] = _plain(keys[name]) if name in keys else rows[name]
            file.write(whole.tobytes())


def _plain(value: Any) -> Any:
    return str(list(value)) if isinstance(value, tuple) else value


def _extent(path: DataPath, parts: Parts) -> tuple[int, DType]:
    """The number of rows, and a type that holds them all."""
    count, types, first = 0, dict[str, DType](), None
    for keys, rows in parts():
        names = rows.dtype.names or ()
        first = first or (keys, names)
        if names != first[1]:
            message = f"{path} gets the columns {listing(first[1])} from {_label(first[0])}, "
            message += f"and {listing(names)} from {_label(keys)}"
            raise Problem("output-format", message, "gather only items that give the same columns")
        if clash := keys.keys() & set(names):
            raise Problem("name-clash", f'"{min(clash)}" is both a batch key and a column', "rename one of them")
        own = {name: np.asarray(_plain(value)).dtype for name, value in keys.items()}
        own |= {name: rows.dtype[name] for name in names}
        types = own if not types or own == types else {name: np.result_type(types[name], own[name]) for name in own}
        count += len(rows)
    return count, np.dtype(list(types.items()))


def _label(keys: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in keys.items())


def _write_text(temporary: Path, parts: Parts, names: Sequence[str], separator: str) -> None:
    step = max(1, CELLS_A_WRITE // len(names))
    with temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.write(header_line(names, separator) + "\n")
        for keys, rows in parts():
            start = "".join(_cell(_plain(value)) + separator for value in keys.values())
            for at in range(0, len(rows), step):
                columns = [row_texts(rows[name][at : at + step, None], separator) for name in rows.dtype.names or ()]
                file.writelines(start + separator.join(cells) + "\n" for cells in zip(*columns, strict=True))


def _cell(value: Any) -> str:
    return text_cell(value) if isinstance(value, str) else repr(int(value) if isinstance(value, bool) else value)
