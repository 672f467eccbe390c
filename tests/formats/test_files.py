import errno
import os
import subprocess
import sys

import numpy as np
import pytest

from pipeline.diagnostics import Problem
from pipeline.support.files import check_writable, read_text, replacing
from pipeline.support.temporaries import remove_leftovers


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_is_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    (tmp_path / "a").write_bytes(f"café €{line_end}end".encode(encoding))
    assert read_text(tmp_path / "a") == "café €\nend"


ODD_TEXTS = [
    "",
    "é",
    "Ã©",
    "µ°±",
    "\x01é",
    "+/v8 é",
    "# coding: latin-1 é",
    "╔═╗▓░",
    "🙂",
    "aБc中" * 999,
    "1\n" * 9999 + "é",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_valid_unicode_is_never_misread(tmp_path, encoding):
    random = np.random.default_rng(0)
    noise = ["".join(map(chr, random.integers(14, top, 6))) for top in (0x100, 0x800, 0xD800) for _ in range(50)]
    for text in ODD_TEXTS + noise:
        (tmp_path / "a").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "a") == text


def test_a_comment_in_another_code_page_does_not_spoil_the_code(tmp_path):
    (tmp_path / "a").write_bytes("// 合計、平均\nint a;".encode("shift-jis"))
    assert read_text(tmp_path / "a").endswith("\nint a;")


@pytest.mark.parametrize("content", [b"a\0b\0", b"\xff\xfea\0b", "a".encode("utf-32")])
def test_binary_and_cut_off_text_are_refused(tmp_path, content):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(Problem) as caught:
        read_text(tmp_path / "a")
    assert caught.value.code == "text-encoding"


def test_a_new_file_gets_its_folders_and_ordinary_permissions(tmp_path):
    path = tmp_path / "new" / "folder" / ("n" * 255)
    (tmp_path / "ordinary").touch()
    with replacing(path) as temporary:
        temporary.write_text("new")
        assert not path.exists()
    assert list(path.parent.iterdir()) == [path]
    assert path.stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_replacing_keeps_the_link_and_the_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o440)
    link.symlink_to(target)
    with replacing(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o440)


@pytest.mark.parametrize(
    ("failure", "raised"), [(OSError(errno.ENOSPC, "No space"), Problem), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failure_leaves_only_the_earlier_file(tmp_path, failure, raised):
    path = tmp_path / "a"
    path.write_text("old")
    with pytest.raises(raised), replacing(path) as temporary:
        temporary.write_text("half")
        raise failure
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_two_writers_do_not_mix(tmp_path):
    with replacing(tmp_path / "a") as first, replacing(tmp_path / "a") as second:
        first.write_text("first")
        second.write_text("second")
    assert (tmp_path / "a").read_text() == "first"


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with replacing(tmp_path / "pipe") as target:
        assert target == tmp_path / "pipe"
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize(
    ("name", "cause"),
    [("folder", "it is a folder"), ("file/sub/a", "file is a file"), ("new/" + "n" * 300, "too long")],
)
def test_an_impossible_output_is_found_early(tmp_path, name, cause):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(Problem, match=cause) as caught:
        check_writable(tmp_path / name)
    assert caught.value.code == "output-write"


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_folder_is_found_early(tmp_path):
    (tmp_path / "locked").mkdir(0o555)
    with pytest.raises(Problem, match="Permission denied"):
        check_writable(tmp_path / "locked" / "new" / "a")


def test_checking_leaves_nothing_behind(tmp_path):
    check_writable(tmp_path / "new" / "a.npy")
    assert not list(tmp_path.iterdir())


def test_only_the_leftovers_of_dead_processes_are_removed(tmp_path):
    dies = (
        "import os, pathlib, sys; from pipeline.support.files import replacing\n"
        "with replacing(pathlib.Path(sys.argv[1])): os._exit('numpy' in sys.modules)"
    )
    with replacing(tmp_path / "b") as mine:
        subprocess.run([sys.executable, "-c", dies, tmp_path / "a"], check=True)
        assert len(list(tmp_path.iterdir())) == 2
        remove_leftovers(tmp_path)
        assert list(tmp_path.iterdir()) == [mine]
        remove_leftovers(tmp_path, os.getpid())
        assert not mine.exists()
        mine.touch()
