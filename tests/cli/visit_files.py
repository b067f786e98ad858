"""DICOM files of visits of one eye, made from the demo scan."""

import numpy as np

from tests import writers

LATERAL_UM, BETWEEN_UM = 11.7, 240.0


def write_visit(path, demo, year, shift_columns=0, **attributes):
    """Write every fourth B-scan of ``demo``, shifted by ``shift_columns`` and dated 1 January; return the path."""
    pixels = np.roll(demo.pixels[::4], shift_columns, axis=2)
    shared_group = writers.create_pixel_measures(0.0039, LATERAL_UM / 1000)
    shared_group.PixelMeasuresSequence[0].SpacingBetweenSlices = BETWEEN_UM / 1000
    defaults = {
        "PatientBirthDate": "19500203",
        "AcquisitionDateTime": f"{year}0101",
        "SharedFunctionalGroupsSequence": [shared_group],
    }
    return str(writers.write_dicom(path, pixels, **defaults | attributes))
