"""Find the length of a series' season."""

from typing import Any

import numpy as np

from ..._inference.persistence import unit_of
from ..._solver.batch import Array

DAY = 86_400
WEEK, YEAR = 7 * DAY, 365.25 * DAY
# Quarters, days, months and hours: what a series without dates is searched for.
USUAL_SEASONS = (4, 7, 12, 24)
# A season is seen to repeat only in so many cycles.
FEWEST_CYCLES = 2
# Weighing a season costs the square of its length. This allows a day of five-minute steps.
LONGEST_SEASON = 288
# Twice Akaike's, since several seasons are tried, and the changes are not independent.
PRICE_OF_A_MEAN = 4.0


def find_season(values: Array, times: Any) -> int:
    """From a pandas index of dates if there is one, or else from the values. 1 means none."""
    seasons = _calendar_seasons(times)
    longest = min(len(values) / FEWEST_CYCLES, LONGEST_SEASON)
    if seasons is not None:
        return next((season for season in seasons if 1 < season <= longest), 1)
    seasons = [1, *(season for season in USUAL_SEASONS if season <= longest)]
    return min(seasons, key=lambda season: _information(np.diff(values / unit_of(values)), season))


def _calendar_seasons(times: Any) -> list[int] | None:
    """How many steps fill each cycle of the calendar that they divide, shortest first."""
    if times is None or times.dtype.kind in "iuf":
        return None
    if hasattr(times, "to_timestamp"):
        times = times.to_timestamp()
    gaps = (times[1:] - times[:-1]).total_seconds().to_numpy()
    step = gaps.mean()
    if gaps.min() <= DAY < 2 * DAY <= gaps.max():  # business days or hours
        per_day = np.median(np.unique(times.normalize(), return_counts=True)[1])
        return [int(per_day), 5 * int(per_day)]
    ratios = [cycle / step for cycle in (3600, DAY, WEEK, YEAR)]
    # A day is the cycle that matters most to steps of minutes.
    ratios = ratios[1:2] + ratios if step < 3600 else ratios
    return [round(ratio) for ratio in ratios if abs(ratio - round(ratio)) < 0.03 * ratio]


def _information(changes: Array, season: int) -> float:
    """An information criterion for a mean at each place in the season."""
    places = np.arange(len(changes)) % season
    means = np.bincount(places, changes) / np.bincount(places)
    squares = np.sum((changes - means[places]) ** 2) + 1e-20 * (changes @ changes or 1)
    return len(changes) * np.log(squares) + PRICE_OF_A_MEAN * season
