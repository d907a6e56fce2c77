"""A private temporary directory for a child.

ROCm's compiler library writes files even when the runtime only starts, and HIP crashes if it
cannot. On a read-only file system /dev/shm usually still takes them.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping

_NEEDED_BYTES = 16 << 20
_to_remove: set[str] = set()
"""Tried again each time, since a file system can turn read-only for a while."""


@contextlib.contextmanager
def scratch_directory(env: Mapping[str, str]) -> Iterator[str | None]:
    """Yields None if nowhere has room. Removes whatever a killed child left."""
    for parent in filter(None, (env.get("TMPDIR"), "/tmp", "/dev/shm", "/var/tmp")):
        try:
            if shutil.disk_usage(parent).free < _NEEDED_BYTES:
                continue
            directory = tempfile.mkdtemp(prefix="rocready-", dir=parent)
        except OSError:
            continue
        try:
            yield directory
        finally:
            _to_remove.add(directory)
            for path in tuple(_to_remove):
                shutil.rmtree(path, ignore_errors=True)
                if not os.path.exists(path):
                    _to_remove.discard(path)
        return
    yield None
