"""Loads the model bundle that the window uses."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from ubix_engine import Ensemble
from ubix_viewer.qt.commands.command import Command, Commands
from ubix_viewer.qt.file_dialogs import prompt_directory
from ubix_viewer.qt.shell.loader import ScanLoader
from ubix_viewer.qt.task_runner import TaskRunner
from ubix_viewer.qt.widgets import TextLabel
from ubix_viewer.services.ensemble_loader import EnsembleLoader
from ubix_viewer.services.worklist_import import WorklistImporter


class ModelSelector(TextLabel):
    """A status bar label with the model's name and device."""

    failed = Signal(str)

    def __init__(self, loader: ScanLoader, importer: WorklistImporter, parent: QWidget) -> None:
        super().__init__(role="small")
        self.setParent(parent)
        self._loader, self._importer, self._task_runner = loader, importer, TaskRunner(self)
        self._task_runner.failed.connect(self.failed)

    def create_commands(self) -> Commands:
        return {"model": Command("Use another model…", "Ctrl+M", self._prompt_for_bundle)}

    def load_model(self, directory: Path | None) -> None:
        """Load the bundle in ``directory``, or the shipped one, in the background. On an error, the current model
        stays.
        """
        current = self._loader.model
        model = current if directory == current.bundle_directory else EnsembleLoader(directory, current.device)
        self._task_runner.start_task(lambda post: post(self._on_model_loaded, model, model.get_ensemble()))

    def _prompt_for_bundle(self) -> None:
        if directory := prompt_directory(self.window(), "Choose a model bundle"):
            self.load_model(directory)

    def _on_model_loaded(self, model: EnsembleLoader, ensemble: Ensemble) -> None:
        loader = self._loader
        loader.session.editor.set_scale(ensemble.manifest.scale)
        if model is not loader.model:
            loader.model = self._importer.ensemble_loader = model
            loader.session.display.update_settings(member=None)
            loader.start_analysis()
        self._importer.resume_analysis()
        self.setText(f"Model {ensemble.manifest.name} on the {'GPU' if ensemble.runtime.device == 'cuda' else 'CPU'}  ")
