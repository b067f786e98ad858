"""The overlay of the ensemble's spatial evidence on a B-scan."""

import numpy as np
from PIL import Image
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter, QTransform

from ubix_engine import Analysis
from ubix_engine.anatomy.maps import sample_map
from ubix_engine.model.scores import Scores
from ubix_engine.model.uncertainty import softmax
from ubix_viewer.painting import theme

_RESOLUTION, _OPACITY = 64, 130


def draw_heat_map(painter: QPainter, transform: QTransform, analysis: Analysis, index: int) -> None:
    """Draw the evidence for the stage of B-scan ``index``; if it is healthy, for the most likely diseased stage."""
    if not analysis.scores.evidence.size or not analysis.volume.present[index]:
        return
    classes = analysis.staging.class_scores  # two stages can map to one ensemble class
    class_index, evidence = _get_likeliest_disease(classes, index), classes.evidence[index]
    margin = np.maximum(evidence[class_index] - np.delete(evidence, class_index, axis=0).max(axis=0), 0)
    strength = margin / max(float(margin.max()), 4.0) * softmax(np.moveaxis(evidence, 0, -1))[..., class_index]
    tops, height = analysis.get_input_rows(index)
    cell = height / len(strength)
    area = QRectF(0, float(tops.min()) - cell, len(tops), float(np.ptp(tops)) + height + 2 * cell)
    image = Image.fromarray(np.pad(strength, ((1, 1), (0, 0))).astype(np.float32))  # padded to fade out
    flat = np.asarray(image.resize((_RESOLUTION, image.height), Image.Resampling.BILINEAR))
    # The model's input is flattened, so shift each column back to its original depth.
    fractions = (np.arange(_RESOLUTION) + 0.5) / _RESOLUTION
    cells = (area.top() + area.height() * fractions[:, None] - tops[(fractions * len(tops)).astype(int)]) / cell + 0.5
    unflattened = sample_map(flat, cells, np.broadcast_to(np.arange(_RESOLUTION, dtype=float), cells.shape))
    colours = np.empty((_RESOLUTION, _RESOLUTION, 4), np.uint8)
    colours[...] = np.array(
        theme.get_stage_colours(len(analysis.stages))[_get_likeliest_disease(analysis.scores, index)].getRgb()
    )
    colours[..., 3] = _OPACITY * np.nan_to_num(unflattened)
    painter.drawImage(transform.mapRect(area), theme.create_rgba_image(colours))


def _get_likeliest_disease(scores: Scores, index: int) -> int:
    return int(scores.stages[index]) or 1 + int(scores.probabilities[index, 1:].argmax())
