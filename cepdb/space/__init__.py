"""Geometries, and the relations, measures and indexes over them, on the spheroid or on a plane."""

from cepdb.space.base import Space
from cepdb.space.geom import Figure, Geom, Point
from cepdb.space.grid import Grid
from cepdb.space.index import ShapeIndex
from cepdb.space.plane import Plane
from cepdb.space.points import Points
from cepdb.space.spheroid import Spheroid

__all__ = ["Figure", "Geom", "Grid", "Point", "Points", "ShapeIndex", "Space", "space_for"]


def space_for(plane: bool) -> Space:
    """A floor plan in metres, or else WGS 84 longitude and latitude."""
    return Plane() if plane else Spheroid()
