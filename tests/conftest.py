import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies

from tests import analysis_factory
from ubix_engine import Ensemble
from ubix_engine.io.demo import create_demo_series

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def user_directory(tmp_path_factory, monkeypatch):
    """Give each test its own data directory, in this process and in child processes."""
    base = tmp_path_factory.mktemp("user")
    for variable in ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(variable, str(base))
    monkeypatch.setattr("platformdirs.user_data_path", lambda name, **_: base / name)
    return base / "ubix-viewer"


@pytest.fixture(autouse=True, scope="session")
def initialize_hypothesis():
    """Its first run looks for its generator's referrers, which are invisible after the window's ``gc.freeze``."""
    given(strategies.none())(lambda _: None)()


@pytest.fixture(scope="session")
def data_directory():
    directory = Path(os.environ.get("UBIX_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("the real scans are absent; set UBIX_DATA to their directory")
    return directory


@pytest.fixture(scope="session")
def ensemble():
    return Ensemble(device="cpu")


@pytest.fixture(scope="session")
def demo():
    return create_demo_series().load()


@pytest.fixture(scope="session")
def cube(demo):
    """Twelve B-scans of the demo, with drusen in the middle. B-scan 2 is a blink, and B-scan 11 is flipped."""
    return demo.pixels[[2, 22, 8, 14, 38, 47, 48, 50, 59, 70, 77, 92]]


@pytest.fixture(scope="session")
def healthy_cube(demo):
    return demo.pixels[[0, 3, 6, 9, 12, 15, 83, 86, 89, 92, 95]]


@pytest.fixture
def tiny_pixels():
    """Five distinct random B-scans that span the grey range."""
    pixels = np.random.default_rng(0).integers(0, 256, (5, 24, 32), dtype=np.uint8)
    pixels[:, 0, :2] = 0, 255
    return pixels


@pytest.fixture
def make_analysis():
    """See :func:`tests.analysis_factory.create_analysis`."""
    return analysis_factory.create_analysis
