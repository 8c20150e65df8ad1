"""The WGS 84 spheroid: its dimensions, its geodesics and the area inside a ring."""

import math
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from cepdb.space.arrays import Floats

if TYPE_CHECKING:
    from pyproj import Geod

_EQUATORIAL_RADIUS = 6_378_137.0
_FLATTENING = 1 / 298.257223563
_E2 = _FLATTENING * (2 - _FLATTENING)

# The metres in a degree of arc, anywhere and in any direction, lie between these. They are rounded outward.
SHORTEST_DEGREE = 110_574.0
LONGEST_DEGREE = 111_695.0


@cache
def geod() -> "Geod":
    from pyproj import Geod  # Slow to load, and many programs never measure a distance.

    return Geod(ellps="WGS84")


def degree_lengths(latitudes: Floats) -> tuple[Floats, Floats]:
    """The metres in a degree of longitude, and in one of latitude."""
    angles = np.radians(latitudes)
    squash = 1 - _E2 * np.sin(angles) ** 2
    across = math.radians(_EQUATORIAL_RADIUS) / np.sqrt(squash)
    return across * np.cos(angles), across * (1 - _E2) / squash


def ring_area(ring: Floats) -> float:
    """The square metres inside a ring whose edges are straight in longitude and latitude.

    pyproj would take the edges for geodesics. This sums the strips between each edge and the equator.
    """
    nodes, weights = _quadrature()
    longitudes, latitudes = np.radians(ring).T
    sines = np.sin(latitudes[:-1, None] + np.diff(latitudes)[:, None] * nodes)
    eccentricity = math.sqrt(_E2)
    strips = sines / (1 - _E2 * sines**2) + np.arctanh(eccentricity * sines) / eccentricity
    return abs(float(np.diff(longitudes) @ (strips @ weights))) * _EQUATORIAL_RADIUS**2 * (1 - _E2) / 2


@cache
def _quadrature() -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes and weights for the mean of a function from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(8)
    return (nodes + 1) / 2, weights / 2
