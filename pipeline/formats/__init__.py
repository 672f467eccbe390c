"""Data files: one module or folder a format, each imported only when a file of that format is met."""

from pipeline.formats.base import DataPath, Extent, Header
from pipeline.formats.convert import convert_into
from pipeline.formats.reading import (
    StackReader,
    check_shape,
    files_behind,
    layout,
    plain_extent,
    probe,
    read,
    read_into,
)
from pipeline.formats.registry import known_format
from pipeline.formats.templates import TemplateReader, WrittenTemplates
from pipeline.formats.writing import Saving, StackWriter, check_storable, save

__all__ = [
    "DataPath",
    "Extent",
    "Header",
    "Saving",
    "StackReader",
    "StackWriter",
    "TemplateReader",
    "WrittenTemplates",
    "check_shape",
    "check_storable",
    "convert_into",
    "files_behind",
    "known_format",
    "layout",
    "plain_extent",
    "probe",
    "read",
    "read_into",
    "save",
]
