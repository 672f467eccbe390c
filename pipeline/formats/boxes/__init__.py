"""Files that are read and written by region. Host memory depends on the box, never on the volume."""

from pipeline.formats.boxes.opening import array_boxes, check_by_boxes, open_boxes, unpacked_bytes
from pipeline.formats.boxes.publishing import disk_bytes, publish
from pipeline.formats.boxes.readers import BoxReader, FlatBox
from pipeline.formats.boxes.writer import BoxWriter
from pipeline.formats.cutting import Box

__all__ = [
    "Box",
    "BoxReader",
    "BoxWriter",
    "FlatBox",
    "array_boxes",
    "check_by_boxes",
    "disk_bytes",
    "open_boxes",
    "publish",
    "unpacked_bytes",
]
