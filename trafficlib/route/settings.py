"""The `[route]` section of the settings."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from trafficlib.sections import TaskSection, Zone


class RouteSettings(TaskSection):
    zone: Zone | None = None  # by default, the zone in which the data lies
    trip_gap_s: float = Field(300, gt=0, le=86_400)  # a longer silence ends a taxi's trip
    gps_noise_m: float = Field(12, ge=2, le=50)
    # Place radii that DHMTP chooses from on validation data.
    epsilons_m: tuple[Annotated[float, Field(gt=0, le=1000)], ...] = Field(
        (100, 200, 300, 400, 500), min_length=1
    )
    sample_trips: int = Field(120_000, ge=100)  # speeds and weights learn from at most this many
    ranker_updates: PositiveInt = 2500
    recent_min: PositiveFloat = 45  # how far back trips count as news of the traffic
