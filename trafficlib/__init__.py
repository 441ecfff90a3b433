"""Forecasts of traffic flow, vehicle acceleration and taxi routes from raw files."""

from typing import TYPE_CHECKING, Any

from trafficlib.errors import InputError

if TYPE_CHECKING:
    from trafficlib.home import Home, Model

__all__ = ["Home", "InputError", "Model"]


def __getattr__(name: str) -> Any:
    """Import pandas and Arrow only for those who use the Python interface."""
    if name not in __all__:
        raise AttributeError(f"module 'trafficlib' has no attribute '{name}'")
    from trafficlib import home

    return getattr(home, name)
