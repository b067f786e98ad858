"""The measured quantities, with their labels, units and number formats."""

from dataclasses import dataclass, replace

from ubix_engine.anatomy.measurements import Measurements

NOT_MEASURED = "not measured"
NOT_ASSESSABLE = "not assessable"
FOVEA_NOT_FOUND = "fovea not found"
NO_NUMBER = "–"
FLUID_ZONES_MM = (1, 3, 6)

_AXIAL, _LATERAL, _EN_FACE = ("axial",), ("lateral",), ("lateral", "between")
_ALL_AXES = (*_AXIAL, *_EN_FACE)


@dataclass(frozen=True)
class Quantity:
    """One measurement, and how it is displayed.

    Attributes
    ----------
    key
        The dotted path of the value in the JSON object "measurements", such as "fluid.subretinal_nl".
    axes
        The spacings that the value depends on. If any is estimated, the value is prefixed with "about".
    requires_fovea
        Whether the value is defined relative to the fovea.
    """

    key: str
    label: str
    unit: str
    decimals: int
    axes: tuple[str, ...] = _ALL_AXES
    requires_fovea: bool = False

    def get_value(self, measurements: Measurements) -> float | None:
        return measurements.get_value(self.key)

    def is_estimated(self, measurements: Measurements) -> bool:
        """Return whether the value depends on a spacing that is estimated in ``measurements``."""
        return any(axis in measurements.estimated for axis in self.axes)

    def format_measurement(self, measurements: Measurements) -> str:
        """Return the value with its unit, such as "284 µm" or "about 284 µm", or the reason why there is none."""
        if (value := self.get_value(measurements)) is not None:
            return self.format_value(value, self.is_estimated(measurements))
        if self.requires_fovea and not measurements.fovea.located:
            return FOVEA_NOT_FOUND
        return NOT_ASSESSABLE if self.key in measurements.not_assessable else NOT_MEASURED

    def format_value(self, value: float, estimated: bool = False) -> str:
        """Return ``value`` with its unit. A non-zero value that rounds to zero reads "under 0.1 nL", never "0 nL"."""
        if not value:
            return self._append_unit("0")
        if not round(value, self.decimals):
            return self._append_unit(f"under {10**-self.decimals:.{self.decimals}f}")
        return self._append_unit(f"{value:.{self.decimals}f}", estimated)

    def _append_unit(self, number: str, estimated: bool = False) -> str:
        text = f"{number} {self.unit}".rstrip()
        return f"about {text}" if estimated else text


def format_signed(value: float, decimals: int = 0) -> str:
    """Return ``value`` with a plus sign or a Unicode minus sign, or "0" if it rounds to zero."""
    return f"{value:+.{decimals}f}".replace("-", "−") if round(value, decimals) else "0"


def _create_zone_quantities(fluid: str, abbreviation: str) -> tuple[Quantity, ...]:
    return tuple(
        Quantity(f"fluid.{fluid}_{zone}mm_nl", f"{abbreviation}, central {zone} mm", "nL", 1, requires_fovea=True)
        for zone in FLUID_ZONES_MM
    )


# The size of an ETDRS field depends on both en face spacings, so its mean thickness depends on all three.
CENTRAL_THICKNESS = Quantity("thickness_um.centre", "Central thickness", "µm", 0, requires_fovea=True)
FOVEAL_THICKNESS = Quantity("foveal_thickness_um", "Foveal thickness", "µm", 0, _AXIAL, requires_fovea=True)
MACULAR_VOLUME = Quantity("macular_volume_mm3", "Macular volume", "mm³", 2, requires_fovea=True)

INTRARETINAL_FLUID = Quantity("fluid.intraretinal_nl", "Intraretinal fluid", "nL", 1)
SUBRETINAL_FLUID = Quantity("fluid.subretinal_nl", "Subretinal fluid", "nL", 1)
IRF_BY_ZONE = _create_zone_quantities("intraretinal", "IRF")
SRF_BY_ZONE = _create_zone_quantities("subretinal", "SRF")

PED_VOLUME = Quantity("ped.volume_nl", "PED volume", "nL", 1)
PED_HEIGHT = Quantity("ped.max_height_um", "Maximum PED height", "µm", 0, _AXIAL)
PED_WIDTH = Quantity("ped.max_width_um", "Maximum PED width", "µm", 0, _LATERAL)

ATROPHY_AREA = Quantity("atrophy.area_mm2", "Atrophy area", "mm²", 2, _EN_FACE)
ATROPHY_DISTANCE = Quantity("atrophy.distance_from_fovea_um", "Atrophy to fovea", "µm", 0, _EN_FACE, True)
EZ_LOSS_AREA = Quantity("ez_loss.area_mm2", "EZ loss (unvalidated)", "mm²", 2, _EN_FACE)

DRUSEN_VOLUME = Quantity("drusen.volume_mm3", "Drusen volume", "mm³", 3)
DRUSEN_COUNT = Quantity("drusen.count", "Drusen count", "", 0)
MAX_DRUSEN_HEIGHT = Quantity("drusen.largest_height_um", "Maximum drusen height", "µm", 0, _AXIAL)
DRUSEN_DETAILS = (
    Quantity("drusen.volume_3mm_mm3", "Drusen, central 3 mm", "mm³", 3, requires_fovea=True),
    Quantity("drusen.volume_5mm_mm3", "Drusen, central 5 mm", "mm³", 3, requires_fovea=True),
    DRUSEN_COUNT,
    MAX_DRUSEN_HEIGHT,
    Quantity("drusen.largest_width_um", "Maximum drusen width", "µm", 0, _LATERAL),
)

# The drusen values of an eye in which the staging model finds no drusen.
ELEVATION_VOLUME = replace(DRUSEN_VOLUME, label="RPE elevation volume")
ELEVATION_DETAILS = (
    replace(DRUSEN_COUNT, label="RPE elevations"),
    replace(MAX_DRUSEN_HEIGHT, label="Maximum elevation"),
)

SUMMARY_QUANTITIES = (
    CENTRAL_THICKNESS,
    MACULAR_VOLUME,
    INTRARETINAL_FLUID,
    SUBRETINAL_FLUID,
    PED_VOLUME,
    DRUSEN_VOLUME,
    ATROPHY_AREA,
    EZ_LOSS_AREA,
)
"""The rows of every summary table."""
