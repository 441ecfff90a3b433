"""Spreading the training of the torch networks over Spark tasks."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from trafficlib.flow.health_panels import BadDay
from trafficlib.flow.models.stored import MLP, Group, member_name
from trafficlib.flow.training.course import Course
from trafficlib.flow.training.sampling import Windows
from trafficlib.flow.training.starts import (
    Arrays,
    Start,
    for_top_up,
    from_other_group,
    from_version,
)
from trafficlib.runtime.run import Run

LABEL = "Training the torch networks"


@dataclass
class Networks:
    arrays: dict[str, Arrays] = field(default_factory=dict)  # by owner, as in `Models`
    unhealthy: set[BadDay] = field(default_factory=set)  # in the data that they were fitted on

    def add(self, parts: Sequence["Networks"]) -> None:
        for part in parts:
            self.arrays |= part.arrays
            self.unhealthy |= part.unhealthy


Job = Callable[[], Networks]


def train_networks(
    run: Run, course: Course, neighbours: Arrays, wanted: Sequence[str], windows: Windows | None
) -> Networks:
    """From scratch only the first group is trained. The others start from its networks."""
    before = course.previous.arrays if course.previous else {}
    course, trained = replace(course, previous=None), Networks()  # a task gets only its own start
    groups = course.groups if MLP in wanted else []
    has_starts = member_name(0, course.settings.flow.members - 1) in before
    first, later = (groups, []) if has_starts else (groups[:1], groups[1:])

    def jobs(groups: list[Group], start: Callable[[Group, int], Start]) -> list[Job]:
        """A group's members share a task, and so its inputs, unless slots would stand idle."""
        members = np.arange(course.settings.flow.members)
        tasks = min(len(members), -(-run.slots // max(len(groups), 1)))
        return [
            partial(
                _members,
                course,
                group,
                neighbours[str(group.number)],
                {member: start(group, member) for member in some.tolist()},
            )
            for group in groups
            for some in np.array_split(members, tasks)
        ]

    def own(group: Group, member: int) -> Start:
        name = member_name(group.number, member)
        return for_top_up(before[name]) if course.tops_up else from_version(before.get(name))

    def borrowed(group: Group, member: int) -> Start:
        return from_other_group(trained.arrays[member_name(0, member)], len(group.stations))

    recurrent: list[Job] = [
        partial(_recurrent, course, kind, windows, from_version(before.get(kind)))
        for kind in wanted
        if kind != MLP and windows
    ]
    with run.stage(LABEL):
        # The short jobs go last, to fill the slots that come free.
        trained.add(run.map(operator.call, jobs(first, own) + ([] if later else recurrent), LABEL))
        trained.add(
            run.map(operator.call, jobs(later, borrowed) + (recurrent if later else []), LABEL)
        )
    return trained


def _members(
    course: Course, group: Group, neighbours: np.ndarray, starts: dict[int, Start]
) -> Networks:
    from trafficlib.flow.training.mlp import train_members  # only tasks need torch

    flow, lessons = course.settings.flow, course.lessons(group)
    seeded = {1000 * course.settings.seed + member: start for member, start in starts.items()}
    members = train_members(lessons, neighbours, seeded, flow.effort, ring=not course.tops_up)
    names = (member_name(group.number, member) for member in starts)
    return Networks(
        dict(zip(names, members, strict=True)), lessons.unhealthy(flow.min_observed_share)
    )


def _recurrent(course: Course, kind: str, windows: Windows, start: Start) -> Networks:
    from trafficlib.flow.training.recurrent import train_recurrent

    effort, seed = course.settings.flow.effort, course.settings.seed
    return Networks({kind: train_recurrent(kind, windows, start, effort, seed)})
