"""Training a challenger, and promoting it only if it is no worse than the champion."""

from dataclasses import replace
from datetime import timedelta

from trafficlib.config import NightlySettings
from trafficlib.errors import InputError
from trafficlib.nightly.summary import TaskNight
from trafficlib.runtime.run import Run
from trafficlib.scoring.splits import TEST_SHARE, VALIDATION_SHARE
from trafficlib.store.lake import Lake
from trafficlib.store.registry import Registry
from trafficlib.store.versions import Version
from trafficlib.task import EvaluateRequest, Evaluation, TrainRequest, pipeline_of
from trafficlib.training import train_version

VALIDATION_HOLDOUTS = 3  # a longer validation would keep fresh data out of the fit


def challenge(run: Run, lake: Lake, night: TaskNight) -> None:
    registry = Registry(run.settings, lake.task)
    champion = registry.champion()
    request = _request(lake, champion, run.settings.nightly)
    if request is None:
        night.decision = (
            "not retrained: the champion has seen the newest data, so none is left to compare on"
        )
        return
    try:
        defending = _score(run, lake, champion, request, brief=True) if champion else None
    except InputError as error:
        night.decision = f"not retrained: the newest data cannot be scored. {error}"
        return
    if champion and defending and (usual := champion.trained.candidates[champion.trained.served]):
        night.drift = round(defending.error / usual, 3)
        night.drifted = night.drift > run.settings.nightly.drift_ratio
    challenger = train_version(run, lake, replace(request, drifted=night.drifted))
    night.challenger = challenger.number
    scores = _score(run, lake, challenger, request, brief=False)
    registry.record_scores(challenger, scores)
    if champion is None or defending is None:
        night.promoted, night.decision = True, "promoted: there was no champion"
    else:
        night.promoted, night.decision = _decide(scores, defending, champion.number)
    if night.promoted:
        registry.promote(challenger.number, night.decision)
    else:
        registry.record_decision(challenger.number, night.decision)


def _request(
    lake: Lake, champion: Version | None, settings: NightlySettings
) -> TrainRequest | None:
    """Keep back the newest data, which neither model will have seen. None if there is none."""
    request, span = TrainRequest(previous=champion), lake.span()
    if not pipeline_of(lake.task).split_by_time or span is None:
        return request
    start, end = span
    holdout = min(timedelta(hours=settings.holdout_hours), TEST_SHARE * (end - start))
    until = end - holdout
    if champion and champion.trained.seen_until:
        until = max(until, champion.trained.seen_until)
    if until >= end:
        return None
    validation = min(VALIDATION_HOLDOUTS * holdout, VALIDATION_SHARE * (until - start))
    return replace(request, validate_from=until - validation, until=until)


def _score(
    run: Run, lake: Lake, version: Version, trained: TrainRequest, *, brief: bool
) -> Evaluation:
    request = EvaluateRequest(version.trained.served, since=trained.until, brief=brief)
    return pipeline_of(lake.task).evaluate(run, lake, version, request)


def _decide(challenger: Evaluation, champion: Evaluation, number: int) -> tuple[bool, str]:
    wins = challenger.error <= champion.error
    return wins, (
        f"{'promoted' if wins else 'not promoted'}: {challenger.metric} {challenger.error:.4g} "
        f"against {champion.error:.4g} for version {number}, on {challenger.scored:,} forecasts "
        "that neither was fitted on"
    )
