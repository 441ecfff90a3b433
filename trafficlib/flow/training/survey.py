"""The first pass over the lake: each group's neighbours and health, and the capped samples."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from trafficlib.flow.health_panels import BadDay
from trafficlib.flow.inputs.neighbours import neighbour_weights
from trafficlib.flow.inputs.scene import Scene
from trafficlib.flow.models.stored import Group
from trafficlib.flow.models.tabular import TARGET
from trafficlib.flow.pieces import Piece
from trafficlib.flow.schema import HORIZONS
from trafficlib.flow.training.course import Course, too_little_data
from trafficlib.flow.training.sampling import Lessons, Sample, draw
from trafficlib.runtime.run import Run

ROWS_PER_WINDOW = 3  # a window's twelve horizons say much the same
FEW_WINDOWS = 3000  # with fewer to validate on, every horizon is used
VALIDATION_ROWS_SHARE = 0.2  # of the rows that H2O trains on
MIN_FIT_ROWS = 50
MIN_VALIDATION_ROWS = 10


@dataclass(frozen=True)
class Survey:
    neighbours: dict[str, np.ndarray]  # by the group's number
    fit: Sample
    validation: Sample
    unhealthy: set[BadDay]


@dataclass(frozen=True)
class _Found:
    neighbours: np.ndarray
    samples: list[Sample]
    unhealthy: set[BadDay]


def survey(run: Run, course: Course) -> Survey:
    with run.stage("Building the inputs"):
        groups = run.map(partial(_survey_group, course), course.groups, "")
        neighbours = {str(number): found.neighbours for number, found in enumerate(groups)}
        pieces = run.map(partial(_survey_piece, course, neighbours), course.pieces, "")
    return Survey(
        neighbours,
        fit=_joined(groups, MIN_FIT_ROWS, "train on"),
        validation=_joined(pieces, MIN_VALIDATION_ROWS, "validate on"),
        unhealthy={bad for found in (*groups, *pieces) for bad in found.unhealthy},
    )


def _joined(results: list[_Found], fewest_rows: int, purpose: str) -> Sample:
    samples = [sample for found in results for sample in found.samples]
    if sum(len(sample.table[TARGET]) for sample in samples) < fewest_rows:
        raise too_little_data(purpose)
    return Sample.join(samples)


def _survey_group(course: Course, group: Group) -> _Found:
    lessons = course.lessons(group)
    scene = Scene(lessons.readings, lessons.span)
    if course.previous:  # its networks have learnt these
        neighbours = course.previous.arrays["neighbours"][str(group.number)]
    else:
        neighbours = neighbour_weights(scene, course.links)
    rows, seed = course.settings.flow.search.rows / len(course.groups), course.settings.seed
    samples = draw(lessons, scene, neighbours, rows=rows, per_window=ROWS_PER_WINDOW, seed=seed)
    return _Found(neighbours, samples, lessons.unhealthy(course.settings.flow.min_observed_share))


def _survey_piece(course: Course, neighbours: dict[str, np.ndarray], piece: Piece) -> _Found:
    readings, own = piece.read(course.lake, course.plan.reach), neighbours[str(piece.group.number)]
    lessons = Lessons.of(readings, piece.moments, course.validation_min_observed_share)
    samples = draw(
        lessons,
        Scene(readings, piece.moments),
        own,
        rows=VALIDATION_ROWS_SHARE * course.settings.flow.search.rows / len(course.pieces),
        per_window=HORIZONS if course.validation_windows < FEW_WINDOWS else ROWS_PER_WINDOW,
        seed=course.settings.seed,
    )
    return _Found(own, samples, lessons.unhealthy(course.settings.flow.min_observed_share))
