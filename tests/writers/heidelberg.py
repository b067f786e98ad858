"""Writers of Heidelberg's formats."""

import struct
from datetime import date
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from tests.writers.content import ACQUISITION_DATE, create_fundus, create_raster_lines
from ubix_engine.arrays import Floats, Pixels


def create_heyex_composites(
    pixels: Pixels, lines: Floats | None = None, caption: int = 40, localizer: bool = True
) -> Pixels:
    """Return RGB images with a localizer, the B-scan and a caption. ``lines`` are in mm on a 9 mm localizer."""
    count, side, columns = pixels.shape
    images, left = [], side if localizer else 0
    for bscan, line in zip(pixels, create_raster_lines(count) if lines is None else lines, strict=True):
        image = Image.new("RGB", (left + columns, side + caption))
        draw = ImageDraw.Draw(image)
        image.paste(Image.fromarray(create_fundus(side)), (0, 0))
        draw.line((line * side / 9).ravel().tolist(), (0, 255, 0), 2)
        image.paste(Image.fromarray(bscan), (left, 0))
        draw.text((4, side + 6), "Doe, Jo  01/02/1950  OD", "white", font_size=14)
        images.append(np.asarray(image))
    return np.stack(images)


def write_heyex_xml(
    directory: Path, pixels: Pixels, eye: str = "R", name: str = "Doe", lines: Floats | None = None
) -> Path:
    """Write an XML export into ``directory``, and return that. The file names sort in reverse scan order."""
    directory.mkdir(parents=True, exist_ok=True)
    count, rows, columns = pixels.shape

    def write_image_element(number: int, image_type: str, image: Pixels, context: str) -> str:
        Image.fromarray(image).save(directory / (file := f"{eye}{0xFFF - number:X}.tif"))
        return (
            f"<Image><ID>{number}</ID><Laterality>{eye}</Laterality><ImageType><Type>{image_type}</Type></ImageType>"
            f"<OphthalmicAcquisitionContext>{context}</OphthalmicAcquisitionContext>"
            f"<ImageData><ExamURL>file:///C:\\Export\\{file}</ExamURL></ImageData></Image>"
        )

    entries = [
        write_image_element(0, "LOCALIZER", np.full((90, 90), 99, np.uint8), "<ScaleX>0.1</ScaleX><ScaleY>0.1</ScaleY>")
    ]
    size = f"<Width>{columns}</Width><Height>{rows}</Height><ScaleX>0.0117</ScaleX><ScaleY>0.0039</ScaleY>"
    for number, line in enumerate(create_raster_lines(count) if lines is None else lines, 1):
        points = zip(("Start", "End"), line, strict=True)
        ends = "".join(f"<{end}><Coord><X>{x}</X><Y>{y}</Y></Coord></{end}>" for end, (x, y) in points)
        entries.append(write_image_element(number, "OCT", pixels[number - 1], size + ends))
    day = f"{ACQUISITION_DATE:<Date><Year>%Y</Year><Month>%m</Month><Day>%d</Day></Date>}"
    (directory / f"{eye}.xml").write_text(
        f"<HEDX><BODY><Patient><ID>77</ID><LastName>{name}</LastName><FirstNames>Jo</FirstNames><Study>"
        f"<StudyDate>{day}</StudyDate><Series><NumImages>{count + 1}</NumImages>{''.join(entries)}</Series>"
        "</Study></Patient></BODY></HEDX>",
        "utf-8",
    )
    return directory


def convert_to_reflectance(pixels: Pixels) -> Floats:
    return np.asarray(np.maximum(np.exp(pixels * np.float32(8.285 / 255) - 8.3) - 0.000244, 0), np.float32)


def convert_to_filetime(day: date) -> int:
    return ((day - date(1601, 1, 1)).days * 86_400 + 40_000) * 10**7


def write_heyex_vol(path: Path, pixels: Pixels, patient: str = "77", lines: Floats | None = None) -> Path:
    count, rows, columns = pixels.shape
    header = bytearray(2048)
    struct.pack_into("<12s3I3d2I2d", header, 0, b"HSF-OCT-103", columns, count, rows, 0.0117, 0.12, 0.0039, 9, 9, 1, 1)
    struct.pack_into("<4sQiI", header, 84, b"OS", convert_to_filetime(ACQUISITION_DATE), 3, 256)
    struct.pack_into("<24sd", header, 140, patient.encode("cp1252"), 18264.0)
    with path.open("wb") as file:
        file.write(header + bytes(81))
        for line, bscan in zip(create_raster_lines(count) if lines is None else lines, pixels, strict=True):
            file.write(struct.pack("<12sI4d8xf", b"HSF-BS-103", 256, *line.ravel(), 31.5).ljust(256, b"\0"))
            file.write(convert_to_reflectance(bscan).tobytes())
    return path


type E2eChunk = tuple[tuple[int, int, int], int, int, bytes]  # (patient, study, series), slice ID, type, payload


def create_e2e_patient(number: int, family: str) -> list[E2eChunk]:
    content = struct.pack("<31s66sIc25s", b"Jo", family.encode("cp1252"), 0, b"F", b"P%d" % number)
    return [((number, -1, -1), -1, 9, content)]


def create_e2e_series(
    key: tuple[int, int, int],
    pixels: Pixels,
    eye: str = "R",
    day: date = ACQUISITION_DATE,
    lines: Floats | None = None,
    structure: int = 1,
) -> list[E2eChunk]:
    count, rows, columns = pixels.shape
    mantissa, exponent = np.frexp(np.maximum(convert_to_reflectance(np.arange(256, dtype=np.uint8)), 1e-12))
    words = (((exponent + 62) << 10) + ((2 * mantissa - 1) * 1024).astype(int)).astype("<u2")
    chunks = [(key, -1, 0x40000000, struct.pack("<5I", 0, 0x02010201, 900, 30, 30) + bytes(900))]
    chunks += [(key, -1, 11, bytes(14) + eye.encode() + struct.pack("<I8x", structure))] * bool(eye)
    for index, line in enumerate(((create_raster_lines(count) if lines is None else lines) - 4.5) / 0.29):
        metadata = bytearray(104)
        struct.pack_into(
            "<4f8xf24x3I12xQ", metadata, 12, *line.ravel(), 0.00387, count, index, 3, convert_to_filetime(day)
        )
        image = struct.pack("<5I", 0, 0x02200201, rows * columns, rows, columns) + words[pixels[index]].tobytes()
        chunks += [(key, 2 * index, 10004, bytes(metadata)), (key, 2 * index, 0x40000000, image)]
    return chunks


def write_e2e(path: Path, chunks: list[E2eChunk], prefix: bytes = b"", has_checksums: bool = True) -> Path:
    """Write ``chunks`` with a directory after every seven, each of which links to the previous one."""
    body, previous = bytearray(88), 0
    for start in range(0, len(chunks), 7):
        entries = []
        for key, slice_id, chunk_type, payload in chunks[start : start + 7]:
            fields = (0, len(body), len(payload), 0, *key, slice_id, chunk_type)
            entries.append(struct.pack("<4I4i4x2I", *fields, (0x87654321 + sum(fields)) * has_checksums))
            payload_checksum = 0x12435687 + int(np.frombuffer(payload, np.uint8).sum())
            checksums = (payload_checksum * has_checksums, 0x8765431C * has_checksums)
            body += struct.pack("<12sI40xI", b"MDbData", *checksums) + payload
        directory = struct.pack("<12s24x3I4x", b"MDbDir", len(entries), len(body), previous)
        previous = len(body)
        body += directory + b"".join(entries)
    struct.pack_into("<12s24x12s24x2I", body, 0, b"CMDb", b"MDbMDir", 512, previous)
    path.write_bytes(prefix + body)
    return path
