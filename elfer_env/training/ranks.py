"""One run over the processes that `torchrun` starts. Alone, everything here does nothing."""

import contextlib
import os
from collections.abc import Iterator, Sequence

import torch
import torch.distributed as dist

# An optimiser imports this. If a group exists by then, it keeps that group's threads alive, and
# they abort the process when it exits.
import torch.distributed.nn
from torch import Tensor


def rank() -> int:
    return int(os.environ.get("RANK", 0)) if count() > 1 else 0


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def own_device(device: str) -> str:
    """Plain `cuda` means the card of this rank's own number on its machine."""
    local = os.environ.get("LOCAL_RANK")
    return f"cuda:{local}" if device == "cuda" and local else device


@contextlib.contextmanager
def joined() -> Iterator[None]:
    """Join the other ranks, unless the caller's script already has."""
    joins = count() > 1 and not dist.is_initialized()
    if joins:
        dist.init_process_group("gloo")  # the networks are small, and gloo takes any device
    try:
        yield
        if count() > 1:
            dist.barrier()  # so that no rank leaves while another still reads from it
    finally:
        if joins:
            dist.destroy_process_group()


def average_gradients(parameters: Sequence[Tensor]) -> None:
    if count() == 1:
        return
    gradients = [each.grad for each in parameters if each.grad is not None]
    flat = torch.cat([each.ravel() for each in gradients])
    dist.all_reduce(flat)
    parts = (flat / count()).split([each.numel() for each in gradients])
    for gradient, part in zip(gradients, parts, strict=True):
        gradient.copy_(part.view_as(gradient))


def total(*numbers: float) -> list[float]:
    """Each number summed over the ranks."""
    sums = torch.tensor(numbers, dtype=torch.float64)
    if count() > 1:
        dist.all_reduce(sums)
    return sums.tolist()


def from_first(data: bytes) -> bytes:
    """Rank 0's `data` on every rank, so that the others need none of its files."""
    if count() == 1:
        return data
    size = int(total(len(data) if rank() == 0 else 0)[0])
    buffer = bytearray(data if rank() == 0 else size)
    if size:
        dist.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), 0)
    return bytes(buffer)
