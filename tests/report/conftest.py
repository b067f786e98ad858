import pytest


@pytest.fixture(autouse=True)
def qt_application(qapp):
    """Text layout needs a Qt application. The window's theme is not applied, as in ``ubix report``."""
    return qapp
