"""The dialog that edits and tests the PACS settings."""

from contextlib import suppress
from functools import partial

from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialogButtonBox,
    QFormLayout,
    QLineEdit,
    QPushButton,
    QSpinBox,
    QWidget,
)

from ubix_engine import UbixError
from ubix_viewer.qt.dialogs.base import Dialog
from ubix_viewer.qt.file_dialogs import prompt_open_file
from ubix_viewer.qt.pacs.task_progress import TaskProgress
from ubix_viewer.qt.task_runner import Post
from ubix_viewer.qt.widgets import STRETCH, TextLabel, create_row
from ubix_viewer.services.pacs.association import send_echo
from ubix_viewer.services.pacs.config import (
    DEFAULT_CALLING_AE_TITLE,
    DEFAULT_LISTEN_PORT,
    DEFAULT_TIMEOUT_S,
    MAX_TIMEOUT_S,
    PacsConfig,
    PacsError,
    delete_pacs_config,
    load_pacs_config,
    save_pacs_config,
)
from ubix_viewer.services.pacs.tls import check_certificates

_DEFAULT_PORT = 104


class _FileField(QWidget):
    def __init__(self, placeholder: str) -> None:
        super().__init__()
        self.path = QLineEdit(placeholderText=placeholder)
        choose_button = QPushButton("Choose…", autoDefault=False)
        choose_button.clicked.connect(self._choose_file)
        self.setLayout(create_row(self.path, choose_button, stretch_index=0))

    def _choose_file(self) -> None:
        if path := prompt_open_file(self, "Choose a PEM file"):
            self.path.setText(str(path))


class PacsConfigDialog(Dialog):
    """Accepted when the settings have been saved. Only the Test button opens a connection."""

    def __init__(self, parent: QWidget) -> None:
        self._form = self._build_form()
        self.message, self.task = TextLabel(wrap=True), TaskProgress()
        hint = TextLabel("The PACS administrator has these settings, and must allow this workstation.", "muted", True)
        super().__init__("Set up the PACS", parent, hint, self._form, self.message, self.task, accept_text="Save")
        self.layout().insertStretch(2)  # type: ignore[union-attr]
        buttons = self.findChildren(QDialogButtonBox)[0]
        self.test_button = buttons.addButton("Test", QDialogButtonBox.ButtonRole.ResetRole)
        self.forget_button = buttons.addButton("Forget PACS", QDialogButtonBox.ButtonRole.ResetRole)
        self.test_button.clicked.connect(self._test_connection)
        self.forget_button.clicked.connect(self._delete_config)
        self.ok.setDefault(True)
        self.task.failed.connect(partial(self.message.show_text, role="warning"))
        self.finished.connect(self.task.stop)
        self.forget_button.hide()
        with suppress(PacsError):  # unreadable settings are replaced
            if saved := load_pacs_config():
                self._show_config(saved)
                self.forget_button.show()
        self.message.hide()
        self._update_row_visibility()
        self.setMinimumWidth(560)

    def read_config(self) -> PacsConfig:
        """Return the settings in the form, or raise :class:`PacsError` for an invalid field."""
        tls = self.tls.isChecked()
        config = PacsConfig(
            self.called_ae_title.text().strip(),
            self.host.text().strip(),
            self.port.value(),
            calling_ae_title=self.calling_ae_title.text().strip(),
            retrieval=self.retrieval.currentData(),
            listen_port=self.listen_port.value(),
            timeout_s=self.timeout.value(),
            tls=tls,
            **{name: field.path.text().strip() if tls else "" for name, field in self.files.items()},
        )
        check_certificates(config)
        return config

    def accept(self) -> None:
        try:
            save_pacs_config(self.read_config())
        except UbixError as error:
            self.message.show_text(str(error), "warning")
        else:
            super().accept()

    def _build_form(self) -> QFormLayout:
        self.called_ae_title, self.calling_ae_title = (
            QLineEdit(placeholderText="PACS"),
            QLineEdit(DEFAULT_CALLING_AE_TITLE),
        )
        self.host = QLineEdit(placeholderText="pacs.example.org")
        self.port = QSpinBox(minimum=1, maximum=65535, value=_DEFAULT_PORT)
        self.listen_port = QSpinBox(minimum=1, maximum=65535, value=DEFAULT_LISTEN_PORT)
        self.timeout = QSpinBox(minimum=1, maximum=MAX_TIMEOUT_S, value=DEFAULT_TIMEOUT_S, suffix=" s")
        self.retrieval = QComboBox()
        self.retrieval.addItem("C-GET: over the same connection", "get")
        self.retrieval.addItem("C-MOVE: the PACS connects to this workstation", "move")
        self.tls = QCheckBox("Encrypt with TLS, and check the PACS certificate")
        self.files = {
            "ca_file": _FileField("The system's authorities"),
            "certificate_file": _FileField("None"),
            "key_file": _FileField("In the certificate's file"),
        }
        self.retrieval.currentIndexChanged.connect(self._update_row_visibility)
        self.tls.toggled.connect(self._update_row_visibility)

        form = QFormLayout(verticalSpacing=8, horizontalSpacing=14)
        form.addRow("PACS AE title", self.called_ae_title)
        form.addRow("Host", create_row(self.host, TextLabel("Port"), self.port, stretch_index=0))
        form.addRow("This workstation's AE title", self.calling_ae_title)
        form.addRow("Fetch with", self.retrieval)
        form.addRow("Port for C-MOVE", self.listen_port)
        form.addRow("Timeout", create_row(self.timeout, STRETCH))
        form.addRow("", self.tls)
        form.addRow("Trusted authorities", self.files["ca_file"])
        form.addRow("This workstation's certificate", self.files["certificate_file"])
        form.addRow("Its private key", self.files["key_file"])
        return form

    def _show_config(self, config: PacsConfig) -> None:
        self.called_ae_title.setText(config.called_ae_title)
        self.host.setText(config.host)
        self.port.setValue(config.port)
        self.calling_ae_title.setText(config.calling_ae_title)
        self.retrieval.setCurrentIndex(self.retrieval.findData(config.retrieval))
        self.listen_port.setValue(config.listen_port)
        self.timeout.setValue(round(config.timeout_s))
        self.tls.setChecked(config.tls)
        for name, field in self.files.items():
            field.path.setText(getattr(config, name))

    def _update_row_visibility(self) -> None:
        self._form.setRowVisible(self.listen_port, self.retrieval.currentData() == "move")
        for field in self.files.values():
            self._form.setRowVisible(field, self.tls.isChecked())

    def _test_connection(self) -> None:
        try:
            config = self.read_config()
        except PacsError as error:
            self.message.show_text(str(error), "warning")
            return

        def send_test(post: Post) -> None:
            send_echo(config, post)
            post(self.message.show_text, f"{config} responds.", "title")

        self.message.show_text("")
        self.task.start(f"Connecting to {config}…", send_test)

    def _delete_config(self) -> None:
        delete_pacs_config()
        self.reject()
