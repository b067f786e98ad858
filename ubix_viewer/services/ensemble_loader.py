"""Lazy loading of the ensemble that all threads of a process share."""

import threading
from pathlib import Path

from ubix_engine import Ensemble
from ubix_engine.model.ensemble_session import Device


class EnsembleLoader:
    """Loads the bundle on first use, so that start-up does not wait for it. ``loaded`` is ``None`` until then."""

    def __init__(self, bundle_directory: Path | None = None, device: Device = "auto") -> None:
        self.bundle_directory, self.device = bundle_directory, device
        self.loaded: Ensemble | None = None
        self._lock = threading.Lock()

    def get_ensemble(self) -> Ensemble:
        """Return the ensemble, blocking while it is loaded."""
        with self._lock:
            self.loaded = self.loaded or Ensemble(self.bundle_directory, self.device)
            return self.loaded
