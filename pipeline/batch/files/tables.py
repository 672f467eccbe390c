"""A table that gathers the rows of every item. Each item's rows are a file of their own, which `--resume` can keep."""

from __future__ import annotations

from collections.abc import Iterator

from pipeline import formats
from pipeline.formats import DataPath
from pipeline.formats.tables.gathering import write_gathered
from pipeline.ir.batch import Batch, Item
from pipeline.support.dtypes import Array
from pipeline.support.files import replacing, write_errors


def publish_table(batch: Batch, output: str, table: DataPath, named: Item) -> None:
    """`named` holds the keys that the table's path names."""
    rows = batch.outputs[output].of_each_item
    assert rows is not None
    share = batch.where(named)

    def parts() -> Iterator[tuple[Item, Array]]:
        return ((item, formats.read(rows.at(item))) for item in share.items())

    with write_errors(table.file):
        with replacing(table.file) as temporary:
            write_gathered(table, temporary, parts)
        folder = rows.at(share.first).file.parent
        if sum(1 for _ in folder.iterdir()) > share.count:  # some are of items that are gone
            for file in set(folder.iterdir()) - {rows.at(item).file for item in share.items()}:
                file.unlink(missing_ok=True)
