"""DICOM Ophthalmic Tomography and Secondary Capture."""
