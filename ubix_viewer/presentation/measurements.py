"""Tables, map labels and notes for a scan's measurements."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ubix_engine import Analysis, Finding, Volume
from ubix_engine.anatomy.geometry import ScanGeometry
from ubix_engine.anatomy.maps import EnFaceMap, MapKind
from ubix_engine.anatomy.measurements import ETDRS_FIELDS, ETDRS_RINGS, Fovea, Measurements
from ubix_engine.scan.volume import ScanInfo
from ubix_viewer.presentation import quantities
from ubix_viewer.presentation.formatting import capitalize_first, format_list
from ubix_viewer.presentation.quantities import NO_NUMBER, Quantity

THICKNESS_METHOD = "Thickness is from the ILM to Bruch's membrane."
LESION_MAPS = (
    MapKind.SUBRETINAL_FLUID,
    MapKind.INTRARETINAL_FLUID,
    MapKind.ATROPHY,
    MapKind.PED,
    MapKind.ELEVATION,
    MapKind.EZ_LOSS,
)
"""In order of clinical priority."""

_NON_DRUSEN_ELEVATION_NOTE = "The model does not classify the RPE elevations as drusen. Noise can cause small ones."
_MIN_COVERAGE = 0.9
_RING_LABEL_RADII_MM = (1.0, 2.25)
_SPACING_NAMES = {"axial": "in depth", "lateral": "along B-scans", "between": "between B-scans"}
_RAMP_NAMES = {
    MapKind.THICKNESS: "thickness",
    MapKind.ELEVATION: "elevation",
    MapKind.PED: "ped",
    MapKind.ATROPHY: "atrophy",
    MapKind.EZ_LOSS: "ez_loss",
    MapKind.INTRARETINAL_FLUID: "fluid",
    MapKind.SUBRETINAL_FLUID: "fluid",
}


class GridLabel(NamedTuple):
    """A label in the ETDRS grid, at ``right`` and ``down`` millimetres from its centre."""

    right: float
    down: float
    text: str


class MapLegend(NamedTuple):
    """The name of a map's colour ramp, and the labels at the two ends of its colour bar."""

    ramp: str
    low: str
    high: str


def select_quantities(analysis: Analysis) -> list[Quantity]:
    """Return the summary quantities, each followed by its details if the scan has that lesion."""
    measurements = analysis.measurements
    drusen_volume = quantities.DRUSEN_VOLUME
    drusen_details: tuple[Quantity, ...] = quantities.DRUSEN_DETAILS if measurements.drusen.count else ()
    if _has_non_drusen_elevations(analysis):
        drusen_volume, drusen_details = quantities.ELEVATION_VOLUME, quantities.ELEVATION_DETAILS
    details = {
        quantities.CENTRAL_THICKNESS: (quantities.FOVEAL_THICKNESS,),
        quantities.PED_VOLUME: (quantities.PED_HEIGHT, quantities.PED_WIDTH) if analysis.survey.ped_mask.any() else (),
        quantities.DRUSEN_VOLUME: drusen_details,
        quantities.ATROPHY_AREA: (quantities.ATROPHY_DISTANCE,),
    }
    selected = []
    for quantity in quantities.SUMMARY_QUANTITIES:
        selected.append(drusen_volume if quantity is quantities.DRUSEN_VOLUME else quantity)
        selected += [detail for detail in details.get(quantity, ()) if detail.get_value(measurements) is not None]
    return selected


def get_fluid_zone_table(measurements: Measurements) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
    """Return the column titles, and a row of (zone, IRF, SRF) for the central 1, 3 and 6 mm.

    There are no rows if the scan has no fluid volume, or no fovea to centre the zones on.
    """
    titles = ("Fluid", "IRF", "SRF")
    if not (measurements.fovea.located and (measurements.fluid.intraretinal_nl or measurements.fluid.subretinal_nl)):
        return titles, []
    zones = zip(quantities.FLUID_ZONES_MM, quantities.IRF_BY_ZONE, quantities.SRF_BY_ZONE, strict=True)
    return titles, [
        (f"Central {zone_mm} mm", irf.format_measurement(measurements), srf.format_measurement(measurements))
        for zone_mm, irf, srf in zones
    ]


def get_thickness_labels(measurements: Measurements, volume: Volume) -> list[GridLabel]:
    """Return the thickness of each ETDRS field at its position on the fundus; "~" marks an estimated spacing."""
    texts = {
        field: _format_thickness(value, measurements) for field, value in measurements.thickness_by_place_um.items()
    }
    return position_grid_labels(texts, volume)


def position_grid_labels(texts: Mapping[str, str], volume: Volume) -> list[GridLabel]:
    """Return ``texts``, which are keyed by ``SCAN_FIELDS``, at their positions on the fundus."""
    directions = ScanGeometry.from_volume(volume).side_directions
    labels = [GridLabel(0, 0, texts["centre"])]
    for ring, radius in zip(ETDRS_RINGS, _RING_LABEL_RADII_MM, strict=True):
        labels += [GridLabel(x * radius, y * radius, texts[f"{ring}_{side}"]) for side, (x, y) in directions.items()]
    return labels


def get_map_title(kind: MapKind) -> str:
    return quantities.EZ_LOSS_AREA.label if kind is MapKind.EZ_LOSS else str(kind)


def get_map_legend(en_face_map: EnFaceMap) -> MapLegend:
    """Return the colour bar of ``en_face_map``. That of a binary map has only a label at its low end."""
    ramp = _RAMP_NAMES[en_face_map.kind]
    if en_face_map.kind.is_binary:
        return MapLegend(ramp, get_map_title(en_face_map.kind), "")
    low, high = en_face_map.limits
    unit = f"{en_face_map.unit}, estimated" if en_face_map.estimated else en_face_map.unit
    return MapLegend(ramp, f"{low:.0f}", f"{high:.0f} {unit}")


def select_lesion_maps(analysis: Analysis) -> list[MapKind]:
    """Return those of ``LESION_MAPS`` that show a lesion. A scan that is not a gradable raster has none."""
    retinal_maps = analysis.survey
    if not (analysis.ubix and retinal_maps.is_raster):
        return []
    has_irf, has_srf = retinal_maps.bscan_has_fluid.any(axis=0)
    has_lesion = {
        MapKind.SUBRETINAL_FLUID: has_srf,
        MapKind.INTRARETINAL_FLUID: has_irf,
        MapKind.ATROPHY: retinal_maps.atrophy_mask.any(),
        MapKind.PED: retinal_maps.ped_mask.any(),
        MapKind.ELEVATION: retinal_maps.drusen_mask.any(),
        MapKind.EZ_LOSS: retinal_maps.ez_loss_mask.any(),
    }
    return [kind for kind in LESION_MAPS if has_lesion[kind]]


def get_vendor_rows(measurements: Measurements, scan: ScanInfo) -> list[tuple[str, str, str]]:
    """Return (ETDRS field, our thickness, the scanner's thickness) in µm; empty if the file has no thicknesses."""
    if not scan.vendor_thickness or not (vendor_um := scan.vendor_thickness.sectors_um):
        return []
    return [
        (
            capitalize_first(field.replace("_", " ")),
            _format_thickness(measurements.thickness_um[field], measurements),
            f"{vendor_um[field]:.0f}" if field in vendor_um else NO_NUMBER,
        )
        for field in ETDRS_FIELDS
    ]


def format_vendor_note(measurements: Measurements, volume: Volume) -> str:
    """Return the distance between our grid's centre and the scanner's, which alone makes the thicknesses differ."""
    vendor_centre = volume.vendor_thickness.centre if volume.vendor_thickness else None
    if vendor_centre is None or not (volume.spacing.lateral and volume.spacing.between and measurements.fovea.located):
        return "The scanner's grid may have a different centre."
    geometry = ScanGeometry.from_volume(volume)
    distance_um = math.dist(geometry.to_fundus(*vendor_centre), geometry.to_fundus(*measurements.fovea.position))
    qualifier = "about " if {"lateral", "between"} & set(measurements.estimated) else ""
    return f"The two grids' centres are {qualifier}{distance_um / 1000:.2f} mm apart."


def format_fovea(fovea: Fovea) -> str:
    """Return a message on where the ETDRS grid is centred."""
    if fovea.placed:
        return f"Fovea placed manually, in B-scan {fovea.bscan + 1}."
    if fovea.found:
        return f"Fovea found in B-scan {fovea.bscan + 1}."
    if fovea.located:
        return "No foveal pit: the ETDRS grid is centred on the scan."
    return "Fovea not found, so there is no ETDRS grid."


def get_caveats(measurements: Measurements, scan: ScanInfo) -> list[str]:
    """Return the reasons why values are missing or approximate."""
    messages = []
    if unknown_axes := [axis for axis in _SPACING_NAMES if not getattr(scan.spacing, axis)]:
        messages.append(f"{_format_spacing_subject(unknown_axes)} unknown, so values that need it are not measured.")
    if estimated_axes := list(measurements.estimated):
        messages.append(f"{_format_spacing_subject(estimated_axes)} estimated, so values that need it are approximate.")
    if measurements.not_assessable:
        messages.append("Not assessable: excluded or unreadable retina could hide a lesion.")
    if measurements.covered < _MIN_COVERAGE:
        messages.append(f"The retina could be measured in {measurements.covered:.0%} of the scan.")
    return messages


def format_measurement_notes(analysis: Analysis) -> str:
    """Return the paragraph under a measurement table: the grid's centre, and the caveats."""
    if not analysis.ubix:
        return "Nothing is measured, as the scan is not gradable."
    messages = [format_fovea(analysis.measurements.fovea), *get_caveats(analysis.measurements, analysis.volume)]
    return " ".join([_NON_DRUSEN_ELEVATION_NOTE, *messages] if _has_non_drusen_elevations(analysis) else messages)


def _format_thickness(thickness_um: float | None, measurements: Measurements) -> str:
    if thickness_um is None:
        return NO_NUMBER
    return f"~{thickness_um:.0f}" if quantities.CENTRAL_THICKNESS.is_estimated(measurements) else f"{thickness_um:.0f}"


def _has_non_drusen_elevations(analysis: Analysis) -> bool:
    """Return whether the segmentation has RPE elevations although drusen are not among the findings."""
    return bool(analysis.measurements.drusen.count) and Finding.DRUSEN not in analysis.findings


def _format_spacing_subject(axes: list[str]) -> str:
    if len(axes) == len(_SPACING_NAMES):
        return "The spacing is"
    return f"The spacing {format_list([name for axis, name in _SPACING_NAMES.items() if axis in axes])} is"
