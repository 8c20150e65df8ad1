"""Short feeds, timed in seconds."""

from datetime import UTC, datetime, timedelta

from shapely import Point

START = datetime(2024, 1, 1, tzinfo=UTC)  # As in the conformance cases.


def at(seconds):
    return START + timedelta(seconds=seconds)


def store(client, *events):
    """Each event is a type, a second, attributes and perhaps a position. Their ids count from 1."""
    client.emit_many(
        {"type": kind, "occurred_at": at(second), "attrs": attrs, "geom": Point(*where) if where else None}
        for kind, second, attrs, *where in events
    )
