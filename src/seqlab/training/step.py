"""One step: a batch, its gradient and the update.

A batch can be cut into parts, for several processes or to save memory. The parts' gradients add
up to that of the whole batch, so the cut changes nothing but rounding.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn

from seqlab.console import say
from seqlab.models.dropout import on_rows
from seqlab.plan import Plan
from seqlab.training.device import Hardware, is_out_of_memory
from seqlab.training.optimizer import Optimizer
from seqlab.training.team import Team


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

    def families(self) -> dict[nn.Parameter, Tensor]:
        """The matrices whose rows have relatives: see `optimizer.Families`."""


class Stepper:
    def __init__(self, task: Steppable, team: Team, seed: int, pieces: int) -> None:
        self.task, self.team, self.seed, self.pieces = task, team, seed, pieces
        plan, device = task.plan, task.hardware.device
        self.optimizer = Optimizer(
            task.network, plan.optimization, task.hardware.dtype, task.families()
        )
        self.loss: nn.Module = _Loss(task.network, _compiled(task) if plan.compile else task.loss)
        if team.size > 1:
            with team.in_touch():
                self.loss = nn.parallel.DistributedDataParallel(
                    self.loss, [device] if device.type == "cuda" else None, broadcast_buffers=False
                )

    def __call__(self, step: int, share_of_peak_rate: float) -> Tensor:
        """Take the step, and return its loss without waiting for the device to work it out."""
        loss = self._gradient(step)
        self.optimizer.step(share_of_peak_rate)
        return loss

    def warm_up(self) -> None:
        """Have any compiling done now, before the schedule starts."""
        if self.task.plan.compile:
            self.task.network.train()
            self._gradient(0)
            self.task.network.zero_grad()

    def _gradient(self, step: int) -> Tensor:
        # Batches and dropout are seeded by the step, so neither validation nor a resume can
        # change them.
        seed = (self.seed * 1_000_003 + step) % 2**62
        self._seed(2 * seed)
        batch = self.task.batch(step)
        while (loss := self._backpropagate(batch, 2 * seed + 1)) is None:
            self.task.network.zero_grad()
            self.pieces *= 2
            say(f"Out of memory, so each batch is now taken in {self.pieces} pieces.")
        return loss

    def _backpropagate(self, batch: Batch, seed: int) -> Tensor | None:
        """This process's estimate of the loss; or None, if smaller pieces might fit in memory."""
        rows, parts, losses = len(batch.shares), self.team.size * self.pieces, []
        for piece in range(self.pieces):
            part = self.team.rank * self.pieces + piece
            first, last = rows * part // parts, rows * (part + 1) // parts
            span = slice(first, max(last, first + 1))  # an empty part has a row that weighs nothing
            # DDP averages the processes' gradients, and need do so only after the last piece.
            weight = self.team.size * batch.shares[first:last].sum()
            is_held = self.team.size > 1 and piece < self.pieces - 1
            self._seed(seed, part)
            try:
                with self.team.in_touch(), self.loss.no_sync() if is_held else nullcontext():  # type: ignore[operator]
                    with on_rows(span), self.task.hardware.autocast():
                        loss = weight * self.loss(*(tensor[span] for tensor in batch.tensors))
                    loss.backward()
            except RuntimeError as error:
                if is_out_of_memory(error) and self.team.size == 1 and parts < rows:
                    return None
                raise
            losses.append(loss.detach())
        return torch.stack(losses).sum()

    def _seed(self, seed: int, part: int = 0) -> None:
        if self.task.hardware.device.type != "cpu":  # its masks are not cut from one long one
            torch.manual_seed((seed + (part << 40)) % 2**63)
        torch.default_generator.manual_seed(seed)


class _Loss(nn.Module):
    """A task's loss as a module's `forward`, which is what DDP wraps."""

    def __init__(self, network: nn.Module, loss: Callable[..., Tensor]) -> None:
        super().__init__()
        self.network, self.function = network, loss

    def forward(self, *tensors: Tensor) -> Tensor:
        return self.function(*tensors)


def _compiled(task: Steppable) -> Callable[..., Tensor]:
    """The loss, compiled when it is first called. With no compiler it stays as it is."""
    from torch._dynamo.exc import TorchDynamoException

    say("Compiling the network, which takes up to a minute the first time.")
    mode = "reduce-overhead" if task.hardware.device.type == "cuda" else None  # CUDA graphs
    function = torch.compile(task.loss, mode=mode, dynamic=False)

    def loss(*tensors: Tensor) -> Tensor:
        nonlocal function
        try:
            return function(*tensors)
        except TorchDynamoException as error:
            say(f"Training without compiling: {str(error).strip().splitlines()[0][:100]}")
            function = task.loss
            return function(*tensors)

    return loss
