"""Has glibc give freed memory back to the kernel, in a process that runs for weeks.

Left alone, glibc gives each thread a heap of its own, and shrinks a heap only from its end. One
small block that stays in use then keeps all the freed memory before it, and the sidecar grows by
megabytes although it leaks nothing. musl lacks both of the functions called here.
"""

import ctypes

TRIM_SECONDS = 15.0
_M_ARENA_MAX = -8
_LIBC = ctypes.CDLL(None)


def use_one_heap() -> None:
    """Call it before any thread starts. Python runs one thread at a time, so none has to wait."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_ARENA_MAX, 1)


def trim_heap() -> float:
    """Gives back the free pages anywhere in the heap. Returns when to call it again."""
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
    return TRIM_SECONDS
