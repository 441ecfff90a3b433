"""Trains one version: counts by Spark, then a Spark task for each model and each curve."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from trafficlib.errors import InputError
from trafficlib.route.city import MODELS, City, Facts, open_arrays, save_arrays, save_counts
from trafficlib.route.evaluation.exam import METRIC, Exam, Marks, choose_moments
from trafficlib.route.intake import INTAKE
from trafficlib.route.matching.stored import ROADS, stored_matcher, trips_during
from trafficlib.route.matching.trips import Trips
from trafficlib.route.models.districts import district_of, split_city
from trafficlib.route.models.habits import Habits
from trafficlib.route.network.places import nearest_names
from trafficlib.route.traffic.load import Load
from trafficlib.route.traffic.speeds import drives_of, fit_speeds
from trafficlib.route.traffic.travel import fit_trip_time, hourly_pace, journeys
from trafficlib.route.training import panels
from trafficlib.route.training.candidates import (
    Candidate,
    Parameters,
    Study,
    fit_candidate,
    learning_curve,
)
from trafficlib.route.training.counting import count_until
from trafficlib.route.training.gathering import Census, choose_split, sample_between, take_census
from trafficlib.runtime.run import Run
from trafficlib.scoring.splits import TimeSplit
from trafficlib.store.lake import Lake
from trafficlib.task import Trained, TrainRequest
from trafficlib.times import show_time
from trafficlib.units import DAY_S

VALIDATION_TRIPS, VALIDATION_QUESTIONS = 6000, 6000
SAMPLE_FIXES_PER_TRIP = 25  # denser trips make the sample smaller, so that its size is bounded
CURVE_TRIPS = (100, 500, 2000, 10_000)
TIMED_S = DAY_S  # trip times are calibrated on this much of the end of validation


def train(run: Run, lake: Lake, request: TrainRequest, folder: Path) -> Trained:
    zone, census = INTAKE.zone(run.settings, lake), take_census(run, lake)
    split, notes = choose_split(lake, census, request)
    sample, exam = _samples(run, lake, census, split, zone)
    tallies = count_until(run, lake, zone, split.validate_from.timestamp())
    habits = Habits(exam.matcher.roads, tallies.habits)
    study = Study(habits, sample, exam, run.settings.route, run.settings.seed, _earlier(request))

    load = Load(tallies.load, habits.roads.link_count)
    city, candidates, curves = _fit(run, study, request, partial(_fit_city, lake, split, load))

    city.save(folder)
    save_counts(folder / "counts.npz", habits.counts)
    for candidate in candidates:
        save_arrays(folder / f"{candidate.name}.npz", candidate.parameters)
    errors = {candidate.name: candidate.marks.error for candidate in candidates}
    notes.append(
        f"Fitted on about {census.between(None, split.validate_from):,} trips before "
        f"{show_time(split.validate_from, zone)}, and validated at {len(exam.moments):,} moments "
        "of later trips."
    )
    if habits.counts.floor > 1:
        notes.append(f"Left out habits seen under {habits.counts.floor} times, to bound the model.")
    return Trained(
        served=min(errors, key=errors.__getitem__),
        candidates=errors,
        metric=METRIC,
        seen_until=split.until,
        notes=notes,
        panels=panels.training_panels(candidates, curves),
    )


def _fit(
    run: Run, study: Study, request: TrainRequest, fit_city: Callable[[Study], City]
) -> tuple[City, list[Candidate], dict[int, dict[str, Marks]]]:
    """A Spark task for each candidate, the longest first; for the city; and for each curve."""
    names = [request.model] if request.model else list(MODELS)
    draws_curves = "dhmtp" in names and not request.previous
    sizes = sorted({min(size, len(study.sample)) for size in CURVE_TRIPS}) if draws_curves else []
    jobs: dict[str | int, Callable[[Study], Any]] = {
        **{name: partial(fit_candidate, name=name) for name in names},
        "city": fit_city,
        **{size: partial(learning_curve, trip_count=size) for size in sizes},
    }
    with run.sharing(study) as shared:
        results = run.map(lambda job: job(shared.value), list(jobs.values()), "Fitting models")
    done = dict(zip(jobs, results, strict=True))
    return done["city"], [done[name] for name in names], {size: done[size] for size in sizes}


def _earlier(request: TrainRequest) -> dict[str, Parameters]:
    """What a night keeps from the version before: the settings chosen, and the networks."""
    if request.previous is None:
        return {}
    earlier = {}
    for name in request.previous.trained.candidates:
        stored = open_arrays(request.previous.folder, name).items()
        earlier[name] = {
            key: value if value.ndim else value.item()
            for key, value in stored
            if value.ndim == 0 or "_weight_" in key or "_bias_" in key
        }
    return earlier


def _samples(
    run: Run, lake: Lake, census: Census, split: TimeSplit, zone: str
) -> tuple[Trips, Exam]:
    thinning = min(SAMPLE_FIXES_PER_TRIP / census.fixes_per_trip, 1)

    def sample(since: datetime | None, until: datetime, wanted: int) -> Trips:
        share = thinning * wanted / max(census.between(since, until), 1)
        since_s = since.timestamp() if since else -np.inf
        return sample_between(run, lake, since_s, until.timestamp(), share)

    fitting = sample(None, split.validate_from, run.settings.route.sample_trips)
    validation = sample(split.validate_from, split.until, VALIDATION_TRIPS)
    exam = Exam(validation, choose_moments(validation), stored_matcher(lake), zone)
    exam = exam.at_most(VALIDATION_QUESTIONS)
    if len(fitting) < 2 or not (exam.answers >= 0).any():
        begins, ends = (show_time(time, zone) for time in (split.validate_from, split.until))
        raise InputError(
            f"Too few whole trips: {len(fitting)} end before {begins} to fit on, and "
            f"{len(validation)} lie from then to {ends} to validate on. Ingest a longer time, "
            "or move --validate-from and --until."
        )
    return fitting, exam


def _fit_city(lake: Lake, split: TimeSplit, load: Load, study: Study) -> City:
    roads, zone, sample = study.habits.roads, study.exam.zone, study.sample
    splits = split_city(sample.tracks.xy[sample.tracks.first_fix[1:] - 1])
    link_district = district_of(splits, roads.vertex_xy[roads.link_head])
    speeds = fit_speeds(drives_of(sample, roads, zone), roads, link_district)

    until_s, recent_s = split.until.timestamp(), 60 * study.settings.recent_min
    since_s = max(split.validate_from.timestamp(), study.exam.trips.start_s.max() - TIMED_S)
    around = trips_during(lake, since_s - recent_s, until_s)
    around = around.take(around.end_s < until_s)
    timed = journeys(speeds, around.take(around.start_s >= since_s), around, zone, recent_s)
    scale, overhead_s = fit_trip_time(timed)
    facts = Facts(
        zone=zone,
        map=lake.catalog.blobs[ROADS],
        gps_noise_m=study.exam.matcher.noise_m,
        trip_gap_s=study.settings.trip_gap_s,
        trip_scale=scale,
        trip_overhead_s=overhead_s,
        hourly_pace_s_per_m=hourly_pace(sample, roads, zone),
    )
    return City(facts, roads, speeds, load, nearest_names(roads, min(study.settings.epsilons_m)))
