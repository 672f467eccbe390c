"""Data files: one module or folder a format, each imported only when a file of that format is met."""

from pipeline.formats.base import DataPath, Extent, Header, Storage
from pipeline.formats.calibration import Calibration
from pipeline.formats.convert import convert_into
from pipeline.formats.reading import (
    StackReader,
    check_shape,
    files_behind,
    is_present,
    layout,
    open_array,
    plain_extent,
    probe,
    read,
    read_into,
    slice_axis,
)
from pipeline.formats.registry import known_format
from pipeline.formats.templates import TemplateReader, WrittenTemplates
from pipeline.formats.writing import Saving, StackWriter, check_destination, check_storable, save

__all__ = [
    "Calibration",
    "DataPath",
    "Extent",
    "Header",
    "Saving",
    "StackReader",
    "StackWriter",
    "Storage",
    "TemplateReader",
    "WrittenTemplates",
    "check_destination",
    "check_shape",
    "check_storable",
    "convert_into",
    "files_behind",
    "is_present",
    "known_format",
    "layout",
    "open_array",
    "plain_extent",
    "probe",
    "read",
    "read_into",
    "save",
    "slice_axis",
]
