"""Positions rounded to about a kilometre. All photos of one spot share its places."""

_STEPS_A_DEGREE = 100
_COLUMNS = 360 * _STEPS_A_DEGREE + 1


def spot_of(lat: float | None, lon: float | None) -> int | None:
    if lat is None or lon is None:
        return None
    return round((lat + 90) * _STEPS_A_DEGREE) * _COLUMNS + round((lon + 180) * _STEPS_A_DEGREE)


def position_of(spot: int) -> tuple[float, float]:
    row, column = divmod(spot, _COLUMNS)
    return row / _STEPS_A_DEGREE - 90, column / _STEPS_A_DEGREE - 180
