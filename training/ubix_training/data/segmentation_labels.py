"""The labelled B-scans that the segmentation network is trained on. ``docs/training.md`` describes the files."""

import io
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from ubix_engine.anatomy.layers import Boundary, Fluid
from ubix_engine.arrays import Floats, Ints, Mask, Pixels
from ubix_engine.csv_table import read_table
from ubix_engine.errors import UbixError
from ubix_engine.model.bundle import compute_checksum
from ubix_training.data.atrophy import AtrophyLabel, read_atrophy_labels
from ubix_training.synthesis.canvas import HEIGHT, ROW_INDICES, WIDTH, to_canvas
from ubix_training.synthesis.labelled_bscan import UNKNOWN_FLUID, ColumnLabels, LabelledBScan

DIRECTORIES = ("bscans", "lesions")
KERMANY_TABLE = "kermany_large.csv"
_FLUID_ARCHIVE = "fluid_labels.zip"
_REQUIRED_FILES = ("layers.npz", *(f"{name}/index.csv" for name in DIRECTORIES))
_INDEX_COLUMNS = ("path", "patient", "split", "label")
_NEOVASCULAR_COMPLEX = 4  # a value in the masks of lesions/
_SPAN_ERROR = 0.03  # of an atrophy span's ends, as a fraction of the width
_MIN_PED_ROWS, _MIN_DRUSE_ROWS = 12, 6  # of the RPE above Bruch's membrane


@dataclass(frozen=True)
class LabelEntry:
    """One B-scan's row in an index.

    Attributes
    ----------
    path
        Relative to the data directory, or to the Kermany directory if ``layers_index`` is None.
    layers_index
        The B-scan's index in ``layers.npz``. The B-scans of ``kermany_large.csv`` have no boundary labels.
    mask
        The path of its lesion outlines, or "".
    """

    path: str
    patient: str
    split: str
    label: str
    scanner: str
    layers_index: int | None
    mask: str
    atrophy: AtrophyLabel | None

    @property
    def is_dry(self) -> bool:
        return self.label in ("normal", "drusen") or bool(self.atrophy and self.atrophy.is_pure)


@dataclass(frozen=True, eq=False)
class SegmentationLabels:
    """``eighths`` and ``confident`` are the arrays of ``layers.npz``; ``fluid_masks`` are PNG files by B-scan path."""

    directory: Path
    kermany_directory: Path | None
    entries: tuple[LabelEntry, ...] = field(repr=False)
    eighths: Ints = field(repr=False)
    confident: Mask = field(repr=False)
    fluid_masks: dict[str, bytes] = field(repr=False)

    @staticmethod
    def exist_in(directory: Path) -> bool:
        return all((directory / name).is_file() for name in _REQUIRED_FILES)

    @classmethod
    def load(cls, directory: Path, kermany_directory: Path | None = None) -> Self:
        """Read the labels in ``directory``, and those of ``kermany_large.csv`` if its images' directory is given."""
        if not cls.exist_in(directory):
            raise UbixError(f"{directory} must contain {', '.join(_REQUIRED_FILES)} to train the segmentation network.")
        with np.load(directory / "layers.npz") as layers:
            indices = {path: index for index, path in enumerate(layers["path"].tolist())}
            eighths, confident = layers["eighths"], layers["sure"]
        atrophy = read_atrophy_labels(directory)

        def read_entries(table: str, prefix: str) -> list[LabelEntry]:
            return [
                LabelEntry(
                    path := prefix + row["path"],
                    patient=row["patient"],
                    split=row["split"],
                    label=row["label"],
                    scanner=row["scanner"],
                    layers_index=indices.get(path),
                    mask=row["mask"] and prefix + row["mask"],
                    atrophy=atrophy.get(path),
                )
                for row in read_table(directory / table, _INDEX_COLUMNS).rows.values()
            ]

        entries = [entry for name in DIRECTORIES for entry in read_entries(f"{name}/index.csv", f"{name}/")]
        entries = [entry for entry in entries if entry.layers_index is not None]
        if kermany_directory:
            entries += read_entries(KERMANY_TABLE, "")
        return cls(directory, kermany_directory, tuple(entries), eighths, confident, _read_fluid_masks(directory))

    @property
    def digest(self) -> str:
        arrays = (self.eighths.tobytes(), self.confident.tobytes(), *self.fluid_masks.values())
        return compute_checksum(repr(self.entries).encode() + b"".join(arrays))

    def get_split(self, name: str) -> list[LabelEntry]:
        return [entry for entry in self.entries if entry.split == name]

    def read_fluid_mask(self, entry: LabelEntry) -> Pixels | None:
        """Return the B-scan's mask from ``fluid_labels.zip``, in the canvas's shape, if it has one."""
        content = self.fluid_masks.get(entry.path)
        return None if content is None else _read_image(io.BytesIO(content))

    def read_bscan(self, entry: LabelEntry) -> LabelledBScan:
        """Return the B-scan on the canvas, with all of its labels."""
        boundaries, confident = self._get_boundaries(entry)
        outlines = _read_image(self.directory / entry.mask) if entry.mask else None
        fluid = self.read_fluid_mask(entry)
        atrophy = _get_atrophy_labels(entry, boundaries, confident, outlines, fluid)
        ez_loss = _get_ez_loss_labels(entry, boundaries, confident, outlines, atrophy)
        if fluid is None:
            fluid = _get_fluid_labels(entry, boundaries, confident, outlines)
        directory = (entry.layers_index is None and self.kermany_directory) or self.directory
        image = to_canvas(_read_image(directory / entry.path))
        return LabelledBScan(image, boundaries, confident, fluid, atrophy, ez_loss)

    def _get_boundaries(self, entry: LabelEntry) -> tuple[Floats, Mask]:
        """Return the boundaries' rows, interpolated between the confident columns, and the mask of those."""
        if entry.layers_index is None:
            return np.zeros((len(Boundary), WIDTH), np.float32), np.zeros((len(Boundary), WIDTH), bool)
        boundaries = (self.eighths[entry.layers_index] / 8).astype(np.float32)
        confident, columns = self.confident[entry.layers_index].copy(), np.arange(WIDTH)
        for rows, known in zip(boundaries, confident, strict=True):
            if known.any():
                rows[:] = np.interp(columns, columns[known], rows[known])
        return boundaries, confident


def _read_image(source: Path | io.BytesIO) -> Pixels:
    with Image.open(source) as image:
        return np.array(image if image.mode == "P" else image.convert("L"))


def _read_fluid_masks(directory: Path) -> dict[str, bytes]:
    if not (path := directory / _FLUID_ARCHIVE).is_file():
        return {}
    try:
        with zipfile.ZipFile(path) as archive:
            return {name.removesuffix(".png"): archive.read(name) for name in archive.namelist()}
    except zipfile.BadZipFile as error:
        raise UbixError(f"{path} cannot be read: {error}.") from error


def _get_fluid_labels(entry: LabelEntry, boundaries: Floats, confident: Mask, outlines: Pixels | None) -> Pixels:
    """Without outlines, a B-scan that may have fluid is known to have none only outside its retina."""
    if outlines is not None:
        return np.where(outlines <= max(Fluid), outlines, 0).astype(np.uint8)
    if entry.is_dry:
        return np.zeros((HEIGHT, WIDTH), np.uint8)
    top = np.where(confident[Boundary.ILM], boundaries[Boundary.ILM], 0)
    bottom = np.where(confident[Boundary.BM], boundaries[Boundary.BM], np.inf)
    bottom = np.where(confident[Boundary.RPE], boundaries[Boundary.RPE], bottom)
    return np.asarray(UNKNOWN_FLUID * ((top < ROW_INDICES) & (bottom > ROW_INDICES)), np.uint8)


def _get_atrophy_labels(
    entry: LabelEntry, boundaries: Floats, confident: Mask, outlines: Pixels | None, fluid: Pixels | None
) -> ColumnLabels:
    """Unlabelled is not negative: atrophy is common in the neovascular B-scans, and occurs among drusen."""
    if entry.atrophy and entry.atrophy.spans:
        inside, near = (entry.atrophy.get_column_mask(WIDTH, margin) for margin in (-_SPAN_ERROR / 3, _SPAN_ERROR))
        return ColumnLabels(inside, np.where(inside, 1, np.where(near, 0, 0.3)).astype(np.float32))
    if entry.label == "normal" or (entry.atrophy and not entry.atrophy.is_pure):
        return ColumnLabels.create_negative(1)
    if "neovascular" not in entry.label:
        return ColumnLabels.create_negative(0.5)
    thickness = boundaries[Boundary.BM] - boundaries[Boundary.ILM]
    is_exudative = confident[Boundary.RPE] & (boundaries[Boundary.BM] - boundaries[Boundary.RPE] > _MIN_PED_ROWS)
    is_exudative |= thickness > 1.4 * np.percentile(thickness, 25)
    for mask in (outlines, fluid):
        if mask is not None:
            is_exudative |= ((mask == Fluid.SUBRETINAL) | (mask == _NEOVASCULAR_COMPLEX)).any(axis=0)
    return ColumnLabels.create_negative(0.3 * is_exudative)


def _get_ez_loss_labels(
    entry: LabelEntry, boundaries: Floats, confident: Mask, outlines: Pixels | None, atrophy: ColumnLabels
) -> ColumnLabels:
    """No source outlines ellipsoid zone loss, so it is inferred.

    The zone is absent in atrophy and over most of a neovascular complex. It is present in a normal B-scan, and probably
    where its boundary is confident over a flat RPE.
    """
    if entry.label == "normal":
        return ColumnLabels.create_negative(1)
    is_flat = boundaries[Boundary.BM] - boundaries[Boundary.RPE] < _MIN_DRUSE_ROWS
    is_traced = confident[Boundary.EZ] & confident[Boundary.RPE] & is_flat
    if entry.atrophy and entry.atrophy.spans:
        is_far = ~entry.atrophy.get_column_mask(WIDTH, 4 * _SPAN_ERROR)
        return ColumnLabels(atrophy.mask.copy(), np.where(atrophy.mask, 1, 0.1 * is_far).astype(np.float32))
    labels = ColumnLabels.create_negative(np.where(is_traced, 0.3, 0.1 * (entry.label == "drusen")))
    if outlines is not None:
        labels.assign((outlines == _NEOVASCULAR_COMPLEX).any(axis=0), is_positive=True, weight=0.2)
    return labels
