"""Heidelberg's XML export: one XML file, and an image file for each B-scan and localizer."""

from datetime import date, time
from functools import partial
from pathlib import PureWindowsPath
from xml.etree.ElementTree import Element

import numpy as np

from ubix_engine.arrays import Floats
from ubix_engine.errors import NoScanError
from ubix_engine.io.formats.images import ImageSequenceDecoder, LocalizerFile
from ubix_engine.io.formats.xml_values import find_integer, find_number, parse_xml
from ubix_engine.io.geometry import find_grid_indices, measure_lines
from ubix_engine.io.metadata import create_valid_date, create_valid_time, parse_laterality, parse_pattern_name
from ubix_engine.io.normalization import decode_white_on_black
from ubix_engine.io.paths import InputPath, get_disk_paths, index_siblings
from ubix_engine.io.series import Series, try_list_series
from ubix_engine.io.stacking import validate_shape
from ubix_engine.scan.geometry import BScanPositions
from ubix_engine.scan.provenance import VendorThickness
from ubix_engine.scan.volume import Patient, Pattern, ScanInfo, Spacing
from ubix_engine.text import join_text

_CONTEXT = "OphthalmicAcquisitionContext/"
_PATTERN_BY_KEYWORD = {"circ": Pattern.CIRCLE, "star": Pattern.RADIAL, "radial": Pattern.RADIAL}
_SECTOR_BY_ZONE = {"C0": "centre"} | {
    f"{side[0].upper()}{number}": f"{ring}_{side}"
    for number, ring in ((1, "inner"), (2, "outer"))
    for side in ("nasal", "superior", "temporal", "inferior")
}


def list_file(path: InputPath) -> list[Series]:
    """List every OCT series in the XML file at ``path``."""
    root, siblings, series_list = parse_xml(path), index_siblings(path), []
    for patient in root.iterfind("BODY/Patient"):
        for study in patient.iterfind("Study"):
            for series in study.iterfind("Series"):
                if _find_images(series, "OCT"):
                    series_list += try_list_series(partial(_list_series, path, siblings, patient, study, series))
    if not series_list:
        raise NoScanError("This HEYEX export contains no OCT B-scans, only fundus images.")
    return series_list


def _list_series(
    path: InputPath, siblings: dict[str, InputPath], patient: Element, study: Element, series: Element
) -> list[Series]:
    images = _index_bscans(series)
    first_image = images[min(images)]
    unlisted_count = find_integer(series, "NumImages") - len(series.findall("Image"))
    bscan_count = max(max(images) + 1, len(images) + unlisted_count)
    row_count, column_count = (find_integer(first_image, _CONTEXT + tag) for tag in ("Height", "Width"))
    validate_shape(bscan_count, row_count, column_count)

    lines_mm, quality = np.full((bscan_count, 2, 2), np.nan), np.full(bscan_count, np.nan)
    for index, image in images.items():
        lines_mm[index] = [_find_point(image, _CONTEXT + endpoint) for endpoint in ("Start", "End")]
        quality[index] = find_number(image, _CONTEXT + "ImageQuality")
    geometry = measure_lines(lines_mm)
    pattern = _get_declared_pattern(series, first_image) or geometry.pattern
    localizer_spacing_mm, localizer = _find_localizer(series, siblings, lines_mm)
    bscan_paths = {
        index: siblings[name] for index, image in images.items() if (name := _get_file_name(image)) in siblings
    }
    image_paths = (*bscan_paths.values(), *([localizer.path] if localizer else []))
    axial_mm, lateral_mm = (find_number(first_image, _CONTEXT + tag) for tag in ("ScaleY", "ScaleX"))
    equipment = (series.findtext(f"GeneralEquipment/{tag}") for tag in ("Manufacturer", "ManufacturerModelName"))
    acquired = _parse_date(study.find("StudyDate/Date"))
    raster = geometry.positions if pattern is Pattern.RASTER else None
    info = ScanInfo(
        files=get_disk_paths([path, *image_paths]),
        format="HEYEX XML",
        spacing=Spacing.from_mm(axial=axial_mm, lateral=lateral_mm, between=geometry.between),
        laterality=parse_laterality(*(element.findtext("Laterality") for element in (series, *images.values()))),
        patient=_parse_patient(patient),
        acquired=acquired,
        acquired_time=_parse_time(first_image) if acquired else None,
        scanner=join_text(*equipment),
        pattern=pattern,
        vendor_thickness=_parse_vendor_thickness(series, raster, localizer_spacing_mm, column_count),
        quality=() if np.isnan(quality).all() else tuple(None if np.isnan(q) else q for q in quality.tolist()),
        notes=geometry.notes,
        **geometry.get_info_fields(),
    )
    decoder = ImageSequenceDecoder((bscan_count, row_count, column_count), bscan_paths, localizer)
    decode = partial(decode_white_on_black, decoder)
    return [Series(info, bscan_count, decode, raw_decoder=decoder, image_paths=image_paths)]


def _index_bscans(series: Element) -> dict[int, Element]:
    """Return the OCT images by B-scan index. A skipped image number leaves a gap."""
    images = _find_images(series, "OCT")
    numbers = [find_number(image, "ID" if image.find("ImageNumber") is None else "ImageNumber") for image in images]
    indices = find_grid_indices(sorted(numbers)) or range(len(images))
    return dict(zip(indices, (images[position] for position in np.argsort(numbers, kind="stable")), strict=True))


def _find_localizer(
    series: Element, siblings: dict[str, InputPath], lines_mm: Floats
) -> tuple[Floats | None, LocalizerFile | None]:
    """Return the localizer's (x, y) pixel spacing in millimetres, and its file."""
    for image in _find_images(series, "LOCALIZER"):
        spacing_mm = np.array([find_number(image, f"{_CONTEXT}Scale{axis}") for axis in "XY"])
        has_spacing, path = spacing_mm.min() > 1e-4, siblings.get(_get_file_name(image))
        localizer = LocalizerFile(path, lines_mm / spacing_mm if has_spacing else None) if path else None
        return spacing_mm if has_spacing else None, localizer
    return None, None


def _get_declared_pattern(series: Element, first_image: Element) -> Pattern | None:
    is_circle = first_image.find(_CONTEXT + "Radius") is not None
    series_type = "circle" if is_circle else series.findtext("Type", "").lower()
    pattern = next((pattern for keyword, pattern in _PATTERN_BY_KEYWORD.items() if keyword in series_type), None)
    return pattern or parse_pattern_name(series.findtext(".//ExaminedStructure"))


def _parse_vendor_thickness(
    series: Element, raster: BScanPositions | None, localizer_spacing_mm: Floats | None, column_count: int
) -> VendorThickness | None:
    """Return the first thickness grid that has the ETDRS diameters."""
    for grid in series.iterfind("ThicknessGrid"):
        if [find_number(grid, f"Diameter{ring}") for ring in (1, 2, 3)] != [1, 3, 6]:
            continue
        zones = grid.iterfind("Zone")
        zones_mm = {zone.findtext("Name", "").strip(): find_number(zone, "AvgThickness") for zone in zones}
        sectors_um = {
            sector: round(1000 * zones_mm[zone], 1)
            for zone, sector in _SECTOR_BY_ZONE.items()
            if 0 < zones_mm.get(zone, 0) < 3
        }
        if not sectors_um:
            continue
        center = _find_point(grid, "CenterPos")
        if np.isnan(center).any():
            return VendorThickness(sectors_um)
        if raster is None or localizer_spacing_mm is None:
            return VendorThickness(sectors_um, None, center)
        return VendorThickness(
            sectors_um, _locate_in_raster(localizer_spacing_mm * center, raster, column_count), center
        )
    return None


def _locate_in_raster(point_mm: Floats, raster: BScanPositions, column_count: int) -> tuple[float, float] | None:
    """Return a point on the fundus as fractional (B-scan, A-scan) indices."""
    if raster.raster_axes is None or not raster.mean_step:
        return None
    along_mm, across_mm = (point_mm - raster.lines[0, 0]) @ raster.raster_axes
    offset, offsets = across_mm / raster.mean_step, raster.bscan_offsets
    bscan_index = np.interp(offset, offsets, np.arange(len(offsets))) + offset - np.clip(offset, 0, offsets[-1])
    shift = np.interp(offset, offsets, raster.ascan_offsets)
    return float(bscan_index), float((along_mm / raster.line_length - shift) * (column_count - 1))


def _find_images(series: Element, image_type: str) -> list[Element]:
    images = series.iterfind("Image")
    return [image for image in images if image.findtext("ImageType/Type", "").strip().upper() == image_type]


def _find_point(parent: Element, element_path: str) -> tuple[float, float]:
    return find_number(parent, f"{element_path}/Coord/X"), find_number(parent, f"{element_path}/Coord/Y")


def _get_file_name(image: Element) -> str:
    """Only the name is used, so that an export cannot refer to a file outside its own directory."""
    return PureWindowsPath(image.findtext("ImageData/ExamURL", "").strip()).name.casefold()


def _parse_patient(patient: Element) -> Patient:
    name = join_text(patient.findtext("LastName"), patient.findtext("FirstNames"), separator=", ")
    # Newer exports store the clinic's number in PatientID. ID is then only the database key.
    patient_id = join_text(patient.findtext("PatientID")) or join_text(patient.findtext("ID"))
    return Patient(name, patient_id, _parse_date(patient.find("Birthdate/Date")))


def _parse_date(element: Element | None) -> date | None:
    if element is None:
        return None
    return create_valid_date(*(find_integer(element, tag) for tag in ("Year", "Month", "Day")))


def _parse_time(image: Element) -> time | None:
    return create_valid_time(
        *(find_number(image, f"AcquisitionTime/Time/{tag}") for tag in ("Hour", "Minute", "Second"))
    )
