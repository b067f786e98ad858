"""Training recipes. A recipe file is TOML that overrides some fields of a named recipe."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec
from msgspec.structs import replace

from ubix_engine.errors import UbixError
from ubix_engine.model.preprocessing import Preprocessing, WholeBscan
from ubix_engine.model.sampling import DropoutRate, PassCount, PoolingName, SamplingConfig, Technique
from ubix_training.mil_config import MilConfig, NonNegativeFloat, NonNegativeInt, PositiveInt
from ubix_training.models.layers import Norm
from ubix_training.synthesis.artifacts import TRAINING_ARTIFACTS

_DEFAULT_PASS_COUNTS = {"ensemble": 1, "dropout": 32, "augmentation": 10}
_IMAGENET = {"mobilenetv3": "timm/mobilenetv3_small_100.lamb_in1k", "resnet18": "timm/resnet18.a1_in1k"}


class Recipe(MilConfig, frozen=True, kw_only=True):
    """All settings of a build. ``docs/recipes.md`` explains each field."""

    name: str = "ubix-amd"
    pooling: PoolingName = "ordinal"
    atrophy: bool = True
    seed: NonNegativeInt = 0
    members: PositiveInt = 5
    backbone: Literal["mobilenetv3", "resnet18", "resnet18_3d"] = "mobilenetv3"
    pretrained: str = _IMAGENET["mobilenetv3"]
    frozen_layers: NonNegativeInt = 0
    shared_stages: Annotated[int, msgspec.Meta(ge=0, le=5)] = 0
    branch_steps: PositiveInt = 1000
    norm: Norm = "frozen"
    summary: Literal["mean_max", "mean"] = "mean_max"
    dropout: DropoutRate = 0.2
    technique: Technique = "ensemble"
    passes: PassCount | None = None
    preprocessing: Preprocessing = Preprocessing(rows=96, membrane_row=62)
    augmentation: Literal["scanners", "paper"] = "scanners"
    steps: PositiveInt = 1200
    shared_batches: NonNegativeInt = 0
    validate_every: NonNegativeInt = 0
    patience: PositiveInt = 10_000
    batch: PositiveInt = 32
    chunk: NonNegativeInt = 64
    corrupted: PositiveInt = 10
    bags: NonNegativeInt = 24
    bscans_per_volume: PositiveInt = 24
    bscan_labels: bool = True
    healthy_weight: Annotated[float, msgspec.Meta(gt=0, le=1000)] = 1.5
    scanner_balance: Annotated[float, msgspec.Meta(ge=0, le=1)] = 1.0
    optimiser: Literal["adamw", "muon"] = "adamw"
    sharpness: NonNegativeFloat = 0.0
    learning_rate: NonNegativeFloat = 5e-4
    weight_decay: NonNegativeFloat = 0.05
    schedule: Literal["cycle", "constant"] = "cycle"
    ramp: PositiveInt = 200
    artifacts: tuple[str, ...] = tuple(TRAINING_ARTIFACTS)
    calibration: Literal["stressed", "paper"] = "stressed"
    calibration_bscans: PositiveInt = 1800
    calibration_bags: PositiveInt = 600

    def __post_init__(self) -> None:
        if unknown := set(self.artifacts) - set(TRAINING_ARTIFACTS):
            raise ValueError(f"unknown artifact '{min(unknown)}'; choose from {', '.join(TRAINING_ARTIFACTS)}")
        errors = {
            "an evidential loss needs a pooling other than ordinal": self.evidential and self.pooling == "ordinal",
            "passes needs the technique dropout or augmentation": self.technique == "ensemble" and self.passes,
            "the technique dropout needs a dropout above 0": self.technique == "dropout" and not self.dropout,
            "shared_stages needs the backbone mobilenetv3, the norm frozen, and a technique other than dropout": (
                self.shared_stages
                and (self.backbone != "mobilenetv3" or self.norm != "frozen" or self.technique == "dropout")
            ),
            "the norm volume needs artifacts = [], as corrupted copies would enter a volume's statistics": (
                self.norm == "volume" and self.artifacts
            ),
            "the calibration paper needs artifacts = [], as it shows no corrupted B-scan": (
                self.calibration == "paper" and self.artifacts
            ),
            'resnet18_3d needs bags = 0, artifacts = [] and pretrained = ""': (
                self.volumetric and (self.bags or self.artifacts or self.pretrained)
            ),
        }
        if error := next((message for message, found in errors.items() if found), None):
            raise ValueError(error)

    @property
    def volumetric(self) -> bool:
        return self.backbone == "resnet18_3d"

    @property
    def design(self) -> SamplingConfig:
        """The manifest's sampling configuration for this recipe."""
        dropout = self.dropout if self.technique == "dropout" else 0.0
        passes = self.passes or _DEFAULT_PASS_COUNTS[self.technique]
        return SamplingConfig(self.technique, passes, dropout, self.seed, volume_statistics=self.norm == "volume")

    def without_post_training_fields(self) -> Self:
        """Reset the fields that do not affect the weights, so that recipes which differ only in those share
        checkpoints.
        """
        technique = "dropout" if self.technique == "dropout" else "ensemble"
        after = {"calibration": "stressed", "calibration_bscans": 1, "calibration_bags": 1}
        return replace(self, name="", members=1, technique=technique, passes=None, **after)


_ABLATION = Recipe(
    name="ablation", members=1, steps=500, learning_rate=1.5e-3, calibration_bscans=300, calibration_bags=60
)
_PAPER = Recipe(
    name="ubix-paper",
    pooling="max",
    backbone="resnet18",
    pretrained="",
    norm="volume",
    summary="mean",
    dropout=0.0,
    preprocessing=Preprocessing(row_um=3.9, whole=WholeBscan()),
    augmentation="paper",
    steps=200_000,
    validate_every=500,
    batch=1,
    bags=0,
    bscans_per_volume=256,
    bscan_labels=False,
    healthy_weight=1.0,
    learning_rate=1e-4,
    weight_decay=0.0,
    schedule="constant",
    artifacts=(),
    calibration="paper",
    calibration_bscans=100_000,
)
RECIPES = {
    "default": Recipe(steps=1500, shared_batches=2200, optimiser="muon", sharpness=0.2),
    "fine-tune": Recipe(
        steps=5400,
        shared_batches=2200,
        optimiser="muon",
        corrupted=8,
        frozen_layers=5,
        shared_stages=4,
        scanner_balance=0.5,
    ),
    "volumes": Recipe(
        name="ubix-volumes",
        steps=4000,
        validate_every=200,
        patience=2000,
        batch=192,
        corrupted=24,
        bags=0,
        bscans_per_volume=128,
        bscan_labels=False,
        healthy_weight=1.0,
        learning_rate=2e-4,  # a step has only a few volumes, so a higher rate does not converge
        calibration_bscans=20_000,
    ),
    "paper": _PAPER,
    "paper-3d": replace(_PAPER, name="3D ResNet-18", backbone="resnet18_3d", members=1),
    "mirel": Recipe(name="ubix-mirel", members=1, pooling="max", loss="mirel", artifacts=()),
    "ablation": _ABLATION,
    "ablation-resnet": replace(_ABLATION, backbone="resnet18", pretrained=_IMAGENET["resnet18"]),
    "held-out": replace(_ABLATION, name="held-out", steps=250, frozen_layers=5),
    "smoke": Recipe(
        name="smoke-test",
        members=2,
        pretrained="",
        steps=4,
        learning_rate=1.5e-3,
        batch=12,
        corrupted=4,
        bscans_per_volume=4,
        calibration_bscans=60,
        calibration_bags=6,
    ),
}


def load_recipe(name_or_file: str) -> Recipe:
    """Return the recipe of that name in :data:`RECIPES`, or else the one in that TOML file."""
    if name_or_file in RECIPES:
        return RECIPES[name_or_file]
    names = ", ".join(RECIPES)
    try:
        changes = tomllib.loads(Path(name_or_file).read_text(encoding="utf-8-sig"))
        if (base := str(changes.pop("base", "default"))) not in RECIPES:
            raise ValueError(f"its base, '{base}', is not one of {names}")
        fields = msgspec.to_builtins(RECIPES[base])
        if fields["pretrained"]:
            fields["pretrained"] = _IMAGENET.get(str(changes.get("backbone")), fields["pretrained"])
        if changes.get("loss", "cross_entropy") != "cross_entropy" and fields["pooling"] == "ordinal":
            fields["pooling"] = "max"
        if isinstance(preprocessing := changes.get("preprocessing"), dict):
            # A band of another size is a straight crop, unless the file gives its membrane_row.
            resized = fields["preprocessing"]["membrane_row"] and {"rows", "columns", "row_um"} & set(preprocessing)
            changes["preprocessing"] = (
                msgspec.to_builtins(Preprocessing()) if resized else fields["preprocessing"]
            ) | preprocessing
        return msgspec.convert(fields | changes, Recipe)
    except OSError as error:
        raise UbixError(f"'{name_or_file}' is neither a recipe ({names}) nor a readable file.") from error
    except (msgspec.ValidationError, ValueError) as error:
        raise UbixError(f"The recipe {name_or_file} is not valid: {error}.") from error
