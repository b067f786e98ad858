"""Writers of Topcon, Zeiss, Nidek and Optovue files."""

import struct
from pathlib import Path

import imagecodecs
import numpy as np
from pydicom import uid

from tests.writers.content import ACQUISITION_DATE, create_fundus
from tests.writers.dicom import ENCODERS
from tests.writers.generic import write_images
from ubix_engine.arrays import Pixels


def write_optovue(path: Path, pixels: Pixels) -> Path:
    count, rows, columns = pixels.shape
    (pixels[:, ::-1].transpose(0, 2, 1) * np.float32(8) + 600).astype("<f4").tofile(path)
    size = f"OCT Window Height = {rows}\r\nXY Scan Length = {columns}\r\nXY Scan Usage = {count}\r\n"
    path.with_suffix(".txt").write_text(f"Eye Scanned = OS\r\n{size}XY Scan Length = 101\r\n")
    return path


def write_zeiss(path: Path, pixels: Pixels) -> Path:
    path.write_bytes(pixels.tobytes()[::-1])
    return path


def write_topcon(
    path: Path,
    pixels: Pixels,
    compressed: bool = True,
    mode: int = 2,
    fixation: int = 2,
    syntax: str = uid.JPEG2000Lossless,
) -> Path:
    count, rows, columns = pixels.shape
    red_image = imagecodecs.jpeg2k_encode(np.full((40, 60, 3), (0, 0, 200), np.uint8), level=0, codecformat="j2k")
    chunks = {
        "@PATIENT_INFO_02": struct.pack("<32s32s32s9x3H", b"77", b"Jo", "Müller".encode("cp1252"), 1950, 1, 1),
        "@CAPTURE_INFO_02": struct.pack(
            "<B105x6H", 0, ACQUISITION_DATE.year, ACQUISITION_DATE.month, ACQUISITION_DATE.day, 9, 0, 0
        ),
        "@PARAM_SCAN_04": struct.pack("<3xB8x3d", fixation, 6, 3, 3.9),
        "@IMG_FUNDUS": struct.pack("<2I12xI", 60, 40, len(red_image)) + red_image,
        "@EFFECTIVE_SCAN_RANGE": struct.pack("<8I", 10, 5, 50, 35, 0, 0, 0, 0),
    }
    if compressed:
        frames = [ENCODERS[syntax](bscan) for bscan in pixels]
        content = b"".join(struct.pack("<I", len(frame)) + frame for frame in frames)
        chunks["@IMG_JPEG"] = struct.pack("<B8x3I4x", mode, columns, rows, count) + content
    else:
        del chunks["@IMG_FUNDUS"]
        chunks["@IMG_OBS"] = struct.pack("<4IxI", 60, 40, 24, 1, 7200) + bytes([0, 0, 200]) * 2400
        content = (pixels.astype("<u2") * 100 + 12000).tobytes()
        chunks["@IMG_SCAN_03"] = struct.pack("<B4I5x", mode, columns, rows, 16, count) + content
    body = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack("<I", len(data)) + data for name, data in chunks.items()
    )
    path.write_bytes(b"FOCTFDA" + bytes(8) + body + b"\0")
    return path


def write_nidek(
    directory: Path, pixels: Pixels, eye: str = "R", pattern: str = "MaculaMap", name: str = "EXAM"
) -> Path:
    """Write a NAVIS-EX export of 6 x 4.5 mm with a 9.6 mm localizer, and return its XML file."""
    write_images(directory, pixels, name + "oct_c_{:03}.bmp")
    write_images(directory, [create_fundus()], f"{name}.bmp")
    (path := directory / f"{name}x.xml").write_text(
        f"<?xml version='1.0'?><NAVIS-EX><RS><Scan><ScanPattern>{pattern}</ScanPattern>"
        f"<ScanPointA>{pixels.shape[2]}</ScanPointA><ScanPointB>{len(pixels)}</ScanPointB>"
        f"<ScanWidth1>20</ScanWidth1><ScanWidth2>15</ScanWidth2><Eye>{eye}</Eye></Scan><Information>"
        "<OCTDepthResolution>12.1</OCTDepthResolution><SLOPixelSpacing>60</SLOPixelSpacing></Information></RS></NAVIS-EX>"
    )
    return path
