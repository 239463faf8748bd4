"""Trying Apple's GPU on the model in hand, before trusting it with the run.

Unlike CUDA, MPS is often slower than the CPU on a small model, and some releases of PyTorch have
had kernels for it that give wrong answers with no error.
"""

import time
from typing import Protocol

import torch
from torch import Tensor

from seqlab.config import Settings
from seqlab.console import say
from seqlab.errors import SeqlabError
from seqlab.models.recurrent import Cell
from seqlab.training.device import Hardware
from seqlab.training.distributed import Distributed
from seqlab.training.optimizer import trainable
from seqlab.training.step import Steppable, Stepper

MIN_SECONDS = 10  # of budget, below which the trial would cost more than it could gain
MIN_LEAD = 1.25  # the GPU must also compile its kernels for each further shape of batch
# Parameters times positions in a step. A guess, for runs that may not depend on the clock.
MIN_STEP_WORK = 2e9
TOLERANCE = 0.02  # of the gradient's length


class Movable(Steppable, Protocol):
    settings: Settings

    def place(self, hardware: Hardware) -> None:
        """Move the network and the data to this hardware."""


def choose_device(task: Movable, cpu: Hardware, gpu: Hardware, *, is_named: bool) -> None:
    """Leave the task on the GPU if that gives the CPU's gradient, and is faster or was named."""
    seconds = task.settings.seconds
    if not (is_named or (_is_large(task) if seconds is None else seconds >= MIN_SECONDS)):
        return
    task.place(cpu)
    weights = {name: tensor.clone() for name, tensor in task.network.state_dict().items()}
    # A branch that starts at zero would hide the kernels before it.
    for parameter in trainable(task.network):
        parameter.data += 0.02 * torch.randn_like(parameter)
    rows = [tensor[:16] for tensor in task.batch(0).tensors]
    expected, is_timed = _gradient(task, rows), seconds is not None and not is_named
    cpu_seconds = _step_seconds(task) if is_timed else None
    try:
        with gpu.in_use():
            task.place(gpu)
            is_right = (_gradient(task, rows) - expected).norm() <= TOLERANCE * expected.norm()
            problem = None if is_right else "it gives other results than the CPU"
            if is_right and cpu_seconds and MIN_LEAD * _step_seconds(task) > cpu_seconds:
                problem = "it is no faster than the CPU"
    except (RuntimeError, TypeError) as error:  # an operation or a type that it lacks
        problem = f"it fails: {str(error).strip().splitlines()[0][:100]}"
    if problem and is_named:
        raise SeqlabError(
            f"On this model, {gpu.device} is of no use: {problem}. Give --device cpu."
        )
    if problem:
        say(f"Not using {gpu.device}: on this model {problem}.")
        task.place(cpu)
    task.network.load_state_dict(weights)
    task.network.zero_grad()


def _is_large(task: Steppable) -> bool:
    if any(isinstance(module, Cell) for module in task.network.modules()):
        return False  # their positions go one at a time (pytorch#123148)
    size = sum(parameter.numel() for parameter in task.network.parameters())
    return size * task.plan.batch * task.plan.shape.context >= MIN_STEP_WORK


def _gradient(task: Steppable, rows: list[Tensor]) -> Tensor:
    """In fp32 and with no dropout, so that every device should agree."""
    parameters = trainable(task.network.eval())
    loss = task.loss(*(tensor.to(task.hardware.device) for tensor in rows))
    grads = torch.autograd.grad(loss, parameters, allow_unused=True, materialize_grads=True)
    return torch.cat([grad.flatten().cpu() for grad in grads])


def _step_seconds(task: Movable) -> float:
    """The quickest of a few steps. The first is slow, as it prepares the kernels."""
    stepper = Stepper(task, Distributed(), task.settings.seed, task.settings.accumulate)
    task.network.train()
    times: list[float] = []
    while len(times) < 2 or (len(times) < 5 and sum(times[1:]) < 0.3):
        before = time.perf_counter()
        stepper(0, 0.0).item()  # which waits for the device
        times.append(time.perf_counter() - before)
    return min(times)
