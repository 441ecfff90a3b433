"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_COMMON = "Settings"

Task = Annotated[str, Argument(metavar="TASK", help="flow, accel or route.")]
AnyTask = Annotated[str | None, Argument(metavar="[TASK]", help="flow, accel or route.")]
Paths = Annotated[list[str], Argument(metavar="PATH...", help="Files, folders, globs or URIs.")]
AnyPaths = Annotated[
    list[str] | None, Argument(metavar="[PATH...]", help="Files, folders, globs or URIs.")
]

HomeFolder = Annotated[
    Path | None,
    Option(
        "--home",
        metavar="DIR",
        help="Holds all stored state; trafficlib-home by default.",
        rich_help_panel=_COMMON,
    ),
]
Config = Annotated[
    Path | None, Option(metavar="FILE", help="Settings in TOML.", rich_help_panel=_COMMON)
]
Pairs = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="One setting; repeatable.", rich_help_panel=_COMMON),
]

Output = Annotated[
    Path | None, Option(metavar="FILE", help="Ends in .csv, .parquet or, on a map, .geojson.")
]
Model = Annotated[str | None, Option(metavar="NAME", help="One candidate, by name.")]
Station = Annotated[str | None, Option(metavar="NAME", help="flow: for files that name none.")]
Start = Annotated[str | None, Option(metavar="TIME", help="flow: an array's first interval.")]
At = Annotated[str | None, Option(metavar="TIME", help="By default, the end of the data.")]
