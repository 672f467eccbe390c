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
