"""The processes that train one model together: those that torchrun started, or this one alone."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import torch
import torch.distributed as dist

from seqlab.errors import SeqlabError

T = TypeVar("T")


@dataclass(frozen=True)
class Distributed:
    rank: int = 0
    world_size: int = 1

    @classmethod
    def find(cls) -> Self:
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return cls()
        return cls(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))

    @property
    def is_main(self) -> bool:
        """Whether this is the one process that speaks and writes."""
        return self.rank == 0

    def connect(self, device: torch.device) -> None:
        if self.world_size > 1 and not dist.is_initialized():
            if device.type == "cuda":
                torch.cuda.set_device(device)
            # Decisions travel by gloo even between GPUs, so that the CPU need not wait for them.
            dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
            atexit.register(dist.destroy_process_group)

    def all_reduce_max(self, *values: float) -> list[float]:
        """The largest that any process has of each value."""
        if self.world_size == 1:
            return list(values)
        gathered = torch.tensor(values, dtype=torch.float64)
        with self.connected():
            dist.all_reduce(gathered, dist.ReduceOp.MAX)
        return gathered.tolist()

    def broadcast(self, value: T) -> T:
        """The leader's value."""
        box: list[Any] = [value]
        if self.world_size > 1:
            with self.connected():
                dist.broadcast_object_list(box, 0, device=torch.device("cpu"))
        return box[0]

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Report a broken connection as the loss of a process."""
        try:
            yield
        except RuntimeError as error:
            if self.world_size == 1 or not (
                isinstance(error, dist.DistError) or "gloo" in str(error)
            ):
                raise
            raise SeqlabError(
                f"Process {self.rank} has lost touch with another. Whatever was saved is intact: "
                "give --resume to go on from there."
            ) from error
