"""Have the allocators keep freed memory for a moment.

Windows and scores go through arrays of megabytes. By default each is handed back to the kernel and
faulted in again.
"""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Call this before Arrow is imported: its allocator reads the environment once."""
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "1000")
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 32 << 20)
