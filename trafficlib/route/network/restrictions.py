"""Turns OpenStreetMap's restrictions and barriers into the list of legal turns."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from trafficlib.route.network.osm import Extract, Restriction

Drive = tuple[int, ...]  # links, one after another


class Link(NamedTuple):
    road: int
    forward: bool
    tail: int  # node ids
    head: int
    first_way: int
    last_way: int


def forbidden_sequences(links: list[Link], extract: Extract) -> set[Drive]:
    """Every run of two or more links that may not be driven."""
    leaving = _leaving(links)
    ending = defaultdict(list)
    forbidden: set[Drive] = set()
    for number, link in enumerate(links):
        ending[link.last_way].append(number)
        if link.head in extract.barriers:
            across = (after for after in leaving[link.head] if links[after].road != link.road)
            forbidden.update((number, after) for after in across)
    for rule in extract.restrictions:
        named = [
            drive
            for first in ending[rule.ways[0]]
            for drive in _drives_named(rule, (first,), links, leaving)
        ]
        if not rule.only:
            forbidden.update(named)
            continue
        allowed = {drive[:size] for drive in named for size in range(1, len(drive) + 1)}
        for drive in allowed - set(named):
            forbidden |= {(*drive, after) for after in leaving[links[drive[-1]].head]} - allowed
    return forbidden


def _drives_named(
    rule: Restriction, drive: Drive, links: list[Link], leaving: dict[int, list[int]]
) -> Iterator[Drive]:
    """The ways to finish `drive` along the rule's via ways and onto its last way."""
    last, via_ways = links[drive[-1]], set(rule.ways[1:-1])
    if not via_ways and last.head != rule.via_node:
        return
    driven = [links[number] for number in drive[1:]]
    via_done = via_ways <= {link.first_way for link in driven}
    for after in leaving[last.head]:
        link = links[after]
        turns_back = link.road == last.road
        # From a way onto that same way means a U-turn, never going straight on.
        if link.first_way == rule.ways[-1] and via_done:
            if via_ways or rule.ways[0] != rule.ways[-1] or turns_back:
                yield (*drive, after)
        elif link.first_way in via_ways and all(link.road != seen.road for seen in driven):
            yield from _drives_named(rule, (*drive, after), links, leaving)


def legal_turns(links: list[Link], forbidden: set[Drive]) -> tuple[list[int], list[list[int]]]:
    """Each link's or copy's original, and the links or copies that may follow it.

    A copy stands for "this link, reached by the start of a forbidden sequence". So a search that
    looks only one turn ahead still obeys restrictions that span several roads.
    """
    leaving = _leaving(links)
    begun = {drive[:size] for drive in forbidden for size in range(2, len(drive))}
    states = [(number,) for number in range(len(links))] + sorted(begun)
    copies = {drive: len(links) + index for index, drive in enumerate(sorted(begun))}
    watched = {drive[0] for drive in forbidden}
    turns = []
    for state in states:
        onward = leaving[links[state[-1]].head]
        if state[0] in watched:
            endings = {after: [(*state[i:], after) for i in range(len(state))] for after in onward}
            onward = [
                next((copies[drive] for drive in drives if drive in copies), after)
                for after, drives in endings.items()
                if forbidden.isdisjoint(drives)
            ]
        turns.append(onward)
    return [state[-1] for state in states], turns


def _leaving(links: list[Link]) -> dict[int, list[int]]:
    leaving = defaultdict(list)
    for number, link in enumerate(links):
        leaving[link.tail].append(number)
    return leaving
