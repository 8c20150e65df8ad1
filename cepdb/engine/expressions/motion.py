"""What the places and times of two events say of how they move."""

import cmath
import math
from typing import Any

from cepdb.engine.model.tokens import Token
from cepdb.engine.model.values import SECOND, finite, number
from cepdb.space import Space


def speed(space: Space, a: Token, b: Token) -> float | None:
    if a.geom is None or b.geom is None or a.time == b.time:
        return None
    return space.distance(a.geom, b.geom) * SECOND / abs(b.time - a.time)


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
    bearing, metres = space.course(*here, *there)
    north_at_b = bearing - space.course(*there, *here)[0] + 180 if metres else 0
    a_velocity = cmath.rect(motion[0], math.radians(motion[1]))
    b_velocity = cmath.rect(motion[2], math.radians(motion[3] + north_at_b))
    now = max(a.time, b.time)
    apart = cmath.rect(metres, math.radians(bearing))
    apart += (b_velocity * (now - b.time) - a_velocity * (now - a.time)) / SECOND
    closing = a_velocity - b_velocity
    seconds = max((apart / closing).real, 0.0) if abs(closing) > 1e-9 else 0.0
    return finite(abs(apart - closing * seconds)), finite(seconds)
