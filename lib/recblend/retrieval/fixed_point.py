"""Weights as integers, because a sum of doubles depends on the order of the rows."""

#: The integer that stands for a weight of 1.
SCALE = 2**20


def to_fixed_point(value: str) -> str:
    """Return SQL for the integer that is nearest to `value * SCALE`."""
    return f"cast(floor(({value}) * {SCALE} + 0.5e0) as bigint)"
