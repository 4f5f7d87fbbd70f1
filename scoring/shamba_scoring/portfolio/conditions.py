"""Why a pump was or was not pumping: rain, a fault, a lock-out and an outage told apart."""

from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shamba_featurestore.settings import Settings
from shamba_featurestore.windows import catalogue

Condition = Literal[
    "fault", "locked", "silent", "outage", "pumping", "rain", "idle", "reporting", "no_data"
]

# Where a customer's devices differ, the first of these speaks for them all.
CONDITIONS: dict[Condition, str] = {
    "fault": "Fault",
    "locked": "Locked out",
    "silent": "Silent, alone",
    "outage": "Network outage",
    "pumping": "Pumping",
    "rain": "Rain",
    "idle": "Idle",
    "reporting": "Reporting",
    "no_data": "No data",
}
NAMES = list(CONDITIONS)

WET_DAYS = 3
"""Rain explains an idle pump on its own day and the two after."""

_RAIN_RISE_PCT = 1.0
_MOST_OF_A_DAY = 0.5
_DRY_RUN_MINUTES = 30


def sources(settings: Settings) -> dict[str, str]:
    """Name the day feature behind each sign, for those that these channels give."""
    wanted = {
        "pumped": "pumped_l",
        "dry_run": "dry_run_minutes",
        "wetting": "soil_change",
        "wetting_idle": "soil_change_idle",
        "locked": f"{settings.channel_for('lock')}_share",
        "fault": f"{settings.channel_for('fault')}_share",
    }
    known = {feature.name for feature in catalogue(settings)}
    return {sign: name for sign, name in wanted.items() if name in known}


def conditions(
    days: pa.Table,
    cells: tuple[NDArray[np.int64], NDArray[np.int64]],
    shape: tuple[int, int],
    settings: Settings,
) -> NDArray[np.int64]:
    """Give a position in `NAMES` for each farm and day. `cells` places each row of `days`."""
    columns = sources(settings)

    def sign(name: str) -> NDArray[np.float64]:
        grid = np.full(shape, np.nan)
        if name in columns:
            np.fmax.at(grid, cells, days[columns[name]].to_numpy())
        return grid

    reported = np.zeros(shape, bool)
    reported[cells] = True
    pumped, idle_wetting = sign("pumped"), sign("wetting_idle")
    # A probe that is a device of its own knows nothing of the pump.
    rained = np.where(pumped == 0, sign("wetting"), idle_wetting) >= _RAIN_RISE_PCT
    wet = rained.copy()
    for ago in range(1, WET_DAYS):
        wet[:, ago:] |= rained[:, :-ago]
    dry_running = (sign("dry_run") >= _DRY_RUN_MINUTES) & (pumped == 0)
    rules: dict[Condition, NDArray[np.bool_]] = {
        "no_data": ~reported,
        "locked": sign("locked") >= _MOST_OF_A_DAY,
        "fault": (sign("fault") >= _MOST_OF_A_DAY)
        | ((sign("fault") > 0) & (pumped == 0))
        | dry_running,
        "pumping": pumped > 0,
        "rain": wet & (pumped == 0),
        "idle": pumped == 0,
    }
    codes = [NAMES.index(name) for name in rules]
    return np.select(list(rules.values()), codes, NAMES.index("reporting"))
