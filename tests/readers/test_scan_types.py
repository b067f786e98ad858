"""``Spacing``, ``BScanPositions`` and incremental loading."""

import threading

import numpy as np
import pytest
from pydicom import uid

from tests import writers
from ubix_engine import Spacing, Volume, list_series
from ubix_engine.errors import CancelledError, InvalidSpacingError
from ubix_engine.io import codecs
from ubix_engine.io.formats import topcon
from ubix_engine.scan.geometry import BScanPositions


@pytest.mark.parametrize("axis", ["axial", "lateral", "between"])
@pytest.mark.parametrize("value", [-3.9, 0, 0.0039, 0.25, 1e6, np.nan, np.inf, "3.9", True])
def test_invalid_spacing_names_the_argument(axis, value):
    with pytest.raises(ValueError, match=f"^{axis} .*micrometres"):
        Spacing(**{axis: value})


def test_spacing_accepts_any_real_number_type_and_only_known_axes():
    assert Spacing(np.float32(4), np.int64(12), 125).between == 125
    with pytest.raises(InvalidSpacingError, match=r"^estimated"):
        Spacing(3.9, estimated=frozenset({"depth"}))


@pytest.mark.parametrize("lines", [np.zeros((3, 4)), np.zeros((0, 2, 2)), np.full((3, 2, 2), np.nan)])
def test_positions_must_be_finite_lines(lines):
    with pytest.raises(ValueError, match=r"^lines"):
        BScanPositions(lines)


@pytest.mark.parametrize(("first_at_bottom", "expected"), [(True, [[1, 0], [0, -1]]), (False, [[1, 0], [0, 1]])])
def test_array_without_positions_is_an_even_raster(tiny_pixels, first_at_bottom, expected):
    volume = Volume(tiny_pixels, first_at_bottom=first_at_bottom)
    assert (volume.fundus_axes.tolist(), volume.get_bscan_offsets(5).tolist()) == (expected, [0, 1, 2, 3, 4])


@pytest.fixture
def blocked_series(tmp_path, tiny_pixels, monkeypatch):
    """A compressed series whose last B-scan is decoded only after the returned event is set."""
    event, last_codestream = threading.Event(), writers.ENCODERS[uid.JPEG2000Lossless](tiny_pixels[-1])

    def decode_when_released(data, size):
        assert data != last_codestream or event.wait(30)
        return codecs.decode_jpeg_2000(data, size)

    monkeypatch.setattr(topcon, "decode_jpeg_2000", decode_when_released)
    return list_series(writers.write_topcon(tmp_path / "a.fda", tiny_pixels))[0], event


def test_progress_gives_the_decoded_bscans_before_the_rest(blocked_series, tiny_pixels):
    (series, event), partial_volumes = blocked_series, []

    def check_progress(partial_volume, decoded_count):
        assert np.array_equal(partial_volume.pixels[:decoded_count], tiny_pixels[:decoded_count])
        partial_volumes.append(partial_volume)
        event.set()

    volume = series.load(check_progress)
    assert np.array_equal(volume.pixels, tiny_pixels)
    assert (volume.pixels is partial_volumes[0].pixels, volume.spacing) == (True, partial_volumes[0].spacing)


def test_progress_callback_can_cancel_loading(blocked_series):
    series, event = blocked_series

    def cancel_loading(*_):
        event.set()
        raise CancelledError

    with pytest.raises(CancelledError):
        series.load(cancel_loading)
