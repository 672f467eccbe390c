"""Help and completion."""

import re
import shlex
import shutil

import pytest
from doc_pages import failure_of_command, help_of, shell
from support import ROOT

from pipeline.cli import COMMANDS


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_with_real_options(name, tmp_path):
    assert re.search(rf"^  {name} +\w", help_of(), re.MULTILINE)
    example = re.search(rf"Example:\s+pipeline\s+({name}\b.*?)\n\n", help_of(name), re.DOTALL)
    assert example, help_of(name)
    # Help is wrapped, also after a hyphen.
    command = " ".join(re.sub(r"-\n +", "-", example[1]).split())
    assert not failure_of_command("", command, "needs its files", tmp_path)
    shipped = [word for word in shlex.split(command) if re.fullmatch(r"specs/\w+\.toml", word)]
    assert [spec for spec in shipped if not (ROOT / spec).exists()] == []


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [("pipeline in", {"init", "inspect"}), ("pipeline run a.toml --no-fu", {"--no-fuse"}), ("pipeline zz", set())],
)
def test_bash_completes(typed, offered, tmp_path):
    script = f"""
        pipeline --show-completion > completion.sh
        source completion.sh || exit
        function=$(complete -p pipeline | sed 's/.*-F \\([^ ]*\\).*/\\1/')
        COMP_WORDS=({typed})
        COMP_CWORD={len(typed.split()) - 1}
        $function pipeline
        echo "${{COMPREPLY[@]}}"
    """
    result = shell(script, tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert set(result.stdout.split()) == offered
