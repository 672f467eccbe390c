"""Follows a page of the manual as a reader would, in a scratch folder with copies of specs/ and kernels/.

- A first-line comment such as `# blur.toml` or `// blur.cl` saves the block as that file.
- A toml block must pass `check`, and is run if its inputs and devices exist. A python block is run.
  If the first line is `# fragment`, it is only parsed, and a toml block must have only known keys.
- In a sh block, each `pipeline` line must succeed. After `# fails` it must not, and after `# needs ...`
  only its options are checked.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import traceback
from dataclasses import dataclass
from functools import cache
from textwrap import dedent

from support import ROOT, cli

import pipeline
from pipeline.cli import COMMANDS
from pipeline.frontend.spec.loading import load_spec
from pipeline.runtime.device.devices import all_devices

FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#|//) (\w[\w./-]*\.\w+)$")
COMMAND = re.compile(r"(?:\$ )?((?:\w+=\S+ +)*)(?:\S*/)?pipeline( .*)?$")
ABSENT = re.compile(r"\[(input-missing|no-device|batch-empty)\]")
OPTIONAL_MODULES = ("dask", "distributed", "h5py", "scipy", "imagecodecs")
# A fragment may be a whole spec's keys, or what stands under one of these.
FRAGMENT_HEADS = ("[[tasks]]", "[buffers]", "[buffers.a]", "[kernels.a]", "[devices.a]")


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    text: str

    @property
    def file(self):
        named = FILE_NAME.match(self.text.partition("\n")[0])
        return named and named[1]

    @property
    def is_fragment(self):
        return self.text.startswith("# fragment")


class Broken(Exception):
    pass


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    return [Block(text.count("\n", 0, match.start()) + 1, match[2], dedent(match[3])) for match in FENCE.finditer(text)]


def shell(script, folder):
    """Runs bash with a `pipeline` on its path, which an uninstalled clone does not have."""
    launcher = folder / ".bin" / "pipeline"
    launcher.parent.mkdir(exist_ok=True)
    launcher.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m pipeline "$@"\n')
    launcher.chmod(0o755)
    environment = {
        **os.environ,
        "PATH": f"{launcher.parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
    }
    arguments = ["bash", "-o", "pipefail", "-c", script]
    return subprocess.run(
        arguments, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600
    )


@cache
def help_of(*command):
    result = cli(*command, "--help", cwd=ROOT)
    assert result.returncode == 0, result.stderr
    return result.stdout


def failures_of(page, folder):
    """What goes wrong on the page. `folder` must be the working directory."""
    for name in ("specs", "kernels"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("out", "__pycache__"))
    blocks, variables, failures = blocks_of(page), {"__name__": "__main__"}, []
    # A spec may stand above its kernels.
    for block in reversed(blocks):
        if block.file and block.language != "toml":
            save(block, folder / block.file)
    for block in blocks:
        try:
            if block.file:
                save(block, folder / block.file)
            if block.language == "toml":
                try_spec(block, folder)
            elif block.language == "python":
                try_python(block, variables)
            elif block.language in ("sh", "bash", "console"):
                try_commands(block, folder)
        except Broken as broken:
            failures.append(f"{page.name}:{block.line}: {broken}")
    return failures


def save(block, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(block.text, encoding="utf-8")


def try_spec(block, folder):
    try:
        data = tomllib.loads(block.text)
    except tomllib.TOMLDecodeError as error:
        raise Broken(f"not TOML: {error}") from None
    path = folder / (block.file or f"{'specs/' if '../kernels/' in block.text else ''}line_{block.line}.toml")
    if path.name == "pyproject.toml":
        return
    if block.is_fragment:
        try_fragment(block, path)
        return
    save(block, path)
    if errors := [str(each) for each in pipeline.check(path) if each.severity == "error"]:
        raise Broken("\n".join(errors))
    has_expect = any("expect" in buffer for buffer in data.get("buffers", {}).values())
    for command in ("run", "test") if has_expect else ("run",):
        result = shell(f"pipeline {command} {shlex.quote(str(path))}", folder)
        if ABSENT.search(result.stderr):
            break
        if result.returncode:
            raise Broken(f"{command} failed:\n{result.stdout}{result.stderr}")
    if not block.file:
        path.unlink()


def try_fragment(block, path):
    def problems(head):
        path.write_text(f"{head}\n{block.text}", encoding="utf-8")
        try:
            tomllib.loads(path.read_text(encoding="utf-8"))
            return list(map(str, load_spec(path).diagnostics))
        except tomllib.TOMLDecodeError as error:
            return [str(error)]
        finally:
            path.unlink()

    if problems("") and all(map(problems, FRAGMENT_HEADS)):
        raise Broken("\n".join(problems("")))


def try_python(block, variables):
    try:
        code = compile(block.text, f"block at line {block.line}", "exec")
        if not block.is_fragment:
            exec(code, variables)
    except Exception as error:
        if not (isinstance(error, ModuleNotFoundError) and error.name in OPTIONAL_MODULES):
            raise Broken(traceback.format_exc()) from None


def try_commands(block, folder):
    failures = []
    for line in block.text.replace("\\\n", " ").splitlines():
        if match := COMMAND.match(line.strip()):
            settings, rest = match[1], match[2] or ""
            command, _, remark = (part.strip() for part in rest.partition(" # "))
            if failure := failure_of_command(settings, command, remark, folder):
                failures.append(f"pipeline {command}: {failure}")
    if failures:
        raise Broken("\n".join(failures))


def failure_of_command(settings, command, remark, folder):
    words = shlex.split(re.split(r" [|>&;]", command)[0])
    name = [word for word in words[:1] if not word.startswith("-")]
    if not set(name) <= set(COMMANDS):
        return "no such command"
    # The first would change the reader's shell profile.
    lacks_simulator = "--sanitize" in words and not any(device.is_simulator for device in all_devices())
    if "--install-completion" in words or lacks_simulator or re.search(r"(^|[;,:] )needs ", remark):
        known = re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", help_of(*name).partition("Options:")[2])
        unknown = [word for word in words if re.match(r"--?[A-Za-z]", word) and word.partition("=")[0] not in known]
        return unknown and f"no such option: {unknown}"
    if name == ["tune"] and "--time-limit" not in command:
        command = command.replace("tune", "tune --time-limit 3", 1)
    result = shell(f"{settings}pipeline {command}", folder)
    if re.search(r"(^|[;,:] )fails\b", remark):
        if re.search(r"Traceback \(most|No such option", result.stderr) or result.returncode not in (1, 2):
            return f"should fail with a message, but gave status {result.returncode}\n{result.stderr}"
        return None
    return result.returncode and f"status {result.returncode}\n{result.stdout[-2000:]}{result.stderr[-2000:]}"
