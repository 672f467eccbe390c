"""The pictures of a TIFF file, in the order of its pages, each described by its own tags.

tifffile's series will not do for that. They take most pages to be like the first, group pages by their compression,
and believe a description that an editor has left behind.
"""

from __future__ import annotations

import json
import math
import struct
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal, TypeAlias

from tifffile import COMPRESSION, TIFF, TiffFile, TiffFileError, TiffFrame, TiffPage

from pipeline.diagnostics import Problem, listing
from pipeline.formats.base import DataPath, check_length, unreadable
from pipeline.formats.notes import note_once
from pipeline.support.files import file_version

Page: TypeAlias = Any  # a TiffPage, or a TiffFrame that shares the tags of its `keyframe`
_Entry: TypeAlias = tuple[int, int, int, bytes]  # a tag's code, type, count, and value or the value's place

_DESCRIPTION, _STRIP_OFFSETS, _STRIP_BYTE_COUNTS, _STK_PLANES = 270, 273, 279, 33629
_PLACE_TAGS = {_STRIP_OFFSETS, _STRIP_BYTE_COUNTS, 324, 325}
_LAYOUT_TAGS = {
    TIFF.TAGS[name]
    for name in (
        *("NewSubfileType", "SubfileType", "SubIFDs", "ImageWidth", "ImageLength", "ImageDepth"),
        *("BitsPerSample", "SampleFormat", "SamplesPerPixel", "ExtraSamples", "PlanarConfiguration"),
        *("RowsPerStrip", "TileWidth", "TileLength", "TileDepth", "FillOrder", "Predictor", "Compression"),
        *("PhotometricInterpretation", "YCbCrSubSampling", "JPEGTables", "T4Options"),
    )
}
_NEEDED_TAGS = _LAYOUT_TAGS | _PLACE_TAGS | {_DESCRIPTION, _STK_PLANES}
_INTEGER_BYTES = {3: 2, 4: 4, 16: 8}
# The most that any of the usual codecs shrinks a page by; Zstandard on zeros comes closest.
_BEST_RATIO = 50_000
_HARMLESS_BYTES = 1 << 28  # some codecs keep a blank page of any size in a few bytes


def own_pictures(path: DataPath, file: TiffFile) -> list[Page]:
    """All pictures but thumbnails and masks, or those of the series that `path` names.

    They are of one type and shape, and their data is within the file.
    """
    pages = [page for page in _pages(path, file) if page.keyframe.size]
    if path.member is not None:
        pages = _of_series(path, file, pages, int(path.member))
    if not pages:
        raise _damaged(path, "it has no page")
    planes = _with_unlisted_planes(path, file, pages)
    try:
        pictures = _without_thumbnails(path, planes)
    except Problem:
        if path.member is not None or not _has_described_series(file):
            raise
        message = f"{path} holds {len(file.series)} series that differ, and the first is read"
        note_once(message, f'pick one, as in "{path.file.name}::1"', file_version(path.file))
        return own_pictures(DataPath(path.file, "0"), file)
    for layout in {id(page.keyframe): page.keyframe for page in pictures}.values():
        _check_decodable(path, layout)
    for number, page in enumerate(pictures, 1):
        _check_whole(path, number, page, file.filehandle.size)
    return pictures


def _has_described_series(file: TiffFile) -> bool:
    return file.is_ome and len(file.series) > 1 and all(series.kind == "ome" for series in file.series)


def _of_series(path: DataPath, file: TiffFile, pages: list[Page], number: int) -> list[Page]:
    if number >= len(file.series):
        remedy = f"give a number from 0 to {len(file.series) - 1}"
        raise Problem("input-missing", f"{path.file} has no series {number}", remedy)
    places = {page.offset for page in file.series[number] if page is not None}
    return [page for page in pages if page.offset in places]


def is_one_run(file: TiffFile, count: int) -> bool:
    """Whether `count` planes follow the first page, and then any other pages at even steps, up to the last plane's."""
    first = file.pages.first
    end = first.dataoffsets[0] + count * first.nbytes
    entries, second = _directory(file, first.offset)
    if not first.is_final or _unreadable_tags(first, entries) or end > file.filehandle.size:
        return False
    if second < end:
        return second == 0
    last = second + (count - 2) * (_directory(file, second)[1] - second)
    file.filehandle.seek(last)
    page = TiffPage(file, count - 1)
    return page.hash == first.hash and page.dataoffsets[0] == end - first.nbytes and not _directory(file, last)[1]


def _unreadable_tags(page: TiffPage, entries: Sequence[_Entry]) -> list[str]:
    """Those that the pixels depend on. tifffile skips a damaged tag, and takes its default."""
    return [TIFF.TAGS[code] for code, *_ in entries if code in _NEEDED_TAGS and code not in page.tags]


def _damaged(path: DataPath, cause: str) -> Problem:
    return unreadable(path, f"it is damaged or truncated: {cause}")


def _pages(path: DataPath, file: TiffFile) -> Iterator[Page]:
    has_overflowed = file.is_scanimage and not file.is_bigtiff and file.filehandle.size >= 2**31
    if not file.pages or file.is_lsm or file.is_ndpi or has_overflowed:
        yield from file.pages  # these formats store wrong offsets, which tifffile has corrected
        return
    compared = _LAYOUT_TAGS | {_DESCRIPTION} if file.is_shaped else _LAYOUT_TAGS
    layouts: dict[tuple[_Entry, ...], TiffPage] = {}
    for index, (offset, entries) in enumerate(_directories(path, file)):
        # Parsing all the tags of every page would take longer than reading a stack of small ones.
        signature = tuple([entry for entry in entries if entry[0] in compared])
        if (like := layouts.get(signature)) and (frame := _frame(like, index, offset, entries)):
            yield frame
            continue
        file.filehandle.seek(offset)
        page = layouts[signature] = TiffPage(file, index) if index else file.pages.first
        if names := _unreadable_tags(page, entries):
            raise _damaged(path, f"the {names[0]} of page {index + 1} cannot be read")
        yield page
        if page.subifds and not file.is_ome:  # in OME they are always a pyramid
            yield from _children(page)


def _directories(path: DataPath, file: TiffFile) -> Iterator[tuple[int, list[_Entry]]]:
    """The place and the entries of each page's list of tags."""
    offset, seen = file.pages.first.offset, set[int]()
    while offset:
        if offset in seen:
            raise _damaged(path, f"page {len(seen)} leads back to an earlier one")
        seen.add(offset)
        try:
            entries, following = _directory(file, offset)
        except struct.error:
            raise _damaged(path, f"page {len(seen)} is missing") from None
        yield offset, entries
        offset = following


def _directory(file: TiffFile, offset: int) -> tuple[list[_Entry], int]:
    """The entries of the page at `offset`, and the place of the next page."""
    handle, form = file.filehandle, file.tiff
    handle.seek(min(offset, handle.size))
    (count,) = struct.unpack(form.tagnoformat, handle.read(form.tagnosize))
    length = min(count * form.tagsize, handle.size)
    content = handle.read(length + form.offsetsize)
    (following,) = struct.unpack(form.offsetformat, content[length:])
    entry = file.byteorder + ("HHQ8s" if file.is_bigtiff else "HHI4s")
    return list(struct.iter_unpack(entry, content[:length])), following


def _frame(like: TiffPage, index: int, offset: int, entries: Sequence[_Entry]) -> TiffFrame | None:
    """The page at `offset`, if it differs from `like` only in where its data is."""
    order: Literal["little", "big"] = "little" if like.parent.byteorder == "<" else "big"
    single = {
        code: (int.from_bytes(value[: _INTEGER_BYTES[kind]], order),)
        for code, kind, count, value in entries
        if code in _PLACE_TAGS and count == 1 and kind in _INTEGER_BYTES
    }
    if len(like.dataoffsets) == 1 and _STRIP_OFFSETS in single and _STRIP_BYTE_COUNTS in single:
        offsets, counts = single[_STRIP_OFFSETS], single[_STRIP_BYTE_COUNTS]
        return TiffFrame(like.parent, index, offset=offset, keyframe=like, dataoffsets=offsets, databytecounts=counts)
    try:
        frame = TiffFrame(like.parent, index, offset=offset, keyframe=like)
    except RuntimeError:
        return None
    # tifffile reads a frame in one piece if it can read the keyframe so.
    return frame if not like.is_contiguous or _spacing(frame) == _spacing(like) else None


def _spacing(page: Page) -> list[int]:
    return [offset - page.dataoffsets[0] for offset in page.dataoffsets]


def _children(page: TiffPage) -> Iterator[TiffPage]:
    """Mostly a pyramid's levels, but a camera keeps the picture itself under its thumbnail."""
    for number, offset in enumerate(page.subifds or ()):
        if 8 <= offset < page.parent.filehandle.size:
            page.parent.filehandle.seek(offset)
            with suppress(TiffFileError):
                yield TiffPage(page.parent, (page.index, number))


def _with_unlisted_planes(path: DataPath, file: TiffFile, pages: list[Page]) -> list[Page]:
    """ImageJ, MetaMorph and tifffile may write one page for a stack, and the other planes straight after its data."""
    taken = sorted(place for page in pages for place in (page.offset, *page.dataoffsets[:1]))
    planes = []
    for page in pages:
        planes.append(page)
        count = planes_described(page) if isinstance(page, TiffPage) else 1
        if count > 1 and page.is_stk and not page.is_final:
            raise unreadable(path, "it is a compressed MetaMorph stack", "save it without compression")
        if count < 2 or not page.is_final:
            continue
        start, size = page.dataoffsets[0], page.nbytes
        following = bisect_right(taken, start)
        if following < len(taken) and taken[following] < start + count * size:
            continue  # the planes are pages of their own, or the description is that of an earlier file
        check_length(path, start + count * size, file.filehandle.size)
        planes += [
            TiffFrame(file, page.index, keyframe=page, dataoffsets=(offset,), databytecounts=(size,))
            for offset in range(start + size, start + count * size, size)
        ]
    return planes


def planes_described(page: TiffPage) -> int:
    """How many planes start at this page, if its description is to be believed."""
    if page.is_stk and _STK_PLANES in page.tags:
        return int(page.tags[_STK_PLANES].count)
    with suppress(ValueError, TypeError, KeyError):
        if page.shaped_description:
            count, rest = divmod(math.prod(json.loads(page.shaped_description)["shape"]), page.size)
            return 1 if rest else int(count)
        if page.index == 0 and (described := page.parent.imagej_metadata):
            images, channels = described.get("images", 1), described.get("channels", 1)
            others = described.get("slices", 1) * described.get("frames", 1)
            # Bio-Formats counts the samples of a colour page as channels.
            are_samples = channels == page.samplesperpixel > 1 and (page.shaped[0] > 1 or images == others)
            return int(others if are_samples else others * channels if others * channels > 1 else images)
    return 1


def _without_thumbnails(path: DataPath, pages: list[Page]) -> list[Page]:
    pages = [page for page in pages if not (page.keyframe.is_reduced or page.keyframe.is_mask)] or pages
    kinds = [(page.keyframe.dtype, page.keyframe.shape) for page in pages]
    counts, layouts = Counter(kinds), {kind: page.keyframe for kind, page in zip(kinds, pages, strict=True)}
    main = max(layouts, key=lambda kind: layouts[kind].imagelength * layouts[kind].imagewidth)
    for kind, layout in layouts.items():
        if kind != main and not _is_thumbnail(layout, counts[kind], layouts[main], counts[main]):
            raise unreadable(
                path,
                f"its pages differ: {main[0]} of shape {list(main[1])}, and {kind[0]} of shape {list(kind[1])}",
                f'save pictures of one type and size in each file, or pick a series, as in "{path.file.name}::0"',
            )
    if others := [f"{dtype} {list(shape)}" for dtype, shape in layouts if (dtype, shape) != main]:
        message = f"{path}: its pages of {listing(others)} are taken for thumbnails, and left out"
        note_once(message, "if they are data, save them in a file of their own", file_version(path.file))
    return [page for kind, page in zip(kinds, pages, strict=True) if kind == main]


def _is_thumbnail(small: TiffPage, small_count: int, main: TiffPage, main_count: int) -> bool:
    """Not all writers mark them: one small picture for the file, or a copy to scale of each page."""
    height, width = main.imagelength, main.imagewidth
    if small.bitspersample != main.bitspersample and small.dtype not in ("uint8", "bool"):
        return False
    is_far_smaller = 2 * small.imagelength * small.imagewidth < height * width
    if main.parent.is_ome and small_count == 1 < main_count and is_far_smaller:
        return True  # an image of its own beside the stack, often of a fixed size
    if small.imagelength > math.ceil(height / 2) or small.imagewidth > math.ceil(width / 2):
        return False
    is_to_scale = abs(small.imagelength * width - small.imagewidth * height) <= max(height, width)
    return small_count == 1 or (small_count == main_count and is_to_scale)


def _check_decodable(path: DataPath, layout: TiffPage) -> None:
    remedy = "save it again, without compression or with LZW, Deflate or Zstandard, in 8, 16, 32 or 64 bits"
    if layout.dtype is None:
        raise unreadable(path, f"its samples of {layout.bitspersample} bits are of no known type", remedy)
    if layout.bitspersample == 1 and layout.shaped[-1] > 1 and layout.software.startswith("tifffile"):
        # It packs each sample's bits by themselves, and reads them back as the standard has them.
        raise unreadable(path, "tifffile misplaces the bits of 1-bit pixels with several samples", remedy)
    is_packed = layout.compression != COMPRESSION.NONE
    if is_packed and layout.compression not in TIFF.DECOMPRESSORS:
        codec = getattr(layout.compression, "name", layout.compression)
        raise unreadable(path, f"there is no decoder for its compression, {codec}", remedy)
    length = layout.parent.filehandle.size
    if layout.nbytes > (max(length * _BEST_RATIO, _HARMLESS_BYTES) if is_packed else length * 8):
        raise unreadable(path, f"it is truncated: too short for a page of {list(layout.shape)}")


def _check_whole(path: DataPath, number: int, page: Page, length: int) -> None:
    layout, offsets, counts = page.keyframe, page.dataoffsets, page.databytecounts
    if layout.is_contiguous and offsets[0] and sum(counts) >= layout.nbytes:
        check_length(path, offsets[0] + layout.nbytes, length)
        return
    # Mosaics and maps leave out the parts that are blank.
    is_sparse = not layout.is_contiguous and (layout.is_tiled or layout.is_geotiff or layout.is_gdal)
    is_filled = all(offsets) and (layout.is_contiguous or all(counts))
    if min(len(offsets), len(counts)) < math.prod(layout.chunked) or not (is_filled or is_sparse):
        raise _damaged(path, f"page {number} lacks some of its data")
    ends = [offsets[0] + layout.nbytes] if layout.is_contiguous else map(sum, zip(offsets, counts, strict=True))
    check_length(path, max(ends), length)
