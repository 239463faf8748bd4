"""Where to compute, and in what precision."""

import ctypes
import os
import platform
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache

import torch

from seqlab.errors import SeqlabError


@dataclass(frozen=True)
class Hardware:
    """A device, with the precision of its matrix products. Weights are always kept in fp32."""

    device: torch.device
    dtype: torch.dtype
    speed: float
    """A nominal rate of work, where two CPU cores with bf16 are 1. It sizes models. It is not
    measured, so that a plan never depends on the clock."""

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16)

    def __str__(self) -> str:
        threads = f", {torch.get_num_threads()} threads" if self.device.type == "cpu" else ""
        return f"{self.device}{threads}, {'bf16' if self.dtype == torch.bfloat16 else 'fp32'}"


def choose_hardware(name: str | None = None, precision: str | None = None) -> Hardware:
    """The named device or else the best one, in bf16 only where that is faster."""
    _tune_process()
    available = ["cpu"]
    if torch.backends.mps.is_available():
        available += ["mps"]
    if torch.cuda.is_available():
        available += [*(f"cuda:{i}" for i in range(torch.cuda.device_count())), "cuda"]
    name = available[-1] if name in (None, "auto") else name
    if name not in available:
        raise SeqlabError(f"--device {name} is not available. Here: {', '.join(available)}.")
    device = torch.device(name)
    if name == "cuda" and "LOCAL_RANK" in os.environ:  # under torchrun, a GPU for each process
        return choose_hardware(f"cuda:{os.environ['LOCAL_RANK']}", precision)
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    bf16 = precision == "bf16" if precision else _has_fast_bf16(device)
    return Hardware(device, torch.bfloat16 if bf16 else torch.float32, _speed(device, bf16))


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA has a class for it.
    said = str(error).lower()
    return isinstance(error, MemoryError) or "out of memory" in said or "allocate memory" in said


def _speed(device: torch.device, bf16: bool) -> float:
    if device.type == "mps":
        return 2.0
    if device.type == "cuda":
        speed = torch.cuda.get_device_properties(device).multi_processor_count / 2
    else:  # small matrices gain less and less from each further core
        speed = (min(torch.get_num_threads(), 16) / 2) ** 0.6
    return speed * (1.0 if bf16 else 0.35)


def _has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # oneDNN also says yes where it only emulates bf16, so the instruction set is asked as well.
    return (
        device.type == "cpu"
        and torch.cpu._is_avx512_bf16_supported()
        and torch.backends.mkldnn.is_available()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


@cache
def _tune_process() -> None:
    # Batches of several lengths need more compiled kernels than the 1,024 kept by default.
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "4096")
    # By default glibc hands each freed tensor back to the kernel, and faulting the pages in again
    # takes as long as the arithmetic on them.
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 1 << 30)
