"""The definition of drusen and PEDs."""

import numpy as np
import pytest
from scipy import ndimage

from tests.phantoms import ROW_UM, Dome, Phantom
from ubix_engine.anatomy.maps import MapKind
from ubix_engine.anatomy.rpe_elevation import compute_elevation_um, compute_lesion_height_um
from ubix_engine.scan.volume import Spacing


@pytest.mark.parametrize("direction", [(1, 0), (0, 1), (0.71, 0.71)])
@pytest.mark.parametrize(("distance_um", "expected_count"), [(100, 1), (250, 2)])
def test_touching_drusen_are_separate_only_with_a_valley(direction, distance_um, expected_count):
    drusen = Dome(900, 900, 135, 60), Dome(900 + distance_um * direction[0], 900 + distance_um * direction[1], 135, 60)
    maps = Phantom(256, 512, drusen=drusen).create_maps()
    assert len(maps.elevations) == expected_count
    volume_mm3 = maps.measurements.drusen.volume_mm3 + maps.measurements.ped.volume_nl / 1000
    assert volume_mm3 == pytest.approx(2 * drusen[0].volume_mm3, rel=0.05)


@pytest.mark.parametrize("bscan_count", [1, 97])
def test_row_of_touching_small_drusen_is_not_one_wide_lesion(bscan_count):
    drusen = tuple(Dome(900 + 105 * index, 0, 62, 28) for index in range(5))
    maps = Phantom(bscan_count, 512, drusen=drusen).create_maps()
    assert (maps.measurements.drusen.count, maps.measurements.ped.max_width_um) == (5, 0)
    assert max(elevation.width_um for elevation in maps.macular_elevations) < 125


def test_lobes_of_a_tall_detachment_are_one_ped():
    lobes = Dome(1000, 0, 700, 70), Dome(800, 0, 140, 110), Dome(1200, 0, 140, 110)
    (elevation,) = Phantom(drusen=lobes).create_maps().elevations
    assert elevation.is_ped


def test_drusen_and_peds_partition_the_rpe_elevation():
    random = np.random.default_rng(0)
    domes = tuple(Dome(*values) for values in random.uniform((-2500, -2500, 80, 25), (2500, 2500, 350, 90), (60, 4)))
    maps = Phantom(drusen=domes).create_maps()
    assert maps.drusen_mask.any()
    assert maps.ped_mask.any()
    assert not (maps.drusen_mask & maps.ped_mask).any()
    assert np.array_equal(maps.map(MapKind.PED).values > 0, maps.ped_mask)
    volume_mm3 = maps.measurements.drusen.volume_mm3 + maps.measurements.ped.volume_nl / 1000
    assert volume_mm3 == pytest.approx(sum(dome.volume_mm3 for dome in domes), rel=0.03)
    assert all((elevation.width_um >= 350) == elevation.is_ped for elevation in maps.elevations)


def test_elevations_outside_the_grid_are_measured_but_not_macular():
    phantom = Phantom(drusen=(Dome(1000, 0, 150, 30), Dome(2700, 2700, 150, 90)))
    maps = phantom.create_maps()
    assert maps.measurements.drusen.count == 2
    assert [round(elevation.height_um, -1) for elevation in maps.macular_elevations] == [30]
    assert maps.druse_height_um.max() == pytest.approx(30, abs=1)
    assert len(phantom.create_maps(spacing=Spacing()).macular_elevations) == 2


def test_boundary_noise_is_not_a_lesion():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(49, 512)), (0, 6))
    rpe_rows = 150 + noise / noise.std() * 3 / ROW_UM
    elevation_um = compute_elevation_um(rpe_rows, np.full(rpe_rows.shape, 154.0), ROW_UM)
    assert not compute_lesion_height_um(elevation_um, connect_bscans=True).any()
