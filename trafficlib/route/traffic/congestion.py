"""The table of each road's expected speed and taxi load."""

import numpy as np
import pyarrow as pa

from trafficlib.arrays import TIME, spans, starts_of
from trafficlib.route.city import City
from trafficlib.route.models.model import Model
from trafficlib.route.network.roads import Roads
from trafficlib.route.traffic.load import SLOT_S
from trafficlib.route.traffic.moment import SLOTS, Traffic
from trafficlib.route.traffic.speeds import whole_links

# Hours of the week at which a road may be at its emptiest: some of Monday's and of Sunday's.
QUIET_HOURS = (3, 6, 12, 21, 6 * 24 + 4, 6 * 24 + 8)


def congestion_table(traffic: Traffic, model: Model, seed: int) -> pa.Table:
    """A row for each direction of each road and each slot, those where taxis lose most first."""
    roads = traffic.city.roads
    link_s = np.array([traffic.link_s(SLOT_S * (slot + 0.5)) for slot in range(SLOTS)])
    free_s, (load, under_way) = free_flow_s(traffic.city), traffic.load(model, seed)
    links = np.flatnonzero(roads.link_original == np.arange(roads.link_count))
    lost_s = (load * np.maximum(link_s - free_s, 0))[:, links]
    slot = np.repeat(np.arange(SLOTS), len(links))
    row = np.argsort(-lost_s, axis=1, kind="stable").ravel()
    link, name = links[row], roads.road_name[roads.link_road[links[row]]]
    return pa.table(
        {
            "street": pa.array(roads.names, pa.string()).take(pa.array(name, mask=name < 0)),
            "horizon_min": (slot + 1) * SLOT_S // 60,
            "time": pa.array(round(traffic.now_s * 1e6) + (slot + 1) * SLOT_S * 10**6, TIME),
            "speed_mps": (roads.link_length_m / link_s)[slot, link].round(2),
            "congestion": congestion_level(link_s, free_s)[slot, link].round(3),
            "load_taxis": load[slot, link].round(4),
            "under_way_taxis": under_way[slot, link].round(4),
            "free_speed_mps": (roads.link_length_m / free_s)[link].round(2),
            "length_m": roads.link_length_m[link].round(1),
            "road": roads.link_road[link],
            "from_node": roads.vertex_id[roads.link_tail[link]],
            "to_node": roads.vertex_id[roads.link_head[link]],
            "geometry": link_lines(roads, links).take(row),
        }
    )


def free_flow_s(city: City) -> np.ndarray:
    """What each link usually takes at the best of the week's quiet hours."""
    links = np.arange(city.roads.link_count)
    passages = (whole_links(city.roads, links, np.array(hour)) for hour in QUIET_HOURS)
    return np.min([city.speeds.usual_s(each) for each in passages], axis=0)


def congestion_level(link_s: np.ndarray, free_s: np.ndarray) -> np.ndarray:
    """The share of its free-flow speed that a link has lost."""
    return np.maximum(1 - free_s / link_s, 0)


def link_lines(roads: Roads, links: np.ndarray) -> pa.Array:
    """Each link's list of [lon, lat], in the order of travel."""
    first, end = (roads.road_first_point[roads.link_road[links] + side] for side in (0, 1))
    row, point = spans(first, end)
    point = np.where(roads.link_forward[links][row], point, (first + end - 1)[row] - point)
    degrees = roads.to_degrees(roads.point_xy[point])
    pairs = pa.ListArray.from_arrays(
        np.arange(0, degrees.size + 1, 2, dtype=np.int32), degrees.ravel()
    )
    return pa.ListArray.from_arrays(starts_of(end - first).astype(np.int32), pairs)
