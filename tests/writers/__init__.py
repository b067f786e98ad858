"""Writers of synthetic scan files. They use the formats' byte offsets, and none of the readers' own layouts."""

from tests.writers.content import (
    ACQUISITION_DATE,
    create_fundus,
    create_radial_lines,
    create_raster_lines,
    create_retina,
)
from tests.writers.dicom import (
    ENCODERS,
    create_dataset,
    create_frame_locations,
    create_frame_positions,
    create_pixel_measures,
    create_stack_groups,
    merge_frame_groups,
    write_dicom,
    write_spectralis_dicom,
)
from tests.writers.generic import write_images, write_itk, write_matlab, write_npy, write_tiff, write_zip
from tests.writers.heidelberg import (
    E2eChunk,
    convert_to_filetime,
    convert_to_reflectance,
    create_e2e_patient,
    create_e2e_series,
    create_heyex_composites,
    write_e2e,
    write_heyex_vol,
    write_heyex_xml,
)
from tests.writers.vendors import write_nidek, write_optovue, write_topcon, write_zeiss

__all__ = [
    "ACQUISITION_DATE",
    "ENCODERS",
    "E2eChunk",
    "convert_to_filetime",
    "convert_to_reflectance",
    "create_dataset",
    "create_e2e_patient",
    "create_e2e_series",
    "create_frame_locations",
    "create_frame_positions",
    "create_fundus",
    "create_heyex_composites",
    "create_pixel_measures",
    "create_radial_lines",
    "create_raster_lines",
    "create_retina",
    "create_stack_groups",
    "merge_frame_groups",
    "write_dicom",
    "write_e2e",
    "write_heyex_vol",
    "write_heyex_xml",
    "write_images",
    "write_itk",
    "write_matlab",
    "write_nidek",
    "write_npy",
    "write_optovue",
    "write_spectralis_dicom",
    "write_tiff",
    "write_topcon",
    "write_zeiss",
    "write_zip",
]
