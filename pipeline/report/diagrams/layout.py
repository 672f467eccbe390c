"""Where a diagram's parts go: a column for the host and each lane, a row for each level, a band for each loop.

Arrows bend only in the gaps between rows, and otherwise run down a free column or a gutter between two, so
that none crosses a box.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from pipeline.report.diagrams.diagram import Arrow, Box, Diagram, Frame, boxes_in

Point: TypeAlias = tuple[float, float]

TITLE_LETTER, DETAIL_LETTER, LINE = 7.4, 6.7, 15  # the widths of monospace letters, and a line's height
_PADDING, _ROW_GAP, _FRAME_TOP, _FRAME_BOTTOM, _FRAME_INSET = 10, 30, 28, 12, 7
_GUTTER, _TRACK, _MOST_TRACKS = 22, 7, 8
_NARROWEST = 110


class Rectangle(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def middle(self) -> float:
        return self.x + self.width / 2

    @property
    def bottom(self) -> float:
        return self.y + self.height


@dataclass
class _Band:
    frame: Frame
    depth: int
    first: int
    last: int = 0


class Layout:
    """`routes` holds points: an arrow runs straight between two that share an x or a y, and else in an S."""

    def __init__(self, diagram: Diagram, least_width: float = 0) -> None:
        self._boxes = {box.id: box for box in boxes_in(diagram.items)}
        self._sources: defaultdict[int, list[int]] = defaultdict(list)
        for arrow in diagram.arrows:
            if not arrow.is_carried:
                self._sources[arrow.target].append(arrow.source)
        self._row: dict[int, int] = {}
        self._taken: dict[int, list[int]] = {column: [] for column in diagram.columns}
        self._bands: list[_Band] = []
        self._row_count = 0
        self._assign_rows(diagram.items, 0, 0)

        self._tracks: dict[int, list[list[tuple[int, int]]]] = {column: [] for column in diagram.columns}
        self._track_of = {arrow: self._track(arrow) for arrow in diagram.arrows if self._free_column(arrow) is None}
        self._entries: list[float] = []  # where the gap above each row ends
        self._tops, self._bottoms, self.frames = self._place_rows()
        self.height = max([0.0, *self._bottoms, *(place.bottom for _, place in self.frames)])
        self.columns, self.width = self._place_columns(diagram, least_width)
        self.frames = [(frame, place._replace(width=self.width - 2 * place.x)) for frame, place in self.frames]
        self.boxes = {box.id: self._place_box(box) for box in self._boxes.values()}
        self.routes = {arrow: self._route(arrow) for arrow in diagram.arrows}

    def _assign_rows(self, items: Sequence[Box | Frame], floor: int, depth: int) -> None:
        for item in items:
            if isinstance(item, Frame):
                self._bands.append(band := _Band(item, depth, self._row_count))
                self._assign_rows(item.items, band.first, depth + 1)
                floor = self._row_count = max(self._row_count, band.first + 1)
                band.last = floor - 1
            else:
                above = [*self._taken[item.column][-1:], *(self._row[source] for source in self._sources[item.id])]
                row = self._row[item.id] = max([floor, *(row + 1 for row in above)])
                self._taken[item.column].append(row)
                self._row_count = max(self._row_count, row + 1)

    def _free_column(self, arrow: Arrow) -> int | None:
        """The column of one of the arrow's ends, if no box stands in it between them."""
        for end in () if arrow.is_carried else (arrow.target, arrow.source):
            taken = self._taken[self._boxes[end].column]
            if bisect_right(taken, self._row[arrow.source]) == bisect_right(taken, self._row[arrow.target] - 1):
                return self._boxes[end].column
        return None

    def _track(self, arrow: Arrow) -> int:
        """The first track that is free for the arrow's length, in the gutter to the right of its target."""
        low, high = sorted((self._row[arrow.source], self._row[arrow.target]))
        tracks = self._tracks[self._boxes[arrow.target].column]
        for number, track in enumerate(tracks):
            if number == _MOST_TRACKS - 1 or all(high <= start or stop <= low for start, stop in track):
                track.append((low, high))
                return number
        tracks.append([(low, high)])
        return len(tracks) - 1

    def _place_rows(self) -> tuple[list[float], list[float], list[tuple[Frame, Rectangle]]]:
        heights = [0.0] * self._row_count
        for box in self._boxes.values():
            heights[self._row[box.id]] = max(heights[self._row[box.id]], _height(box))
        tops, bottoms, starts, frames = [], [], {}, []
        y = 0.0
        for row, height in enumerate(heights):
            self._entries.append(y)
            for band in (band for band in self._bands if band.first == row):
                starts[band.frame.id], y = y, y + _FRAME_TOP
            tops.append(y)
            y += height
            bottoms.append(y)
            for band in (band for band in reversed(self._bands) if band.last == row):
                y, start = y + _FRAME_BOTTOM, starts[band.frame.id]
                frames.append((band.frame, Rectangle(band.depth * _FRAME_INSET, start, 0, y - start)))
            y += _ROW_GAP
        return tops, bottoms, frames[::-1]

    def _place_columns(self, diagram: Diagram, least_width: float) -> tuple[dict[int, Rectangle], float]:
        """Each column's rectangle is as wide as its boxes."""
        margin = _FRAME_INSET * max((band.depth + 1 for band in self._bands), default=0)
        widths = {column: max(_NARROWEST, len(title) * TITLE_LETTER) for column, title in diagram.columns.items()}
        for box in self._boxes.values():
            widths[box.column] = max(widths[box.column], _width(box))
        gutters = {column: _GUTTER + _TRACK * len(tracks) for column, tracks in self._tracks.items()}
        natural = 2 * margin + sum(widths.values()) + sum(gutters.values())
        titles = [len(band.frame.title) * DETAIL_LETTER + 2 * (margin + 2 * _PADDING) for band in self._bands]
        width = max([natural, least_width, *titles])
        columns, x = {}, margin + _GUTTER / 2 + (width - natural) / 2
        for column in diagram.columns:
            columns[column] = Rectangle(x, 0, widths[column], self.height)
            x += widths[column] + gutters[column]
        return columns, width

    def _place_box(self, box: Box) -> Rectangle:
        row = self._row[box.id]
        return self.columns[box.column]._replace(y=self._tops[row], height=self._bottoms[row] - self._tops[row])

    def _route(self, arrow: Arrow) -> list[Point]:
        source, target = self.boxes[arrow.source], self.boxes[arrow.target]
        free = self._free_column(arrow)
        if free is not None:
            along = self.columns[free].middle
        else:
            along = target.x + target.width + _GUTTER / 2 + _TRACK * self._track_of[arrow]
        if arrow.is_carried:
            side, below = target.y + target.height / 2, source.bottom + _FRAME_BOTTOM / 2
            start = [(source.middle + _PADDING * 2, source.bottom), (source.middle + _PADDING * 2, below)]
            if source.x == target.x:
                start = [(source.x + source.width, source.y + source.height / 2)]
            return [*start, (along, start[-1][1]), (along, side), (target.x + target.width, side)]
        # Arrows from the side land off centre, so that their heads can be told apart.
        lands = target.middle + max(-1, min(1, along - target.middle)) * _PADDING * 2
        leaves = source.middle + max(-1, min(1, along - source.middle)) * _PADDING * 2
        # The last bend comes above the titles of the loops that start at the target's row.
        entry = self._entries[self._row[arrow.target]]
        if self._row[arrow.target] == self._row[arrow.source] + 1:
            lands = target.middle + max(-1, min(1, source.middle - target.middle)) * _PADDING * 2
            points = [(leaves, source.bottom), (leaves, entry - _ROW_GAP)]
        else:
            points = [(leaves, source.bottom), (along, source.bottom + _ROW_GAP), (along, entry - _ROW_GAP)]
        return list(dict.fromkeys([*points, (lands, entry), (lands, target.y)]))


def _width(box: Box) -> float:
    return 2 * _PADDING + max(
        [_letters(box.title) * TITLE_LETTER, *(_letters(line) * DETAIL_LETTER for line in box.details)]
    )


def _letters(text: str) -> int:
    """Chinese, Japanese and Korean letters take the room of two."""
    return sum(2 if ord(letter) >= 0x2E80 else 1 for letter in text)


def _height(box: Box) -> float:
    return _PADDING + 3 + LINE * (1 + len(box.details))
