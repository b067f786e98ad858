"""Simulates lesions in a segmented B-scan, which gives exact labels where real ones are scarce.

Each simulator changes its :class:`LabelledBScan` in place. Lengths are in canvas pixels, of about 6 x 16 µm.
"""

import numpy as np
from numpy.random import Generator

from ubix_engine.anatomy.layers import Boundary, Fluid
from ubix_engine.arrays import Floats, Mask
from ubix_training.synthesis.canvas import (
    WIDTH,
    sample_log_uniform,
    sample_noise,
)
from ubix_training.synthesis.labelled_bscan import ColumnLabels, LabelledBScan
from ubix_training.synthesis.tissue import (
    ROW_CENTRES,
    TissueIntensities,
    blend_intensity,
    get_layer_coverage,
    measure_intensities,
    sample_speckle,
    smooth_profile,
    stretch_ascans,
)

ILM, EZ, RPE, BM = Boundary
_COLUMNS = np.arange(WIDTH, dtype=np.float32)


def supports_synthesis(confident: Mask) -> bool:
    """Return whether the mask ``confident`` (boundary, column) has all boundaries in over 75% of the columns."""
    return bool(confident.all(axis=0).mean() > 0.75)


def add_atrophy(bscan: LabelledBScan, rng: Generator, min_width: float = 14) -> None:
    """Add patches of at least ``min_width`` columns with outer retinal loss, subsidence and hypertransmission."""
    intensities, lines = measure_intensities(bscan), bscan.boundaries
    rpe_loss = _sample_patches(rng, min_width)
    membrane = smooth_profile(lines[BM], 9)
    thin_line = membrane - rng.uniform(0.8, 2.2)

    # Photoreceptors are lost a little beyond the RPE.
    photoreceptor_loss = np.clip(2 * smooth_profile(rpe_loss, rng.uniform(1, 7)), 0, 1)
    erased = np.maximum(
        get_layer_coverage(lines[EZ] - 6, lines[RPE] - 3) * photoreceptor_loss,
        get_layer_coverage(lines[EZ] - 6, thin_line) * rpe_loss,
    )
    debris = rng.uniform(0, 0.25) * np.maximum(sample_noise(rng, 2.5, 5), 0) * (intensities.rpe - intensities.nuclear)
    blend_intensity(
        bscan, intensities.interpolate(rng.uniform(0, 0.35)) + debris + sample_speckle(intensities, rng), erased
    )
    dimmed = 1 - rng.uniform(0, 0.35) * get_layer_coverage(thin_line, membrane + 1) * rpe_loss
    bscan.image[:] = intensities.background + (bscan.image - intensities.background) * dimmed

    cut = lines[EZ] - 3 - rng.uniform(0.1, 0.35) * (lines[EZ] - lines[ILM])
    depth = smooth_profile(lines[BM] - cut, 12)
    subsidence = smooth_profile(rpe_loss, rng.uniform(3, 10)) * depth * rng.uniform(0.35, 0.9)
    subsidence = np.minimum(subsidence, np.maximum(thin_line - cut - 1.5, 0))
    surface = smooth_profile(subsidence, rng.uniform(6, 25)) * rng.uniform(0.6, 1)
    stretch_ascans(bscan, [lines[ILM].copy(), cut, thin_line], [lines[ILM] + surface, cut + subsidence, thin_line])

    _brighten_choroid(bscan, rng, intensities, membrane, rpe_loss)
    atrophic = rpe_loss > 0.5
    lines[RPE, atrophic], lines[EZ, atrophic] = membrane[atrophic] - 1.5, membrane[atrophic] - 3
    bscan.confident[EZ, (photoreceptor_loss > 0.2) & ~atrophic] = False
    _label_patches(bscan.atrophy, rpe_loss)
    _label_patches(bscan.ez_loss, photoreceptor_loss)


def add_ez_loss(bscan: LabelledBScan, rng: Generator) -> None:
    """Remove the photoreceptor bands in patches, over an intact RPE. The outer nuclear layer thins there."""
    intensities, lines = measure_intensities(bscan), bscan.boundaries
    loss = smooth_profile(_sample_patches(rng, 8), rng.uniform(0.5, 3))
    rpe_top = np.maximum(lines[RPE] - rng.uniform(2, 3.5), lines[EZ] + 2)
    debris = rng.uniform(0, 0.2) * sample_noise(rng, 2.5, 5) * (intensities.rpe - intensities.nuclear)
    intensity = intensities.interpolate(rng.uniform(0, 0.35)) + debris + sample_speckle(intensities, rng)
    blend_intensity(bscan, intensity, get_layer_coverage(lines[EZ] - rng.uniform(2.5, 6), rpe_top) * loss)
    onl_top = lines[EZ] - 0.3 * (lines[EZ] - lines[ILM])
    subsidence = smooth_profile(loss * (rpe_top - onl_top), rng.uniform(3, 10)) * rng.uniform(0, 0.55)
    subsidence = np.minimum(subsidence, 0.7 * (rpe_top - onl_top)) * (loss > 0.5).astype(np.float32)
    subsidence = smooth_profile(subsidence, 2)
    ilm = lines[ILM].copy()
    stretch_ascans(
        bscan, [ilm, onl_top, rpe_top], [ilm + smooth_profile(subsidence, 15), onl_top + subsidence, rpe_top]
    )
    bscan.confident[EZ, loss > 0.1] = False
    _label_patches(bscan.ez_loss, loss)


def add_posterior_hyaloid(bscan: LabelledBScan, rng: Generator) -> None:
    """Draw a thin reflective membrane in the vitreous, which is detached from the ILM along all or part of it."""
    intensities, ilm = measure_intensities(bscan), bscan.boundaries[ILM]
    max_gap = sample_log_uniform(rng, 4, 60)
    gap = max_gap * (rng.uniform(0.1, 1) + rng.uniform(0.1, 0.7) * smooth_profile(sample_noise(rng, 200, 110)[0], 20))
    rows = smooth_profile(ilm, rng.uniform(8, 60)) - gap
    half_thickness = sample_log_uniform(rng, 0.4, 1.8)
    coverage = get_layer_coverage(rows - half_thickness, np.minimum(rows + half_thickness, ilm - 1))
    brightness = np.clip(sample_log_uniform(rng, 0.2, 0.9) * (1 + 0.35 * sample_noise(rng, 200, 25)[0]), 0, 1)
    if rng.random() < 0.3:  # the formed vitreous in front of it is faintly reflective
        coverage = coverage + rng.uniform(0.05, 0.35) * get_layer_coverage(rows - 400, np.minimum(rows, ilm - 1))
    signal = brightness * (intensities.rpe - intensities.background) * (1 + 0.25 * sample_noise(rng))
    bscan.image[:] += coverage * signal


def add_bright_choroid(bscan: LabelledBScan, rng: Generator) -> None:
    """Brighten the choroid under an intact RPE, as a negative example of atrophy."""
    column_weights = _sample_patches(rng, 6) if rng.random() < 0.7 else np.ones(WIDTH, np.float32)
    _brighten_choroid(
        bscan, rng, measure_intensities(bscan), bscan.boundaries[BM] + 1, column_weights * rng.uniform(0.3, 0.9)
    )


def add_drusen(bscan: LabelledBScan, rng: Generator) -> None:
    """Add a few drusen of any size, or many small ones."""
    count, max_half_width = (rng.integers(1, 9), 28) if rng.random() < 0.5 else (rng.integers(3, 22), 9)
    domes = []
    for _ in range(count):
        half_width = sample_log_uniform(rng, 2.2, max_half_width)
        domes.append(_sample_dome(rng, half_width, min(1.5 + half_width * rng.uniform(0.25, 1.1), 30)))
    _elevate_rpe(bscan, rng, np.max(domes, axis=0), rng.uniform(0.1, 0.85))


def add_small_drusen(bscan: LabelledBScan, rng: Generator) -> None:
    """Add one to three drusen of 25-55 µm in height, the first so near the centre that no crop removes it."""
    margins = [0.3, 0.1, 0.1][: rng.integers(1, 4)]
    domes = [_sample_dome(rng, sample_log_uniform(rng, 3, 10), sample_log_uniform(rng, 4, 9), each) for each in margins]
    _elevate_rpe(bscan, rng, np.max(domes, axis=0), rng.uniform(0.1, 0.85))


def add_cuticular_drusen(bscan: LabelledBScan, rng: Generator) -> None:
    """Add a run of narrow, reflective drusen, which give the RPE a sawtooth outline."""
    start, stop = np.sort(rng.uniform(-0.2, 1.2, 2)) * WIDTH + (-30, 30)
    apexes = start + np.cumsum(rng.uniform(6, rng.uniform(14, 45), WIDTH // 4))
    apexes = apexes[apexes < stop][:, None]
    half_widths = rng.uniform(2.5, 6.5, apexes.shape)
    heights = half_widths * rng.uniform(0.25, rng.uniform(0.7, 1.3), apexes.shape)
    teeth = heights * np.clip(1 - np.abs((_COLUMNS - apexes) / half_widths) ** rng.uniform(1.2, 2), 0, 1)
    lift = teeth.max(axis=0, initial=0).astype(np.float32)
    _elevate_rpe(bscan, rng, lift, rng.uniform(0.45, 0.95))
    if rng.random() < 0.4:  # the RPE is thin at each apex, which transmits more light
        apex_weights = np.clip(lift / 4, 0, 1) * rng.uniform(0.2, 0.7)
        _brighten_choroid(bscan, rng, measure_intensities(bscan), bscan.boundaries[BM], apex_weights)


def add_ped(bscan: LabelledBScan, rng: Generator) -> None:
    """Add a serous or a fibrovascular pigment epithelial detachment, from shallow to steep."""
    half_width = sample_log_uniform(rng, 12, 150)
    dome = _sample_dome(rng, half_width, np.clip(half_width * sample_log_uniform(rng, 0.08, 2.5), 4, 85))
    if rng.random() < 0.4:
        _elevate_rpe(bscan, rng, dome, rng.uniform(-0.5, 0))
    else:
        lumpy = np.maximum(1 + rng.uniform(0.1, 0.35) * sample_noise(rng, 100, rng.uniform(8, 30))[0], 0.2)
        _elevate_rpe(bscan, rng, dome * lumpy, rng.uniform(0.1, 0.75))
        if rng.random() < 0.4:  # the choroid under it can be as bright as the lesion
            column_weights = np.clip(dome / 3, 0, 1) * rng.uniform(0.3, 1)
            _brighten_choroid(bscan, rng, measure_intensities(bscan), bscan.boundaries[BM], column_weights)
            bscan.atrophy.weight[dome > 1] = 0


def add_subretinal_fluid(bscan: LabelledBScan, rng: Generator) -> None:
    """Lift the retina off the RPE over fluid, or in a quarter of cases over hyperreflective material."""
    intensities, lines = measure_intensities(bscan), bscan.boundaries
    half_width = sample_log_uniform(rng, 10, 100)
    lift = _sample_dome(rng, half_width, 3 + min(half_width * rng.uniform(0.1, 0.55), 50))
    split = np.maximum(lines[RPE] - 3, lines[EZ] + 1)
    _elevate_retina(bscan, rng, split, lift, rng.uniform(0.7, 1))
    lines[EZ] -= lift
    gap = get_layer_coverage(split - lift, split)
    if rng.random() < 0.25:
        blend_intensity(
            bscan, intensities.interpolate(rng.uniform(0.35, 0.9)) + 2 * sample_speckle(intensities, rng), gap
        )
        bscan.confident[EZ, lift > 3] = False
        bscan.ez_loss.weight[lift > 3] = 0
        return
    intensity = intensities.background + rng.uniform(0, 0.55) * (intensities.nuclear - intensities.background)
    blend_intensity(bscan, intensity + 0.6 * sample_speckle(intensities, rng), gap)
    bscan.fluid[(gap > 0.5) & (lift > 1.5)] = Fluid.SUBRETINAL
    outer_segments = get_layer_coverage(lines[EZ] - 2, split - lift) * np.clip(lift / 4, 0, 1) * rng.uniform(0, 0.9)
    blend_intensity(
        bscan, intensities.interpolate(rng.uniform(0.3, 0.7)) + 2 * sample_speckle(intensities, rng), outer_segments
    )
    bscan.ez_loss.weight[outer_segments.max(axis=0) > 0.6] = 0


def add_cysts(bscan: LabelledBScan, rng: Generator) -> None:
    """Thicken the retina, and add intraretinal cysts to its nuclear layers."""
    intensities, lines = measure_intensities(bscan), bscan.boundaries
    half_width = sample_log_uniform(rng, 20, 150)
    swelling = _sample_dome(rng, half_width, 4 + min(half_width * rng.uniform(0.1, 0.6), 55))
    ilm, outer = lines[ILM].copy(), lines[EZ] - 4
    inner = ilm + 0.3 * (outer - ilm)
    stretch_ascans(bscan, [ilm, inner, outer], [ilm - swelling, inner - swelling, outer])
    top, cysts = inner - swelling, np.zeros_like(bscan.image)
    probabilities = swelling.astype(np.float64)
    for column in rng.choice(WIDTH, rng.integers(1, 5 + int(half_width / 4)), p=probabilities / probabilities.sum()):
        available = max(outer[column] - top[column], 6)
        half_height = np.clip(2 + swelling[column] * sample_log_uniform(rng, 0.08, 0.7), 2, available / 2)
        cyst_half_width = max(1.5, half_height * rng.uniform(0.3, 0.8))
        middle = top[column] + half_height + rng.random() * (available - 2 * half_height)
        if cysts[int(np.clip(middle, 0, len(cysts) - 1)), column]:
            continue
        near = slice(max(0, column - int(cyst_half_width) - 3), column + int(cyst_half_width) + 4)
        distance = np.hypot((_COLUMNS[near] - column) / cyst_half_width, (ROW_CENTRES - middle) / half_height)
        walls = np.clip((distance - 1) * cyst_half_width - 0.5, 0, 1)
        cysts[:, near] = np.maximum(cysts[:, near] * walls, np.clip((1 - distance) * cyst_half_width + 0.5, 0, 1))
    cysts *= get_layer_coverage(lines[ILM] + 3, outer)
    intensity = intensities.background + rng.uniform(0, 0.55) * (intensities.nuclear - intensities.background)
    blend_intensity(bscan, intensity + 0.6 * sample_speckle(intensities, rng), cysts)
    bscan.fluid[cysts > 0.4] = Fluid.INTRARETINAL


def _elevate_rpe(bscan: LabelledBScan, rng: Generator, lift: Floats, brightness: float) -> None:
    intensities, lines = measure_intensities(bscan), bscan.boundaries
    membrane = lines[BM].copy()
    _elevate_retina(bscan, rng, membrane, lift, rng.uniform(0.2, 0.6) if lift.max() < 25 else rng.uniform(0.7, 1))
    lines[EZ] -= lift
    lines[RPE] -= lift
    intensity = max(intensities.interpolate(brightness), intensities.background)
    fading = np.exp(-np.maximum(ROW_CENTRES - (membrane - lift), 0) / sample_log_uniform(rng, 25, 300))
    filling = intensities.background + (intensity - intensities.background) * fading + sample_speckle(intensities, rng)
    blend_intensity(bscan, filling, get_layer_coverage(membrane - lift, membrane))
    lifted = np.clip(lift / 6, 0, 1)
    blend_intensity(
        bscan,
        intensities.interpolate(rng.uniform(0.3, 0.75)),
        get_layer_coverage(membrane - 1, membrane + 0.5) * lifted * rng.random(),
    )
    shade = 1 - get_layer_coverage(membrane - 1, membrane + 400) * np.clip(lift / rng.uniform(30, 200), 0, 0.9)
    bscan.image[:] = intensities.background + (bscan.image - intensities.background) * shade
    thinned = get_layer_coverage(lines[EZ] - 2, lines[RPE] - 2) * lifted * rng.uniform(0, 0.7)
    blend_intensity(bscan, intensities.interpolate(0.25), thinned)
    bscan.ez_loss.weight[thinned.max(axis=0) > 0.45] = 0


def _elevate_retina(bscan: LabelledBScan, rng: Generator, split: Floats, lift: Floats, surface_fraction: float) -> None:
    """Raise the tissue above the rows ``split`` by ``lift``. The ILM rises by about ``surface_fraction`` of that."""
    ilm, outer = bscan.boundaries[ILM].copy(), bscan.boundaries[EZ] - 3
    drape = np.maximum(smooth_profile(lift, rng.uniform(4, 18)) * surface_fraction, lift - 0.45 * (outer - ilm))
    drape = smooth_profile(drape, 3)
    stretch_ascans(bscan, [ilm, outer, split - 0.01, split], [ilm - drape, outer - lift, split - lift - 0.01, split])


def _brighten_choroid(
    bscan: LabelledBScan, rng: Generator, intensities: TissueIntensities, membrane: Floats, column_weights: Floats
) -> None:
    below = np.maximum(ROW_CENTRES - np.float32(membrane), 0)
    streaks = np.maximum(1 + sample_log_uniform(rng, 0.04, 0.4) * sample_noise(rng, 200, rng.uniform(1.5, 7))[0], 0.1)
    strength = np.clip(below, 0, 1) * np.float32(column_weights * streaks)
    signal, contrast = bscan.image - intensities.background, intensities.rpe - intensities.background
    vessels = np.clip(1 + rng.uniform(0.03, 0.3) * sample_noise(rng, rng.uniform(3, 12), rng.uniform(3, 12)), 0.1, 2)
    hypertransmission = (
        sample_log_uniform(rng, 0.07, 0.42)
        * contrast
        * vessels
        / np.square(1 + np.square(below / sample_log_uniform(rng, 22, 110)))
    )
    available = np.clip(1.1 - signal / contrast, 0, 1)
    bscan.image[:] += strength * available * (hypertransmission + rng.uniform(0.2, 0.9) * np.maximum(signal, 0))


def _label_patches(labels: ColumnLabels, loss: Floats) -> None:
    """Label the columns whose fractional ``loss`` is complete as positive, and the transitions as unknown."""
    labels.assign(loss > 0.5, is_positive=True)
    labels.weight[(loss > 0.1) & (loss < 0.9)] = 0


def _sample_patches(rng: Generator, min_width: float) -> Floats:
    """Return column weights from 0 to 1 for one to three patches with steep sides, the first near the centre."""
    inside = np.zeros(WIDTH, np.float32)
    for index in range(rng.choice([1, 1, 1, 2, 2, 3])):
        middle = rng.uniform(0.1, 0.9) if index else rng.uniform(0.28, 0.72)
        inside[np.abs(_COLUMNS - middle * WIDTH) < sample_log_uniform(rng, min_width, 130 if index else 250) / 2] = 1
    return smooth_profile(inside, rng.uniform(0.6, 2.5))


def _sample_dome(rng: Generator, half_width: float, height: float, margin: float = 0.15) -> Floats:
    """Return column heights for a dome whose apex is at least ``margin`` of the width from either edge."""
    across = (_COLUMNS - rng.uniform(margin, 1 - margin) * WIDTH) / half_width
    return np.asarray(height * np.clip(1 - across**2, 0, 1) ** rng.uniform(0.7, 1.8), np.float32)
