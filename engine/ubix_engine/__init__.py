"""Reads, measures and stages OCT scans, without Qt or torch.

>>> from ubix_engine import Ensemble, read_volume
>>> analysis = Ensemble().analyze(read_volume("scan.dcm"))  # doctest: +SKIP
>>> print(analysis.headline, analysis.summary)  # doctest: +SKIP
"""

from ubix_engine.ensemble import Ensemble
from ubix_engine.errors import BundleError, ManyScansError, ReadError, UbixError
from ubix_engine.io import list_series, read_volume, walk
from ubix_engine.model.uncertainty import Measure
from ubix_engine.scan.volume import Spacing, Volume
from ubix_engine.staging.analysis import Analysis
from ubix_engine.staging.findings import Finding
from ubix_engine.staging.pooling import Prediction
from ubix_engine.staging.settings import Settings
from ubix_engine.staging.triage import Status, Urgency
from ubix_engine.version import __version__

__all__ = [
    "Analysis",
    "BundleError",
    "Ensemble",
    "Finding",
    "ManyScansError",
    "Measure",
    "Prediction",
    "ReadError",
    "Settings",
    "Spacing",
    "Status",
    "UbixError",
    "Urgency",
    "Volume",
    "__version__",
    "list_series",
    "read_volume",
    "walk",
]
