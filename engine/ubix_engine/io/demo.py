"""The synthetic demo scan as a ``Series``."""

from ubix_engine.io.series import DecodedScan, Series
from ubix_engine.scan.demo import BSCAN_COUNT, create_demo_info, create_demo_volume


def create_demo_series() -> Series:
    """Return the demo series. Its pixels are generated when it is loaded."""
    return Series(create_demo_info(), BSCAN_COUNT, _decode_demo)


def _decode_demo() -> DecodedScan:
    volume = create_demo_volume()
    return DecodedScan(volume.pixels, localizer=volume.localizer)
