"""What the sections of the settings have in common."""

from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, field_validator

from trafficlib.units import factor


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, OSError) as error:
        raise ValueError(f"'{name}' is not a time zone such as America/Los_Angeles") from error
    return name


Zone = Annotated[str, AfterValidator(_known_zone)]


class Section(BaseModel):
    """A frozen group of settings in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class TaskSection(Section):
    """The settings that every task has."""

    # Clean column name -> the file's own name for it, and -> the unit it has there.
    columns: dict[str, str] = {}
    units: dict[str, str] = {}
    # Needed only where a file's dates fit both orders.
    date_order: Literal["day_first", "month_first"] | None = None

    @field_validator("units")
    @classmethod
    def _known_units(cls, units: dict[str, str]) -> dict[str, str]:
        for column, unit in units.items():
            factor(column, unit)
        return units
