"""The patient's identity as a report prints it: in full, as a case code, or withheld."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ubix_viewer.presentation.formatting import WITHHELD
from ubix_viewer.presentation.scan_metadata import UNKNOWN
from ubix_viewer.records.scans import Scan

_SHORT_DIGEST_LENGTH = 8


@dataclass(frozen=True)
class PrintedIdentity:
    """The only source of a patient's name, ID and birth date for a page or a file name.

    Attributes
    ----------
    footer_names
        What identifies the patient in each page's footer.
    file_name_parts
        What identifies the patient and the visit in a suggested file name.
    is_withheld
        Whether the report is anonymous or pseudonymous, and so must omit all text that could name the patient.
    """

    name: str
    id: str
    born: str
    footer_names: tuple[str, ...]
    file_name_parts: tuple[str, ...]
    is_withheld: bool = False

    @classmethod
    def from_scan(cls, scan: Scan, anonymous: bool) -> Self:
        """Return the identity of ``scan``, whose name is its case code if the masking policy hides names."""
        patient, short_digest, scan_date = scan.patient, scan.digest[:_SHORT_DIGEST_LENGTH], str(scan.acquired or "")
        if anonymous:
            return cls("Name withheld", WITHHELD, WITHHELD, ("Identifiers withheld",), (short_digest,), True)
        if patient.name == scan.code:
            return cls(scan.code, WITHHELD, WITHHELD, (scan.code,), (scan.code, scan_date), True)
        names, source = tuple(filter(None, (patient.name, patient.id))), Path(scan.source)
        return cls(
            name=patient.name or "Name unknown",
            id=patient.id or UNKNOWN,
            born=str(patient.born or UNKNOWN),
            footer_names=names or (source.name or "Name unknown",),
            file_name_parts=(*(names or (source.stem, short_digest)), scan_date),
        )
