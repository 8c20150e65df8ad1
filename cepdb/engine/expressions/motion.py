"""What the places and times of two events say of how they move."""

import cmath
import math
from typing import Any

from cepdb.engine.model.tokens import Token
from cepdb.engine.model.values import DAY, SECOND, finite, metres, number
from cepdb.space import Geom, Point, Space, ways
from cepdb.space.topology import meets


def speed(space: Space, a: Token, b: Token) -> float | None:
    if a.geom is None or b.geom is None or a.time == b.time:
        return None
    return space.distance(a.geom, b.geom) * SECOND / abs(b.time - a.time)


def point(space: Space, lon: Any, lat: Any) -> Point | None:
    x, y = metres(lon), metres(lat)
    return None if x is None or y is None or abs(x) > space.limits[0] or abs(y) > space.limits[1] else (x, y)


def projected(space: Space, start: Geom, distance: Any, course: Any) -> Point | None:
    if (far := metres(distance)) is None or (bearing := metres(course)) is None:
        return None
    x, y = space.ahead(*space.centroid(start), bearing, far)
    return (float(x), float(y)) if math.isfinite(x + y) else None


def arrival(space: Space, mover: Geom, speed: Any, course: Any, shape: Geom) -> float | None:
    """In seconds, if that is at most a day."""
    if (rate := metres(speed)) is None or (bearing := metres(course)) is None:
        return None
    if meets(mover, shape):
        return 0
    way = ways.way_to(space, space.centroid(mover), bearing + 180 * (rate < 0), abs(rate) * DAY / SECOND, shape)
    return None if way is None else way / abs(rate)


def closest_approach(
    space: Space, a: Token, a_speed: Any, a_course: Any, b: Token, b_speed: Any, b_course: Any
) -> tuple[float | None, float | None]:
    """In metres, and in seconds after the later report. Two that are moving apart are at their closest now.

    They go straight on a plane through `a`. A place or a velocity is a complex number: north, and i times east.
    """
    motion: list[Any] = [number(value) for value in (a_speed, a_course, b_speed, b_course)]
    if a.geom is None or b.geom is None or None in motion or max(map(abs, motion)) > 1e12:
        return None, None
    here, there = space.centroid(a.geom), space.centroid(b.geom)
    bearing, distance = space.course(*here, *there)
    north_at_b = bearing - space.course(*there, *here)[0] + 180 if distance else 0
    a_velocity = cmath.rect(motion[0], math.radians(motion[1]))
    b_velocity = cmath.rect(motion[2], math.radians(motion[3] + north_at_b))
    now = max(a.time, b.time)
    apart = cmath.rect(distance, math.radians(bearing))
    apart += (b_velocity * (now - b.time) - a_velocity * (now - a.time)) / SECOND
    closing = a_velocity - b_velocity
    seconds = max((apart / closing).real, 0.0) if abs(closing) > 1e-9 else 0.0
    return finite(abs(apart - closing * seconds)), finite(seconds)
