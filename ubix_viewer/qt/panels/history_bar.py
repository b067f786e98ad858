"""The eye's history above the images: last injection, last visit, acuity, fellow eye and last note."""

import math

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QGridLayout, QSizePolicy

from ubix_viewer.presentation.eye_history import HistoryCode
from ubix_viewer.qt.widgets import Card, ElidedLabel, TextLabel
from ubix_viewer.session.eye_history_state import EyeHistoryState

_ORDER = (
    HistoryCode.INJECTION,
    HistoryCode.PREVIOUS,
    HistoryCode.ACUITY,
    HistoryCode.FELLOW_EYE,
    HistoryCode.SAME_DAY_TREATMENT,
    HistoryCode.NOTE,
)
_MIN_WIDTH_FOR_THREE_COLUMNS = 1400
_ROW_HEIGHT, _MARGIN = 16, 4


class HistoryBar(Card):
    """Hidden if the eye has no history. While a scan loads, it is emptied but keeps its size, so no view moves."""

    def __init__(self, eye_history: EyeHistoryState) -> None:
        super().__init__()
        self._eye_history = eye_history
        self._labels = {code: TextLabel(role="small") for code in HistoryCode}
        self.values = {code: ElidedLabel(role="caption") for code in HistoryCode}
        self._codes: list[HistoryCode] = []
        self._column_count = 2
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(9, _MARGIN, 9, _MARGIN)
        self._grid.setVerticalSpacing(0)
        self._grid.setHorizontalSpacing(10)
        for code in HistoryCode:
            self.values[code].setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
            for label in (self._labels[code], self.values[code]):
                label.setParent(self)
        self.setAccessibleName("History of this eye")
        self.hide()
        eye_history.changed.connect(self._update_contents)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange_labels(self._codes)

    def _update_contents(self) -> None:
        lines = {line.code: line for line in self._eye_history.lines}
        for code in HistoryCode:
            line = lines.get(code)
            self._labels[code].show_text(line.label if line else "")
            self.values[code].show_text(line.text if line else "")
        if self._eye_history.is_loaded:
            self._arrange_labels([code for code in _ORDER if code in lines])
            self.setVisible(bool(lines))

    def _arrange_labels(self, codes: list[HistoryCode]) -> None:
        """Fill the grid row by row. The last item, usually the note, spans the rest of its row."""
        column_count = 3 if self.width() >= _MIN_WIDTH_FOR_THREE_COLUMNS else 2
        if (codes, column_count) == (self._codes, self._column_count):
            return
        self._codes, self._column_count = codes, column_count
        for label in (*self._labels.values(), *self.values.values()):
            self._grid.removeWidget(label)
        for index, code in enumerate(codes):
            row, column = divmod(index, column_count)
            span = 2 * (column_count - column) - 1 if code is codes[-1] else 1
            self._grid.addWidget(self._labels[code], row, 2 * column)
            self._grid.addWidget(self.values[code], row, 2 * column + 1, 1, span)
        for column in range(3):
            self._grid.setColumnStretch(2 * column + 1, int(column < column_count))
        self.setFixedHeight(math.ceil(len(codes) / column_count) * _ROW_HEIGHT + 2 * _MARGIN)
