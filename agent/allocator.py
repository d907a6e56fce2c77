"""Has glibc give freed memory back, in a process that runs for weeks.

Each time glibc frees a large block, it raises its limits on what it keeps. Python frees one when it
rebuilds its table of interned strings, and from then on every thread that has read a noisy child's
output would hold on to 3 MiB. glibc leaves the limits alone once they have been set.

It also gives each thread a heap of its own, an arena, so what one thread frees is of no use to the
others, and every arena creeps up to its own peak. Python runs one thread at a time, so one will do.
"""

import ctypes

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_KEPT_BYTES = 512 << 10  # more than the 256 KiB that asyncio takes for every read of a socket


def limit_kept_memory() -> None:
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # only glibc has it
        mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
        mallopt(_M_MMAP_THRESHOLD, _KEPT_BYTES)
        mallopt(_M_ARENA_MAX, 1)
