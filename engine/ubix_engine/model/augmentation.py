"""The augmentation of de Vente et al. (2024), section 5.5, for training and for test-time augmentation.

The ranges of the slice shift and of gamma are those of the authors' code.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from PIL import Image

from ubix_engine.arrays import Floats


@dataclass(frozen=True, eq=False)
class PaperAugmentation:
    """One random transform, which is applied to every B-scan of a volume.

    Attributes
    ----------
    affine
        (2, 3): maps an output pixel's offset from the centre, as (x, y, 1), to the source offset.
    bscan_shift
        The shift of the volume across its B-scans. Only training uses it.
    """

    affine: Floats | None
    bscan_shift: int
    mirrored: bool
    noise_seed: int | None
    gamma: float | None

    @classmethod
    def sample(cls, rng: Generator, force_change: bool = False) -> Self:
        """Draw a transform at the paper's rates. About a third are the identity, unless ``force_change`` is set."""
        while True:
            has_affine, mirrored, has_noise, has_gamma = (rng.random(4) < (0.15, 0.15, 0.3, 0.3)).tolist()
            if not force_change or has_affine or mirrored or has_noise or has_gamma:
                break
        angle, (shear_x, shear_y) = np.radians(rng.uniform(-20, 20)), rng.uniform(-0.1, 0.1, 2)
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = rotation @ [[1, shear_x], [shear_y, 1]] * rng.uniform(0.9, 1.1, 2)
        return cls(
            np.column_stack([linear, rng.uniform(-20, 20, 2)]) if has_affine else None,
            int(rng.integers(-2, 3)) * has_affine,
            mirrored,
            int(rng.integers(2**32)) if has_noise else None,
            rng.uniform(0.5, 3) if has_gamma else None,
        )

    def __call__(self, image: Floats) -> Floats:
        if self.affine is not None:
            centre = np.array(image.shape[::-1]) / 2
            linear, shift = self.affine[:, :2], self.affine[:, 2]
            matrix = np.column_stack([linear, centre + shift - linear @ centre]).ravel().tolist()
            pil_image = Image.fromarray(image)
            image = np.asarray(
                pil_image.transform(pil_image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
            )
        if self.mirrored:
            image = image[:, ::-1]
        if self.gamma is not None:
            clipped = np.clip(image, 0, 1)
            image = image - clipped + clipped**self.gamma
        if self.noise_seed is not None:
            image = image + 0.1 * np.random.default_rng(self.noise_seed).standard_normal(image.shape, np.float32)
        return image
