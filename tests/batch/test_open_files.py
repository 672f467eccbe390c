"""The few files that a batch keeps open."""

from io import BytesIO

from pipeline.batch.files.stacks import OpenFiles


def test_a_file_is_not_closed_while_it_is_in_use():
    files, others = OpenFiles(), []
    with files.using("slow", BytesIO) as slow:
        for number in range(200):
            with files.using(number, BytesIO) as other:
                others.append(other)
        assert not slow.closed
    assert sum(not other.closed for other in others) <= 64
    files.close()
    assert all(file.closed for file in [slow, *others])
