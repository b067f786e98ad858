"""Data-parallel training under ``torchrun``. Without it, there is one process, which is the main one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist


def get_rank() -> int:
    return dist.get_rank() if get_world_size() > 1 else 0


def get_world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def is_main_process() -> bool:
    """Return whether this process writes the files. The result is the same outside the process group."""
    return os.environ.get("RANK", "0") == "0" or not _is_distributed_launch()


def get_device() -> torch.device:
    """Return this process's GPU if CUDA is available, and otherwise the CPU."""
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cpu")


@contextmanager
def join_process_group() -> Iterator[None]:
    """Initialise the process group for the block, if ``torchrun`` started several processes."""
    if not _is_distributed_launch():
        yield
        return
    if on_gpu := get_device().type == "cuda":
        torch.cuda.set_device(get_device())
    dist.init_process_group("nccl" if on_gpu and dist.is_nccl_available() else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()


def broadcast_from_main[T](value: T) -> T:
    """Return the main process's ``value`` in every process."""
    objects = [value]
    if get_world_size() > 1:
        dist.broadcast_object_list(objects)
    return objects[0]


def gather_from_all[T](items: list[T]) -> list[T]:
    """Return the concatenated ``items`` of all processes, in rank order."""
    if get_world_size() == 1:
        return items
    lists: list[Any] = [None] * get_world_size()
    dist.all_gather_object(lists, items)
    return [item for each in lists for item in each]


def _is_distributed_launch() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1
