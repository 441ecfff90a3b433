"""Times that users type, and times that we write."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from trafficlib.errors import InputError


def parse_time(value: str | datetime, zone: str) -> datetime:
    """Read ISO 8601 as a UTC time. Without an offset it is a clock time in `zone`."""
    try:
        time = value if isinstance(value, datetime) else datetime.fromisoformat(value.strip())
    except ValueError:
        raise InputError(f"'{value}' is not a time such as 2018-03-25T08:00.") from None
    return (time if time.tzinfo else time.replace(tzinfo=ZoneInfo(zone))).astimezone(UTC)


def show_time(time: datetime, zone: str) -> str:
    return time.astimezone(ZoneInfo(zone)).isoformat(timespec="minutes")
