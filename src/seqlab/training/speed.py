"""How fast this CPU is now, for a plan that must fit a time budget."""

import math
import time
from functools import cache

import torch
import torch.nn.functional as F

from seqlab.training.cost import COST
from seqlab.training.device import Hardware

TOKENS, WIDTH, VOCABULARY, TRIES = 1024, 96, 512, 4
MAX_SURPRISE = 4  # against the nominal speed, so that one bad moment cannot ruin a plan
STEP = 2**0.5  # speeds are rounded to its powers, so that like runs get like plans


def measured_speed(hardware: Hardware) -> float:
    """As `Hardware.speed`. A GPU keeps its nominal one, as so small a probe cannot fill it."""
    if hardware.device.type != "cpu":
        return hardware.speed
    seconds = _probe_seconds(hardware.dtype, torch.get_num_threads())
    ratio = min(max(COST.probe_seconds / seconds / hardware.speed, 1 / MAX_SURPRISE), MAX_SURPRISE)
    return hardware.speed * STEP ** round(math.log(ratio, STEP))


@cache  # so that the models in a comparison are planned alike
def _probe_seconds(dtype: torch.dtype, threads: int) -> float:
    """A feed-forward layer and a head, which mix products and other work as a step does."""
    generator, times = torch.Generator().manual_seed(0), []
    x, up, down, head = (
        torch.randn(shape, generator=generator).div_(WIDTH**0.5).to(dtype)
        for shape in ((TOKENS, WIDTH), (4 * WIDTH, WIDTH), (WIDTH, 2 * WIDTH), (VOCABULARY, WIDTH))
    )
    for _ in range(TRIES):  # the first also prepares the kernels
        before = time.perf_counter()
        gate, value = F.linear(F.layer_norm(x, (WIDTH,)), up).chunk(2, -1)
        F.linear(x + F.linear(F.silu(gate) * value, down), head).softmax(-1)
        times.append(time.perf_counter() - before)
    return min(times)
