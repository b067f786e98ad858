"""One eye on the patient page: its trend charts above its table of visits."""

from dataclasses import replace
from datetime import date, timedelta

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QButtonGroup

from ubix_engine.scan.volume import Laterality
from ubix_viewer.presentation import trend_summary, visits
from ubix_viewer.presentation.trends import TrendGroup, build_trend_figure, select_default_group
from ubix_viewer.presentation.visit_rows import build_visit_rows
from ubix_viewer.qt.follow_up.trend_view import TrendView
from ubix_viewer.qt.follow_up.visit_table import ThumbnailLoader, VisitTable
from ubix_viewer.qt.widgets import Card, ElidedLabel, TextLabel, create_button, create_column, create_row
from ubix_viewer.records.scans import Scan
from ubix_viewer.services.follow_up import select_comparison_scans
from ubix_viewer.services.timeline import Timeline

_GROUPS = list(TrendGroup)
_MAX_COMPARED_SCANS = 3


class EyeCard(Card):
    selection_changed = Signal()

    def __init__(self, eye: Laterality | None, load_thumbnail: ThumbnailLoader) -> None:
        super().__init__()
        self.timeline = Timeline(eye)
        self._day_count: int | None = None
        self._selected_group: TrendGroup | None = None
        self.title_label, self.growth_label = ElidedLabel(role="name"), TextLabel(role="title", wrap=True)
        self.notes_label = TextLabel(role="small", wrap=True)
        self.trend_view = TrendView(f"Trends, {visits.EYE_LABELS[eye]}")
        self.table = VisitTable(f"Visits, {visits.EYE_LABELS[eye]}", load_thumbnail)
        self.group_buttons = QButtonGroup(self)
        for index, group in enumerate(_GROUPS):
            self.group_buttons.addButton(button := create_button(group, "tool"), index)
            button.setCheckable(True)
        header = create_row(self.title_label, *self.group_buttons.buttons(), spacing=4, stretch_index=0)
        layout = create_column(header, self.trend_view, self.growth_label, self.notes_label, self.table, margin=10)
        layout.setStretchFactor(self.trend_view, 5)
        layout.setStretchFactor(self.table, 2)
        self.setLayout(layout)
        self.group_buttons.idClicked.connect(lambda index: self.select_group(_GROUPS[index]))
        self.trend_view.date_clicked.connect(self._select_date)
        self.table.selectionModel().selectionChanged.connect(self._on_selection_changed)

    @property
    def selected_scans(self) -> list[Scan]:
        """Oldest first."""
        return [row.entry.scan for row in self.table.selected_rows if row.entry]

    def set_timeline(self, timeline: Timeline, day_count: int | None = None) -> None:
        """Show ``timeline``. With ``day_count``, the charts show only that many days, up to its last date."""
        is_unchanged = timeline is self.timeline
        self.timeline, self._day_count = timeline, day_count
        if not is_unchanged:
            self.title_label.setText(visits.format_timeline_title(timeline))
            self.growth_label.show_text(trend_summary.describe_atrophy_growth(timeline))
            self.table.set_rows(build_visit_rows(timeline))
        self._show_figure()

    def select_group(self, group: TrendGroup) -> None:
        self._selected_group = group
        self._show_figure()

    def get_comparison_ids(self) -> list[str]:
        """Return the IDs of the two or three selected scans, or of one with its baseline and previous visit."""
        scans = self.selected_scans
        if len(scans) == 1:
            all_scans = [entry.scan for entry in self.timeline.entries]
            start_index = max(all_scans.index(scans[0]) - 1, 0)
            dated_scans = select_comparison_scans(scans[0], all_scans)
            scans = dated_scans if len(dated_scans) > 1 else all_scans[start_index : start_index + 2]
        return [scan.id for scan in scans] if 1 < len(scans) <= _MAX_COMPARED_SCANS else []

    def _show_figure(self) -> None:
        timeline = self.timeline
        group = self._selected_group or select_default_group(timeline)
        has_figure = bool(timeline.treatments) or any(entry.measurements for entry in timeline.visits.values())
        figure = build_trend_figure(timeline, [group])
        start_date, end_date = figure.date_range
        if self._day_count and (end_date - start_date).days > self._day_count:
            figure = replace(figure, date_range=(end_date - timedelta(self._day_count), end_date))
        self.trend_view.set_figure(figure if has_figure else None)
        self.notes_label.show_text(" ".join(trend_summary.explain_figure(timeline, figure)))
        self.group_buttons.button(_GROUPS.index(group)).setChecked(True)
        for widget in (self.trend_view, *self.group_buttons.buttons()):
            widget.setVisible(has_figure)

    def _select_date(self, visit_date: date) -> None:
        entry = self.timeline.visits.get(visit_date)
        self.table.select_rows([entry.scan.id if entry else str(visit_date)])

    def _on_selection_changed(self) -> None:
        rows = self.table.selected_rows
        self.trend_view.select_date(rows[-1].visit_date if rows else None)
        self.selection_changed.emit()
