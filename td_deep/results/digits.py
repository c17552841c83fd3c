"""How a number is printed, in every view."""

import math


def number(value: float) -> str:
    """To three digits, or whole where it has up to six."""
    if math.isnan(value):
        return ""
    if 999.5 <= abs(value) < 1e6:
        return f"{value:.0f}"
    return f"{value + 0.0:.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def step_number(value: float) -> str:
    return "" if math.isnan(value) else f"{value:,.0f}"
