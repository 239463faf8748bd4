"""The process that seqlab runs in, which as a library it leaves as it found it."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def tune_process() -> None:
    """Make this process train faster, in ways that cannot be undone. The command always does.

    Call it before any use of PyTorch. The process then stays at its peak size.
    """
    # Batches of several lengths need more compiled kernels than the 1,024 kept by default.
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "4096")
    # By default glibc hands each freed tensor back to the kernel, and faulting the pages in again
    # takes as long as the arithmetic on them.
    if platform.libc_ver()[0] == "glibc":
        for option in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 1 << 30)


@contextmanager
def torch_defaults() -> Iterator[None]:
    """PyTorch's own defaults, whatever the caller has set. Theirs come back afterwards, with their
    random state."""
    import torch

    with ExitStack() as stack:
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":  # only then, as it slows every operation
            stack.enter_context(torch.device("cpu"))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for kind in ("cpu", "cuda", "mps"):
            stack.callback(torch.set_autocast_enabled, kind, torch.is_autocast_enabled(kind))
            torch.set_autocast_enabled(kind, False)
        stack.enter_context(torch.random.fork_rng(devices=[]))
        yield
