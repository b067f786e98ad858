"""The B-scans to which the grader's attention is drawn: findings, exclusions and annotations."""

from typing import NamedTuple

import numpy as np

from ubix_engine import Analysis
from ubix_engine.arrays import Mask
from ubix_engine.scan.numbering import find_runs
from ubix_viewer.presentation.bscan_labels import get_decisive_bscans
from ubix_viewer.presentation.formatting import capitalize_first
from ubix_viewer.records.gradings import Grading


class KeyBScanRange(NamedTuple):
    """A range of B-scan indices, and the reason for listing it."""

    bscans: range
    reason: str

    @property
    def middle(self) -> int:
        return self.bscans[len(self.bscans) // 2]

    @property
    def label(self) -> str:
        first, last = self.bscans.start + 1, self.bscans.stop
        return f"B-scan {first}" if first == last else f"B-scans {first}-{last}"


def list_model_key_bscans(analysis: Analysis) -> list[KeyBScanRange]:
    """Return the decisive B-scans, the fovea and the lesions, followed by the exclusions."""
    entries = [_create_single_entry(index, capitalize_first(role)) for index, role in get_decisive_bscans(analysis)]
    if analysis.ubix:
        if (fovea := analysis.measurements.fovea).found:
            entries.append(_create_single_entry(fovea.bscan, "Fovea"))
        retinal_maps = analysis.survey
        entries += _create_run_entries(np.asarray(retinal_maps.bscan_has_fluid.any(axis=1)), "Fluid")
        entries += _create_run_entries(analysis.triage.other_disease_mask, "Other disease?")
        if retinal_maps.ped_mask.any():
            index = int(retinal_maps.ped_mask.sum(axis=1).argmax())
            entries.append(_create_single_entry(index, "Largest PED"))
        entries += _create_run_entries(np.asarray(retinal_maps.atrophy_mask.any(axis=1)), "Atrophy")
    for run in find_runs(analysis.excluded):
        entries.append(KeyBScanRange(run, f"Excluded: {analysis.describe_exclusion(run[len(run) // 2], brief=True)}"))
    entries += _create_run_entries(analysis.exclusion.partly_excluded, "Partly excluded")
    return entries + _create_run_entries(analysis.exclusion.get_override_mask(False), "Restored manually")


def list_annotated_bscans(grading: Grading) -> list[KeyBScanRange]:
    """Return the B-scans that have a key image, a caliper or an edit in ``grading``."""
    annotations = {
        "Key image": grading.key_images,
        "Calipers": [caliper.bscan for caliper in grading.calipers],
        "Edited manually": [edit.bscan for edit in grading.settings.edits],
    }
    return [
        _create_single_entry(index, reason) for reason, indices in annotations.items() for index in sorted(set(indices))
    ]


def _create_single_entry(index: int, reason: str) -> KeyBScanRange:
    return KeyBScanRange(range(index, index + 1), reason)


def _create_run_entries(mask: Mask, reason: str) -> list[KeyBScanRange]:
    return [KeyBScanRange(run, reason) for run in find_runs(mask)]
