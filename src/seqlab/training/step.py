"""One step: a batch, its gradient and the update.

A batch can be cut into micro-batches, for several processes or to save memory. Their gradients add
up to that of the whole batch, so the cut changes nothing but rounding.
"""

from collections.abc import Callable, Sequence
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
from seqlab.training.graphs import Graphs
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

    @property
    def is_recordable(self) -> bool:
        """Whether its loss can be a CUDA graph: see `graphs.Graphs`."""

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

        is_whole = distributed.world_size == micro_batches == 1
        records = is_whole and device.type == "cuda" and task.is_recordable
        self.graphs = Graphs(self._whole_step) if records else None
        self.lr_multiplier = torch.zeros((), device=device)  # where a graph reads it

    def __call__(self, step: int, lr_multiplier: float) -> Tensor:
        """Take the step, and return its loss without waiting for the device to work it out."""
        batch, seed = self._batch(step)
        if (loss := self._replay(batch, seed, lr_multiplier)) is None:
            loss = self._gradient(batch, seed)
            self.optimizer.step(lr_multiplier)
        return loss

    def warm_up(self) -> None:
        """Have any compiling done now, before the schedule starts."""
        if self.task.plan.compile:
            say("Compiling the network, which takes up to a minute the first time.")
            try:
                self.task_loss.compiled = torch.compile(self.task.loss, dynamic=False)
            except Exception as error:  # it imports the compiler, which can fail in any way
                self._stay_eager(error)
            self.task.network.train()
            self._gradient(*self._batch(0))
            self.task.network.zero_grad()

    def _stay_eager(self, error: Exception) -> None:
        reason = str(error).strip().partition("\n")[0][:100] or type(error).__name__
        say(f"Training without compiling: {reason}")
        self.task_loss.compiled = None

    def _batch(self, step: int) -> tuple[Batch, int]:
        """With the seed of its dropout. Both follow from the step, so neither validation nor a
        resume can change them."""
        seed = (self.seed * 1_000_003 + step) % 2**62
        self._seed(2 * seed)
        return self.task.batch(step), 2 * seed + 1

    def _replay(self, batch: Batch, seed: int, lr_multiplier: float) -> Tensor | None:
        """The step's loss, if a CUDA graph can take it."""
        if self.graphs is None:
            return None
        self._seed(seed)
        self.lr_multiplier.fill_(lr_multiplier)
        try:
            return self.graphs(batch.shares, *batch.tensors)
        except torch.OutOfMemoryError:  # so large a step has little to gain from one
            self.graphs = None
            self.task.network.zero_grad()
            return None

    def _whole_step(self, shares: Tensor, *tensors: Tensor) -> Tensor:
        loss = self._backward(tensors, shares.sum())
        self.optimizer.step(self.lr_multiplier)
        return loss

    def _gradient(self, batch: Batch, seed: int) -> Tensor:
        while True:
            try:
                return self._backpropagate(batch, seed)
            except Exception as error:
                self._recover(error, len(batch.shares))
            self.task.network.zero_grad()

    def _recover(self, error: Exception, rows: int) -> None:
        """Change how steps are taken, so that this one may be tried again; or raise the error."""
        if is_out_of_memory(error):
            if self.distributed.world_size > 1 or self.micro_batches >= rows:
                raise error
            self.micro_batches, self.graphs = 2 * self.micro_batches, None
            say(f"Out of memory, so each batch is now taken in {self.micro_batches} pieces.")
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
            holding = self.loss.no_sync() if is_held else nullcontext()  # type: ignore[operator]
            with self.distributed.connected(), holding, on_rows(span):
                losses.append(self._backward([t[span] for t in batch.tensors], weight))
        return torch.stack(losses).sum()

    def _backward(self, tensors: Sequence[Tensor], weight: Tensor) -> Tensor:
        with self.task.hardware.autocast():
            loss = weight * self.loss(*tensors)
        loss.backward()
        return loss.detach()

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
