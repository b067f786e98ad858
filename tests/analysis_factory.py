"""Creates analyses from scripted scores and lesions, without running a network."""

import numpy as np

from ubix_engine import Analysis, Measure, Settings, Spacing, Volume
from ubix_engine.anatomy.postprocessing import postprocess_segmentations
from ubix_engine.anatomy.segmentation import BScanSegmentation
from ubix_engine.model.bundle import GradingScale, Manifest
from ubix_engine.model.calibration import Calibration, UbixParameters
from ubix_engine.model.preprocessing import Preprocessing
from ubix_engine.model.resampling import ROW_UM
from ubix_engine.model.scores import Scores
from ubix_engine.staging.outputs import NetworkOutputs
from ubix_engine.staging.pooling import VolumePooling

ROW_COUNT, COLUMN_COUNT, COLUMN_UM = 128, 160, 37.5
THREE_STAGE_SCALE = GradingScale(
    "Three-stage AMD scale",
    ("No AMD", "Drusen", "Neovascular AMD"),
    "The stage takes no account of atrophy.",
    neovascular=(2,),
    atrophic=(),
)
CIRCL_SCALE = GradingScale(
    "CIRCL",
    ("No AMD", "Early AMD", "Intermediate AMD", "Advanced AMD: GA", "Advanced AMD: CNV"),
    neovascular=(4,),
    atrophic=(3,),
)
NONE, DRUSEN, ATROPHY, NEOVASCULAR = range(4)
_ARTIFACT_KINDS = ("blink", "flipped image")
_MEMBER_COUNT = 2


def create_manifest(five=False):
    """Return the manifest of a max-pooled three-stage model, or with `five` of a CIRCL model with four classes."""
    class_count = 4 if five else 3
    parameters = dict.fromkeys(set(Measure) - {Measure.VACUITY}, UbixParameters(0.5, 10, 0.5, 0, 1))
    calibration = Calibration(1.0, (0,) * class_count, (-5, -6, -7, -8)[:class_count], parameters, 0.25, 0.6, 0.5)
    preprocessing = Preprocessing(rows=96, membrane_row=62) if five else Preprocessing()
    scale, pooling = (CIRCL_SCALE, "ordinal") if five else (THREE_STAGE_SCALE, "max")
    return Manifest(
        3, "made", scale, _MEMBER_COUNT, pooling, _ARTIFACT_KINDS, preprocessing, calibration, {}, {}, divided=five
    )


def create_segmentation(pit=0.0, drusen=(), atrophy=(0, 0), spoilt=(0, 0), fluid=None):
    """Return the segmentation of a flat retina, with a foveal pit of relative depth `pit`.

    Each druse is (centre column, height in µm, width in µm). `atrophy` and `spoilt` are (start, stop) columns, and
    `fluid` is a value of :class:`Fluid`.
    """
    columns = np.arange(COLUMN_COUNT)
    rows = np.array([[30], [62], [66], [68]], np.float32).repeat(COLUMN_COUNT, axis=1)
    rows[0] += 13 * pit * np.exp(-0.5 * ((columns - 79.5) / 9) ** 2)
    for centre_column, height_um, width_um in drusen:
        rows[1:3, np.abs(columns - centre_column + 0.25) < width_um / COLUMN_UM / 2] -= height_um / ROW_UM
    fluid_logits = fluid and np.full((2, ROW_COUNT, 2 * COLUMN_COUNT), -64, np.int8)
    if fluid:
        fluid_logits[fluid - 1, 46:56, 180:220] = 64
    masks = ((start <= columns) & (columns < stop) for start, stop in (atrophy, spoilt))
    return BScanSegmentation(rows, np.ones_like(rows), *masks, fluid_logits)


def create_analysis(
    stages=(), *, five=False, artifact=None, other=(), logits=None, whole=None, lesions=None, pit=True, **metadata
):
    """Return the analysis of a blank volume.

    Parameters
    ----------
    stages, logits
        The ensemble's class for each B-scan, or else its (B-scan, member, class) logits.
    artifact, other
        The artifact scores by B-scan index, and the indices of the B-scans that show another disease.
    whole
        The class of each B-scan with its artifact columns included; by default, `stages`.
    lesions
        The arguments of :func:`create_segmentation`, by B-scan index.
    metadata
        Further arguments of :class:`Volume`.
    """
    model = create_manifest(five)
    logits_by_class = 16 * np.eye(4) - 8 if five else np.array([[4, -4, -4], [-2, 8, -4], [-2, -4, 12]], float)

    def create_logits(classes):
        return logits_by_class[list(classes)][:, None].repeat(_MEMBER_COUNT, axis=1)

    logits = create_logits(stages) if logits is None else np.asarray(logits, float)
    bscan_count = len(logits)
    other_outputs = {
        "artifact": np.array([(artifact or {}).get(index, 0.0) for index in range(bscan_count)], float),
        "other_disease": np.isin(np.arange(bscan_count), other).astype(float),
        "artifact_kind": np.eye(len(_ARTIFACT_KINDS))[[0] * bscan_count],
        "evidence": np.zeros((bscan_count, len(logits_by_class), 5, 10)),
    }
    scores = Scores.from_logits(logits, **other_outputs)
    whole_scores = scores if whole is None else Scores.from_logits(create_logits(whole), **other_outputs)
    metadata.setdefault("spacing", Spacing(ROW_UM, COLUMN_UM, 250))
    volume = Volume(np.zeros((bscan_count, ROW_COUNT, COLUMN_COUNT), np.uint8), **metadata)
    offsets_um = (np.arange(bscan_count) - (bscan_count - 1) / 2) * (volume.spacing.between or 250)
    pit_depths = pit * np.exp(-0.5 * (offsets_um / 350) ** 2)
    segmentations = tuple(
        create_segmentation(pit_depth, **(lesions or {}).get(index, {})) for index, pit_depth in enumerate(pit_depths)
    )
    outputs = NetworkOutputs(scores, whole_scores, segmentations, ROW_COUNT * ROW_UM)
    anatomy = postprocess_segmentations(segmentations, volume, outputs.depth_um)
    return Analysis(volume, outputs, anatomy, model, Settings(), VolumePooling(model.pooling))


def create_circl_analysis(indices=(), lesion_class=NONE, lesion=None, **options):
    """Return the analysis of a 25-B-scan raster whose B-scans at `indices` have `lesion_class` and show `lesion`."""
    lesions = dict.fromkeys(indices, lesion or {}) | options.pop("lesions", {})
    classes = [lesion_class if index in indices else NONE for index in range(25)]
    return create_analysis(classes, five=True, lesions=lesions, **options)


def get_flagged_bscans(analysis):
    """Return the indices of the B-scans that each raised flag names, by flag."""
    indices_by_flag = {}
    for raised in analysis.triage.flags:
        indices_by_flag.setdefault(raised.flag, []).extend(np.flatnonzero(raised.bscans).tolist())
    return indices_by_flag
