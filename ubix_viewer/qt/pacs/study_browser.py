"""The dialog that searches the PACS and retrieves a study."""

from datetime import date, timedelta
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QAbstractItemView,
    QCheckBox,
    QComboBox,
    QHeaderView,
    QLineEdit,
    QPushButton,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from ubix_viewer.presentation import pacs as messages
from ubix_viewer.qt.dialogs.base import Dialog
from ubix_viewer.qt.pacs.task_progress import TaskProgress
from ubix_viewer.qt.task_runner import Post
from ubix_viewer.qt.widgets import TextLabel, create_column, create_row
from ubix_viewer.services.pacs.config import PacsConfig, PacsError
from ubix_viewer.services.pacs.query import Study, StudyQuery, find_studies, parse_iso_date
from ubix_viewer.services.pacs.retrieve import RetrievedStudy, retrieve_study
from ubix_viewer.services.pacs.transfer import RetrievalProgress

_DAYS_BACK = {"Any time": None, "Today": 0, "Since yesterday": 1, "Last 7 days": 7, "Last 30 days": 30}
_MAX_COLUMN_WIDTH = 280


def retrieve_with_progress(task: TaskProgress, post: Post, config: PacsConfig, study: Study) -> RetrievedStudy:
    """Retrieve `study` on the worker thread of `task`, and post the progress to it."""

    def show_progress(progress: RetrievalProgress) -> None:
        post(
            task.show_progress,
            messages.describe_retrieval(study, progress),
            progress.received_count,
            progress.total_count,
        )

    return retrieve_study(config, study, on_poll=show_progress)


class StudyBrowser(Dialog):
    """A search form and its results. A search selects no row, so that Enter cannot open a study by accident.

    Attributes
    ----------
    retrieved
        Emitted with the retrieved study, and whether the patient's other visits were requested.
    """

    retrieved = Signal(RetrievedStudy, bool)

    def __init__(self, config: PacsConfig, parent: QWidget, patient_id: str = "") -> None:
        self._config = config
        self._studies: list[Study] = []
        self.patient_id, self.accession = QLineEdit(patient_id), QLineEdit()
        self.name, self.birth_date = QLineEdit(placeholderText="Family, given"), QLineEdit(placeholderText="YYYY-MM-DD")
        self.period = QComboBox()
        self.period.addItems(list(_DAYS_BACK))
        self.search_button = QPushButton("Search")
        fields = {
            "Patient ID": self.patient_id,
            "Name": self.name,
            "Birth date": self.birth_date,
            "Accession": self.accession,
            "Study date": self.period,
        }
        for name, field in fields.items():
            field.setAccessibleName(name)
        criteria = create_row(
            *(create_column(TextLabel(name, "muted"), field, spacing=3) for name, field in fields.items()),
            stretch_index=1,
        )
        criteria.addWidget(self.search_button, alignment=Qt.AlignmentFlag.AlignBottom)
        self.table = _create_study_table()
        self.message, self.task = TextLabel(wrap=True), TaskProgress()
        self.other_visits = QCheckBox("Also fetch this patient's other visits")
        self.other_visits.setChecked(True)
        content = (criteria, self.table, self.message, self.task, self.other_visits)
        super().__init__(f"Find in {config}", parent, *content, accept_text="Open")

        self.search_button.clicked.connect(self.search_studies)
        self.table.itemSelectionChanged.connect(self._update_buttons)
        self.table.itemDoubleClicked.connect(self.accept)
        self.task.finished.connect(self._update_buttons)
        self.task.failed.connect(partial(self.message.show_text, role="warning"))
        self.finished.connect(self.task.stop)
        for line in (self.patient_id, self.name, self.birth_date, self.accession):
            line.textEdited.connect(self.table.clearSelection)  # Enter now searches
        self.period.activated.connect(self.table.clearSelection)
        self.message.show_text("Search by any of these fields. The beginning of a name is enough.", "muted")
        self.patient_id.selectAll()
        self.patient_id.setFocus()
        self._update_buttons()
        self.resize(900, 520)

    def search_studies(self) -> None:
        """Query the PACS with the form's fields, in the background."""
        self._show_studies([])
        days_back, born = _DAYS_BACK[self.period.currentText()], self.birth_date.text().strip()
        try:
            search = StudyQuery(
                self.patient_id.text().strip(),
                self.name.text().strip(),
                parse_iso_date(born) if born else None,
                since=None if days_back is None else date.today() - timedelta(days_back),
                accession=self.accession.text().strip(),
            )
        except PacsError as error:
            self.task.stop()
            self.message.show_text(str(error), "warning")
            return
        self.message.show_text("")
        self.task.start(
            "Searching…", lambda post: post(self._on_studies_found, find_studies(self._config, search, post))
        )
        self._update_buttons()

    def accept(self) -> None:
        """Retrieve the selected study. The dialog closes when it has arrived."""
        if self.ok.isEnabled():
            study = self._studies[self.table.selectedIndexes()[0].row()]
            self.message.show_text("")
            self.task.start(
                messages.describe_retrieval(study, RetrievalProgress()),
                lambda post: post(self._on_retrieved, retrieve_with_progress(self.task, post, self._config, study)),
            )
            self._update_buttons()

    def _on_retrieved(self, retrieved: RetrievedStudy) -> None:
        super().accept()
        self.retrieved.emit(retrieved, self.other_visits.isChecked())

    def _on_studies_found(self, studies: list[Study]) -> None:
        self._show_studies(studies)
        self.message.show_text(messages.describe_matches(studies), "muted" if studies else "warning")
        if studies:
            self.table.setFocus()

    def _show_studies(self, studies: list[Study]) -> None:
        self._studies = studies
        self.table.setRowCount(0)
        self.table.setRowCount(len(studies))
        for row_index, study in enumerate(studies):
            for column_index, cell in enumerate(messages.format_study_cells(study)):
                self.table.setItem(row_index, column_index, QTableWidgetItem(cell))
        for column_index in range(self.table.columnCount() - 1):
            self.table.resizeColumnToContents(column_index)
            self.table.setColumnWidth(column_index, min(self.table.columnWidth(column_index) + 24, _MAX_COLUMN_WIDTH))

    def _update_buttons(self) -> None:
        has_selection = bool(self.table.selectedIndexes())
        self.ok.setEnabled(has_selection and not self.task.running)
        self.table.setEnabled(not (has_selection and self.task.running))
        (self.ok if has_selection else self.search_button).setDefault(True)


def _create_study_table() -> QTableWidget:
    table = QTableWidget(0, len(messages.STUDY_HEADINGS))
    table.setAccessibleName("Studies")
    table.setHorizontalHeaderLabels(messages.STUDY_HEADINGS)
    table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
    table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
    table.setTabKeyNavigation(False)
    table.setWordWrap(False)
    table.setShowGrid(False)
    table.verticalHeader().hide()
    header: QHeaderView = table.horizontalHeader()
    header.setStretchLastSection(True)
    header.setHighlightSections(False)
    header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    return table
