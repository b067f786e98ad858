"""DICOM objects for a PACS: the report as an Encapsulated PDF, and the ETDRS thicknesses as a structured report."""
