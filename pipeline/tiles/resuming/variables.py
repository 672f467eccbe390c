"""Host variables as JSON, each with its exact type and bits."""

from __future__ import annotations

from typing import Any

import numpy as np


def to_json(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        kind = "array" if isinstance(value, np.ndarray) else "scalar"
        return {kind: value.tobytes().hex(), "dtype": value.dtype.str, "shape": list(value.shape)}
    if isinstance(value, float | complex):
        return {"number": to_json(np.array(value))}
    if isinstance(value, tuple):
        return {"tuple": [to_json(each) for each in value]}
    return [to_json(each) for each in value] if isinstance(value, list) else value


def from_json(stored: Any) -> Any:
    match stored:
        case {"array": content, "dtype": dtype, "shape": shape}:
            return np.frombuffer(bytes.fromhex(content), dtype).reshape(shape).copy()
        case {"scalar": content, "dtype": dtype}:
            return np.frombuffer(bytes.fromhex(content), dtype)[0]
        case {"number": array}:
            return from_json(array).item()
        case {"tuple": values}:
            return tuple(map(from_json, values))
        case list():
            return list(map(from_json, stored))
    return stored
