"""Nidek's NAVIS-EX export: ``NAMEx.xml``, the B-scans from ``NAMEoct_c_001.bmp`` on, and the localizer ``NAME.bmp``.

The reader follows a third party's description of the format, and has not been verified on a real export.
"""

import re
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np

from ubix_engine.errors import DamagedFileError, ReadError
from ubix_engine.io.formats.image_files import read_image_size
from ubix_engine.io.formats.images import ImageSequenceDecoder, LocalizerFile
from ubix_engine.io.formats.xml_values import find_integer, find_number, parse_xml
from ubix_engine.io.geometry import create_horizontal_lines
from ubix_engine.io.metadata import parse_laterality, parse_pattern_name
from ubix_engine.io.normalization import StoredArray, create_normalized_series
from ubix_engine.io.paths import InputPath, get_disk_paths, index_siblings
from ubix_engine.io.series import Series
from ubix_engine.io.stacking import validate_shape
from ubix_engine.scan.volume import Pattern, ScanInfo, Spacing

FORMAT_NAME = "Nidek NAVIS-EX"
_MM_PER_WIDTH_UNIT = 0.3
_UNVERIFIED_NOTE = (
    "Nidek exports are read from a third party's description only. The eye, the spacing, the B-scan order and the "
    "lines on the localizer are unverified: compare with NAVIS-EX."
)


def list_file(path: InputPath) -> list[Series]:
    """List the raster that the XML file at ``path`` describes or, for other scan patterns, each B-scan."""
    root, siblings = parse_xml(path), index_siblings(path)
    base_name = path.stem.casefold().removesuffix("x")
    name_pattern = re.compile(rf"{re.escape(base_name)}oct_c_(\w{{1,9}})\.bmp", re.ASCII)
    paths_by_id = {match[1]: siblings[name] for name in sorted(siblings) if (match := name_pattern.fullmatch(name))}
    if not paths_by_id:
        raise ReadError("The B-scan images of this Nidek export are not in the directory of its XML file.")
    raster_paths = {
        int(image_id) - 1: file for image_id, file in paths_by_id.items() if image_id.isdigit() and int(image_id)
    }
    localizer_path = siblings.get(f"{base_name}.bmp")
    if raster_paths:
        series_list = [_create_series(path, root, raster_paths, localizer_path, is_raster=True)]
    else:
        series_list = [
            _create_series(path, root, {0: file}, localizer_path, is_raster=False).replace_info(label=file.name)
            for file in paths_by_id.values()
        ]
    # The export's other images, such as a cross scan or a colour photograph, are not scans of their own.
    image_paths = tuple(file for name, file in siblings.items() if name.startswith(f"{base_name}oct_"))
    image_paths += (localizer_path,) if localizer_path else ()
    return [replace(series, image_paths=image_paths) for series in series_list]


def _create_series(
    path: InputPath, root: Element, bscan_paths: dict[int, InputPath], localizer_path: InputPath | None, is_raster: bool
) -> Series:
    size = next(filter(None, map(read_image_size, bscan_paths.values())), None)
    if not size:
        raise DamagedFileError("None of this Nidek export's images can be read: they are empty, truncated or damaged.")
    declared_count = find_integer(root, ".//Scan/ScanPointB") if is_raster else 1
    shape = (max(declared_count, max(bscan_paths) + 1), *size)
    validate_shape(*shape)
    pattern_name = root.findtext(".//Scan/ScanPattern", "")
    width_mm, height_mm = (find_number(root, f".//Scan/ScanWidth{axis}") * _MM_PER_WIDTH_UNIT for axis in (1, 2))
    pattern = parse_pattern_name(pattern_name) or (Pattern.RASTER if shape[0] > 1 else Pattern.LINE)
    has_parallel_lines = shape[0] > 1 and pattern in (Pattern.RASTER, Pattern.DISC)
    info = ScanInfo(
        files=get_disk_paths([path, *bscan_paths.values(), *filter(None, [localizer_path])]),
        format=FORMAT_NAME,
        spacing=Spacing.from_mm(
            ("axial", "lateral", "between"),
            axial=find_number(root, ".//Information/OCTDepthResolution") / 1000,
            lateral=width_mm / size[1],
            between=height_mm / shape[0] if has_parallel_lines else None,
        ),
        laterality=parse_laterality(root.findtext(".//Scan/Eye")),
        scanner="Nidek",
        pattern=pattern,
        notes=(_UNVERIFIED_NOTE,),
    )
    field_mm = (width_mm, height_mm) if has_parallel_lines else (np.nan, np.nan)
    localizer = _create_localizer_file(root, localizer_path, field_mm, shape[0]) if localizer_path else None
    decoder = ImageSequenceDecoder(shape, bscan_paths, localizer)
    return create_normalized_series(info, StoredArray(shape, decoder, has_frames=True))


def _create_localizer_file(
    root: Element, path: InputPath, field_mm: tuple[float, float], bscan_count: int
) -> LocalizerFile:
    """Spread the lines over ``field_mm``, centred on the declared scan centre or else on the image."""
    pixel_spacing_mm, size = find_number(root, ".//Information/SLOPixelSpacing") / 1000, read_image_size(path)
    if not (size and pixel_spacing_mm > 1e-4 and np.min(field_mm) > 0):
        return LocalizerFile(path)
    center = np.array([find_number(root, f".//Scan/ScanCenter{axis}") for axis in "XY"])
    center = center if center.min() > 0 else np.array(size[::-1]) / 2
    (left, top), (right, bottom) = (center + sign * np.array(field_mm) / pixel_spacing_mm / 2 for sign in (-1, 1))
    return LocalizerFile(
        path, create_horizontal_lines(left, right, np.linspace(top, bottom, bscan_count)), approximate=True
    )
