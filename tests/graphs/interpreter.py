"""What a generated spec means: its tasks one after another, in NumPy. Nothing of the product is used."""

import numpy as np
from graphs.generator import PARTS

_FUNCTIONS = {"sum": np.sum, "min": np.min, "max": np.max}


def interpret(spec, inputs, params=None):
    """The outputs of one run."""
    names = {name: array.copy() for name, array in inputs.items()}
    for name, value in (spec["params"] | (params or {})).items():
        names[name] = _value(value, names)
    for name, buffer in spec["buffers"].items():
        if name not in inputs:
            names[name] = _initial(buffer, names)
    _run(spec["tasks"], names)
    return {name: names[name] for name, buffer in spec["buffers"].items() if buffer.get("output")}


def shape_of(buffer, names):
    if "like" in buffer:
        return names[buffer["like"]].shape
    sizes = buffer["shape"]
    return tuple(_value(size, names) for size in (sizes if isinstance(sizes, list) else [sizes]))


def _initial(buffer, names):
    shape = shape_of(buffer, names)
    if "random" in buffer:
        rng = np.random.default_rng(buffer["random"]["seed"])
        return rng.integers(0, buffer["random"]["high"], shape).astype(np.uint32)
    return np.full(shape, _value(buffer.get("fill", 0), {"i": np.indices(shape)[0]})).astype(np.uint32)


def _value(expression, names):
    value = eval(str(expression), dict(_FUNCTIONS), names)
    return value.item() if isinstance(value, np.generic) else value


def _run(tasks, names):
    for task in tasks:
        if not _value(task.get("when", True), names):
            continue
        args = {name: _value(expression, names) for name, expression in task.get("args", {}).items()}
        if "kernel" in task:
            _launch(task["kernel"], **args)
        elif "compute" in task:
            for statement in task["compute"].splitlines():
                _assign(*statement.split(" = "), names)
        elif "swap" in task:
            first, second = task["swap"]
            names[first], names[second] = names[second], names[first]
        elif "let" in task:
            for name, expression in task["let"].items():
                names[name] = _value(expression, names)
        elif "python" in task:
            args["dst"][:] = args["dst"] * 7 + args["src"] + args["k"]
        elif "use" in task:
            args["y"][:] = interpret(PARTS[task["use"]], {"x": args["x"]}, {"k": args["k"]})["y"]
        else:
            _loop(task, names)


def _assign(target, expression, names):
    value = np.array(_value(expression, names), np.uint64).astype(np.uint32)
    exec(f"{target}{'' if target.endswith(']') else '[:]'} = value", {"value": value}, names)


def _launch(kernel, dst, src=None, a=None, b=None, k=None, idle=None):
    if kernel == "blend":
        dst[:] = a * 3 + b + k
    elif kernel == "bump":
        dst[:] = dst * 5 + k
    elif kernel == "odd":
        dst[:] = np.where(src & 1, src, dst)
    elif kernel == "flip":
        dst[:] = src[::-1] + 1
    else:
        dst[:1] += src[::64].sum(dtype=np.uint32)


def _loop(task, names):
    index, values = task["for"].split(" in ")
    for passes, value in enumerate(_value(values, names), 1):
        names[index] = value
        _run(task["body"], names)
        if passes % task.get("every", 1) == 0 and _value(task.get("until", False), names):
            return
