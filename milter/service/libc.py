"""Calls into the C library that Python does not wrap. Where one is missing, nothing happens."""

import ctypes
import os
import struct

_libc = ctypes.CDLL(None)
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # mallopt(3)
_MIB = 2**20


def keep_freed_memory() -> None:
    """Reuse the last message's pages for the next, since fresh ones cost a fault each."""
    if hasattr(_libc, "malloc_trim"):  # glibc
        _libc.mallopt(_ARENA_MAX, 1)  # the end of a thread's own arena cannot be given back
        _libc.mallopt(_MMAP_THRESHOLD, 32 * _MIB)
        _libc.mallopt(_TRIM_THRESHOLD, 256 * _MIB)


def release_freed_memory() -> None:
    """Else one large message would leave the process large for good."""
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


def drop_capabilities() -> None:
    """Root keeps its own. A sandbox that refuses the call has granted none."""
    if os.geteuid() != 0:
        # capset(2): version 3 and this process, then three empty sets of 64 bits.
        _libc.capset(struct.pack("Ii", 0x20080522, 0), bytes(24))
