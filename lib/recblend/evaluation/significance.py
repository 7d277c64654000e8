"""Intervals and tests for means over users, from their moments."""

import math
from collections.abc import Sequence


def compute_interval(mean: float, sd: float | None, count: int) -> tuple[float, float]:
    """Student's 95% interval. One user tells nothing, so then it spans any metric's range."""
    from scipy.special import stdtrit

    if sd is None or count < 2:
        return -1.0, 1.0
    margin = float(stdtrit(count - 1, 0.975)) * sd / math.sqrt(count)
    return mean - margin, mean + margin


def compute_p_value(mean: float, sd: float | None, count: int) -> float:
    """The two-sided t-test that differences with this mean and deviation are centred on 0."""
    from scipy.special import stdtr

    if sd is None or count < 2 or abs(mean) < 1e-12:
        return 1.0
    return 2 * float(stdtr(count - 1, -abs(mean) * math.sqrt(count) / sd)) if sd else 0.0


def apply_holm_correction(values: Sequence[float]) -> list[float]:
    """Holm's correction of p-values for their number."""
    corrected, floor = [0.0] * len(values), 0.0
    for done, index in enumerate(sorted(range(len(values)), key=values.__getitem__)):
        floor = corrected[index] = max(floor, min(1.0, values[index] * (len(values) - done)))
    return corrected
