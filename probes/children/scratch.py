"""The private directory that a sidecar's GPU children write in.

ROCm's compiler library, comgr, writes files even when the runtime only starts, and HIP crashes if
it cannot. It also caches what it compiles, under a key that includes the path of TMPDIR: with one
directory for the sidecar's lifetime, only the first proof compiles HIP's own kernels.
"""

import contextlib
import os
import shutil
import stat
import weakref
from collections.abc import Mapping
from pathlib import Path

from probes.children.working_directory import WorkingDirectory

_NEEDED_BYTES = 16 << 20
_CACHE = "comgr-cache"
_PYTHON_CACHE = "python-cache"
_MARKER = "in-use"  # if this file goes while a child runs, so may the child's own


def new_name() -> str:
    return f"rocready-{os.urandom(8).hex()}"


class Scratch:
    """Removed when this process exits. One that is given an earlier one's `name` takes it over."""

    def __init__(self, env: Mapping[str, str], name: str = "") -> None:
        self.name = name or new_name()
        # On a read-only file system, /dev/shm usually still takes files.
        parents = filter(None, (env.get("TMPDIR"), "/tmp", "/dev/shm", "/var/tmp"))
        here = WorkingDirectory().path
        self._places = list(dict.fromkeys(str(Path(here, each, self.name)) for each in parents))
        self._in_use: str | None = None
        self.losses: list[str] = []
        """The directories that were cleared or filled while a child used them. The reader
        empties this list."""
        weakref.finalize(self, _remove, self._places)

    def variables(self) -> dict[str, str]:
        """What to set in the next child. Empty if nowhere has room."""
        place = self._in_use = next(filter(_prepare, self._places), None)
        if place is None:
            return {}
        return {"TMPDIR": place, "AMD_COMGR_CACHE_DIR": os.path.join(place, _CACHE)}

    def python_cache(self) -> str | None:
        """A folder for Python's bytecode, once a GPU child has run. Any thread may ask."""
        place = next(filter(_is_ours, tuple(self._places)), None)
        return place and os.path.join(place, _PYTHON_CACHE)

    def tidy(self) -> None:
        """Call after each child. Removes what a killed child left, and keeps the caches."""
        if (place := self._in_use) and not _is_intact(place):
            # A workload that clears or fills this place will do so again, so try it last.
            self.losses.append(place)
            self._places.sort(key=place.__eq__)
        for place in filter(_is_ours, self._places):
            with contextlib.suppress(OSError):
                for entry in list(os.scandir(place)):
                    if entry.name not in (_CACHE, _PYTHON_CACHE):
                        remove = shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.unlink
                        remove(entry.path)

    def empty(self) -> None:
        """Remove the caches too, so that a damaged entry cannot fail twice."""
        _remove(self._places)


def _prepare(place: str) -> bool:
    """Called before each child: a file system can fill up, turn read-only or be cleared."""
    with contextlib.suppress(OSError):
        if _has_room(place):
            os.makedirs(place, 0o700, exist_ok=True)
            if _is_ours(place):
                Path(place, _MARKER).touch()
                return True
    return False


def _is_intact(place: str) -> bool:
    with contextlib.suppress(OSError):
        return os.access(os.path.join(place, _MARKER), os.W_OK) and _has_room(place)
    return False


def _has_room(place: str) -> bool:
    return shutil.disk_usage(os.path.dirname(place)).free >= _NEEDED_BYTES


def _is_ours(place: str) -> bool:
    """The cache holds GPU code, so a directory that another user made under our name won't do."""
    try:
        info = os.lstat(place)
    except OSError:
        return False
    return stat.S_ISDIR(info.st_mode) and info.st_uid == os.geteuid()


def _remove(places: list[str]) -> None:
    for place in filter(_is_ours, places):
        shutil.rmtree(place, ignore_errors=True)
