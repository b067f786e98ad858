"""Runs the evaluation of the segmentation and the measurements, and formats it for the model card.

``ubix-train evaluate`` includes it. To evaluate a segmentation network alone:

    python -m ubix_training.evaluation.anatomy_report DATA_DIRECTORY [--segmentation FILE.onnx] [--limits FILE.json]
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypedDict

import msgspec
import numpy as np
from PIL import Image

from ubix_engine import Ensemble, Spacing, Volume, walk
from ubix_engine.anatomy.repeatability import RepeatabilityLimit, RepeatabilityLimits
from ubix_engine.anatomy.segmentation import SegmentationNetwork
from ubix_engine.csv_table import read_table
from ubix_engine.scan.demo import BLINK_INDICES, FLIPPED_INDICES, create_demo_volume
from ubix_training.evaluation import anatomy, repeatability
from ubix_training.evaluation.markdown import format_table

_STACK_SIZE, _STACK_SPACING = (512, 496), Spacing(3.9, 11.7, 240)
_EYE_COLUMNS = {
    "thickness_um.centre": "Central thickness, µm",
    "drusen.count": "Drusen",
    "drusen.volume_mm3": "Drusen, mm³",
    "ped.volume_nl": "PED, nL",
    "fluid.intraretinal_nl": "IRF, nL",
    "fluid.subretinal_nl": "SRF, nL",
    "atrophy.area_mm2": "Atrophy, mm²",
    "ez_loss.area_mm2": "EZ loss, mm²",
    "covered": "Fraction measured",
}


class AnatomyResults(TypedDict):
    """The anatomy's part of ``evaluation.json``. A part whose data was not given is empty."""

    segmentation: str
    boundaries: dict[str, anatomy.BoundaryResults]
    lesion_masks: dict[str, anatomy.OverlapResults]
    dry_bscans: anatomy.FalseFluidResults | None
    thickness: anatomy.ThicknessResults | None
    eyes: dict[str, dict[str, float | None]]
    perturbations: dict[str, repeatability.PerturbationResults]
    stack_perturbations: dict[str, repeatability.PerturbationResults]
    limits: dict[str, repeatability.GroupLimit]


def evaluate_anatomy(
    network: SegmentationNetwork,
    *,
    boundaries_directory: Path | None = None,
    neovascular_directory: Path | None = None,
    volumes_directory: Path | None = None,
    dry_bscan_paths: Sequence[Path] = (),
) -> AnatomyResults:
    """Evaluate ``network`` on the given data.

    Repeatability needs ``volumes_directory``. To cover subretinal fluid and atrophy, it also uses the synthetic demo
    and a stack of the B-scans in ``neovascular_directory``.
    """
    volumes = [series.load() for series in walk(volumes_directory)] if volumes_directory else []
    named_volumes = [(Path(volume.source).name, volume, False) for volume in volumes]
    if volumes:
        named_volumes.append(("synthetic demo", _load_clean_demo(), False))
    if volumes and neovascular_directory:
        named_volumes.append(("neovascular B-scans, stacked", _stack_bscans(neovascular_directory), True))
    eyes = [repeatability.repeat_measurements(network, *named_volume) for named_volume in named_volumes]
    vendor_eyes = (anatomy.segment_volume(network, volume) for volume in volumes if volume.vendor_thickness)
    return AnatomyResults(
        segmentation=network.fingerprint,
        boundaries=anatomy.evaluate_boundaries(network, boundaries_directory) if boundaries_directory else {},
        lesion_masks=anatomy.evaluate_lesion_masks(network, neovascular_directory) if neovascular_directory else {},
        dry_bscans=anatomy.evaluate_dry_bscans(network, dry_bscan_paths) if dry_bscan_paths else None,
        thickness=anatomy.evaluate_vendor_thickness(vendor_eyes),
        eyes={eye.name: {name: eye.baseline.get_value(name) for name in _EYE_COLUMNS} for eye in eyes},
        perturbations=repeatability.summarize_perturbations([eye for eye in eyes if not eye.is_stack]),
        stack_perturbations=repeatability.summarize_perturbations([eye for eye in eyes if eye.is_stack]),
        limits=repeatability.estimate_limits(eyes) if eyes else {},
    )


def write_limits(results: AnatomyResults, path: Path) -> None:
    """Write the repeatability limits in the format that the engine loads."""
    limits = RepeatabilityLimits(results["segmentation"], repeatability.expand_limits(results["limits"]))
    path.write_bytes(msgspec.json.format(msgspec.json.encode(limits)) + b"\n")


def format_anatomy_results(results: AnatomyResults) -> Iterator[str]:
    """Yield the model card's Markdown blocks."""
    if accuracy_rows := list(_format_accuracy_rows(results)):
        yield "### Segmentation"
        yield format_table(["Measurement", "Result"], accuracy_rows)
    if not results["eyes"]:
        return
    yield "### Repeatability"
    yield (
        "Each of these volumes was measured again after every perturbation. A 6 mm field is assumed where the spacing "
        "is unknown. Simulation omits the variation between real visits, so the limits are lower bounds."
    )
    eye_rows = ([name, *(_format_value(v, "g") for v in values.values())] for name, values in results["eyes"].items())
    yield format_table(["Volume", *_EYE_COLUMNS.values()], eye_rows)
    yield _format_perturbation_table("Whole eyes, worst change", results["perturbations"])
    if results["stack_perturbations"]:
        yield _format_perturbation_table("Stacked B-scans, worst change", results["stack_perturbations"])
    limits = repeatability.expand_limits(results["limits"])
    limit_rows = (
        [group.label, _format_limit(group, limits[group.names[0]]), str(results["limits"][group.label]["eyes"])]
        for group in repeatability.MEASUREMENT_GROUPS
    )
    yield (
        "Each limit covers every difference seen, and for a length is at least the network's pixel. It grows with the "
        "2/3 power of a volume, and with the square root of an area or a count."
    )
    yield format_table(["Measurement", "Limit", "Volumes with a value"], limit_rows)


def _format_perturbation_table(title: str, results: dict[str, repeatability.PerturbationResults]) -> str:
    rows = (
        [
            kind,
            _format_value(result["elevation_change"], "+.1%"),
            _format_value(result["drusen_count_change"], "+.0%"),
            _format_value(result["central_thickness_change_um"], "+.1f"),
            f"{result['fluid_flips']} of {result['repeats']}",
        ]
        for kind, result in results.items()
    )
    header = [title, "RPE elevation volume", "Drusen count", "Central thickness, µm", "Fluid appears or vanishes"]
    return format_table(header, rows)


def _format_accuracy_rows(results: AnatomyResults) -> Iterator[list[str]]:
    if thickness := results["thickness"]:
        label = f"ETDRS thickness against the scanner's, {thickness['fields']} fields of {thickness['eyes']} eyes"
        yield [label, f"mean error {thickness['mean_error_um']:.1f} µm, worst {thickness['worst_um']:.1f}"]
    for disease, result in results["boundaries"].items():
        sample = f"{result['bscans']} annotated B-scans of {disease}"
        for name, line in result["lines"].items():
            error = f"mean error {line['error_um']:.1f} µm (downward bias {line['bias_um']:+.1f})"
            yield [f"{name}, {sample}", f"{error}, found in {line['answered']:.1%} of columns"]
        if result["fluid_dice"] is not None:
            yield [f"IRF, {sample}", f"Dice {result['fluid_dice']:.2f}"]
        if result["drusen_r"] is not None:
            agreement = f"r {result['drusen_r']:.2f}; total {result['drusen_ratio']:.0%} of the annotation's"
            yield [f"RPE elevation area per B-scan, {sample}", agreement]
    for name, overlap in results["lesion_masks"].items():
        yield [
            f"{name}, {overlap['annotated']} annotated B-scans of neovascular AMD",
            f"pooled Dice {overlap['dice']:.2f}; median area ratio {overlap['median_ratio']:.2f}; "
            f"detected in {overlap['detected']}, and falsely in {overlap['false_positives']} others",
        ]
    if dry := results["dry_bscans"]:
        fraction = dry["with_fluid"] / dry["bscans"]
        yield ["Dry test B-scans with any fluid", f"{dry['with_fluid']} of {dry['bscans']} ({fraction:.1%})"]


def _format_value(value: float | None, format_spec: str) -> str:
    return "–" if value is None else format(value, format_spec)


def _format_limit(group: repeatability.MeasurementGroup, limit: RepeatabilityLimit) -> str:
    def format_at(value: float) -> str:
        return f"{float(f'{limit.evaluate_at(value):.2g}'):g} {group.unit}".rstrip()

    return "; ".join(f"{format_at(value)} at {value:g}" for value in group.example_values) or format_at(0)


def _load_clean_demo() -> Volume:
    """Return the demo with each corrupted B-scan replaced by the previous one."""
    demo = create_demo_volume()
    pixels = demo.pixels.copy()
    for index in sorted({*BLINK_INDICES, *FLIPPED_INDICES}):
        pixels[index] = pixels[index - 1]
    return Volume(pixels, spacing=demo.spacing, laterality=demo.laterality, first_at_bottom=demo.first_at_bottom)


def _stack_bscans(directory: Path) -> Volume:
    rows = read_table(directory / "index.csv", ("path",)).rows.values()
    images = (Image.fromarray(anatomy.read_grayscale(directory / row["path"])) for row in rows)
    pixels = np.stack([np.asarray(image.resize(_STACK_SIZE, Image.Resampling.BILINEAR)) for image in images])
    return Volume(pixels, spacing=_STACK_SPACING)


def _list_dry_test_bscans(directory: Path) -> list[Path]:
    rows = read_table(directory / "index.csv", ("path", "split", "label")).rows.values()
    return [directory / row["path"] for row in rows if row["split"] == "test" and row["label"] in ("normal", "drusen")]


def main() -> None:
    """Print the results for a directory with ``boundaries``, ``neovascular``, ``volumes`` and ``bscans``."""
    parser = argparse.ArgumentParser(description="Evaluate a segmentation network and the measurements made from it.")
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--segmentation", type=Path, help="an ONNX file; the default is the shipped network")
    parser.add_argument("--limits", type=Path, help="write the repeatability limits to this JSON file")
    parser.add_argument("--no-volumes", action="store_true", help="skip the whole eyes, which take most of the time")
    arguments = parser.parse_args()
    if arguments.segmentation:
        network = SegmentationNetwork(arguments.segmentation.read_bytes())
    else:
        network = Ensemble().segmentation_network
    results = evaluate_anatomy(
        network,
        boundaries_directory=arguments.data_directory / "boundaries",
        neovascular_directory=arguments.data_directory / "neovascular",
        volumes_directory=None if arguments.no_volumes else arguments.data_directory / "volumes",
        dry_bscan_paths=_list_dry_test_bscans(arguments.data_directory / "bscans"),
    )
    print(*format_anatomy_results(results), sep="\n\n")
    if arguments.limits and results["limits"]:
        write_limits(results, arguments.limits)


if __name__ == "__main__":
    main()
