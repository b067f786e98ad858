"""MNIST-bags, by the protocol of MIREL's authors: a bag is positive if it holds a nine."""

import gzip
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ubix_engine.arrays import Ints, Mask
from ubix_engine.errors import UbixError
from ubix_training.models.head import BagIndex

OOD_DATASETS = {"OOD-F": "fashion-mnist", "OOD-K": "kmnist"}


@dataclass(frozen=True)
class BagSet:
    """``instances`` are concatenated bag by bag, and ``bag_index`` has the bag of each."""

    instances: Tensor
    positive: Tensor
    bag_index: Tensor

    @classmethod
    def sample(cls, instances: Tensor, positive: Mask, count: int, seed: int) -> Self:
        """Draw ``count`` bags of about ten ``instances``. Every second bag has at least one ``positive`` instance."""
        rng, chosen = np.random.default_rng(seed), []
        for bag in range(count):
            size = max(1, int(rng.normal(10, 2)))
            positive_count = max(1, int(size * rng.random())) if bag % 2 == 0 else 0
            parts = [
                rng.choice(np.flatnonzero(positive), positive_count),
                rng.choice(np.flatnonzero(~positive), size - positive_count),
            ]
            chosen.append(rng.permutation(np.concatenate(parts)))
        index, owner = np.concatenate(chosen), np.repeat(np.arange(count), [*map(len, chosen)])
        return cls(instances[torch.from_numpy(index)], torch.from_numpy(positive[index]), torch.from_numpy(owner))

    def __len__(self) -> int:
        return int(self.bag_index[-1]) + 1

    def select_bags(self, bags: Tensor) -> tuple[Tensor, BagIndex]:
        """Return the instances of the bags whose indices are ``bags``, and their index."""
        membership = self.bag_index == bags[:, None]
        used = membership.any(0)
        return self.instances[used], BagIndex.from_membership(
            membership[:, used], (membership & self.positive).any(1).long()
        )


def load_mnist_bags(directory: Path) -> dict[str, BagSet]:
    """Return the train, val and test bags, and copies of the test bags filled from each of :data:`OOD_DATASETS`."""
    train, test = (
        (_load_images(directory / "mnist", part), _read_idx(directory / "mnist" / f"{part}-labels-idx1-ubyte.gz") == 9)
        for part in ("train", "t10k")
    )
    sets = {"train": BagSet.sample(*train, 500, 98), "val": BagSet.sample(*train, 100, 97)}
    sets["test"] = test_bags = BagSet.sample(*test, 1000, 96)
    for name, source in OOD_DATASETS.items():
        images = _load_images(directory / source, "t10k")
        chosen = np.random.default_rng(96).integers(len(images), size=len(test_bags.bag_index))
        sets[name] = BagSet(images[torch.from_numpy(chosen)], test_bags.positive, test_bags.bag_index)
    return sets


def _load_images(directory: Path, part: str) -> Tensor:
    return torch.from_numpy(_read_idx(directory / f"{part}-images-idx3-ubyte.gz")[:, None] / np.float32(255))


def _read_idx(path: Path) -> Ints:
    """Read a gzipped IDX file of bytes."""
    try:
        content = gzip.decompress(path.read_bytes())
        return np.frombuffer(content, np.uint8, offset=4 + 4 * content[3]).reshape(
            np.frombuffer(content, ">u4", content[3], offset=4).tolist()
        )
    except (OSError, EOFError, zlib.error, ValueError, IndexError) as error:
        raise UbixError(f"{path} is missing, or is not a gzipped IDX file.") from error
