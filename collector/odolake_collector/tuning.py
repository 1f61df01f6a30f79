"""Settings for a whole process, so only a program makes them, and never the importable API."""

import ctypes
import gc
import os

_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3  # from glibc's malloc.h


def tune_process() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or numpy starts threads that only spin
    gc.set_threshold(100_000)  # loading and decoding make many objects, and hardly any cycles
    # glibc gives each large array back to the kernel, which must then clear pages for the next.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TOP_PAD, 64 << 20)
