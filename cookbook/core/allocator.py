"""Settings of how memory is managed. They are process-wide, so only a command should make them."""

import atexit
import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def release_large_blocks_at_once() -> None:
    """By default glibc keeps a freed picture's memory for its thread, once for each thread."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2**20)
        mallopt(_M_TRIM_THRESHOLD, 4 * 2**20)


def collect_seldom() -> None:
    """torch and its exporters make millions of lasting objects, which each collection walks."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
