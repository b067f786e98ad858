"""The headline of a result, and the sentence that gives the reason for its stage."""

import numpy as np

from ubix_engine.arrays import Mask
from ubix_engine.scan.numbering import format_bscan_ranges
from ubix_engine.staging.findings import Finding
from ubix_engine.staging.flags import AtrophyAmbiguity, DrusenAmbiguity
from ubix_engine.staging.messages import NOT_GRADABLE, OTHER_DISEASE, format_probability
from ubix_engine.staging.pooling import Prediction
from ubix_engine.staging.stage_mapping import CirclStage
from ubix_engine.staging.triage import Triage


def format_headline(triage: Triage) -> str:
    """Return text such as "Intermediate AMD, 55%, or Advanced AMD: CNV, 40%"."""
    if not (prediction := triage.prediction):
        return NOT_GRADABLE
    if triage.is_other_disease_primary:
        return OTHER_DISEASE
    name = f"{prediction.name} with {_name_noncentral_atrophy(triage)}" if triage.has_noncentral_atrophy else None
    headline = f"{name or prediction.name}, {format_probability(prediction.probability)}"
    if (stage := prediction.competing_stage) is None:
        return headline
    return f"{headline}, or {prediction.stages[stage]}, {format_probability(prediction.probabilities[stage])}"


def describe_stage(triage: Triage, prediction: Prediction) -> str:
    """Return text such as "Intermediate AMD: a large druse, 96 µm high, in B-scan 23"."""
    # A name such as "Advanced AMD: GA" already has a colon.
    separator = "," if ":" in prediction.name else ":"
    sentence = f"{prediction.name}{separator} {_describe_evidence(triage, prediction)}"
    if (stage := prediction.competing_stage) and stage > prediction.stage and triage.dissenting_index is not None:
        sentence += f". B-scan {triage.dissenting_index + 1} may show {prediction.stages[stage]}"
    if triage.is_other_disease_primary:
        return f"{OTHER_DISEASE} in {format_bscan_ranges(triage.other_disease_mask)}. {sentence}"
    return sentence


def _describe_evidence(triage: Triage, prediction: Prediction) -> str:
    staging = triage.staging
    supporting = staging.find_supporting_bscans(prediction.stage)
    if not prediction.stage:
        if staging.find_supporting_bscans(1).any():
            return "most B-scans show no higher stage"
        if staging.model.divided and Finding.DRUSEN in triage.findings:
            return "only small drusen are seen"
        return f"no {'usable ' if triage.has_gap else ''}B-scan shows a higher stage"
    if not supporting.any():
        return "from all B-scans together; no single one shows it"
    if not staging.model.divided:
        return f"seen in {format_bscan_ranges(supporting)}"
    if prediction.stage == CirclStage.CNV:
        return _describe_neovascular_signs(triage, supporting)
    if prediction.stage == CirclStage.GA:
        location = "near the centre of the scan" if triage.ambiguity else "in the central millimetre"
        return f"from atrophy {location}, in {format_bscan_ranges(supporting)}"
    atrophy = triage.finding_masks[Finding.ATROPHY] & supporting
    if not atrophy.any():
        return _describe_drusen(triage, prediction, supporting)
    name = _name_noncentral_atrophy(triage) if triage.has_noncentral_atrophy else "atrophy"
    return f"{name} in {format_bscan_ranges(atrophy)}"


def _name_noncentral_atrophy(triage: Triage) -> str:
    return f"{'probably ' if isinstance(triage.ambiguity, AtrophyAmbiguity) else ''}non-central geographic atrophy"


def _describe_neovascular_signs(triage: Triage, supporting: Mask) -> str:
    """List the signs that are segmented in the `supporting` B-scans, without inferring a lesion from them."""
    maps, masks = triage.staging.maps, triage.finding_masks
    masks_by_sign = {
        "subretinal fluid": masks[Finding.SUBRETINAL_FLUID],
        "intraretinal fluid": masks[Finding.INTRARETINAL_FLUID],
        "a PED": maps.ped_mask.any(axis=1),
        "drusen": maps.drusen_mask.any(axis=1),
        "atrophy": masks[Finding.ATROPHY],
    }
    signs = [sign for sign, mask in masks_by_sign.items() if (mask & supporting).any()]
    has_fluid = maps.bscan_has_fluid[supporting].any()
    first, *others = signs if has_fluid else ["a neovascular appearance", *signs]
    evidence = (
        f"from {first}{f' with {_join_with_and(others)}' if others else ''}, in {format_bscan_ranges(supporting)}"
    )
    if has_fluid:
        return evidence
    if maps.bscan_has_fluid.any():
        fluid = f"fluid is seen in {format_bscan_ranges(maps.bscan_has_fluid.any(axis=1))}"
    else:
        fluid = "fluid is not assessable in part of the macula" if triage.has_gap else "no fluid is seen"
    return f"{evidence}; {fluid}"


def _describe_drusen(triage: Triage, prediction: Prediction, supporting: Mask) -> str:
    staging = triage.staging
    maps, mapping = staging.maps, staging.mapping
    index = staging.find_deciding_bscan(prediction)
    if not (height_um := maps.druse_height_um[index]):
        return f"drusen in {format_bscan_ranges(supporting)}"
    spacing = maps.scan.spacing
    height = f"{'' if spacing.is_exact('axial') else 'about '}{height_um:.0f} µm high, " if spacing.axial else ""
    location = f"{height}in B-scan {index + 1}"
    if isinstance(triage.ambiguity, DrusenAmbiguity):
        return f"drusen of uncertain size, the largest {location}"
    if prediction.stage == CirclStage.EARLY:
        return f"medium drusen, the largest {location}"
    if mapping.many_drusen_probability > mapping.large_druse_probability[index] < 0.5:
        return f"{mapping.medium_drusen_count} medium drusen in {format_bscan_ranges(supporting)}"
    is_ped = spacing.lateral and maps.ped_mask[index, _find_apex_column(triage, index)]
    return f"{'a drusenoid PED' if is_ped else 'a large druse'}{',' if height else ''} {location}"


def _find_apex_column(triage: Triage, index: int) -> int:
    maps = triage.staging.maps
    return int(np.nan_to_num(np.abs(maps.elevation_um[index] - maps.druse_height_um[index]), nan=np.inf).argmin())


def _join_with_and(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
