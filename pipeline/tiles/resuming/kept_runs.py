"""A tiled run whose files outlast it until it has succeeded, and the decision whether to go on from such files."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pipeline._version import __version__
from pipeline.diagnostics import Problem, listing
from pipeline.engine.stamps import account_stamps, files_digest, first_change, name_from, values_digest
from pipeline.formats import DataPath, files_behind
from pipeline.ir.account import Account, files_of
from pipeline.support.files import stamp
from pipeline.tiles.planning.plans import TiledPlan
from pipeline.tiles.resuming.homes import Homes, is_token, new_token
from pipeline.tiles.resuming.record import VERSION, EarlierRecord, TileRecord
from pipeline.tiles.running.folders import held_bytes
from pipeline.tiles.running.outline import outline_of
from pipeline.tiles.running.stores import Stores

_GONE = "some of the earlier run's files are gone"


@contextmanager
def kept_run(
    plan: TiledPlan, spec: Path, account: Account, resume: bool, on_wait: Callable[[Path], None]
) -> Iterator[KeptRun]:
    """Its files are removed if the block succeeds, or if they hold no work. Raises Problem."""
    homes = _homes_of(spec, account)
    with homes.turn(on_wait), closing(KeptRun(plan, homes, spec, account, resume)) as run:
        try:
            yield run
        except BaseException:
            if not run.has_work:
                run.remove()
            raise
        run.record.finish()
        run.remove()


def discard_unfinished(spec: Path, account: Account, resume: bool, on_wait: Callable[[Path], None]) -> None:
    """For a run that needs no tiles: remove what a tiled run has left of the same outputs."""
    homes = _homes_of(spec, account)
    with homes.turn(on_wait):
        earlier = EarlierRecord(homes.record)
        if resume:
            _check_inputs_remain(earlier, account, _input_stamps(account, homes))
        _discard(homes, earlier)


def _homes_of(spec: Path, account: Account) -> Homes:
    inputs = [(os.path.abspath(path.file), path.member) for path in account.inputs.values()]
    return Homes(account.outputs, spec.stem, values_digest([os.path.abspath(spec), dict(account.settings), inputs]))


class KeptRun:
    """`refusal` says why --resume has had to start again."""

    stores: Stores
    record: TileRecord

    def __init__(self, plan: TiledPlan, homes: Homes, spec: Path, account: Account, resume: bool) -> None:
        self._plan, self._homes, self._paths = plan, homes, account.outputs
        depends_on = _depends_on(plan, homes, spec, account)
        earlier = EarlierRecord(homes.record)
        self.refusal: str | None = None
        if resume:
            earlier.check_version()
            _check_inputs_remain(earlier, account, depends_on)
            self.refusal = _fault_of(earlier, depends_on) or self._take_up(earlier)
        goes_on = resume and not self.refusal
        token = earlier.header["token"] if goes_on else new_token()
        try:
            if not goes_on:
                _discard(homes, earlier)
                self._open(token)
                self.stores.folders.make()
            header = {"token": token, "elsewhere": homes.elsewhere and str(homes.elsewhere), "depends_on": depends_on}
            self.record.start(header, earlier.trusted if goes_on else ())
        except BaseException:
            if not goes_on:
                homes.empty()
            raise

    def _open(self, token: str) -> None:
        self.stores = Stores(self._plan, {}, self._paths, self._homes.folders(token))
        self.record = TileRecord(self.stores, self._homes.record)

    def _take_up(self, earlier: EarlierRecord) -> str | None:
        self._open(earlier.header["token"])
        try:
            if all(map(Path.is_dir, self.stores.folders.all)) and self.record.take_up(earlier.trusted):
                self.stores.open_written(self.record)
                return None
        except Problem:
            pass
        except (KeyError, IndexError, TypeError, ValueError, AttributeError):
            return "the record is damaged"
        self.stores.close()
        return _GONE

    @property
    def homes(self) -> list[Path]:
        return self._homes.all

    @property
    def has_work(self) -> bool:
        return bool(self.record.finished or self.record.tiles)

    @property
    def held_bytes(self) -> int:
        return sum(map(held_bytes, self._homes.all))

    def remove(self) -> None:
        """The record goes last, since it may say that an input has been replaced."""
        self.close()
        self._homes.empty()
        self._homes.forget()

    def close(self) -> None:
        self.stores.close()
        self.record.close()


def _discard(homes: Homes, earlier: EarlierRecord) -> None:
    homes.forget()
    elsewhere = earlier.header.get("elsewhere")
    homes.empty(Path(elsewhere) if isinstance(elsewhere, str) else None)


def _fault_of(earlier: EarlierRecord, depends_on: dict[str, Any]) -> str | None:
    header, trusted = earlier.header, earlier.trusted
    if not header:
        return "there is no record of an earlier run"
    if header.get("version") != VERSION or not is_token(header.get("token")) or not _stamps_in(earlier):
        return "the record is damaged"
    if earlier.has("published"):
        return "the earlier run has finished"
    if change := first_change(header["depends_on"], depends_on):
        return change
    # A partial file may be the finished output by now, so no tile may be written again.
    is_doubtful = earlier.has("publishing") and not any("publishing" in entry for entry in trusted)
    if is_doubtful or (earlier.has("drawn") and not trusted):
        return "the earlier run was on another machine or before a restart, and its work may not have reached the disk"
    return None


def _stamps_in(earlier: EarlierRecord) -> dict[str, Any]:
    return stamps if isinstance(stamps := earlier.header.get("depends_on"), dict) else {}


def _check_inputs_remain(earlier: EarlierRecord, account: Account, now: dict[str, Any]) -> None:
    """Starting again would take a result for the input."""
    if not earlier.has("publishing"):
        return
    written = [Path(os.path.realpath(file)) for file in account.output_files]
    lost = [
        str(path)
        for name, path in account.inputs.items()
        if _stamps_in(earlier).get(f"the input {name}") != now[f"the input {name}"]
        and any(Path(os.path.realpath(file)).is_relative_to(output) for file in files_of(path) for output in written)
    ]
    if lost:
        raise Problem(
            "input-replaced",
            f"--resume needs inputs that an earlier run has replaced as it ended: {listing(lost, 5)}",
            f"its results may all be in place; if they are, delete {earlier.path.parent}. "
            "Leave --resume out to take the files as they are now",
        )


def _depends_on(plan: TiledPlan, homes: Homes, spec: Path, account: Account) -> dict[str, Any]:
    parts = {"the release of pipeline": __version__}
    parts |= account_stamps(account, spec, lambda path: None) | _input_stamps(account, homes)
    parts |= {f"the output {name}": _name(path, homes) for name, path in account.outputs.items()}
    parts["the cut into tiles"] = outline_of(plan)
    return dict(json.loads(json.dumps(parts)))


def _input_stamps(account: Account, homes: Homes) -> dict[str, Any]:
    def stamped(path: DataPath) -> tuple[str, Any]:
        return _name(path, homes), None if path.file.is_dir() else stamp(path.text)

    return {
        f"the input {name}": [*stamped(path), files_digest(files_behind(path), stamped)]
        for name, path in account.inputs.items()
    }


def _name(path: DataPath, homes: Homes) -> str:
    """From the first output's folder, so that a project can be moved whole."""
    folder, name = os.path.split(os.path.realpath(path.text))
    return name_from(homes.all[0].parent, folder) + (f"{name}::{path.member.strip('/')}" if path.member else name)
