"""Builds a bundle from a data set: training, export and calibration."""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np
import torch

from ubix_engine.errors import BundleError
from ubix_engine.inference import BScanInput, InferencePipeline
from ubix_engine.model.bundle import (
    CIRCL,
    FORMAT_VERSION,
    THREE_STAGES,
    Bundle,
    GradingScale,
    Manifest,
    read_shipped_segmentation_graph,
)
from ubix_engine.model.calibration import Calibration
from ubix_engine.model.resampling import ASSUMED_DEPTH_UM
from ubix_engine.version import __version__
from ubix_training.calibration.calibrate import fit_calibration
from ubix_training.data.dataset import Dataset
from ubix_training.data.grading_scales import StageMerge
from ubix_training.data.segmentation_labels import SegmentationLabels
from ubix_training.data.synthetic_lesions import FOUR_CLASSES, add_atrophy_class
from ubix_training.fitting.ensemble_member import fit_member
from ubix_training.models.export import ExportedGraphs, export_ensemble
from ubix_training.models.member import EnsembleMember
from ubix_training.recipe import Recipe
from ubix_training.synthesis.views import BandFactory

_DIVIDED_LIMITS = "Early and intermediate AMD are told apart by drusen size alone, at cut-offs that are not validated."


def prepare_dataset(dataset: Dataset, recipe: Recipe) -> Dataset:
    """Add the atrophy class, if ``recipe`` asks for it and segmentation labels lie beside three-stage data."""
    data_directory = dataset.directory.resolve().parent
    is_applicable = recipe.atrophy and recipe.pooling == "ordinal" and dataset.scale == THREE_STAGES
    if not is_applicable or not SegmentationLabels.exist_in(data_directory):
        return dataset
    extended = add_atrophy_class(dataset, SegmentationLabels.load(data_directory, dataset.kermany_directory))
    return extended if any(case.synthetic for case in extended.cases) else dataset


def build_bundle(
    dataset: Dataset, recipe: Recipe, checkpoint_directory: Path, segmentation_graph: bytes | None = None
) -> Bundle:
    """Train the members that have no finished checkpoint, then export and calibrate the ensemble.

    The bundle gets ``segmentation_graph``, by default the shipped one.
    """
    segmentation_graph = segmentation_graph or read_shipped_segmentation_graph()
    volumes = [dataset.read_scan(case) for case in (dataset.get_split("val") * 3)[:8]]
    members = [
        cast(EnsembleMember, fit_member(dataset, recipe, index, checkpoint_directory, segmentation_graph))
        for index in range(recipe.members)
    ]

    print("Exporting to ONNX", file=sys.stderr)
    band_factory = BandFactory(recipe.preprocessing, segmentation_graph)
    inputs = (BScanInput(volume, volume.pixels[len(volume) // 2], ASSUMED_DEPTH_UM) for volume in volumes)
    bands = [*map(band_factory.create_band, inputs)]
    rows, columns = np.min([band.shape for band in bands], axis=0)
    graphs = export_ensemble(members, np.stack([band[:rows, :columns] for band in bands]), dataset.has_other_disease)
    pipeline = InferencePipeline.from_graphs(segmentation_graph, graphs.main, recipe.preprocessing, recipe.design)
    calibration = fit_calibration(dataset, pipeline, graphs.pooling, recipe, dataset.has_other_disease)
    split_sizes = Counter(case.split for case in dataset.cases if not case.synthetic)
    data_provenance = {"digest": dataset.digest, "scans": dict(split_sizes)}
    return assemble_bundle(graphs, recipe, dataset.scale, calibration, data_provenance, segmentation_graph)


def assemble_bundle(
    graphs: ExportedGraphs,
    recipe: Recipe,
    scale: GradingScale,
    calibration: Calibration,
    data_provenance: dict[str, Any],
    segmentation_graph: bytes | None = None,
) -> Bundle:
    """Write the manifest for exported ``graphs``. A model of :data:`FOUR_CLASSES` gets the five CIRCL stages."""
    divided = scale == FOUR_CLASSES
    if recipe.pretrained and Path(recipe.pretrained).is_dir():  # a bundle is shared, so it records no local path
        fingerprint = Bundle.load(recipe.pretrained).manifest.fingerprint
        recipe = msgspec.structs.replace(recipe, pretrained=f"bundle {fingerprint}")
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        name=recipe.name,
        scale=replace(CIRCL, limits=_DIVIDED_LIMITS) if divided else scale,
        members=recipe.members,
        pooling=recipe.pooling,
        artifact_kinds=recipe.artifacts,
        preprocessing=replace(recipe.preprocessing),  # a copy, so that the default values are serialised too
        calibration=calibration,
        checksums={},
        provenance={
            "software": f"ubix-viewer {__version__}",
            "exported_with": f"torch {torch.__version__}",
            "recipe": msgspec.json.decode(msgspec.json.encode(recipe)),
            "data": data_provenance,
            "onnx_difference": graphs.difference,
        },
        design=recipe.design,
        divided=divided,
    )
    segmentation_graph = segmentation_graph or read_shipped_segmentation_graph()
    return Bundle(manifest, graphs.main, graphs.pooling, segmentation_graph).with_checksums()


def recalibrate_bundle(bundle: Bundle, dataset: Dataset) -> Bundle:
    """Return ``bundle`` in the current format, calibrated on ``dataset``'s validation split."""
    manifest = bundle.manifest
    try:
        recipe = msgspec.convert(manifest.provenance["recipe"] | {"pooling": manifest.pooling}, Recipe)
    except (KeyError, TypeError, msgspec.ValidationError) as error:
        raise BundleError(
            f"The manifest's provenance.recipe, which calibration needs, is not valid: {error}."
        ) from error
    recipe = msgspec.structs.replace(recipe, preprocessing=manifest.preprocessing)
    if manifest.divided:
        dataset = _convert_to_four_classes(prepare_dataset(dataset, recipe))
    dataset.require_scale(FOUR_CLASSES if manifest.divided else manifest.scale)
    pipeline = InferencePipeline.from_graphs(
        bundle.segmentation_graph, bundle.graph, recipe.preprocessing, recipe.design
    )
    has_other_disease = "other_disease" in pipeline.ensemble_session.output_names
    calibration = fit_calibration(dataset, pipeline, bundle.pooling_graph, recipe, has_other_disease)
    provenance = manifest.provenance | {"recalibrated_on": dataset.digest}
    return replace(bundle, manifest=replace(manifest, calibration=calibration, provenance=provenance)).with_checksums()


def _convert_to_four_classes(dataset: Dataset) -> Dataset:
    """Relabel CIRCL or three-stage data with the classes that a divided model's networks score."""
    for scale, classes in ((CIRCL, (0, 1, 1, 2, 3)), (THREE_STAGES, (0, 1, 3))):
        if dataset.scale.stages == scale.stages:
            return dataset.with_merged_stages(StageMerge(classes), FOUR_CLASSES)
    return dataset
