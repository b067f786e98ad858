"""A trained model on disk: a directory with ONNX graphs and the JSON manifest that describes them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec

import ubix_resources
from ubix_engine.atomic_write import replace_atomically
from ubix_engine.errors import BundleError
from ubix_engine.model.calibration import Calibration
from ubix_engine.model.preprocessing import Preprocessing
from ubix_engine.model.sampling import BUILT_IN_POOLINGS, PoolingName, SamplingConfig
from ubix_engine.model.uncertainty import Measure

FORMAT_VERSION = 4
MANIFEST_FILE = "manifest.json"
ENSEMBLE_GRAPH = "ensemble.onnx"
POOLING_GRAPH = "pooling.onnx"
SEGMENTATION_GRAPH = "anatomy.onnx"
CLASSES = ("No AMD", "Drusen", "Atrophy", "Neovascular AMD")
_FIRST_FORMAT_WITH_SEGMENTATION = 4


@dataclass(frozen=True)
class GradingScale:
    """The ordered stages, healthiest first.

    Attributes
    ----------
    limits
        What the stages leave out, as clinicians read it.
    neovascular, atrophic
        The indices of the stages with that meaning, or None if the scale does not say.
    """

    name: str
    stages: Annotated[tuple[str, ...], msgspec.Meta(min_length=2)]
    limits: str = ""
    neovascular: tuple[int, ...] | None = None
    atrophic: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        for name, indices in (("neovascular", self.neovascular), ("atrophic", self.atrophic)):
            if not set(indices or ()) <= set(range(len(self.stages))):
                raise ValueError(f"scale.{name} is {indices}; expected stage indices from 0 to {len(self.stages) - 1}")


CIRCL = GradingScale(
    "CIRCL",
    ("No AMD", "Early AMD", "Intermediate AMD", "Advanced AMD: GA", "Advanced AMD: CNV"),
    neovascular=(4,),
    atrophic=(3,),
)
THREE_STAGES = GradingScale(
    "Three-stage AMD scale",
    ("No AMD", "Drusen", "Neovascular AMD"),
    "Atrophy has no stage of its own. Drusen covers early and intermediate AMD.",
    neovascular=(2,),
    atrophic=(),
)


def find_preset_scale(stages: Sequence[str]) -> GradingScale | None:
    """Return the built-in scale that has exactly these ``stages``, if there is one."""
    return next((scale for scale in (CIRCL, THREE_STAGES) if scale.stages == tuple(stages)), None)


@dataclass(frozen=True)
class Manifest:
    """The content of ``manifest.json``; ``docs/bundle.md`` explains the fields.

    The ensemble of a ``divided`` model scores the four :data:`CLASSES`, which the measurements divide into five stages.
    """

    format_version: int
    name: str
    scale: GradingScale
    members: int
    pooling: PoolingName
    artifact_kinds: tuple[str, ...]
    preprocessing: Preprocessing
    calibration: Calibration
    checksums: dict[str, str]
    provenance: dict[str, Any]
    design: SamplingConfig = field(default_factory=SamplingConfig)
    divided: bool = False

    @classmethod
    def decode(cls, text: bytes) -> Self:
        """Decode a manifest of any format. The fingerprint is that of the file's fields, so migration keeps it."""
        manifest = msgspec.json.decode(text, type=cls)
        if manifest.format_version < _FIRST_FORMAT_WITH_SEGMENTATION:
            manifest = replace(manifest, scale=_migrate_scale(manifest.scale))
        vars(manifest)["fingerprint"] = _compute_fingerprint(msgspec.json.decode(text))
        return manifest

    def __post_init__(self) -> None:
        calibration, class_count = self.calibration, len(self.classes)
        per_class = {"anchor": calibration.anchor, "logit_floor": calibration.logit_floor, "bias": calibration.bias}
        for name, values in per_class.items():
            if len(values) != class_count and (values or name != "bias"):
                raise ValueError(f"calibration.{name} has {len(values)} entries; expected {class_count}")
        if self.divided and (len(self.scale.stages), self.pooling) != (5, "ordinal"):
            raise ValueError(
                f"divided needs 5 stages and ordinal pooling; got {len(self.scale.stages)} and {self.pooling}"
            )
        if self.measure not in calibration.ubix:
            raise ValueError(f"calibration.ubix lacks the default uncertainty measure, {self.measure}")

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each logit."""
        return CLASSES if self.divided else self.scale.stages

    @property
    def measures(self) -> list[Measure]:
        """The uncertainty measures that are calibrated."""
        return [measure for measure in Measure if measure in self.calibration.ubix]

    @property
    def measure(self) -> Measure:
        """The default uncertainty measure: a learnt artifact score or vacuity, or else the paper's for this pooling."""
        if self.artifact_kinds:
            return Measure.ARTIFACT
        if Measure.VACUITY in self.calibration.ubix:
            return Measure.VACUITY
        return Measure.ORDINAL_ENTROPY if self.allows_soft else Measure.MAX_LOGIT

    @property
    def allows_soft(self) -> bool:
        """Whether soft UBIX applies. It lowers logits, which removes a B-scan only from a maximum."""
        return self.pooling in BUILT_IN_POOLINGS

    @cached_property
    def fingerprint(self) -> str:
        """Twelve hex digits that change with the weights or the calibration."""
        return _compute_fingerprint(self)


@dataclass(frozen=True)
class _ManifestHeader:
    format_version: int


@dataclass(frozen=True)
class Bundle:
    """A manifest, and the serialised ONNX graphs of the ensemble, its pooling and the segmentation network."""

    manifest: Manifest
    graph: bytes = field(repr=False)
    pooling_graph: bytes | None = field(repr=False)
    segmentation_graph: bytes = field(repr=False)

    @classmethod
    def load(cls, directory: str | Path | None = None) -> Self:
        """Read the bundle in ``directory``, by default the shipped one, and verify its checksums.

        A bundle of format 3 or lower that has no segmentation network of its own gets the shipped one.
        """
        directory = ubix_resources.BUNDLE if directory is None else Path(directory)
        try:
            text = (directory / MANIFEST_FILE).read_bytes()
            version = msgspec.json.decode(text, type=_ManifestHeader).format_version
            if version > FORMAT_VERSION:
                raise BundleError(f"The model in {directory} has format {version}, which needs a newer UBIX Viewer.")
            manifest, owns_segmentation = Manifest.decode(text), version >= _FIRST_FORMAT_WITH_SEGMENTATION
            segmentation_path = directory / SEGMENTATION_GRAPH
            bundle = cls(
                manifest,
                (directory / ENSEMBLE_GRAPH).read_bytes(),
                None if manifest.pooling in BUILT_IN_POOLINGS else (directory / POOLING_GRAPH).read_bytes(),
                segmentation_path.read_bytes()
                if owns_segmentation or segmentation_path.exists()
                else read_shipped_segmentation_graph(),
            )
        except OSError as error:
            raise BundleError(f"{directory} is not a model bundle: {error.filename}: {error.strerror}.") from error
        except msgspec.DecodeError as error:
            raise BundleError(f"The model's {MANIFEST_FILE} in {directory} is damaged: {error}.") from error
        for name, graph in bundle.graph_files.items():
            is_checked = owns_segmentation or name != SEGMENTATION_GRAPH
            if is_checked and compute_checksum(graph) != manifest.checksums.get(name):
                raise BundleError(f"The model in {directory} is damaged: {name} does not match its checksum.")
        return bundle

    @property
    def graph_files(self) -> dict[str, bytes]:
        """The graphs, by file name."""
        files = {ENSEMBLE_GRAPH: self.graph, SEGMENTATION_GRAPH: self.segmentation_graph}
        return files if self.pooling_graph is None else files | {POOLING_GRAPH: self.pooling_graph}

    def with_checksums(self) -> Self:
        """Return this bundle in the current format, with the checksums of its graphs in the manifest."""
        checksums = {name: compute_checksum(graph) for name, graph in self.graph_files.items()}
        return replace(self, manifest=replace(self.manifest, format_version=FORMAT_VERSION, checksums=checksums))

    def save(self, directory: Path) -> None:
        """Write the bundle's files into ``directory``, each atomically and the manifest last."""
        directory.mkdir(parents=True, exist_ok=True)
        manifest = msgspec.json.format(msgspec.json.encode(self.manifest)) + b"\n"
        for name, content in (self.graph_files | {MANIFEST_FILE: manifest}).items():
            with replace_atomically(directory / name) as temporary_path:
                temporary_path.write_bytes(content)


def read_shipped_segmentation_graph() -> bytes:
    return (ubix_resources.BUNDLE / SEGMENTATION_GRAPH).read_bytes()


def compute_checksum(content: bytes) -> str:
    """Return the SHA-256 of ``content``, in hex."""
    return hashlib.sha256(content).hexdigest()


def _compute_fingerprint(content: object) -> str:
    return compute_checksum(msgspec.json.encode(content))[:12]


def _migrate_scale(scale: GradingScale) -> GradingScale:
    """Give a scale of format 3 or lower its preset's declarations. Atrophy is now measured under any scale."""
    scale = replace(scale, limits=scale.limits.replace("Atrophy is not assessed.", "Atrophy has no stage of its own."))
    preset = find_preset_scale(scale.stages)
    return replace(scale, neovascular=preset.neovascular, atrophic=preset.atrophic) if preset else scale
