"""Trains one version: counts by Spark, then a Spark task for each model and each curve."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from trafficlib.errors import InputError
from trafficlib.route import charts
from trafficlib.route.candidates import Study, fit_candidate, learning_curve
from trafficlib.route.city import MODELS, City, Facts, save_arrays, save_counts
from trafficlib.route.districts import district_of, split_city
from trafficlib.route.exam import Exam, choose_moments
from trafficlib.route.gathering import (
    Census,
    choose_split,
    count_until,
    sample_between,
    take_census,
)
from trafficlib.route.habits import Habits
from trafficlib.route.intake import INTAKE
from trafficlib.route.load import Load
from trafficlib.route.places import nearest_names
from trafficlib.route.speeds import Speeds, drives_of, fit_speeds
from trafficlib.route.stored import ROADS, stored_matcher, trips_during
from trafficlib.route.travel import fit_trip_time, hourly_pace, journeys
from trafficlib.route.trips import Trips
from trafficlib.runtime.run import Run
from trafficlib.scoring.splits import TimeSplit
from trafficlib.store.lake import Lake
from trafficlib.task import Trained, TrainRequest
from trafficlib.times import show_time

METRIC = "share of wrong junctions, steps 1 to 4"
VALIDATION_TRIPS, VALIDATION_QUESTIONS = 6000, 6000
SAMPLE_FIXES_PER_TRIP = 25  # denser trips make the sample smaller, so that its size is bounded
CURVE_TRIPS = (100, 500, 2000, 10_000)
TIMED_S = 86_400  # trip times are calibrated on this much of the end of validation


def train(run: Run, lake: Lake, request: TrainRequest, folder: Path) -> Trained:
    zone, census = INTAKE.zone(run.settings, lake), take_census(run, lake)
    split, notes = choose_split(lake, census, request)
    sample, exam = _samples(run, lake, census, split, zone)
    tallies = count_until(run, lake, zone, split.validate_from.timestamp())
    habits = Habits(exam.matcher.roads, tallies.habits)
    study = Study(habits, sample, exam, run.settings.route, run.settings.seed, _earlier(request))

    names = _names(request)
    draws_curves = "dhmtp" in names and not request.previous
    sizes = sorted({min(size, len(sample)) for size in CURVE_TRIPS}) if draws_curves else []
    jobs: list[Callable[[Study], Any]] = [partial(fit_candidate, name=name) for name in names]
    jobs.insert(1, partial(_fit_timing, lake=lake, split=split))  # the longest jobs go first
    jobs += [partial(learning_curve, trip_count=size) for size in sizes]
    shared = run.context.broadcast(study)
    try:
        results = run.map(lambda job: job(shared.value), jobs, "Fitting models")
    finally:
        shared.destroy()
    facts, link_district, factors, place_names = results.pop(1)
    candidates, curves = results[: len(names)], dict(zip(sizes, results[len(names) :], strict=True))

    roads = habits.roads
    speeds, load = Speeds(roads, link_district, factors), Load(tallies.load, roads.link_count)
    City(facts, roads, speeds, load, place_names).save(folder)
    save_counts(folder / "counts.npz", habits.counts)
    for candidate in candidates:
        save_arrays(folder / f"{candidate.name}.npz", candidate.parameters)
    errors = {candidate.name: candidate.marks.error for candidate in candidates}
    notes.append(
        f"Fitted on about {census.between(None, split.validate_from):,} trips before "
        f"{show_time(split.validate_from, zone)}, and validated at {len(exam.moments):,} moments "
        "of later trips."
    )
    return Trained(
        served=min(errors, key=errors.__getitem__),
        candidates=errors,
        metric=METRIC,
        seen_until=split.until,
        notes=notes,
        panels=charts.training_panels(candidates, curves),
    )


def _names(request: TrainRequest) -> list[str]:
    """A night's retraining leaves out the paper's methods, unless one of them is the champion."""
    if request.model:
        return [request.model]
    if request.previous:
        return list(dict.fromkeys([request.previous.trained.served, "ranker", "backoff", "markov"]))
    return list(MODELS)


def _earlier(request: TrainRequest) -> dict[str, np.ndarray]:
    if not request.previous or "ranker" not in request.previous.trained.candidates:
        return {}
    with np.load(request.previous.folder / "ranker.npz") as stored:
        return {key: stored[key] for key in stored.files if "_weight_" in key or "_bias_" in key}


def _samples(
    run: Run, lake: Lake, census: Census, split: TimeSplit, zone: str
) -> tuple[Trips, Exam]:
    fit_until_s, until_s = split.validate_from.timestamp(), split.until.timestamp()
    thinning = min(SAMPLE_FIXES_PER_TRIP / census.fixes_per_trip, 1)

    def sample(since_s: float, until_s: float, wanted: int, stored: int) -> Trips:
        return sample_between(run, lake, since_s, until_s, thinning * wanted / max(stored, 1))

    fitted, later = census.between(None, split.validate_from), census.between(*vars(split).values())
    fitting = sample(-np.inf, fit_until_s, run.settings.route.sample_trips, fitted)
    validation = sample(fit_until_s, until_s, VALIDATION_TRIPS, later)
    exam = Exam(validation, choose_moments(validation), stored_matcher(lake), zone)
    exam = exam.at_most(VALIDATION_QUESTIONS)
    if len(fitting) < 2 or not (exam.answers >= 0).any():
        raise InputError(
            f"Too few whole trips: {len(fitting)} end before {show_time(split.validate_from, zone)} "
            f"to fit on, and {len(validation)} lie from then to {show_time(split.until, zone)} to "
            "validate on. Ingest a longer time, or move --validate-from and --until."
        )
    return fitting, exam


def _fit_timing(
    study: Study, lake: Lake, split: TimeSplit
) -> tuple[Facts, np.ndarray, dict[str, np.ndarray], np.ndarray]:
    """All of the `City` that has to be learned, besides the load."""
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
    return (
        facts,
        link_district,
        speeds.factors,
        nearest_names(roads, min(study.settings.epsilons_m)),
    )
