"""Writers of image, array and archive formats."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK
from PIL import Image
from scipy.io import savemat


def write_zip(path: Path, directory: Path, method: int = zipfile.ZIP_DEFLATED) -> Path:
    with zipfile.ZipFile(path, "w", method) as archive:
        for file in sorted(directory.rglob("*")):
            archive.write(file, file.relative_to(directory.parent))
    return path


def write_npy(path: Path, pixels: Any) -> Path:
    np.save(path, pixels)
    return path


def write_images(directory: Path, pixels: Any, name: str = "{}.png") -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    for number, bscan in enumerate(pixels, 1):
        Image.fromarray(bscan).save(directory / name.format(number))
    return directory


def write_tiff(path: Path, pixels: Any) -> Path:
    first, *rest = map(Image.fromarray, pixels)
    first.save(path, "TIFF", save_all=True, append_images=rest)
    return path


def write_itk(path: Path, pixels: Any, spacing: Sequence[float] = (1, 1, 1), signs: Sequence[int] = (1, 1, 1)) -> Path:
    image = SimpleITK.GetImageFromArray(pixels, isVector=False)
    image.SetSpacing(spacing)
    image.SetDirection(np.diag(signs).ravel().tolist())
    SimpleITK.WriteImage(image, str(path))
    return path


def write_matlab(path: Path, pixels: Any) -> Path:
    savemat(path, {"images": np.moveaxis(pixels, 0, -1).astype(np.float64), "Age": 70})
    return path
