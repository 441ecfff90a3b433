"""From the sampled tracks to the inputs that the networks are fitted and chosen on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from trafficlib.accel.frames import HISTORY
from trafficlib.accel.inputs.encoder import Encoder, Inputs, Scaler, raw_context
from trafficlib.accel.inputs.features import sequences, statistics
from trafficlib.accel.inputs.mixture import Mixture, fit_mixture
from trafficlib.accel.inputs.roads import fit_profiles, read_held_out
from trafficlib.accel.inputs.tracks import Tracks
from trafficlib.accel.inputs.windows import Windows, for_scoring, overlapping, segments
from trafficlib.accel.settings import AccelSettings
from trafficlib.accel.split import Part, lot, part_of
from trafficlib.errors import InputError

VALIDATION_WINDOWS = 6000
MIXTURE_WINDOWS = 5000


@dataclass(frozen=True)
class Examples:
    encoder: Encoder
    whole: Windows  # the training windows before any was shortened or had inputs hidden
    train: Inputs
    validation: Inputs
    reused: bool  # the earlier clusters and scalers were kept, so earlier weights still fit


def prepare(
    tracks: Tracks, settings: AccelSettings, seed: int, earlier: Encoder | None = None
) -> Examples:
    """Fit the encoder on training vehicles alone, and encode their windows and validation's."""
    random = np.random.default_rng(seed)
    part = _parts(tracks, settings.fold)
    whole, validation = _choose_windows(tracks, part, settings, random)
    train = whole.shortened_at_random(random)
    if settings.windows == "overlapping":
        train = train.hidden_at_random(random)
    profiled = (part == Part.TRAIN) & settings.road_profile
    profiles = fit_profiles(tracks, profiled)
    context = raw_context(train, read_held_out(train, profiled & bool(profiles)))
    scaler = Scaler.fit(context)
    # An input that has come or gone since, such as the leaders' ids, calls for a fresh start.
    if earlier and np.array_equal(earlier.context_scaler.factor > 0, scaler.factor > 0):
        encoder = Encoder(earlier.mixture, profiles, earlier.context_scaler, earlier.frame_scaler)
    else:
        frames = sequences(whole.sample(MIXTURE_WINDOWS, random)).reshape(-1, 3)
        encoder = Encoder(_cluster(whole, settings, seed), profiles, scaler, Scaler.fit(frames))
    reused = encoder.context_scaler is not scaler
    inputs = encoder.scale(train, context), encoder.encode(validation)
    return Examples(encoder, whole, *inputs, reused)


def _parts(tracks: Tracks, fold: int) -> np.ndarray:
    """If the hash leaves a handful of vehicles with none for validation, training lends one."""
    part = part_of(tracks["recording"], tracks["vehicle_id"], fold)
    ends = overlapping(tracks).ends
    if Part.VALIDATION not in part[ends] and Part.TRAIN in part[ends]:
        lots = lot(tracks["recording"], tracks["vehicle_id"])
        part[lots == lots[ends[part[ends] == Part.TRAIN]].max()] = Part.VALIDATION
    return part


def _choose_windows(
    tracks: Tracks, part: np.ndarray, settings: AccelSettings, random: np.random.Generator
) -> tuple[Windows, Windows]:
    paper = settings.windows == "segments"
    train, validation = segments(tracks) if paper else overlapping(tracks), for_scoring(tracks, 1)
    train = train[part[train.ends] == Part.TRAIN]
    validation = validation[part[validation.ends] == Part.VALIDATION]
    train, validation = (
        train.sample(settings.max_windows, random),
        validation.sample(VALIDATION_WINDOWS, random),
    )
    if not len(train) or np.isnan(validation.actual()).all(0).any():
        raise InputError(
            f"Too few vehicles have an unbroken track of {60 if paper else 7} s: "
            f"{train.vehicles()} for training and {validation.vehicles()} for validation. "
            "Ingest more tracks."
        )
    return train, validation


def _cluster(windows: Windows, settings: AccelSettings, seed: int) -> Mixture:
    """AIC and BIC assume independent points, so take no more than would fit without overlap."""
    random = np.random.default_rng(seed)
    full = windows[windows.lengths == windows.lengths.max()]
    apart = len(np.unique(full.ends // HISTORY))
    return fit_mixture(
        statistics(full.sample(min(apart, MIXTURE_WINDOWS), random)),
        max_clusters=settings.max_clusters,
        regularisation=settings.mixture_regularisation,
        seed=seed,
    )
