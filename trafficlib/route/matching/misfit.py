"""Says why GPS does not lie on the map: another city, swapped coordinates or a shifted datum."""

import numpy as np

from trafficlib.arrays import spans
from trafficlib.errors import InputError
from trafficlib.route.matching.matcher import Matcher, Tracks
from trafficlib.route.network.roads import Roads

SAME_REGION_M = 30_000
SNUG_M = 9.0  # a median distance to the nearest road that raises no suspicion
SHIFT_REACH_M, SHIFT_STEP_M = 1500, 10.0
FEWEST_FIXES = 100  # fewer, or fewer places, can fit the roads anywhere by chance


def refuse_elsewhere(roads: Roads, xy: np.ndarray) -> None:
    """`xy` is a sample of the fixes."""
    if _share_in_region(roads, xy) >= 0.02:
        return
    lon, lat = roads.to_degrees(xy).T
    if np.abs(lon).max() <= 90 and _share_in_region(roads, roads.to_metres(lat, lon)) > 0.5:
        raise InputError(
            "The GPS does not lie on the map, but would with latitude and longitude swapped. "
            "Swap those columns, or map them with the setting route.columns."
        )
    raise InputError(
        f"The GPS does not lie on the map: it is around {np.median(lat):.2f},{np.median(lon):.2f} "
        f"and the map around {roads.centre[1]:.2f},{roads.centre[0]:.2f}. "
        "Use that city's map, in a home of its own."
    )


def refuse_shifted(matcher: Matcher, xy: np.ndarray) -> None:
    if (shift := _datum_shift(matcher, xy)) is not None:
        east, north = shift
        raise InputError(
            f"The GPS does not lie on the map's roads, but would if moved {abs(east):.0f} m "
            f"{'east' if east > 0 else 'west'} and {abs(north):.0f} m "
            f"{'north' if north > 0 else 'south'}. It seems to use a shifted datum, such as "
            "GCJ-02 or BD-09: convert it to WGS 84."
        )


def _share_in_region(roads: Roads, xy: np.ndarray) -> float:
    low, high = roads.vertex_xy.min(axis=0), roads.vertex_xy.max(axis=0)
    return ((low - SAME_REGION_M < xy) & (xy < high + SAME_REGION_M)).all(axis=1).mean()


def _gaps_m(matcher: Matcher, xy: np.ndarray) -> np.ndarray:
    """To the nearest road; infinite beyond the matcher's reach."""
    fixes, states, _ = matcher.lattice(Tracks(np.arange(len(xy) + 1), xy, np.zeros(len(xy))))
    is_near = fixes["end_state"] > fixes["first_state"]
    return np.where(is_near, states["gap_m"][fixes["first_state"] * is_near], np.inf)


def _datum_shift(matcher: Matcher, xy: np.ndarray) -> np.ndarray | None:
    """The move that puts the fixes on roads, if they now miss them and one clearly does."""
    low, high = matcher.roads.vertex_xy.min(axis=0), matcher.roads.vertex_xy.max(axis=0)
    xy = xy[((low < xy) & (xy < high)).all(axis=1)]
    xy = xy[np.unique(xy // 30, axis=0, return_index=True)[1]]  # a taxi rank counts once
    if len(xy) < FEWEST_FIXES or (gap_m := np.median(_gaps_m(matcher, xy))) <= SNUG_M:
        return None
    shift = _best_shift(matcher.grid.segments, xy)
    fits = np.median(_gaps_m(matcher, xy + shift)) < min(0.5 * gap_m, SNUG_M)
    return shift if fits and np.hypot(*shift) > 2 * SHIFT_STEP_M else None


def _best_shift(segments: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """The peak of the cross-correlation between pictures of the roads and of the fixes."""
    from scipy.ndimage import gaussian_filter
    from scipy.signal import correlate

    segment, step = spans(np.zeros(len(segments), int), (segments["length_m"] // 5).astype(int) + 1)
    road_xy = np.column_stack(
        [segments[axis][segment] + 5 * step * segments[f"d{axis}"][segment] for axis in "xy"]
    )

    def picture(points: np.ndarray, half_m: float) -> np.ndarray:
        edges = np.arange(-half_m, half_m + 1, SHIFT_STEP_M)
        east, north = (points - np.median(xy, axis=0)).T
        return (np.histogram2d(east, north, [edges, edges])[0] > 0).astype(np.float32)

    overlap = correlate(picture(road_xy, 6000 + SHIFT_REACH_M), picture(xy, 6000), "valid", "fft")
    peak = np.unravel_index(np.argmax(gaussian_filter(overlap, 0.7)), overlap.shape)
    return SHIFT_STEP_M * np.array(peak) - SHIFT_REACH_M
