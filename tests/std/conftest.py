import json

import pytest
from support import run_spec


def _toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value)


@pytest.fixture
def device():
    """What `library` runs on. A module may choose another than the default."""
    return


@pytest.fixture
def library(tmp_path, device):
    """Call a step of the library on arrays. Gives `dst`, or a tuple if more outputs are named."""

    def call(step, src, dtype=None, outputs=("dst",), **arguments):
        arrays = {"src": src} | {name: value for name, value in arguments.items() if hasattr(value, "shape")}
        buffers = {name: {"input": True} for name in arrays} | {name: {"output": True} for name in outputs}
        if dtype:
            buffers["dst"]["dtype"] = dtype
        lines = ["[buffers]", *(f"{name} = {_toml(keys)}" for name, keys in buffers.items())]
        lines += ["[[tasks]]", f'use = "std:{step}"', f"args = {_toml(arguments | {name: name for name in buffers})}"]
        results = run_spec(tmp_path, "\n".join(lines), arrays, device=device)
        return results["dst"] if len(outputs) == 1 else tuple(results[name] for name in outputs)

    return call


@pytest.fixture
def library_calls(tmp_path, device):
    """Make many calls in one spec, which builds each program once. Gives each `dst`.

    A call is a step, its `src` and its other arguments. `output` is the dtype of `dst`, as in SciPy.
    """

    def call_all(calls, **options):
        arrays, buffers, tasks = {}, {}, []
        for number, (step, src, arguments) in enumerate(calls):
            args = {"src": src, "dst": f"dst{number}", **arguments}
            output = args.pop("output", None)
            buffers[args["dst"]] = {"output": True} | ({"dtype": output} if output else {})
            for name in [name for name, value in args.items() if hasattr(value, "shape")]:
                arrays[f"{name}{number}"], args[name] = args[name], f"{name}{number}"
                buffers[args[name]] = {"input": True}
            tasks.append(f'[[tasks]]\nuse = "std:{step}"\nargs = {_toml(args)}')
        text = "\n".join(["[buffers]", *(f"{name} = {_toml(keys)}" for name, keys in buffers.items()), *tasks])
        results = run_spec(tmp_path, text, arrays, device=device, **options)
        return [results[f"dst{number}"] for number in range(len(calls))]

    return call_all
