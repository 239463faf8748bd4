"""Where to compute, and in what precision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import torch

from seqlab.errors import SeqlabError

# Of `Hardware.speed`. The first was timed on a Zen 5, and the others are guesses.
FP32_SPEED, CORES_EXPONENT = 0.35, 0.6  # small matrices gain less and less from each further core
MPS_SPEED, SPEED_PER_MULTIPROCESSOR = 2.0, 0.5


@dataclass(frozen=True)
class Hardware:
    """A device, with the precision of its matrix products. Weights are always kept in fp32."""

    device: torch.device
    dtype: torch.dtype
    speed: float
    """A nominal rate of work, where two CPU cores with bf16 are 1. It sizes models where a plan
    may not depend on the clock; under a time budget, `speed.measured_speed` does."""
    is_exact: bool = False
    """Whether fp32 was asked for, and is not merely the faster here."""

    @property
    def has_cuda_graphs(self) -> bool:
        return self.device.type == "cuda"

    @contextmanager
    def autocast(self) -> Iterator[None]:
        with torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            yield
        # Within a caller's own autocast, the bf16 copies of the weights would outlive the step.
        torch.clear_autocast_cache()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Make a GPU the current one, and give it back with the random state that it had."""
        if self.device.type not in ("cuda", "mps"):
            yield
            return
        module = torch.get_device_module(self.device)
        with torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext():
            state = module.get_rng_state()
            try:
                yield
            finally:
                module.set_rng_state(state)

    def __str__(self) -> str:
        threads = f", {torch.get_num_threads()} threads" if self.device.type == "cpu" else ""
        return f"{self.device}{threads}, {'bf16' if self.dtype == torch.bfloat16 else 'fp32'}"


def choose_hardware(name: str | None = None, precision: str | None = None) -> Hardware:
    """The named device, or else CUDA or the CPU; in bf16 only where that is faster."""
    available = ["cpu", "mps"] if has_mps() else ["cpu"]
    if torch.cuda.is_available():
        available += [*(f"cuda:{i}" for i in range(torch.cuda.device_count())), "cuda"]
    if name in (None, "auto"):
        name = "cuda" if "cuda" in available else "cpu"
    if name not in available:
        raise SeqlabError(f"--device {name} is not available. Here: {', '.join(available)}.")
    device = torch.device(name)
    if name == "cuda" and "LOCAL_RANK" in os.environ:  # under torchrun, a GPU for each process
        return choose_hardware(f"cuda:{os.environ['LOCAL_RANK']}", precision)
    bf16 = precision == "bf16" if precision else _has_fast_bf16(device)
    dtype = torch.bfloat16 if bf16 else torch.float32
    return Hardware(device, dtype, _speed(device, bf16), is_exact=precision == "fp32")


def has_mps() -> bool:
    return torch.backends.mps.is_available()


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA has a class for it.
    said = str(error).lower()
    return isinstance(error, MemoryError) or "out of memory" in said or "allocate memory" in said


def _speed(device: torch.device, bf16: bool) -> float:
    if device.type == "mps":
        return MPS_SPEED
    if device.type == "cuda":
        speed = (
            torch.cuda.get_device_properties(device).multi_processor_count
            * SPEED_PER_MULTIPROCESSOR
        )
    else:
        speed = (min(torch.get_num_threads(), 16) / 2) ** CORES_EXPONENT
    return speed * (1.0 if bf16 else FP32_SPEED)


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
