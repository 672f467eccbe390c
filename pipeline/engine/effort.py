"""What the devices did for a batch or a tiled run."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from pipeline.ir.batch import StageSpan


@dataclass
class DeviceWork:
    """What the devices did, added up."""

    devices: Counter[str] = field(default_factory=Counter)  # items, by device
    stages: dict[str, float] = field(default_factory=dict)  # the seconds that each would take alone
    launches: int = 0
    to_device: int = 0
    to_host: int = 0
    device_bytes: int = 0
    plans: int = 0
    build_seconds: float = 0.0
    spans: list[StageSpan] = field(default_factory=list)
    tiles: int = 1  # the most that an item was cut into

    def add(self, other: DeviceWork) -> None:
        self.devices.update(other.devices)
        self.stages |= {name: self.stages.get(name, 0) + seconds for name, seconds in other.stages.items()}
        self.launches += other.launches
        self.to_device += other.to_device
        self.to_host += other.to_host
        self.plans += other.plans
        self.spans += other.spans
        self.tiles = max(self.tiles, other.tiles)
        self.device_bytes = max(self.device_bytes, other.device_bytes)
        self.build_seconds = max(self.build_seconds, other.build_seconds)

    def add_later(self, other: DeviceWork) -> None:
        """Work that followed this, so that its builds did not overlap these."""
        built = self.build_seconds
        self.add(other)
        self.build_seconds = built + other.build_seconds

    @property
    def limit(self) -> str | None:
        """The slowest stage."""
        return max(self.stages, key=self.stages.__getitem__) if self.devices.total() or self.spans else None
