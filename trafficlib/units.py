"""Factors that turn the units found in traffic files into SI."""

DAY_S = 86_400
METRES_PER_FOOT = 0.3048
MPS_PER_MPH = 0.44704

# What the `units` settings accept, by the ending of the clean column's name.
FACTORS = {
    "_m": {"m": 1.0, "ft": METRES_PER_FOOT, "km": 1000.0, "mi": 1609.344},
    "_mps": {"m/s": 1.0, "ft/s": METRES_PER_FOOT, "km/h": 1 / 3.6, "mph": MPS_PER_MPH},
    "_mps2": {"m/s2": 1.0, "ft/s2": METRES_PER_FOOT, "g": 9.80665},
    "_veh": {"veh/5min": 1.0, "veh/h": 1 / 12},
    "_share": {"share": 1.0, "%": 0.01},
    "occupancy": {"share": 1.0, "%": 0.01},
}


def factor(column: str, unit: str) -> float:
    """What to multiply by to get from `unit` to the unit of a clean column."""
    known = next((units for end, units in FACTORS.items() if column.endswith(end)), {})
    if unit not in known:
        raise ValueError(
            f"{column} cannot be in '{unit}'; it takes {', '.join(known) or 'no unit'}"
        )
    return known[unit]
