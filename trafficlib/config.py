"""All settings as one frozen object, built from defaults, a TOML file and `key=value` pairs."""

import difflib
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, ValidationError

from trafficlib.accel.settings import AccelSettings
from trafficlib.errors import InputError
from trafficlib.flow.settings import FlowSettings
from trafficlib.route.settings import RouteSettings
from trafficlib.sections import Section, TaskSection


class SparkSettings(Section):
    master: str | None = None  # spark-submit's choice, or else every local core
    driver_memory: str = Field("3g", pattern=r"^\d+[mg]$")
    conf: dict[str, str | int | bool] = {}


class H2OSettings(Section):
    backend: Literal["internal", "external"] = "internal"
    # Both are for an external cluster: one node's host:port, and the cluster's name.
    node: str = "127.0.0.1:54321"
    name: str = "trafficlib"
    nodes: PositiveInt = 1


class NightlySettings(Section):
    holdout_hours: PositiveFloat = 24
    stale_hours: PositiveFloat = 48
    drift_ratio: PositiveFloat = 1.25
    keep_versions: int = Field(7, ge=2)
    keep_log_days: PositiveInt = 14


def _plain_location(location: str) -> str:
    """A location is shown in messages and logs, and has paths appended to it."""
    parts = urlsplit(location)
    if parts.scheme and (parts.password or parts.query):
        raise ValueError(
            "leave credentials and options out of the URI, and give them in environment variables"
        )
    return location


Location = Annotated[str, AfterValidator(_plain_location)]


class Settings(Section):
    home: Path = Path("trafficlib-home")
    lake: Location | None = None  # a folder or URI; by default inside the home
    registry: Location | None = None  # an MLflow server; by default SQLite inside the home
    seed: int = Field(0, ge=0)
    large_input_mb: PositiveFloat = 256  # from this size on, `predict` uses Spark
    spark: SparkSettings = Field(default_factory=SparkSettings)
    h2o: H2OSettings = Field(default_factory=H2OSettings)
    nightly: NightlySettings = Field(default_factory=NightlySettings)
    flow: FlowSettings = Field(default_factory=FlowSettings)
    accel: AccelSettings = Field(default_factory=AccelSettings)
    route: RouteSettings = Field(default_factory=RouteSettings)

    def of(self, task: str) -> TaskSection:
        return getattr(self, task)


def load_settings(
    home: str | Path | None = None,
    config: str | Path | None = None,
    pairs: Iterable[str] = (),
    overrides: Mapping[str, Any] | None = None,
) -> Settings:
    """Later sources win: defaults, environment, the file, the pairs, overrides, then `home`."""
    config = config or os.environ.get("TRAFFICLIB_CONFIG")
    values = _read_toml(Path(config)) if config else {}
    values.setdefault("home", os.environ.get("TRAFFICLIB_HOME") or Settings().home)
    for key, value in [*map(_read_pair, pairs), *(overrides or {}).items()]:
        _assign(values, key, value)
    values["home"] = Path(str(home or values["home"])).expanduser().absolute()
    if values["home"].is_file():
        raise InputError(f"{values['home']} is a file; --home takes a folder.")
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise InputError(" ".join(map(_explain, error.errors()))) from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the settings in {path}: {error}") from None


def _read_pair(pair: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in pair.partition("="))
    if not equals:
        raise InputError(f"--set takes key=value, not '{pair}'.")
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key, text  # a bare word needs no quotes on a command line


def _assign(values: dict[str, Any], key: str, value: Any) -> None:
    # Spark's own keys have dots in them.
    *sections, name = key.split(".", 2 if key.startswith("spark.conf.") else -1)
    for section in sections:
        values = values.setdefault(section, {})
        if not isinstance(values, dict):
            raise InputError(f"Setting {key}: {section} is a value, not a section.")
    values[name] = value


def setting_keys(section: Section, prefix: str = "") -> Iterator[str]:
    for name, value in section:
        if isinstance(value, Section):
            yield from setting_keys(value, f"{prefix}{name}.")
        else:
            yield prefix + name


def _explain(problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"Setting {key}: {problem['msg'].removeprefix('Value error, ')}."
    close = difflib.get_close_matches(key, list(setting_keys(Settings())), n=1, cutoff=0.5)
    advice = f"Did you mean {close[0]}?" if close else "See docs/settings.md."
    return f"Unknown setting {key}. {advice}"
