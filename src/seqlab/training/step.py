"""One step: a batch, its gradient and the update.

A batch can be cut into micro-batches, for several processes or to save memory. Their gradients add
up to that of the whole batch, so the cut changes nothing but rounding.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn

from seqlab.console import say
from seqlab.errors import SeqlabError
from seqlab.kernels.dropout import on_rows
from seqlab.plan import Plan
from seqlab.training.device import Hardware, is_out_of_memory
from seqlab.training.distributed import Distributed
from seqlab.training.optimizer import Optimizer


class Batch(NamedTuple):
    tensors: tuple[Tensor, ...]
    """The arguments of the task's `loss`, on the device, with a row for each example."""
    shares: Tensor
    """Each row's weight in the step's loss."""


class Steppable(Protocol):
    """What a step needs from a task."""

    network: nn.Module
    plan: Plan
    hardware: Hardware

    def batch(self, step: int) -> Batch:
        """It must depend only on the step and the seed, which has already been given to torch."""

    def loss(self, *tensors: Tensor) -> Tensor:
        """The mean loss of some rows of a batch, weighted as their shares are."""

    def subword_groups(self) -> dict[str, Tensor]:
        """The matrices whose rows share their updates: see `optimizer.SubwordSharing`."""


class Stepper:
    def __init__(
        self, task: Steppable, distributed: Distributed, seed: int, micro_batches: int
    ) -> None:
        self.task, self.distributed, self.seed, self.micro_batches = (
            task,
            distributed,
            seed,
            micro_batches,
        )
        plan, device = task.plan, task.hardware.device
        self.optimizer = Optimizer(
            task.network, plan.optimization, task.hardware.dtype, task.subword_groups()
        )
        self.task_loss = _Loss(task.network, task.loss)
        self.loss: nn.Module = self.task_loss
        if distributed.world_size > 1:
            with distributed.connected():
                self.loss = nn.parallel.DistributedDataParallel(
                    self.loss, [device] if device.type == "cuda" else None, broadcast_buffers=False
                )

    def __call__(self, step: int, lr_multiplier: float) -> Tensor:
        """Take the step, and return its loss without waiting for the device to work it out."""
        loss = self._gradient(step)
        self.optimizer.step(lr_multiplier)
        return loss

    def warm_up(self) -> None:
        """Have any compiling done now, before the schedule starts."""
        if self.task.plan.compile:
            say("Compiling the network, which takes up to a minute the first time.")
            self._compile()
            self.task.network.train()
            self._gradient(0)
            self.task.network.zero_grad()

    def _compile(self) -> None:
        # A CUDA graph writes each micro-batch's gradient over the one before (pytorch#169545).
        has_graphs = self.task.hardware.has_cuda_graphs and self.micro_batches == 1
        try:
            mode = "reduce-overhead" if has_graphs else None
            self.task_loss.compiled = torch.compile(self.task.loss, mode=mode, dynamic=False)
        except Exception as error:  # it imports the compiler, which can fail in any way
            self._stay_eager(error)

    def _stay_eager(self, error: Exception) -> None:
        reason = str(error).strip().partition("\n")[0][:100] or type(error).__name__
        say(f"Training without compiling: {reason}")
        self.task_loss.compiled = None

    def _gradient(self, step: int) -> Tensor:
        # Batches and dropout are seeded by the step, so neither validation nor a resume can
        # change them.
        seed = (self.seed * 1_000_003 + step) % 2**62
        self._seed(2 * seed)
        batch = self.task.batch(step)
        while True:
            try:
                return self._backpropagate(batch, 2 * seed + 1)
            except Exception as error:
                self._recover(error, len(batch.shares))
            self.task.network.zero_grad()

    def _recover(self, error: Exception, rows: int) -> None:
        """Change how steps are taken, so that this one may be tried again; or raise the error."""
        if is_out_of_memory(error):
            if self.distributed.world_size > 1 or self.micro_batches >= rows:
                raise error
            self.micro_batches *= 2
            say(f"Out of memory, so each batch is now taken in {self.micro_batches} pieces.")
            if self.task_loss.compiled:
                self._compile()
        elif self.task_loss.compiled and not isinstance(error, SeqlabError):
            self._stay_eager(error)  # if the fault is the network's own, it will come again
        else:
            raise error

    def _backpropagate(self, batch: Batch, seed: int) -> Tensor:
        """This process's estimate of the loss."""
        rows, parts, losses = (
            len(batch.shares),
            self.distributed.world_size * self.micro_batches,
            [],
        )
        for micro_batch in range(self.micro_batches):
            part = self.distributed.rank * self.micro_batches + micro_batch
            first, last = rows * part // parts, rows * (part + 1) // parts
            span = slice(first, max(last, first + 1))  # an empty part has a row that weighs nothing
            # DDP averages the processes' gradients, and need do so only after the last micro-batch.
            weight = self.distributed.world_size * batch.shares[first:last].sum()
            is_held = self.distributed.world_size > 1 and micro_batch < self.micro_batches - 1
            self._seed(seed, part)
            with self.distributed.connected(), self.loss.no_sync() if is_held else nullcontext():  # type: ignore[operator]
                with on_rows(span), self.task.hardware.autocast():
                    loss = weight * self.loss(*(tensor[span] for tensor in batch.tensors))
                loss.backward()
            losses.append(loss.detach())
        return torch.stack(losses).sum()

    def _seed(self, seed: int, part: int = 0) -> None:
        device = self.task.hardware.device
        if device.type in ("cuda", "mps"):  # its masks are not cut from one long one
            torch.get_device_module(device).manual_seed((seed + (part << 40)) % 2**63)
        torch.default_generator.manual_seed(seed)


class _Loss(nn.Module):
    """A task's loss as a module's `forward`, which is what DDP wraps."""

    def __init__(self, network: nn.Module, loss: Callable[..., Tensor]) -> None:
        super().__init__()
        self.network, self.eager = network, loss
        self.compiled: Callable[..., Tensor] | None = None

    def forward(self, *tensors: Tensor) -> Tensor:
        return (self.compiled or self.eager)(*tensors)
