"""An eye's injections and acuity. Like gradings, they are stored as immutable versions, so merging only adds rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime
from sqlite3 import Connection

from ubix_engine import UbixError
from ubix_engine.scan.volume import Laterality
from ubix_engine.text import fold_text
from ubix_viewer.records.acuity import Acuity
from ubix_viewer.records.gradings import get_current_time
from ubix_viewer.records.identity import get_real_id
from ubix_viewer.records.scans import Scan
from ubix_viewer.records.serialization import decode_entry, encode_entry

MAX_INTERVAL_WEEKS = 104
MIN_DATE = date(1990, 1, 1)


@dataclass(frozen=True)
class Treatment:
    """What was given to, and measured on, one eye on one day.

    Attributes
    ----------
    drug
        Empty for a visit without an injection.
    interval_weeks
        The planned interval to the next visit.
    """

    eye: Laterality
    day: date
    drug: str = ""
    acuity: Acuity | None = None
    interval_weeks: float | None = None

    @property
    def is_injection(self) -> bool:
        return bool(self.drug)

    @property
    def key(self) -> tuple[str, date, str]:
        """Identifies the treatment within its patient. Saving a treatment replaces the one with an equal key."""
        return self.eye, self.day, fold_text(self.drug)

    def validate(self) -> None:
        """Raise :class:`UbixError` if the treatment is empty, or its date or interval is implausible."""
        if not (self.drug or self.acuity or self.interval_weeks):
            raise UbixError("A drug, an acuity or an interval is required.")
        if self.day > get_current_time().date():
            raise UbixError(f"The date {self.day} is in the future.")
        if self.day < MIN_DATE:
            raise UbixError(f"The date {self.day} is before {MIN_DATE.year}.")
        if self.interval_weeks is not None and not 0 < self.interval_weeks <= MAX_INTERVAL_WEEKS:
            raise UbixError(f"The interval is {self.interval_weeks:g} weeks; the maximum is {MAX_INTERVAL_WEEKS}.")


@dataclass(frozen=True, kw_only=True)
class TreatmentVersion:
    """One saved or deleted state of a treatment.

    Attributes
    ----------
    patient_id
        For an imported treatment, the folded ID in the table. The treatment applies only while a scan of the patient
        has that ID, so correcting a mistyped ID does not move it to another patient.
    """

    id: str
    treatment: Treatment
    saved_at: datetime = field(default_factory=get_current_time)
    grader: str = ""
    patient_id: str = field(default="", repr=False)
    is_deleted: bool = False


def select_current_treatments(versions: Iterable[TreatmentVersion], patient_scans: Iterable[Scan]) -> list[Treatment]:
    """Return the last version of each treatment that is not deleted, by date. ``versions`` are oldest first."""
    patient_ids = {"", *(get_real_id(scan.patient) for scan in patient_scans)}
    latest = {version.treatment.key: version for version in versions if version.patient_id in patient_ids}
    treatments = (version.treatment for version in latest.values() if not version.is_deleted)
    return sorted(treatments, key=lambda treatment: (treatment.day, treatment.key))


def load_treatment_versions(connection: Connection, scan_id: str, whole_patient: bool = True) -> list[TreatmentVersion]:
    """Return the versions stored for the patient of ``scan_id``, oldest first.

    Without ``whole_patient``, omit those that belong to the patient only through a manual join.
    """
    column = "patient" if whole_patient else "origin"
    rows = connection.execute(
        f"""SELECT facts FROM treatment WHERE origin IN (
            SELECT origin FROM scan WHERE {column} = (SELECT {column} FROM scan WHERE id = ?))""",
        (scan_id,),
    )
    versions = (decode_entry(text, TreatmentVersion) for (text,) in rows)
    return sorted(versions, key=lambda version: (version.saved_at, version.id))


def append_treatment_version(connection: Connection, scan_id: str, version: TreatmentVersion) -> bool:
    """Store ``version`` for the patient of ``scan_id``, and return whether it was new."""
    cursor = connection.execute(
        "INSERT OR IGNORE INTO treatment SELECT origin, ?, ? FROM scan WHERE id = ?",
        (version.id, encode_entry(version), scan_id),
    )
    return bool(cursor.rowcount)


def list_treated_scan_ids(connection: Connection) -> list[str]:
    """Return the IDs of all scans whose origin has a treatment, in the order in which they were added."""
    rows = connection.execute("SELECT id FROM scan WHERE origin IN (SELECT origin FROM treatment) ORDER BY rowid")
    return [scan_id for (scan_id,) in rows]


def adopt_orphaned_treatments(connection: Connection, former_origin: str, scan_id: str) -> None:
    """If no scan has ``former_origin`` any more, move its treatments to the origin of ``scan_id``."""
    connection.execute(
        """UPDATE treatment SET origin = (SELECT origin FROM scan WHERE id = :scan_id)
        WHERE origin = :origin AND NOT EXISTS (SELECT 1 FROM scan WHERE origin = :origin)""",
        {"origin": former_origin, "scan_id": scan_id},
    )
